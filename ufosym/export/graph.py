"""The lowered program as plain steps, which the exports differentiate, optimise, and then replay or print."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.core.routine import Routine
from ufosym.functions.primitives import ALGORITHMS, REDUCTIONS, Definition, Known, definition
from ufosym.kernels.programs.program import FIXED
from ufosym.numerics.cost import cost_of
from ufosym.numerics.lowering import Assembler

SPECIAL = {function.__name__: function for function in (*REDUCTIONS, *ALGORITHMS)}
COMPARISONS = ("less", "less_equal", "equal")
SUMS = ("add", "subtract", "add_scaled", "shift")
ARITHMETIC = frozenset((*SUMS, "scale", "multiply", "divide"))
# What is NaN only if an operand is, or after an overflow.
TOTAL = {
    *(*SUMS, *COMPARISONS, "scale", "multiply", "exp", "expm1", "sin", "cos", "tan", "atan", "atan2", "sinh", "cosh"),
    *("tanh", "asinh", "erf", "erfc", "abs", "sign", "floor", "min", "max", "hypot"),
}


class Step(NamedTuple):
    """An operation of kernels/programs/program.py, or one of these.

    chain(a, b) is a*b, but zero wherever a is, even if b is NaN. defined(a, b) is b, but NaN wherever a is.
    A variable's `number` is its place among the inputs, and a lookup's the place of its table.
    "special" calls a function that has a definition, and "own" a routine of the user's. Their `number` is a `Call`.
    """

    name: str
    operands: tuple[int, ...] = ()
    number: Any = 0.0


class Call(NamedTuple):
    """A function with some `known` arguments built in, differentiated in turn by the others at `places`."""

    function: str
    places: tuple[int, ...] = ()
    known: Known = ()


def own_routines(
    functions: Mapping[Any, Any] | None, is_valid: Callable[[Any], Any], kind: str
) -> dict[str, tuple[Any, ...]]:
    """For the name of each of the user's functions, its routine and then perhaps those of its slopes."""
    routines = {}
    for function, given in (functions or {}).items():
        listed = tuple(given) if isinstance(given, list | tuple) else (given,)
        if not listed or not all(map(is_valid, listed)):
            raise SettingError(f"functions must give {kind} for {function}, not {given!r}.")
        routines[getattr(function, "__name__", str(function))] = listed
    return routines


def own_routine(routines: Mapping[str, Sequence[Any]], call: Call, arity: int) -> Any:
    if call.places and (len(call.places) > 1 or len(routines[call.function]) != 1 + arity):
        raise SettingError(
            f"The slopes of {call.function} need routines too. In functions, list its routine and then one for "
            "its slope by each argument. Second derivatives are not supported."
        )
    return routines[call.function][call.places[0] + 1 if call.places else 0]


