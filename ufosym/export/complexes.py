"""Complex arithmetic as steps on real and imaginary parts, so that every back end, and the slopes, stay real.

Branch cuts are sympy's. The inverse functions follow Kahan, "Branch cuts for complex elementary functions".
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.export.graph import Code, Graph, Step
from ufosym.export.optimiser.singularities import is_never_negative
from ufosym.export.tracing import Traced
from ufosym.functions.primitives import Definition, Known, reduction

Part = Traced | None  # None is a part that is always zero.
_PARTS = (sp.re, sp.im, sp.arg, sp.conjugate)
_RECIPROCAL_INVERSES = (sp.asec, sp.acsc, sp.acoth, sp.asech, sp.acot, sp.sinc)
_REAL_ON_REALS = {
    *("exp", "expm1", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh", "abs", "sign", "floor"),
    *("scale", "shift", "add_scaled", "add", "subtract", "multiply", "divide", "equal", "select"),
}


class ComplexGraph(Graph):
    """Steps whose values may be complex, with I and the functions that take a value apart."""

    def __init__(self, inputs: Sequence[sp.Basic], own_functions: Collection[str]) -> None:
        super().__init__(inputs, own_functions)
        self.known[sp.I] = self.emit("unit")

    def _constant_value(self, node: sp.Basic) -> sp.Expr | None:
        value = super()._constant_value(node)
        return None if value is sp.nan else value

    def call(self, function: type, *registers: int, known: Known = ()) -> int:
        if function in _PARTS:
            return self.emit(function.__name__, *registers)
        if function in _RECIPROCAL_INVERSES:
            parameters, body = reduction(function, 1)
            return self.inline(Definition(parameters, {}, body), registers)
        return super().call(function, *registers, known=known)


def _sum(a: Part, b: Part) -> Part:
    return b if a is None else a if b is None else a + b


def _minus(a: Part) -> Part:
    return None if a is None else -a


def _times(a: Part, b: Part | float) -> Part:
    if a is None or b is None:
        return None
    if isinstance(b, Traced):
        return b if a.graph.literal(a.register) == 1 else a if a.graph.literal(b.register) == 1 else a * b
    return a * b


@dataclass(frozen=True)
class Complex:
    graph: Graph
    re: Part
    im: Part = None

    def of(self, re: Part | float, im: Part = None) -> "Complex":
        return Complex(self.graph, Traced(self.graph, self.graph.constant(re)) if isinstance(re, float) else re, im)

    @property
    def parts(self) -> tuple[Traced, Traced]:
        zero = Traced(self.graph, self.graph.constant(0))
        return self.re or zero, self.im or zero

    def __add__(self, other: "Complex") -> "Complex":
        return self.of(_sum(self.re, other.re), _sum(self.im, other.im))

    def __neg__(self) -> "Complex":
        return self.of(_minus(self.re), _minus(self.im))

    def __sub__(self, other: "Complex") -> "Complex":
        return self + -other

    def __mul__(self, other: "Complex") -> "Complex":
        re = _sum(_times(self.re, other.re), _minus(_times(self.im, other.im)))
        return self.of(re, _sum(_times(self.re, other.im), _times(self.im, other.re)))

    def __truediv__(self, other: "Complex") -> "Complex":
        """The divisor is scaled to about 1 first, so that its squares cannot overflow."""
        if other.im is None:
            return self.each(lambda part: part / other.parts[0])
        if other.re is None:
            return -(self / other.of(other.im)).turned()
        size = abs(other.re) + abs(other.im)
        c, d = other.re / size, other.im / size
        return (self * self.of(c, -d)) / self.of(other.re * c + other.im * d)

    def each(self, function: Callable[[Traced], Traced]) -> "Complex":
        return self.of(self.re and function(self.re), self.im and function(self.im))

    def turned(self) -> "Complex":
        """Times I."""
        return self.of(_minus(self.im), self.re)

    def conjugate(self) -> "Complex":
        return self.of(self.re, _minus(self.im))

    def size(self) -> Traced:
        x, y = self.parts
        return x.call("hypot", y) if self.re and self.im else abs(y if self.im else x)

    def angle(self) -> Traced:
        """Adding 0 turns -0, whose angle would be -pi, into 0."""
        x, y = (self.graph.emit("shift", part.register, number=0.0) for part in self.parts)
        return Traced(self.graph, self.graph.emit("atan2", y, x))

    def if_real(self) -> Traced:
        x, y = self.parts
        return x if self.im is None else y.equals(0.0).choose(x, math.nan)


def _chosen(condition: Traced, yes: Complex, no: Complex) -> Complex:
    re, im = (condition.choose(first, second) for first, second in zip(yes.parts, no.parts))
    return yes.of(re, im if yes.im or no.im else None)


def _polar(size: Traced, angle: Traced) -> Complex:
    return Complex(size.graph, size * angle.call("cos"), angle.call("sin").call("chain", size))


def _sqrt(z: Complex) -> Complex:
    x, y = z.parts
    is_left, sign = x < 0.0, (y < 0.0).choose(-1.0, 1.0)
    large = (is_left.choose(-x, x) * 0.5 + z.size() * 0.5).call("sqrt")
    small = large.equals(0.0).choose(0.0, y / (large + large))
    return z.of(is_left.choose(sign * small, large), is_left.choose(sign * large, small))


def _exp(z: Complex) -> Complex:
    x, y = z.parts
    return _polar(x.call("exp"), y) if z.re else z.of(y.call("cos"), y.call("sin"))


def _expm1(z: Complex) -> Complex:
    x, y = z.parts
    half = (y * 0.5).call("sin")
    return z.of(x.call("expm1") * y.call("cos") - half * half * 2.0, _exp(z).im)


def _log(z: Complex) -> Complex:
    return z.of(z.size().call("log"), z.angle())


def _log1p(z: Complex) -> Complex:
    (x, y), (far, angle) = z.parts, _log(z + z.of(1.0)).parts
    return z.of((z.size() < 0.5).choose((x * (x + 2.0) + y * y).call("log1p") * 0.5, far), angle)


def _power(z: Complex, w: Complex) -> Complex:
    (p, q), size, angle = w.parts, z.size(), z.angle()
    if w.im is None:
        return _polar(size.call("power", p), p * angle)
    value = _polar(size.call("power", p) * (-q * angle).call("exp"), p * angle + q * size.call("log"))
    return _chosen(size.equals(0.0), z.of(size.call("power", p)), value)


def _sinh(z: Complex) -> Complex:
    x, y = z.parts
    return z.of(z.re and x.call("sinh") * y.call("cos"), z.im and x.call("cosh") * y.call("sin"))


def _cosh(z: Complex) -> Complex:
    x, y = z.parts
    return z.of(x.call("cosh") * y.call("cos"), z.re and z.im and x.call("sinh") * y.call("sin"))


def _tanh(z: Complex) -> Complex:
    x, y = z.parts
    t, u, cosh = x.call("tanh"), y.call("tan"), x.call("cosh")
    return z.of(t * (u * u + 1.0), u / cosh / cosh) / z.of((t * u) * (t * u) + 1.0)


def _asin(z: Complex) -> Complex:
    below, above = _sqrt(z.of(1.0) - z), _sqrt(z.of(1.0) + z)
    return z.of(z.parts[0].call("atan2", (below * above).parts[0]), (below.conjugate() * above).parts[1].call("asinh"))


def _acos(z: Complex) -> Complex:
    below, above = _sqrt(z.of(1.0) - z), _sqrt(z.of(1.0) + z)
    return z.of(below.parts[0].call("atan2", above.parts[0]) * 2.0, (above.conjugate() * below).parts[1].call("asinh"))


def _acosh(z: Complex) -> Complex:
    below, above = _sqrt(z - z.of(1.0)), _sqrt(z + z.of(1.0))
    return z.of((below.conjugate() * above).parts[0].call("asinh"), below.parts[1].call("atan2", above.parts[0]) * 2.0)


def _atanh(z: Complex) -> Complex:
    return (_log1p(z) - _log1p(-z)) * z.of(0.5)


_OPERATIONS: dict[str, Callable[..., Complex]] = {
    "add": Complex.__add__,
    "subtract": Complex.__sub__,
    "multiply": Complex.__mul__,
    "divide": Complex.__truediv__,
    "scale": Complex.__mul__,
    "shift": Complex.__add__,
    "add_scaled": lambda a, b, n: b + a * n,
    "power": _power,
    "sqrt": _sqrt,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": lambda z: -_sinh(z.turned()).turned(),
    "cos": lambda z: _cosh(z.turned()),
    "tan": lambda z: -_tanh(z.turned()).turned(),
    "asin": _asin,
    "acos": _acos,
    "atan": lambda z: -_atanh(z.turned()).turned(),
    "asinh": lambda z: _asin(-z.turned()).turned(),
    "acosh": _acosh,
    "atanh": _atanh,
    "abs": lambda z: z.of(z.size()),
    "sign": lambda z: _chosen(z.size().equals(0.0), z.of(0.0), z / z.of(z.size())),
    "floor": lambda z: z.each(lambda part: part.call("floor")),
    "re": lambda z: z.of(z.parts[0]),
    "im": lambda z: z.of(z.parts[1]),
    "arg": lambda z: z.of(z.size().equals(0.0).choose(math.nan, z.angle())),
    "conjugate": Complex.conjugate,
    "equal": lambda a, b: a.of((a - b).size().equals(0.0)),
    "select": lambda condition, yes, no: _chosen(condition.parts[0], yes, no),
}


class _Splitter:
    """`positive` holds the real registers that are never negative, whose roots and logarithms stay real."""

    def __init__(self, graph: Graph, variables: Mapping[int, Complex], positive: set[int]) -> None:
        self.graph, self.variables, self.positive = graph, variables, positive

    def _real(self, step: Step, operands: Sequence[Traced]) -> Complex:
        step = step._replace(operands=tuple(operand.register for operand in operands))
        register = self.graph.add(step)
        if is_never_negative(step, self.positive):
            self.positive.add(register)
        return Complex(self.graph, Traced(self.graph, register))

    def _stays_real(self, step: Step, operands: Sequence[Complex]) -> bool:
        if any(z.im is not None for z in operands):
            return False
        if step.name == "power" and (self.graph.literal(operands[1].parts[0].register) or 0.5).is_integer():
            return True
        is_positive = operands[0].parts[0].register in self.positive
        return step.name in _REAL_ON_REALS or (is_positive and step.name in ("sqrt", "log", "log1p", "power"))

    def value(self, step: Step, operands: list[Complex], is_imaginary: bool) -> Complex:
        if step.name == "variable":
            return self.variables[step.number]
        if step.name == "unit":
            return Complex(self.graph, None, Traced(self.graph, self.graph.constant(1)))
        if step.name not in _OPERATIONS:
            if is_imaginary and step.name not in ("less", "less_equal", "min", "max"):
                function: Any = getattr(step.number, "function", step.name)
                raise UnsupportedError(f"{function} of a complex value is not supported.")
            return self._real(step, [z.if_real() for z in operands])
        if self._stays_real(step, operands):
            return self._real(step, [z.parts[0] for z in operands])
        numbers = [operands[0].of(step.number)] if step.name in ("scale", "shift", "add_scaled") else []
        value = _OPERATIONS[step.name](*operands, *numbers)
        self.graph.grouped.update(part.register for part in value.parts)
        if step.name == "abs":
            self.positive.add(value.parts[0].register)
        return value


def split(code: Code, are_complex: Sequence[bool], are_positive: Sequence[bool]) -> tuple[Graph, list[Complex]]:
    """A real graph with the parts of each result. A complex input takes two variables in turn."""
    graph, variables, count = code.graph.successor(), {}, 0
    for place, is_complex in enumerate(are_complex):
        parts = [Traced(graph, graph.emit("variable", count + k)) for k in range(1 + is_complex)]
        variables[place], count = Complex(graph, *parts), count + len(parts)
    positive = {z.parts[0].register for z, is_positive in zip(variables.values(), are_positive) if is_positive}
    splitter, values, imaginary = _Splitter(graph, variables, positive), dict[int, Complex](), set[int]()
    for register, step in code.steps().items():
        is_imaginary = not imaginary.isdisjoint(step.operands)
        values[register] = splitter.value(step, [values[operand] for operand in step.operands], is_imaginary)
        if values[register].im is not None and (is_imaginary or not step.operands):
            imaginary.add(register)
        if register in code.graph.grouped:
            graph.grouped.update(part.register for part in values[register].parts)
    return graph, [values[register] for register in code.results]
