"""Standard errors of a formula's constants, and intervals for its predictions, by linearising it at the fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float, size
from ufosym.estimators.validation import check_errors
from ufosym.fitting.breakpoints import jump_parameters, jump_spread
from ufosym.fitting.centring import Centred
from ufosym.fitting.covariance import WELL_CONDITIONED, inverse_root
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Likelihood, Working
from ufosym.fitting.likelihoods.base import student_quantile
from ufosym.fitting.local import Fitting
from ufosym.fitting.parameters import named_constants
from ufosym.numerics.evaluation import CHUNK, run, run_with_jacobian
from ufosym.numerics.lowering import lower

HARMLESS_ROUNDING = 1e-9  # Of the predictions' range.
_NODES_PER_CHOICE = 6  # About one function or power, with its argument.


@dataclass(frozen=True)
class Uncertainty:
    """A formula over parameters, with what the fit knows about them and about the noise.

    The covariance is `spread @ spread.T`, save for the `undetermined` parameters. `likelihood` is the fitted noise,
    and `noise` says it in words. The fit had this many `rows`.

    `centred` is the same fit in better conditioned parameters, where it needed them. Intervals come from it, and so
    does `expr` if `form` `loses_digits` in doubles.
    """

    form: sp.Expr
    params: dict[str, float]
    spread: np.ndarray
    undetermined: np.ndarray
    degrees_of_freedom: float
    likelihood: Likelihood
    noise: str = ""
    rows: int = 0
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

    @property
    def full_expr(self) -> sp.Expr:
        """`expr` over the columns alone."""
        return self.expr

    @property
    def population_expr(self) -> sp.Expr:
        """`expr` for an average group."""
        return self.expr

    def with_form(self, part: sp.Expr) -> Self:
        """The same values in a part of the form."""
        return replace(self, form=part, centred=None)

    def predict(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> np.ndarray:
        return run(lower(self.expr, symbols), X)[:, 0]

    def outliers(self, data: Dataset) -> np.ndarray:
        """The places of the fitted rows that the likelihood has discounted."""
        if not self.likelihood.is_robust:
            return np.zeros(0, np.intp)
        with np.errstate(all="ignore"):
            return self.likelihood.outliers(data, self.predict(data.symbols, data.X))

    def refit_and_predict(self, data: Dataset, X: np.ndarray) -> np.ndarray:
        """The values at X once the constants have been refitted to other rows."""
        fitting = Fitting(self.form, list(self._values), data, self.likelihood)
        values = fitting.finish(np.array([self._values[symbol] for symbol in fitting.parameters]))
        return run(lower(self.form, data.symbols, dict(zip(fitting.parameters, values.tolist()))), X)[:, 0]

    def as_typed(self, change: Centred, typed: Fitting) -> "Uncertainty":
        """A fit of `change.form`, in the parameters of the formula that was typed."""
        by_name = {symbol.name: symbol for symbol in typed.parameters}
        centred = {by_name[name]: value for name, value in self.params.items()}
        values, jacobian = change.typed_values(centred), change.jacobian(centred)
        prediction = run(lower(self.form, typed.inputs, centred), typed.table.X)[:, 0]
        rounding = typed.predict(np.array([values[symbol] for symbol in typed.parameters])) - prediction
        return replace(
            self,
            form=typed.expr,
            params={symbol.name: value for symbol, value in values.items()},
            spread=jacobian @ self.spread,
            undetermined=(jacobian != 0) @ self.undetermined,
            centred=self,
            loses_digits=not np.abs(rounding).max() <= HARMLESS_ROUNDING * np.ptp(prediction),
        )

    def with_fixed(self, form: sp.Expr, fixed: dict[sp.Symbol, float]) -> "Uncertainty":
        """The same for a `form` with more parameters, which were held at known values."""
        if not fixed:
            return self
        params = self.params | {symbol.name: value for symbol, value in fixed.items()}
        order = sorted(range(len(params)), key=[natural_order(name) for name in params].__getitem__)
        return replace(
            self,
            form=form,
            params={name: params[name] for name in sorted(params, key=natural_order)},
            spread=np.vstack([self.spread, np.zeros((len(fixed), self.spread.shape[1]))])[order],
            undetermined=np.append(self.undetermined, np.zeros(len(fixed), bool))[order],
        )

    def quantile(self, level: float) -> float:
        """How many standard errors an interval reaches to each side."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise SettingError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        return student_quantile(level, self.degrees_of_freedom)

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

    def loadings(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> np.ndarray:
        """How each prediction moves with each of the independent variables that are the columns of `spread`."""
        return run_with_jacobian(lower(self.form, symbols, self._values), X)[1] @ self.spread

    def mixed(self, mixing: np.ndarray) -> Self:
        """With each of those variables a combination of new ones, which other formulas may share."""
        return replace(self, spread=self.spread @ mixing)

    def interval(
        self, symbols: tuple[sp.Symbol, ...], X: np.ndarray, level: float, noisy: bool, y_error: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) for the curve, or if `noisy` for a new measurement, whose error bar may be given."""
        (prediction, variance), quantile = self.curve(symbols, X), self.quantile(level)
        if quantile == math.inf:
            return prediction - math.inf, prediction + math.inf
        if noisy and y_error is None:
            return self.likelihood.interval(prediction, variance, level, self.degrees_of_freedom)
        reach = quantile * np.sqrt(variance + (0.0 if y_error is None else y_error**2))
        return self.likelihood.mean(prediction - reach), self.likelihood.mean(prediction + reach)


def _unit(fitting: Fitting, likelihood: Likelihood) -> float:
    """The standard deviation of the weighted residuals in a least-squares fit."""
    first = fitting.data.take(slice(1))
    return float(fitting.table.multiplier[0] / likelihood.precision(first, first.y)[0])


def _inverse_information(
    fitting: Fitting, values: np.ndarray, likelihood: Likelihood, held: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """S for which S S' is the covariance, with some parameters `held`, and which the data leave undetermined."""
    data, unit = fitting.data, 1.0
    if not likelihood.has_independent_rows:
        information = likelihood.information(data, *fitting.slopes(values))
    else:
        if likelihood.is_least_squares:  # The fit's own curvature will do, as the weights differ by one factor.
            unit = _unit(fitting, likelihood)
        else:
            fitting.pose(Working(fitting.table.target, likelihood.precision(data, fitting.predict(values))))
        if not held and (curvature := fitting.curvature(values)).conditioning > WELL_CONDITIONED:
            return unit * curvature.root, np.zeros(len(values), bool)
        information = fitting.triangle(values)[:, :-1]
    information[:, list(held)] = 0.0
    root, undetermined = inverse_root(np.nan_to_num(information))
    return unit * root, undetermined


def trusting_error_bars(likelihood: Likelihood, data: Dataset, constants: int) -> tuple[Likelihood, float]:
    """The fitted noise as standard errors and intervals use it, and the degrees of freedom of its size."""
    if (known := likelihood.with_known_size(data)) is not None:
        return known, math.inf
    return likelihood, likelihood.degrees_of_freedom(data, constants)


def _noise(fitting: Fitting, values: np.ndarray, constants: int) -> tuple[Likelihood, float]:
    data, likelihood = fitting.data, fitting.likelihood
    quick = likelihood.is_least_squares and likelihood.from_squares(
        data, fitting.curvature(values).squared_error, constants
    )
    return trusting_error_bars(quick or likelihood.fitted(data, fitting.predict(values), constants), data, constants)


def estimate_uncertainty(fitting: Fitting, values: np.ndarray, choices: int = 0) -> Uncertainty:
    """The uncertainty at fitted `values`, from the Fisher information under the fit's likelihood.

    `choices` are the degrees of freedom that went into choosing the form.
    """
    data, (likelihood, freedom) = fitting.data, _noise(fitting, values, len(values) + choices)
    spread, undetermined = _inverse_information(fitting, values, likelihood)
    if undetermined.any():  # Redundant parameters take no degree of freedom, but jumps, which have no slope, do.
        jumps = [k for k in jump_parameters(fitting) if undetermined[k]]
        constants = _inverse_information(fitting, values, likelihood, jumps)[0].shape[1] + len(jumps)
        likelihood, freedom = _noise(fitting, values, constants + choices)
        spread, undetermined = _inverse_information(fitting, values, likelihood, jumps)
        variance = float(np.median(fitting.table.multiplier / likelihood.precision(data, fitting.predict(values)))) ** 2
        for k in jumps:
            if (column := jump_spread(fitting, values, k, variance)) is not None:
                spread, undetermined[k] = np.column_stack([spread, column]), False
    order = sorted(range(len(values)), key=lambda k: natural_order(fitting.parameters[k].name))
    params = {fitting.parameters[k].name: float(values[k]) for k in order}
    undetermined = undetermined[order] | (freedom <= 0)
    return Uncertainty(
        fitting.expr, params, spread[order], undetermined, freedom, likelihood, likelihood.describe(data), len(data)
    )


def natural_order(name: str) -> tuple[str, int]:
    """Sorts b2 before b10."""
    stem = name.rstrip("0123456789")
    return stem, int(name[len(stem) :] or -1)


def unused_prefix(prefix: str, symbols: tuple[sp.Symbol, ...]) -> str:
    """A stem for numbered constants that no column's name has."""
    while any(symbol.name.startswith(prefix) and symbol.name[len(prefix) :].isdigit() for symbol in symbols):
        prefix += "_"
    return prefix


def uncertainty_of_constants(expr: sp.Expr, data: Dataset, likelihood: Likelihood, prefix: str = "c") -> Uncertainty:
    """The uncertainty of a formula that a search found, with its `named_constants` called c0, c1 and so on."""
    form, values = named_constants(expr, data, unused_prefix(prefix, data.symbols), likelihood)
    fitting = Fitting(form, list(values), data, likelihood)
    # A form that was chosen for its fit has shrunk the residuals, as further constants would have.
    choices = min(size(expr) // _NODES_PER_CHOICE, max(data.setting_count - len(values), 0) // 3)
    return estimate_uncertainty(fitting, np.array([values[symbol] for symbol in fitting.parameters]), choices)


def errors_by_output(y_error: Any, rows: int, outputs: int) -> list[np.ndarray | None]:
    """Error bars for each output, from one number, one for each row, or a table shaped like y."""
    if y_error is None:
        return [None] * outputs
    if np.shape(y_error) == (rows, outputs):
        return [check_errors(column, rows) for column in np.asarray(y_error).T]
    return [check_errors(y_error, rows)] * outputs
