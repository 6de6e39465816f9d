"""Takes common factors out of sums, the commonest first. On a polynomial that gives Horner's form."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ufosym.export.optimiser.forms import PRODUCT, SUM, Forms, Node, Scaled

_DEEPEST = 200  # Brackets within brackets, well inside Python's limit on recursion.

Factor = tuple[int, bool]  # A node, and whether it is below the line.
Term = tuple[float, dict[Factor, int]]  # A sign, and the power of each factor.


class _Factoring:
    def __init__(self, old: Forms, opens_brackets: bool, takes_divisors: bool) -> None:
        self.opens_brackets, self.takes_divisors = opens_brackets, takes_divisors
        self.old, self.new, self.uses = old, Forms(old.source), old.uses()
        self.places: dict[int, Scaled] = {}

    def moved(self, part: Scaled) -> Scaled:
        node, sign = self.places[part[0]]
        return node, sign * part[1]

    def _factors(self, parts: tuple[tuple[int, int], ...]) -> Term:
        sign, powers = 1.0, dict[Factor, int]()
        for part, power in parts:
            node, own = self.places[part]
            sign *= own**power
            is_new_product = self.new.nodes[node].kind == PRODUCT != self.old.nodes[part].kind and self.uses[part] == 1
            for factor, inner in self.new.nodes[node].parts if is_new_product and power == 1 else ((node, power),):
                powers[factor, inner < 0] = powers.get((factor, inner < 0), 0) + abs(inner)
        return sign, powers

    def _term(self, node: int, weight: float) -> Term:
        """A product that only this sum uses is taken apart. A constant counts as one more factor."""
        is_open = self.old.nodes[node].kind == PRODUCT
        is_open = is_open and (self.uses[node] == 1 or len(self.old.nodes[node].parts) == 1)
        sign, powers = self._factors(self.old.nodes[node].parts if is_open else ((node, 1),))
        return self._signed(sign * weight, powers)

    def _signed(self, weight: float, powers: dict[Factor, int]) -> Term:
        if abs(weight) != 1:
            powers[self.new.add(Node("constant", (), abs(weight))), False] = 1
        return -1.0 if weight < 0 else 1.0, powers

    def result(self, part: Scaled) -> Scaled:
        """The constant of a result is a factor too, which other products may share."""
        return self._product(self._term(*part)) if self.old.nodes[part[0]].kind == PRODUCT else self.moved(part)

    def _opened(self, node: int, weight: float) -> list[Term] | None:
        """The terms of a*(b + c), if nothing else uses the product or the bracket, and b and c are products.

        Their rounding errors are then as large as those of the new products, which is not so in a*(x - 1).
        """
        nodes = self.old.nodes
        if nodes[node].kind != PRODUCT or self.uses[node] > 1 or any(power < 0 for _, power in nodes[node].parts):
            return None
        for bracket, power in nodes[node].parts:
            kind, parts, offset = nodes[bracket]
            if (
                kind == SUM
                and power == self.uses[bracket] == 1
                and not offset
                and all(nodes[k].kind == PRODUCT for k, _ in parts)
            ):
                scale, outer = self._factors(tuple(part for part in nodes[node].parts if part[0] != bracket))
                terms = [self._term(k, own * weight * scale) for k, own in parts]
                return [(sign, dict(Counter(powers) + Counter(outer))) for sign, powers in terms]
        return None

    def _terms(self, parts: Sequence[Scaled]) -> list[Term]:
        """A bracket is opened only if a term within it has a factor in common with one outside."""
        terms = [self._term(*part) for part in parts]
        if not self.opens_brackets:
            return terms
        opened = [self._opened(*part) or [term] for part, term in zip(parts, terms)]
        factors = [{factor for _, powers in row for factor in powers if self._may_leave(factor)} for row in opened]
        counts = Counter(factor for own in factors for factor in own)
        gains = [any(counts[factor] > 1 for factor in own - term[1].keys()) for own, term in zip(factors, terms)]
        return [new for term, row, is_gain in zip(terms, opened, gains) for new in (row if is_gain else [term])]

    def _product(self, term: Term) -> Scaled:
        powers = Counter[int]()
        for (node, is_below), power in term[1].items():
            powers[node] += -power if is_below else power
        return self.new.product(powers), term[0]

    def _may_leave(self, factor: Factor) -> bool:
        return self.takes_divisors or not factor[1]

    def _groups(self, terms: list[Term]) -> Iterator[list[int]]:
        """The places of the terms that share the commonest factor, then likewise among the rest."""
        holders = defaultdict[Factor, dict[int, None]](dict)
        for place, (_, powers) in enumerate(terms):
            for factor in powers:
                holders[factor][place] = None
        shared = {factor: places for factor, places in holders.items() if len(places) > 1 and self._may_leave(factor)}
        while shared:
            most = max(map(len, shared.values()))
            for places in shared.values():
                if len(places) == most:
                    yield (group := list(places))
                    for place in group:
                        for factor in terms[place][1]:
                            del holders[factor][place]
            shared = {factor: places for factor, places in shared.items() if len(places) > 1}

    def _sum(self, terms: list[Term], offset: float, depth: int) -> Scaled:
        merged = dict(enumerate(terms))
        for group in self._groups(terms) if depth < _DEEPEST else ():
            members = [terms[place] for place in group]
            common = {
                factor: min(powers[factor] for _, powers in members)
                for factor in members[0][1]
                if self._may_leave(factor) and all(factor in powers for _, powers in members)
            }
            rests = [
                (sign, {f: p - common.get(f, 0) for f, p in powers.items() if p > common.get(f, 0)})
                for sign, powers in members
            ]
            node, sign = self._sum(rests, 0.0, depth + 1)
            common[node, False] = common.get((node, False), 0) + 1
            merged[group[0]] = sign, common
            for place in group[1:]:
                del merged[place]
        return self.new.sum([self._product(term) for term in merged.values()], offset)

    def move(self, place: int) -> None:
        kind, parts, number = self.old.nodes[place]
        if kind == SUM:
            self.places[place] = self._sum(self._terms(parts), number, 0)
        elif kind == PRODUCT:
            self.places[place] = self._product(self._factors(parts))
        else:
            self.places[place] = self.new.add(Node(kind, tuple(map(self.moved, parts)), number)), 1.0


def factored(forms: Forms, opens_brackets: bool = False, takes_divisors: bool = False) -> Forms:
    """In the result, the terms of sums have only signs: their constants have become factors."""
    factoring = _Factoring(forms, opens_brackets, takes_divisors)
    for place in sorted(factoring.uses):
        factoring.move(place)
    factoring.new.results = [*map(factoring.result, forms.results)]
    factoring.new.labels = {
        factoring.moved(part): label for part, label in forms.labels.items() if part[0] in factoring.uses
    }
    return factoring.new
