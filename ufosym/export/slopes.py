"""Steps for the slopes of a graph's results, by vertex elimination (Griewank and Walther, Evaluating Derivatives).

Each step's derivatives by its operands label the edges of the graph. Removing a vertex joins its edges by the chain
rule, and what remains at the end is the Jacobian. Removing them first to last is forward mode, last to first is reverse
mode, and cheapest first (Markowitz's rule) often beats both. All three are counted, and the cheapest is written.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial, reduce
from operator import or_
from typing import Any, NamedTuple

import sympy as sp

from ufosym.export.graph import COMPARISONS, SPECIAL, TOTAL, Call, Code, Graph, Step
from ufosym.functions.primitives import DERIVATIVES, PRIMITIVES, Definition, definition

_VALUE, _A, _B = sp.symbols("value a b", cls=sp.Dummy)
_FLAT = {"variable", "constant", "sign", "floor", "lookup", *COMPARISONS}
_FUNCTIONS = {name: function for function, name in PRIMITIVES.items()}
# sympy differentiates the other primitives. Its forms of these hold re and im, or lose digits.
_SLOPES = {
    "sqrt": lambda: (1 / (2 * _VALUE),),
    "abs": lambda: (sp.sign(_A),),
    "tanh": lambda: (sp.cosh(_A) ** -2,),
    "acosh": lambda: (1 / (sp.sqrt(_A - 1) * sp.sqrt(_A + 1)),),
    "mod": lambda: (sp.S.One, (_VALUE - _A) / _B),
}
_MOST_WITNESSES = 12  # Beyond so many possible causes of NaN, it is cheaper to test the value itself.


class _Edge(NamedTuple):
    """weight * register, or the weight alone. The zero of a branch not taken `masks` an undefined factor."""

    weight: float
    register: int | None = None
    masks: bool = False


Edges = dict[int, dict[int, Any]]  # For each vertex, the label of the edge from each of its operands.


@cache
def _definitions(name: str, arity: int) -> tuple[Definition, ...]:
    parameters = (_A, _B)[:arity]
    if name in _SLOPES:
        slopes = _SLOPES[name]()
    else:
        call = _FUNCTIONS[name](*parameters)
        slopes = tuple(call.diff(parameter).xreplace({call: _VALUE}) for parameter in parameters)
    return tuple(Definition((_VALUE, *parameters), {}, slope) for slope in slopes)


def _call_slope(graph: Graph, register: int, place: int) -> int:
    name, operands, (function, places, known) = graph.steps[register]
    if name == "special" and not places and (SPECIAL[function], place) in DERIVATIVES:
        value, *parameters = sp.symbols(f"u:{len(operands) + 1}", cls=sp.Dummy)
        slope = DERIVATIVES[SPECIAL[function], place](value, *parameters)
        return graph.inline(Definition((value, *parameters), {}, slope), (register, *operands))
    return graph.emit(name, *operands, number=Call(function, tuple(sorted((*places, place))), known))


def _power_slope(graph: Graph, register: int, place: int) -> _Edge:
    base, exponent = graph.steps[register].operands
    if place:
        return _Edge(1.0, graph.emit("chain", register, graph.emit("log", base)))
    if (number := graph.literal(exponent)) is not None:
        return _Edge(number, graph.emit("power", base, graph.constant(number - 1))) if number else _Edge(0.0)
    return _Edge(
        1.0, graph.emit("chain", exponent, graph.emit("power", base, graph.emit("shift", exponent, number=-1.0)))
    )


def _partial(graph: Graph, register: int, place: int) -> _Edge:
    """The derivative of a step by one of its operands. A quotient's still lacks the factor 1/divisor."""
    name, operands, number = graph.steps[register]
    match name:
        case "add" | "shift" | "subtract" | "defined":
            return _Edge(-1.0 if place and name == "subtract" else 1.0)
        case "scale" | "add_scaled":
            return _Edge(1.0 if place else number)
        case "multiply" | "chain" | "both":
            return _Edge(1.0, operands[1 - place], name == "both" or (name == "chain" and place == 1))
        case "divide":
            return _Edge(-1.0, register) if place else _Edge(1.0)
        case "select" | "min" | "max":
            is_first = operands[0] if name == "select" else graph.emit("less", *operands[:: 1 if name == "min" else -1])
            is_chosen = is_first if place == (name == "select") else graph.emit("subtract", graph.constant(1), is_first)
            return _Edge(1.0, is_chosen, True)
        case "power":
            return _power_slope(graph, register, place)
        case "special" | "own":
            return _Edge(1.0, _call_slope(graph, register, place))
    return _Edge(1.0, graph.inline(_definitions(name, len(operands))[place], (register, *operands)))


