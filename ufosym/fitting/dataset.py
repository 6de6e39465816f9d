"""The rows that a formula is fitted to, and what can be read from them before any fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import sympy as sp

from ufosym.fitting.digits import Digits

_NEIGHBOURS = 4  # Kept for each setting: enough to surround it in one or two dimensions.
_PATTERNLESS = np.cos(np.arange(1.0, 1025.0) ** 2)  # Fixed multipliers that turn a row into one number.


@dataclass(frozen=True, eq=False)
class Dataset:
    """Inputs `X`, shape (rows, columns), with a symbol for each column, and the target `y`, in the table's order.

    `weight` multiplies each row's loss, and is positive. `error` holds error bars, as standard deviations.
    `categories` gives the count of codes of each categorical column. `offset` is a known part of each row's log-odds.

    >>> data = Dataset(np.array([[1.0], [2.0], [1.0]]), np.array([3.0, 5.0, 3.2]))
    >>> data.setting_count, data.replicates.tolist()
    (2, [2, 1, 2])
    """

    X: np.ndarray
    y: np.ndarray
    symbols: tuple[sp.Symbol, ...] = ()
    weight: np.ndarray | None = None
    error: np.ndarray | None = None
    categories: Mapping[int, int] = field(default_factory=dict)
    offset: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> "Dataset":
        weight, error, offset = (
            None if part is None else part[rows] for part in (self.weight, self.error, self.offset)
        )
        return replace(self, X=self.X[rows], y=self.y[rows], weight=weight, error=error, offset=offset)

    def draw_rows(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The places of at most `count` random rows, in the table's order."""
        return np.arange(len(self)) if len(self) <= count else np.sort(rng.choice(len(self), count, replace=False))

    @cached_property
    def _settings(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the distinct rows of X: the first row of each, each row's place among them, and their counts."""
        if not self.X.shape[1]:
            return np.zeros(1, np.intp), np.zeros(len(self), np.intp), np.array([len(self)])
        # Sorting whole rows is slow, and most tables are seen to have no repeats from one number a row.
        marks = np.zeros(len(self))
        with np.errstate(all="ignore"):
            for column, multiplier in zip(self.X.T, np.resize(_PATTERNLESS, self.X.shape[1])):
                marks += column * (multiplier / (np.abs(column).max() or 1.0))
        if np.diff(np.sort(marks)).all():
            return np.arange(len(self)), np.arange(len(self)), np.ones(len(self), np.intp)
        rows = np.ascontiguousarray(self.X + 0.0).view(f"V{8 * self.X.shape[1]}")[:, 0]
        return np.unique(rows, return_index=True, return_inverse=True, return_counts=True)[1:]

    @property
    def settings(self) -> np.ndarray:
        """A label from 0 for each row. Rows with the same inputs are replicates of one setting."""
        return self._settings[1]

    @property
    def setting_count(self) -> int:
        return len(self._settings[0])

    @cached_property
    def replicates(self) -> np.ndarray:
        """For each row, how many rows have its setting."""
        return self._settings[2][self.settings]

    def without_copies(self) -> "Dataset":
        """One row a setting, if replicates never differ in y. They are then copies, and not new measurements."""
        first = self._settings[0]
        if len(first) == len(self) or (self.y != self.y[first][self.settings]).any():
            return self
        return self.take(np.sort(first))

    @cached_property
    def neighbours(self) -> np.ndarray:
        """For each row, a row of each of the nearest other settings, nearest first. Distance is in ranks."""
        from scipy.spatial import KDTree

        first = self._settings[0]
        if len(first) < 2:
            return np.zeros((len(self), 1), np.intp)
        levels = (np.unique(column, return_inverse=True)[1] for column in self.X[first].T)
        ranks = np.column_stack([level / (level.max() + 1) for level in levels])
        _, nearest = KDTree(ranks).query(ranks, range(2, min(_NEIGHBOURS + 1, len(first)) + 1))
        return first[nearest][self.settings]

    @cached_property
    def partner_correlations(self) -> np.ndarray:
        """For each column, the size of its largest rank correlation with another."""
        if not 1 < self.X.shape[1] < len(self):
            return np.zeros(self.X.shape[1])
        with np.errstate(all="ignore"):
            correlations = np.atleast_2d(np.corrcoef([np.searchsorted(np.sort(x), x) for x in self.X.T]))
        np.fill_diagonal(correlations, 0.0)
        return np.abs(np.nan_to_num(correlations)).max(axis=0).clip(0, 1)

    @cached_property
    def _orders(self) -> dict[int, np.ndarray]:
        return {}

    def order(self, column: int | None) -> np.ndarray | slice:
        """The rows in rising order of a column, or for None in the table's own order."""
        if column is None:
            return slice(None)
        if column not in self._orders:
            self._orders[column] = np.argsort(self.X[:, column], kind="stable")
        return self._orders[column]

    @cached_property
    def digits(self) -> Digits:
        """How y was rounded when it was written down."""
        return Digits.of(self.y)
