"""The parts of a model that may be the law's natural variable."""

import math
from collections import Counter
from itertools import combinations

import numpy as np

from ufosym.kernels.molds.nodes import BLOCK, IDENTITY, TERM, VARIABLE
from ufosym.mold.tree import Node, block, read, term, variable

_LONGEST_ARGUMENT, _LONGEST_PART = 9, 14


def arguments_in(mold: np.ndarray) -> list[Node]:
    """Inner products, a lone outer one, ratios of two terms of a sum, and short inner sums.

    Exponents are rounded to halves, and a part that holds other fitted numbers is left out.
    """
    rows = mold[["kind", "index", "parent", "span", "free", "number"]].tolist()
    products: dict[int, Counter[Node]] = {at: Counter() for at, row in enumerate(rows) if row[0] == TERM}
    found = []
    for at, (kind, index, parent, span, _, number) in enumerate(rows[1:], start=1):
        if kind == VARIABLE:
            products[parent][variable(index)] += round(2 * number)
        elif kind == BLOCK and span <= _LONGEST_ARGUMENT and not any(row[4] for row in rows[at + 1 : at + span]):
            whole = read(mold, at)
            products[parent][whole._replace(number=1.0, free=0)] += round(2 * number)
            found += [block(IDENTITY, 1.0, *whole.children)] * (len(whole.children) > 1)
    is_one_term = sum(not rows[at][2] for at, powers in products.items() if powers) == 1
    halves = [powers for at, powers in products.items() if rows[at][2] or is_one_term]
    for a, b in combinations([at for at, powers in products.items() if powers][:8], 2):
        if rows[a][2] == rows[b][2]:
            halves.append(products[a].copy())
            halves[-1].subtract(products[b])
    for powers in halves:
        factors = sorted((base, power) for base, power in powers.items() if power)
        if len(factors) > 1 or (factors and factors[0][0].kind == BLOCK):
            unit = math.gcd(*(power for _, power in factors)) * (1 if factors[0][1] > 0 else -1)
            found.append(block(IDENTITY, 1.0, term(1, 0, *(base._replace(number=p / unit) for base, p in factors))))
    return found


def _rounded(part: Node) -> Node:
    """With numbers of two digits, and without the factors that a fit has all but removed: twins then compare equal."""
    children = (_rounded(child) for child in part.children if child.kind == TERM or abs(child.number) > 0.02)
    return part._replace(number=float(f"{part.number:.1e}"), free=0, children=tuple(sorted(children)))


def _as_arguments(part: Node) -> list[Node]:
    """A product; or a function, and the sum inside it at a standard scale."""
    if part.kind == TERM:
        return [block(IDENTITY, 1.0, part)] * (len(part.children) > 1)
    numbers = [child.number for child in part.children if child.children]
    scale = math.copysign(max(map(abs, numbers)) or 1.0, numbers[0])
    inner = block(IDENTITY, 1.0, *(child._replace(number=child.number / scale) for child in part.children))
    return [part] * (part.symbol != IDENTITY) + [inner] * (len(part.children) > 1)


def recurring_parts(mold: np.ndarray) -> dict[Node, Node]:
    """What stands twice in a mold, fitted numbers and all, by its rounded form and the largest first.

    A long approximation to a function of u is full of u.
    """
    twins: dict[Node, list[Node]] = {}
    spans = mold["span"]
    for at in sorted(np.flatnonzero((spans > 2) & (spans <= _LONGEST_PART)).tolist(), key=lambda at: -spans[at]):
        for form in _as_arguments(read(mold, at)._replace(number=1.0, free=0)):
            twins.setdefault(_rounded(form), []).append(form)
    return {key: forms[0] for key, forms in twins.items() if len(forms) > 1}
