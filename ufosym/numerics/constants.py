"""The constant parts of a formula, computed in many digits and any range before they are rounded to doubles."""

from collections.abc import Mapping
from functools import lru_cache

import sympy as sp
from sympy.codegen.cfunctions import expm1, hypot, log1p

from ufosym.core.building import MPMATH_LOCK, evalf
from ufosym.core.trees import leaves_first

DIGITS = 50
_CAREFUL_DIGITS = 500  # For a constant that cancels.
_GUARD_DIGITS = 12  # How many of DIGITS one operation may lose.
_LARGEST_ARGUMENT = sp.Float("1e5000")  # Beyond it an argument counts as infinite, or exp(exp(exp(9))) would never end.
_WAVES = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc)
_STEPS = (sp.floor, sp.ceiling, sp.frac)
_CANCELLING = (sp.Add, sp.log, sp.Mod, *_WAVES)


def binary_exponent(number: sp.Expr) -> int:
    """About log2|number|; 0 for zero, infinity and NaN."""
    if number.is_Float:
        _, mantissa, exponent, bits = number._mpf_
        return exponent + bits if mantissa else 0
    return number.p.bit_length() - number.q.bit_length() if number.is_Rational and number.p else 0


@lru_cache(maxsize=4096, typed=True)
def folded(function: type, *numbers: sp.Expr, digits: int = DIGITS) -> sp.Expr:
    """function(*numbers), such that log(10**400) is right. NaN if it is not real."""
    if sp.nan in numbers:
        return sp.nan
    if function is sp.Add or function is sp.Mul:
        return function(*(sp.Float(number, digits) if number.is_Float else number for number in numbers))
    if function is hypot:
        return folded(sp.Pow, sum(folded(sp.Mul, n, n, digits=digits) for n in numbers), sp.S.Half, digits=digits)
    if function in (expm1, log1p):  # sympy adds or subtracts the 1 as it stands.
        (u,), more = numbers, 2 * digits
        if binary_exponent(u) < -3.33 * digits:
            return u
        return (
            folded(sp.exp, u, digits=more) - 1 if function is expm1 else folded(sp.log, 1 + evalf(u, more), digits=more)
        )
    # Floats keep sympy from working out 9**(10**9) or factorial(10**9) exactly.
    arguments = [sp.Float(n, digits) if n.is_Float or (n.is_Rational and abs(n) > 1000) else n for n in numbers]
    if function in (*_WAVES, *_STEPS, sp.Mod) and all(number.is_Rational for number in numbers):
        arguments = list(numbers)
    elif function not in (sp.log, sp.Abs):
        kept = int(function is sp.Pow)
        arguments[kept:] = [n * sp.oo if abs(n) > _LARGEST_ARGUMENT else n for n in arguments[kept:]]
    try:
        with MPMATH_LOCK:
            value = function(*arguments)
            value = value if value.is_Integer else value.evalf(digits)
    except (ValueError, ZeroDivisionError):
        return sp.nan
    return value if value.is_Number else sp.nan


def _has_lost(digits: int, function: type, numbers: list[sp.Expr], value: sp.Expr) -> bool:
    """Whether so many digits of the arguments cancel in the value, or in its distance from a step."""
    if function in _STEPS and numbers[0].is_Float and binary_exponent(numbers[0]) < 4 * _CAREFUL_DIGITS:
        value = numbers[0] - int(numbers[0] + sp.sign(numbers[0]) / 2)
    elif function not in _CANCELLING:
        return False
    return value.is_zero or max(map(binary_exponent, numbers)) - binary_exponent(value) > 3.33 * digits


def value_of(node: sp.Basic, known: Mapping[sp.Basic, sp.Expr]) -> sp.Expr:
    """The value of a node whose parts are all numbers or `known`."""
    numbers = [part if part.is_Number else known[part] for part in node.args]
    value = folded(node.func, *numbers)
    is_rounded = any(number.is_Float and not part.is_Number for part, number in zip(node.args, numbers))
    return _careful_value(node, known) if is_rounded and _has_lost(_GUARD_DIGITS, node.func, numbers, value) else value


def _careful_value(root: sp.Basic, known: Mapping[sp.Basic, sp.Expr]) -> sp.Expr:
    """What still cancels in all these digits is taken to be exact, as in floor(log(8)/log(2))."""
    values: dict[sp.Basic, sp.Expr] = {}
    for node in leaves_first(root):
        if node.is_Number:
            values[node] = node
        elif node.args and all(part in values for part in node.args) and (node is root or node in known):
            numbers = [values[part] for part in node.args]
            value = folded(node.func, *numbers, digits=_CAREFUL_DIGITS)
            if _has_lost(_CAREFUL_DIGITS - DIGITS, node.func, numbers, value):
                if node.func in _STEPS:
                    value = node.func(sp.floor(numbers[0] + sp.S.Half))
                elif node.is_Add:
                    value = sp.S.Zero
            values[node] = value
        elif node in known:
            values[node] = evalf(node, _CAREFUL_DIGITS) if known[node].is_Float else known[node]
    return values[root]
