"""Elementary functions as plain arithmetic, so that the user's compiler can vectorise them, which it cannot with libm.

A loop over rows gets a body with no branches. Scalar code computes its sines and exponentials several at a time.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ufosym.export.graph import Code, Graph, Step
from ufosym.export.optimiser.sensitivity import EDGES, feeding
from ufosym.export.tracing import ALL_OPERATIONS, BranchFree
from ufosym.kernels.vector import vector_math

# The step "batch" fills an array with the first of its functions of each operand, then likewise with any second.
BATCH_LIMITS = {"sin": vector_math.LARGEST_SHORT_ANGLE, "cos": vector_math.LARGEST_SHORT_ANGLE, "exp": 700.0}
_FAMILIES = {"sin": "angle", "cos": "angle", "exp": "exp"}
_FEWEST_CALLS, _LONG = 4, 40  # In a short formula, fewer calls are not worth a helper routine that is longer.
_LONGEST_LOOP = 4000  # Steps. A longer body takes the compiler seconds, and runs out of registers.


class _InRange(BranchFree):
    """For code whose caller has checked the range."""

    def patched(self, outside: object, slow: object) -> "_InRange":
        return self


def batch_code(functions: Sequence[str]) -> Code:
    """What a batch computes for each operand within BATCH_LIMITS."""
    graph = Graph()
    x = _InRange(graph, graph.emit("variable", 0))
    values: Any = vector_math.sine_and_cosine(x) if len(functions) == 2 else [getattr(vector_math, functions[0])(x)]
    return Code(graph, [value.register for value in values])


def batch_note(functions: Sequence[str], width: int) -> str:
    return f"{' and '.join(functions)} of {width} numbers, within 3 ulp. The compiler computes them side by side."


def _unconditional(code: Code, steps: dict[int, Step]) -> set[int]:
    """The registers that are computed whichever branches are taken."""
    found = set(code.results)
    for register in reversed(list(steps)):
        if register in found:
            found.update(steps[register].operands[: 1 if steps[register].name == "select" else None])
    return found


def _with_plain_exponentials(code: Code) -> Code:
    """expm1 is several times as slow as exp, and is needed only near zero."""

    def rewrite(graph: Graph, step: Step) -> int:
        if step.name != "expm1":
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
        arguments = sorted(users, key=lambda argument: [steps[k].name for k in users[argument]] in (["sin"], ["cos"]))
        for row in (arguments[k : k + width] for k in range(0, len(arguments), width)):
            members = [register for argument in row for register in users[argument]]
            functions = tuple(sorted({steps[register].name for register in members}, reverse=True))
            padded = (*row, *row[-1:] * (len(row) % 2))
            batches |= dict.fromkeys(members if len(members) > 1 else (), Step("batch", padded, functions))
    return depths, batches


def batched(code: Code, width: int) -> Code:
    """Calls that do not depend on one another are made up to `width` at a time."""
    steps = code.steps()
    names = [step.name for step in steps.values()]
    if "expm1" in names and sum(name in ("exp", "expm1") for name in names) > 1:
        code = _with_plain_exponentials(code)
        steps = code.steps()
    free = _unconditional(code, steps) - feeding(steps, EDGES - {"sqrt", "power", "special", "own"})
    calls = {k for k in free if steps[k].name in _FAMILIES and code.graph.literal(*steps[k].operands) is None}
    if width < 4:  # Two at a time, only a sine and cosine together beat libm.
        counts = Counter(steps[k].operands for k in calls if steps[k].name != "exp")
        calls = {k for k in calls if steps[k].name != "exp" and counts[steps[k].operands] == 2}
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


def may_fuse(code: Code) -> bool:
    """Whether no a*b - c*d comes before a root or a jump. With FMA, that is not zero even where a*b is c*d."""
    steps = code.steps()
    for name, operands, _ in (steps[register] for register in feeding(steps, EDGES - {"power"})):
        parts = [steps[operand] for operand in operands[name == "add_scaled" :]]
        is_of_products = all(part.name in ("multiply", "scale") for part in parts)
        is_of_squares = name == "add" and all(part.operands[1:] == part.operands[:1] for part in parts)
        if name in ("add", "subtract", "add_scaled") and is_of_products and not is_of_squares:
            return False
    return True


def branch_free(code: Code) -> Code | None:
    """The same results, but NaN also where an argument is too large for a polynomial. None if a step needs libm."""
    steps = code.steps().values()
    if len(steps) > _LONGEST_LOOP or any(
        name != "variable" and (name not in ALL_OPERATIONS or ALL_OPERATIONS[name].scalar) for name, _, _ in steps
    ):
        return None

    def rewrite(graph: Graph, step: Step) -> int:
        if step.name in ("variable", "constant", "scale", "shift", "add_scaled"):
            return graph.add(step)
        return ALL_OPERATIONS[step.name].value(*(BranchFree(graph, operand) for operand in step.operands)).register

    code = code.rewritten(rewrite)
    return code if len(code.steps()) <= _LONGEST_LOOP else None
