"""Identities checked at seeded random points, to 50 digits."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import mpmath
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.core.multiprecision import Evaluator, OutOfReach
from ufosym.core.sampling import scattered
from ufosym.networks.calls import INVERSE, calls, inverse_name, placeholders, substitute
from ufosym.networks.work import spend

DIGITS = 50
Point = dict[sp.Symbol, sp.Expr]


def points(symbols: Iterable[sp.Symbol], count: int, positive: Collection[sp.Symbol] = ()) -> Iterator[Point]:
    ordered, box = sorted(symbols, key=sp.default_sort_key), dict.fromkeys(positive, (0.0, math.inf))
    for point in scattered(ordered, box, count, scales=(0.9, 3.0, 0.5, 7.0)):
        yield {symbol: sp.N(value, DIGITS) for symbol, value in point.items()}


def values_at(exprs: Sequence[sp.Expr], point: Point) -> list[Any] | None:
    """mpmath's numbers, or None if one is not real, holds an unknown function, or is beyond 1e1000 on the way."""
    try:
        evaluator = Evaluator(exprs, point)
        spend(len(evaluator.nodes) / 2)
        with mpmath.workdps(DIGITS):
            parts = evaluator.trace(point)
    except (OutOfReach, UnsupportedError):
        return None
    values = [parts[place] for place in evaluator.outputs]
    is_extreme = any(isinstance(part, mpmath.mpf) and part and abs(mpmath.mag(part)) >= 3400 for part in parts)
    return None if is_extreme or any(value is None for value in values) else values


def agree(
    left: sp.Expr, right: sp.Expr, positive: Collection[sp.Symbol] = (), *, covering: bool = False, digits: int = 25
) -> bool:
    """Whether the two are equal wherever both are real. With `covering`, right must be real wherever left is."""
    terms = [*sp.Add.make_args(left), *(-term for term in sp.Add.make_args(right))]
    passed = 0
    for point in points(left.free_symbols | right.free_symbols, 60, positive):
        if (values := values_at(terms, point)) is None:
            if covering and values_at([left], point):
                return False
            continue
        with mpmath.workdps(DIGITS):
            if abs(mpmath.fsum(values)) > (mpmath.fsum(values, absolute=True) + 1e-12) * 10.0**-digits:
                return False
        passed += 1
        if passed == 12:
            break
    return passed >= 4


def vanishes(expr: sp.Expr, positive: Collection[sp.Symbol] = ()) -> bool:
    return expr == 0 or agree(expr, sp.S.Zero, positive)


def with_samples(expr: sp.Expr, periodic: Collection[str] = ()) -> sp.Expr:
    """The formula with an unremarkable concrete function in place of each free one, and of its inverse."""
    samples = {}
    for k, call in enumerate(calls(expr), 2):
        name, arguments = call.name.removesuffix(INVERSE), placeholders(len(call.args))
        if name in samples:
            continue
        u, scale = sum(argument / (j + 1) for j, argument in enumerate(arguments)), sp.Rational(k + 1, 2 * k + 3)
        if name in periodic:
            samples[name] = sp.Lambda(arguments, scale + sp.sin(2 * sp.pi * u + k))
        else:
            samples[name] = sp.Lambda(arguments, sp.asinh(scale * u + k) - 1)
            samples[inverse_name(name)] = sp.Lambda(arguments, (sp.sinh(u + 1) - k) / scale)
    return substitute(expr, samples)
