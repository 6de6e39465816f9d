"""The rows that a search sees: a sample of the table, with categories spread out and a weight for each row."""

import math

import numpy as np
import sympy as sp

from ufosym.fitting.losses import reweight
from ufosym.numerics.evaluation import fitting_table
from ufosym.search.problem import Problem

SAMPLE_ROWS = 2048
_ROUNDING = 5e-15  # A root mean square error, relative to the target's size, that doubles cannot do better than.
_BINS = 8


def _ranks(values: np.ndarray) -> np.ndarray:
    """From -1/2 to 1/2; ties share a rank."""
    return np.searchsorted(np.sort(values), values) / len(values) - 0.5


class Observations:
    """`table` is a `fitting_table` of the sample, weighted so that a constant has a mean squared error of 1.

    Its inputs are named by `symbols`: the problem's own, and an indicator for each category, defined in `indicators`.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem = problem
        self.symbols: list[sp.Symbol] = []
        self.indicators: dict[sp.Symbol, sp.Expr] = {}
        self._sources: list[tuple[int, int | None]] = []
        for column, symbol in enumerate(problem.symbols):
            for code in range(problem.categories[column]) if column in problem.categories else [None]:
                self._sources.append((column, code))
                self.symbols.append(symbol if code is None else sp.Symbol(f"{symbol} is category {code}"))
                if code is not None:
                    self.indicators[self.symbols[-1]] = sp.Piecewise((1, sp.Eq(symbol, code)), (0, True))
        low, high = problem.X.min(axis=0).tolist(), problem.X.max(axis=0).tolist()
        self.ranges = [(low[column], high[column]) if code is None else (0.0, 1.0) for column, code in self._sources]
        counted = len(problem.y) if problem.weight is None else np.flatnonzero(problem.weight)
        self.rows = rng.permutation(counted)[:SAMPLE_ROWS]
        self.y = problem.y[self.rows]
        self.weight = np.ones(len(self.y)) if problem.weight is None else problem.weight[self.rows]
        self.table = fitting_table(self.inputs(self.rows, list(range(len(self.symbols)))), self.y)
        self.varying = np.flatnonzero(np.ptp(self.table[:-2], axis=1) > 0)
        self.noise_floor, self.is_provisional = math.inf, False
        if not self.forget_noise():
            self._set_weights(self.multipliers(self.y, self.y, self.weight, True))

    def forget_noise(self) -> bool:
        """With no noise known, an error counts against its value's own size, so that no few rows hide the rest.

        Returns whether the weights moved; those that the user set never do.
        """
        if self.is_provisional or self.problem.loss != "auto" or self.problem.weight is not None:
            return False
        distance = np.abs(self.y - np.median(self.y))
        self._set_weights(1 / (distance + 2 * (np.median(distance) or distance.max() or 1.0)))
        self.noise_floor, self.is_provisional = math.inf, True
        return True

    def inputs(self, rows: np.ndarray | slice, columns: list[int]) -> np.ndarray:
        """Some of the inputs, shape (rows, columns)."""
        X = self.problem.X[rows]
        values = np.empty((len(columns), len(X)))
        for k, (column, code) in enumerate(self._sources[k] for k in columns):
            values[k] = X[:, column] if code is None else X[:, column] == code
        return values.T

    def multipliers(
        self, y: np.ndarray, prediction: np.ndarray, weight: np.ndarray | None, searching: bool = False
    ) -> np.ndarray:
        """What multiplies each residual, under the loss and the noise model."""
        loss = self.problem.loss
        if loss == "auto":
            root = np.ones(len(y)) if weight is None else np.sqrt(weight)
            return root if self.noise_floor == math.inf else root / np.hypot(prediction, self.noise_floor)
        # The absolute loss piles its weight on the rows that the last model met, and so would never leave it.
        return np.sqrt(reweight("huber" if searching and loss == "absolute" else loss, y, prediction, weight))

    def _set_weights(self, multipliers: np.ndarray) -> None:
        multipliers = multipliers / multipliers.max()
        spread = multipliers * (self.y - np.average(self.y, weights=multipliers**2))
        largest = np.abs(spread).max()
        scale = largest * np.sqrt(np.mean((spread / largest) ** 2)) if np.ptp(self.y) else abs(self.y[0]) or 1.0
        self.table = self.table.copy()
        self.table[-1] = multipliers / scale
        self.floor = max(_ROUNDING**2 * float(np.mean((self.table[-1] * self.y) ** 2)), _ROUNDING**2)

    def learn_weights(self, prediction: np.ndarray) -> bool:
        """Weigh the rows by the residuals of a model that is near the noise. Returns whether the weights moved."""
        if self.problem.loss == "auto" and self.problem.weight is None:
            self.noise_floor = _noise_floor(self.y - prediction, prediction)
        multipliers = self.multipliers(self.y, prediction, self.weight, True)
        moved = bool(np.std(np.log(multipliers / self.table[-1])) > 0.15) or self.is_provisional
        if moved:
            self._set_weights(multipliers)
        self.is_provisional = False
        return moved

    def relevance(self, residual: np.ndarray) -> np.ndarray:
        """For each input, how much the level or the spread of the target, or of a residual, moves with it."""
        targets = [_ranks(part) for values in (self.y, residual) for part in (values, abs(values - np.median(values)))]
        scores = np.zeros(len(self.symbols))
        for column in self.varying:
            bins = ((_ranks(self.table[column]) + 0.5) * _BINS).astype(np.intp)
            counts = np.maximum(np.bincount(bins), 1)
            scores[column] = sum(np.sum(np.bincount(bins, part - part.mean()) ** 2 / counts) for part in targets)
        return scores


def _noise_floor(residual: np.ndarray, prediction: np.ndarray) -> float:
    """The most likely s for a variance in proportion to prediction**2 + s**2; infinite unless it is much likelier."""
    sizes = np.abs(prediction[prediction != 0])
    if len(sizes) < 5 or not residual.any():
        return math.inf
    floors = np.geomspace(sizes.min() / 3, sizes.max(), 24)
    deviations = np.hypot(prediction, floors[:, None])
    lengths = np.log(deviations).mean(axis=1) + np.log(np.mean((residual / deviations) ** 2, axis=1)) / 2
    level = np.log(np.abs(residual).max()) + np.log(np.mean((residual / np.abs(residual).max()) ** 2)) / 2
    return float(floors[np.argmin(lengths)]) if level - lengths.min() > 0.3 + 3 / len(residual) else math.inf
