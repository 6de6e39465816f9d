"""`solve`: tries each method in turn, applies the conditions, and checks what comes out by substituting it."""

import itertools
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sympy as sp

from ufosym.algebra import simplify_on_domain
from ufosym.core.building import MPMATH_LOCK
from ufosym.core.errors import LimitError, NoSolutionError, UnsupportedError
from ufosym.core.trees import as_float, size
from ufosym.networks.equations import budget
from ufosym.networks.equations.associativity import solve_conjugacy, solve_nested
from ufosym.networks.equations.calls import INVERSE, Functions, calls, function_of, substitute
from ufosym.networks.equations.cauchy import solve_dalembert, solve_products, solve_sums
from ufosym.networks.equations.coefficients import Matcher, constant, constants_of
from ufosym.networks.equations.collocation import solve_by_collocation
from ufosym.networks.equations.differential import solve_smooth
from ufosym.networks.equations.elementary import tidy
from ufosym.networks.equations.layers import (
    solve_explicitly,
    solve_in_arguments,
    solve_known_operations,
    solve_without_inner,
    solve_without_known_inner,
    solve_without_outer,
)
from ufosym.networks.equations.levi_civita import solve_levi_civita
from ufosym.networks.equations.orbits import solve_factorial, solve_finite_orbit, solve_iterate, solve_steps
from ufosym.networks.equations.reading import PRIME
from ufosym.networks.equations.solution import Branch, Solution
from ufosym.networks.equations.substitutions import (
    Solver,
    solve_by_logarithms,
    solve_invariance,
    solve_invariance_with_unknown,
    solve_one_first,
    solve_passive,
    solve_unwrapped,
)
from ufosym.networks.equations.sums_of_products import solve_sincov, solve_sum_of_products
from ufosym.networks.equations.system import (
    PARTLY_DETERMINED,
    Answer,
    Equations,
    System,
    build_system,
    listed,
    read_equations,
)
from ufosym.networks.equations.theorems import solve_by_theorem
from ufosym.networks.equations.trials import solve_by_trial

# Those that assume least come first.
_METHODS = (
    solve_finite_orbit,
    solve_sincov,
    solve_sum_of_products,
    solve_sums,
    solve_products,
    solve_dalembert,
    solve_by_theorem,
    solve_nested,
    solve_conjugacy,
    solve_steps,
    solve_factorial,
    solve_invariance,
    solve_invariance_with_unknown,
    solve_explicitly,
)
# These lose no solution, so they can follow one another.
_REVERSIBLE = (
    solve_passive,
    solve_in_arguments,
    solve_without_inner,
    solve_without_known_inner,
    solve_without_outer,
    solve_known_operations,
)
_REDUCTIONS = (solve_one_first, solve_unwrapped, solve_by_logarithms)
# Where one of these cannot show that it found all solutions, the next may add some.
_PARTIAL = (solve_smooth, solve_iterate)
WORK, _TIDYING_WORK = 200_000, 40_000


def solve(
    equations: Equations,
    conditions: Equations = (),
    *,
    unknowns: Collection[str] = (),
    parameters: Iterable[str | sp.Symbol] | None = None,
) -> Solution:
    """Solve functional equations for their unknown functions.

    Parameters
    ----------
    equations : text, sympy Eq, or a list of them
        Any called name that is no standard function is an unknown.
    conditions : text, sympy Eq, or a list of them
        Values such as ``f(1) = 3`` or ``f'(0) = 1``. They may also stand among the equations.
    unknowns : names
        Standard names, such as ``gamma``, that here are unknown functions.
    parameters : names, optional
        The symbols that are fixed numbers. docs/functional-equations.md gives the default.

    Raises `NoSolutionError` where there provably is none, `UnsupportedError` where no method applies, and
    `LimitError` where the algebra grows too large.

    >>> solve("f(x + y) = f(x)*f(y)", "f(1) = 3")["f"]
    Lambda(x, 3**x)
    """
    given = read_equations(equations, unknowns) + read_equations(conditions, unknowns)
    fixed = None if parameters is None else [parameters] if isinstance(parameters, str) else list(map(str, parameters))
    system = build_system(given, fixed)
    if any(condition.is_number and not calls(condition) and condition != 0 for condition in system.conditions):
        raise NoSolutionError("The unknown functions cancel out, and what is left is false.")
    if not system.unknowns:
        raise UnsupportedError("The equations hold no unknown function of a variable, or it cancels out.")
    with budget.limited_work(WORK):
        answer = general_answer(system)
        pinned = _apply_conditions(system, answer)
    if not pinned:
        what = "the equations and the conditions" if answer.branches else "the equations"
        if answer.complete:
            assumed = f", assuming: {'; '.join(answer.hypotheses)}" if answer.hypotheses else ""
            raise NoSolutionError(f"No function satisfies {what}{assumed}.")
        raise UnsupportedError(f"No solution of {what} was found. That does not show that there is none.")
    decimals = any(equation.has(sp.Float) for equation in given)
    branches = [_published(system, functions, constraints, decimals) for functions, constraints in pinned]
    branches = list({str(branch): branch for branch in branches}.values())
    if generic := set(system.originals) - set(system.variables):
        answer.hypotheses.append(f"general values of {listed(sorted(map(str, generic)))}")
    uniqueness = _uniqueness(answer, branches)
    return Solution(tuple(given), answer.family, tuple(branches), tuple(answer.hypotheses), uniqueness, answer.complete)


