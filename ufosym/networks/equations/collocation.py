"""Linear equations with coefficients that vary: the solutions in a space of standard functions, by collocation.

The equation at one point is a linear condition on the weights of the functions. Enough points, in many digits, leave
just the combinations that solve it.
"""

import decimal
import math
import random
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import calls, is_flat
from ufosym.networks.equations.charts import X
from ufosym.networks.equations.coefficients import constant
from ufosym.networks.equations.system import Answer, System, is_smooth, linear_parts, listed
from ufosym.numerics.multiprecision import Evaluator, OutOfReach

_MOST_UNKNOWNS = 6
_SPARE_POINTS = 6
# The functions are nearly dependent on a short interval, so a true pivot can be as small as 1e-40.
_DIGITS, _ROUNDING = 100, decimal.Decimal("1e-55")
_SMALL = 0.5  # Sums of two variables stay below 1, where log(1 - x) is real.
_LARGEST_DENOMINATOR = 10**6


def _functions(system: System) -> list[sp.Expr]:
    """Powers and logarithms with singular points at 0, 1 and -1, and the equation's own powers of those distances."""
    distances = (X, 1 - X, 1 + X)
    exponents = {power.exp for residual in system.residuals for power in residual.atoms(sp.Pow)}
    odd = sorted((each for each in exponents if not (each.is_Integer or each.has(*system.variables))), key=str)
    powers = [X**k for k in (0, 1, 2, 3, 4, 5, -1, -2)] + [1 / distance for distance in distances[1:]]
    logarithms = [factor * sp.log(distance) for distance in distances for factor in (1, distance)]
    return [*powers, *logarithms, sp.log(X) ** 2, sp.atan(X), *(base**each for each in odd[:2] for base in distances)]


def _table(system: System, functions: Sequence[sp.Expr]) -> np.ndarray | None:
    """A column for each function in each unknown, then one for the known terms. A value that is not real is NaN."""
    columns = []
    for residual in system.residuals:
        if (parts := linear_parts(residual, calls(residual))) is None:
            return None
        terms = [[(w, call.args[0]) for call, w in parts[0].items() if call.name == name] for name in system.unknowns]
        columns += [sp.Add(*(w * f.xreplace({X: a}) for w, a in own)) for own in terms for f in functions] + [parts[1]]
    rng, symbols = random.Random(0), sorted(sp.Tuple(*system.residuals).free_symbols, key=str)
    evaluator, width = Evaluator(columns, symbols), len(columns) // len(system.residuals)
    budget.spend(len(evaluator.nodes) * width / 2)

    def draw() -> sp.Rational:
        return sp.Rational(rng.uniform(0.05 * _SMALL, 0.95 * _SMALL))

    parameters = {symbol: draw() for symbol in symbols}
    with evaluator.mp.workdps(_DIGITS):
        rows = [evaluator(parameters | {v: draw() for v in system.variables}) for _ in range(width + _SPARE_POINTS)]
        cells = [decimal.Decimal("NaN" if value is None else str(value)) for row in rows for value in row]
    return np.array(cells, object).reshape(-1, width)


def _null_space(table: np.ndarray) -> dict[int, dict[int, decimal.Decimal]]:
    """By Gauss-Jordan elimination: for each column that depends on those before it, the weights that cancel it."""
    pivots: list[int] = []
    found = {}
    for column in range(table.shape[1]):
        if any(not cell.is_finite() for cell in table[:, column]):
            continue
        row = len(pivots)
        best = row + int(np.argmax(abs(table[row:, column])))
        if abs(table[best, column]) < _ROUNDING:
            found[column] = {pivot: -table[k, column] for k, pivot in enumerate(pivots)}
            continue
        table[[row, best]] = table[[best, row]]
        unit = table[row, column:] / table[row, column]
        table[:, column:] -= np.outer(table[:, column], unit)
        table[row, column:] = unit
        pivots.append(column)
    return found


def solve_by_collocation(system: System) -> Answer | None:
    if len(system.variables) < 2 or set(system.unknowns.values()) != {1} or not is_flat(*system.residuals):
        return None
    if not is_smooth(system):
        return None
    functions = _functions(system)
    try:
        if len(system.unknowns) > _MOST_UNKNOWNS or (table := _table(system, functions)) is None:
            return None
    except (OutOfReach, UnsupportedError):
        return None
    with decimal.localcontext(decimal.Context(prec=_DIGITS, traps=[])):
        found = _null_space(table)
    known = table.shape[1] - 1
    if known not in found:
        return None
    bodies = [sp.S.Zero] * (len(system.unknowns) + 1)
    for column, weights in found.items():
        factor = sp.S.One if column == known else constant()
        for place, weight in (weights | {column: decimal.Decimal(1)}).items():
            simple = Fraction(weight).limit_denominator(_LARGEST_DENOMINATOR)
            bodies[place // len(functions)] += factor * sp.Rational(simple) * functions[place % len(functions)]
    branch = {name: sp.Lambda(X, body) for name, body in zip(system.unknowns, bodies)}
    variables = listed(system.variables)
    domains = [([], False, math.inf), ([f"{variables} positive"], True, math.inf)]
    for hypotheses, positive, below in [*domains, ([f"{variables} between 0 and {_SMALL}"], True, _SMALL)]:
        answer = Answer("undetermined coefficients", [branch], False, hypotheses, positive=positive, below=below)
        if answer.holds(system, branch):
            return answer
    return None
