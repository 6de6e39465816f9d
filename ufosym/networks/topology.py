"""The units and neurons of a functional network, read from its text."""

from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

import sympy as sp

from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.networks.equations.calls import (
    Names,
    calls,
    function_of,
    is_call,
)
from ufosym.networks.equations.reading import Statement, read_statements
from ufosym.networks.equations.system import check_arities, listed
from ufosym.syntax.printing import as_text

LARGEST_NETWORK = 5000  # Nodes, with every intermediate unit written out.
DEEPEST_NETWORK = 60
Units = dict[sp.Symbol, tuple[sp.Expr, ...]]


@dataclass(frozen=True, eq=False)
class Topology:
    """Each computed unit with the formulas that must all give its value, inputs before the units that use them.

    The outputs of a neuron N that has several are the functions N_1, N_2, ..., and `bundles` maps them back to N.
    `parameters` are free constants.
    """

    inputs: tuple[sp.Symbol, ...]
    units: Units
    outputs: tuple[sp.Symbol, ...]
    bundles: dict[str, str] = field(default_factory=dict)
    parameters: tuple[sp.Symbol, ...] = ()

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

    def named_arguments(self, name: str, function: sp.Lambda) -> sp.Lambda:
        """A neuron over the inputs that it reads, if it reads only those; else over u, or u1, u2 and so on."""
        uses, count = [call for call in calls(*self.formulas) if call.name == name], len(function.variables)
        is_direct = len(uses) == 1 and len(set(uses[0].args) & set(self.inputs)) == count
        shown = uses[0].args if is_direct else sp.symbols(f"u1:{count + 1}") if count > 1 else (sp.Symbol("u"),)
        return function_of(shown, function(*shown))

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
def read_topology(
    text: str, inputs: tuple[str, ...] | None, outputs: tuple[str, ...] | None, parameters: tuple[str, ...] = ()
) -> Topology:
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
    if strays := [name for name in parameters if name not in free or name in (inputs or ())]:
        raise SettingError(f"parameters must be names in the formulas that are not units, not {listed(strays)}.")
    free = [name for name in free if name not in parameters]
    if inputs is not None and (len(set(inputs)) < len(inputs) or not set(free) <= set(inputs) - set(map(str, units))):
        raise SettingError(f"inputs must name {listed(free)}, once each, not {list(inputs)}.")
    if outputs is not None and not (outputs and set(outputs) <= set(map(str, units))):
        raise SettingError(f"outputs must be among the computed units {listed(units)}, not {list(outputs)}.")
    ends = [unit for unit in units if unit not in used] if outputs is None else map(sp.Symbol, outputs)
    topology = Topology(
        tuple(map(sp.Symbol, inputs or free)),
        {u: units[u] for u in order},
        tuple(ends),
        bundles,
        tuple(map(sp.Symbol, parameters)),
    )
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
