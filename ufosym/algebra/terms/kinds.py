"""The kinds of terms, the flags that say what a term holds, and the families of sympy's functions."""

from typing import Any

import sympy as sp

NUMBER, ATOM, SUM, PRODUCT, CALL = range(5)

# What a term holds. `Term.surface` has the flags found without entering a call, and `Term.deep` has them all.
SYMBOL = 1 << 0
ASSUMED = 1 << 1  # A symbol with assumptions, which sympy acts on as it builds a tree.
NONREAL = 1 << 2  # I, or a symbol that is declared complex.
FLOAT = 1 << 3
FITTED = 1 << 4  # A float with many digits, which will not take part in an exact identity.
ROOT = 1 << 5
DENOMINATOR = 1 << 6
NESTED = 1 << 7  # A sum inside a product.
GROWS = 1 << 8  # Can overflow on modest arguments.
CONSTANT = 1 << 9  # A factor such as pi or sqrt(2).
TRIG, HYPERBOLIC, EXP, LOG, POWER, INVERSE, INVERSE_HYPERBOLIC, SIGNED, EXTREME, GAMMA = (1 << k for k in range(10, 20))
OTHER = 1 << 20  # Any other call.
MAY_BE_COMPLEX = NONREAL | ROOT | LOG | POWER | INVERSE | INVERSE_HYPERBOLIC | OTHER

TRIG_HEADS = (sp.sin, sp.cos, sp.tan, sp.csc, sp.sec, sp.cot)
HYPERBOLIC_HEADS = (sp.sinh, sp.cosh, sp.tanh, sp.csch, sp.sech, sp.coth)
INVERSE_HEADS = (sp.asin, sp.acos, sp.atan, sp.acsc, sp.asec, sp.acot)
INVERSE_HYPERBOLIC_HEADS = (sp.asinh, sp.acosh, sp.atanh, sp.acsch, sp.asech, sp.acoth)
# Each function that is one over another, and each inverse that is another taken at one over the argument.
_POWERS = ((1, 0), (0, 1), (1, -1), (-1, 0), (0, -1), (-1, 1))
SINE_AND_COSINE_POWERS = dict(zip(TRIG_HEADS + HYPERBOLIC_HEADS, _POWERS * 2))
RECIPROCAL_OF = {heads[k + 3]: heads[k] for heads in (TRIG_HEADS, HYPERBOLIC_HEADS) for k in range(3)}
AT_RECIPROCAL = {heads[k + 3]: heads[k] for heads in (INVERSE_HEADS, INVERSE_HYPERBOLIC_HEADS) for k in range(3)}
# The functions that are real wherever their arguments are real and they are finite.
REAL_ON_REALS = {
    *(*TRIG_HEADS, *HYPERBOLIC_HEADS, sp.exp, sp.atan, sp.acot, sp.atan2, sp.asinh, sp.acsch, sp.sinc),
    *(sp.Abs, sp.sign, sp.Min, sp.Max, sp.Heaviside, sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.Piecewise),
    *(sp.gamma, sp.factorial, sp.binomial, sp.beta, sp.erf, sp.erfc, sp.erfi, sp.Si, sp.Shi, sp.Ei),
    *(sp.re, sp.im, sp.conjugate, sp.arg, sp.airyai, sp.airybi, sp.airyaiprime, sp.airybiprime),
    *(sp.Eq, sp.Ne, sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.And, sp.Or, sp.Not),
}
HEAD_FLAGS: dict[Any, int] = {
    **dict.fromkeys(TRIG_HEADS, TRIG),
    **dict.fromkeys(HYPERBOLIC_HEADS, HYPERBOLIC | GROWS),
    **dict.fromkeys(INVERSE_HEADS, INVERSE),
    **dict.fromkeys(INVERSE_HYPERBOLIC_HEADS, INVERSE_HYPERBOLIC),
    **dict.fromkeys((sp.Abs, sp.sign), SIGNED),
    **dict.fromkeys((sp.gamma, sp.factorial, sp.binomial, sp.beta), GAMMA | GROWS),
    **dict.fromkeys((sp.Min, sp.Max), EXTREME),
    sp.atan2: INVERSE,
    sp.exp: EXP | GROWS,
    sp.Pow: POWER | GROWS,
    sp.log: LOG,
}

ODD = {sp.sin, sp.tan, sp.cot, sp.csc, sp.sinh, sp.tanh, sp.coth, sp.csch, sp.sign, sp.erf, sp.Si, sp.Shi}
ODD |= {sp.asin, sp.atan, sp.acsc, sp.asinh, sp.atanh, sp.acsch, sp.acoth}  # Not acot: acot(0) is pi/2.
EVEN = {sp.cos, sp.sec, sp.cosh, sp.sech, sp.Abs, sp.sinc}
