"""Rules for complex values: conjugates, real and imaginary parts, moduli, arguments and phasors."""

from collections.abc import Iterator

import sympy as sp

from ufosym.algebra.normal.complex_parts import conjugate, in_conjugates, split_by_imaginary_unit
from ufosym.algebra.normal.folding import folded_normal_form
from ufosym.algebra.normal.polynomials import multiply_out
from ufosym.algebra.rules.rule import exchanged, replaced, rule
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import is_nonzero, is_positive, is_real
from ufosym.algebra.terms.numbers import HALF
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import change_calls, surface_calls

_PARTS = (sp.re, sp.im, sp.conjugate, sp.Abs)


@rule(sp.re, sp.im, sp.conjugate)
def take_a_part_of_a_real_value(term: Term) -> Iterator[Term]:
    if is_real(term.args[0]):
        yield term.store.zero if term.head is sp.im else term.args[0]


@rule(*_PARTS, uphill=True)
def write_out_a_complex_part(term: Term) -> Iterator[Term]:
    u = term.args[0]
    if not is_real(u):
        yield in_conjugates(term)
        yield folded_normal_form(u * conjugate(u)) ** HALF if term.head is sp.Abs else folded_normal_form(term)


@rule(sp.arg, uphill=True)
def write_out_an_argument(term: Term) -> Iterator[Term]:
    store, u = term.store, term.args[0]
    turning = store.product(1 if u.coefficient > 0 else -1, [(b, e) for b, e in u.powers if not is_positive(b)])
    yield store.zero if turning is store.one else turning.apply(sp.arg)
    # 1/z points the way that z's conjugate does.
    pointing = store.product(
        turning.coefficient, [(conjugate(b), -e) if type(e) is int and e < 0 else (b, e) for b, e in turning.powers]
    )
    real, imaginary = split_by_imaginary_unit(multiply_out(pointing))
    if is_real(real) and is_real(imaginary) and (is_nonzero(real) or is_nonzero(imaginary)):
        yield store.call(sp.atan2, imaginary, real)


@rule(sp.Add, sp.Mul, needs=kinds.OTHER | kinds.SIGNED, uphill=True)
def write_out_complex_parts(term: Term) -> Iterator[Term]:
    if any(call.head in _PARTS and not is_real(call.args[0]) for call in surface_calls(term)):
        yield change_calls(term, in_conjugates)
        yield folded_normal_form(term)


@rule(sp.Mul, needs=kinds.OTHER)
def join_conjugates(term: Term) -> Iterator[Term]:
    exponents = dict(term.powers)
    for base, e in term.powers:
        if base.head is sp.conjugate and type(e) is int and exponents.get(base.args[0]) == e:
            yield replaced(term, [base, base.args[0]], base.args[0].apply(sp.Abs) ** (2 * e))


@rule(sp.Add, needs=kinds.NONREAL)
def join_a_phasor(term: Term) -> Iterator[Term]:
    """Euler's formula, for any multiple of cos(u) + I*sin(u) or of cos(u) - I*sin(u) among the terms."""
    unit = term.store.imaginary_unit
    for part in term.args:
        for cosine, e in part.powers:
            for turn in (unit, -unit) if cosine.head is sp.cos and e == 1 else ():
                amplitude, angle = part / cosine, cosine.args[0]
                if (partner := amplitude * turn * angle.apply(sp.sin)) in term.args:
                    yield exchanged(term, [part, partner], amplitude * multiply_out(turn * angle).apply(sp.exp))
