"""Proofs by interval arithmetic that a formula has no pole or gap, in its ranges and in a margin beyond them."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from functools import reduce

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined, substitute
from ufosym.core.trees import as_float, leaves_first
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import Enclosure, Interval, holds_on_box
from ufosym.shorten.targets import Target, spread_points

Polynomial = dict[tuple[int, ...], float]  # For each product of numbered parts, its coefficient.

_MOST_BOXES = 400  # For one proof. A smooth denominator needs a few dozen.
_MOST_TERMS = 400  # A sum that multiplies out to more is left to plain interval arithmetic.
_ROUNDING = 1e-14  # Of the sum of the terms' sizes: a bound on the rounding of some forty operations in a row.


class _TooLong(Exception):
    pass


class CentredEnclosure(Enclosure):
    """Tightens the bounds on a sum by expanding it about the middle of the box.

    Plain interval arithmetic cannot see that the large terms of a polynomial cancel. Here each part that is not a
    polynomial becomes middle + radius*s with s in [-1, 1], and the cancelling happens among the coefficients.
    """

    def _enclose(self, expr: sp.Basic) -> Interval:
        plain = super()._enclose(expr)
        if not (expr.is_Add and plain.defined and plain.holds(0) and math.isfinite(plain.high - plain.low)):
            return plain
        try:
            terms, size = self._expanded(expr, {})
        except _TooLong:
            return plain
        low = high = terms.pop((), 0.0)
        radius = sum(map(abs, terms.values())) + _ROUNDING * size
        return Interval(max(plain.low, low - radius), min(plain.high, high + radius)) if radius < math.inf else plain

    def _expanded(self, expr: sp.Basic, parts: dict[sp.Basic, int]) -> tuple[Polynomial, float]:
        """The polynomial, and the size that it would have if nothing cancelled."""
        is_product = expr.is_Mul or (expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp < 40)
        if expr.is_Add or is_product:
            args = [expr.base] * int(expr.exp) if expr.is_Pow else expr.args
            polynomials, sizes = zip(*(self._expanded(argument, parts) for argument in args))
            return reduce(_times if is_product else _plus, polynomials), (math.prod if is_product else sum)(sizes)
        low, high, _ = self(expr)
        varying: Polynomial = {(parts.setdefault(expr, len(parts)),): (high - low) / 2} if not expr.is_Number else {}
        return {(): (low + high) / 2, **varying}, max(-low, high)


def _plus(a: Polynomial, b: Polynomial) -> Polynomial:
    return a | {key: a.get(key, 0.0) + value for key, value in b.items()}


def _times(a: Polynomial, b: Polynomial) -> Polynomial:
    if len(a) * len(b) > _MOST_TERMS:
        raise _TooLong
    product: Polynomial = {}
    for first, u in a.items():
        for second, v in b.items():
            key = tuple(sorted(first + second))
            product[key] = product.get(key, 0.0) + u * v
    return product


def _holds(test: Callable[[Enclosure], bool], expr: sp.Basic, symbols: Sequence[sp.Symbol], ends: np.ndarray) -> bool:
    present = expr.free_symbols
    box = {symbol: (low, high) for symbol, (low, high) in zip(symbols, ends.T.tolist()) if symbol in present}

    def passes(plain: Enclosure) -> bool:
        return test(CentredEnclosure({symbol: plain(symbol) for symbol in box}))

    return holds_on_box(passes, box, _MOST_BOXES)


def _is_restricted(part: sp.Basic) -> bool:
    """Whether it is a logarithm, a root or a division, which need an argument of one sign."""
    return part.func is sp.log or (part.is_Pow and not (part.exp.is_Integer and part.exp > 0))


def _may_be_singular(part: sp.Basic) -> bool:
    return _is_restricted(part) or (isinstance(part, sp.Function) and not isinstance(part, sp.Piecewise))


def restricted_parts(expr: sp.Expr) -> list[sp.Basic]:
    """Its logarithms, roots, divisions and other calls: all that can have a pole or a gap."""
    return [part for part in leaves_first(expr) if _may_be_singular(part)]


def _probes(target: Target, ends: np.ndarray) -> np.ndarray:
    """The fitted points, stretched over a box."""
    width = target.ends[1] - target.ends[0]
    share = (target.fitted.X - target.ends[0]) / np.where(width > 0, width, 1)
    return np.vstack([ends, ends[0] * (1 - share) + ends[1] * share])


def margin_points(target: Target) -> np.ndarray:
    """Some points in the margins, and on their outer faces."""
    count = 24 * len(target.symbols) ** 2
    X = spread_points(target.margins, count, np.random.default_rng(0))
    return X[((target.ends[0] > X) | (target.ends[1] < X)).any(axis=1)]


def is_refuted(part: sp.Basic, target: Target, ends: np.ndarray) -> bool:
    """Whether trial points in a box show a pole or a gap. This costs a fraction of a failed proof."""
    restricted = [node.args[0] for node in leaves_first(part) if _is_restricted(node)]
    values = evaluate([*restricted, part], target.symbols, _probes(target, ends))
    changes_sign = (values.min(axis=0) < 0) & (values.max(axis=0) > 0)
    return bool(changes_sign[:-1].any() or not np.isfinite(values[:, -1]).all())


def _is_defined(part: sp.Basic, target: Target, ends: np.ndarray) -> bool:
    return not is_refuted(part, target, ends) and _holds(
        lambda enclose: enclose(part).defined, part, target.symbols, ends
    )


def is_regular(expr: sp.Expr, target: Target) -> bool:
    """Whether it is proved to have no pole or gap in the ranges."""
    return _is_defined(expr, target, target.ends)


def _clamped(part: sp.Basic, target: Target) -> sp.Basic:
    """With its argument held, beyond the ranges, to half the least size that it has on them."""
    argument = part.args[0]
    values = evaluate(argument, target.symbols, _probes(target, target.ends))
    bound = float(f"{np.abs(values).min() / 2:.0e}")
    clamp, sign = (sp.Max, 1) if values.max() > 0 else (sp.Min, -1)
    held = clamp(as_float(sign * bound) if bound else sp.S.Zero, argument, evaluate=False)
    return part.func(held, *part.args[1:], evaluate=False)


def _is_open(part: sp.Basic, target: Target) -> bool:
    return not _is_defined(part, target, target.margins)


def with_margins(expr: sp.Expr, target: Target, own: Collection[sp.Basic] = ()) -> sp.Expr | None:
    """A regular formula, proved free of poles and gaps in the margins too; None if that cannot be done.

    A logarithm, root or divisor that would fail only in a margin gets a Max or Min that does nothing in the ranges.
    The parts in `own` belong to the function itself, and are left as they are.
    """
    safe: dict[sp.Basic, sp.Basic] = {}
    for part in leaves_first(expr):
        args = [safe[argument] for argument in part.args]
        new = safe[part] = part if args == list(part.args) else joined(part.func, args)
        if part in own or not _may_be_singular(part):
            continue
        if not _is_defined(new, target, target.margins) and not any(
            _is_open(inner, target) for inner in own if part.has(inner)
        ):
            if not (_is_restricted(new) and _is_defined(new := _clamped(new, target), target, target.margins)):
                return None
            safe[part] = new
    return safe[expr]


def with_held_inputs(expr: sp.Expr, target: Target) -> sp.Expr:
    """As `with_margins`, but an input is held at each end beyond which the formula fails, for all its parts at once."""
    held, box = {symbol: symbol for symbol in target.symbols}, target.ends.copy()
    for (side, clamp), (column, symbol) in itertools.product(enumerate((sp.Max, sp.Min)), enumerate(target.symbols)):
        end, box[side, column] = box[side, column], target.margins[side, column]
        if not _is_defined(expr, target, box):
            box[side, column], held[symbol] = end, clamp(as_float(end), held[symbol], evaluate=False)
    return substitute(expr, held)
