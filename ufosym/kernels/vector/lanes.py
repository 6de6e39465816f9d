"""Python operators that emit vector instructions, so that the maths is written once for every kernel.

Numba's own loops call scalar libm and pay for alias checks on short tiles. Code written on `Lanes` runs while a
kernel is being compiled, and leaves explicit vector code, which LLVM maps to AVX2, AVX-512 or NEON.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

WIDTH = 8
DOUBLE, INTEGER = ir.DoubleType(), ir.IntType(64)


def _operator(method: str, reflected: bool = False) -> Callable[[Lanes, Lanes | float], Lanes]:
    def emit(self: Lanes, other: Lanes | float) -> Lanes:
        operands = [self.value, self.like(other).value]
        return Lanes(self.builder, getattr(self.builder, method)(*(operands[::-1] if reflected else operands)))

    return emit


def _comparison(symbol: str) -> Callable[[Lanes, Lanes | float], Lanes]:
    def emit(self: Lanes, other: Lanes | float) -> Lanes:
        return Lanes(self.builder, self.builder.fcmp_ordered(symbol, self.value, self.like(other).value))

    return emit


class Lanes:
    """A vector of doubles, of their bit patterns, or of truth values. Comparisons with NaN are false."""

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

    __add__, __radd__ = _operator("fadd"), _operator("fadd", True)
    __sub__, __rsub__ = _operator("fsub"), _operator("fsub", True)
    __mul__, __rmul__ = _operator("fmul"), _operator("fmul", True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", True)
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__, plus_integer = _operator("shl"), _operator("lshr"), _operator("add")
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))

    def __neg__(self) -> Lanes:
        return Lanes(self.builder, self.builder.fneg(self.value))

    def __invert__(self) -> Lanes:
        return self ^ 1

    def __abs__(self) -> Lanes:
        return intrinsic("fabs", self)

    def is_nan(self) -> Lanes:
        return ~self.equals(self)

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


def intrinsic(name: str, *arguments: Lanes | float) -> Lanes:
    """One of LLVM's vector intrinsics: fma, sqrt, fabs, floor, copysign."""
    model = next(argument for argument in arguments if isinstance(argument, Lanes))
    values = [model.like(argument).value for argument in arguments]
    return Lanes(model.builder, _call(model.builder, f"llvm.{name}.v{model.width}f64", values))


def fma(a: Lanes | float, b: Lanes | float, c: Lanes | float) -> Lanes:
    """a*b + c with one rounding."""
    return intrinsic("fma", a, b, c)


def where(mask: Lanes, yes: Lanes | float, no: Lanes | float) -> Lanes:
    model = Lanes(mask.builder, ir.VectorType(DOUBLE, mask.width)(None))
    return Lanes(mask.builder, mask.builder.select(mask.value, model.like(yes).value, model.like(no).value))


def libm(name: str, *arguments: Lanes) -> Lanes:
    """A scalar libm function, lane by lane."""
    builder, result = arguments[0].builder, arguments[0].value
    for lane in map(INTEGER, range(arguments[0].width)):
        scalars = [builder.extract_element(argument.value, lane) for argument in arguments]
        result = builder.insert_element(result, _call(builder, name, scalars), lane)
    return Lanes(builder, result)


def patched(fast: Lanes, outside: Lanes, slow: Callable[[], Lanes]) -> Lanes:
    """`fast`, with `slow()` in the lanes that are `outside` its range. The slow code runs only if there is one."""
    builder = fast.builder
    flags = builder.bitcast(outside.value, ir.IntType(outside.width))
    before = builder.block
    with builder.if_then(builder.icmp_unsigned("!=", flags, flags.type(0)), likely=False):
        mended = where(outside, slow(), fast)
        after = builder.block
    result: Any = builder.phi(fast.value.type)
    result.add_incoming(fast.value, before)
    result.add_incoming(mended.value, after)
    return Lanes(builder, result)
