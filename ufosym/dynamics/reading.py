"""Reads the user's times, states and inputs, and says what is wrong with them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ufosym.core.errors import DataError
from ufosym.estimators.validation import screened

_FEWEST_VALUES = 5
_LARGEST = 1e100


class Run(NamedTuple):
    """One trajectory, in order of time."""

    t: np.ndarray
    states: np.ndarray
    inputs: np.ndarray


class Record(NamedTuple):
    """The names are None where the tables had none."""

    runs: list[Run]
    state_names: list[str] | None
    input_names: list[str] | None


def numbers(values: Any, name: str) -> np.ndarray:
    """As doubles, with NaN for what is missing."""
    values, is_pandas = screened(values, name), isinstance(values, pd.Series | pd.DataFrame | pd.Index)
    dtypes = pd.DataFrame(values).dtypes if is_pandas else [getattr(values, "dtype", np.dtype(float))]
    kinds = {dtype.kind for dtype in dtypes}
    try:
        if kinds & set("Mmc"):
            raise TypeError("they are complex" if "c" in kinds else "it holds dates or durations")
        array = values.to_numpy(float, na_value=np.nan) if is_pandas else np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold real numbers, but {error}.") from None
    if (np.abs(array) > _LARGEST).any():
        raise DataError(f"{name} holds a value that is infinite or beyond {_LARGEST:g}. Mark a missing value with NaN.")
    return array


def read_times(t: Any) -> np.ndarray:
    times = numbers(t, "t")
    times = times[:, 0] if times.ndim == 2 and times.shape[1] == 1 else times
    if times.ndim != 1 or not len(times):
        raise DataError(f"t must be a sequence of times, but it has the shape {times.shape}.")
    if np.isnan(times).any():
        raise DataError(f"t is missing in row {np.isnan(times).argmax()}.")
    return times


def read_table(table: Any, name: str, rows: int, wanted: Sequence[str] | None) -> tuple[np.ndarray, list[str] | None]:
    """The values, shape (rows, columns), and the names. Named columns come in the `wanted` order."""
    names = None
    if isinstance(table, dict) or (isinstance(table, pd.Series) and isinstance(table.name, str)):
        table = pd.DataFrame(table)
    if isinstance(table, pd.DataFrame) and table.columns.tolist() != list(range(table.shape[1])):
        names = list(map(str, table.columns))
        if len(set(names)) < len(names):
            raise DataError(f"Two columns of {name} have the same name, in {names}.")
        if wanted is not None:
            if not set(wanted) <= set(names):
                raise DataError(f"{name} should have the columns {list(wanted)}, but it has {names}.")
            table, names = table.set_axis(names, axis=1)[list(wanted)], list(wanted)
    values = numbers(table, name)
    if values.ndim not in (1, 2) or len(values) != rows:
        raise DataError(f"{name} must have a row for each of the {rows} times, but it has the shape {values.shape}.")
    return values[:, None] if values.ndim == 1 else values, names


def _holds_several(t: Any, X: Any) -> bool:
    if not isinstance(X, list | tuple) and np.ndim(X) != 3:
        return False
    has_own_times = isinstance(t, list | tuple) and len(t) > 0 and np.ndim(t[0]) > 0
    return has_own_times or (len(X) > 0 and (np.ndim(X[0]) == 2 or np.size(X[0]) == np.size(t) != len(X)))


def read_record(
    t: Any, X: Any, inputs: Any, state_names: list[str] | None = None, input_names: list[str] | None = None
) -> Record:
    """Several trajectories come as lists. They may share one t, and one table of inputs."""
    tables = list(X) if _holds_several(t, X) else [X]
    times = (
        list(t)
        if isinstance(t, list | tuple) and len(t) and np.ndim(t[0]) and tables[0] is not X
        else [t] * len(tables)
    )
    drives = list(inputs) if tables[0] is not X and isinstance(inputs, list | tuple) else [inputs] * len(tables)
    if not len(times) == len(tables) == len(drives):
        raise DataError(f"X has {len(tables)} trajectories, but t has {len(times)} and inputs has {len(drives)}.")
    runs = []
    for own_times, table, drive in zip(map(read_times, times), tables, drives):
        states, names = read_table(table, "X", len(own_times), state_names)
        driven, others = read_table(
            np.zeros((len(states), 0)) if drive is None else drive, "inputs", len(states), input_names
        )
        state_names, input_names, order = (
            state_names or names,
            input_names or others,
            np.argsort(own_times, kind="stable"),
        )
        runs.append(run := Run(own_times[order], states[order], driven[order]))
        if (repeated := np.diff(run.t) == 0).any():
            raise DataError(f"The time {run.t[repeated.argmax()]:g} occurs twice. Pass several trajectories as lists.")
        if (states.shape[1], driven.shape[1]) != (runs[0].states.shape[1], runs[0].inputs.shape[1]):
            raise DataError("All trajectories must have the same states and the same inputs.")
        if np.isnan(driven).all(axis=0).any():
            raise DataError("An input has no value in a whole trajectory.")
    return Record(runs, state_names, input_names)


def require_enough(record: Record, names: Sequence[str], may_hide: bool) -> None:
    if not names:
        raise DataError("X has no columns. It needs one for each state.")
    if min(np.isfinite(run.states).any(axis=1).sum() for run in record.runs) < 2:
        raise DataError("Each trajectory needs measurements at two times at least.")
    for name, count in zip(names, np.isfinite(np.vstack([run.states for run in record.runs])).sum(axis=0)):
        if count < _FEWEST_VALUES and (count or not may_hide):
            hint = " Only typed equations may have a state with none." * (not count)
            raise DataError(f"The state {name} has {count} measured values, and needs at least {_FEWEST_VALUES}.{hint}")
