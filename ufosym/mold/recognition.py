"""Finds the mold's shapes in a sympy formula, so that it is priced as the search would have priced it."""

import sympy as sp

from ufosym.core.substitution import joined
from ufosym.mold.shapes import FALL, GAUSSIAN, LORENTZIAN, RISE, SATURATION, SIGMOID


def _peak_argument(part: sp.Expr) -> sp.Expr | None:
    """u, if the part is u**2 for a sum u."""
    weight, square = part.as_coeff_Mul()
    is_square = square.is_Pow and square.exp == 2 and square.base.is_Add
    return sp.sqrt(weight) * square.base if is_square and weight > 0 else None


def _reciprocal(offset: sp.Expr, rest: sp.Expr) -> sp.Expr:
    """1/(offset + rest), for a positive number and one term."""
    weight, part = rest.as_coeff_Mul()
    if part.func is sp.exp and weight > 0:
        return sp.Function(SIGMOID)(-part.args[0] - sp.log(weight / offset)) / offset
    if (argument := _peak_argument(rest / offset)) is not None:
        return sp.Function(LORENTZIAN)(argument) / offset
    return sp.Function(FALL)(rest / offset) / offset


def _shaped(node: sp.Expr) -> sp.Expr:
    if node.func is sp.exp and (argument := _peak_argument(joined(sp.Mul, [sp.S.NegativeOne, *node.args]))) is not None:
        return sp.Function(GAUSSIAN)(argument)
    if node.is_Add and len(node.args) == 2:
        offset, rest = node.as_coeff_Add()
        weight, part = rest.as_coeff_Mul()
        if part.func is sp.exp and weight == -offset:
            return offset * sp.Function(RISE)(-part.args[0])
    if node.is_Pow and node.exp == -1 and len(node.base.args) == 2 and node.base.is_Add:
        offset, rest = node.base.as_coeff_Add()
        return _reciprocal(offset, rest) if offset > 0 else node
    for factor in node.args if node.is_Mul else ():
        if factor.func.__name__ == FALL and (dose := factor.args[0].as_coeff_Mul())[1] in node.args:
            return node / factor / dose[1] * sp.Function(SATURATION)(*factor.args) / dose[0]
    return node


def with_shapes(expr: sp.Expr) -> sp.Expr:
    """The same formula with a call for each shape in it, which `from_sympy` reads as one block.

    >>> x = sp.Symbol("x")
    >>> with_shapes(3.0 * x / (0.5 + x)), with_shapes(1 / (1 + sp.exp(2.0 - x)))
    (3.0*saturation shape(2.0*x), sigmoid shape(x - 2.0))
    """
    if not expr.has(sp.Add) or expr.has(sp.Piecewise):
        return expr
    parts = [with_shapes(part) for part in expr.args]
    return _shaped(expr if parts == list(expr.args) else expr.func(*parts))
