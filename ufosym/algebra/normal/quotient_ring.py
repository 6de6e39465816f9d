"""Polynomials and fractions modulo relations of the form g**n = p, on FLINT's sparse polynomials.

The generators are in lexicographic order, with each g before those of its p. The relations are then a Groebner basis,
and the remainder of dividing by each in turn is a normal form.
"""

import math
import operator
from collections import Counter
from fractions import Fraction
from typing import Any, NamedTuple

from flint import fmpq_mpoly, fmpq_mpoly_ctx
from flint.utils.flint_exceptions import DomainError

from ufosym.algebra.terms.numbers import MOST_BITS, Number, TooLarge, as_decimal, tidy
from ufosym.algebra.terms.store import Store

Polynomial = fmpq_mpoly

_PRODUCTS_PER_WORK = 40  # FLINT multiplies this many pairs of terms in the time of one unit of the store's work.
_MOST_TERMS = 1_000_000  # Of one polynomial, which then takes some tens of megabytes.
HIGHEST_DEGREE = 5000
# FLINT cannot be interrupted, so it factors only what takes it well under a second.
_MOST_FACTORED_TERMS, _HIGHEST_FACTORED_DEGREE = 50_000, 120
_HIGHEST_SAFE_DEGREE = 11  # In each of two variables. Up to it FLINT's worst case measured a twentieth of a second.
_LARGEST_NORM = 60  # Terms. Past it, division by a polynomial with related generators is not worth trying.


class Ratio(NamedTuple):
    """A polynomial over a product of irreducible ones, which are given by their places in the ring's `factors`."""

    numerator: Polynomial
    denominator: Counter[int]


def as_number(value: Any, as_floats: bool = False) -> Number:
    above, below = int(value.numerator), int(value.denominator)
    return tidy(as_decimal(Fraction(above, below))) if as_floats else above if below == 1 else Fraction(above, below)


def exact_quotient(a: Polynomial, b: Polynomial) -> Polynomial | None:
    try:
        return a / b
    except DomainError:
        return None


def irreducible_factors(p: Polynomial, store: Store) -> tuple[Any, list[tuple[Polynomial, int]]]:
    """A constant, and factors with coprime whole coefficients. A vast polynomial may stay unsplit."""
    store.work += 10 + 2 * len(p)
    if len(p) > 1 and (len(p) > _MOST_FACTORED_TERMS or p.total_degree() > _HIGHEST_FACTORED_DEGREE):
        return p.factor_squarefree()
    if len(p) < 3 or len(_high_generators(p)) < 2:
        return p.factor()
    constant, parts = p.factor_squarefree()
    return constant, [(factor, n) for part, n in parts for factor in _factors_away_from_zero(part, store)]


def _high_generators(p: Polynomial) -> list[int]:
    return [k for k, degree in enumerate(p.degrees()) if degree > _HIGHEST_SAFE_DEGREE]


def _factors_away_from_zero(p: Polynomial, store: Store) -> list[Polynomial]:
    """FLINT sets a variable to 0, and takes minutes if much more splits there, as in x**36 + y**36 + x**3*y**2 - 1."""
    high, degrees, generators = _high_generators(p), p.degrees(), p.context().gens()
    if len(high) < 2:
        return [factor for factor, _ in p.factor()[1]]
    if min(len(p) * math.prod(degrees[k] + 1 for k in high), _most_terms(p)) > _MOST_FACTORED_TERMS:
        return [p]
    shifts = [4 * k + 3 if k in high else 0 for k in range(len(generators))]
    moved = p.compose(*map(operator.add, generators, shifts))
    store.work += len(moved)
    return [factor.compose(*map(operator.sub, generators, shifts)) for factor, _ in moved.factor()[1]]


def _most_terms(*factors: Polynomial) -> int:
    """How many monomials have the variables of the product, and at most its total degree."""
    used = sum(any(degree > 0 for degree in column) for column in zip(*(p.degrees() for p in factors)))
    return math.comb(int(sum(p.total_degree() for p in factors)) + used, used)


