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


def is_defined(nodes: np.ndarray, library: Library, ranges: Sequence[Interval]) -> bool:
    """What intervals cannot show counts as false. `ranges` are those of the variables."""
    rows = nodes[["kind", "index", "parent", "number"]].tolist()
    values = [_ONE if kind == TERM else _ZERO for kind, *_ in rows]
    for at in range(len(rows) - 1, 0, -1):
        (kind, index, parent, number), value = rows[at], values[at]
        if kind == TERM:
            if parent:  # Nothing depends on the value of an outer term.
                low, high = sorted((number * value.low, number * value.high)) if number else (0.0, 0.0)
                values[parent] = intervals.add(values[parent], Interval(low, high))
            continue
        if kind == VARIABLE:
            value = ranges[index - library.first_variable]
        elif index != IDENTITY:
            value = _enclosure(library.functions[index])(value)
        if number != 1:
            value = _power(value, number)
        if not value.defined:
            return False
        if rows[parent][2]:
            values[parent] = value if values[parent] is _ONE else intervals.multiply(values[parent], value)
    return True
