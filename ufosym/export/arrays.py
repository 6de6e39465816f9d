"""A compiled formula on arrays: their types, the shape of the results, threads, and when to optimise the kernel."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from ufosym.core.errors import DataError
from ufosym.export.entry import Shortcut
from ufosym.export.replay import Replay
from ufosym.export.ufuncs import Kernel

_ROWS_BEFORE_OPTIMISING = 1_000_000
_WORK_PER_THREAD = 8_000_000  # Rows times operations: about a millisecond, against 0.1 ms to start a thread.
_COST_OF_A_COLUMN = 4
_NO_INPUT = (np.zeros(()),)
_USUAL_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))


@dataclass(frozen=True)
class Results:
    """How a kernel's outputs are returned: values of this `shape`, then their slopes by so many `variables`."""

    shape: tuple[int, ...]
    container: Any
    variables: int | None

    @property
    def count(self) -> int:
        return math.prod(self.shape) * (1 + (self.variables or 0))

    @property
    def is_single(self) -> bool:
        return self.shape == () and self.variables is None

    @property
    def packer(self) -> Callable[[Any], Any] | None:
        """The quickest way from a tuple of numbers to the result, if it is more than one number."""
        return None if self.is_single else self.container if self.container and self.variables is None else self.packed

    def packed(self, outputs: Any) -> Any:
        """`outputs` has the shape (outputs, *rows)."""
        out, size = np.asarray(outputs), math.prod(self.shape)
        values = out[:size].reshape(self.shape + out.shape[1:])
        result = self.container(values) if self.container else values[()]
        if self.variables is None:
            return result
        return result, out[size:].reshape((*self.shape, self.variables, *out.shape[1:]))


@cache
def _cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def _threads(n_jobs: int) -> int:
    """-1 is every core that the process may use, within the limits set for Numba and OpenMP."""
    if n_jobs > 0:
        return n_jobs
    limits = (os.environ.get(variable, "") for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"))
    return max(1, min([_cores() + 1 + n_jobs, *(int(limit) for limit in limits if limit.isdigit())]))


def _real(value: Any) -> np.ndarray:
    """An array that the kernel takes. NumPy casts the usual types itself, a buffer at a time."""
    array = np.asarray(value)
    if array.dtype not in _USUAL_TYPES:
        if array.dtype.kind not in "biufO":
            raise DataError(f"The formula takes real numbers, not {array.dtype}.")
        try:
            array = array.astype(float)
        except (TypeError, ValueError) as error:
            raise DataError(f"The formula takes real numbers: {error}") from None
    return np.where(value.mask, np.nan, array) if isinstance(value, MaskedArray) else array


class ArrayCall:
    """`arranged(values, named)` puts arguments in order."""

    def __init__(self, replay: Replay, results: Results, n_jobs: int, arranged: Callable[..., Any]) -> None:
        self._replay, self._results, self._n_jobs, self._arranged = replay, results, n_jobs, arranged
        self.kernel = replay.kernel(optimised=False)
        cost = replay.cost + _COST_OF_A_COLUMN * (replay.inputs + results.count)
        self._rows_per_thread = _WORK_PER_THREAD // cost + 1
        self._is_sequence = results.packer in (list, tuple) and results.count > 1
        self.shortcut = Shortcut(
            self.kernel.ufunc,
            self._rows_per_thread if results.is_single and self.kernel.ufunc is not None else -1,
            _ROWS_BEFORE_OPTIMISING if replay.is_worth_optimising else sys.maxsize,
        )

    def _count(self, rows: int) -> None:
        if rows <= self.shortcut.rows_left:
            self.shortcut.rows_left -= rows
            return
        self.shortcut.rows_left = sys.maxsize
        # Another thread may be inside the first kernel. The entry keeps that alive.
        self.kernel = self._replay.kernel(optimised=True)
        self.shortcut.ufunc = self.kernel.ufunc

    def call(self, /, *values: Any, **named: Any) -> Any:
        if named or len(values) != self._replay.inputs:
            values = self._arranged(values, named)
        arrays = [*map(_real, values)] or _NO_INPUT
        shapes = {array.shape for array in arrays if array.ndim} or {()}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        rows = math.prod(shape)
        self._count(rows)
        kernel, shares = self.kernel, rows // self._rows_per_thread
        threads = min(shares, max(shape), _threads(self._n_jobs)) if shares > 1 else 1
        if threads == 1 and kernel.ufunc is not None and self._results.is_single:
            return kernel.ufunc(*arrays)
        if threads == 1 and kernel.ufunc is not None and self._is_sequence:
            return self._results.container(kernel.ufunc(*arrays))
        out = np.empty((kernel.outputs, *shape))
        if threads == 1:
            kernel.run(arrays, [out[k, ...] for k in range(len(out))])
        else:
            _run_on_threads(kernel, arrays, out, threads)
        return self._results.packed(out)


def _run_on_threads(kernel: Kernel, arrays: Sequence[np.ndarray], out: np.ndarray, threads: int) -> None:
    # Only a ufunc can fill an output that is not contiguous, which a cut across a later axis leaves.
    shape = out.shape[1:]
    axis = next(k for k, size in enumerate(shape) if size >= threads or (size > 1 and kernel.ufunc is None))
    parts = [np.array_split(np.broadcast_to(array, shape), threads, axis) for array in arrays]
    targets = [np.array_split(column, threads, axis) for column in out]
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(kernel.run, zip(*parts), zip(*targets)))
