"""The last resort: families of standard functions with undetermined coefficients. They give some solutions, not all."""

import itertools
from collections.abc import Iterator, Sequence

import sympy as sp

from ufosym.core.errors import LimitError
from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import Functions, calls, is_flat, placeholders
from ufosym.networks.equations.cauchy import zero_branches
from ufosym.networks.equations.charts import find_chart
from ufosym.networks.equations.coefficients import Matcher, collected, constant, expanded
from ufosym.networks.equations.elementary import KINKS, tidy
from ufosym.networks.equations.system import Answer, System, has_known_terms, listed

_MOST_TRIAL_CONSTANTS, _TRIAL_CASES, _MOST_TRIAL_BRANCHES = 10, 120, 16
_TRIAL_WORK = 25_000
_HIGHEST_DEGREE, _HIGHEST_NESTED_DEGREE = 6, 3  # A polynomial inside another multiplies their degrees.


def _trial_bases(system: System, u: Sequence[sp.Symbol], rate: sp.Symbol) -> Iterator[list[sp.Expr]]:
    """Spaces that shifts or scalings map to themselves, and the space of the equation's own known terms."""
    flat = is_flat(*system.residuals)
    powers = [int(p.exp) for r in system.residuals for p in r.atoms(sp.Pow) if p.exp.is_Integer and p.base.is_Symbol]
    degree = min(max([1, *powers]) + 1, _HIGHEST_DEGREE if flat else _HIGHEST_NESTED_DEGREE)
    for highest in range(degree, 0, -1):
        yield sorted(sp.itermonomials(u, highest), key=sp.default_sort_key, reverse=True)
    if len(u) > 1 and flat:
        yield [sp.exp(sum(constant() * argument for argument in u))]
    if len(u) == 1 and not flat:
        yield [1 / u[0]]
    if len(u) > 1 or not flat:
        return
    x = u[0]
    yield [sp.cos(rate * x), sp.sin(rate * x)]
    yield [sp.cosh(rate * x), sp.sinh(rate * x)]
    yield [sp.exp(rate * x), x * sp.exp(rate * x)]
    yield [sp.exp(rate * x), sp.S.One]
    yield [1 / x, sp.S.One]
    if len(system.unknowns) == 1 and any(calls(sp.denom(sp.together(r))) for r in system.residuals):
        yield [sp.cos(rate * x) / sp.sin(rate * x)]
    named = {node for r in system.residuals for node in r.atoms(sp.Function, sp.Min, sp.Max)}
    if waves := {node.xreplace(dict.fromkeys(system.variables, x)) for node in named if not calls(node)}:
        slopes = (wave.diff(x).as_independent(x, as_Add=False)[1] for wave in waves if not wave.has(*KINKS))
        yield sorted({term for term in (*waves, *slopes, x) if term.has(x)} | {sp.S.One}, key=sp.default_sort_key)
    known = system.residuals[0].xreplace(dict.fromkeys(calls(system.residuals[0]), sp.S.Zero))
    terms = collected(expanded(known.xreplace(dict.fromkeys(system.variables, x))), [x])
    if not known.has(sp.nan, sp.zoo) and not known.is_polynomial(*system.variables):
        yield list(dict.fromkeys([*terms, x, sp.S.One]))


def _cut_off(branches: list[Functions], zeros: list[Functions]) -> list[Functions]:
    """Where a solution meets the zero solution, a continuous one may pass from one to the other. The check decides."""
    return [
        {name: sp.Lambda(f.variables, cut(f.expr, 0)) for name, f in branch.items()}
        for branch, cut in itertools.product(branches, (sp.Max, sp.Min))
        if zeros
        and len(branch) == 1
        and all(f.expr.is_Add and sp.degree(f.expr.as_numer_denom()[0], f.variables[0]) == 1 for f in branch.values())
    ]


def solve_by_trial(system: System) -> Answer | None:
    """Some solutions, with no claim that they are all."""
    rate, arities = constant(), system.unknowns
    arguments = {name: placeholders(arity) for name, arity in arities.items()}
    branches: list[Functions] = []
    polynomials_done, refusal = False, None
    chart = None if has_known_terms(system) else find_chart(system)
    positive = chart is not None and chart.is_standard and chart.positive  # The same trials then serve in log(x).
    logs = {argument: sp.log(argument) for u in arguments.values() for argument in u if positive}
    for bases in zip(*(_trial_bases(system, u, rate) for u in arguments.values())):
        is_polynomial = all(term.is_polynomial() for basis in bases for term in basis)
        if sum(map(len, bases)) > _MOST_TRIAL_CONSTANTS or (is_polynomial and polynomials_done):
            continue
        trial = {
            name: sp.Lambda(u, sum(constant() * tidy(term.xreplace(logs)) for term in basis))
            for (name, u), basis in zip(arguments.items(), bases)
        }
        try:
            with budget.limited_work(_TRIAL_WORK):
                branches += system.matched(trial, Matcher(_TRIAL_CASES), positive)
            polynomials_done |= is_polynomial  # They hold those of every lower degree.
        except LimitError as error:
            refusal = error
    zeros = zero_branches(system)
    vanishing = [[name for name, function in branch.items() if function.expr == 0] for branch in zeros]
    branches = [b for b in branches if not any(all(b[name].expr == 0 for name in names) for names in vanishing)]
    if not is_flat(*system.residuals):
        branches += _cut_off(branches, zeros)
    if refusal and not branches:
        raise refusal
    branches.sort(key=lambda branch: -sum(f.expr.has(*f.variables) for f in branch.values()))
    del branches[_MOST_TRIAL_BRANCHES:]
    domain = [f"{listed(system.variables)} positive"] if positive else []
    return Answer("undetermined coefficients", branches + zeros, False, domain, positive=positive) if branches else None
