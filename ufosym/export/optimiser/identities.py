"""Finds steps that are one rational function in two spellings, such as the two triangles of a symmetric matrix.

Every step is evaluated at two random points modulo a prime, at which two different ones agree with a chance of
about 1e-19 times their degree. Functions count as further variables, but sin**2 + cos**2 is 1.

A step gives way only to one whose terms are no larger, so the bound on its rounding error does not grow. A sum of
inputs counts as a variable too: x - 1 is exact near 1, which no other spelling of (x - 1)*y is.
"""

import math
import random
from collections import defaultdict
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from ufosym.export.graph import Code, Step
from ufosym.export.optimiser.powers import simple_fraction
from ufosym.export.optimiser.sensitivity import JUMPS, feeding

_PRIME = 2**64 - 59
_SUMS = ("add", "subtract", "add_scaled", "shift")
_PASSING_NAN = {*_SUMS, "scale", "multiply", "divide", "sin", "cos"}
_MOST_RIVALS = 3  # Steps of one value, but for a constant factor, that a later one is compared with.


@lru_cache(maxsize=1024)
def _residue(number: float) -> int:
    above, below = simple_fraction(number).as_integer_ratio()
    return above * pow(below, -1, _PRIME) % _PRIME


_RATIOS = {_residue(sign * n / 16): sign * n / 16 for n in (*range(1, 17), *range(24, 257, 8)) for sign in (1, -1)}


class _Value(NamedTuple):
    """The residues at the two points, and the sum of the sizes of the terms at a third, real point."""

    first: int
    second: int
    size: float

    def plus(self, other: "_Value", sign: int = 1) -> "_Value":
        return _Value((self[0] + sign * other[0]) % _PRIME, (self[1] + sign * other[1]) % _PRIME, self[2] + other[2])

    def times(self, other: "_Value") -> "_Value":
        return _Value(self[0] * other[0] % _PRIME, self[1] * other[1] % _PRIME, self[2] * other[2])

    @lru_cache(maxsize=256)  # noqa: B019  A tuple of numbers.
    def power(self, exponent: float) -> "_Value | None":
        """Modulo this prime every number has one cube root and one fifth root, as it has among the reals."""
        fraction = simple_fraction(exponent) if abs(exponent) < 32 else None
        if not (fraction and fraction.denominator in (1, 3, 5) and self[0] and self[1] and 1e-9 < self[2] < 1e9):
            return None
        whole = fraction.numerator * pow(fraction.denominator, -1, _PRIME - 1)
        return _Value(pow(self[0], whole, _PRIME), pow(self[1], whole, _PRIME), self[2] ** exponent)


def _constant(number: float) -> _Value:
    return _Value(_residue(number), _residue(number), abs(number))


