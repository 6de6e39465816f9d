"""The likelihoods of a measured quantity, each made of a spread, a tail and a dependence."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ufosym.core.errors import DataError, SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods.base import Likelihood, Working, root_mean_square, student_quantile
from ufosym.fitting.likelihoods.dependence import Independent, Shared
from ufosym.fitting.likelihoods.spreads import Level, Logarithmic, Relative
from ufosym.fitting.likelihoods.tails import Huber, Laplace, Normal

_LAST_DIGIT = 1e-16  # No noise is smaller than this share of the target.


@dataclass(frozen=True)
class Noise(Likelihood):
    """`cost` is the nats that it took to choose the three parts. `typical` is the error bar of a typical row.

    >>> data = Dataset(np.zeros((2, 1)), np.array([1.0, 2.0]))
    >>> Noise(Relative()).error(data, np.array([1.1, 1.8]))
    0.1...
    """

    spread: Level = Level()
    tail: Normal = Normal()
    dependence: Independent = Independent()
    cost: float = 0.0
    typical: float = 1.0

    @property
    def is_least_squares(self) -> bool:
        return not (self.spread.depends_on_f or type(self.tail) is not Normal or isinstance(self.dependence, Shared))

    @property
    def is_robust(self) -> bool:
        return type(self.tail) is not Normal

    @property
    def has_independent_rows(self) -> bool:
        return type(self.dependence) is Independent

    def from_squares(self, data: Dataset, squared_error: float, constants: int) -> Self | None:
        if not (self.is_least_squares and self.has_independent_rows and 0 < squared_error < math.inf):
            return None
        given, tail = self._given(data), Normal(math.sqrt(squared_error / max(len(data) - constants, 1)))
        return replace(self, tail=tail, typical=1.0 if given is None else root_mean_square(1 / given))

    def with_known_size(self, data: Dataset) -> Self | None:
        if data.error is None or self.is_robust:
            return None
        return replace(self, tail=Normal(), dependence=Independent())

    def require_valid(self, data: Dataset) -> None:
        if isinstance(self.spread, Logarithmic) and data.y.min() <= 0:
            raise DataError(f"The log loss takes the logarithm of y, which is not positive in row {data.y.argmin()}.")
        if isinstance(self.spread, Relative) and not data.y.all():
            raise DataError(f"The relative loss divides by y, which is zero in row {np.argmin(data.y != 0)}.")
        if isinstance(self.spread, Relative) and data.error is not None:
            raise SettingError("This loss sets the size of each row's error itself. Leave out y_error or the loss.")

    @property
    def needs_positive_y(self) -> bool:
        return isinstance(self.spread, Logarithmic)

    def divided(self, data: Dataset, scale: np.ndarray) -> Dataset:
        data, sizes = replace(data, y=data.y / scale), np.abs(scale)
        if data.error is not None:
            return replace(data, error=data.error / sizes)
        if isinstance(self.spread, Relative) or (self.is_open and data.weight is None):
            return data
        weight = (sizes / sizes.max()) ** (1 / self.tail.weight_power)
        return replace(data, weight=weight if data.weight is None else weight * data.weight)

    def _given(self, data: Dataset) -> np.ndarray | None:
        """What the user's weights and error bars multiply each residual by."""
        weight = None if data.weight is None else data.weight**self.tail.weight_power
        return weight if data.error is None else (1.0 if weight is None else weight) / data.error

    def _scaled(self, data: Dataset, values: np.ndarray) -> np.ndarray:
        given = self._given(data)
        return values if given is None else values * given

    def residuals(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        """They have the same spread in every row, whose size is the tail's scale."""
        return self._scaled(data, self.spread.residuals(data.y, f))

    def fitted(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        z, given = self.residuals(data, f), self._given(data)
        if not np.isfinite(z).all():
            return self
        least = _LAST_DIGIT * root_mean_square(self._scaled(data, data.y / self.spread.unit(data.y, f))) + 1e-300
        tail, dependence = self.tail, self.dependence
        if type(dependence) is not Independent:
            trust = 1.0 if type(tail) is Normal else tail.weights(z / tail.fitted(z, constants, least).scale)
            dependence = dependence.fitted(data, z * np.sqrt(trust), constants)
        tail = tail.fitted(dependence.whitened(data, z), constants, least)
        typical = 1.0 if given is None else root_mean_square(1 / given)
        return replace(self, tail=tail, dependence=dependence, typical=typical)

    def working(self, data: Dataset, f: np.ndarray | None = None) -> Working:
        multiplier = self._scaled(data, self.spread.multiplier(data.y, data.y if f is None else f))
        if f is not None and not self.is_least_squares:
            u = np.nan_to_num(self.residuals(data, f) / self.tail.scale)
            multiplier = multiplier * np.sqrt(self.tail.weights(u) * self.dependence.weights(data))
        return Working(data.y, multiplier)

    def for_search(self) -> Self:
        """The absolute loss piles its weight on the rows that the last formula met, and so would never leave it."""
        return replace(self, tail=Huber(self.tail.scale)) if isinstance(self.tail, Laplace) else self

    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        u = self.dependence.whitened(data, self.residuals(data, f)) / self.tail.scale
        stretch = np.log(self._scaled(data, 1 / self.spread.unit(data.y, f))).mean() - math.log(self.tail.scale)
        total = self.tail.losses(u).sum() - len(u) * stretch + self.dependence.log_determinant(data) / 2
        return float(total) + self.cost if np.isfinite(total) else math.inf

    def error(self, data: Dataset, f: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            error = self.tail.error(self.spread.residuals(data.y, f), self._given(data))
        return error if math.isfinite(error) else math.inf

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        size = self.spread.size(f if self.spread.depends_on_f else data.y) * self.tail.scale
        if type(self.tail) is not Normal:
            size = size / np.sqrt(self.tail.information(self.residuals(data, f) / self.tail.scale))
        return self._scaled(data, 1 / size)

    def information(self, data: Dataset, f: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return self.dependence.whitened(data, super().information(data, f, slopes))

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        return self.dependence.degrees_of_freedom(data, constants)

    def deviation(self, f: np.ndarray) -> np.ndarray:
        """Of rows that are not outliers. With heavy tails it is the scale of the Student's t."""
        return self.tail.scale * self.typical * self.spread.size(f)

    def interval(
        self, f: np.ndarray, curve_variance: np.ndarray, level: float, degrees_of_freedom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        quantile = student_quantile(level, min(degrees_of_freedom, self.tail.degrees))
        reach = quantile * np.hypot(np.sqrt(curve_variance), self.deviation(f))
        if isinstance(self.spread, Logarithmic):
            factor = np.exp(reach / f)
            return np.minimum(f / factor, f * factor), np.maximum(f / factor, f * factor)
        return f - reach, f + reach

    def outliers(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        return np.flatnonzero(self.tail.is_outlier(self.residuals(data, f) / self.tail.scale))

    def describe(self, data: Dataset) -> str:
        shape = ", ".join(filter(None, [self.spread.describe(self.tail.scale * self.typical), self.tail.words]))
        return "; ".join(filter(None, [shape, self.dependence.describe(data)]))
