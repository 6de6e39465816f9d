"""The shape of the noise's distribution. Each works on residuals `z` that have one spread and are independent."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ufosym.fitting.likelihoods.base import root_mean_square

HUBER_BEND = 1.345  # In robust standard deviations: 95% efficient on Gaussian noise.
STUDENT_DEGREES = 4  # Lange, Little and Taylor's choice for a general robust fit.
MOST_OUTLIERS = 0.2  # As a share of the rows. More would let a formula explain only the rows that suit it.
_LEAST_OUTLIER = 5.0  # In standard deviations: the least width of the outliers' own distribution.
_EM_STEPS = 4
_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


def robust_deviation(residuals: np.ndarray) -> float:
    """The standard deviation of Gaussian residuals, from their median size, so that outliers do not count."""
    return 1.4826 * float(np.median(np.abs(residuals)))


def _correction(rows: float, constants: int) -> float:
    """Fitted constants shrink the residuals by about this factor."""
    return math.sqrt(rows / max(rows - constants, 1))


@dataclass(frozen=True)
class Normal:
    """The Gaussian distribution. The other tails change what they need of this."""

    scale: float = 1.0
    degrees = math.inf  # Of the Student's t that gives its intervals.
    weight_power = 0.5  # A row's weight multiplies its loss if this power of it multiplies its residual.
    words = ""

    def fitted(self, z: np.ndarray, constants: int, least: float) -> Self:
        """With its parameters estimated. No scale is below `least`."""
        return replace(self, scale=max(root_mean_square(z) * _correction(len(z), constants), least))

    def losses(self, u: np.ndarray) -> np.ndarray:
        """The negative log-density of residuals in units of the scale."""
        return u * u / 2 + _HALF_LOG_TWO_PI

    def weights(self, u: np.ndarray) -> np.ndarray | float:
        """What multiplies each squared residual in the next fit."""
        return 1.0

    def information(self, u: np.ndarray) -> np.ndarray | float:
        """What each row tells of the formula's value, beside a Gaussian row of the same scale."""
        return 1.0

    def error(self, z: np.ndarray, multiplier: np.ndarray | None) -> float:
        """A typical residual, where `multiplier` stands for the rows' weights."""
        return root_mean_square(z, None if multiplier is None else (multiplier / multiplier.max()) ** 2)

    def is_outlier(self, u: np.ndarray) -> np.ndarray:
        return np.zeros(len(u), bool)


@dataclass(frozen=True)
class StudentT(Normal):
    """Heavy tails."""

    degrees = STUDENT_DEGREES
    words = "with heavy tails"

    def fitted(self, z: np.ndarray, constants: int, least: float) -> Self:
        scale = max(robust_deviation(z) or root_mean_square(z), least)
        for _ in range(_EM_STEPS):
            u = z / scale
            weights = self.weights(u)
            scale = max(scale * math.sqrt(weights @ (u * u) / weights.sum()), least)
        return replace(self, scale=scale * _correction(len(z), constants))

    def losses(self, u: np.ndarray) -> np.ndarray:
        n = self.degrees
        height = math.lgamma((n + 1) / 2) - math.lgamma(n / 2) - math.log(n * math.pi) / 2
        return (n + 1) / 2 * np.log1p(u * u / n) - height

    def weights(self, u: np.ndarray) -> np.ndarray:
        return (self.degrees + 1) / (self.degrees + u * u)

    def information(self, u: np.ndarray) -> float:
        return (self.degrees + 1) / (self.degrees + 3)

    def is_outlier(self, u: np.ndarray) -> np.ndarray:
        return np.abs(u) > 2 * self.degrees  # One row in a thousand lies so far out, and it has lost 93% of its weight.


