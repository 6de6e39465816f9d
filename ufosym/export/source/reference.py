"""A formula's true value from mpmath. It shares no code with the lowering that it checks."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from ufosym.core.building import evalf
from ufosym.core.routine import Routine
from ufosym.numerics.multiprecision import Evaluator, OutOfReach, context

_DIGITS = 60
_TRIALS = 2


class OutOfRange(ArithmeticError):
    """Some part of the formula overflows, underflows or has a pole, so floating point has no right answer."""


@dataclass(frozen=True)
class Truth:
    """A real or complex value, and how far rounding moves it."""

    value: Any
    doubt: float


class Reference:
    """Evaluates a routine in many digits, and again with a rounding error of `epsilon` in every operation."""

    def __init__(
        self, routine: Routine, epsilon: float = 2.0**-52, largest: float = 1e300, is_complex: bool = False
    ) -> None:
        self.epsilon, self.largest, self._kind = epsilon, largest, complex if is_complex else float
        self._evaluator = Evaluator(routine, routine.inputs, is_complex)
        # sympy raises its precision until a constant's digits are sure, as floor(log(8)/log(2)) needs.
        nodes = enumerate(self._evaluator.nodes)
        values = {place: evalf(node, _DIGITS) for place, node in nodes if getattr(node, "is_number", False)}
        self._constants = {place: value for place, value in values.items() if value.is_Number or not is_complex}

    def __len__(self) -> int:
        return len(self._evaluator.nodes)

    def _run(self, point: Sequence[Any], seed: int, size: float) -> list[Any]:
        noise, mp = random.Random(seed), context()

        def rounded(place: int, value: Any) -> Any:
            if place in self._constants:
                number = self._constants[place]
                return mp.mpf(number) if value is not None and number.is_Number else None
            error = noise.uniform(-size, size)
            if isinstance(value, mp.mpc) and 1 / self.largest < abs(value) < self.largest:
                return value + value * error * mp.expjpi(noise.random())
            if isinstance(value, mp.mpc):
                raise OutOfRange
            if not isinstance(value, mp.mpf) or mp.isnan(value) or value == 0:
                return value
            if not 1 / self.largest < abs(value) < self.largest:
                raise OutOfRange
            return value if mp.isint(value) and abs(value) * self.epsilon < 1 else value + value * error

        try:
            values = self._evaluator(dict(zip(self._evaluator.symbols, point)), rounded)
        except OutOfReach:
            raise OutOfRange from None
        return [mp.nan if value is None else mp.mpmathify(value) for value in values]

    def _truths(self, run: Callable[[int, float], list[Any]]) -> list[Truth]:
        """Each trial is run with both signs, so that a value on a step or an edge is seen to be doubtful."""
        with context().workdps(_DIGITS):
            trials = [run(seed, sign * self.epsilon) for seed in range(_TRIALS) for sign in (1, -1)]
            return [
                Truth(self._kind(exact), max(_distance(exact, other) for other in others))
                for exact, *others in zip(run(0, 0.0), *trials)
            ]

    def values(self, point: Sequence[float]) -> list[Truth]:
        return self._truths(lambda seed, size: self._run(point, seed, size))

    def slopes(self, point: Sequence[float], *directions: Sequence[float]) -> list[Truth]:
        """Each output's derivative along a direction, or its second derivative along two, by central differences."""
        step = context().mpf(2) ** (-80 if len(directions) == 1 else -50)

        def run(seed: int, size: float) -> list[Any]:
            terms = []
            for signs in product((1, -1), repeat=len(directions)):
                moves = [sum(sign * step * d for sign, d in zip(signs, own)) for own in zip(*directions)]
                values = self._run([x + move for x, move in zip(point, moves)], seed, size)
                terms.append([math.prod(signs) * value for value in values])
            return [sum(row) / (2 * step) ** len(directions) for row in zip(*terms)]

        return self._truths(run)


def _distance(a: Any, b: Any) -> float:
    mp = context()
    if mp.isnan(a) or mp.isnan(b):
        return 0.0 if mp.isnan(a) and mp.isnan(b) else float("inf")
    return 0.0 if a == b else float(abs(a - b))
