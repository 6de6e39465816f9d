"""A least-squares problem in the kernels' layout."""

from dataclasses import dataclass

import numpy as np

from ufosym.fitting.likelihoods import EXACT, Working
from ufosym.fitting.likelihoods.base import root_mean_square

_ROUNDING = 5e-15  # A root mean square error, relative to the target's size, that doubles cannot do better than.
_SAME_FIT = 1e-12  # Of the target. A fit that is this close cannot be told from another that is.


@dataclass(frozen=True, eq=False)
class Table:
    """`array` has a row for each input, then the target, then what multiplies each residual. The parts are views.

    `floor` is the mean squared error of rounding, in a table that was made by `of`.
    """

    array: np.ndarray
    floor: float = 0.0

    @classmethod
    def of(cls, inputs: np.ndarray, working: Working) -> "Table":
        """Weighted so that a constant has a mean squared error of 1. `inputs` has shape (variables, rows)."""
        y, multiplier = working.response, working.multiplier / working.multiplier.max()
        centred = y - np.average(y, weights=multiplier**2)
        multiplier = multiplier / (root_mean_square(multiplier * centred) if np.ptp(y) else abs(y[0]) or 1.0)
        return cls(np.vstack([inputs, y, multiplier]), _ROUNDING**2 * max(float(np.mean((multiplier * y) ** 2)), 1.0))

    @property
    def inputs(self) -> np.ndarray:
        return self.array[:-2]

    @property
    def X(self) -> np.ndarray:
        return self.inputs.T

    @property
    def target(self) -> np.ndarray:
        return self.array[-2]

    @property
    def multiplier(self) -> np.ndarray:
        return self.array[-1]

    @property
    def rows(self) -> int:
        return self.array.shape[1]

    @property
    def exact(self) -> float:
        """The mean squared error below which a formula is exact."""
        return self.floor * (EXACT / _ROUNDING) ** 2

    @property
    def rounding(self) -> float:
        """The sum of squared errors within which two fits are the same."""
        weighted = self.target * self.multiplier
        return _SAME_FIT**2 * float(weighted @ weighted)

    def take(self, rows: np.ndarray | slice) -> "Table":
        return Table(np.ascontiguousarray(self.array[:, rows]), self.floor)
