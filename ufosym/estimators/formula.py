"""`FormulaRegressor`: fits the parameters of a formula that the user types."""

import math
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.exceptions import ConvergenceWarning

from ufosym.core.errors import DataError, SettingError, suggestion
from ufosym.core.seeds import read_seed
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float, split_index
from ufosym.estimators.group_uncertainty import estimate_group_uncertainty
from ufosym.estimators.losses import LOSS, QUANTILE, read_loss
from ufosym.estimators.missing import MISSING, without_missing
from ufosym.estimators.uncertain_regressor import UncertainRegressor
from ufosym.estimators.uncertainty import Uncertainty, errors_by_output, estimate_uncertainty
from ufosym.estimators.validation import (
    SQUARED_DECADES,
    check_weights,
    holds_text_labels,
    instance_of,
    read_data,
    require_moderate,
    rows_that_count,
)
from ufosym.fitting.centring import Centred, centre
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.group_starts import find_group_constants
from ufosym.fitting.groups import GroupModel, Varying
from ufosym.fitting.local import Bounds, Fitting
from ufosym.fitting.multistart import find_constants
from ufosym.syntax import parse


def read_formula(
    formula: str | sp.Basic, symbols: tuple[sp.Symbol, ...], named: bool, holes: Collection[str] = ()
) -> tuple[sp.Expr, list[sp.Symbol]]:
    """A typed formula over the columns' symbols, and its other symbols, which are parameters.

    `named` says whether the columns came with names. If not, and there is only one, `x` is another name for it.
    """
    expr = parse(formula, symbols=symbols, functions=holes) if isinstance(formula, str) else formula
    if isinstance(expr, sp.Eq) and expr.lhs.is_Symbol and not expr.rhs.has(expr.lhs):
        expr = expr.rhs
    if not isinstance(expr, sp.Expr):
        raise SettingError(f"{formula} is neither a formula nor an equation with only the target on its left.")
    columns = {symbol.name: symbol for symbol in symbols}
    names = {symbol.name: symbol for symbol in expr.free_symbols}
    if not named and len(symbols) == 1 and symbols[0].name not in names:
        columns["x"] = symbols[0]
    parameters = [names[name] for name in sorted(names) if name not in columns]
    strays = [symbol.name for symbol in parameters if not named and re.fullmatch(r"x\d*", symbol.name)]
    no_column = (
        len(parameters) > 1 and len(parameters) == len(names) and not any(split_index(name)[1] for name in names)
    )
    if no_column or strays:
        fault = "uses no column" if no_column else f"uses {strays[0]}, which is not a column"
        known = ", ".join(symbol.name for symbol in symbols[:12]) + ", ..." * (len(symbols) > 12)
        hint = "" if named else " Pass a DataFrame to name them."
        raise SettingError(f"The formula {formula} {fault}. The columns are {known}.{hint}")
    return substitute(expr, {symbol: columns[name] for name, symbol in names.items() if name in columns}), parameters


@lru_cache(maxsize=128)
def _typed(
    formula: str | sp.Basic, symbols: tuple[sp.Symbol, ...], named: bool
) -> tuple[tuple[sp.Symbol, ...], sp.Expr, list[sp.Symbol]]:
    """`read_formula`, after the columns' symbols as the formula has them: `x`, or the caller's own."""
    typed = parse(formula, symbols=symbols) if isinstance(formula, str) else formula
    typed = substitute(typed, {part: sp.Symbol(str(part)) for part in typed.atoms(sp.Indexed)})
    own = {symbol.name: symbol for symbol in typed.free_symbols}
    if not named and len(symbols) == 1 and "x" in own:
        own.setdefault("x0", own["x"])
    symbols = tuple(own.get(symbol.name, symbol) for symbol in symbols)
    return symbols, *read_formula(typed, symbols, named)


@lru_cache(maxsize=128)
def typed_indices(formula: str | sp.Basic) -> frozenset[str]:
    """What stands in the square brackets of constants such as `V[Subject]`."""
    return frozenset(index.strip().strip("`") for index in re.findall(r"\w\s*\[([^\[\]]+)\]", str(formula)))


