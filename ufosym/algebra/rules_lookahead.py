"""A rule for steps that lengthen a call and pay off only around it: Abs(u - 5) + u is 5, by way of 5 - u."""

from collections.abc import Iterator

import sympy as sp

from ufosym.algebra import rules_inverses, rules_waves
from ufosym.algebra import terms as t
from ufosym.algebra.facts import weak_sign
from ufosym.algebra.polynomials import factored, regrouped
from ufosym.algebra.rule import rule
from ufosym.algebra.terms import CALL, Term, change_calls, remembered

_CAN_OPEN = t.SIGNED | t.TRIG | t.HYPERBOLIC | t.INVERSE | t.INVERSE_HYPERBOLIC
_OPENERS = (rules_inverses.undo_on_a_branch, rules_waves.function_of_an_inverse)


@remembered
def _opened(call: Term) -> Term:
    if call.head is sp.Abs:
        return call.args[0] * weak_sign(call.args[0]) if weak_sign(call.args[0]) else call
    return next((offer for opener in _OPENERS if call.head in opener.roots for offer in opener.offers(call)), call)


@rule(sp.Add, sp.Mul, *t.HEAD_FLAGS, bold=True)
def open_the_calls_inside(term: Term) -> Iterator[Term]:
    parts = term.args if term.kind == CALL else (term,)
    if any(part.surface & _CAN_OPEN and any(_opened(c) is not c for c in t.surface_calls(part)) for part in parts):
        opened = [change_calls(part, _opened) for part in parts]
        yield term.store.call(term.head, *opened) if term.kind == CALL else opened[0]
        if term.kind != CALL and opened[0].repeats and opened[0].surface & t.DENOMINATOR and not term.deep & t.FITTED:
            yield regrouped(factored(opened[0]))
