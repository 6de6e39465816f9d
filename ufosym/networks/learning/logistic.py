"""Multinomial logistic regression on a subset of columns, as a model for the selector."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ufosym.fitting.linear import Subset

_TRIED = 4  # Of the steps that the quadratic approximation ranks highest, these many are fitted in full.


@dataclass(frozen=True)
class Labelled:
    """Standardised columns, of which the first is the constant, with each row's class and weight.

    `names` is the length of each column's description. Without it, a model's `precision` is zero.
    """

    columns: np.ndarray
    labels: np.ndarray
    weight: np.ndarray
    ridge: float
    names: np.ndarray | None


class Logistic:
    """A fit on the constant and the columns in `terms`, by Newton's method. `weights` has a column for each class."""

    def __init__(self, data: Labelled, terms: list[int], start: np.ndarray) -> None:
        self.data, self.terms = data, terms
        # Classes and terms lie along the first axis: NumPy is many times slower at reducing a short last one.
        design, places = data.columns.T[[0, *terms]], (data.labels, np.arange(len(data.labels)))
        # The trace of ridge on the constants stops them from all drifting together.
        penalty = np.append(1e-6, np.full(len(terms), data.ridge))[:, None]
        self.weights, self.misfit = start, np.inf
        step = np.zeros_like(start)
        for _ in range(100):
            trial = self.weights - step
            scores = trial.T @ design
            scores -= scores.max(axis=0)
            odds = np.exp(scores)
            total = odds.sum(axis=0)
            misfit = float(np.sum(penalty * trial**2) / 2 + data.weight @ (np.log(total) - scores[places]))
            if misfit > self.misfit + 1e-12 * (1 + self.misfit):
                step /= 2
                continue
            self.weights, self.misfit, self.chances = trial, misfit, odds / total
            self.errors = self.chances.copy()
            self.errors[places] -= 1
            slope = (design @ (self.errors * data.weight).T + penalty * trial).ravel()
            self._curvature = cho_factor(self._hessian(design, penalty), check_finite=False)
            step = cho_solve(self._curvature, slope, check_finite=False).reshape(trial.shape)
            if slope @ step.ravel() < 1e-8:
                break

    @cached_property
    def precision(self) -> float:
        """The terms' descriptions, and the digits that the weights need: by Laplace, about ln(rows)/2 for each.

        Rows far from any boundary say nothing about the weights, so where classes barely overlap it is much less.
        """
        if self.data.names is None:
            return 0.0
        pivots = np.diag(self._curvature[0])[self.weights.shape[1] :]
        return float(np.log(pivots / np.sqrt(self.data.ridge)).sum() + self.data.names[self.terms].sum())

    def _hessian(self, design: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        classes, weighted = len(self.chances), design * np.sqrt(self.data.weight)
        spread = (weighted[:, None] * self.chances).reshape(-1, design.shape[1])
        hessian = -(spread @ spread.T)
        for k in range(classes):
            hessian[k::classes, k::classes] += weighted @ spread[k::classes].T + np.diag(penalty[:, 0])
        return hessian

    def _with(self, terms: list[int]) -> "Logistic":
        known = dict(zip([0, *self.terms], self.weights))
        return Logistic(self.data, terms, np.array([known.get(term, 0 * self.weights[0]) for term in (0, *terms)]))

    def grown(self) -> Iterator["Logistic"]:
        """Ranked by the gain in each class's working least-squares problem."""
        columns, chosen = self.data.columns, [0, *self.terms]
        gains, ridge = np.zeros(columns.shape[1]), np.append(0.0, np.full(columns.shape[1] - 1, self.data.ridge / 2))
        for k in range(len(self.chances) == 2, len(self.chances)):
            variance = np.maximum(self.chances[k] * (1 - self.chances[k]), 1e-10)
            score = columns[:, chosen] @ (self.weights[:, k] - np.delete(self.weights, k, axis=1).mean(axis=1))
            gains += Subset(
                columns, score - self.errors[k] / variance, variance * self.data.weight, ridge, chosen
            ).gains()
        yield from (self._with([*self.terms, int(term)]) for term in np.argsort(-gains)[:_TRIED] if gains[term] > 0)

    def shrunk(self) -> Iterator["Logistic"]:
        """Ranked by Wald's statistic."""
        count, classes = self.weights.shape
        covariance = cho_solve(self._curvature, np.eye(count * classes)).reshape(count, classes, count, classes)
        losses = [w @ np.linalg.solve(covariance[k, :, k], w) for k, w in enumerate(self.weights) if k]
        yield from (self.without(self.terms[k]) for k in np.argsort(losses)[: _TRIED if count < 20 else 1])

    def without(self, term: int) -> "Logistic":
        return self._with([other for other in self.terms if other != term])

    def filled(self) -> "Logistic":
        return self._with([k for k in range(1, self.data.columns.shape[1]) if self.data.columns[:, k].any()])