def general_answer(system: System) -> Answer:
    """The checked answer of the first method that applies."""
    some: Answer | None = None
    refusal: LimitError | None = None
    reductions: list[Solver] = [
        partial(reduction, solve=_complete_answer) for reduction in (*_REVERSIBLE, *_REDUCTIONS)
    ]
    for method in (*_METHODS, *reductions, *_PARTIAL, solve_levi_civita, solve_by_collocation, solve_by_trial):
        try:
            if (answer := method(system)) is None:
                continue
            checked = [branch for branch in answer.branches if answer.holds(system, branch)]
        except LimitError as error:  # A later method may need less.
            refusal = error
            continue
        answer = replace(answer, branches=checked, complete=answer.complete and len(checked) == len(answer.branches))
        if some and not answer.complete:  # Neither is complete, so both may have something to add.
            answer = replace(some if some.branches else answer, branches=some.branches + checked)
        if not answer.complete and all(f.expr == 0 for branch in answer.branches for f in branch.values()):
            continue  # That zero is a solution tells nobody anything.
        if answer.complete or method not in _PARTIAL:
            return replace(answer, branches=_without_special_cases(answer.branches))
        some = answer
    if some:
        return replace(some, branches=_without_special_cases(some.branches))
    raise refusal or UnsupportedError(
        "No method here solves this equation: it is of no known family, it reduces to no differential equation that "
        "can be integrated, and no trial family fits. That does not show that it has no solution."
    )


def _complete_answer(system: System) -> Answer | None:
    reductions: list[Solver] = [partial(reduction, solve=_complete_answer) for reduction in _REVERSIBLE]
    for method in (*_METHODS, *reductions):
        answer = method(system)
        if answer and answer.complete and all(answer.holds(system, branch) for branch in answer.branches):
            return answer
    return None


def _without_special_cases(branches: list[Functions]) -> list[Functions]:
    """The richest branch first. Those go that another gives with some of its constants at zero, or one negated."""

    def richness(branch: Functions) -> tuple[int, ...]:
        varying = sum(function.expr.has(*function.variables) for function in branch.values())
        arbitrary = len({call.name.removesuffix(INVERSE) for call in calls(*branch.values())})
        return -varying, -arbitrary - len(constants_of(*branch.values())), sum(size(f.expr) for f in branch.values())

    def key(branch: Functions) -> tuple[sp.Expr, ...]:
        bodies = [branch[name](*sp.symbols(f"_u:{len(branch[name].variables)}")) for name in sorted(branch)]
        bodies = [body.rewrite([sp.sinh, sp.cosh], sp.exp) for body in bodies]
        masked = dict.fromkeys(constants_of(*bodies), sp.Symbol("_c"))
        by_role = sorted(masked, key=lambda symbol: str([body.diff(symbol).xreplace(masked) for body in bodies]))
        numbered = {symbol: sp.Symbol(f"_c{k}") for k, symbol in enumerate(by_role)}
        return tuple(budget.expand(body.xreplace(numbered)) for body in bodies)

    kept, covered, waiting = [], set(), sorted(branches, key=richness)
    with suppress(LimitError), budget.limited_work(_TIDYING_WORK):  # A special case that stays is still a solution.
        while waiting:
            is_new, branch = key(waiting[0]) not in covered, waiting.pop(0)
            if is_new:
                kept.append(branch)
                symbols = constants_of(*branch.values())
                zeros = (each for count in range(4) for each in itertools.combinations(symbols, count))
                cases = [dict.fromkeys(each, sp.S.Zero) for each in (*zeros, symbols)] + [{c: -c} for c in symbols]
                for values in cases if waiting else ():
                    covered.add(key({name: f.xreplace(values) for name, f in branch.items()}))
    return kept + waiting


