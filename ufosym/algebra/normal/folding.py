"""The way back from the normal form to a formula that a person would write."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import sympy as sp

from ufosym.algebra.normal.angle_sums import Sparse, in_multiple_angles, in_powers, with_angle_sums
from ufosym.algebra.normal.half_angles import hidden_factors
from ufosym.algebra.normal.interpolation import normal_form
from ufosym.algebra.normal.nesting import Nester, joined, signed_product
from ufosym.algebra.normal.polynomials import regrouped
from ufosym.algebra.normal.quotient_ring import Polynomial, Ratio
from ufosym.algebra.normal.rational import Monomials, Ring, as_number, monomials_of, ring_of, with_float_scales
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import SUM
from ufosym.algebra.terms.numbers import TooLarge, tidy
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized, surface_calls

# Nesting saves at most a few nodes a term, so a polynomial with more terms than this per node of the input is no gain.
_MOST_TERMS_PER_NODE = 2
_WORK_PER_FOLDED_TERM = 40  # The least that nesting takes, so that a hopeless polynomial is refused at once.
_LONGEST_RECURRING_FACTOR = 6
_LONGEST_SPLIT_ANGLE = 3
_WORTH_NESTING = 1.5  # A form with more terms than this times the shortest one's is not tried.


class _Folder:
    def __init__(self, ring: Ring, original: Term) -> None:
        self.ring, self.store = ring, ring.store
        self.as_floats, self.most_terms = bool(original.surface & kinds.FLOAT), _MOST_TERMS_PER_NODE * original.size
        self.recurring: list[Sparse] = []

    def fraction(self, ratio: Ratio) -> Term:
        ring = self.ring
        if ratio.numerator.is_constant() and not ratio.denominator:
            return self.store.number(as_number(ratio.numerator.leading_coefficient(), self.as_floats))
        constant, factors = self._factored(ratio)
        self.store.check_work(sum(len(p) for p, _ in factors) * (_WORK_PER_FOLDED_TERM + len(ring.terms)))
        if sum(len(p) for p, _ in factors) > 20 * self.most_terms:
            raise TooLarge
        powers = Counter[int]()
        for p, n in factors:
            powers[ring.place(p)] += n
        whole = [*self._radicands(powers), *self._pythagorean_squares(powers), *self._moduli(powers)]
        for _, scale in whole:
            constant *= scale
        factors = [(ring.factors[place], n) for place, n in powers.items() if n]
        constant, factors = with_float_scales(constant, factors) if self.as_floats else (constant, factors)
        self.recurring = [
            in_powers(ring, monomials_of(p)) for p, n in factors if n < 0 and 1 < len(p) <= _LONGEST_RECURRING_FACTOR
        ]
        number, kept = as_number(constant, self.as_floats), [(term, 1) for term, _ in whole]
        groupings = [factors] if len(fewer := joined(factors)) == len(factors) else [factors, fewer]
        products = [[(self._polynomial(ring.reduce(p)), n) for p, n in grouping] for grouping in groupings]
        return _cheapest(*(signed_product(self.store, number, pairs + kept) for pairs in products))

    def _factored(self, ratio: Ratio) -> tuple[Any, list[tuple[Polynomial, int]]]:
        """A factor sin(u) shows only modulo Pythagoras, where it has multiplied another sin(u)."""
        ring, numerator = self.ring, ratio.numerator
        sines: list[tuple[Polynomial, int]] = []
        for s, c in ring.pairs.values():
            if numerator.degrees()[s] > 0 and numerator.degrees()[c] > 1:
                lower = ring.quotient(numerator, ring.place(ring.generators[s]))
                if lower is not None and len(lower) < len(numerator):
                    numerator, sines = lower, [*sines, (ring.generators[s], 1)]
        constant, factors = ring.factored(Ratio(numerator, ratio.denominator))
        return constant, factors + sines

    def _take(self, powers: Counter[int], ratio: Ratio, side: int) -> tuple[int, Any]:
        """Removes the highest power of the ratio that is on one side of the bar. Gives it, and the constant left."""
        constant, factors = self.ring.factored(ratio)
        places = [(self.ring.place(p), n) for p, n in factors]
        count = side * max(0, min((side * powers[place] // n for place, n in places if n > 0), default=0))
        for place, n in places:
            powers[place] -= count * n
        return count, constant**-count

    def _radicands(self, powers: Counter[int]) -> Iterator[tuple[Term, Any]]:
        """Below the bar, the factors of u stay together beside a root of u, with which they merge."""
        for index, base in enumerate(self.ring.kernels.roots):
            if base.kind != kinds.NUMBER and (n := powers[place := self.ring.place(self.ring.generators[index])]) > 0:
                powers[place] = 0  # The generator is the root times the radicand's denominator.
                powers.update({below: k * n for below, k in self.ring.roots[base].denominator.items()})
                yield base ** tidy(Fraction(n, self.ring.kernels.roots[base])), 1
                count, scale = self._take(powers, self.ring.value(base), -1)
                yield base**count, scale

    def _pythagorean_squares(self, powers: Counter[int]) -> Iterator[tuple[Term, Any]]:
        for s, _ in self.ring.pairs.values() if len(powers) > 1 else ():
            square = Ratio(self.ring.reduce(self.ring.generators[s] ** 2), Counter())
            for side in (1, -1):
                count, scale = self._take(powers, square, side)
                yield self.ring.terms[s] ** (2 * count), scale

    def _moduli(self, powers: Counter[int]) -> Iterator[tuple[Term, Any]]:
        """(a + I*b)*(a - I*b) as a**2 + b**2."""
        ring, unit = self.ring, self.store.imaginary_unit
        for place in list(powers) if unit in ring.terms else ():
            p, index = ring.factors[place], ring.terms.index(unit)
            if len(p) > 1 and p.degrees()[index] > 0 and powers[place]:
                mirrored = ring.mirrored(p, index)
                sign = 1 if mirrored.leading_coefficient() > 0 else -1
                other = ring.place(mirrored * sign)
                if powers[place] * powers[other] > 0:
                    n = min(powers[place], powers[other], key=abs)
                    powers.subtract({place: n, other: n})
                    imaginary, real = divmod(p, ring.generators[index])
                    squares = self._polynomial(real) ** 2 + self._polynomial(imaginary) ** 2
                    yield _cheapest(squares, self._polynomial(ring.multiply(p, mirrored))) ** n, sign ** abs(n)

    def _polynomial(self, p: Polynomial) -> Term:
        ring, known = self.ring, self.store.memo[self.ring, self.as_floats]
        if len(p) == 1:
            return ring.term_of(monomials_of(p), self.as_floats)
        if (key := str(p)) not in known:
            forms = list(self._in_angles(p))
            fewest = min(map(len, forms))
            if fewest > self.most_terms:
                raise TooLarge
            offers = [self._nested(form) for form in forms if len(form) <= _WORTH_NESTING * fewest + 1]
            if factors := hidden_factors(ring, p):
                offers.append(signed_product(self.store, 1, [(self._polynomial(factor), 1) for factor in factors]))
            known[key] = _cheapest(*offers)
        return known[key]

    def _in_angles(self, p: Polynomial) -> list[Sparse]:
        """The polynomial in powers of cosines, in powers of sines where that is shorter, and in multiple angles."""
        ring, degrees = self.ring, p.degrees()
        squared = [(s, c) for s, c in ring.pairs.values() if degrees[c] > 1]
        flipped = p
        for s, c in squared:
            flipped = min(flipped, self._in_sines(flipped, s, c), key=len)
        forms = [in_powers(ring, monomials_of(q)) for q in ([p] if flipped is p else [p, flipped])]
        if squared or any(degrees[s] > 0 and p.derivative(s).degrees()[c] > 0 for s, c in ring.pairs.values()):
            forms.append(in_multiple_angles(ring, monomials_of(p)))
        forms = [with_angle_sums(form) for form in forms]
        return [form for k, form in enumerate(forms) if form not in forms[:k]]

    def _in_sines(self, p: Polynomial, s: int, c: int) -> Polynomial:
        """Reduced by Pythagoras the other way round, so that the cosine is not squared."""
        swapped = list(self.ring.generators)
        swapped[s], swapped[c] = swapped[c], swapped[s]
        self.store.work += 5 + len(p) // 4
        return (p.compose(*swapped) % self.ring.relations[s][1].compose(*swapped)).compose(*swapped)

    def _nested(self, form: Sparse) -> Term:
        generators = sorted({base for factors in form for base, _ in factors}, key=lambda base: base.serial)

        def dense(sparse: Sparse) -> Monomials:
            rows = [(dict(factors), coefficient) for factors, coefficient in sparse.items()]
            return {tuple([row.get(base, 0) for base in generators]): coefficient for row, coefficient in rows}

        known = [*self._squares(form), *((f, None) for f in self.recurring if f != form)]
        usable = [
            (dense(f), term) for f, term in known if all(base in generators for factors in f for base, _ in factors)
        ]
        return Nester(self.store, generators, usable, self.as_floats).nested(dense(form))

    def _squares(self, form: Sparse) -> Iterator[tuple[Sparse, Term]]:
        """1 - cos(u)**2 and its kin, for each call that the polynomial squares."""
        for base in dict.fromkeys(
            base for factors in form for base, n in sorted(factors, key=lambda pair: pair[0].serial) if n > 1
        ):
            if base.head in _SQUARES:
                partner, constant, slope = _SQUARES[base.head]
                yield {frozenset([(base, 2)]): slope, frozenset(): constant}, base.args[0].apply(partner) ** 2


# The partner's square is constant + slope*f(u)**2.
_SQUARES = {sp.sin: (sp.cos, 1, -1), sp.cos: (sp.sin, 1, -1), sp.sinh: (sp.cosh, 1, 1), sp.cosh: (sp.sinh, -1, 1)}


def _cheapest(*forms: Term) -> Term:
    return min(forms, key=lambda form: form.cost)


def _distributed(term: Term) -> Term:
    """A fraction as a sum of fractions, wherever the terms above the bar cancel enough of what is below it."""
    sums = [base for base, e in term.powers if base.kind == SUM and e == 1]
    if not sums or not term.surface & kinds.DENOMINATOR or all(e > 0 for _, e in term.powers):
        return term
    total = max(sums, key=lambda base: base.size)
    below = term.store.monomial(1, tuple(pair for pair in term.powers if pair[1] < 0))
    spread = term.store.add([_distributed(part * below) for part in total.args])
    return _cheapest(term, term / total / below * spread)


@memoized
def folded_normal_form(term: Term) -> Term:
    """The term in lowest terms modulo its kernels' relations, factored and folded. It gains no pole."""
    form = _folded(term, ring := ring_of(term))
    # sin(x + y) + sin(x - y) is shorter in the functions of x and of y.
    sums = [{part.powers for part in unit.parts} for unit, _ in ring.pairs if unit.kind == SUM]
    if (
        form.size > 1
        and any(a & b for a, b in itertools.combinations(sums, 2))
        and max(map(len, sums)) <= _LONGEST_SPLIT_ANGLE
    ):
        with suppress(TooLarge):
            return _cheapest(form, _folded(term, ring_of(term, split_sums=True)))
    return form


