"""Finds points in every branch of a formula and on both sides of every kink, or proves that a branch is never taken.

Random points miss a narrow branch, such as the inside of Max(0, 1 - (x - 5)**2 - (y - 7)**2). Each branch is therefore
stated as a condition `margin > 0`, and solved by branch and bound: interval arithmetic discards the parts of the box
where it cannot hold, and the others are split.
"""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from ufosym.core.trees import leaves_first, symbols_of
from ufosym.numerics.intervals import Enclosure
from ufosym.numerics.ranges import Box, ends_of
from ufosym.numerics.sampling import Point, scattered

_KINKS = (sp.Abs, sp.sign, sp.Heaviside, sp.Min, sp.Max, sp.Piecewise, sp.floor, sp.ceiling, sp.frac, sp.Mod)
# The arguments at which a smooth function leaves the reals, jumps, or stops being flat to many digits.
_EDGES: dict[type, tuple[int, ...]] = {
    **dict.fromkeys((sp.log, sp.acot, sp.atan2, sp.tanh, sp.erf, sp.erfc, sp.sech, sp.cosh, sp.loggamma), (0,)),
    **dict.fromkeys((sp.asin, sp.acos, sp.atanh, sp.asec, sp.acsc, sp.acoth, sp.acosh), (-1, 1)),
    sp.asech: (0, 1),
    sp.exp: (-20,),
}
_FIRST_POINTS, _MIXED_POINTS = 12, 24
_FARTHEST = 1e18  # An open side is searched this far, and what lies beyond is never split.
# The budgets, in enclosures of one node. A kink gets more, as a branch that is missed there deletes a term.
_KINK_WORK, _EDGE_WORK, _ALL_KINK_WORK, _ALL_EDGE_WORK = 25_000, 2_500, 120_000, 8_000
_NEWTON_STEPS, _MOST_NEWTON_SYMBOLS = 3, 8
_BISECTIONS = (6, 14, 24, 40)  # Points are kept after this many steps towards a kink.

Ends = tuple[tuple[float, float], ...]


@dataclass
class Coverage:
    """`points` reach the branches. `undecided` has the parts with a branch that was neither reached nor ruled out."""

    points: list[Point] = field(default_factory=list)
    undecided: set[sp.Basic] = field(default_factory=set)


def _less(a: sp.Expr, b: sp.Expr | float) -> sp.Expr:
    return a if b == 0 else sp.Add(a, sp.Mul(-1, b, evaluate=False), evaluate=False)


def _switches(node: sp.Basic) -> Iterator[sp.Expr]:
    """The formulas whose signs decide which branch of the node applies."""
    if isinstance(node, sp.Min | sp.Max):
        for k, own in enumerate(node.args[: 1 if len(node.args) == 2 else None]):
            others = node.args[:k] + node.args[k + 1 :]
            yield _less(own, node.func(*others, evaluate=False) if len(others) > 1 else others[0])
    elif isinstance(node, sp.Piecewise):
        yield from (_less(*part.args) for _, condition in node.args for part in condition.atoms(sp.Rel))
        for k, (_, condition) in enumerate(node.args):
            if k or not condition.is_Relational:
                pairs = [*((0, earlier) for _, earlier in node.args[:k]), (1, condition), (0, True)]
                yield sp.Piecewise(*pairs, evaluate=False)
    elif isinstance(node, sp.Abs | sp.sign | sp.Heaviside):
        yield node.args[0]
    elif node.is_Pow and not node.exp.is_Integer:
        yield node.base
        yield from (factor.base for factor in sp.Mul.make_args(node.base) if factor.is_Pow)  # sqrt(u**2) has a kink.
    elif node.func in _EDGES:
        yield from (_less(node.args[0], edge) for edge in _EDGES[node.func])


def _stretched(u: float) -> float:
    """On this scale a split of a wide range halves its decades, and a split of a narrow one halves its length."""
    return math.asinh(max(-_FARTHEST, min(u, _FARTHEST)))


def _between(low: float, high: float, share: float) -> float:
    if abs(high - low) < 1e-3 * max(abs(low), abs(high)) < math.inf:
        return low + share * (high - low)
    return math.sinh(_stretched(low) + share * (_stretched(high) - _stretched(low)))


