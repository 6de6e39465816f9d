"""The store builds terms in canonical form, with like terms and like factors merged as sympy would hold them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from operator import attrgetter
from typing import Any

import sympy as sp

from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import ATOM, CALL, EVEN, NUMBER, ODD, PRODUCT, SUM
from ufosym.algebra.terms.numbers import (
    Number,
    OutOfWork,
    as_exponent,
    number_cost,
    plus,
    prime_powers,
    raised,
    tidy,
    times,
)
from ufosym.algebra.terms.term import Powers, Term, looks_negative

_ZERO_AT_ZERO = {sp.sin, sp.tan, sp.sinh, sp.tanh, sp.asin, sp.atan, sp.asinh, sp.atanh, sp.Abs, sp.sign}
_ONE_AT_ZERO = {sp.cos, sp.cosh, sp.exp}
_BY_SERIAL = attrgetter("serial")


def _number_flags(value: Number) -> int:
    if type(value) is not Decimal:
        return 0
    return kinds.FLOAT | kinds.FITTED if value.scaleb(1 - value.adjusted()) % 1 else kinds.FLOAT


class Store:
    """The terms of one job, with what is known of them and a count of the work spent.

    With `real_parts`, only the points at which every part of a term is real count. Otherwise a term has sympy's value,
    on the principal branches, wherever that is finite.
    """

    def __init__(
        self,
        box: Mapping[sp.Symbol, tuple[float, float]],
        real_parts: bool = False,
        measure: Callable[[Term], float] | None = None,
    ) -> None:
        self.box, self.real_parts = box, real_parts
        self.complex_flags = kinds.NONREAL if real_parts else kinds.MAY_BE_COMPLEX  # A term with none of these is real.
        self.table: dict[Any, Term] = {}
        self.memo: defaultdict[Any, dict] = defaultdict(dict)
        self.penalties: dict[Any, float] = {}  # Added to the cost of each call of a function.
        self.nonnegative: set[Term] = set()  # So wherever the input is defined.
        self.float_bits = 53  # The most that a float of the input has.
        self.measure = measure
        self.long_float = 0.0  # Added to the cost of a float with many digits.
        self.effort = 1.0  # Scales the breadth and the budgets of searches.
        self.work = 0
        self.work_limit: float = float("inf")
        self.zero, self.one = self.number(0), self.number(1)

    def check_work(self, planned: int = 0) -> None:
        if self.work + planned > self.work_limit:
            raise OutOfWork

    @contextmanager
    def allowance(self, work: float) -> Iterator[None]:
        """Lowers the limit for a part of the job."""
        outer_limit, self.work_limit = self.work_limit, min(self.work_limit, self.work + work)
        try:
            yield
        finally:
            self.work_limit = outer_limit

    def _new(self, key: Any, kind: int, size: int, cost: float, surface: int, deep: int) -> Term:
        term = self.table[key] = Term()
        term.store, term.kind, term.serial = self, kind, len(self.table)
        term.size, term.cost, term.node_cost, term.surface, term.deep = size, cost, cost, surface, deep | surface
        term.coefficient, term.powers, term.args = 1, ((term, 1),), ()
        term.head = term.source = None
        term.kernels = term.leaves = 0
        return term

    def _measured(self, term: Term) -> Term:
        if self.measure is not None:
            term.cost = self.measure(term)
        return term

    def _kernel(self, term: Term, head: Any) -> Term:
        numbering = self.memo["kernels"]
        numbering[term] = len(numbering)
        term.head, term.kernels, term.leaves = head, 1 << len(numbering) % 256, 1
        return term

    def number(self, value: Number) -> Term:
        key = value, type(value)
        term = self.table.get(key)
        if term is None:
            term = self._new(key, NUMBER, 1, number_cost(value, self.long_float), _number_flags(value), 0)
            term.coefficient, term.powers = value, ()
            self._measured(term)
        return term

    def coerce(self, value: Term | Number) -> Term:
        return value if isinstance(value, Term) else self.number(value)

    def atom(self, source: sp.Basic, flags: int, size: int = 1) -> Term:
        term = self.table.get(source)
        if term is None:
            term = self._kernel(self._new(source, ATOM, size, size, flags, 0), source)
            self._measured(term).source = source
        return term

    @property
    def pi(self) -> Term:
        return self.atom(sp.pi, kinds.CONSTANT)

    @property
    def imaginary_unit(self) -> Term:
        return self.atom(sp.I, kinds.NONREAL)

    def add(self, terms: Iterable[Term]) -> Term:
        merged: dict[Powers, Term] = {}
        totals: dict[Powers, Number] = {}
        for term in terms:
            for part in term.args if term.kind == SUM else (term,):
                self.work += 1
                powers = part.powers
                if powers in merged:
                    totals[powers] = plus(totals.get(powers, merged[powers].coefficient), part.coefficient)
                else:
                    merged[powers] = part
        for powers, total in totals.items():
            merged[powers] = self.monomial(total, powers)
        zero = self.zero
        return self._sum([part for part in merged.values() if part is not zero])

    def _sum(self, parts: list[Term]) -> Term:
        if len(parts) < 2:
            return parts[0] if parts else self.zero
        parts.sort(key=_BY_SERIAL)
        args = tuple(parts)
        term = self.table.get(args)
        if term is None:
            size, cost, surface, deep, kernels, leaves = 1, 1.0, 0, 0, 0, 0
            for part in args:
                size += part.size
                cost += part.node_cost
                surface |= part.surface
                deep |= part.deep
                kernels |= part.kernels
                leaves += part.leaves
            term = self._new(args, SUM, size, cost, surface, deep)
            term.args, term.kernels, term.leaves = args, kernels, leaves
            self._measured(term)
        return term

    def scale(self, term: Term, factor: Number) -> Term:
        return term if factor == 1 else self.monomial(times(term.coefficient, factor), term.powers)

    def monomial(self, coefficient: Number, powers: Powers) -> Term:
        """For powers that are canonical already, such as some of a product's."""
        self.work += 1
        if not powers or not coefficient:
            return self.number(coefficient)
        if len(powers) == 1 and powers[0][1] == 1:
            base = powers[0][0]
            if coefficient == 1:
                return base
            if base.kind == SUM:  # sympy spreads a number over a lone sum.
                return self._sum([self.scale(part, coefficient) for part in base.args])
        key = coefficient, type(coefficient), powers
        return self.table.get(key) or self._new_product(key, coefficient, powers)

    def _new_product(self, key: Any, coefficient: Number, powers: Powers) -> Term:
        surface = deep = kernels = leaves = 0
        size = int(len(powers) > 1)
        cost = float(size)
        if coefficient != 1:
            size, cost, surface = 2, 1 + number_cost(coefficient, self.long_float), _number_flags(coefficient)
        for base, exponent in powers:
            size += base.size
            cost += base.node_cost
            surface |= base.surface | kinds.NESTED if base.kind == SUM else base.surface
            deep |= base.deep
            kernels |= base.kernels
            leaves += base.leaves
            if exponent != 1:
                size += 2
                cost += 1 + number_cost(exponent)
                if type(exponent) is not int:
                    surface |= kinds.ROOT | _number_flags(exponent)
                    if base.kind == NUMBER:  # The root of a number can combine even with itself.
                        surface, leaves = surface | kinds.CONSTANT, leaves + 1
                surface |= (kinds.DENOMINATOR if exponent < 0 else 0) | (0 if -9 < exponent < 9 else kinds.GROWS)
        term = self._new(key, PRODUCT, size, cost, surface, deep)
        term.coefficient, term.powers, term.kernels, term.leaves = coefficient, powers, kernels, leaves
        return self._measured(term)

    def multiply(self, terms: Iterable[Term]) -> Term:
        terms = list(terms)
        numbers = [term.coefficient for term in terms if term.coefficient != 1]
        powers = [pair for term in terms for pair in term.powers]
        symbols = {base for base, _ in powers if base.kind == ATOM and base.head is not sp.I}
        if len(numbers) < 2 and len(symbols) == len(powers):  # Nothing merges, as in each term of a long polynomial.
            return self.monomial(numbers[0] if numbers else 1, tuple(sorted(powers, key=lambda pair: pair[0].serial)))
        return self.product(1, [(term, 1) for term in terms])

    def product(self, coefficient: Number, pairs: Iterable[tuple[Term, Number]]) -> Term:
        """Any bases with any numeric exponents. Merging may widen the domain, and never shrinks it."""
        factors: dict[Term, Number] = {}
        pending = list(pairs)
        special = 0
        while pending:
            base, exponent = pending.pop()
            if base in factors:
                exponent = as_exponent(plus(exponent, factors.pop(base)))
            if not exponent:
                continue
            kind = base.kind
            if kind != NUMBER and kind != PRODUCT:
                if type(exponent) is not int and self._has_branches(base):
                    power = base, self.number(exponent)
                    pending.append((self.table.get((sp.Pow, power)) or self._new_call(sp.Pow, power), 1))
                    continue
                if base.head is sp.exp or base.head is sp.I:
                    special += 1 if exponent == 1 else 2
            elif type(exponent) is int:
                coefficient = times(coefficient, raised(base.coefficient, exponent))
                pending += (
                    base.powers if exponent == 1 else [(b, as_exponent(times(e, exponent))) for b, e in base.powers]
                )
                continue
            elif kind == NUMBER:
                value = base.coefficient
                if value in (0, 1) or (value > 0 and Decimal in (type(value), type(exponent))):
                    coefficient = times(coefficient, raised(value, exponent))
                    continue
                special += 2
            elif opened := self._open_root(base, exponent):
                pending += opened
                continue
            factors[base] = exponent
        self.work += len(factors)
        if special > 1:
            return self._merge_special(coefficient, factors)
        return self.monomial(coefficient, tuple([(base, factors[base]) for base in sorted(factors, key=_BY_SERIAL)]))

    def _has_branches(self, base: Term) -> bool:
        """Whether the base is I, or an exp(u) whose root is not exp(u/2) because u may be complex."""
        return base.head is sp.I or (base.head is sp.exp and bool(base.deep & self.complex_flags))

    def _open_root(self, base: Term, exponent: Number) -> list[tuple[Term, Number]]:
        magnitude = abs(base.coefficient)
        if magnitude != 1:
            return [
                (self.number(magnitude), exponent),
                (self.monomial(1 if base.coefficient > 0 else -1, base.powers), exponent),
            ]
        (inner, power), *others = base.powers
        # The root of an odd power is real only where `inner` is not negative. The root of a root merges anywhere.
        merges = abs(power) < 1 or (power % 2 and self.real_parts and not inner.deep & kinds.NONREAL)
        return [(inner, as_exponent(times(power, exponent)))] if merges and not others and base.coefficient == 1 else []

    def _merge_special(self, coefficient: Number, factors: dict[Term, Number]) -> Term:
        """Leaves one exponential, at most one I, and roots of numbers with exponents between 0 and 1."""
        growth, primes = [], defaultdict[int, Number](int)
        for base, exponent in list(factors.items()):
            if base.head is sp.exp:
                growth.append(self.scale(base.args[0], factors.pop(base)))
            elif base.head is sp.I:
                coefficient = -coefficient if factors.pop(base) % 4 > 1 else coefficient
                factors |= {base: 1} if exponent % 2 else {}
            elif base.kind == NUMBER and base.coefficient > 0:
                del factors[base]
                for prime, count in prime_powers(base.coefficient).items():
                    primes[prime] += count * exponent
        roots = defaultdict[Fraction, int](lambda: 1)
        for prime, exponent in primes.items():
            coefficient = times(coefficient, raised(prime, int(exponent // 1)))
            roots[exponent % 1] *= prime
        factors |= {self.number(radicand): exponent for exponent, radicand in roots.items() if exponent}
        exponential = self.call(sp.exp, self.add(growth)) if growth else self.one
        if exponential.kind == CALL and exponential.head is sp.exp:
            factors[exponential], exponential = 1, self.one
        term = self.monomial(coefficient, tuple([(base, factors[base]) for base in sorted(factors, key=_BY_SERIAL)]))
        return term if exponential is self.one else term * exponential

    def call(self, head: Any, *args: Term) -> Term:
        self.work += 2
        term = self.table.get((head, args))
        if term is not None:
            return term
        if head is sp.Min or head is sp.Max:
            args = tuple(sorted(set(args), key=_BY_SERIAL))
            if len(args) == 1:
                return args[0]
        return self._reduce_call(head, args) or self.table.get((head, args)) or self._new_call(head, args)

    def _reduce_call(self, head: Any, args: tuple[Term, ...]) -> Term | None:
        u = args[0]
        if head is sp.Pow:
            if args[1].kind == NUMBER:
                return self.product(1, ((u, as_exponent(args[1].coefficient)),))
            if u.head is sp.exp and not self._has_branches(u):
                return self.call(sp.exp, u.args[0] * args[1])
            return u if u is self.one else None
        if u is self.zero:
            return u if head in _ZERO_AT_ZERO else self.one if head in _ONE_AT_ZERO else None
        if head is sp.exp:
            return self._reduce_exponential(u)
        if head is sp.log and u is self.one:
            return self.zero
        if head is sp.Abs and u.kind != SUM and u.coefficient != 1:
            return self.scale(self.call(head, u.rest) if u.powers else self.one, abs(u.coefficient))
        if (head in ODD or head in EVEN) and looks_negative(u):
            return self.scale(self.call(head, -u), -1 if head in ODD else 1)
        return None

    def _reduce_exponential(self, u: Term) -> Term | None:
        """sympy takes float constants and multiples of logarithms out of an exponent."""
        for part in u.parts:
            if not part.powers:
                if type(part.coefficient) is Decimal and abs(part.coefficient) < 300:
                    return self.scale(self.call(sp.exp, u - part), tidy(part.coefficient.exp()))
            elif len(part.powers) == 1 and part.powers[0][0].head is sp.log and part.powers[0][1] == 1:
                power = part.powers[0][0].args[0], as_exponent(part.coefficient)
                return self.product(1, (power, (self.call(sp.exp, u - part), 1)))
        return None

    def _new_call(self, head: Any, args: tuple[Term, ...]) -> Term:
        size = 1 + (len(args) // 2 if head is sp.Piecewise else 0) - (head is sp.exp and args[0] is self.one)
        cost, deep = size + 0.05 + self.penalties.get(head, 0.0), 0
        for argument in args:
            size += argument.size
            cost += argument.node_cost
            deep |= argument.deep
        surface = kinds.HEAD_FLAGS.get(head, kinds.OTHER) | (0 if deep & kinds.SYMBOL else kinds.CONSTANT)
        term = self._kernel(self._new((head, args), CALL, size, cost, surface, deep), head)
        term.args = args
        return self._measured(term)

    def rebuild(self, term: Term, children: tuple[Term, ...]) -> Term:
        if children == term.children:
            return term
        if term.kind == PRODUCT:
            return self.product(term.coefficient, zip(children, [exponent for _, exponent in term.powers]))
        return self.add(children) if term.kind == SUM else self.call(term.head, *children)