def _by_parameter(setting: str, given: Mapping[Any, Any] | None, parameters: list[sp.Symbol]) -> dict[sp.Symbol, Any]:
    """`V` is short for `V[Subject]`."""
    by_name = {split_index(symbol.name)[0]: symbol for symbol in parameters}
    by_name |= {symbol.name: symbol for symbol in parameters}
    for name in map(str, given or {}):
        if name not in by_name:
            hint = suggestion(name, by_name) or f" Its parameters are {list(map(str, parameters))}."
            raise SettingError(f"{setting} names {name!r}, which is not a parameter of the formula.{hint}")
    return {by_name[str(name)]: value for name, value in (given or {}).items()}


def _read_bounds(symbol: sp.Symbol, pair: Any) -> tuple[float, float]:
    if isinstance(pair, tuple | list) and len(pair) == 2:
        low, high = (limit if end is None else end for end, limit in zip(pair, (-math.inf, math.inf)))
        if isinstance(low, Real) and isinstance(high, Real) and float(low) <= float(high):
            return float(low), float(high)
    raise SettingError(f"The bounds of {symbol} must be (low, high), each a number or None, not {pair!r}.")


def _read_start(symbol: sp.Symbol, value: Any, bounds: tuple[float, float]) -> float:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise SettingError(f"The start of {symbol} must be a finite number, not {value!r}.")
    if not bounds[0] <= float(value) <= bounds[1]:
        raise SettingError(f"The start of {symbol}, {value}, lies outside its bounds {bounds}.")
    return float(value)


def read_start_and_bounds(
    start: Mapping[Any, Any] | None, bounds: Mapping[Any, Any] | None, parameters: list[sp.Symbol]
) -> tuple[dict[sp.Symbol, float], Bounds]:
    """The user's settings, checked, by parameter."""
    box = {key: _read_bounds(key, pair) for key, pair in _by_parameter("bounds", bounds, parameters).items()}
    values = _by_parameter("start", start, parameters).items()
    return {key: _read_start(key, value, box.get(key, (-math.inf, math.inf))) for key, value in values}, box


def _fit(fitting: Fitting, start: Mapping[sp.Symbol, float], seed: int) -> Uncertainty | None:
    values = find_constants(fitting, start, seed)
    return None if values is None else estimate_uncertainty(fitting, values)


def _centred_fit(typed: Fitting, start: Mapping[sp.Symbol, float], bounds: Bounds, seed: int) -> Uncertainty | None:
    """The fit in centred parameters. None if the formula needs none, or if that fit breaks a bound."""
    if not typed.inputs or (change := centre(typed.expr, typed.parameters, typed.inputs, typed.table.X)) is None:
        return None
    unchanged = {symbol: pair for symbol, pair in bounds.items() if symbol not in change.from_typed}
    fitting = Fitting(change.form, typed.parameters, typed.data, typed.likelihood, unchanged)
    if (found := _fit(fitting, change.start(start), seed)) is None:
        return None
    found = found.as_typed(change, typed)
    inside = all(low <= found.params.get(symbol.name, low) <= high for symbol, (low, high) in bounds.items())
    return found if inside else None


def _centred_groups(model: GroupModel, data: Dataset) -> Centred | None:
    """Centred constants, if they describe the same curves: none of them may pass its table on to another kind."""
    change = centre(model.form, model.parameters, data.symbols, data.X)
    if change is None or model.bounds.keys() & change.from_typed.keys():
        return None
    kinds = (
        (model.varying.get(symbol), model.varying.get(other))
        for symbol, formula in change.to_typed.items()
        for other in formula.free_symbols
    )
    return change if all(theirs in (ours, None) for ours, theirs in kinds) else None


def _require_rows(parameters: int, data: Dataset) -> None:
    if len(data) < parameters:
        raise DataError(f"The formula has {parameters} parameters, but there are only {len(data)} sample(s).")


def _why_undefined(fitting: Fitting, start: Mapping[sp.Symbol, float], rows: np.ndarray) -> str:
    prediction = fitting.predict(np.array([start.get(symbol, 1.0) for symbol in fitting.parameters]))
    return (
        f"{fitting.expr} has no finite value in row {rows[np.argmin(np.isfinite(prediction))]}, and no parameters "
        "were found that give it one in every row. Check the formula's domain, or give start or bounds."
    )


