"""A model along one column, with the others held at typical values."""

import textwrap
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import sympy as sp
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from ufosym.core.errors import SettingError
from ufosym.core.routine import expressions
from ufosym.estimators.classifier import UFOClassifier
from ufosym.estimators.uncertain_regressor import UncertainModel
from ufosym.plot import canvas

_STEPS = 300
_NEW_LABEL = object()  # What the code -1 stands for.
_MOST_BANDS, _MOST_NAMED, _MOST_CURVES = 6, 12, 60  # Groups with a band, in the legend, and with a curve.
_LABEL_WIDTH = 30
_NOTE: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "fontsize": "small"}


def _used_places(model: Any) -> list[int]:
    model = canvas.reader(model)
    used = set().union(*(tree.free_symbols for tree in expressions(model.full_expr_)))
    return [place for place, symbol in enumerate(model.symbols_) if symbol in used] or [0]


def _sweep(model: Any, values: np.ndarray, place: int, even: bool = False) -> np.ndarray:
    """Rows that run over one column's range. The others stay at their median, or their commonest category."""
    typical = [
        np.median(column) if canvas.labels(model, k) is None else np.bincount(column.clip(0).astype(int)).argmax()
        for k, column in enumerate(values.T)
    ]
    along = values[:, place]
    spacing = np.geomspace if canvas.spans_decades(along) and not even else np.linspace
    steps = (
        spacing(along.min(), along.max(), _STEPS) if canvas.labels(model, place) is None else np.unique(along.clip(0))
    )
    rows = np.tile(np.array(typical, np.float64), (len(steps), 1))
    rows[:, place] = steps
    return rows


def _as_table(model: Any, rows: np.ndarray) -> Any:
    """Rows of numbers in the form that the model was fitted on."""
    table = pd.DataFrame(rows, columns=getattr(model, "feature_names_in_", None))
    for place, name in enumerate(table.columns):
        if (categories := canvas.labels(model, place)) is not None:
            table[name] = np.array([*categories, _NEW_LABEL], dtype=object)[rows[:, place].astype(int)]
    return table


def _predict(model: Any, rows: np.ndarray, output: int) -> np.ndarray:
    return canvas.prediction(model, _as_table(model, rows), output)


def _draw_sweep(ax: Axes, model: Any, rows: np.ndarray, place: int, output: int, colour: Any = "C1") -> Any:
    categories, along = canvas.labels(model, place), rows[:, place]
    (line,) = ax.plot(along, _predict(model, rows, output), "-" if categories is None else "D", color=colour)
    canvas.label_axis(ax, model, place, along)
    return line


def _scale_heights(ax: Axes, model: Any, heights: np.ndarray) -> None:
    if canvas.spans_decades(heights) and not isinstance(model, UFOClassifier):
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(ax.get_ylim()[0], np.nanmin(heights) / 10))  # A band may reach down to zero.


def _bands(
    ax: Axes,
    model: Any,
    rows: np.ndarray,
    place: int,
    output: int,
    level: float | None,
    kinds: Mapping[str, float],
    colour: Any,
) -> dict[str, Any]:
    """Draw each kind of interval with its opacity, if the model gives intervals."""
    entries = {}
    for kind, opacity in kinds.items():
        if level is not None and hasattr(model, f"{kind}_interval"):
            ends = getattr(model, f"{kind}_interval")(_as_table(model, rows), level)
            low, high = (canvas.one_output(canvas.drawn_columns(model, end), output, len(rows)) for end in ends)
            draw, width = (ax.fill_between, 0) if canvas.labels(model, place) is None else (ax.vlines, 12)
            band = draw(rows[:, place], low, high, color=colour, alpha=opacity, linewidth=width, zorder=0)
            entries[f"{100 * level:g}% {kind}"] = band
    return entries


def _group_place(model: Any, place: int) -> int | None:
    """The column whose labels each get a curve: the first that indexes a constant."""
    tables = model._tables().values() if isinstance(model, UncertainModel) else ()
    places = [model.symbols_.index(table.column) for table in tables]
    return next((other for other in places if other != place), None)


def _curve_of_each(model: Any, group: int) -> np.ndarray:
    """For each code of the column, the number of its curve. Merged levels share one, and the last is a new label's."""
    tables = [table.values for table in model._tables().values() if table.column == model.symbols_[group]]
    return pd.MultiIndex.from_arrays(tables).factorize()[0]


def _group_curves(
    ax: Axes, model: Any, rows: np.ndarray, codes: np.ndarray, places: tuple[int, int], output: int, level: float | None
) -> dict[str, Any]:
    (place, group), entries, present = places, {}, np.unique(codes).astype(int)
    curves, labels = _curve_of_each(model, group)[present], [*(canvas.labels(model, group) or ()), "(new)"]
    count = len(set(curves))
    for number in np.unique(curves)[:_MOST_CURVES]:
        own, colour, members = rows.copy(), _group_colour(number), present[curves == number]
        own[:, group] = members[0]
        label = textwrap.fill(", ".join(str(labels[code]) for code in members), _LABEL_WIDTH)
        entries[canvas.literal(label)] = _draw_sweep(ax, model, own, place, output, colour)
        if count <= _MOST_BANDS:
            _bands(ax, model, own, place, output, level, {"confidence": 0.15}, colour)
    return entries if count <= _MOST_NAMED else {}