class _Search:
    def __init__(self, symbols: Sequence[sp.Symbol], box: Box) -> None:
        self.box = {symbol: ends_of(symbol, box) for symbol in symbols}
        self.whole = Enclosure(self.box)
        self.visited: list[tuple[Point, Enclosure]] = []
        for point in scattered(symbols, box, _FIRST_POINTS):
            self.visit(point)
        self.coverage, self.work = Coverage(), 0
        self.crossings: list[Point] = []  # Of each, only the coordinates that put it beside a kink.

    def visit(self, point: Point) -> None:
        self.visited.append((point, Enclosure({symbol: (u, u) for symbol, u in point.items()})))

    def keep(self, coordinates: Point) -> Point:
        point = self.visited[len(self.coverage.points) % len(self.visited)][0] | coordinates
        self.coverage.points.append(point)
        return point

    def witness(self, margin: sp.Expr, budget: int) -> Point | bool:
        """A point where the margin is positive. Else False if there is none, and True if there may be one."""
        if self.whole(margin).high <= 0:
            return False
        for point, enclosure in self.visited:
            if enclosure(margin).low > 0:
                return point
        symbols, limit = symbols_of(margin), self.work + budget
        found = self._summit(margin, symbols, limit) or self._branch_and_bound(margin, symbols, limit)
        if isinstance(found, dict):
            self.crossings.append(found)
            self.visit(found := self.keep(found))
        return found

    def _bounds(self, margin: sp.Expr, symbols: list[sp.Symbol], ends: Ends) -> tuple[float, float]:
        enclosure = Enclosure(dict(zip(symbols, ends)))
        low, high, _ = enclosure(margin)
        self.work += len(enclosure.known)
        return low, high

    def _summit(self, margin: sp.Expr, symbols: list[sp.Symbol], limit: int) -> Point | None:
        """Newton's method finds the top of a bump that is multiplied out, where intervals are far too wide."""
        if len(symbols) > _MOST_NEWTON_SYMBOLS or any(symbol.is_integer for symbol in symbols):
            return None

        def value(u: np.ndarray) -> float:
            return self._bounds(margin, symbols, tuple(zip(u.tolist(), u.tolist())))[0]

        at, ends = np.array([self.visited[0][0][symbol] for symbol in symbols]), [self.box[s] for s in symbols]
        for _ in range(_NEWTON_STEPS):
            if self.work > limit or (moved := _newton_step(value, at)) is None:
                return None
            if value(at := np.clip(moved, *np.transpose(ends))) > 0:
                return dict(zip(symbols, at.tolist()))
        return None

    def _branch_and_bound(self, margin: sp.Expr, symbols: list[sp.Symbol], limit: int) -> Point | bool:
        """Splits, in turn, the piece with the best value at its centre and the smallest piece."""
        by_value: list[tuple[float, int, int, Ends]] = []
        by_depth: list[tuple[int, int, int, Ends]] = []
        pieces, depth, order, done = [tuple(self.box[symbol] for symbol in symbols)], 0, itertools.count(), set()
        for turn in itertools.count():
            for ends in pieces:
                if self._bounds(margin, symbols, ends)[1] > 0:
                    centre = [_centre(symbol, *pair) for symbol, pair in zip(symbols, ends)]
                    value = self._bounds(margin, symbols, tuple(zip(centre, centre)))[0]
                    if value > 0:
                        return dict(zip(symbols, centre))
                    heapq.heappush(by_value, (-value, -(serial := next(order)), depth, ends))
                    heapq.heappush(by_depth, (-depth, -serial, depth, ends))
            queue: list = by_depth if turn % 3 == 2 else by_value
            while queue and queue[0][1] in done:
                heapq.heappop(queue)
            if not queue or self.work > limit:
                return bool(queue)
            _, serial, depth, ends = heapq.heappop(queue)
            done.add(serial)
            pieces, depth = _thirds(symbols, ends, depth), depth + 1
        return True

    def cross(self, switch: sp.Expr, above: Point, below: Point) -> None:
        """Bisects between points on the two sides of a kink, and keeps some ever closer to it."""
        symbols = symbols_of(switch)
        for step in range(_BISECTIONS[-1] + 1):
            middle = {symbol: _centre(symbol, above[symbol], below[symbol]) for symbol in symbols}
            is_above = self._bounds(switch, symbols, tuple((u, u) for u in middle.values()))[0] > 0
            above, below = (middle, below) if is_above else (above, middle)
            if step in _BISECTIONS:
                for side in (above, below):
                    self.keep(coordinates := {symbol: side[symbol] for symbol in symbols})
                    self.crossings += [coordinates] * (step == _BISECTIONS[1])
        self.keep({symbol: type(u)(float(f"{u:.9g}")) for symbol, u in middle.items()})  # The kink itself, if round.

    def levels(self, node: sp.Basic) -> Iterator[sp.Expr]:
        """A switch for the steps of floor and its kin, and for a part that has been flat at every point so far."""
        if isinstance(node, sp.Mod | sp.frac):
            node = sp.floor(node.args[0] / node.args[1] if node.func is sp.Mod else node.args[0], evaluate=False)
        values = {enclosure(node)[:2] for _, enclosure in self.visited[:_FIRST_POINTS]}
        low, high = values.pop()
        if not values and low == high and isinstance(node, sp.floor | sp.ceiling):
            yield from (_less(node.args[0], low + step) for step in ((0, 1) if node.func is sp.floor else (-1, 0)))
        elif not values and low == high:
            yield _less(node, low)

    def cover(self, node: sp.Basic, switch: sp.Expr, is_kink: bool) -> None:
        budget = min(_KINK_WORK, _ALL_KINK_WORK - self.work) if is_kink else min(_EDGE_WORK, _ALL_EDGE_WORK - self.work)
        above, below = (self.witness(margin, budget) for margin in (switch, sp.Mul(-1, switch, evaluate=False)))
        if is_kink and (above is True or below is True):
            self.coverage.undecided.add(node)
        if isinstance(above, dict) and isinstance(below, dict):
            if budget > 0 and (is_kink or node.func in (sp.tanh, sp.erf, sp.erfc, sp.sech, sp.cosh)):
                self.cross(switch, above, below)
            else:
                self.coverage.points += [side for side in (above, below) if side not in self.coverage.points]
        elif isinstance(side := above or below, dict) and side not in self.coverage.points:
            self.coverage.points.append(side)

    def mix(self) -> None:
        """Joins the coordinates of points beside different kinks, for a term that needs several branches at once."""
        rng = random.Random(0)
        for _ in range(_MIXED_POINTS if len({frozenset(point) for point in self.crossings}) > 1 else 0):
            rng.shuffle(self.crossings)
            self.keep({symbol: u for point in self.crossings for symbol, u in point.items()})


