"""Several outputs as linear heads over one shared set of blocks."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from ufosym.core.routine import Routine
from ufosym.core.trees import as_float, size
from ufosym.fitting.linear import Subset
from ufosym.fitting.simple_numbers import simplest_near
from ufosym.numerics.evaluation import evaluate
from ufosym.search.problem import Problem

EXACT = 1e-24  # Share of the target's square below which a squared error is rounding.
_NODE_COST = 1.5  # Nats for each node of a block, paid once however many outputs use it.


def blocks_of(expr: sp.Expr) -> list[sp.Expr]:
    """The terms of a formula that are not constant, without their weights."""
    terms = (term for term in sp.Add.make_args(expr) if term.free_symbols)
    return [term.as_independent(*term.free_symbols, as_Add=False)[1] for term in terms]


def fresh_symbol(name: str, taken: Collection[sp.Symbol]) -> sp.Symbol:
    """A symbol of this name, with underscores after it if the name is in use."""
    while any(symbol.name == name for symbol in taken):
        name += "_"
    return sp.Symbol(name)


def weights_of(subset: Subset, floor: float) -> list[sp.Expr]:
    """The coefficients as sympy numbers. Those of an exact fit, with error at most `floor`, become simple ones."""
    values = subset.coefficients().tolist()
    if subset.squared_error > floor or subset.rows <= len(values):
        return [as_float(value) for value in values]
    offers = [simplest_near(value, 1e-12 * abs(value)) for value in values]
    return [offer[1] if offer else as_float(value) for value, offer in zip(values, offers)]


class _Heads:
    """For each output, a least-squares fit on some of the same columns."""

    def __init__(self, subsets: list[Subset], floors: np.ndarray, costs: np.ndarray) -> None:
        self.subsets, self.floors, self.costs = subsets, floors, costs

    @property
    def used(self) -> list[int]:
        return sorted({column for subset in self.subsets for column in subset.chosen})

    @property
    def length(self) -> float:
        """Of the blocks, the weights and the residuals, in nats."""
        rows = self.subsets[0].rows
        errors = np.maximum([subset.squared_error for subset in self.subsets], self.floors)
        weights = sum(len(subset.chosen) for subset in self.subsets)
        return float(rows / 2 * np.log(errors).sum() + weights * math.log(rows) / 2 + self.costs[self.used].sum())

    def limited_to(self, columns: list[int]) -> "_Heads":
        """Each head takes the given columns, then drops those that do not pay for their weight."""
        subsets = [subset.copy() for subset in self.subsets]
        for subset, floor in zip(subsets, self.floors):
            for column in set(subset.chosen) - set(columns):
                subset.drop(column)
            for column in sorted(set(columns) - set(subset.chosen), key=self.costs.__getitem__):
                subset.add(column)
            while subset.chosen:
                losses = subset.losses()
                if subset.squared_error + losses.min() > max(subset.squared_error, floor) * subset.rows ** (
                    1 / subset.rows
                ):
                    break
                subset.drop(subset.chosen[int(losses.argmin())])
        return _Heads(subsets, self.floors, self.costs)


def share_blocks(problem: Problem, Y: np.ndarray, exprs: Sequence[sp.Expr]) -> tuple[sp.Expr, ...] | Routine:
    """Refit every column of Y over the terms of all the formulas, keeping the blocks that pay for themselves.

    The routine assigns each block once, as g1, g2, ... The formulas come back as they are if the shared ones would
    break the problem's constraints or the pool's limits on weights.
    """
    data = problem.data
    blocks = [sp.S.One, *dict.fromkeys(block for expr in exprs for block in blocks_of(expr))]
    columns = evaluate(blocks, data.symbols, data.X)
    if len(blocks) == 1 or not np.isfinite(columns).all():
        return tuple(exprs)
    weights = [problem.likelihood.working(replace(data, y=y)).multiplier ** 2 for y in Y.T]
    floors = np.array([EXACT * (share @ y**2) + 1e-300 for y, share in zip(Y.T, weights)])
    costs = _NODE_COST * np.array([0, *map(size, blocks[1:])])
    heads = _Heads([Subset(columns, y, share) for y, share in zip(Y.T, weights)], floors, costs)
    heads = heads.limited_to(list(range(len(blocks))))
    while True:
        fewer = (heads.limited_to([0, *(k for k in heads.used if k not in (0, out))]) for out in heads.used if out)
        best = min(fewer, key=lambda option: option.length, default=heads)
        if best.length >= heads.length:
            break
        heads = best
    shared = [k for k in heads.used if k]
    names = {k: fresh_symbol(f"g{at}", data.symbols) for at, k in enumerate(shared, 1)}
    numbers = [dict(zip(subset.chosen, weights_of(subset, floor))) for subset, floor in zip(heads.subsets, floors)]
    outputs = tuple(sp.Add(*(number * names.get(k, 1) for k, number in head.items())) for head in numbers)
    routine = Routine(data.symbols, tuple((names[k], blocks[k]) for k in shared), outputs)
    allowed = all(problem.pool.nearest("w", float(w)) == float(w) for head in numbers for k, w in head.items() if k)
    return routine if allowed and all(map(problem.admissible or (lambda _: True), routine.inlined())) else tuple(exprs)
