"""Finds a short normal form from a term's values, where multiplying out would swell: a determinant's, above all.

This is the sparse interpolation of Ben-Or and Tiwari, modulo a large prime. At the points (2**j, 3**j, 5**j, ...) the
values of a polynomial obey a linear recurrence, whose roots are the values of its monomials at (2, 3, 5, ...).
A sine and its cosine are Laurent polynomials in one variable z = exp(I*u), so Pythagoras holds at every point.
"""

import math
import operator
import random
from collections import Counter
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import fmpq, fmpz_mod_ctx, fmpz_mod_mpoly_ctx, fmpz_mod_poly_ctx

from ufosym.algebra.normal.quotient_ring import Polynomial, Ratio
from ufosym.algebra.normal.rational import Ring, as_fmpq, sin_cos_of_multiple
from ufosym.algebra.terms.kinds import PRODUCT, SUM
from ufosym.algebra.terms.numbers import OutOfWork, TooLarge
from ufosym.algebra.terms.term import Term

_PRIME = 2**255 - 19  # Fractions of up to 38 digits above and below the bar can be read back, and -1 is a square.
_FIELD = fmpz_mod_ctx(_PRIME)
_POLYNOMIALS = fmpz_mod_poly_ctx(_FIELD)
_I = _FIELD(-1).sqrt()
_SMALLEST_INTERPOLATED = 400  # Nodes. A smaller term that swells has a large normal form too.
_WORK_BEFORE_INTERPOLATING = 100_000
_FIRST_POINTS, _MOST_POINTS = 16, 1024  # Each monomial needs two. The most is for an effort of 1.
_SPARE_POINTS = 6  # A recurrence must predict so many values before it is believed.
_OPERATIONS_PER_WORK = 10


def normal_form(ring: Ring, term: Term) -> Ratio:
    """The ring's value of the term: by multiplying out if that is quick, and else by interpolation if it is short."""
    store = term.store
    if term.size >= _SMALLEST_INTERPOLATED and not ring.turn:
        try:
            with store.allowance(_WORK_BEFORE_INTERPOLATING):
                return ring.value(term)
        except (OutOfWork, TooLarge):
            for total in term.children if term.kind == PRODUCT else [term]:
                if total.kind == SUM and total not in ring.known and (found := _interpolated(ring, total)):
                    ring.known[total] = found
    return ring.value(term)


class _Values:
    """Values in one field at several points. `columns` has an array for each generator, and `number` converts one."""

    def __init__(self, ring: Ring, columns: list[np.ndarray], number: Callable[[Any], Any]) -> None:
        self.ring, self.columns, self.number = ring, columns, number
        self.known: dict[Term, np.ndarray] = {}

    def of(self, term: Term) -> np.ndarray:
        if term not in self.known:
            term.store.work += 1 + len(term.children) * len(self.columns[0]) // _OPERATIONS_PER_WORK
            term.store.check_work()
            if term.kind == SUM:
                self.known[term] = reduce(operator.add, map(self.of, term.args))
            elif any(base.kind == SUM and type(e) is int for base, e in term.powers) or len(term.powers) > 1:
                factors = [self._power(base, e) for base, e in term.powers]
                self.known[term] = reduce(operator.mul, factors) * self.number(as_fmpq(term.coefficient))
            else:
                self.known[term] = self.of_ratio(self.ring.value(term))
        return self.known[term]

    def _power(self, base: Term, e: Any) -> np.ndarray:
        if base.kind != SUM or type(e) is not int:
            return self.of(base.store.monomial(1, ((base, e),)))
        if abs(e) > _MOST_POINTS:
            raise TooLarge
        return self.of(base) if e == 1 else self.of(base) ** e

    def of_ratio(self, ratio: Ratio) -> np.ndarray:
        below = [self._of_polynomial(self.ring.factors[place]) ** n for place, n in ratio.denominator.items()]
        return reduce(operator.truediv, below, self._of_polynomial(ratio.numerator))

    def _of_polynomial(self, p: Polynomial) -> np.ndarray:
        self.ring.store.work += len(p) * len(self.columns[0]) // _OPERATIONS_PER_WORK
        total = self.columns[0] * 0
        for exponents, coefficient in p.terms():
            powers = [column ** int(n) for column, n in zip(self.columns, exponents) if n]
            total = total + reduce(operator.mul, powers, 1) * self.number(coefficient)
        return total


def _modular(value: Any) -> Any:
    return _FIELD(value.numerator) / _FIELD(value.denominator)


