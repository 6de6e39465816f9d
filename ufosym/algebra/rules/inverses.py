"""Rules for the inverse trigonometric and hyperbolic functions, whose branches the ranges decide."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import sympy as sp

from ufosym.algebra.normal.polynomials import common_powers, multiply_out
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.normal.transcendental import as_logarithm, cis, expand_roots, is_zero
from ufosym.algebra.rules.rule import exchanged, rule
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import is_defined, is_nonzero, is_positive, is_real, is_within, weak_sign
from ufosym.algebra.terms.kinds import CALL, PRODUCT, SUM
from ufosym.algebra.terms.numbers import HALF, content, over, tidy
from ufosym.algebra.terms.probes import typical_values
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import lone_base, transform

_INVERSES = (*kinds.INVERSE_HEADS, *kinds.INVERSE_HYPERBOLIC_HEADS)
_RECIPROCAL = kinds.RECIPROCAL_OF | {plain: other for other, plain in kinds.RECIPROCAL_OF.items()}
_AT_RECIPROCAL = kinds.AT_RECIPROCAL | {plain: other for other, plain in kinds.AT_RECIPROCAL.items()}
_SLACK = 1e-15  # Lets a range that ends at pi/2 count as inside a branch, where the value has no jump.


@rule(*_INVERSES)
def invert_the_argument(term: Term) -> Iterator[Term]:
    u = term.args[0]
    if any(e < 0 for _, e in u.powers) and (is_nonzero(u) or term.head in (sp.asec, sp.acsc)):
        yield (1 / u).apply(_AT_RECIPROCAL[term.head])


def _inner_function(term: Term) -> tuple[Any, Any, Term, int] | None:
    """The call as outer(sign*inner(angle)), where outer is a sine's, cosine's or tangent's inverse."""
    u, outer = term.args[0], term.head
    if len(u.powers) != 1 or abs(u.coefficient) != 1:
        return None
    base, e = u.powers[0]
    if base.head not in _RECIPROCAL or abs(e) != 1:
        return None
    flipped = (e < 0) != (outer in kinds.AT_RECIPROCAL)
    return (
        kinds.AT_RECIPROCAL.get(outer, outer),
        _RECIPROCAL[base.head] if flipped else base.head,
        base.args[0],
        u.coefficient,
    )


def _branch(angle: Term, start: float, width: float, slack: tuple[float, float]) -> int | None:
    """The k for which the angle stays between start + k*width and the next such edge."""
    value = typical_values(angle)[0]
    if not abs(value) < 1e6:
        return None
    k = math.floor((value - start) / width)
    low, high = start + k * width, start + (k + 1) * width
    scale = max(abs(low), abs(high))
    return k if is_within(angle, low - slack[0] * scale, high + slack[1] * scale) else None


@rule(*_INVERSES)
def cancel_with_the_inverse(term: Term) -> Iterator[Term]:
    found = _inner_function(term)
    if found is None or not is_real(found[2]):
        return
    outer, inner, angle, sign = found
    pi = term.store.pi
    if (outer, inner) in ((sp.asinh, sp.sinh), (sp.atanh, sp.tanh)):
        yield angle * sign
    elif (outer, inner, sign) == (sp.acosh, sp.cosh, 1):
        yield angle.apply(sp.Abs)
    elif outer in (sp.asin, sp.acos) and inner in (sp.sin, sp.cos):
        k = _branch(angle, -math.pi / 2 if inner is sp.sin else 0.0, math.pi, (_SLACK, _SLACK))
        if k is not None:
            arcsine = (angle - pi * k if inner is sp.sin else pi * (k + HALF) - angle) * (-sign if k % 2 else sign)
        elif inner is sp.cos and is_within(angle, -math.pi * (1 + _SLACK), math.pi * (1 + _SLACK)):
            arcsine = (pi * HALF - angle.apply(sp.Abs)) * sign
        else:
            return
        yield arcsine if outer is sp.asin else pi * HALF - arcsine
    elif outer is sp.atan and inner in (sp.tan, sp.cot):
        rises = (inner is sp.tan) == (sign > 0)  # acot takes the value pi/2, and never -pi/2.
        slack = (0.0, 0.0) if term.head is sp.atan else (-_SLACK, 0.0) if rises else (0.0, -_SLACK)
        k = _branch(angle, -math.pi / 2 if inner is sp.tan else 0.0, math.pi, slack)
        if k is not None:
            yield (angle - pi * k if inner is sp.tan else pi * (k + HALF) - angle) * sign


