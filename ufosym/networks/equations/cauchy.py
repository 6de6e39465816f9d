"""Cauchy's, Pexider's, Jensen's and d'Alembert's equations, and their relatives.

In a chart t(x), such as x or log(x), the arguments become linear forms. A derivative along which one form is constant
removes its terms from a linear equation, so a few of them leave one unknown alone. That holds for distributions, so
continuity is enough. Products are sums of logarithms.
"""

import itertools
from dataclasses import replace

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import Functions, calls, is_flat, placeholders, substitute
from ufosym.networks.equations.charts import Chart, X, find_chart
from ufosym.networks.equations.checking import vanishes
from ufosym.networks.equations.coefficients import Matcher, collected, constant
from ufosym.networks.equations.elementary import antiderivative, invert, tidy
from ufosym.networks.equations.system import (
    PARTLY_DETERMINED,
    Answer,
    System,
    constant_parts,
    has_known_terms,
    logarithm_of,
    product_parts,
)

_T = sp.Dummy("t", real=True)
_SMALL = 0.5


def _isolate(
    chart: Chart, call: sp.Expr, weights: dict[sp.Expr, sp.Expr], rest: sp.Expr, guess: bool
) -> sp.Expr | None:
    """A family in t that holds every solution for the function of `call`, if no other term has a parallel form.

    With `guess`, known terms that are no polynomials are not integrated, but tried as they stand. The family then
    holds every solution if it holds one.
    """
    form = chart.forms[call.args[0]]
    others = [chart.forms[other.args[0]] for other in weights if other != call]
    across = [(form - other * form.dot(other) / (other.dot(other) or 1)).applyfunc(sp.cancel) for other in others]
    if form.is_zero_matrix or any(direction.is_zero_matrix for direction in across):
        return None
    directions = {sp.ImmutableMatrix(direction / direction.dot(form)) for direction in across}
    rest, shapes = -rest / weights[call], {}
    if guess:
        plain, curved = _by_kind(rest, chart)
        lines = (_along(chart, call.args[0], term) for term in curved)
        terms = (term for line in lines if line is not None for term in collected(line, [_T]))
        rest, shapes = sp.Add(*plain), {term: 0 for term in terms if not term.is_polynomial(_T)}
    for direction in directions:
        rest = chart.derivative(rest, direction)
    particular = _along(chart, call.args[0], rest)
    for _ in directions:
        particular = None if particular is None else antiderivative(particular, _T)
    if particular is None:
        return None
    powers = (_T**power for power in reversed(range(len(directions))))
    return particular + sum(constant() * term for term in (*shapes, *powers))


def _by_kind(rest: sp.Expr, chart: Chart) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The terms of a sum that are polynomials in the variables and their charts, and the others."""
    plain = {chart.t.xreplace({X: variable}): variable for variable in chart.variables}
    terms = sp.Add.make_args(budget.expand(sp.expand_log(rest, force=chart.positive)))
    return sp.sift(terms, lambda term: bool(term.xreplace(plain).is_polynomial(*chart.variables)), binary=True)


def _along(chart: Chart, argument: sp.Expr, expr: sp.Expr) -> sp.Expr | None:
    """expr as a function of t(argument), read along one line. If it is none, the match of constants fails later."""
    moving = min((v for v in chart.variables if argument.has(v)), key=str)
    for level in (0, 1, sp.S.Half, 2):
        fixed = {v: sp.S(level) for v in chart.variables if v != moving}
        line, value = chart.t.xreplace({X: argument.xreplace(fixed)}), expr.xreplace(fixed)
        if not line.has(moving) or any(part.has(sp.zoo, sp.nan) for part in (line, value)):
            continue
        if not value.has(moving):
            return value
        if (inverse := invert(line, moving, _T)) is not None:
            return budget.expand(value.xreplace({moving: inverse}))
    return None


def _linear_family(system: System, chart: Chart, guess: bool) -> Functions | None:
    """Each unknown as a function of t, with more constants than the equations will allow."""
    family: Functions = {}
    while len(family) < len(system.unknowns):
        known = _in_x(family, chart)
        parts = [constant_parts(substitute(residual, known), system.variables) for residual in system.residuals]
        # The term with the fewest variables gives the plainest integrals.
        choices = [(call, *part) for part in parts if part for call in part[0]]
        choices.sort(key=lambda choice: len(choice[0].free_symbols))
        found = ((call.name, _isolate(chart, call, weights, rest, guess)) for call, weights, rest in choices)
        name, body = next((pair for pair in found if pair[1] is not None), ("", None))
        if body is None:
            return None
        family[name] = sp.Lambda(_T, body)
    return family


def _in_x(family: Functions, chart: Chart) -> Functions:
    return {name: sp.Lambda(X, tidy(function(chart.t))) for name, function in family.items()}


def _matched(system: System, chart: Chart, family: Functions, matcher: Matcher) -> list[Functions]:
    """The family's solutions. An unusual chart hides its identities, so the match is then made in its coordinates."""
    plain = _in_x(family, chart)
    if chart.t in (X, sp.log(X)) or has_known_terms(system):
        return system.matched(plain, matcher, chart.positive)
    start, steps = dict.fromkeys(chart.variables, sp.S.Half), sp.Matrix(chart.variables)
    values = {}
    for call in calls(*system.residuals):
        origin = sp.expand_log(chart.t.xreplace({X: call.args[0].xreplace(start)}), factor=True)
        values[call] = family[call.name](origin + chart.forms[call.args[0]].dot(steps))
    found = matcher.identities([residual.xreplace(values) for residual in system.residuals], chart.variables)
    return [{name: function.xreplace(each) for name, function in plain.items()} for each in found]


