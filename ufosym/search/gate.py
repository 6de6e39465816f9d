"""Which molds may be returned: those that the pool and the user's test allow, best with no pole between the rows."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import sympy as sp

from ufosym.functions.primitives import PRIMITIVES
from ufosym.functions.table import Function
from ufosym.kernels.molds.nodes import BLOCK, IDENTITY, TERM, VARIABLE
from ufosym.mold.library import Library
from ufosym.mold.pool import NUMBER_KINDS, Pool
from ufosym.numerics import intervals
from ufosym.numerics.intervals import Enclosure, Interval
from ufosym.search.observations import Observations
from ufosym.search.workshop import Candidate, Workshop

_U = sp.Symbol("u")
_ZERO, _ONE = Interval(0.0, 0.0), Interval(1.0, 1.0)


@cache
def _enclosure(function: Function) -> Callable[[Interval], Interval]:
    form = function.form(_U)
    if form.args == (_U,) and form.func in PRIMITIVES:
        return intervals.OPERATIONS[PRIMITIVES[form.func]]
    return lambda argument: Enclosure({_U: argument})(form)


@lru_cache(maxsize=4096)
def _power(base: Interval, exponent: float) -> Interval:
    """Most powers are of a bare variable, and come again and again."""
    return intervals.power(base, Interval(exponent, exponent))


def _widened(low: float, high: float) -> Interval:
    """A tenth more at each end, but no more than half the way to zero."""
    margin = (high - low) / 10
    return Interval(
        low - (min(margin, low / 2) if low >= 0 else margin), high + (min(margin, -high / 2) if high <= 0 else margin)
    )


def _number_kinds(nodes: np.ndarray) -> dict[str, np.ndarray]:
    terms, outer, constant = nodes["kind"] == TERM, nodes["parent"] == 0, nodes["span"] == 1
    return {
        "b": nodes["kind"] == VARIABLE,
        "c": (nodes["kind"] == BLOCK) & (nodes["parent"] > 0),
        "a": terms & ~outer & ~constant,
        "a0": terms & ~outer & constant,
        "w": outer,
    }


class Gate:
    def __init__(self, observations: Observations, library: Library) -> None:
        self.library = library
        self.symbols, self.indicators = observations.symbols, observations.indicators
        self.ranges = [Interval(*ends) for ends in observations.ranges]
        self._wide_ranges = [_widened(*ends) for ends in observations.ranges]
        self._wildest = 1e3 * float(np.ptp(observations.y))
        self.pool: Pool = observations.problem.pool
        self.test: Callable[[sp.Expr], bool] | None = observations.problem.admissible
        self.limited = [kind for kind in NUMBER_KINDS if getattr(self.pool, kind) is not None]
        self.is_open = (
            self.test is None and not self.limited and set(self.pool.inner) & set(self.pool.outer) == set("+-*/")
        )

    def is_defined(self, nodes: np.ndarray, with_margin: bool = False) -> bool:
        """Whether intervals show a finite real value all over the data's range.

        `with_margin`, it must hold a little beyond the range too, where new rows will fall, and without running wild.
        """
        ranges, wildest = (self._wide_ranges, self._wildest) if with_margin else (self.ranges, np.inf)
        rows = nodes[["kind", "index", "parent", "number"]].tolist()
        values = [_ONE if kind == TERM else _ZERO for kind, *_ in rows]
        for at in range(len(rows) - 1, 0, -1):
            (kind, index, parent, number), value = rows[at], values[at]
            if kind == TERM:
                if not (parent or with_margin):
                    continue
                low, high = sorted((number * value.low, number * value.high)) if number else (0.0, 0.0)
                values[parent] = intervals.add(values[parent], Interval(low, high))
                continue
            if kind == VARIABLE:
                value = ranges[index - self.library.first_variable]
            elif index != IDENTITY:
                value = _enclosure(self.library.functions[index])(value)
            if number != 1:
                value = _power(value, number)
            if not value.defined:
                return False
            if with_margin or rows[parent][2]:  # Otherwise nothing depends on the value of an outer term.
                values[parent] = value if values[parent] is _ONE else intervals.multiply(values[parent], value)
        return bool(values[0].high - values[0].low < wildest)

    def allows(self, expr: sp.Expr) -> bool:
        return self.test is None or self.test(expr.xreplace(self.indicators))

    def passed(self, candidate: Candidate, shop: Workshop, table: np.ndarray, floor: float) -> Candidate | None:
        """The candidate, with its numbers moved to those that the pool allows; None if it is not admissible."""
        if self.is_open:
            return candidate
        if not self._has_allowed_operators(candidate.nodes):
            return None
        conformed = self._conformed(candidate, shop, table, floor) if self.limited else candidate
        if conformed is None or self.test is None:
            return conformed
        shop.spent += 2e5 * len(conformed.nodes)
        return conformed if self.allows(self.library.to_mold(conformed.nodes).to_sympy(self.symbols)) else None

    def _has_allowed_operators(self, nodes: np.ndarray) -> bool:
        """Variables join by the inner operators, and the outermost blocks by the outer ones."""
        parents = nodes["parent"]
        for at, (kind, parent) in enumerate(nodes[["kind", "parent"]].tolist()):
            children = nodes[parents == at]
            if kind == BLOCK:
                varying = children[children["span"] > 1]
                plain = at or not (nodes["kind"] == BLOCK)[1:].any()
                operators = (self.pool.inner if plain else "") + ("" if at else self.pool.outer)
                if len(varying) > 1 and not set(operators) & set("+-"):
                    return False
            elif kind == TERM:
                variables = children[children["kind"] == VARIABLE]
                parts = len(children) - max(len(variables) - 1, 0)
                operators = self.pool.inner if parent else self.pool.outer
                if not _can_multiply(self.pool.inner, len(variables), variables["number"]):
                    return False
                if not _can_multiply(operators, parts, children["number"]):
                    return False
        return True

    def _conformed(self, candidate: Candidate, shop: Workshop, table: np.ndarray, floor: float) -> Candidate | None:
        """Fix stray numbers at the nearest allowed value and refit the rest, until none strays."""
        for _ in range(4):
            nodes, moved = candidate.nodes.copy(), set()
            for kind, mask in _number_kinds(nodes).items():
                for at in np.flatnonzero(mask) if kind in self.limited else ():
                    nearest = self.pool.nearest(kind, nodes["number"][at])
                    if nearest != nodes["number"][at] or (
                        kind != "w" and nodes["free"][at] and self.pool.choices(kind)
                    ):
                        nodes["number"][at], nodes["free"][at] = nearest, 0
                        moved.add(kind)
            shop.spent += 3e5
            if not moved:
                return candidate
            if moved == {"w"}:  # A fit would solve the outer weights again.
                values = shop.values(nodes, table)
                error = max(float(np.mean((table[-1] * (table[-2] - values)) ** 2)), floor)
                return Candidate(nodes, error, candidate.cost, candidate.size, candidate.shape)
            refitted = shop.refit([nodes], table, floor)
            if not refitted:
                break
            candidate = refitted[0]
        return None


def _can_multiply(operators: str, parts: int, exponents: np.ndarray) -> bool:
    return parts < 2 or "*" in operators or ("/" in operators and int((exponents > 0).sum()) < 2)
