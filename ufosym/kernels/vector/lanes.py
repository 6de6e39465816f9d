"""Python operators that emit vector instructions.

Numba's own loops call scalar libm and pay for alias checks on short tiles. Code written on `Lanes` runs while a
kernel is being compiled, and leaves explicit vector code, which LLVM maps to AVX2, AVX-512 or NEON.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from llvmlite import binding, ir

from ufosym.kernels.vector.doubles import Doubles

WIDTH = 8
DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)
_INTRINSICS = ("fma", "sqrt", "fabs", "floor", "copysign")


@cache
def processor() -> tuple[str, str]:
    """The name and features to compile for. Numba's variables choose them."""
    name = os.environ.get("NUMBA_CPU_NAME") or binding.get_host_cpu_name()
    features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)


class Lanes(Doubles):
    """A vector of doubles, of their bit patterns, or of truth values."""

    # Of the processors that Numba supports, only some x86 ones lack it. There LLVM would call libm for each product.
    has_fma = not binding.get_process_triple().startswith("x86") or "+fma" in processor()[1].split(",")

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    @classmethod
    def broadcast(cls, builder: ir.IRBuilder, scalar: ir.Value, width: int = WIDTH) -> Lanes:
        empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
        first = builder.insert_element(empty, scalar, INTEGER(0))
        return cls(builder, builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), width)([0] * width)))

    @classmethod
    def load(cls, builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value, width: int = WIDTH) -> Lanes:
        address = builder.bitcast(builder.gep(pointer, [offset]), ir.VectorType(DOUBLE, width).as_pointer())
        return cls(builder, builder.load(address, align=8))

    def store(self, pointer: ir.Value, offset: ir.Value) -> None:
        address = self.builder.bitcast(self.builder.gep(pointer, [offset]), self.value.type.as_pointer())
        self.builder.store(self.value, address, align=8)

    @property
    def width(self) -> int:
        return self.value.type.count

    def like(self, other: Lanes | float) -> Lanes:
        """`other` as lanes of this type."""
        if isinstance(other, Lanes):
            return other
        number = float(other) if self.value.type.element == DOUBLE else other
        return Lanes(self.builder, self.value.type([self.value.type.element(number)] * self.width))

    def apply(self, name: str, *others: Lanes) -> Lanes:
        builder, values = self.builder, [self.value, *(other.value for other in others)]
        if name in _INTRINSICS:
            return Lanes(builder, _call(builder, f"llvm.{name}.v{self.width}f64", values))
        return Lanes(
            builder, builder.fcmp_ordered(name, *values) if name[0] in "<>=" else getattr(builder, name)(*values)
        )

    def choose(self, yes: Lanes | float, no: Lanes | float) -> Lanes:
        model = Lanes(self.builder, ir.VectorType(DOUBLE, self.width)(None))
        return Lanes(self.builder, self.builder.select(self.value, model.like(yes).value, model.like(no).value))

    def each(self, function: Callable[..., ir.Value], *others: Lanes) -> Lanes:
        """A function of scalars, lane by lane."""
        builder, result = self.builder, self.value
        for lane in map(INTEGER, range(self.width)):
            scalars = [builder.extract_element(argument.value, lane) for argument in (self, *others)]
            result = builder.insert_element(result, function(*scalars), lane)
        return Lanes(builder, result)

    def libm(self, name: str, *others: Lanes) -> Lanes:
        return self.each(lambda *scalars: _call(self.builder, name, scalars), *others)

    def patched(self, outside: Lanes, slow: Callable[[], Lanes]) -> Lanes:
        """The slow code runs only if some lane needs it."""
        builder = self.builder
        flags = builder.bitcast(outside.value, ir.IntType(outside.width))
        before = builder.block
        with builder.if_then(builder.icmp_unsigned("!=", flags, flags.type(0)), likely=False):
            mended = outside.choose(slow(), self)
            after = builder.block
        result: Any = builder.phi(self.value.type)
        result.add_incoming(self.value, before)
        result.add_incoming(mended.value, after)
        return Lanes(builder, result)

    def bits(self) -> Lanes:
        return Lanes(self.builder, self.builder.bitcast(self.value, ir.VectorType(INTEGER, self.width)))

    def as_double(self) -> Lanes:
        return Lanes(self.builder, self.builder.bitcast(self.value, ir.VectorType(DOUBLE, self.width)))

    def total(self) -> ir.Value:
        """The sum of the lanes, in a fixed order."""
        lanes = self
        while lanes.width > 1:
            half = lanes.width // 2
            picks = (ir.VectorType(ir.IntType(32), half)(list(range(k, k + half))) for k in (0, half))
            low, high = (Lanes(self.builder, self.builder.shuffle_vector(lanes.value, lanes.value, p)) for p in picks)
            lanes = low + high
        return self.builder.extract_element(lanes.value, INTEGER(0))


def _call(builder: ir.IRBuilder, name: str, arguments: Sequence[ir.Value]) -> ir.Value:
    signature = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, signature, name), arguments)
