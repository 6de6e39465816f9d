"""Finds the kernels of a term: the symbols, roots, sines, cosines and other calls that it is a rational function of."""

import enum
import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import sympy as sp
from flint import fmpq, fmpq_mat

from ufosym.algebra.normal.complex_parts import in_conjugates, split_by_imaginary_unit
from ufosym.algebra.normal.expansions import from_sin_cos, sin_cos, sin_cos_of_multiple, sin_cos_of_sum
from ufosym.algebra.normal.polynomials import multiply_out
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import ATOM, CALL, NUMBER, SUM
from ufosym.algebra.terms.numbers import Number, as_decimal, content, is_float, prime_powers, tidy
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base, memoized

_HIGHEST_MULTIPLE = 64  # Of an angle's unit. A higher one makes an unrelated angle, as its polynomial would be vast.
_HIGHEST_EXPONENTIAL_POWER = 256
_MOST_SUMMED_UNITS = 16  # Likewise for a longer sum: each unit doubles the terms of its sine.


class Role(enum.IntEnum):
    """How a term occurs in a rational function."""

    POWER = 0  # Raised to a number. Nothing is known of it.
    ROOT = 1  # Under a root.
    ANGLE = 2  # In a trigonometric function.
    HYPERBOLIC = 3  # In a hyperbolic function.
    EXPONENT = 4  # In exp.


class Use(NamedTuple):
    role: Role
    term: Term
    exponent: Number = 1


@memoized
def in_simpler_kernels(call: Term) -> Term:
    """A call in the kernels whose relations are known: sin(x + pi/3) in sin(x) and cos(x), or exp(I*x) likewise."""
    store = call.store
    if call.head is sp.exp and call.deep & kinds.NONREAL:
        growth, angle = split_by_imaginary_unit(multiply_out(call.args[0]))
        return growth.apply(sp.exp) * (angle.apply(sp.cos) + store.imaginary_unit * angle.apply(sp.sin))
    if not call.surface & (kinds.TRIG | kinds.HYPERBOLIC):
        return in_conjugates(call)
    hyperbolic, angle = call.head in kinds.HYPERBOLIC_HEADS, multiply_out(call.args[0])
    known = {part: pair for part in angle.parts if (pair := _known_sin_cos(part, hyperbolic))}
    rest = angle - store.add(known)
    pairs = [*known.values(), *([sin_cos(rest, hyperbolic)] if rest is not store.zero or not known else [])]
    if len(known) == 0 and (shift := _multiple_of_pi(rest)) and not hyperbolic and shift is not rest:
        pairs = [sin_cos(rest - shift, False), sin_cos(shift, False)]
    return from_sin_cos(call.head, *sin_cos_of_sum(pairs, hyperbolic))


def _multiple_of_pi(angle: Term) -> Term | None:
    return next((p for p in angle.parts if lone_base(p) is angle.store.pi and not is_float(p.coefficient)), None)


def _known_sin_cos(part: Term, hyperbolic: bool) -> tuple[Term, Term] | None:
    """The sine and cosine of one term of an angle, if they can be written without its own."""
    store, n, base = part.store, part.coefficient, lone_base(part)
    unit, sine_head = store.imaginary_unit, sp.sinh if hyperbolic else sp.sin
    if (unit, 1) in part.powers:
        sine, cosine = sin_cos(part / unit, not hyperbolic)
        return unit * sine, cosine
    if base is None or not (base is store.pi or base.kind == CALL):
        return None
    if hyperbolic and base.head is sp.log:
        up, down = part.apply(sp.exp), (-part).apply(sp.exp)
        return (up - down) / 2, (up + down) / 2
    is_multiple = base is not store.pi and type(n) is int
    pair = sin_cos(base if is_multiple else part, hyperbolic)
    if (lone_base(pair[0]) or part).head is sine_head and pair[0].rest.args[0].rest is base:
        return None
    return sin_cos_of_multiple(pair, n, hyperbolic) if is_multiple else pair


def is_plain(base: Term, related: bool) -> bool:
    """Whether the base is a kernel with no known relation, so that a root of it can serve as the kernel instead."""
    if base.kind == ATOM:
        return base.head is not sp.I
    if base.kind != CALL or base.head is sp.exp:
        return False
    return not related or not (base.surface & (kinds.TRIG | kinds.HYPERBOLIC) or in_simpler_kernels(base) is not base)


def roots_of(base: Term, e: Fraction) -> list[tuple[Term, Number]]:
    """A root as a product of roots. That of a number is split by primes, so that sqrt(6) is sqrt(2)*sqrt(3)."""
    if base.kind != NUMBER or base.coefficient < 0:
        return [(base, e)]
    return [(base.store.number(prime), e * count) for prime, count in prime_powers(base.coefficient).items()]


def uses_in(term: Term, related: bool) -> frozenset[Use]:
    """Unless `related`, trigonometric and hyperbolic calls count as unknowns."""
    known = term.store.memo[uses_in, related]
    if term not in known:
        term.store.work += 1
        if term.kind == SUM:
            known[term] = frozenset().union(*[uses_in(part, related) for part in term.args])
        else:
            known[term] = frozenset([use for base, e in term.powers for use in _uses_of_power(base, e, related)])
    return known[term]


