"""The problem that every method of solution receives, and the answer that it gives."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeAlias

import sympy as sp

from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.core.trees import size
from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import INVERSE, Functions, Names, calls, substitute
from ufosym.networks.equations.checking import is_ever_real, vanishes, with_samples
from ufosym.networks.equations.coefficients import Matcher
from ufosym.networks.equations.elementary import KINKS
from ufosym.networks.equations.reading import PRIME, in_plain_functions, read_statements
from ufosym.syntax.numbers import without_decimals

Equations: TypeAlias = str | sp.Basic | Iterable[str | sp.Basic]
_USUAL_VARIABLE = re.compile(r"[t-z]_?\d*")
_USUAL_PARAMETER = re.compile(r"([a-dkpqLT]|alpha|beta|lambda|mu|omega|tau)_?\d*")
LARGEST_EQUATION = 400
HIGHEST_POWER = 24
PARTLY_DETERMINED = "the solution is determined only at the values that the arguments take"


@dataclass(frozen=True)
class System:
    """Residuals that vanish for all values of `variables`. Its symbols are real; `originals` maps them back."""

    residuals: tuple[sp.Expr, ...]
    variables: tuple[sp.Symbol, ...]
    conditions: tuple[sp.Expr, ...] = ()
    originals: dict[sp.Symbol, sp.Symbol] = field(default_factory=dict)
    taken: frozenset[str] = frozenset()  # Other names that a solution must not use.
    is_inverted: bool = False  # An outer function was moved to the other side, and must not be moved back.

    @property
    def unknowns(self) -> dict[str, int]:
        """The number of arguments of each unknown function."""
        return {call.name: len(call.args) for call in calls(*self.residuals)}

    def narrowed(self, *residuals: sp.Expr) -> "System":
        """Other equations, in those of the variables that they hold."""
        variables = tuple(v for v in self.variables if any(residual.has(v) for residual in residuals))
        return replace(self, residuals=residuals, variables=variables)

    def names(self) -> Names:
        return Names([*self.unknowns, *self.taken, *(symbol.name for symbol in self.originals)])

    def matched(self, functions: Functions, matcher: Matcher, positive: bool = False) -> list[Functions]:
        """The members of a family of functions with undetermined constants that satisfy the equations."""
        inside = {v: sp.Dummy(v.name, positive=True) if positive else v for v in self.variables}
        residuals = [substitute(residual.xreplace(inside), functions) for residual in self.residuals]
        found = matcher.identities(residuals, list(inside.values()))
        return [{name: f.xreplace(values) for name, f in functions.items()} for values in found]


@dataclass
class Answer:
    """Families of solutions, not yet checked. With `complete`, no branches is a proof that there is no solution."""

    family: str
    branches: list[Functions]
    complete: bool
    hypotheses: list[str] = field(default_factory=list)
    uniqueness: list[str] = field(default_factory=list)
    positive: bool = False  # Solved for positive variables only.
    periodic: list[str] = field(default_factory=list)  # The free functions that have period 1.
    below: float = math.inf  # Solved for positive variables up to this only.

    def holds(self, system: System, branch: Functions) -> bool:
        """Substitutes the branch, with sample functions in place of its free ones."""
        if set(branch) != set(system.unknowns) or any(f.has(sp.I, sp.nan, sp.zoo) for f in branch.values()):
            return False
        if any(f.free_symbols & set(system.variables) for f in branch.values()):
            return False
        if not all(is_ever_real(with_samples(f.expr, self.periodic)) for f in branch.values()):
            return False
        residuals = (substitute(residual, branch) for residual in system.residuals)
        positive = system.variables if self.positive else ()
        return all(vanishes(with_samples(residual, self.periodic), positive, self.below) for residual in residuals)


def read_equations(source: Equations, unknowns: Collection[str]) -> list[sp.Eq]:
    """Chains a = b = c are split; a formula alone is equal to zero."""
    if isinstance(source, sp.Eq):
        return [source]
    if isinstance(source, sp.Expr):
        return [sp.Eq(source, 0, evaluate=False)]
    if not isinstance(source, Iterable):
        raise UnsupportedError(f"An equation is text or a sympy Eq that holds an unknown function, not {source!r}.")
    if not isinstance(source, str):
        return [equation for part in source for equation in read_equations(part, unknowns)]
    chains: list[list[sp.Expr]] = []
    for statement in read_statements(source, unknowns):
        chains.append([])
        for first, *others in statement.sides:  # Here a comma starts another equation.
            chains[-1].append(first)
            chains += [[other] for other in others]
    if not all(isinstance(side, sp.Expr) for chain in chains for side in chain):
        raise UnsupportedError("Only equations can be solved here, not inequalities or logic.")
    pairs = (pair for chain in chains for pair in pairwise(chain if len(chain) > 1 else [*chain, sp.S.Zero]))
    return [sp.Eq(*pair, evaluate=False) for pair in pairs]


def build_system(equations: Sequence[sp.Eq], parameters: Collection[str] | None) -> System:
    _check(equations)
    symbols = sorted(set().union(*(equation.free_symbols for equation in equations)), key=str)
    real = {symbol: sp.Symbol(symbol.name, real=True) for symbol in symbols}
    if parameters is None:
        variables = [real[symbol] for symbol in symbols if _is_variable(symbol, equations)]
    else:
        variables = [real[symbol] for symbol in symbols if symbol.name not in parameters]
    differences = [
        without_decimals(in_plain_functions(equation.lhs - equation.rhs)).xreplace(real) for equation in equations
    ]
    differences = list(map(_without_sizes, differences))
    residuals = [each for each in differences if variables and each.has(*variables)]
    if any(PRIME in call.name for call in calls(*residuals)) or any(each.has(sp.Derivative) for each in residuals):
        raise UnsupportedError("Derivatives may stand in conditions such as f'(0) = 1, not in the equation.")
    conditions = [each for each in differences if each not in residuals]
    return System(tuple(residuals), tuple(variables), tuple(conditions), {new: old for old, new in real.items()})


def _without_sizes(difference: sp.Expr) -> sp.Expr:
    """abs(a) = abs(b) says just what a**2 = b**2 does."""
    sizes = [each for each in difference.atoms(sp.Abs) if {each, -each} & set(difference.args)]
    if len(sizes) == 2 and difference in (sizes[0] - sizes[1], sizes[1] - sizes[0]):
        return difference.xreplace({each: each.args[0] ** 2 for each in sizes})
    return difference


def _is_variable(symbol: sp.Symbol, equations: Sequence[sp.Eq]) -> bool:
    """As a reader would take it: a is a variable in f(a + b) = f(a) + f(b), and a fixed number in f(a*x) = f(x) + 1."""
    applications = calls(*equations)
    inside = {each for call in applications for each in call.free_symbols}
    beside_usual = any(_USUAL_VARIABLE.fullmatch(each.name) for each in inside)
    if _USUAL_VARIABLE.fullmatch(symbol.name):
        return True
    if beside_usual and all(len(calls(each)) == 1 for each in equations if each.has(symbol)):
        return False  # A condition such as f(e) = 1.
    if any(symbol in call.args for call in applications):
        return True
    return symbol in inside and not (beside_usual and _USUAL_PARAMETER.fullmatch(symbol.name))


def _check(equations: Sequence[sp.Eq]) -> None:
    if sum(map(size, equations)) > LARGEST_EQUATION:
        raise LimitError(f"The equations have more than {LARGEST_EQUATION} nodes.")
    for power in (power for equation in equations for power in equation.atoms(sp.Pow)):
        if power.exp.is_Number and abs(power.exp) > HIGHEST_POWER:
            raise LimitError(f"The equations hold a power above {HIGHEST_POWER}.")
    if any(equation.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I) for equation in equations):
        raise UnsupportedError("The equations hold a value that is no real number, such as 1/0.")
    check_arities(calls(*equations))
    for call in calls(*equations):
        if call.name.endswith(INVERSE):
            raise UnsupportedError(f"Names that end in {INVERSE} stand for inverses in solutions. Rename {call.name}.")


def check_arities(applications: Sequence[sp.Expr]) -> None:
    arities: dict[str, int] = {}
    for call in applications:
        if arities.setdefault(call.name, len(call.args)) != len(call.args):
            raise UnsupportedError(f"{call.name} is used with {arities[call.name]} and {len(call.args)} arguments.")


def is_smooth(system: System) -> bool:
    """Whether the known functions can be differentiated. One around an unknown, as in abs(f(x)), does not count."""
    kinks = (node for residual in system.residuals for node in residual.atoms(*KINKS))
    return not any(node.has(*system.variables) and not calls(node) for node in kinks)


def has_known_terms(system: System) -> bool:
    """Whether a variable stands outside the unknown functions."""
    hidden = {call: sp.Dummy() for call in calls(*system.residuals)}
    return any(residual.xreplace(hidden).has(*system.variables) for residual in system.residuals)


def linear_parts(residual: sp.Expr, applications: Sequence[sp.Expr]) -> tuple[dict[sp.Expr, sp.Expr], sp.Expr] | None:
    """The coefficient of each application and the rest, when the residual is linear in them."""
    stand_ins = {call: sp.Dummy() for call in applications}
    plain = residual.xreplace(stand_ins)
    for form in (plain, plain.as_numer_denom()[0]):
        slopes = {call: form.diff(symbol) for call, symbol in stand_ins.items()}
        if not any(slope.has(*stand_ins.values()) for slope in slopes.values()):
            rest = form.xreplace(dict.fromkeys(stand_ins.values(), sp.S.Zero))
            return {call: slope for call, slope in slopes.items() if slope != 0}, rest
    return None


def constant_parts(residual: sp.Expr, variables: Sequence[sp.Symbol]) -> tuple[dict[sp.Expr, sp.Expr], sp.Expr] | None:
    """`linear_parts`, where dividing by one coefficient leaves them all free of the variables."""
    parts = linear_parts(residual, calls(residual))
    if parts is None or not parts[0]:
        return None
    first = next(iter(parts[0].values()))
    weights = {call: budget.cancel(weight / first) for call, weight in parts[0].items()}
    return None if any(weight.has(*variables) for weight in weights.values()) else (weights, parts[1] / first)


def product_parts(residual: sp.Expr) -> tuple[dict[sp.Expr, sp.Expr], sp.Expr] | None:
    """(powers, value) when the equation says that the product of the applications to those powers has that value."""
    applications = calls(residual)
    stand_ins = {call: sp.Dummy(positive=True) for call in applications}
    terms = sp.Add.make_args(sp.expand_mul(residual.xreplace(stand_ins)))
    sides: dict[sp.Expr, sp.Expr] = {}
    for term in terms:
        weight, key = term.as_independent(*stand_ins.values(), as_Add=False)
        sides[key] = sides.get(key, 0) + weight
    if len(sides) != 2:
        return None
    (first, first_weight), (second, second_weight) = sides.items()
    found = dict((first / second).as_powers_dict())
    if not set(found) <= set(stand_ins.values()) or not all(sp.S(power).is_Rational for power in found.values()):
        return None
    powers = {call: sp.S(found[symbol]) for call, symbol in stand_ins.items() if symbol in found}
    return powers, -second_weight / first_weight


def logarithm_of(powers: dict[sp.Expr, sp.Expr], value: sp.Expr, variables: Sequence[sp.Symbol]) -> sp.Expr:
    """The residual of a product, given by `product_parts`, in which each unknown stands for log of its size."""
    weight, varying = value.as_independent(*variables, as_Add=False)
    known = sp.log(abs(weight)) + sp.expand_log(sp.log(varying), force=True)
    return sum(power * call for call, power in powers.items()) - known


def listed(names: Iterable[object]) -> str:
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last
