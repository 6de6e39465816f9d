"""Proofs, by interval arithmetic, that a formula is defined, bounded below or monotonic over a box."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import sympy as sp

from ufosym.core.trees import size
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import Enclosure, Interval, holds_on_box

Box = dict[sp.Symbol, tuple[float, float]]
_LINES, _STEPS = 24, 17  # Where counterexamples are sought before a proof is tried.
_MOST_SPLITS, _FEWEST_SPLITS = 64, 12
_PROOF_WORK = 1200  # Splits times nodes, so that a failed proof costs about as much whatever the formula's size.
_RISING = (
    *(sp.Add, sp.Max, sp.Min, sp.exp, sp.log, sp.tan, sp.asin, sp.atan, sp.erf, sp.sign, sp.floor, sp.ceiling),
    *(sp.sinh, sp.tanh, sp.asinh, sp.acosh, sp.atanh),
)
_FALLING = (sp.acos, sp.erfc)


def is_defined_between(expr: sp.Expr, symbols: Sequence[sp.Symbol], X: np.ndarray) -> bool:
    """Whether interval arithmetic shows that the formula has no pole or gap in the box around the rows."""
    used = expr.free_symbols
    box = {symbol: (float(x.min()), float(x.max())) for symbol, x in zip(symbols, X.T) if symbol in used}
    return holds_on_box(lambda enclose: enclose(expr).defined, box, boxes=24)


def has_shape(expr: sp.Expr, box: Box, directions: dict[sp.Symbol, int], least: float) -> bool:
    """Whether the formula is proved to be defined, at least `least`, and never to go against a direction (1 or -1)."""
    return (
        not has_counterexample(expr, box, directions, least)
        and _holds(lambda enclose: enclose(expr).defined and enclose(expr).low >= least, expr, box)
        and all(_never_turns(expr, symbol, way, box) for symbol, way in directions.items())
    )


@lru_cache(maxsize=64)
def _walks(columns: int, directions: tuple[tuple[int, int], ...]) -> np.ndarray:
    """Lines through the unit box, many along its edges, for each (column, way). Shape (ways, lines, steps, columns)."""
    shares = np.random.default_rng(0).uniform(-0.5, 1.5, (max(len(directions), 1), _LINES, _STEPS, columns)).clip(0, 1)
    for k, (column, way) in enumerate(directions):
        shares[k] = shares[k, :, :1]
        shares[k, :, :, column] = np.linspace(0, 1, _STEPS)[::way]
    return shares


def has_counterexample(expr: sp.Expr, box: Box, directions: dict[sp.Symbol, int], least: float) -> bool:
    """This turns most formulas away at a tenth of a proof's cost."""
    shares = _walks(len(box), tuple((list(box).index(symbol), way) for symbol, way in directions.items()))
    low, high = np.reshape(list(box.values()), (-1, 2)).T
    points = (low + shares * (high - low)).clip(low, high).reshape(math.prod(shares.shape[:-1]), -1)
    values = evaluate(expr, list(box), points).reshape(shares.shape[:-1])
    if not (np.isfinite(values).all() and values.min() >= least):
        return True
    return bool(directions) and np.diff(values).min() < -1e-13 * np.abs(values).max()


def _may_jump(expr: sp.Expr, symbol: sp.Symbol, box: Box) -> bool:
    """Whether the formula may have a step that its derivative does not show."""
    enclose = Enclosure(box)
    conditions = [condition for part in expr.atoms(sp.Piecewise) for _, condition in part.args]
    if any(condition.has(symbol) and enclose.truth(condition) is None for condition in conditions):
        return True
    return any(call.has(symbol) and enclose(call.args[0]).holds(0) for call in expr.atoms(sp.acot, sp.atan2))


