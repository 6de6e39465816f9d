"""The terms that right-hand sides are sums of."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import sympy as sp

from ufosym.core.trees import as_float
from ufosym.fitting.snapping import fitted_floats
from ufosym.functions.primitives import Definition
from ufosym.numerics.lowering import Assembler

_MOST_CONSTANTS = 8
CONSTANTS = tuple(sp.Symbol(f"inner constant {k}") for k in range(_MOST_CONSTANTS))


class Term(NamedTuple):
    """A `form` over the variables and the first few `CONSTANTS`, which have these `values`. It has no weight."""

    form: sp.Expr
    values: tuple[float, ...] = ()

    def over(self, constants: Iterable[sp.Expr]) -> sp.Expr:
        return self.form.xreplace(dict(zip(CONSTANTS, constants)))

    @property
    def expr(self) -> sp.Expr:
        return self.over(map(as_float, self.values))

    def emit(self, assembler: Assembler, variables: Sequence[sp.Symbol], constants: Sequence[int]) -> int:
        """The register of its value, given the registers of its constants."""
        if not constants:
            return assembler.lower(self.form)
        registers = [*map(assembler.lower, variables), *constants]
        return assembler.inline(Definition((*variables, *CONSTANTS[: len(constants)]), {}, self.form), registers)


Equation = Mapping[Term, float]  # Each term with its weight.


def terms_of(expr: sp.Expr) -> dict[Term, float]:
    """A formula's terms and their weights. Products of polynomials are multiplied out."""
    found: dict[Term, float] = {}
    for whole in sp.Add.make_args(expr):
        for part in sp.Add.make_args(whole.expand() if whole.is_polynomial() else whole):
            weight, rest = (
                part.as_independent(*part.free_symbols, as_Add=False) if part.free_symbols else (part, sp.S.One)
            )
            form, values = fitted_floats(rest)
            if weight and len(values) <= _MOST_CONSTANTS:
                term = Term(form.xreplace(dict(zip(values, CONSTANTS))), tuple(values.values()))
                found[term] = found.get(term, 0.0) + float(weight)
    return found
