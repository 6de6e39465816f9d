"""The normal form: a term as a fraction of polynomials in its kernels, reduced modulo their relations and cancelled.

The relations are Pythagoras for each unit angle, circular or hyperbolic, and g**n = u for each root, I among them.
Sums and multiples of angles, and exp(I*u), are written in the sines and cosines of the unit angles.
"""

import math
from collections import Counter
from fractions import Fraction
from typing import Any

import sympy as sp
from flint import fmpq, fmpz_poly

from ufosym.algebra.normal.kernels import Kernels, in_simpler_kernels, is_plain, roots_of, uses_in
from ufosym.algebra.normal.polynomials import primitive, unscaled_product
from ufosym.algebra.normal.quotient_ring import (
    HIGHEST_DEGREE,
    Polynomial,
    QuotientRing,
    Ratio,
    as_number,
    irreducible_factors,
)
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import NUMBER, SUM
from ufosym.algebra.terms.numbers import HALF, Number, TooLarge, is_float, without_rounding_noise
from ufosym.algebra.terms.store import Store
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base, memoized

Monomials = dict[tuple[int, ...], Any]  # From exponents to coefficients.

_MOST_GENERATORS = 400  # Every monomial holds an exponent for each.
_FINEST_TURN = 180  # Fractions of pi up to this denominator get their exact relation.
_SMALL_COEFFICIENT = 100  # Among floats, a factor with larger whole coefficients is scaled to start with 1.
# sqrt(p) as a + b*cos(r*pi).
_ROOTS_AS_COSINES = {2: (0, 2, Fraction(1, 4)), 3: (0, 2, Fraction(1, 6)), 5: (1, 4, Fraction(2, 5))}


def as_fmpq(number: Number) -> Any:
    if type(number) is int:
        return number
    return fmpq(*(without_rounding_noise(number) if is_float(number) else number).as_integer_ratio())


def monomials_of(p: Polynomial) -> Monomials:
    return {tuple(map(int, exponents)): coefficient for exponents, coefficient in p.terms()}


