"""Removes the constants and neurons that a reduced network can do without, such as C in k(p(x) + C).

Each move renames a neuron or a constant in a way that can be undone, so the network computes the same functions.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import sympy as sp

from ufosym.core.trees import size
from ufosym.networks.equations.calls import INVERSE, Functions, calls, is_call, placeholders, substitute
from ufosym.networks.equations.elementary import with_inverses

Move = tuple[Functions, dict[sp.Symbol, sp.Expr]]  # New meanings for some neurons, and for some constants.


@dataclass(frozen=True)
class Formulas:
    """A network's `routes`, and the `originals` neurons in its terms. Only `neurons` and `constants` may be renamed."""

    routes: tuple[sp.Expr, ...]
    originals: Functions
    neurons: Collection[str]
    constants: frozenset[sp.Symbol]

    @property
    def cost(self) -> tuple[int, int]:
        used = {call.name for call in calls(*self.routes)} | (sp.Tuple(*self.routes).free_symbols & self.constants)
        return len(used), sum(map(size, self.routes))

    def is_constant(self, expr: sp.Expr) -> bool:
        return expr.free_symbols <= self.constants and not calls(expr)

    def split(self, node: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """The constant terms of a sum, or the constant factors of anything else; and the rest."""
        kind = sp.Add if node.is_Add else sp.Mul
        fixed, varying = sp.sift(kind.make_args(node), self.is_constant, binary=True)
        return kind(*fixed), kind(*varying)

    def normal(self, node: sp.Expr) -> sp.Expr:
        """Constants are multiplied into sums that hold a neuron, and gathered."""
        if self.is_constant(node):
            return min(node, sp.factor(node), key=size) if node.is_rational_function() else node
        if not node.args:
            return node
        node = node.func(*map(self.normal, node.args))
        if not (node.is_Add or node.is_Mul):
            return node
        fixed, varying = self.split(node)
        if node.is_Mul and varying.is_Add and calls(varying):
            return sp.Add(*(self.normal(fixed * term) for term in varying.args))
        if node.is_Mul:
            return sp.Mul(self.normal(fixed), *sp.Mul.make_args(varying))
        weights: dict[sp.Expr, sp.Expr] = {}
        for weight, key in map(self.split, sp.Add.make_args(varying)):
            weights[key] = weights.get(key, 0) + weight
        return sp.Add(self.normal(fixed), *(self.normal(weight) * key for key, weight in weights.items()))

    def moved(self, move: Move) -> "Formulas":
        functions, values = with_inverses(move[0], *self.routes, *self.originals.values()), move[1]
        if functions is None:
            return self

        def changed(expr: sp.Expr) -> sp.Expr:
            return self.normal(substitute(expr.xreplace(values), functions))

        originals = {name: sp.Lambda(f.variables, changed(f.expr)) for name, f in self.originals.items()}
        return replace(self, routes=tuple(map(changed, self.routes)), originals=originals)

    def nodes(self) -> list[sp.Expr]:
        return list(dict.fromkeys(node for route in self.routes for node in sp.preorder_traversal(route)))

    def is_free(self, node: sp.Basic) -> bool:
        return is_call(node) and node.name.removesuffix(INVERSE) in self.neurons


def _into_values(network: Formulas) -> Iterator[Move]:
    """A term or a factor that depends only on a neuron's arguments becomes part of that neuron."""
    for node in (node for node in network.nodes() if node.is_Add or node.is_Mul):
        for call in filter(network.is_free, node.args):
            u = placeholders(len(call.args))
            others = (part.xreplace(dict(zip(call.args, u))) for part in node.args if not part.has(call.func))
            taken = node.func(*(part for part in others if part.free_symbols <= {*u, *network.constants}))
            if taken != node.func():
                yield {call.name: sp.Lambda(u, call.func(*u) - taken if node.is_Add else call.func(*u) / taken)}, {}


def _into_arguments(network: Formulas) -> Iterator[Move]:
    """A shift or a scale of a neuron's argument becomes part of that neuron."""
    for call in filter(network.is_free, network.nodes()):
        u = placeholders(len(call.args))
        for k, argument in enumerate(call.args):
            shift, rest = network.split(argument) if argument.is_Add else (sp.S.Zero, argument)
            scales = (network.split(term)[0] for term in sp.Add.make_args(rest))
            for scale in dict.fromkeys([sp.S.One, *scales]):
                if shift != 0 or scale.free_symbols:
                    yield {call.name: sp.Lambda(u, call.func(*u[:k], (u[k] - shift) / scale, *u[k + 1 :]))}, {}


def _merged_constants(network: Formulas) -> Iterator[Move]:
    """A formula in several constants, such as C1*C2, takes the name of one of them."""
    for group in dict.fromkeys(network.split(node)[0] for node in network.nodes() if node.is_Add or node.is_Mul):
        for symbol in sorted(group.free_symbols, key=str) if group.args else ():
            if (slope := group.diff(symbol)) != 0 and not slope.has(symbol):
                yield {}, {symbol: (symbol - group.xreplace({symbol: sp.S.Zero})) / slope}


def _descended(network: Formulas, with_arguments: bool) -> Formulas:
    while True:
        moves = (move for kind in (_into_values, _merged_constants) for move in kind(network))
        tried: Iterator[Formulas] = map(network.moved, moves)
        better = next((each for each in tried if each.cost < network.cost), None)
        if better is None and with_arguments:  # A scale moves into the other terms first, and only then is absorbed.
            tried = (_descended(network.moved(move), False) for move in _into_arguments(network))
            better = next((each for each in tried if each.cost < network.cost), None)
        if better is None:
            return network
        network = better


def without_redundancy(network: Formulas) -> Formulas:
    return _descended(network.moved(({}, {})), with_arguments=True)
