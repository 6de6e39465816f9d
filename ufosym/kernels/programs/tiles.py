"""Numba intrinsics that run vector code along a tile: a row of doubles, padded to a multiple of WIDTH."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ufosym.kernels.programs.program import OPCODES
from ufosym.kernels.vector import vector_math
from ufosym.kernels.vector.doubles import fma, where
from ufosym.kernels.vector.lanes import DOUBLE, INTEGER, WIDTH, Lanes
from ufosym.kernels.vector.operations import OPERATIONS, Operation

PROJECTIONS = 4  # Vectors that `project` takes at once: with two registers each, they fill AVX2's pipelines.


def _tile_intrinsic(returns: Any = types.none) -> Callable[[Callable[..., Any]], Any]:
    """Make emit(builder, *arguments) callable from kernels with one tuple. Arrays arrive as pointers."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def typer(typing_context: Any, arguments: Any) -> Any:
            def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
                def convert(kind: Any, value: ir.Value) -> ir.Value:
                    if isinstance(kind, types.Array):
                        return context.make_array(kind)(context, builder, value).data
                    return value if isinstance(kind, types.Float) else context.cast(builder, value, kind, types.int64)

                result = emit(builder, *map(convert, arguments, cgutils.unpack_tuple(builder, values[0])))
                return context.get_dummy_value() if result is None else result

            return returns(arguments), generate

        return intrinsic(typer)

    return decorate


@contextmanager
def _along(builder: ir.IRBuilder, length: ir.Value, step: int = WIDTH) -> Iterator[ir.Value]:
    """A loop that LLVM leaves as it is: unrolling forty of them would triple the time to compile."""
    with cgutils.for_range_slice(builder, INTEGER(0), length, INTEGER(step)) as (offset, _):
        yield offset
        last = builder.block
    module = builder.module
    hints = [module.add_metadata([name]) for name in ("llvm.loop.unroll.disable", "llvm.loop.disable_nonforced")]
    identity = ir.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = (identity, *hints)  # A loop's hints must open with a reference to themselves.
    last.terminator.set_metadata("llvm.loop", identity)


def _for_each_operation(builder: ir.IRBuilder, op: ir.Value, emit: Callable[[Operation], None]) -> None:
    done = builder.append_basic_block("done")
    switch = builder.switch(op, done)
    for name, operation in OPERATIONS.items():
        case = builder.append_basic_block(name)
        switch.add_case(OPCODES[name], case)
        builder.position_at_end(case)
        emit(operation)
        builder.branch(done)
    builder.position_at_end(done)


def _rows(builder: ir.IRBuilder, matrix: ir.Value, stride: ir.Value, *indices: ir.Value) -> list[ir.Value]:
    return [builder.gep(matrix, [builder.mul(stride, index)]) for index in indices]


def _arguments(
    builder: ir.IRBuilder, operation: Operation, registers: list[ir.Value], number: ir.Value, offset: ir.Value
) -> list[Lanes]:
    width = 1 if operation.scalar else WIDTH
    return [
        Lanes.broadcast(builder, number, width) if name == "n" else Lanes.load(builder, register, offset, width)
        for name in operation.operands
        for register in [registers["abc".find(name)]]
    ]


@_tile_intrinsic()
def apply_operation(builder: ir.IRBuilder, *given: ir.Value) -> None:
    """(op, values, stride, out, a, b, c, number, length): values[out] = op(values[a], values[b], ...)."""
    op, values, stride, *indices, number, length = given
    out, *registers = _rows(builder, values, stride, *indices)

    def emit(operation: Operation) -> None:
        with _along(builder, length, 1 if operation.scalar else WIDTH) as offset:
            operation.value(*_arguments(builder, operation, registers, number, offset)).store(out, offset)

    _for_each_operation(builder, op, emit)


