"""Forms in which equal formulas look alike, and the test for zero that rests on them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction

import sympy as sp

from ufosym.algebra.normal.expansions import (
    expand_log,
    expand_power,
    from_sin_cos,
    sin_cos,
    sin_cos_of_multiple,
    sin_cos_of_sum,
)
from ufosym.algebra.normal.polynomials import (
    factored,
    multiply_out,
    primitive,
    scale_of,
    split_fraction,
    together,
    unscaled_product,
)
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import is_nonzero, is_positive, is_real, weak_sign
from ufosym.algebra.terms.kinds import CALL, NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.numbers import HALF, Number, content, is_float, over, prime_powers
from ufosym.algebra.terms.store import Powers, Term
from ufosym.algebra.terms.traversal import change_calls, lone_base, memoized, surface_calls, transform

_HIGHEST_OPENED_MULTIPLE = 8
_FINEST_TURN = 180
_ROOT = sp.Dummy()
# sqrt(2) is 2*cos(pi/4), sqrt(3) is 2*cos(pi/6), and sqrt(5) is 1 + 4*cos(2*pi/5).
_ROOTS_AS_TURNS = {
    2: [Fraction(1, 4), Fraction(-1, 4)],
    3: [Fraction(1, 6), Fraction(-1, 6)],
    5: [Fraction(0), *2 * [Fraction(2, 5), Fraction(-2, 5)]],
}


def as_logarithm(call: Term) -> Term:
    """The argument of the logarithm that an inverse hyperbolic call equals."""
    head, u = call.head, call.args[0]
    if head in kinds.AT_RECIPROCAL:
        head, u = kinds.AT_RECIPROCAL[head], 1 / u
    if head is sp.atanh:
        return ((1 + u) / (1 - u)) ** HALF
    return u + (u**2 + (1 if head is sp.asinh else -1)) ** HALF


def expand_logarithms(call: Term) -> Term:
    """Logarithms of irreducible arguments, for those calls that can be written with them."""
    head = call.head
    if head is sp.log:
        return expand_log(factored(call.args[0]))
    if head in kinds.INVERSE_HYPERBOLIC_HEADS and is_real(call):
        return expand_log(factored(as_logarithm(call)))
    if head is sp.exp and call.args[0].surface & kinds.INVERSE_HYPERBOLIC:
        return multiply_out(change_calls(call.args[0], expand_logarithms)).apply(sp.exp)
    if head is sp.Pow and is_positive(call.args[0]):
        return multiply_out(call.args[1] * expand_log(call.args[0])).apply(sp.exp)
    return call


def expand_roots(term: Term) -> Term:
    """Each root of a product's factors as roots of irreducible bases."""
    store = term.store
    factors = [(b, e) if type(e) is int else (expand_power(factored(b), store.number(e)), 1) for b, e in term.powers]
    opened = store.product(term.coefficient, factors)
    return unscaled_product(store, opened.coefficient, opened.powers) if opened.kind == PRODUCT else opened


def _as_one_square(base: Term, exponent: Number) -> Term:
    """Under a root, 1 + sinh(u)**2 is better as cosh(u)**2."""
    if (
        type(exponent) is int
        or base.kind != SUM
        or not base.surface & (kinds.TRIG | kinds.HYPERBOLIC)
        or base.size > 30
    ):
        return base
    return next((form for form in pythagorean_forms(in_unit_angles(base, False)) if form.kind != SUM), base)


def _standard_node(node: Term) -> Term:
    if node.kind == PRODUCT and node.surface & kinds.ROOT:
        node = expand_roots(node.store.product(node.coefficient, [(_as_one_square(b, e), e) for b, e in node.powers]))
        return change_calls(node, lambda call: _standard_node(call) if call.head is sp.Abs else call)
    if node.kind != CALL or node.head is sp.Piecewise:
        return node
    if node.head is sp.Abs and is_real(node.args[0]):
        u = node.args[0]
        return u * weak_sign(u) if weak_sign(u) else (u**2) ** HALF
    if node.head in (sp.Max, sp.Min) and len(node.args) == 2 and is_real(node):
        a, b = node.args
        gap = change_calls((a - b).apply(sp.Abs), _standard_node)
        return (a + b + (gap if node.head is sp.Max else -gap)) * HALF
    if node.head is sp.Heaviside and node.args[1] is node.store.number(HALF) and is_real(node):
        return (1 + node.args[0].apply(sp.sign)) * HALF
    if node.head in (sp.re, sp.im, sp.conjugate) and is_real(node.args[0]):
        return node.store.zero if node.head is sp.im else node.args[0]
    if node.head is sp.erfc:
        return 1 - node.args[0].apply(sp.erf)
    if node.head is sp.sinc and is_nonzero(node.args[0]):
        return node.args[0].apply(sp.sin) / node.args[0]
    return change_calls(node.store.rebuild(node, tuple(map(multiply_out, node.args))), expand_logarithms)


