"""Turns a rule written as text into a `Rule`. Sums and products match in any order, and inside larger ones."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import sympy as sp

from ufosym.algebra.rules.rule import Rule, features, root_of
from ufosym.algebra.terms import facts, kinds
from ufosym.algebra.terms.conversion import Reader
from ufosym.algebra.terms.kinds import ATOM, CALL, NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import Number, float_arithmetic, is_float, over, times
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base
from ufosym.syntax.rules import RuleText

Bindings = dict[Term, Term]

_GUARDS: dict[str, Callable[[Term], bool]] = {
    ">": facts.is_positive,
    ">=": facts.is_nonnegative,
    "<": lambda u: facts.is_positive(-u),
    "<=": lambda u: facts.is_nonnegative(-u),
    "!=": facts.is_nonzero,
    "integer": facts.is_integer,
    "defined": facts.is_defined,
    "real": facts.is_real,
    "number": lambda u: u.kind == NUMBER,
    "constant": lambda u: not u.deep & kinds.SYMBOL,
}
_CALL_FLAGS = ~(kinds.TRIG - 1)


class Pattern:
    """A rule's sides, as terms of a store of their own."""

    def __init__(self, text: RuleText) -> None:
        with float_arithmetic():
            read = Reader(Store({}))
            self.left, self.right = read(text.left), read(text.right)
            self.guards = [(_GUARDS[name], read(subject)) for name, subject in text.guards]
            self.variables = {read(symbol) for symbol in text.variables}
        self.inside: dict[Term, frozenset[Term]] = {}
        self.heads = features(self.left)
        self.parts = sorted(self.left.parts, key=lambda part: (-len(self._variables_in(part)), -part.size))
        self.name = text.name

    def as_rule(self) -> Rule:
        roots = (sp.Pow, sp.Mul) if self.left.head is sp.Pow else (root_of(self.left),)
        return Rule(
            self.name,
            self.rewrite,
            roots,
            needs=self.left.surface & _CALL_FLAGS & ~kinds.POWER,
            is_identity=True,
            features=self.heads,
        )

    def _variables_in(self, pattern: Term) -> frozenset[Term]:
        if pattern not in self.inside:
            own = frozenset([pattern] if pattern in self.variables else [])
            self.inside[pattern] = own.union(*map(self._variables_in, pattern.children))
        return self.inside[pattern]

    def _is_bound(self, pattern: Term, bound: Bindings) -> bool:
        return self._variables_in(pattern) <= bound.keys()

    def build(self, pattern: Term, bound: Bindings, store: Store) -> Term:
        if pattern.kind == NUMBER:
            return store.number(pattern.coefficient)
        if pattern.kind == ATOM:
            return bound.get(pattern) or _namesake(pattern, store)
        children = [self.build(child, bound, store) for child in pattern.children]
        if pattern.kind == PRODUCT:
            return store.product(pattern.coefficient, zip(children, [e for _, e in pattern.powers]))
        return store.add(children) if pattern.kind == SUM else store.call(pattern.head, *children)

    def match(self, pattern: Term, term: Term, bound: Bindings) -> Iterator[Bindings]:
        """The bindings under which the pattern builds exactly the term."""
        term.store.work += 1
        term.store.check_work()
        if self._is_bound(pattern, bound):
            guesses: Iterator[Bindings] = iter([bound])
        elif pattern.kind == ATOM:
            guesses = iter([bound | {pattern: term}])
        elif pattern.kind == SUM:
            guesses = self._match_terms(sorted(pattern.args, key=self._looseness), term, bound)
        elif pattern.kind == PRODUCT:
            pairs = sorted(pattern.powers, key=lambda pair: self._looseness(pair[0]))
            guesses = self._match_factors(pairs, term * over(1, pattern.coefficient), bound, whole=True)
        else:
            guesses = self._match_call(pattern, term, bound)
        yield from (guess for guess in guesses if self.build(pattern, guess, term.store) is term)

    def _looseness(self, pattern: Term) -> int:
        """Fixed pieces are matched first, and bare variables last, so that they take what is left."""
        return 0 if not self._variables_in(pattern) else 2 if lone_base(pattern) in self.variables else 1

    def _match_call(self, pattern: Term, term: Term, bound: Bindings) -> Iterator[Bindings]:
        if pattern.head is sp.Pow and term.kind == PRODUCT and len(term.powers) == 1:
            yield from self._match_each(pattern.args, (term.powers[0][0], term.store.number(term.powers[0][1])), bound)
        elif term.head is pattern.head and len(term.args) == len(pattern.args):
            for args in itertools.permutations(term.args) if term.surface & kinds.EXTREME else (term.args,):
                yield from self._match_each(pattern.args, args, bound)

    def _match_each(self, patterns: Sequence[Term], terms: Sequence[Term], bound: Bindings) -> Iterator[Bindings]:
        if not patterns:
            yield bound
            return
        for extended in self.match(patterns[0], terms[0], bound):
            yield from self._match_each(patterns[1:], terms[1:], extended)

    def _match_terms(self, patterns: list[Term], total: Term, bound: Bindings) -> Iterator[Bindings]:
        first, *others = patterns
        if not others:
            yield from self.match(first, total, bound)
        elif self._is_bound(first, bound):
            piece = self.build(first, bound, total.store)
            if _has_terms(total, piece):
                yield from self._match_terms(others, total - piece, bound)
        elif total.kind == SUM:
            for part in total.args:
                for extended in self.match(first, part, bound):
                    yield from self._match_terms(others, total - part, extended)

    def _match_factors(
        self, pairs: list[tuple[Term, Number]], term: Term, bound: Bindings, whole: bool
    ) -> Iterator[Bindings]:
        """Unless `whole`, the term may have other factors, and higher powers of these."""
        if not pairs:
            yield bound
            return
        (pattern, e), *others = pairs
        if self._is_bound(pattern, bound):
            yield from (
                self._match_factors(others, term, bound, whole)
                if not whole
                else self._match_factors(others, term / self.build(pattern, bound, term.store) ** e, bound, whole)
            )
            return
        if whole and not others and pattern.kind == ATOM:
            root = term.store.number(term.coefficient) ** over(1, e) if term.coefficient > 0 or e == 1 else term
            if root.kind == NUMBER and all(e == 1 or type(over(k, e)) is int for _, k in term.powers):
                yield bound | {pattern: term.store.product(root.coefficient, [(b, over(k, e)) for b, k in term.powers])}
            return
        for base, k in term.powers:
            fits = k == e or (not whole and not is_float(k) and not is_float(e) and over(k, e) >= 1)
            takes_power = e == 1 and k != 1 and (pattern.kind == ATOM or pattern.head is sp.Pow)
            if takes_power or (fits and (pattern.kind != CALL or pattern.head is base.head)):
                for extended in self.match(pattern, base**k if takes_power else base, bound):
                    yield from self._match_factors(others, term / base**k, extended, whole)

    def _find(self, pattern: Term, term: Term) -> Iterator[tuple[Bindings, Term]]:
        """Where the pattern is a factor of the term: the bindings and the other factor."""
        pairs = sorted(pattern.powers, key=lambda pair: (self._looseness(pair[0]), pair[0].size))
        for bound in self._match_factors(pairs, term, {}, whole=False):
            piece = self.build(pattern, bound, term.store)
            exponents = dict(term.powers)
            if piece.powers and all(over(exponents.get(base, 0), e) >= 1 for base, e in piece.powers):
                yield bound, term / piece

    def _allows(self, bound: Bindings, store: Store) -> bool:
        return all(holds(self.build(subject, bound, store)) for holds, subject in self.guards)

    def rewrite(self, term: Term) -> Iterator[Term]:
        store = term.store
        for part in term.parts if self.left.kind == SUM else (term,):
            for found, cofactor in self._find(self.parts[0], part):
                for bound in self._find_partners(self.parts[1:], term, cofactor, found):
                    if self._is_bound(self.right, bound) and self._allows(bound, store):
                        yield from self._replace(term, cofactor, bound)

    def _find_partners(self, patterns: list[Term], total: Term, cofactor: Term, bound: Bindings) -> Iterator[Bindings]:
        if not patterns:
            yield bound
        elif self._is_bound(patterns[0], bound):
            if _has_terms(total, _spread(cofactor, self.build(patterns[0], bound, total.store))):
                yield from self._find_partners(patterns[1:], total, cofactor, bound)
        else:
            for part in total.args:
                if not cofactor.powers or set(cofactor.powers) <= set(part.powers):
                    for extended in self.match(patterns[0], part / cofactor, bound):
                        yield from self._find_partners(patterns[1:], total, cofactor, extended)

    def _replace(self, term: Term, cofactor: Term, bound: Bindings) -> Iterator[Term]:
        store = term.store
        right = self.build(self.right, bound, store)
        if self.left.kind != SUM:
            yield cofactor * right
            return
        pieces = [_spread(cofactor, self.build(part, bound, store)) for part in self.parts]
        present = {part.powers: part.coefficient for part in term.args}
        ratios = [
            over(present[p.powers], p.coefficient) for piece in pieces for p in piece.parts if p.powers in present
        ]
        for ratio in dict.fromkeys(ratios):  # Unequal coefficients leave a remainder of one term or another.
            yield store.add([term, *(piece * times(ratio, -1) for piece in pieces), cofactor * right * ratio])


def _spread(factor: Term, total: Term) -> Term:
    return total.store.add([factor * part for part in total.parts])


def _has_terms(total: Term, pieces: Term) -> bool:
    return {part.powers for part in pieces.parts} <= {part.powers for part in total.parts}


def _namesake(atom: Term, store: Store) -> Term:
    """A quoted name stands for the formula's own symbol of that name, whatever its assumptions."""
    if atom.head.is_Symbol:
        for term in store.memo["kernels"]:
            if term.kind == ATOM and term.head.is_Symbol and term.head.name == atom.head.name:
                return term
    return store.atom(atom.head, atom.surface, atom.size)
