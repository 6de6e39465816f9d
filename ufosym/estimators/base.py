"""The one estimator base: reads tables, names their columns, and predicts by running `expr_`."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache, wraps
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from ufosym.core.errors import DataError, SettingError, ToleranceError
from ufosym.core.pickling import KeepsTrees, holds_trees, tree_copy
from ufosym.core.routine import Routine
from ufosym.core.trees import size
from ufosym.estimators.display import FormulaDisplay, front_table
from ufosym.estimators.ranges import Box, used_columns
from ufosym.estimators.validation import Rule, check_settings, require_finite, require_numbers, screened
from ufosym.fitting.front import Front
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import Program, lower


def _all_or_nothing(fit: Callable[..., Any]) -> Callable[..., Any]:
    """A `fit` that leaves the estimator as it was if it raises."""

    @wraps(fit)
    def guarded(self: BaseEstimator, *arguments: Any, **options: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **options)
        except ToleranceError as error:
            if error.model is not self:
                self.__dict__ = before
            raise  # Otherwise the fit is whole, and its front shows what can be reached.
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return guarded


class SymbolicEstimator(FormulaDisplay, KeepsTrees, BaseEstimator):
    """A model whose `expr_` (an expression, a tuple of them, or a Routine) is over `symbols_`, one for each column.

    A categorical column's symbol stands for the position of its value in `categories_[name]`. `ranges_` has the least
    and greatest value of each other column.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {}
    expr_: Any
    ranges_: Mapping[str, tuple[float, float]] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        if "fit" in vars(cls):
            cls.fit = _all_or_nothing(cls.fit)
        super().__init_subclass__(**options)

    def __sklearn_clone__(self) -> Self:
        """scikit-learn's deep copy would make sympy evaluate, and so rewrite, the formulas among the settings."""
        formulas = {name: value for name, value in self.get_params(deep=False).items() if holds_trees(value)}
        blank = object.__new__(type(self))
        blank.__dict__ = vars(self) | dict.fromkeys(formulas)
        twin = BaseEstimator.__sklearn_clone__(blank)
        vars(twin).update(tree_copy(formulas))
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "expr_")

    @property
    def full_expr_(self) -> Any:
        """`expr_` over the columns alone: each constant that varies by group is written out as a Piecewise."""
        return self.expr_

    def export_notes(self) -> list[str]:
        """What the comment of exported code should say about the model."""
        self._require_fit()
        lines = Box.of(self).lines(used_columns(self.expr_, self.symbols_))
        return [f"Fitted with {line}." for line in lines]

    def _group_columns(self) -> Collection[str | int]:
        """The columns that hold groups, by name or place. A label that the fit never saw has the code -1."""
        return ()

    def _category_counts(self) -> dict[int, int]:
        """For the place of each categorical column, its number of labels."""
        return {k: len(self.categories_[s.name]) for k, s in enumerate(self.symbols_) if s.name in self.categories_}

    def _predicts_missing(self) -> bool:
        """Whether a row with a missing input gets the prediction NaN, and not an error."""
        return getattr(self, "missing", None) == "drop"

    def _holds_labels(self, column: pd.Series) -> bool:
        return isinstance(column.dtype, pd.CategoricalDtype)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _read_inputs(self, X: Any, reset: bool) -> np.ndarray:
        """X as finite doubles. With `reset`, as in a fit, it also checks the settings and records the columns."""
        if reset:
            check_settings(self, self._rules)
            self.categories_: dict[str, list[Any]] = {}
        else:
            self._require_fit()
        return self._read_columns(X, reset)

    def _read_columns(self, X: Any, reset: bool = False) -> np.ndarray:
        X = screened(X, "X")
        if reset and self._group_columns() and not isinstance(X, pd.DataFrame) and np.ndim(X) == 2:
            X = pd.DataFrame(X)
        elif not reset and self.categories_:
            X = self._labelled(X)
        rows, names, plain = None, None, type(X) is np.ndarray and _is_plain(X, dimensions=2)
        if isinstance(X, pd.DataFrame):
            rows, (X, names) = X.index, self._named_columns(X, reset)
            plain = not (self.categories_ or self._group_columns()) and _is_plain(X, dimensions=2)
            X = X if plain else self._numeric_frame(X, reset)
        elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUS":
            require_numbers(pd.DataFrame(X).add_prefix("x"))
        if plain and reset:
            self._record_columns(X.shape[1], names)
        if plain and (X.shape[1], names) == (self.n_features_in_, self._fitted_names()):
            values = np.asarray(X, dtype=np.float64) if rows is None else X.to_numpy(np.float64)
        else:
            values = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        if reset:
            self.symbols_ = _symbols(tuple(self._fitted_names() or (f"x{k}" for k in range(values.shape[1]))))
        if reset or not self._predicts_missing():
            require_finite(values, self.symbols_, rows)
        if reset:
            numbers = ((s.name, column) for s, column in zip(self.symbols_, values.T) if s.name not in self.categories_)
            self.ranges_ = {name: (float(column.min()), float(column.max())) for name, column in numbers}
        return values

    def _labelled(self, X: Any) -> Any:
        """A table with no names gets those of the fit, so that its categorical columns are read as labels."""
        is_named = isinstance(X, pd.DataFrame) and X.columns.tolist() != list(range(X.shape[1]))
        if is_named or np.ndim(X) != 2 or np.shape(X)[1] != self.n_features_in_:
            return X
        frame, names = pd.DataFrame(X), self._fitted_names()
        return frame if names is None or set(names) == set(map(str, frame)) else frame.set_axis(names, axis=1)

    def _record_columns(self, count: int, names: list[str] | None) -> None:
        self.n_features_in_ = count
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _fitted_names(self) -> list[str] | None:
        return self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else None

    def _named_columns(self, frame: pd.DataFrame, reset: bool) -> tuple[pd.DataFrame, list[str] | None]:
        """The frame and its names, as text. After a fit, the columns of the fit are picked by name."""
        names, wanted = frame.columns.tolist(), None if reset else self._fitted_names()
        is_numbered = isinstance(frame.columns, pd.RangeIndex) or names == list(range(len(names)))
        if is_numbered and not (wanted and set(wanted) <= set(map(str, names))):
            return frame.set_axis(range(len(names)), axis=1), None
        if not all(type(name) is str for name in names):
            frame = frame.set_axis(names := list(map(str, names)), axis=1)
        if len(set(names)) < len(names):
            raise DataError(f"Two columns are called {frame.columns[frame.columns.duplicated()][0]!r}.")
        return (frame[wanted], wanted) if wanted and wanted != names and set(wanted) <= set(names) else (frame, names)

    def _numeric_frame(self, frame: pd.DataFrame, reset: bool) -> pd.DataFrame:
        frame, groups = frame.copy(deep=False), self._group_columns()
        for place, (name, column) in enumerate(frame.items()):
            key = name if isinstance(name, str) else f"x{name}"
            is_group = key in groups or place in groups
            if reset and (is_group or self._holds_labels(column)):
                self.categories_[key] = column.astype("category").cat.remove_unused_categories().cat.categories.tolist()
            if key in self.categories_:
                codes = _codes(column, self.categories_[key])
                for row, value in column[(codes < 0) & column.notna() & (not is_group)].items():
                    raise DataError(f"Column {name!r} holds {value!r} in row {row}, a category that the fit never saw.")
                frame[name] = np.where(column.isna(), np.nan, codes)
        require_numbers(frame)
        return frame

    def _read_table(self, X: Any, y: Any, multi_output: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and a numeric target, at the start of a fit."""
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        inputs, rows, names = self._read_inputs(X, reset=True), None, ["y"]
        self.target_names_: list[str] = []
        y = screened(y, "y")
        plain = _is_plain(y, dimensions=1) and len(y) == len(inputs)
        if isinstance(y, pd.Series | pd.DataFrame):
            labels = list(y.columns) if isinstance(y, pd.DataFrame) else [y.name]
            rows, names = y.index, ["y" if label is None else label for label in labels]
            self.target_names_ = names if all(isinstance(label, str) for label in labels) else []
            if not plain:
                require_numbers(pd.DataFrame(y).set_axis(names, axis=1))
        if plain:
            y = np.asarray(y, dtype=np.float64)
        else:
            y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name="y")
            y = y if multi_output else column_or_1d(y, warn=True)
            check_consistent_length(inputs, y)
        columns = y.reshape(len(y), -1)
        require_finite(columns, names * (columns.shape[1] // len(names)), rows)
        return inputs, y

    def _outputs(self, X: Any) -> np.ndarray:
        """The values of `expr_`, shape (rows, outputs)."""
        inputs = self._read_inputs(X, reset=False)
        return run(_lowered(self.expr_, self.symbols_), inputs)


def _codes(column: pd.Series, labels: list[Any]) -> np.ndarray:
    """Each value's place among the labels, or -1. An array has one dtype, so the label 1 may come as 1.0 or "1"."""
    places = {str(label): k for k, label in enumerate(labels)} | {label: k for k, label in enumerate(labels)}
    rows, values = pd.factorize(column)
    return np.array([*(places.get(value, -1) for value in values), -1])[rows]


def _is_plain(table: Any, dimensions: int) -> bool:
    """Whether it holds only real numbers. scikit-learn's checks of such a table take longer than a small fit."""
    if type(table) not in (np.ndarray, pd.Series, pd.DataFrame) or table.ndim != dimensions or not table.size:
        return False
    dtypes = table.dtypes.tolist() if isinstance(table, pd.DataFrame) else [table.dtype]
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)