def cis(angle: Term) -> Term:
    """exp(I*angle), which is algebraic for multiples of inverse functions and for simple fractions of pi."""
    store, factors = angle.store, []
    for part in multiply_out(angle).parts:
        base, n = lone_base(part), part.coefficient
        is_inverse = base is not None and base.kind == CALL and base.surface & kinds.INVERSE and type(n) is int
        sine, cosine = sin_cos(base if base and is_inverse else part, False)
        if cosine.head is sp.cos and (cosine.args[0] in (part, -part, base)):
            factors.append((part * store.imaginary_unit).apply(sp.exp))
        elif is_inverse:
            factors.append((cosine + store.imaginary_unit * sine * (1 if n > 0 else -1)) ** abs(n))
        else:
            factors.append(cosine + store.imaginary_unit * sine)
    return store.multiply(factors)


def hyperbolic_as_exponentials(call: Term) -> Term:
    if call.head not in kinds.HYPERBOLIC_HEADS:
        return call
    up, down = multiply_out(call.args[0]).apply(sp.exp), multiply_out(-call.args[0]).apply(sp.exp)
    return from_sin_cos(call.head, (up - down) * HALF, (up + down) * HALF)


def trig_as_exponentials(call: Term) -> Term:
    if call.head not in kinds.TRIG_HEADS:
        return call
    up, down = cis(call.args[0]), cis(-call.args[0])
    return from_sin_cos(call.head, (down - up) * call.store.imaginary_unit * HALF, (up + down) * HALF)


def _half_turns(part: Term) -> tuple[Term, list[Fraction]]:
    """A monomial as one free of roots of unity, times the sum of exp(I*pi*r) over some r."""
    store, kept, turns = part.store, [], [Fraction(0)]
    for base, e in part.powers:
        if base is store.imaginary_unit:
            turns = [r + HALF for r in turns]
        elif base.kind == NUMBER and e == HALF and base.coefficient in (2, 3, 5, 6, 10, 15, 30):
            for prime in prime_powers(base.coefficient):
                turns = [r + own for r in turns for own in _ROOTS_AS_TURNS[prime]]
        elif base.head is sp.exp:
            unit = store.pi * store.imaginary_unit
            angle = store.add([p for p in base.args[0].parts if p.rest is unit and not is_float(p.coefficient)])
            turns = [r + angle.coefficient for r in turns]
            kept.append(((base.args[0] - angle).apply(sp.exp), 1))
        else:
            kept.append((base, e))
    return store.product(part.coefficient, kept), turns


def _cancels_around_the_circle(total: Term) -> bool:
    """Whether a sum is 0 as its roots of unity are: 1 + exp(2*I*pi/7) + ... + exp(12*I*pi/7) is."""
    if (
        total.kind != SUM
        or total.surface & kinds.FLOAT
        or not (total.deep & kinds.NONREAL and total.deep & kinds.CONSTANT)
    ):
        return False
    groups: dict[Powers, list[tuple[Number, Fraction]]] = defaultdict(list)
    for rest, turns in map(_half_turns, total.args):
        groups[rest.powers] += [(rest.coefficient, r) for r in turns]
    for members in groups.values():
        steps = math.lcm(*(r.denominator for _, r in members))
        if len(members) < 2 or steps > _FINEST_TURN:
            return False
        total.store.work += 10 * steps
        weights = [sp.QQ(0)] * (2 * steps)
        for weight, r in members:
            weights[-1 - int(r * steps) % (2 * steps)] += sp.QQ(weight.numerator, weight.denominator)
        if not sp.Poly(weights, _ROOT, domain=sp.QQ).rem(sp.cyclotomic_poly(2 * steps, _ROOT, polys=True)).is_zero:
            return False
    return True


def vanishes(term: Term) -> bool:
    """Whether the numerator multiplies out to 0, with every wave written in exponentials."""
    for _ in range(3):  # Squaring a root can bring new calls to the surface.
        fraction = together(change_calls(change_calls(term, hyperbolic_as_exponentials), trig_as_exponentials))
        above = multiply_out(split_fraction(fraction)[0])
        if above is term.store.zero or _cancels_around_the_circle(above):
            return True
        if above is term:
            break
        term = above
    return False


@memoized
def is_zero(term: Term) -> bool:
    """True only if the term is 0 wherever it is defined."""
    return vanishes(term) or vanishes(transform(term, _standard_node))


def _exponent_of(part: Term, imaginary: bool) -> Term:
    """The real or the imaginary terms in a monomial's exponential."""
    exponent = next((base.args[0] for base, _ in part.powers if base.head is sp.exp), part.store.zero)
    return part.store.add([piece for piece in exponent.parts if bool(piece.surface & kinds.NONREAL) == imaginary])


