"""What `simplify(..., steps=True)` returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sympy as sp
from sympy.logic.boolalg import Boolean

from ufosym.core.display import latex, latex_words
from ufosym.syntax.printing import as_text

Stop = Literal["finished", "budget", "interrupted"]
_REMARKS = {"budget": "The budget ran out. A higher effort may find more.", "interrupted": "Interrupted."}


class Step(NamedTuple):
    """The name of a rule, and the whole formula after it."""

    rule: str
    expr: sp.Basic


@dataclass(frozen=True)
class Derivation:
    """The way from `start` to `result`. It iterates over its steps, and shows as LaTeX in Jupyter.

    `stop` says why the search ended: no rule gained any more, its budget ran out, or it was interrupted.
    """

    start: Any
    steps: tuple[Step, ...]
    stop: Stop = "finished"

    @property
    def result(self) -> Any:
        return self.steps[-1].expr if self.steps else self.start

    @property
    def _is_logic(self) -> bool:
        return isinstance(self.start, Boolean) and not isinstance(self.start, sp.Expr)

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Step:
        return self.steps[index]

    def __repr__(self) -> str:
        sign = "<=>" if self._is_logic else "="
        lines = [as_text(self.start), *(f"{sign} {as_text(expr)}    [{rule}]" for rule, expr in self.steps)]
        return "\n".join(lines + ([_REMARKS[self.stop]] if self.stop in _REMARKS else []))

    def _repr_latex_(self) -> str:
        sign = r"\iff" if self._is_logic else "="
        steps = (rf"{sign} {{}}& {latex(expr)} && {latex_words(rule)}" for rule, expr in self.steps)
        lines = [f"& {latex(self.start)}", *steps]
        lines += [f"& {latex_words(_REMARKS[self.stop])}"] if self.stop in _REMARKS else []
        return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"
