"""How a column was rounded, read from its digits."""

import math
from dataclasses import dataclass

import numpy as np

_MOST_DIGITS = 11  # Rounding finer than this cannot be told from that of arithmetic in doubles.
_VALUES_READ = 256
UNIFORM_DEVIATION = 1 / math.sqrt(12)  # Of a rounding error, in steps.


def _decades(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return 10.0 ** np.floor(np.log10(np.abs(values)) + 1e-12)


def _fewest_places(values: np.ndarray) -> int | None:
    """The fewest decimal places that hold all of the values, which are below 10 in size."""
    scaled = values * 10.0 ** np.arange(_MOST_DIGITS)[:, None]
    holds = (np.abs(scaled - np.rint(scaled)) <= 2e-15 * np.abs(scaled)).all(axis=1)
    return int(holds.argmax()) if holds.any() else None


@dataclass(frozen=True)
class Digits:
    """Values are multiples of `unit`, and have at most `significant` digits, or are in `single` precision.

    >>> Digits.of(np.array([0.25, 13.5, 120.75])).step(np.array([3.0]))
    array([0.01])
    """

    unit: float = 0.0
    significant: int | None = None
    single: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> "Digits":
        values = values[:: -(-len(values) // _VALUES_READ)]
        values = values[np.abs(values) > 1e-300]
        if not len(values):
            return cls()
        decades = _decades(values)
        places = _fewest_places(values / decades)
        if places is None:
            with np.errstate(over="ignore"):
                return cls(single=bool((values.astype(np.float32) == values).all()))
        fixed = _fewest_places(values / decades.max())
        return cls(0.0 if fixed is None else float(decades.max() / 10**fixed), places + 1)

    @property
    def is_rounded(self) -> bool:
        return self.single or self.significant is not None

    def step(self, values: np.ndarray) -> np.ndarray:
        """The distance between the numbers that could have been written, near each value."""
        if self.single:
            return np.spacing(np.abs(values).astype(np.float32)).astype(float)
        if self.significant is None:
            return np.zeros(np.shape(values))
        return np.maximum(_decades(values) / 10 ** (self.significant - 1), self.unit)