@lru_cache(maxsize=32)
def _symbols(names: tuple[str, ...]) -> tuple[sp.Symbol, ...]:
    return tuple(map(sp.Symbol, names))


_LAST_PROGRAMS: dict[int, tuple[object, object, Program]] = {}


def _lowered(formula: Any, symbols: tuple[sp.Symbol, ...]) -> Program:
    """Lowering costs more than predicting a few rows. The key is the identity, as hashing a deep net is slow too."""
    entry = _LAST_PROGRAMS.get(id(formula))
    if entry is None or entry[1] is not symbols:
        if len(_LAST_PROGRAMS) > 32:
            _LAST_PROGRAMS.clear()
        entry = _LAST_PROGRAMS[id(formula)] = (formula, symbols, lower(formula, symbols))
    return entry[2]


def front_around(
    rows: Iterable[tuple[float, sp.Expr]], chosen: tuple[float, sp.Expr]
) -> list[tuple[int, float, sp.Expr]]:
    """The (size, error, formula) front of (error, formula) rows, less any that would push the chosen one off it."""
    front: Front[sp.Expr] = Front()
    chosen_size = size(chosen[1])
    front.add(chosen_size, *chosen)
    for error, expr in rows:
        nodes = size(expr)
        if nodes > chosen_size or (nodes < chosen_size and error * (1 - 1e-9) > chosen[0]):
            front.add(nodes, error, expr)
    return [(int(nodes), error, expr) for nodes, error, expr in front]


