"""The choice among a front's formulas by their error on rows that their constants were not fitted to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from ufosym.core.errors import DataError, SettingError
from ufosym.estimators.losses import read_loss
from ufosym.estimators.uncertainty import Uncertainty
from ufosym.estimators.validation import Rule, require_finite, screened, whole
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Likelihood
from ufosym.search.settings import NODE_COST

SPLITTER = Rule(
    "a number of folds, a scikit-learn splitter, a list of (train, test) places",
    lambda value: (
        whole(2).test(value)
        or (hasattr(value, "split") and not isinstance(value, str))
        or isinstance(value, list | tuple)
    ),
).or_none()
_BLOCKS = 20  # The held-out rows are cut into so many runs, whose errors give a standard error.
_WIDEST_MARGIN = 0.2  # Of the best squared error. One wild prediction makes a standard error as large as the excess.

Splits = Sequence[tuple[np.ndarray, np.ndarray]]


def _read_validation(model: Any, validation: Any, outputs: int) -> list[Dataset]:
    """The rows of `validation=(X, y)`, for each output of a model that has read its own table."""
    if model.cv is not None:
        raise SettingError("validation and cv cannot be used together.")
    if not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise SettingError("validation must be a pair (X, y).")
    X, Y = model._read_columns(validation[0]), np.asarray(screened(validation[1], "The validation y"), np.float64)
    if Y.shape not in ((len(X), outputs), (len(X) * outputs,))[: 1 + (outputs == 1)]:
        raise DataError(f"The validation y has shape {Y.shape}, for {len(X)} rows and {outputs} output(s).")
    Y = Y.reshape(len(X), outputs)
    rows = ~(np.isnan(X).any(axis=1) | np.isnan(Y).any(axis=1)) if model._predicts_missing() else slice(None)
    require_finite(Y[rows], ["validation y"] * outputs)
    if not len(Y[rows]):
        raise DataError("Every validation row has a missing value.")
    return [Dataset(X[rows], y, model.symbols_) for y in Y[rows].T]


def _read_splits(cv: Any, X: np.ndarray, y: np.ndarray, counted: np.ndarray, groups: np.ndarray | None) -> Splits:
    """The splits of the table as it was given, as places among the rows that are `counted`."""
    splitter, places = check_cv(cv), np.full(len(X), -1)
    places[counted] = np.arange(len(counted))
    wanted = groups if "Group" in type(splitter).__name__ else None  # The other splitters warn if they get any.
    splits = [
        [part[part >= 0] for part in (places[train], places[test])] for train, test in splitter.split(X, y, wanted)
    ]
    if not (usable := [(train, test) for train, test in splits if len(train) and len(test)]):
        raise SettingError("cv gives no split with rows on both sides.")
    return usable


def _cross_predictions(parts: Sequence[Uncertainty], data: Dataset, splits: Splits) -> tuple[Dataset, list[np.ndarray]]:
    """The test rows of all splits, and each formula's values on them, refitted to each split's training rows."""
    folds = [(data.take(train), data.X[test]) for train, test in splits]
    with np.errstate(all="ignore"):
        predictions = [np.concatenate([part.refit_and_predict(train, X) for train, X in folds]) for part in parts]
    return data.take(np.concatenate([test for _, test in splits])), predictions


def _first_near_best(
    held_out: Dataset, predictions: Sequence[np.ndarray], errors: np.ndarray, likelihood: Likelihood
) -> int:
    """The first formula within one standard error of the best: Breiman's rule, on the paired difference."""
    best, runs = int(errors.argmin()), np.array_split(np.arange(len(held_out)), min(_BLOCKS, len(held_out)))
    blocks = [(held_out.take(rows), rows) for rows in runs]
    by_block = np.array([[likelihood.error(block, f[rows]) for block, rows in blocks] for f in predictions])
    excess = np.square(by_block / errors[best]) - np.square(by_block[best] / errors[best])
    margins = np.nan_to_num(excess.std(axis=1)) / math.sqrt(max(len(blocks) - 1, 1))
    return int(np.argmax(errors <= errors[best] * np.sqrt(1 + np.minimum(margins, _WIDEST_MARGIN))))


def _best_for_its_size(errors: np.ndarray, sizes: np.ndarray, rows: int) -> int:
    """The forms were found with the test rows in sight, so each node must still pay for the luck of that search."""
    return int(np.argmin(rows * np.log(errors) + NODE_COST * sizes))


@dataclass(frozen=True)
class HeldOut:
    """The user's validation `rows` for each output, or else the `splits` of the fitted rows."""

    rows: Sequence[Dataset] = ()
    splits: Splits = ()

    @classmethod
    def of(
        cls, model: Any, validation: Any, X: np.ndarray, y: np.ndarray, counted: np.ndarray, groups: int | None
    ) -> "HeldOut | None":
        """Read before the search, so that a fault costs no time. None if the model is to choose by its score."""
        if validation is None and model.cv is None:
            return None
        if model.share_blocks and y.ndim > 1:
            raise SettingError("share_blocks and a choice by validation cannot be used together.")
        if validation is None:
            return cls(splits=_read_splits(model.cv, X, y, counted, None if groups is None else X[:, groups]))
        rows = _read_validation(model, validation, y.size // len(y))
        for each in rows:
            read_loss(model.loss, model.quantile).require_valid(each)
        return cls(rows)

    def choose(self, model: Any, fitted: Sequence[Dataset], likelihood: Likelihood) -> None:
        """Give the model's front its column `validation_error`, and select a row for each output."""
        front, errors = model.front_, []
        outputs = front["output"].to_numpy() if len(fitted) > 1 else np.zeros(len(front))
        for output, data in enumerate(fitted):
            places = np.flatnonzero(outputs == output)
            parts = [model.front_uncertainties_[place] for place in places]
            if self.rows:
                held_out = self.rows[output]
                predictions = [part.predict(data.symbols, held_out.X) for part in parts]
            else:
                held_out, predictions = _cross_predictions(parts, data, self.splits)
            with np.errstate(all="ignore"):
                errors += (found := [likelihood.error(held_out, f) for f in predictions])
                if min(found) == math.inf:
                    raise DataError("No formula on the front has a value on every validation row.")
                floored = np.maximum(found, likelihood.exact_error(held_out))
                if self.rows:
                    best = _first_near_best(held_out, predictions, floored, likelihood)
                else:
                    best = _best_for_its_size(floored, front["size"].to_numpy()[places], min(len(held_out), len(data)))
            model.select(int(places[best]))
        front.insert(front.columns.get_loc("error") + 1, "validation_error", errors)
