"""Alpha-cuts, found exactly by inverting a membership function from the outside in."""

from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.numerics.intervals import enclose
from ufosym.syntax.numbers import exact

_REALS = sp.Interval(-sp.oo, sp.oo)


def alpha_cut(membership: Any, alpha: float | sp.Expr, *, strong: bool = False) -> Any:
    """Where the membership is at least `alpha`; if `strong`, where it is more.

    An expression of one variable gives a sympy set, which is a ConditionSet where no closed form is found. A sampled
    set gives a mask.

    >>> from ufosym.fuzzy import triangle
    >>> alpha_cut(triangle(sp.Symbol("x"), 0, 5, 10), 0.4)
    Interval(2, 8)
    """
    level = exact(alpha)
    if not (level.is_number and 0 <= level <= 1):
        raise SettingError(f"alpha must be a number from 0 to 1, not {alpha}.")
    if not isinstance(membership, sp.Basic):
        return (np.greater if strong else np.greater_equal)(membership, float(level))
    if len(membership.free_symbols) > 1:
        raise SettingError(f"An alpha-cut needs a membership of one variable, but {membership} has several.")
    try:
        return _above(membership, level, bool(strong)) & _domain(membership)
    except NotImplementedError:
        (variable,) = membership.free_symbols
        return sp.ConditionSet(variable, (sp.Gt if strong else sp.Ge)(membership, level, evaluate=False), sp.Reals)


def _domain(expr: sp.Expr) -> sp.Set:
    """Where the roots are real. A Piecewise is taken to guard its own."""
    if isinstance(expr, sp.Piecewise):
        return _REALS
    is_root = expr.is_Pow and not exact(expr.exp).is_integer and not enclose(expr.base, {}).low >= 0
    return sp.Intersection(_above(expr.base, sp.S.Zero, False) if is_root else _REALS, *map(_domain, expr.args))


def _below(expr: sp.Expr, level: sp.Expr, strict: bool) -> sp.Set:
    return _REALS - _above(expr, level, not strict)


def _above(expr: sp.Expr, level: sp.Expr, strict: bool) -> sp.Set:
    """Where expr >= level, or > if `strict`."""
    if expr.is_number:
        return _REALS if (expr > level if strict else expr >= level) else sp.EmptySet
    if expr.is_Symbol:
        return sp.Interval(level, sp.oo, left_open=strict)
    if isinstance(expr, sp.Min | sp.Max):
        parts = [_above(part, level, strict) for part in expr.args]
        return sp.Intersection(*parts) if isinstance(expr, sp.Min) else sp.Union(*parts)
    if isinstance(expr, sp.Piecewise):
        return _pieces_above(expr, level, strict)
    if expr.is_Add or expr.is_Mul:
        constants, rest = sp.sift(expr.args, lambda part: part.is_number, binary=True)
        constant = expr.func(*constants)
        if len(rest) == 1 and expr.is_Add:
            return _above(rest[0], level - constant, strict)
        if len(rest) == 1 and constant != 0:
            return (_above if constant > 0 else _below)(rest[0], level / constant, strict)
        return _polynomial_above(expr, level, strict)
    if expr.is_Pow and expr.exp.is_number:
        return _power_above(expr.base, exact(expr.exp), level, strict)
    return _function_above(expr, level, strict)


def _pieces_above(expr: sp.Piecewise, level: sp.Expr, strict: bool) -> sp.Set:
    found, left = sp.EmptySet, _REALS
    for value, condition in expr.args:
        here = left & (_REALS if condition is sp.true else condition.as_set())
        found, left = found | (here & _above(value, level, strict)), left - here
    return found


def _polynomial_above(expr: sp.Expr, level: sp.Expr, strict: bool) -> sp.Set:
    (variable,) = expr.free_symbols
    if not expr.is_polynomial(variable):
        raise NotImplementedError
    return sp.solve_univariate_inequality(expr > level if strict else expr >= level, variable, relational=False)


def _size_above(expr: sp.Expr, level: sp.Expr, strict: bool) -> sp.Set:
    return _above(expr, level, strict) | _below(expr, -level, strict)


def _power_above(base: sp.Expr, exponent: sp.Expr, level: sp.Expr, strict: bool) -> sp.Set:
    if exponent < 0:
        if not enclose(base, {}).low > 0:
            raise NotImplementedError
        return _REALS if level <= 0 else _below(base, level ** (1 / exponent), strict)
    root = sp.sign(level) * abs(level) ** (1 / exponent)
    return _size_above(base, root, strict) if exponent.is_even else _above(base, root, strict)


def _function_above(expr: sp.Expr, level: sp.Expr, strict: bool) -> sp.Set:
    if isinstance(expr, sp.Abs):
        return _size_above(expr.args[0], level, strict)
    if isinstance(expr, sp.exp):
        return _REALS if level <= 0 else _above(expr.args[0], sp.log(level), strict)
    if isinstance(expr, sp.tanh):
        return _REALS if level <= -1 else sp.EmptySet if level >= 1 else _above(expr.args[0], sp.atanh(level), strict)
    raise NotImplementedError
