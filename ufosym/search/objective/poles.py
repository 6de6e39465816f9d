"""Whether a mold has a finite real value all over a box, by interval arithmetic on its nodes."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
import sympy as sp

from ufosym.functions.primitives import PRIMITIVES
from ufosym.functions.table import Function
from ufosym.kernels.molds.nodes import IDENTITY, TERM, VARIABLE
from ufosym.mold.library import Library
from ufosym.numerics import intervals
from ufosym.numerics.intervals import Enclosure, Interval

_U = sp.Symbol("u")
_MARGIN = 0.005  # Of a sampled range, for what the points have missed.
_ZERO, _ONE = Interval(0.0, 0.0), Interval(1.0, 1.0)


@cache
def _enclosure(function: Function) -> Callable[[Interval], Interval]:
    form = function.form(_U)
    if form.args == (_U,) and form.func in PRIMITIVES:
        return intervals.OPERATIONS[PRIMITIVES[form.func]]
    return lambda argument: Enclosure({_U: argument})(form)


@lru_cache(maxsize=4096)
def _power(base: Interval, exponent: float) -> Interval:
    """Most powers are of a bare variable, and come again and again."""
    return intervals.power(base, Interval(exponent, exponent))


def _applied(library: Library, index: int, argument: Interval, exponent: float) -> Interval:
    is_function = index != IDENTITY and index < library.first_variable
    value = _enclosure(library.functions[index])(argument) if is_function else argument
    return value if exponent == 1 else _power(value, exponent)


def _repeats_a_variable(nodes: np.ndarray, at: int) -> bool:
    inside = nodes[at : at + nodes["span"][at]]
    variables = inside["index"][inside["kind"] == VARIABLE].tolist()
    return len(set(variables)) < len(variables)


def is_defined(
    nodes: np.ndarray, library: Library, ranges: Sequence[Interval], sampled: Callable[[int], np.ndarray]
) -> bool:
    """`ranges` are those of the variables, and `sampled` gives a block's argument at points all over their box.

    Intervals overstate a sum that repeats a variable: they take `a**2 - 2*a*b*cos(c) + b**2` to be negative in places.
    The sampled range of such a sum is used in their place. Only a root may come right up to zero.
    """
    rows = nodes[["kind", "index", "parent", "number"]].tolist()
    values = [_ONE if kind == TERM else _ZERO for kind, *_ in rows]
    for at in range(len(rows) - 1, 0, -1):
        (kind, index, parent, number), value = rows[at], values[at]
        if kind == TERM:
            if parent:  # Nothing depends on the value of an outer term.
                low, high = sorted((number * value.low, number * value.high)) if number else (0.0, 0.0)
                values[parent] = intervals.add(values[parent], Interval(low, high))
            continue
        value = _applied(library, index, ranges[index - library.first_variable] if kind == VARIABLE else value, number)
        if not value.defined and _repeats_a_variable(nodes, at) and np.isfinite(seen := sampled(at)).all():
            margin = 0.0 if index == IDENTITY and number > 0 else _MARGIN * float(np.ptp(seen))
            value = _applied(library, index, Interval(float(seen.min()) - margin, float(seen.max()) + margin), number)
        if not value.defined:
            return False
        if rows[parent][2]:
            values[parent] = value if values[parent] is _ONE else intervals.multiply(values[parent], value)
    return True
