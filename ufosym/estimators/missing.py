"""`missing="drop"`: rows with a missing value get the weight zero, so that every row keeps its place."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from ufosym.core.errors import DataError
from ufosym.estimators.validation import one_of, screened

MISSING = one_of("raise", "drop")


def _as_table(values: Any, name: str) -> Any:
    values = screened(values, name)
    if isinstance(values, pd.DataFrame | pd.Series):
        return values
    array = np.asarray(values)
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array  # NaN must not become "nan".


def _gaps(table: Any) -> np.ndarray:
    return np.asarray(pd.isna(table)).reshape(len(table), -1)


def _filled(column: pd.Series) -> pd.Series:
    """With a value from the column itself in each gap."""
    return column.ffill().bfill() if column.notna().any() else pd.Series(0.0, column.index)


def _taken(table: Any, rows: np.ndarray) -> Any:
    return table[rows] if isinstance(table, np.ndarray) else table.iloc[rows].set_axis(table.index)


def without_missing(
    X: Any, y: Any, sample_weight: Any, y_error: Any, used: Collection[str] | None = None
) -> tuple[Any, Any, Any, Any]:
    """The arguments of a fit, with each incomplete row replaced by a complete one of weight zero.

    Of a DataFrame's columns, only the `used` ones count.
    """
    given = {"X": X, "y": y, "sample_weight": sample_weight, "y_error": y_error}
    tables = {name: _as_table(values, name) for name, values in given.items() if np.ndim(values)}
    if not {"X", "y"} <= tables.keys() or len({len(table) for table in tables.values()}) > 1 or not len(tables["y"]):
        return X, y, sample_weight, y_error  # The usual checks will name the fault.
    if used is not None and isinstance(X, pd.DataFrame) and X.columns.isin(used).any():
        tables["X"] = X.apply(lambda column: column if column.name in used else _filled(column))
    is_incomplete = np.any([_gaps(table).any(axis=1) for table in tables.values()], axis=0)
    if is_incomplete.all():
        empty = [name for name, column in pd.DataFrame(tables["X"]).items() if column.isna().all()]
        raise DataError("Every row has a missing value." + "".join(f" Column {name!r} is empty." for name in empty[:1]))
    rows = np.where(is_incomplete, is_incomplete.argmin(), np.arange(len(is_incomplete)))
    given |= {name: _taken(table, rows) for name, table in tables.items()}
    if is_incomplete.any():
        given["sample_weight"] = ~is_incomplete * np.asarray(1.0 if sample_weight is None else given["sample_weight"])
    return given["X"], given["y"], given["sample_weight"], given["y_error"]
