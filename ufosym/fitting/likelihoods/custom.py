"""The user's own loss, typed as a formula in the target `y` and the prediction `f`."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, SettingError
from ufosym.core.substitution import substitute
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods.base import EXACT, Likelihood, Working, root_mean_square, student_quantile
from ufosym.fitting.likelihoods.tails import robust_deviation
from ufosym.numerics.evaluation import run_with_jacobian
from ufosym.numerics.lowering import Program, lower

Y, F = sp.symbols("y f")
_SHIFT = sp.Symbol("a shift of f")
_SHARP, _ROUNDED = 1e-6, 0.5  # In typical misses: how far a kink at f = y is rounded off for a fit, and for the search.
_LEAST_WEIGHT = 1e-6  # Of the mean weight, for rows at which the loss is flat.
_EVIDENCE = (0.05, 1.0)  # A squared loss has 1/2, and no useful loss lies outside this range.


@lru_cache(maxsize=32)
def _program(loss: sp.Expr) -> Program:
    return lower(substitute(loss, {F: F + _SHIFT}), [Y, F], {_SHIFT: 0.0})


def _hair(y: np.ndarray) -> np.ndarray:
    """A step from y that rounding does not swallow."""
    return EXACT * np.where(y == 0, np.abs(y).mean() or 1.0, np.abs(y))


@dataclass(frozen=True)
class FormulaLoss(Likelihood):
    """A `loss` that is least at f = y, made a likelihood as in generalised Bayes (Bissiri, Holmes and Walker).

    The loss is divided by the `temperature` at which its curvature matches the variance of its slope, so that standard
    errors are the sandwich estimate's. Each row then gives `evidence` nats when the mean loss falls by a factor of e.
    `miss` is the size of a typical residual, and `bias` and `scatter` are their mean and standard deviation.

    >>> data = Dataset(np.zeros((2, 1)), np.array([1.0, 2.0]))
    >>> round(FormulaLoss(abs(Y - F) ** 3).error(data, np.array([1.0, 4.0])), 9)
    4.0
    """

    loss: sp.Expr = (Y - F) ** 2
    rounding: float = _SHARP
    evidence: float = 0.5
    temperature: float = 1.0
    miss: float = 0.0
    bias: float = 0.0
    scatter: float = 1.0

    @property
    def needs_own_weights(self) -> bool:
        return True

    def _at(self, y: np.ndarray, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss and its slope by f."""
        losses, slopes = run_with_jacobian(_program(self.loss), np.column_stack([y, f]))
        return losses, slopes[:, 0]

    def _least(self, y: np.ndarray) -> np.ndarray:
        """The loss at f = y, or its limit there, as for y*log(f) at zero."""
        least = self._at(y, y)[0]
        for side in (1, -1):
            if not (is_known := np.isfinite(least)).all():
                least = np.where(is_known, least, self._at(y, y + side * _hair(y))[0])
        return least

    def _excess(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.maximum(self._at(data.y, f)[0] - self._least(data.y), 0.0)

    def require_valid(self, data: Dataset) -> None:
        if data.error is not None:
            raise SettingError("This loss sets the size of each row's error itself. Leave out y_error or the loss.")
        y, least, rises = data.y, self._least(data.y), False
        for row in np.flatnonzero(~np.isfinite(least))[:1]:
            raise DataError(f"The loss {self.loss} has no finite value in row {row}, where y is {y[row]:g}.")
        for step in np.outer([-1, -0.01, 0.01, 1], y.std() or np.abs(y).max() or 1.0).ravel():
            gains = self._at(y, y + step)[0] - least
            rises |= bool((gains > 0).any())
            for row in np.flatnonzero(gains < -1e-6 * (np.abs(least) + np.nan_to_num(np.abs(gains)).mean()))[:1]:
                raise SettingError(
                    f"A loss must be least where f equals y, but in row {row} {self.loss} is lower at "
                    f"f = {y[row] + step:g} than at f = y = {y[row]:g}."
                )
        if not rises:
            raise SettingError(f"The loss {self.loss} does not grow as f moves away from these values of y.")

    def _secants(self, y: np.ndarray, f: np.ndarray, nearest: float) -> np.ndarray:
        """The curvatures of parabolas about y with the loss's slope at f, which is taken at least `nearest` away."""
        gaps = np.where(f < y, -1.0, 1.0) * np.maximum(np.abs(f - y), np.maximum(nearest, _hair(y)))
        with np.errstate(all="ignore"):
            secants = self._at(y, y + gaps)[1] / gaps
            if not (is_known := np.isfinite(secants)).all():  # Outside the loss's domain, so its other side stands in.
                secants = np.where(is_known, secants, self._at(y, y - gaps)[1] / -gaps)
        secants = np.nan_to_num(secants, posinf=0.0, neginf=0.0)
        return np.maximum(secants, _LEAST_WEIGHT * (np.abs(secants).mean() or 1.0))

    def working(self, data: Dataset, f: np.ndarray | None = None) -> Working:
        y, weight = data.y, 1.0 if data.weight is None else data.weight
        if f is None:
            step = _ROUNDED * (y.std() or 1.0)
            return Working(y, np.sqrt(weight * (self._secants(y, y + step, 0.0) + self._secants(y, y - step, 0.0))))
        secants = self._secants(y, f, self.rounding * self.miss)
        if self.rounding == _ROUNDED:
            return Working(y, np.sqrt(weight * secants))
        # Where the loss is steeper than a parabola, a step all the way to y would overshoot.
        steepness = np.clip(self._secants(y, y + 1.01 * (f - y), self.rounding * self.miss) / secants, 1.0, 1.1)
        steepness = 1 + np.log(steepness) / math.log(1.01)
        return Working(f + (y - f) / steepness, np.sqrt(weight * secants * steepness))

    def for_search(self) -> Self:
        """A kink piles its weight on the rows that the last formula met, and the search would never leave that one."""
        return replace(self, rounding=_ROUNDED)

    def fitted(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        y, rows, residuals = data.y, len(data), data.y - f
        if not np.isfinite(residuals).all():
            return self
        least, freedom = float(_hair(y).mean()), rows / max(rows - constants, 1)
        miss = max(robust_deviation(residuals) or root_mean_square(residuals), least)
        reach = 2 * miss * rows**-0.2  # Powell's kernel estimate of the curvature, which a kink needs.
        secants, (at, slopes) = self._secants(y, f, _ROUNDED * miss), self._at(y, f)
        with np.errstate(all="ignore"):
            curvatures = (self._at(y, f + reach)[0] - 2 * at + self._at(y, f - reach)[0]) / reach**2
            bending = np.mean(np.where(np.isfinite(curvatures), curvatures / secants, 1.0))
            temperature = np.mean(np.nan_to_num(slopes**2 / secants, posinf=0.0)) / max(float(bending), 0.05) ** 2
        temperature = max(float(temperature) * freedom, least**2 * float(secants.mean()), 1e-300)
        bias = float(residuals.mean())
        scatter = max(root_mean_square(residuals - bias) * math.sqrt(freedom), least)
        return replace(self, temperature=temperature, miss=miss, bias=bias, scatter=scatter)

    def learned(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        """A constant that is fitted to noise gains half a nat in any likelihood. Here that sets the `evidence`."""
        fitted, slopes = self.fitted(data, f, constants), self._at(data.y, f)[1]
        with np.errstate(all="ignore"):
            information = fitted._secants(data.y, f, _ROUNDED * fitted.miss).mean() / fitted.temperature
            evidence = self.error(data, f) * np.sqrt(information / np.mean(slopes**2))
        return replace(fitted, evidence=float(np.clip(evidence, *_EVIDENCE)) if np.isfinite(evidence) else 0.5)

    def error(self, data: Dataset, f: np.ndarray) -> float:
        """The mean loss, less what it would be if f were y."""
        error = float(np.average(self._excess(data, f), weights=data.weight))
        return error if math.isfinite(error) else math.inf

    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        """From that of a constant, so that losses with different `evidence` can be compared."""
        plain = self.error(data, np.full(len(data), data.y.mean()))
        error = max(self.error(data, f), 1e-300) / (plain if 0 < plain < math.inf else 1.0)
        return self.evidence * len(data) * math.log(error)

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        weight = 1.0 if data.weight is None else data.weight / data.weight.mean()
        return np.sqrt(weight * self._secants(data.y, f, _ROUNDED * self.miss) / self.temperature)

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        return len(data) - constants

    def deviation(self, f: np.ndarray) -> np.ndarray:
        return np.full(np.shape(f), self.scatter)

    def interval(
        self, f: np.ndarray, curve_variance: np.ndarray, level: float, degrees_of_freedom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A lopsided loss puts the formula to one side of the measurements."""
        reach = student_quantile(level, degrees_of_freedom) * np.hypot(np.sqrt(curve_variance), self.scatter)
        return f + self.bias - reach, f + self.bias + reach

    def describe(self, data: Dataset) -> str:
        return f"with a standard deviation of {self.scatter:.3g}, under the loss {self.loss}"


def quantile_loss(quantile: float) -> FormulaLoss:
    """The pinball loss, whose fit has this share of the rows below it."""
    return FormulaLoss(sp.Max(quantile * (Y - F), (quantile - 1) * (Y - F), evaluate=False))
