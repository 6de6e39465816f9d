"""Functions that are defined by integrals: exponential, error, Fresnel, elliptic, incomplete gamma and beta."""

from fractions import Fraction
from math import factorial, pi, prod

import sympy as sp
from sympy.codegen.cfunctions import log1p

from ufosym.functions.steps import (
    Let,
    Pair,
    cases,
    expm1_ratio,
    gaussian_rule,
    loggamma_ratio,
    nearest_whole,
    polynomial,
    recurred,
)

# Where each method ends, with the count of terms that gives 16 digits there.
_ERFI_SERIES_END, _ERFI_TERMS, _ERFI_FAR_TERMS = 6.25, 116, 38
_FRESNEL_SERIES_END, _FRESNEL_TERMS, _FRESNEL_STEP = 1.6, 17, 0.234375
_FRACTION_TERMS = 100  # For the incomplete gamma function from 1 on, and for the incomplete beta function.
_LARGEST_BETA_PARAMETER = 10_000  # Of the smaller one.
_MOST_GAMMA_STEPS = 15  # For a lower parameter, the continued fraction converges at any argument.
_MEANS = 13  # Enough for the arithmetic-geometric mean of 1 and 1e150.
_NEWTON_STEPS = 3


def lower_gamma(let: Let, a: sp.Expr, u: sp.Expr) -> sp.Expr:
    """The power series up to u = a + 4, and beyond it the continued fraction of the upper function."""
    series = sp.S.One
    for k in range(140, 0, -1):
        series = let(1 + series * u / (a + k))
    root = let(u ** (a / 2) * sp.exp(-u / 2))
    return cases(
        (sp.nan, u < 0),
        (let(root * series / a) * root, (u < a + 4) | (u < 4)),
        (sp.gamma(a) - let(root * _gamma_fraction(let, a, u, 60)) * root, u < 1000),
        (sp.gamma(a), True),
    )


def _gamma_fraction(let: Let, a: sp.Expr, u: sp.Expr, terms: int) -> sp.Expr:
    """uppergamma(a, u)*exp(u)/u**a, by Legendre's continued fraction."""
    gap, fraction = let(u - a), sp.S.Zero
    for k in range(terms, 0, -1):
        fraction = let(k * let(a - k) / (gap + (2 * k + 1) + fraction))
    return let(1 / (gap + 1 + fraction))


def _scaled_upper_gamma(let: Let, a: sp.Expr, u: sp.Expr) -> sp.Expr:
    """uppergamma(a, u)*exp(u)/u**a, for a < 1/2 or u >= max(a, 1).

    Below u = 1 it is the series at the fractional part of a, with the poles at 0 cancelled, and then the recurrence.
    """

    def by_series() -> sp.Expr:
        whole, mu = nearest_whole(let, a)
        series = u * polynomial(u, [let(sp.Rational((-1) ** k, factorial(k)) / (mu + k)) for k in range(1, 20)])
        poles = expm1_ratio(let, mu, loggamma_ratio(let, mu)) - expm1_ratio(let, mu, let(sp.log(u)))
        start = sp.S.Zero, let(let(let(poles) * u**-mu - series) * sp.exp(u))
        return recurred(let, -whole, start, lambda k, _, last: let(1 - u * last) / (k + 1 - mu), _MOST_GAMMA_STEPS)[1]

    is_near = (a < sp.S.Half) & (a > -_MOST_GAMMA_STEPS) & (u < 1)
    return let(cases((by_series, is_near), (_gamma_fraction(let, a, u, _FRACTION_TERMS), True)))


def _less_lower(let: Let, a: sp.Expr, u: sp.Expr) -> sp.Expr:
    """uppergamma(a, u), where it is at least a seventh of gamma(a)."""
    return let(sp.gamma(a) - sp.lowergamma(a, u, evaluate=False))


def upper_gamma(let: Let, a: sp.Expr, u: sp.Expr) -> sp.Expr:
    """u**a*exp(-u) goes in as four factors, so that it overflows no sooner than the result."""
    root = let(let(u ** (a / 4) * sp.exp(-u / 4)) ** 2)
    return cases(
        (sp.nan, u < 0),
        (lambda: sp.gamma(a), sp.Eq(u, 0) & (a > 0)),
        (sp.oo, sp.Eq(u, 0)),
        (lambda: _less_lower(let, a, u), (a >= sp.S.Half) & ((u < a) | (u < 1))),
        (sp.S.Zero, (u > 1e300) | (let(a * sp.log(u) - u) < -800)),
        (let(root * _scaled_upper_gamma(let, a, u)) * root, True),
    )


def exponential_integral(let: Let, order: sp.Expr, u: sp.Expr) -> sp.Expr:
    a = let(1 - order)
    root = let(u ** (-a / 2))
    return cases(
        (sp.nan, u < 0),
        (lambda: -1 / a, sp.Eq(u, 0) & (a < 0)),
        (sp.oo, sp.Eq(u, 0)),
        (lambda: let(_less_lower(let, a, u) * root) * root, (a >= sp.S.Half) & ((u < a) | (u < 1))),
        (sp.exp(-u) * _scaled_upper_gamma(let, a, u), True),
    )