@memoized
def _derivatives(term: Term) -> frozenset[Term]:
    """Those on the surface."""
    if term.kind in (SUM, kinds.PRODUCT):
        return frozenset().union(*map(_derivatives, term.children))
    return frozenset([term] if isinstance(term.head, sp.Derivative) else [])


def has_derivatives(term: Term) -> bool:
    return bool(term.surface & kinds.ASSUMED) and len(_derivatives(term)) > 1


def collected_by_derivatives(term: Term) -> Term:
    """As a differential equation is written: each product of derivatives, times its coefficient in lowest terms."""
    ring = ring_of(term)
    above, below = normal_form(ring, term)
    unknowns = [
        k
        for k, kernel in enumerate(ring.terms)
        if isinstance(kernel.head, sp.Derivative) and not any(ring.factors[place].degrees()[k] for place in below)
    ]
    groups: dict[tuple[int, ...], Monomials] = defaultdict(dict)
    for exponents, coefficient in monomials_of(above).items():
        rest = tuple([0 if k in unknowns else n for k, n in enumerate(exponents)])
        groups[tuple([exponents[k] for k in unknowns])][rest] = coefficient
    folder, parts = _Folder(ring, term), []
    for key, monomials in groups.items():
        coefficient = folder.fraction(ring.cancelled(ring.context.from_dict(monomials), below))
        parts.append(term.store.product(1, [(coefficient, 1), *((ring.terms[k], n) for k, n in zip(unknowns, key))]))
    return term.store.add(parts)


def _folded(term: Term, ring: Ring) -> Term:
    fraction = _Folder(ring, term).fraction(normal_form(ring, term))
    is_small = fraction.kind == kinds.PRODUCT and fraction.size < 60
    return _distributed(_cheapest(fraction, regrouped(fraction)) if is_small else fraction)


def may_reduce(term: Term) -> bool:
    """Not if no kernel recurs. Fitted constants cancel in no identity, but the lengths of a robot arm's links do."""
    calls = [call for call in surface_calls(term) if call.surface & (kinds.TRIG | kinds.HYPERBOLIC | kinds.EXP)]
    angles = {call.args[0] for call in calls}
    if term.surface & kinds.FITTED:
        return len(angles) < len(calls) and term.repeats
    return term.repeats or len(calls) > 1
