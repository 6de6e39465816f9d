"""From sums and products back to steps, with common pairs computed once and one reciprocal for a shared divisor."""

from collections import Counter
from heapq import heappop, heappush

from ufosym.export.graph import Code, Step
from ufosym.export.optimiser.forms import PRODUCT, SUM, Forms, Scaled
from ufosym.export.optimiser.pairs import share_pairs
from ufosym.numerics.cost import COSTS

_FEWEST_SHARED_DIVISIONS = 4  # A reciprocal rounds once more, so it must save enough to be worth that.


def _inverted(forms: Forms, products: list[int]) -> set[int]:
    """The products that multiply by reciprocals: those whose every divisor divides another such product too."""
    divisors = {place: [node for node, power in forms.nodes[place].parts if power < 0] for place in products}
    divisors = {place: nodes for place, nodes in divisors.items() if nodes}
    while True:
        counts = Counter(node for nodes in divisors.values() for node in nodes)
        kept = {place: nodes for place, nodes in divisors.items() if all(counts[node] > 1 for node in nodes)}
        if len(kept) == len(divisors):
            return set(kept) if len(kept) >= max(_FEWEST_SHARED_DIVISIONS, len(counts) + 1) else set()
        divisors = kept


class _Scheduler:
    """In the rows of a product, an item is a power of a node; in those of a sum, node k is item k + 1."""

    def __init__(self, forms: Forms) -> None:
        self.forms, self.graph, self.uses = forms, forms.source.successor(), forms.uses()
        self.order = sorted(self.uses)
        products, sums = ([k for k in self.order if forms.nodes[k].kind == kind] for kind in (PRODUCT, SUM))
        self.inverted, items = _inverted(forms, products), dict[tuple[int, int], int]()
        self.above: dict[int, list[int]] = {place: [] for place in products}
        self.below: dict[int, list[int]] = {place: [] for place in products}
        for place in products:
            for node, power in forms.nodes[place].parts:
                item = items.setdefault((node, power if place in self.inverted else abs(power)), len(items) + 1)
                (self.above if power > 0 else self.below)[place].append(item)
        self.powers = {item: power for power, item in items.items()}
        self.factor_pairs = share_pairs([*self.above.values(), *self.below.values()], len(items) + 1)
        self.terms = {k: [(node + 1) * int(sign) for node, sign in forms.nodes[k].parts] for k in sums}
        self.term_pairs = share_pairs(list(self.terms.values()), len(forms.nodes) + 1)
        self.registers: dict[int, int] = {}
        self._times: list[int] = []

    def scaled(self, part: Scaled) -> int:
        node, weight = part
        if node == self.forms.one:
            return self.graph.constant(weight)
        if (
            weight == -1
            and self.uses[node] == 1
            and (step := self.graph.steps[self.registers[node]]).name == "subtract"
        ):
            return self.graph.emit("subtract", *step.operands[::-1])  # Compilers keep -(a - b) for the sign of a zero.
        return self.registers[node] if weight == 1 else self.graph.emit("scale", self.registers[node], number=weight)

    def _multiply(self, a: int, b: int) -> int:
        for constant, other in ((a, b), (b, a)):
            if (number := self.graph.literal(constant)) is not None:
                return other if number == 1 else self.graph.emit("scale", other, number=number)
        return self.graph.emit("multiply", min(a, b), max(a, b))

    def _factor(self, item: int) -> int:
        if item in self.factor_pairs:
            return self._multiply(*map(self._factor, self.factor_pairs[item]))
        node, power = self.powers[item]
        base = self.registers[node]
        base = base if power > 0 else self.graph.emit("divide", self.graph.constant(1), base)
        return self.graph.whole_power(base, abs(power))

    def _ready(self, register: int) -> int:
        """About how many multiplications' time it takes to reach a register, along its longest chain of steps."""
        for name, operands, _ in self.graph.steps[len(self._times) : register + 1]:
            self._times.append(max((self._times[k] for k in operands), default=0) + min(COSTS.get(name, 1), 16))
        return self._times[register]

    def _multiplied(self, factors: list[int]) -> int:
        """The factors that are ready first are multiplied first, while the processor waits for the others."""
        heap = sorted((self._ready(factor), factor) for factor in factors)
        while len(heap) > 1:
            product = self._multiply(heappop(heap)[1], heappop(heap)[1])
            heappush(heap, (self._ready(product), product))
        return heap[0][1] if heap else self.graph.constant(1)

    def _product(self, place: int) -> int:
        above, below = (self._multiplied([*map(self._factor, row)]) for row in (self.above[place], self.below[place]))
        if self.below[place] and place not in self.inverted:
            return self.graph.emit("divide", above, below)
        return self._multiply(above, below)

    def _sum(self, items: list[int] | tuple[int, int], offset: float = 0.0) -> int:
        total, is_negated = -1, False
        for item in items:
            term = (
                self._sum(self.term_pairs[abs(item)]) if abs(item) in self.term_pairs else self.registers[abs(item) - 1]
            )
            if total < 0:
                total, is_negated = term, item < 0
            elif is_negated and item > 0:
                total, is_negated = self.graph.emit("subtract", term, total), False
            elif is_negated == (item < 0):
                total = self.graph.emit("add", min(total, term), max(total, term))
            else:
                total = self.graph.emit("subtract", total, term)
        if total < 0:
            return self.graph.constant(offset)
        if is_negated:
            return (
                self.graph.emit("subtract", self.graph.constant(offset), total)
                if offset
                else self.graph.emit("scale", total, number=-1.0)
            )
        return self.graph.emit("shift", total, number=offset) if offset else total

    def emit(self, place: int) -> None:
        kind, parts, number = self.forms.nodes[place]
        if kind == SUM:
            self.registers[place] = self._sum(self.terms[place], number)
            self.graph.grouped.add(self.registers[place])
        elif kind == PRODUCT:
            self.registers[place] = self._product(place)
        else:
            self.registers[place] = self.graph.add(Step(kind, tuple(map(self.scaled, parts)), number))


def scheduled(forms: Forms) -> Code:
    scheduler = _Scheduler(forms)
    for place in scheduler.order:
        scheduler.emit(place)
    scheduler.graph.labels = {
        scheduler.scaled(part): label for part, label in forms.labels.items() if part[0] in scheduler.registers
    }
    return Code(scheduler.graph, [*map(scheduler.scaled, forms.results)])
