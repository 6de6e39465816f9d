"""A formula as ordered assignments, for models whose one tree would repeat itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from ufosym.core.display import latex
from ufosym.core.pickling import KeepsTrees

_MOST_TYPESET_NODES = 2000  # A browser takes seconds over more, and nobody reads it.


@dataclass(frozen=True)
class Routine(KeepsTrees):
    """Inputs, then assignments that each may use those before it, then outputs.

    >>> x, h = sp.symbols("x h")
    >>> Routine(inputs=(x,), assignments=((h, sp.tanh(x)),), outputs=(h**2 + h,)).inlined()
    (tanh(x)**2 + tanh(x),)
    """

    inputs: tuple[sp.Symbol, ...]
    assignments: tuple[tuple[sp.Symbol, sp.Expr], ...]
    outputs: tuple[sp.Expr, ...]

    def inlined(self) -> tuple[sp.Expr, ...]:
        """The outputs as plain trees over the inputs. They can be exponentially larger than the routine."""
        known: dict[sp.Symbol, sp.Expr] = {}
        for symbol, value in self.assignments:
            known[symbol] = value.xreplace(known)
        return tuple(output.xreplace(known) for output in self.outputs)

    def __str__(self) -> str:
        lines = [f"{symbol} = {value}" for symbol, value in self.assignments]
        return "\n".join([*lines, "return " + ", ".join(map(str, self.outputs))])

    def _repr_latex_(self) -> str | None:
        return rf"$\displaystyle {latex(self)}$" if is_readable(self) else None


def expressions(formula: sp.Basic | Sequence[sp.Expr] | Routine) -> list[sp.Basic]:
    """Every tree that a formula is written with."""
    if isinstance(formula, Routine):
        return [*(value for _, value in formula.assignments), *formula.outputs]
    return [formula] if isinstance(formula, sp.Basic) else list(formula)


def is_readable(formula: sp.Basic | Sequence[sp.Expr] | Routine) -> bool:
    """Whether a formula is short enough to typeset. The count stops early, so a huge tree costs nothing."""
    stack = expressions(formula)
    for _ in range(_MOST_TYPESET_NODES):
        if stack:
            stack.extend(stack.pop().args)
    return not stack