class QuotientRing:
    def __init__(self, store: Store, generators: int) -> None:
        self.store, self.context = store, fmpq_mpoly_ctx.get(("g", generators), "lex")
        self.generators = self.context.gens()
        self.one = self.context.constant(1)
        self.relations: dict[int, tuple[int, Polynomial]] = {}  # By generator: its n, and a polynomial that is 0.
        self.factors: list[Polynomial] = []
        self._places: dict[str, int] = {}
        self._norms: dict[int, tuple[Polynomial, Polynomial] | None] = {}

    def relate(self, index: int, degree: int, vanishing: Polynomial) -> None:
        self.relations = dict(sorted({**self.relations, index: (degree, vanishing)}.items()))

    def reduce(self, p: Polynomial) -> Polynomial:
        degrees = p.degrees() if self.relations else ()
        for index, (degree, vanishing) in self.relations.items():
            if degrees[index] >= degree:
                self._charge(len(p) * len(vanishing) * int(degrees[index]))
                p %= vanishing
                degrees = p.degrees()
        return p

    def _charge(self, products: int) -> None:
        self.store.work += 1 + products // _PRODUCTS_PER_WORK
        self.store.check_work()

    def multiply(self, a: Polynomial, b: Polynomial) -> Polynomial:
        products = len(a) * len(b)
        self._charge(products)
        if products > _MOST_TERMS and _most_terms(a, b) > _MOST_TERMS:
            raise TooLarge
        return self.reduce(a * b)

    def power(self, p: Polynomial, n: int) -> Polynomial:
        if n < 2:
            return p if n else self.one
        if n * p.total_degree() > HIGHEST_DEGREE or n > MOST_BITS:
            raise TooLarge
        half = self.power(p, n // 2)
        return self.multiply(self.multiply(half, p) if n % 2 else half, half)

    def place(self, factor: Polynomial) -> int:
        place = self._places.setdefault(str(factor), len(self.factors))
        self.factors += [factor] * (place == len(self.factors))
        return place

    def expanded(self, powers: Counter[int]) -> Polynomial:
        found = self.one
        for place, n in powers.items():
            found = self.multiply(found, self.power(self.factors[place], n))
        return found

    def sum(self, ratios: list[Ratio]) -> Ratio:
        """Adds in pairs, so that most additions have small denominators."""
        while len(ratios) > 1:
            ratios = [*map(self._add, ratios[::2], ratios[1::2]), *ratios[len(ratios) // 2 * 2 :]]
        return self.cancelled(*ratios[0])

    def _add(self, a: Ratio, b: Ratio) -> Ratio:
        if a.denominator == b.denominator:
            return Ratio(a.numerator + b.numerator, a.denominator)
        common = a.denominator | b.denominator
        first, second = (self.multiply(r.numerator, self.expanded(common - r.denominator)) for r in (a, b))
        return Ratio(first + second, common)

    def product(self, coefficient: Any, powers: list[tuple[Ratio, int]]) -> Ratio:
        above, below = self.one * coefficient, Counter[int]()
        for ratio, n in sorted(powers, key=lambda pair: (pair[1] < 0, len(pair[0].numerator))):
            if n < 0:
                if n == -1 and len(above) > 1 and len(ratio.numerator) > _LARGEST_NORM:  # Far quicker than factoring.
                    shared = above.gcd(ratio.numerator)
                    above, ratio = above / shared, Ratio(ratio.numerator / shared, ratio.denominator)
                ratio, n = self.inverse(ratio), -n
            above = self.multiply(above, self.power(ratio.numerator, n))
            for place, k in ratio.denominator.items():
                below[place] += k * n
        return self.cancelled(above, below)

    def inverse(self, ratio: Ratio) -> Ratio:
        """Its poles are the ratio's zeros, and no others. So 1/(1 + sqrt(x)) keeps its root below the bar."""
        if ratio.numerator.is_zero():
            raise ZeroDivisionError
        constant, factors = irreducible_factors(ratio.numerator, self.store)
        powers = [(Ratio(self.expanded(ratio.denominator), Counter()), 1)]
        powers += [(self._reciprocal(factor), n) for factor, n in factors]
        return self.product(1 / constant, powers)

    def _reciprocal(self, factor: Polynomial) -> Ratio:
        if len(factor) == 1 and (index := factor.degrees().index(1)) in self.relations:
            cofactor = factor ** (self.relations[index][0] - 1)
            if (norm := self.reduce(cofactor * factor)) != cofactor * factor and not norm.degrees()[index]:
                return self.product(1, [(Ratio(cofactor, Counter()), 1), (Ratio(norm, Counter()), -1)])
        place = self.place(factor)
        if (found := self._norm(place)) and found[1].is_constant():
            return Ratio(found[0] / found[1], Counter())
        return Ratio(self.one, Counter([place]))

    def mirrored(self, p: Polynomial, index: int) -> Polynomial:
        """With the sign of one generator changed, in which it is linear."""
        return 2 * (p % self.generators[index]) - p

    def _norm(self, place: int) -> tuple[Polynomial, Polynomial] | None:
        """For a factor with square roots: a cofactor, and their product, which has none."""
        if place not in self._norms:
            cofactor, norm = self.one, self.factors[place]
            for index, (degree, _) in self.relations.items():
                if degree == 2 and norm.degrees()[index] > 0 and len(norm) <= _LARGEST_NORM:
                    other = self.mirrored(norm, index)
                    cofactor, norm = self.multiply(cofactor, other), self.multiply(norm, other)
            self._norms[place] = None if cofactor.is_one() or norm.is_zero() else (cofactor, norm)
        return self._norms[place]

    def quotient(self, p: Polynomial, place: int) -> Polynomial | None:
        """p over a factor, if that is a polynomial modulo the relations."""
        factor = self.factors[place]
        self._charge(len(p) * len(factor))
        found = exact_quotient(p, factor)
        if found is None and (norm := self._norm(place)):
            found = exact_quotient(self.multiply(p, norm[0]), norm[1])
            # The check is needed where the ring has zero divisors, as sqrt(x**2) - x is.
            return found if found is not None and self.multiply(found, factor) == p else None
        return found

    def cancelled(self, numerator: Polynomial, denominator: Counter[int]) -> Ratio:
        if numerator.is_zero():
            return Ratio(numerator, Counter())
        left = Counter[int]()
        for place, n in denominator.items():
            while n and not numerator.is_constant() and (lower := self.quotient(numerator, place)) is not None:
                numerator, n = lower, n - 1
            if n:
                left[place] = n
        return Ratio(numerator, left)
