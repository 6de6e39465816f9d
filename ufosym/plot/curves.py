"""A model along one column, with the others held at typical values."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp
from matplotlib.axes import Axes

from ufosym.core.errors import SettingError
from ufosym.core.routine import expressions
from ufosym.plot import canvas

_STEPS = 300


def _used_places(model: Any) -> list[int]:
    model = canvas.reader(model)
    used = set().union(*(tree.free_symbols for tree in expressions(model.expr_)))
    return [place for place, symbol in enumerate(model.symbols_) if symbol in used] or [0]


def _categories(model: Any, place: int) -> list[Any] | None:
    return canvas.reader(model).categories_.get(canvas.names(model)[place])


def _sweep(model: Any, values: np.ndarray, place: int, even: bool = False) -> np.ndarray:
    """Rows that run over one column's range. The others stay at their median, or their commonest category."""
    typical = [
        np.median(column) if _categories(model, k) is None else np.bincount(column.astype(int)).argmax()
        for k, column in enumerate(values.T)
    ]
    along = values[:, place]
    spacing = np.geomspace if canvas.spans_decades(along) and not even else np.linspace
    steps = spacing(along.min(), along.max(), _STEPS) if _categories(model, place) is None else np.unique(along)
    rows = np.tile(np.array(typical, np.float64), (len(steps), 1))
    rows[:, place] = steps
    return rows


def _as_table(model: Any, rows: np.ndarray) -> Any:
    """Rows of numbers in the form that the model was fitted on."""
    table = pd.DataFrame(rows, columns=getattr(model, "feature_names_in_", None))
    for place, name in enumerate(table.columns):
        if (categories := _categories(model, place)) is not None:
            table[name] = pd.Categorical.from_codes(rows[:, place].astype(int), categories)
    return table


def _predict(model: Any, rows: np.ndarray, output: int) -> np.ndarray:
    return canvas.prediction(model, _as_table(model, rows), output)


def _draw_sweep(ax: Axes, model: Any, rows: np.ndarray, place: int, output: int) -> Any:
    categories, along = _categories(model, place), rows[:, place]
    (line,) = ax.plot(along, _predict(model, rows, output), "-" if categories is None else "D", color="C1")
    if categories is not None:
        ax.set_xticks(along, [canvas.literal(categories[int(code)]) for code in along])
    elif canvas.spans_decades(along):
        ax.set_xscale("log")
    ax.set_xlabel(canvas.literal(canvas.names(model)[place]))
    return line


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
    `level=None` leaves the bands out.
    """
    values = canvas.inputs(model, X)
    used = _used_places(model)
    if column is None and len(used) > 1:
        raise SettingError(f"Name the column to draw along: one of {[canvas.names(model)[k] for k in used]}.")
    place = used[0] if column is None else canvas.place_of(model, column)
    ax, rows = canvas.axis(ax), _sweep(model, values, place)
    entries = {"model": _draw_sweep(ax, model, rows, place, output)}
    if level is not None and hasattr(model, "prediction_interval"):
        for kind, opacity in (("confidence", 0.4), ("prediction", 0.15)):
            ends = getattr(model, f"{kind}_interval")(_as_table(model, rows), level)
            low, high = (canvas.one_output(end, output, len(rows)) for end in ends)
            band = ax.fill_between(rows[:, place], low, high, color="C1", alpha=opacity, linewidth=0, zorder=0)
            entries[f"{100 * level:g}% {kind}"] = band
    if y is not None:
        held = np.tile(rows[0], (len(values), 1))
        held[:, place] = values[:, place]
        shift = _predict(model, held, output) - _predict(model, values, output)
        points = canvas.dots(ax, values[:, place], canvas.one_output(y, output, len(values)) + shift)
        entries["data" if used == [place] else "data, adjusted for the other columns"] = points
    canvas.legend(ax, entries)
    ax.set_ylabel(canvas.target_label(model, y, output))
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
    ax.set_ylabel(f"predicted {canvas.target_label(model, None, output)}")
    if len(places) == 1:
        _draw_sweep(ax, model, _sweep(model, values, places[0]), places[0], output)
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
