"""The reduction of a network: each coincidence is solved, its solution is put back, and the next is taken."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import lru_cache

import sympy as sp

from ufosym.core.trees import size
from ufosym.networks.coincidences import direct_routes, solve_coincidence
from ufosym.networks.equations.calls import (
    INVERSE,
    Functions,
    Names,
    calls,
    composed,
    function_of,
    inverse_of,
    is_call,
    placeholders,
    substitute,
    unknown,
)
from ufosym.networks.equations.coefficients import constants_of
from ufosym.networks.equations.elementary import with_inverses
from ufosym.networks.equations.system import Answer
from ufosym.networks.redundancy import Formulas, without_redundancy
from ufosym.networks.topology import Topology, Units

MOST_ALTERNATIVES = 16
_UNPROVED = "the neurons are among the solutions that were found; there may be others"


@dataclass(frozen=True)
class Reduction:
    """How a network was reduced. `neurons` gives each original neuron in the terms of the new network.

    `complete` says that, under the hypotheses, the reduction and its alternatives lose no solution.
    """

    steps: tuple[str, ...] = ()
    hypotheses: tuple[str, ...] = ()
    uniqueness: tuple[str, ...] = ()
    neurons: Functions = field(default_factory=dict)
    complete: bool = True


class _Reducer:
    """One line of a reduction. It forks where an equation has several families of solutions."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.names = Names([*topology.arities, *map(str, (*topology.inputs, *topology.units, *topology.parameters))])
        self.units = dict(topology.units)
        self.neurons = {name: unknown(name, n) for name, n in topology.arities.items()}
        self.constants: tuple[sp.Symbol, ...] = ()
        self.steps: tuple[str, ...] = (f"The network was {_in_a_line(topology)}",)
        self.hypotheses: tuple[str, ...] = ()
        self.uniqueness: tuple[str, ...] = ()
        self.complete = True
        self.solved_for: frozenset[str] = frozenset()
        self.tried: frozenset[tuple[sp.Expr, ...]] = frozenset()

    def put(self, functions: Functions) -> None:
        self.units = {unit: tuple(substitute(f, functions) for f in fs) for unit, fs in self.units.items()}
        self.neurons = composed(self.neurons, functions)

    def routes(self) -> Units:
        found = replace(self.topology, units=self.units).written_out()
        return {unit: tuple(substitute(formula, {}) for formula in formulas) for unit, formulas in found.items()}

    def merge(self, unit: sp.Symbol, places: Sequence[int]) -> None:
        """These routes to the unit are now equal, so the shortest stands for them all."""
        routes = self.routes()[unit]
        dropped = set(places) - {min(places, key=lambda place: size(routes[place]))}
        self.units = self.units | {unit: tuple(f for k, f in enumerate(self.units[unit]) if k not in dropped)}

    def open_coincidences(self) -> Iterator[tuple[sp.Symbol, tuple[int, ...], tuple[sp.Expr, ...]]]:
        """All the routes to a unit together, and then in pairs."""
        for unit, routes in self.routes().items():
            every = tuple(range(len(routes)))
            for places in (every, *itertools.combinations(every, 2)) if len(routes) > 1 else ():
                if (chosen := tuple(routes[place] for place in places)) not in self.tried:
                    yield unit, places, chosen

    def outcomes(self, is_strict: bool) -> Iterator["_Reducer"]:
        while coincidence := next(self.open_coincidences(), None):
            unit, places, routes = coincidence
            self.tried |= {routes}
            stated = f"The values of {unit} coincide: {' = '.join(map(str, routes))}"
            if len(set(routes)) == 1:
                self.merge(unit, places)
            elif renamed := direct_routes(routes):
                self.put(renamed)
                self.steps += (stated, f"So {_shown(renamed)}")
            elif forks := self.solved(unit, places, routes, stated, is_strict):
                yield from itertools.chain.from_iterable(fork.outcomes(is_strict) for fork in forks)
                return
        for unit, routes in self.routes().items():
            if len(routes) > 1:
                equation = " = ".join(map(str, routes))
                self.steps += (f"No general solution of {equation} was found, so it stays a constraint on {unit}",)
        yield self

    def solved(
        self, unit: sp.Symbol, places: Sequence[int], routes: Sequence[sp.Expr], stated: str, is_strict: bool
    ) -> list["_Reducer"]:
        answer = solve_coincidence(routes, (*self.topology.parameters, *self.constants), self.names)
        if answer is None or (is_strict and is_narrow(answer.complete, answer.hypotheses)):
            return []
        useful = [branch for branch in answer.branches if all(f.expr != 0 for f in branch.values())]
        forks = [fork for branch in useful if (fork := self.forked(answer, branch, stated))]
        for fork in forks:
            fork.merge(unit, places)
            fork.complete &= answer.complete and len(forks) == len(useful)
            fork.hypotheses += ("no neuron is zero everywhere",) * (len(useful) < len(answer.branches))
        return forks

    def forked(self, answer: Answer, branch: Functions, stated: str) -> "_Reducer | None":
        """With one family of solutions put in. None if it has no inverse where the network needs one."""
        fork = copy(self)
        fork.names = Names({*self.names.taken, *(call.name for call in calls(*branch.values()))})
        constants = {symbol: sp.Symbol(fork.names.numbered("C")) for symbol in constants_of(*branch.values())}
        branch = _keeping_names({name: function.xreplace(constants) for name, function in branch.items()})
        users = [formula for formulas in self.units.values() for formula in formulas]
        if (functions := with_inverses(branch, *users, *self.neurons.values())) is None:
            return None
        fork.put(functions)
        fork.solved_for |= set(branch)
        fork.constants += tuple(constants.values())
        fork.steps += (stated, f"By {answer.family}, {_shown(branch)}")
        fork.hypotheses += tuple(answer.hypotheses)
        fork.uniqueness += tuple(answer.uniqueness) if not constants else ()
        return fork

    def absorb_inverses(self) -> None:
        """An inverse that feeds one free neuron, and nothing else, becomes part of that neuron."""
        while True:
            applications = calls(*(formula for formulas in self.units.values() for formula in formulas))
            uses = Counter(call.name.removesuffix(INVERSE) for call in applications)
            readers = Counter(part for node in _distinct_nodes(self.units) for part in set(node.args))
            alone = [call for call in applications if uses[call.name.removesuffix(INVERSE)] == 1]
            inverses = [call for call in alone if call.name.endswith(INVERSE) and readers[call] == 1]
            pairs = [(outer, inner) for outer in alone for inner in inverses if inner in outer.args]
            pairs = [(outer, inner) for outer, inner in pairs if not outer.name.endswith(INVERSE)]
            if not pairs:
                return
            outer, inner = pairs[0]
            merged, u = self.names.function(outer.name), placeholders(len(outer.args))
            inputs = [inverse_of(inner.func)(a) if part == inner else a for a, part in zip(u, outer.args)]
            self.put({outer.name: sp.Lambda(u, merged(*inputs))})
            self.steps += (f"{outer.name} and {inner.name} join in one neuron, {merged}",)

    def drop_redundancy(self) -> None:
        """A neuron that no equation was solved for keeps its meaning. The constants left are numbered from C1."""
        routes = tuple(formula for formulas in self.units.values() for formula in formulas)
        untouched = set(self.topology.arities) - self.solved_for
        free = {call.name.removesuffix(INVERSE) for call in calls(*routes)} - untouched
        if not (free or self.constants):
            return
        start = Formulas(routes, self.neurons, free, frozenset(self.constants))
        if (found := without_redundancy(start)).cost >= start.cost:
            return
        ordered = sorted(self.constants, key=lambda symbol: not sp.Tuple(*found.routes).has(symbol))
        numbering = dict(zip(ordered, self.constants))
        rest = iter(route.xreplace(numbering) for route in found.routes)
        self.units = {unit: tuple(next(rest) for _ in formulas) for unit, formulas in self.units.items()}
        self.neurons = {name: function.xreplace(numbering) for name, function in found.originals.items()}
        self.steps += ("Constants and neurons that others can stand in for are merged with those",)
        for name in sorted(self.solved_for & set(self.neurons)):
            u = self.neurons[name].variables
            if self.neurons[name].expr != sp.Function(name)(*u):  # The name has another meaning now.
                renamed = {name: sp.Lambda(u, self.names.function()(*u))}
                self.put(with_inverses(renamed, *routes, *self.neurons.values()) or {})

    def finished(self) -> tuple[Topology, Reduction]:
        old = self.topology
        self.units = {unit: routes for unit, routes in self.routes().items() if unit in old.outputs or len(routes) > 1}
        self.absorb_inverses()
        self.drop_redundancy()
        # A unit that is kept is named, not repeated, in the units that read it.
        units: Units = {}
        for unit, formulas in self.units.items():
            earlier = {routes[0]: name for name, routes in self.units.items() if name in units and routes[0].args}
            units[unit] = tuple(formula.xreplace(earlier) for formula in formulas)
        used = set().union(*(formula.free_symbols for formulas in units.values() for formula in formulas))
        parameters = tuple(symbol for symbol in (*old.parameters, *self.constants) if symbol in used)
        reduced = Topology(old.inputs, units, old.outputs, parameters=parameters)
        steps = (*self.steps, f"The network is {_in_a_line(reduced)}")
        hypotheses = tuple(dict.fromkeys(self.hypotheses)) + (_UNPROVED,) * (not self.complete)
        neurons = {name: _readable(function) for name, function in self.neurons.items()}
        return reduced, Reduction(steps, hypotheses, self.uniqueness, neurons, self.complete)


