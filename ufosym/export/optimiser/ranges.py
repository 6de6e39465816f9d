"""Which values a rewritten program must check, so that none of its steps overflows, underflows or is undefined.

A checked value is zero or lies between 2**-limit and 2**limit. From that follows a bound on the size of every sum and
product. Where a bound would leave the range of the type, one more value is checked.

Rounding must not hide a pole either. So a sum whose zero is one must keep a fair share of the size of its terms.
"""

import math
from typing import NamedTuple

from ufosym.export.graph import ARITHMETIC, SUMS, TOTAL, Code
from ufosym.export.optimiser.singularities import (
    EXACT,
    Steps,
    factors,
    never_negative,
    sheltered,
    unconditional,
    vanishing,
)

MARKS = ("finite", "nonzero")


class Format(NamedTuple):
    """A floating-point type."""

    exponent: int  # The largest binary one, less a margin for long sums.
    bits: int
    limits: tuple[int, ...]  # Those to try. The last still admits sin(pi) in doubles, and pascals in singles.
    cancellation: float  # Rounding stays well below this share, even where one such sum divides a term of another.


FORMATS = {"double": Format(1000, 53, (240, 120, 60), 1e6), "single": Format(120, 24, (30,), 1e3)}
_LEAST_SINE = 62  # No double that is not small itself has a sine or cosine below 2**-62.


class Checks(NamedTuple):
    """The kind of test for each register. A "divisor" is within the limit, a "factor" may also be zero, and a
    "margin" is not negative."""

    kinds: dict[int, str]
    limit: int


class _Bound(NamedTuple):
    """A value is zero, or between 2**-low and 2**high in size. A sum that holds it cannot cancel below 2**-grain.

    Where its rounding error is larger than the value, the lower bounds are on that error.
    """

    low: float
    grain: float
    high: float


def marked(code: Code) -> Code:
    """With a further result for each part that can make the formula undefined, so that no rewrite loses one."""
    steps, emit, marks = code.steps(), code.graph.emit, dict[int, None]()
    for register in sorted(unconditional(code, steps)):
        name, operands, _ = steps[register]
        if name == "divide":
            marks |= {emit("nonzero", factor): None for factor in factors(steps, operands[1])}
        elif name not in TOTAL and name != "constant":
            marks[emit("finite", register)] = None
    return Code(code.graph, [*code.results, *marks])


def _last_steps(steps: Steps) -> set[int]:
    """The registers that are only added to results. If one underflows, nothing magnifies what is lost."""
    magnified: set[int] = set()
    for register, (name, operands, number) in reversed(list(steps.items())):
        if register in magnified or name not in (*SUMS, "scale") or (name != "shift" and abs(number) > 1):
            magnified.update(operands)
    return steps.keys() - magnified


