"""Rules for the families of special functions whose neighbouring orders are linked by a recurrence."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import sympy as sp

from ufosym.algebra.normal.folding import folded_normal_form
from ufosym.algebra.normal.rational import factored
from ufosym.algebra.rules.rule import rule
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.facts import is_nonzero, is_positive
from ufosym.algebra.terms.kinds import NUMBER
from ufosym.algebra.terms.numbers import HALF, is_float
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import change_calls, memoized, surface_calls

_WIDEST_SPAN = 12  # Of the orders in one family. Past it the coefficients grow too long to pay.

# From the order n and the other arguments, the a, b and c of f(n + 1) = a*f(n) + b*f(n - 1) + c.
_RECURRENCES: dict[Any, Callable[..., tuple[Any, Any, Any]]] = {
    **dict.fromkeys((sp.besselj, sp.bessely, sp.hankel1, sp.hankel2), lambda n, x: (2 * n / x, -1, 0)),
    **dict.fromkeys((sp.jn, sp.yn), lambda n, x: ((2 * n + 1) / x, -1, 0)),
    sp.besseli: lambda n, x: (-2 * n / x, 1, 0),
    sp.besselk: lambda n, x: (2 * n / x, 1, 0),
    **dict.fromkeys((sp.chebyshevt, sp.chebyshevu), lambda n, x: (2 * x, -1, 0)),
    sp.legendre: lambda n, x: ((2 * n + 1) * x / (n + 1), -n / (n + 1), 0),
    sp.hermite: lambda n, x: (2 * x, -2 * n, 0),
    sp.laguerre: lambda n, x: ((2 * n + 1 - x) / (n + 1), -n / (n + 1), 0),
    sp.uppergamma: lambda n, x: (n, 0, x**n * (-x).apply(sp.exp)),
    sp.lowergamma: lambda n, x: (n, 0, -(x**n) * (-x).apply(sp.exp)),
    sp.expint: lambda n, x: (-x / n, 0, (-x).apply(sp.exp) / n),
    sp.polygamma: lambda u, k: (1, 0, u ** (-k - 1) * (-1) ** k.coefficient * math.factorial(k.coefficient)),
}
_FIRST_ORDER = (sp.uppergamma, sp.lowergamma, sp.expint, sp.polygamma)
_SINGULAR_AT_ZERO = (sp.bessely, sp.besselk, sp.hankel1, sp.hankel2, sp.yn)


def _is_small_count(k: Term) -> bool:
    return k.kind == NUMBER and type(k.coefficient) is int and 0 <= k.coefficient <= _WIDEST_SPAN


def _order_first(head: Any, args: tuple[Term, ...]) -> tuple[Term, ...]:
    """It is the argument of polygamma that steps, not its order."""
    return args[::-1] if head is sp.polygamma else args


def _families(term: Term) -> Iterator[tuple[Any, Term, Term, dict[int, Term]]]:
    """The function, a base order, the other argument, and the calls by their whole offsets from the base."""
    families: dict[tuple[Any, Term, Term], dict[int, Term]] = defaultdict(dict)
    for call in surface_calls(term):
        if call.head in _RECURRENCES and (call.head is not sp.polygamma or _is_small_count(call.args[0])):
            order, x = _order_first(call.head, call.args)
            offset = (
                next((p.coefficient for p in order.parts if p.kind == NUMBER and not is_float(p.coefficient)), 0) // 1
            )
            families[call.head, order - offset, x][offset] = call
    yield from ((*key, calls) for key, calls in families.items() if 0 < max(calls) - min(calls) <= _WIDEST_SPAN)


def _from_order(head: Any, base: Term, x: Term, calls: dict[int, Term], start: int) -> dict[Term, Term]:
    """Each call in those at the offsets `start` and `start + 1`, or in the first alone if one term gives the next."""
    store = x.store
    values = {k: store.call(head, *_order_first(head, (base + k, x))) for k in (start, start + 1)}
    for k in range(start + (head not in _FIRST_ORDER), max(calls)):
        a, b, c = _RECURRENCES[head](base + k, x)
        values[k + 1] = values[k] * a + values.get(k - 1, store.zero) * b + c
    for k in range(start, min(calls), -1):
        a, b, _ = _RECURRENCES[head](base + k, x)
        values[k - 1] = (values[k + 1] - values[k] * a) / b
    return {call: values[k] for k, call in calls.items()}


@memoized
def _poles(term: Term) -> frozenset[Term]:
    """The irreducible factors of the denominators on the surface, of those that may be 0."""
    below = [factored(base) for base, e in term.powers if e < 0] if term.kind == kinds.PRODUCT else []
    own = frozenset(base for product in below for base, e in product.powers if e > 0 and not is_nonzero(base))
    return own.union(*map(_poles, term.children if term.kind != kinds.CALL else ()))


@rule(sp.Add, sp.Mul, needs=kinds.OTHER, uphill=True)
def apply_a_recurrence(term: Term) -> Iterator[Term]:
    """Writes each family in two neighbouring orders. J(0, x) + J(2, x) has a value at 0, which 2*J(1, x)/x lacks."""
    families = list(_families(term))
    for shift in range(max((max(calls) - min(calls) for *_, calls in families), default=0)):
        lowered: dict[Term, Term] = {}
        for head, base, x, calls in families:
            start = min(calls) if head in _FIRST_ORDER else min(min(calls) + shift, max(calls) - 1)
            lowered |= _from_order(head, base, x, calls, start)
        offer = folded_normal_form(change_calls(term, lambda call: lowered.get(call, call)))  # noqa: B023
        singular = {b for head, _, x, _ in families if head in _SINGULAR_AT_ZERO for b, _ in factored(x).powers}
        if _poles(offer) <= _poles(term) | singular:
            yield offer


def _in_plainer_functions(call: Term) -> Term:
    """Hankel functions in J and Y, and those of the orders 1/2 and -1/2 in a sine or a cosine."""
    if call.head not in (sp.hankel1, sp.hankel2, sp.besselj, sp.bessely):
        return call
    store, (n, x) = call.store, call.args
    if call.head in (sp.hankel1, sp.hankel2):
        unit = store.imaginary_unit * (1 if call.head is sp.hankel1 else -1)
        return store.call(sp.besselj, n, x) + unit * store.call(sp.bessely, n, x)
    if n.kind != NUMBER or abs(n.coefficient) != HALF or not is_positive(x):
        return call
    is_up, is_first_kind = n.coefficient > 0, call.head is sp.besselj
    wave = x.apply(sp.sin) if is_up == is_first_kind else x.apply(sp.cos) * (1 if is_first_kind else -1)
    return store.product(1, [(store.number(2), HALF), (store.pi, -HALF), (x, -HALF), (wave, 1)])


@rule(sp.Add, sp.Mul, needs=kinds.OTHER, uphill=True)
def write_out_bessel_functions(term: Term) -> Iterator[Term]:
    if any(_in_plainer_functions(call) is not call for call in surface_calls(term)):
        yield folded_normal_form(change_calls(term, _in_plainer_functions))