class Ring(QuotientRing):
    """The ring of some kernels. `terms` has the term that each generator stands for, and `pairs` the places of the
    sine and cosine of each unit angle. With `exact_turns`, the functions of fractions of pi are algebraic numbers."""

    def __init__(self, store: Store, kernels: Kernels, related: bool, exact_turns: bool = False) -> None:
        self.kernels, self.related = kernels, related
        self.turn = _finest_turn(kernels) if exact_turns else 0
        units = [(u, sp.sin, sp.cos) for u in kernels.angles.units] + [
            (u, sp.sinh, sp.cosh) for u in kernels.hyperbolic.units
        ]
        self.terms = [
            store.imaginary_unit if _is_i(base, n) else base ** Fraction(1, n) for base, n in kernels.roots.items()
        ]
        self.terms += [store.pi.apply(sp.cos)] * bool(self.turn)
        first = len(self.terms)
        self.terms += [unit.apply(sine) for unit, sine, _ in units] + [unit.apply(cosine) for unit, _, cosine in units]
        self.pairs = {(u, sine): (first + k, first + len(units) + k) for k, (u, sine, _) in enumerate(units)}
        self.exponentials = {unit: len(self.terms) + k for k, unit in enumerate(kernels.exponents.units)}
        self.terms += [unit.apply(sp.exp) for unit in self.exponentials]
        self.powers = {base: (len(self.terms) + k, unit) for k, (base, unit) in enumerate(kernels.powers.items())}
        self.terms += [base**unit for base, unit in kernels.powers.items()]
        if len(self.terms) > _MOST_GENERATORS:
            raise TooLarge
        super().__init__(store, len(self.terms))
        self.known: dict[Term, Ratio] = {}
        self.roots: dict[Term, Ratio] = {}
        self._add_relations(first - 1)

    def _add_relations(self, turn_index: int) -> None:
        g = self.generators
        for (_, head), (s, c) in self.pairs.items():
            self.relate(s, 2, g[s] ** 2 + (g[c] ** 2 - 1) * (1 if head is sp.sin else -1))
        if self.turn:
            minimal = fmpz_poly.cos_minpoly(2 * self.turn)
            self._cosine = g[turn_index]  # It stands for cos(pi/turn).
            self.relate(turn_index, minimal.degree(), _at(minimal, 2 * self._cosine))
        for index, (base, n) in reversed(list(enumerate(self.kernels.roots.items()))):
            if self.turn and n == 2 and base.kind == NUMBER and base.coefficient in _ROOTS_AS_COSINES:
                a, b, r = _ROOTS_AS_COSINES[base.coefficient]
                self.roots[base] = Ratio(a + b * self._cosine_of_turn(r), Counter())
                continue
            # For the root of N/D the generator is D times it, whose n-th power is a polynomial.
            above, below = self.value(base)
            self.relate(index, n, g[index] ** n - self.multiply(above, self.power(self.expanded(below), n - 1)))
            self.roots[base] = Ratio(g[index], below)
            for place, k in below.items():
                self.terms[index] *= self.term_of(monomials_of(self.factors[place])) ** k

    def _cosine_of_turn(self, r: Fraction) -> Polynomial:
        return self.reduce(_at(fmpz_poly.chebyshev_t(int(r % 2 * self.turn)), self._cosine))

    def value(self, term: Term) -> Ratio:
        """The normal form of a term that has only these kernels."""
        if term not in self.known:
            self.known[term] = self._sum(term) if term.kind == SUM else self._product(term)
        return self.known[term]

    def _exponents(self, part: Term) -> tuple[int, ...] | None:
        """If the term is a monomial in plain kernels, as all the terms of a long polynomial are."""
        exponents = [0] * len(self.terms)
        for base, e in part.powers:
            index, unit = self.powers.get(base, (0, 0))
            if not unit or e < 0 or is_float(e):
                return None
            exponents[index] = e if unit == 1 else int(e / Fraction(unit))
            if exponents[index] > HIGHEST_DEGREE:
                raise TooLarge
        return tuple(exponents)

    def _sum(self, total: Term) -> Ratio:
        self.store.work += len(total.args)
        exponents = [self._exponents(part) for part in total.args]
        plain = {key: as_fmpq(part.coefficient) for key, part in zip(exponents, total.args) if key is not None}
        others = [self.value(part) for key, part in zip(exponents, total.args) if key is None]
        return self.sum([*others, Ratio(self.context.from_dict(plain), Counter())])

    def _product(self, term: Term) -> Ratio:
        self.store.work += 3 * len(term.powers)
        return self.product(as_fmpq(term.coefficient), [p for base, e in term.powers for p in self._powers(base, e)])

    def _powers(self, base: Term, e: Number) -> list[tuple[Ratio, int]]:
        if is_float(e):
            return [(self._generator(self.powers[base ** abs(e)][0]), 1 if e > 0 else -1)]
        if is_plain(base, self.related):
            index, unit = self.powers[base]
            return [(self._generator(index), int(e / Fraction(unit)))]
        if type(e) is not int:
            return [power for radicand, k in roots_of(base, e) for power in self._root(radicand, Fraction(k))]
        if base.kind == SUM:
            return [(self.value(base), e)]
        if base.head is sp.I:
            return self._root(self.store.number(-1), Fraction(e, 2))
        if self.related and (simpler := in_simpler_kernels(base)) is not base:
            return [(self.value(simpler), e)]
        if base.head is sp.exp and self.exponentials:
            multiples = self.kernels.exponents.multiples[base.args[0]]
            return [(self._generator(self.exponentials[unit]), n * e) for unit, n in multiples]
        sine, cosine = self._sin_cos(base.args[0], base.head in (sp.sin, sp.cos))
        value = sine + cosine if base.head is sp.exp else sine if base.head in (sp.sin, sp.sinh) else cosine
        return [(Ratio(value, Counter()), e)]

    def _root(self, radicand: Term, e: Fraction) -> list[tuple[Ratio, int]]:
        whole, left = divmod(int(e * self.kernels.roots[radicand]), self.kernels.roots[radicand])
        return [(self.value(radicand), whole), (self.roots[radicand], left)]

    def _generator(self, index: int) -> Ratio:
        return Ratio(self.generators[index], Counter())

    def _sin_cos(self, angle: Term, circular: bool) -> tuple[Polynomial, Polynomial]:
        if self.turn and circular and _is_turn(angle):
            return self._cosine_of_turn(HALF - angle.coefficient), self._cosine_of_turn(Fraction(angle.coefficient))
        sine, cosine, sign = self.one * 0, self.one, -1 if circular else 1
        for unit, n in (self.kernels.angles if circular else self.kernels.hyperbolic).multiples[angle]:
            s, c = (self.generators[index] for index in self.pairs[unit, sp.sin if circular else sp.sinh])
            s, c = sin_cos_of_multiple(s, c, n)
            self._charge(4 * len(cosine) * len(c))
            sine, cosine = sine * c + cosine * s, cosine * c + sign * sine * s
        return sine, cosine

    def term_of(self, monomials: Monomials, as_floats: bool = False) -> Term:
        """The polynomial as a flat sum."""
        return flat_sum(self.store, self.terms, monomials, as_floats)

    def factored(self, ratio: Ratio) -> tuple[Any, list[tuple[Polynomial, int]]]:
        """A constant, and irreducible polynomials with their exponents."""
        constant, above = irreducible_factors(ratio.numerator, self.store)
        return constant, above + [(self.factors[place], -n) for place, n in ratio.denominator.items()]