def _has_pexider_shape(system: System, chart: Chart) -> bool:
    """One argument joins the variables, and each of them is also an argument alone."""
    counts = sorted(sum(entry != 0 for entry in chart.forms[call.args[0]]) for call in calls(*system.residuals))
    return len(system.residuals) == 1 and counts == [1] * len(chart.variables) + [len(chart.variables)]


def _slot_charts(system: System) -> list[Chart] | None:
    """For functions of several arguments: a chart for each, if each has variables of its own in Pexider's shape."""
    applications, arities = calls(*system.residuals), set(system.unknowns.values())
    if len(system.residuals) > 1 or len(arities) > 1 or has_known_terms(system) or not is_flat(*applications):
        return None
    charts = []
    for k in range(arities.pop()):
        slot = system.narrowed(sp.Add(*(call.func(call.args[k]) for call in applications)))
        if len(calls(*slot.residuals)) < len(applications) or (chart := find_chart(slot)) is None:
            return None
        if not (chart.is_standard and _has_pexider_shape(slot, chart)):
            return None
        charts.append(chart)
    return charts if sum(len(chart.variables) for chart in charts) == len(system.variables) else None


def _solve_linear(system: System, product: bool) -> Answer | None:
    """The solutions of a linear equation. Where it is the logarithm of a `product`, it is named as that."""
    matcher = Matcher()
    if charts := _slot_charts(system) if max(system.unknowns.values()) > 1 else None:
        # Pexider's equation in vectors has only affine solutions.
        u, classic = placeholders(len(charts)), True
        terms = [*(chart.t.xreplace({X: argument}) for chart, argument in zip(charts, u)), sp.S.One]
        affine = {name: sp.Lambda(u, sum(constant() * term for term in terms)) for name in system.unknowns}
        branches = system.matched(affine, matcher, any(chart.positive for chart in charts))
    elif chart := find_chart(system):
        charts, branches = [chart], []
        if chart.is_standard and has_known_terms(system) and (family := _linear_family(system, chart, guess=True)):
            branches = _matched(system, chart, family, matcher)
        if not (branches and matcher.exhaustive):
            if (family := _linear_family(system, chart, guess=False)) is None:
                return Answer("linear equation", branches, False, positive=chart.positive) if branches else None
            branches = _matched(system, chart, family, matcher := Matcher())
        classic = _has_pexider_shape(system, chart) and not has_known_terms(system)
        if not chart.is_standard and not branches:
            return None
    else:
        return None
    weights = (constant_parts(system.residuals[0], system.variables) or ({},))[0]
    numeral = ("I", "II", "III", "IV")[product + 2 * all(chart.t == sp.log(X) for chart in charts)]
    name = f"{'Cauchy' if len(system.unknowns) == 1 else 'Pexider'} {numeral}"
    if not classic:
        name = "multiplicative equation" if product else "linear equation"
    elif not product and len(system.unknowns) == 1 and sum(weights.values()) == 0:
        name = "Jensen"
    hypotheses = list(dict.fromkeys(each for chart in charts for each in chart.hypotheses(system)))
    answer = Answer(name, branches, matcher.exhaustive, hypotheses, positive=any(chart.positive for chart in charts))
    if not charts[0].is_standard and not all(answer.holds(system, branch) for branch in branches):
        # A chart such as atan adds only until it reaches the end of its branch.
        answer.below, answer.complete = _SMALL, False
        answer.hypotheses.append(f"the variables are small: it was checked from 0 to {_SMALL}, and fails further out")
    return answer


def solve_sums(system: System) -> Answer | None:
    parts = constant_parts(system.residuals[0], system.variables)
    if parts and len(system.residuals) == 1:  # Without any factor that is common to all terms.
        residual = sum(weight * call for call, weight in parts[0].items()) + parts[1]
        system = replace(system, residuals=(residual,))
    return parts and _solve_linear(system, product=False)


def zero_branches(system: System) -> list[Functions]:
    """The smallest sets of unknowns whose vanishing satisfies the equations, whatever the others are."""
    smallest: list[set[str]] = []
    branches, arities = [], system.unknowns
    for count in range(1, min(len(arities), 3) + 1):
        for chosen in map(set, itertools.combinations(arities, count)):
            zeros = {name: sp.Lambda(placeholders(arities[name]), 0) for name in chosen}
            if not any(found <= chosen for found in smallest) and all(
                substitute(residual, zeros) == 0 for residual in system.residuals
            ):
                smallest.append(chosen)
                names = system.names()
                others = {name: placeholders(arity) for name, arity in arities.items() if name not in chosen}
                branches.append(zeros | {name: sp.Lambda(u, names.function()(*u)) for name, u in others.items()})
    return branches


