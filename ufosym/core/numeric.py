"""Values, Jacobians and least-squares fits of lowered formulas, on the cached kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from ufosym.core.losses import Target
from ufosym.core.lowering import Formula, Program, lower
from ufosym.core.subsets import solve
from ufosym.kernels.evaluation import TILE, run_program, workspace
from ufosym.kernels.least_squares import GRAM, LOWER, UPPER, VECTORS, algebra_space, fit_program

_CHUNK = 8192  # Rows transposed at a time, so that a large table is never copied whole.
_FEW_ROWS = 4096  # Up to here, a whole Jacobian costs next to nothing.
_MOST_STEPS, _MOST_REWEIGHTINGS = 1000, 200

Bounds = Mapping[sp.Symbol, tuple[float, float]]


def _workspace(program: Program) -> np.ndarray:
    """Long programs get short tiles, to stay in cache."""
    registers = len(program.code)
    return workspace(registers, TILE if registers < 256 else 32)


def _run(program: Program, X: np.ndarray, parameters: int) -> tuple[np.ndarray, np.ndarray]:
    values, slopes = np.empty((len(X), len(program.outputs))), np.empty((len(X), parameters))
    work = _workspace(program)
    for start in range(0, len(X), _CHUNK):
        rows = slice(start, start + _CHUNK)
        inputs = np.array(X[rows].T, dtype=np.float64, order="C")
        out, jacobian = np.empty((len(program.outputs), inputs.shape[1])), np.empty((parameters, inputs.shape[1]))
        run_program(program.code, program.outputs, inputs, work, out, jacobian)
        values[rows], slopes[rows] = out.T, jacobian.T
    return values, slopes


def run(program: Program, X: np.ndarray) -> np.ndarray:
    """The outputs, shape (rows, outputs), for X of shape (rows, inputs)."""
    return _run(program, X, 0)[0]


def run_with_jacobian(program: Program, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last output, shape (rows,), and its slopes by the parameters, shape (rows, parameters)."""
    values, slopes = _run(program, X, len(program.parameters))
    return values[:, -1], slopes


def evaluate(formula: Formula, inputs: Sequence[sp.Symbol], X: np.ndarray) -> np.ndarray:
    """Values in real arithmetic: shape (rows,) for one expression, else (rows, outputs).

    >>> x = sp.Symbol("x")
    >>> evaluate(sp.sqrt(x), [x], np.array([[4.0], [-4.0]]))
    array([ 2., nan])
    """
    values = run(lower(formula, inputs), X)
    return values[:, 0] if isinstance(formula, sp.Basic) else values


