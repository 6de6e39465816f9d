"""`decode`: the simple form of a long formula. The rules go first, and the numerical methods load only if needed."""

from typing import Any

import sympy as sp

from ufosym.algebra.inputs import apply_to_formulas
from ufosym.algebra.simplification import simplified
from ufosym.algebra.terms.conversion import distinct_parts
from ufosym.core.seeds import generator
from ufosym.core.trees import size
from ufosym.numerics.ranges import Box, Ranges

_LARGEST_SIMPLIFIED_FIRST = 60  # Nodes. On a longer disguise, recognising parts by their values is quicker.
_NODES_PER_SYMBOL = 4  # A formula with no more than this leaves nothing to hide.
_EFFORT, _GLANCE = 0.3, 0.01


def decode(expr: Any, ranges: Ranges | None = None) -> Any:
    """The simple form of a formula, such as one made by `encode`. With nothing shorter, the input comes back.

    The result is equal to the input wherever that is real, as proved by `simplify` or checked at high precision on
    points in every branch.

    Parameters
    ----------
    expr : text, sympy expression, equation, Routine or fitted model
        Or a matrix, array, dict, set, list or vector of them, which gives the same kind.
    ranges : dict from symbol or name to (low, high)
        Where the result must hold. By default that is wherever the formula is real.

    Examples
    --------
    >>> decode("y*(cosh(log(x)) - sinh(log(x)))*factorial(z)/gamma(z)")
    y*z/x
    """
    return apply_to_formulas(_decoded, expr, ranges)


def _decoded(tree: sp.Basic, box: Box) -> sp.Basic:
    if isinstance(tree, sp.Expr) and size(tree) > _LARGEST_SIMPLIFIED_FIRST and _is_rational_in_waves(tree):
        return simplified(tree, box)
    if isinstance(tree, sp.Expr) and size(tree) <= _LARGEST_SIMPLIFIED_FIRST:
        short = simplified(tree, box)
        if size(short) <= _NODES_PER_SYMBOL * len(short.free_symbols) + 1 and not _has_nested_calls(short):
            return short if size(short) < size(tree) else tree
    from ufosym.shorten.decoding import Searching, shortest_equal  # This loads Numba and the search.

    return shortest_equal(tree, box, Searching(generator(0), _EFFORT, _GLANCE))


def _is_rational_in_waves(expr: sp.Expr) -> bool:
    """Whether it is exact and rational in symbols and the sines and cosines of their sums, as most derivations are.

    The normal form knows every relation between those, so their values would give nothing more away.
    """

    def is_plain(part: sp.Basic) -> bool:
        if part.func in (sp.sin, sp.cos):
            return all(term.as_coeff_Mul()[1].is_Atom for term in sp.Add.make_args(part.args[0]))
        return part.is_Add or part.is_Mul or part.is_Symbol or part.is_Rational or (part.is_Pow and part.exp.is_Integer)

    return all(map(is_plain, distinct_parts(expr)))


def _has_nested_calls(expr: sp.Expr) -> bool:
    return any(argument.has(sp.Function) for call in expr.atoms(sp.Function) for argument in call.args)
