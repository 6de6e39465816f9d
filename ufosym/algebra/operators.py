"""Reaches the formulas inside sums, integrals, derivatives and the other nodes that the engine takes for unknowns."""

import math
from collections.abc import Callable

import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.algebra.terms.conversion import holds_imaginary
from ufosym.core.building import MPMATH_LOCK
from ufosym.numerics.ranges import Box
from ufosym.syntax.shields import assemble

OPERATORS = (ExprWithLimits, sp.Derivative, sp.Limit, sp.Subs)
Change = Callable[[sp.Basic, Box], sp.Basic]


def _is_infinite(node: sp.Basic) -> bool:
    return node is sp.oo or node is sp.zoo or node is sp.nan or node is sp.S.NegativeInfinity


def box_inside(operator: sp.Basic, box: Box) -> Box | None:
    """The ranges for an operator's formula: its own variables leave theirs. None along a path that is not real."""
    if isinstance(operator, ExprWithLimits):
        variables, ends = [limit[0] for limit in operator.limits], [u for limit in operator.limits for u in limit[1:]]
    elif isinstance(operator, sp.Derivative):
        variables, ends = list(operator.variables), []
    else:
        variables, ends = sp.flatten([operator.args[1]]), sp.flatten([operator.args[2]])
    if any(map(holds_imaginary, ends)):
        return None
    inside = {symbol: pair for symbol, pair in box.items() if symbol not in variables}
    for variable, *limits in operator.limits if isinstance(operator, ExprWithLimits) else ():
        if len(limits) == 2 and all(end.is_Number for end in limits) and variables.count(variable) == 1:
            low, high = sorted(map(float, limits))
            if low < math.inf and high > -math.inf:
                inside[variable] = low, high
    return inside


def change_inside(change: Change, expr: sp.Basic, box: Box) -> sp.Basic:
    """Applies `change` to the formula in each outermost operator, and to the finite parts around an infinity."""
    known: dict[int, tuple[sp.Basic, bool]] = {}

    def visit(node: sp.Basic) -> tuple[sp.Basic, bool]:
        """The new node, and whether the engine refuses it."""
        if not node.args:
            return node, _is_infinite(node) or node.is_commutative is False
        if id(node) not in known:
            known[id(node)] = visit_branch(node)
        return known[id(node)]

    def visit_branch(node: sp.Basic) -> tuple[sp.Basic, bool]:
        if isinstance(node, OPERATORS):
            inside = box_inside(node, box)
            new = node.args[0] if inside is None else change(node.args[0], inside)
            if isinstance(node, sp.Derivative) and new.is_Number and node.derivative_count.is_positive:
                return sp.S.Zero, False
            return node if new == node.args[0] else node.func(new, *node.args[1:]), False
        if not (
            node.is_Add
            or node.is_Mul
            or node.is_Pow
            or node.is_Function
            or node.is_Relational
            or node.func is ExprCondPair
        ):
            return node, False
        parts = list(map(visit, node.args))
        args, is_refused = [part for part, _ in parts], any(refused for _, refused in parts)
        if is_refused:
            args = _finite_parts_changed(change, node, parts, box)
        if all(new is old for new, old in zip(args, node.args)) and len(args) == len(node.args):
            return node, is_refused and node.func is not sp.Piecewise
        with MPMATH_LOCK:
            rebuilt = node.func(*args) if is_refused or node.is_Add or node.is_Mul else assemble(node.func, args)
        return rebuilt, is_refused and node.func is not sp.Piecewise

    return visit(expr)[0]


def _finite_parts_changed(
    change: Change, node: sp.Basic, parts: list[tuple[sp.Basic, bool]], box: Box
) -> list[sp.Basic]:
    def changed(part: sp.Basic) -> sp.Basic:
        return ExprCondPair(*map(changed, part.args)) if part.func is ExprCondPair else change(part, box)

    if node.is_Add or node.is_Mul:
        finite = node.func(*(part for part, refused in parts if not refused))
        if (new := changed(finite)) == finite:
            return [part for part, _ in parts]
        return [new, *(part for part, refused in parts if refused)]
    return [part if refused else changed(part) for part, refused in parts]
