"""Proofs by interval arithmetic that a formula has no pole or gap, in its ranges and in a margin beyond them."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined, substitute
from ufosym.core.trees import as_float, leaves_first
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import Enclosure, holds_on_box
from ufosym.shorten.targets import Target, spread_points
from ufosym.shorten.taylor_models import CentredEnclosure

_MOST_BOXES = 400  # For one proof. A smooth denominator needs a few dozen.
_ON_ZERO = (
    8  # One trial point in so many has an input at zero, if that is in the box, as powers have their poles there.
)


def _is_proved(expr: sp.Basic, symbols: Sequence[sp.Symbol], ends: np.ndarray) -> bool:
    present = expr.free_symbols
    box = {symbol: (low, high) for symbol, (low, high) in zip(symbols, ends.T.tolist()) if symbol in present}

    def passes(plain: Enclosure) -> bool:
        return CentredEnclosure({symbol: plain(symbol) for symbol in box})(expr).defined

    return holds_on_box(passes, box, _MOST_BOXES)


def _is_restricted(part: sp.Basic) -> bool:
    """Whether it is a logarithm, a root or a division, which need an argument of one sign."""
    return part.func is sp.log or (part.is_Pow and not (part.exp.is_Integer and part.exp > 0))


def _may_be_singular(part: sp.Basic) -> bool:
    return _is_restricted(part) or (isinstance(part, sp.Function) and not isinstance(part, sp.Piecewise))


def restricted_parts(expr: sp.Expr) -> list[sp.Basic]:
    """Its logarithms, roots, divisions and other calls: all that can have a pole or a gap."""
    return [part for part in leaves_first(expr) if _may_be_singular(part)]


def _with_zeros(X: np.ndarray, ends: np.ndarray) -> np.ndarray:
    for column in np.flatnonzero((ends[0] < 0) & (ends[1] > 0)):
        X[column % _ON_ZERO + 2 :: _ON_ZERO, column] = 0.0
    return X


def _probes(target: Target, ends: np.ndarray) -> np.ndarray:
    """The fitted points, stretched over a box."""
    width = target.ends[1] - target.ends[0]
    share = (target.fitted.X - target.ends[0]) / np.where(width > 0, width, 1)
    return _with_zeros(np.vstack([ends, ends[0] * (1 - share) + ends[1] * share]), ends)


def margin_points(target: Target) -> np.ndarray:
    """Some points in the margins, and on their outer faces."""
    count = 24 * len(target.symbols) ** 2
    X = _with_zeros(spread_points(target.margins, count, np.random.default_rng(0)), target.margins)
    return X[((target.ends[0] > X) | (target.ends[1] < X)).any(axis=1)]


def is_refuted(part: sp.Basic, target: Target, ends: np.ndarray) -> bool:
    """Whether trial points in a box show a pole or a gap. This costs a fraction of a failed proof."""
    restricted = [node.args[0] for node in leaves_first(part) if _is_restricted(node)]
    values = evaluate([*restricted, part], target.symbols, _probes(target, ends))
    changes_sign = (values.min(axis=0) < 0) & (values.max(axis=0) > 0)
    return bool(changes_sign[:-1].any() or not np.isfinite(values[:, -1]).all())


def _is_defined(part: sp.Basic, target: Target, ends: np.ndarray) -> bool:
    return not is_refuted(part, target, ends) and _is_proved(part, target.symbols, ends)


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
