"""The engine's own tree. Equal terms of one store are the same object, so comparing and hashing cost nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import sympy as sp

from ufosym.algebra.numbers import Number

if TYPE_CHECKING:
    from ufosym.algebra.store import Store

NUMBER, ATOM, SUM, PRODUCT, CALL = range(5)

# What a term holds. `Term.surface` has the flags found without entering a call, and `Term.deep` has them all.
SYMBOL = 1 << 0
ASSUMED = 1 << 1  # A symbol with assumptions, which sympy acts on as it builds a tree.
NONREAL = 1 << 2  # I, or a symbol that is declared complex.
FLOAT = 1 << 3
FITTED = 1 << 4  # A float with many digits, which will not take part in an exact identity.
ROOT = 1 << 5
DENOMINATOR = 1 << 6
NESTED = 1 << 7  # A sum inside a product.
GROWS = 1 << 8  # Can overflow on modest arguments.
CONSTANT = 1 << 9  # A factor such as pi or sqrt(2).
TRIG, HYPERBOLIC, EXP, LOG, POWER, INVERSE, INVERSE_HYPERBOLIC, SIGNED, EXTREME, GAMMA = (1 << k for k in range(10, 20))
OTHER = 1 << 20  # Any other call.
MAY_BE_COMPLEX = NONREAL | ROOT | LOG | POWER | INVERSE | INVERSE_HYPERBOLIC | OTHER

TRIG_HEADS = (sp.sin, sp.cos, sp.tan, sp.csc, sp.sec, sp.cot)
HYPERBOLIC_HEADS = (sp.sinh, sp.cosh, sp.tanh, sp.csch, sp.sech, sp.coth)
INVERSE_HEADS = (sp.asin, sp.acos, sp.atan, sp.acsc, sp.asec, sp.acot)
INVERSE_HYPERBOLIC_HEADS = (sp.asinh, sp.acosh, sp.atanh, sp.acsch, sp.asech, sp.acoth)
# Each function that is one over another, and each inverse that is another taken at one over the argument.
RECIPROCAL_OF = {heads[k + 3]: heads[k] for heads in (TRIG_HEADS, HYPERBOLIC_HEADS) for k in range(3)}
AT_RECIPROCAL = {heads[k + 3]: heads[k] for heads in (INVERSE_HEADS, INVERSE_HYPERBOLIC_HEADS) for k in range(3)}
# The functions that are real wherever their arguments are real and they are finite.
REAL_ON_REALS = {
    *(*TRIG_HEADS, *HYPERBOLIC_HEADS, sp.exp, sp.atan, sp.acot, sp.atan2, sp.asinh, sp.acsch, sp.sinc),
    *(sp.Abs, sp.sign, sp.Min, sp.Max, sp.Heaviside, sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.Piecewise),
    *(sp.gamma, sp.factorial, sp.binomial, sp.beta, sp.erf, sp.erfc, sp.erfi, sp.Si, sp.Shi, sp.Ei),
    *(sp.re, sp.im, sp.conjugate, sp.arg, sp.airyai, sp.airybi, sp.airyaiprime, sp.airybiprime),
    *(sp.Eq, sp.Ne, sp.Lt, sp.Le, sp.Gt, sp.Ge, sp.And, sp.Or, sp.Not),
}
HEAD_FLAGS: dict[Any, int] = {
    **dict.fromkeys(TRIG_HEADS, TRIG),
    **dict.fromkeys(HYPERBOLIC_HEADS, HYPERBOLIC | GROWS),
    **dict.fromkeys(INVERSE_HEADS, INVERSE),
    **dict.fromkeys(INVERSE_HYPERBOLIC_HEADS, INVERSE_HYPERBOLIC),
    **dict.fromkeys((sp.Abs, sp.sign), SIGNED),
    **dict.fromkeys((sp.gamma, sp.factorial, sp.binomial, sp.beta), GAMMA | GROWS),
    **dict.fromkeys((sp.Min, sp.Max), EXTREME),
    sp.atan2: INVERSE,
    sp.exp: EXP | GROWS,
    sp.Pow: POWER | GROWS,
    sp.log: LOG,
}

Powers = tuple[tuple["Term", Number], ...]


class Term:
    """A number, an atom, a sum, a product or a call. Only a `Store` makes them.

    Every term equals `coefficient` times the product of its `powers`, whose exponents are numbers; a power with any
    other exponent is a call of `Pow`. `args` are the terms of a sum or the arguments of a call. `head` is the sympy
    function of a call, or the sympy object of an atom. `size` counts the nodes of the sympy form.
    """

    __slots__ = (
        *("store", "kind", "serial", "coefficient", "powers", "head", "args"),
        *("size", "cost", "surface", "deep", "kernels", "leaves", "source"),
    )
    store: Store
    kind: int
    serial: int
    coefficient: Number
    powers: Powers
    head: Any
    args: tuple[Term, ...]
    size: int
    cost: float
    surface: int
    deep: int
    kernels: int  # One bit for each atom or call on the surface.
    leaves: int  # How often those occur in all.
    source: Any  # The sympy form, once known.

    @property
    def parts(self) -> tuple[Term, ...]:
        """What this term is the sum of."""
        return self.args if self.kind == SUM else (self,)

    @property
    def children(self) -> tuple[Term, ...]:
        return tuple([base for base, _ in self.powers]) if self.kind == PRODUCT else self.args

    @property
    def repeats(self) -> bool:
        """Whether an atom or a call occurs twice on the surface. If none does, no polynomial identity can help."""
        return self.leaves > self.kernels.bit_count()

    @property
    def rest(self) -> Term:
        """The term without its coefficient."""
        return self.store.monomial(1, self.powers)

    def __add__(self, other: Term | Number) -> Term:
        return self.store.add((self, self.store.coerce(other)))

    def __sub__(self, other: Term | Number) -> Term:
        return self + -other

    def __rsub__(self, other: Number) -> Term:
        return -self + other

    def __neg__(self) -> Term:
        return self.store.scale(self, -1)

    def __mul__(self, other: Term | Number) -> Term:
        if isinstance(other, Term):
            return self.store.product(1, ((self, 1), (other, 1)))
        return self.store.scale(self, other)

    def __truediv__(self, other: Term | Number) -> Term:
        return self.store.product(1, ((self, 1), (self.store.coerce(other), -1)))

    def __rtruediv__(self, other: Number) -> Term:
        return self.store.product(other, ((self, -1),))

    def __pow__(self, exponent: Term | Number) -> Term:
        if isinstance(exponent, Term):
            return self.store.call(sp.Pow, self, exponent)
        return self.store.product(1, ((self, exponent),))

    __radd__ = __add__
    __rmul__ = __mul__

    def apply(self, head: Any) -> Term:
        return self.store.call(head, self)


Result = TypeVar("Result")


def remembered(function: Callable[[Term], Result]) -> Callable[[Term], Result]:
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


@remembered
def surface_calls(term: Term) -> tuple[Term, ...]:
    """The distinct calls that are not inside another call."""
    if term.kind == CALL:
        return (term,)
    return tuple(dict.fromkeys(call for child in term.children for call in surface_calls(child)))


def leading(term: Term) -> Term:
    """The term of a sum that sympy would most likely print first. Scaling the sum does not change which it is."""

    def rank(part: Term) -> list[tuple]:
        ranks = [
            (0, base.head.name, base.serial, -e)
            if base.kind == ATOM and base.head.is_Symbol
            else (1, "", base.serial, -e)
            for base, e in part.powers
        ]
        return [*sorted(ranks), (2,)]

    return min(term.parts, key=rank)


def sign_balance(term: Term) -> int:
    return sum([1 if part.coefficient > 0 else -1 for part in term.parts])


def looks_negative(term: Term) -> bool:
    """True for exactly one of u and -u, by sympy's convention for the arguments of odd and even functions."""
    if term.kind != SUM:
        return term.coefficient < 0
    balance = sign_balance(term)
    return balance < 0 if balance else leading(term).coefficient < 0
