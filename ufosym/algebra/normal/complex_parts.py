"""Conjugates, real and imaginary parts, and moduli, written out as far as it is known what is real."""

import sympy as sp

from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import is_nonnegative, is_positive, is_real, weak_sign
from ufosym.algebra.terms.kinds import PRODUCT, SUM
from ufosym.algebra.terms.numbers import HALF, Number, times
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized

# These have no branch cut and are real on the reals, so they commute with conjugation.
_MIRRORED = {*kinds.TRIG_HEADS, *kinds.HYPERBOLIC_HEADS, sp.exp, sp.sinc, sp.erf, sp.erfc, sp.gamma, sp.sign}


@memoized
def conjugate(term: Term) -> Term:
    """The conjugate, with calls of `conjugate` only around the parts that cannot be seen into."""
    store = term.store
    if is_real(term):
        return term
    if term is store.imaginary_unit or (term.kind == kinds.ATOM and term.head.is_imaginary):
        return -term
    if term.kind == SUM:
        return store.add(map(conjugate, term.args))
    if term.kind == PRODUCT:
        return store.multiply([_conjugate_power(base, e) for base, e in term.powers]) * term.coefficient
    if term.head is sp.conjugate:
        return term.args[0]
    if term.head in _MIRRORED or (term.head is sp.log and _avoids_the_cut(term.args[0])):
        return conjugate(term.args[0]).apply(term.head)
    if term.head is sp.Pow and is_positive(term.args[0]):
        return term.args[0] ** conjugate(term.args[1])
    return term.apply(sp.conjugate)


def _conjugate_power(base: Term, e: Number) -> Term:
    if type(e) is int or is_real(base**e) or _avoids_the_cut(base):
        return conjugate(base) ** e
    if weak_sign(base) < 0 and type(times(e, 2)) is int:  # The square root of a negative value is imaginary.
        return -(base**e)
    return (base**e).apply(sp.conjugate)


def _avoids_the_cut(term: Term) -> bool:
    """Whether the term is never a negative real number."""
    real, imaginary = split_by_imaginary_unit(term)
    return is_real(real) and is_real(imaginary) and (is_nonnegative(real) or is_positive(imaginary**2))


def split_by_imaginary_unit(total: Term) -> tuple[Term, Term]:
    """a and b of a + I*b, where b has the terms with a factor I. Either may still be complex."""
    unit = total.store.imaginary_unit
    imaginary = [part for part in total.parts if (unit, 1) in part.powers]
    return total - total.store.add(imaginary), total.store.add([part / unit for part in imaginary])


def in_conjugates(call: Term) -> Term:
    """A call of conjugate, re, im or Abs in its argument and that one's conjugate. Any other call stays as it is."""
    if call.head not in (sp.conjugate, sp.re, sp.im, sp.Abs) or (call.head is sp.Abs and is_real(call.args[0])):
        return call
    u, mirrored = call.args[0], conjugate(call.args[0])
    if call.head is sp.conjugate:
        return mirrored
    if call.head is sp.Abs:
        return (u * mirrored) ** HALF
    return (u + mirrored) * HALF if call.head is sp.re else (mirrored - u) * call.store.imaginary_unit * HALF
