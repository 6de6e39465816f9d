"""Undetermined coefficients: the equations that make an identity hold, and all their real solutions."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from ufosym.core.trees import size
from ufosym.networks.equations import budget
from ufosym.networks.equations.checking import points, values_at, vanishes

Values = dict[sp.Symbol, sp.Expr]


def constant() -> sp.Symbol:
    """A constant to be determined. Among the free symbols of a solution, the dummies are its constants."""
    return sp.Dummy("c", real=True)


def constants_of(*exprs: sp.Basic) -> list[sp.Symbol]:
    found = {symbol for expr in exprs for symbol in expr.free_symbols if symbol.is_Dummy and symbol.name == "c"}
    return sorted(found, key=lambda symbol: symbol.dummy_index)


def expanded(expr: sp.Expr) -> sp.Expr:
    """Multiplied out, through the addition formulas too, and with no sine squared."""
    expr = budget.expand(expr)
    if not expr.has(TrigonometricFunction, HyperbolicFunction):
        return expr

    budget.pay_to_expand(expr, angles=True)

    def without_square(node: sp.Expr) -> sp.Expr:
        u, (half, odd) = node.base.args[0], divmod(int(node.exp), 2)
        square = 1 - sp.cos(u) ** 2 if node.base.func is sp.sin else sp.cosh(u) ** 2 - 1
        return square**half * node.base**odd

    def is_square(node: sp.Basic) -> bool:
        return node.is_Pow and node.base.func in (sp.sin, sp.sinh) and node.exp.is_Integer and node.exp > 1

    return budget.expand(sp.expand(sp.expand_trig(expr)).replace(is_square, without_square))


def collected(expr: sp.Expr, variables: Sequence[sp.Expr]) -> dict[sp.Expr, sp.Expr]:
    """The coefficient of each distinct factor that holds the variables, in a sum that is multiplied out."""
    found: dict[sp.Expr, list[sp.Expr]] = {}
    for term in sp.Add.make_args(expr):
        weight, key = term.as_independent(*variables, as_Add=False)
        found.setdefault(key, []).append(weight)
    return {key: sp.Add(*weights) for key, weights in found.items() if sp.Add(*weights) != 0}


def are_independent(functions: Sequence[sp.Expr], variables: Sequence[sp.Symbol]) -> bool:
    """True only where the functions are linearly independent for every value of the constants in them."""
    if len(functions) == 1 and not constants_of(*functions) or all(f.is_polynomial(*variables) for f in functions):
        return True
    if constants_of(*functions):
        return False
    symbols = set().union(*(function.free_symbols for function in functions))
    fixed = next(points(symbols - set(variables), 1))
    rows = (values_at(functions, point | fixed) for point in points(variables, 3 * len(functions) + 6))
    table = np.array([row for row in rows if row], dtype=float).reshape(-1, len(functions))
    if len(table) < len(functions) or not np.isfinite(table).all():
        return False
    for axis in (1, 0):
        table /= np.abs(table).max(axis=axis, keepdims=True) + 1e-300
    return bool(np.linalg.matrix_rank(table, tol=1e-11) == len(functions))


def _is_quick_to_solve(equation: sp.Expr, symbol: sp.Symbol) -> bool:
    """sympy's solvers cannot be stopped. They get chains of functions, and low polynomials in kindred functions."""
    parts = [node for node in equation.atoms(sp.Function, sp.Pow) if node.has(symbol)]
    parts = [node for node in parts if not (node.is_Pow and node.exp.is_Integer)]
    if equation.count(symbol) == 1:
        return size(equation) <= 40
    masked = equation.xreplace({part: sp.Dummy() for part in parts})
    if size(equation) > 60 or masked.has(symbol) or len({isinstance(p, TrigonometricFunction) for p in parts}) > 1:
        return False
    rates = [part.args[-1].diff(symbol) * (sp.log(part.base) if part.is_Pow else 1) for part in parts]
    if any(rate == 0 or rate.has(symbol) for rate in rates):
        return False
    if len(sp.Add.make_args(equation)) == 2 and all(part.is_Pow or part.func is sp.exp for part in parts):
        return True
    ratios = [sp.expand_log(rate / rates[0], factor=True) for rate in rates]
    degree = max((abs(power.exp) for power in masked.atoms(sp.Pow) if power.exp.is_Integer), default=1)
    return all(ratio.is_Rational and max(abs(ratio.p), ratio.q) * degree <= 4 for ratio in ratios)


def _squares(equation: sp.Expr) -> list[sp.Expr]:
    """The terms of a sum in which all have one sign, and so must all be zero."""
    terms = sp.Add.make_args(equation)
    has_one_sign = all(term.is_nonnegative for term in terms) or all(term.is_nonpositive for term in terms)
    return list(terms) if has_one_sign and len(terms) > 1 else []


