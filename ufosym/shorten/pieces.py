"""Where to cut a range into pieces: at the function's kinks and jumps, or else in the middle."""

from typing import NamedTuple

import numpy as np
import sympy as sp
from numpy.lib.stride_tricks import sliding_window_view

from ufosym.core.trees import as_float
from ufosym.shorten.targets import WIDE, Rows, Target

_WINDOW = 5  # Points in a divided difference. The fourth difference sees jumps in the value and three derivatives.
_LINE_POINTS, _ZOOM_POINTS = 257, 17
_STANDS_OUT = 20  # How many times rougher than its surroundings a break is.
_MOST_BREAKS = 7
_FEWEST_ROWS = 4  # In a piece of a table.


class Cut(NamedTuple):
    """One piece's points end at `before` and the next one's start at `after`. The formula switches at `place`."""

    before: float
    place: float
    after: float
    belongs_before: bool = False

    @classmethod
    def between(cls, before: float, after: float) -> "Cut":
        """At the number with the fewest digits."""
        forms = (0.0, *(float(f"{before / 2 + after / 2:.{digits}e}") for digits in range(17)))
        place = next(form for form in forms if before <= form <= after)
        return cls(before, place, after, place == before)

    def condition(self, symbol: sp.Symbol) -> sp.Basic:
        place = sp.Integer(self.place) if self.place in (0, 1, -1) else as_float(self.place)
        return symbol <= place if self.belongs_before else symbol < place


def _roughness(x: np.ndarray, rows: Rows) -> np.ndarray:
    """For each gap between sorted points, how far the windows that span it are from cubics, as an error."""
    windows = sliding_window_view(x, _WINDOW)
    offsets = (windows[:, :, None] - windows[:, None, :]) / np.ptp(windows, axis=1)[:, None, None]
    weights = 1 / (offsets + np.eye(_WINDOW)).prod(axis=2)
    misses = np.abs((weights * sliding_window_view(rows.y, _WINDOW)).sum(axis=1)) / np.abs(weights).max(axis=1)
    return np.convolve(misses / sliding_window_view(rows.scale, _WINDOW).max(axis=1), np.ones(_WINDOW - 1))


def _on_line(target: Target, column: int, x: np.ndarray) -> Rows | None:
    X = np.tile(target.ends.mean(axis=0), (len(x), 1))
    X[:, column] = x
    return target.between(X)


def _line(target: Target, column: int) -> Rows:
    """Sorted points along one input with the others fixed; in a table, the longest such run of rows."""
    low, high = target.ends[:, column]
    rows = _on_line(target, column, (np.geomspace if _is_wide(low, high) else np.linspace)(low, high, _LINE_POINTS))
    if rows is None:
        rows = target.checked
        lines = np.unique(np.delete(rows.X, column, axis=1), axis=0, return_inverse=True)[1].ravel()
        rows = rows.take(lines == np.bincount(lines).argmax())
    return rows.take(np.unique(rows.X[:, column], return_index=True)[1])


def _is_wide(low: float, high: float) -> bool:
    return low > 0 and high > WIDE * low


def _located(target: Target, column: int, rows: Rows, gap: int) -> Cut:
    """A function is sampled ever more closely around its break, until the break is lost in rounding."""
    x, width = rows.X[:, column], np.ptp(target.ends[:, column])
    while True:
        low, high = x[max(gap - 2, 0)], x[min(gap + 3, len(x) - 1)]
        closer = _on_line(target, column, np.linspace(low, high, _ZOOM_POINTS))
        if closer is None or len(np.unique(closer.X[:, column])) < _ZOOM_POINTS:
            cut = Cut.between(x[gap], x[gap + 1])
            break
        roughness = _roughness(closer.X[:, column], closer)
        if roughness.max() < 1e-4 * target.limit or high - low < 1e-13 * width:
            cut = Cut.between(low, high)
            break
        rows, x, gap = closer, closer.X[:, column], int(roughness.argmax())
    three = _on_line(target, column, np.array(cut[:3]))
    if three is None or len(three.y) < 3:
        return cut
    return cut._replace(belongs_before=abs(three.y[1] - three.y[0]) < abs(three.y[1] - three.y[2]))


def breaks(target: Target, column: int) -> list[Cut]:
    """The kinks and jumps along one input, in order."""
    rows = _line(target, column)
    if len(rows.y) < 3 * _WINDOW:
        return []
    roughness, reach = _roughness(rows.X[:, column], rows), _WINDOW - 1
    gaps = [
        gap
        for gap in range(reach, len(roughness) - reach)
        if gap == gap - reach + roughness[gap - reach : gap + reach + 1].argmax()
        and roughness[gap] > max(_STANDS_OUT * roughness[[gap - reach, gap + reach]].max(), 1e-3 * target.limit)
    ]
    roughest = sorted(gaps, key=lambda gap: -roughness[gap])[:_MOST_BREAKS]
    return [_located(target, column, rows, gap) for gap in sorted(roughest)]


def middle(target: Target, column: int) -> list[Cut]:
    """A cut that halves the fitted rows."""
    x = np.unique(target.fitted.X[:, column])
    if len(x) < 2 * _FEWEST_ROWS:
        return []
    cut = Cut.between(x[len(x) // 2 - 1], x[len(x) // 2])
    return [Cut(cut.place, cut.place, cut.place)]


def split(target: Target, column: int, cuts: list[Cut]) -> list[Target]:
    """Each piece's margins reach to where its neighbour takes over."""
    (low, high), (least, most) = target.ends[:, column], target.margins[:, column]
    starts = [(low, least), *((cut.after, cut.place) for cut in cuts)]
    stops = [*((cut.before, cut.place) for cut in cuts), (high, most)]
    return [target.piece(column, *zip(start, stop)) for start, stop in zip(starts, stops)]


def joined(symbol: sp.Symbol, cuts: list[Cut], formulas: list[sp.Expr]) -> sp.Expr:
    return sp.Piecewise(*zip(formulas, [*(cut.condition(symbol) for cut in cuts), True]))
