"""Replays a graph on `Lanes`: as the loop of a fused kernel, or on single numbers inside the user's Numba code."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import ir

from ufosym.export.graph import Step
from ufosym.export.native import call_at, counting, load_for_good, register_width
from ufosym.export.ufuncs import BLOCK, Kernel
from ufosym.kernels.vector.lanes import DOUBLE, INTEGER, Lanes, where
from ufosym.kernels.vector.operations import OPERATIONS, Operation

_OPERATIONS = OPERATIONS | {
    "chain": Operation("ab", lambda a, b: where(a.equals(0.0), 0.0, a * b)),
    "defined": Operation("ab", lambda a, b: where(a.is_nan(), a, b)),
}
_ELEMENTARY = {"exp", "log", "power", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"}
_ELEMENTARY_COST = 30
_LONG_PROGRAM = 300  # Beyond it, calls to shared functions run faster than copies of them.
_HUGE_PROGRAM = 3000  # Beyond it, optimising doubles the time to compile and gains a sixth.
_CALLED = _ELEMENTARY | {name for name, operation in _OPERATIONS.items() if operation.scalar}


@cache
def _shared(name: str, width: int) -> int:
    """An operation as a function of its own, compiled once for all the formulas that call it."""
    operation, vector = _OPERATIONS[name], ir.VectorType(DOUBLE, width)
    function = ir.Function(ir.Module(), ir.FunctionType(vector, [vector] * len(operation.operands)), f"lanes_{name}")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(operation.value(*(Lanes(builder, argument) for argument in function.args)).value)
    return load_for_good(function)


class Replay:
    """The steps that some results need, by register."""

    def __init__(self, steps: dict[int, Step], results: Sequence[int], inputs: int) -> None:
        self.steps, self.results, self.inputs = steps, results, inputs
        names = [step.name for step in steps.values() if step.operands]
        self.cost = sum(_ELEMENTARY_COST if name in _CALLED else 1 for name in names)

    def emit(self, builder: ir.IRBuilder, width: int, read: Callable[[int], Lanes], inline: bool = True) -> list[Lanes]:
        """`read(k)` gives the lanes of input k."""
        model, values = Lanes(builder, ir.VectorType(DOUBLE, width)(None)), {}
        for register, (name, operands, number) in self.steps.items():
            if name == "variable":
                values[register] = read(int(number))
            elif name in _CALLED and not inline:
                given = (values[operand].value for operand in operands)
                values[register] = Lanes(builder, call_at(builder, _shared(name, width), model.value.type, *given))
            else:
                operation = _OPERATIONS[name]
                numbers = [model.like(number)] if "n" in operation.operands else []
                values[register] = operation.value(*(values[operand] for operand in operands), *numbers)
        return [values[register] for register in self.results]

    @property
    def width(self) -> int:
        """Several registers side by side hide the latency of a polynomial, until they spill."""
        names = {step.name for step in self.steps.values()}
        is_latency_bound = self.cost < 4 * _ELEMENTARY_COST and names & {"sin", "cos", "tan"} and "power" not in names
        return min(16, register_width() * (4 if is_latency_bound else 2))

    @property
    def is_worth_optimising(self) -> bool:
        return len(self.steps) <= _HUGE_PROGRAM

    def kernel(self, optimised: bool) -> Kernel:
        """Optimising takes up to ten times as long, and saves about a quarter of each row. The values are the same."""
        inline = optimised and len(self.steps) <= _LONG_PROGRAM
        inputs, width = max(self.inputs, 1), self.width if inline else register_width()
        block = ir.Function(ir.Module(), BLOCK, "block")
        block.attributes.add("nounwind")
        builder, (table, rows) = ir.IRBuilder(block.append_basic_block()), block.args
        columns = [builder.load(builder.gep(table, [INTEGER(k)])) for k in range(inputs + len(self.results))]
        with counting(builder, rows, width) as row:
            results = self.emit(builder, width, lambda place: Lanes.load(builder, columns[place], row, width), inline)
            for lanes, column in zip(results, columns[inputs:]):
                lanes.store(column, row)
        builder.ret_void()
        return Kernel(block, inputs, len(self.results), width, 2 if optimised else 0)

    def scalar(self, is_single_result: bool) -> Any:
        """A Numba function of numbers. Its code is built into each caller, so it does not depend on the kernel."""
        from numba import njit, types
        from numba.core import cgutils
        from numba.core.errors import TypingError
        from numba.extending import intrinsic

        returns = types.float64 if is_single_result else types.UniTuple(types.float64, len(self.results))

        def generate(context: Any, builder: ir.IRBuilder, signature: Any, given: Any) -> ir.Value:
            pairs = zip(cgutils.unpack_tuple(builder, given[0], self.inputs), signature.args[0])
            numbers = [context.cast(builder, value, kind, types.float64) for value, kind in pairs]
            results = self.emit(builder, 1, lambda place: Lanes.broadcast(builder, numbers[place], 1))
            values = [lanes.total() for lanes in results]
            return values[0] if is_single_result else context.make_tuple(builder, returns, values)

        @intrinsic
        def formula(typing_context: Any, arguments: Any) -> Any:
            reals = types.Float | types.Integer | types.Boolean
            if len(arguments) != self.inputs or not all(isinstance(kind, reals) for kind in arguments):
                raise TypingError(f"The formula takes {self.inputs} real numbers, not {arguments}.")
            return returns(arguments), generate

        return njit(nogil=True)(lambda *arguments: formula(arguments))
