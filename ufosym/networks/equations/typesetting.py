"""LaTeX for solutions, in which names stay text and g_inv reads as an inverse."""

import textwrap
from collections.abc import Iterable

import sympy as sp

from ufosym.core import display
from ufosym.networks.equations.calls import INVERSE, is_call
from ufosym.networks.equations.reading import PRIME


def latex(expr: sp.Basic) -> str:
    def relabelled(call: sp.Expr) -> sp.Expr:
        name = display.latex(sp.Symbol(call.name.removesuffix(INVERSE).rstrip(PRIME)))
        label = name + "'" * call.name.count(PRIME) + "^{-1}" * call.name.endswith(INVERSE)

        def printed(self: sp.Expr, printer: sp.printing.printer.Printer, exp: str | None = None) -> str:
            arguments = ", ".join(map(printer._print, self.args))
            return rf"{label}\left({arguments}\right)" + (f"^{{{exp}}}" if exp else "")

        return type(call.name, (sp.Function,), {"_latex": printed})(*call.args)

    return display.latex(expr.replace(is_call, relabelled))


def latex_text(note: str) -> list[str]:
    return [display.latex_words(line) for line in textwrap.wrap(note, 100)]


def latex_lines(lines: Iterable[str]) -> str:
    return r"$\displaystyle \begin{array}{l} " + r" \\ ".join(lines) + r" \end{array}$"
