"""Standard forms for logarithms, roots and exponentials, and the test for zero that uses them."""

from collections.abc import Iterator

import sympy as sp

from ufosym.algebra.normal.expansions import expand_log, expand_power, from_sin_cos, sin_cos
from ufosym.algebra.normal.folding import folded_normal_form
from ufosym.algebra.normal.interpolation import normal_form
from ufosym.algebra.normal.kernels import Role, uses_in
from ufosym.algebra.normal.polynomials import multiply_out, primitive, split_fraction, unscaled_product
from ufosym.algebra.normal.rational import factored, ring_of
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import is_nonzero, is_positive, is_real, weak_sign
from ufosym.algebra.terms.kinds import CALL, PRODUCT, SUM
from ufosym.algebra.terms.numbers import HALF, Number, over
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import change_calls, lone_base, memoized, transform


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
    return form if (form := folded_normal_form(base)).kind != SUM else base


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


def vanishes(term: Term) -> bool:
    """True only if the term is 0 wherever it is defined."""
    has_turns = bool(term.deep & kinds.CONSTANT) and any(use.role is Role.ANGLE for use in uses_in(term, True))
    return normal_form(ring_of(term, exact_turns=has_turns), term).numerator.is_zero()


@memoized
def is_zero(term: Term) -> bool:
    """True only if the term is 0 wherever it is defined."""
    return vanishes(term) or vanishes(transform(term, _standard_node))


def _exponent_of(part: Term) -> Term:
    return next((base.args[0] for base, _ in part.powers if base.head is sp.exp), part.store.zero)


def _centred(total: Term) -> Term:
    """A sum of exponentials as one exponential, at their centre, times a sum of sinh and cosh."""
    store, exponents = total.store, list(map(_exponent_of, total.parts))
    distinct = dict.fromkeys(exponents)
    centre = store.add(distinct) * over(1, len(distinct))
    parts = [
        part * (-exponent).apply(sp.exp) * (exponent - centre).apply(head)
        for part, exponent in zip(total.parts, exponents)
        for head in (sp.cosh, sp.sinh)
    ]
    return centre.apply(sp.exp) * primitive(store.add(parts))


def exponential_forms(term: Term) -> Iterator[Term]:
    """The term as a fraction whose sums are linear in exponentials, or in sinh and cosh."""
    fraction = factored(change_calls(term, hyperbolic_as_exponentials))
    above, below = split_fraction(fraction)
    for form in (fraction, primitive(multiply_out(above)) / primitive(multiply_out(below))):
        pairs = [(_centred(b) if b.kind == SUM and type(e) is int else b, e) for b, e in form.powers]
        yield from (term.store.product(form.coefficient, pairs), multiply_out(form), form)
