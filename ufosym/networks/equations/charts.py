"""Charts: a function t, such as x or log(x), in which the arguments of an equation are linear forms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy as sp

from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import calls, is_flat
from ufosym.networks.equations.elementary import antiderivative
from ufosym.networks.equations.system import PARTLY_DETERMINED, System, is_smooth, listed

X = sp.Dummy("x", real=True)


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
        return not any(budget.cancel(r / slope.xreplace({X: v})).has(v) for v, r in zip(self.variables, self.rates))

    @property
    def is_standard(self) -> bool:
        return self.t in (X, sp.log(X)) and self.is_uniform

    @property
    def positive(self) -> bool:
        return self.t != X

    def derivative(self, expr: sp.Expr, direction: sp.Matrix) -> sp.Expr:
        return budget.expand(sum(d * expr.diff(v) / r for d, v, r in zip(direction, self.variables, self.rates) if d))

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
    result = budget.cancel(sp.expand_log(expr.xreplace(forth)))
    return result.xreplace({new: old for old, new in forth.items()})


def _candidate_charts(arguments: Sequence[sp.Expr], variables: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    yield X
    yield sp.log(X)
    for argument in arguments:
        if len(present := [v for v in variables if argument.has(v)]) > 1:
            # If t(A) = t(x) + t(y) then A_x/A_y = t'(x)/t'(y).
            ratio = _positively(argument.diff(present[0]) / argument.diff(present[1]), variables)
            slope = budget.factor(ratio).as_independent(present[0], as_Add=False)[1]
            if not slope.has(*present[1:]) and (t := antiderivative(slope, present[0])) is not None:
                yield t.as_content_primitive()[1].xreplace({present[0]: X})
            return


def find_chart(system: System) -> Chart | None:
    if set(system.unknowns.values()) != {1} or len(system.variables) < 2 or not is_flat(*system.residuals):
        return None
    if not is_smooth(system):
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
