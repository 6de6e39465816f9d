"""Elementary functions as plain arithmetic, so that the user's compiler can vectorise them, which it cannot with libm.

A loop over rows gets a body with no branches. Scalar code computes its sines and exponentials two at a time.
"""

from collections import Counter, defaultdict
from typing import Any

from ufosym.export.graph import Code, Graph, Step
from ufosym.export.optimiser.sensitivity import EDGES, feeding
from ufosym.export.tracing import ALL_OPERATIONS, BranchFree
from ufosym.kernels.vector import vector_math

# pair(a, b) fills an array: with the first function of a and of b, then likewise with the second.
PAIRS = {"sin_cos_pair": ("sin", "cos"), "exp_pair": ("exp",)}
PAIR_SIZES = {name: 2 * len(functions) for name, functions in PAIRS.items()}
PAIR_LIMITS = {"sin_cos_pair": vector_math.LARGEST_SHORT_ANGLE, "exp_pair": 700.0}  # Beyond them, libm is called.
_PAIR_OF = {function: name for name, functions in PAIRS.items() for function in functions}
_FEWEST_CALLS = {"sin_cos_pair": 2, "exp_pair": 4}  # For fewer, the gain is not worth a helper routine.
_LONGEST_LOOP = 4000  # Steps. A longer body takes the compiler seconds, and runs out of registers.


class _InRange(BranchFree):
    """For code whose caller has checked the range."""

    def patched(self, outside: object, slow: object) -> "_InRange":
        return self


def pair_code(name: str) -> Code:
    """What a pair computes for each of its two arguments."""
    graph = Graph()
    x = _InRange(graph, graph.emit("variable", 0))
    values: Any = [vector_math.exp(x)] if name == "exp_pair" else vector_math.sine_and_cosine(x)
    return Code(graph, [value.register for value in values])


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


def paired(code: Code) -> Code:
    """Calls that do not depend on one another are made two at a time."""
    steps = code.steps()
    names = [step.name for step in steps.values()]
    if "expm1" in names and sum(name in ("exp", "expm1") for name in names) > 1:
        code = _with_plain_exponentials(code)
        steps = code.steps()
    free = _unconditional(code, steps) - feeding(steps, EDGES - {"sqrt", "power", "special", "own"})
    calls = {
        k
        for k, step in steps.items()
        if step.name in _PAIR_OF and k in free and code.graph.literal(*step.operands) is None
    }
    kinds = Counter(_PAIR_OF[steps[register].name] for register in calls)
    calls = {k for k in calls if kinds[kind := _PAIR_OF[steps[k].name]] >= _FEWEST_CALLS[kind]}
    if not calls:
        return code
    depths: dict[int, int] = {}  # The most such calls on a path to each register.
    waiting = defaultdict[tuple[int, str], dict[int, None]](dict)
    for register, step in steps.items():
        depths[register] = max((depths[operand] for operand in step.operands), default=0) + (register in calls)
        if register in calls:
            waiting[depths[register], _PAIR_OF[step.name]][step.operands[0]] = None
    partners = {
        (kind, a): (row[k - k % 2 : k - k % 2 + 2], k % 2)
        for (_, kind), keys in waiting.items()
        for row in [list(keys)]
        for k, a in enumerate(row)
    }
    graph, places = code.graph.successor(), dict[int, int]()
    for register in sorted(steps, key=lambda k: (depths[k], k not in calls)):
        name, operands, number = steps[register]
        pair, side = partners[_PAIR_OF[name], operands[0]] if register in calls else ((), 0)
        if len(pair) == 2 or (pair and name != "exp"):
            both = graph.emit(_PAIR_OF[name], places[pair[0]], places[pair[-1]])
            places[register] = graph.emit("item", both, number=2 * PAIRS[_PAIR_OF[name]].index(name) + side)
        else:
            places[register] = graph.add(Step(name, tuple([places[operand] for operand in operands]), number))
    code.graph.pass_marks(graph, places)
    return Code(graph, [places[register] for register in code.results])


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
