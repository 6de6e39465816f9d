"""A formula with named parameters on a table: local fits under any loss, and the shape of the error around them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from ufosym.fitting.covariance import Curvature
from ufosym.fitting.linear import solve
from ufosym.fitting.losses import Target
from ufosym.numerics.evaluation import CHUNK, Fit, Fitter, fitting_table, run, run_with_jacobian
from ufosym.numerics.lowering import Program, lower

Bounds = Mapping[sp.Symbol, tuple[float, float]]
_FEW_ROWS = 4096  # Up to here, a whole Jacobian costs next to nothing.
_MOST_STEPS, _MOST_REWEIGHTINGS = 1000, 200
_OPEN = (-math.inf, math.inf)


def _with_outer_weights_exposed(expr: sp.Expr, parameters: set[sp.Symbol]) -> sp.Expr:
    """(a + b*x)/(1 + c*x) as a/(1 + c*x) + b*x/(1 + c*x), in which a and b are outer weights."""
    if expr.is_Add:
        terms = [_with_outer_weights_exposed(term, parameters) for term in expr.args]
        return expr if terms == list(expr.args) else sp.Add(*terms)
    factors = sp.Mul.make_args(expr)
    sums = [part for part in factors if part.is_Add and parameters & part.free_symbols]
    if len(sums) != 1 or parameters.intersection(factors):
        return expr
    rest = sp.Mul(*(part for part in factors if part is not sums[0]))
    return sp.Add(*(term * rest for term in sums[0].args))


@lru_cache(maxsize=128)
def _prepared(
    expr: sp.Expr, parameters: tuple[sp.Symbol, ...], unbounded: tuple[sp.Symbol, ...], symbols: tuple[sp.Symbol, ...]
) -> tuple[list[int], Program]:
    """The columns that a formula uses, and its program over them. Lowering takes longer than a small fit."""
    present = expr.free_symbols
    used = [k for k, symbol in enumerate(symbols) if symbol in present]
    form = _with_outer_weights_exposed(expr, set(unbounded))
    return used, lower(form, [symbols[k] for k in used], dict.fromkeys(parameters, 1.0), unbounded)


class Fitting:
    """Vectors of values follow `parameters`. `projected` solves the outer weights linearly, and `plain` does not."""

    def __init__(
        self,
        expr: sp.Expr,
        parameters: Sequence[sp.Symbol],
        symbols: Sequence[sp.Symbol],
        X: np.ndarray,
        target: Target,
        bounds: Bounds | None = None,
    ) -> None:
        bounds = bounds or {}
        unbounded = tuple(symbol for symbol in parameters if symbol not in bounds)
        used, program = _prepared(expr, tuple(parameters), unbounded, tuple(symbols))
        self.expr, self.target, self.inputs = expr, target, [symbols[k] for k in used]
        self.program, self.parameters = replace(program, code=program.code.copy()), program.parameters
        self.bounds = np.array([bounds.get(symbol, _OPEN) for symbol in self.parameters]).reshape(-1, 2).T
        self.X = X if len(used) == X.shape[1] else X[:, used]
        self.table = fitting_table(self.X, target.y, np.sqrt(target.first_weights()))
        self._last: tuple[bytes, Curvature, float] | None = None  # A fit's values, its curvature and its tolerance.

    @cached_property
    def projected(self) -> Fitter:
        return Fitter(self.program, self.bounds)

    @cached_property
    def plain(self) -> Fitter:
        return Fitter(replace(self.program, linear=0), self.bounds)

    def _loaded(self, values: np.ndarray) -> Program:
        self.projected.load(values)
        return self.program

    def predict(self, values: np.ndarray, table: np.ndarray | None = None) -> np.ndarray:
        """On all rows, or on a `table` that holds some of them."""
        return run(self._loaded(values), (self.table if table is None else table)[:-2].T)[:, 0]

    def reweight(self, weights: np.ndarray | float) -> None:
        """Set what multiplies each squared residual."""
        self.table[-1], self._last = np.sqrt(weights), None

    def curvature(self, values: np.ndarray) -> Curvature:
        """At these values, as if there were no bounds. Straight after a fit it costs nothing."""
        last = self._last[1] if self._last is not None and self._last[0] == values.tobytes() else None
        if last is not None and (last.conditioning or np.isfinite(last.gram).all()):
            return last
        fitter = Fitter(replace(self.program, linear=0))
        defined = math.isfinite(fitter.fit(self.table, values, steps=0).squared_error)
        curvature = Curvature(fitter.gram if defined else np.full((len(values) + 1,) * 2, np.nan))
        self._last = (values.tobytes(), curvature, math.inf)
        return curvature

    def triangle(self, values: np.ndarray) -> np.ndarray:
        """R, from the QR of the weighted Jacobian with the residual as its last column."""
        triangle = np.zeros((len(values) + 1,) * 2)
        for start in range(0, self.table.shape[1], CHUNK):
            part = self.table[:, start : start + CHUNK]
            prediction, slopes = run_with_jacobian(self._loaded(values), part[:-2].T)
            block = np.column_stack([slopes, part[-2] - prediction]) * part[-1][:, None]
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
        return triangle

    @property
    def rounding(self) -> float:
        """The squared error below which a fit is exact."""
        return 1e-24 * float(np.sum((self.table[-2] * self.table[-1]) ** 2))

    @property
    def full_precision(self) -> float:
        """The tolerance of a last fit. On a large table, it stops within a thousandth of a standard error."""
        return 1e-14 if self.table.shape[1] <= _FEW_ROWS else 1e-6 / self.table.shape[1]

    def descend(self, start: np.ndarray, tolerance: float, steps: int = _MOST_STEPS) -> Fit:
        """Least squares on all rows, with the present weights."""
        if self._last is not None and self._last[2] <= tolerance and self._last[0] == start.tobytes():
            return Fit(start, self._last[1].squared_error)
        # Solving the outer weights takes a pass of its own, which pays only while rows are few.
        fitter = self.projected if self.table.shape[1] <= _FEW_ROWS else self.plain
        fit = fitter.fit(self.table, start, steps, tolerance)
        self._last = (fit.values.tobytes(), Curvature(fitter.gram), tolerance) if fit.squared_error < math.inf else None
        return fit

    def finish(self, start: np.ndarray) -> np.ndarray:
        """The nearest minimum of the loss, to full precision. A start at which the formula is undefined comes back."""
        values, squared_error = self.descend(start, self.full_precision)
        if not math.isfinite(squared_error):
            return start
        if not self.target.is_least_squares:
            return self._reweighted(values)
        curvature = self.curvature(values)
        if self.table.shape[1] > _FEW_ROWS:
            return values if curvature.conditioning > 1e-11 else self._refined(values)
        for _ in range(2):  # The rounded error cannot show so small a gain, but the slopes can.
            if curvature.conditioning > 1e-7 and curvature.gain < 1e-12 * squared_error:
                values = (values + curvature.step).clip(*self.bounds)
                if (np.abs(curvature.step) < 1e-9 * np.abs(values)).all():
                    self._last = (values.tobytes(), curvature, 0.0)
                    return values
                curvature = self.curvature(values)
        return self._refined(values)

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
        size = np.linalg.norm(self.table[-2] * self.table[-1])
        trial, error, gain = values, np.inf, np.inf
        for _ in range(12):
            triangle = self.triangle(trial)
            # Terms that cancel round the prediction more than its own size does.
            blur = 4e-16 * max(size, np.linalg.norm(triangle[:, :-1] * trial))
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
