"""The bases of models that give standard errors, intervals and a summary."""

from typing import Any

import numpy as np
import pandas as pd
import sympy as sp
from scipy.linalg import block_diag
from sklearn.utils import Tags

from ufosym.core.display import latex, latex_words
from ufosym.core.trees import as_float
from ufosym.estimators.base import SymbolicEstimator, SymbolicRegressor
from ufosym.estimators.group_uncertainty import LevelTable, group_table, tables_of
from ufosym.estimators.missing import without_missing
from ufosym.estimators.ranges import Box, used_columns
from ufosym.estimators.summary import Summary, summarise
from ufosym.estimators.uncertainty import Uncertainty, errors_by_output

_MOST_TYPESET_LABELS = 12


class UncertainModel(SymbolicEstimator):
    """A model that knows how sure its constants and its predictions are."""

    uncertainty_: Uncertainty

    def _uncertainties(self) -> list[Uncertainty]:
        """One for each output of `expr_`."""
        return [self.uncertainty_]

    def _fitted_uncertainties(self) -> list[Uncertainty]:
        self._require_fit()
        return self._uncertainties()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._predicts_missing()
        return tags

    def _tables(self) -> dict[str, LevelTable]:
        return tables_of(self._fitted_uncertainties())

    def _outputs(self, X: Any) -> np.ndarray:
        if not self._tables():
            return super()._outputs(X)
        inputs = self._read_inputs(X, reset=False)
        return np.column_stack([part.predict(self.symbols_, inputs) for part in self._uncertainties()])

    def summary(self) -> Summary:
        """The formula, its constants and their errors, the noise, what each term adds, rivals, and the fitted range."""
        return summarise(self, self._fitted_uncertainties())

    def printed_digits(self) -> dict[float, int]:
        parts = self._fitted_uncertainties()
        formula = tuple(part.population_expr for part in parts) if self._tables() else self.expr_
        return Box.of(self).digits(formula, [part.likelihood.deviation for part in parts])

    def _typeset_tables(self, digits: int | None) -> str:
        """Each varying constant's values by label, if they are few."""
        text, counts = "", self.printed_digits() if self._tables() else {}
        for name, table in self._tables().items():
            count, labels = digits or counts.get(abs(table.values[-1]), 4), dict[float, list[str]]()
            for label, value in zip(self.categories_[table.column.name], table.values):
                labels.setdefault(value, []).append(str(label))
            if len(table.values) - 1 <= _MOST_TYPESET_LABELS:
                rows = (f"{latex(as_float(v), count)} & {latex_words(', '.join(same))}" for v, same in labels.items())
                symbol, cases = latex(sp.Symbol(name), categories=self.categories_), r" \\ ".join(rows)
                text += rf", \quad {symbol} = \begin{{cases}} {cases} \end{{cases}}"
        return text

    def export_notes(self) -> list[str]:
        groups = dict.fromkeys(table.column.name for table in self._tables().values())
        return [
            *super().export_notes(),
            *(f"Any other code of {name} gets the population's values." for name in groups),
        ]

    @property
    def full_expr_(self) -> Any:
        if not self._tables():
            return self.expr_
        exprs = tuple(part.full_expr for part in self._uncertainties())
        return exprs if len(exprs) > 1 else exprs[0]

    @property
    def group_params_(self) -> pd.DataFrame:
        """By label, the value and the standard error of each constant that varies, such as `V` and `V_stderr`."""
        return group_table(self._tables(), self.categories_)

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


class UncertainRegressor(UncertainModel, SymbolicRegressor):
    """A regressor with intervals for its curve and for new measurements."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². With `missing="drop"`, of the complete rows."""
        if self._predicts_missing():
            X, y, sample_weight, _ = without_missing(X, y, sample_weight, None, used_columns(self.expr_, self.symbols_))
        return super().score(X, y, sample_weight)

    def confidence_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) for the curve itself, at each row."""
        return self._interval(X, level, False, None)

    def prediction_interval(self, X: Any, level: float = 0.95, y_error: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) for a new measurement at each row. Its error bar is `y_error`, or else typical of the fit's."""
        return self._interval(X, level, True, y_error)

    def _interval(self, X: Any, level: float, noisy: bool, y_error: Any) -> tuple[np.ndarray, np.ndarray]:
        inputs, parts = self._read_inputs(X, reset=False), self._uncertainties()
        errors = errors_by_output(y_error, len(inputs), len(parts))
        ends = [part.interval(self.symbols_, inputs, level, noisy, bars) for part, bars in zip(parts, errors)]
        low, high = np.stack(ends, axis=-1)
        return (low, high) if len(parts) > 1 else (low[:, 0], high[:, 0])