@rule(sp.atan2, real=kinds.INVERSE)
def reduce_polar_angle(term: Term) -> Iterator[Term]:
    store, (y, x) = term.store, term.args
    for base, _ in x.powers:
        if base.head is sp.cos and is_positive(radius := x / base):
            for angle in (base.args[0], -base.args[0]):
                if y is radius * angle.apply(sp.sin):
                    k = _branch(angle, -math.pi, math.tau, (0.0, 0.0))
                    yield from () if k is None else (angle - store.pi * (2 * k),)
    if x is store.zero or y is store.zero:
        if weak_sign(x + y):
            yield store.pi * (HALF * weak_sign(y) if x is store.zero else int(weak_sign(x) < 0))
        return
    if is_positive(x):
        yield (y / x).apply(sp.atan)
    shared = store.product(abs(x.coefficient), [pair for pair in common_powers([x, y]) if weak_sign(pair[0]) > 0])
    yield store.call(sp.atan2, y / shared, x / shared)


def _with_expanded_roots(node: Term) -> Term:
    return expand_roots(node) if node.kind == PRODUCT and node.surface & kinds.ROOT else node


@rule(
    sp.asin, sp.acos, sp.atan, sp.asinh, sp.acosh, sp.atanh, uphill=True, real=kinds.INVERSE | kinds.INVERSE_HYPERBOLIC
)
def change_the_inverse_function(term: Term) -> Iterator[Term]:
    """atan(x/sqrt(1 - x**2)) is asin(x), and acos(1 - 2*x**2) is twice an arcsine."""
    head, u = term.head, term.args[0]
    if u.surface & kinds.FITTED or not 4 < u.size < 40 or not (u.surface & kinds.ROOT or u.repeats or u.kind == SUM):
        return
    square, sign = u**2, weak_sign(u)
    inside = head in (sp.asin, sp.acos) and is_nonzero(1 - square)
    if head is sp.atan:
        offers = [(sp.asin, u / (1 + square) ** HALF, 1), (sp.acos, (1 + square) ** -HALF, sign)]
    elif head is sp.asin:
        offers = [(sp.acos, (1 - square) ** HALF, sign), (sp.atan, u / (1 + (1 - square) ** HALF), 2)]
        offers += [(sp.atan, u / (1 - square) ** HALF, 1)] if inside else []
    elif head is sp.acos:
        offers = [(sp.asin, ((1 - u) * HALF) ** HALF, 2), (sp.acos, ((1 + u) * HALF) ** HALF, 2)]
        offers += [(sp.asin, (1 - square) ** HALF, 1)] if sign > 0 else []
        offers += [(sp.atan, (1 - square) ** HALF / u, 1)] if is_positive(u) else []
        offers += [(sp.atan, ((1 - u) / (1 + u)) ** HALF, 2)] if is_nonzero(1 + u) else []
    elif head is sp.asinh:
        offers = [(sp.atanh, u / (1 + square) ** HALF, 1), (sp.acosh, (1 + square) ** HALF, sign)]
    elif head is sp.acosh:
        offers = [(sp.asinh, (square - 1) ** HALF, 1), (sp.atanh, (square - 1) ** HALF / u, 1)]
        offers += [(sp.asinh, ((u - 1) * HALF) ** HALF, 2), (sp.acosh, ((u + 1) * HALF) ** HALF, 2)]
    else:
        offers = [(sp.asinh, u / (1 - square) ** HALF, 1), (sp.atanh, u / (1 + (1 - square) ** HALF), 2)]
    if head is sp.atan and u.repeats:
        offers.append((sp.atan, u / (1 + (1 + square) ** HALF), 2))
    for other, argument, multiple in offers:
        if multiple and (u.surface & kinds.ROOT or multiple == 2):
            yield factored(transform(argument, _with_expanded_roots)).apply(other) * multiple


@rule(*kinds.INVERSE_HYPERBOLIC_HEADS, uphill=True, real=kinds.INVERSE_HYPERBOLIC)
def write_as_a_logarithm(term: Term) -> Iterator[Term]:
    u = term.args[0]
    if not u.surface & kinds.FITTED and (u.repeats or not u.deep & kinds.SYMBOL):
        yield as_logarithm(term).apply(sp.log)


