"""Cauchy's, Pexider's, Jensen's and d'Alembert's equations, and their relatives.

In a chart t(x), such as x or log(x), the arguments become linear forms. A derivative along which one form is constant
removes its terms from a linear equation, so a few of them leave one unknown alone. That holds for distributions, so
continuity is enough. Products are sums of logarithms.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy as sp

from ufosym.networks import work
from ufosym.networks.calls import Functions, calls, is_flat, placeholders, substitute
from ufosym.networks.checking import vanishes
from ufosym.networks.coefficients import Matcher, collected, constant
from ufosym.networks.elementary import antiderivative, invert, tidy
from ufosym.networks.equations import PARTLY_DETERMINED, Answer, System, constant_parts, listed, product_parts

X = sp.Dummy("x", real=True)
_T = sp.Dummy("t", real=True)


@dataclass(frozen=True)
class Chart:
    """d(t(argument)) is the sum over the variables of forms[argument][k] * rates[k] * d(variable k)."""

    t: sp.Expr
    variables: tuple[sp.Symbol, ...]
    rates: tuple[sp.Expr, ...]
    forms: dict[sp.Expr, sp.Matrix]

    @property
    def is_uniform(self) -> bool:
        """Whether the variables are in the same chart as the arguments."""
        slope = self.t.diff(X)
        return not any(work.cancel(r / slope.xreplace({X: v})).has(v) for v, r in zip(self.variables, self.rates))

    @property
    def is_standard(self) -> bool:
        return self.t in (X, sp.log(X)) and self.is_uniform

    @property
    def positive(self) -> bool:
        return self.t != X

    def derivative(self, expr: sp.Expr, direction: sp.Matrix) -> sp.Expr:
        return work.expand(sum(d * expr.diff(v) / r for d, v, r in zip(direction, self.variables, self.rates) if d))

    def hypotheses(self, system: System) -> list[str]:
        found = [f"{listed(system.unknowns)} continuous"]
        if self.is_standard:
            return [*found, f"{listed(self.variables)} {'positive' if self.positive else 'real'}"]
        shown = self.t.xreplace({X: sp.Symbol("x")})
        where = f" on an interval of positive x where {shown} is monotone" if self.positive else ""
        return [*found, PARTLY_DETERMINED + where]


def _positively(expr: sp.Expr, variables: Sequence[sp.Symbol]) -> sp.Expr:
    """A cheap normal form, for positive variables."""
    forth = {v: sp.Dummy(positive=True) for v in variables}
    result = work.cancel(sp.expand_log(expr.xreplace(forth)))
    return result.xreplace({new: old for old, new in forth.items()})


def _candidate_charts(arguments: Sequence[sp.Expr], variables: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    yield X
    yield sp.log(X)
    for argument in arguments:
        if len(present := [v for v in variables if argument.has(v)]) > 1:
            # If t(A) = t(x) + t(y) then A_x/A_y = t'(x)/t'(y).
            ratio = _positively(argument.diff(present[0]) / argument.diff(present[1]), variables)
            slope = work.factor(ratio).as_independent(present[0], as_Add=False)[1]
            if not slope.has(*present[1:]) and (t := antiderivative(slope, present[0])) is not None:
                yield t.as_content_primitive()[1].xreplace({present[0]: X})
            return


def find_chart(system: System) -> Chart | None:
    if set(system.unknowns.values()) != {1} or len(system.variables) < 2 or not is_flat(*system.residuals):
        return None
    variables = system.variables
    arguments = sorted({call.args[0] for call in calls(*system.residuals)}, key=lambda a: (len(a.args), str(a)))
    for t in _candidate_charts(arguments, variables):
        normal = sp.cancel if t == X else lambda expr: _positively(expr, variables)
        slopes = [[normal(t.diff(X).xreplace({X: a}) * a.diff(v)) for v in variables] for a in arguments]
        rates = [next((slope for slope in column if slope != 0), sp.S.One) for column in zip(*slopes)]
        if any(rate.has(*set(variables) - {v}) for v, rate in zip(variables, rates)):
            continue
        forms = {a: sp.Matrix([normal(s / r) for s, r in zip(row, rates)]) for a, row in zip(arguments, slopes)}
        if not any(form.has(*variables) for form in forms.values()):
            return Chart(t, variables, tuple(rates), forms)
    return None


def _isolate(chart: Chart, call: sp.Expr, weights: dict[sp.Expr, sp.Expr], rest: sp.Expr) -> sp.Expr | None:
    """A family in t that holds every solution for the function of `call`, if no other term has a parallel form."""
    form = chart.forms[call.args[0]]
    others = [chart.forms[other.args[0]] for other in weights if other != call]
    across = [(form - other * form.dot(other) / (other.dot(other) or 1)).applyfunc(sp.cancel) for other in others]
    if form.is_zero_matrix or any(direction.is_zero_matrix for direction in across):
        return None
    directions = {sp.ImmutableMatrix(direction / direction.dot(form)) for direction in across}
    rest = -rest / weights[call]
    for direction in directions:
        rest = chart.derivative(rest, direction)
    particular = _along(chart, call.args[0], rest)
    for _ in directions:
        particular = None if particular is None else antiderivative(particular, _T)
    if particular is None:
        return None
    return particular + sum(constant() * _T**power for power in reversed(range(len(directions))))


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
            return work.expand(value.xreplace({moving: inverse}))
    return None


def _linear_family(system: System, chart: Chart) -> Functions | None:
    """Each unknown as a function of t, with more constants than the equations will allow."""
    family: Functions = {}
    while len(family) < len(system.unknowns):
        known = _in_x(family, chart)
        parts = [constant_parts(substitute(residual, known), system.variables) for residual in system.residuals]
        # The term with the fewest variables gives the plainest integrals.
        choices = [(call, *part) for part in parts if part for call in part[0]]
        choices.sort(key=lambda choice: len(choice[0].free_symbols))
        found = ((call.name, _isolate(chart, call, weights, rest)) for call, weights, rest in choices)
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
    outside = [residual.xreplace(dict.fromkeys(calls(residual), sp.S.One)) for residual in system.residuals]
    if chart.t in (X, sp.log(X)) or any(part.has(*chart.variables) for part in outside):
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


def _name(system: System, chart: Chart, product: bool) -> str:
    numeral = ("I", "II", "III", "IV")[product + 2 * (chart.t == sp.log(X))]
    return f"{'Cauchy' if len(system.unknowns) == 1 else 'Pexider'} {numeral}"


def solve_sums(system: System) -> Answer | None:
    parts = [constant_parts(residual, system.variables) for residual in system.residuals]
    if not parts[0] or (chart := find_chart(system)) is None or (family := _linear_family(system, chart)) is None:
        return None
    matcher = Matcher()
    branches = _matched(system, chart, family, matcher)
    if not chart.is_standard and not branches:
        return None
    name = "linear equation"
    if _has_pexider_shape(system, chart) and not parts[0][1].has(*system.variables):
        is_mean = len(system.unknowns) == 1 and sum(parts[0][0].values()) == 0
        name = "Jensen" if is_mean else _name(system, chart, product=False)
    return Answer(name, branches, matcher.exhaustive, chart.hypotheses(system), positive=chart.positive)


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
    if len(powers) < len(calls(*system.residuals)) or (chart := find_chart(system)) is None:
        return None
    weight, varying = value.as_independent(*system.variables, as_Add=False)
    known = sp.log(abs(weight)) + sp.expand_log(sp.log(varying), force=True)
    logs = System((sum(power * call for call, power in powers.items()) - known,), system.variables)
    if (family := _linear_family(logs, chart)) is None:
        return None
    matcher, branches = Matcher(), []
    roots = [power for power in system.residuals[0].atoms(sp.Pow) if not power.exp.is_Integer]
    signless = bool(calls(*roots, *system.residuals[0].atoms(sp.Abs, sp.sign)))
    for exponents in _matched(logs, chart, family, matcher):
        if signless:
            branches.append({name: sp.Lambda(X, tidy(sp.exp(f(X)))) for name, f in exponents.items()})
            continue
        # The constant terms come back as factors, which may be negative.
        shapes = {name: f(X).as_independent(X, as_Add=True)[1] for name, f in exponents.items()}
        scaled = {name: sp.Lambda(X, constant() * tidy(sp.exp(shape))) for name, shape in shapes.items()}
        product = sp.Mul(*(substitute(call, scaled) ** power for call, power in powers.items()))
        at_one_point = dict.fromkeys(system.variables, sp.S.One if chart.positive else sp.S.Zero)
        factors = matcher.solutions([sp.powsimp(work.expand(product / value), force=True).xreplace(at_one_point) - 1])
        branches += [{name: f.xreplace(values) for name, f in scaled.items()} for values in factors]
    classic = _has_pexider_shape(system, chart) and not value.has(*system.variables)
    hypotheses = chart.hypotheses(system)
    joint = max(powers, key=lambda call: len(call.free_symbols))
    if signless:
        hypotheses.append("each function is positive, or zero everywhere")
    elif not (classic and chart.is_standard and all(p * powers[joint] < 0 for c, p in powers.items() if c != joint)):
        hypotheses.append("each function is zero everywhere or nowhere")
    name = _name(system, chart, product=True) if classic else "multiplicative equation"
    complete = matcher.exhaustive and bool(varying.is_positive or chart.positive or branches)
    return Answer(name, branches + zero_branches(system), complete, hypotheses, positive=chart.positive)


def solve_dalembert(system: System) -> Answer | None:
    """f(u + v) + f(u - v) = k*f(u)*f(v), for any independent linear u and v."""
    applications = calls(*system.residuals)
    if len(system.residuals) > 1 or len(system.unknowns) > 1 or len(applications) != 4:
        return None
    weights = collected(sp.expand_mul(system.residuals[0].as_numer_denom()[0], deep=False), applications)
    singles, pairs = [key for key in weights if key in applications], [key for key in weights if key.is_Mul]
    if len(weights) != 3 or len(singles) != 2 or len(pairs) != 1 or weights[singles[0]] != weights[singles[1]]:
        return None
    height = work.cancel(-2 * weights[singles[0]] / weights[pairs[0]])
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