class Graph(Assembler):
    """Step i computes register i. Steps that no result needs may be left over.

    The formula gave each register of `grouped` a name or brackets, so its terms and factors are not to be mixed
    with others. `tables` holds the entries of each lookup, with the default last.
    """

    def __init__(self, inputs: Sequence[sp.Basic] = (), own_functions: Collection[str] = ()) -> None:
        super().__init__(inputs)
        self.steps: list[Step] = []
        self.grouped: set[int] = set()
        self.labels: dict[int, str] = {}
        self.tables: list[tuple[float, ...]] = []
        self._own_functions, self._is_defining = own_functions, False
        self._places: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        register = self._places.setdefault(step, len(self.steps))
        if register == len(self.steps):
            self.steps.append(step)
        return register

    def emit(self, name: str, *operands: int, number: Any = 0.0, column: int = FIXED) -> int:
        return self.add(Step(name, (), operands[0]) if name == "variable" else Step(name, operands, number))

    def constant(self, number: float) -> int:
        return self.add(Step("constant", (), float(number)))

    def literal(self, register: int) -> float | None:
        step = self.steps[register]
        return step.number if step.name == "constant" else None

    def lookup(self, key: int, entries: Sequence[float], default: float) -> int:
        self.tables.append((*entries, default))
        return self.emit("lookup", key, number=len(self.tables) - 1)

    def call(self, function: type, *registers: int, known: Known = ()) -> int:
        """A long definition stays one step, which the optimiser leaves alone and source text calls."""
        body = definition(function, len(registers), known)
        if body.steps or body.result.is_Piecewise:
            return self.emit("special", *registers, number=Call(function.__name__, (), known))
        return self.inline(body, registers)

    def assign(self, assignments: Iterable[tuple[sp.Symbol, sp.Expr]]) -> None:
        for symbol, value in assignments:
            super().assign([(symbol, value)])
            self.grouped.add(self.known[symbol])

    def _is_supported(self, node: sp.Basic) -> bool:
        return self._is_own(node) or super()._is_supported(node)

    def _is_own(self, node: sp.Basic) -> bool:
        return node.is_Function and node.func.__name__ in self._own_functions and not self._is_defining

    def inline(self, body: Definition, registers: Sequence[int]) -> int:
        was_defining, self._is_defining = self._is_defining, True
        register = super().inline(body, registers)
        self._is_defining = was_defining
        return register

    def _register(self, node: sp.Basic) -> int:
        register = super()._register(node)
        if node.is_Mul:  # A term of a sum has no register of its own, so this is an argument or in brackets.
            self.grouped.add(register)
        return register

    def _lower(self, node: sp.Basic) -> int:
        if self._is_own(node):
            return self.emit("own", *map(self._register, node.args), number=Call(node.func.__name__))
        register = super()._lower(node)
        if node.is_Add:
            self.grouped.add(register)
        return register

    def run(self, routine: Routine) -> list[int]:
        """The registers of the routine's outputs."""
        self.assign(routine.assignments)
        named = (symbol for symbol, _ in routine.assignments if symbol.is_Symbol and not symbol.is_Dummy)
        self.labels = {self.known[symbol]: symbol.name for symbol in named}
        return [self.lower(output) for output in routine.outputs]

    def needed(self, results: Iterable[int]) -> list[int]:
        """The registers that the results depend on, in order."""
        live = set(results)
        for register in range(max(live, default=-1), -1, -1):
            if register in live:
                live.update(self.steps[register].operands)
        return sorted(live)

    def cost(self, results: Iterable[int]) -> int:
        return cost_of(self.steps[register].name for register in self.needed(results))

    def successor(self) -> "Graph":
        """An empty graph to rewrite this one into."""
        graph = Graph()
        graph.tables = self.tables
        return graph

    def pass_marks(self, successor: "Graph", places: Mapping[int, int]) -> None:
        successor.grouped.update(places[register] for register in self.grouped if register in places)
        successor.labels = {places[register]: label for register, label in self.labels.items() if register in places}


# rewrite(new graph, step, old register) gets a step whose operands have been moved, and gives its new register.
Rewrite = Callable[[Graph, Step, int], int]


class Code(NamedTuple):
    """Some results, and the graph that computes them."""

    graph: Graph
    results: list[int]

    def steps(self) -> dict[int, Step]:
        """The steps that the results need, by register."""
        return {register: self.graph.steps[register] for register in self.graph.needed(self.results)}

    def uses(self) -> Counter[int]:
        return Counter([*self.results, *(operand for step in self.steps().values() for operand in step.operands)])

    def copied(self, graph: Graph, rewrite: Rewrite) -> dict[int, int]:
        """Where each register went in another graph."""
        places: dict[int, int] = {}
        for register, (name, operands, number) in self.steps().items():
            places[register] = rewrite(graph, Step(name, tuple([places[k] for k in operands]), number), register)
        return places

    def rewritten(self, rewrite: Rewrite, graph: Graph | None = None) -> "Code":
        """The same results in a new graph, with the same labels and groups."""
        places = self.copied(graph := graph or self.graph.successor(), rewrite)
        self.graph.pass_marks(graph, places)
        return Code(graph, [places[register] for register in self.results])
