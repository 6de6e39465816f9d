"""The first kernel of a formula: a list of calls to vector functions that all formulas share, so nothing is compiled.

Each function is the one that a compiled kernel holds inline, so both give the same bits.
"""

import math
import struct
from functools import cache

import numpy as np
from llvmlite import ir

from ufosym.export.compiled.native import call_at, counting, load_for_good, register_width
from ufosym.export.compiled.runner import BLOCK, WORDS, Kernel
from ufosym.export.graph import Code
from ufosym.export.tracing import ALL_OPERATIONS
from ufosym.kernels.vector.doubles import intrinsic, where
from ufosym.kernels.vector.lanes import DOUBLE, INTEGER, Lanes

# A program opens with its counts of cells, steps, inputs and outputs, and ends with the cell of each output.
_HEADING = 4
_STEP = struct.Struct("5qd")  # The function's address, the cells of its result and its three operands, and a number.
MOST_CELLS = 4096  # They are on the stack.


def look_up(key: Lanes, table: ir.Value) -> Lanes:
    """`table` points at the count of entries, then the entries, then the default."""
    b = key.builder
    count = Lanes.broadcast(b, b.load(table), key.width)
    place = where((key >= 0.0) & (key < count) & key.equals(intrinsic("floor", key)), key, count) + 1.0
    return where(key.is_nan(), math.nan, place.each(lambda k: b.load(b.gep(table, [b.fptosi(k, INTEGER)]))))


@cache
def shared_operation(name: str) -> int:
    """The address of function(a, b, c, number). A lookup's number is the address of its table."""
    vector = ir.VectorType(DOUBLE, register_width())
    function = ir.Function(ir.Module(), ir.FunctionType(vector, [vector] * 4), f"lanes_{name}")
    builder = ir.IRBuilder(function.append_basic_block())
    given = dict(zip("abcn", (Lanes(builder, argument) for argument in function.args)))
    if name == "lookup":
        address = builder.fptosi(builder.extract_element(given["n"].value, INTEGER(0)), INTEGER)
        builder.ret(look_up(given["a"], builder.inttoptr(address, DOUBLE.as_pointer())).value)
    else:
        builder.ret(ALL_OPERATIONS[name].value(*map(given.get, ALL_OPERATIONS[name].operands)).value)
    return load_for_good(function, 1)


@cache
def _interpreter() -> int:
    function, width = ir.Function(ir.Module(), BLOCK, "interpret"), register_width()
    b, (columns, rows, address) = ir.IRBuilder(function.append_basic_block()), function.args

    def item(array: ir.Value, place: ir.Value | int) -> ir.Value:
        return b.load(b.gep(array, [INTEGER(place) if isinstance(place, int) else place]))

    program, vector, words = b.inttoptr(address, WORDS), ir.VectorType(DOUBLE, width), INTEGER(_STEP.size // 8)
    size, count, inputs, outputs = (item(program, k) for k in range(_HEADING))
    cells, steps = b.alloca(vector, size), b.gep(program, [INTEGER(_HEADING)])
    with counting(b, rows, width) as row:
        with b.if_then(b.icmp_signed(">", inputs, INTEGER(0))), counting(b, inputs) as place:
            b.store(Lanes.load(b, item(columns, place), row, width).value, b.gep(cells, [place]))
        with counting(b, count) as place:
            step = b.gep(steps, [b.mul(place, words)])
            number = Lanes.broadcast(b, b.bitcast(item(step, 5), DOUBLE), width).value
            value = call_at(b, item(step, 0), vector, *(item(cells, item(step, k)) for k in (2, 3, 4)), number)
            b.store(value, b.gep(cells, [item(step, 1)]))
        with counting(b, outputs) as place:
            value = item(cells, item(steps, b.add(b.mul(count, words), place)))
            Lanes(b, value).store(item(columns, b.add(inputs, place)), row)
    b.ret_void()
    return load_for_good(function, 1)


def interpreted(code: Code, inputs: int) -> Kernel | None:
    """None if too many values are needed at once. A cell is used again after the last step that reads it."""
    steps, tables = code.steps(), [np.array([len(table) - 1, *table], float) for table in code.graph.tables]
    last_uses = {operand: register for register, step in steps.items() for operand in step.operands}
    last_uses |= dict.fromkeys(code.results, -1)
    cells, free, size = dict[int, int](), list[int](), inputs + 1
    lines = [_STEP.pack(shared_operation("constant"), inputs, 0, 0, 0, 0.0)]  # A program has at least one step.
    for register, (name, operands, number) in steps.items():
        if name == "variable":
            cells[register] = number
            continue
        free += {cells[operand] for operand in operands if last_uses[operand] == register and cells[operand] > inputs}
        cells[register], size = (free.pop(), size) if free else (size, size + 1)
        a, b, c, *_ = *(cells[operand] for operand in operands), 0, 0, 0
        number = tables[number].ctypes.data if name == "lookup" else number
        lines.append(_STEP.pack(shared_operation(name), cells[register], a, b, c, number))
    if size > MOST_CELLS:
        return None
    heading, ending = [size, len(lines), inputs, len(code.results)], [cells[register] for register in code.results]
    program = np.concatenate([heading, np.frombuffer(b"".join(lines), np.int64), ending], dtype=np.int64)
    return Kernel(_interpreter(), program.ctypes.data, inputs, len(ending), register_width(), (program, tables))
