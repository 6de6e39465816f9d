"""Recognises a Piecewise that gives a number for each code of a group, which is a look-up in a table."""

import math
from typing import NamedTuple

import sympy as sp

_FEWEST_ENTRIES = 4  # Fewer are as quick, and plainer, as comparisons.
_MOST_PLACES_PER_ENTRY = 16


class Table(NamedTuple):
    """entries[key] where the key is an index, NaN where it is NaN, and otherwise the default."""

    key: sp.Expr
    entries: tuple[float, ...]
    default: float


def as_table(piecewise: sp.Piecewise) -> Table | None:
    """sympy joins neighbouring branches of one value by Or, so that is read too.

    >>> g = sp.Symbol("g")
    >>> as_table(sp.Piecewise(*((value, sp.Eq(g, code)) for code, value in enumerate([5, 7, 7, 2])), (0, True)))
    Table(key=g, entries=(5.0, 7.0, 7.0, 2.0), default=0.0)
    """
    keys, values, default = set(), dict[int, float](), math.nan
    for value, condition in (piece.args for piece in piecewise.args):
        if not value.is_Number:
            return None
        if condition is sp.true:
            default = float(value)
            break
        for test in condition.args if isinstance(condition, sp.Or) else [condition]:
            if not isinstance(test, sp.Eq):
                return None
            key, code = test.args if test.rhs.is_Number else test.args[::-1]
            if not (code.is_Number and float(code) >= 0 and float(code).is_integer()):
                return None
            keys.add(key)
            values.setdefault(int(code), float(value))
    if len(keys) != 1 or len(values) < _FEWEST_ENTRIES or max(values) >= _MOST_PLACES_PER_ENTRY * len(values):
        return None
    return Table(keys.pop(), tuple(values.get(code, default) for code in range(max(values) + 1)), default)
