"""Learning the neurons of a network as expansions in a family of functions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError
from ufosym.core.routine import expressions
from ufosym.core.trees import as_float
from ufosym.estimators.formula import FormulaRegressor
from ufosym.fitting.parameters import with_values
from ufosym.methods.base import Rows
from ufosym.networks.equations.calls import Functions, function_of, inverse_name, is_call
from ufosym.networks.learning.joint_fit import JointFit
from ufosym.networks.learning.monotone import closed_inverse
from ufosym.networks.learning.regressor import FunctionalNetworkRegressor
from ufosym.networks.learning.selection import gaussian_misfit, term_cost
from ufosym.networks.topology import Topology
from ufosym.numerics.evaluation import evaluate

_EXACT = 1e-9  # Relative errors below this count as equal, so that the shorter formula wins.


@dataclass(frozen=True)
class Learned:
    """A fitted network: its outputs as formulas of the inputs, its neurons, and its free constants."""

    formula: Any
    neurons: Functions
    parameters: dict[sp.Symbol, sp.Expr]

    def squared_error(self, rows: Rows) -> float:
        errors = evaluate(self.formula, rows.symbols, rows.X).reshape(len(rows), -1) - rows.y.reshape(len(rows), -1)
        return float(np.nan_to_num(rows.weight @ (errors**2).sum(axis=1), nan=np.inf))

    def description_length(self, rows: Rows) -> float:
        numbers = set().union(*(tree.atoms(sp.Float) for tree in expressions(self.formula)))
        misfit = gaussian_misfit(self.squared_error(rows), rows.y.size, _EXACT**2 * float(np.sum(rows.y**2)))
        return misfit + term_cost("rmse", rows.y.size, 0) * len(numbers)


def learn_expansions(
    topology: Topology, rows: Rows, family: Any, degree: int, criterion: str | None, rng: np.random.Generator
) -> Learned:
    """`rows` has a column for each of the topology's inputs, and a target for each of its outputs."""
    if not topology.arities and len(topology.formulas) == 1:
        return _learn_constants(topology, rows, rng)
    joint = JointFit(topology, rows, family, degree)
    values = joint.fit(rng, criterion)
    found = Learned(joint.formula(values, topology.inputs), *joint.learned(values))
    if len(topology.formulas) > 1 or topology.parameters or isinstance(family, Mapping):
        return found
    linear = _learn_inverse(topology.formulas[0], rows.stream(0), family, degree, criterion)
    return linear if linear and linear.squared_error(rows) < found.squared_error(rows) else found


def _learn_constants(topology: Topology, rows: Rows, rng: np.random.Generator) -> Learned:
    """With no neuron left the network is a formula, whose fit finds its own starting values."""
    columns = {unit: sp.Symbol(f"x{k}") for k, unit in enumerate(topology.inputs)}
    names = {symbol: sp.Symbol(f"c{k}") for k, symbol in enumerate(topology.parameters)}
    (formula,) = topology.formulas
    if formula.has(*topology.inputs):
        model = FormulaRegressor(formula.xreplace(columns | names), random_state=rng)
        fitted = model.fit(rows.X, rows.y.ravel(), rows.weight).params_
        values = {symbol: as_float(fitted[name.name]) for symbol, name in names.items()}
    else:
        joint = JointFit(topology, rows, "polynomial", 1)
        values = joint.learned(joint.fit(rng, None))[1]
    return Learned(with_values(formula, {symbol: float(value) for symbol, value in values.items()}), {}, values)


def _learn_inverse(tree: sp.Expr, rows: Rows, family: Any, degree: int, criterion: str | None) -> Learned | None:
    """In k(p(x) + q(y) + ...), it may be the inverse of k that the family holds. That fit is linear."""
    parts = sp.Add.make_args(tree.args[0]) if is_call(tree) and len(tree.args) == 1 else ()
    inputs = [part.args[0] for part in parts if is_call(part) and len(part.args) == 1 and part.args[0].is_Symbol]
    if len(parts) < 2 or len(set(inputs)) < len(parts) or np.ptp(rows.y) == 0:
        return None
    names = {part.name for part in parts}
    shared = names == {inverse_name(tree.name)}
    if not shared and len(names | {tree.name, inverse_name(tree.name)}) < len(parts) + 2:
        return None
    columns, u = rows.X[:, [rows.symbols.index(symbol) for symbol in inputs]], sp.Symbol("u")
    linear = FunctionalNetworkRegressor("associative" if shared else "additive", family=family)
    linear.set_params(degree=degree, **{"criterion": criterion} if criterion else {"selection": None})
    try:
        linear.fit(columns, rows.y, rows.weight)
    except DataError:  # The family has no monotone member that fits.
        return None
    h = linear.neurons_["f" if shared else "h"]
    if (outer := closed_inverse(h.expr, h.variables[0], u, rows.y.min(), rows.y.max())) is None:
        return None
    level, neurons = linear.equation_.rhs.as_coeff_Add()[0], {tree.name: function_of([u], outer)}
    for k, part in enumerate(parts):
        inner = h if shared else linear.neurons_.get(f"f_x{k}", sp.Lambda(u, 0))
        neurons[part.name] = function_of(part.args, inner(part.args[0]) + (0 if shared or k else level))
    return Learned(linear.expr_.xreplace(dict(zip(linear.symbols_, inputs))), neurons, {})
