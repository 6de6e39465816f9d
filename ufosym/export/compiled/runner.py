"""Runs a block of vector code over columns of any stride and length."""

import ctypes
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from llvmlite import ir

from ufosym.export.compiled.native import call_at, counting, load_for_good
from ufosym.kernels.vector.lanes import DOUBLE, INTEGER

COLUMN, WORDS = DOUBLE.as_pointer(), INTEGER.as_pointer()
# block(columns, rows, program): the inputs' columns, then the outputs', each contiguous. `rows` is a multiple of the
# width. Only the interpreter has a program.
BLOCK = ir.FunctionType(ir.VoidType(), [COLUMN.as_pointer(), INTEGER, INTEGER])
_TILE = 512
_MOST_BUFFERED = 4096  # Doubles of all the tiles together, which should fit in the first cache.


class _LoopWriter:
    """Writes loop(settings, bases, strides, count), which all kernels share.

    It runs the block on a tile of rows at a time. A strided column goes through a buffer, as do all columns of the
    last few rows, which repeat the final row to fill the width.
    """

    def __init__(self) -> None:
        self.function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [*[WORDS] * 3, INTEGER]), "loop")
        self.builder = b = ir.IRBuilder(self.function.append_basic_block())
        settings, self.bases, self.strides, self.count = self.function.args
        self.inputs, self.operands, self.block, self.program, self.width, self.tile = (
            self.item(settings, INTEGER(k)) for k in range(6)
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
        call_at(b, self.block, ir.VoidType(), self.columns, b.select(is_short, self.width, rows), self.program)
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
        b.ret_void()
        return self.function


def _packed_loop(loop: int) -> ir.Function:
    """packed(settings, inputs, outputs, count), for columns that lie end to end. It returns the first output.

    If `outputs` is null there must be one row and one output.
    """
    kind = ir.FunctionType(DOUBLE, [WORDS, COLUMN, COLUMN, ir.IntType(32)])
    function = ir.Function(ir.Module(), kind, "packed")
    b, (settings, given, wanted, rows) = ir.IRBuilder(function.append_basic_block()), function.args
    inputs, operands = (b.load(b.gep(settings, [INTEGER(k)])) for k in range(2))
    count, bases, strides = b.sext(rows, INTEGER), b.alloca(INTEGER, operands), b.alloca(INTEGER, operands)
    out = b.select(b.icmp_unsigned("==", wanted, COLUMN(None)), b.alloca(DOUBLE), wanted)
    with counting(b, operands) as place:
        read, written = b.gep(given, [b.mul(place, count)]), b.gep(out, [b.mul(b.sub(place, inputs), count)])
        b.store(b.ptrtoint(b.select(b.icmp_signed("<", place, inputs), read, written), INTEGER), b.gep(bases, [place]))
        b.store(INTEGER(8), b.gep(strides, [place]))
    call_at(b, loop, ir.VoidType(), settings, bases, strides, count)
    b.ret(b.load(out))
    return function


@cache
def _loops() -> tuple[Any, Any]:
    """The packed loop is for short calls: it keeps the GIL, and ctypes takes its arguments without a list of types."""
    address = load_for_good(_LoopWriter().write(), 1)
    strided = ctypes.CFUNCTYPE(None, *[ctypes.c_char_p] * 3, ctypes.c_int64)(address)
    packed: Any = ctypes.PYFUNCTYPE(ctypes.c_double)(load_for_good(_packed_loop(address), 1))
    packed.argtypes = None
    return strided, packed


class Kernel:
    """A block at an address, with its `program` if it takes one. `owned` is whatever keeps those in memory."""

    def __init__(self, address: int, program: int, inputs: int, outputs: int, width: int, owned: object) -> None:
        tile = max(width, min(_TILE, _MOST_BUFFERED // (inputs + outputs)) // width * width)
        self.settings = struct.pack("6q", inputs, inputs + outputs, address, program, width, tile)
        self._owned, (self._strided, self.packed) = owned, _loops()

    def run(self, bases: Sequence[int], strides: Sequence[int], rows: int) -> None:
        """On the columns of doubles at these addresses, inputs first. It releases the GIL."""
        layout = f"{len(bases)}q"
        self._strided(self.settings, struct.pack(layout, *bases), struct.pack(layout, *strides), rows)
