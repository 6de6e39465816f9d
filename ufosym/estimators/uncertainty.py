"""Standard errors of a formula's constants, and intervals for its predictions, by linearising it at the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import sympy as sp
from scipy.linalg import block_diag
from scipy.special import stdtrit

from ufosym.core.errors import SettingError
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import check_errors
from ufosym.fitting.breakpoints import jump_parameters, jump_spread
from ufosym.fitting.centring import Centred
from ufosym.fitting.covariance import inverse_root, redundant_columns
from ufosym.fitting.local import Fitting
from ufosym.fitting.losses import HUBER_BEND, Target, robust_deviation
from ufosym.numerics.evaluation import CHUNK, run, run_with_jacobian
from ufosym.numerics.lowering import lower

_HARMLESS_ROUNDING = 1e-9  # Of the predictions' range.


@dataclass(frozen=True)
class Uncertainty:
    """A formula over parameters, with what the fit knows about them and about the noise.

    The covariance is `spread @ spread.T`, save for the `undetermined` parameters. A new row's noise has the variance
    `variance * (|prediction|**power + floor**power)` if `power` is 1 or 2, and else `variance`.

    `centred` is the same fit in better conditioned parameters, where it needed them. Intervals come from it, and so
    does `expr` if `form` `loses_digits` in doubles.
    """

    form: sp.Expr
    params: dict[str, float]
    spread: np.ndarray
    undetermined: np.ndarray
    degrees_of_freedom: float
    variance: float
    power: int = 0
    floor: float = 0.0
    centred: "Uncertainty | None" = None
    loses_digits: bool = False

    @property
    def covariance(self) -> np.ndarray:
        covariance = self.spread @ self.spread.T
        covariance[self.undetermined] = covariance[:, self.undetermined] = np.inf
        return covariance

    @property
    def errors(self) -> dict[str, float]:
        lengths = np.hypot.reduce(self.spread, axis=1, initial=0.0)  # Their squares may not be doubles.
        return dict(zip(self.params, np.where(self.undetermined | np.isnan(lengths), np.inf, lengths).tolist()))

    @cached_property
    def _values(self) -> dict[sp.Symbol, float]:
        by_name = {symbol.name: symbol for symbol in self.form.free_symbols}
        return {by_name.get(name, sp.Symbol(name)): value for name, value in self.params.items()}

    @cached_property
    def expr(self) -> sp.Expr:
        """The form with the values in it. It is built on first use, as that takes longer than a small fit."""
        if self.centred is not None and self.loses_digits:
            return self.centred.expr
        return substitute(self.form, {symbol: as_float(value) for symbol, value in self._values.items()})

    def as_typed(self, change: Centred, typed: Fitting) -> "Uncertainty":
        """A fit of `change.form`, in the parameters of the formula that was typed."""
        by_name = {symbol.name: symbol for symbol in typed.parameters}
        centred = {by_name[name]: value for name, value in self.params.items()}
        values, jacobian = change.typed_values(centred), change.jacobian(centred)
        prediction = run(lower(self.form, typed.inputs, centred), typed.X)[:, 0]
        rounding = typed.predict(np.array([values[symbol] for symbol in typed.parameters])) - prediction
        return replace(
            self,
            form=typed.expr,
            params={symbol.name: value for symbol, value in values.items()},
            spread=jacobian @ self.spread,
            undetermined=(jacobian != 0) @ self.undetermined,
            centred=self,
            loses_digits=not np.abs(rounding).max() <= _HARMLESS_ROUNDING * np.ptp(prediction),
        )

    def with_fixed(self, form: sp.Expr, fixed: dict[sp.Symbol, float]) -> "Uncertainty":
        """The same for a `form` with more parameters, which were held at known values."""
        if not fixed:
            return self
        params = self.params | {symbol.name: value for symbol, value in fixed.items()}
        order = sorted(range(len(params)), key=[_natural(name) for name in params].__getitem__)
        return replace(
            self,
            form=form,
            params={name: params[name] for name in sorted(params, key=_natural)},
            spread=np.vstack([self.spread, np.zeros((len(fixed), self.spread.shape[1]))])[order],
            undetermined=np.append(self.undetermined, np.zeros(len(fixed), bool))[order],
        )

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches to each side."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise SettingError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        return float(stdtrit(self.degrees_of_freedom, (1 + level) / 2)) if self.degrees_of_freedom > 0 else math.inf

    def curve(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predictions, and the variance that the parameters give them."""
        if self.centred is not None:
            return self.centred.curve(symbols, X)
        program, variance = lower(self.form, symbols, self._values), np.empty(len(X))
        prediction = np.empty(len(X))
        for start in range(0, len(X), CHUNK):
            rows = slice(start, start + CHUNK)
            prediction[rows], slopes = run_with_jacobian(program, X[rows])
            variance[rows] = np.einsum("ij,ij->i", *[slopes @ self.spread] * 2)
        return prediction, variance

    def noise(self, prediction: np.ndarray) -> np.ndarray | float:
        return self.variance * (np.abs(prediction) ** self.power + self.floor**self.power if self.power else 1.0)