def is_narrow(complete: bool, hypotheses: Sequence[str]) -> bool:
    """Whether data can lie outside a reduction: it may have missed solutions, or it needs positive values."""
    return not complete or any("positive" in hypothesis for hypothesis in hypotheses)


def _keeping_names(branch: Functions) -> Functions:
    """A neuron that stays arbitrary keeps its name."""
    bare = {f.expr.name: name for name, f in reversed(branch.items()) if is_call(f.expr) and f.expr.args == f.variables}
    own = {new: unknown(old, len(branch[old].variables)) for new, old in bare.items()}
    return composed(branch, with_inverses(own, *branch.values()) or {})


def _distinct_nodes(units: Units) -> set[sp.Basic]:
    return {node for formulas in units.values() for node in sp.preorder_traversal(sp.Tuple(*formulas))}


def _in_a_line(topology: Topology) -> str:
    return "; ".join(str(topology).splitlines())


def _readable(function: sp.Lambda) -> sp.Lambda:
    arguments = sp.symbols(f"u1:{len(function.variables) + 1}")
    return function_of(arguments, function(*arguments))


def _shown(functions: Functions) -> str:
    shown = {name: _readable(function) for name, function in functions.items()}
    return "; ".join(f"{sp.Function(name)(*f.variables)} = {f.expr}" for name, f in shown.items())


@lru_cache(maxsize=32)
def reduce_topology(topology: Topology, is_strict: bool = False) -> list[tuple[Topology, Reduction]]:
    """A reduced network for each family of solutions, the most general first.

    If `is_strict`, a coincidence whose solution is narrow stays a constraint.
    """
    outcomes = list(itertools.islice(_Reducer(topology).outcomes(is_strict), MOST_ALTERNATIVES + 1))
    for outcome in outcomes:
        outcome.complete &= len(outcomes) <= MOST_ALTERNATIVES
    found: dict[str, tuple[Topology, Reduction]] = {}
    for reduced, reduction in map(_Reducer.finished, outcomes[:MOST_ALTERNATIVES]):
        found.setdefault(str(reduced), (reduced, reduction))
    return list(found.values())
