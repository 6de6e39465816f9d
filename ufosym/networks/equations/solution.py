"""What `solve` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import sympy as sp

from ufosym.core.errors import SettingError, UnsupportedError, suggestion
from ufosym.networks.equations.calls import INVERSE, Functions, calls, function_of, inverse_name, substitute
from ufosym.networks.equations.elementary import with_inverses
from ufosym.networks.equations.reading import read_formula
from ufosym.networks.equations.typesetting import latex, latex_lines, latex_text

Concrete: TypeAlias = str | sp.Expr | float


def concrete_functions(given: Mapping[str, Concrete], applications: list[sp.Expr]) -> Functions:
    """Lambdas for the given formulas, and for those of their inverses that the applications need."""
    arities = {name: len(call.args) for call in applications for name in (call.name, inverse_name(call.name))}
    functions = {}
    for name, formula in given.items():
        if name not in arities:
            raise SettingError(f"There is no free function or constant called {name!r}.{suggestion(name, arities)}")
        function = read_formula(formula)
        if not isinstance(function, sp.Lambda):
            symbols = sorted(function.free_symbols, key=str) or [sp.Dummy() for _ in range(arities[name])]
            function = sp.Lambda(tuple(symbols), function)
        if len(function.variables) != arities[name]:
            raise SettingError(
                f"{name} takes {arities[name]} argument(s), but {formula} has {len(function.variables)}."
            )
        functions[name] = function
    for name, function in list(functions.items()):
        if (both := with_inverses({name: function}, *applications)) is None and inverse_name(name) not in functions:
            raise UnsupportedError(
                f"{function.expr} has no closed inverse that is known here. Give {inverse_name(name)} too."
            )
        functions = (both or {}) | functions
    return functions


@dataclass(frozen=True)
class Branch:
    """One family of solutions: a sympy Lambda for each unknown, with free constants and free functions in them.

    `g_inv` is the inverse of `g`. `constraints` are values that conditions force on the free functions.
    """

    functions: Functions
    constants: tuple[sp.Symbol, ...] = ()
    constraints: tuple[sp.Eq, ...] = ()

    @property
    def free_functions(self) -> tuple[str, ...]:
        return tuple(sorted({call.name.removesuffix(INVERSE) for call in calls(*self.functions.values())}))

    def __getitem__(self, name: str) -> sp.Lambda:
        return self.functions[name]

    def instance(self, **choices: Concrete) -> Functions:
        """The functions, with a number for each named constant and a formula for each named free function.

        The symbols of a formula are its arguments, in alphabetical order.
        """
        numbers = {c: read_formula(choices.pop(c.name)) for c in self.constants if c.name in choices}
        chosen = concrete_functions(choices, calls(*self.functions.values()))
        bodies = {name: substitute(f.expr.xreplace(numbers), chosen) for name, f in self.functions.items()}
        return {name: function_of(self.functions[name].variables, body) for name, body in bodies.items()}

    def equations(self) -> list[sp.Eq]:
        defining = [sp.Eq(sp.Function(n)(*f.variables), f.expr, evaluate=False) for n, f in self.functions.items()]
        return [*defining, *self.constraints]

    def __str__(self) -> str:
        return ", ".join(f"{equation.lhs} = {equation.rhs}" for equation in self.equations())


@dataclass(frozen=True, repr=False)
class Solution:
    """The checked solutions of functional equations. The first branch is the main one, and indexing reads it.

    `complete` is true only where a theorem or a reversible reduction shows that, under `hypotheses`, there are no
    others. `uniqueness` says what would single out one of them.
    """

    equations: tuple[sp.Eq, ...]
    family: str
    branches: tuple[Branch, ...]
    hypotheses: tuple[str, ...]
    uniqueness: tuple[str, ...]
    complete: bool

    @property
    def functions(self) -> Functions:
        return self.branches[0].functions

    @property
    def constants(self) -> tuple[sp.Symbol, ...]:
        return self.branches[0].constants

    @property
    def free_functions(self) -> tuple[str, ...]:
        return self.branches[0].free_functions

    @property
    def expr(self) -> sp.Expr | tuple[sp.Expr, ...]:
        """The main branch as a plain formula, or one for each unknown."""
        bodies = tuple(function.expr for function in self.functions.values())
        return bodies[0] if len(bodies) == 1 else bodies

    def __getitem__(self, name: str) -> sp.Lambda:
        return self.functions[name]

    def instance(self, **choices: Concrete) -> Functions:
        """`Branch.instance` of the main branch."""
        return self.branches[0].instance(**choices)

    def _notes(self) -> list[str]:
        verdict = "these are all the solutions" if self.complete else "there may be other solutions"
        notes = [f"{self.family}: {verdict}", *(f"assuming: {each}" for each in self.hypotheses)]
        return notes + [f"uniqueness: {each}" for each in self.uniqueness]

    def __repr__(self) -> str:
        return "\n".join(["\nor ".join(map(str, self.branches)), *(f"  {note}" for note in self._notes())])

    def _repr_latex_(self) -> str:
        lines = []
        for k, branch in enumerate(self.branches):
            for j, equation in enumerate(branch.equations()):
                lines.append((r"\text{or}\quad " if k and not j else "") + latex(equation))
        return latex_lines(lines + [line for note in self._notes() for line in latex_text(note)])
