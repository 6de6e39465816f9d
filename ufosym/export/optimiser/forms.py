"""A program as whole sums and products, with signs and constant factors taken out so that like parts are one node."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from ufosym.export.graph import SUMS, Code, Graph, Step
from ufosym.export.optimiser.singularities import EXACT, verbatim

SUM, PRODUCT = "sum", "product"
_ODD = {"sin", "tan", "sinh", "tanh", "asin", "atan", "asinh", "atanh", "erf"}
_EVEN = {"cos", "cosh", "abs"}
# A product that several others use is taken apart if it has no more factors than this. The chain rule shares well.
_MOST_COPIED_FACTORS = {False: 6, True: 1}
_FEWEST_DIVISIONS = 4  # With fewer, a division by a constant costs little, and is a little more accurate.
_LARGEST_MOVED_CONSTANT = 1e12  # A larger one, or its inverse, may be there to keep a product in range.

Scaled = tuple[int, float]  # A node, and the constant that multiplies it.


class Node(NamedTuple):
    """A sum of scaled nodes and `number`; a product of nodes to whole powers; or a step on scaled nodes."""

    kind: str
    parts: tuple[tuple[int, Any], ...] = ()
    number: Any = 0.0


class Forms:
    """Nodes, each after its parts."""

    def __init__(self, source: Graph) -> None:
        self.source = source
        self.nodes: list[Node] = []
        self.results: list[Scaled] = []
        self.labels: dict[Scaled, str] = {}
        self._places: dict[Node, int] = {}
        self.one = self.add(Node("constant", (), 1.0))

    def add(self, node: Node) -> int:
        place = self._places.setdefault(node, len(self.nodes))
        if place == len(self.nodes):
            self.nodes.append(node)
        return place

    def product(self, powers: dict[int, int]) -> int:
        factors = [(node, power) for node, power in powers.items() if power and node != self.one]
        if len(factors) == 1 and factors[0][1] == 1:
            return factors[0][0]
        return self.add(Node(PRODUCT, tuple(sorted(factors)))) if factors else self.one

    def sum(self, terms: list[Scaled], offset: float = 0.0) -> Scaled:
        """The terms keep their order, on which rounding depends; that of two makes no difference.

        A constant that they share comes out.
        """
        if not terms or (len(terms) == 1 and not offset):
            return terms[0] if terms else (self.one, offset)
        terms = sorted(terms) if len(terms) == 2 else terms
        sizes = {abs(weight) for _, weight in terms} | ({abs(offset)} - {0})
        scale = math.copysign(max(sizes) if len(sizes) == 1 and _is_moderate(*sizes) else 1.0, terms[0][1])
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
    powers: dict[int, int]


@dataclass
class _OpenSum:
    terms: list[Scaled]
    offset: float


def _is_moderate(weight: float) -> bool:
    return 1 / _LARGEST_MOVED_CONSTANT < abs(weight) < _LARGEST_MOVED_CONSTANT


class _Reader:
    """A sum or product stays open until it is known whether its one user goes on with it."""

    def __init__(self, code: Code, of_slopes: bool) -> None:
        self.most_copied = _MOST_COPIED_FACTORS[of_slopes]
        self.graph, self.steps, self.forms = code.graph, code.steps(), Forms(code.graph)
        self.uses, self.verbatim = code.uses(), verbatim(code, self.steps)
        self.sums: set[int] = set()
        self.values: dict[int, Scaled | _OpenProduct | _OpenSum] = {}
        self.divides_often = sum(step.name == "divide" for step in self.steps.values()) >= _FEWEST_DIVISIONS

    def closed(self, register: int) -> Scaled:
        value = self.values[register]
        if isinstance(value, _OpenSum):
            weights = defaultdict[int, float](float)
            for node, weight in value.terms:
                weights[node] += weight
            value = self.forms.sum([term for term in weights.items() if term[1]], value.offset)
        elif isinstance(value, _OpenProduct):
            value = self.forms.product(value.powers), value.weight
        self.values[register] = value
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
        return _OpenProduct(weight, {node: 1})

    def _factors(self, register: int, is_squared: bool = False) -> _OpenProduct:
        value = self.values[register]
        if register in self.graph.grouped and register not in self.sums:
            return self._whole(register)
        if isinstance(value, _OpenProduct) and self.uses[register] == 1 and _is_moderate(value.weight):
            return value
        node, weight = self.closed(register)
        kind, parts, _ = self.forms.nodes[node]
        if not _is_moderate(weight):
            return self._whole(register)
        is_copied = kind == PRODUCT and len(parts) <= (1 if is_squared else self.most_copied)
        return _OpenProduct(weight, dict(parts) if is_copied else {node: 1})

    def _product(self, register: int, step: Step) -> _OpenProduct:
        first, *rest = step.operands
        if step.name == "scale":
            product = self._factors(first)
            product.weight *= step.number
            return product
        product, other = (self._factors(k, step.operands[0] == step.operands[1]) for k in step.operands)
        sign = 1 if step.name == "multiply" else -1
        if sign < 0 and abs(other.weight) != 1 and not self.divides_often:
            other = self._whole(rest[0])
        product.weight = product.weight * other.weight if sign > 0 else product.weight / other.weight
        for node, power in other.powers.items():
            product.powers[node] = product.powers.get(node, 0) + sign * power
        return product

    def _may_reorder(self, register: int, total: _OpenSum) -> bool:
        """Not x - y, which is exact where it cancels. Any other order has an error of the size of x."""
        is_exact = all(self.forms.nodes[node].kind in EXACT for node, _ in total.terms)
        return self.uses[register] == 1 and register not in self.graph.grouped and not is_exact

    def _terms(self, register: int, weight: float) -> _OpenSum:
        value = self.values[register]
        if isinstance(value, _OpenSum) and self._may_reorder(register, value):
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
        elif is_free and step.name in SUMS and (step.name != "shift" or step.number):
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
