"""Nonlinear least squares with every neuron of a network expanded in a family, and all coefficients fitted together."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, LimitError
from ufosym.core.routine import Routine
from ufosym.core.steps import Steps
from ufosym.core.trees import as_float
from ufosym.fitting.linear import Subset, solve
from ufosym.methods.base import Rows
from ufosym.networks.equations.calls import INVERSE, Functions, inverse_name, is_call, placeholders
from ufosym.networks.learning.families import basis, family_of, standardised, table
from ufosym.networks.learning.selection import gaussian_misfit, term_cost
from ufosym.networks.topology import Topology
from ufosym.numerics.evaluation import Fitter, evaluate, fitting_table, run_with_jacobian
from ufosym.numerics.lowering import lower

MOST_COEFFICIENTS = 600
_STARTS, _RACING_ROWS = 12, 300
_EXACT = 1e-9  # Levenberg-Marquardt on normal equations gets no nearer than this.


@dataclass
class _Neuron:
    arguments: tuple[sp.Symbol, ...]
    terms: list[sp.Expr]
    weights: list[sp.Symbol]
    columns: np.ndarray  # The terms at the first application's starting arguments.
    inputs: np.ndarray  # Those arguments, scaled to about [-1, 1].
    level: tuple[float, float]  # The centre and the spread of its starting values.

    def applied(self, arguments: Sequence[sp.Expr], values: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
        pairs = ((values.get(weight, weight), term) for weight, term in zip(self.weights, self.terms))
        return sp.Add(*(weight * term for weight, term in pairs)).xreplace(dict(zip(self.arguments, arguments)))

    def start(self, rng: np.random.Generator | None) -> np.ndarray:
        """A plane through the middle: the mean of the arguments, or with `rng` one that is tilted and bent."""
        count = self.inputs.shape[1]
        if not count:  # A free constant is a neuron with no arguments.
            return np.ones(1) if rng is None else rng.normal(size=1)
        values = self.inputs.mean(axis=1)
        if rng is not None:
            values = self.inputs @ rng.normal(size=count) + 0.3 * self.inputs**2 @ rng.normal(size=count)
            values = (values - values.mean()) / (np.abs(values - values.mean()).max() + 1e-300)
        return solve(self.columns, self.level[0] + self.level[1] * values, ridge=1e-12 * (self.columns**2).sum(axis=0))


class JointFit:
    """Least squares on the outputs, on the gaps between values that must coincide, and on g(g_inv(u)) - u."""

    def __init__(self, topology: Topology, rows: Rows, family: Any, degree: int) -> None:
        """`rows` has a column for each of the topology's inputs, and a target for each of its outputs."""
        X, Y = rows.X, rows.y.reshape(len(rows), -1)
        self.topology, self.X, self.Y, self.family, self.degree = topology, X, Y, family, degree
        self._trust = np.sqrt(rows.weight)
        self.neurons: dict[str, _Neuron] = {}
        self.applications: dict[sp.Expr, sp.Symbol] = {}
        self._columns: dict[sp.Symbol, np.ndarray] = dict(zip(topology.inputs, X.T))
        constants = {symbol: sp.Function(symbol.name)() for symbol in topology.parameters}
        for symbol, call in constants.items():
            self.neurons[call.name] = _Neuron((), [sp.S.One], [sp.Dummy("w")], np.ones((1, 1)), np.ones((1, 0)), (1, 1))
            self.applications[call], self._columns[symbol] = symbol, np.ones(len(X))
        trees = topology.written_out()
        self._levels = {tree: (y.mean(), y.std() or 1.0) for u, y in zip(topology.outputs, Y.T) for tree in trees[u]}
        units = {unit: [self._lowered(tree) for tree in formulas] for unit, formulas in trees.items()}
        self.outputs = [units[unit][0] for unit in topology.outputs]
        observed = dict(zip(topology.outputs, Y.T))
        self._fitted = [(formula, observed[unit]) for unit in observed for formula in units[unit]]
        gaps = [formula - units[unit][0] for unit in units if unit not in observed for formula in units[unit][1:]]
        for call, symbol in list(self.applications.items()):
            if call.name.endswith(INVERSE) and inverse_name(call.name) in self.neurons:
                gaps.append(self._lowered(sp.Function(inverse_name(call.name))(symbol)) - call.args[0])
        self._fitted += [(gap, np.zeros(len(X))) for gap in gaps]
        self.weights = [weight for neuron in self.neurons.values() for weight in neuron.weights]

    def _lowered(self, node: sp.Basic) -> sp.Expr:
        """The formula with a symbol for each application. A neuron is set up on the values that first reach it."""
        if not node.args:
            return node
        arguments = [self._lowered(argument) for argument in node.args]
        call = node.func(*arguments)
        if is_call(call) and call not in self.applications:
            values = evaluate(arguments, list(self._columns), np.column_stack(list(self._columns.values())))
            if not np.isfinite(values).all():
                raise DataError(f"The arguments of {call.name} have no finite value on some rows.")
            if call.name not in self.neurons:
                self.neurons[call.name] = self._new_neuron(call, values, self._levels.get(node))
            neuron, symbol = self.neurons[call.name], sp.Dummy(call.name)
            self._columns[symbol] = table(neuron.terms, neuron.arguments, values) @ neuron.start(None)
            self.applications[call] = symbol
        return self.applications.get(call, call)

    def _new_neuron(self, call: sp.Expr, values: np.ndarray, level: tuple[float, float] | None) -> _Neuron:
        arguments, factors = placeholders(len(call.args)), []
        family = family_of(self.family, call.name)
        for u, given, column in zip(arguments, call.args, values.T):
            terms = basis(family, u, self.degree, column)
            if family == "polynomial" and terms and given not in self.topology.inputs:
                terms = [standardised(u, column.min(), column.max()) ** k for k in range(1, self.degree + 1)]
            per_order = max(len(terms) // self.degree, 1)
            factors.append([(min(1 + k // per_order, self.degree), term) for k, term in enumerate(terms)])
        products = [(0, sp.S.One)]
        for options in factors:
            products += [
                (a + b, s * t) for (a, s), (b, t) in itertools.product(products, options) if a + b <= self.degree
            ]
            if len(products) + sum(len(neuron.terms) for neuron in self.neurons.values()) > MOST_COEFFICIENTS:
                raise LimitError(f"The neurons have more than {MOST_COEFFICIENTS} coefficients. Lower the degree.")
        terms = [term for _, term in sorted(products, key=lambda product: product[0])]
        middle, half = (values.max(axis=0) + values.min(axis=0)) / 2, np.ptp(values, axis=0) / 2
        inputs = (values - middle) / np.where(half > 0, half, 1.0)
        weights = [sp.Dummy("w") for _ in terms]
        # Positive starting values keep the logarithms and ratios of fixed neurons defined.
        return _Neuron(arguments, terms, weights, table(terms, arguments, values), inputs, level or (2.0, 1.0))

    def assignments(self, values: Mapping[sp.Symbol, sp.Expr]) -> tuple[tuple[sp.Symbol, sp.Expr], ...]:
        return tuple((s, self.neurons[call.name].applied(call.args, values)) for call, s in self.applications.items())

    def _stacked(self, rows: np.ndarray) -> np.ndarray:
        """The rows once for each fitted formula, with a switch for each that says whose turn it is."""
        switches = np.repeat(np.eye(len(self._fitted)), len(rows), axis=0)
        X = np.column_stack([np.tile(self.X[rows], (len(self._fitted), 1)), switches])
        spreads = [y.std() or self.Y.std() or 1.0 if y.any() else 1.0 for _, y in self._fitted]
        factors = np.outer(1 / np.array(spreads), self._trust[rows]).ravel()
        return fitting_table(X, np.concatenate([y[rows] for _, y in self._fitted]), factors)

    def _fitter(self, free: Sequence[sp.Symbol]) -> Fitter:
        switches = placeholders(len(self._fitted))
        total = sp.Add(*(switch * formula for switch, (formula, _) in zip(switches, self._fitted)))
        zeros = dict.fromkeys(set(self.weights) - set(free), sp.S.Zero)
        inputs = (*self.topology.inputs, *switches)
        return Fitter(lower(Routine(inputs, self.assignments(zeros), (total,)), inputs, dict.fromkeys(free, 0.0)))

    def fit(
        self, rng: np.random.Generator, criterion: str | None, max_terms: int | None = None
    ) -> dict[sp.Symbol, sp.Expr]:
        """The coefficients. Starts race on a sample of the rows; with a criterion, needless terms then go.

        `max_terms` limits the terms of the neurons that read inputs alone.
        """
        fitter, sample = (
            self._fitter(self.weights),
            rng.permutation(len(self.X))[: _RACING_ROWS + 3 * len(self.weights)],
        )
        few, every = self._stacked(sample), self._stacked(np.arange(len(self.X)))
        fits = []
        for k in range(_STARTS):
            start = np.concatenate([neuron.start(rng if k else None) for neuron in self.neurons.values()])
            fits.append(fitter.fit(few, start, steps=60, tolerance=1e-6))
            if fits[-1].squared_error < _EXACT**2 * len(sample):
                break
        finals = [fitter.fit(few, fit.values, 400, 1e-9) for fit in sorted(fits, key=lambda f: f.squared_error)[:3]]
        best = fitter.fit(every, min(finals, key=lambda fit: fit.squared_error).values, 200, 1e-10)
        if not np.isfinite(best.squared_error):
            raise DataError("The network has no finite value on some rows, from any start.")
        values, error = dict(zip(self.weights, best.values)), best.squared_error
        if max_terms is not None:
            direct = {call.name for call in self.applications if set(call.args) <= set(self.topology.inputs)}
            counted = {weight for name in direct for weight in self.neurons[name].weights[1:]}
            while (excess := len(counted & set(values)) - max_terms) > 0:
                dropped = self._least_useful(values, every, counted, (excess + 1) // 2, np.inf)
                values, error = self._without(values, dropped, every)
        if criterion is not None:
            values, error = self._pruned(values, error, every, criterion)
        self.misfit = gaussian_misfit(error * (self.Y.var() or 1.0), every.shape[1], 0.0)
        return {weight: as_float(values[weight]) if weight in values else sp.S.Zero for weight in self.weights}

    def _pruned(
        self, values: dict[sp.Symbol, float], error: float, data: np.ndarray, criterion: str
    ) -> tuple[dict[sp.Symbol, float], float]:
        """Backward selection on the linearised problem. Each batch of drops must survive a nonlinear refit."""
        rows = data.shape[1]
        cost, floor = term_cost(criterion, rows, len(values)), _EXACT**2 * rows
        batch = len(values)
        droppable = {weight for neuron in self.neurons.values() for weight in neuron.weights[1:]}
        while batch and (dropped := self._least_useful(values, data, droppable, batch, cost)):
            fewer, refitted = self._without(values, dropped, data)
            if gaussian_misfit(refitted, rows, floor) - gaussian_misfit(error, rows, floor) < cost * len(dropped):
                values, error = fewer, refitted
            else:
                batch = len(dropped) // 2
        return values, error

    def _least_useful(
        self, values: dict[sp.Symbol, float], data: np.ndarray, droppable: set[sp.Symbol], most: int, cost: float
    ) -> list[sp.Symbol]:
        """Weights that each add less than `cost` to the misfit when they go."""
        rows, free, program = data.shape[1], list(values), self._fitter(list(values)).program
        program.code["number"][program.parameter_rows] = start = np.array(list(values.values()))
        prediction, slopes = run_with_jacobian(program, data[:-2].T)
        # Neurons can trade factors, so some column depends on the rest and is held. Let it be one that matters most.
        effects = abs(start) * slopes.std(axis=0)
        order = sorted(range(len(free)), key=lambda k: (free[k] in droppable, effects[k]))
        moving = Subset(slopes, prediction, data[-1] ** 2, chosen=order).chosen
        subset = Subset(slopes, data[-2] - prediction + slopes[:, moving] @ start[moving], data[-1] ** 2, chosen=moving)
        floor, dropped = _EXACT**2 * rows, list[sp.Symbol]()
        while len(dropped) < most and (options := [k for k in subset.chosen if free[k] in droppable]):
            loss, k = min((loss, k) for loss, k in zip(subset.losses(), subset.chosen) if k in options)
            now = subset.squared_error
            if gaussian_misfit(now + loss, rows, floor) - gaussian_misfit(now, rows, floor) > cost:
                break
            subset.drop(k)
            dropped.append(free[k])
        if cost == np.inf and not dropped:  # Those that are left all depend on other weights.
            return [weight for weight in free if weight in droppable][-most:]
        return dropped

    def _without(
        self, values: dict[sp.Symbol, float], dropped: list[sp.Symbol], data: np.ndarray
    ) -> tuple[dict[sp.Symbol, float], float]:
        kept = [weight for weight in values if weight not in dropped]
        fit = self._fitter(kept).fit(data, np.array([values[weight] for weight in kept]), 200, 1e-10)
        return dict(zip(kept, fit.values)), fit.squared_error

    def formula(self, values: Mapping[sp.Symbol, sp.Expr], inputs: tuple[sp.Symbol, ...]) -> Any:
        """The outputs as plain formulas where those stay short, and else as a routine."""
        steps, named, nodes = Steps(inputs), dict[sp.Symbol, sp.Expr](), dict[sp.Basic, int]()
        for symbol, value in self.assignments(values):
            named[symbol] = steps.assign(value.xreplace(named), "v")
        routine = steps.routine(output.xreplace(named) for output in self.outputs)
        for symbol, value in routine.assignments:
            nodes[symbol] = sum(nodes.get(node, 1) for node in sp.preorder_traversal(value))
        if max(nodes.values(), default=0) > 400:
            return routine
        return routine.inlined() if len(self.outputs) > 1 else routine.inlined()[0]

    def learned(self, values: Mapping[sp.Symbol, sp.Expr]) -> tuple[Functions, dict[sp.Symbol, sp.Expr]]:
        """The neurons, and the values of the free constants."""
        bodies = {name: neuron.applied(neuron.arguments, values) for name, neuron in self.neurons.items()}
        constants = {symbol: bodies.pop(symbol.name) for symbol in self.topology.parameters}
        functions = {name: sp.Lambda(self.neurons[name].arguments, body) for name, body in bodies.items()}
        return {name: self.topology.named_arguments(name, function) for name, function in functions.items()}, constants
