"""A node of the engine's own trees. Equal terms of one store are one object, so comparing them costs nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import sympy as sp

from ufosym.algebra.terms.kinds import ATOM, PRODUCT, SUM
from ufosym.algebra.terms.numbers import Number

if TYPE_CHECKING:
    from ufosym.algebra.terms.store import Store

Powers = tuple[tuple["Term", Number], ...]


class Term:
    """A number, an atom, a sum, a product or a call. Only a `Store` makes them.

    Every term equals `coefficient` times the product of its `powers`, whose exponents are numbers; a power with any
    other exponent is a call of `Pow`. `args` are the terms of a sum or the arguments of a call. `head` is the sympy
    function of a call, or the sympy object of an atom. `size` counts the nodes of the sympy form.
    """

    __slots__ = (
        *("store", "kind", "serial", "coefficient", "powers", "head", "args"),
        *("size", "cost", "node_cost", "surface", "deep", "kernels", "leaves", "source"),
    )
    store: Store
    kind: int
    serial: int
    coefficient: Number
    powers: Powers
    head: Any
    args: tuple[Term, ...]
    size: int
    cost: float  # What the search makes small: `node_cost`, unless the store has a measure of its own.
    node_cost: float  # The size, plus a little for digits, signs and unfamiliar functions.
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
