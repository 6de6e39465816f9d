"""Learning the neurons of a network as short laws, with the main search.

The search first runs on the whole table, and the neurons are read off any formula of its front that has the network's
form. If its chosen formula has not, the neurons are also searched one at a time, each on its partial residuals while
the others stay as they are. That is backfitting, and it starts from polynomials.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import sympy as sp

from ufosym.estimators.ufo import UFORegressor
from ufosym.methods.base import Rows
from ufosym.networks.equations.calls import (
    Functions,
    calls,
    function_of,
    inverse_name,
    is_call,
    placeholders,
    substitute,
)
from ufosym.networks.equations.elementary import core, invert, parts_in
from ufosym.networks.equations.separation import separate
from ufosym.networks.learning.expansion import Learned, learn_expansions
from ufosym.networks.topology import Topology
from ufosym.numerics.evaluation import evaluate

_SWEEPS = 3  # Each neuron is searched this often. The first sweep still sees the errors of the others' polynomials.
_STARTING_DEGREE = 5  # The least degree at which those errors are small enough to leave the neuron's shape clear.
_LEAST_WEIGHT = 1e-6  # Of the greatest. A row on which a neuron has less effect than this says nothing about it.
_AGREEMENT = 1e-8
Search = Callable[[np.ndarray, np.ndarray, np.ndarray, Sequence[sp.Symbol], float], list[sp.Expr]]


def learn_laws(topology: Topology, rows: Rows, degree: int, effort: float, rng: np.random.Generator) -> Learned:
    def search(
        X: np.ndarray, y: np.ndarray, weight: np.ndarray, symbols: Sequence[sp.Symbol], share: float
    ) -> list[sp.Expr]:
        """The chosen formula, and then the rest of the front."""
        model = UFORegressor(effort=effort * share, progress=False, random_state=rng).fit(X, y, weight)
        return [expr.xreplace(dict(zip(model.symbols_, symbols))) for expr in (model.expr_, *model.front_["expr"])]

    if not topology.arities:
        return learn_expansions(topology, rows, "polynomial", degree, None, rng)
    found: list[Learned | None] = []
    if len(topology.formulas) == 1 and not topology.parameters:
        front = search(rows.X, rows.y.ravel(), rows.weight, rows.symbols, 0.5)
        if chosen := _read_network(topology, front[0], rows):
            return chosen
        found = [_read_network(topology, expr, rows) for expr in front[1:]]
    start = learn_expansions(topology, rows, "polynomial", max(degree, _STARTING_DEGREE), "mdl", rng)
    found.append(_backfitted(topology, rows, start, search))
    return min(filter(None, found), key=lambda learned: learned.description_length(rows))


def _read_network(topology: Topology, expr: sp.Expr, rows: Rows) -> Learned | None:
    """Neurons that give the formula on these rows, if they can be read off it."""
    (route,), truth = topology.formulas, evaluate(expr, rows.symbols, rows.X)
    for neurons in itertools.chain.from_iterable(_readings(route, form) for form in _forms(expr)):
        if neurons.keys() == topology.arities.keys():
            neurons = {name: topology.named_arguments(name, function) for name, function in neurons.items()}
            checks = [(route, truth), *_inverse_checks(topology, rows)]
            values = (evaluate(substitute(tree, neurons), rows.symbols, rows.X) - wanted for tree, wanted in checks)
            if all(
                np.all(np.abs(gaps) <= _AGREEMENT * np.abs(wanted).max()) for gaps, (_, wanted) in zip(values, checks)
            ):
                return Learned(expr, neurons, {})
    return None


def _forms(expr: sp.Expr) -> Iterator[sp.Expr]:
    """x*y/(x + y) shows its neurons only as 1/(1/x + 1/y)."""
    yield expr
    if len(expr.free_symbols) > 1 and (separated := separate(expr, form="function of a sum")):
        yield separated.expr


def _inverse_checks(topology: Topology, rows: Rows) -> Iterator[tuple[sp.Expr, np.ndarray]]:
    for call in calls(*topology.formulas):
        if inverse_name(call.name) in topology.arities and call.args[0] in rows.symbols:
            undone = sp.Function(inverse_name(call.name))(call)
            yield undone, rows.X[:, rows.symbols.index(call.args[0])]


def _readings(route: sp.Expr, expr: sp.Expr) -> Iterator[Functions]:
    """Ways to choose the neurons so that the route might equal the formula."""
    if not calls(route):
        yield {}
    elif is_call(route):
        yield from _call_readings(route, expr, 0, placeholders(len(route.args)))
    elif route.is_Add or route.is_Mul:
        yield from _part_readings(route, expr)
    elif len(unknown := [part for part in route.args if calls(part)]) == 1:
        u = sp.Dummy()
        if (inner := invert(route.xreplace({unknown[0]: u}), u, expr)) is not None:
            yield from _readings(unknown[0], sp.expand_log(inner, force=True))


def _call_readings(call: sp.Expr, expr: sp.Expr, place: int, u: Sequence[sp.Symbol]) -> Iterator[Functions]:
    """Each argument in turn is found in the formula, and a placeholder takes its place."""
    if place == len(call.args):
        yield from [{call.name: sp.Lambda(tuple(u), expr)}] * (expr.free_symbols <= set(u))
        return
    argument = call.args[place]
    for outer, inner in _factorings(expr, argument, u[place]):
        for below in _readings(argument, inner):
            yield from (below | above for above in _call_readings(call, outer, place + 1, u))


def _factorings(expr: sp.Expr, argument: sp.Expr, u: sp.Symbol) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Pairs (outer, inner): the formula is `outer` at u = inner, and only `inner` holds the argument's inputs."""
    inputs = sorted(argument.free_symbols, key=str)
    if not calls(argument):  # Any inputs that give a known argument its value will do.
        level = dict.fromkeys(inputs[1:], sp.S.Zero if argument.is_Add else sp.S.One)
        if (solved := invert(argument.xreplace(level), inputs[0], u)) is not None:
            yield expr.xreplace({argument: u}).xreplace(level | {inputs[0]: solved}), argument
        return
    parts = set(parts_in(expr, set(inputs)))
    if len(parts) > 1:
        parts = {core(part, inputs) for part in parts}
    if len(parts) > 1:
        return
    inner = core(parts.pop(), inputs) if parts else sp.S.Zero
    outer = expr.subs(inner, u) if inner != 0 else expr
    yield outer, inner
    if argument.is_Add and not inner.is_Add and inner != 0:
        yield outer.xreplace({u: sp.exp(u)}), sp.expand_log(sp.log(inner), force=True)
    if argument.is_Mul and inner.is_Add:
        yield outer.xreplace({u: sp.log(u)}), sp.Mul(*map(sp.exp, inner.args))


