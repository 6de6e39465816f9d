"""Finds factors that Pythagoras hides, by the substitution t = tan(u/2), after which no relation is left."""

from collections.abc import Iterator

import sympy as sp

from ufosym.algebra.normal.quotient_ring import Polynomial, irreducible_factors
from ufosym.algebra.normal.rational import Ring

_FEWEST_TERMS, _MOST_TERMS, _HIGHEST_DEGREE = 4, 400, 6


def _coefficients(p: Polynomial, generator: Polynomial) -> Iterator[tuple[int, Polynomial]]:
    degree = 0
    while not p.is_zero():
        p, coefficient = divmod(p, generator)
        yield degree, coefficient
        degree += 1


def _in_tangent(ring: Ring, p: Polynomial, s: int, c: int) -> Polynomial:
    """The numerator of p, with the sine's generator standing for t."""
    t, cosine = ring.generators[s], ring.generators[c]
    parts = [(j, k, own) for j, part in _coefficients(p, t) for k, own in _coefficients(part, cosine) if own]
    degree = max(j + k for j, k, _ in parts)
    terms = [own * (2 * t) ** j * (1 - t**2) ** k * (1 + t**2) ** (degree - j - k) for j, k, own in parts]
    return sum(terms, 0 * t)


def _from_tangent(ring: Ring, p: Polynomial, s: int, c: int) -> Polynomial:
    """p times the power of 1 + cos(u) that clears its denominators: t is sin(u)/(1 + cos(u))."""
    sine, cosine, half = ring.generators[s], ring.generators[c], (int(p.degrees()[s]) + 1) // 2
    terms = [
        own * sine ** (j % 2) * (1 - cosine) ** (j // 2) * (1 + cosine) ** (half - (j + 1) // 2)
        for j, own in _coefficients(p, sine)
    ]
    return sum(terms, 0 * sine)


def hidden_factors(ring: Ring, p: Polynomial) -> tuple[Polynomial, Polynomial] | None:
    """Two polynomials whose product reduces to p, which has no factor while its generators count as independent."""
    degrees = p.degrees()
    pairs = [
        (s, c)
        for (_, head), (s, c) in ring.pairs.items()
        if head is sp.sin and degrees[s] > 0 and 0 < degrees[c] <= _HIGHEST_DEGREE
        if degrees[c] > 1 or p.derivative(s).degrees()[c] > 0
    ]
    if not 0 < len(pairs) <= 3 or not _FEWEST_TERMS <= len(p) <= _MOST_TERMS:
        return None
    image = p
    for pair in pairs:
        image = _in_tangent(ring, image, *pair)
    factors = [factor for factor, n in irreducible_factors(image, ring.store)[1] for _ in range(n)]
    for factor in sorted(factors, key=len) if len(factors) > 1 else ():
        for pair in pairs:
            factor = _from_tangent(ring, factor, *pair)
        if 1 < len(factor) < len(p):
            factor = max((own for own, _ in irreducible_factors(factor, ring.store)[1]), key=len)
            other = ring.quotient(p, ring.place(factor))
            if other is not None and 1 < len(other) < len(p):
                return factor, other
    return None
