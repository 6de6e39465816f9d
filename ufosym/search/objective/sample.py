"""The rows that a search sees, and the variables that it makes of their columns."""

import math
from functools import cached_property

import numpy as np
import sympy as sp

from ufosym.core.substitution import substitute
from ufosym.fitting.dataset import Dataset
from ufosym.mold.library import Prices
from ufosym.search import settings
from ufosym.search.objective.risks import probes

_BINS = 8
_CHANCE = 4.0  # Standard errors. The largest of some thousand chance correlations is about this.


def _ranks(values: np.ndarray) -> np.ndarray:
    """From -1/2 to 1/2; ties share a rank."""
    return np.searchsorted(np.sort(values), values) / len(values) - 0.5


def _origin(low: float, high: float) -> float | None:
    """The roundest number in a range that lies far from zero."""
    if not 0 < settings.FAR_FROM_ZERO * (high - low) < abs(low + high) / 2:
        return None
    places = -math.ceil(math.log10(high - low))
    middles = (round((low + high) / 2, digits) for digits in range(places - 1, places + 3))
    return next((middle for middle in middles if low <= middle <= high), low)


class Variables:
    """Each numeric column, an indicator for each category, and columns far from zero again from an origin of their own.

    `indicators` and `centred` define the made-up symbols. `twins` pairs the places of a column and of its centred form.
    """

    def __init__(self, data: Dataset) -> None:
        self.symbols: list[sp.Symbol] = []
        self.ranges: list[tuple[float, float]] = []
        self.columns: list[int] = []
        self.indicators: dict[sp.Symbol, sp.Expr] = {}
        self.centred: dict[sp.Symbol, sp.Expr] = {}
        self.twins: dict[int, int] = {}
        self._codes: dict[int, int] = {}
        self._origins: dict[int, float] = {}
        for column, ends in enumerate(zip(data.X.min(axis=0).tolist(), data.X.max(axis=0).tolist())):
            symbol = data.symbols[column]
            if column not in data.categories:
                self._add(symbol, column, ends)
            for code in range(data.categories.get(column, 0)):
                self._codes[len(self.symbols)] = code
                self._add(sp.Symbol(f"{symbol} is category {code}"), column, (0.0, 1.0))
                self.indicators[self.symbols[-1]] = sp.Piecewise((1, sp.Eq(symbol, code)), (0, True))
        for k, (low, high) in enumerate(self.ranges.copy()):
            if (origin := _origin(low, high)) is not None:
                self.twins[k], self._origins[len(self.symbols)] = len(self.symbols), origin
                self._add(sp.Symbol(f"{self.symbols[k]} from {origin}"), self.columns[k], (low - origin, high - origin))
                exact = (
                    sp.Integer(int(origin))
                    if origin.is_integer() and abs(origin) < 1e15
                    else sp.Float(repr(origin), 17)
                )
                self.centred[self.symbols[-1]] = self.symbols[k] - exact

    def _add(self, symbol: sp.Symbol, column: int, ends: tuple[float, float]) -> None:
        self.symbols.append(symbol)
        self.columns.append(column)
        self.ranges.append(ends)

    def values(self, X: np.ndarray, places: list[int] | None = None) -> np.ndarray:
        """Of all variables or of some, shape (variables, rows)."""
        places = list(range(len(self.symbols))) if places is None else places
        values = np.empty((len(places), len(X)))
        for row, k in zip(values, places):
            column = X[:, self.columns[k]]
            row[:] = column == self._codes[k] if k in self._codes else column - self._origins.get(k, 0.0)
        return values

    def defined(self, expr: sp.Expr) -> sp.Expr:
        """The formula over the table's own columns."""
        return (
            substitute(expr.xreplace(self.indicators), self.centred) if self.centred else expr.xreplace(self.indicators)
        )


class Sample:
    """Some `rows` of the `whole` table, as `data` in the table's order, and as the `inputs` of the kernels.

    `missed` are the places in it of the rows that were added because a formula had missed them badly.
    """

    def __init__(
        self, whole: Dataset, variables: Variables, rows: np.ndarray, missed: np.ndarray | None = None
    ) -> None:
        self.variables, self.rows = variables, rows
        self.data = whole if len(rows) == len(whole) else whole.take(rows)
        self.missed = np.flatnonzero(np.isin(rows, missed)) if missed is not None else np.zeros(0, np.intp)
        self.inputs = variables.values(self.data.X)
        self.varying = np.flatnonzero(np.ptp(self.inputs, axis=1) > 0)

    def enlarged(self, whole: Dataset, misses: np.ndarray, least: float, rng: np.random.Generator) -> "Sample | None":
        """With some of the rows whose `misses` are above `least` and far above the sample's. None if there are none."""
        seen = np.sort(misses[self.rows])
        is_bad = ~(misses <= max(settings.MISSED_FACTOR * seen[-settings.MISSED_RANK :][0], least))
        is_bad[self.rows] = False
        if not is_bad.any():
            return None
        added = rng.permutation(np.flatnonzero(is_bad))[: settings.MISSED_ROWS]
        return Sample(whole, self.variables, np.union1d(self.rows, added), np.append(self.rows[self.missed], added))

    @cached_property
    def probed(self) -> np.ndarray:
        """The inputs at the rows, and then at the places where new rows may come."""
        return np.hstack([self.inputs, self.variables.values(probes(self.data))])

    @cached_property
    def among_rows(self) -> np.ndarray:
        """The inputs at the rows, and on chords between random pairs of them, which cross from level to level."""
        rng = np.random.default_rng(0)
        starts, ends = (self.inputs[:, rng.integers(len(self.data), size=settings.PROBES)] for _ in range(2))
        return np.ascontiguousarray(np.hstack([self.inputs, starts + rng.random(settings.PROBES) * (ends - starts)]))

    @cached_property
    def all_over(self) -> np.ndarray:
        """The inputs at points all over the box around the rows, many of them on its faces and corners."""
        low, high = np.transpose(self.variables.ranges).reshape(2, -1, 1)
        shares = np.random.default_rng(0).uniform(
            -0.5, 1.5, (max(self.variables.columns, default=0) + 1, settings.PROBES)
        )
        return low + shares.clip(0, 1)[self.variables.columns] * (high - low)

    @cached_property
    def is_survey(self) -> bool:
        """Whether the inputs were observed and not set. An experiment varies its inputs independently."""
        count = self.data.setting_count
        if np.count_nonzero(np.ptp(self.data.X, axis=0)) < settings.SURVEY_COLUMNS or count < settings.SURVEY_ROWS:
            return False
        return bool(self.data.partner_correlations.max() > settings.SURVEY_CORRELATION + _CHANCE / math.sqrt(count))

    def prices(self, noise: float) -> Prices:
        return settings.prices_for(noise, len(self.data), self.is_survey)

    def relevance(self, residual: np.ndarray) -> np.ndarray:
        """For each variable, how much the level or the spread of the target, or of a residual, moves with it."""
        parts = (part for values in (self.data.y, residual) for part in (values, abs(values - np.median(values))))
        targets, scores = list(map(_ranks, parts)), np.zeros(len(self.inputs))
        for k in self.varying:
            bins = ((_ranks(self.inputs[k]) + 0.5) * _BINS).astype(np.intp)
            counts = np.maximum(np.bincount(bins), 1)
            scores[k] = sum(np.sum(np.bincount(bins, part - part.mean()) ** 2 / counts) for part in targets)
        return scores
