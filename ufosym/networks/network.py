"""`FunctionalNetwork`: a topology that is written as equations, reduced by theorems and then learned."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy as sp

from ufosym.core.errors import DataError, SettingError
from ufosym.core.routine import Routine
from ufosym.core.seeds import generator
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import POSITIVE, Rule, whole
from ufosym.methods.base import Rows
from ufosym.networks.drawing import svg
from ufosym.networks.equations.calls import INVERSE, Functions, calls, function_of, substitute
from ufosym.networks.equations.reading import read_formula
from ufosym.networks.equations.solution import Concrete, concrete_functions
from ufosym.networks.equations.system import listed
from ufosym.networks.learning.expansion import Learned, learn_expansions
from ufosym.networks.learning.families import FAMILY, check_family_keys
from ufosym.networks.learning.neurons import LearnedNeurons
from ufosym.networks.learning.selection import CRITERION
from ufosym.networks.reduction import Reduction, is_narrow, reduce_topology
from ufosym.networks.topology import Topology, read_topology


def _as_names(names: str | Sequence[str | sp.Symbol] | None) -> tuple[str, ...] | None:
    if isinstance(names, str):
        return tuple(names.replace(",", " ").split())
    return None if names is None else tuple(map(str, names))


def _numbers_and_functions(
    given: Mapping[str, Concrete], constants: Iterable[sp.Symbol]
) -> tuple[dict[sp.Symbol, sp.Expr], dict[str, Concrete]]:
    numbers = {symbol: read_formula(given[symbol.name]) for symbol in constants if symbol.name in given}
    return numbers, {name: value for name, value in given.items() if sp.Symbol(name) not in numbers}


def _instance(general: Functions, reduced: Topology, given: Mapping[str, Concrete]) -> Functions:
    applications, constants = calls(*general.values()), sp.Tuple(*general.values()).free_symbols
    numbers, functions = _numbers_and_functions(given, constants | set(reduced.parameters))
    numbers = dict.fromkeys(constants - set(reduced.parameters), sp.S.One) | numbers
    own = {name.removesuffix(INVERSE) for name in (*reduced.arities, *functions)}
    links = {call.name.removesuffix(INVERSE): sp.symbols(f"u:{len(call.args)}") for call in applications}
    defaults: dict[str, Concrete] = {name: sp.Add(*u) for name, u in links.items() if name not in own}
    chosen = concrete_functions(defaults | functions, applications)
    return {name: function_of(f.variables, substitute(f.expr.xreplace(numbers), chosen)) for name, f in general.items()}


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
    parameters : names, optional
        Names that are free constants, not inputs. `fit` finds their values, which are then in `params_`.
    family : str, list or dict, default="polynomial"
        As for `FunctionalNetworkRegressor`; a dict has a family for each neuron's name. With "search", the main
        search finds each neuron as a short law.
    degree : int, default=3
        The total degree of each neuron.
    criterion : "mdl", "mse", "rmse" or None, default="mdl"
        The description length by which `fit` drops terms; None keeps all.
    effort : float, default=1.0
        With `family="search"`, the most work to spend; 1 is about ten seconds of one core.
    random_state : int or None, default=0
        Seed for the starts of the fit.

    Examples
    --------
    >>> print(FunctionalNetwork("d = F(G(x, y), z) = K(x, N(y, z))").reduce())
    d = k(p(x) + q(y) + r(z))
    >>> print(FunctionalNetwork("s = x + y; d = f(s); d = g(x)*h(y)").reduce())
    d = C2*exp(C1*(x + y))
    """

    _rules = {
        "family": Rule(
            f"'search', or {FAMILY.words}, but not 'auto'", lambda f: f == "search" or (f != "auto" and FAMILY.test(f))
        ),
        "effort": POSITIVE,
        "degree": whole(1),
        "criterion": CRITERION.or_none(),
    }
    _reduction = Reduction()
    original: "FunctionalNetwork | None" = None  # For a network that `reduce` returned, the one that it came from.
    alternatives: tuple["FunctionalNetwork", ...] = ()  # The reductions by the other families of solutions.

    def __init__(
        self,
        equations: str,
        *,
        inputs: str | Sequence[str] | None = None,
        outputs: str | Sequence[str] | None = None,
        parameters: str | Sequence[str] | None = None,
        family: Any = "polynomial",
        degree: int = 3,
        criterion: str | None = "mdl",
        effort: float = 1.0,
        random_state: int | None = 0,
    ) -> None:
        self.equations = equations
        self.inputs = inputs
        self.outputs = outputs
        self.parameters = parameters
        self.family = family
        self.degree = degree
        self.criterion = criterion
        self.effort = effort
        self.random_state = random_state
        self._topology()  # A slip in the text should show where it was typed, not at the first fit.

    def _topology(self) -> Topology:
        lines = [self.equations] if isinstance(self.equations, str) else self.equations
        if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
            raise SettingError(f"equations must be text, or a list of lines, not {self.equations!r}.")
        return read_topology(
            "\n".join(lines), _as_names(self.inputs), _as_names(self.outputs), _as_names(self.parameters) or ()
        )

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

    @property
    def complete(self) -> bool:
        """Whether it is proved that, under `hypotheses`, this network and its `alternatives` lose no solution."""
        return self._reduction.complete

    def functional_equations(self) -> list[sp.Eq]:
        """What the coinciding outputs demand of the neurons, for all values of the inputs."""
        units = self._topology().written_out().values()
        return [sp.Eq(first, other, evaluate=False) for first, *others in units for other in others]

    def formulas(self, neurons: Mapping[str, Concrete] | None = None) -> dict[str, tuple[sp.Expr, ...]]:
        """For each output unit, every route to it as a formula of the inputs, with any concrete `neurons` put in."""
        topology = self._topology()
        numbers, given = _numbers_and_functions(neurons or {}, topology.parameters)
        chosen, trees = concrete_functions(given, calls(*topology.formulas)), topology.written_out()
        return {
            u.name: tuple(substitute(tree, chosen).xreplace(numbers) for tree in trees[u]) for u in topology.outputs
        }

    def reduce(self) -> "FunctionalNetwork":
        """The simpler equivalent network, with its `steps`, `hypotheses`, `uniqueness` and `original`.

        Each coincidence goes to the solver, and one with no known general solution stays as a constraint. Where there
        are several families of solutions, this is the most general, and `alternatives` has the others.
        """
        original, networks = FunctionalNetwork(**self.get_params()), []
        for topology, reduction in reduce_topology(self._topology()):
            names = {key: _as_names(getattr(topology, key)) or None for key in ("inputs", "outputs", "parameters")}
            networks.append(network := FunctionalNetwork(**self.get_params() | names | {"equations": str(topology)}))
            network._reduction, network.original = reduction, original
        networks[0].alternatives = tuple(networks[1:])
        return networks[0]

    def original_neurons(self, neurons: Mapping[str, Concrete] | None = None) -> Functions:
        """For a reduced network, the original's neurons in terms of its own, or of concrete ones in their place.

        `neurons` may also give numbers for constants. What cancels out of the reduced network can be given too; by
        default such a function is the identity, and such a constant is 1.
        """
        general = dict(self._reduction.neurons)
        return general if neurons is None else _instance(general, self._topology(), neurons)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the reduced network that fits best. Named columns are matched to units; others go by position."""
        whole_network = self._topology()
        wanted = [unit.name for unit in whole_network.outputs]
        if isinstance(y, pd.DataFrame) and set(wanted) <= set(y.columns):
            y = y[wanted]
        given = Rows.read(self, X, y, sample_weight, multi_output=True)
        Y = given.y.reshape(len(given), -1)
        if Y.shape[1] != len(wanted):
            raise DataError(f"y has {Y.shape[1]} column(s), but the network's outputs are {listed(wanted)}.")
        if not whole_network.arities and not whole_network.parameters:
            raise SettingError("The network has no unknown neuron to learn.")
        rows = Rows(given.X[:, self._columns_of(whole_network)], Y, given.weight, whole_network.inputs)
        learned, topology, reduction = self._best_fit(whole_network, rows)
        formula = learned.formula
        self.expr_ = replace(formula, inputs=self.symbols_) if isinstance(formula, Routine) else formula
        self.target_names_, self.params_ = wanted, {str(key): float(value) for key, value in learned.parameters.items()}
        self._clear_neurons()
        self._keep_neurons(topology, learned.neurons, learned.parameters, rows)
        if learned.parameters.keys() - set(whole_network.parameters) and not learned.neurons:
            # The solution has no neurons of its own, so those that the caller wrote are the ones to look at.
            solved = _instance(reduction.neurons, topology, self.params_)
            named = {name: whole_network.named_arguments(name, function) for name, function in solved.items()}
            self._keep_neurons(whole_network, named, learned.parameters, rows)
        return self

    def _best_fit(self, network: Topology, rows: Rows) -> tuple[Learned, Topology, Reduction]:
        """A reduction that data can lie outside must also beat the network that keeps that coincidence."""
        choices = list(reduce_topology(network))
        if any(is_narrow(reduction.complete, reduction.hypotheses) for _, reduction in choices):
            choices += reduce_topology(network, is_strict=True)
        check_family_keys(
            self.family, list({name: 0 for each, _ in choices for name in each.arities} or network.arities)
        )
        rng, fits, refusal = generator(self.random_state), [], None
        for topology, reduction in choices:
            try:
                fits.append((self._learn(topology, rows, self.effort / len(choices), rng), topology, reduction))
            except DataError as error:
                refusal = error
        if refusal and not fits:
            raise refusal
        return min(fits, key=lambda fit: fit[0].description_length(rows))

    def _learn(self, topology: Topology, rows: Rows, effort: float, rng: np.random.Generator) -> Learned:
        if self.family != "search":
            return learn_expansions(topology, rows, self.family, self.degree, self.criterion, rng)
        from ufosym.networks.learning.laws import learn_laws  # It loads the kernels of the search.

        return learn_laws(topology, rows, self.degree, effort, rng)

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
        drawing = page = self._repr_svg_()
        if self.original is not None:
            page = f"<p>Before</p>{self.original._repr_svg_()}<p>After</p>{drawing}<pre>{escape(str(self))}</pre>"
            page += "".join(f"<div>Assuming: {escape(hypothesis)}</div>" for hypothesis in self.hypotheses)
        return {"text/plain": str(self), "image/svg+xml": drawing, "text/html": page}