def solve_products(system: System) -> Answer | None:
    if len(system.residuals) > 1 or (parts := product_parts(system.residuals[0])) is None:
        return None
    powers, value = parts
    if len(powers) < len(calls(*system.residuals)):
        return None
    logs = replace(system, residuals=(logarithm_of(powers, value, system.variables),))
    if (answer := _solve_linear(logs, product=True)) is None:
        return None
    roots = [power for power in system.residuals[0].atoms(sp.Pow) if not power.exp.is_Integer]
    signless = bool(calls(*roots, *system.residuals[0].atoms(sp.Abs, sp.sign)))
    matcher, branches = Matcher(), []
    for exponents in answer.branches:
        if signless:
            branches.append({name: sp.Lambda(f.variables, tidy(sp.exp(f.expr))) for name, f in exponents.items()})
        else:
            branches += _with_signs(system, exponents, powers, value, answer.positive, matcher)
    joint = max(powers, key=lambda call: len(call.free_symbols))
    is_classic = answer.family != "multiplicative equation" and PARTLY_DETERMINED not in " ".join(answer.hypotheses)
    if signless:
        answer.hypotheses.append("each function is positive, or zero everywhere")
    elif not (is_classic and all(p * powers[joint] < 0 for call, p in powers.items() if call != joint)):
        answer.hypotheses.append("each function is zero everywhere or nowhere")
    varying = value.as_independent(*system.variables, as_Add=False)[1]
    answer.complete &= matcher.exhaustive and bool(varying.is_positive or answer.positive or branches)
    return replace(answer, branches=branches + zero_branches(system))


def _with_signs(
    system: System,
    exponents: Functions,
    powers: dict[sp.Expr, sp.Expr],
    value: sp.Expr,
    positive: bool,
    matcher: Matcher,
) -> list[Functions]:
    """The constant terms of the logarithms come back as factors, which may be negative."""
    shapes = {name: f.expr.as_independent(*f.variables, as_Add=True)[1] for name, f in exponents.items()}
    scaled = {name: sp.Lambda(f.variables, constant() * tidy(sp.exp(shapes[name]))) for name, f in exponents.items()}
    product = sp.Mul(*(substitute(call, scaled) ** power for call, power in powers.items()))
    ratio = sp.powsimp(budget.expand(product / value), force=True)
    for level in (int(positive), sp.Rational(1, 3), 3):
        there = ratio.xreplace(dict.fromkeys(system.variables, sp.S(level)))
        if there != 0 and not there.has(sp.nan, sp.zoo, sp.I) and all(p.base != 0 for p in there.atoms(sp.Pow)):
            factors = matcher.solutions([there - 1])
            return [{name: f.xreplace(values) for name, f in scaled.items()} for values in factors]
    matcher.exhaustive = False
    return []


def solve_dalembert(system: System) -> Answer | None:
    """f(u + v) + f(u - v) = k*f(u)*f(v), for any independent linear u and v."""
    applications = calls(*system.residuals)
    if len(system.residuals) > 1 or len(system.unknowns) > 1 or len(applications) != 4:
        return None
    weights = collected(sp.expand_mul(system.residuals[0].as_numer_denom()[0], deep=False), applications)
    singles, pairs = [key for key in weights if key in applications], [key for key in weights if key.is_Mul]
    if len(weights) != 3 or len(singles) != 2 or len(pairs) != 1 or weights[singles[0]] != weights[singles[1]]:
        return None
    height = budget.cancel(-2 * weights[singles[0]] / weights[pairs[0]])
    if set(pairs[0].args) != set(applications) - set(singles) or height.has(*system.variables):
        return None
    if (chart := find_chart(system)) is None or not chart.is_standard:
        return None
    u, v, first, second = (chart.t.xreplace({X: call.args[0]}) for call in (*pairs[0].args, *singles))
    orders = itertools.product([(first, second), (second, first)], (1, -1))
    if sp.Matrix.hstack(*(chart.forms[call.args[0]] for call in pairs[0].args)).rank() < 2 or not any(
        vanishes(plus - u - v, system.variables) and vanishes(minus - sign * (u - v), system.variables)
        for (plus, minus), sign in orders
    ):
        return None
    name, rate = applications[0].name, constant()
    bodies = [height * sp.cos(rate * chart.t), height * sp.cosh(rate * chart.t), sp.S.Zero]
    branches = [{name: sp.Lambda(X, body)} for body in bodies]
    pinned = [f"{name}''({int(chart.positive)}) fixes the solution, unless it is zero everywhere"]
    return Answer("d'Alembert", branches, True, chart.hypotheses(system), pinned, chart.positive)
