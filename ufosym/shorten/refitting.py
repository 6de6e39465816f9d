"""The constants of any formula: refitted to equal ripple, done without where possible, and rounded."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import sympy as sp
from scipy.linalg import qr

from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float, leaves_first, size
from ufosym.fitting.minimax import descend, equal_ripple, least_squares, root_mean_square
from ufosym.numerics.evaluation import run_with_jacobian
from ufosym.numerics.lowering import lower
from ufosym.numerics.rescaling import rescaled
from ufosym.shorten.targets import Target

_LEAST_SQUARES_STEPS = 12
_LARGEST_SIMPLE_EXPONENT = 20
_NEARLY_ONE = 0.01  # An added 1 saves nothing, but reads better than 1.003.
_TRIED_NUMBERS = 3  # How many of the likeliest ways to do without a constant are refitted.
# The rise in error that rounding aims for, as a share of the room left, and how firmly the constants are held in place.
_ROUNDINGS = ((3.0, 0.01), (1.0, 0.01), (1.0, 0.3), (0.3, 0.3), (0.3, 3.0), (0.1, 3.0), (0.03, 10.0))  # Boldest first.


class Refit:
    """A formula whose Floats are parameters. Equal Floats are one parameter, as in a variable that recurs."""

    def __init__(self, expr: sp.Expr, target: Target, keep_exponents: bool = False) -> None:
        expr = rescaled(expr)
        kept = {power.exp for power in expr.atoms(sp.Pow)} if keep_exponents else ()
        floats = [part for part in leaves_first(expr) if part.is_Float and part not in kept]
        names = {number: sp.Symbol(f"_constant {k}") for k, number in enumerate(floats)}
        self.target, self.shape, self.parameters = target, substitute(expr, names), list(names.values())
        self.start = np.array(floats, dtype=float)
        self._program = lower(self.shape, target.symbols, dict(zip(self.parameters, self.start)))
        self.exponents = {part.exp for part in self.shape.atoms(sp.Pow)}
        self._factors = {factor for part in self.shape.atoms(sp.Mul) for factor in part.args}
        self._places = self._program.parameter_rows

    def residuals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X, y, scale = self.target.fitted
        self._program.code["number"][self._places] = values
        prediction, slopes = run_with_jacobian(self._program, X)
        # A slope such as that of 0**c is undefined where the value is not.
        return (prediction - y) / scale, np.nan_to_num(slopes / scale[:, None], nan=0.0, posinf=0.0, neginf=0.0)

    def error(self, values: np.ndarray) -> float:
        return self.target.tolerance.measure(self.residuals(values)[0])

    def fit(self, start: np.ndarray, fixed: int | None = None, hope: float = math.inf) -> tuple[np.ndarray, float]:
        """The best values in the target's norm, and their error. Least squares goes first; above `hope` it is all."""
        free = np.arange(len(start)) != fixed

        def placed(part: np.ndarray) -> np.ndarray:
            values = start.copy()
            values[free] = part
            return values

        def model(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            residuals, slopes = self.residuals(placed(part))
            return residuals, slopes[:, free]

        part, mean = descend(model, start[free], least_squares, root_mean_square, _LEAST_SQUARES_STEPS, 0.01)
        if self.target.tolerance.norm == "max" and mean <= hope:
            part = equal_ripple(model, min(part, start[free], key=lambda part: self.error(placed(part))))[0]
        return placed(part), self.error(placed(part))

    def formula(self, values: np.ndarray, exact: dict[sp.Symbol, sp.Expr] | None = None) -> sp.Expr:
        """The parameters in `exact` take those numbers, and whatever they make needless goes."""
        return substitute(self.shape.xreplace(exact or {}), dict(zip(self.parameters, map(as_float, values))))

    def _simple_numbers(self, k: int, value: float) -> set[float]:
        """What a parameter could become to save a constant or a node."""
        numbers = {0.0}
        if self.parameters[k] in self._factors or abs(abs(value) - 1) < _NEARLY_ONE:
            numbers.add(math.copysign(1, value))
        if self.parameters[k] in self.exponents and abs(value) < _LARGEST_SIMPLE_EXPONENT:
            numbers.add(round(2 * value) / 2)
        return numbers

    def simpler(self, values: np.ndarray) -> Iterator[sp.Expr]:
        """Formulas within the limit in which one constant has become 0, 1 or -1, or an exponent whole or a half.

        The linearised fit ranks these changes by the error that each would add, and says how the others should move.
        """
        residuals, slopes = self.residuals(values)
        limit, sizes = self.target.limit, np.abs(values) + 1e-300
        _, singular, axes = np.linalg.svd(slopes * sizes / limit, full_matrices=False)
        root = axes.T / np.maximum(singular, 1e-15 * singular[0] + 1e-100)  # Of the covariance of relative changes.
        variances, spare = np.einsum("ij,ij->i", root, root), np.sum(4 - (residuals / limit) ** 2)
        changes = sorted(
            (((value - number) / sizes[k]) ** 2 / variances[k], abs(number), k, number)
            for k, value in enumerate(values)
            for number in self._simple_numbers(k, value)
        )
        for *_, k, number in [change for change in changes if change[0] < spare][:_TRIED_NUMBERS]:
            moved, alone = (
                values + sizes * (root @ root[k]) * (number - values[k]) / sizes[k] / variances[k],
                values.copy(),
            )
            moved[k] = alone[k] = number
            found, error = self.fit(min(moved, alone, key=self.error), k, limit)
            if error <= limit and _is_real(expr := self.formula(found, {self.parameters[k]: sp.Rational(number)})):
                yield expr

    def rounded(self, values: np.ndarray, limit: float) -> np.ndarray:
        """With as few digits as keep the error within `limit`.

        Constants are rounded one by one, and those not yet rounded make up for it (Babai's nearest-plane method).
        """
        room = limit - self.error(values)
        if not (len(values) and room > 0):
            return values
        alike = (_to_digits(values, digits) for digits in range(2, 17))
        forms = itertools.chain(self._compensated(values, room), alike)
        return next((form for form in forms if self.error(form) <= limit), values)

    def _compensated(self, values: np.ndarray, room: float) -> Iterator[np.ndarray]:
        sizes = np.abs(values) + 1e-300
        slopes = self.residuals(values)[1] * sizes / math.sqrt(len(self.target.fitted.y))
        for share, restraint in _ROUNDINGS:
            # The error is linear only for small changes. Extra rows hold each change near the root of the room.
            held = np.vstack([slopes, restraint * math.sqrt(room * self.target.unit) * np.eye(len(values))])
            triangle, order = qr(held, mode="r", pivoting=True)
            short, allowance = values.copy(), share * room / math.sqrt(len(values))
            short[order] = _rounded_in_turn(values[order], triangle[: len(values)] / sizes[order], allowance)
            yield short


def _to_digits(values: np.ndarray, digits: int) -> np.ndarray:
    return np.array([float(f"{value:.{digits - 1}e}") for value in values])


def _rounded_in_turn(values: np.ndarray, triangle: np.ndarray, allowance: float) -> np.ndarray:
    """From the last to the first, each to the fewest digits that add at most `allowance` to the error."""
    short = values.copy()
    for k in reversed(range(len(values))):
        weight = triangle[k, k]
        aim = values[k] - (triangle[k, k + 1 :] @ (short - values)[k + 1 :] / weight if weight else 0.0)
        forms = (float(f"{aim:.{digits}e}") for digits in range(16))
        short[k] = next((form for form in forms if abs((form - aim) * weight) <= allowance), aim)
    return short


def _is_real(expr: sp.Expr) -> bool:
    return not expr.has(sp.zoo, sp.nan, sp.I, sp.re, sp.oo, -sp.oo)


def refitted(expr: sp.Expr, target: Target, hope: float = math.inf) -> tuple[sp.Expr, float]:
    """The formula with its best constants, and its error on the fitted rows."""
    refit = Refit(expr, target)
    values, error = refit.fit(refit.start, hope=hope)
    return (refit.formula(values) if len(values) else expr), error


def with_fewer_constants(expr: sp.Expr, target: Target) -> list[sp.Expr]:
    """From a formula that is within the limit, the ever simpler ones that still are, the simplest first."""
    forms = [expr]
    while (
        len((refit := Refit(forms[-1], target)).start)
        and (simpler := next(refit.simpler(refit.start), None)) is not None
    ):
        forms.append(simpler)
    return forms[::-1]


def rounding_error(expr: sp.Expr, target: Target) -> float:
    """About how much the error may change when the formula is computed in another order, as by a compiler."""
    refit = Refit(expr, target)
    return np.finfo(float).eps * target.tolerance.measure(np.abs(refit.residuals(refit.start)[1]) @ np.abs(refit.start))


def rounded(expr: sp.Expr, target: Target, limit: float, keep_exponents: bool = False) -> sp.Expr:
    refit = Refit(expr, target, keep_exponents)
    values = refit.rounded(refit.start, limit)
    exact = {
        parameter: sp.Rational(value)
        for parameter, value in zip(refit.parameters, values.tolist())
        if value in (0, 1, -1) or (parameter in refit.exponents and 2 * value % 1 == 0)
    }
    return refit.formula(values, exact) if len(values) else expr


def pruned(expr: sp.Expr, target: Target) -> sp.Expr:
    """The formula without the terms that matter least, at any depth."""
    few = target.fitted.take(slice(256))
    while True:
        sums = sorted(expr.atoms(sp.Add), key=sp.default_sort_key)
        cuts = filter(_is_real, (expr.xreplace({whole: whole - term}) for whole in sums for term in whole.args))
        likeliest = sorted(cuts, key=lambda cut: target.tolerance.measure(target.errors(cut, few)))[:2]
        refits = (refitted(cut, target, target.limit) for cut in likeliest)
        shorter = next((cut for cut, error in refits if error <= 0.95 * target.limit), None)
        if shorter is None or size(shorter) >= size(expr):
            return expr
        expr = shorter
