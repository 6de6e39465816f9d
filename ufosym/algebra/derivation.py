"""What `simplify(..., steps=True)` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp

from ufosym.core.display import latex, latex_words
from ufosym.syntax.printing import as_text


class Step(NamedTuple):
    """The name of a rule, and the whole formula after it."""

    rule: str
    expr: sp.Basic


@dataclass(frozen=True)
class Derivation:
    """The way from `start` to `result`. It iterates over its steps, and shows as LaTeX in Jupyter."""

    start: sp.Basic
    steps: tuple[Step, ...]

    @property
    def result(self) -> sp.Basic:
        return self.steps[-1].expr if self.steps else self.start

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Step:
        return self.steps[index]

    def __repr__(self) -> str:
        sign = "=" if isinstance(self.start, sp.Expr) else "<=>"
        return "\n".join([as_text(self.start), *(f"{sign} {as_text(expr)}    [{rule}]" for rule, expr in self.steps)])

    def _repr_latex_(self) -> str:
        sign = "=" if isinstance(self.start, sp.Expr) else r"\iff"
        steps = (rf"{sign} {{}}& {latex(expr)} && {latex_words(rule)}" for rule, expr in self.steps)
        lines = [f"& {latex(self.start)}", *steps]
        return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"