def _holds(test: Callable[[Enclosure], bool], expr: sp.Expr, box: Box) -> bool:
    """Splits the box along the columns that recur in `expr`. For the others, splitting would tighten nothing."""
    if test(whole := Enclosure(box)):
        return True
    uses = Counter(node for node in sp.preorder_traversal(expr) if node.is_Symbol)
    split = {symbol: ends for symbol, ends in box.items() if uses[symbol] > 1}
    unchanged = {node: value for node, value in whole.known.items() if node.is_Atom and node not in split}

    def test_part(part: Enclosure) -> bool:
        part.known |= unchanged
        return test(part)

    splits = min(max(_PROOF_WORK // size(expr), _FEWEST_SPLITS), _MOST_SPLITS)
    return bool(split) and holds_on_box(test_part, split, splits)


def _sign(value: Interval) -> int:
    return 1 if value.low >= 0 else -1 if value.high <= 0 else 0


def _pulls(node: sp.Basic, symbol: sp.Symbol, enclose: Enclosure) -> list[tuple[int, sp.Basic]]:
    """The node's parts that hold the symbol, each after the way in which it moves the node, or 0 if signs cannot tell.

    The node must be defined on the box.
    """
    moving = [part for part in node.args if part.has(symbol)]
    if node.is_Mul:
        pulls = [math.prod(_sign(enclose(other)) for other in node.args if other is not part) for part in moving]
    elif node.is_Pow and node.exp.is_Number:
        pulls = [_sign(enclose(node.exp)) * (1 if float(node.exp) % 2 == 1 else _sign(enclose(node.base)))]
    elif isinstance(node, sp.Abs | sp.cosh):
        pulls = [_sign(enclose(node.args[0]))]
    else:
        pulls = [isinstance(node, _RISING) - isinstance(node, _FALLING)] * len(moving)
    return list(zip(pulls, moving))


def _direction(node: sp.Basic, symbol: sp.Symbol, enclose: Enclosure) -> int:
    """1 or -1 if the chain rule shows a direction by signs alone, else 0."""
    if node == symbol:
        return 1
    ways = {pull and pull * _direction(part, symbol, enclose) for pull, part in _pulls(node, symbol, enclose)}
    return ways.pop() if len(ways) == 1 else 0


def _core(node: sp.Expr, symbol: sp.Symbol, enclose: Enclosure) -> tuple[int, sp.Expr]:
    """The part that is left when monotonic layers are peeled off, after the way in which it moves the whole."""
    pulls = _pulls(node, symbol, enclose)
    if len(pulls) != 1 or not pulls[0][0] or isinstance(node, sp.Max | sp.Min):  # They may hide a turn.
        return 1, node
    way, core = _core(pulls[0][1], symbol, enclose)
    return way * pulls[0][0], core


def _relative_slope(factor: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """The slope of log|factor|."""
    if isinstance(factor, sp.exp):
        return factor.args[0].diff(symbol)
    base, exponent = factor.args if factor.is_Pow and factor.exp.is_Number else (factor, 1)
    return exponent * base.diff(symbol) / base


def _never_turns(expr: sp.Expr, symbol: sp.Symbol, way: int, box: Box) -> bool:
    enclose = Enclosure(box)
    if enclose(expr).defined:
        if _direction(expr, symbol, enclose) == way:
            return True
        turn, expr = _core(expr, symbol, enclose)
        way *= turn
    if _may_jump(expr, symbol, box):
        return False
    real = {column: sp.Symbol(column.name, real=True) for column in box}
    parts = [part.xreplace(real) for part in (expr.args if expr.is_Add or expr.is_Mul else [expr]) if part.has(symbol)]
    if expr.is_Mul and enclose(expr).defined and not enclose(expr).holds(0):
        # A product's logarithm is a sum, whose slope is far shorter and so far easier to bound.
        way, terms = way * _sign(enclose(expr)), [_relative_slope(part, real[symbol]) for part in parts]
    else:
        terms = [part.diff(real[symbol]) for part in ([expr.xreplace(real)] if expr.is_Mul else parts)]
    slope, box = way * sp.Add(*terms), {real[column]: ends for column, ends in box.items()}
    if Enclosure(box)(slope).low >= 0:
        return True
    # Over one denominator, the terms that would only cancel in small boxes cancel outright.
    above, below = sp.fraction(sp.together(slope)) if size(slope) < 60 else (slope, sp.S.One)
    joined = (sp.expand_mul(above) if size(above) < 60 else above) / below
    return _holds(lambda part: part(joined).low >= 0 or part(slope).low >= 0, slope, box)
