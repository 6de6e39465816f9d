"""`UniversalTransformer`: UFO's universal transformation unit, whose blocks are features for any other model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.base import TransformerMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import DataError, SettingError
from ufosym.core.host import ignoring
from ufosym.core.trees import size
from ufosym.estimators.base import SymbolicEstimator
from ufosym.estimators.validation import POSITIVE, Rule, instance_of, whole
from ufosym.fitting.budget import Budget
from ufosym.fitting.linear import Subset
from ufosym.methods.base import Method, Rows, widened
from ufosym.methods.optimisers import NAMED, OPTIMISER, Optimiser
from ufosym.methods.stages import CANDIDATES, Stages
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.proofs import is_defined_between
from ufosym.search.outputs import blocks_of

_TOGETHER, _PASSES = 3, 3  # Blocks built at once, and the most times that building starts again on what is left.
_HEAD_TRIALS, _HEAD_ROWS = 16, 500  # Fits of the head for each unit of effort, and the rows that they see.
_SELECTION_ROWS, _MOST_CLASSES = 5000, 20


class SymbolicTransformer(TransformerMixin, SymbolicEstimator):
    """A transformer whose `expr_` is a tuple, with a formula for each feature that it makes."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def transform(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "expr_")
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise SettingError(f"input_features should have length equal to {self.n_features_in_}.")
        if input_features is not None and list(input_features) != list(
            getattr(self, "feature_names_in_", input_features)
        ):
            raise SettingError("input_features is not equal to feature_names_in_.")
        return np.array([f"g{k + 1}" for k in range(len(self.expr_))], dtype=object)


