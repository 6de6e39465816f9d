"""A model along one column, with the others held at typical values."""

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
_MOST_NAMED, _MOST_CURVES = 12, 60  # Groups in the legend, and groups with a curve.


def _used_places(model: Any) -> list[int]:
    model = canvas.reader(model)
    used = set().union(*(tree.free_symbols for tree in expressions(model.full_expr_)))
    return [place for place, symbol in enumerate(model.symbols_) if symbol in used] or [0]


def _categories(model: Any, place: int) -> list[Any] | None:
    return canvas.reader(model).categories_.get(canvas.names(model)[place])


def _sweep(model: Any, values: np.ndarray, place: int, even: bool = False) -> np.ndarray:
    """Rows that run over one column's range. The others stay at their median, or their commonest category."""
    typical = [
        np.median(column) if _categories(model, k) is None else np.bincount(column.clip(0).astype(int)).argmax()
        for k, column in enumerate(values.T)
    ]
    along = values[:, place]
    spacing = np.geomspace if canvas.spans_decades(along) and not even else np.linspace
    steps = spacing(along.min(), along.max(), _STEPS) if _categories(model, place) is None else np.unique(along.clip(0))
    rows = np.tile(np.array(typical, np.float64), (len(steps), 1))
    rows[:, place] = steps
    return rows


def _as_table(model: Any, rows: np.ndarray) -> Any:
    """Rows of numbers in the form that the model was fitted on."""
    table = pd.DataFrame(rows, columns=getattr(model, "feature_names_in_", None))
    for place, name in enumerate(table.columns):
        if (categories := _categories(model, place)) is not None:
            table[name] = np.array([*categories, _NEW_LABEL], dtype=object)[rows[:, place].astype(int)]
    return table


def _predict(model: Any, rows: np.ndarray, output: int) -> np.ndarray:
    return canvas.prediction(model, _as_table(model, rows), output)


def _draw_sweep(ax: Axes, model: Any, rows: np.ndarray, place: int, output: int, colour: Any = "C1") -> Any:
    categories, along = _categories(model, place), rows[:, place]
    (line,) = ax.plot(along, _predict(model, rows, output), "-" if categories is None else "D", color=colour)
    if categories is not None:
        ax.set_xticks(along, [canvas.literal(categories[int(code)]) for code in along])
    elif canvas.spans_decades(along):
        ax.set_xscale("log")
    ax.set_xlabel(canvas.literal(canvas.names(model)[place]))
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
            band = ax.fill_between(rows[:, place], low, high, color=colour, alpha=opacity, linewidth=0, zorder=0)
            entries[f"{100 * level:g}% {kind}"] = band
    return entries


def _group_place(model: Any, place: int) -> int | None:
    """The column whose labels each get a curve: the first that indexes a constant."""
    tables = model._tables().values() if isinstance(model, UncertainModel) else ()
    places = [model.symbols_.index(table.column) for table in tables]
    return next((other for other in places if other != place), None)


def _group_curves(
    ax: Axes, model: Any, rows: np.ndarray, codes: np.ndarray, places: tuple[int, int], output: int, level: float | None
) -> dict[str, Any]:
    (place, group), entries, present = places, {}, np.unique(codes[codes >= 0]).astype(int)
    for code in present[:_MOST_CURVES]:
        own, colour = rows.copy(), _group_colour(code)
        own[:, group] = code
        label = canvas.literal((_categories(model, group) or [])[code])
        entries[label] = _draw_sweep(ax, model, own, place, output, colour)
        if len(present) <= _MOST_NAMED:
            _bands(ax, model, own, place, output, level, {"confidence": 0.15}, colour)
    return entries if len(present) <= _MOST_NAMED else {}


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
    numbers = [k for k in used if _categories(model, k) is None] if _group_place(model, -1) is not None else []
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
            entries[
                "data" if used == drawn or isinstance(model, UFOClassifier) else "data, adjusted for the other columns"
            ] = canvas.dots(ax, along, heights)
        for code in () if group is None else np.unique(values[:, group]).astype(int)[:_MOST_CURVES]:
            canvas.dots(ax, along[own := values[:, group] == code], heights[own], _group_colour(code))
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
        rows, categories = _sweep(model, values, place, even=True), _categories(model, place)
        ends = [f"{end:.3g}" if categories is None else categories[int(end)] for end in rows[[0, -1], place]]
        style = "-" if categories is None else "D"
        (line,) = ax.plot(np.linspace(0, 1, len(rows)), _predict(model, rows, output), style)
        entries[canvas.literal(f"{canvas.names(model)[place]}: {ends[0]} to {ends[1]}")] = line
    canvas.legend(ax, entries)
    ax.set_xticks([0, 0.5, 1], ["least", "middle", "greatest"])
    ax.set_xlabel("each column over its range")
    return ax
