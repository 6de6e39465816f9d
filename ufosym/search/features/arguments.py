"""The parts of a model that may be the law's natural variable."""

import math
from collections import Counter
from itertools import combinations

import numpy as np

from ufosym.kernels.molds.nodes import BLOCK, IDENTITY, TERM, VARIABLE
from ufosym.mold.tree import Node, block, read, term, variable

_LONGEST_ARGUMENT = 9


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