@dataclass(frozen=True)
class Contaminated(Normal):
    """Gaussian noise, but for a `share` of rows that are mistakes. Those follow a Cauchy law, `width` scales wide."""

    share: float = 0.05
    width: float = 30.0
    words = "apart from outliers"

    def fitted(self, z: np.ndarray, constants: int, least: float) -> Self:
        """By expectation-maximisation, from the median residual."""
        sizes = np.sort(np.abs(z))
        rows, most = len(z), int(MOST_OUTLIERS * len(z))
        least = max(least, float(sizes[rows - 1 - most]) / 3)
        scale = max(1.4826 * float(sizes[min((rows + constants) // 2, rows - 1)]), least)
        count = float(np.count_nonzero(sizes > _LEAST_OUTLIER * scale))
        for _ in range(_EM_STEPS):
            width = max(float(sizes[rows - 1 - int(count) // 2]) / scale, _LEAST_OUTLIER)
            tail = replace(self, scale=scale, share=min(max(count, 0.5) / rows, MOST_OUTLIERS), width=width)
            u = sizes / scale
            trust = tail.information(u)
            count, kept = rows - trust.sum(), max(trust.sum(), 1.0)
            scale = max(scale * math.sqrt((trust * u) @ u / kept) * _correction(kept, constants), least)
        return replace(tail, scale=scale)

    def _densities(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sound = (1 - self.share) * np.exp(-np.minimum(u * u / 2, 700.0) - _HALF_LOG_TWO_PI)
        return sound, self.share / (math.pi * self.width * (1 + (u / self.width) ** 2))

    def losses(self, u: np.ndarray) -> np.ndarray:
        return -np.log(np.add(*self._densities(u)))

    def information(self, u: np.ndarray) -> np.ndarray:
        """The probability that a row is no mistake."""
        sound, mistaken = self._densities(u)
        return sound / (sound + mistaken)

    def weights(self, u: np.ndarray) -> np.ndarray:
        trust = self.information(u)
        return trust + (1 - trust) * 2 / (self.width**2 + u * u)

    def is_outlier(self, u: np.ndarray) -> np.ndarray:
        return self.information(u) < 0.5


@dataclass(frozen=True)
class Huber(Normal):
    """Squared error up to a bend, and absolute error beyond it.

    The bend moves with each formula's residuals, so formulas are compared by absolute error. `mean` is the mean
    absolute residual, in units of the scale.
    """

    mean: float = 1.0
    words = "with outliers held down by Huber's loss"

    def fitted(self, z: np.ndarray, constants: int, least: float) -> Self:
        scale = max(robust_deviation(z) * _correction(len(z), constants), least)
        return replace(self, scale=scale, mean=max(float(np.abs(z).mean()), least) / scale)

    def losses(self, u: np.ndarray) -> np.ndarray:
        return np.abs(u) / self.mean + math.log(2 * self.mean)

    def weights(self, u: np.ndarray) -> np.ndarray:
        return HUBER_BEND / np.maximum(np.abs(u), HUBER_BEND)

    def information(self, u: np.ndarray) -> float:
        """From Huber's formula for the variance of an M-estimate."""
        clipped = np.clip(u, -HUBER_BEND, HUBER_BEND)
        return float(np.mean(clipped == u) ** 2 / (np.mean(clipped**2) or 1.0))

    def error(self, z: np.ndarray, multiplier: np.ndarray | None) -> float:
        return float(np.average(np.abs(z), weights=multiplier))

    def is_outlier(self, u: np.ndarray) -> np.ndarray:
        return np.abs(u) > 3 * HUBER_BEND


@dataclass(frozen=True)
class Laplace(Huber):
    """Absolute error, whose fit is the median."""

    efficiency: float = 1.0
    weight_power = 1.0
    words = "fitted by its median"

    def fitted(self, z: np.ndarray, constants: int, least: float) -> Self:
        # The fit passes through as many rows as it has constants, and those say nothing about the noise.
        rest = z[np.argsort(np.abs(z))[min(constants, len(z) - 1) :]]
        scale = max(robust_deviation(rest), least)
        reach = min(0.97 * len(rest) ** (-1 / 3), 0.45)  # Hall and Sheather's bandwidth, at the median.
        low, high = np.quantile(rest, [0.5 - reach, 0.5 + reach])
        efficiency = (4 * reach * scale / max(high - low, reach * least)) ** 2
        return replace(self, scale=scale, mean=max(np.abs(rest).mean(), least) / scale, efficiency=efficiency)

    def weights(self, u: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(np.abs(u), 1e-6)

    def information(self, u: np.ndarray) -> float:
        return self.efficiency
