"""One formula whose constants may differ from group to group: a nonlinear mixed-effects model.

The values of a varying parameter are taken to scatter normally about a population value, which pulls small groups
towards the rest. The values come from Levenberg-Marquardt on the penalised squared error, and the scatters from
MacKay's fixed-point updates. Laplace's approximation gives the marginal likelihood, by which models can be compared.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.substitution import substitute
from ufosym.fitting.block_equations import Equations, Layout, Products
from ufosym.fitting.breakpoints import jump_symbols
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Likelihood, Working, reweighted
from ufosym.fitting.local import Bounds
from ufosym.numerics.evaluation import run, run_with_jacobian
from ufosym.numerics.lowering import Program, lower

# Pulls are in rows of a level. The first is weak, so that groups can part; the strongest leaves them as good as equal.
_FIRST_PULL, _WEAKEST_PULL, _STRONGEST_PULL = 0.01, 1e-24, 1e4
_FIRST_STEPS = 2  # At the first pull. The residuals of a start would pass for noise, and hide how the groups differ.
_ROUNDING = 1e-14  # Of the response.
_SMALLEST_DAMPING, _LARGEST_DAMPING = 1e-12, 1e6
_REWEIGHTINGS = 8


class Varying(NamedTuple):
    """A parameter has a value for each code of a `column`. With `levels`, each code has the value at that place."""

    column: int
    levels: tuple[int, ...] | None = None


@dataclass(frozen=True)
class GroupModel:
    """A form whose `varying` parameters differ by group. The population values of the `anchored` ones stay as they are.

    Anchors fix a convention: in `a[site] + b[year]`, b scatters about 0.
    """

    form: sp.Expr
    parameters: tuple[sp.Symbol, ...]
    varying: Mapping[sp.Symbol, Varying]
    anchored: Collection[sp.Symbol] = ()
    bounds: Bounds = field(default_factory=dict)


@dataclass(frozen=True)
class GroupValues:
    """The shared or population value of each parameter, and for varying ones the `tables` of a value for each code.

    `pulls` are the noise's variance over each population's.
    """

    shared: Mapping[sp.Symbol, float]
    tables: Mapping[sp.Symbol, np.ndarray] = field(default_factory=dict)
    pulls: Mapping[sp.Symbol, float] = field(default_factory=dict)


@dataclass(frozen=True)
class GroupFit:
    """`f` holds the formula's values on the rows, and `likelihood` the fitted noise.

    `freedoms` counts the constants that each varying parameter effectively adds, and `table_cost` is the nats that the
    level values take to state. `equations` are the normal equations at the fit, which took so many `passes`.
    """

    model: GroupModel
    values: GroupValues
    likelihood: Likelihood
    f: np.ndarray
    freedoms: Mapping[sp.Symbol, float]
    table_cost: float
    equations: Equations
    passes: int

    @property
    def constants(self) -> int:
        """The effective number of fitted values."""
        return len(self.model.parameters) - len(self.model.anchored) + int(sum(self.freedoms.values()))

    def noise_unit(self, data: Dataset, noise: Likelihood | None = None) -> float:
        """The standard deviation of the weighted residuals, under this noise or else as the residuals show it."""
        noise = noise or self.likelihood.fitted(data, self.f, min(self.constants, len(data) - 1))
        multiplier = self.likelihood.for_search().working(data, self.f).multiplier
        return float(np.median(multiplier / noise.precision(data, self.f)))

    def spreads(self, unit: float) -> tuple[np.ndarray, np.ndarray]:
        """`Equations.spreads` for noise of this unit."""
        loadings, own = self.equations.spreads()
        loadings[[self.model.parameters.index(symbol) for symbol in self.model.anchored]] = 0.0
        return unit * loadings, unit * own

    def negative_log_evidence(self, data: Dataset) -> float:
        """The negative log-likelihood with the level values integrated out. Shared constants are not charged for."""
        return self.likelihood.fitted(data, self.f).negative_log(data, self.f) + self.table_cost


@lru_cache(maxsize=256)
def row_program(
    form: sp.Expr, parameters: tuple[sp.Symbol, ...], varying: tuple[sp.Symbol, ...], symbols: tuple[sp.Symbol, ...]
) -> Program:
    """The form with more inputs: each row's value of each varying parameter. Its own number is added to that."""
    inputs = [sp.Dummy() for _ in varying]
    shifted = substitute(form, {symbol: symbol + column for symbol, column in zip(varying, inputs)})
    return lower(shifted, [*symbols, *inputs], dict.fromkeys(parameters, 0.0))


