"""The simplest features, all of them: monomials, and functions of small arguments at scales taken from the data."""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

import numpy as np

from ufosym.kernels.molds.nodes import EXP, IDENTITY, LOG
from ufosym.mold.library import Library
from ufosym.mold.tree import Node, axes, block, product, term, variable

ONE = term(1, 0)
_POWERS = (
    1,
    -1,
    2,
    -2,
    3,
    -3,
    4,
    -4,
    0.5,
    -0.5,
    1.5,
)  # Others come from a whole polynomial, or from a fitted exponent.
_KNOTS, _FEW_FUNCTIONS = 7, 4


def of_one_argument(library: Library, base: Callable[[Any, Any], Node], values: np.ndarray) -> Iterator[Node]:
    """Functions of each argument: bare, and on a grid of scales and centres that its range sets.

    base(k, exponent) is a power of argument k, and values[k] are its values.
    """
    functions, places = np.array(library.proposed[1:], int), range(len(values))
    k, exponent = axes(places, _POWERS)
    yield product(base(k, exponent))
    k, f, (exponent, inner) = (*axes(places, functions, [0])[:2], np.array([[1, -1, 2, 1, 1], [1, 1, 1, 2, -1]]))
    yield product(block(f, exponent, term(1, 0, base(k, inner))))
    k, f, gain = axes(places, functions[:4], [0.5, 2, -1])
    yield product(block(f, 1, term(gain, gain != -1, base(k, 1))))
    k, sign, exponent, inner = axes(places, [1, -1], [1, -1, 2, 0.5], [1, 2])
    yield product(block(IDENTITY, exponent, ONE, term(sign, 0, base(k, inner))))
    k, sign, f = axes(places, [1, -1], functions[:4])
    yield product(block(IDENTITY, 1, ONE, term(sign, 0, block(f, 1, term(1, 0, base(k, 1))))))

    low, span = values.min(axis=1), np.ptp(values, axis=1)
    k, f, gain = axes(places, functions[functions != LOG][:6], [0.5, 1.2, 3, 8])
    yield product(block(f, 1, term(gain / np.abs(values).max(axis=1)[k], 1, base(k, 1))))
    if EXP in functions:
        k, gain = axes(places, [0.5, 1.2, 3, 8, 20, 50])
        decay = block(EXP, 1, term(-gain / span[k], 1, base(k, 1)))
        yield product(decay)
        yield product(block(IDENTITY, 1, ONE, term(-1, 0, decay)))
    k, gap, form = axes(places, [0.03, 0.15, 0.5, 2], range(2 + (LOG in functions)))
    distance = term(gap * span[k] - low[k], 1), term(1, 0, base(k, 1))
    yield product(block(np.array([IDENTITY, IDENTITY, LOG])[form], np.array([-1, 1, 1])[form], *distance))
    if len(functions) <= _FEW_FUNCTIONS:  # A small pool has room for the mirror image of each function too.
        k, f = axes(places, functions)
        yield product(block(f, 1, term((2 * low + span)[k], 1), term(-1, 0, base(k, 1))))
    k, knot = axes(places, range(_KNOTS))
    centres = np.sort(values)[k, (2 * knot + 1) * values.shape[1] // (2 * _KNOTS)]
    yield product(block(IDENTITY, 2, term(-centres, 1), term(1, 0, base(k, 1))))
    if library.index.get("hinge") in functions:
        for side in (1, -1):
            yield product(block(library.index["hinge"], 1, term(-side * centres, 1), term(side, 0, base(k, 1))))


def nested(library: Library, base: Callable[[Any, Any], Node]) -> Node:
    """Each cheap function of each cheap function, of argument 0 and of its square."""
    functions = np.array(library.proposed[1:8], int)
    k, f, g, exponent, inner = axes([0], functions, functions, [1, 2], [1, 2])
    return product(block(f, exponent, term(1, 0, block(g, 1, term(1, 0, base(k, inner))))))


def plain(library: Library, inputs: np.ndarray, columns: np.ndarray, others: np.ndarray) -> Iterator[Node]:
    """`others` are columns that appear only alone."""
    variables = library.variables[columns]
    yield product()
    yield product(variable(*axes(library.variables[others], [1, 2, -1])))
    yield from of_one_argument(library, lambda k, exponent: variable(variables[k], exponent), inputs[columns])
    if len(variables) < 2:
        return
    first, second = np.array(list(combinations(variables, 2))).T
    pairs, cheapest = range(len(first)), np.array(library.proposed[:5])
    pair, a, b = axes(pairs, [1, -1, 2, -2], [1, -1, 2, -2])
    yield product(variable(first[pair], a), variable(second[pair], b))
    pair, sign, f, exponent = axes(pairs, [1, -1], cheapest, [1, -1, 2])
    terms = term(1, 0, variable(first[pair])), term(sign, 0, variable(second[pair]))
    yield product(block(f, np.where(f == IDENTITY, exponent, 1), *terms))
    pair, f, a, b = axes(pairs, cheapest[1:], [1, -1], [1, -1])
    yield product(block(f, 1, term(1, 0, variable(first[pair], a), variable(second[pair], b))))
    if len(variables) > 2:
        triples = np.array(list(combinations(variables, 3))).T
        triple, *signs = axes(range(triples.shape[1]), [1, -1], [1, -1], [1, -1])
        yield product(*(variable(column[triple], sign) for column, sign in zip(triples, signs)))
