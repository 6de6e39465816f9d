"""Elementary functions as plain arithmetic, so that the user's compiler can vectorise them, which it cannot with libm.

A loop over rows gets a body with no branches. Scalar code computes its sines and exponentials several at a time.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ufosym.export.graph import Code, Graph, Step
from ufosym.export.optimiser.singularities import EDGES, decisive, feeding, never_negative, unconditional, vanishing
from ufosym.export.tracing import ALL_OPERATIONS, BranchFree, Traced, applied
from ufosym.kernels.vector import vector_math

# The step "batch" fills an array with the first of its functions of each operand, then likewise with any others.
_FAMILIES = {"sin": "angle", "cos": "angle", "tanh": "hyperbolic", "sinh": "hyperbolic", "cosh": "hyperbolic"}
_FAMILIES |= {name: name for name in ("exp", "log", "atan")}
_RANGES = {"angle": (-vector_math.LARGEST_SHORT_ANGLE, vector_math.LARGEST_SHORT_ANGLE), "log": (1e-300, 1e300)}
_RANGES |= {"exp": (-700.0, 700.0), "hyperbolic": (-700.0, 700.0), "atan": (-1e300, 1e300)}
_THIRDS = {count / 3: count for count in (-2, -1, 1, 2)}
_FEWEST_CALLS, _LONG = 4, 40  # In a short formula, fewer calls are not worth a helper routine that is longer.
_LONGEST_LOOP = 4000  # Steps. A longer body takes the compiler seconds, and runs out of registers.


class _InRange(BranchFree):
    """For code whose caller has checked the range."""

    def patched(self, outside: object, slow: object) -> "_InRange":
        return self

    def apply(self, name: str, *others: Traced) -> Traced:
        return self.call(name, *others) if name == "copysign" else super().apply(name, *others)

    def choose(self, yes: Traced | float, no: Traced | float) -> Traced:
        """The lesser of two numbers is one instruction."""
        pair = tuple(self.as_double().like(value).register for value in (yes, no))
        is_lesser = self.graph.steps[self.register] == Step("mask_less", pair)
        return _InRange(self.graph, self.graph.emit("lesser", *pair)) if is_lesser else super().choose(yes, no)


class Method(NamedTuple):
    """What a batch computes for each operand, if all of them lie between `low` and `high`."""

    low: float
    high: float
    code: Code


def batch_methods(functions: Sequence[str], width: int) -> list[Method]:
    """The first that holds is used, and else libm."""

    def method(low: float, high: float, compute: Callable[[Any], Sequence[Any]]) -> Method:
        graph = Graph()
        return Method(low, high, Code(graph, [v.register for v in compute(_InRange(graph, graph.emit("variable", 0)))]))

    limits = _RANGES[_FAMILIES[functions[0]]]
    if tuple(functions) != ("sin", "cos"):
        return [method(*limits, lambda x: [getattr(vector_math, name)(x) for name in functions])]
    principal = method(-math.pi, math.pi, vector_math.principal_sine_and_cosine)
    return [principal, method(*limits, vector_math.sine_and_cosine)] if width > 1 else [principal]


def batch_note(functions: Sequence[str], width: int) -> str:
    if width == 1:
        return f"{' and '.join(functions)} of one number, within 4 ulp."
    return f"{' and '.join(functions)} of {width} numbers, within 4 ulp. The compiler computes them side by side."


def thirds_code(count: int) -> Code:
    """The body of the step "thirds", x**(count/3), which takes half the time of pow."""
    graph = Graph()
    x = Traced(graph, graph.emit("variable", 0))
    quick, slow = Traced(graph, _InRange(graph, x.register).thirds(count).register), x.call("power", count / 3)
    margin = (x - 1e-140) * (1e140 - x)  # Positive within the range.
    return Code(graph, [(margin > 0.0).choose(quick, slow).register])


def _with_cube_roots(code: Code) -> Code:
    steps = code.steps()
    powers = {register for register, step in steps.items() if step.name == "power"}
    if not powers or not (powers := powers - decisive(code, steps)):
        return code

    def rewrite(graph: Graph, step: Step, register: int) -> int:
        count = register in powers and _THIRDS.get(graph.literal(step.operands[1]) or 0.0)
        return graph.emit("thirds", step.operands[0], number=count) if count else graph.add(step)

    return code.rewritten(rewrite)


def _with_plain_exponentials(code: Code) -> Code:
    """expm1 is several times as slow as exp, and is needed only near zero."""
    fixed = decisive(code, code.steps())

    def rewrite(graph: Graph, step: Step, register: int) -> int:
        if step.name != "expm1" or register in fixed:
            return graph.add(step)
        is_near = graph.emit("less", graph.emit("abs", *step.operands), graph.constant(0.5))
        return graph.emit(
            "select", is_near, graph.add(step), graph.emit("shift", graph.emit("exp", *step.operands), number=-1.0)
        )

    return code.rewritten(rewrite)


def _batches(steps: dict[int, Step], calls: set[int], width: int) -> tuple[dict[int, int], dict[int, Step]]:
    """For each register the most calls on a path to it, and for each call its batch: one of calls at that depth."""
    depths, batches = dict[int, int](), dict[int, Step]()
    waiting = defaultdict[tuple[int, str], defaultdict[int, list[int]]](lambda: defaultdict(list))
    for register, (name, operands, _) in steps.items():
        depths[register] = max((depths[operand] for operand in operands), default=0) + (register in calls)
        if register in calls:
            waiting[depths[register], _FAMILIES[name]][operands[0]].append(register)
    for users in waiting.values():
        arguments = sorted(users, key=lambda argument: -len(users[argument]))
        for row in (arguments[k : k + width] for k in range(0, len(arguments), width)):
            members = [register for argument in row for register in users[argument]]
            functions = tuple(sorted({steps[register].name for register in members}, reverse=True))
            padded = (*row, *row[-1:] * (len(row) == 3))
            batches |= dict.fromkeys(members if len(members) > 1 else (), Step("batch", padded, functions))
    return depths, batches


def batched(code: Code, width: int) -> Code:
    """Calls that do not depend on one another are made up to `width` at a time."""
    code = _with_cube_roots(code) if len(code.steps()) >= _LONG else code
    steps = code.steps()
    names = [step.name for step in steps.values()]
    if "expm1" in names and sum(name in ("exp", "expm1") for name in names) > 1:
        code = _with_plain_exponentials(code)
        steps = code.steps()
    free = unconditional(code, steps) - feeding(steps, EDGES - {"log1p"} | {"sign"})
    calls = {k for k in free if steps[k].name in _FAMILIES and code.graph.literal(*steps[k].operands) is None}
    if width < 4:  # Two at a time, only a sine and cosine together beat libm.
        calls = {k for k in calls if _FAMILIES[steps[k].name] == "angle"}
        counts = Counter(steps[k].operands for k in calls)
        calls = {k for k in calls if counts[steps[k].operands] == 2}
    if len(calls) < (_FEWEST_CALLS if len(steps) < _LONG else 2):
        return code
    (depths, batches), graph, places = _batches(steps, calls, width), code.graph.successor(), dict[int, int]()
    for register in sorted(steps, key=lambda k: (depths[k], k not in calls)):
        name, operands, number = batches.get(register, steps[register])
        places[register] = graph.add(Step(name, tuple([places[operand] for operand in operands]), number))
        if register in batches:
            item = len(operands) * number.index(steps[register].name) + operands.index(*steps[register].operands)
            places[register] = graph.emit("item", places[register], number=item)
    code.graph.pass_marks(graph, places)
    return Code(graph, [places[register] for register in code.results])


def may_fuse(code: Code, is_checked: bool) -> bool:
    """Whether no a*b - c*d comes before a pole, an edge or a jump. With FMA, that is not zero even where a*b is c*d.

    Code that `is_checked` leaves the points near a zero to the formula as written.
    """
    steps = code.steps()
    sums = decisive(code, steps) | (set() if is_checked else vanishing(steps) - never_negative(steps))
    for name, operands, _ in (steps[register] for register in sums):
        is_of_products = all(steps[k].name in ("multiply", "scale") for k in operands[name == "add_scaled" :])
        if name in ("add", "subtract", "add_scaled") and is_of_products:
            return False
    return True


def branch_free(code: Code) -> Code | None:
    """The same results, but NaN also where an argument is too large for a polynomial. None if a step needs libm."""
    steps = code.steps().values()
    if len(steps) > _LONGEST_LOOP or any(
        name != "variable" and (name not in ALL_OPERATIONS or ALL_OPERATIONS[name].scalar) for name, _, _ in steps
    ):
        return None

    def rewrite(graph: Graph, step: Step, _: int) -> int:
        if step.name in ("variable", "constant", "scale", "shift", "add_scaled"):
            return graph.add(step)
        if step.name == "power" and (count := _THIRDS.get(graph.literal(step.operands[1]) or 0.0)):
            return BranchFree(graph, step.operands[0]).thirds(count).register
        operands = [BranchFree(graph, operand) for operand in step.operands]
        return applied(step.name, operands, step.number, operands[0]).register

    code = code.rewritten(rewrite)
    return code if len(code.steps()) <= _LONGEST_LOOP else None
