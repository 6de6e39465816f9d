"""How the errors of different rows go together. Each kind is a linear map that makes residuals independent."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtrc

from ufosym.fitting.dataset import Dataset

_HIGHEST_CORRELATION = 0.999
_LAGS, _LEVEL = 10, 0.01  # The usual ones for a test of whiteness.


@dataclass(frozen=True)
class Independent:
    """Each row has its own error. The other kinds change what they need of this."""

    def fitted(self, data: Dataset, z: np.ndarray, constants: int) -> Self:
        return self

    def whitened(self, data: Dataset, values: np.ndarray) -> np.ndarray:
        """The linear map, on residuals of shape (rows,) or slopes of shape (rows, constants)."""
        return values

    def log_determinant(self, data: Dataset) -> float:
        """Of the errors' correlation matrix."""
        return 0.0

    def weights(self, data: Dataset) -> np.ndarray | float:
        """Row weights that stand for the map in a least-squares fit."""
        return 1.0

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        return len(data) - constants

    def describe(self, data: Dataset) -> str:
        return ""


def _setting_means(data: Dataset, values: np.ndarray) -> np.ndarray:
    """For each row, the mean over the rows of its setting."""
    if values.ndim == 2:
        return np.array([_setting_means(data, column) for column in values.T]).reshape(values.shape[::-1]).T
    return np.bincount(data.settings, values)[data.settings] / data.replicates


@dataclass(frozen=True)
class Shared(Independent):
    """The rows of one setting share a part of their error, as a random effect. That part of the variance is `share`."""

    share: float = 0.0

    def fitted(self, data: Dataset, z: np.ndarray, constants: int) -> Self:
        """By the analysis of variance."""
        settings, z = data.setting_count, z / (np.abs(z).max() or 1.0)
        means = _setting_means(data, z)
        within = np.sum((z - means) ** 2) / max(len(z) - settings, 1)
        between = max(means @ means / max(settings - constants, 1) - within, 0.0) * settings / len(z)
        return replace(self, share=min(float(between / (between + within or 1.0)), 1 - 1e-12))

    def _variances_of_means(self, data: Dataset) -> np.ndarray:
        return 1 + self.share * (data.replicates - 1)

    def whitened(self, data: Dataset, values: np.ndarray) -> np.ndarray:
        means = _setting_means(data, values)
        return (values - means) / math.sqrt(1 - self.share) + (means.T / np.sqrt(self._variances_of_means(data))).T

    def log_determinant(self, data: Dataset) -> float:
        between = np.sum(np.log(self._variances_of_means(data)) / data.replicates)
        return float(between + (len(data) - data.setting_count) * math.log1p(-self.share))

    def weights(self, data: Dataset) -> np.ndarray:
        return 1 / self._variances_of_means(data)

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        """Satterthwaite's, for the sum of the two variances."""
        settings = data.setting_count
        between = self.share + (1 - self.share) * settings / len(data)
        if settings <= constants:
            return 0.0
        return 1 / (between**2 / (settings - constants) + (1 - between) ** 2 / max(len(data) - settings, 1))

    def describe(self, data: Dataset) -> str:
        return f"{self.share:.0%} of its variance is shared by the rows of one setting" if self.share else ""


@dataclass(frozen=True)
class Serial(Independent):
    """Each error follows the last, as in AR(1), along the input `column` or, for None, along the table's rows.

    No estimate of the `correlation` goes above `highest`.
    """

    column: int | None = None
    correlation: float = 0.0
    highest: float = _HIGHEST_CORRELATION

    def fitted(self, data: Dataset, z: np.ndarray, constants: int) -> Self:
        """Burg's estimate, with the first-order correction for what the fitted constants take out of it."""
        z = z[data.order(self.column)] / (np.abs(z).max() or 1.0)
        found = 2 * (z[1:] @ z[:-1]) / (z[1:] @ z[1:] + z[:-1] @ z[:-1] or 1.0)
        found += min(constants * (1 + found) / len(z), (1 - found) / 2)
        return replace(self, correlation=min(max(float(found), 0.0), self.highest))

    def whitened(self, data: Dataset, values: np.ndarray) -> np.ndarray:
        order, whitened = data.order(self.column), np.empty_like(values)
        ordered = values[order]
        innovations = (ordered[1:] - self.correlation * ordered[:-1]) / math.sqrt(1 - self.correlation**2)
        whitened[order] = np.concatenate([ordered[:1], innovations])
        return whitened

    def explains(self, data: Dataset, z: np.ndarray) -> bool:
        """Whether the whitened residuals pass the Ljung-Box test. Those of a smooth misfit keep a pattern."""
        u, lags = self.whitened(data, z / (np.abs(z).max() or 1.0))[data.order(self.column)], np.arange(1, _LAGS + 1)
        correlations = np.array([u[lag:] @ u[:-lag] for lag in lags]) / (u @ u or 1.0)
        return bool(chdtrc(_LAGS - 1, len(u) * (len(u) + 2) * np.sum(correlations**2 / (len(u) - lags))) > _LEVEL)

    def log_determinant(self, data: Dataset) -> float:
        return (len(data) - 1) * math.log(1 - self.correlation**2)

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        return max((len(data) - constants) * (1 - self.correlation**2) / (1 + self.correlation**2), 2.0)

    def describe(self, data: Dataset) -> str:
        along = "the table" if self.column is None else data.symbols[self.column] if data.symbols else "an input"
        return f"neighbouring rows along {along} have a correlation of {self.correlation:.3g}"