def _as_sinusoids(total: Term, imaginary: bool) -> Term:
    """A sum of exponentials as one exponential, at their centre, times a sum of sines and cosines."""
    store = total.store
    exponents = [_exponent_of(part, imaginary) for part in total.parts]
    distinct = dict.fromkeys(exponents)
    centre = store.add(distinct) * over(1, len(distinct))
    unit = store.imaginary_unit if imaginary else store.one
    waves = []
    for part, exponent in zip(total.parts, exponents):
        angle = store.add([piece / unit for piece in (exponent - centre).parts])
        amplitude = part * (-exponent).apply(sp.exp)
        sine, cosine = (kinds.TRIG_HEADS if imaginary else kinds.HYPERBOLIC_HEADS)[:2]
        waves += [amplitude * angle.apply(cosine), amplitude * unit * angle.apply(sine)]
    return centre.apply(sp.exp) * primitive(store.add(waves))


def product_to_sum_forms(term: Term, imaginary: bool) -> Iterator[Term]:
    """A fraction whose sums are linear in sines and cosines, or in their hyperbolic kin."""
    store = term.store
    exponentials = change_calls(term, trig_as_exponentials if imaginary else hyperbolic_as_exponentials)
    fraction = together(exponentials)
    if fraction.size < 600:
        fraction = factored(fraction)
    above, below = split_fraction(fraction)
    for form in (fraction, primitive(multiply_out(above)) / primitive(multiply_out(below))):
        pairs = [(_as_sinusoids(b, imaginary) if b.kind == SUM and type(e) is int else b, e) for b, e in form.powers]
        waves = store.product(form.coefficient, pairs)
        for offer in (waves, multiply_out(waves)) if imaginary else (waves, multiply_out(form), form):
            if not offer.deep & kinds.NONREAL:
                yield offer


def _directions(angle: Term, split_sums: bool) -> list[tuple[Term, Number]]:
    """An angle as multiples of simpler ones."""
    found = []
    for piece in angle.parts if split_sums else (angle,):
        scale = scale_of(piece)
        is_multiple = piece.deep & kinds.SYMBOL and not is_float(scale)
        found.append((piece * over(1, scale), scale) if is_multiple else (piece, 1))
    return found


def in_unit_angles(term: Term, split_sums: bool) -> Term:
    """The term in the sines and cosines of as few angles as possible, of which its own are small multiples."""
    multiples = defaultdict(list)
    for call in surface_calls(term):
        if call.surface & (kinds.TRIG | kinds.HYPERBOLIC):
            for direction, scale in _directions(call.args[0], split_sums):
                multiples[direction, call.head in kinds.HYPERBOLIC_HEADS].append(scale)

    def change(call: Term) -> Term:
        if not call.surface & (kinds.TRIG | kinds.HYPERBOLIC):
            return call
        hyperbolic, pieces = call.head in kinds.HYPERBOLIC_HEADS, []
        for direction, scale in _directions(call.args[0], split_sums):
            unit = content(multiples[direction, hyperbolic])
            unit = unit if abs(scale) <= _HIGHEST_OPENED_MULTIPLE * unit else abs(scale)
            pieces.append(sin_cos_of_multiple(sin_cos(direction * unit, hyperbolic), over(scale, unit), hyperbolic))
        return from_sin_cos(call.head, *sin_cos_of_sum(pieces, hyperbolic))

    return change_calls(term, change)


_SQUARE_PARTNERS = {
    sp.sin: (sp.cos, 1, -1),
    sp.cos: (sp.sin, 1, -1),
    sp.sinh: (sp.cosh, -1, 1),
    sp.cosh: (sp.sinh, 1, 1),
}


def _without_squares(polynomial: Term, calls: tuple[Term, ...]) -> Term:
    """Uses Pythagoras until each of `calls` has degree 1 at most."""
    store, parts = polynomial.store, []
    for part in polynomial.parts:
        pairs = []
        for base, e in part.powers:
            if base in calls and type(e) is int and e > 1:
                partner, constant, slope = _SQUARE_PARTNERS[base.head]
                pairs += [(base, e % 2), (base.args[0].apply(partner) ** 2 * slope + constant, e // 2)]
            else:
                pairs.append((base, e))
        parts.append(multiply_out(store.product(part.coefficient, pairs)))
    return store.add(parts)


def pythagorean_forms(term: Term) -> list[Term]:
    """For a term in unit angles: fractions in which each angle's sine or cosine is not squared, cheapest first."""
    above, below = map(multiply_out, split_fraction(together(term)))
    calls = [call for call in surface_calls(term) if call.head in _SQUARE_PARTNERS]
    pairs = dict.fromkeys(frozenset([call, call.args[0].apply(_SQUARE_PARTNERS[call.head][0])]) for call in calls)
    ordered = [sorted(pair, key=lambda call: call.head.__name__) for pair in pairs]
    choices = itertools.product(*ordered) if len(ordered) <= 3 else zip(*ordered)
    forms = [primitive(_without_squares(above, c)) / primitive(_without_squares(below, c)) for c in choices]
    return sorted(dict.fromkeys(forms), key=lambda form: form.cost)
