"""Text that `parse` reads back with no help."""

import sympy as sp
from sympy.printing.str import StrPrinter

from ufosym.core.routine import Routine
from ufosym.core.trees import split_index
from ufosym.syntax.dialects import DIALECTS


class AsWrittenPrinter(StrPrinter):
    """sympy multiplies out a factor after a negative number, so `-3*exp(0.5*(x - 2000))` would show 1e-434."""

    def _print_Mul(self, product: sp.Mul) -> str:
        weight, rest = product.as_coeff_Mul()
        if rest.func is sp.exp and weight < 0 and weight is not sp.S.NegativeOne:
            return "-" + super()._print_Mul(sp.Mul(-weight, rest, evaluate=False))
        return super()._print_Mul(product)


class _Printer(AsWrittenPrinter):
    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_ImaginaryUnit(self, _: sp.Expr) -> str:
        return "sqrt(-1)"

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        name = symbol.name
        plain = name.isidentifier() and name not in DIALECTS["ufosym"].constants and not name.startswith("π")
        stem, column = split_index(name)
        plain = plain or (stem.isidentifier() and stem not in DIALECTS["ufosym"].calls and column.isidentifier())
        return name if plain else f"`{name}`"

    def _print_Float(self, number: sp.Float) -> str:
        value = float(number)
        return repr(value) if 1e-300 < abs(value) < 1e300 else super()._print_Float(number)


def as_text(formula: sp.Basic | tuple[sp.Basic, ...] | Routine) -> str:
    """Unlike `str`, it keeps e apart from a symbol E, quotes odd names, and loses no digit of a double.

    >>> as_text(sp.Eq(sp.Symbol("flow rate"), sp.E * sp.Symbol("E")))
    '`flow rate` = exp(1)*E'
    """
    if isinstance(formula, Routine):
        lines = [f"{as_text(symbol)} = {as_text(value)}" for symbol, value in formula.assignments]
        return "\n".join([*lines, "return " + ", ".join(map(as_text, formula.outputs))])
    if isinstance(formula, sp.Eq):
        return " = ".join(map(as_text, formula.args))
    return _Printer().doprint(formula)
