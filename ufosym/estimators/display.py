"""Models and fronts as typeset maths in Jupyter.

Everything is sent as LaTeX with no colours of its own, so it follows the notebook's light or dark theme.
"""

import math
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import pandas as pd
import sympy as sp

from ufosym.core.display import USUAL_DIGITS, Categories, Digits, label_in, latex, rounded_number
from ufosym.core.routine import Routine, expressions, is_readable
from ufosym.estimators.ranges import Box, Deviation
from ufosym.syntax.printing import AsWrittenPrinter

_MOST_ROWS = 100


class FormulaDisplay:
    """Shows a fitted model as its formula. List it before scikit-learn's `BaseEstimator`."""

    expr_: Any

    def printed_digits(self) -> dict[float, int]:
        """For each constant of `expr_`, by its size, the significant digits with which it keeps its effect."""
        outputs = self.expr_.outputs if isinstance(self.expr_, Routine) else expressions(self.expr_)
        front = getattr(self, "front_", None)
        errors = {} if front is None else dict(zip(front["expr"], front["error"]))
        return Box.of(self).digits(self.expr_, [_level(errors.get(output, math.inf)) for output in outputs])

    def typeset(self, digits: int | None = None) -> str:
        """The LaTeX that `to_latex` gives."""
        formula = latex(self.expr_, self.printed_digits() if digits is None else digits, Box.of(self).categories)
        return formula + self._typeset_tables(digits)

    def _typeset_tables(self, digits: int | None) -> str:
        return ""

    def _repr_latex_(self) -> str | None:
        formula = getattr(self, "expr_", None)
        if formula is None or not is_readable(formula):
            return None
        names = target_names(self)
        if isinstance(formula, sp.Expr | Routine):
            return _maths((f"{_text(names[0])} = " if names and isinstance(formula, sp.Expr) else "") + self.typeset())
        digits, categories = self.printed_digits(), Box.of(self).categories
        named = zip(output_names(names, len(formula)), formula)
        lines = r" \\ ".join(f"{_text(name)} &= {latex(output, digits, categories)}" for name, output in named)
        return _maths(rf"\begin{{aligned}} {lines} \end{{aligned}}{self._typeset_tables(None)}")

    @property
    def _repr_html_(self) -> Any:
        """Notebooks prefer HTML to LaTeX, so scikit-learn's diagram must be absent where there is a formula."""
        if self._repr_latex_() is not None:
            raise AttributeError("A fitted model shows as LaTeX.")
        return super()._repr_html_  # type: ignore[misc]

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if (typeset := self._repr_latex_()) is None:
            return super()._repr_mimebundle_(**options)  # type: ignore[misc]
        return {"text/plain": f"{self!r}\n{self.expr_}", "text/latex": typeset}


def _level(deviation: float) -> Deviation:
    return lambda f: deviation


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
    """A DataFrame whose formulas are typeset in Jupyter. `attrs["box"]` is where they were fitted, if that is known."""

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
        box, errors = self.attrs.get("box", Box({}, {})), self.get("error", [math.inf] * len(self))
        cells = ([_cell(value, box, error) for value in row] for row, error in zip(self.itertuples(name=None), errors))
        rows = r" \\[6pt] ".join(map(" & ".join, cells))
        layout = "".join("l" if dtype.kind == "O" else "r" for dtype in self.dtypes)
        return _maths(rf"\begin{{array}}{{r|{layout}}} {header} \\ \hline {rows} \end{{array}}")


def front_table(rows: Iterable[tuple[int, float, Any]], box: Box | None = None) -> pd.DataFrame:
    """The table of a front, from rows of (size, error, formula).

    >>> front_table([(1, 0.5, sp.Integer(2)), (3, 0.0, 2 * sp.Symbol("x"))])
       size  error expr
    0     1    0.5    2
    1     3    0.0  2*x
    """
    table = FrontTable([tuple(row) for row in rows], columns=["size", "error", "expr"])
    table.attrs = {} if box is None else {"box": box}
    return table


def front_text(model: Any, row: int) -> str:
    """A row of a model's front on one line, with the digits that its error calls for."""
    box, (expr, error) = Box.of(model), model.front_[["expr", "error"]].iloc[row]
    return rounded_text(expr, box.digits(expr, [_level(error)]), box.categories)


class _RoundingPrinter(AsWrittenPrinter):
    def __init__(self, digits: Digits, categories: Categories) -> None:
        super().__init__()
        self.digits, self.categories = digits, categories

    def _print_Relational(self, test: sp.Basic) -> str:
        label = label_in(test, self.categories)
        return super()._print_Relational(test) if label is None else f"{test.args[0]} {test.rel_op} {label!r}"

    def _print_Float(self, number: sp.Float) -> str:
        return rounded_number(number, self.digits)


def rounded_text(formula: sp.Basic, digits: Digits = USUAL_DIGITS, categories: Categories | None = None) -> str:
    """A formula on one line, for people to read.

    >>> rounded_text(3.14159265 * sp.Symbol("x") + 1.23456e-9)
    '3.142*x + 1.235e-9'
    """
    return " ".join(_RoundingPrinter(digits, categories or {}).doprint(formula).split())


def _maths(body: str) -> str:
    return rf"$\displaystyle {body}$"


def _text(name: object) -> str:
    return latex(sp.Symbol(str(name)))


def _cell(value: object, box: Box, error: float) -> str:
    if isinstance(value, sp.Basic | Routine):
        if not is_readable(value):
            return r"\text{(too long to show)}"
        return rf"\displaystyle {latex(value, box.digits(value, [_level(error)]), box.categories)}"
    if isinstance(value, float):
        return latex(sp.Float(value), digits=3)
    return str(value) if isinstance(value, Real) else _text(value)
