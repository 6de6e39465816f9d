"""What a rule is, and the edits that rules share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import sympy as sp

from ufosym.algebra.terms.facts import is_real
from ufosym.algebra.terms.kinds import CALL, NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized, surface_calls

Rewrite = Callable[[Term], Iterable[Term]]


@dataclass(frozen=True, slots=True)
class Rule:
    """Offers other forms of a term, each with the same value wherever the term is defined. The cost picks among them.

    `roots` are the heads it applies to, with Add and Mul for sums and products. It is tried only on a term that has one
    of the flags `needs` on its surface, if any are given, and none of `avoids`. An `uphill` rule may lengthen the term
    on the way to a shorter one, so its offers are simplified before they are judged. Identities, which are written as
    text, compete with one another, while the first other rule that gains is taken. A rule holds for complex values too,
    on the principal branches, except that the calls with one of the flags `real` must be real.
    """

    name: str
    rewrite: Rewrite
    roots: tuple[Any, ...]
    needs: int = 0
    avoids: int = 0
    uphill: bool = False
    is_identity: bool = False
    real: int = 0
    features: frozenset = frozenset()  # What a term needs for an identity to match it.

    def offers(self, term: Term) -> Iterable[Term]:
        return self.rewrite(term) if not self.real or _are_real(term, self.real) else ()


def _are_real(term: Term, flags: int) -> bool:
    """Whether the calls on the surface that have one of the flags are real, and their arguments too."""
    if not term.deep & term.store.complex_flags:
        return True
    calls = [call for call in surface_calls(term) if call.surface & flags]
    return all(is_real(part) for call in calls for part in (call, *call.args))


def rule(
    *roots: Any, needs: int = 0, avoids: int = 0, uphill: bool = False, real: int = 0
) -> Callable[[Rewrite], Rule]:
    """Makes a function into a rule of its name."""
    return lambda rewrite: Rule(rewrite.__name__.replace("_", " "), rewrite, roots, needs, avoids, uphill, real=real)


@memoized
def features(term: Term) -> frozenset:
    """The functions among the terms' factors, each also with a 2 if it is squared, and the numbers under roots.

    There is also a whole number for each angle that has both its sine and its cosine among the factors.
    """
    powers = [pair for part in term.parts for pair in part.powers]
    calls = [(base.head, e) for base, e in powers if base.kind == CALL and base.head is not sp.Pow]
    roots = [sp.sqrt for base, _ in powers if base.kind == NUMBER]
    sines = {base.args for base, _ in powers if base.head is sp.sin}
    pairs = range(len(sines & {base.args for base, _ in powers if base.head is sp.cos})) if sines else ()
    return frozenset([*roots, *pairs, *(head for head, _ in calls), *((head, 2) for head, e in calls if e >= 2)])


def root_of(term: Term) -> Any:
    return sp.Add if term.kind == SUM else sp.Mul if term.kind == PRODUCT else term.head


def replaced(product: Term, old: Iterable[Term], *new: Term) -> Term:
    """The product without its powers of the bases `old`, times `new`."""
    gone = set(old)
    kept = [pair for pair in product.powers if pair[0] not in gone]
    return product.store.product(product.coefficient, kept + [(factor, 1) for factor in new])


def exchanged(total: Term, old: Iterable[Term], *new: Term) -> Term:
    """The sum without its terms `old`, plus `new`."""
    gone = set(old)
    return total.store.add([*(part for part in total.parts if part not in gone), *new])
