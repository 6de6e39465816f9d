"""Where a beam can work: on the whole target, or on a part cut out of a model that already fits closely.

A long approximation shows what each of its parts should equal, and one part alone is often simple.
"""

from typing import Any

import numpy as np

from ufosym.kernels.molds.nodes import BLOCK, TERM, VARIABLE
from ufosym.kernels.molds.screening import ADD, MULTIPLY
from ufosym.kernels.programs.evaluation import COLUMNS
from ufosym.mold.drafts import Draft
from ufosym.search.beams import Opening
from ufosym.search.patterns import Pattern, product, spell, subtree
from ufosym.search.workshop import Workshop

_EXPONENTS_OF_SUMS = (1.0, 1.0, -1.0, -1.0, 0.5, -0.5, 2.0)


def whole_sum(table: np.ndarray, rows: int) -> Opening:
    y, weight = table[-2:, :rows]
    return Opening(Draft(), 0, y * weight, weight)


def whole_product(table: np.ndarray, rows: int, offset: float = 0.0) -> Opening:
    """y = offset + product."""
    y, weight = table[-2, :rows] - offset, table[-1, :rows]
    draft = Draft()
    term = draft.add(TERM, 0, 1.0, free=True)
    if not offset:
        return Opening(draft, term, np.log(np.abs(y)) * np.abs(y) * weight, np.abs(y) * weight, signs=np.sign(y))
    constant = draft.add(TERM, 0, offset, free=True)
    return Opening(draft, term, np.log(np.abs(y)) * y * weight, y * weight, [constant], [weight], np.sign(y))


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
    shop: Workshop, mold: np.ndarray, table: np.ndarray, rows: int, rng: np.random.Generator, extending: bool = False
) -> Opening | None:
    """Take some terms from a sum, or some factors from a term. Larger parts are likelier.

    When `extending`, nothing is taken, and the opening is for more outer terms.
    """
    mold = mold.copy()
    _, count = shop.survey(mold, table, rows)
    sites = {site: k for k, site in enumerate(map(tuple, shop.sites[:count].tolist()))}
    odds = np.cumsum(np.minimum(mold["span"] - 1, 12) * (mold["span"] > 2))
    if not odds[-1]:
        return None
    at = 0 if extending else int(np.searchsorted(odds, rng.random() * odds[-1], side="right"))
    children, draft = [] if extending else _chosen_children(mold, at, rng).tolist(), Draft(mold)
    removed = np.zeros(len(mold), bool)
    for child in children:
        draft.detach(child)
        removed[child : child + mold["span"][child]] = True
    kept = (mold["free"] > 0) & ~removed
    kept[at] &= mold["kind"][at] == BLOCK  # A term's own scale is solved with its new factors.
    variables = np.unique(mold["index"][removed & (mold["kind"] == VARIABLE)])
    slopes = list(shop.work[COLUMNS, mold["column"][kept], :rows])
    rest: dict[str, Any] = {"movable": np.flatnonzero(kept).tolist(), "slopes": slopes, "variables": variables}
    residual = shop.basis[0, :rows].copy()
    shop.spent += 2e5
    if mold["kind"][at] == BLOCK:
        weight = shop.sensitivities[sites[at, ADD], :rows].copy()
        for child in children:
            varies = (child, MULTIPLY) in sites
            residual += shop.sensitivities[sites[child, MULTIPLY], :rows] if varies else weight * draft.number(child)
        return Opening(draft, at, residual, weight, **rest)
    weight = shop.sensitivities[sites[at, MULTIPLY], :rows].copy()
    values = values_of(shop, [subtree(mold, child) for child in children], table, rows)
    if rng.random() < 0.6:
        return Opening(draft, at, residual + weight * np.log(np.abs(values)), weight, signs=np.sign(values), **rest)
    # Otherwise look for a sum, a power of which can stand as the factor.
    exponent = float(rng.choice(_EXPONENTS_OF_SUMS if values.min() > 0 else _EXPONENTS_OF_SUMS[:4]))
    if mold["parent"][at] == 0:  # At the top, the factor's right value is known exactly.
        wanted = np.where(np.abs(residual) < 0.7 * np.abs(weight), 1 + residual / weight, 1.0)
        values, residual, weight = values * wanted, residual - weight * (wanted - 1), weight * wanted
    inner = draft.add(BLOCK, at, exponent)
    return Opening(draft, inner, residual + exponent * weight, exponent * weight / values ** (1 / exponent), **rest)


def values_of(shop: Workshop, factors: list[Pattern], table: np.ndarray, rows: int) -> np.ndarray:
    if not shop.load(list(spell([product(*factors)]))):
        return np.full(rows, np.nan)
    return shop.tabulate(shop.molds[:1], table, rows)[0]
