"""Checks of settings and of data, with errors that name the parameter, or the column and the row."""

import datetime
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ufosym.core.errors import DataError, LimitError, SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Likelihood

SQUARED_DECADES = 100  # Within this many of 1, sums of squared errors down to rounding are still doubles.
_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64, pd.Period)


class Rule(NamedTuple):
    """What a setting may be, in words and as a test."""

    words: str
    test: Callable[[Any], bool]

    def or_none(self) -> "Rule":
        return Rule(f"{self.words} or None", lambda value: value is None or self.test(value))


def whole(least: int) -> Rule:
    return Rule(
        f"a whole number of at least {least}", lambda value: isinstance(value, Integral) and int(value) >= least
    )


def one_of(*options: object) -> Rule:
    return Rule(f"one of {', '.join(map(repr, options))}", lambda value: any(value == option for option in options))


def instance_of(*kinds: type) -> Rule:
    return Rule("a " + " or a ".join(kind.__name__ for kind in kinds), lambda value: isinstance(value, kinds))


POSITIVE = Rule("a positive number", lambda value: isinstance(value, Real) and 0 < float(value) < np.inf)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
JOBS = Rule("a whole number other than 0", lambda value: isinstance(value, Integral) and value != 0).or_none()


def check_settings(estimator: object, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        value = getattr(estimator, name)
        with suppress(TypeError, ValueError):  # Such as an array in a comparison, or a list in a set.
            if rule.test(value):
                continue
        raise SettingError(f"{type(estimator).__name__}'s {name} must be {rule.words}, not {value!r}.")


def _is_dates(values: Any) -> bool:
    return getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M")


def screened(values: Any, name: str) -> Any:
    """Guards against NumPy's conversions, which count dates in ticks and use what a masked array hides."""
    if isinstance(values, list | tuple) and values:  # Its first row shows what it holds.
        first = values[0] if isinstance(values[0], list | tuple) else values[:1]
        is_dates = any(isinstance(item, _DATES) or _is_dates(item) for item in first)
    else:
        is_dates = _is_dates(values)
    if is_dates:
        raise DataError(f"{name} holds dates or durations. Turn them into numbers.")
    return np.ma.filled(values.astype(np.float64), np.nan) if isinstance(values, np.ma.MaskedArray) else values


def holds_text_labels(column: pd.Series) -> bool:
    """Text whose values repeat and are mostly no numbers. Numbers with a typing error, or identifiers, are faults."""
    if column.dtype.kind not in "OUS" or pd.api.types.infer_dtype(column, skipna=True) != "string":
        return False
    counts = column.value_counts()
    is_number = counts.index.astype(str).str.fullmatch(r"\s*[-+<>]?\s*[\d.,]*\d[\d.,]*([eE][-+]?\d+)?\s*%?\s*")
    return 2 * len(counts) <= counts.sum() and 2 * counts[is_number].sum() < counts.sum()


def require_numbers(frame: pd.DataFrame) -> None:
    """Refuse dates, and text that does not spell a number."""
    for name, column in frame.items():
        first = next(iter(column.dropna()), None) if column.dtype.kind == "O" else None
        if _is_dates(column) or isinstance(first, _DATES):
            raise DataError(f"Column {name!r} holds dates or durations. Turn it into numbers, or leave it out.")
        if column.dtype.kind in "OUS":
            suspects = column[pd.to_numeric(column, errors="coerce").isna() & column.notna()]
            for row, value in suspects.items():
                if isinstance(value, str):
                    raise DataError(
                        f"Column {name!r} holds text in row {row}: {value[:40]!r}. "
                        "Correct it, leave the column out, or give it the dtype 'category'."
                    )


def require_finite(values: np.ndarray, names: Sequence[object], rows: Any = None) -> None:
    """`values` has a column for each name; `rows` labels its rows."""
    if np.isfinite(values).all():
        return
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        what = "a missing value (NaN)" if np.isnan(values[row, column]) else "an infinite value (inf)"
        raise DataError(f"Column {str(names[column])!r} has {what} in row {row if rows is None else rows[row]}.")


def require_moderate(values: np.ndarray, names: Sequence[object], decades: int) -> None:
    """Refuse a column so large or so small that the squares and products in a fit would not be doubles."""
    for name, column in zip(names, values.T):
        if (largest := max(column.max(), -column.min())) and not 10.0**-decades < largest < 10.0**decades:
            raise LimitError(
                f"Column {str(name)!r} reaches {largest:.3g} in size, outside 1e-{decades} to 1e{decades}. "
                "Change its unit."
            )


def check_weights(sample_weight: Any, rows: int, name: str = "sample_weight") -> np.ndarray | None:
    if sample_weight is None:
        return None
    weight = np.asarray(screened(sample_weight, name), dtype=np.float64)
    weight = np.full(rows, weight) if weight.ndim == 0 else weight
    if weight.shape != (rows,):
        raise DataError(f"{name} has shape {weight.shape}, but there are {rows} rows.")
    require_finite(weight[:, None], [name])
    if (weight < 0).any():
        raise DataError(f"{name} is negative in row {np.argmax(weight < 0)}.")
    if not weight.any():
        raise DataError(f"{name} is zero in every row.")
    return weight


def check_errors(y_error: Any, rows: int) -> np.ndarray:
    """Error bars: a positive standard deviation for each row, or one for all."""
    error = check_weights(y_error, rows, "y_error")
    assert error is not None
    if not error.all():
        raise DataError(f"y_error is zero in row {np.argmin(error)}. An error bar must be positive.")
    require_moderate(np.array([[error.min(), error.max()]]), ["y_error"] * 2, SQUARED_DECADES)
    return error


def read_data(table: Dataset, likelihood: Likelihood) -> Dataset:
    """The `rows_that_count`, checked against the likelihood's range.

    Weights alone are relative, so they are scaled to near 1, and equal ones are as good as none.
    """
    rows, weight = rows_that_count(table.weight), table.weight
    if weight is None:
        likelihood.require_valid(table)
        return table
    likelihood.require_valid(replace(table, y=np.where(weight > 0, table.y, table.y[rows].max())))
    if table.error is None:
        weight = np.ldexp(weight, 1 - math.frexp(weight.max())[1])
    is_needed = np.ptp(weight[rows]) > 0 or (table.error is not None and weight.max() != 1)
    return replace(table, weight=weight if is_needed else None).take(rows)


def rows_that_count(weight: np.ndarray | None) -> np.ndarray | slice:
    """A row of weight zero is as good as absent."""
    return slice(None) if weight is None or weight.all() else weight > 0
