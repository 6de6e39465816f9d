"""Python operators that record arithmetic on doubles, so that the elementary functions are written once.

`Lanes` records it as vector instructions, and the exports as source text. Importing this module loads no compiler.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Doubles | float], Any]:
    def apply(self: Doubles, other: Doubles | float) -> Any:
        return self.like(other).apply(name, self) if reflected else self.apply(name, self.like(other))

    return apply


class Doubles:
    """Doubles, their bit patterns, or truth values. Comparisons with NaN are false."""

    has_fma = False  # Whether a*b + c can be had with one rounding.

    def like(self, other: Any) -> Any:
        """`other` as a value of this type."""
        raise NotImplementedError

    def apply(self, name: str, *others: Any) -> Any:
        """An operation, by LLVM's name for it, with this as its first operand."""
        raise NotImplementedError

    def bits(self) -> Any:
        raise NotImplementedError

    def as_double(self) -> Any:
        raise NotImplementedError

    def choose(self, yes: Any, no: Any) -> Any:
        raise NotImplementedError

    def libm(self, name: str, *others: Any) -> Any:
        """A function of the C library."""
        raise NotImplementedError

    def patched(self, outside: Any, slow: Callable[[], Any]) -> Any:
        """This value, but `slow()` where the argument is `outside` the range in which it holds."""
        raise NotImplementedError

    def rounded(self) -> Any:
        """This positive sum, hidden from compilers that would turn (x + c) - c into x."""
        return self

    __add__, __radd__ = _operator("fadd"), _operator("fadd", True)
    __sub__, __rsub__ = _operator("fsub"), _operator("fsub", True)
    __mul__, __rmul__ = _operator("fmul"), _operator("fmul", True)
    __truediv__, __rtruediv__ = _operator("fdiv"), _operator("fdiv", True)
    __and__, __or__, __xor__ = _operator("and_"), _operator("or_"), _operator("xor")
    __lshift__, __rshift__, plus_integer = _operator("shl"), _operator("lshr"), _operator("add")
    __lt__, __le__, __gt__, __ge__, equals = map(_operator, ("<", "<=", ">", ">=", "=="))

    def __neg__(self) -> Any:
        return self.apply("fneg")

    def __invert__(self) -> Any:
        return self.apply("not_")

    def __abs__(self) -> Any:
        return self.apply("fabs")

    def is_nan(self) -> Any:
        return ~self.equals(self)


def intrinsic(name: str, *arguments: Doubles | float) -> Any:
    """One of fma, sqrt, floor and copysign."""
    model: Any = next(argument for argument in arguments if isinstance(argument, Doubles))
    first, *others = map(model.like, arguments)
    return first.apply(name, *others)


def fma(a: Doubles, b: Doubles | float, c: Doubles | float) -> Any:
    """a*b + c, with one rounding where the processor can."""
    return intrinsic("fma", a, b, c) if a.has_fma else a * b + c


def residual(a: Doubles, b: Doubles, c: Doubles) -> Doubles:
    """a*b + c for c near -a*b, where the rounding of the product must not count. Without FMA it is Dekker's product."""
    if a.has_fma:
        return fma(a, b, c)
    a_high, b_high = ((u.bits() & -(2**27)).as_double() for u in (a, b))
    a_low, b_low = a - a_high, b - b_high
    return (a_high * b_high + c) + a_high * b_low + a_low * b_high + a_low * b_low


def where(mask: Doubles, yes: Doubles | float, no: Doubles | float) -> Any:
    return mask.choose(yes, no)
