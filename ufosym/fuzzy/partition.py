"""Learns Takagi-Sugeno rules by splitting one rule at a time in two, with a soft threshold on one column.

A split adds a block of columns: how the two halves' linear models differ. Only those blocks are penalised, so each
rule shrinks towards the rule that it came from, and the whole model towards linear regression.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import expit

from ufosym.fitting.linear import solve
from ufosym.methods.base import Rows

_MOST_COLUMNS = 60  # Past it, only the most promising columns are split on or vary between rules.
_MOST_ROWS = 20_000  # That choose the splits. The final fit takes every row.
_SCREENING_ROWS = 1000
_FINALISTS = 3
_PENALTIES = np.logspace(-6, 3, 19)
_FOLDS = 5
_SLACK = 1.002  # Fewer rules win if their error is within this factor of the least.


@dataclass(frozen=True)
class Split:
    """Membership of "above" is expit((x - threshold)/width), and "below" is the rest."""

    column: int
    threshold: float
    width: float

    def above(self, X: np.ndarray) -> np.ndarray:
        return expit((X[:, self.column] - self.threshold) / self.width)


Premise = tuple[tuple[Split, bool], ...]  # Each split on the way to a rule, and whether it went above.


@dataclass
class _Leaf:
    premise: Premise
    weight: np.ndarray
    finalists: list[Split] | None = None


def _weight(premise: Premise, X: np.ndarray) -> np.ndarray:
    weight = np.ones(len(X))
    for split, above in premise:
        weight *= split.above(X) if above else 1 - split.above(X)
    return weight


def _tidy(column: int, threshold: float, width: float) -> Split:
    """Rounded to what a reader needs: a threshold to a tenth or so of its width."""
    places = 1 - math.floor(math.log10(width))
    return Split(column, round(float(threshold), places) + 0.0, round(float(width), places))


class _Ridge:
    """The fit of y on the linear columns, unpenalised, and on penalised blocks."""

    def __init__(self, linear: np.ndarray, y: np.ndarray) -> None:
        self.basis = linalg.orth(linear, rcond=1e-10)
        self.target = self.residual = self.reduced(y)
        self.leverage = np.square(self.basis).sum(axis=1)
        self.design, self.gram = np.empty((len(y), 0)), np.empty((0, 0))
        self.penalty = 0.03

    def reduced(self, columns: np.ndarray) -> np.ndarray:
        return columns - self.basis @ (self.basis.T @ columns)

    def gain(self, block: np.ndarray) -> float:
        """How much the block would lower the penalised squared error."""
        block = self.reduced(block)
        own, slope = block.T @ block + self.penalty * np.eye(block.shape[1]), block.T @ self.residual
        if self.gram.size:
            shared = self._whitening @ (self.design.T @ block)
            own -= shared.T @ shared
        return float(slope @ np.linalg.solve(own, slope))

    def add(self, block: np.ndarray) -> None:
        """Take the block in, and choose the penalty with the least leave-one-out error."""
        self.design = np.hstack([self.design, self.reduced(block)])
        self.gram = self.design.T @ self.design
        spectrum, vectors = np.linalg.eigh(self.gram)
        rotated = self.design @ vectors
        shrinkage = 1 / (spectrum.clip(0)[:, None] + _PENALTIES)
        solutions = (rotated.T @ self.target)[:, None] * shrinkage
        residuals = self.target[:, None] - rotated @ solutions
        freedom = np.maximum(1 - self.leverage[:, None] - np.square(rotated) @ shrinkage, 1e-9)
        best = int(np.square(residuals / freedom).sum(axis=0).argmin())
        self.penalty, self.residual = _PENALTIES[best], residuals[:, best]
        self.coefficients = vectors @ solutions  # A column for each penalty.
        self._whitening = (vectors * np.sqrt(shrinkage[:, best])).T


class _Grower:
    def __init__(self, X: np.ndarray, y: np.ndarray, linear: np.ndarray, rng: np.random.RandomState) -> None:
        self.X, self.rng, self.fit = X, rng, _Ridge(linear, y)
        promise = abs(linear[:, 1:].T @ y) + abs(np.square(linear[:, 1:]).T @ self.fit.residual)
        self.columns = np.sort(np.argsort(-promise, kind="stable")[:_MOST_COLUMNS])
        self.varying = np.append(0, self.columns + 1)
        self.local = linear[:, self.varying]
        self.leaves = [_Leaf((), np.ones(len(y)))]
        self.used: dict[tuple[int, float], Split] = {}

    def _screen(self, leaf: _Leaf) -> list[Split]:
        """The best splits of a rule, judged by a fit within it alone, each on another column."""
        rows = np.flatnonzero(leaf.weight > 0.05)
        if leaf.weight.sum() < 4 or len(rows) < 4:
            return []
        rows = rows if len(rows) <= _SCREENING_ROWS else self.rng.choice(rows, _SCREENING_ROWS, replace=False)
        X, weight, residual = self.X[rows], leaf.weight[rows], self.fit.residual[rows]
        local = self.local[rows] * weight[:, None]
        basis = linalg.orth(local, rcond=1e-8)
        residual = residual - basis @ (basis.T @ residual)
        ridge = max(self.fit.penalty, 1e-3) * np.eye(local.shape[1])

        def gain(split: Split) -> float:
            block = local * (split.above(X) - 0.5)[:, None]
            shared, slope = basis.T @ block, block.T @ residual
            return float(slope @ np.linalg.solve(block.T @ block - shared.T @ shared + ridge, slope))

        best = [max(splits, key=gain) for column in self.columns if (splits := _first_splits(column, X, weight))]
        finalists = [_refined(split, gain, X) for split in sorted(best, key=gain, reverse=True)[:_FINALISTS]]
        return [_tidy(split.column, split.threshold, split.width) for split in finalists]

    def _block(self, leaf: _Leaf, split: Split) -> np.ndarray:
        return self.local * (leaf.weight * (split.above(self.X) - 0.5))[:, None]

    def grow(self, splits: int) -> Iterator[tuple[Premise, Split]]:
        """Makes the best split again and again, while any is left and the fit is not exact."""
        for _ in range(splits):
            if np.square(self.fit.residual).mean() < 1e-24 or (made := self._split()) is None:
                return
            yield made

    def _split(self) -> tuple[Premise, Split] | None:
        options = []
        for leaf in self.leaves:
            if leaf.finalists is None:
                leaf.finalists = self._screen(leaf)
            # One threshold is one named set, so it keeps its first width.
            options += [(leaf, self.used.get((split.column, split.threshold), split)) for split in leaf.finalists]
        if not options:
            return None
        leaf, split = max(options, key=lambda option: self.fit.gain(self._block(*option)))
        self.used[split.column, split.threshold] = split
        self.fit.add(self._block(leaf, split))
        self.leaves = [other for other in self.leaves if other is not leaf]
        for premise in ((*leaf.premise, (split, above)) for above in (False, True)):
            self.leaves.append(_Leaf(premise, _weight(premise, self.X)))
        return leaf.premise, split


def _first_splits(column: int, X: np.ndarray, weight: np.ndarray) -> list[Split]:
    values = X[:, column]
    low, high = values.min(), values.max()
    if low == high:
        return []
    if ((values == low) | (values == high)).all():
        return [Split(int(column), (low + high) / 2, (high - low) / 10)]
    thresholds = np.unique(np.quantile(values, [0.2, 0.5, 0.8], weights=weight, method="inverted_cdf"))
    return [Split(int(column), *pair) for pair in product(thresholds, values.std() * np.array([0.15, 0.5]))]


def _refined(split: Split, gain: Callable[[Split], float], X: np.ndarray) -> Split:
    """The threshold and the width, tuned together by Nelder-Mead."""
    values = X[:, split.column]
    middle, spread = values.mean(), values.std()
    bounds = [((values.min() - middle) / spread, (values.max() - middle) / spread), (math.log(0.03), 0.0)]

    def placed(point: np.ndarray) -> Split:
        return Split(split.column, middle + spread * point[0], spread * math.exp(point[1]))

    start = np.array([(split.threshold - middle) / spread, math.log(split.width / spread)])
    simplex = (start - [[0, 0], [math.copysign(0.4, start[0]), 0], [0, 0.7]]).clip(*np.transpose(bounds))
    options = {"initial_simplex": simplex, "maxfev": 40, "xatol": 0.02, "fatol": np.inf}
    best = minimize(
        lambda point: -gain(placed(point)), simplex[0], method="Nelder-Mead", bounds=bounds, options=options
    )
    return placed(best.x)


def _difference(X: np.ndarray, local: np.ndarray, premise: Premise, split: Split) -> np.ndarray:
    return local * (_weight(premise, X) * (split.above(X) - 0.5))[:, None]


def _held_out_errors(
    X: np.ndarray, y: np.ndarray, linear: np.ndarray, held: np.ndarray, splits: int, rng: np.random.RandomState
) -> np.ndarray:
    """The squared error on the `held` rows of a fit to the others, for each count of splits and each penalty."""
    grower, inverse = _Grower(X[~held], y[~held], linear[~held], rng), np.linalg.pinv(linear[~held], 1e-10)

    def reduced(columns: np.ndarray) -> np.ndarray:
        return columns[held] - linear[held] @ (inverse @ columns[~held])

    residual, blocks = reduced(y), []
    errors = np.full((splits + 1, len(_PENALTIES)), residual @ residual)
    for count, made in enumerate(grower.grow(splits), 1):
        blocks.append(reduced(_difference(X, linear[:, grower.varying], *made)))
        errors[count:] = np.square(residual[:, None] - np.hstack(blocks) @ grower.fit.coefficients).sum(axis=0)
    return errors


def _cross_validated(
    X: np.ndarray, y: np.ndarray, linear: np.ndarray, splits: int, rng: np.random.RandomState
) -> tuple[int, float]:
    """The count of splits and the penalty. Each fold finds its own splits: having been chosen flatters them."""
    if len(y) < 2 * _FOLDS or not splits:
        return 0, 1.0
    folds = rng.permutation(len(y)) % _FOLDS
    errors = np.sum([_held_out_errors(X, y, linear, folds == k, splits, rng) for k in range(_FOLDS)], axis=0)
    count = int(np.argmax(errors.min(axis=1) <= _SLACK * errors.min() + 1e-20))
    return count, _PENALTIES[errors[count].argmin()]


def learn_rules(data: Rows, max_rules: int, rng: np.random.RandomState) -> tuple[list[Premise], np.ndarray]:
    """The premises, and for each the intercept and the slopes of its conclusion, in the units of X and y."""
    X, y, trust = data.X, data.y, np.sqrt(data.weight)
    scale, unit = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf), y.std() or 1.0
    linear, target = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / scale]), (y - y.mean()) / unit
    linear, target = linear * trust[:, None], target * trust  # Every later column is a multiple of these.
    rows = slice(None) if len(y) <= _MOST_ROWS else rng.choice(len(y), _MOST_ROWS, replace=False)
    grower = _Grower(X[rows], target[rows], linear[rows], rng)
    splits = min(max_rules - 1, len(y) // 4)
    splits, penalty = _cross_validated(X[rows], target[rows], linear[rows], splits, rng)
    history, varying = list(grower.grow(splits)), grower.varying
    blocks = [_difference(X, linear[:, varying], *made) for made in history]
    ridge = np.repeat([0.0, penalty], [linear.shape[1], len(varying) * len(blocks)])
    solution = solve(np.hstack([linear, *blocks]), target, ridge=ridge)
    rules: dict[Premise, np.ndarray] = {(): solution[: linear.shape[1]]}
    for (premise, split), difference in zip(history, solution[linear.shape[1] :].reshape(-1, len(varying))):
        parent = rules.pop(premise)
        for above in (False, True):
            rules[(*premise, (split, above))] = child = parent.copy()
            child[varying] += difference * (above - 0.5)

    premises = sorted(rules, key=lambda premise: [above for _, above in premise])
    table = np.array([rules[premise] for premise in premises]) * unit
    slopes = table[:, 1:] / scale
    return premises, np.column_stack([table[:, 0] + y.mean() - slopes @ X.mean(axis=0), slopes])