def _apply_conditions(system: System, answer: Answer) -> list[tuple[Functions, list[sp.Eq]]]:
    """Each branch that meets the conditions, with the values that they force on its free functions."""
    for call in calls(*system.conditions):
        if system.unknowns.get(call.name.rstrip(PRIME)) != len(call.args) or (PRIME in call.name and call.args[1:]):
            raise UnsupportedError(f"The condition on {call} is about no function of the equations.")
        if answer.positive and not answer.periodic and any(argument.is_negative for argument in call.args):
            raise UnsupportedError(f"The equation was solved for positive arguments, so {call} cannot be used.")
    matcher, pinned = Matcher(), []
    for branch in answer.branches:
        slopes = {}
        for call in calls(*system.conditions):
            function = branch[call.name.rstrip(PRIME)]
            if order := call.name.count(PRIME):
                slopes[call.name] = _derivative(function, order)
        residuals = [substitute(condition, branch | slopes) for condition in system.conditions]
        if any(INVERSE in call.name for call in calls(*residuals)):
            raise UnsupportedError("Conditions cannot be applied to the inverse of a free function.")
        if any(residual.has(sp.nan, sp.zoo, sp.I) for residual in residuals) or any(
            power.base == 0 for residual in residuals for power in residual.atoms(sp.Pow)
        ):
            raise UnsupportedError("A condition lies outside the domain on which the equation was solved.")
        values = {call: constant() for call in calls(*residuals)}
        back = {symbol: call for call, symbol in values.items()}
        for found in matcher.solutions([residual.xreplace(values) for residual in residuals]):
            constraints = [sp.Eq(back[s], value.xreplace(back)) for s, value in found.items() if s in back]
            functions = {name: f.xreplace(found).xreplace(back) for name, f in branch.items()}
            if not system.conditions or constraints or answer.holds(system, functions):
                pinned.append((functions, constraints))
            else:
                matcher.exhaustive = False
    if system.conditions and any(PARTLY_DETERMINED in hypothesis for hypothesis in answer.hypotheses):
        matcher.exhaustive = False  # A condition may be about a value that the equation leaves free.
    answer.complete &= matcher.exhaustive
    return pinned


def _derivative(function: sp.Lambda, order: int) -> sp.Lambda:
    """The slope of a free function is another unknown function, whose name ends in a prime."""
    slope = function.expr.diff(function.variables[0], order)
    if slope.has(sp.Subs) or any(len(each.expr.args) > 1 for each in slope.atoms(sp.Derivative)):
        raise UnsupportedError("Conditions cannot be applied to the slope of a free function of a formula.")
    primed = {
        each: sp.Function(each.expr.name + PRIME * each.derivative_count)(*each.expr.args)
        for each in slope.atoms(sp.Derivative)
    }
    return sp.Lambda(function.variables, slope.xreplace(primed))


def _tidied(expr: sp.Expr, decimals: bool) -> sp.Expr:
    """A sum of terms with a constant each reads best, so another form must be much shorter."""
    plain = tidy(expr)
    if decimals and any(max(abs(number.p), number.q) > 1000 for number in plain.atoms(sp.Rational)):
        # Measured values make fractions and roots that nobody can read.
        growing = {p: sp.exp(p.exp * sp.log(p.base)) for p in plain.atoms(sp.Pow) if p.base.is_Number and p.base > 0}
        with MPMATH_LOCK:
            numbers = sp.powsimp(sp.nfloat(plain.xreplace(growing), 20).evalf(20))
        return numbers.xreplace({number: as_float(number) for number in numbers.atoms(sp.Float)})
    if not 7 <= size(plain) <= 100 or plain.is_polynomial():
        return plain
    return short if size(short := simplify_on_domain(plain)) <= 0.7 * size(plain) else plain


def _published(system: System, functions: Functions, constraints: list[sp.Eq], decimals: bool) -> Branch:
    """The branch over plain symbols, with its constants called C1, C2 and so on."""
    names = system.names()
    ordered = [functions[name] for name in system.unknowns]
    constants = {symbol: sp.Symbol(names.numbered("C")) for symbol in constants_of(*ordered, *constraints)}
    renaming = system.originals | constants
    parameters = {symbol.name for symbol in system.originals if symbol not in system.variables}
    own = {symbol.name: symbol for symbol in system.originals.values()}
    published = {}
    for name, function in zip(system.unknowns, ordered):
        only = [system.variables[0].name] if len(system.variables) == len(function.variables) == 1 else "xyzuvw"
        letters = itertools.chain(only, map("x{}".format, itertools.count(1)))
        usable = (letter for letter in letters if letter not in parameters and letter not in system.unknowns)
        arguments = tuple(
            own.get(letter, sp.Symbol(letter)) for letter in itertools.islice(usable, len(function.variables))
        )
        published[name] = function_of(
            arguments, _tidied(function.expr, decimals).xreplace(renaming | dict(zip(function.variables, arguments)))
        )
    return Branch(published, tuple(constants.values()), tuple(each.xreplace(renaming) for each in constraints))


def _uniqueness(answer: Answer, branches: list[Branch]) -> tuple[str, ...]:
    main = branches[0]
    if answer.uniqueness and (main.constants or main.free_functions or not answer.complete):
        return tuple(answer.uniqueness)
    notes = []
    if main.constants:
        count = len(main.constants)
        values = "one value" if count == 1 else f"{count} independent values"
        notes.append(f"{values} of {listed(main.functions)} will fix {listed(main.constants)}")
    if main.free_functions:
        notes.append(f"{listed(main.free_functions)} may be any function")
    if not notes and answer.complete:
        notes.append("the solution is unique" if len(branches) == 1 else "a value that tells the branches apart")
    return tuple(notes)