def _group_colour(code: int) -> Any:
    """The style's colours, and once they run out, darker shades of them."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [canvas.ink()])
    return tuple(np.array(to_rgb(cycle[code % len(cycle)])) * 0.6 ** (code // len(cycle) % 2))


def curve(
    model: Any,
    X: Any,
    y: Any = None,
    column: str | int | None = None,
    *,
    level: float | None = 0.95,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The model along a column, with its confidence and prediction bands if it gives intervals, and the data.

    Other columns stay at their medians, and each point is moved by what the model says that change does to it.
    `level=None` leaves the bands out. A model with constants for each group gets a curve for each.
    """
    values, used = canvas.inputs(model, X), _used_places(model)
    numbers = [k for k in used if canvas.labels(model, k) is None] if _group_place(model, -1) is not None else []
    if column is None and len(numbers or used) > 1:
        raise SettingError(f"Name the column to draw along: one of {[canvas.names(model)[k] for k in used]}.")
    place = (numbers or used)[0] if column is None else canvas.place_of(model, column)
    ax, rows, group = canvas.axis(ax), _sweep(model, values, place), _group_place(model, place)
    drawn = [place] if group is None else [place, group]
    if group is None:
        entries = {"model": _draw_sweep(ax, model, rows, place, output)}
        entries |= _bands(ax, model, rows, place, output, level, {"confidence": 0.4, "prediction": 0.15}, "C1")
    else:
        entries = _group_curves(ax, model, rows, values[:, group], (place, group), output, level)
    held = np.tile(rows[0], (len(values), 1))
    held[:, drawn] = values[:, drawn]
    heights = _predict(model, held, output)
    if y is not None:
        actual, prediction = canvas.observed(model, y, output, len(values)), canvas.prediction(model, X, output)
        along, heights = values[:, place], actual + (heights - prediction) * (not isinstance(model, UFOClassifier))
        if group is None:
            is_adjusted = used != drawn and not isinstance(model, UFOClassifier)
            entries["data, adjusted for the other columns" if is_adjusted else "data"] = canvas.dots(ax, along, heights)
        else:
            curves = _curve_of_each(model, group)[values[:, group].astype(int)]
            for number in np.unique(curves)[:_MOST_CURVES]:
                canvas.dots(ax, along[curves == number], heights[curves == number], _group_colour(number))
        entries |= canvas.crosses(ax, along, heights, canvas.discounted(model, actual, prediction, output))
    _scale_heights(ax, model, heights)
    if entries:
        title = None if group is None else canvas.literal(canvas.names(model)[group])
        canvas.legend(ax, entries, title=title, ncols=1 + (len(entries) > 6))
    ax.set_ylabel(canvas.height_label(model, y, output))
    return ax


def slices(
    model: Any,
    X: Any,
    columns: str | int | Sequence[str | int] | None = None,
    *,
    output: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The prediction as one column at a time runs over its range, the others staying at their medians.

    `columns` defaults to those that the formula uses. Several share one axis, from each one's least to its greatest.
    """
    values = canvas.inputs(model, X)
    chosen: Any = [columns] if isinstance(columns, str | Integral | sp.Symbol) else columns
    places = _used_places(model) if chosen is None else [canvas.place_of(model, column) for column in chosen]
    ax = canvas.axis(ax)
    ax.set_ylabel(f"predicted {canvas.height_label(model, None, output)}")
    if len(places) == 1:
        _draw_sweep(ax, model, _sweep(model, values, places[0]), places[0], output)
        _scale_heights(ax, model, canvas.prediction(model, X, output))
        return ax
    entries = {}
    for place in places:
        rows, categories = _sweep(model, values, place, even=True), canvas.labels(model, place)
        ends = [f"{end:.3g}" if categories is None else categories[int(end)] for end in rows[[0, -1], place]]
        style = "-" if categories is None else "D"
        (line,) = ax.plot(np.linspace(0, 1, len(rows)), _predict(model, rows, output), style)
        entries[canvas.literal(f"{canvas.names(model)[place]}: {ends[0]} to {ends[1]}")] = line
        if categories and len(rows) <= _MOST_NAMED:
            for code, point in zip(rows[:, place].astype(int), np.asarray(line.get_xydata())):
                ax.annotate(canvas.literal(categories[code]), point, (0, 6), color=line.get_color(), **_NOTE)
    canvas.legend(ax, entries)
    ax.set_xticks([0, 0.5, 1], ["least", "middle", "greatest"])
    ax.set_xlabel("each column over its range")
    return ax
