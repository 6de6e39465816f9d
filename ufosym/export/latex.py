"""`to_latex`."""

from typing import Any

import sympy as sp

from ufosym.core.display import USUAL_DIGITS, latex
from ufosym.core.routine import Routine
from ufosym.export.slots import is_group
from ufosym.export.subject import formula_of


def to_latex(expr: Any, digits: int | None = None) -> str:
    r"""LaTeX for a formula or a fitted model, with constants rounded to `digits` significant digits.

    By default that is four, and a fitted model's constants get as many more as their effect on its values needs.

    >>> print(to_latex("3.71234*s/(0.85 + s)", digits=3))
    \frac{3.71 s}{s + 0.85}
    """
    if hasattr(expr, "expr_") and hasattr(expr, "typeset"):
        return expr.typeset(digits)
    expr, digits = getattr(expr, "expr_", expr), USUAL_DIGITS if digits is None else digits
    if isinstance(expr, Routine | sp.MatrixBase):
        return latex(expr, digits)
    return latex([formula_of(item) for item in expr] if is_group(expr) else formula_of(expr), digits)
