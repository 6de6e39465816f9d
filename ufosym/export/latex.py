"""`to_latex`."""

from typing import Any

import sympy as sp

from ufosym.core.display import latex
from ufosym.core.routine import Routine
from ufosym.export.subject import formula_of, is_group


def to_latex(expr: Any, digits: int = 4) -> str:
    r"""LaTeX for a formula or a fitted model, with constants rounded to `digits` significant digits.

    >>> print(to_latex("3.71234*s/(0.85 + s)", digits=3))
    \frac{3.71 s}{s + 0.85}
    """
    expr = getattr(expr, "expr_", expr)
    if isinstance(expr, Routine | sp.MatrixBase):
        return latex(expr, digits)
    return latex([formula_of(item) for item in expr] if is_group(expr) else formula_of(expr), digits)
