"""The loss "max": the worst error, which is the likelihood of errors that are spread evenly between two bounds."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods.noise import Noise
from ufosym.fitting.likelihoods.tails import Normal
from ufosym.fitting.minimax import worst


@dataclass(frozen=True)
class Uniform(Normal):
    """Its `scale` is the standard deviation, as for the other tails. The bounds lie the root of 3 times as far out."""

    weight_power = 1.0
    words = "spread evenly between bounds"

    def fitted(self, z: np.ndarray, constants: int, least: float) -> Self:
        return replace(self, scale=max(worst(z) / math.sqrt(3), least))

    def losses(self, u: np.ndarray) -> np.ndarray:
        """The bounds are always those that just hold the residuals, as any others would make a formula impossible."""
        return np.full(len(u), math.log(2 * worst(u) + 1e-300))

    def error(self, z: np.ndarray, multiplier: np.ndarray | None) -> float:
        return worst(z if multiplier is None else z * multiplier / multiplier.max())


@dataclass(frozen=True)
class WorstCase(Noise):
    """Least squares ranks and starts the fits, and `Fitting.finish` takes them on to equal ripple.

    >>> WorstCase().error(Dataset(np.zeros((2, 1)), np.array([1.0, 2.0])), np.array([1.25, 1.5]))
    0.5
    """

    tail: Normal = Uniform()

    @property
    def is_minimax(self) -> bool:
        return True

    @property
    def is_least_squares(self) -> bool:
        return True

    @property
    def is_robust(self) -> bool:
        return False

    def from_squares(self, data: Dataset, squared_error: float, constants: int) -> None:
        return None

    def with_known_size(self, data: Dataset) -> None:
        return None
