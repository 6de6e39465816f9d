"""A compiled formula on broadcast arrays of any layout, on threads, and when to compile its kernel."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ufosym.export.compiled.interpreter import interpreted
from ufosym.export.compiled.replay import Replay
from ufosym.export.graph import Code

_ROWS_BEFORE_COMPILING = 500_000  # By then the interpreter has lost about the time that compiling takes.
_WORK_PER_THREAD = 8_000_000  # Rows times operations: about a millisecond, against 0.1 ms to start a thread.
_COST_OF_A_COLUMN = 4
_COPIED_ROWS = 16_384  # An array that the kernel cannot read in place is copied in pieces of this size.
_MOST_GATHERED = 0.1  # If a larger share of rows needs the formula as written, it is quicker to run that on all.
DOUBLE = np.dtype(float)

Piece = tuple[tuple[Any, ...], int, int]  # An index into the broadcast shape, its first row, and its count of rows.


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


def _pieces(shape: tuple[int, ...], most: int) -> Iterator[Piece]:
    """Runs of at most so many rows, in order, each a slice across one axis."""
    axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= most)
    inner, start = math.prod(shape[axis + 1 :]), 0
    for outer in np.ndindex(shape[:axis]):
        for first in range(0, shape[axis], most // inner):
            last = min(first + most // inner, shape[axis])
            yield (*outer, slice(first, last)), start, (last - first) * inner
            start += (last - first) * inner


def _in_place(array: np.ndarray, rows: int) -> tuple[int, int] | None:
    """The address and stride at which the kernel can read the array as a column."""
    if array.dtype != DOUBLE or not (
        array.size == 1 or (array.size == rows and (array.ndim == 1 or array.flags.c_contiguous))
    ):
        return None
    return array.ctypes.data, 0 if array.size == 1 else array.strides[0] if array.ndim == 1 else DOUBLE.itemsize


class Loop:
    """`kernel` is the interpreter until `rows_left` have been run.

    If the code is a shortcut, the rows in which its first result is NaN are computed again `as_written`.
    """

    def __init__(self, code: Code, inputs: int, n_jobs: int, as_written: Code | None = None) -> None:
        self.as_written = as_written
        self.replay, self.outputs, self._n_jobs = Replay(code, inputs), len(code.results), n_jobs
        self._first = interpreted(code, inputs)  # Kept, as another thread may be inside it when it is replaced.
        self.kernel = self._first or self.replay.kernel()
        self.rows_left = _ROWS_BEFORE_COMPILING if self._first else sys.maxsize
        self.rows_per_thread = _WORK_PER_THREAD // (self.replay.cost + _COST_OF_A_COLUMN * (inputs + self.outputs)) + 1

    @cached_property
    def fallback(self) -> "Loop":
        assert self.as_written
        return Loop(self.as_written, self.replay.inputs, self._n_jobs)

    def compile(self) -> None:
        self.rows_left = sys.maxsize
        self.kernel = self.replay.kernel()

    def run(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """The outputs, along the first axis."""
        out = self._run(arrays)
        if self.as_written and math.isnan(out[0].max(initial=0)):
            missed = np.isnan(out[0])
            if np.count_nonzero(missed) > _MOST_GATHERED * missed.size:
                np.copyto(out, self.fallback.run(arrays), where=missed)
            else:
                out[:, missed] = self.fallback.run([np.broadcast_to(array, missed.shape)[missed] for array in arrays])
        return out

    def _run(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        shapes = {array.shape for array in arrays if array.ndim} or {()}
        shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        out, rows = np.empty((self.outputs, *shape)), math.prod(shape)
        self.rows_left -= rows
        if self.rows_left < 0:
            self.compile()
        arrays = [array.astype(float, copy=False) if array.size == 1 else array for array in arrays]
        kernel, columns, first = self.kernel, [_in_place(array, rows) for array in arrays], out.ctypes.data
        spread = {k: np.broadcast_to(array, shape) for k, array in enumerate(arrays) if columns[k] is None}
        columns += [(first + k * rows * DOUBLE.itemsize, DOUBLE.itemsize) for k in range(self.outputs)]
        strides = [column[1] if column else DOUBLE.itemsize for column in columns]

        def run_pieces(pieces: Sequence[Piece]) -> None:
            for index, start, count in pieces:
                copies = {k: np.ascontiguousarray(array[index], float) for k, array in spread.items()}
                bases = [own[0] + start * own[1] if own else copies[k].ctypes.data for k, own in enumerate(columns)]
                kernel.run(bases, strides, count)

        shares = rows // self.rows_per_thread
        threads = min(shares, _threads(self._n_jobs)) if shares > 1 else 1
        most = min(-(-rows // threads), _COPIED_ROWS if spread else rows)
        pieces = [((), 0, rows)] if most == rows else list(_pieces(shape if spread else (rows,), most))
        if threads == 1:
            run_pieces(pieces)
        else:
            with ThreadPoolExecutor(threads) as pool:
                ends = [k * len(pieces) // threads for k in range(threads + 1)]
                list(pool.map(run_pieces, [pieces[start:stop] for start, stop in pairwise(ends)]))
        return out
