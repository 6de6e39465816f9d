"""The numbers inside terms: exact ones, and floats held as decimals, so that merging 0.1 and 0.2 gives 0.3."""

import math
from collections.abc import Iterable
from contextlib import AbstractContextManager
from decimal import Context, Decimal, DivisionByZero, InvalidOperation, Overflow, Underflow, localcontext
from fractions import Fraction
from functools import lru_cache
from typing import Any

import sympy as sp

# An int, a Fraction that is not whole, or a Decimal that is not 0, 1 or -1. Fractions and Decimals do not mix by
# themselves, so arithmetic goes through the functions below.
Number = Any

HALF = Fraction(1, 2)
MOST_BITS = 20_000
_CONTEXT = Context(prec=36, traps=[DivisionByZero, InvalidOperation, Overflow, Underflow])
_NOISE_DIGITS = 30
_SHORT, _DOUBLE_NOISE = Context(prec=13), Decimal("5e-16")
_BELOW_ONE, _ABOVE_ONE = Decimal("0." + "9" * _NOISE_DIGITS), Decimal("1." + "0" * _NOISE_DIGITS + "9")


class TooLarge(ArithmeticError):
    """A step whose result would pass a limit. The step is dropped."""


class OutOfWork(TooLarge):
    """A step that would pass the budget of work, which more effort raises."""


def float_arithmetic() -> AbstractContextManager[Context]:
    """All work on terms happens inside this."""
    return localcontext(_CONTEXT)


def is_float(a: Number) -> bool:
    return type(a) is Decimal


def as_decimal(a: Number) -> Decimal:
    return Decimal(a.numerator) / a.denominator if type(a) is Fraction else Decimal(a)


def tidy(a: Number) -> Number:
    if type(a) is Decimal:
        return 0 if not a else a if not _BELOW_ONE <= abs(a) <= _ABOVE_ONE else 1 if a > 0 else -1
    return a.numerator if a.denominator == 1 else a


def as_exponent(a: Number) -> Number:
    """Whole and half float exponents become exact: x**2.0 is x**2."""
    return tidy(Fraction(a)) if type(a) is Decimal and abs(a) < 10**6 and 2 * a % 1 == 0 else a


def plus(a: Number, b: Number) -> Number:
    if type(a) is int and type(b) is int:
        return a + b
    if type(a) is not Decimal and type(b) is not Decimal:
        return tidy(a + b)
    a = as_decimal(a)
    total = a + as_decimal(b)
    return 0 if a and total.adjusted() < a.adjusted() - _NOISE_DIGITS else tidy(total)


def times(a: Number, b: Number) -> Number:
    if type(a) is int:
        if type(b) is int:
            return a * b
        return b if a == 1 else tidy(a * b)
    return tidy(a * b if type(b) is int or type(a) is type(b) else as_decimal(a) * as_decimal(b))


def over(a: Number, b: Number) -> Number:
    return tidy(as_decimal(a) / as_decimal(b) if type(a) is Decimal or type(b) is Decimal else Fraction(a, b))


def raised(a: Number, exponent: Number) -> Number:
    """For a whole exponent, or for a positive base when either number is a float."""
    if exponent == 1 or a == 1:
        return a
    if a == 0 and exponent < 0:
        raise ZeroDivisionError
    if type(a) is Decimal or type(exponent) is not int:
        if type(exponent) is Fraction and exponent.denominator == 2:
            return tidy(as_decimal(a).sqrt() ** exponent.numerator)
        return tidy(as_decimal(a) ** as_decimal(exponent))
    if (bits(a) - 2) * abs(exponent) > MOST_BITS:
        raise TooLarge
    return a**exponent if exponent > 0 else tidy(Fraction(a) ** exponent)


def bits(a: Number) -> int:
    return a.numerator.bit_length() + a.denominator.bit_length()


def content(values: Iterable[Number]) -> Number:
    """The positive number whose removal leaves coprime integers."""
    exact = list(values)
    return over(math.gcd(*(a.numerator for a in exact)), math.lcm(*(a.denominator for a in exact)))


def number_cost(a: Number, long_float: float = 0.0) -> float:
    """One node, and a little for digits and sign. Long integers cost more, so that 900*log(7) stays as it is."""
    if type(a) is Decimal:
        return 1000.0 if not -300 < a.adjusted() < 300 else 1.3 + (long_float and _SHORT.plus(a) != a) * long_float
    length = a.bit_length() if type(a) is int else bits(a) + 2
    return 1 + 0.01 * (a < 0) + (0.02 * length if length < 12 else 0.12 * length - 1.2)


@lru_cache(maxsize=1024)
def small_factors(n: int) -> dict[int, int]:
    """The prime factors below 1000, and whatever is left as one perfect power."""
    found: dict[int, int] = {}
    for prime in sp.sieve.primerange(1000):
        if n % prime == 0:
            found[prime] = int(sp.multiplicity(prime, n))
            n //= prime ** found[prime]
        if n == 1:
            return found
    base, exponent = (n.bit_length() < 500 and sp.perfect_power(n)) or (n, 1)
    return found | {int(base): int(exponent)}


def prime_powers(value: Number) -> dict[int, int]:
    return small_factors(value.numerator) | {p: -n for p, n in small_factors(value.denominator).items()}


def without_rounding_noise(a: Decimal) -> Decimal:
    """0.1*3 is 0.30000000000000004 in doubles. It is taken for 0.3, so that it can cancel."""
    short = _SHORT.plus(a)
    return short if abs(short - a) <= abs(a) * _DOUBLE_NOISE else a