class _Bounds:
    """`kinds` lists the checks. `holds` is false if no checks would do, because a constant is too extreme."""

    def __init__(self, code: Code, number_format: Format, limit: int) -> None:
        self.steps, self.format = code.steps(), number_format
        self.checked, self.last = self._exactly(limit, limit), _last_steps(self.steps)
        self.bounds: dict[int, _Bound] = {}
        self.kinds: dict[int, str] = {}
        self.checks_products, self.holds = False, True
        steps = {k: self.steps[k] for k in sorted(self.steps.keys() - sheltered(code, self.steps))}
        for name, operands, _ in steps.values():
            if name in ("divide", "nonzero"):
                self.kinds |= dict.fromkeys(factors(self.steps, operands[-1]), "divisor")
        for register, (name, operands, _) in steps.items():
            if name in ARITHMETIC:
                self._fit(register)
            elif name == "finite":
                self._of(*operands)
            if register in self.kinds:
                self._check(register)

    def _exactly(self, low: float, high: float) -> _Bound:
        return _Bound(low, low + self.format.bits, high)

    def _number(self, number: float) -> _Bound:
        exponent = math.log2(abs(number) or 1.0)
        return self._exactly(-exponent, exponent) if math.isfinite(number) else self._exactly(math.inf, math.inf)

    def _check(self, register: int) -> None:
        self.kinds.setdefault(register, "factor")
        self.bounds[register] = self.checked

    def _of(self, register: int) -> _Bound:
        if register not in self.bounds:
            name, operands, number = self.steps[register]
            if name == "constant":
                self.bounds[register] = self._number(number)
            elif name in ("sin", "cos") and self.format.exponent > 4 * _LEAST_SINE:
                angle = self._of(*operands).low
                self.bounds[register] = self._exactly(max(angle * (name == "sin"), _LEAST_SINE), 0)
            else:
                self._check(register)
        return self.bounds[register]

    def _product(self, a: _Bound, b: _Bound) -> _Bound:
        low = a.low + b.low
        return _Bound(low, min(a.grain + b.low, a.low + b.grain, low + self.format.bits), a.high + b.high)

    def _step(self, register: int) -> _Bound:
        name, operands, number = self.steps[register]
        parts = [*map(self._of, operands)]
        if name in ("scale", "add_scaled"):
            parts[0] = self._product(parts[0], self._number(number))
        elif name == "shift":
            parts.append(self._number(number))
        elif name == "divide":
            parts[1] = self._exactly(parts[1].high, parts[1].low)
        if name in SUMS:
            return _Bound(grain := max(part.grain for part in parts), grain, max(part.high for part in parts))
        return parts[0] if name == "scale" else self._product(*parts)

    def _fit(self, register: int) -> None:
        def extent(bound: _Bound) -> float:
            return bound.high if register in self.last else max(bound.low, bound.high)

        while extent(bound := self._step(register)) > self.format.exponent:
            widest = max(self.steps[register].operands, key=lambda operand: extent(self._of(operand)))
            if extent(self._of(widest)) <= self.checked.high or self.steps[widest].name == "constant":
                self.holds = False
                break
            self._check(widest)
            self.checks_products = True
        self.bounds[register] = bound


def _margins(code: Code, cancellation: float) -> list[int]:
    """Steps that are negative where a sum whose zero matters has cancelled too far."""
    steps, emit, one = code.steps(), code.graph.emit, code.graph.constant(1)
    positive, rounded, sizes = never_negative(steps), set[int](), dict[int, int]()
    for register, (name, operands, _) in steps.items():
        is_exact = name != "add_scaled" and all(steps[k].name in EXACT for k in operands)
        may_cancel = name in SUMS and not is_exact and register not in positive
        if may_cancel or (name in (*ARITHMETIC, "abs") and not rounded.isdisjoint(operands[: 2 - (name == "divide")])):
            rounded.add(register)
    sums = sorted(k for k in (vanishing(steps) & rounded) - sheltered(code, steps) if steps[k].name in SUMS)

    def absolute(register: int) -> int:
        return register if register in positive else emit("abs", register)

    for register in code.graph.needed(sums):
        name, operands, number = steps[register]
        parts = [sizes[operand] for operand in operands]
        if name in ("sin", "cos", "constant"):
            sizes[register] = code.graph.constant(abs(number) if name == "constant" else 1)
        elif register in positive and register not in rounded:
            sizes[register] = register
        elif name == "abs" or (name == "multiply" and one in parts):
            sizes[register] = parts[-1] if parts[0] == one else parts[0]
        elif name == "divide" and register in rounded:
            sizes[register] = emit(name, parts[0], absolute(operands[1]))
        elif register in rounded or name in ("multiply", "scale"):
            sizes[register] = emit("add" if name == "subtract" else name, *parts, number=abs(number))
        else:
            sizes[register] = absolute(register)
    return [emit("subtract", emit("scale", absolute(k), number=cancellation), sizes[k]) for k in sums]


def checks(code: Code, precision: str) -> Checks | None:
    """With the widest limit that needs no further checks, or else the narrowest. None if a constant is too extreme."""
    for limit in FORMATS[precision].limits:
        bounds = _Bounds(code, FORMATS[precision], limit)
        if bounds.holds and not bounds.checks_products:
            break
    kinds = dict(sorted(bounds.kinds.items())) | dict.fromkeys(
        _margins(code, FORMATS[precision].cancellation), "margin"
    )
    return Checks(kinds, limit) if bounds.holds else None