def fitting_table(X: np.ndarray, y: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """The kernels' layout: a row for each input, then y, then what multiplies each residual."""
    table = np.empty((X.shape[1] + 2, len(y)))
    table[:-2], table[-2], table[-1] = X.T, y, weight
    return table


@dataclass(frozen=True)
class Fit:
    """Parameter values in the program's order, and the weighted sum of squared residuals (inf if undefined)."""

    values: np.ndarray
    squared_error: float


class Fitter:
    """Fits one program again and again, from any start. `bounds` has shape (2, parameters)."""

    def __init__(self, program: Program, bounds: np.ndarray | None = None) -> None:
        self.program = program
        self._rows = program.parameter_rows
        self._work = _workspace(program)
        self._algebra = algebra_space(len(self._rows))
        if bounds is not None:
            self._algebra[VECTORS, [LOWER, UPPER], : len(self._rows)] = bounds

    def fit(
        self, table: np.ndarray, start: np.ndarray | None = None, steps: int = 100, tolerance: float = 1e-14
    ) -> Fit:
        """Levenberg-Marquardt on a `fitting_table`. The program keeps the fitted values."""
        code, size = self.program.code, len(self._rows)
        if start is not None:
            code["number"][self._rows] = start
        error, _ = fit_program(
            code, size, self.program.linear, table, table.shape[1], steps, tolerance, 0.0, self._work, self._algebra
        )
        return Fit(code["number"][self._rows], error)

    @property
    def gram(self) -> np.ndarray:
        """After a fit, the products of the weighted Jacobian's columns and, last, the residual.

        A parameter that presses against its bound has an infinite diagonal entry.
        """
        size = len(self._rows) + 1
        upper = self._algebra[GRAM, :size, :size]
        return np.where(np.tri(size, dtype=bool), upper.T, upper)


def conditioning(gram: np.ndarray) -> float:
    """The least eigenvalue of J'J once its columns have length 1: near 0 if some parameters are redundant."""
    norms = np.sqrt(np.diag(gram))
    if not (np.isfinite(gram).all() and norms.all()):
        return 0.0
    return float(np.linalg.eigvalsh(gram / norms / norms[:, None]).min(initial=1.0))


def _with_outer_weights_exposed(expr: sp.Expr, parameters: set[sp.Symbol]) -> sp.Expr:
    """(a + b*x)/(1 + c*x) as a/(1 + c*x) + b*x/(1 + c*x), in which a and b are outer weights."""
    if expr.is_Add:
        return sp.Add(*(_with_outer_weights_exposed(term, parameters) for term in expr.args))
    factors = sp.Mul.make_args(expr)
    sums = [part for part in factors if part.is_Add and parameters & part.free_symbols]
    if len(sums) != 1 or parameters.intersection(factors):
        return expr
    rest = sp.Mul(*(part for part in factors if part is not sums[0]))
    return sp.Add(*(term * rest for term in sums[0].args))


class Fitting:
    """A formula with named parameters on a table: local fits under any loss.

    Vectors of values follow `parameters`. `projected` solves the outer weights linearly, and `plain` does not.
    """

    def __init__(
        self,
        expr: sp.Expr,
        parameters: Sequence[sp.Symbol],
        symbols: Sequence[sp.Symbol],
        X: np.ndarray,
        target: Target,
        bounds: Bounds | None = None,
    ) -> None:
        bounds, present = bounds or {}, expr.free_symbols
        used = [k for k, symbol in enumerate(symbols) if symbol in present]
        self.expr, self.target, self.inputs = expr, target, [symbols[k] for k in used]
        unbounded = [symbol for symbol in parameters if symbol not in bounds]
        form = _with_outer_weights_exposed(expr, set(unbounded))
        self.program = lower(form, self.inputs, dict.fromkeys(parameters, 1.0), unbounded)
        self.parameters = self.program.parameters
        self.bounds = np.reshape([bounds.get(symbol, (-np.inf, np.inf)) for symbol in self.parameters], (-1, 2)).T
        self.projected = Fitter(self.program, self.bounds)
        self.plain = Fitter(replace(self.program, linear=0), self.bounds)
        columns = X if len(used) == X.shape[1] else X[:, used]
        self.table = fitting_table(columns, target.y, np.sqrt(target.first_weights()))
        self._last: tuple[np.ndarray, np.ndarray, float] | None = None  # A fit's values, Gram matrix and tolerance.

    def _loaded(self, values: np.ndarray) -> Program:
        self.program.code["number"][self.program.parameter_rows] = values
        return self.program

    def predict(self, values: np.ndarray) -> np.ndarray:
        return run(self._loaded(values), self.table[:-2].T)[:, 0]

    def reweight(self, weights: np.ndarray | float) -> None:
        """Set what multiplies each squared residual."""
        self.table[-1], self._last = np.sqrt(weights), None

    def gram(self, values: np.ndarray) -> np.ndarray:
        """`Fitter.gram` at these values. Straight after a fit it costs nothing."""
        if self._last is not None and np.array_equal(self._last[0], values) and np.isfinite(self._last[1]).all():
            return self._last[1]
        fitter = Fitter(self.plain.program)
        defined = np.isfinite(fitter.fit(self.table, values, steps=0).squared_error)
        return fitter.gram if defined else np.full((len(values) + 1,) * 2, np.nan)

    def triangle(self, values: np.ndarray) -> np.ndarray:
        """R, from the QR of the weighted Jacobian with the residual as its last column."""
        triangle = np.zeros((len(values) + 1,) * 2)
        for start in range(0, self.table.shape[1], _CHUNK):
            part = self.table[:, start : start + _CHUNK]
            prediction, slopes = run_with_jacobian(self._loaded(values), part[:-2].T)
            block = np.column_stack([slopes, part[-2] - prediction]) * part[-1][:, None]
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
        return triangle

    def descend(self, start: np.ndarray, tolerance: float = 1e-14, steps: int = _MOST_STEPS) -> Fit:
        """Least squares on all rows, with the present weights."""
        # Solving the outer weights takes a pass of its own, which pays only while rows are few.
        if self._last is not None and self._last[2] <= tolerance and np.array_equal(self._last[0], start):
            return Fit(start, self._last[1][-1, -1])
        fitter = self.projected if self.table.shape[1] <= _FEW_ROWS else self.plain
        fit = fitter.fit(self.table, start, steps, tolerance)
        self._last = (fit.values, fitter.gram, tolerance) if np.isfinite(fit.squared_error) else None
        return fit

    def finish(self, start: np.ndarray) -> np.ndarray:
        """The nearest minimum of the loss, to full precision. A start at which the formula is undefined comes back."""
        # On a large table, this stops within a thousandth of a standard error.
        few = self.table.shape[1] <= _FEW_ROWS
        fit = self.descend(start, 1e-14 if few else 1e-6 / self.table.shape[1])
        if not np.isfinite(fit.squared_error):
            return start
        if not self.target.is_least_squares:
            return self._reweighted(fit.values)
        if few or conditioning(self.gram(fit.values)[:-1, :-1]) < 1e-11:
            return self._refined(fit.values)
        return fit.values

    def _reweighted(self, values: np.ndarray) -> np.ndarray:
        prediction = self.predict(values)
        for _ in range(_MOST_REWEIGHTINGS):
            self.reweight(self.target.weights(prediction))
            fit, before = self.descend(values, 1e-12, steps=10), prediction
            values, prediction = fit.values, self.predict(fit.values)
            moved = float(np.sum(((prediction - before) * self.table[-1]) ** 2))
            if not moved > 1e-9 * fit.squared_error / min(len(prediction), 1000):
                break
        return values

    def _refined(self, values: np.ndarray) -> np.ndarray:
        """Gauss-Newton steps by QR. They gain the digits that the normal equations and the rounded error hide."""
        free = (self.bounds[0] < values) & (values < self.bounds[1])
        blur = 4e-16 * np.linalg.norm(self.table[-2] * self.table[-1])
        trial, error, gain = values, np.inf, np.inf
        for _ in range(12):
            triangle = self.triangle(trial)
            if not np.linalg.norm(triangle[:, -1]) <= error + blur or not np.isfinite(triangle).all():
                break
            values, error, slopes = trial, float(np.linalg.norm(triangle[:, -1])), triangle[:, :-1][:, free]
            step = solve(slopes, triangle[:, -1])
            last, gain = gain, float(np.linalg.norm(slopes @ step))
            if not 1e-11 * error < gain < last:
                break
            trial = values.copy()
            trial[free] = np.clip(values[free] + step, *self.bounds[:, free])
        return values