@_tile_intrinsic()
def pull_back(builder: ir.IRBuilder, *given: ir.Value) -> None:
    """(op, values, adjoints, column, stride, out, a, b, c, number, length): one step of reverse differentiation.

    The slope by the number goes to `column`. A slope that is not finite counts as zero: it comes from a row on the
    edge of a domain, such as sqrt(0), or from the branch of a Piecewise that was not taken.
    """
    op, values, adjoints, column, stride, *indices, number, length = given
    out, *registers = _rows(builder, values, stride, *indices)
    seed, *targets = _rows(builder, adjoints, stride, *indices)

    def emit(operation: Operation) -> None:
        if operation.slopes is None:
            return
        width = 1 if operation.scalar else WIDTH
        with _along(builder, length, width) as offset:
            value, adjoint = (Lanes.load(builder, row, offset, width) for row in (out, seed))
            slopes = operation.slopes(value, *_arguments(builder, operation, registers, number, offset))
            for name, slope in zip(operation.operands, slopes):
                share = adjoint * slope
                if isinstance(slope, Lanes):
                    share = where(abs(share) < math.inf, share, 0.0)
                if name == "n":
                    share.store(column, offset)
                else:
                    target = targets["abc".index(name)]
                    (Lanes.load(builder, target, offset, width) + share).store(target, offset)

    _for_each_operation(builder, op, emit)


class _Accumulator:
    """A running sum of products that LLVM keeps in registers."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder
        self.cell = cgutils.alloca_once_value(builder, ir.VectorType(DOUBLE, WIDTH)(None))

    @property
    def lanes(self) -> Lanes:
        return Lanes(self.builder, self.builder.load(self.cell))

    def add(self, a: Lanes, b: Lanes) -> None:
        self.builder.store(fma(a, b, self.lanes).value, self.cell)


@_tile_intrinsic(types.float64)
def dot(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, length: ir.Value) -> ir.Value:
    """(a, b, length): the dot product."""
    total = _Accumulator(builder)
    with _along(builder, length) as offset:
        total.add(Lanes.load(builder, a, offset), Lanes.load(builder, b, offset))
    return total.lanes.total()


def _elementwise(formula: Callable[..., Any]) -> Any:
    """(out, *arguments, length): out = formula(*arguments), each a tile or a number."""

    def emit(builder: ir.IRBuilder, out: ir.Value, *given: ir.Value) -> None:
        with _along(builder, given[-1]) as offset:
            arguments = [
                Lanes.broadcast(builder, item) if item.type == DOUBLE else Lanes.load(builder, item, offset)
                for item in given[:-1]
            ]
            formula(*arguments).store(out, offset)

    return _tile_intrinsic()(emit)


assign = _elementwise(lambda a: a)
multiply = _elementwise(lambda a, b: a * b)
log_size = _elementwise(lambda a: vector_math.log(abs(a)))
multiply_add = _elementwise(fma)
weighted_difference = _elementwise(lambda weight, a, b: weight * (a - b))


def _projection(squared: bool, count: int) -> Any:
    """(group, vectors, stride, rows, out): out[k, lane] = sum of vectors[k, row] * group[row, lane]."""

    def emit(builder: ir.IRBuilder, *given: ir.Value) -> None:
        group, vectors, stride, rows, out = given
        totals = [_Accumulator(builder) for _ in range(count)]
        starts = _rows(builder, vectors, stride, *map(INTEGER, range(count)))
        with _along(builder, rows, 1) as row:
            features = Lanes.load(builder, group, builder.mul(row, INTEGER(WIDTH)))
            for k, (total, start) in enumerate(zip(totals, starts)):
                weight = Lanes.broadcast(builder, builder.load(builder.gep(start, [row])))
                total.add(features * features if squared and k == 0 else features, weight)
        for k, total in enumerate(totals):
            total.lanes.store(out, INTEGER(k * WIDTH))

    return _tile_intrinsic()(emit)


project = _projection(False, PROJECTIONS)
project_with_norm = _projection(True, PROJECTIONS)  # The first vector meets the squares of the features.