class Matcher:
    """Solves for constants by splitting into cases. `exhaustive` stays true while no solution can have been lost."""

    def __init__(self, most_cases: int = 400) -> None:
        self.exhaustive = True
        self._cases_left = most_cases

    def identities(self, residuals: Sequence[sp.Expr], variables: Sequence[sp.Symbol]) -> list[Values]:
        """The values of the constants that make the residuals vanish for all values of the variables."""
        equations: list[sp.Expr] = []
        for residual in residuals:
            if residual.has(sp.nan, sp.zoo, sp.oo, -sp.oo):
                return []
            weights = collected(expanded(residual.as_numer_denom()[0]), variables)
            if weights and not are_independent(list(weights), variables):
                if vanishes(residual):
                    continue
                self.exhaustive = False
            equations += weights.values()
        return self.solutions(equations)

    def solutions(self, equations: Sequence[sp.Expr]) -> list[Values]:
        found: list[Values] = []
        for values in self._cases_of(equations):
            if values not in found:
                found.append(values)
        return found

    def _cases_of(self, equations: Sequence[sp.Expr]) -> Iterator[Values]:
        self._cases_left -= 1
        if self._cases_left < 0:
            self.exhaustive = False
            return
        if any(equation.has(sp.nan, sp.zoo, sp.oo, -sp.oo) for equation in equations):
            return
        numerators = {budget.expand(equation.as_numer_denom()[0]) for equation in equations}
        settled = {equation for equation in numerators if not constants_of(equation)}
        if false := [equation for equation in settled if not vanishes(equation)]:
            self.exhaustive &= any(equation.is_number for equation in false)  # Else a special parameter may do.
            return
        numerators -= settled
        if not numerators:
            yield {}
            return
        pending = sorted(numerators, key=lambda e: (len(constants_of(e)), len(e.args), sp.default_sort_key(e)))
        for step, rest in self._split(pending):
            for later in self._cases_of([equation.xreplace(step) for equation in rest]):
                values = {symbol: value.xreplace(later) for symbol, value in step.items()} | later
                if not any(value.has(sp.nan, sp.zoo, sp.I) for value in values.values()):
                    yield values

    def _split(self, pending: list[sp.Expr]) -> list[tuple[Values, list[sp.Expr]]]:
        """Cases that cover every solution: the values that each fixes, and the equations that it leaves."""
        linear = []
        for k, equation in enumerate(pending):
            for symbol in reversed(constants_of(equation)):
                slope = equation.diff(symbol)
                if not slope.has(symbol) and slope != 0:
                    offset, rest = equation.xreplace({symbol: sp.S.Zero}), pending[:k] + pending[k + 1 :]
                    if not constants_of(slope) or slope.is_nonzero:
                        return [({symbol: -offset / slope}, rest)]
                    linear.append([({symbol: -offset / slope}, rest), ({}, [slope, offset, *rest])])
        for k, equation in enumerate(pending):
            rest = pending[:k] + pending[k + 1 :]
            if len(symbols := constants_of(equation)) == 1:
                return [({symbols[0]: root}, rest) for root in self.roots(equation, symbols[0])]
            factored = budget.factor(equation)
            factors = [
                part.base if part.is_Pow and part.exp.is_Integer else part for part in sp.Mul.make_args(factored)
            ]
            factors = [factor for factor in factors if constants_of(factor)]
            if len(factors) > 1 or (factored.is_Pow and factors != [factored]):
                return [({}, [factor, *rest]) for factor in factors if not factor.is_nonzero]
        for k, equation in enumerate(pending):
            if squares := _squares(equation):
                return [({}, [*squares, *pending[:k], *pending[k + 1 :]])]
        if linear:
            return linear[0]
        for k, equation in enumerate(pending):
            for symbol in reversed(constants_of(equation)):
                if (curvature := equation.diff(symbol, 2)).is_number and curvature != 0:
                    return self._quadratic_cases(equation, symbol, curvature, pending[:k] + pending[k + 1 :])
        self.exhaustive = False
        symbol = constants_of(pending[0])[-1]
        return [({symbol: root}, pending[1:]) for root in self._some_roots(pending[0], symbol)]

    @staticmethod
    def _quadratic_cases(
        equation: sp.Expr, symbol: sp.Symbol, curvature: sp.Expr, rest: list[sp.Expr]
    ) -> list[tuple[Values, list[sp.Expr]]]:
        slope, level = (part.xreplace({symbol: sp.S.Zero}) for part in (equation.diff(symbol), equation))
        discriminant = budget.factor(slope**2 - 2 * curvature * level)
        if discriminant.is_nonpositive:
            return [({symbol: -slope / curvature}, [discriminant, *rest])]
        return [({symbol: (sign * sp.sqrt(discriminant) - slope) / curvature}, rest) for sign in (1, -1)]

    def roots(self, equation: sp.Expr, symbol: sp.Symbol) -> list[sp.Expr]:
        if equation.is_polynomial(symbol):
            roots = sp.roots(equation, symbol, cubics=False, quartics=False)
            self.exhaustive &= sum(roots.values()) == sp.degree(equation, symbol)
            return [root for root in roots if root.is_real is not False]
        if (
            _is_quick_to_solve(equation, symbol)
            and equation.free_symbols == {symbol}
            and not equation.has(TrigonometricFunction)
        ):
            every = sp.solveset(equation, symbol, sp.Reals)
            if every.is_FiniteSet or every is sp.S.EmptySet:
                return [sp.expand_log(root, factor=True) for root in every]
        self.exhaustive = False
        return self._some_roots(equation, symbol)

    @staticmethod
    def _some_roots(equation: sp.Expr, symbol: sp.Symbol) -> list[sp.Expr]:
        if equation.is_polynomial(symbol):
            return list(sp.roots(equation, symbol, cubics=False, quartics=False))
        try:
            return sp.solve(equation, symbol, simplify=False) if _is_quick_to_solve(equation, symbol) else []
        except NotImplementedError:
            return []
