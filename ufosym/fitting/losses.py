"""The losses. Each is minimised by repeating a least-squares fit with the row weights that `reweight` gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from ufosym.fitting import likelihoods
from ufosym.fitting.dataset import Dataset

LOSSES = ("squared", "relative", "absolute", "huber", "poisson")
HUBER_BEND = 1.345  # In robust standard deviations: 95% efficient on Gaussian noise.


def robust_deviation(residuals: np.ndarray) -> float:
    """The standard deviation of Gaussian residuals, from their median size, so that outliers do not count."""
    return 1.4826 * float(np.median(np.abs(residuals)))


def _least_count(y: np.ndarray) -> float:
    return float(np.min(y, where=y > 0, initial=np.inf)) if y.any() else 1.0


def reweight(loss: str, y: np.ndarray, prediction: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    """What multiplies each squared residual in the next fit. `weight` is the rows' own, such as 1/sigma**2."""
    weight = np.ones(len(y)) if weight is None else weight
    if loss == "squared":
        return weight
    if loss == "relative":
        return weight / y**2
    if loss == "poisson":
        return weight / np.maximum(prediction, 1e-3 * min(float(y.mean()) or 1.0, _least_count(y)))
    misses = np.abs(y - prediction)
    if loss == "absolute":
        return weight / np.maximum(misses, 1e-6 * np.median(misses) + 1e-15 * np.abs(y).max() + 1e-300)
    misses = misses * np.sqrt(weight)
    bend = HUBER_BEND * robust_deviation(misses) + 1e-15 * np.abs(y * np.sqrt(weight)).max() + 1e-300
    return weight * bend / np.maximum(misses, bend)


@dataclass(frozen=True)
class Target:
    """Values to match, under one of the losses. `weight` multiplies each row's loss."""

    y: np.ndarray
    weight: np.ndarray | None = None
    loss: str = "squared"

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray | None, loss: str) -> "Target":
        """The loss "auto" is squared error until something is known of the noise."""
        return cls(y, weight, "squared" if loss == "auto" else loss)

    def on(self, X: np.ndarray, symbols: Sequence[sp.Symbol]) -> tuple[Dataset, likelihoods.Likelihood]:
        return Dataset(X, self.y, tuple(symbols), self.weight), likelihoods.LOSSES[self.loss]

    def with_noise_floor(self, prediction: np.ndarray, noise_floor: float) -> "Target":
        """Weighted for noise whose variance goes as prediction**2 + noise_floor**2."""
        deviation = np.hypot(prediction, noise_floor)
        return Target(self.y, (1.0 if self.weight is None else self.weight) * (deviation.min() / deviation) ** 2)

    @property
    def is_least_squares(self) -> bool:
        """Whether the row weights are the same whatever the prediction."""
        return self.loss in ("squared", "relative")

    def weights(self, prediction: np.ndarray) -> np.ndarray:
        return reweight(self.loss, self.y, prediction, self.weight)

    def first_weights(self) -> np.ndarray | float:
        """Row weights for a first fit, when there is no prediction yet."""
        if self.loss in ("relative", "poisson"):
            return self.weights(self.y + _least_count(self.y) if self.loss == "poisson" else self.y)
        return 1.0 if self.weight is None else self.weight

    def misfit(self, prediction: np.ndarray) -> float:
        """The size of a typical residual, which ranks predictions as the loss does. Huber ranks by absolute error.

        >>> Target(np.array([1.0, 2.0]), loss="absolute").misfit(np.array([1.0, 5.0]))
        1.5
        """
        y, weight = self.y, self.weight
        with np.errstate(all="ignore"):
            if self.loss in ("absolute", "huber"):
                weight = np.sqrt(weight) if weight is not None and self.loss == "huber" else weight
                value = np.average(np.abs(y - prediction), weights=weight)
            elif self.loss == "poisson":
                excess = (prediction - y) / y
                halves = np.where(y > 0, y * (excess - np.log1p(excess)), np.abs(prediction))
                value = np.sqrt(2 * np.average(halves, weights=weight))
            else:
                misses = (y - prediction) / y if self.loss == "relative" else y - prediction
                largest = np.abs(misses).max() or 1.0
                value = largest * np.sqrt(np.average((misses / largest) ** 2, weights=weight))
        return float(value) if np.isfinite(value) else math.inf

    def description_length(self, misfit: float, nodes: int, constants: int) -> float:
        """In nats, of a formula and of what it leaves unexplained."""
        return len(self.y) * math.log(max(misfit, self.rounding)) + 2.0 * nodes + constants * math.log(len(self.y)) / 2

    @cached_property
    def rounding(self) -> float:
        """The misfit below which a prediction counts as exact."""
        return self.misfit(self.y * (1 + 1e-12)) + 1e-300
