"""A rule for steps that lengthen a call and pay off only around it: Abs(u - 5) + u is 5, by way of 5 - u."""

from collections.abc import Iterator

import sympy as sp

from ufosym.algebra.normal.polynomials import regrouped
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.rules.inverses import cancel_with_the_inverse
from ufosym.algebra.rules.rule import rule
from ufosym.algebra.rules.trigonometric import function_of_an_inverse
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import weak_sign
from ufosym.algebra.terms.kinds import CALL
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import change_calls, memoized, surface_calls

_CAN_OPEN = kinds.SIGNED | kinds.TRIG | kinds.HYPERBOLIC | kinds.INVERSE | kinds.INVERSE_HYPERBOLIC
_OPENERS = (cancel_with_the_inverse, function_of_an_inverse)


@memoized
def _opened(call: Term) -> Term:
    if call.head is sp.Abs:
        return call.args[0] * weak_sign(call.args[0]) if weak_sign(call.args[0]) else call
    return next((offer for opener in _OPENERS if call.head in opener.roots for offer in opener.offers(call)), call)


@rule(sp.Add, sp.Mul, *kinds.HEAD_FLAGS, uphill=True)
def evaluate_inner_calls(term: Term) -> Iterator[Term]:
    parts = term.args if term.kind == CALL else (term,)
    if any(part.surface & _CAN_OPEN and any(_opened(c) is not c for c in surface_calls(part)) for part in parts):
        opened = [change_calls(part, _opened) for part in parts]
        yield term.store.call(term.head, *opened) if term.kind == CALL else opened[0]
        if (
            term.kind != CALL
            and opened[0].repeats
            and opened[0].surface & kinds.DENOMINATOR
            and not term.deep & kinds.FITTED
        ):
            yield regrouped(factored(opened[0]))
