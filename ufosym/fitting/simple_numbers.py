"""Simple numbers near a fitted value, each with the nats that it takes to write down."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import sympy as sp

from ufosym.core.trees import as_float

_DENOMINATORS = np.arange(1.0, 65.0)
_FURTHEST = 10  # In standard errors. A number further off costs more in misfit than any digits save.
_ROOT_PI = sp.sqrt(sp.pi)
# Each irrational unit, its value, and its cost.
_UNITS = [
    (unit, float(unit), cost)
    for base, cost in ((sp.pi, 3.0), (sp.pi**2, 6.0), (_ROOT_PI, 7.0), (sp.sqrt(2 * sp.pi), 7.0), (sp.pi**3, 7.0))
    for unit in (base, 1 / base)
] + [(sp.sqrt(n), math.sqrt(n), 5.0 + math.log(n)) for n in (2, 3, 5)]


def _fraction_cost(fraction: Fraction) -> float:
    return 1.5 * math.log(abs(fraction.numerator)) + (1.0 + 2.0 * math.log(fraction.denominator)) * (fraction % 1 != 0)


def _reads_better_as_decimal(fraction: Fraction) -> bool:
    """0.85, 0.6 and 12.5 do; 1/3 and 3/2 do not."""
    numerator, denominator = abs(fraction.numerator), fraction.denominator
    return denominator > 1 and 10**6 % denominator == 0 and (numerator > 7 or denominator % 5 == 0)


def _options(
    value: float, precision: float, is_offset: bool
) -> Iterator[tuple[float, float, tuple[Fraction, sp.Expr] | None]]:
    """(number, cost, its exact form if it is not a decimal)."""
    yield 0.0, -1.0, (Fraction(0), sp.S.One)
    precise = precision < 1e-6
    if precision > 0.03:  # Some simple number lies within any wide error bar, and it would mean nothing.
        if not is_offset:  # A factor or an exponent of 1 at least shortens the formula.
            yield math.copysign(1.0, value), 1.0, (Fraction(1 if value > 0 else -1), sp.S.One)
    elif 1e-3 < abs(value) < 1e4:
        for unit, size, cost in [(sp.S.One, 1.0, 0.0), *_UNITS[: None if precise else 2 * (precision < 3e-3)]]:
            multiples = value / size * _DENOMINATORS
            misses = np.abs(multiples - np.rint(multiples)) / np.abs(multiples)
            if misses.min() > _FURTHEST * precision:
                continue
            for largest in (1, 2, 4, 64) if not cost or precise else (1, 4):
                nearest = int(misses[:largest].argmin())
                fraction = Fraction(round(multiples.item(nearest)), nearest + 1)
                familiar = 2**6 * 3**3 * 5 * 7 % fraction.denominator == 0 and abs(fraction.numerator) < 100
                if fraction and (familiar or fraction % 1 == 0) and (cost or not _reads_better_as_decimal(fraction)):
                    yield float(fraction) * size, cost + _fraction_cost(fraction), (fraction, unit)
    for digits in range(1, 13) if precise else ():
        yield float(f"{value:.{digits - 1}e}"), 4.0 + digits * math.log(10), None


def simplest_near(value: float, deviation: float, is_offset: bool = False) -> tuple[float, sp.Expr] | None:
    """(nats saved, number) for the number that best replaces `value`, whose standard error is `deviation`.

    A free constant costs its significant digits. A simple one costs its own length, and the misfit that it brings.

    >>> simplest_near(0.07957747154594767, 1e-16)[1], simplest_near(2.003, 0.004)[1], simplest_near(2.31, 0.004)
    (1/(4*pi), 2, None)
    """
    if not math.isfinite(value):
        return None
    deviation = max(deviation, 4e-16 * abs(value), 1e-300)
    free_cost = 1.5 + math.log1p(abs(value) / deviation)
    best, chosen = 0.0, None
    for number, cost, form in _options(value, deviation / (abs(value) or deviation), is_offset):
        misfit = min(abs(value - number) / deviation, 1e6) ** 2 / 2
        if free_cost - cost - misfit > best:
            best, chosen = free_cost - cost - misfit, (number, form)
    if chosen is None:
        return None
    number, form = chosen
    if form is None:
        return best, sp.Integer(int(number)) if number.is_integer() and abs(number) < 1e6 else as_float(number)
    return best, sp.Rational(form[0].numerator, form[0].denominator) * form[1]
