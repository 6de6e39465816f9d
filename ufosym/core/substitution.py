"""Substitution that leaves a formula as it was written.

sympy's `subs` and `xreplace` evaluate what they rebuild. They turn `a*exp(b*(year - 2000))` into
`1.5e-434*exp(0.5*year)`, which neither reads as the formula did nor keeps its digits in doubles.
"""

from collections.abc import Mapping, Sequence

import sympy as sp

from ufosym.core.building import SYMPY_ORDER
from ufosym.core.tree_json import COMPOUNDS, compound


def substitute(expr: sp.Basic, replacements: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """`expr.xreplace(replacements)`, except that only the numbers of one sum or product are combined.

    >>> a, b, year = sp.symbols("a b year")
    >>> substitute(a * sp.exp(-b * (year - 2000)), {a: sp.Integer(3), b: sp.Float(0.5, 2)})
    3*exp(-0.5*(year - 2000))
    """
    rebuilt = dict(replacements)

    def visit(node: sp.Basic) -> sp.Basic:
        if node not in rebuilt:
            parts = [visit(part) for part in node.args]
            rebuilt[node] = node if all(new == old for new, old in zip(parts, node.args)) else joined(node.func, parts)
        return rebuilt[node]

    return visit(expr)


def joined(head: type, parts: Sequence[sp.Basic]) -> sp.Basic:
    """`head(*parts)` in sympy's order of arguments, with nothing multiplied out."""
    if head in (sp.Add, sp.Mul):
        flat = [inner for part in parts for inner in head.make_args(part)]  # type: ignore[attr-defined]
        number = head(*(part for part in flat if part.is_Number))
        others = sorted((part for part in flat if not part.is_Number), key=SYMPY_ORDER)
        parts = others if number is head.identity else [number, *others]  # type: ignore[attr-defined]
        return compound(head, parts) if len(parts) > 1 else parts[0] if parts else number
    if all(part.is_Number for part in parts) or head not in COMPOUNDS:
        return head(*parts)
    return compound(head, parts)
