"""Functions that libm lacks, written once as sympy expressions for the kernels, C and Fortran alike."""

from fractions import Fraction
from functools import cache
from math import factorial

import sympy as sp

from ufosym.functions.steps import Let, is_whole, parity, polynomial, sine_of_turns

_TRIGONOMETRIC_SERIES_END = 4
_HYPERBOLIC_SERIES_END = 40
_INVERSE_E = (0.36787944117144233, -1.2428753672788363e-17)


def _integral_series(u: sp.Expr, first_power: int, sign: int, terms: int) -> sp.Expr:
    """The sum of sign**k * u**n / (n * n!) over n = first_power + 2k."""
    powers = range(first_power, first_power + 2 * terms, 2)
    coefficients = [Fraction(sign**k, n * factorial(n)) for k, n in enumerate(powers)]
    return u**first_power * polynomial(u**2, coefficients)


@cache
def _laguerre_rule() -> list[tuple[float, float]]:
    from mpmath import MPContext

    mp = MPContext()  # The module's own precision is global, and the user's.
    mp.dps = 20
    nodes, weights = mp.gauss_quadrature(48, "laguerre")
    return [(float(node), float(weight)) for node, weight in zip(nodes, weights) if weight > 1e-18]


def _auxiliary_functions(u: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The f and g of Si and Ci: integrals of exp(-t) * (u or t) / (u**2 + t**2), by Gauss-Laguerre."""
    parts = [(t, weight, 1 / (1 + sp.Float(t * t, 17) / u**2)) for t, weight in _laguerre_rule()]
    f = sp.Add(*(sp.Float(weight, 17) * part for _, weight, part in parts))
    g = sp.Add(*(sp.Float(weight * t, 17) * part for t, weight, part in parts))
    return f / u, g / u**2


def sine_integral(u: sp.Expr) -> sp.Expr:
    f, g = _auxiliary_functions(u)
    near = _integral_series(u, 1, -1, 17)
    far = sp.sign(u) * sp.pi / 2 - f * sp.cos(u) - g * sp.sin(u)
    limit = sp.sign(u) * sp.pi / 2
    return sp.Piecewise((near, sp.Abs(u) <= _TRIGONOMETRIC_SERIES_END), (far, sp.Abs(u) < 1e18), (limit, True))


def cosine_integral(u: sp.Expr) -> sp.Expr:
    f, g = _auxiliary_functions(u)
    near = sp.EulerGamma + sp.log(u) - _integral_series(u, 2, -1, 17)
    return sp.Piecewise((near, u <= _TRIGONOMETRIC_SERIES_END), (f * sp.sin(u) - g * sp.cos(u), True))


def _growing_tail(u: sp.Expr) -> sp.Expr:
    """Ei(|u|)/2 with the sign of u. The exponential is split so that it overflows no sooner than the result."""
    root = sp.exp(sp.Abs(u) / 2)
    series = polynomial(1 / sp.Abs(u), [factorial(k) for k in range(_HYPERBOLIC_SERIES_END)])
    return sp.Mul(root, sp.Mul(root, series / (2 * u), evaluate=False), evaluate=False)


def hyperbolic_sine_integral(u: sp.Expr) -> sp.Expr:
    near = _integral_series(u, 1, 1, 56)
    return sp.Piecewise((near, sp.Abs(u) <= _HYPERBOLIC_SERIES_END), (_growing_tail(u), True))


def hyperbolic_cosine_integral(u: sp.Expr) -> sp.Expr:
    near = sp.EulerGamma + sp.log(u) + _integral_series(u, 2, 1, 56)
    return sp.Piecewise((near, u <= _HYPERBOLIC_SERIES_END), (_growing_tail(u), True))


def double_factorial(u: sp.Expr) -> sp.Expr:
    """The smooth extension of n!! to the reals."""
    return 2 ** (u / 2) * (2 / sp.pi) ** ((1 - sp.cos(sp.pi * u)) / 4) * sp.gamma(u / 2 + 1)


def _rounded_if(let: Let, value: sp.Expr, condition: sp.Basic) -> sp.Expr:
    """The nearest whole number, with the slope of `value`: the correction is made of floors, which have none."""
    value = let(value)
    correction = let(sp.floor(value + sp.S.Half) - sp.floor(value * 2**60) / 2**60)
    return sp.Piecewise((value + correction, condition & (sp.Abs(value) < 2**52)), (value, True))


def whole_double_factorial(let: Let, u: sp.Expr) -> sp.Expr:
    return _rounded_if(let, double_factorial(u), is_whole(u) & (u > 0))


def _leg(let: Let, u: sp.Expr) -> sp.Expr:
    """sqrt(u**2 - 1), with no cancellation near 1 and no overflow."""
    return let(sp.sqrt(sp.Abs(u) - 1) * sp.sqrt(sp.Abs(u) + 1))


def inverse_secant(let: Let, u: sp.Expr) -> sp.Expr:
    angle = let(sp.atan(_leg(let, u)))
    return sp.Piecewise((sp.pi - angle, u < 0), (angle, True))


def inverse_cosecant(let: Let, u: sp.Expr) -> sp.Expr:
    return sp.sign(u) * sp.atan(1 / _leg(let, u))


def inverse_hyperbolic_cotangent(let: Let, u: sp.Expr) -> sp.Expr:
    return sp.sign(u) * sp.asinh(1 / _leg(let, u))


def inverse_hyperbolic_secant(let: Let, u: sp.Expr) -> sp.Expr:
    return sp.Piecewise((sp.asinh(sp.sqrt((1 - u) * (1 + u)) / u), u >= 0))


def digamma(let: Let, u: sp.Expr) -> sp.Expr:
    """Reflected to the right of 1/2, then shifted to where the asymptotic series is exact."""
    v = let(sp.Piecewise((1 - u, u < sp.S.Half), (u, True)))
    far = let(v + 12)
    z = let(far**-2)
    series = z * polynomial(z, [sp.bernoulli(n) / n for n in range(2, 16, 2)])
    value = let(sp.log(far) - 1 / (2 * far) - series - sp.Add(*(1 / (v + k) for k in range(12))))
    return sp.Piecewise(
        (value - sp.pi / sp.tan(sp.pi * let(u - sp.floor(u + sp.S.Half))), u < sp.S.Half), (value, True)
    )


def _stirling_rest(u: sp.Expr) -> sp.Expr:
    """What Stirling's formula leaves out of loggamma(u), for u above 50."""
    return polynomial(u**-2, [1 / 12, -1 / 360, 1 / 1260, -1 / 1680]) / u


def _in_order(let: Let, a: sp.Expr, b: sp.Expr) -> tuple[sp.Symbol, sp.Symbol]:
    return let(sp.Min(a, b, evaluate=False)), let(sp.Max(a, b, evaluate=False))


def beta(let: Let, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """gamma(p) is reflected where it would underflow, and where its pole cancels that of gamma(p + q)."""
    (p, q), total = _in_order(let, a, b), let(a + b)
    poles_cancel = is_whole(p) & is_whole(q) & (q > 0) & (total <= 0)
    is_far = sp.Ne(sp.floor(p), p, evaluate=False) & (p < -50)
    first = sp.Piecewise((total, is_far & (total > 0)), (q, True))
    second = sp.Piecewise((1 - p, is_far & (total > 0)), (1 - total, poles_cancel | is_far), (p, True))
    core, sine = let(_plain_beta(let, let(first), let(second))), sine_of_turns(let, p)
    return sp.Piecewise(
        (parity(q) * core, poles_cancel),
        (sp.pi / (sine * q * core), is_far & (total > 0)),
        (sine_of_turns(let, p, let(-q)) / sine * core, is_far),
        (core, True),
    )


def _plain_beta(let: Let, a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Large arguments take Stirling's formula with its big terms cancelled by hand, so that nothing overflows."""
    (p, q), total = _in_order(let, a, b), let(a + b)
    shared = let(_stirling_rest(q) - _stirling_rest(total) - (2 * q - 1) * sp.atanh(p / (2 * q + p)))
    root = let(total ** (-p / 2))
    return sp.Piecewise(
        (sp.Mul(0, let(sp.gamma(p) * sp.gamma(q)), evaluate=False), is_whole(total) & (total <= 0)),
        (sp.gamma(p) * let(sp.gamma(q) / sp.gamma(total)), (q < 85) | (total < 50)),
        (let(let(sp.gamma(p) * root) * sp.exp(shared + p)) * root, p < 85),
        (sp.sqrt(2 * sp.pi) / sp.sqrt(p) * sp.exp(shared + _stirling_rest(p) + p * sp.log(p / total)), True),
    )


def binomial(let: Let, n: sp.Expr, k: sp.Expr) -> sp.Expr:
    """Each gamma function left of zero is reflected, which leaves one beta function of positive arguments."""
    rest = let(n - k)
    low, high = _in_order(let, k, rest)
    first = sp.Piecewise((low + 1, low > -1), (n + 1, n > -1), (-n, high > -1), (-high, True))
    second = sp.Piecewise((high + 1, low > -1), (-low, n > -1), (high + 1, high > -1), (-low, True))
    core = let(sp.beta(let(first), let(second)))
    sine_k, sine_rest, sine_n = sine_of_turns(let, k), sine_of_turns(let, n, k), sine_of_turns(let, n)
    sine_low = let(sp.Piecewise((sine_k, k < rest), (sine_rest, True)))
    sine_high = let(sp.Piecewise((sine_rest, k < rest), (sine_k, True)))
    ratio = let(sp.Piecewise((parity(high), is_whole(high) & is_whole(n)), (sine_low / sine_n, True)))
    value = sp.Piecewise(
        (1 / ((n + 1) * core), low > -1),
        (-sine_low * core / sp.pi, n > -1),
        (0, is_whole(k) & is_whole(n) & (k < 0)),
        (-ratio / (low * core), high > -1),
        (-ratio * sine_high * core / sp.pi, True),
    )
    return _rounded_if(let, value, is_whole(n) & is_whole(k))


def _branch_point_series(terms: int) -> list[Fraction]:
    """The coefficients of W in powers of sqrt(2*(e*u + 1))."""
    mu, alpha = [Fraction(-1), Fraction(1)], [Fraction(2), Fraction(-1)]
    for k in range(2, terms):
        alpha.append(sum((mu[j] * mu[k + 1 - j] for j in range(2, k)), Fraction()))
        mu.append(Fraction(k - 1, k + 1) * (mu[k - 2] / 2 + alpha[k - 2] / 4) - alpha[k] / 2 - mu[k - 1] / (k + 1))
    return mu


def lambert_w(let: Let, u: sp.Expr, branch: sp.Expr | None = None) -> sp.Expr:
    """A series near the branch point; elsewhere four of Halley's steps from a guess by logarithms."""
    p = let(sp.sqrt(let(2 * sp.E * let(let(u + _INVERSE_E[0]) + _INVERSE_E[1]))))
    logarithm = let(sp.log(1 + u))
    guess = logarithm * (1 - sp.log(1 + logarithm) / (2 + logarithm))
    if branch is not None:
        once = let(sp.log(-u))
        lower_guess = once - sp.log(-once) * (1 - 1 / once)
        guess = sp.Piecewise((guess, sp.Eq(branch, 0)), (lower_guess, sp.Eq(branch, -1)))
        p = let(sp.Piecewise((p, sp.Eq(branch, 0)), (-p, sp.Eq(branch, -1))))
    series = let(polynomial(p, _branch_point_series(24)))
    w = let(sp.Piecewise((series, u < -0.25), (let(guess), True)))
    for _ in range(4):
        miss = let(w - u * sp.exp(-w))
        w = let(w - miss / (w + 1 - (w + 2) * miss / (2 * w + 2)))
    return sp.Piecewise((series, u < -0.355), (w, True))
