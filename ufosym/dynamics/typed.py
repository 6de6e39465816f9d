"""Fits the parameters of a system that the user has typed, with no starting values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError
from ufosym.dynamics.discovery import excerpt_of, on_all_nodes, slopes_table
from ufosym.dynamics.finish import Solved
from ufosym.dynamics.noise import TrajectoryNoise, sizes_of
from ufosym.dynamics.shooting import Flow, flow_of, shoot, with_learned_noise
from ufosym.dynamics.smoothing import Smoothed, smooth
from ufosym.dynamics.trajectories import Trajectories
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES
from ufosym.fitting.local import Bounds, Fitting
from ufosym.fitting.multistart import find_constants

_ATTEMPTS, _BLIND_ATTEMPTS = 6, 24  # Starts, where all states were measured and where some are hidden.
_CONFIRMATIONS = 3  # Starts that are tried in any case when states are hidden, as wrong minima are then common.
_SCATTER = 0.7  # Of the starts, in the logarithm of each parameter.
_CHANGES = 3.0  # How many times its size a term is first taken to move a state by, within the record.
_WINDOW, _FIRST_STEPS, _NOISE_ROUNDS = 0.5, 60, 8
_MOST_STEPS = 3000  # Of the integrator, in one gap. A system that needs more is too stiff for its measurements.
_EQUATION = sp.Symbol("the equation's place")
_NEAR_NOISE = 1.3  # A fit that misses by less than this many times the smoother's noise needs no other start.


def _matching_slopes(
    forms: Sequence[sp.Expr], parameters: Sequence[sp.Symbol], data: Trajectories, smoothed: Smoothed, bounds: Bounds
) -> Fitting:
    """All equations against the smoothed slopes, as one table, so that they may share parameters."""
    tables = {state: slopes_table(data, smoothed, state) for state in data.unknown}
    X = np.vstack([np.column_stack([table.X, np.full(len(table), state)]) for state, table in tables.items()])
    pairs = [(np.asarray(table.weight), table.y) for table in tables.values()]
    weight = np.hstack([own / (np.mean(own * y**2) or 1.0) for own, y in pairs])
    stacked = Dataset(X, np.hstack([table.y for table in tables.values()]), (*data.variables, _EQUATION), weight)
    # As a sum of terms, each with a switch, the weights stay outer weights, which are solved directly.
    switches = {state: sp.Piecewise((1, sp.Eq(_EQUATION, state)), (0, True)) for state in tables}
    expr = sp.Add(*(term * switch for state, switch in switches.items() for term in sp.Add.make_args(forms[state])))
    return Fitting(expr, parameters, stacked, LOSSES["squared"], bounds)


def _from_slopes(
    fitting: Fitting, parameters: Sequence[sp.Symbol], start: Mapping[sp.Symbol, float], rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The values that match the slopes best, and then moves away from them."""
    if (values := find_constants(fitting, start, int(rng.integers(1 << 31)))) is not None:
        values = values[[fitting.parameters.index(symbol) for symbol in parameters]]
        yield values
        yield from (values * np.exp(rng.normal(0, _SCATTER, len(values))) for _ in range(_ATTEMPTS - 1))


def _with_hidden_states(
    flow: Flow, data: Trajectories, smoothed: Smoothed, given: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Smoothed]]:
    """Hidden states have no slopes to match. They start out level, and the parameters that are not `given` at random.

    Each such parameter is then scaled so that it moves some state by about its size within the record.
    """
    sizes = np.abs(smoothed.path[:, data.counts > 0]).max(axis=0)
    duration = float(np.median([np.ptp(data.t[run]) for run in data.runs]))
    for _ in range(_BLIND_ATTEMPTS):
        path = smoothed.path.copy()
        path[:, data.hidden] = rng.choice(sizes, len(data.hidden)) * np.exp(rng.normal(0.5, 1, len(data.hidden)))
        values, scales = np.where(np.isnan(given), 1.0, given), sizes_of(path)
        for _ in range(3):
            ends = flow(values, path[:-1], 1e-12 * data.spans, data.drive, np.full(path[1:].shape, np.inf))
            if ends is not None:
                effects = np.abs(ends[:, :, 1 + len(scales) :] * values).sum(axis=0) / scales[:, None]
                effects = 1e12 * effects.max(axis=0) * duration / data.spans.sum() / _CHANGES
                values = np.where(np.isnan(given) & (effects > 0), values / effects, values)
        yield values * np.exp(rng.normal(0, _SCATTER, len(values)) * np.isnan(given)), replace(smoothed, path=path)


def fit_system(
    forms: Sequence[sp.Expr],
    parameters: Sequence[sp.Symbol],
    whole: Trajectories,
    start: Mapping[sp.Symbol, float],
    bounds: Bounds,
    seed: int = 0,
) -> Solved:
    """`forms` are the right-hand sides of all states."""
    smoothed_whole, rng, shots = smooth(whole), np.random.default_rng(seed), []
    data, smoothed = excerpt_of(whole, smoothed_whole)
    flow, given = flow_of(forms, parameters, data, _MOST_STEPS), np.array([start.get(p, np.nan) for p in parameters])
    box = np.array([bounds.get(symbol, (-np.inf, np.inf)) for symbol in parameters]).reshape(-1, 2).T

    damping = 1.0 * bool(data.hidden)  # Along a level path, parameters that will differ have the same effect.

    def starts() -> Iterator[tuple[np.ndarray, Smoothed]]:
        if data.hidden:
            yield from _with_hidden_states(flow, data, smoothed, given, rng)
            return
        if not np.isnan(given).any():
            yield given, smoothed
        if parameters:
            fitting = _matching_slopes(forms, parameters, data, smoothed, bounds)
            yield from ((values, smoothed) for values in _from_slopes(fitting, parameters, start, rng))

    for values, first in starts():
        noise = TrajectoryNoise.first(data, first, _WINDOW)
        if shot := shoot(flow, values.clip(*box), first.path, noise, _FIRST_STEPS, bounds=box, damping=damping):
            shots.append(shot := with_learned_noise(shot, box, _NOISE_ROUNDS))
            is_near = (shot.noise.innovations <= _NEAR_NOISE * noise.typical) | shot.is_exact
            if is_near.all() and not shot.noise.disturbance.any() and len(shots) > _CONFIRMATIONS * bool(data.hidden):
                break
    if not shots:
        raise DataError(
            "The equations could not be integrated between the measurements with any parameters that were tried. "
            "Check their domain, or give start or bounds. A system may also be too stiff for such long gaps."
        )
    return on_all_nodes(
        Solved(tuple(forms), tuple(parameters), min(shots, key=lambda shot: shot.total_length), 0.0),
        whole,
        smoothed_whole,
        box,
    )


def likeliest_starts(exprs: Sequence[sp.Expr], data: Trajectories) -> np.ndarray:
    """Of each trajectory under a system that has no parameters, shape (trajectories, states)."""
    return fit_system(exprs, (), data, {}, {}).shot.path[[run.start for run in data.runs]]
