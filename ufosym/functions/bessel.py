"""Bessel functions of any real order, and the Airy and spherical functions that follow from them.

J, Y and K are found at the order's fractional part, within 1/2 of zero, and carried up by their recurrence.
"""

from collections import defaultdict
from fractions import Fraction
from functools import cache, partial
from math import prod

import sympy as sp

from ufosym.functions.steps import (
    MOST_STEPS,
    Let,
    Pair,
    cases,
    expm1_ratio,
    gaussian_rule,
    is_whole,
    loggamma_ratio,
    nearest_whole,
    parity,
    polynomial,
    recurred,
    sine_of_turns,
    zeta,
)

# Where each method takes over, with the count of terms that gives 16 digits there.
_HANKEL_START, _HANKEL_TERMS, _MILLER_STEPS = 20, 24, 54
_DEBYE_START, _DEBYE_TERMS, _SERIES_TERMS = 40, 12, 62
_INTEGRAL_START, _INTEGRAL_STEP, _SHORT_MILLER_STEPS = 2, 0.296875, 22
_MOST_K_STEPS = 63
_AIRY_SERIES_END, _AIRY_TERMS = 1.5, 10
_LOG_OF_OVERFLOW = 711


def _miller(let: Let, order: sp.Expr, w: sp.Expr, steps: int) -> tuple[list[sp.Expr], sp.Expr]:
    """Miller's backward recurrence: the terms g, and their norm from Neumann's sum.

    J or I of order + k is (x/2)**(order + k)/gamma(order + 1) * g[k]/norm, where w is -x**2/4 for J and x**2/4 for I.
    """
    terms = [sp.S.Zero, sp.S.One]
    for k in range(steps, 0, -1):
        terms.append(let(let(order + k) * terms[-1] + w * terms[-2]))
    terms, weights, ratio = terms[::-1], [], sp.S.One
    for m in range(1, steps // 2 + 1):
        weights.append(let(order + 2 * m) * ratio)
        ratio = let(ratio * let(order + m) / (m + 1))
    return terms, let(terms[0] + _alternating_sum(let, w, weights, terms[2::2]))


def _alternating_sum(let: Let, w: sp.Expr, weights: list[sp.Expr], terms: list[sp.Expr]) -> sp.Expr:
    """The sum of weight * term * (-w)**m, from m = 1."""
    total = sp.S.Zero
    for weight, term in reversed(list(zip(weights, terms))):
        total = let(weight * term - w * total)
    return let(-w * total)


def _by_neumann_series(let: Let, mu: sp.Expr, x: sp.Expr, is_modified: bool) -> Pair:
    """Y or K of the orders mu and mu + 1, as sums over J or I (Goldstein and Thaler)."""
    half = let(x / 2)
    w = let(half**2 if is_modified else -(half**2))
    terms, norm = _miller(let, mu, w, _SHORT_MILLER_STEPS if is_modified else _MILLER_STEPS)
    weights = [let((2 + mu) / (1 - mu))]
    for m in range(2, len(terms) // 2):
        above, below = (mu + 2 * m, 2 * mu + m - 1, mu + m - 1), (m, m - mu, mu + 2 * m - 2)
        weights.append(let(-weights[-1] * prod(map(let, above)) / prod(let(sp.S(factor)) for factor in below)))
    rate = let(loggamma_ratio(let, mu) - sp.log(half))
    power = let(half**mu / let(sp.gamma(1 + mu)))
    # Two parts of the first weight have poles at mu = 0, which cancel here.
    cotangent = -2 / sp.pi * mu * polynomial(mu**2, [zeta(n) for n in range(2, 56, 2)])
    first = let(cotangent + (sp.tan(sp.pi * mu / 2) if is_modified else 0)) - expm1_ratio(let, mu, 2 * rate) / sp.pi
    first, outer = let(let(first) * power), let(2 / sp.pi / power)
    value = let((first * terms[0] + outer * _alternating_sum(let, w, weights, terms[2::2])) / norm)
    if is_modified:  # The next order follows from the Wronskian.
        value = let(-sp.pi / 2 * value)
        return value, let((norm / let(power * x) - half * terms[1] * value) / terms[0])
    slopes = [let((mu - m) * terms[2 * m] - w * terms[2 * m + 1]) for m in range(1, len(weights) + 1)]
    rest = let(_alternating_sum(let, w, weights, slopes) - terms[0] / 2)
    return value, let((first * half * terms[1] + let(outer / half) * rest) / norm)


def _by_hankel_series(let: Let, mu: sp.Expr, x: sp.Expr) -> tuple[Pair, Pair]:
    """J, then Y, of the orders mu and mu + 1. The phase is added by the addition rule, so that x is not rounded."""
    phase, z, size = let(sp.pi * (mu / 2 + sp.Rational(1, 4))), let(-1 / x**2), let(sp.sqrt(2 / sp.pi) / sp.sqrt(x))
    c, s = let(sp.cos(phase)), let(sp.sin(phase))
    cosine, sine = let(size * (sp.cos(x) * c + sp.sin(x) * s)), let(size * (sp.sin(x) * c - sp.cos(x) * s))
    series = []
    for square in (let(mu**2), let((mu + 1) ** 2)):
        terms = [sp.S.One]
        for k in range(1, _HANKEL_TERMS):
            terms.append(let(terms[-1] * let(square - sp.Rational(2 * k - 1, 2) ** 2) / (2 * k)))
        series += [let(polynomial(z, terms[::2])), let(polynomial(z, terms[1::2]) / x)]
    p, q, p1, q1 = series
    first_kind = let(p * cosine - q * sine), let(p1 * sine + q1 * cosine)
    return first_kind, (let(p * sine + q * cosine), let(q1 * sine - p1 * cosine))


def _raised(let: Let, order: sp.Expr, x: sp.Expr, pair: Pair, sign: int = -1, most: int = MOST_STEPS) -> Pair:
    """From the order's fractional part and the next, to the order and the next."""
    (count, mu), inverse = nearest_whole(let, order), let(2 / x)
    return recurred(let, count, pair, lambda k, before, last: let(mu + k + 1) * inverse * last + sign * before, most)


def _cylinder_functions(let: Let, order: sp.Expr, x: sp.Expr) -> Pair:
    """J and Y, for an order from 0 on."""
    mu, size = nearest_whole(let, order)[1], let(sp.Abs(x))
    is_near, (far_j, far_y) = size < _HANKEL_START, _by_hankel_series(let, mu, size)
    near_y = _by_neumann_series(let, mu, size, is_modified=False)
    first, second = (let(cases((near, is_near), (far, True))) for near, far in zip(near_y, far_y))
    y, next_y = _raised(let, order, size, (first, second))
    terms, norm = _miller(let, order, let(-(x**2) / 4), _MILLER_STEPS)
    # Upwards J is stable only below x. Beyond, the Wronskian gives it from Y and Miller's ratio.
    far = cases(
        (lambda: _raised(let, order, size, far_j)[0], (order <= _HANKEL_START) | (order <= size)),
        (2 / (sp.pi * size) / (size * terms[1] / (2 * terms[0]) * y - next_y), True),
    )
    near = let(let(x / 2) ** order / let(sp.gamma(order + 1))) * let(terms[0] / norm)
    j = cases((near, is_near), (let(far) * _reflection(order, x), True))
    overflows = (order > 1) & (let(let(sp.loggamma(order + 1)) + order * sp.log(2 / x)) > _LOG_OF_OVERFLOW + 5)
    return let(j), let(cases((-sp.oo, sp.Eq(x, 0) | overflows), (y, x > 0)))


def _reflection(order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """J or I at x over that at |x|. Only a whole order has a real value left of zero."""
    return cases((sp.S.One, x >= 0), (parity(order), is_whole(order)))


def _size(let: Let, order: sp.Expr) -> sp.Expr:
    """Unlike Abs, it has the slope 1 at zero."""
    return let(cases((-order, order < 0), (order, True)))


def _sine_times(let: Let, order: sp.Expr, x: sp.Expr, second_kind: sp.Expr) -> sp.Expr:
    """sin(pi*order) times Y or K. At a whole order that is zero, even where those have no value."""
    is_lost = is_whole(order) & ((x <= 0) | (sp.Abs(second_kind) > 1e308))
    return sine_of_turns(let, order) * let(cases((sp.S.Zero, is_lost), (second_kind, True)))


def bessel_j(let: Let, order: sp.Expr, x: sp.Expr) -> sp.Expr:
    size = _size(let, order)
    j, y = _cylinder_functions(let, size, x)
    reflected = sine_of_turns(let, size + sp.S.Half) * j - _sine_times(let, size, x, y)
    return cases((sp.nan, size > MOST_STEPS), (reflected, order < 0), (j, True))


def bessel_y(let: Let, order: sp.Expr, x: sp.Expr) -> sp.Expr:
    size = _size(let, order)
    j, y = _cylinder_functions(let, size, x)
    reflected = sine_of_turns(let, size) * j + sine_of_turns(let, size + sp.S.Half) * y
    return cases((sp.nan, size > MOST_STEPS), (reflected, order < 0), (y, True))


@cache
def _debye_polynomials() -> list[list[Fraction]]:
    """For each u_k(p), the coefficients of u_k(p)/p**k in powers of p**2."""
    rows = [[Fraction(1)]]
    for k in range(_DEBYE_TERMS - 1):
        row = defaultdict[int, Fraction](Fraction)
        for place, coefficient in enumerate(rows[-1]):
            power = k + 2 * place
            row[place] += coefficient * (Fraction(power, 2) + Fraction(1, 8 * (power + 1)))
            row[place + 1] -= coefficient * (Fraction(power, 2) + Fraction(5, 8 * (power + 3)))
        rows.append(list(row.values()))
    return rows


def _by_debye_series(let: Let, order: sp.Expr, x: sp.Expr, radius: sp.Expr, sign: int) -> sp.Expr:
    """I for the sign 1, and K/pi for -1. The exponential is split so that x is not rounded, and nothing overflows."""
    square, head = let(let(order / radius) ** 2), let(sp.Min(x, 1400, evaluate=False))
    series = polynomial(let(sign / radius), [let(polynomial(square, row)) for row in _debye_polynomials()])
    rest = let(let(x - head) + order * (let(order / (radius + x)) - sp.asinh(order / x)))
    root = let(let(sp.exp(sign * head / 2)) * let(sp.exp(sign * rest / 2)))
    return let(root * series / sp.sqrt(let(2 * sp.pi * radius))) * root


def _by_integral(let: Let, mu: sp.Expr, x: sp.Expr) -> Pair:
    """exp(x)*K of orders mu and mu + 1: the integral of exp(-v**2)*cosh(order*t) dt, with x*cosh(t) = x + v**2."""
    inverse, scale = let(1 / x), let(1 / sp.sqrt(let(2 * x)))
    first, second = [], []
    for node, weight in gaussian_rule(_INTEGRAL_STEP):
        sinh, cosh = let(node * scale), let(sp.sqrt(1 + node**2 / 2 * inverse))  # Of t/2.
        growth = let(let(sinh + cosh) ** (2 * mu))
        even, odd = let((growth + 1 / growth) / cosh), let(growth - 1 / growth)
        first.append(weight * even)
        second.append(weight * let(even * let(1 + node**2 * inverse) + 2 * odd * sinh))
    return let(scale * sp.Add(*first)), let(scale * sp.Add(*second))


def bessel_k(let: Let, order: sp.Expr, x: sp.Expr) -> sp.Expr:
    size, is_near = _size(let, order), x < _INTEGRAL_START

    def by_recurrence() -> sp.Expr:
        mu = nearest_whole(let, size)[1]
        pairs = zip(_by_neumann_series(let, mu, x, is_modified=True), _by_integral(let, mu, x))
        first, second = (let(cases((near, is_near), (far, True))) for near, far in pairs)
        value = _raised(let, size, x, (first, second), 1, _MOST_K_STEPS)[0]
        root = let(sp.exp(-x / 2))
        return cases((value, is_near), (let(value * root) * root, True))

    def by_series() -> sp.Expr:
        return sp.pi * _by_debye_series(let, size, x, let(sp.sqrt(size**2 + x**2)), -1)

    return cases((sp.nan, x < 0), (sp.oo, sp.Eq(x, 0)), (by_series, size > _MOST_K_STEPS), (by_recurrence, True))


def bessel_i(let: Let, order: sp.Expr, x: sp.Expr) -> sp.Expr:
    size, distance = _size(let, order), let(sp.Abs(x))
    radius, z, series = let(sp.sqrt(size**2 + x**2)), let(x**2 / 4), sp.S.One
    for k in range(_SERIES_TERMS, 0, -1):
        series = let(1 + series * let(z * let(1 / (k * let(size + k)))))
    is_near = (size < _DEBYE_START) & (radius < _DEBYE_START)
    value = cases(
        (let(x / 2) ** size / let(sp.gamma(size + 1)) * series, is_near),
        (sp.oo * let(_reflection(size, x)), (distance > 1400) & (distance > 2 * size)),
        (_by_debye_series(let, size, distance, radius, 1) * _reflection(size, x), True),
    )
    value = let(value)
    second_kind = let(sp.besselk(size, x, evaluate=False))
    return cases((value + 2 / sp.pi * _sine_times(let, size, x, second_kind), order < 0), (value, True))


def spherical(kind: type, let: Let, order: sp.Expr, x: sp.Expr) -> sp.Expr:
    """jn or yn, from J or Y."""
    size, is_first_kind = let(sp.Abs(x)), kind is sp.besselj
    value = sp.sqrt(sp.pi / 2) / sp.sqrt(size) * let(kind(let(order + sp.S.Half), size, evaluate=False))
    value = let(value) * _reflection(order if is_first_kind else order + 1, x)
    leading = x**order * let(sp.sqrt(sp.pi) / 2 ** (order + 1) / sp.gamma(order + sp.Rational(3, 2)))
    return cases((leading, is_first_kind & (order >= 0) & (size < 1e-20)), (value, True))


def _airy_series(x: sp.Expr, is_second: bool, is_slope: bool) -> sp.Expr:
    third = sp.Rational(1, 3)
    starts = (3 ** (-2 * third) / sp.gamma(2 * third), (1 if is_second else -1) * 3**-third / sp.gamma(third))
    coefficients = [*((start * (sp.sqrt(3) if is_second else 1)).evalf(30) for start in starts), 0]
    for power in range(3, 3 * _AIRY_TERMS):
        coefficients.append(coefficients[power - 3] / (power * (power - 1)))
    coefficients = [power * c for power, c in enumerate(coefficients)][1:] if is_slope else coefficients
    return sp.Add(*(x**k * polynomial(x**3, coefficients[k::3]) for k in range(3)))


def airy(is_second: bool, is_slope: bool, let: Let, x: sp.Expr) -> sp.Expr:
    """Ai or Bi, or its slope: by its series near zero, and else from the Bessel functions of order 1/3 or 2/3."""
    size, order, root = let(sp.Abs(x)), sp.Rational(2 if is_slope else 1, 3), sp.sqrt(3)
    argument, outer = let(2 * size * sp.sqrt(size) / 3), size if is_slope else sp.sqrt(size)
    j, y, i, k = (kind(order, argument, evaluate=False) for kind in (sp.besselj, sp.bessely, sp.besseli, sp.besselk))
    sign = -1 if is_slope else 1
    left = (-sign * j / root - y) / 2 if is_second else (j - sign * y / root) / 2
    right = 2 * i / root + k / sp.pi if is_second else sign * k / (sp.pi * root)
    near = partial(_airy_series, x, is_second, is_slope)
    return cases((near, size < _AIRY_SERIES_END), (outer * left, x < 0), (outer * right, True))
