"""What an approximation must match: the rows of a table, or a function that can be asked at any point of a box."""

import itertools
import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.sampling import allowed, sample, sample_with_edges
from ufosym.shorten.tolerance import Tolerance

Values = Callable[[np.ndarray], np.ndarray]  # From points, shape (rows, symbols), to values; NaN where there is none.

MARGIN = 0.1  # A formula must be free of poles this far beyond each range, as a share of the range's width.
WIDE = 30  # A range whose ends differ by this factor is sampled by decades too.
_FIT_ROWS = (600, 2000, 3000, 4000)  # For one input, two, three, and more.
_FRESH_ROWS = (2500, 20_000)  # For one input, and for several.
_FEWEST_DEFINED = 0.01  # The share of a box on which a function must have values.
_ADDED_ROWS = 64  # The worst points that join the fitted ones after a failed check.
_CLIMBERS = (18, 48)
_CLIMBING_TRIALS = 4
_CLIMBING_STEPS = np.geomspace(0.02, 2e-5, 7)  # As shares of a range.
_END_DISTANCES = np.geomspace(1e-4, 1e-20, 97)  # As shares of a range.
_STEADY = 0.01  # Towards an end the steps of a power or a logarithm are geometric, to within this share.
_BETWEEN_POINTS = 0.99  # Of the tolerance. It leaves room for a worse error between the points that were tried.


class Rows(NamedTuple):
    """Points, the values there, and what each residual is divided by."""

    X: np.ndarray
    y: np.ndarray
    scale: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(*(column[rows] for column in self))

    def joined(self, other: "Rows") -> "Rows":
        return Rows(*map(np.concatenate, zip(self, other)))


def widened(ends: np.ndarray) -> np.ndarray:
    """The ends with their margins.

    >>> widened(np.array([[0.0, 300.0, 1.0], [10.0, 400.0, 101.0]])).T.tolist()
    [[-1.0, 11.0], [290.0, 410.0], [-9.0, 111.0]]
    """
    return ends + MARGIN * np.array([[-1], [1]]) * (ends[1] - ends[0])