class _Writer:
    """Arithmetic on edges, which adds steps to the graph."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def plain(self, edge: _Edge) -> _Edge:
        """With constant factors moved to the weight."""
        name, operands, number = self.graph.steps[edge.register] if edge.register is not None else Step("")
        if name in ("constant", "scale") and 1e-30 < abs(edge.weight * number) < 1e30:
            return _Edge(edge.weight * number, operands[0] if operands else None, edge.masks and name == "scale")
        return edge

    def register(self, edge: _Edge) -> int:
        if edge.register is None:
            return self.graph.constant(edge.weight)
        return edge.register if edge.weight == 1 else self.graph.emit("scale", edge.register, number=edge.weight)

    def multiply(self, a: _Edge, b: _Edge) -> _Edge:
        weight, emit = a.weight * b.weight, self.graph.emit
        if a.weight and b.weight and not 1e-100 < abs(weight) < 1e100:
            a, b, weight = _Edge(1.0, self.register(a), a.masks), _Edge(1.0, self.register(b), b.masks), 1.0
        if a.register is None or b.register is None:
            return _Edge(weight, b.register if a.register is None else a.register, a.masks or b.masks)
        if a.masks and b.masks:  # "both" is a product that is zero wherever either factor is.
            return _Edge(weight, emit("both", a.register, b.register), True)
        if a.masks or b.masks:
            return _Edge(weight, emit("chain", *((a.register, b.register)[:: 1 if a.masks else -1])), True)
        return _Edge(weight, emit("multiply", *sorted((a.register, b.register))))

    def add(self, a: _Edge, b: _Edge) -> _Edge:
        masks, emit = a.masks or b.masks, self.graph.emit
        if a.register == b.register:
            return _Edge(a.weight + b.weight, a.register, masks)
        if a.register is None or b.register is None:
            number, other = (a, b) if a.register is None else (b, a)
            return _Edge(1.0, emit("shift", self.register(other), number=number.weight), masks)
        if abs(a.weight) == abs(b.weight):
            return _Edge(a.weight, emit("add" if a.weight == b.weight else "subtract", a.register, b.register), masks)
        return _Edge(1.0, emit("add", self.register(a), self.register(b)), masks)


def _linearised(writer: _Writer, outputs: Sequence[int], variables: Sequence[int]) -> Edges:
    """Register r is vertex 2r, with 2r - 1 before it if it is a quotient. Output k is vertex -2 - k."""
    graph, active, edges = writer.graph, set(variables), Edges()
    for register in graph.needed(outputs):
        name, operands, _ = graph.steps[register]
        labels: dict[int, _Edge] = {}
        for place, operand in enumerate(() if name in _FLAT else operands):
            if operand in active and (place or name not in ("select", "defined")):
                edge = writer.plain(_partial(graph, register, place))
                labels[2 * operand] = writer.add(labels[2 * operand], edge) if 2 * operand in labels else edge
        if labels and name == "divide":
            divisor = graph.literal(operands[1])
            inverse = _Edge(1 / divisor) if divisor else _Edge(1.0, graph.emit(name, graph.constant(1), operands[1]))
            edges[2 * register - 1], labels = labels, {2 * register - 1: inverse}
        if labels:
            active.add(register)
            edges[2 * register] = labels
    return edges | {-2 - k: {2 * output: _Edge(1.0)} if output in active else {} for k, output in enumerate(outputs)}


class _Elimination:
    def __init__(self, edges: Edges, multiply: Callable[..., Any], add: Callable[..., Any]) -> None:
        self.before, self.multiply, self.add = edges, multiply, add
        self.inner = [vertex for vertex in edges if vertex >= 0]
        self.after: dict[int, dict[int, None]] = {vertex: {} for vertex in self.inner}
        for vertex, labels in edges.items():
            for operand in labels:
                self.after.setdefault(operand, {})[vertex] = None

    def remove(self, vertex: int) -> None:
        incoming = self.before.pop(vertex)
        for operand in incoming:
            del self.after[operand][vertex]
        for user in self.after.pop(vertex):
            labels = self.before[user]
            outgoing = labels.pop(vertex)
            for operand, label in incoming.items():
                product = self.multiply(outgoing, label)
                labels[operand] = self.add(labels[operand], product) if operand in labels else product
                self.after[operand][user] = None

    def _growth(self, vertex: int) -> int:
        return len(self.before[vertex]) * len(self.after[vertex])

    def cheapest_first(self) -> Iterator[int]:
        heap = [(self._growth(vertex), vertex) for vertex in self.inner]
        heapq.heapify(heap)
        while heap:
            growth, vertex = heapq.heappop(heap)
            if vertex in self.before and growth == self._growth(vertex):
                neighbours = [*self.before[vertex], *self.after[vertex]]
                yield vertex
                for other in neighbours:
                    if other >= 0 and other in self.before:
                        heapq.heappush(heap, (self._growth(other), other))


def _cheapest_order(edges: Edges, is_reverse_likelier: bool) -> list[int]:
    """Each order is tried on labels that only say whether they are more than a number, until it costs too much."""
    best, least, cost = list[int](), math.inf, 0

    def multiply(a: bool, b: bool) -> bool:
        nonlocal cost
        cost += 1 + 4 * (a and b)  # A product with a mere number takes time to write, but none to run.
        return a or b

    def add(a: bool, b: bool) -> bool:
        nonlocal cost
        cost += 4 * (a or b)
        return a or b

    for direction in (-1, 1, 0) if is_reverse_likelier else (1, -1, 0):
        shapes = {vertex: {k: edge.register is not None for k, edge in row.items()} for vertex, row in edges.items()}
        trial, order, cost = _Elimination(shapes, multiply, add), [], 0
        for vertex in trial.inner[::direction] if direction else trial.cheapest_first():
            trial.remove(vertex)
            order.append(vertex)
            if cost >= least:
                break
        else:
            best, least = order, cost
    return best


def jacobian(graph: Graph, outputs: Sequence[int], variables: Sequence[int]) -> list[dict[int, int]]:
    """For each output, the register of its slope by each variable that it depends on, by the variable's place."""
    writer = _Writer(graph)
    edges = _linearised(writer, outputs, variables)
    order = _cheapest_order(edges, len(outputs) <= len(variables))
    elimination = _Elimination(edges, writer.multiply, writer.add)
    for vertex in order:
        elimination.remove(vertex)
    places, rows = {2 * v: place for place, v in enumerate(variables)}, [edges[-2 - k] for k in range(len(outputs))]
    return [
        {places[vertex]: writer.register(row[vertex]) for vertex in sorted(row, key=places.__getitem__)} for row in rows
    ]


