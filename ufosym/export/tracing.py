"""Python operators that add steps to a graph."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ufosym.export.graph import Graph
from ufosym.kernels.vector.doubles import Doubles, residual, where
from ufosym.kernels.vector.operations import OPERATIONS, Operation
from ufosym.kernels.vector.vector_math import polynomial


def _is_moderate(value: Doubles, limit: Doubles) -> Doubles:
    return (abs(value) < limit) & (abs(value) * limit > 1.0)


# The kernels' operations, the two that slopes need besides, and the checks of a shortcut.
ALL_OPERATIONS = OPERATIONS | {
    "chain": Operation("ab", lambda a, b: where(a.equals(0.0), 0.0, a * b)),
    "defined": Operation("ab", lambda a, b: where(a.is_nan(), a, b)),
    "checked_margin": Operation("ab", lambda a, b: where(b >= 0.0, a, math.nan)),
    "checked_factor": Operation("abn", lambda a, b, n: where(_is_moderate(b, n) | b.equals(0.0), a, math.nan)),
    "checked_divisor": Operation("abn", lambda a, b, n: where(_is_moderate(b, n), a, math.nan)),
}
_STEPS = {"fadd": "add", "fsub": "subtract", "fmul": "multiply", "fdiv": "divide", "fabs": "abs"}
_STEPS |= {"<": "less", "<=": "less_equal", "==": "equal"}
_MIRRORED = {">": "<", ">=": "<="}
_BITWISE = {
    "and_": "bit_and",
    "or_": "bit_or",
    "xor": "bit_xor",
    "shl": "bit_left",
    "lshr": "bit_right",
    "add": "bit_add",
}
_SIGN_BIT = -(2**63)
_INVERSE_ROOT_BITS = 0x5FE6EB50C7B537A9  # Less half the bits of x, these are within 4% of 1/sqrt(x).
_INVERSE_CUBE_ROOT_BITS = 0x553EE0FF289DD796  # Likewise with a third of them, for 1/cbrt(x).


def applied(name: str, operands: Sequence[Doubles], number: float, model: Doubles) -> Any:
    """The value of a step, of the type of `model`."""
    operation = ALL_OPERATIONS[name]
    return operation.value(*operands, *([model.like(number)] if "n" in operation.operands else []))


class Traced(Doubles):
    """A register. Comparisons give 1, 0 or NaN, and a choice is a select."""

    def __init__(self, graph: Graph, register: int) -> None:
        self.graph, self.register = graph, register

    def like(self, other: "Traced | float") -> "Traced":
        return other if isinstance(other, Traced) else type(self)(self.graph, self.graph.constant(other))

    def call(self, name: str, *others: "Traced | float") -> "Traced":
        operands = [self.like(other).register for other in others]
        return type(self)(self.graph, self.graph.emit(name, self.register, *operands))

    def apply(self, name: str, *others: "Traced") -> "Traced":
        if name in _MIRRORED:
            return others[0].apply(_MIRRORED[name], self)
        if name == "fneg":
            return type(self)(self.graph, self.graph.emit("scale", self.register, number=-1.0))
        return self.call(_STEPS.get(name, name), *others)

    def choose(self, yes: "Traced | float", no: "Traced | float") -> "Traced":
        return self.call("select", yes, no)


class BranchFree(Traced):
    """A register of code that a compiler can vectorise. A truth value is a pattern of all ones or all zeros.

    Outside the range of its polynomial, an elementary function is NaN, and the caller must ask libm.
    """

    is_bits = False

    def _pattern(self, register: int) -> "BranchFree":
        pattern = type(self)(self.graph, register)
        pattern.is_bits = True
        return pattern

    def like(self, other: Traced | float) -> Traced:
        if self.is_bits and not isinstance(other, Traced):
            return self._pattern(self.graph.emit("pattern", number=int(other)))
        return super().like(other)

    def bits(self) -> "BranchFree":
        return self._pattern(self.register)

    def as_double(self) -> "BranchFree":
        return type(self)(self.graph, self.register)

    def apply(self, name: str, *others: Traced) -> Traced:
        match name:
            case "<" | "<=" | "==":
                return self._pattern(self.call(f"mask_{_STEPS[name]}", *others).register)
            case "not_":
                return self ^ -1
            case "copysign":
                return (abs(self).bits() | (others[0].bits() & _SIGN_BIT)).as_double()
            case "sqrt":
                return self._root()
            case _ if name in _BITWISE:
                return self._pattern(self.call(_BITWISE[name], *others).register)
        return super().apply(name, *others)

    def _root(self) -> Traced:
        """By Newton's method, exact on squares. C's own sqrt may set errno, which keeps a loop from vectorising."""
        inverse, half = (~(self.bits() >> 1)).plus_integer(_INVERSE_ROOT_BITS).as_double(), self * 0.5
        for _ in range(3):
            inverse = inverse * (1.5 - half * inverse * inverse)
        root = self * inverse
        root = root - residual(root, root, -self) * (inverse * 0.5)
        return root.patched(~(((self > 1e-290) & (self < 1e290)) | self.equals(0.0)), lambda: self)

    def thirds(self, count: int) -> Traced:
        """The power count/3 for a count from -2 to 2, within 2 ulp, from two steps of a series for the inverse root."""
        third = (self.bits() >> 2).plus_integer(self.bits() >> 4)
        for shift in (4, 8):
            third = third.plus_integer(third >> shift)
        inverse = (~third).plus_integer(_INVERSE_CUBE_ROOT_BITS).as_double()
        for _ in range(2):
            miss = 1.0 - (self * inverse) * (inverse * inverse)
            inverse = inverse + (inverse * miss) * polynomial(miss, (1 / 3, 2 / 9, 14 / 81, 35 / 243))
        power = {-2: inverse * inverse, -1: inverse, 1: self * inverse * inverse, 2: self * inverse}[count]
        if count == 1:  # One step of Newton's makes it exact on cubes.
            power = power - (power * power * power - self) * (inverse * inverse * (1 / 3))
        return power.patched(~((self > 1e-290) & (self < 1e290)), lambda: self)

    def choose(self, yes: Traced | float, no: Traced | float) -> Traced:
        first, second = (self.as_double().like(value).bits() for value in (yes, no))
        return ((first & self) | (second & ~self)).as_double()

    def patched(self, outside: Traced, slow: Callable[[], Traced]) -> Traced:
        return (self.bits() | outside).as_double()

    def rounded(self) -> Traced:
        return abs(self)
