"""Walks over terms: caching, substitution, and the calls on a term's surface."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from ufosym.algebra.terms.kinds import CALL, PRODUCT, SUM
from ufosym.algebra.terms.term import Term

Result = TypeVar("Result")


def memoized(function: Callable[[Term], Result]) -> Callable[[Term], Result]:
    """Caches a function of one term for the life of the term's store."""

    @wraps(function)
    def lookup(term: Term) -> Result:
        known = term.store.memo[function]
        if term not in known:
            known[term] = function(term)
        return known[term]

    return lookup


def transform(term: Term, change: Callable[[Term], Term]) -> Term:
    """Applies `change` to every node, children first."""
    known: dict[Term, Term] = {}

    def visit(node: Term) -> Term:
        if node not in known:
            known[node] = change(node.store.rebuild(node, tuple([visit(child) for child in node.children])))
        return known[node]

    return visit(term)


def substitute(term: Term, old: Term, new: Term) -> Term:
    return transform(term, lambda node: new if node is old else node)


def change_calls(term: Term, change: Callable[[Term], Term]) -> Term:
    """Applies `change` to the calls that are neither inside another call nor under a root."""
    store = term.store
    store.check_work()
    if term.kind == SUM:
        return store.add([change_calls(part, change) for part in term.args])
    if term.kind == PRODUCT:
        pairs = [(change_calls(base, change) if type(e) is int else base, e) for base, e in term.powers]
        return store.product(term.coefficient, pairs)
    return change(term) if term.kind == CALL else term


def lone_base(term: Term) -> Term | None:
    """u, if the term is a number times u."""
    return term.powers[0][0] if len(term.powers) == 1 and term.powers[0][1] == 1 else None


@memoized
def surface_calls(term: Term) -> tuple[Term, ...]:
    """The distinct calls that are not inside another call."""
    if term.kind == CALL:
        return (term,)
    return tuple(dict.fromkeys(call for child in term.children for call in surface_calls(child)))