def _newton_step(value: Callable[[np.ndarray], float], at: np.ndarray) -> np.ndarray | None:
    """The stationary point of the quadratic through nearby values, if there is one."""
    with np.errstate(all="ignore"):
        steps, centre = np.diag(0.01 * (1 + np.abs(at))), value(at)
        ahead, behind = (np.array([value(at + side * step) for step in steps]) for side in (1, -1))
        hessian = np.diag(ahead + behind - 2 * centre)
        for i, j in itertools.combinations(range(len(at)), 2):
            hessian[i, j] = hessian[j, i] = value(at + steps[i] + steps[j]) - ahead[i] - ahead[j] + centre
        if not np.isfinite(hessian).all() or not hessian.any():
            return None
        moved = at + steps @ np.linalg.lstsq(hessian, (behind - ahead) / 2)[0]
    return moved if np.isfinite(moved).all() else None


def _centre(symbol: sp.Symbol, low: float, high: float) -> float:
    middle = min(max(_between(low, high, 0.5), min(low, high)), max(low, high))
    return round(middle) if symbol.is_integer else middle


def _thirds(symbols: list[sp.Symbol], ends: Ends, depth: int) -> list[Ends]:
    """Splits the sides in turn. The cuts are a little uneven, so that no centre falls on 0."""
    wide = [k for k, (low, high) in enumerate(ends) if low < _between(low, high, 0.5) < high]
    if not wide:
        return []
    at = wide[depth % len(wide)]
    low, high = ends[at]
    cuts = [low, *(min(max(_between(low, high, share), low), high) for share in (0.34, 0.67)), high]
    sides = list(itertools.pairwise(cuts))
    if symbols[at].is_integer:
        sides = [(-(-a // 1) if math.isfinite(a) else a, b // 1 if math.isfinite(b) else b) for a, b in sides]
    return [(*ends[:at], side, *ends[at + 1 :]) for side in sides if side[0] <= side[1]]


def cover_branches(formulas: Sequence[sp.Basic], symbols: Sequence[sp.Symbol], box: Box) -> Coverage:
    """Points of the box in each branch of the formulas. They are the same on every run.

    >>> x = sp.Symbol("x")
    >>> points = cover_branches([sp.Max(0, 1 - (x - 1234) ** 2)], [x], {}).points
    >>> any(abs(point[x] - 1234) < 1 for point in points)
    True
    """
    nodes = [node for node in leaves_first(*formulas) if isinstance(node, sp.Expr) and node.args]
    kinked: dict[sp.Basic, None] = {}
    for node in nodes:
        if isinstance(node, _KINKS) or any(part in kinked for part in node.args):
            kinked[node] = None
    edges = [(node, switch) for node in nodes if not isinstance(node, _KINKS) for switch in _switches(node)]
    if not (kinked or edges) or not symbols or any(s.is_complex and not s.is_real for s in symbols):
        return Coverage()
    search, seen = _Search(symbols, box), set()

    def cover(node: sp.Basic, switch: sp.Expr, is_kink: bool) -> None:
        if switch not in seen and switch.free_symbols and switch.free_symbols <= search.box.keys():
            seen.add(switch)
            search.cover(node, switch, is_kink)

    for node in kinked if search.visited else ():
        own = _switches(node) if isinstance(node, _KINKS) else ()
        is_level = node.is_Mul or isinstance(node, _KINKS[3:])
        for switch in itertools.chain(own, search.levels(node) if is_level else ()):
            cover(node, switch, True)
    search.work = 0
    for node, switch in edges if search.visited else ():
        cover(node, switch, False)
    search.mix()
    return search.coverage
