"""Folds products of sines and cosines into functions of sums and multiples of angles, as a person would."""

import itertools
import math
from collections import defaultdict
from typing import Any

import sympy as sp
from flint import fmpq

from ufosym.algebra.normal.rational import Monomials, Ring
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base

# A polynomial whose generators may grow in number: from each set of (generator, exponent) to its coefficient.
Factors = frozenset[tuple[Term, int]]
Sparse = dict[Factors, Any]

_PARTNERS = {sp.sin: sp.cos, sp.cos: sp.sin, sp.sinh: sp.cosh, sp.cosh: sp.sinh}
_SINES, _CIRCULAR = (sp.sin, sp.sinh), (sp.sin, sp.cos)


def _signed(term: Term) -> tuple[int, Term]:
    """The store writes sin(-u) as -sin(u)."""
    return (-1, -term) if term.coefficient == -1 and lone_base(term) else (1, term)


def _accumulate(total: Sparse, factors: Factors, coefficient: Any) -> None:
    if value := total.pop(factors, 0) + coefficient:
        total[factors] = value


def _times(factors: Factors, call: Term) -> tuple[int, Factors]:
    sign, base = _signed(call)
    exponent = dict(factors).get(base, 0)
    return sign, factors - {(base, exponent)} | {(base, exponent + 1)}


def in_powers(ring: Ring, monomials: Monomials) -> Sparse:
    signs, bases = zip(*map(_signed, ring.terms))
    found: Sparse = {}
    for exponents, coefficient in monomials.items():
        sign = math.prod(sign**n for sign, n in zip(signs, exponents)) if -1 in signs else 1
        _accumulate(found, frozenset([(base, n) for base, n in zip(bases, exponents) if n]), coefficient * sign)
    return found


def in_multiple_angles(ring: Ring, monomials: Monomials) -> Sparse:
    """Each angle's powers become sines and cosines of its multiples: a Fourier series in each angle by itself."""
    current = in_powers(ring, monomials)
    for unit, head in ring.pairs:
        sine, cosine = _signed(unit.apply(head))[1], unit.apply(_PARTNERS[head])
        following: Sparse = {}
        for factors, coefficient in current.items():
            exponents = dict(factors)
            s, c = exponents.pop(sine, 0), exponents.pop(cosine, 0)
            ring.store.work += 1 + c
            rest = frozenset(exponents.items())
            for n, weight in _harmonics(s, c).items():
                call = (sine.args[0] * n).apply(sine.head if s else cosine.head)
                sign, own = _times(rest, call) if n else (1, rest)
                _accumulate(following, own, coefficient * weight * sign)
        current = following
        ring.store.check_work()
    return current


def _harmonics(s: int, c: int) -> dict[int, Any]:
    """The weights of sin(n*u) in sin(u)*cos(u)**c if s is 1, and of cos(n*u) in cos(u)**c if s is 0."""
    weights: dict[int, Any] = defaultdict(int)
    for k in range(c + 1):
        n = s + c - 2 * k
        weights[abs(n)] += fmpq(math.comb(c, k), 2**c) * (1 if not s or n > 0 else -1 if n else 0)
    return weights


def _matches(polynomial: Sparse) -> dict[tuple[Term, Term, int], list[tuple[Factors, Factors, Factors, Any]]]:
    """By two angles and the sign between them: the pairs of terms that an addition theorem joins into one.

    Each comes with the factors that they share and the function of the sum.
    """
    found = defaultdict(list)
    for factors, coefficient in polynomial.items():
        calls = sorted(
            [base for base, n in factors if n == 1 and base.head in _PARTNERS], key=lambda b: b.args[0].serial
        )
        for a, b in itertools.combinations(calls, 2):
            # A pair is met twice, and is taken from the term in which the second angle has its cosine.
            if b.head in _SINES or (a.head in _CIRCULAR) != (b.head in _CIRCULAR) or a.args[0] is b.args[0]:
                continue
            a.store.work += 1
            shared = factors - {(a, 1), (b, 1)}
            partner = shared | {(call.args[0].apply(_PARTNERS[call.head]), 1) for call in (a, b)}
            other = polynomial.get(partner)
            if other is not None and abs(other) == abs(coefficient) and _lacks_both(shared, a.args[0], b.args[0]):
                sign = (1 if other == coefficient else -1) * (-1 if a.head is sp.cos else 1)
                found[a.args[0], b.args[0], sign].append((factors, partner, shared, a.head))
    return found


def _lacks_both(factors: Factors, *angles: Term) -> bool:
    return not any(base.head in _PARTNERS and base.args[0] in angles for base, _ in factors)


def with_angle_sums(polynomial: Sparse) -> Sparse:
    """Applies the addition theorems, each time for the two angles that join most terms, until none applies."""
    polynomial = dict(polynomial)
    while matches := _matches(polynomial):
        a, b, sign = min(matches, key=lambda key: (-len(matches[key]), key[0].serial, key[1].serial, key[2]))
        a.store.check_work()
        joined = [(shared, head, polynomial[first]) for first, _, shared, head in matches[a, b, sign]]
        for first, second, _, _ in matches[a, b, sign]:
            del polynomial[first], polynomial[second]
        for shared, head, coefficient in joined:
            call = (a + b * sign).apply(head)
            scale, factors = _times(shared, call) if call.powers else (call.coefficient, shared)
            _accumulate(polynomial, factors, coefficient * scale)
    return polynomial
