"""The lowered program as plain steps, which the exports extend with slopes and replay or print."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import sympy as sp

from ufosym.core.routine import Routine
from ufosym.functions.primitives import PRIMITIVES, Definition
from ufosym.kernels.programs.program import FIXED
from ufosym.numerics.lowering import Assembler

_VALUE, _A, _B = sp.symbols("value a b", cls=sp.Dummy)
_FLAT = {"variable", "constant", "sign", "floor", "less", "less_equal", "equal", "both"}
_CHOOSING = {"select", "min", "max"}
_FUNCTIONS = {name: function for function, name in PRIMITIVES.items()}
# sympy differentiates the other primitives. Its forms of these hold re and im, or lose digits.
_SLOPES = {
    "divide": lambda: (1 / _B, -_VALUE / _B),
    "sqrt": lambda: (1 / (2 * _VALUE),),
    "abs": lambda: (sp.sign(_A),),
    "tanh": lambda: (sp.cosh(_A) ** -2,),
    "acosh": lambda: (1 / (sp.sqrt(_A - 1) * sp.sqrt(_A + 1)),),
    "mod": lambda: (sp.S.One, (_VALUE - _A) / _B),
}


class Step(NamedTuple):
    """An operation of kernels/programs/program.py, or one of two that slopes need.

    chain(a, b) is a*b, but zero wherever a is, even if b is NaN. defined(a, b) is b, but NaN wherever a is.
    A variable's `number` is its place among the inputs.
    """

    name: str
    operands: tuple[int, ...] = ()
    number: float = 0.0


@cache
def _slopes(name: str, arity: int) -> tuple[Definition, ...]:
    parameters = (_A, _B)[:arity]
    if name in _SLOPES:
        slopes = _SLOPES[name]()
    else:
        call = _FUNCTIONS[name](*parameters)
        slopes = tuple(call.diff(parameter).xreplace({call: _VALUE}) for parameter in parameters)
    return tuple(Definition((_VALUE, *parameters), {}, slope) for slope in slopes)


class Graph(Assembler):
    """Step i computes register i. Steps that no result needs may be left over."""

    def __init__(self, inputs: Sequence[sp.Basic]) -> None:
        super().__init__(inputs)
        self.steps: list[Step] = []
        self._places: dict[Step, int] = {}

    def emit(self, name: str, *operands: int, number: float = 0.0, column: int = FIXED) -> int:
        step = Step(name, (), operands[0]) if name == "variable" else Step(name, operands, number)
        if step not in self._places:
            self._places[step] = len(self.steps)
            self.steps.append(step)
        return self._places[step]

    def constant(self, number: float) -> int:
        return self.emit("constant", number=float(number))

    def literal(self, register: int) -> float | None:
        step = self.steps[register]
        return step.number if step.name == "constant" else None

    def run(self, routine: Routine) -> list[int]:
        """The registers of the routine's outputs."""
        self.assign(routine.assignments)
        return [self.lower(output) for output in routine.outputs]

    def needed(self, results: Sequence[int]) -> list[int]:
        """The registers that the results depend on, in order."""
        live = set(results)
        for register in range(max(results, default=-1), -1, -1):
            if register in live:
                live.update(self.steps[register].operands)
        return sorted(live)

    def jacobian(self, outputs: Sequence[int], inputs: int) -> list[int]:
        """Each output's slopes in turn, by the first so many inputs."""
        variables = [self.emit("variable", place) for place in range(inputs)]
        return [slope for output in outputs for slope in self.gradient(output, variables)]

    def gradient(self, output: int, variables: Sequence[int]) -> list[int]:
        """Reverse differentiation: steps for the slope of `output` by each of the `variables` registers."""
        order, active = self.needed([output]), set(variables)
        for register in order:
            step = self.steps[register]
            if step.name not in _FLAT and not active.isdisjoint(step.operands):
                active.add(register)
        adjoints = {output: self.constant(1)}
        optional: set[int] = set()  # What a choice may discard: there a zero adjoint must silence an undefined slope.
        for register in reversed(order):
            step = self.steps[register]
            if register not in adjoints or step.name in _FLAT:
                continue
            for place, operand in enumerate(step.operands):
                if operand in active and (step.name, place) != ("select", 0):
                    share = self._share(register, place, adjoints[register], register in optional)
                    adjoints[operand] = self.emit("add", adjoints[operand], share) if operand in adjoints else share
                    if register in optional or step.name in _CHOOSING:
                        optional.add(operand)
        return [self.emit("defined", output, adjoints.get(variable, self.constant(0))) for variable in variables]

    def _share(self, register: int, place: int, adjoint: int, is_optional: bool) -> int:
        slope = self.slope(register, place)
        number = self.literal(slope)
        if self.literal(adjoint) == 1 or number == 1:
            return adjoint if number == 1 else slope
        if number is not None and math.isfinite(number):
            return self.emit("scale", adjoint, number=number)
        if self.steps[register].name in _CHOOSING and not is_optional:
            return self.emit("chain", slope, adjoint)
        return self.emit("chain" if is_optional else "multiply", adjoint, slope)

    def slope(self, register: int, place: int) -> int:
        """The derivative of a step by one of its operands."""
        name, operands, number = self.steps[register]
        linear = {"add": (1, 1), "subtract": (1, -1), "shift": (1,), "scale": (number,), "add_scaled": (number, 1)}
        if name in linear:
            return self.constant(linear[name][place])
        if name == "multiply":
            return operands[1 - place]
        if name == "select":
            return operands[0] if place == 1 else self._negated(operands[0])
        if name in _CHOOSING:
            is_first = self.emit("less", *(operands if name == "min" else operands[::-1]))
            return self._negated(is_first) if place else is_first
        if name == "power":
            return self._power_slope(register, place)
        return self.inline(_slopes(name, len(operands))[place], (register, *operands))

    def _power_slope(self, register: int, place: int) -> int:
        base, exponent = self.steps[register].operands
        if place:
            return self.emit("chain", register, self.emit("log", base))
        number = self.literal(exponent)
        lowered = self.emit("shift", exponent, number=-1.0) if number is None else self.constant(number - 1)
        return self.emit("multiply" if number else "chain", exponent, self.emit("power", base, lowered))
