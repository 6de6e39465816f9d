"""A formula with named parameters on a dataset: local fits under any likelihood, and the curvature around them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined
from ufosym.fitting.covariance import Curvature
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES, Likelihood, Working, reweighted
from ufosym.fitting.linear import solve
from ufosym.fitting.minimax import equal_ripple
from ufosym.fitting.table import Table
from ufosym.numerics.evaluation import CHUNK, Fit, Fitter, fitting_table, run, run_with_jacobian
from ufosym.numerics.lowering import Program, lower

Bounds = Mapping[sp.Symbol, tuple[float, float]]
_FEW_ROWS = 4096  # Up to here, a whole Jacobian costs next to nothing.
_MOST_STEPS, _STEPS_A_REWEIGHTING, _MOST_REFINEMENTS = 1000, 10, 12
_RIPPLE_PRECISION, _MOST_LEVELLINGS = 1e-8, 30
_OPEN = (-math.inf, math.inf)


def _with_outer_weights_exposed(expr: sp.Expr, parameters: set[sp.Symbol]) -> sp.Expr:
    """(a + b*x)/(1 + c*x) as a/(1 + c*x) + b*x/(1 + c*x), in which a and b are outer weights."""
    if expr.is_Add:
        terms = [_with_outer_weights_exposed(term, parameters) for term in expr.args]
        return expr if terms == list(expr.args) else joined(sp.Add, terms)
    factors = sp.Mul.make_args(expr)
    sums = [part for part in factors if part.is_Add and parameters & part.free_symbols]
    if len(sums) != 1 or parameters.intersection(factors):
        return expr
    rest = [part for part in factors if part is not sums[0]]
    return joined(sp.Add, [joined(sp.Mul, [term, *rest]) for term in sums[0].args])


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
    """Vectors of values follow `parameters`. `projected` solves the outer weights linearly, and `plain` does not.

    `table` holds the likelihood's present working problem, over the `inputs` that the formula uses. `finish` leaves
    the noise that it has estimated in `likelihood`.
    """

    def __init__(
        self,
        expr: sp.Expr,
        parameters: Sequence[sp.Symbol],
        data: Dataset,
        likelihood: Likelihood = LOSSES["squared"],
        bounds: Bounds | None = None,
    ) -> None:
        bounds = bounds or {}
        unbounded = tuple(symbol for symbol in parameters if symbol not in bounds)
        used, program = _prepared(expr, tuple(parameters), unbounded, data.symbols)
        self.expr, self.data, self.likelihood, self.inputs = expr, data, likelihood, [data.symbols[k] for k in used]
        self.program, self.parameters = replace(program, code=program.code.copy()), program.parameters
        self.bounds = np.array([bounds.get(symbol, _OPEN) for symbol in self.parameters]).reshape(-1, 2).T
        columns = data.X if len(used) == data.X.shape[1] else data.X[:, used]
        self.table = Table(fitting_table(columns, *likelihood.working(data)))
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

    def predict(self, values: np.ndarray, table: Table | None = None) -> np.ndarray:
        """On all rows, or on a `table` that holds some of them."""
        return run(self._loaded(values), (self.table if table is None else table).X)[:, 0]

    def slopes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and their Jacobian."""
        return run_with_jacobian(self._loaded(values), self.table.X)

    def error(self, values: np.ndarray) -> float:
        """In the loss's own terms."""
        return self.likelihood.error(self.data, self.predict(values))

    def pose(self, working: Working) -> None:
        """Set the least-squares problem that `descend` solves."""
        self.table.target[:], self.table.multiplier[:] = working
        self._last = None

    def curvature(self, values: np.ndarray) -> Curvature:
        """At these values, as if there were no bounds. Straight after a fit it costs nothing."""
        last = self._last[1] if self._last is not None and self._last[0] == values.tobytes() else None
        if last is not None and (last.conditioning or np.isfinite(last.gram).all()):
            return last
        fitter = Fitter(replace(self.program, linear=0))
        defined = math.isfinite(fitter.fit(self.table.array, values, steps=0).squared_error)
        curvature = Curvature(fitter.gram if defined else np.full((len(values) + 1,) * 2, np.nan))
        self._last = (values.tobytes(), curvature, math.inf)
        return curvature

    def triangle(self, values: np.ndarray) -> np.ndarray:
        """R, from the QR of the weighted Jacobian with the residual as its last column."""
        triangle = np.zeros((len(values) + 1,) * 2)
        for start in range(0, self.table.rows, CHUNK):
            part = self.table.take(slice(start, start + CHUNK))
            prediction, slopes = run_with_jacobian(self._loaded(values), part.X)
            block = np.column_stack([slopes, part.target - prediction]) * part.multiplier[:, None]
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
        return triangle

    @property
    def full_precision(self) -> float:
        """The tolerance of a last fit. On a large table, it stops within a thousandth of a standard error."""
        return 1e-14 if self.table.rows <= _FEW_ROWS else 1e-6 / self.table.rows

    def descend(self, start: np.ndarray, tolerance: float, steps: int = _MOST_STEPS) -> Fit:
        """Least squares on all rows of the present working problem."""
        if self._last is not None and self._last[2] <= tolerance and self._last[0] == start.tobytes():
            return Fit(start, self._last[1].squared_error)
        # Solving the outer weights takes a pass of its own, which pays only while rows are few.
        fitter = self.projected if self.table.rows <= _FEW_ROWS else self.plain
        fit = fitter.fit(self.table.array, start, steps, tolerance)
        self._last = (fit.values.tobytes(), Curvature(fitter.gram), tolerance) if fit.squared_error < math.inf else None
        return fit

    def finish(self, start: np.ndarray) -> np.ndarray:
        """The nearest minimum of the loss, to full precision. A start at which the formula is undefined comes back."""
        values, squared_error = self.descend(start, self.full_precision)
        if not math.isfinite(squared_error):
            return start
        if self.likelihood.is_minimax:
            return self.level(values)
        if not self.likelihood.is_least_squares:
            return self.reweight(values)
        curvature = self.curvature(values)
        if self.table.rows > _FEW_ROWS:
            return values if curvature.conditioning > 1e-11 else self._refined(values)
        for _ in range(2):  # The rounded error cannot show so small a gain, but the slopes can.
            if curvature.conditioning > 1e-7 and curvature.gain < 1e-12 * squared_error:
                values = (values + curvature.step).clip(*self.bounds)
                if (np.abs(curvature.step) < 1e-9 * np.abs(values)).all():
                    self._last = (values.tobytes(), curvature, 0.0)
                    return values
                curvature = self.curvature(values)
        return self._refined(values)

    def level(self, values: np.ndarray) -> np.ndarray:
        """The nearest values at which the worst residual is least."""

        def residuals(trial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            prediction, slopes = self.slopes(trial.clip(*self.bounds))
            is_free = (self.bounds[0] < trial) & (trial < self.bounds[1])
            multiplier = self.table.multiplier
            return (prediction - self.table.target) * multiplier, np.nan_to_num(slopes) * is_free * multiplier[:, None]

        values = equal_ripple(residuals, values, _RIPPLE_PRECISION, _MOST_LEVELLINGS)[0].clip(*self.bounds)
        self.likelihood = self.likelihood.fitted(self.data, self.predict(values), len(values))
        return values

    def reweight(self, values: np.ndarray) -> np.ndarray:
        """The minimum that IRLS reaches from these values."""

        def refit(working: Working) -> np.ndarray:
            nonlocal values
            self.pose(working)
            values = self.descend(values, 1e-12, _STEPS_A_REWEIGHTING).values
            return self.predict(values)

        self.likelihood, _ = reweighted(self.likelihood, self.data, self.predict(values), refit, len(values))
        return values

    def _refined(self, values: np.ndarray) -> np.ndarray:
        """Gauss-Newton steps by QR. They gain the digits that the normal equations and the rounded error hide."""
        free = (self.bounds[0] < values) & (values < self.bounds[1])
        size = np.linalg.norm(self.table.target * self.table.multiplier)
        trial, error, gain = values, np.inf, np.inf
        for _ in range(_MOST_REFINEMENTS):
            triangle = self.triangle(trial)
            # Terms that cancel round the prediction more than its own size does.
            rounding = 4e-16 * max(size, np.linalg.norm(triangle[:, :-1] * trial))
            if not np.linalg.norm(triangle[:, -1]) <= error + rounding or not np.isfinite(triangle).all():
                break
            values, error, slopes = trial, float(np.linalg.norm(triangle[:, -1])), triangle[:, :-1][:, free]
            step = solve(slopes, triangle[:, -1])
            last, gain = gain, float(np.linalg.norm(slopes @ step))
            if not 1e-11 * error < gain < last:
                break
            trial = values.copy()
            trial[free] = np.clip(values[free] + step, *self.bounds[:, free])
        return values
