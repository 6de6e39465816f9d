"""Calls that serve several steps: one root for a base's fractional powers, a sine and cosine for a tangent."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from functools import lru_cache

from ufosym.export.graph import Code, Graph, Step
from ufosym.export.optimiser.singularities import decisive, verbatim

_FINEST_ROOT = 6  # A power of a root has as many times the root's error.
_LARGEST_POWER = 32


@lru_cache(maxsize=1024)
def simple_fraction(number: float) -> Fraction:
    """The fraction, such as 2/3, that a number is but for rounding; else the number exactly."""
    simple = Fraction(number).limit_denominator(100)
    return simple if abs(simple - number) <= 2 * math.ulp(number) and simple.denominator > 1 else Fraction(number)


def _split(exponent: float) -> tuple[int, Fraction]:
    """The whole and fractional parts of |exponent|."""
    return divmod(simple_fraction(abs(exponent)), 1)


def _fraction_of(graph: Graph, base: int, fraction: Fraction, wanted: set[Fraction]) -> int:
    if fraction.denominator <= 4 and fraction.denominator != 3:
        half = graph.emit("sqrt", base)
        return half if fraction.denominator == 2 else graph.whole_power(graph.emit("sqrt", half), fraction.numerator)
    others = [other for other in wanted if other.denominator not in (2, 4) and other.denominator <= _FINEST_ROOT]
    degree = math.lcm(*(other.denominator for other in others))
    if fraction in others and len(others) > 1 and degree <= _FINEST_ROOT:
        return graph.whole_power(graph.emit("power", base, graph.constant(1 / degree)), int(fraction * degree))
    return graph.emit("power", base, graph.constant(float(fraction)))


def _is_hypot(steps: dict[int, Step], uses: Counter[int], register: int) -> bool:
    """Whether the step is the root of a sum of two squares that nothing else needs."""
    if steps[register].name != "sqrt" or uses[total := steps[register].operands[0]] > 1 or steps[total].name != "add":
        return False
    return all(steps[k].name == "multiply" and len(set(steps[k].operands)) == 1 for k in steps[total].operands)


def with_hypot(code: Code) -> Code:
    """The one rewrite that needs no check: the root of two squares, which then cannot overflow before its value."""
    steps, uses = code.steps(), code.uses()
    roots = {register for register in steps if _is_hypot(steps, uses, register)}
    if not roots or not (roots := roots - decisive(code, steps)):
        return code

    def rewrite(graph: Graph, step: Step, register: int) -> int:
        if register not in roots:
            return graph.add(step)
        return graph.emit("hypot", *(graph.steps[k].operands[0] for k in graph.steps[step.operands[0]].operands))

    return code.rewritten(rewrite)


def with_shared_angles(code: Code) -> Code:
    """A tangent is a quotient if its angle's sine and cosine are computed anyway."""
    steps = code.steps()
    present = set(steps.values())
    tangents = {k for k, step in steps.items() if step.name == "tan"}
    tangents = {k for k in tangents if present >= {steps[k]._replace(name=name) for name in ("sin", "cos")}}
    if not tangents or not (tangents := tangents - verbatim(code, steps)):
        return code

    def rewrite(graph: Graph, step: Step, register: int) -> int:
        if register not in tangents:
            return graph.add(step)
        return graph.emit("divide", graph.emit("sin", *step.operands), graph.emit("cos", *step.operands))

    return code.rewritten(rewrite)


def with_shared_roots(code: Code) -> Code:
    steps = code.steps()
    if not any(step.name == "power" for step in steps.values()):
        return code
    exact, powers = verbatim(code, steps), defaultdict[int, dict[int, float]](dict)
    for register, (name, operands, _) in steps.items():
        exponent = code.graph.literal(operands[1]) if name == "power" and register not in exact else None
        if exponent and abs(exponent) < _LARGEST_POWER and exponent % 1:
            powers[operands[0]][register] = exponent

    def rewrite(graph: Graph, step: Step, register: int) -> int:
        if step.name != "power" or register not in (siblings := powers[steps[register].operands[0]]):
            return graph.add(step)
        fractions = [_split(exponent)[1] for exponent in siblings.values()]
        (whole, fraction), base = _split(siblings[register]), step.operands[0]
        is_shared = fractions.count(fraction) > 1 or sum(f.denominator <= _FINEST_ROOT for f in fractions) > 1
        if not is_shared and fraction.denominator not in (2, 4):
            return graph.add(step)
        power = _fraction_of(graph, base, fraction, set(fractions))
        power = graph.emit("multiply", power, graph.whole_power(base, whole)) if whole else power
        return power if siblings[register] > 0 else graph.emit("divide", graph.constant(1), power)

    return code.rewritten(rewrite)