def _causes_of_nan(graph: Graph, results: Iterable[int]) -> tuple[dict[int, int], list[int]]:
    """For each register, a bit for every step that surely makes it NaN by being so; and the register of each bit."""
    causes, sources = dict[int, int](), list[int]()
    for register in graph.needed(results):
        name, operands, number = graph.steps[register]
        bits = 0
        for operand in (
            operands[:1] if name in ("select", "chain") else () if name in ("both", "own", "special") else operands
        ):
            bits |= causes[operand]
        is_total = name in TOTAL or (name == "divide" and any(map(graph.literal, operands)))
        if not (number == number if name == "constant" else is_total):
            bits |= 1 << len(sources)
            sources.append(register)
        causes[register] = bits
    return causes, sources


def undefined_with(graph: Graph, values: Sequence[int], rows: Sequence[Sequence[int]]) -> list[list[int]]:
    """Each row of slopes, made NaN wherever its value is: log(x) has no slope left of zero, though 1/x has a value."""
    causes, sources = _causes_of_nan(graph, [*values, *(slope for row in rows for slope in row)])
    guarded, zero = [], graph.constant(0)
    for value, row in zip(values, rows):
        lacking = [causes[value] & ~causes[slope] for slope in row]
        missing = reduce(or_, lacking, 0)
        witnesses = [sources[k] for k in range(missing.bit_length()) if missing >> k & 1]
        # By their sizes, as infinities of both signs would add up to NaN.
        sizes = [value] if len(witnesses) > _MOST_WITNESSES else [graph.emit("abs", k) for k in witnesses]
        poison = graph.emit("defined", reduce(partial(graph.emit, "add"), sizes or [zero]), zero)
        spoilt = (poison if slope == zero else graph.emit("add", slope, poison) for slope in row)
        guarded.append([new if is_lacking else slope for slope, new, is_lacking in zip(row, spoilt, lacking)])
    return guarded


def defined_call(graph: Graph, call: Call, operands: Sequence[int]) -> int:
    """The steps of a special function, or of one of its derivatives."""
    own = Graph()
    variables = [own.emit("variable", place) for place in range(len(operands))]
    value = result = own.inline(definition(SPECIAL[call.function], len(operands), call.known), variables)
    for place in call.places:
        result = jacobian(own, [result], [variables[place]])[0].get(0, own.constant(0))
    result = own.emit("defined", value, result) if call.places else result

    def copied(graph: Graph, step: Step, _: int) -> int:
        return operands[step.number] if step.name == "variable" else graph.add(step)

    return Code(own, [result]).copied(graph, copied)[result]


def without_calls(code: Code) -> Code:
    """With the steps of each special function in place of the call, for back ends that have no helper routines."""

    def inline(graph: Graph, step: Step, _: int) -> int:
        return defined_call(graph, step.number, step.operands) if step.name == "special" else graph.add(step)

    while any(step.name == "special" for step in code.steps().values()):
        code = code.rewritten(inline)
    return code
