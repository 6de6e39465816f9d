"""A program as whole sums and products, with signs and constant factors taken out so that like parts are one node."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from ufosym.export.graph import Code, Graph, Step
from ufosym.export.optimiser.sensitivity import EDGES, JUMPS, STEEP, fed_by, feeding

SUM, PRODUCT = "sum", "product"
_ODD = {"sin", "tan", "sinh", "tanh", "asin", "atan", "asinh", "atanh", "erf"}
_EVEN = {"cos", "cosh", "abs"}
# A product that several others use is taken apart if it has no more factors than this. The chain rule shares well.
_MOST_COPIED_FACTORS = {False: 6, True: 1}
_FEWEST_DIVISIONS = 4  # With fewer, a division by a constant costs little, and is a little more accurate.
_LARGEST_MOVED_CONSTANT = 1e12  # A larger one, or its inverse, may be there to keep a product in range.

Scaled = tuple[int, float]  # A node, and the constant that multiplies it.


class Node(NamedTuple):
    """A sum of scaled nodes and `number`; a product of nodes to whole powers; or a step on scaled nodes.

    A product may hold a node both above and below the line, since x/x is NaN at zero.
    """

    kind: str
    parts: tuple[tuple[int, Any], ...] = ()
    number: Any = 0.0


class Forms:
    """Nodes, each after its parts. `exact` holds the products whose division must stay one."""

    def __init__(self, source: Graph) -> None:
        self.source = source
        self.nodes: list[Node] = []
        self.results: list[Scaled] = []
        self.labels: dict[Scaled, str] = {}
        self.exact: set[int] = set()
        self._places: dict[Node, int] = {}
        self.one = self.add(Node("constant", (), 1.0))

    def add(self, node: Node) -> int:
        place = self._places.setdefault(node, len(self.nodes))
        if place == len(self.nodes):
            self.nodes.append(node)
        return place

    def product(self, factors: list[tuple[int, int]]) -> int:
        if len(factors) == 1 and factors[0][1] == 1:
            return factors[0][0]
        return self.add(Node(PRODUCT, tuple(sorted(factors)))) if factors else self.one

    def sum(self, terms: list[Scaled], offset: float = 0.0) -> Scaled:
        """The terms keep their order, on which rounding depends; that of two makes no difference.

        A constant that they share comes out, unless it is below 1: x/2 + y/2 is how one avoids an overflow.
        """
        if not terms or (len(terms) == 1 and not offset):
            return terms[0] if terms else (self.one, offset)
        terms = sorted(terms) if len(terms) == 2 else terms
        sizes = {abs(weight) for _, weight in terms} | ({abs(offset)} - {0})
        scale = math.copysign(max(*sizes, 1.0) if len(sizes) == 1 and _is_moderate(*sizes) else 1.0, terms[0][1])
        return self.add(Node(SUM, tuple([(node, weight / scale) for node, weight in terms]), offset / scale)), scale

    def uses(self) -> Counter[int]:
        """How often each node that the results need is used."""
        uses = Counter(node for node, _ in self.results)
        for place in range(len(self.nodes) - 1, -1, -1):
            if place in uses:
                for part, _ in self.nodes[place].parts:
                    uses[part] += 1
        return uses


@dataclass
class _OpenProduct:
    weight: float
    above: dict[int, int]
    below: dict[int, int]


@dataclass
class _OpenSum:
    terms: list[Scaled]
    offset: float


def _merge(powers: dict[int, int], others: dict[int, int]) -> None:
    for node, power in others.items():
        powers[node] = powers.get(node, 0) + power


def _is_moderate(weight: float) -> bool:
    return 1 / _LARGEST_MOVED_CONSTANT < abs(weight) < _LARGEST_MOVED_CONSTANT


class _Reader:
    """A sum or product stays open until it is known whether its one user goes on with it."""

    def __init__(self, code: Code, of_slopes: bool) -> None:
        self.most_copied = _MOST_COPIED_FACTORS[of_slopes]
        self.graph, self.steps, self.forms = code.graph, code.steps(), Forms(code.graph)
        self.uses = Counter([*code.results, *(operand for step in self.steps.values() for operand in step.operands)])
        self.verbatim, self.exact = feeding(self.steps, JUMPS), feeding(self.steps, EDGES)
        self.steep_registers, self.steep = fed_by(self.steps, STEEP if of_slopes else ()), set[int]()
        self.sums: set[int] = set()
        self.values: dict[int, Scaled | _OpenProduct | _OpenSum] = {}
        self.divides_often = sum(step.name == "divide" for step in self.steps.values()) >= _FEWEST_DIVISIONS

    def closed(self, register: int) -> Scaled:
        value = self.values[register]
        if isinstance(value, _OpenSum):
            weights: dict[tuple[int, bool], float] = {}
            for node, weight in value.terms:
                weights[node, weight < 0] = weights.get((node, weight < 0), 0.0) + weight
            value = self.forms.sum([(node, weight) for (node, _), weight in weights.items()], value.offset)
        elif isinstance(value, _OpenProduct):
            node = self.forms.product([*value.above.items(), *((node, -power) for node, power in value.below.items())])
            if register in self.exact and value.below:
                self.forms.exact.add(node)
            value = node, value.weight
        self.values[register] = value
        if register in self.steep_registers:
            self.steep.add(value[0])
        return value

    def _bound(self, node: int, weight: float) -> int:
        """One node for a constant times another."""
        if node == self.forms.one:
            return self.forms.add(Node("constant", (), weight))
        return self.forms.add(Node("scale", ((node, 1.0),), weight))

    def _whole(self, register: int) -> _OpenProduct:
        """As one factor, constant and all."""
        node, weight = self.closed(register)
        if abs(weight) != 1:
            node, weight = self._bound(node, weight), 1.0
        return _OpenProduct(weight, {} if node == self.forms.one else {node: 1}, {})

    def _may_mix(self, product: _OpenProduct) -> bool:
        """A quotient may be in range where its parts are not, and so may a product that the chain rule made of an
        exponential: the slope of a logistic function is one."""
        if product.above and product.below:
            return False
        return len(product.above) + len(product.below) < 2 or self.steep.isdisjoint([*product.above, *product.below])

    def _factors(self, register: int, is_squared: bool = False) -> _OpenProduct:
        value = self.values[register]
        if register in self.graph.grouped and register not in self.sums:
            return self._whole(register)
        is_open = isinstance(value, _OpenProduct) and self.uses[register] == 1 and _is_moderate(value.weight)
        if isinstance(value, _OpenProduct) and is_open and self._may_mix(value):
            return value
        node, weight = self.closed(register)
        kind, parts, _ = self.forms.nodes[node]
        if not _is_moderate(weight):
            return self._whole(register)
        if kind == PRODUCT and len(parts) <= (1 if is_squared else self.most_copied) and node not in self.forms.exact:
            copy = _OpenProduct(weight, {k: p for k, p in parts if p > 0}, {k: -p for k, p in parts if p < 0})
            if self._may_mix(copy):
                return copy
        return _OpenProduct(weight, {} if node == self.forms.one else {node: 1}, {})

    def _product(self, register: int, step: Step) -> _OpenProduct:
        first, *rest = step.operands
        if step.name == "scale":
            product = self._factors(first)
            product.weight *= step.number
            return product
        product, other = (self._factors(k, step.operands[0] == step.operands[1]) for k in step.operands)
        if step.name == "multiply":
            product.weight *= other.weight
            _merge(product.above, other.above)
            _merge(product.below, other.below)
            return product
        if other.below or (abs(other.weight) != 1 and (register in self.exact or not self.divides_often)):
            other = self._whole(rest[0])
        product.weight /= other.weight
        _merge(product.below, other.above)
        return product

    def _terms(self, register: int, weight: float) -> _OpenSum:
        value = self.values[register]
        if isinstance(value, _OpenSum) and self.uses[register] == 1 and register not in self.graph.grouped:
            if weight == 1:
                return value
            if weight == -1:
                return _OpenSum([(node, -own) for node, own in value.terms], -value.offset)
        node, own = self.closed(register)
        if weight not in (1, -1) and not _is_moderate(own):
            node, own = self._bound(node, own), 1.0
        return _OpenSum([], own * weight) if node == self.forms.one else _OpenSum([(node, own * weight)], 0.0)

    def _sum(self, step: Step) -> _OpenSum:
        name, operands, number = step
        total = self._terms(operands[name == "add_scaled"], 1.0)
        if name == "shift":
            other = _OpenSum([], number)
        else:
            other = self._terms(operands[name != "add_scaled"], {"add": 1.0, "subtract": -1.0}.get(name, number))
        total.terms += other.terms
        total.offset += other.offset
        return total

    def _other(self, step: Step) -> Scaled:
        if step.name == "constant":
            return self.forms.one, step.number
        parts, sign = [self.closed(operand) for operand in step.operands], 1.0
        if (step.name in _ODD or step.name in _EVEN) and parts[0][1] < 0:
            parts, sign = [(parts[0][0], -parts[0][1])], -1.0 if step.name in _ODD else 1.0
        return self.forms.add(Node(step.name, tuple(parts), step.number)), sign

    def read(self, register: int, step: Step) -> None:
        is_free = register not in self.verbatim
        if is_free and step.name in ("multiply", "divide", "scale"):
            self.values[register] = self._product(register, step)
        elif is_free and (step.name in ("add", "subtract", "add_scaled") or (step.name == "shift" and step.number)):
            self.values[register] = self._sum(step)
            self.sums.add(register)
        else:
            self.values[register] = self._other(step)


def read_forms(code: Code, of_slopes: bool) -> Forms:
    reader = _Reader(code, of_slopes)
    for register, step in reader.steps.items():
        reader.read(register, step)
    reader.forms.results = [reader.closed(register) for register in code.results]
    reader.forms.labels = {reader.closed(k): label for k, label in code.graph.labels.items() if k in reader.steps}
    return reader.forms
