"""Reduction of a functional equation to a differential equation, by differentiating it at a neutral value."""

import itertools
from collections.abc import Iterator, Sequence

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import Functions, calls, placeholders, substitute
from ufosym.networks.equations.checking import vanishes
from ufosym.networks.equations.coefficients import Matcher, constant, constants_of
from ufosym.networks.equations.elementary import KINKS, antiderivative, invert, tidy
from ufosym.networks.equations.system import Answer, System, linear_parts

_HIGHEST_ORDER = 2


class _Reduction:
    """Differentiates by one variable at a neutral value, such as y = 0 in f(x + y), to leave an equation in x alone."""

    def __init__(self, system: System, x: sp.Symbol, y: sp.Symbol, neutral: sp.Expr) -> None:
        self.system, self.x, self.y, self.neutral = system, x, y, neutral
        self.positive = neutral == 1
        self.fixed = {v: neutral for v in system.variables if v != x}
        self.jets = placeholders(_HIGHEST_ORDER + 1)  # f(x) and its derivatives.
        self.at_neutral = [constant() for _ in self.jets]
        self.matcher = Matcher()
        self.order = 0

    def applies(self) -> bool:
        if any(inner.has(self.y) for call in calls(*self.system.residuals) for inner in calls(*call.args)):
            return False
        ends = {call.args[0]: call.args[0].xreplace(self.fixed) for call in calls(*self.system.residuals)}
        joint = [end for argument, end in ends.items() if argument.has(self.x) and argument.has(self.y)]
        return self.x in (joint or ends.values()) and set(ends.values()) <= {self.x, self.neutral}

    def derivatives(self) -> Iterator[sp.Expr]:
        applications = calls(self.system.residuals[0])
        stand_ins = {call: placeholders(_HIGHEST_ORDER + 2) for call in applications}
        values = {call: jet[0] for call, jet in stand_ins.items()}
        speeds = {call: call.args[0].diff(self.y).xreplace(values) for call in applications}
        expr = self.system.residuals[0].xreplace(values).as_numer_denom()[0]
        ends: dict[sp.Symbol, sp.Symbol] = {}
        for call, jet in stand_ins.items():
            ends |= dict(zip(jet, self.jets if call.args[0].xreplace(self.fixed) == self.x else self.at_neutral))
        for _ in self.jets:
            yield expr.xreplace(self.fixed | ends)
            chain = ((call, a, b) for call, jet in stand_ins.items() for a, b in itertools.pairwise(jet))
            expr = expr.diff(self.y) + sum(expr.diff(a) * b * speeds[call] for call, a, b in chain)

    def families(self) -> Iterator[sp.Expr]:
        """At each order, either the constants make the equation say nothing, or it is solved."""
        cases: list[dict[sp.Symbol, sp.Expr]] = [{}]
        for order, general in enumerate(self.derivatives()):
            later = []
            for case in cases:
                self.order = order
                equation = budget.expand(general.xreplace(case))
                if equation.has(sp.nan, sp.zoo):
                    self.matcher.exhaustive = False
                    continue
                if equation.has(*self.jets):
                    yield from self._integrated(equation, [value.xreplace(case) for value in self.at_neutral])
                for step in self.matcher.identities([equation], [self.x, *self.jets]):
                    later.append({symbol: value.xreplace(step) for symbol, value in case.items()} | step)
            if not (cases := later):
                return
        self.matcher.exhaustive = False

    def _integrated(self, equation: sp.Expr, start: list[sp.Expr]) -> Iterator[sp.Expr]:
        x, f = self.x, self.jets[0]
        order = max(k for k, jet in enumerate(self.jets) if equation.has(jet))
        if order == 0:
            value = constant()
            self.matcher.exhaustive &= linear_parts(equation, [f]) is not None
            yield from self.matcher.roots(equation.xreplace({f: value}), value)
            return
        parts = linear_parts(equation, [self.jets[order]])
        if parts is not None:
            leading = parts[0][self.jets[order]]
            right = budget.expand(budget.cancel(-parts[1] / leading))
            regular = leading.is_number or (self.positive and (leading / x).is_number)
            if order == 1 and not (rate := right.diff(f)).has(f):
                body = _linear_flow(rate, right.xreplace({f: sp.S.Zero}), x)
                self.matcher.exhaustive &= regular and body is not None and not _divides_by_constants(body)
                if body is not None:
                    yield from self._through(body, start[0])
                return
            if order == 1:
                yield from _separable_flow(right, f, x, self.neutral, start[0])
            elif (body := _oscillation(right, self.jets, x)) is not None:
                self.matcher.exhaustive &= regular
                yield body
                return
        self.matcher.exhaustive = False

    def _through(self, body: sp.Expr, start: sp.Expr) -> Iterator[sp.Expr]:
        for values in self.matcher.solutions([body.xreplace({self.x: self.neutral}) - start]):
            yield tidy(budget.expand(body.xreplace(values)))