class _Numbering:
    """`causes` has a bit for each of the `sources` that makes a new register NaN by being so."""

    def __init__(self, code: Code) -> None:
        self.graph, self.random = code.graph.successor(), random.Random(0)
        self.values: dict[int, _Value] = {}
        self.causes: dict[int, int] = {}
        self.own_causes: dict[int, int] = {}
        self.sources: list[int] = []
        self._of_inputs: set[int] = set()
        self._waves: dict[int, tuple[_Value, _Value]] = {}
        self._classes = defaultdict[int, list[tuple[int, int]]](list)
        self.add(Step("constant", (), 1.0))

    def _point_on_circle(self) -> tuple[int, int]:
        t = self.random.randrange(_PRIME)
        scale = pow(1 + t * t, -1, _PRIME)
        return 2 * t * scale % _PRIME, (1 - t * t) * scale % _PRIME

    def _variable(self) -> _Value:
        return _Value(self.random.randrange(1, _PRIME), self.random.randrange(1, _PRIME), self.random.uniform(0.6, 1.4))

    def _sine_and_cosine(self, angle: int) -> tuple[_Value, _Value]:
        if angle not in self._waves:
            (s1, c1), (s2, c2) = self._point_on_circle(), self._point_on_circle()
            self._waves[angle] = _Value(s1, s2, 0.8), _Value(c1, c2, 0.6)
        return self._waves[angle]

    def _value(self, register: int) -> _Value | None:
        """None for a step that counts as a variable."""
        name, operands, number = self.graph.steps[register]
        if name == "variable" or (name in (*_SUMS, "scale") and self._of_inputs.issuperset(operands)):
            self._of_inputs.add(register)
        if name in ("constant", "scale", "shift", "add_scaled") and not (
            math.isfinite(number) and (number or name == "constant")
        ):
            return None
        if register in self._of_inputs and name != "scale":
            return None
        parts = [self.values[operand] for operand in operands]
        match name:
            case "constant":
                self._of_inputs.add(register)
                return _constant(number)
            case "add" | "subtract":
                return parts[0].plus(parts[1], 1 if name == "add" else -1)
            case "shift":
                return parts[0].plus(_constant(number))
            case "scale" | "add_scaled":
                return reduce(_Value.plus, parts[1:], parts[0].times(_constant(number)))
            case "multiply":
                return parts[0].times(parts[1])
            case "divide":
                inverse = parts[1].power(-1.0)
                return inverse and parts[0].times(inverse)
            case "power" if (exponent := self.graph.literal(operands[1])) is not None:
                return parts[0].power(exponent)
            case "sin" | "cos":
                return self._sine_and_cosine(operands[0])[name == "cos"]
        return None

    def add(self, step: Step, may_replace: bool = False) -> int:
        register = self.graph.add(step)
        if register not in self.values:
            value = self._value(register)
            self.values[register] = value or self._variable()
            self.own_causes[register] = self._own_cause(step, register)
            self.causes[register] = reduce(
                or_, (self.causes[k] for k in step.operands if step.name in _PASSING_NAN), self.own_causes[register]
            )
        first, second, size = self.values[register]
        if not (first and second):
            return self.add(Step("constant", (), 0.0)) if may_replace else register
        inverse = pow(second, -1, _PRIME)
        rivals = self._classes[first * inverse % _PRIME]
        for rival, own_inverse in rivals if may_replace else ():
            ratio = _RATIOS.get(second * own_inverse % _PRIME)
            is_as_safe = ratio and not self.causes[rival] & ~self.causes[register]
            if rival != register and ratio and is_as_safe and abs(ratio) * self.values[rival].size <= size * (1 + 1e-9):
                if (number := self.graph.literal(rival)) is not None:
                    return self.add(Step("constant", (), ratio * number))
                return rival if ratio == 1 else self.add(Step("scale", (rival,), ratio))
        if len(rivals) < _MOST_RIVALS and (register, inverse) not in rivals:
            rivals.append((register, inverse))
        return register

    def _own_cause(self, step: Step, register: int) -> int:
        """A bit, if the step can be NaN or infinite though its operands are not. A quotient's is its divisor's."""
        if step.name == "divide":
            step = Step("divide", (self.add(Step("constant", (), 1.0)), step.operands[1]))
            if self.graph.literal(step.operands[1]):
                return 0
            if register != self.graph.add(step):
                return self.own_causes[self.add(step)]
        elif (step.name in _PASSING_NAN or step.name == "constant") and math.isfinite(step.number):
            return 0
        self.sources.append(register)
        return 1 << len(self.sources) - 1

    def restored(self, register: int, causes: int) -> int:
        """With a term that is zero, but NaN where a part that cancelled is not finite."""
        missing = causes & ~self.causes[register]
        zeros = []
        while missing:
            source = self.sources[missing.bit_length() - 1]
            zeros.append(self.add(Step("scale", (source,), 0.0)))
            missing &= ~self.causes[source]
        if not zeros:
            return register
        poison = reduce(lambda a, b: self.add(Step("add", (a, b))), zeros[::-1])
        self.graph.grouped.add(poison)
        return poison if self.graph.literal(register) == 0 else self.add(Step("add", (register, poison)))


def without_repeats(code: Code) -> Code:
    steps, numbering = code.steps(), _Numbering(code)
    verbatim, places, causes = feeding(steps, JUMPS), dict[int, int](), dict[int, int]()
    for register, (name, operands, number) in steps.items():
        is_passing = name in _PASSING_NAN
        moved = [places[k] if is_passing else numbering.restored(places[k], causes[k]) for k in operands]
        step = Step(name, tuple(sorted(moved) if name in ("add", "multiply") else moved), number)
        places[register] = numbering.add(step, is_passing and name != "scale" and register not in verbatim)
        own = numbering.own_causes[numbering.graph.add(step)]
        causes[register] = reduce(or_, (causes[k] for k in operands if is_passing), own)
    results = [numbering.restored(places[register], causes[register]) for register in code.results]
    code.graph.pass_marks(numbering.graph, places)
    return Code(numbering.graph, results)