def _uses_of_power(base: Term, e: Number, related: bool) -> Iterator[Use]:
    if is_float(e):
        yield Use(Role.POWER, base ** abs(e))
    elif is_plain(base, related):
        yield Use(Role.POWER, base, e)
    elif type(e) is not int:
        yield from (Use(Role.ROOT, radicand, Fraction(1, k.denominator)) for radicand, k in roots_of(base, e))
        yield from uses_in(base, related)
    elif base.kind == SUM:
        yield from uses_in(base, related)
    elif base.head is sp.I:
        yield Use(Role.ROOT, base.store.number(-1), Fraction(1, 2))
    elif related and (simpler := in_simpler_kernels(base)) is not base:
        yield from uses_in(simpler, related)
    elif base.head is sp.exp:
        yield Use(Role.EXPONENT, base.args[0])
    else:
        yield Use(Role.ANGLE if base.surface & kinds.TRIG else Role.HYPERBOLIC, base.args[0])


class Lattice(NamedTuple):
    """Angles as whole combinations of a few `units`: for each angle, pairs of a unit and its multiple."""

    units: list[Term]
    multiples: dict[Term, list[tuple[Term, int]]]


def _with_their_terms(angles: list[Term]) -> list[Term]:
    return list(dict.fromkeys([*angles, *(part for angle in angles for part in multiply_out(angle).parts)]))


def lattice(angles: list[Term], highest: int) -> Lattice:
    """Picks independent angles, shortest first, and divides them until all the others are whole combinations."""
    if len(angles) < 2:
        return Lattice(angles, {angle: [(angle, 1)] for angle in angles})
    coordinates = _coordinates(sorted(angles, key=lambda angle: (len(angle.parts), angle.size, angle.serial)))
    columns = defaultdict(list)
    for row in coordinates.values():
        for pivot, share in row.items():
            columns[pivot].append(share)
    steps = {pivot: content(shares) for pivot, shares in columns.items()}
    sizes = {
        angle: max(abs(share / steps[pivot]) for pivot, share in row.items()) for angle, row in coordinates.items()
    }
    sizes |= {angle: highest + 1 for angle, row in coordinates.items() if len(row) > _MOST_SUMMED_UNITS}
    if sizes[worst := max(sizes, key=sizes.__getitem__)] > highest:
        others = lattice([angle for angle in angles if angle is not worst], highest)
        return Lattice(list(dict.fromkeys([*others.units, worst])), others.multiples | {worst: [(worst, 1)]})
    units = {p: multiply_out(p) * (tidy(as_decimal(k)) if p.surface & kinds.FLOAT else k) for p, k in steps.items()}
    multiples = {angle: [(units[p], int(k / steps[p])) for p, k in row.items()] for angle, row in coordinates.items()}
    return Lattice(list(dict.fromkeys(units.values())), multiples)


def _coordinates(angles: list[Term]) -> dict[Term, dict[Term, Fraction]]:
    """Each angle as a rational combination of the first ones that are independent, by row reduction."""
    vectors = [{part.powers: Fraction(part.coefficient) for part in multiply_out(angle).parts} for angle in angles]
    terms = dict.fromkeys(powers for vector in vectors for powers in vector)
    angles[0].store.work += len(terms) * len(angles)
    angles[0].store.check_work()
    matrix = fmpq_mat([[fmpq(*vector.get(powers, 0).as_integer_ratio()) for vector in vectors] for powers in terms])
    reduced, rank = matrix.rref()
    found: dict[Term, dict[Term, Fraction]] = {angle: {} for angle in angles}
    for row in reduced.tolist()[:rank]:
        shares = {angle: Fraction(int(share.p), int(share.q)) for angle, share in zip(angles, row) if share}
        for angle, share in shares.items():
            found[angle][next(iter(shares))] = share
    return {angle: row or {angle: Fraction(1)} for angle, row in found.items()}


class Kernels:
    """The uses of a term's parts, sorted by role. With `split_sums`, no unit angle is a sum."""

    def __init__(self, uses: frozenset[Use], related: bool, split_sums: bool = False) -> None:
        exponents: dict[Role, dict[Term, list[Number]]] = {role: defaultdict(list) for role in Role}
        for role, term, exponent in sorted(uses, key=lambda use: use.term.serial):
            exponents[role][term].append(exponent)
        self.powers = {base: _unit_exponent(own) for base, own in exponents[Role.POWER].items()}
        # A root comes before those under it, which have fewer roots under them.
        nested = sorted(
            exponents[Role.ROOT].items(),
            key=lambda entry: -sum(use.role is Role.ROOT for use in uses_in(entry[0], related)),
        )
        self.roots = {base: math.lcm(*(e.denominator for e in own)) for base, own in nested}
        circular, hyperbolic, growth = (list(exponents[role]) for role in (Role.ANGLE, Role.HYPERBOLIC, Role.EXPONENT))
        if split_sums:
            circular, hyperbolic = _with_their_terms(circular), _with_their_terms(hyperbolic)
        self.angles = lattice(circular, _HIGHEST_MULTIPLE)
        # Beside sinh and cosh, exp is their sum.
        self.hyperbolic = lattice(list(dict.fromkeys(hyperbolic + growth)) if hyperbolic else [], _HIGHEST_MULTIPLE)
        self.exponents = lattice([] if hyperbolic else growth, _HIGHEST_EXPONENTIAL_POWER)


def _unit_exponent(exponents: list[Number]) -> Number:
    """x itself or a root of it, unless the powers are so high that only their common divisor keeps the degree down."""
    unit = content([1, *exponents])
    return unit if max(map(abs, exponents)) <= _HIGHEST_EXPONENTIAL_POWER * unit else content(exponents)
