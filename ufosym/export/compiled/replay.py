"""Replays a graph on `Lanes`: as the loop of a fused kernel, or on single numbers inside the user's Numba code."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from ufosym.export.compiled.interpreter import look_up, shared_operation
from ufosym.export.compiled.native import call_at, counting, load, register_width
from ufosym.export.compiled.runner import BLOCK, Kernel
from ufosym.export.graph import Code
from ufosym.export.tracing import ALL_OPERATIONS, applied
from ufosym.kernels.vector.lanes import DOUBLE, INTEGER, Lanes

_ELEMENTARY = {
    *("exp", "expm1", "log", "log1p", "power", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh"),
}
_ELEMENTARY_COST = 30
_LONG_PROGRAM = 300  # Beyond it, calls to shared functions run faster than copies of them.
_HUGE_PROGRAM = 3000  # Beyond it, optimising doubles the time to compile and gains a sixth.
_CALLED = _ELEMENTARY | {name for name, operation in ALL_OPERATIONS.items() if operation.scalar}


def _table(module: ir.Module, entries: tuple[float, ...]) -> ir.Value:
    numbers = [len(entries) - 1, *entries]
    table = ir.GlobalVariable(module, ir.ArrayType(DOUBLE, len(numbers)), module.get_unique_name("table"))
    table.initializer, table.global_constant, table.linkage = table.value_type([*map(float, numbers)]), True, "private"
    return table.bitcast(DOUBLE.as_pointer())


class Replay:
    """The steps that some results need, by register."""

    def __init__(self, code: Code, inputs: int) -> None:
        self.steps, self.results, self.tables, self.inputs = code.steps(), code.results, code.graph.tables, inputs
        names = [step.name for step in self.steps.values() if step.operands]
        self.cost = sum(_ELEMENTARY_COST if name in _CALLED else 1 for name in names)

    def emit(self, builder: ir.IRBuilder, width: int, read: Callable[[int], Lanes], inline: bool = True) -> list[Lanes]:
        """`read(k)` gives the lanes of input k."""
        model, values = Lanes(builder, ir.VectorType(DOUBLE, width)(None)), {}
        for register, (name, operands, number) in self.steps.items():
            if name == "variable":
                values[register] = read(int(number))
            elif name == "lookup":
                values[register] = look_up(values[operands[0]], _table(builder.module, self.tables[number]))
            elif name in _CALLED and not inline:
                given = [values[operand].value for operand in operands]
                given += [model.value.type(ir.Undefined)] * (4 - len(given))
                values[register] = Lanes(builder, call_at(builder, shared_operation(name), model.value.type, *given))
            else:
                values[register] = applied(name, [values[operand] for operand in operands], number, model)
        return [values[register] for register in self.results]

    @property
    def width(self) -> int:
        """Several registers side by side hide the latency of a polynomial, until they spill."""
        names = {step.name for step in self.steps.values()}
        is_latency_bound = self.cost < 4 * _ELEMENTARY_COST and names & {"sin", "cos", "tan"} and "power" not in names
        return min(16, register_width() * (4 if is_latency_bound else 2))

    def kernel(self) -> Kernel:
        inline = len(self.steps) <= _LONG_PROGRAM
        inputs, width = self.inputs, self.width if inline else register_width()
        block = ir.Function(ir.Module(), BLOCK, "block")
        block.attributes.add("nounwind")
        builder, (table, rows, _) = ir.IRBuilder(block.append_basic_block()), block.args
        columns = [builder.load(builder.gep(table, [INTEGER(k)])) for k in range(inputs + len(self.results))]
        with counting(builder, rows, width) as row:
            results = self.emit(builder, width, lambda place: Lanes.load(builder, columns[place], row, width), inline)
            for lanes, column in zip(results, columns[inputs:]):
                lanes.store(column, row)
        builder.ret_void()
        address, handle = load(block, 2 if len(self.steps) <= _HUGE_PROGRAM else 0)
        return Kernel(address, 0, inputs, len(self.results), width, handle)

    def scalar(self, is_single_result: bool, as_written: "Replay | None") -> Any:
        """A Numba function of numbers. Its code is built into each caller, so it does not depend on the kernel."""
        from numba import njit, types
        from numba.core import cgutils
        from numba.core.errors import TypingError
        from numba.extending import intrinsic

        returns = types.float64 if is_single_result else types.UniTuple(types.float64, len(self.results))

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
            pairs = zip(cgutils.unpack_tuple(builder, given[0], self.inputs), signature.args[0])
            numbers = [context.cast(builder, value, kind, types.float64) for value, kind in pairs]

            def emitted(replay: Replay) -> list[ir.Value]:
                results = replay.emit(builder, 1, lambda place: Lanes.broadcast(builder, numbers[place], 1))
                return [lanes.total() for lanes in results]

            values = emitted(self)
            if as_written:
                cells = [cgutils.alloca_once_value(builder, value) for value in values]
                with builder.if_then(builder.fcmp_unordered("uno", values[0], values[0]), likely=False):
                    for cell, value in zip(cells, emitted(as_written)):
                        builder.store(value, cell)
                values = [*map(builder.load, cells)]
            return values[0] if is_single_result else context.make_tuple(builder, returns, values)

        @intrinsic
        def formula(typing_context: Any, arguments: Any) -> Any:
            reals = types.Float | types.Integer | types.Boolean
            if len(arguments) != self.inputs or not all(isinstance(kind, reals) for kind in arguments):
                raise TypingError(f"The formula takes {self.inputs} real numbers, not {arguments}.")
            return returns(arguments), generate

        return njit(nogil=True)(lambda *arguments: formula(arguments))