@dataclass(eq=False, repr=False)
class FormulaRegressor(UncertainRegressor):
    """Fit the parameters of a typed formula, with standard errors and intervals.

    Parameters
    ----------
    formula : str or sympy expression
        Names that are not columns are parameters, and numbers stay as they are. An array's columns are `x0`, `x1`
        and so on, or just `x` if there is one. `A[Subject]` has a value for each label of the column `Subject`.
    start : dict, optional
        Starting values by name, for some or all of the parameters. The rest are found from the data.
    bounds : dict, optional
        `(low, high)` by name, with None for an open end. Equal ends hold a parameter fixed.
    loss : str or sympy expression, default="squared"
        A name, or a formula in y and f, as for `UFORegressor`. "auto" learns the kind of noise from the residuals.
    quantile : float, optional
        Fit the curve that has this share of the rows below it, such as 0.9.
    missing : {"raise", "drop"}, default="raise"
        What to do with a row that has a missing value.
    random_state : int, RandomState or None, default=0
        Seed for the starts that it draws itself.

    Attributes
    ----------
    expr_ : sympy expression
        The formula with the fitted values in it, over `symbols_`.
    params_, stderr_ : dict
        Each parameter's value and standard error, by name.
    covariance_ : ndarray
        In the order of `params_`.
    group_params_ : DataFrame
        By label, the values and standard errors of the parameters that vary. `params_` has their population's.
    noise_, outliers_
        The noise in words, and the places of the rows that a robust loss has discounted.

    Examples
    --------
    >>> x = np.array([[1.0], [2.0], [3.0], [5.0], [7.0], [10.0]])
    >>> model = FormulaRegressor("b1*(1 - exp(-b2*x))").fit(x, [109, 149, 149, 191, 213, 224])
    >>> {name: f"{value:.4g} ± {model.stderr_[name]:.2g}" for name, value in model.params_.items()}
    {'b1': '213.8 ± 12', 'b2': '0.5472 ± 0.1'}
    """

    formula: str | sp.Basic
    _: KW_ONLY
    start: Mapping[Any, float] | None = None
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None
    loss: str | sp.Expr = "squared"
    quantile: float | None = None
    missing: str = "raise"
    random_state: Any = 0

    _rules = {
        "formula": instance_of(str, sp.Basic),
        "start": instance_of(Mapping).or_none(),
        "bounds": instance_of(Mapping).or_none(),
        "loss": LOSS,
        "quantile": QUANTILE,
        "missing": MISSING,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, y_error: Any = None) -> Self:
        """Fit the parameters. `sample_weight` is relative, and `y_error` holds standard deviations in y's units."""
        if self._predicts_missing():
            X, y, sample_weight, y_error = without_missing(X, y, sample_weight, y_error, self._mentioned(X))
        X, y = self._read_table(X, y)
        require_moderate(y[:, None], self.target_names_ or ["y"], SQUARED_DECADES)
        self.symbols_, expr, parameters = _typed(self.formula, self.symbols_, hasattr(self, "feature_names_in_"))
        weight, bars = check_weights(sample_weight, len(y)), errors_by_output(y_error, len(y), 1)[0]
        data = read_data(
            Dataset(X, y, self.symbols_, weight, bars, self._category_counts()), read_loss(self.loss, self.quantile)
        )
        start, bounds = read_start_and_bounds(self.start, self.bounds, parameters)
        with np.errstate(all="ignore"):
            if varying := self._varying(expr, parameters):
                found = self._fit_groups(GroupModel(expr, tuple(parameters), varying, bounds=bounds), data, start)
            else:
                found = self._fit_constants(expr, parameters, data, start, bounds)
        rows = np.arange(len(y))[rows_that_count(weight)]
        if found is None:
            raise DataError(_why_undefined(Fitting(expr, parameters, data), start, rows))
        self.uncertainty_, self.outliers_ = found, rows[found.outliers(data)]
        if doubt := self._doubt():
            warnings.warn(doubt, ConvergenceWarning, stacklevel=3)
        return self

    def _mentioned(self, X: Any) -> list[str]:
        return [name for name in map(str, getattr(X, "columns", ())) if name in str(self.formula)]

    def _group_columns(self) -> Collection[str]:
        return typed_indices(self.formula) if isinstance(self.formula, str | sp.Basic) else ()

    def _holds_labels(self, column: pd.Series) -> bool:
        """A column of text may be left in the table, if the formula does not compute with it."""
        is_unused = not re.search(rf"(?<![\w\[]){re.escape(str(column.name))}(?![\w\],])", str(self.formula))
        return super()._holds_labels(column) or (is_unused and holds_text_labels(column))

    def _varying(self, expr: sp.Expr, parameters: list[sp.Symbol]) -> dict[sp.Symbol, Varying]:
        """The parameters that are indexed by a column."""
        names, varying = [symbol.name for symbol in self.symbols_], {}
        for symbol, column in ((symbol, split_index(symbol.name)[1]) for symbol in parameters):
            if column and column not in names:
                raise SettingError(
                    f"The formula has {symbol}, but {column} is not a column.{suggestion(column, names)}"
                )
            if column:
                varying[symbol] = Varying(names.index(column))
        for symbol in (symbol for symbol in self.symbols_ if symbol.name in self._group_columns() and expr.has(symbol)):
            raise SettingError(f"{symbol} is both an index and a number in the formula. Give each use its own column.")
        return varying

    def _fit_constants(
        self, expr: sp.Expr, parameters: list[sp.Symbol], data: Dataset, start: dict[sp.Symbol, float], bounds: Bounds
    ) -> Uncertainty | None:
        fixed = {symbol: low for symbol, (low, high) in bounds.items() if low == high}
        free = [symbol for symbol in parameters if symbol not in fixed]
        _require_rows(len(free), data)
        form = substitute(expr, {symbol: as_float(value) for symbol, value in fixed.items()}) if fixed else expr
        fitting, seed = (
            Fitting(form, free, data, read_loss(self.loss, self.quantile), bounds),
            read_seed(self.random_state),
        )
        start = {symbol: start[symbol] for symbol in free if symbol in start}
        found = _centred_fit(fitting, start, bounds, seed) or _fit(fitting, start, seed)
        return found and found.with_fixed(expr, fixed)

    def _fit_groups(self, model: GroupModel, data: Dataset, start: dict[sp.Symbol, float]) -> Uncertainty | None:
        _require_rows(len(model.parameters) + 1, data)
        likelihood, seed = read_loss(self.loss, self.quantile), read_seed(self.random_state)
        change = _centred_groups(model, data)
        if change is None:
            fit = find_group_constants(model, data, likelihood, start, seed)
            return None if fit is None else estimate_group_uncertainty(fit, data)
        fit = find_group_constants(replace(model, form=change.form), data, likelihood, change.start(start), seed)
        found = None if fit is None else estimate_group_uncertainty(fit, data).uncentred(change, model.form, data)
        if found and found.form != model.form:
            message = f"{model.form} loses its digits on these rows. The constants are those of {found.form}."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return found

    @property
    def noise_(self) -> str:
        """The noise, in words."""
        return self._fitted_uncertainties()[0].noise

    @property
    def expr_(self) -> sp.Expr:  # type: ignore[override]
        return self._fitted_uncertainties()[0].expr

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "uncertainty_")

    def _doubt(self) -> str | None:
        """What is wrong with the fitted parameters, and why."""
        found = self.uncertainty_
        for name, value in found.params.items():
            if found.centred and (not math.isfinite(value) or (value == 0 and found.centred.params.get(name))):
                return (
                    f"{name} is outside the range of a double. expr_ is written around the data's middle, and is right."
                )
        names = np.array(list(found.params))[found.undetermined].tolist()
        if found.degrees_of_freedom <= 0 or not names:
            return None
        unused = [symbol.name for symbol in self.symbols_ if not found.form.has(symbol)]
        hints = [f" {name} is not a column.{hint}" for name in names if (hint := suggestion(name, unused))]
        cause = "it has no effect near its value" if len(names) == 1 else "other values fit as well"
        return f"The data do not determine {', '.join(names)}: {cause}.{''.join(hints)}"
