"""The limits on text. sympy computes constants as it builds a tree, so their size is checked beforehand."""

import math

import mpmath
import sympy as sp

from ufosym.core.errors import ParseError

LONGEST_TEXT = 200_000
DEEPEST_NESTING = 100
MOST_DIGITS = 1000
MOST_NODES = 1_000_000
MOST_ARGUMENTS = 255

_LARGEST_FACTORIAL = 400
# sympy, or mpmath after it, takes time that grows with the size of a constant argument.
_FACTORIALS = {"factorial", "factorial2", "gamma", "uppergamma", "lowergamma", "digamma", "polygamma", "zeta"}
_FACTORIALS |= {"polylog", "expint", "besselj", "bessely", "besseli", "besselk", "erfi"}
_EXPONENTIALS = {"exp", "expm1", "sinh", "cosh", "sech", "csch", "Shi", "Chi", "Ei"}
_EXPONENTIALS |= {"airyai", "airybi", "airyaiprime", "airybiprime"}
_MODEST = ("loggamma", "binomial", "beta", "erfc")  # sympy computes vast numbers on the way to values that need not be.


def check_length(text: str, what: str = "text") -> None:
    if len(text) > LONGEST_TEXT:
        raise ParseError(f"The {what} is longer than {LONGEST_TEXT} characters.", text[:80])


def _digits(expr: sp.Expr) -> float:
    """A bound on the digits of the numbers that raising `expr` to a power makes sympy compute, per unit of it."""
    if expr.is_Rational:
        return math.log10(max(abs(expr.p), expr.q))
    if expr.is_Float:
        return abs(float(mpmath.log10(abs(mpmath.mpf(expr))))) if expr else 0.0
    if expr.is_Mul:
        return sum(map(_digits, expr.args))
    if expr.is_Pow and expr.exp.is_number:
        return _digits(expr.base) * _magnitude(expr.exp)
    if not (expr.is_number and expr.args):
        return float(expr.is_NumberSymbol)
    value = abs(expr.evalf(5))
    return max(1.0, _digits(value)) if value.is_Float else 1.0


def _magnitude(expr: sp.Expr) -> float:
    """The size of the constant terms, which sympy may pull out of an exponent or an argument."""
    values = [term if term.is_Number else abs(term.evalf(5)) for term in sp.Add.make_args(expr) if term.is_number]
    return max((min(abs(float(u)), 1e300) for u in values if u.is_Float or u.is_Rational), default=0.0)


def _hides_large_power(exponent: sp.Expr, multiplier: float = 1.0) -> bool:
    """sympy turns exp(n*log(9*x)) into 9**n * x**n."""
    if isinstance(exponent, sp.log):
        return multiplier * _digits(exponent.args[0]) > MOST_DIGITS
    if exponent.is_Mul:
        multiplier *= math.prod(max(1.0, _magnitude(factor)) for factor in exponent.args if not factor.has(sp.log))
    return any(_hides_large_power(part, multiplier) for part in exponent.args)


def is_too_large(expr: sp.Expr) -> bool:
    return expr.is_Rational and _digits(expr) > MOST_DIGITS


def power_is_too_large(base: sp.Expr, exponent: sp.Expr) -> bool:
    if _digits(base) * _magnitude(exponent) > MOST_DIGITS:
        return True
    if (base.is_Pow or isinstance(base, sp.exp)) and not exponent.is_Symbol:  # The two exponents may be merged.
        return power_is_too_large(base.base, base.exp * exponent)
    return _hides_large_power(exponent)


def call_is_too_large(name: str, argument: sp.Basic) -> bool:
    """Whether sympy might compute a number past the limit, if it were to evaluate the call."""
    if name in _FACTORIALS or name in _MODEST:
        return _magnitude(argument) > _LARGEST_FACTORIAL
    if name in _EXPONENTIALS:
        return _magnitude(argument) > MOST_DIGITS * math.log(10) or _hides_large_power(argument)
    return False


def can_stay_unevaluated(name: str, argument: sp.Basic) -> bool:
    """For a call or an exponent that is too large to evaluate: gamma(x + 10**6) can, and gamma(10**6) is refused."""
    return (name in _MODEST or not argument.is_number) and not _hides_large_power(argument)