def ei(let: Let, u: sp.Expr) -> sp.Expr:
    right = sp.Shi(u, evaluate=False) + sp.Chi(u, evaluate=False)
    return cases((-sp.expint(1, let(-u), evaluate=False), u <= 0), (right, True))


def logarithmic_integral(let: Let, u: sp.Expr) -> sp.Expr:
    return sp.Ei(let(sp.log(u)), evaluate=False)


def _odd_product(k: int) -> int:
    """(2k - 1)!!"""
    return prod(range(1, 2 * k, 2))


def erfi(let: Let, u: sp.Expr) -> sp.Expr:
    """Far out, exp(u**2) is taken from a head of u whose square is exact, and the rest."""
    scale, head = 32, let(sp.floor(u * 2**16) / 2**16)
    near = polynomial(let(u**2 / scale), [Fraction(scale**k, factorial(k) * (2 * k + 1)) for k in range(_ERFI_TERMS)])
    far = polynomial(let(u**-2), [Fraction(_odd_product(k), 2**k) for k in range(_ERFI_FAR_TERMS)])
    root, rest = let(sp.exp(head**2 / 2)), let(sp.exp(let(u - head) * let(u + head)))
    return cases(
        (2 / sp.sqrt(sp.pi) * u * near, sp.Abs(u) < _ERFI_SERIES_END),
        (let(root * rest * far / (sp.sqrt(sp.pi) * u)) * root, sp.Abs(u) < 30),
        (sp.oo * sp.sign(u), True),
    )


def _inverse_error_function(let: Let, value: sp.Expr, tail: sp.Expr, sign: sp.Expr) -> sp.Expr:
    """The x with erf(x) = value and erfc(|x|) = tail, by Newton's method: in the tails on the logarithm of erfc."""
    half_root = sp.sqrt(sp.pi) / 2
    near = let(half_root * value * polynomial(value**2, [1, pi / 12, 7 * pi**2 / 480]))
    logarithm, shape = let(sp.log(let(tail * (2 - tail)))), 0.147  # Winitzki's guess, within 0.2%.
    middle = let(2 / (pi * shape) + logarithm / 2)
    far = let(sp.sqrt(sp.sqrt(middle**2 - logarithm / shape) - middle))
    for _ in range(_NEWTON_STEPS):
        near = let(near - half_root * let(sp.erf(near) - value) * sp.exp(near**2))
        reached, root = let(sp.erfc(far)), let(sp.exp(far**2 / 2))
        far = let(far + half_root * sp.log(let(reached / tail)) * let(let(reached * root) * root))
    return cases((near, tail > 0.5), (sign * far, tail > 0), (sp.oo * sign, sp.Eq(tail, 0)))


def erfinv(let: Let, u: sp.Expr) -> sp.Expr:
    return _inverse_error_function(let, u, let(1 - sp.Abs(u)), let(sp.sign(u)))


def erfcinv(let: Let, u: sp.Expr) -> sp.Expr:
    return _inverse_error_function(let, let(1 - u), let(sp.Min(u, 2 - u, evaluate=False)), let(sp.sign(1 - u)))


def fresnel(is_sine: bool, let: Let, u: sp.Expr) -> sp.Expr:
    """Far out it is made of the auxiliary functions f and g, which are integrals that do not oscillate."""
    size, angle = let(sp.Abs(u)), let(sp.pi / 2 * u**2)
    powers = range(is_sine, 2 * _FRESNEL_TERMS, 2)
    series = polynomial(let(-(angle**2)), [Fraction(1, factorial(n) * (2 * n + 1)) for n in powers])
    inverse = let(angle**-2)
    parts = [(v**2, weight, let(1 / (1 + v**4 * inverse))) for v, weight in gaussian_rule(_FRESNEL_STEP)]
    f = let(sp.Add(*(weight * part for _, weight, part in parts)))
    g = let(sp.Add(*(weight * square * part for square, weight, part in parts)) / angle)
    # The square of an even number is a whole number of turns.
    even = let(2 * sp.floor(size / 2))
    rest = let(size - even)
    sine, cosine = (wave(let(sp.pi * rest * let(even + rest / 2))) for wave in (sp.sin, sp.cos))
    waves = let(-f * cosine - g * sine if is_sine else f * sine - g * cosine)
    return cases(
        (u * (angle if is_sine else 1) * series, size < _FRESNEL_SERIES_END),
        (sp.sign(u) * (sp.S.Half + 2 / sp.pi ** sp.Rational(3, 2) * waves / size), size < 1e17),
        (sp.sign(u) / 2, True),
    )


