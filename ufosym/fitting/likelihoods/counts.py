"""The likelihoods of counts."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import betaln, chdtr, digamma, gammaln, xlogy

from ufosym.core.errors import DataError, SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods.base import EXACT, Likelihood, Working

_TOO_REGULAR = 1e-6  # The chance below which counts scatter too little for Poisson's law, as rounded measurements do.
_LEAST_EXCESS, _MOST_EXCESS = 1e-8, 1e3
_MOST_STEPS = 20
_LARGEST_LOG = 100.0
_LONGEST_STEP = 4.0  # In the logarithm. Newton's step for a count far above its mean would overshoot.


def _least_count(y: np.ndarray) -> float:
    return float(np.min(y, where=y > 0, initial=np.inf)) if y.any() else 1.0


def _usable_mean(y: np.ndarray, f: np.ndarray) -> np.ndarray:
    """A mean of zero would give its row an infinite weight."""
    return np.maximum(f, 1e-3 * min(float(y.mean()) or 1.0, _least_count(y)))


def _weights(data: Dataset) -> np.ndarray:
    return np.ones(len(data)) if data.weight is None else data.weight / data.weight.mean()


@dataclass(frozen=True)
class Poisson(Likelihood):
    """The formula is the mean count. The variance is `dispersion` times the mean, as in quasi-likelihood.

    Intervals reach no lower than `floor`.
    """

    dispersion: float = 1.0
    floor: float = -math.inf

    def require_valid(self, data: Dataset) -> None:
        if data.y.min() < 0:
            raise DataError(f"The poisson loss is for counts, but y is negative in row {np.argmax(data.y < 0)}.")
        if data.error is not None:
            raise SettingError("This loss sets the size of each row's error itself. Leave out y_error or the loss.")

    @property
    def needs_positive_y(self) -> bool:
        return True

    def divided(self, data: Dataset, scale: np.ndarray) -> Dataset:
        weight = scale / scale.max()
        return replace(data, y=data.y / scale, weight=weight if data.weight is None else weight * data.weight)

    def working(self, data: Dataset, f: np.ndarray | None = None) -> Working:
        mean = data.y + _least_count(data.y) if f is None else _usable_mean(data.y, f)
        return Working(data.y, np.sqrt((1.0 if data.weight is None else data.weight) / self._variance(mean)))

    def _variance(self, mean: np.ndarray) -> np.ndarray:
        """In units of the dispersion."""
        return mean

    def error(self, data: Dataset, f: np.ndarray) -> float:
        """The root of the mean deviance."""
        with np.errstate(all="ignore"):
            excess = (f - data.y) / data.y
            halves = np.where(data.y > 0, data.y * (excess - np.log1p(excess)), np.abs(f))
            error = np.sqrt(2 * np.average(halves, weights=data.weight))
        return float(error) if np.isfinite(error) else math.inf

    def fitted(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        """Pearson's estimate."""
        pearson = (data.y - f) * self.working(data, f).multiplier
        least = EXACT**2 * float(data.y.mean()) + 1e-300
        return replace(self, dispersion=max(float(pearson @ pearson) / max(len(f) - constants, 1), least))

    def learned(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Likelihood:
        """Whole numbers get a true likelihood, unless they scatter less than any does."""
        quasi, freedom = self.fitted(data, f, constants), max(len(data) - constants, 1)
        dispersion = quasi.dispersion / (1.0 if data.weight is None else float(data.weight.mean()))
        is_regular = dispersion < 0.5 and chdtr(freedom, freedom * dispersion) < _TOO_REGULAR
        return quasi if is_regular or (data.y % 1).any() else NegativeBinomial().fitted(data, f, constants)

    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        """Nelder and Pregibon's extended quasi-likelihood, less what does not depend on f."""
        deviance = self.error(data, f) ** 2 * (1.0 if data.weight is None else float(data.weight.mean()))
        return len(f) / 2 * (deviance / self.dispersion + math.log(self.dispersion))

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        return self.working(data, f).multiplier / math.sqrt(self.dispersion)

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        return len(data) - constants

    def deviation(self, f: np.ndarray) -> np.ndarray:
        return np.sqrt(self.dispersion * self._variance(np.abs(f)))

    def mean(self, f: np.ndarray) -> np.ndarray:
        return np.maximum(f, self.floor)

    def interval(
        self, f: np.ndarray, curve_variance: np.ndarray, level: float, degrees_of_freedom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        low, high = super().interval(f, curve_variance, level, degrees_of_freedom)
        return self.mean(low), self.mean(high)

    def describe(self, data: Dataset) -> str:
        return f"that of counts, with a variance of {self.dispersion:.3g} times the mean"


def _likeliest_excess(y: np.ndarray, mean: np.ndarray, weights: np.ndarray, excess: float) -> float:
    """Steps of Berndt, Hall, Hall and Hausman's method in its logarithm, which need only each row's slope."""
    for _ in range(_MOST_STEPS):
        size = 1 / excess
        slopes = size * (np.log1p(mean / size) + (y - mean) / (size + mean) - digamma(y + size) + digamma(size))
        step = float(np.clip(weights @ slopes / (weights @ slopes**2 + 1e-300), -1.0, 1.0))
        excess = min(max(excess * math.exp(step), _LEAST_EXCESS), _MOST_EXCESS)
        if step * (weights @ slopes) < 0.02:  # Twice the nats that it gained.
            break
    return excess


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts with the variance `mean + excess * mean**2`. With no excess, this is Poisson's law itself.

    An excess is fitted only where it gains more than the nats that it takes to state.
    """

    floor: float = 0.0
    excess: float = 0.0

    @property
    def needs_own_weights(self) -> bool:
        return True

    def _variance(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 + self.excess * mean)

    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        """Less that of a Poisson law whose means are y, so that with no excess it is half the deviance."""
        if not self.excess:
            return len(data) / 2 * self.error(data, f) ** 2
        y, size = data.y, 1 / self.excess
        with np.errstate(all="ignore"):
            mean = np.where(y > 0, f, np.abs(f))
            ways = -betaln(size, y + 1) - np.log(size + y)
            ours = ways + xlogy(y, mean / (size + mean)) - size * np.log1p(mean / size)
            total = float((xlogy(y, y) - y - gammaln(y + 1) - ours) @ _weights(data))
        return total + math.log(len(data)) / 2 + 1 if math.isfinite(total) else math.inf

    def fitted(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        """By maximum likelihood, from the estimate by moments."""
        plain, mean, weights = replace(self, excess=0.0), _usable_mean(data.y, f), _weights(data)
        with np.errstate(all="ignore"):
            squares = (data.y - f) ** 2 * len(data) / max(len(data) - constants, 1)
            excess = weights @ (squares - data.y) / (weights @ mean**2)
        if not 0 < excess < math.inf:
            return plain
        wider = replace(self, excess=_likeliest_excess(data.y, mean, weights, float(excess)))
        return min(plain, wider, key=lambda option: option.negative_log(data, f))

    def learned(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        return self.fitted(data, f, constants)

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        return np.sqrt(_weights(data) / self._variance(_usable_mean(data.y, f)))

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        return math.inf

    def interval(
        self, f: np.ndarray, curve_variance: np.ndarray, level: float, degrees_of_freedom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Whole numbers. The doubt about the mean widens the law as more excess would."""
        from scipy.stats import nbinom

        mean = np.maximum(f, 1e-100)
        size = 1 / np.clip(self.excess + curve_variance / mean**2, _LEAST_EXCESS, _MOST_EXCESS)
        low, high = (nbinom.ppf(share, size, size / (size + mean)) for share in ((1 - level) / 2, (1 + level) / 2))
        return np.maximum(low, 0.0), np.maximum(high, 0.0)

    def describe(self, data: Dataset) -> str:
        if not self.excess:
            return "that of Poisson counts"
        return f"that of negative binomial counts, with a variance of mean + {self.excess:.3g}*mean**2"


@dataclass(frozen=True)
class LogCounts(Likelihood):
    """The formula is the logarithm of the mean of `counts`, as in a generalised linear model."""

    counts: NegativeBinomial = NegativeBinomial()

    @property
    def has_known_noise(self) -> bool:
        return True

    def mean(self, f: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(f, -_LARGEST_LOG, _LARGEST_LOG))

    def _means(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(f), self.mean(f if data.offset is None else f + data.offset), np.nan)

    def working(self, data: Dataset, f: np.ndarray | None = None) -> Working:
        if f is None:
            f = np.log((data.y + data.y.mean()) / 2) - (0.0 if data.offset is None else data.offset)
        mean = self._means(data, f)
        scale = np.maximum(mean, np.abs(data.y - mean) / _LONGEST_STEP)
        return Working(f + (data.y - mean) / scale, np.sqrt(_weights(data) * scale / (1 + self.counts.excess * mean)))

    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        return self.counts.negative_log(data, self._means(data, f))

    def error(self, data: Dataset, f: np.ndarray) -> float:
        return self.counts.error(data, self._means(data, f))

    def exact_error(self, data: Dataset) -> float:
        return 1e-300

    def unexplained(self, data: Dataset, f: np.ndarray) -> float:
        plain = self.counts.error(data, np.full(len(data), np.average(data.y, weights=data.weight)))
        return (self.error(data, f) / (plain or 1.0)) ** 2

    def fitted(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        return replace(self, counts=self.counts.fitted(data, self._means(data, f), constants))

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        mean = self._means(data, f)
        return np.sqrt(_weights(data) * mean / (1 + self.counts.excess * mean))

    def deviation(self, f: np.ndarray) -> np.ndarray:
        """In the logarithm."""
        return np.sqrt(1 / self.mean(f) + self.counts.excess)

    def describe(self, data: Dataset) -> str:
        return self.counts.describe(data)
