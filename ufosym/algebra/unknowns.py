"""Prepares formulas with derivatives, sums and integrals for being compared at points."""

from collections import defaultdict
from collections.abc import Callable

import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.algebra.operators import OPERATORS, box_inside
from ufosym.core.building import MPMATH_LOCK
from ufosym.core.trees import leaves_first
from ufosym.numerics.ranges import Box

_LONGEST_SUM = 200  # A sum or a product of more terms is not written out.


def _is_unknown_derivative(node: sp.Basic) -> bool:
    if isinstance(node, sp.Subs):
        return _is_unknown_derivative(node.expr)
    return isinstance(node, sp.Derivative) and isinstance(node.expr, AppliedUndef) and node.doit(deep=False) == node


def _written_out(node: sp.Basic) -> sp.Basic:
    if isinstance(node, sp.Derivative | sp.Subs):
        return node if _is_unknown_derivative(node) else node.doit(integrals=False, sums=False)
    if isinstance(node, sp.Sum | sp.Product) and len(node.limits) == 1:
        k, low, high = node.limits[0]
        if low.is_Integer and high.is_Integer and 0 <= high - low < _LONGEST_SUM:
            terms = [node.function.subs(k, value) for value in range(low, high + 1)]
            return sp.Add(*terms) if isinstance(node, sp.Sum) else sp.Mul(*terms)
    return node


def with_plain_unknowns(
    a: sp.Basic, b: sp.Basic, box: Box, are_equal: Callable[[sp.Expr, sp.Expr, Box], bool]
) -> tuple[sp.Basic, sp.Basic, dict[sp.Symbol, sp.Basic]]:
    """The two with a symbol for each unknown, and what those stand for. Operators on equal formulas become the same."""
    if not any(isinstance(part, (*OPERATORS, AppliedUndef)) for part in leaves_first(a, b)):
        return a, b, {}
    with MPMATH_LOCK:
        a, b = (side.replace(lambda node: isinstance(node, OPERATORS), _written_out) for side in (a, b))
    parts = leaves_first(a, b)
    operators = [part for part in parts if isinstance(part, OPERATORS) and not _is_unknown_derivative(part)]
    if operators:  # They have no values, so only a proof can tell, and to that an unknown function is a kernel already.
        same = {
            second: first
            for k, second in enumerate(operators)
            for first in operators[:k][::-1]
            if _are_same(first, second, box, are_equal)
        }
        return a.xreplace(same), b.xreplace(same), {}
    calls = defaultdict(list)
    for part in parts:
        if isinstance(part, AppliedUndef):
            calls[part.func].append(part)
    # f(x) and f(y) are not independent, since x may be y. Such a function gets a smooth stand-in when it is evaluated.
    unknowns = [own[0] for own in calls.values() if len(own) == 1] + list(filter(_is_unknown_derivative, parts))
    names = {part: sp.Dummy(str(part), **({"positive": True} if part.is_positive else {})) for part in unknowns}
    return a.xreplace(names), b.xreplace(names), {name: part for part, name in names.items()}


def _are_same(a: sp.Basic, b: sp.Basic, box: Box, are_equal: Callable[[sp.Expr, sp.Expr, Box], bool]) -> bool:
    if a.func is not b.func or a.args[1:] != b.args[1:] or (inside := box_inside(a, box)) is None:
        return False
    return are_equal(a.args[0], b.args[0], inside)