def require_front_row(model: Any, row: int) -> None:
    check_is_fitted(model, "front_")
    if not (isinstance(row, Integral) and -len(model.front_) <= row < len(model.front_)):
        raise SettingError(f"The front has rows 0 to {len(model.front_) - 1}, not {row!r}.")


class SymbolicRegressor(RegressorMixin, SymbolicEstimator):
    """A regressor that is its formula, chosen from `front_` where it has one."""

    def predict(self, X: Any) -> np.ndarray:
        """The value of `expr_` on each row; NaN where it is not real."""
        values = self._outputs(X)
        single = isinstance(self.expr_, sp.Expr) or (isinstance(self.expr_, Routine) and values.shape[1] == 1)
        return values[:, 0] if single else values

    def _set_front(self, rows: Iterable[tuple[float, sp.Expr]], chosen: tuple[float, sp.Expr]) -> None:
        """Keep the chosen (error, formula), and those of the others that it and their peers do not beat."""
        self.front_ = front_table(front_around(rows, chosen), Box.of(self))
        self.expr_ = chosen[1]

    def select(self, row: int) -> Self:
        """Make a row of `front_` the model: `expr_`, `predict` and the exports follow it."""
        require_front_row(self, row)
        self.expr_ = self.front_["expr"].iloc[row]
        return self
