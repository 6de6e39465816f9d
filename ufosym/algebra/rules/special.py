"""Rules for special values and for the gamma function and its kin."""

from collections import defaultdict
from collections.abc import Iterator

import sympy as sp

from ufosym.algebra.normal.polynomials import regrouped
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.rules.rule import replaced, rule
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import evaluated, numeric_value
from ufosym.algebra.terms.facts import is_nonnegative, is_positive
from ufosym.algebra.terms.kinds import NUMBER
from ufosym.algebra.terms.numbers import is_float
from ufosym.algebra.terms.probes import typical_values
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import change_calls, surface_calls

_WITH_SPECIAL_VALUES = (
    *(head for head in kinds.HEAD_FLAGS if head not in (sp.Pow, sp.Min, sp.Max)),
    *(sp.erf, sp.erfc, sp.sinc, sp.Si, sp.Ci, sp.Shi, sp.Chi, sp.LambertW, sp.loggamma, sp.Mod, sp.Heaviside),
)
_LONGEST_SHIFT = 8


@rule(*_WITH_SPECIAL_VALUES, needs=kinds.CONSTANT)
def evaluate_at_a_constant(term: Term) -> Iterator[Term]:
    largest = 200 if term.deep & kinds.GROWS or term.head is sp.loggamma else 1e15
    if term.size < 40 and all(abs(typical_values(argument)[0]) < largest for argument in term.args):
        term.store.work += 100
        yield term.store.number(numeric_value(term)) if term.deep & kinds.FLOAT else evaluated(term)


def _as_gammas(call: Term) -> Term:
    if call.head is sp.factorial:
        return (call.args[0] + 1).apply(sp.gamma)
    if call.head is sp.beta and all(map(is_positive, call.args)):
        a, b = call.args
        return a.apply(sp.gamma) * b.apply(sp.gamma) / (a + b).apply(sp.gamma)
    if call.head is sp.binomial:
        n, k = call.args
        if type(k.coefficient) is int and k.kind == NUMBER and 0 <= k.coefficient <= _LONGEST_SHIFT:
            return call.store.multiply((n - j) / (j + 1) for j in range(k.coefficient))
        if is_nonnegative(k) and is_nonnegative(n - k):
            return (n + 1).apply(sp.gamma) / ((k + 1).apply(sp.gamma) * (n - k + 1).apply(sp.gamma))
    return call


def _in_lowest_gammas(term: Term) -> Term:
    """Writes each gamma(u + n) with the lowest gamma(u) that the term has, which is therefore defined."""
    families = defaultdict(list)
    for call in surface_calls(term):
        if call.head is sp.gamma:
            offset = next((part.coefficient for part in call.args[0].parts if part.kind == NUMBER), 0)
            if not is_float(offset):
                families[call.args[0] - offset // 1].append((offset // 1, call))
    lowered = {}
    for members in families.values():
        start, lowest = min(members, key=lambda member: member[0])
        for offset, call in members:
            if offset - start <= _LONGEST_SHIFT:
                lowered[call] = term.store.multiply([lowest, *(lowest.args[0] + k for k in range(offset - start))])
    return change_calls(term, lambda call: lowered.get(call, call))


def _as_factorial(call: Term) -> Term:
    return (call.args[0] - 1).apply(sp.factorial) if call.head is sp.gamma else call


@rule(sp.Add, sp.Mul, needs=kinds.GAMMA, avoids=kinds.FITTED, uphill=True)
def shift_gamma_functions(term: Term) -> Iterator[Term]:
    calls = [call for call in surface_calls(term) if call.surface & kinds.GAMMA]
    if len(calls) > 1 or any(call.head is sp.binomial for call in calls):
        lowered = _in_lowest_gammas(change_calls(term, _as_gammas))
        for form in (lowered, regrouped(factored(lowered))):
            yield change_calls(form, _as_factorial) if any(call.head is sp.factorial for call in calls) else form


@rule(sp.Mul, needs=kinds.GAMMA)
def absorb_a_factor_into_gamma(term: Term) -> Iterator[Term]:
    """u*gamma(u) is gamma(u + 1), and gamma(u + 1)/u is gamma(u)."""
    exponents = dict(term.powers)
    for call, e in term.powers:
        if call.head in (sp.gamma, sp.factorial) and type(e) is int:
            argument = call.args[0]
            u = argument + 1 if call.head is sp.factorial else argument
            for factor, step in ((u, 1), (u - 1, -1)):
                # Dividing by u - 1 must leave no new pole, so the product has to divide by it already.
                if (
                    factor.powers
                    and all(exponents.get(b, 0) * k * e * step > 0 for b, k in factor.powers)
                    and (step > 0 or e > 0)
                ):
                    yield replaced(term, [call], ((argument + step).apply(call.head) * factor**-step) ** e)