@rule(sp.log, uphill=True, real=kinds.LOG)
def write_as_an_inverse_hyperbolic(term: Term) -> Iterator[Term]:
    u = term.args[0]
    if not (u.repeats or (u.kind == SUM and u.surface & kinds.DENOMINATOR)) or u.surface & kinds.FITTED or u.size > 60:
        return
    if u.surface & kinds.DENOMINATOR:
        yield factored((u - 1) / (u + 1)).apply(sp.atanh) * 2
    if u.surface & kinds.ROOT:
        yield factored((u - 1 / u) * HALF).apply(sp.asinh)
        for root in u.args if u.kind == SUM else ():
            other = u - root
            gap = multiply_out(root**2 - other**2)
            if root.surface & kinds.ROOT and weak_sign(root) and is_zero(gap + 1):
                yield other.apply(sp.acosh) * weak_sign(root)
            elif root.surface & kinds.ROOT and weak_sign(root) > 0 and is_zero(gap - 1):
                yield other.apply(sp.asinh)


def _constant_angle(total: Term) -> Term | None:
    """A sum of whole multiples of inverse calls, as a multiple of pi if it provably is one."""
    values = typical_values(total)
    twelfths = 12 * values[0] / math.pi
    if not all(abs(value - values[0]) < 1e-7 for value in values) or abs(twelfths - round(twelfths)) > 1e-6:
        return None
    guess = total.store.pi * tidy(Fraction(round(twelfths), 12))
    for laps in (2, 1):  # Twice the angle is free of an arctangent's roots, but leaves the sum open by pi.
        reach = math.tau / laps - 1e-6
        if is_within(total, values[0] - reach, values[0] + reach) and is_zero(cis((total - guess) * laps) - 1):
            return guess
    return None


def _proportions(call: Term, inverse: Term) -> Iterator[tuple[int, int]]:
    """Small m and n for which m*call - n*inverse looks constant."""
    own, other = typical_values(call), typical_values(inverse)
    for m, n in ((1, 1), (1, 2), (1, 3), (1, 4), (2, 1)):
        for signed in (n, -n):
            gaps = [m * a - signed * b for a, b in zip(own, other)]
            if all(abs(gap - gaps[0]) < 1e-9 for gap in gaps):
                yield m, signed


@rule(
    sp.asin, sp.acos, sp.atan, sp.asinh, sp.acosh, sp.atanh, uphill=True, real=kinds.INVERSE | kinds.INVERSE_HYPERBOLIC
)
def recognise_a_multiple_angle(term: Term) -> Iterator[Term]:
    """Guesses from values that asin(3*x - 4*x**3) is 3*asin(x), and proves it."""
    u, is_circular = term.args[0], term.surface & kinds.INVERSE
    if not u.repeats or u.deep & (kinds.FLOAT | kinds.NONREAL) or u.kernels.bit_count() > 1 or u.size > 40:
        return
    kernel = u
    while kernel.kind in (SUM, PRODUCT):
        kernel = max(kernel.children, key=lambda child: child.kernels)
    for head in (kinds.INVERSE_HEADS if is_circular else kinds.INVERSE_HYPERBOLIC_HEADS)[:3]:
        inverse = kernel.apply(head)
        for m, n in _proportions(term, inverse) if is_defined(inverse) else ():
            if not is_circular and is_zero(as_logarithm(term) ** m - as_logarithm(inverse) ** n):
                yield inverse * over(n, m)
            elif is_circular and (constant := _constant_angle(term * m - inverse * n)):
                yield (inverse * n + constant) * over(1, m)


@rule(sp.Add, needs=kinds.INVERSE, uphill=True)
def add_angles(term: Term) -> Iterator[Term]:
    store = term.store
    angles = [p for p in term.args if (base := lone_base(p)) and base.kind == CALL and base.surface & kinds.INVERSE]
    angles = [part for part in angles if not part.surface & kinds.FLOAT and is_real(part)]
    if not 2 <= len(angles) <= 6:
        return
    for members in dict.fromkeys([tuple(angles), *itertools.combinations(angles, 2)]):
        unit = content(part.coefficient for part in members)
        total = store.add(members) * over(1, unit)
        if all(abs(part.coefficient) <= 50 for part in total.args) and (constant := _constant_angle(total)):
            yield exchanged(term, members, constant * unit)
        elif len(members) == 2 and all(abs(p.coefficient) == 1 and p.powers[0][0].head is sp.atan for p in total.args):
            a, b = (part.powers[0][0].args[0] * part.coefficient for part in total.args)
            if is_positive(multiply_out(1 - a * b)):
                yield exchanged(term, members, factored((a + b) / (1 - a * b)).apply(sp.atan) * unit)
