"""Checks of identities: exactly where multiplying out shows them, and else at seeded points to over 50 digits."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import sympy as sp

from ufosym.algebra.comparison import DIGITS, Pair
from ufosym.core.errors import UnsupportedError
from ufosym.networks.equations.budget import expansion_size, spend
from ufosym.networks.equations.calls import INVERSE, calls, inverse_name, placeholders, substitute
from ufosym.numerics.multiprecision import Evaluator, OutOfReach
from ufosym.numerics.sampling import scattered

_SCALES = (0.9, 3.0, 0.5, 7.0)
_FEW_TERMS = 100
_ANALYTIC = (sp.exp, sp.log, sp.sin, sp.cos, sp.tan, sp.cot, sp.sinh, sp.cosh, sp.tanh, sp.coth, sp.asinh, sp.gamma)
Point = dict[sp.Symbol, sp.Expr]


def points(symbols: Iterable[sp.Symbol], count: int, positive: Collection[sp.Symbol] = ()) -> Iterator[Point]:
    ordered, box = sorted(symbols, key=sp.default_sort_key), dict.fromkeys(positive, (0.0, math.inf))
    for point in scattered(ordered, box, count, _SCALES):
        yield {symbol: sp.N(value, DIGITS) for symbol, value in point.items()}


def values_at(exprs: Sequence[sp.Expr], point: Point) -> list[Any] | None:
    """mpmath's numbers, or None if one is not real, holds an unknown function, or is beyond 1e1000 on the way."""
    try:
        evaluator = Evaluator(exprs, point)
        spend(len(evaluator.nodes) / 2)
        with evaluator.mp.workdps(DIGITS):
            parts = evaluator.trace(point)
    except (OutOfReach, UnsupportedError):
        return None
    values = [parts[place] for place in evaluator.outputs]
    is_extreme = any(
        isinstance(part, evaluator.mp.mpf) and part and abs(evaluator.mp.mag(part)) >= 3400 for part in parts
    )
    return None if is_extreme or any(value is None for value in values) else values


def _has_pieces(node: sp.Basic) -> bool:
    """Whether an identity that holds about one point may fail about another, as sqrt(x**2) = x does."""
    if node.is_Pow:
        return not (node.exp.is_Integer or node.base.is_Atom)
    return isinstance(node, sp.Min | sp.Max) or (node.is_Function and node.func not in _ANALYTIC)


def agree(
    left: sp.Expr,
    right: sp.Expr,
    positive: Collection[sp.Symbol] = (),
    *,
    covering: bool = False,
    below: float = math.inf,
) -> bool:
    """Whether the two are equal wherever both are real, and the `positive` symbols lie between 0 and `below`.

    With `covering`, right must be real wherever left is.
    """
    symbols = sorted(left.free_symbols | right.free_symbols, key=sp.default_sort_key)
    if left.has(sp.I) or right.has(sp.I):
        return False
    try:
        pair = Pair(left, right, symbols)
    except UnsupportedError:
        return False
    count, landmarks, passed = 60, [], 0
    if in_pieces := any(map(_has_pieces, pair.evaluator.nodes)):
        count, landmarks = 120, pair.landmarks()
    for point in scattered(symbols, dict.fromkeys(positive, (0.0, below)), count, _SCALES, landmarks):
        spend(len(pair.evaluator.nodes) / 2)
        values = pair.difference(point, is_generic=covering)
        if values and values[0] is not None:
            return False
        passed += values == []
        if not symbols or (passed == 12 and not in_pieces):
            break
    return passed >= (4 if symbols else 1)


def vanishes(expr: sp.Expr, positive: Collection[sp.Symbol] = (), below: float = math.inf) -> bool:
    if expr == 0 or (expansion_size(expr, angles=False) <= _FEW_TERMS and sp.expand(expr) == 0):
        return True
    first, *others = sp.Add.make_args(expr)
    return agree(first, -sp.Add(*others), positive, below=below)


def is_ever_real(expr: sp.Expr) -> bool:
    """sqrt(-1 - x**2) is not, though its square cancels in an equation."""
    roots = [power for power in expr.atoms(sp.Pow) if not (power.exp.is_Integer or power.base.is_Symbol)]
    if not any(not root.base.is_positive for root in roots) and not expr.has(sp.log, sp.asin, sp.acos, sp.acosh):
        return True
    symbols, numbers = sorted(expr.free_symbols, key=sp.default_sort_key), sorted(map(float, expr.atoms(sp.Number)))
    return any(values_at([expr], point) for point in scattered(symbols, {}, 120, landmarks=numbers))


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
