"""Finds steps that are one rational function in two spellings, such as the two triangles of a symmetric matrix.

Every step is evaluated at two random points modulo a prime, at which two different ones agree with a chance of
about 1e-19 times their degree. Functions count as further variables, but sin**2 + cos**2 is 1.

A step gives way only to one whose terms are no larger, at any of many points of very different scales, and that has
as many sums among its factors: (a*b - c)**2 is accurate near zero, and its expansion is not. A sum of inputs counts
as a variable, since x - 1 is exact near 1, which no other spelling of (x - 1)*y is.
"""

import math
import random
from collections import defaultdict
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from ufosym.export.graph import ARITHMETIC, SUMS, Code, Graph, Step
from ufosym.export.optimiser.powers import simple_fraction
from ufosym.export.optimiser.singularities import EXACT, verbatim

_PRIME = 2**64 - 59
_POINTS, _SPREAD = 128, 12.0  # Real points, and the most bits by which a variable there differs from 1.
_MOST_RIVALS = 3  # Steps of one value, but for a constant factor, that a later one is compared with.


@lru_cache(maxsize=1024)
def _residue(number: float) -> int:
    above, below = simple_fraction(number).as_integer_ratio()
    return above * pow(below, -1, _PRIME) % _PRIME


_RATIOS = {_residue(sign * n / 16): sign * n / 16 for n in (*range(1, 17), *range(24, 257, 8)) for sign in (1, -1)}


class _Value(NamedTuple):
    """The residues at the two points, and the sum of the terms' sizes at each real one.

    `sums` counts the factors that may cancel, and `poles` has the first residue of each such divisor.
    """

    first: int
    second: int
    size: np.ndarray | float
    sums: int = 0
    poles: frozenset[int] = frozenset()

    def plus(self, other: "_Value", sign: int = 1) -> "_Value":
        first, second = (self.first + sign * other.first) % _PRIME, (self.second + sign * other.second) % _PRIME
        return _Value(
            first, second, self.size + other.size, max(1, min(self.sums, other.sums)), self.poles | other.poles
        )

    def times(self, other: "_Value") -> "_Value":
        first, second = self.first * other.first % _PRIME, self.second * other.second % _PRIME
        return _Value(first, second, self.size * other.size, self.sums + other.sums, self.poles | other.poles)

    def power(self, exponent: float) -> "_Value | None":
        """Modulo this prime every number has one cube root and one fifth root, as it has among the reals."""
        fraction = simple_fraction(exponent) if abs(exponent) < 32 else None
        if not (fraction and fraction.denominator in (1, 3, 5) and self.first and self.second):
            return None
        whole = fraction.numerator * pow(fraction.denominator, -1, _PRIME - 1) if exponent != -1 else -1
        first, second = (pow(residue, whole, _PRIME) for residue in self[:2])
        poles = self.poles | {self.first} if self.sums else self.poles
        return _Value(first, second, np.power(self.size, exponent), 0, poles)

    def is_as_accurate(self, other: "_Value", ratio: float) -> bool:
        is_as_factored = (self.sums >= other.sums or other.sums < 2) and self.poles <= other.poles
        return is_as_factored and bool(np.all(abs(ratio) * self.size / other.size <= 1 + 1e-9))


def _constant(number: float) -> _Value:
    return _Value(_residue(number), _residue(number), abs(number))


class _Numbering:
    def __init__(self, code: Code) -> None:
        self.graph, self.random, self._sizes = code.graph.successor(), random.Random(0), np.random.default_rng(0)
        self.values: dict[int, _Value] = {}
        self._exact: set[int] = set()
        self._waves: dict[int, tuple[_Value, _Value]] = {}
        self._classes = defaultdict[int, list[tuple[int, int]]](list)
        self.add(Step("constant", (), 1.0), False)

    def _point_on_circle(self) -> tuple[int, int]:
        t = self.random.randrange(_PRIME)
        scale = pow(1 + t * t, -1, _PRIME)
        return 2 * t * scale % _PRIME, (1 - t * t) * scale % _PRIME

    def _variable(self) -> _Value:
        sizes = np.exp2(self._sizes.uniform(-_SPREAD, _SPREAD, _POINTS))
        return _Value(self.random.randrange(1, _PRIME), self.random.randrange(1, _PRIME), sizes)

    def _sine_and_cosine(self, angle: int) -> tuple[_Value, _Value]:
        if angle not in self._waves:
            (s1, c1), (s2, c2), tangent = self._point_on_circle(), self._point_on_circle(), self._variable().size
            cosine = 1 / np.hypot(1, tangent)
            self._waves[angle] = _Value(s1, s2, tangent * cosine), _Value(c1, c2, cosine)
        return self._waves[angle]

    def _value(self, register: int) -> _Value | None:
        """None for a step that counts as a variable."""
        name, operands, number = self.graph.steps[register]
        if name in EXACT or (name in (*SUMS, "scale") and self._exact.issuperset(operands)):
            self._exact.add(register)
        if name in ("constant", "scale", "shift", "add_scaled") and not (
            math.isfinite(number) and (number or name == "constant")
        ):
            return None
        if name in SUMS and register in self._exact:
            return None
        parts = [self.values[operand] for operand in operands]
        match name:
            case "constant":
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

    def add(self, step: Step, may_replace: bool) -> int:
        register = self.graph.add(step)
        if register not in self.values:
            self.values[register] = self._value(register) or self._variable()
        value = self.values[register]
        if not (value.first and value.second):
            return self.add(Step("constant", (), 0.0), False) if may_replace else register
        inverse = pow(value.second, -1, _PRIME)
        rivals = self._classes[value.first * inverse % _PRIME]
        for rival, own_inverse in rivals if may_replace else ():
            ratio = _RATIOS.get(value.second * own_inverse % _PRIME)
            if rival != register and ratio and self.values[rival].is_as_accurate(value, ratio):
                if (number := self.graph.literal(rival)) is not None:
                    return self.add(Step("constant", (), ratio * number), False)
                return rival if ratio == 1 else self.add(Step("scale", (rival,), ratio), False)
        if len(rivals) < _MOST_RIVALS and (register, inverse) not in rivals:
            rivals.append((register, inverse))
        return register


def without_repeats(code: Code) -> Code:
    numbering, fixed = _Numbering(code), verbatim(code, code.steps())

    def rewrite(_: Graph, step: Step, register: int) -> int:
        step = step._replace(operands=tuple(sorted(step.operands))) if step.name in ("add", "multiply") else step
        return numbering.add(step, step.name in ARITHMETIC and step.name != "scale" and register not in fixed)

    with np.errstate(all="ignore"):  # Sizes that leave the range compare as NaN, and their step stays.
        return code.rewritten(rewrite, numbering.graph)
