"""The units and neurons of a functional network, and its reduction by the equations that its topology implies."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

import sympy as sp

from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.networks.equations.associativity import MONOTONE, solve_trees
from ufosym.networks.equations.calls import (
    INVERSE,
    Functions,
    Names,
    calls,
    function_of,
    inverse_name,
    inverse_of,
    is_call,
    placeholders,
    substitute,
)
from ufosym.networks.equations.reading import Statement, read_statements
from ufosym.networks.equations.system import check_arities, listed
from ufosym.syntax.printing import as_text

LARGEST_NETWORK = 5000  # Nodes, with every intermediate unit written out.
DEEPEST_NETWORK = 60
Units = dict[sp.Symbol, tuple[sp.Expr, ...]]


@dataclass(frozen=True)
class Topology:
    """Each computed unit with the formulas that must all give its value, inputs before the units that use them.

    The outputs of a neuron N that has several are the functions N_1, N_2, ..., and `bundles` maps them back to N.
    """

    inputs: tuple[sp.Symbol, ...]
    units: Units
    outputs: tuple[sp.Symbol, ...]
    bundles: dict[str, str] = field(default_factory=dict)

    @property
    def formulas(self) -> list[sp.Expr]:
        return [formula for formulas in self.units.values() for formula in formulas]

    @property
    def arities(self) -> dict[str, int]:
        return {call.name: len(call.args) for call in calls(*self.formulas)}

    def written_out(self) -> Units:
        """The formulas over the inputs alone. A unit that has several stands for its first."""
        firsts: dict[sp.Symbol, sp.Expr] = {}
        found = {}
        for unit, formulas in self.units.items():
            found[unit] = tuple(formula.xreplace(firsts) for formula in formulas)
            firsts[unit] = found[unit][0]
        return found

    def __str__(self) -> str:
        lines = [" = ".join(map(as_text, (unit, *formulas))) for unit, formulas in self.units.items()]
        return "\n".join(lines)


def _definitions(statement: Statement, names: Names, bundles: dict[str, str]) -> list[tuple[sp.Symbol, list[sp.Expr]]]:
    units, *sides = statement.sides
    if not sides:
        raise UnsupportedError(f"{listed(units)} is no equation. Write a unit, = and the neuron that computes it.")
    if not all(unit.is_Symbol for unit in units):  # Coinciding outputs with no name of their own.
        units, sides = (sp.Symbol(names.fresh(["output"])),), list(statement.sides)
    columns = []
    for side in sides:
        if len(side) == 1 < len(units) and is_call(neuron := side[0]):
            side = tuple(sp.Function(f"{neuron.name}_{k + 1}")(*neuron.args) for k in range(len(units)))
            bundles |= {output.name: neuron.name for output in side}
        if len(side) != len(units):
            raise UnsupportedError(f"{listed(units)} cannot take their values from {listed(side)}.")
        columns.append(side)
    return [(unit, list(formulas)) for unit, *formulas in zip(units, *columns)]


@lru_cache(maxsize=64)
def read_topology(text: str, inputs: tuple[str, ...] | None, outputs: tuple[str, ...] | None) -> Topology:
    statements = read_statements(text)
    written = list(dict.fromkeys(name for statement in statements for name in statement.names))
    names, bundles = Names(written), dict[str, str]()
    units: Units = {}
    for statement in statements:
        for unit, formulas in _definitions(statement, names, bundles):
            units[unit] = tuple(dict.fromkeys([*units.get(unit, ()), *formulas]))
    if not all(isinstance(formula, sp.Expr) for formulas in units.values() for formula in formulas):
        raise UnsupportedError("A unit's value is a formula, not a condition.")
    needs = {unit: sorted(sp.Tuple(*formulas).free_symbols, key=str) for unit, formulas in units.items()}
    try:
        order = [unit for unit in TopologicalSorter(needs).static_order() if unit in units]
    except CycleError as error:
        raise UnsupportedError(f"The units {listed(error.args[1][1:])} depend on their own values.") from None
    used = {symbol for symbols in needs.values() for symbol in symbols}
    free = [name for name in written if sp.Symbol(name) in used - set(units)]
    if inputs is not None and (len(set(inputs)) < len(inputs) or not set(free) <= set(inputs) - set(map(str, units))):
        raise SettingError(f"inputs must name {listed(free)}, once each, not {list(inputs)}.")
    if outputs is not None and not (outputs and set(outputs) <= set(map(str, units))):
        raise SettingError(f"outputs must be among the computed units {listed(units)}, not {list(outputs)}.")
    ends = [unit for unit in units if unit not in used] if outputs is None else map(sp.Symbol, outputs)
    topology = Topology(tuple(map(sp.Symbol, inputs or free)), {u: units[u] for u in order}, tuple(ends), bundles)
    check_arities(calls(*topology.formulas))
    _check_size(topology)
    return topology


def _check_size(topology: Topology) -> None:
    known: dict[sp.Basic, tuple[int, int]] = {}

    def measure(node: sp.Basic) -> tuple[int, int]:
        parts = [measure(argument) for argument in node.args]
        return known.get(node) or (1 + sum(size for size, _ in parts), 1 + max((d for _, d in parts), default=0))

    for unit, formulas in topology.units.items():
        nodes, depth = known[unit] = measure(sp.Tuple(*formulas))
        if nodes > LARGEST_NETWORK or depth > 2 * DEEPEST_NETWORK:
            raise LimitError(f"Written out, {unit} has over {LARGEST_NETWORK} nodes or {DEEPEST_NETWORK} layers.")


@dataclass(frozen=True)
class Reduction:
    """How a network was reduced. `neurons` gives each original neuron in the functions of the new network."""

    steps: tuple[str, ...] = ()
    hypotheses: tuple[str, ...] = ()
    uniqueness: tuple[str, ...] = ()
    neurons: Functions = field(default_factory=dict)


class _Reducer:
    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.names = Names([*topology.arities, *map(str, (*topology.inputs, *topology.units))])
        self.units = dict(topology.units)
        self.neurons: Functions = {}
        self.steps: list[str] = []
        self.hypotheses: list[str] = []
        self.uniqueness: list[str] = []

    def replace(self, functions: Mapping[str, sp.Lambda]) -> None:
        self.units = {unit: tuple(substitute(f, functions) for f in fs) for unit, fs in self.units.items()}
        self.neurons = {name: sp.Lambda(f.variables, substitute(f.expr, functions)) for name, f in self.neurons.items()}
        self.neurons |= {name: f for name, f in functions.items() if name in self.topology.arities}

    def written_out(self) -> Units:
        found = replace(self.topology, units=self.units).written_out()
        return {unit: tuple(dict.fromkeys(substitute(f, {}) for f in formulas)) for unit, formulas in found.items()}

    def solve_coincidence(self, unit: sp.Symbol) -> None:
        trees = self.written_out()[unit]
        if len(trees) == 1:
            return
        self.steps.append(f"The values of {unit} coincide: {' = '.join(map(str, trees))}")
        if renamed := _direct(trees):
            self.replace(renamed)
            self.steps.append(f"So {_shown(renamed)}")
            if len(trees := self.written_out()[unit]) == 1:
                return
        shared = {part: sp.Dummy(str(part)) for part in _common_parts(trees)}
        plain = [tree.xreplace(shared) for tree in trees]
        inside = {call.name for call in calls(*shared)}
        involved = {call.name for call in calls(*plain)}
        answer = None
        if not involved & inside and not any(inverse_name(name) in self._names_in_use() for name in involved):
            answer = solve_trees(plain, self.names)
        if answer is None:
            self.steps.append("No theorem here solves that, so it stays a constraint")
        elif not answer.complete or any(f.free_symbols for f in answer.branches[0].values()):
            self.steps.append("Its general solution is not a network of neurons alone, so it stays a constraint")
        else:
            self.replace(answer.branches[0])
            self.steps.append(f"By {answer.family}, {_shown(answer.branches[0])}")
            self.hypotheses += [
                MONOTONE,
                *([f"{listed(shared)} can be varied independently of the rest"] if shared else []),
            ]
            self.uniqueness += answer.uniqueness

    def _names_in_use(self) -> set[str]:
        return {call.name for formulas in self.units.values() for call in calls(*formulas)}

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
            self.replace({outer.name: sp.Lambda(u, merged(*inputs))})
            self.steps.append(f"{outer.name} and {inner.name} join in one neuron, {merged}")


def _distinct_nodes(units: Units) -> set[sp.Basic]:
    return {node for formulas in units.values() for node in sp.preorder_traversal(sp.Tuple(*formulas))}


def _common_parts(trees: Sequence[sp.Expr]) -> list[sp.Expr]:
    """The largest subtrees that all the trees hold. For the equation between them, each is one variable."""
    common = set.intersection(*(set(sp.preorder_traversal(tree)) for tree in trees))

    def largest(node: sp.Basic) -> list[sp.Expr]:
        if node in common and node.args and node.free_symbols:
            return [node]
        return [part for argument in node.args for part in largest(argument)]

    return list(dict.fromkeys(part for tree in trees for part in largest(tree)))


def _direct(trees: Sequence[sp.Expr]) -> Functions:
    """A neuron that reads all the variables directly is just another name for the tree that it equals."""
    others = [tree for tree in trees if not (is_call(tree) and all(argument.is_Symbol for argument in tree.args))]
    target = others[0] if others else min(trees, key=lambda tree: len(tree.args))
    renamed = [tree for tree in trees if tree != target and tree not in others]
    used = Counter(node.name for tree in trees for node in sp.preorder_traversal(tree) if is_call(node))
    return {
        tree.name: sp.Lambda(tree.args, target)
        for tree in renamed
        if used[tree.name] == 1 and len(set(tree.args)) == len(tree.args) and target.free_symbols <= set(tree.args)
    }


def _readable(function: sp.Lambda) -> sp.Lambda:
    arguments = sp.symbols(f"u1:{len(function.variables) + 1}")
    return function_of(arguments, function(*arguments))


def _shown(functions: Functions) -> str:
    shown = {name: _readable(function) for name, function in functions.items()}
    return "; ".join(f"{sp.Function(name)(*f.variables)} = {f.expr}" for name, f in shown.items())


def reduce_topology(topology: Topology) -> tuple[Topology, Reduction]:
    reducer = _Reducer(topology)
    for unit, formulas in topology.units.items():
        if len(formulas) > 1:
            reducer.solve_coincidence(unit)
    trees = reducer.written_out()
    reducer.units = {u: fs for u, fs in trees.items() if u in topology.outputs or len(fs) > 1}
    reducer.absorb_inverses()
    # A unit that is kept is named, not repeated, in the units that read it.
    units: Units = {}
    for unit, formulas in reducer.units.items():
        earlier = {trees[0]: name for name, trees in reducer.units.items() if name in units and trees[0].args}
        units[unit] = tuple(formula.xreplace(earlier) for formula in formulas)
    reduced = Topology(topology.inputs, units, topology.outputs)
    steps = [*reducer.steps, f"The network is {'; '.join(str(reduced).splitlines())}"]
    same = {name: sp.Lambda(u := placeholders(n), sp.Function(name)(*u)) for name, n in topology.arities.items()}
    neurons = {name: _readable(function) for name, function in (same | reducer.neurons).items()}
    hypotheses = tuple(dict.fromkeys(reducer.hypotheses))
    return reduced, Reduction(tuple(steps), hypotheses, tuple(reducer.uniqueness), neurons)
