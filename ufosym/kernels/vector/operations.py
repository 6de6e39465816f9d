"""The value and the slopes of each operation of a flat program, on `Doubles`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ufosym.kernels.vector import vector_math as vm
from ufosym.kernels.vector.doubles import Doubles, fma, intrinsic, where


@dataclass(frozen=True)
class Operation:
    """`operands` spells the arguments: registers a, b, c, and n for the instruction's number.

    `slopes` takes the value, then the arguments, and gives a derivative for each argument; None means all zero.
    `scalar` marks a libm call, which gains nothing from wide lanes.
    """

    operands: str
    value: Callable[..., Any]
    slopes: Callable[..., tuple[Doubles | float, ...]] | None = None
    scalar: bool = False


def _unless_nan(result: Doubles, a: Doubles, b: Doubles) -> Doubles:
    return where(a.is_nan() | b.is_nan(), math.nan, result)


def _truth(mask: Doubles) -> Doubles:
    return where(mask, 1.0, 0.0)


def _sign(a: Doubles) -> Doubles:
    return where(a > 0.0, 1.0, where(a < 0.0, -1.0, a))


def _modulo(a: Doubles, b: Doubles) -> Doubles:
    """The result takes the divisor's sign, as in sympy."""
    rest = a.libm("fmod", b)
    return where(_sign(rest) * b < 0.0, rest + b, rest)


def _gamma(a: Doubles) -> Doubles:
    return where(a.equals(0.0), math.nan, a.libm("tgamma"))


def _log_gamma(a: Doubles) -> Doubles:
    """sympy's loggamma is not real left of zero."""
    return where(a < 0.0, math.nan, a.libm("lgamma"))


def _bell(a: Doubles) -> Doubles:
    return vm.exp(-a * a) * (2 / math.sqrt(math.pi))


def _power_slopes(value: Doubles, a: Doubles, b: Doubles) -> tuple[Doubles, Doubles]:
    at_zero = where(b > 1.0, 0.0, where(b < 1.0, math.inf, 1.0))
    return where(a.equals(0.0), at_zero, b * value / a), where(value.equals(0.0), 0.0, value * vm.log(a))


OPERATIONS = {
    "constant": Operation("n", lambda n: n, lambda v, n: (1.0,)),
    "scale": Operation("an", lambda a, n: a * n, lambda v, a, n: (n, a)),
    "shift": Operation("an", lambda a, n: a + n, lambda v, a, n: (1.0, 1.0)),
    "add_scaled": Operation("abn", lambda a, b, n: fma(a, n, b), lambda v, a, b, n: (n, 1.0, a)),
    "add": Operation("ab", lambda a, b: a + b, lambda v, a, b: (1.0, 1.0)),
    "subtract": Operation("ab", lambda a, b: a - b, lambda v, a, b: (1.0, -1.0)),
    "multiply": Operation("ab", lambda a, b: a * b, lambda v, a, b: (b, a)),
    "divide": Operation("ab", lambda a, b: a / b, lambda v, a, b: (1.0 / b, -v * (1.0 / b))),
    "power": Operation("ab", vm.power, _power_slopes),
    "sqrt": Operation("a", vm.sqrt, lambda v, a: (0.5 / v,)),
    "exp": Operation("a", vm.exp, lambda v, a: (v,)),
    "log": Operation("a", vm.log, lambda v, a: (1.0 / a,)),
    "expm1": Operation("a", vm.expm1, lambda v, a: (vm.exp(a),)),
    "log1p": Operation("a", vm.log1p, lambda v, a: (1.0 / (a + 1.0),)),
    "hypot": Operation("ab", vm.hypot, lambda v, a, b: (a / v, b / v)),
    "sin": Operation("a", vm.sin, lambda v, a: (vm.cos(a),)),
    "cos": Operation("a", vm.cos, lambda v, a: (-vm.sin(a),)),
    "tan": Operation("a", vm.tan, lambda v, a: (fma(v, v, 1.0),)),
    "asin": Operation("a", vm.asin, lambda v, a: (1.0 / vm.sqrt(fma(-a, a, 1.0)),)),
    "acos": Operation("a", vm.acos, lambda v, a: (-1.0 / vm.sqrt(fma(-a, a, 1.0)),)),
    "atan": Operation("a", vm.atan, lambda v, a: (1.0 / fma(a, a, 1.0),)),
    "atan2": Operation("ab", vm.atan2, lambda v, a, b: (b / (a * a + b * b), -a / (a * a + b * b))),
    "sinh": Operation("a", vm.sinh, lambda v, a: (vm.cosh(a),)),
    "cosh": Operation("a", vm.cosh, lambda v, a: (vm.sinh(a),)),
    "tanh": Operation("a", vm.tanh, lambda v, a: (fma(-v, v, 1.0),)),
    "asinh": Operation("a", lambda a: a.libm("asinh"), lambda v, a: (1.0 / vm.sqrt(fma(a, a, 1.0)),), True),
    "acosh": Operation("a", lambda a: a.libm("acosh"), lambda v, a: (1.0 / vm.sqrt(fma(a, a, -1.0)),), True),
    "atanh": Operation("a", lambda a: a.libm("atanh"), lambda v, a: (1.0 / fma(-a, a, 1.0),), True),
    "erf": Operation("a", lambda a: a.libm("erf"), lambda v, a: (_bell(a),), True),
    "erfc": Operation("a", lambda a: a.libm("erfc"), lambda v, a: (-_bell(a),), True),
    "gamma": Operation("a", _gamma, lambda v, a: (v * vm.digamma(a),), True),
    "loggamma": Operation("a", _log_gamma, lambda v, a: (vm.digamma(a),), True),
    "abs": Operation("a", abs, lambda v, a: (_sign(a),)),
    "sign": Operation("a", _sign),
    "floor": Operation("a", lambda a: intrinsic("floor", a)),
    "mod": Operation("ab", _modulo, lambda v, a, b: (1.0, (v - a) / b), True),
    "min": Operation(
        "ab", lambda a, b: _unless_nan(where(a < b, a, b), a, b), lambda v, a, b: (_truth(a < b), _truth(a >= b))
    ),
    "max": Operation(
        "ab", lambda a, b: _unless_nan(where(a > b, a, b), a, b), lambda v, a, b: (_truth(a > b), _truth(a <= b))
    ),
    "less": Operation("ab", lambda a, b: _unless_nan(_truth(a < b), a, b)),
    "less_equal": Operation("ab", lambda a, b: _unless_nan(_truth(a <= b), a, b)),
    "equal": Operation("ab", lambda a, b: _unless_nan(_truth(a.equals(b)), a, b)),
    "both": Operation("ab", lambda a, b: where(a.equals(0.0) | b.equals(0.0), 0.0, a * b)),
    "select": Operation(
        "abc", lambda a, b, c: where(a > 0.0, b, where(a.is_nan(), a, c)), lambda v, a, b, c: (0.0, a, 1.0 - a)
    ),
}