def spread_points(ends: np.ndarray, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Points for fitting, corners first; the first few of them cover the box as well.

    They crowd towards the ends as Chebyshev points do, which makes least squares nearly minimax.
    """
    count = ends.shape[1]
    root = 2.0
    for _ in range(30):  # The generalised golden ratio, whose powers give a sequence of low discrepancy.
        root = (1 + root) ** (1 / (count + 1))
    share = (rng.random(count) + np.arange(rows)[:, None] / root ** np.arange(1, count + 1)) % 1
    on_faces = 0.08 if count > 1 else 0.0
    share = np.sin(np.pi / 2 * (share * (1 + 2 * on_faces) - on_faces).clip(0, 1)) ** 2
    close = 10 ** rng.uniform(-5, -1, share.shape)  # A singularity at an end shows only close to it.
    share = np.where(rng.random(share.shape) < 0.12 / count, np.where(share < 0.5, close, 1 - close), share)
    X = ends[0] * (1 - share) + ends[1] * share
    for k, (low, high) in enumerate(ends.T):
        if np.sign(low) * np.sign(high) > 0 and not 1 / WIDE < low / high < WIDE:
            by_decades = np.sign(low) * abs(low) ** (1 - share[:, k]) * abs(high) ** share[:, k]
            X[:, k] = np.where(np.arange(rows) % 3 > 0, by_decades, X[:, k])
    corners = list(itertools.islice(itertools.product(*ends.T), 64))
    return np.vstack([corners, X.clip(*ends)])


class Target:
    """A table. Fits see the `fitted` rows, and a formula is judged on all the `checked` ones.

    `ends` and `margins` have shape (2, symbols). `limit` is the error that a formula must keep to.
    """

    has_gaps = False

    def __init__(
        self, X: np.ndarray, y: np.ndarray, symbols: Sequence[sp.Symbol], tolerance: Tolerance, rng: np.random.Generator
    ) -> None:
        self.floor = tolerance.floor(y)
        rows = Rows(X, y, tolerance.scale(y, self.floor))
        self.symbols, self.tolerance, self.limit, self.rng = list(symbols), tolerance, tolerance.limit, rng
        self.ends = np.array([rows.X.min(axis=0), rows.X.max(axis=0)])
        self.margins = widened(self.ends)
        self._take_rows(rows)

    def _take_rows(self, rows: Rows) -> None:
        extremes = [pick(column) for column in (*rows.X.T, rows.y) for pick in (np.argmin, np.argmax)]
        drawn = self.rng.choice(len(rows.y), min(len(rows.y), _FIT_ROWS[min(len(self.symbols), 4) - 1]), replace=False)
        first = extremes if self.tolerance.norm == "max" else []
        self.checked, self.fitted = rows, rows.take(np.array(list(dict.fromkeys([*first, *drawn]))))

    def snapshot(self) -> Self:
        """A copy that keeps its fitted rows when this one learns more."""
        return copy(self)

    @cached_property
    def unit(self) -> float:
        """The error of a formula that is always 0: about 1, unless errors are absolute."""
        return self.tolerance.measure(self.fitted.y / self.fitted.scale)

    @cached_property
    def most_degrees(self) -> list[int]:
        """For each input, the highest power that its distinct values can determine."""
        return [len(np.unique(column)) - 1 for column in self.fitted.X.T]

    @cached_property
    def most_constants(self) -> int:
        """With more than one for every two distinct rows, a formula could do anything between them."""
        return max(len(np.unique(self.fitted.X, axis=0)) // 2, 1)

    def errors(self, expr: sp.Expr, rows: Rows) -> np.ndarray:
        misses = np.abs(evaluate(expr, self.symbols, rows.X) - rows.y) / rows.scale
        return np.where(np.isnan(misses), math.inf, misses)

    def error(self, expr: sp.Expr) -> float:
        """On the fitted rows."""
        return self.tolerance.measure(self.errors(expr, self.fitted))

    def check(self, expr: sp.Expr) -> tuple[float, Rows]:
        """The error on every row, and the rows where it is largest, the worst first."""
        errors = self.errors(expr, self.checked)
        return self.tolerance.measure(errors), self.checked.take(_largest(errors, _ADDED_ROWS))

    def final_check(self, expr: sp.Expr) -> tuple[float, Rows]:
        """As `check`, and for a function between its points too."""
        return self.check(expr)

    def learn(self, rows: Rows) -> bool:
        """Let later fits see these rows too. Returns whether that can change a fit."""
        is_useful = self.tolerance.norm == "max"
        is_new = ~(rows.X[:, None] == self.fitted.X).all(axis=2).any(axis=1)
        if is_useful:
            self.fitted = self.fitted.joined(rows.take(is_new))
        return is_useful and bool(is_new.any())

    def piece(self, column: int, ends: tuple[float, ...], margins: tuple[float, ...]) -> Self:
        """The same target where one input has a shorter range."""
        piece = copy(self)
        for name in ("unit", "most_degrees", "most_constants"):
            vars(piece).pop(name, None)
        piece.ends, piece.margins = self.ends.copy(), self.margins.copy()
        piece.ends[:, column], piece.margins[:, column] = ends, margins
        inputs = self.checked.X[:, column]
        piece._take_rows(self.checked.take((ends[0] <= inputs) & (inputs <= ends[1])))
        return piece

    def between(self, X: np.ndarray) -> Rows | None:
        """The rows at points of the caller's choice, which a table cannot give."""
        return None


class FunctionTarget(Target):
    """A function on a closed box. It is never asked for a value outside the box."""

    def __init__(
        self,
        values: Values,
        symbols: Sequence[sp.Symbol],
        ends: np.ndarray,
        tolerance: Tolerance,
        rng: np.random.Generator,
    ) -> None:
        self.values, self.symbols, self.tolerance, self.rng = values, list(symbols), tolerance, rng
        self.ends, self.margins, self.limit = ends, widened(ends), _BETWEEN_POINTS * tolerance.limit
        count = _FRESH_ROWS[len(symbols) > 1]
        box = dict(zip(symbols, map(tuple, ends.T)))
        if tolerance.norm == "max":
            even = allowed(rng.uniform(ends[0], ends[1], (count // 2, len(symbols))), symbols, ends)
            parts = [even, np.unique(sample_with_edges(symbols, box, count // 2, rng), axis=0)]
        else:
            parts = [sample(symbols, box, count, rng)]
        found = [values(X) for X in parts]
        self._defined = float(np.isfinite(found[0]).mean())
        if self._defined < _FEWEST_DEFINED:
            raise SettingError("The function has no real value on most of these ranges. Give ranges where it has.")
        self.has_gaps = self._defined < 1
        X, y = np.vstack(parts), np.concatenate(found)
        self.floor = tolerance.floor(y[np.isfinite(y)])
        if tolerance.norm == "max" and tolerance.relative and not tolerance.absolute and self.floor:
            # A median of random points is a little uncertain; erring low keeps the promise on any other grid.
            self.floor = min(self.floor, 0.96 * float(np.nanmedian(np.abs(found[0])))) or self.floor
        rows = self._rows(X, y)
        self._take_rows(rows.joined(self._towards_ends()) if tolerance.norm == "max" else rows)

    def _towards_ends(self) -> Rows:
        """Ever closer to each end, where a fractional power can part from the function in any decade.

        A line of points stops where the values cease to change steadily, as those of (1 - cos(x))/x**2 do by rounding.
        """
        count = len(self.symbols)
        starts = np.vstack([self.ends, self.rng.uniform(self.ends[0], self.ends[1], (2, count))])[
            : 1 if count == 1 else None
        ]
        X = np.tile(starts[:, None], (count, 2, 1, len(_END_DISTANCES), 1))  # Input, side, line, distance, coordinate.
        for k, ends in enumerate(self.ends.T):
            X[k, ..., k] = (ends[:, None] + (ends[::-1] - ends)[:, None] * _END_DISTANCES)[:, None]
        X = allowed(X.reshape(-1, count), self.symbols, self.ends)
        y = self.values(X)
        steps = np.diff(y.reshape(-1, len(_END_DISTANCES)))
        first, second, third = steps[:, :-2], steps[:, 1:-1], steps[:, 2:]
        is_steady = np.abs(first * third - second**2) < _STEADY * second**2
        small = _STEADY * self.limit * self.tolerance.scale(y, self.floor).reshape(len(steps), -1)[:, 3:]
        converges = np.logical_and.accumulate(is_steady | (np.abs(third) <= small), axis=1)
        is_kept = np.pad(converges, ((0, 0), (3, 0))).ravel()
        return self._rows(X[is_kept], y[is_kept])

    def _rows(self, X: np.ndarray, y: np.ndarray) -> Rows:
        X, y = X[np.isfinite(y)], y[np.isfinite(y)]
        return Rows(X, y, self.tolerance.scale(y, self.floor))

    def include(self, X: np.ndarray) -> None:
        """Fit and check these points too."""
        if len(X) and self.tolerance.norm == "max":
            rows = self.between(X)
            self.checked, self.fitted = self.checked.joined(rows), self.fitted.joined(rows)

    def between(self, X: np.ndarray) -> Rows:
        X = allowed(X, self.symbols, self.ends)
        return self._rows(X, self.values(X))

    def _take_rows(self, rows: Rows) -> None:
        count = round(_FIT_ROWS[min(len(self.symbols), 4) - 1] / self._defined)
        if self.tolerance.norm == "max":
            self.checked, self.fitted = rows, self.between(spread_points(self.ends, count, self.rng))
        else:
            box = dict(zip(self.symbols, map(tuple, self.ends.T)))
            self.checked, self.fitted = rows, self.between(sample(self.symbols, box, count, self.rng))

    def final_check(self, expr: sp.Expr) -> tuple[float, Rows]:
        """The error on points that no fit saw, after climbing from the worst of them to the peaks nearby."""
        if self.tolerance.norm != "max":
            return self.check(expr)
        rows, count = self.checked.joined(self.fitted), _CLIMBERS[len(self.symbols) > 1]
        errors = self.errors(expr, rows)
        top = _largest(errors, 15 * count)
        # The worst few, and others from further down, which lie on other peaks.
        top = np.concatenate([top[: count // 3], top[count // 3 :: 22]])
        peaks, errors = rows.take(top), errors[top]
        for step in _CLIMBING_STEPS:
            self._climb(expr, peaks, errors, step)
        return float(errors.max()), peaks.take(np.argsort(-errors))

    def _climb(self, expr: sp.Expr, peaks: Rows, errors: np.ndarray, step: float) -> None:
        """Move each peak to the worst of a few random neighbours, in place."""
        has_one_sign = np.sign(self.ends).prod(axis=0) > 0
        reach = np.minimum(self.ends[1] - self.ends[0], np.where(has_one_sign, 10 * np.abs(peaks.X), math.inf))
        X = peaks.X + step * reach * self.rng.normal(size=(_CLIMBING_TRIALS, *peaks.X.shape))
        X = allowed(X.reshape(_CLIMBING_TRIALS * len(errors), -1), self.symbols, self.ends)
        y = self.values(X)
        tried = Rows(X, y, self.tolerance.scale(y, self.floor))
        found = np.where(np.isfinite(y), self.errors(expr, tried), 0).reshape(_CLIMBING_TRIALS, -1)
        better = found.max(axis=0) > errors
        best = (found.argmax(axis=0) * len(errors) + np.arange(len(errors)))[better]
        for column, new in zip((*peaks, errors), (*tried, found.ravel())):
            column[better] = new[best]


def _largest(errors: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest, in falling order."""
    top = np.argpartition(-errors, min(count, len(errors)) - 1)[:count]
    return top[np.argsort(-errors[top], kind="stable")]
