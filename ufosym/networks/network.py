"""`FunctionalNetwork`: a topology that is written as equations, reduced by theorems and then learned."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy as sp

from ufosym.core.errors import DataError, SettingError
from ufosym.core.seeds import generator
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import Rule, whole
from ufosym.methods.base import Rows
from ufosym.networks.drawing import svg
from ufosym.networks.equations.calls import INVERSE, Functions, calls, function_of, inverse_name, is_call, substitute
from ufosym.networks.equations.solution import Concrete, concrete_functions
from ufosym.networks.equations.system import listed
from ufosym.networks.learning.families import FAMILY, check_family_keys
from ufosym.networks.learning.joint_fit import JointFit
from ufosym.networks.learning.monotone import closed_inverse
from ufosym.networks.learning.neurons import LearnedNeurons
from ufosym.networks.learning.regressor import FunctionalNetworkRegressor
from ufosym.networks.learning.selection import CRITERION
from ufosym.networks.topology import Reduction, Topology, read_topology, reduce_topology
from ufosym.numerics.evaluation import evaluate


def _as_names(names: str | Sequence[str | sp.Symbol] | None) -> tuple[str, ...] | None:
    if isinstance(names, str):
        return tuple(names.replace(",", " ").split())
    return None if names is None else tuple(map(str, names))


class FunctionalNetwork(LearnedNeurons, SymbolicRegressor):
    """Units joined by neurons, which are unknown functions of one or several arguments.

    Parameters
    ----------
    equations : str
        One statement a line: ``u = G(x, y)`` computes a unit, ``i, j = N(u, z)`` is a neuron with two outputs, and
        ``d = F(u, z) = K(x, v)``, or two statements for d, forces outputs to coincide.
    inputs : names, optional
        The order of the input units, for arrays. By default, the order in which they are first written.
    outputs : names, optional
        The units that are observed. By default, those that no neuron reads.
    family : str, list or dict, default="polynomial"
        As for `FunctionalNetworkRegressor`; a dict has a family for each neuron's name.
    degree : int, default=3
        The total degree of each neuron.
    criterion : "mdl", "mse", "rmse" or None, default="mdl"
        The description length by which `fit` drops terms; None keeps all.
    random_state : int or None, default=0
        Seed for the starts of the fit.

    Examples
    --------
    >>> print(FunctionalNetwork("d = F(G(x, y), z) = K(x, N(y, z))").reduce())
    d = k(p(x) + q(y) + r(z))
    """

    _rules = {
        "family": Rule(f"{FAMILY.words}, but not 'auto'", lambda f: f != "auto" and FAMILY.test(f)),
        "degree": whole(1),
        "criterion": CRITERION.or_none(),
    }
    _reduction = Reduction()

    def __init__(
        self,
        equations: str,
        *,
        inputs: str | Sequence[str] | None = None,
        outputs: str | Sequence[str] | None = None,
        family: Any = "polynomial",
        degree: int = 3,
        criterion: str | None = "mdl",
        random_state: int | None = 0,
    ) -> None:
        self.equations = equations
        self.inputs = inputs
        self.outputs = outputs
        self.family = family
        self.degree = degree
        self.criterion = criterion
        self.random_state = random_state
        self._topology()  # A slip in the text should show where it was typed, not at the first fit.

    def _topology(self) -> Topology:
        lines = [self.equations] if isinstance(self.equations, str) else self.equations
        if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
            raise SettingError(f"equations must be text, or a list of lines, not {self.equations!r}.")
        return read_topology("\n".join(lines), _as_names(self.inputs), _as_names(self.outputs))

    @property
    def input_units(self) -> tuple[sp.Symbol, ...]:
        return self._topology().inputs

    @property
    def intermediate_units(self) -> tuple[sp.Symbol, ...]:
        return tuple(unit for unit in self._topology().units if unit not in self.output_units)

    @property
    def output_units(self) -> tuple[sp.Symbol, ...]:
        return self._topology().outputs

    @property
    def neurons(self) -> dict[str, int]:
        """The number of arguments of each unknown function."""
        return self._topology().arities

    @property
    def steps(self) -> tuple[str, ...]:
        """For a network that `reduce` returned, how it was derived."""
        return self._reduction.steps

    @property
    def hypotheses(self) -> tuple[str, ...]:
        """What the equivalence with the original network assumes."""
        return self._reduction.hypotheses

    @property
    def uniqueness(self) -> tuple[str, ...]:
        """The freedom that the reduced neurons keep, and the conditions that remove it."""
        return self._reduction.uniqueness

    def functional_equations(self) -> list[sp.Eq]:
        """What the coinciding outputs demand of the neurons, for all values of the inputs."""
        units = self._topology().written_out().values()
        return [sp.Eq(first, other, evaluate=False) for first, *others in units for other in others]

    def formulas(self, neurons: Mapping[str, Concrete] | None = None) -> dict[str, tuple[sp.Expr, ...]]:
        """For each output unit, every route to it as a formula of the inputs, with any concrete `neurons` put in."""
        topology = self._topology()
        chosen = concrete_functions(neurons or {}, calls(*topology.formulas))
        trees = topology.written_out()
        return {unit.name: tuple(substitute(tree, chosen) for tree in trees[unit]) for unit in topology.outputs}

    def reduce(self) -> "FunctionalNetwork":
        """The simpler equivalent network, with its `steps`, `hypotheses` and `uniqueness`.

        A coincidence that no theorem here solves stays in it as a constraint.
        """
        topology, reduction = reduce_topology(self._topology())
        ends = {"inputs": _as_names(topology.inputs), "outputs": _as_names(topology.outputs)}
        reduced = FunctionalNetwork(**self.get_params() | ends | {"equations": str(topology)})
        reduced._reduction = reduction
        return reduced

    def original_neurons(self, neurons: Mapping[str, Concrete] | None = None) -> Functions:
        """For a reduced network, the original's neurons in terms of its own, or of concrete ones in their place.

        With `neurons`, the invertible links that cancel out of the reduced network are the identity unless given.
        """
        general = dict(self._reduction.neurons)
        if neurons is None:
            return general
        applications = calls(*general.values())
        own = {name.removesuffix(INVERSE) for name in (*self.neurons, *neurons)}
        links = {call.name.removesuffix(INVERSE) for call in applications} - own
        chosen = concrete_functions(dict.fromkeys(links, "u") | dict(neurons), applications)
        return {name: function_of(f.variables, substitute(f.expr, chosen)) for name, f in general.items()}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the neurons of the reduced network. Named columns are matched to units; others go by position."""
        topology = reduce_topology(self._topology())[0]
        wanted = [unit.name for unit in topology.outputs]
        if isinstance(y, pd.DataFrame) and set(wanted) <= set(y.columns):
            y = y[wanted]
        rows = Rows.read(self, X, y, sample_weight, multi_output=True)
        Y = rows.y.reshape(len(rows), -1)
        if Y.shape[1] != len(wanted):
            raise DataError(f"y has {Y.shape[1]} column(s), but the network's outputs are {listed(wanted)}.")
        if not topology.arities:
            raise SettingError("The network has no unknown neuron to learn.")
        check_family_keys(self.family, list(topology.arities))
        ordered = Rows(rows.X[:, self._columns_of(topology)], Y, rows.weight, topology.inputs)
        joint = JointFit(topology, ordered, self.family, self.degree)
        values = joint.fit(generator(self.random_state), self.criterion)
        self.expr_ = joint.formula(values, self.symbols_)
        self.target_names_ = wanted
        self._clear_neurons()
        for name, (neuron, arguments) in joint.learned(values).items():
            self._keep_neuron(name, neuron.variables, neuron.expr, arguments)
        if len(topology.formulas) == 1 and not isinstance(self.family, Mapping):
            self._try_linear_form(topology.formulas[0], Rows(rows.X, Y[:, 0], rows.weight, self.symbols_))
        return self

    def _try_linear_form(self, tree: sp.Expr, rows: Rows) -> None:
        """In k(p(x) + q(y) + ...), it may be the inverse of k that the family holds. That fit is linear."""
        X, y = rows.X, rows.y
        parts = sp.Add.make_args(tree.args[0]) if is_call(tree) and len(tree.args) == 1 else ()
        inputs = [part.args[0] for part in parts if is_call(part) and len(part.args) == 1 and part.args[0].is_Symbol]
        if len(parts) < 2 or len(set(inputs)) < len(parts) or np.ptp(y) == 0:
            return
        names = {part.name for part in parts}
        shared = names == {inverse_name(tree.name)}
        if not shared and len(names | {tree.name, inverse_name(tree.name)}) < len(parts) + 2:
            return
        columns, u = X[:, [self.symbols_.index(symbol) for symbol in inputs]], sp.Symbol("u")
        linear = FunctionalNetworkRegressor("associative" if shared else "additive", family=self.family)
        linear.set_params(
            degree=self.degree, **{"criterion": self.criterion} if self.criterion else {"selection": None}
        )
        try:
            errors = linear.fit(columns, y, rows.weight).predict(columns) - y
        except DataError:  # The family has no monotone member that fits.
            return
        h = linear.neurons_["f" if shared else "h"]
        outer = closed_inverse(h.expr, h.variables[0], u, y.min(), y.max())
        if outer is None or not rows.weight @ errors**2 < rows.squared_error(self.expr_):
            return
        self.expr_ = linear.expr_.xreplace(dict(zip(linear.symbols_, inputs)))
        level = linear.equation_.rhs.as_coeff_Add()[0]
        for k, (part, column) in enumerate(zip(parts, columns.T)):
            inner = h if shared else linear.neurons_.get(f"f_x{k}", sp.Lambda(u, 0))
            body = inner(part.args[0]) + (0 if shared or k else level)
            self._keep_neuron(part.name, part.args, body, columns.ravel() if shared else column)
        self._keep_neuron(tree.name, [u], outer, evaluate(h.expr, h.variables, y[:, None]))

    def _columns_of(self, topology: Topology) -> list[int]:
        if not hasattr(self, "feature_names_in_"):
            if len(self.symbols_) != len(topology.inputs):
                raise DataError(f"X has {len(self.symbols_)} columns, but the inputs are {listed(topology.inputs)}.")
            self.symbols_ = topology.inputs
        if missing := [unit for unit in topology.inputs if unit not in self.symbols_]:
            raise DataError(f"X has no column for {listed(missing)}. Rename its columns, or pass an array.")
        return [self.symbols_.index(unit) for unit in topology.inputs]

    def __str__(self) -> str:
        return str(self._topology())

    def _repr_svg_(self) -> str:
        return svg(self._topology())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        # Notebooks show image/svg+xml as a picture of its own, which cannot see the theme's text colour.
        drawing = self._repr_svg_()
        return {"text/plain": str(self), "image/svg+xml": drawing, "text/html": drawing}
