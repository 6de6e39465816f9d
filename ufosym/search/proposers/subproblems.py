"""Where a beam can work: on the whole target, or on a part cut out of a model that already fits closely.

A long approximation shows what each of its parts should equal, and one part alone is often simple.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import BLOCK, DETACHED, IDENTITY, VARIABLE
from ufosym.kernels.molds.screening import ADD, MULTIPLY
from ufosym.kernels.programs.evaluation import COLUMNS
from ufosym.mold.tree import Node, attach, block, product, read, term, total, write
from ufosym.search.features.bank import values_of
from ufosym.search.workspace import Workspace

_EXPONENTS_OF_SUMS = (1.0, 1.0, -1.0, -1.0, 0.5, -0.5, 2.0)
_AS_PRODUCT = 0.6  # The odds that factors are sought again as a product, and not as a power of a sum.


class Subproblem(NamedTuple):
    """A mold, `base`, that lacks terms in block `at`, or factors in term `at`.

    What goes there (or its logarithm), times `weight`, should match `target`. The numbers of the nodes in `movable`
    may shift to help, and `slopes` are their columns. `signs` are those of the missing product, row by row.
    Features that hold only the `variables` are tried in all pairs.
    """

    base: np.ndarray
    at: int
    target: np.ndarray
    weight: np.ndarray
    movable: Sequence[int] = ()
    slopes: Sequence[np.ndarray] = ()
    signs: np.ndarray = np.ones(1)
    variables: np.ndarray = np.zeros(0, int)

    def filled(self, steps: Sequence[float], *parts: Node) -> np.ndarray:
        """The mold with the parts in its gap, and its movable numbers shifted by the first of the `steps`."""
        mold = attach(self.base, self.at, *parts)
        if self.movable:
            mold["number"][self.movable] += steps[: len(self.movable)]
        return mold


def whole_sum(table: Table) -> Subproblem:
    return Subproblem(write(total()), 0, table.target * table.multiplier, table.multiplier)


def whole_product(table: Table, offset: float = 0.0) -> Subproblem:
    """y = offset + product."""
    y, multiplier = table.target - offset, table.multiplier
    if not offset:
        weight = np.abs(y) * multiplier
        return Subproblem(write(product()), 1, np.log(np.abs(y)) * weight, weight, signs=np.sign(y))
    base, weight = write(total(term(1.0, True), term(offset, True))), y * multiplier
    return Subproblem(base, 1, np.log(np.abs(y)) * weight, weight, [2], [multiplier], np.sign(y))


def _chosen_children(mold: np.ndarray, at: int, rng: np.random.Generator) -> np.ndarray:
    """All of a node's children, the intricate ones, those that hold one variable, or a random few."""
    children, draw = np.flatnonzero(mold["parent"] == at), rng.random()
    if draw < 0.25:
        return children
    if draw < 0.5:  # Keep only the plainest: whole powers of variables, or short terms.
        nodes = mold[children]
        return children[
            (nodes["span"] > 3)
            if mold["kind"][at] == BLOCK
            else (nodes["span"] > 1) | (abs(nodes["number"] - np.round(nodes["number"])) > 0.08)
        ]
    if draw < 0.85:
        spans, variables = mold["span"], np.where(mold["kind"] == VARIABLE, mold["index"], -1)
        inside = variables[at : at + spans[at]]
        if inside.max() >= 0:
            variable = rng.choice(inside[inside >= 0])
            return children[[variable in variables[child : child + spans[child]] for child in children]]
    return children[rng.random(len(children)) < 0.6]


def cut(
    space: Workspace, mold: np.ndarray, table: Table, rng: np.random.Generator, extending: bool = False
) -> Subproblem | None:
    """Take some terms from a sum, or some factors from a term. Larger parts are likelier.

    When `extending`, nothing is taken, and the subproblem is for more outer terms.
    """
    odds = np.cumsum(np.minimum(mold["span"] - 1, 12) * (mold["span"] > 2))
    if not odds[-1]:
        return None
    at = 0 if extending else int(np.searchsorted(odds, rng.random() * odds[-1], side="right"))
    children, exponent = [] if extending else _chosen_children(mold, at, rng).tolist(), None
    if mold["kind"][at] != BLOCK and rng.random() > _AS_PRODUCT:
        is_positive = values_of(space, [read(mold, child) for child in children], table).min() > 0
        exponent = float(rng.choice(_EXPONENTS_OF_SUMS if is_positive else _EXPONENTS_OF_SUMS[:4]))
    return cut_out(space, mold, table, at, children, exponent)


def cut_out(
    space: Workspace, mold: np.ndarray, table: Table, at: int, children: list[int], exponent: float | None
) -> Subproblem:
    """Take these children from a node. Factors are sought again as a product, or as a sum to this `exponent`."""
    mold, rows = mold.copy(), table.rows
    _, count = space.survey(mold, table)
    sites, base = {site: k for k, site in enumerate(map(tuple, space.sites[:count].tolist()))}, mold.copy()
    removed = np.zeros(len(mold), bool)
    for child in children:
        base["parent"][child] = DETACHED
        removed[child : child + mold["span"][child]] = True
    kept = (mold["free"] > 0) & ~removed
    kept[at] &= mold["kind"][at] == BLOCK  # A term's own scale is solved with its new factors.
    variables = np.unique(mold["index"][removed & (mold["kind"] == VARIABLE)])
    slopes = list(space.work[COLUMNS, mold["column"][kept], :rows])
    rest: dict[str, Any] = {"movable": np.flatnonzero(kept).tolist(), "slopes": slopes, "variables": variables}
    residual = space.basis[0, :rows].copy()
    space.spent += 2e5
    if mold["kind"][at] == BLOCK:
        weight = space.sensitivities[sites[at, ADD], :rows].copy()
        for child in children:
            varies = (child, MULTIPLY) in sites
            residual += space.sensitivities[sites[child, MULTIPLY], :rows] if varies else weight * mold["number"][child]
        return Subproblem(base, at, residual, weight, **rest)
    weight = space.sensitivities[sites[at, MULTIPLY], :rows].copy()
    values = values_of(space, [read(mold, child) for child in children], table)
    if exponent is None:
        return Subproblem(base, at, residual + weight * np.log(np.abs(values)), weight, signs=np.sign(values), **rest)
    if mold["parent"][at] == 0:  # At the top, the factor's right value is known exactly.
        wanted = np.where(np.abs(residual) < 0.7 * np.abs(weight), 1 + residual / weight, 1.0)
        values, residual, weight = values * wanted, residual - weight * (wanted - 1), weight * wanted
    inner, base = len(base), attach(base, at, block(IDENTITY, exponent))
    return Subproblem(base, inner, residual + exponent * weight, exponent * weight / values ** (1 / exponent), **rest)
