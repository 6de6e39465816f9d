"""The few functions that every back end computes itself, and how all the others reduce to them."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import sympy as sp
from sympy.codegen.cfunctions import expm1, hypot, log1p

from ufosym.functions import bessel, integrals, orthogonal, special

_DIGITS = 30  # Of the constants within an algorithm.

# Each sympy function, and the name of the kernel operation that computes it.
PRIMITIVES: dict[type, str] = {
    sp.exp: "exp",
    sp.log: "log",
    expm1: "expm1",
    log1p: "log1p",
    hypot: "hypot",
    sp.sin: "sin",
    sp.cos: "cos",
    sp.tan: "tan",
    sp.asin: "asin",
    sp.acos: "acos",
    sp.atan: "atan",
    sp.atan2: "atan2",
    sp.sinh: "sinh",
    sp.cosh: "cosh",
    sp.tanh: "tanh",
    sp.asinh: "asinh",
    sp.acosh: "acosh",
    sp.atanh: "atanh",
    sp.Abs: "abs",
    sp.sign: "sign",
    sp.floor: "floor",
    sp.Mod: "mod",
    sp.Min: "min",
    sp.Max: "max",
    sp.erf: "erf",
    sp.erfc: "erfc",
    sp.gamma: "gamma",
    sp.loggamma: "loggamma",
}

REDUCTIONS: dict[type, Callable[..., sp.Expr]] = {
    expm1: lambda u: sp.exp(u) - 1,
    log1p: lambda u: sp.log(1 + u),
    hypot: lambda u, v: sp.sqrt(u**2 + v**2),
    sp.cot: lambda u: 1 / sp.tan(u),
    sp.sec: lambda u: 1 / sp.cos(u),
    sp.csc: lambda u: 1 / sp.sin(u),
    sp.coth: lambda u: 1 / sp.tanh(u),
    sp.sech: lambda u: 1 / sp.cosh(u),
    sp.csch: lambda u: 1 / sp.sinh(u),
    sp.acot: lambda u: sp.Piecewise((sp.pi / 2, sp.Eq(u, 0)), (sp.atan(1 / u), True)),
    sp.asec: lambda u: sp.acos(1 / u),
    sp.acsc: lambda u: sp.asin(1 / u),
    sp.acoth: lambda u: sp.atanh(1 / u),
    sp.asech: lambda u: sp.acosh(1 / u),
    sp.acsch: lambda u: sp.asinh(1 / u),
    sp.sinc: lambda u: sp.Piecewise((1, sp.Eq(u, 0)), (sp.sin(u) / u, True)),
    sp.ceiling: lambda u: -sp.floor(-u),
    sp.frac: lambda u: u - sp.floor(u),
    sp.Heaviside: lambda u, at_zero: sp.Piecewise((0, u < 0), (1, u > 0), (at_zero, True)),
    sp.factorial: lambda u: sp.gamma(u + 1),
    sp.factorial2: special.double_factorial,
    sp.Si: special.sine_integral,
    sp.Ci: special.cosine_integral,
    sp.Shi: special.hyperbolic_sine_integral,
    sp.Chi: special.hyperbolic_cosine_integral,
    sp.re: lambda u: u,
    sp.im: lambda u: sp.Piecewise((0, sp.Ne(u, 0)), (u, True)),
    sp.conjugate: lambda u: u,
    sp.UnevaluatedExpr: lambda u: u,
    sp.arg: lambda u: sp.Piecewise((sp.pi, u < 0), (0, u > 0)),
    sp.DiracDelta: lambda u, order=0: sp.Piecewise((0, sp.Ne(u, 0))),
}

# Computations in several steps, for functions that have no reduction, or one that loses digits.
ALGORITHMS: dict[type, Callable[..., sp.Expr]] = {
    sp.asec: special.inverse_secant,
    sp.acsc: special.inverse_cosecant,
    sp.acoth: special.inverse_hyperbolic_cotangent,
    sp.asech: special.inverse_hyperbolic_secant,
    sp.factorial2: special.whole_double_factorial,
    sp.digamma: special.digamma,
    sp.beta: special.beta,
    sp.binomial: special.binomial,
    sp.LambertW: special.lambert_w,
    sp.besselj: bessel.bessel_j,
    sp.bessely: bessel.bessel_y,
    sp.besseli: bessel.bessel_i,
    sp.besselk: bessel.bessel_k,
    sp.jn: partial(bessel.spherical, sp.besselj),
    sp.yn: partial(bessel.spherical, sp.bessely),
    sp.airyai: partial(bessel.airy, False, False),
    sp.airybi: partial(bessel.airy, True, False),
    sp.airyaiprime: partial(bessel.airy, False, True),
    sp.airybiprime: partial(bessel.airy, True, True),
    sp.lowergamma: integrals.lower_gamma,
    sp.uppergamma: integrals.upper_gamma,
    sp.expint: integrals.exponential_integral,
    sp.Ei: integrals.ei,
    sp.li: integrals.logarithmic_integral,
    sp.erfi: integrals.erfi,
    sp.erfinv: integrals.erfinv,
    sp.erfcinv: integrals.erfcinv,
    sp.fresnels: partial(integrals.fresnel, True),
    sp.fresnelc: partial(integrals.fresnel, False),
    sp.elliptic_k: integrals.elliptic_k,
    sp.elliptic_e: integrals.elliptic_e,
    sp.elliptic_pi: integrals.elliptic_pi,
    sp.betainc: integrals.incomplete_beta,
    sp.betainc_regularized: integrals.regularised_beta,
    **orthogonal.POLYNOMIALS,
}
COMPLETE_ARITIES = {sp.elliptic_e: 1, sp.elliptic_pi: 2}  # With one more argument, these are incomplete integrals.

# The places of orders, degrees and limits. A number there is built into the steps, which makes them far fewer.
BUILT_IN: dict[type, tuple[int, ...]] = {
    **dict.fromkeys((sp.besselj, sp.bessely, sp.besseli, sp.besselk, sp.jn, sp.yn, sp.uppergamma, sp.expint), (0,)),
    **dict.fromkeys(orthogonal.POLYNOMIALS, (0,)),
    sp.assoc_legendre: (0, 1),
    **dict.fromkeys((sp.betainc, sp.betainc_regularized), (2, 3)),
}
Known = tuple[tuple[int, sp.Expr], ...]  # Such places, each with its number.

# The derivative by one argument, from the value and the arguments. Any other is that of the computation's steps.
DERIVATIVES: dict[tuple[type, int], Callable[..., sp.Expr]] = {
    (sp.Si, 0): lambda value, u: sp.sinc(u),
    (sp.Ci, 0): lambda value, u: sp.cos(u) / u,
    (sp.Chi, 0): lambda value, u: sp.cosh(u) / u,
    (sp.Ei, 0): lambda value, u: sp.exp(u) / u,
    (sp.erfi, 0): lambda value, u: 2 / sp.sqrt(sp.pi) * sp.exp(u**2),
    (sp.erfinv, 0): lambda value, u: sp.sqrt(sp.pi) / 2 * sp.exp(value**2),
    (sp.erfcinv, 0): lambda value, u: -sp.sqrt(sp.pi) / 2 * sp.exp(value**2),
    (sp.fresnels, 0): lambda value, u: sp.sin(sp.pi / 2 * u**2),
    (sp.fresnelc, 0): lambda value, u: sp.cos(sp.pi / 2 * u**2),
    (sp.airyai, 0): lambda value, u: sp.airyaiprime(u),
    (sp.airybi, 0): lambda value, u: sp.airybiprime(u),
    (sp.airyaiprime, 0): lambda value, u: u * sp.airyai(u),
    (sp.airybiprime, 0): lambda value, u: u * sp.airybi(u),
}


class Definition(NamedTuple):
    """How a function is computed from its parameters: named steps, then the result."""

    parameters: tuple[sp.Symbol, ...]
    steps: dict[sp.Symbol, sp.Expr]
    result: sp.Expr


@cache
def reduction(function: type, arity: int) -> tuple[tuple[sp.Symbol, ...], sp.Expr]:
    """The parameters and body that define a function of REDUCTIONS."""
    parameters = tuple(sp.Dummy(f"u{k}") for k in range(arity))
    return parameters, REDUCTIONS[function](*parameters)


@lru_cache(maxsize=256)
def definition(function: type, arity: int, known: Known = ()) -> Definition:
    """How every back end computes a function of ALGORITHMS or REDUCTIONS, from `arity` arguments besides the known."""
    if function not in ALGORITHMS:
        parameters, body = reduction(function, arity)
        return Definition(parameters, {}, body)
    steps: dict[sp.Symbol, sp.Expr] = {}

    def let(value: sp.Expr) -> sp.Expr:
        if value.is_Atom and not value.is_NumberSymbol:
            return value
        if value.is_number:
            return value.evalf(_DIGITS)
        steps[name := sp.Dummy()] = value
        return name

    parameters = tuple(sp.Dummy(f"u{k}") for k in range(arity))
    arguments = list(parameters)
    for place, number in known:
        arguments.insert(place, number if number.is_Rational else sp.Float(number, _DIGITS))
    result = ALGORITHMS[function](let, *arguments)
    needed = set(result.free_symbols)
    for name in reversed(steps):
        needed |= steps[name].free_symbols if name in needed else set()
    return Definition(parameters, {name: value for name, value in steps.items() if name in needed}, result)
