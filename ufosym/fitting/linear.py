"""Linear least squares over chosen columns: one solve, or a subset that changes a column at a time.

Weights multiply squared residuals. Nothing here forms A'A, so errors far below 1e-16 of y'y are still told apart.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Self

import numpy as np
from scipy.linalg import lapack, lstsq, qr

from ufosym.core.errors import DataError

DEPENDENT = 1e-10  # A column with less than this share of its length outside the chosen ones adds nothing.
_TIE = 1e-9  # Gains that differ by less than this share differ by rounding.


def _scaled_table(
    columns: np.ndarray, y: np.ndarray, weight: np.ndarray | None, ridge: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted columns at unit length with y after them and the ridge as extra rows; and the lengths."""
    rows, count = columns.shape
    penalised = bool(np.any(ridge))
    targets = np.reshape(y, (rows, -1))
    table = np.zeros((rows + penalised * count, count + targets.shape[1]), order="F")
    table[:rows, :count], table[:rows, count:] = columns, targets
    if weight is not None:
        table[:rows] *= np.sqrt(weight)[:, None]
    if penalised:
        np.fill_diagonal(table[rows:, :count], np.sqrt(ridge))
    peaks = np.maximum(table.max(axis=0), -table.min(axis=0))
    if not np.isfinite(peaks).all():
        raise DataError("Least squares needs finite columns and a finite target.")
    peaks = np.where(peaks > 0, peaks, 1.0)[:count]
    body = table[:, :count]
    body /= peaks  # First, so that the squares cannot overflow.
    lengths = np.maximum(np.sqrt(np.einsum("ij,ij->j", body, body)), 1.0)
    body /= lengths
    return table, peaks * lengths


def solve(
    columns: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None, ridge: float | np.ndarray = 0.0
) -> np.ndarray:
    """The c that minimises sum(weight * (y - columns @ c)**2) + sum(ridge * c**2).

    `y` may have several columns, and `ridge` one value for each column. Dependent columns share their coefficient.

    >>> solve(np.array([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]), np.array([1.0, 3.0, 5.0]))
    array([1., 2.])
    """
    count = columns.shape[1]
    if count == 0:
        return np.zeros((0, *np.shape(y)[1:]))
    table, lengths = _scaled_table(columns, y, weight, ridge)
    scaled = lstsq(table[:, :count], table[:, count:], cond=1e-13, lapack_driver="gelsy", check_finite=False)[0]
    return (scaled / lengths[:, None]).reshape(count, *np.shape(y)[1:])


class Subset:
    """A fit of y on the columns in `chosen`, updated by rotations.

    One QR shrinks the table to a row for each column, so that no later step depends on the number of rows.
    There is no implied intercept: pass a column of ones. Starting columns that depend on earlier ones are left out.

    >>> x = np.linspace(0, 1, 20)
    >>> subset = Subset(np.column_stack([x**0, x, x**2]), 1 + 3 * x**2, chosen=[0])
    >>> subset.add_best()
    True
    >>> subset.chosen, subset.coefficients()
    ([0, 2], array([1., 3.]))
    """

    def __init__(
        self,
        columns: np.ndarray,
        y: np.ndarray,
        weight: np.ndarray | None = None,
        ridge: float | np.ndarray = 0.0,
        chosen: Iterable[int] = (),
    ) -> None:
        table, self._lengths = _scaled_table(columns, y, weight, ridge)
        if len(table) > table.shape[1]:
            table = qr(table, mode="raw", overwrite_a=True, check_finite=False)[1]
        # Rotated so that the chosen columns are triangular in the first rows; the rest is what they leave unexplained.
        self._table = np.ascontiguousarray(table)
        self.rows = len(y) if weight is None else int(np.count_nonzero(weight))
        self.chosen: list[int] = []
        for column in chosen:
            self.add(column)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._table, twin.chosen = self._table.copy(), list(self.chosen)
        return twin

    @property
    def squared_error(self) -> float:
        """The weighted sum of squared residuals, plus the ridge penalty."""
        residual = self._table[len(self.chosen) :, -1]
        return float(residual @ residual)

    def add(self, column: int) -> bool:
        """Choose a column. Returns False, and changes nothing, if it depends on those already chosen."""
        rest = self._table[len(self.chosen) :]
        mirror = rest[:, column].copy()
        length = np.sqrt(mirror @ mirror)
        if length <= DEPENDENT:
            return False
        mirror[0] += np.copysign(length, mirror[0])
        rest -= np.outer(mirror, (mirror @ rest) / (length * abs(mirror[0])))
        rest[1:, column] = 0.0
        self.chosen.append(int(column))
        return True

    def drop(self, column: int) -> None:
        """Leave out a chosen column, named by its index in the table."""
        place = self.chosen.index(column)
        block = self._table[place : len(self.chosen)]
        del self.chosen[place]
        if later := self.chosen[place:]:
            mirrors, factors = lapack.dgeqrf(block[:, later])[:2]
            block[:] = lapack.dormqr("L", "T", mirrors, factors, block, 64 * block.shape[1])[0]
            block[:, later] = np.triu(mirrors)

    def add_best(self) -> bool:
        """A step of forward selection: choose the column that gains most, and of equals the earliest."""
        gains = self.gains()
        return bool(gains.max(initial=0.0) > 0) and self.add(int(np.argmax(gains >= gains.max() * (1 - _TIE))))

    def drop_weakest(self, forced: int = 0) -> None:
        """A step of backward elimination: leave out the column that is missed least, but not the first `forced`."""
        self.drop(self.chosen[forced + int(self.losses()[forced:].argmin())])

    def eliminate(self, strengths: Callable[[Self], np.ndarray], forced: int = 0) -> None:
        """Backward elimination. `strengths` rates each of `chosen`, and the weakest goes while it is below 1."""
        while len(self.chosen) > forced and (rated := strengths(self)[forced:]).min() < 1:
            self.drop(self.chosen[forced + int(rated.argmin())])

    def gains(self) -> np.ndarray:
        """For every column, how far adding it lowers the squared error: 0 for chosen and dependent ones."""
        rest = self._table[len(self.chosen) :]
        squares = np.einsum("ij,ij->j", rest[:, :-1], rest[:, :-1])
        overlaps = rest[:, -1] @ rest[:, :-1]
        gains = np.divide(overlaps**2, squares, out=np.zeros_like(squares), where=squares > DEPENDENT**2)
        return np.minimum(gains, self.squared_error)

    def losses(self) -> np.ndarray:
        """For each of `chosen`, in its order, how far dropping it raises the squared error."""
        inverse = self._inverse()
        return (inverse @ self._table[: len(inverse), -1]) ** 2 / np.einsum("ij,ij->i", inverse, inverse)

    def coefficients(self) -> np.ndarray:
        """One for each of `chosen`, in its order."""
        if not self.chosen:
            return np.zeros(0)
        rows = self._table[: len(self.chosen)]
        return lapack.dtrtrs(rows[:, self.chosen], rows[:, -1])[0] / self._lengths[self.chosen]

    def _inverse(self) -> np.ndarray:
        """Of the chosen columns' triangle. LAPACK is called directly, as the checks around it take longer than it."""
        return lapack.dtrtri(self._table[: len(self.chosen), self.chosen])[0] if self.chosen else np.zeros((0, 0))
