"""What the algorithms for special functions are written with: named steps, choices, series and recurrences.

An order or a degree may be a symbol or a number. With a number, only the steps that it needs are made.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

import sympy as sp
from mpmath import MPContext
from sympy.codegen.cfunctions import expm1

# Names an intermediate value. A name is computed once, and sympy cannot rearrange what stands behind it.
Let = Callable[[sp.Expr], sp.Expr]
Pair = tuple[sp.Expr, sp.Expr]

MOST_STEPS = 127  # Of a recurrence. Programs have no loops, so one of unknown length holds all of these.
_LAST_GAUSSIAN_NODE = 6.6  # exp(-v**2) is 1e-19 there.


def polynomial(z: sp.Expr, coefficients: Sequence[float | Fraction | sp.Expr]) -> sp.Expr:
    """Estrin's scheme: as cheap as Horner's, in a tree shallow enough for recursive printers."""
    if len(coefficients) == 1:
        (only,) = coefficients
        return only if getattr(only, "free_symbols", None) else sp.Float(float(only), 17)
    half = 1 << (len(coefficients) - 1).bit_length() - 1
    return polynomial(z, coefficients[:half]) + z**half * polynomial(z, coefficients[half:])


def cases(*branches: tuple[sp.Expr | Callable[[], sp.Expr], sp.Basic | bool]) -> sp.Expr:
    """A Piecewise as it is written. A value may be a function, which is called only if its branch can be taken."""
    kept = []
    for value, condition in ((value, sp.sympify(condition)) for value, condition in branches):
        if condition is not sp.false:
            kept.append((value if isinstance(value, sp.Basic) else value(), condition))
        if condition is sp.true:
            break
    return sp.nan if not kept else kept[0][0] if kept[0][1] is sp.true else sp.Piecewise(*kept, evaluate=False)


def is_whole(u: sp.Expr) -> sp.Basic:
    return sp.Eq(sp.floor(u), u, evaluate=bool(u.is_number))


def nearest_whole(let: Let, u: sp.Expr) -> Pair:
    """The nearest whole number, and the rest."""
    whole = let(sp.floor(u + sp.S.Half))
    return whole, let(u - whole)


def parity(whole: sp.Expr) -> sp.Expr:
    """(-1)**whole."""
    return 1 - 2 * whole + 4 * sp.floor(whole / 2)


def sine_of_turns(let: Let, u: sp.Expr, less: sp.Expr | None = None) -> sp.Expr:
    """sin(pi*(u - less)), exactly zero at whole numbers. Whole parts are removed first, so a tiny u is not lost."""
    whole, rest = nearest_whole(let, u)
    sign = let(parity(whole))
    if less is None:
        return let(sign * sp.sin(sp.pi * rest))
    other, other_rest = nearest_whole(let, less)
    return let(sign * let(parity(other)) * sine_of_turns(let, let(rest - other_rest)))


def recurred(let: Let, count: sp.Expr, pair: Pair, following: Callable[..., sp.Expr], most: int = MOST_STEPS) -> Pair:
    """The last two terms after `count` steps of `following(k, before, last)`, from k = 0. NaN beyond `most` steps.

    A count that is not known is taken apart in binary, so that there is a choice for each bit and not for each step.
    """

    def advanced(first: sp.Expr, steps: int, pair: Pair) -> Pair:
        for k in range(steps):
            pair = pair[1], let(following(let(first + k), *pair))
        return pair

    if count.is_number:
        return advanced(sp.S.Zero, int(count), pair) if count <= most else (sp.nan, sp.nan)
    done = sp.S.Zero
    for size in (1 << bit for bit in reversed(range(most.bit_length()))):
        is_taken = sp.Ge(count, done + size, evaluate=False)
        new, old = (*advanced(done, size, pair), done + size), (*pair, done)
        before, last, done = (let(cases((a, is_taken), (b, True))) for a, b in zip(new, old))
        pair = before, last
    return let(cases((pair[0], count <= most))), let(cases((pair[1], count <= most)))


def gaussian_rule(step: float) -> list[tuple[sp.Float, sp.Float]]:
    """Nodes and weights of the trapezoidal rule for an even function times exp(-v**2), from 0 to infinity."""
    nodes = [k * step for k in range(int(_LAST_GAUSSIAN_NODE / step) + 1)]
    return [(sp.Float(v, 30), sp.Float(step * math.exp(-v * v) / (1 if v else 2), 30)) for v in nodes]


def expm1_ratio(let: Let, small: sp.Expr, rate: sp.Expr) -> sp.Expr:
    """(exp(small*rate) - 1)/small, with its limit at zero."""
    if small.is_number:
        return let(expm1(small * rate, evaluate=False) / small) if small else rate
    product = let(small * rate)
    near = rate * polynomial(product, [1 / math.factorial(k) for k in range(1, 12)])
    return let(cases((near, sp.Abs(product) < 0.1), (expm1(product) / small, True)))


@cache
def zeta(n: int) -> float:
    return float(_context().zeta(n))


_context = cache(MPContext)  # The module's own precision is global, and the user's.


def loggamma_ratio(let: Let, small: sp.Expr) -> sp.Expr:
    """loggamma(1 + small)/small, for |small| up to 1/2."""
    if small.is_number:
        return let(sp.loggamma(1 + small, evaluate=False) / small if small else -sp.EulerGamma)
    return let(polynomial(small, [-float(sp.EulerGamma), *((-1) ** n * zeta(n) / n for n in range(2, 54))]))