def _is_i(radicand: Term, n: int) -> bool:
    return n == 2 and radicand.kind == NUMBER and radicand.coefficient == -1


def _is_turn(angle: Term) -> bool:
    return lone_base(angle) is angle.store.pi and not is_float(angle.coefficient)


def _finest_turn(kernels: Kernels) -> int:
    """The n for which all sines and cosines of fractions of pi, and the roots of 2, 3 and 5, follow from cos(pi/n)."""
    turns = [Fraction(angle.coefficient) for angle in kernels.angles.multiples if _is_turn(angle)]
    if not turns or max(r.denominator for r in turns) > _FINEST_TURN:
        return 0
    turns += [
        _ROOTS_AS_COSINES[b.coefficient][2] for b in kernels.roots if b.kind == NUMBER and b.coefficient in (2, 3, 5)
    ]
    finest = math.lcm(2, *(r.denominator for r in turns))
    return finest if finest <= 4 * _FINEST_TURN else 0


def _at(polynomial: fmpz_poly, u: Polynomial) -> Polynomial:
    found = u * 0
    for coefficient in reversed(polynomial.coeffs()):
        found = found * u + coefficient
    return found


def sin_cos_of_multiple(sine: Any, cosine: Any, n: int) -> tuple[Any, Any]:
    """For polynomials over any field, by Chebyshev's, which serve the hyperbolic functions too."""
    if abs(n) > 1:
        sine, cosine = sine * _at(fmpz_poly.chebyshev_u(abs(n) - 1), cosine), _at(fmpz_poly.chebyshev_t(abs(n)), cosine)
    return sine if n > 0 else -sine, cosine


def flat_sum(store: Store, generators: list[Term], monomials: Monomials, as_floats: bool) -> Term:
    return store.add(
        [
            store.product(as_number(coefficient, as_floats), [(g, n) for g, n in zip(generators, exponents) if n])
            for exponents, coefficient in monomials.items()
        ]
    )


def with_float_scales(constant: Any, factors: list[tuple[Polynomial, int]]) -> tuple[Any, list[tuple[Polynomial, int]]]:
    """Turns (1700*x + 1569*y)/4000 back into 0.425*x + 0.39225*y."""
    factors = sorted(factors, key=lambda pair: (pair[1] == 1, len(pair[0])))
    for k, (p, n) in enumerate(factors):
        if max(map(abs, p.coeffs())) > _SMALL_COEFFICIENT:
            scale = 1 / abs(constant) if k == len(factors) - 1 and n == 1 else p.leading_coefficient()
            constant, factors[k] = constant * scale**n, (p / scale, n)
    return constant, factors


def ring_of(term: Term, related: bool = True, exact_turns: bool = False, split_sums: bool = False) -> Ring:
    """Terms with the same kernels, such as the entries of a matrix, get the same ring and share its values."""
    uses, rings = uses_in(term, related), term.store.memo[ring_of, related, exact_turns, split_sums]
    if uses not in rings:
        term.store.work += 20 + 5 * len(uses)
        rings[uses] = Ring(term.store, Kernels(uses, related, split_sums), related, exact_turns)
    return rings[uses]


@memoized
def factored(term: Term) -> Term:
    """One fraction in lowest terms, with both sides factored. Calls count as unknowns, apart from exp."""
    if term.kind != SUM and not term.surface & kinds.NESTED:
        return term
    ring, as_floats = ring_of(term, related=False), bool(term.surface & kinds.FLOAT)
    constant, factors = ring.factored(ring.value(term))
    constant, factors = with_float_scales(constant, factors) if as_floats else (constant, factors)
    term.store.check_work(5 * sum(len(p) for p, _ in factors))
    pairs = [(primitive(ring.term_of(monomials_of(p), as_floats)), n) for p, n in factors]
    return unscaled_product(term.store, as_number(constant, as_floats), pairs)
