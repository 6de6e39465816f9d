"""Fits the parameters of a system that the user has typed, with no starting values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError
from ufosym.dynamics.discovery import excerpt_of, on_all_nodes, slopes_table
from ufosym.dynamics.finish import Solved, flow_of
from ufosym.dynamics.noise import TrajectoryNoise
from ufosym.dynamics.shooting import Shot, shoot, with_learned_noise
from ufosym.dynamics.smoothing import Smoothed, smooth
from ufosym.dynamics.trajectories import Trajectories
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES
from ufosym.fitting.local import Bounds, Fitting
from ufosym.fitting.multistart import find_constants

_ATTEMPTS = 6
_MOST_STEPS = 3000  # Of the integrator, in one gap. A system that needs more is too stiff for its measurements.
_EQUATION = sp.Symbol("the equation's place")
_NEAR_NOISE = 1.3  # A fit that misses by less than this many times the smoother's noise needs no other start.


def _matching_slopes(
    forms: Sequence[sp.Expr], parameters: Sequence[sp.Symbol], data: Trajectories, smoothed: Smoothed, bounds: Bounds
) -> Fitting:
    """All equations against the smoothed slopes, as one table, so that they may share parameters."""
    tables = {state: slopes_table(data, smoothed, state) for state in data.unknown}
    X = np.vstack([np.column_stack([table.X, np.full(len(table), state)]) for state, table in tables.items()])
    weight = np.hstack([table.weight / (np.mean(table.weight * table.y**2) or 1.0) for table in tables.values()])
    stacked = Dataset(X, np.hstack([table.y for table in tables.values()]), (*data.variables, _EQUATION), weight)
    # As a sum of terms, each with a switch, the weights stay outer weights, which are solved directly.
    switches = {state: sp.Piecewise((1, sp.Eq(_EQUATION, state)), (0, True)) for state in tables}
    expr = sp.Add(*(term * switch for state, switch in switches.items() for term in sp.Add.make_args(forms[state])))
    return Fitting(expr, parameters, stacked, LOSSES["squared"], bounds)


def _starts(
    fitting: Callable[[], Fitting], parameters: Sequence[sp.Symbol], start: Mapping[sp.Symbol, float], seed: int
) -> Iterator[np.ndarray]:
    """The user's own if it is whole, then the best match of the slopes, then moves away from that."""
    if len(start) == len(parameters):
        yield np.array([start[symbol] for symbol in parameters])
    values = find_constants(fitting(), start, seed) if parameters else None
    if values is not None:
        values, rng = values[[fitting().parameters.index(symbol) for symbol in parameters]], np.random.default_rng(seed)
        yield values
        yield from (values * np.exp(rng.normal(0, 0.7, len(values))) for _ in range(_ATTEMPTS - 1))


def _length(shot: Shot) -> float:
    return shot.length(shot.noise) + shot.noise.cost


def fit_system(
    forms: Sequence[sp.Expr],
    parameters: Sequence[sp.Symbol],
    whole: Trajectories,
    start: Mapping[sp.Symbol, float],
    bounds: Bounds,
    seed: int = 0,
) -> Solved:
    """`forms` are the right-hand sides of all states."""
    smoothed_whole = smooth(whole)
    data, smoothed = excerpt_of(whole, smoothed_whole)
    noise, shots = TrajectoryNoise.first(data, smoothed, 0.5), []
    flow = flow_of(forms, parameters, noise, _MOST_STEPS)
    box = np.array([bounds.get(symbol, (-np.inf, np.inf)) for symbol in parameters]).reshape(-1, 2).T
    slopes = cache(lambda: _matching_slopes(forms, parameters, data, smoothed, bounds))
    for values in _starts(slopes, parameters, start, seed):
        if shot := shoot(flow, values.clip(*box), smoothed.path, noise, 60, bounds=box):
            shots.append(shot := with_learned_noise(shot, box, rounds=8))
            is_near = (shot.noise.innovations <= _NEAR_NOISE * noise.typical) | shot.is_exact
            if is_near.all() and not shot.noise.disturbance.any():
                break
    if not shots:
        raise DataError(
            "The equations could not be integrated between the measurements with any parameters that were tried. "
            "Check their domain, or give start or bounds. A system may also be too stiff for such long gaps."
        )
    return on_all_nodes(
        Solved(tuple(forms), tuple(parameters), min(shots, key=_length), 0.0), whole, smoothed_whole, box
    )


def likeliest_starts(exprs: Sequence[sp.Expr], data: Trajectories) -> np.ndarray:
    """Of each trajectory under a system that has no parameters, shape (trajectories, states)."""
    return fit_system(exprs, (), data, {}, {}).shot.path[[run.start for run in data.runs]]