class _Shelf:
    """Candidate blocks with their values. Only those that stay real a little beyond the rows are taken."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.streams = rows, [rows.stream(k) for k in range(rows.y.size // len(rows))]
        self.blocks, self.columns = [sp.S.One], [np.ones(len(rows))]
        self.box = widened(rows.X)
        self.inputs = self.offer(rows.symbols)

    def offer(self, blocks: Sequence[sp.Expr]) -> list[int]:
        """The places on the shelf of those that it takes."""
        for block in blocks:
            if block not in self.blocks and block.free_symbols and not block.has(sp.I, sp.zoo, sp.nan):
                column = evaluate(block, self.rows.symbols, self.rows.X)
                if np.abs(column).max() < 1e100 and is_defined_between(block, self.rows.symbols, self.box):
                    self.blocks.append(block)
                    self.columns.append(column)
        return [self.blocks.index(block) for block in dict.fromkeys(blocks) if block in self.blocks[1:]]

    def values(self, places: Sequence[int]) -> np.ndarray:
        return np.column_stack([self.columns[k] for k in places])

    def fits(self) -> list[Subset]:
        return [Subset(np.column_stack(self.columns), rows.y, rows.weight, chosen=[0]) for rows in self.streams]

    def filled(self, empty: list[Subset], start: Sequence[int], count: int) -> tuple[float, list[int]]:
        """The share of the variance left by `count` blocks, and their places: `start`, then others, by usefulness."""
        fits, scales = [fit.copy() for fit in empty], [max(rows.variation, rows.floor) for rows in self.streams]
        sizes, others = (
            [size(block) + 3 * block.has(sp.Float) for block in self.blocks],
            ~np.isin(np.arange(len(self.blocks)), start),
        )
        for _ in range(count):
            gains = sum(fit.gains() / scale for fit, scale in zip(fits, scales))
            for place in np.lexsort([sizes, -np.round(gains, 12), others]).tolist():
                if all(fit.add(place) for fit in fits):  # Whether a column is new does not depend on the target.
                    break
        left = sum(max(fit.squared_error, rows.floor) / scale for fit, rows, scale in zip(fits, self.streams, scales))
        return left, fits[0].chosen[1:]


@dataclass(eq=False, repr=False)
class UniversalTransformer(SymbolicTransformer, Method):
    """Maps X to `n_blocks` readable features f(a0 o a1*x1**b1 o ...)**c, built to explain y.

    Parameters
    ----------
    n_blocks : int or None
        Fewer than the columns to shrink the dimension, more to widen it. None is the columns plus 2, at most 12.
    head : estimator or None
        The model that will follow. Sets of blocks are ranked by its score on held-out rows; without one, by the error
        of a linear model. If it is a classifier, or y is not numeric, y holds classes.
    pool, optimiser, effort, max_time
        As for `ClassicUFORegressor`, except that the pool's w and outer operators have no part here.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 3, (100, 4))
    >>> UniversalTransformer(1, random_state=0).fit(X, 5 * X[:, 0] * X[:, 2] + 1).expr_
    (x0*x2,)
    """

    n_blocks: int | None = 2
    _: KW_ONLY
    head: Any = None
    pool: Pool | None = None
    optimiser: str | Optimiser = "genetic"
    effort: float = 1.0

    _rules = Method._rules | {
        "effort": POSITIVE,
        "n_blocks": whole(1).or_none(),
        "head": Rule("an estimator", lambda value: hasattr(value, "fit") and hasattr(value, "score")).or_none(),
        "pool": instance_of(Pool).or_none(),
        "optimiser": OPTIMISER,
    }

    def _target(self, y: Any) -> Any:
        """Classes become a column of 0 and 1 for each, or one column for two."""
        if y is None or np.asarray(y).ndim != 1:
            return y
        labels = pd.Series(np.asarray(y)).infer_objects()
        categorical = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
        if labels.dtype.kind in "iufbc" and not categorical and (self.head is None or not is_classifier(self.head)):
            return y
        if labels.isna().any():
            raise DataError(f"y has a missing value in row {labels.isna().argmax()}.")
        common = labels.value_counts().index[:_MOST_CLASSES]
        return np.column_stack([labels == label for label in common[: 1 if len(common) == 2 else None]]).astype(float)

    def _build(self, shelf: _Shelf, count: int, run: Budget, rng: np.random.Generator) -> list[list[int]]:
        """Stock the shelf. Returns sets of blocks that were built together, the best by a linear model first."""
        pool = replace(self.pool or Pool(), outer="+", w=None)
        optimiser = NAMED[self.optimiser] if isinstance(self.optimiser, str) else self.optimiser
        jobs = list(itertools.product(range(min(math.ceil(count / _TOGETHER), _PASSES)), shelf.streams))
        sets = [shelf.inputs[:count]]
        best: list[int] = []
        for done, (stage, rows) in enumerate(jobs):
            known = best[: stage * _TOGETHER]
            fit = Subset(columns := shelf.values([0, *known]), rows.y, rows.weight, chosen=range(len(known) + 1))
            if fit.squared_error > rows.floor and not (done and run.is_late):
                left = replace(rows, y=rows.y - columns[:, fit.chosen] @ fit.coefficients()) if known else rows
                stages = Stages(pool, min(count - len(known), _TOGETHER), "joint", left, rng)
                for tuned in stages.search(optimiser, run, (0.7 if self.head is not None else 1) / (len(jobs) - done)):
                    if run.is_late and len(sets) > 1:
                        break
                    live = [j for group in tuned.model.outer_products for _, j in group]
                    for part in (tuned.model.shape, tuned.model.argument):
                        sets.append(known + shelf.offer([_bare(part(j)) for j in live]))
                    shelf.offer([term for j in live for term in blocks_of(tuned.model.argument(j))])
            empty = shelf.fits()
            ranked = sorted(shelf.filled(empty, start, count) for start in [[], *sets])
            ranked.sort(key=lambda entry: math.log(entry[0]) + sum(size(shelf.blocks[k]) for k in entry[1]) / len(rows))
            best = shelf.filled(empty, ranked[0][1], count)[1]
        return [best, *(shelf.filled(empty, start, count)[1] for start in sets)]

    def _proposals(self, shelf: _Shelf, sets: list[list[int]], leader: list[int], rng: Any) -> Iterator[list[int]]:
        """The first sets, then `leader` as it stands with one block swapped for another."""
        yield from sets[:6]
        for _ in range(50 * len(shelf.blocks)):
            others = [
                k for k in (shelf.inputs if rng.random() < 0.5 else range(1, len(shelf.blocks))) if k not in leader
            ]
            if others and leader:
                out = rng.integers(len(leader))
                yield [*leader[:out], int(rng.choice(others)), *leader[out + 1 :]]

    def _chosen_for_head(self, shelf: _Shelf, sets: list[list[int]], y: np.ndarray, run: Budget, rng: Any) -> list[int]:
        picks = rng.permutation(len(y))[:_HEAD_ROWS]
        validation, train = np.split(picks, [len(picks) // 3])
        scores: dict[frozenset[int], float] = {}
        leader, names = list(sets[0]), [f"g{k + 1}" for k in range(len(sets[0]))]
        with run.stage(), ignoring(ConvergenceWarning):
            for places in self._proposals(shelf, sets, leader, rng) if len(validation) > 2 else ():
                if frozenset(places) not in scores and len(places) == len(names):
                    features = pd.DataFrame(shelf.values(places), columns=names)
                    head = clone(self.head).fit(features.iloc[train], y[train])
                    score = scores[frozenset(places)] = head.score(features.iloc[validation], y[validation])
                    # So few rows flatter some of the many that are tried, so a rival must win clearly.
                    if score > (held := scores[frozenset(leader)]) + 0.1 * abs(1 - held) + 1e-12:
                        leader[:] = places
                    run.spend(0.3 * CANDIDATES / _HEAD_TRIALS)
        return leader

    def fit(self, X: Any, y: Any = None) -> Self:
        rows, rng = Rows.read(self, X, self._target(y), multi_output=True), self._generator()
        picks = rows.sample_places(_SELECTION_ROWS, rng)
        count = self.n_blocks or min(len(self.symbols_) + 2, 12)
        with self._running(self.effort * CANDIDATES) as run:
            shelf = _Shelf(rows[picks])
            sets = self._build(shelf, count, run, rng)
            if self.head is not None and sets[0] and not run.interrupted:
                sets[0] = self._chosen_for_head(shelf, sets, np.asarray(y)[picks], run, rng)
        # Where y is explained before the blocks run out, products of the columns widen the dimension.
        degrees = (itertools.combinations_with_replacement(self.symbols_, degree) for degree in itertools.count(1))
        blocks = [shelf.blocks[k] for k in sets[0]]
        spare = (
            sp.Mul(*factors) for factors in itertools.chain.from_iterable(degrees) if sp.Mul(*factors) not in blocks
        )
        self.expr_ = (*blocks, *itertools.islice(spare, count - len(blocks)))
        return self

    def plot(self, X: Any, y: Any, ax: Any = None) -> Any:
        """y against the one block, or as colour over the first two: a picture of a function of many variables."""
        from ufosym.methods.diagram import draw_features

        return draw_features(np.asarray(self.transform(X)), y, self.expr_, (self.target_names_ or ["y"])[0], ax)


def _bare(block: sp.Expr) -> sp.Expr:
    """Without the constant term and factor, which any model on top supplies."""
    symbols = block.free_symbols
    varying = block.as_independent(*symbols, as_Add=True)[1] if symbols else block
    return varying.as_independent(*symbols, as_Add=False)[1] if symbols else block