def _linear_flow(rate: sp.Expr, source: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """The general solution of f' = rate*f + source."""
    if (exponent := antiderivative(rate, x)) is None:
        return None
    growth = tidy(sp.exp(exponent))
    gathered = antiderivative(sp.powsimp(budget.expand(source / growth)), x)
    return None if gathered is None else sp.powsimp(budget.expand(growth * (gathered + constant())))


def _divides_by_constants(body: sp.Expr) -> bool:
    return any(power.exp.is_negative and constants_of(power.base) for power in body.atoms(sp.Pow))


def _oscillation(right: sp.Expr, jets: Sequence[sp.Symbol], x: sp.Symbol) -> sp.Expr | None:
    """The general solution of f'' = k*f + source, for a known number k and a polynomial source."""
    k, source = right.diff(jets[0]), right.xreplace({jets[0]: sp.S.Zero})
    if not k.is_number or source.has(*jets) or not source.is_polynomial(x):
        return None
    if k == 0:
        return sp.integrate(source, x, x) + constant() * x + constant()
    waves = (sp.cos, sp.sin) if k < 0 else (sp.cosh, sp.sinh)
    particular = -sum(source.diff(x, 2 * j) / k ** (j + 1) for j in range(max(sp.degree(source, x), 0) + 1))
    return particular + sum(constant() * wave(sp.sqrt(abs(k)) * x) for wave in waves)


def _separable_flow(right: sp.Expr, f: sp.Symbol, x: sp.Symbol, origin: sp.Expr, start: sp.Expr) -> Iterator[sp.Expr]:
    """The solution of f' = right with f(origin) = start, when right is a function of x times one of f."""
    rate, speed = budget.factor(right).as_independent(f, as_Add=False)
    if speed.has(x) or constants_of(speed):
        return
    scale, elapsed = antiderivative(1 / speed, f), antiderivative(rate, x)
    if scale is not None and elapsed is not None:
        value = scale.xreplace({f: start}) + elapsed - elapsed.xreplace({x: origin})
        if not value.has(sp.nan, sp.zoo) and (body := invert(scale, f, value)) is not None:
            yield tidy(body)


def solve_smooth(system: System) -> Answer | None:
    if list(system.unknowns.values()) != [1] or len(system.variables) < 2:
        return None
    if any(node.has(*system.variables) for residual in system.residuals for node in residual.atoms(*KINKS)):
        return None
    (name,) = system.unknowns
    for neutral, (x, y) in itertools.product((sp.S.Zero, sp.S.One), itertools.permutations(system.variables[:3], 2)):
        reduction = _Reduction(system, x, y, neutral)
        if not reduction.applies():
            continue
        branches: list[Functions] = []
        for body in reduction.families():
            trial = {name: sp.Lambda(x, body)}
            positive = system.variables if reduction.positive else ()
            if all(vanishes(substitute(residual, trial), positive) for residual in system.residuals):
                branches.append(trial)
            else:
                branches += system.matched(trial, reduction.matcher, reduction.positive)
        smoothness = ("continuous", "differentiable", "twice differentiable")[reduction.order]
        hypotheses = [f"{name} is {smoothness} for all {'positive' if reduction.positive else 'real'} arguments"]
        complete = reduction.matcher.exhaustive
        return Answer("differential equation", branches, complete, hypotheses, positive=reduction.positive)
    return None
