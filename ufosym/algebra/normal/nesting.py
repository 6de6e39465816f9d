"""Writes a polynomial with few nodes: a greedy multivariate Horner scheme that factors at every level.

A polynomial that does not factor is split into the terms that share a generator or a divisor, and the others. Shared
divisors are found by algebraic division, as in the factoring of logic functions (Brayton and McMullen).
"""

import itertools
from collections.abc import Iterator
from operator import add, sub
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx

from ufosym.algebra.normal.quotient_ring import Polynomial, irreducible_factors
from ufosym.algebra.normal.rational import Monomials, as_number, flat_sum, monomials_of, with_float_scales
from ufosym.algebra.terms.kinds import PRODUCT, SUM
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term

# For polynomials of up to so many terms, so many splits are followed to the end. Longer ones take the first.
_SPLITS_TRIED = ((6, 3), (16, 2))
_LONGEST_DIVISOR = 8


def signed_product(store: Store, coefficient: Any, pairs: list[tuple[Term, int]]) -> Term:
    """The product, with its minus sign or its sums' signs moved to wherever that is shortest."""
    best = store.product(coefficient, pairs)
    for base, n in best.powers if best.kind == PRODUCT else ():
        if base.kind == SUM and type(n) is int and (base, n) in best.powers:
            flipped = store.product(-1 if n % 2 else 1, [(best, 1), (base, -n), (-base, n)])
            best = flipped if flipped.cost < best.cost else best
    return best


def joined(factors: list[tuple[Polynomial, int]]) -> list[tuple[Polynomial, int]]:
    """Multiplies the factors whose product is no longer than they are, as x - 1 and x + 1."""
    sums = [k for k, (factor, _) in enumerate(factors) if len(factor) > 1]
    for i, j in itertools.combinations(sums, 2):
        (a, m), (b, n) = factors[i], factors[j]
        if m == n and len(a) * len(b) <= _LONGEST_DIVISOR**2 and len(a * b) <= max(len(a), len(b)):
            return joined([(a * b, n) if k == i else pair for k, pair in enumerate(factors) if k != j])
    return factors


class Nester:
    """For polynomials in fixed generators. `known` are divisors to look for, some with a short form of their own."""

    def __init__(
        self, store: Store, generators: list[Term], known: list[tuple[Monomials, Term | None]], as_floats: bool
    ) -> None:
        self.store, self.generators, self.as_floats = store, generators, as_floats
        self.context = fmpq_mpoly_ctx.get(("g", len(generators)), "lex")
        self.known = [(self.context.from_dict(monomials), term) for monomials, term in known if term]
        self.divisors = [monomials for monomials, _ in known]
        self.found: dict[frozenset, Term] = {}
        self.split: dict[str, Term] = {}

    def nested(self, monomials: Monomials) -> Term:
        if len(monomials) < 2:
            return flat_sum(self.store, self.generators, monomials, self.as_floats)
        key = frozenset(monomials.items())
        if key not in self.found:
            self.store.check_work()
            self.found[key] = self._as_product(self.context.from_dict(monomials))
        return self.found[key]

    def _factors(self, p: Polynomial) -> tuple[Any, list[tuple[Polynomial, int]]]:
        constant, factors = irreducible_factors(p, self.store)
        return constant, joined(factors)

    def _as_product(self, p: Polynomial) -> Term:
        constant, factors = self._factors(p)
        constant, factors = with_float_scales(constant, factors) if self.as_floats else (constant, factors)
        pairs = [(self._as_sum(factor), n) for factor, n in factors]
        return signed_product(self.store, as_number(constant, self.as_floats), pairs)

    def _as_sum(self, p: Polynomial) -> Term:
        key = str(p)
        if key not in self.split:
            monomials = monomials_of(p)
            self.store.work += len(monomials) * (2 + len(self.generators) // 4)
            forms = [term * sign for q, term in self.known for sign in (1, -1) if p == q * sign]
            tried = next((count for most, count in _SPLITS_TRIED if len(monomials) <= most), 1)
            if tried > 1 or not (groups := self._groups(monomials)):
                forms.append(flat_sum(self.store, self.generators, monomials, self.as_floats))
                groups = self._groups(monomials) if len(monomials) > 2 else []
            for group in groups[: round(tried * self.store.effort**0.5) or 1]:
                rest = {exponents: c for exponents, c in monomials.items() if exponents not in group}
                forms.append(self.nested(group) + self.nested(rest))
            self.split[key] = min(forms, key=lambda form: form.cost)
        return self.split[key]

    def _groups(self, monomials: Monomials) -> list[Monomials]:
        """Sets of terms that have a common factor, those first that seem to save most nodes."""
        gains: dict[frozenset, float] = {}
        for gain, members in self._groups_with_gains(monomials):
            if 1 < len(members) < len(monomials):
                gains[members] = max(gain, gains.get(members, gain))
        best = sorted(gains, key=lambda members: -gains[members])
        return [{exponents: c for exponents, c in monomials.items() if exponents in members} for members in best[:8]]

    def _groups_with_gains(self, monomials: Monomials) -> Iterator[tuple[float, frozenset]]:
        sharing = []
        for k, column in enumerate(zip(*monomials)):
            if 1 < len(column) - column.count(0) < len(column):
                members = [exponents for exponents in monomials if exponents[k]]
                sharing.append(((len(members) - 1) * self._size(tuple(map(min, *members))), members))
        sharing.sort(key=lambda entry: -entry[0])
        yield from ((gain, frozenset(members)) for gain, members in sharing)
        divisors = list(self.divisors)
        for _, members in sharing[:3] + sorted(sharing, key=lambda entry: len(entry[1]))[:2]:
            divisors += self._short_factors({exponents: monomials[exponents] for exponents in members})
        for divisor in divisors:
            quotient = _algebraic_quotient(monomials, divisor)
            self.store.work += len(monomials)
            own, other = (sum(self._size(exponents) + 1 for exponents in side) for side in (divisor, quotient))
            covered = frozenset(tuple(map(add, a, b)) for a in quotient for b in divisor)
            yield (len(quotient) - 1) * own + (len(divisor) - 1) * other, covered
        if (constant := (0,) * len(self.generators)) in monomials:  # As in (x + y)**2 + 1.
            yield 0, frozenset(monomials) - {constant}

    def _short_factors(self, monomials: Monomials) -> list[Monomials]:
        if len(monomials) > _LONGEST_DIVISOR**2:
            return []
        _, factors = self._factors(self.context.from_dict(monomials))
        return [monomials_of(factor) for factor, _ in factors if 1 < len(factor) <= _LONGEST_DIVISOR]

    def _size(self, exponents: tuple[int, ...]) -> int:
        return sum([g.size + 2 * (n > 1) for g, n in zip(self.generators, exponents) if n])


def _algebraic_quotient(monomials: Monomials, divisor: Monomials) -> Monomials:
    """The largest q for which the terms of q*divisor are all among the polynomial's own, and none coincide."""
    (first, scale), *others = divisor.items()
    quotient: Monomials = {}
    used: set[tuple[int, ...]] = set()
    for exponents, coefficient in monomials.items():
        shift = tuple(map(sub, exponents, first))
        if min(shift) >= 0 and exponents not in used:
            ratio, wanted = fmpq(coefficient) / scale, [tuple(map(add, shift, own)) for own, _ in others]
            if used.isdisjoint(wanted) and all(monomials.get(key) == ratio * c for key, (_, c) in zip(wanted, others)):
                quotient[shift] = ratio
                used.update(wanted, [exponents])
    return quotient