def _complete_elliptic(let: Let, m: sp.Expr, p: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Bulirsch's cel(sqrt(1 - m), p**2, 1, b*p), in which every term is positive."""
    a, mean = sp.S.One, sp.S.One
    geometric = product = let(sp.sqrt(let(1 - m)))
    for _ in range(_MEANS):
        ratio = let(product / p)
        a, b, p = let((a + b / p) / 2), let((b + a * ratio) / 2), let((ratio + p) / 2)
        mean, geometric = let((mean + geometric) / 2), let(sp.sqrt(product))
        product = let(geometric * mean)
    return sp.pi / 2 * (a * mean + b) / (mean * (mean + p))


def elliptic_k(let: Let, m: sp.Expr) -> sp.Expr:
    arithmetic, geometric = sp.S.One, let(sp.sqrt(let(1 - m)))
    for _ in range(_MEANS):
        arithmetic, geometric = let((arithmetic + geometric) / 2), let(sp.sqrt(let(arithmetic * geometric)))
    return cases((sp.oo, sp.Eq(m, 1)), (sp.pi / (arithmetic + geometric), True))


def elliptic_e(let: Let, m: sp.Expr) -> sp.Expr:
    return cases((sp.S.One, sp.Eq(m, 1)), (_complete_elliptic(let, m, sp.S.One, let(1 - m)), True))


def elliptic_pi(let: Let, n: sp.Expr, m: sp.Expr) -> sp.Expr:
    root = let(sp.sqrt(let(1 - n)))
    is_infinite = (sp.Eq(m, 1) & (n <= 1)) | (sp.Eq(n, 1) & (m <= 1))
    return cases((sp.oo, is_infinite), (_complete_elliptic(let, m, root, let(1 / root)), True))


def _stirling_rest(let: Let, u: sp.Expr) -> sp.Expr:
    """What Stirling's formula leaves out of loggamma(u)."""
    series = polynomial(let(u**-2), [sp.bernoulli(n) / (n * (n - 1)) for n in range(2, 18, 2)]) / u
    direct = sp.log(let(sp.gamma(u) * sp.exp(u) * u ** (sp.S.Half - u) / sp.sqrt(2 * sp.pi)))
    return let(cases((direct, u < 10), (series, True)))


def _beta_tail(let: Let, a: sp.Expr, b: sp.Expr, x: sp.Expr, front: sp.Expr) -> Pair:
    """The regularised function as 0 plus its lower tail, or 1 plus minus its upper tail.

    The continued fraction and the scaling of the powers are Didonato and Morris's.
    """
    if x.is_number and x * (1 - x) == 0:
        return x, sp.S.Zero
    total, y = let(a + b), let(1 - x)
    is_upper = sp.Gt(x * (total + 2), a + 1, evaluate=False)

    def either(lower: sp.Expr, upper: sp.Expr) -> sp.Expr:
        return let(cases((upper, is_upper), (lower, True)))

    def log_power(power: sp.Expr, base: sp.Expr, excess: sp.Expr) -> sp.Expr:
        is_near = sp.Gt(excess, -power / 2, evaluate=False)
        return power * let(cases((log1p(excess / power), is_near), (sp.log(let(base * total / power)), True)))

    excess = let(x * b - y * a)
    power = let(sp.exp(let(log_power(a, x, excess) + log_power(b, y, -excess))))
    p, q, z, gap = either(a, b), either(b, a), either(x, y), let(1 + either(-excess, excess))
    fraction, rate = sp.S.Zero, let(2 - z)
    for k in range(_FRACTION_TERMS, 0, -1):
        scaled, mixed = let(z / let(p + (2 * k - 1))), let(k * let(q - k))
        below = let(k + mixed * scaled + let(p + k) * let(gap + k * rate) / let(p + (2 * k + 1)) + fraction)
        fraction = let(let(let(p + (k - 1)) * scaled) * let(let(total + (k - 1)) * scaled) * mixed / below)
    tail = let(cases((sp.S.Zero, sp.Eq(z, 0)), (front * power / let(p * gap / (p + 1) + fraction), True)))
    return either(sp.S.Zero, sp.S.One), either(tail, -tail)


def regularised_beta(let: Let, a: sp.Expr, b: sp.Expr, start: sp.Expr, end: sp.Expr) -> sp.Expr:
    total = let(a + b)
    rest = _stirling_rest(let, total) - _stirling_rest(let, a) - _stirling_rest(let, b)
    front = let(sp.sqrt(let(let(a / total) * b / (2 * sp.pi))) * sp.exp(let(rest)))
    (first, first_tail), (last, last_tail) = (_beta_tail(let, a, b, x, front) for x in (start, end))
    is_valid = (a > 0) & (b > 0) & ((a <= _LARGEST_BETA_PARAMETER) | (b <= _LARGEST_BETA_PARAMETER))
    return cases((let(last - first) + let(last_tail - first_tail), is_valid))


def incomplete_beta(let: Let, a: sp.Expr, b: sp.Expr, start: sp.Expr, end: sp.Expr) -> sp.Expr:
    return sp.beta(a, b, evaluate=False) * let(regularised_beta(let, a, b, start, end))
