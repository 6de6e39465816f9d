"""`ODERegressor`: from trajectories to their differential equations."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.metrics import r2_score

from ufosym.core.display import latex
from ufosym.core.errors import DataError, SettingError
from ufosym.core.host import one_blas_thread
from ufosym.core.seeds import read_seed
from ufosym.core.trees import size
from ufosym.dynamics.discovery import Rules, discover_system
from ufosym.dynamics.finish import Solved
from ufosym.dynamics.reading import Record, numbers, read_record, read_table, read_times, require_enough
from ufosym.dynamics.settings import read_equations, read_priors
from ufosym.dynamics.simulation import METHODS, simulate
from ufosym.dynamics.trajectories import Trajectories, interpolated
from ufosym.dynamics.typed import fit_system, likeliest_starts
from ufosym.estimators.base import require_front_row
from ufosym.estimators.display import FrontTable
from ufosym.estimators.formula import read_start_and_bounds
from ufosym.estimators.searching import SearchSettings
from ufosym.estimators.validation import FLAG, check_settings, instance_of, one_of
from ufosym.mold.pool import Pool
from ufosym.priors.constraints import Constraints

_MOST_VARIABLES = 24  # Of a system that is sought. The work grows as the fourth power of their number.
_FINISHING_SHARE = 0.15  # Of max_time.
_DIGITS = 4
_SMALL = 1e-3  # Below this share of its usual size, a state is solved to an absolute error.


class Solution(NamedTuple):
    t: np.ndarray
    measured: np.ndarray
    states: np.ndarray


@dataclass(eq=False, repr=False)
class ODERegressor(SearchSettings):
    """Find the differential equations behind measured trajectories, or fit the parameters of given ones.

    Parameters
    ----------
    equations : dict or list of formulas, optional
        The rate of each state, such as `{"prey": "a*prey - b*prey*fox", "fox": "c*prey*fox - d*fox"}`. Other names are
        parameters, and only those are fitted. By default the equations are sought.
    order : {1, 2}, default=1
        With 2, each column is a position whose velocity, named like `x_dot`, was not measured.
    explicit_time : bool, default=False
        Let the equations that are sought depend on `t`.
    pool, max_size, effort, max_time, n_jobs, progress, random_state
        As in `UFORegressor`. `max_size` is for each equation, and the effort is for all together.
    guesses, constraints
        As in `UFORegressor`, for every equation, or a dict of them by state.
    units : dict, optional
        A unit for `t`, for each state and input, and for any named constants. Needs pint.
    start, bounds : dict, optional
        For parameters of `equations`, as in `FormulaRegressor`. Neither is needed.

    Attributes
    ----------
    expr_ : tuple of sympy expressions
        The rate of each of `states_`, over `symbols_`: the states, then `inputs_`, then `time_` if it is used.
    equations_ : list of sympy equations
        The same in functions of t, as `sympy.dsolve` takes them.
    form_, params_, stderr_, covariance_
        The rates with named constants, and their values, standard errors and covariance.
    starts_ : array of shape (trajectories, states)
        The estimated state at the first time of each trajectory.
    noise_ : dict
        For each measured state, the noise that was found, in words.
    front_ : DataFrame
        The chosen system and its closest rivals, with their `size`, and their `score` in nats from the chosen one's.
        `select(row)` makes one the model.

    Examples
    --------
    >>> t = np.linspace(0, 10, 100)
    >>> model = ODERegressor(random_state=0).fit(t, 1 / (1 + 9 * np.exp(-t)))
    >>> model.equations_
    [Eq(Derivative(x0(t), t), -x0(t)**2 + x0(t))]
    >>> model.simulate([0, 1], start=[0.5]).round(4).tolist()
    [[0.5], [0.7311]]
    """

    equations: Mapping[Any, Any] | Sequence[Any] | str | sp.Basic | None = None
    _: KW_ONLY
    order: int = 1
    explicit_time: bool = False
    guesses: Any = None
    constraints: Constraints | Mapping[str, Constraints] | None = None
    start: Mapping[Any, float] | None = None
    bounds: Mapping[Any, tuple[float | None, float | None]] | None = None

    _rules = {
        **SearchSettings._rules,
        "equations": instance_of(Mapping, list, tuple, str, sp.Basic).or_none(),
        "order": one_of(1, 2),
        "explicit_time": FLAG,
        "guesses": instance_of(Mapping, list, tuple, str, sp.Basic).or_none(),
        "constraints": instance_of(Constraints, Mapping).or_none(),
        **dict.fromkeys(("start", "bounds"), instance_of(Mapping).or_none()),
    }

    def fit(self, t: Any, X: Any, inputs: Any = None) -> Self:
        """Fit to states `X`, of shape (times, states), at times `t`. NaN marks a missing value.

        `inputs` holds measured inputs at the same times. Several trajectories come as lists of such arguments.
        """
        started = time.perf_counter()
        check_settings(self, self._rules)
        record = read_record(t, X, inputs)
        self._name_columns(record)
        self.time_name_ = str(getattr(t[0] if isinstance(t, list | tuple) else t, "name", None) or "t")
        require_enough(record, [state.name for state in self._measured], may_hide=self.equations is not None)
        with np.errstate(all="ignore"), one_blas_thread():
            chosen, rivals = self._sought(record, started) if self.equations is None else (self._typed(record), [])
        self._keep(chosen, rivals)
        return self

    def _name_columns(self, record: Record) -> None:
        first = record.runs[0]
        names = record.state_names or [f"x{k}" for k in range(first.states.shape[1])]
        inputs = record.input_names or [f"u{k}" for k in range(first.inputs.shape[1])]
        self._record_columns(len(names), record.state_names)
        names = [*names, *(f"{name}_dot" for name in names if self.order == 2)]
        for name in (every := [*names, *inputs, "t"]):
            if every.count(name) > 1:
                raise DataError(
                    f"The name {name!r} stands for two of the states, the inputs and the time t. Rename one."
                )
        self.states_, self.inputs_ = tuple(map(sp.Symbol, names)), tuple(map(sp.Symbol, inputs))
        self.time_, self.categories_ = sp.Symbol("t"), {}

    @property
    def _measured(self) -> tuple[sp.Symbol, ...]:
        return self.states_[: self.n_features_in_]

    def _name_symbols(self, has_time: bool) -> None:
        self.symbols_ = (*self.states_, *self.inputs_, *[self.time_] * has_time)

    def _trajectories(self, record: Record) -> Trajectories:
        has_time = self.time_ in self.symbols_
        runs = [(t, y, np.column_stack([u, *[t] * has_time])) for t, y, u in record.runs]
        velocities = dict(enumerate(range(self.n_features_in_, len(self.states_))))
        return Trajectories.of(self.states_, self.symbols_[len(self.states_) :], runs, velocities)

    def _sought(self, record: Record, started: float) -> tuple[Solved, list[Solved]]:
        if self.start is not None or self.bounds is not None:
            raise SettingError("start and bounds are for the parameters of typed equations. Give equations too.")
        self._name_symbols(bool(self.explicit_time))
        data = self._trajectories(record)
        if len(data.variables) > _MOST_VARIABLES:
            raise DataError(
                f"A system is sought in at most {_MOST_VARIABLES} states and inputs, not {len(data.variables)}. "
                "X must have a row for each time and a column for each state."
            )
        pool = self.pool or Pool()
        known = read_priors(data, self.guesses, self.units, self.constraints, partial(self._read_formula, pool=pool))
        with self._stages(started, _FINISHING_SHARE) as stages:
            return discover_system(data, Rules(pool, self.max_size, *known), stages)

    def _typed(self, record: Record) -> Solved:
        for name in ("pool", "guesses", "units", "constraints"):
            if getattr(self, name) is not None:
                raise SettingError(f"{name} steers a search, and typed equations need none. Leave one of them out.")
        self._name_symbols(True)
        forms, parameters = read_equations(self.equations, self._measured, partial(self._read_formula, pool=Pool()))
        self._name_symbols(any(form.has(self.time_) for form in forms))
        data = self._trajectories(record)
        if (values := int(data.counts.sum())) < (unknown := len(parameters) + len(data.states) * len(data.runs)):
            raise DataError(f"There are {unknown} parameters and starting values, but only {values} measured values.")
        start, bounds = read_start_and_bounds(self.start, self.bounds, parameters)
        forms = (*self.states_[self.n_features_in_ :], *forms)
        return fit_system(forms, parameters, data, start, bounds, read_seed(self.random_state))

    def _keep(self, chosen: Solved, rivals: list[Solved]) -> None:
        data, path = chosen.shot.noise.data, chosen.shot.path
        self.start_times_ = data.t[[run.start for run in data.runs]]
        self.ranges_ = {x.name: (float(v.min()), float(v.max())) for x, v in zip(self.symbols_, data.nodes(path).T)}
        systems = [chosen, *(rival for rival in rivals if rival.found != chosen.found)]
        self.front_estimates_ = [self._estimates(system, chosen) for system in systems]
        rows = [(sum(map(size, each.exprs)), each.total - chosen.total, sp.Tuple(*each.exprs)) for each in systems]
        self.front_ = FrontTable(rows, columns=["size", "score", "expr"])
        self.expr_ = chosen.exprs
        self.select(0)

    def _estimates(self, system: Solved, chosen: Solved) -> dict[str, Any]:
        """The attributes that belong to one row of the front."""
        shot, data, named = system.shot, system.shot.noise.data, list(system.parameters)
        if self.equations is None:
            free = (symbol for k in count() if (symbol := sp.Symbol(f"c{k}")) not in self.symbols_)
            named = list(islice(free, len(named)))
        names, covariance, noise = [symbol.name for symbol in named], shot.covariance, shot.noise.about(shot.path)
        full = shot if data is chosen.shot.noise.data else chosen.shot  # A long record's rivals saw only parts of it.
        return {
            "expr_": system.exprs,
            "form_": tuple(form.xreplace(dict(zip(system.parameters, named))) for form in system.forms),
            "params_": dict(zip(names, shot.values.tolist())),
            "stderr_": dict(zip(names, np.sqrt(covariance.diagonal()).tolist())),
            "covariance_": pd.DataFrame(covariance, names, names),
            "starts_": full.path[[run.start for run in full.noise.data.runs]],
            "noise_": {self.states_[k].name: noise.describe(k, shot.is_exact[k]) for k in data.tables},
        }

    def select(self, row: int) -> Self:
        """Make a row of `front_` the model. Only the first is sure not to blow up from the measured starts."""
        require_front_row(self, row)
        self.__dict__.update(self.front_estimates_[row])
        return self

    @property
    def equations_(self) -> list[sp.Eq]:
        """The system in functions of t. A system of the second order has one equation for each position."""
        self._require_fit()
        t, measured = self.time_, self._measured
        calls = {symbol: sp.Function(symbol.name)(t) for symbol in (*measured, *self.inputs_)}
        calls |= {velocity: calls[x].diff(t) for x, velocity in zip(measured, self.states_[len(measured) :])}
        pairs = list(zip(self.states_, self.expr_))[-len(measured) :]
        return [sp.Eq(calls[state].diff(t), expr.xreplace(calls), evaluate=False) for state, expr in pairs]

    def simulate(
        self, t: Any, start: Any = None, inputs: Any = None, *, method: str = "LSODA", rtol: float = 1e-9
    ) -> np.ndarray:
        """Solve the equations.

        Parameters
        ----------
        t : array
            Rising or falling times. The solution starts at the first.
        start : array or dict, optional
            A value for each of `states_`. By default it is the estimated start of the first trajectory.
        inputs : table or function, optional
            The inputs at the times `t`, or a function from a time to their values.
        method : str, default="LSODA"
            One of `scipy.integrate.solve_ivp`. The default turns to an implicit method where the system is stiff.
        rtol : float, default=1e-9
            The relative error allowed in a step.

        Returns
        -------
        array of shape (times, states)
        """
        self._require_fit()
        times, start = read_times(t), self._read_start(start)
        if method not in METHODS:
            raise SettingError(f"method must be one of {METHODS}, not {method!r}.")
        if not ((gaps := np.diff(times)) > 0).all() and not (gaps < 0).all():
            raise DataError("The times must all rise, or all fall.")
        drivers = [*self._read_drivers(times, inputs), *[float] * (self.time_ in self.symbols_)]
        sizes = np.abs(self.state_ranges).max(axis=1)
        sizes = np.where(start == 0, sizes, np.minimum(np.abs(start), np.where(sizes > 0, sizes, np.inf)))
        # With inputs, a long step could pass over a pulse.
        longest = float(np.median(np.abs(gaps))) if self.inputs_ and len(gaps) else np.inf
        options: dict[str, Any] = {"rtol": rtol, "atol": _SMALL * rtol * np.where(sizes > 0, sizes, 1.0)}
        return simulate(self.expr_, self.symbols_, times, start, drivers, method=method, max_step=longest, **options)

    @property
    def state_ranges(self) -> np.ndarray:
        """The least and the greatest fitted value of each state, shape (states, 2)."""
        return np.array([(self.ranges_ or {})[state.name] for state in self.states_])

    def _read_start(self, start: Any) -> np.ndarray:
        names = [state.name for state in self.states_]
        if isinstance(start, Mapping | pd.Series) and set(names) <= set(map(str, start.keys())):
            start = [{str(key): value for key, value in start.items()}[name] for name in names]
        values = self.starts_[0] if start is None else None if isinstance(start, Mapping) else numbers(start, "start")
        if values is None or values.size != len(names) or np.isnan(values).any():
            raise DataError(f"start must hold a value for each of {names}.")
        return values.ravel()

    def _read_drivers(self, times: np.ndarray, inputs: Any) -> list[Callable[[float], Any]]:
        names = [symbol.name for symbol in self.inputs_]
        if (inputs is None) == bool(names):
            raise DataError(
                f"The system needs inputs for {names}." if names else "The system was fitted without inputs."
            )
        if inputs is None or callable(inputs):
            return [lambda time, k=k: np.ravel(inputs(time))[k] for k in range(len(names))]  # type: ignore[misc]
        values, order = read_table(inputs, "inputs", len(times), names)[0], np.argsort(times)
        if values.shape[1] != len(names) or np.isnan(values).all(axis=0).any():
            raise DataError(f"inputs must have a column of values for each of {names}.")
        return [interpolated(times[order], column[order]) for column in values.T]

    def predict(self, t: Any, inputs: Any = None) -> np.ndarray:
        """The measured states of the first trajectory at rising times `t`, solved from its estimated start."""
        self._require_fit()
        times, first = read_times(t), self.start_times_[0]
        if times[0] != first and not (inputs is None or callable(inputs)):
            raise DataError(f"With a table of inputs, t must begin where the trajectory does, at {first:g}.")
        start = self.starts_[0] if times[0] == first else self.simulate([first, times[0]], None, inputs)[-1]
        return self.simulate(times, start, inputs)[:, : self.n_features_in_]

    def solutions(self, t: Any, X: Any, inputs: Any = None, *, points: int = 0) -> list[Solution]:
        """For each given trajectory, the solution from its likeliest start.

        Each has the times `t`, the `measured` states and the solved `states`. `points` adds so many even times.
        """
        self._require_fit()
        record = read_record(t, X, inputs, self._fitted_names(), [symbol.name for symbol in self.inputs_] or None)
        wanted, first = (self.n_features_in_, len(self.inputs_)), record.runs[0]
        if (counts := (first.states.shape[1], first.inputs.shape[1])) != wanted:
            raise DataError(f"The system's counts of measured states and of inputs are {wanted}, not {counts}.")
        require_enough(record, [state.name for state in self._measured], may_hide=True)
        with np.errstate(all="ignore"):
            data = self._trajectories(record)
            starts = likeliest_starts(self.expr_, data)
        found = []
        for (times, y, u), start in zip(record.runs, starts):
            fine = np.union1d(times, np.linspace(times[0], times[-1], points))
            measured, driven = (np.full((len(fine), part.shape[1]), np.nan) for part in (y, u))
            measured[np.searchsorted(fine, times)], driven[np.searchsorted(fine, times)] = y, u
            found.append(Solution(fine, measured, self.simulate(fine, start, driven if self.inputs_ else None)))
        return found

    def score(self, t: Any, X: Any, inputs: Any = None) -> float:
        """The share of the measurements' variance that `solutions` explains, as a mean over the states."""
        _, measured, solved = (np.concatenate(parts) for parts in zip(*self.solutions(t, X, inputs)))
        columns = zip(measured.T, solved.T, np.isfinite(measured).T)
        return float(np.mean([r2_score(y[known], f[known]) for y, f, known in columns if known.any()]))

    def printed_digits(self) -> dict[float, int]:
        """Each constant is shown to the second digit of its standard error, and to four digits at least."""
        sizes = ((abs(value), self.stderr_[name]) for name, value in self.params_.items() if value)
        return {
            value: int(np.clip(math.log10(value / (error or 1e-300) + 1) + 2, _DIGITS, 8)) for value, error in sizes
        }

    def typeset(self, digits: int | None = None) -> str:
        shown = self.printed_digits() if digits is None else digits
        pairs = zip(self.states_, self.expr_)
        lines = r" \\ ".join(rf"\frac{{d}}{{dt}} {latex(state)} &= {latex(expr, shown)}" for state, expr in pairs)
        return rf"\begin{{aligned}} {lines} \end{{aligned}}"

    def _repr_latex_(self) -> str | None:
        return rf"$\displaystyle {self.typeset()}$" if hasattr(self, "expr_") else None

    def export_arguments(self) -> dict[str, Any]:
        """Exported code takes (t, y) or (t, y, u), as integrators call it."""
        return {"t": self.time_, "y": list(self.states_)} | ({"u": list(self.inputs_)} if self.inputs_ else {})