def _as_fraction(residue: Any) -> Fraction:
    """The fraction of small numerator and denominator that has this residue."""
    below = Fraction(int(residue), _PRIME).limit_denominator(math.isqrt(_PRIME // 2)).denominator
    return Fraction((int(residue) * below + _PRIME // 2) % _PRIME - _PRIME // 2, below)


def _on_the_curves(ring: Ring, columns: list[np.ndarray]) -> list[np.ndarray]:
    """Takes the column of each sine for z, and puts the sine and the cosine in their places."""
    for (_, head), (s, c) in ring.pairs.items():
        z, inverse = columns[s], columns[s] ** -1
        columns[s], columns[c] = (z - inverse) * (2 * _I if head is sp.sin else _FIELD(2)) ** -1, (z + inverse) / 2
    return columns


def _interpolated(ring: Ring, term: Term) -> Ratio | None:
    """None unless the term is a short polynomial over a monomial. A root counts as one more variable until the end."""
    rng, cosines = random.Random(0), {c for _, c in ring.pairs.values()}
    variables = [k for k in range(len(ring.terms)) if k not in cosines]
    primes = {k: int(sp.sieve[rank + 1]) for rank, k in enumerate(variables)}
    start = [_FIELD(rng.randrange(1, _PRIME)) for _ in ring.terms]
    values: list[Any] = []
    while len(values) < _MOST_POINTS * term.store.effort:
        steps = np.array(range(len(values), max(2 * len(values), _FIRST_POINTS)), object)
        columns = [np.full(len(steps), _FIELD(primes.get(k, 1))) ** steps * first for k, first in enumerate(start)]
        values += _Values(ring, _on_the_curves(ring, columns), _modular).of(term).tolist()
        recurrence = _POLYNOMIALS.minpoly(values)
        if 2 * recurrence.degree() + _SPARE_POINTS <= len(values):
            found = _from_recurrence(ring, recurrence, values, primes, start)
            if found is not None and _agrees(ring, term, found, rng):
                return ring.cancelled(ring.reduce(found.numerator), found.denominator)
            break
    return None


def _from_recurrence(ring: Ring, recurrence: Any, values: list, primes: dict[int, int], start: list) -> Ratio | None:
    count = recurrence.degree()
    ring.store.work += 500 * count
    roots = recurrence.roots(multiplicities=False) if count else []
    # The series of the values is a fraction over the recurrence, and its residues are the monomials' weights.
    above = (recurrence * _POLYNOMIALS(values[:count][::-1])).right_shift(count)
    slope, laurent = recurrence.derivative(), {}
    for root in roots:
        value = _as_fraction(root)
        exponents = {k: int(sp.multiplicity(prime, sp.Rational(value or 1))) for k, prime in primes.items()}
        if math.prod(Fraction(primes[k]) ** n for k, n in exponents.items()) != value:
            return None
        laurent[tuple(exponents.get(k, 0) for k in range(len(start)))] = (
            above(root) / slope(root) / math.prod(start[k] ** n for k, n in exponents.items())
        )
    return _in_generators(ring, laurent)


def _in_generators(ring: Ring, laurent: dict[tuple[int, ...], Any]) -> Ratio:
    """z**n is cos(n*u) + I*sin(n*u). Negative powers of the other variables go below the bar."""
    context = fmpz_mod_mpoly_ctx.get(("g", len(ring.terms)), modulus=_PRIME)
    g, sines = context.gens(), {s: (c, head) for (_, head), (s, c) in ring.pairs.items()}
    lowest = [0 if k in sines else min([0, *(key[k] for key in laurent)]) for k in range(len(g))]
    total = context.constant(0)
    for exponents, coefficient in laurent.items():
        part = context.constant(int(coefficient))
        for k, n in enumerate(exponents):
            if k in sines and n:
                sine, cosine = sin_cos_of_multiple(g[k], g[sines[k][0]], n)
                part *= cosine + sine * (int(_I) if sines[k][1] is sp.sin else 1)
            elif n > lowest[k]:
                part *= g[k] ** (n - lowest[k])
        total += part
        ring.store.work += 1 + len(total) // _OPERATIONS_PER_WORK
        ring.store.check_work()
    above = ring.context.from_dict({key: as_fmpq(_as_fraction(c)) for key, c in total.terms()})
    return Ratio(above, Counter({ring.place(ring.generators[k]): -n for k, n in enumerate(lowest) if n}))


def _agrees(ring: Ring, term: Term, ratio: Ratio, rng: random.Random) -> bool:
    """In exact fractions at a random point. Two different functions agree at about one such point in 10**30."""
    columns = [np.array([fmpq(rng.getrandbits(112) + 2)], object) for _ in ring.terms]
    for (_, head), (s, c) in ring.pairs.items():
        t, square = columns[s], columns[s] ** 2 * (1 if head is sp.sin else -1)
        columns[s], columns[c] = 2 * t / (1 + square), (1 - square) / (1 + square)
    exact = _Values(ring, columns, fmpq)
    return bool(exact.of(term)[0] == exact.of_ratio(ratio)[0])
