"""The one front on which minimax forms, the search's forms and the pruned input compete."""

import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import sympy as sp

from ufosym.core.trees import size
from ufosym.fitting.front import Front
from ufosym.shorten.costs import Cost, constants
from ufosym.shorten.poles import is_regular, with_held_inputs, with_margins
from ufosym.shorten.refitting import refitted, rounded, rounding_error, with_fewer_constants
from ufosym.shorten.targets import Target

EXACT = 1e-12  # A formula this close is the function itself, whose poles are its own.
_MOST_REFITS = 6  # Each one sees the worst points of the check before it.
_HOPELESS = 2.0  # Times the limit. No refit brings a formula within it from a root mean square error above this.


class Entry(NamedTuple):
    """A formula that is free of poles, with its cost and its error on the checked points."""

    cost: float
    error: float
    expr: sp.Expr


class Competition:
    """Takes formulas, gives them their best constants, and keeps those that are safe to use.

    Only those that pass `admissible` are kept. Parts in `own` belong to the function itself, and may be singular in
    the margins. `oversized` is the least size of those that were refused only for having more than `max_size` nodes.
    """

    def __init__(
        self,
        target: Target,
        cost: Cost,
        admissible: Callable[[sp.Expr], bool] = lambda expr: True,
        go_on: Callable[[], bool] = lambda: True,
        own: Collection[sp.Basic] = (),
        max_size: float = math.inf,
    ) -> None:
        self.target, self.cost, self.admissible, self.go_on, self.own = target, cost, admissible, go_on, own
        self.max_size, self.oversized = max_size, math.inf
        self.within: list[Entry] = []
        self._missed: list[Entry] = []
        self._others: list[Iterable[sp.Expr]] = []

    @property
    def is_met(self) -> bool:
        return bool(self.within)

    @property
    def best(self) -> Entry | None:
        """The cheapest within the tolerance; among equals the shortest, and then the closest."""
        return min(self.within, key=lambda entry: (entry.cost, size(entry.expr), entry.error), default=None)

    @property
    def least_cost(self) -> float:
        return min((entry.cost for entry in self.within), default=math.inf)

    def _guarded(self, expr: sp.Expr) -> sp.Expr:
        """Safe in the margins, in the cheaper of two ways."""
        by_parts = with_margins(expr, self.target, self.own)
        if by_parts is not None and constants(by_parts) <= constants(expr) + 1:
            return by_parts
        by_inputs = with_held_inputs(expr, self.target)
        return by_inputs if by_parts is None else min(by_parts, by_inputs, key=self.cost)

    def _safe(self, expr: sp.Expr, error: float) -> sp.Expr | None:
        target = self.target
        if error > EXACT * target.unit and not target.has_gaps:
            expr = self._guarded(expr) if is_regular(expr, target) else None
        return (
            expr
            if expr is not None and len(expr.atoms(sp.Float)) <= target.most_constants and self.admissible(expr)
            else None
        )

    def _add(self, expr: sp.Expr, error: float) -> None:
        if size(expr) <= self.max_size:
            (self.within if error <= self.target.limit else self._missed).append(Entry(self.cost(expr), error, expr))
        elif error <= self.target.limit:
            self.oversized = min(self.oversized, size(expr))

    def _finished(self, expr: sp.Expr, error: float) -> tuple[sp.Expr | None, float]:
        """Safe, and with as few digits as half its slack allows. Also the limit, less what rounding may add."""
        target = self.target
        limit = target.limit - rounding_error(expr, target) * (error > EXACT * target.unit)
        room, fitted = (limit - error) / 2, target.error(expr)
        forms = (rounded(expr, target, fitted + share * room) for share in (1.0, 0.1, 0.01) if room > 0)
        short = next((form for form in forms if target.check(form)[0] <= error + 1.2 * room), expr)
        return self._safe(short, target.check(short)[0]) if room >= 0 else None, limit

    def _enter(self, expr: sp.Expr) -> bool:
        """Whether a fitted formula is safe and within the tolerance, if need be after refits to its worst points."""
        target = self.target
        for _ in range(_MOST_REFITS):
            error, worst = target.check(expr)
            if error <= target.limit:
                finished, limit = self._finished(expr, max(error, target.error(expr)))
                if finished is None:
                    return False
                error, worst = target.final_check(finished)
                if error <= limit:
                    self._add(finished, error)
                    return True
            if not target.learn(worst):
                break
            expr, error = refitted(expr, target)
            if error > target.limit:
                break
        self.keep_for_front([expr])
        return False

    def offer(self, expr: sp.Expr) -> float:
        """Enter the formula, or a simpler one made from it. Returns its error once fitted; inf if it fails a check."""
        target = self.target
        expr, error = refitted(expr, target, _HOPELESS * target.limit)
        if error > target.limit:
            self.keep_for_front([expr])
            return error
        forms = sorted(with_fewer_constants(expr, target), key=self.cost)
        return error if any(self.cost(form) > self.least_cost or self._enter(form) for form in forms) else math.inf

    def offer_as_it_is(self, expr: sp.Expr, is_safe: bool = False) -> None:
        """For a formula whose form and constants must stay. `is_safe` says that its margins are known to be clear."""
        error = self.target.final_check(expr)[0]
        if error < math.inf and self.admissible(expr) and (is_safe or self._safe(expr, error) == expr):
            self._add(expr, error)

    def with_short_weights(self, expr: sp.Expr) -> sp.Expr:
        """Rounded within half its slack, but for its exponents, on which its unit depends."""
        target = self.target
        room = max(target.limit - target.check(expr)[0], 0.0) / 2
        short = rounded(expr, target, target.error(expr) + room, keep_exponents=True) if room else expr
        return short if target.check(short)[0] <= target.limit and self.admissible(short) else expr

    def keep_for_front(self, formulas: Iterable[sp.Expr]) -> None:
        """These are not looked at unless the front is asked for."""
        self._others.append(formulas)

    def front(self) -> list[Entry]:
        """By rising cost and falling error. It has the best formula, and none as cheap that is within the tolerance."""
        target, best = self.target, self.best
        front: Front[Entry] = Front()
        for entry in [best, *(entry for entry in self.within if entry.cost > best.cost)] if best else ():
            front.add(entry.cost, entry.error, entry)
        for entry in self._missed:
            front.add(entry.cost, entry.error, entry)
        others = dict.fromkeys(expr for formulas in self._others for expr in formulas)
        for expr in sorted((expr for expr in others if size(expr) <= self.max_size), key=self.cost):
            if front.improves(self.cost(expr), target.error(expr) / 4) and (self.go_on() or len(front) < 3):
                expr, error = refitted(expr, target)
                safe = self._safe(rounded(expr, target, 1.02 * error), error) if error < math.inf else None
                if safe is not None and size(safe) <= self.max_size:
                    entry = Entry(self.cost(safe), max(target.check(safe)[0], target.error(safe)), safe)
                    if entry.error > target.limit or entry.cost > self.least_cost:
                        front.add(entry.cost, entry.error, entry)
        return [member.item for member in front]