class GroupSolver:
    """Fits one model to one dataset. The vector `unknowns` follows `layout`."""

    def __init__(self, model: GroupModel, data: Dataset) -> None:
        self.model, self.data, self.passes = model, data, 0
        self.places = {symbol: model.parameters.index(symbol) for symbol in model.varying}
        self.levels = {
            varying: np.array(varying.levels or range(data.categories[varying.column]), np.intp)
            for varying in model.varying.values()
        }
        factors = {
            varying: (levels[data.X[:, varying.column].astype(np.intp)], int(levels.max()) + 1)
            for varying, levels in self.levels.items()
        }
        self.layout = Layout(len(model.parameters), {j: factors[model.varying[key]] for key, j in self.places.items()})
        program = row_program(model.form, model.parameters, tuple(model.varying), data.symbols)
        self._program, self._numbers = replace(program, code=program.code.copy()), program.parameter_rows
        self._inputs = np.vstack([data.X.T, np.zeros((len(model.varying), len(data)))])
        bounds = np.array([model.bounds.get(symbol, (-np.inf, np.inf)) for symbol in model.parameters]).reshape(-1, 2)
        self.bounds = bounds[self.layout.owner].T
        self._level_rows = len(data) / np.array([self.layout.counts.get(j, 1) for j in range(len(model.parameters))])
        self.held = self.bounds[0] == self.bounds[1]
        self.held[[model.parameters.index(symbol) for symbol in model.anchored]] = True
        self._jumps = [model.parameters.index(symbol) for symbol in jump_symbols(model.form, model.parameters)]

    def load(self, values: GroupValues) -> None:
        """Start from these values. A parameter with no table starts equal in all groups."""
        self.unknowns = np.array([values.shared[symbol] for symbol in self.model.parameters], float)[self.layout.owner]
        for symbol, j in self.places.items():
            if symbol in values.tables:
                levels = self.levels[self.model.varying[symbol]]
                self.unknowns[self.layout.places[j]] = np.bincount(levels, values.tables[symbol]) / np.bincount(levels)
        self.unknowns = self.unknowns.clip(*self.bounds)
        self.pulls = np.array([values.pulls.get(symbol, np.nan) for symbol in self.model.parameters], float)

    def values(self) -> GroupValues:
        tables = {
            symbol: self.unknowns[self.layout.places[j]][self.levels[self.model.varying[symbol]]]
            for symbol, j in self.places.items()
        }
        pulls = {symbol: float(self.pulls[j]) for symbol, j in self.places.items()}
        return GroupValues(dict(zip(self.model.parameters, self.unknowns.tolist())), tables, pulls)

    def row_values(self, j: int, unknowns: np.ndarray) -> np.ndarray:
        """Parameter j's value in each row."""
        if j not in self.layout.places:
            return np.full(len(self.data), unknowns[j])
        return unknowns[self.layout.places[j]][self.layout.codes[j]]

    def _rows(self, unknowns: np.ndarray) -> np.ndarray:
        numbers = unknowns[: self.layout.parameters].copy()
        for row, j in enumerate(self.places.values(), self.data.X.shape[1]):
            self._inputs[row], numbers[j] = self.row_values(j, unknowns), 0.0
        self._program.code["number"][self._numbers] = numbers
        return self._inputs.T

    def predict(self, unknowns: np.ndarray) -> np.ndarray:
        return run(self._program, self._rows(unknowns))[:, 0]

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The formula's values, and their slopes by each parameter. A slope that is not finite counts as 0."""
        f, slopes = run_with_jacobian(self._program, self._rows(self.unknowns))
        return f, np.where(np.isfinite(slopes), slopes, 0.0)

    def _penalty(self, unknowns: np.ndarray) -> float:
        return float(self.pulls[self.layout.owner] @ np.square(self.layout.deviations(unknowns)))

    def _linearised(self, working: Working) -> tuple[Products, float]:
        self.passes += 1
        f, slopes = self.slopes()
        for j in self._jumps:  # With no slope to resist it, the pull would move it across rows.
            self.held[self.layout.owner == j] |= not slopes[:, j].any()
        residuals = (working.response - f) * working.multiplier
        products = Products(self.layout, slopes * working.multiplier[:, None], residuals)
        unit = self._level_rows / products.units**2
        self.pulls = np.where(np.isnan(self.pulls), _FIRST_PULL * unit, self.pulls)
        self.pulls = self.pulls.clip(_WEAKEST_PULL * unit, _STRONGEST_PULL * unit)
        return products, float(residuals @ residuals)

    def _update_pulls(self, equations: Equations, squared_error: float) -> float:
        """MacKay's update. Returns how far it moved them, weighted by the freedom that they govern."""
        freedoms = equations.freedoms()
        variance = squared_error / max(len(self.data) - self.layout.parameters - freedoms.sum(), 0.5)
        squares = np.bincount(self.layout.owner, np.square(self.layout.deviations(self.unknowns)))
        unit = self._level_rows / equations.products.units**2
        wanted = np.where(squares > 0, variance * freedoms / squares, self.pulls)
        before, self.pulls = self.pulls, wanted.clip(_WEAKEST_PULL * unit, _STRONGEST_PULL * unit)
        return float(np.minimum(freedoms, 1.0) @ np.abs(np.log(self.pulls / before)))

    def descend(self, working: Working, steps: int, tolerance: float) -> np.ndarray:
        """Minimise the penalised squared error, learning the pulls on the way. Returns the formula's values.

        It ends when a step would gain less than `tolerance` times the variance of one row, and the pulls are at rest.
        """
        rounding = _ROUNDING**2 * float(np.sum(np.square(working.response * working.multiplier)))
        first_steps = _FIRST_STEPS if np.isnan(self.pulls[list(self.places.values())]).any() else 0
        damping = 1e-4 if first_steps else 1e-7
        for count in range(steps):
            products, squared_error = self._linearised(working)
            if not rounding < squared_error < math.inf:
                break
            pressed = self.unknowns == np.where(products.gradient > 0, self.bounds[1], self.bounds[0])
            held, before = (
                self.held | (pressed & (products.gradient != 0)),
                squared_error + self._penalty(self.unknowns),
            )
            while damping < _LARGEST_DAMPING:
                equations = Equations(products, self.pulls, held, damping)
                step, gain = equations.step(self.unknowns)
                trial = (self.unknowns + np.where(held, 0.0, step)).clip(*self.bounds)
                residuals = (working.response - self.predict(trial)) * working.multiplier
                is_small = gain * len(residuals) < tolerance * before
                if residuals @ residuals + self._penalty(trial) <= before:
                    self.unknowns, squared_error = trial, float(residuals @ residuals)
                    break
                if is_small:
                    break
                damping = max(damping * 20, 1e-6)
            else:
                break
            if (
                count >= first_steps
                and self._update_pulls(equations, squared_error) < math.sqrt(tolerance)
                and is_small
            ):
                break
            damping = max(damping / 10, _SMALLEST_DAMPING)
        return self.predict(self.unknowns)

    def fit(self, likelihood: Likelihood, steps: int = 200, tolerance: float = 1e-6) -> GroupFit | None:
        """From the loaded values. None if the formula is undefined on some row."""
        data, f = self.data, self.predict(self.unknowns)
        if not np.isfinite(f).all():
            return None
        is_warm = not np.isnan(self.pulls[list(self.places.values())]).all()
        try:
            likelihood, f = reweighted(
                likelihood,
                data,
                f if is_warm else None,
                lambda working: self.descend(working, steps, tolerance),
                rounds=_REWEIGHTINGS if tolerance > 1e-4 else 5 * _REWEIGHTINGS,
                tolerance=math.sqrt(tolerance),
            )
            found = self.fit_as_it_is(likelihood, f) if math.isfinite(likelihood.error(data, f)) else None
            return found if found and math.isfinite(sum(found.freedoms.values())) else None
        except np.linalg.LinAlgError:
            return None

    def fit_as_it_is(self, likelihood: Likelihood, f: np.ndarray) -> GroupFit:
        products, squared_error = self._linearised(likelihood.for_search().working(self.data, f))
        equations = Equations(products, self.pulls, self.held)
        penalty = len(f) / 2 * math.log1p(self._penalty(self.unknowns) / max(squared_error, 1e-300))
        freedoms = equations.freedoms()
        by_symbol = {symbol: float(freedoms[j]) for symbol, j in self.places.items()}
        return GroupFit(
            self.model,
            self.values(),
            likelihood,
            f,
            by_symbol,
            penalty + equations.occam_factor(),
            equations,
            self.passes,
        )


def fit_groups(
    model: GroupModel,
    data: Dataset,
    likelihood: Likelihood,
    start: GroupValues,
    steps: int = 200,
    tolerance: float = 1e-6,
) -> GroupFit | None:
    """The nearest minimum to `start`, or None if the formula is undefined there.

    >>> from ufosym.fitting.likelihoods import LOSSES
    >>> a, x, g = sp.symbols("a x g")
    >>> X, model = np.array([[1.0, 0], [2, 0], [1, 1], [2, 1]]), GroupModel(a * x, (a,), {a: Varying(1)})
    >>> data = Dataset(X, np.array([2.0, 4, 5, 10]), (x, g), categories={1: 2})
    >>> fit_groups(model, data, LOSSES["squared"], GroupValues({a: 1})).values.tables
    {a: array([2., 5.])}
    """
    solver = GroupSolver(model, data)
    solver.load(start)
    with np.errstate(all="ignore"):
        return solver.fit(likelihood, steps, tolerance)