def _part_readings(route: sp.Expr, expr: sp.Expr) -> Iterator[Functions]:
    """Each term or factor goes to the part of the route with the fewest inputs that can hold it."""
    unknown, known = sp.sift(route.args, lambda part: bool(calls(part)), binary=True)
    rest = expr - sp.Add(*known) if route.is_Add else expr / sp.Mul(*known)
    forms = [rest, sp.expand_mul(rest)] if route.is_Add else [rest, sp.expand_power_exp(sp.factor_terms(rest))]
    unknown.sort(key=lambda part: len(part.free_symbols))
    for form in dict.fromkeys(forms):
        pieces = route.func.make_args(form)
        homes = [next((part for part in unknown if piece.free_symbols <= part.free_symbols), None) for piece in pieces]
        if None not in homes:
            shares = [route.func(*(piece for piece, home in zip(pieces, homes) if home == part)) for part in unknown]
            for choice in itertools.product(*map(_readings, unknown, shares)):
                yield {name: function for reading in choice for name, function in reading.items()}


def _backfitted(topology: Topology, rows: Rows, start: Learned, search: Search) -> Learned:
    """Each sweep is kept if it shortens the description."""
    routes = {
        unit: [route.xreplace(start.parameters) for route in each] for unit, each in topology.written_out().items()
    }
    targets = [
        (route, y) for unit, y in zip(topology.outputs, rows.y.reshape(len(rows), -1).T) for route in routes[unit]
    ]
    neurons, sweeps, share = dict(start.neurons), [start], 0.5 / (_SWEEPS * len(start.neurons))
    for _ in range(_SWEEPS):
        for name, function in start.neurons.items():
            X, y, weight = _partial_residuals(name, targets, neurons, rows)
            if len(y):
                neurons[name] = function_of(function.variables, search(X, y, weight, function.variables, share)[0])
        outputs = tuple(substitute(routes[unit][0], neurons) for unit in topology.outputs)
        sweeps.append(Learned(outputs if len(outputs) > 1 else outputs[0], dict(neurons), start.parameters))
    return min(sweeps, key=lambda learned: learned.description_length(rows))


def _partial_residuals(
    name: str, targets: list[tuple[sp.Expr, np.ndarray]], neurons: Functions, rows: Rows
) -> tuple[np.ndarray, ...]:
    """A table for one neuron: its arguments, the values that would remove the error to first order, and weights."""
    tables, change = [np.zeros((0, len(neurons[name].variables) + 2))], sp.Dummy(real=True)
    for route, y in targets:
        uses = [call for call in calls(route) if call.name == name]
        nudged = (substitute(route.xreplace({call: call + change}), neurons) for call in uses)
        slopes = [evaluate(each.diff(change).xreplace({change: sp.S.Zero}), rows.symbols, rows.X) for each in nudged]
        error, total = y - evaluate(substitute(route, neurons), rows.symbols, rows.X), sum(s**2 for s in slopes)
        for call, slope in zip(uses, slopes):
            columns = evaluate([substitute(part, neurons) for part in (*call.args, call)], rows.symbols, rows.X)
            with np.errstate(all="ignore"):
                tables.append(
                    np.column_stack([columns[:, :-1], columns[:, -1] + error * slope / total, rows.weight * total])
                )
    table = np.vstack(tables)
    table = table[np.isfinite(table).all(axis=1)]
    table = table[table[:, -1] > _LEAST_WEIGHT * table[:, -1].max(initial=0.0)]
    return table[:, :-2], table[:, -2], table[:, -1]