def _inverse_root(fitting: Fitting, values: np.ndarray, held: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
    """S for which S S' is the pseudo-inverse of J'J, and which parameters the data leave undetermined."""
    if not held and (curvature := fitting.curvature(values)).conditioning > 1e-9:
        return curvature.root, np.zeros(len(values), bool)
    triangle = np.nan_to_num(fitting.triangle(values)[:, :-1])
    triangle[:, list(held)] = 0.0
    return inverse_root(triangle)


def _robust_scales(loss: str, residuals: np.ndarray, parameters: int) -> tuple[float, float]:
    """The variance that stands for the noise's in the covariance, and the variance of rows that are not outliers."""
    rows = len(residuals)
    if loss == "absolute":
        # The fit passes through as many rows as it has parameters, and those say nothing about the noise.
        residuals = residuals[np.argsort(np.abs(residuals))[min(parameters, rows - 1) :]]
        reach = min(0.97 * len(residuals) ** (-1 / 3), 0.45)  # Hall and Sheather's bandwidth, at the median.
        low, high = np.quantile(residuals, [0.5 - reach, 0.5 + reach])
        return ((high - low) / (4 * reach)) ** 2, robust_deviation(residuals) ** 2
    deviation, correction = robust_deviation(residuals), rows / max(rows - parameters, 1)
    clipped = np.clip(residuals, -HUBER_BEND * deviation, HUBER_BEND * deviation)
    return correction * np.mean(clipped**2) / np.mean(clipped == residuals) ** 2, correction * deviation**2


def _precisions(target: Target, prediction: np.ndarray, noise_floor: float) -> tuple[np.ndarray | float, np.ndarray]:
    """The inverse of each row's variance, up to one factor: what its weight says, and the whole of it."""
    own = 1.0 if target.weight is None else target.weight ** (2 if target.loss == "absolute" else 1)
    if noise_floor < math.inf:
        return own, own / (prediction**2 + noise_floor**2 + 1e-300)
    return own, target.weights(prediction) if target.loss == "poisson" else np.broadcast_to(own, prediction.shape)


def estimate_uncertainty(
    fitting: Fitting, values: np.ndarray, known_noise: bool = False, noise_floor: float = math.inf
) -> Uncertainty:
    """The uncertainty at fitted `values`.

    With `known_noise` the weights are error bars, and else the noise's size comes from the residuals. A finite
    `noise_floor` s says that the noise's variance goes as prediction**2 + s**2.
    """
    target, robust = fitting.target, fitting.target.loss in ("absolute", "huber")
    own: np.ndarray | float = 1.0 if target.weight is None else target.weight
    if not target.is_least_squares or noise_floor < math.inf:
        prediction = fitting.predict(values)
        own, precisions = _precisions(target, prediction, noise_floor)
        fitting.reweight(precisions)
    root, undetermined = _inverse_root(fitting, values)
    if jumps := [k for k in jump_parameters(fitting) if undetermined[k]]:
        root, undetermined = _inverse_root(fitting, values, held=jumps)
    spare: float = len(target.y) - root.shape[1] - len(jumps)
    if robust:
        scale, variance = _robust_scales(target.loss, (target.y - prediction) * fitting.table[-1], root.shape[1])
    elif known_noise:
        scale, variance, spare = 1.0, 1.0, math.inf
    else:
        scale = variance = fitting.curvature(values).squared_error / max(spare, 1)
    spread = math.sqrt(scale) * root
    for k in jumps:
        if (column := jump_spread(fitting, values, k, scale)) is not None:
            spread, undetermined[k] = np.column_stack([spread, column]), False
    power = 2 if noise_floor < math.inf else {"relative": 2, "poisson": 1}.get(target.loss, 0)
    order = sorted(range(len(values)), key=lambda k: _natural(fitting.parameters[k].name))
    return Uncertainty(
        fitting.expr,
        {fitting.parameters[k].name: float(values[k]) for k in order},
        spread[order],
        undetermined[order] | (spare <= 0),
        spare,
        float(variance if isinstance(own, float) else variance * np.mean(1 / own)),
        power,
        noise_floor if noise_floor < math.inf else 0.0,
    )


def _natural(name: str) -> tuple[str, int]:
    """Sorts b2 before b10."""
    stem = name.rstrip("0123456789")
    return stem, int(name[len(stem) :] or -1)


def _free_constants(expr: sp.Expr, prefix: str) -> tuple[sp.Expr, dict[sp.Symbol, float], list[sp.Symbol]]:
    """The formula over parameters, their values, and those of them that stand for exact numbers."""
    values: dict[sp.Symbol, float] = {}
    exact: list[sp.Symbol] = []

    def parameter(number: sp.Expr) -> sp.Symbol:
        symbol = sp.Symbol(f"{prefix}{len(values)}")
        values[symbol] = float(number)
        exact.extend([] if number.has(sp.Float) else [symbol])
        return symbol

    def visit(node: sp.Basic, outer: bool = False) -> sp.Basic:
        if node.is_number:
            return parameter(node) if outer or node.has(sp.Float) else node
        if node.is_Add:
            return sp.Add(*(visit(term, outer or term.is_number) for term in node.args))
        if node.is_Mul or outer:
            factors = sp.Mul.make_args(node)
            weight = sp.Mul(*(factor for factor in factors if factor.is_number))
            weight = parameter(weight) if outer or weight not in (1, -1) else weight
            return sp.Mul(weight, *(visit(factor) for factor in factors if not factor.is_number))
        if isinstance(node, sp.Piecewise):
            return sp.Piecewise(*((visit(value), condition) for value, condition in node.args), evaluate=False)
        options = {"evaluate": False} if isinstance(node, sp.Max | sp.Min | sp.Abs) else {}  # They are slow to build.
        return node.func(*map(visit, node.args), **options) if node.args else node

    return visit(expr, outer=True), values, exact


def unused_prefix(prefix: str, symbols: tuple[sp.Symbol, ...]) -> str:
    """A stem for numbered constants that no column's name has."""
    while any(symbol.name.startswith(prefix) and symbol.name[len(prefix) :].isdigit() for symbol in symbols):
        prefix += "_"
    return prefix


def uncertainty_of_constants(
    expr: sp.Expr,
    symbols: tuple[sp.Symbol, ...],
    X: np.ndarray,
    target: Target,
    known_noise: bool = False,
    noise_floor: float = math.inf,
    prefix: str = "c",
) -> Uncertainty:
    """The uncertainty of a formula that a search found, with its constants named c0, c1 and so on.

    Weights and offsets count even where they were rounded to exact numbers, unless another constant does their work.
    """
    prefix = unused_prefix(prefix, symbols)
    form, values, exact = _free_constants(expr, prefix)
    fitting = Fitting(form, list(values), symbols, X, target)
    found = fitting.parameters
    order = sorted(range(len(found)), key=lambda k: (found[k] in exact, _natural(found[k].name)))
    curvature = fitting.curvature(np.array([values[symbol] for symbol in found]))
    needless = [] if curvature.conditioning > 1e-9 else [found[k] for k in redundant_columns(curvature.gram, order)]
    if held := {symbol: _exactly(values[symbol]) for symbol in needless if symbol in exact}:
        names = [symbol for symbol in values if symbol not in held]
        renamed = {symbol: sp.Symbol(f"{prefix}{k}") for k, symbol in enumerate(names)}
        values = {renamed[symbol]: values[symbol] for symbol in names}
        fitting = Fitting(form.xreplace(held | renamed), list(values), symbols, X, target)
    at_fit = np.array([values[symbol] for symbol in fitting.parameters])
    return estimate_uncertainty(fitting, at_fit, known_noise, noise_floor)


def _exactly(value: float) -> sp.Expr:
    return sp.Integer(int(value)) if value.is_integer() else sp.Float(value, 17)


class UncertainRegressor(SymbolicRegressor):
    """A regressor that knows how sure its constants and its predictions are."""

    uncertainty_: Uncertainty

    def _uncertainties(self) -> list[Uncertainty]:
        """One for each output of `expr_`."""
        return [self.uncertainty_]

    def _fitted_uncertainties(self) -> list[Uncertainty]:
        self._require_fit()
        return self._uncertainties()

    @property
    def form_(self) -> sp.Expr | tuple[sp.Expr, ...]:
        """`expr_` with a name in place of each constant."""
        forms = tuple(part.form for part in self._fitted_uncertainties())
        return forms if len(forms) > 1 else forms[0]

    @property
    def params_(self) -> dict[str, float]:
        """The value of each constant of `form_`."""
        return {name: value for part in self._fitted_uncertainties() for name, value in part.params.items()}

    @property
    def covariance_(self) -> np.ndarray:
        """The covariance of the constants, in the order of `params_`."""
        parts = [part.covariance for part in self._fitted_uncertainties()]
        return parts[0] if len(parts) == 1 else block_diag(*parts)

    @property
    def stderr_(self) -> dict[str, float]:
        """The standard error of each constant; infinite if the data do not determine it."""
        return {name: error for part in self._fitted_uncertainties() for name, error in part.errors.items()}

    def params_interval(self, level: float = 0.95) -> dict[str, tuple[float, float]]:
        """The confidence interval (low, high) of each constant."""
        errors = self.stderr_
        return {
            name: (value - part.quantile(level) * errors[name], value + part.quantile(level) * errors[name])
            for part in self._uncertainties()
            for name, value in part.params.items()
        }

    def confidence_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) for the curve itself, at each row."""
        return self._interval(X, level, False, None)

    def prediction_interval(self, X: Any, level: float = 0.95, y_error: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) for a new measurement at each row. Its error bar is `y_error`, or else typical of the fit's."""
        return self._interval(X, level, True, y_error)

    def _interval(self, X: Any, level: float, noisy: bool, y_error: Any) -> tuple[np.ndarray, np.ndarray]:
        inputs, ends = self._read_inputs(X, reset=False), []
        parts = self._uncertainties()
        for part, errors in zip(parts, errors_by_output(y_error, len(inputs), len(parts))):
            prediction, variance = part.curve(self.symbols_, inputs)
            if noisy:
                variance += part.noise(prediction) if errors is None else errors**2
            reach = part.quantile(level) * np.sqrt(variance) if part.quantile(level) < math.inf else math.inf
            ends.append((prediction - reach, prediction + reach))
        low, high = np.stack(ends, axis=-1)
        return (low, high) if len(parts) > 1 else (low[:, 0], high[:, 0])


def errors_by_output(y_error: Any, rows: int, outputs: int) -> list[np.ndarray | None]:
    """Error bars for each output, from one number, one for each row, or a table shaped like y."""
    if y_error is None:
        return [None] * outputs
    if np.shape(y_error) == (rows, outputs):
        return [check_errors(column, rows) for column in np.asarray(y_error).T]
    return [check_errors(y_error, rows)] * outputs
