"""The cost of a term in operations, counted as `sympy.count_ops` counts them."""

from fractions import Fraction

from ufosym.algebra.terms.kinds import CALL, PRODUCT, SUM
from ufosym.algebra.terms.numbers import Number
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized

_TIE_BREAK = 0.02  # Of the cost in nodes, which also counts digits and unfamiliar functions.


def _number_operations(value: Number) -> int:
    return (value < 0) + (type(value) is Fraction)


@memoized
def operations(term: Term) -> int:
    inner = sum(map(operations, term.children))
    if term.kind == SUM:
        negatives = sum(part.coefficient < 0 for part in term.args)  # Their minus signs become subtractions.
        return inner + len(term.args) - 1 - min(negatives, len(term.args) - 1)
    if term.kind != PRODUCT:
        return inner + 1 if term.kind == CALL else _number_operations(term.coefficient)
    size = abs(term.coefficient)
    above, below = (int(size.numerator != 1), 1) if type(size) is Fraction else (int(size != 1), 0)
    above += sum(e > 0 for _, e in term.powers)
    below += sum(e < 0 for _, e in term.powers)
    powers = sum(1 + _number_operations(abs(e)) for _, e in term.powers if abs(e) != 1)
    return inner + powers + (term.coefficient < 0) + max(above, 1) - 1 + below


def cost_in_operations(term: Term) -> float:
    return operations(term) + _TIE_BREAK * term.node_cost
