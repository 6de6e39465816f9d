"""Simplifies equations and inequalities. Their solutions must stay the same, so here no domain may widen."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.algebra.engine import Engine
from ufosym.algebra.normal.polynomials import common_powers, divided, multiply_out, scale_of
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import Reader, holds_complex, write
from ufosym.algebra.terms.facts import (
    bounds,
    is_defined,
    is_nonnegative,
    is_nonzero,
    is_positive,
    is_real,
    truth,
    weak_sign,
)
from ufosym.algebra.terms.kinds import ATOM, NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import content, is_float, over
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base, substitute
from ufosym.core.trees import size
from ufosym.numerics.intervals import SIGNS_THAT_SATISFY, enclose_call

_INCREASING = {sp.exp, sp.log, sp.sinh, sp.tanh, sp.asin, sp.atan, sp.asinh, sp.acosh, sp.atanh, sp.erf}
_MOST_BOUNDS = 12
_INVERSES = {sp.exp: sp.log, sp.log: sp.exp, sp.sinh: sp.asinh, sp.asinh: sp.sinh}
_ZERO_ONLY_AT_ZERO = {sp.Abs, sp.sign, sp.sinh, sp.tanh, sp.asin, sp.atan, sp.asinh, sp.atanh, sp.erf}

Sides = tuple[Term, Term]
Restriction = tuple[Any, ...]


def restrictions(expr: sp.Basic, read: Callable[[sp.Basic], Term]) -> Iterator[Restriction]:
    """What must hold for `expr` to be defined, beyond what the box ensures."""
    if isinstance(expr, sp.Piecewise):
        yield from () if is_defined(read(expr)) else ((expr,),)
        return
    is_operation = expr.is_Add or expr.is_Mul or expr.is_Pow or expr.is_Function
    if not is_operation or not all(isinstance(argument, sp.Expr) for argument in expr.args):
        return
    for argument in expr.args:
        yield from restrictions(argument, read)
    if (
        expr.is_Add
        or expr.is_Mul
        or isinstance(expr, AppliedUndef)
        or (expr.is_Pow and expr.exp.is_Integer and expr.exp > 0)
    ):
        return
    args = [read(argument) for argument in expr.args]
    if expr.func is sp.log or (expr.is_Pow and expr.exp.is_Number):
        if expr.func is sp.log or expr.exp < 0:
            bases = [base * over(1, scale_of(base)) for base, e in factored(args[0]).powers if e > 0]
            yield from (("nonzero", base) for base in bases if not is_nonzero(base))
        if (expr.func is sp.log or expr.exp % 1) and not is_nonnegative(args[0]):
            yield "nonnegative", args[0] * over(1, abs(scale_of(args[0])))
    elif not enclose_call(expr.func, [bounds(argument)._replace(defined=True) for argument in args]).defined:
        yield expr.func, *args


class Relation:
    """One equation or inequality on its way to a shorter one."""

    def __init__(self, relation: sp.Rel, read: Reader, engine: Engine) -> None:
        self.read, self.engine, self.store = read, engine, read.store
        self.start, self.head = relation, relation.func
        self.is_ordered = self.head not in (sp.Eq, sp.Ne)
        self.restrictions = self._restrictions(*relation.args)

    def steps(self) -> Iterator[tuple[str, sp.Basic]]:
        """Each move that shortens the relation, with the relation after it."""
        current = self.start
        sides = self.read(current.lhs), self.read(current.rhs)
        cost = float("inf") if sides[0].size + sides[1].size + 1 < size(current) else sides[0].cost + sides[1].cost
        while True:
            offers = sorted(self._offers(*sides), key=lambda offer: offer[1].cost + offer[2].cost)
            for name, left, right in offers:
                if left.cost + right.cost < cost - 1e-6 and self._keeps_solutions(left, right):
                    shorter = self.head(write(left), write(right), evaluate=False)
                    if size(shorter) <= size(current):
                        current, sides, cost = shorter, (left, right), left.cost + right.cost
                        yield name, current
                        break
            else:
                break
        verdict = None if self.restrictions else truth(self.store.call(self.head, *sides))
        if verdict is not None:
            yield "decide by the ranges", sp.true if verdict else sp.false

    def _offers(self, left: Term, right: Term) -> list[tuple[str, Term, Term]]:
        offers = []
        try:
            for name, (a, b) in self._moves(left, right):
                offers += [(name, a, b), (name, self._best(a), self._best(b))]
        except ArithmeticError:
            pass
        return offers

    def _best(self, term: Term) -> Term:
        return self.engine.best(term).term

    def _moves(self, left: Term, right: Term) -> Iterator[tuple[str, Sides]]:
        yield "simplify the sides", (left, right)
        gap = left - right
        yield "cancel across the sides", self._spread(gap, left, right)
        on_both = [part for part in left.parts if part in right.parts and is_defined(part)]
        yield "cancel across the sides", (left - self.store.add(on_both), right - self.store.add(on_both))
        yield "divide both sides", self._divided(left, right)
        if right.kind == NUMBER and left.kind == PRODUCT and left.coefficient > 0:
            yield "divide both sides", (left.rest, right / left.coefficient)
        if left.head is right.head and left.head in _INCREASING and is_real(left.args[0] - right.args[0]):
            yield "undo a function on both sides", (left.args[0], right.args[0])
        if self.head is sp.Eq and not right.deep & (kinds.SYMBOL | kinds.NONREAL) and (solved := _undone(left, right)):
            yield "undo a function on both sides", solved
        if left.coefficient == right.coefficient == 1 and len(left.powers) == len(right.powers) == 1:
            (a, e), (b, k) = left.powers[0], right.powers[0]
            if e == k and e > 0 and is_real(a) and is_real(b) and (e % 2 or (is_nonnegative(a) and is_nonnegative(b))):
                yield "undo a power on both sides", (a, b)
        for form in (gap, self._best(gap), multiply_out(gap), factored(gap)):
            yield "drop factors that are never zero", self._spread(self._essential(form), left, right)

    def _spread(self, gap: Term, left: Term, right: Term) -> Sides:
        """Sides whose difference is `gap`, on which terms stay where they were unless that costs a minus sign."""
        stays = {part.powers for part in left.parts if part.powers} - {part.powers for part in right.parts}
        new_left = self.store.add([p for p in gap.parts if p.powers in stays or (p.coefficient > 0 and p.powers)])
        if new_left.kind == NUMBER and not self.is_ordered:
            return new_left - gap, new_left
        return new_left, new_left - gap

    def _divided(self, left: Term, right: Term) -> Sides:
        parts = [part for part in (*left.parts, *right.parts) if part is not self.store.zero]
        if not parts:
            return left, right
        common = [(base, e) for base, e in common_powers(parts) if self._sign(base) > 0]
        sizes = [abs(part.coefficient) for part in parts]
        scale = content(sizes) if not any(map(is_float, sizes)) else sizes[0]
        if all(part.coefficient < 0 for part in parts):
            scale, left, right = (-scale, right, left) if self.is_ordered else (-scale, left, right)
        return divided(left, scale, common), divided(right, scale, common)

    def _sign(self, factor: Term) -> int:
        """What dividing by the factor does to the relation: 1 keeps it, -1 mirrors it, and 0 is not allowed."""
        return 0 if not is_nonzero(factor) else weak_sign(factor) if self.is_ordered else 1

    def _essential(self, gap: Term) -> Term:
        """The part of a difference that decides its sign, or for an equation just whether it is zero."""
        if gap.kind == SUM:
            scale = scale_of(gap)
            return gap * over(1, abs(scale)) if not is_float(scale) else gap
        if gap.kind == NUMBER:
            return gap
        sign, kept = -1 if gap.coefficient < 0 and self.is_ordered else 1, []
        for base, e in gap.powers:
            direction = self._sign(base)
            if direction:
                sign *= direction if type(e) is int and e % 2 else 1
            elif self.is_ordered:
                kept.append((base, e))
            elif e > 0:
                is_plain = base.head in _ZERO_ONLY_AT_ZERO and is_real(base.args[0])
                kept.append((base.args[0] if is_plain else base, 1))
        return self.store.product(sign, kept)

    def _restrictions(self, *sides: sp.Basic) -> set[Restriction]:
        return {found for side in sides for found in restrictions(side, lambda part: self._best(self.read(part)))}

    def _keeps_solutions(self, left: Term, right: Term) -> bool:
        lost = self.restrictions - self._restrictions(write(left), write(right))
        return all(
            self._holds_at_solution(found, left, right)
            or (found[0] == "nonzero" and self._fails_at_root(found[1], left, right))
            for found in lost
        )

    def _holds_at_solution(self, restriction: Restriction, left: Term, right: Term) -> bool:
        """x = 9 needs no word that x is not negative."""
        holds = {"nonzero": is_nonzero, "nonnegative": is_nonnegative}.get(restriction[0])
        if holds is None or self.head is not sp.Eq or right.deep & kinds.SYMBOL:
            return False
        try:
            there = substitute(restriction[1], left, right)
        except ArithmeticError:
            return False
        return not there.deep & kinds.SYMBOL and is_defined(there) and holds(there)

    def _fails_at_root(self, pole: Term, left: Term, right: Term) -> bool:
        """A pole may go if the new relation is false there anyway."""
        for part in pole.parts:
            symbol, rest = lone_base(part), pole - part
            if symbol is not None and symbol.kind == ATOM and not rest.deep & kinds.SYMBOL:
                root = rest * over(-1, part.coefficient)
                try:
                    there = substitute(left - right, symbol, root)
                except ArithmeticError:
                    return False
                return truth(self.store.call(self.head, there, self.store.zero)) is False
        return False


def _undone(left: Term, value: Term) -> Sides | None:
    """From f(u) = value to u = a constant, where there is just one."""
    if not all(map(is_real, left.children)):
        return None
    if left.head in _INVERSES and (left.head is not sp.exp or is_positive(value)):
        return left.args[0], value.apply(_INVERSES[left.head])
    if left.coefficient == 1 and len(left.powers) == 1 and is_positive(value):
        base, e = left.powers[0]
        if e != 1 and ((e % 2 and (type(e) is int or abs(e) < 2)) or is_nonnegative(base)):
            return base, value ** over(1, e)
    return None


def without_implied_bounds(logic: sp.And | sp.Or) -> sp.Basic:
    """Of the comparisons of one formula with numbers, drops those that change nothing: x > 1 beside x > 2."""
    joined, kept = all if logic.func is sp.And else any, list(logic.args)
    groups = defaultdict(list)
    for part in logic.args:
        if is_relation(part) and part.rhs.is_Number and part.rhs.is_finite:
            groups[part.lhs].append(part)

    def truths(parts: list[sp.Rel], stops: list[sp.Expr]) -> list[bool]:
        return [joined(sp.sign(u - sp.Rational(p.rhs)) in SIGNS_THAT_SATISFY[p.func] for p in parts) for u in stops]

    for subject, parts in groups.items():
        if not 2 <= len(parts) <= _MOST_BOUNDS or holds_complex(subject):
            continue
        ends = sorted({sp.Rational(part.rhs) for part in parts})
        stops = [ends[0] - 1, *ends, *((a + b) / 2 for a, b in itertools.pairwise(ends)), ends[-1] + 1]
        wanted = truths(parts, stops)
        if not any(wanted) or (all(wanted) and subject.is_Symbol):  # Any other subject may be undefined.
            kept = [*(part for part in kept if part not in parts), sp.true if wanted[0] else sp.false]
            continue
        for part in list(parts):
            if len(parts) > 1 and truths(others := [other for other in parts if other is not part], stops) == wanted:
                parts = others
                kept.remove(part)
    return logic.func(*kept)


def is_relation(expr: sp.Basic) -> bool:
    return expr.func in SIGNS_THAT_SATISFY and all(isinstance(side, sp.Expr) for side in expr.args)
