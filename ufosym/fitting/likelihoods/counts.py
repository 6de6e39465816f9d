"""The likelihood of counts."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ufosym.core.errors import DataError, SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods.base import EXACT, Likelihood, Working


def _least_count(y: np.ndarray) -> float:
    return float(np.min(y, where=y > 0, initial=np.inf)) if y.any() else 1.0


@dataclass(frozen=True)
class Poisson(Likelihood):
    """The formula is the mean count. The variance is `dispersion` times the mean, as in quasi-likelihood."""

    dispersion: float = 1.0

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
        least = _least_count(data.y)
        mean = data.y + least if f is None else np.maximum(f, 1e-3 * min(float(data.y.mean()) or 1.0, least))
        return Working(data.y, np.sqrt((1.0 if data.weight is None else data.weight) / mean))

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

    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        """Nelder and Pregibon's extended quasi-likelihood, less what does not depend on f."""
        deviance = self.error(data, f) ** 2 * (1.0 if data.weight is None else float(data.weight.mean()))
        return len(f) / 2 * (deviance / self.dispersion + math.log(self.dispersion))

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        return self.working(data, f).multiplier / math.sqrt(self.dispersion)

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        return len(data) - constants

    def deviation(self, f: np.ndarray) -> np.ndarray:
        return np.sqrt(self.dispersion * np.abs(f))

    def describe(self, data: Dataset) -> str:
        return f"that of counts, with a variance of {self.dispersion:.3g} times the mean"
