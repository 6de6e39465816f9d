"""What error is allowed, and what it is measured against."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ufosym.core.errors import SettingError, check_choice
from ufosym.fitting.minimax import root_mean_square, worst

NORMS = {"max": worst, "rms": root_mean_square}


@dataclass(frozen=True)
class Tolerance:
    """An error may be `relative` times the value's size, or `absolute`, whichever is more."""

    relative: float = 0.0
    absolute: float = 0.0
    norm: str = "max"

    @classmethod
    def read(cls, relative: Any, absolute: Any, norm: Any) -> "Tolerance":
        """From the user's settings."""
        check_choice("norm", norm, NORMS)
        if not (isinstance(relative, Real) and 0 <= float(relative) < 1):
            raise SettingError(f"tolerance is a relative error from 0 up to 1, such as 0.01 for 1%, not {relative!r}.")
        if not (isinstance(absolute, Real) and 0 <= float(absolute) < math.inf):
            raise SettingError(f"absolute_tolerance must be 0 or a positive number, not {absolute!r}.")
        return cls(float(relative), float(absolute), norm)

    @property
    def limit(self) -> float:
        """The largest error allowed. Errors are relative ones, unless there is only an absolute tolerance."""
        return self.relative or self.absolute

    def floor(self, y: np.ndarray) -> float:
        """Values smaller than this count as this size. A relative error has no meaning at a root."""
        if not self.relative:
            return 1.0
        if self.norm == "rms":
            return max(root_mean_square(y), self.absolute / self.relative) or 1.0
        if self.absolute or not y.min() <= 0 <= y.max():
            return self.absolute / self.relative
        return float(np.median(np.abs(y[y != 0]))) if y.any() else 1.0

    def scale(self, y: np.ndarray, floor: float) -> np.ndarray:
        """What each residual is divided by.

        >>> Tolerance(0.01, 0.1).scale(np.array([-1.0, 50.0]), floor=10.0)
        array([10., 50.])
        """
        return np.maximum(np.abs(y), floor) if self.relative and self.norm == "max" else np.full(len(y), floor)

    def measure(self, errors: np.ndarray) -> float:
        return NORMS[self.norm](errors)

    @property
    def name(self) -> str:
        """Of the error, in words."""
        kind = "relative" if self.relative else "absolute"
        return f"{'worst' if self.norm == 'max' else 'root mean square'} {kind} error"
