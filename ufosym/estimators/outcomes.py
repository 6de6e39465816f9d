"""A classifier's target and weights, read as counts of each class at each distinct row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from ufosym.core.errors import DataError, LimitError, SettingError
from ufosym.estimators.validation import check_weights, screened

MOST_CLASSES = 100  # Each takes a search of its own. A target with more is an identifier or a measurement.
_COMMON = 0.7  # Of the largest class.


def _one_for_each_row(y: Any, rows: int) -> np.ndarray:
    values = column_or_1d(screened(y, "y"), warn=True)
    if len(values) != rows:
        raise DataError(f"X and y have inconsistent numbers of samples: {rows} and {len(values)}.")
    for row in np.flatnonzero(pd.isna(values))[:1]:
        raise DataError(f"y has a missing value (NaN) in row {row}.")
    if values.dtype.kind == "O":  # Such as True and False, in a column that once had gaps.
        values = pd.Series(values).infer_objects().to_numpy()
    return values if values.dtype.kind in "OUS" else check_array(values, ensure_2d=False, dtype=None, input_name="y")


def counts_of_labels(y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and a count of 0 or 1 for each row and class."""
    labels = _one_for_each_row(y, rows)
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) > MOST_CLASSES:
        raise LimitError(
            f"y has {len(classes):,} classes, and the limit is {MOST_CLASSES}. For numbers, use UFORegressor."
        )
    return classes, np.eye(len(classes))[codes]


def counts_of_trials(y: Any, trials: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The classes 0 and 1, and each row's failures and successes."""
    successes, total = _one_for_each_row(y, rows), check_weights(trials, rows, "trials")
    assert total is not None
    if successes.dtype.kind not in "biuf":
        raise DataError("With trials, y must hold each row's number of successes.")
    for row in np.flatnonzero((successes < 0) | (successes > total) | (successes % 1 != 0) | (total % 1 != 0))[:1]:
        raise DataError(
            f"Row {row} has {successes[row]:g} successes out of {total[row]:g} trials. Both must be whole numbers, "
            "and the successes from 0 up to the trials."
        )
    return np.arange(2), np.column_stack([total - successes, successes])


def _relative(counts: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Weighted, and scaled to Kish's effective sample size: uneven weights leave less evidence, never more."""
    weight = weight / weight.max()
    return counts * weight * (np.sum(counts * weight) / np.sum(counts * weight**2))


def weighted(counts: np.ndarray, classes: np.ndarray, sample_weight: Any, class_weight: Any) -> np.ndarray:
    """Whole sample weights count repeats of a row. Any others, and class weights, are relative."""
    if (weight := check_weights(sample_weight, len(counts))) is not None:
        counts = _relative(counts, weight[:, None]) if (weight % 1).any() else counts * weight[:, None]
    totals = counts.sum(axis=0)
    if np.count_nonzero(totals) < 2:
        raise DataError(f"y has only one class, {classes[totals.argmax()]}. A classifier needs two or more.")
    if class_weight is None:
        return counts
    if not isinstance(class_weight, Mapping):
        return _relative(counts, 1 / np.where(totals, totals, np.inf))
    for label in set(class_weight).difference(classes.tolist()):
        raise SettingError(f"class_weight names {label!r}, but the classes are {classes.tolist()}.")
    return _relative(counts, np.array([class_weight.get(label, 1.0) for label in classes.tolist()], np.float64))


def reference_class(X: np.ndarray, counts: np.ndarray) -> int:
    """The first of two classes. Of more, a common one near the middle, since each other class is set against it."""
    totals = counts.sum(axis=0)
    if len(totals) == 2:
        return 0
    centred = X / (np.abs(X).max(axis=0) + 1e-300)
    centred -= np.average(centred, axis=0, weights=counts.sum(axis=1))
    distances = np.square(counts.T @ centred / (centred.std(axis=0) + 1e-300)).sum(axis=1) / (totals + 1e-100) ** 2
    return int(np.argmin(np.where(totals >= _COMMON * totals.max(), distances, np.inf)))


def merged(X: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows that have any count, sorted, with their counts summed. The likelihood is the same."""
    is_counted = counts.any(axis=1)
    X, counts = X[is_counted] + 0.0, counts[is_counted]
    order = np.lexsort(X.T[::-1]) if len(np.unique(X[:, 0])) < len(X) else np.argsort(X[:, 0])
    X = X[order]
    starts = np.flatnonzero(np.append(True, (X[1:] != X[:-1]).any(axis=1)))
    return X[starts], np.add.reduceat(counts[order], starts)
