"""A compiled block on arrays: the loop that makes it a NumPy ufunc."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from llvmlite import ir

from ufosym.export.native import call_at, counting, load, load_for_good
from ufosym.kernels.vector.lanes import DOUBLE, INTEGER

COLUMN = DOUBLE.as_pointer()
# block(columns, rows): the inputs' columns, then the outputs', each contiguous. `rows` is a multiple of the width.
BLOCK = ir.FunctionType(ir.VoidType(), [COLUMN.as_pointer(), INTEGER])
MOST_UFUNC_OPERANDS = 64
_TILE = 512
_MOST_BUFFERED = 4096  # Doubles of all the tiles together, which should fit in the first cache.
_ALL_EXCEPTIONS = 0x3F


class _LoopWriter:
    """Writes loop(bases, count, strides, settings), the inner loop of every kernel's ufunc.

    It runs the block on a tile of rows at a time. A strided column goes through a buffer, as do all columns of the
    last few rows, which repeat the final row to fill the width.
    """

    def __init__(self) -> None:
        words = INTEGER.as_pointer()
        self.function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [words] * 4), "loop")
        self.builder = b = ir.IRBuilder(self.function.append_basic_block())
        self.bases, count, self.strides, settings = self.function.args
        self.count = b.load(count)
        self.block, self.inputs, self.operands, self.width, self.tile = (
            self.item(settings, INTEGER(k)) for k in range(5)
        )
        self.columns = b.alloca(COLUMN, self.operands)
        self.buffers = b.alloca(DOUBLE, b.mul(self.operands, self.tile))
        self.buffers.align = 64

    def item(self, array: ir.Value, index: ir.Value) -> ir.Value:
        return self.builder.load(self.builder.gep(array, [index]))

    def least(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    @contextmanager
    def each_column(self, start: ir.Value, rows: ir.Value) -> Iterator[tuple[ir.Value, ...]]:
        """Yields the column's place, first address, stride and buffer, and whether the block can use it in place."""
        b = self.builder
        with counting(b, self.operands) as place:
            stride = self.item(self.strides, place)
            first = b.add(self.item(self.bases, place), b.mul(start, stride))
            is_direct = b.and_(b.icmp_signed("==", stride, INTEGER(8)), b.icmp_signed(">=", rows, self.width))
            yield place, first, stride, b.gep(self.buffers, [b.mul(place, self.tile)]), is_direct

    def copy(self, first: ir.Value, stride: ir.Value, buffer: ir.Value, rows: ir.Value, inward: bool) -> None:
        b = self.builder
        with counting(b, rows) as row:
            cell, slot = b.inttoptr(b.add(first, b.mul(row, stride)), COLUMN), b.gep(buffer, [row])
            b.store(b.load(cell if inward else slot, align=1), slot if inward else cell, align=1)

    def run_tile(self, start: ir.Value, rows: ir.Value) -> None:
        b = self.builder
        is_short = b.icmp_signed("<", rows, self.width)
        with self.each_column(start, rows) as (place, first, stride, buffer, is_direct):
            b.store(b.select(is_direct, b.inttoptr(first, COLUMN), buffer), b.gep(self.columns, [place]))
            # A broadcast number is still in its buffer from the first tile.
            is_kept = b.and_(b.icmp_signed("==", stride, INTEGER(0)), b.icmp_signed(">", start, INTEGER(0)))
            with b.if_then(b.and_(b.icmp_signed("<", place, self.inputs), b.not_(b.or_(is_direct, is_kept)))):
                with b.if_then(is_short):
                    self.copy(first, INTEGER(0), buffer, self.width, inward=True)
                self.copy(first, stride, buffer, rows, inward=True)
        call_at(b, self.block, ir.VoidType(), self.columns, b.select(is_short, self.width, rows))
        with self.each_column(start, rows) as (place, first, stride, buffer, is_direct):
            is_output = b.icmp_signed(">=", place, self.inputs)
            with b.if_then(b.and_(is_output, b.not_(is_direct))):
                self.copy(first, stride, buffer, rows, inward=False)

    def write(self) -> ir.Function:
        b = self.builder
        entry, test, body, done = b.block, *(b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        start = b.phi(INTEGER)
        start.add_incoming(INTEGER(0), entry)
        left = b.sub(self.count, start)
        b.cbranch(b.icmp_signed(">", left, INTEGER(0)), body, done)
        b.position_at_end(body)
        whole = self.least(self.tile, b.and_(left, b.neg(self.width)))
        rows = b.select(b.icmp_signed("<", left, self.width), left, whole)
        self.run_tile(start, rows)
        start.add_incoming(b.add(start, rows), b.block)
        b.branch(test)
        b.position_at_end(done)
        # Lanes compute both sides of every choice, so the flags would make NumPy warn of values that were discarded.
        flags = ir.IntType(32)
        b.call(ir.Function(b.module, ir.FunctionType(flags, [flags]), "feclearexcept"), [flags(_ALL_EXCEPTIONS)])
        b.ret_void()
        return self.function


@cache
def _loop() -> int:
    return load_for_good(_LoopWriter().write())


@cache
def _ufunc_maker() -> Any:
    """PyUFunc_FromFuncAndData, the second entry of NumPy's C interface to ufuncs."""
    pointer, whole = ctypes.c_void_p, ctypes.c_int
    unwrap = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, pointer)(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = ctypes.cast(
        unwrap(import_module("numpy._core._multiarray_umath")._UFUNC_API, None), ctypes.POINTER(pointer)
    )
    return ctypes.PYFUNCTYPE(ctypes.py_object, *[pointer] * 3, *[whole] * 4, pointer, pointer, whole)(table[1])


class Kernel:
    """A compiled block that runs on broadcast arrays. Its `ufunc` must not outlive it."""

    def __init__(self, block: ir.Function, inputs: int, outputs: int, width: int, level: int) -> None:
        self.address, self._code = load(block, level)
        self.inputs, self.outputs, self.width = inputs, outputs, width
        operands = inputs + outputs
        tile = max(width, min(_TILE, _MOST_BUFFERED // operands) // width * width)
        self._settings = (ctypes.c_int64 * 5)(self.address, inputs, operands, width, tile)
        self.ufunc: np.ufunc | None = None
        if operands <= MOST_UFUNC_OPERANDS:
            # NumPy keeps pointers to these tables.
            loops, data = (ctypes.c_void_p * 1)(_loop()), (ctypes.c_void_p * 1)(ctypes.addressof(self._settings))
            self._tables = loops, data, bytes([np.dtype(float).num] * operands), b"formula"
            self.ufunc = _ufunc_maker()(*self._tables[:3], 1, inputs, outputs, -1, self._tables[3], None, 0)

    def run(self, arrays: Sequence[np.ndarray], out: Sequence[np.ndarray]) -> None:
        """Fill contiguous outputs. With more operands than a ufunc takes, the loop is called directly."""
        if self.ufunc is not None:
            self.ufunc(*arrays, *out)
            return
        shape = out[0].shape
        columns = [
            np.broadcast_to(array.astype(float, casting="safe", copy=False), shape).reshape(-1) for array in arrays
        ]
        columns += [array.reshape(-1) for array in out]
        bases, strides = np.array([(column.ctypes.data, *column.strides) for column in columns], np.int64).T.copy()
        loop = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(_loop())
        loop(bases.ctypes.data, ctypes.byref(ctypes.c_int64(out[0].size)), strides.ctypes.data, self._settings)
