"""Models and fronts as typeset maths in Jupyter.

Everything is sent as LaTeX with no colours of its own, so it follows the notebook's light or dark theme.
"""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import pandas as pd
import sympy as sp
from sympy.printing.str import StrPrinter

from ufosym.core.display import latex, rounded_number
from ufosym.core.routine import Routine, is_readable

_MOST_ROWS = 100


class FormulaDisplay:
    """Shows a fitted model as its formula. List it before scikit-learn's `BaseEstimator`."""

    def _repr_latex_(self) -> str | None:
        formula = getattr(self, "expr_", None)
        if formula is None or not is_readable(formula):
            return None
        names = target_names(self)
        if isinstance(formula, sp.Expr):
            return rf"$\displaystyle {_text(names[0])} = {latex(formula)}$" if names else _maths(latex(formula))
        if isinstance(formula, Routine):
            return _maths(latex(formula))
        names = output_names(names, len(formula))
        lines = r" \\ ".join(f"{_text(name)} &= {latex(output)}" for name, output in zip(names, formula))
        return _maths(rf"\begin{{aligned}} {lines} \end{{aligned}}")

    @property
    def _repr_html_(self) -> Any:
        """Notebooks prefer HTML to LaTeX, so scikit-learn's diagram must be absent where there is a formula."""
        if self._repr_latex_() is not None:
            raise AttributeError("A fitted model shows as LaTeX.")
        return super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if (typeset := self._repr_latex_()) is None:
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return {"text/plain": f"{self!r}\n{self.expr_}", "text/latex": typeset}  # type: ignore[attr-defined]


def first_step(model: Any) -> Any:
    """The estimator that reads the table: a hybrid's blocks, and any other model itself."""
    return model[0] if hasattr(model, "named_steps") else model


def target_names(model: object) -> list[str]:
    """The names of what a model predicts, where its fit was given any."""
    return [str(name) for name in getattr(first_step(model), "target_names_", None) or ()]


def output_names(names: Sequence[str], count: int) -> list[str]:
    """The given names if there is one for each output, and else y, or y0, y1 and so on."""
    return list(names) if len(names) == count else ["y"] if count == 1 else [f"y{k}" for k in range(count)]


class FrontTable(pd.DataFrame):
    """A DataFrame whose formulas are typeset in Jupyter."""

    @property
    def _constructor(self) -> type["FrontTable"]:
        return FrontTable

    def _holds_formulas(self) -> bool:
        return len(self) <= _MOST_ROWS and any(isinstance(cell, sp.Basic) for cell in self.to_numpy().flat)

    def _repr_html_(self) -> str | None:
        # Several notebook front ends typeset no maths inside HTML.
        return None if self._holds_formulas() else super()._repr_html_()

    def _repr_latex_(self) -> str | None:
        if not self._holds_formulas():
            return None
        header = " & ".join(["", *map(_text, self.columns)])
        rows = r" \\[6pt] ".join(" & ".join(map(_cell, row)) for row in self.itertuples(name=None))
        layout = "".join("l" if dtype.kind == "O" else "r" for dtype in self.dtypes)
        return _maths(rf"\begin{{array}}{{r|{layout}}} {header} \\ \hline {rows} \end{{array}}")


def front_table(rows: Iterable[tuple[int, float, Any]]) -> pd.DataFrame:
    """The table of a front, from rows of (size, error, formula).

    >>> front_table([(1, 0.5, sp.Integer(2)), (3, 0.0, 2 * sp.Symbol("x"))])
       size  error expr
    0     1    0.5    2
    1     3    0.0  2*x
    """
    return FrontTable([tuple(row) for row in rows], columns=["size", "error", "expr"])


class _RoundingPrinter(StrPrinter):
    def __init__(self, digits: int) -> None:
        super().__init__()
        self.digits = digits

    def _print_Float(self, number: sp.Float) -> str:
        return rounded_number(number, self.digits)


def rounded_text(formula: sp.Basic, digits: int = 4) -> str:
    """A formula on one line, for people to read.

    >>> rounded_text(3.14159265 * sp.Symbol("x") + 1.23456e-9)
    '3.142*x + 1.235e-9'
    """
    return " ".join(_RoundingPrinter(digits).doprint(formula).split())


def _maths(body: str) -> str:
    return rf"$\displaystyle {body}$"


def _text(name: object) -> str:
    return latex(sp.Symbol(str(name)))


def _cell(value: object) -> str:
    if isinstance(value, sp.Basic | Routine):
        return rf"\displaystyle {latex(value)}" if is_readable(value) else r"\text{(too long to show)}"
    if isinstance(value, float):
        return latex(sp.Float(value), digits=3)
    return str(value) if isinstance(value, Real) else _text(value)
