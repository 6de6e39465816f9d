"""A first estimate of the states and of the noise, which assumes only that trajectories are smooth."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.optimize import minimize_scalar
from scipy.special import factorial

from ufosym.dynamics.chain import Chain
from ufosym.dynamics.trajectories import Trajectories
from ufosym.fitting.likelihoods import Noise
from ufosym.fitting.likelihoods.spreads import Proportional
from ufosym.fitting.likelihoods.tails import Normal

_ORDER = 4  # The fourth derivative is taken for white noise, which gives a smoothing spline of degree 7.
_DEGREE = 7
_CLEAN = 3e-4  # With less noise than this share of a state's spread, interpolation gives the better slopes.
_LOG_WIDTHS = (-1.5, 5.0)  # The range of the log of the smoother's width, in gaps.
_LEAST_SIZE = 0.02  # Of a state's root mean square: proportional noise is first taken to be no less than at this size.
_MOST_RELATIVE = 0.5  # More noise than this share of the value would explain any data by themselves.
_VAGUE = 1e-7  # The weight of the prior on a trajectory's start, against that of a measurement.
_NO_NOISE = Noise(tail=Normal(0.0))


@dataclass(frozen=True)
class Smoothed:
    """Each array has shape (nodes, states), or (intervals, states) for the `middles`.

    `doubts` grow with the likely errors of the `slopes`. `noises` have the scale zero for clean states.
    `width` is the count of nodes that the least smooth state is averaged over.
    """

    path: np.ndarray
    middles: np.ndarray
    slopes: np.ndarray
    doubts: np.ndarray
    noises: tuple[Noise, ...]
    width: float

    @property
    def is_noisy(self) -> np.ndarray:
        return np.array([noise.tail.scale > 0 for noise in self.noises])

    def excerpt(self, kept: np.ndarray) -> "Smoothed":
        twice = kept[:-1] + kept[1:]
        middles = np.where(twice[:, None] % 2, self.middles[twice // 2], self.path[twice // 2])
        rows = {name: getattr(self, name)[kept] for name in ("path", "slopes", "doubts")}
        return replace(self, middles=middles, width=self.width / float(np.median(np.diff(kept))), **rows)


class _Curve(NamedTuple):
    """`derivatives` has the value and two derivatives, shape (3, points). `length` is minus the log evidence."""

    length: float
    derivatives: np.ndarray
    doubts: np.ndarray
    noise: Noise = _NO_NOISE
    width: float = 0.0


def _smoothing_spline(data: Trajectories, y: np.ndarray, sizes: np.ndarray) -> _Curve:
    """Under noise in proportion to `sizes`, with the smoothness and the noise's scale that are likeliest."""
    measured, powers = np.isfinite(y), np.arange(_ORDER)
    centre, spread = np.nanmean(y), np.nanstd(y) or 1.0
    gaps, above = np.where(data.joined, data.spans / data.usual_span, 1.0), np.maximum(powers - powers[:, None], 0)
    transitions = np.triu(gaps[:, None, None] ** above / factorial(above))
    left = _ORDER - 1 - powers
    ties = data.joined[:, None] * factorial(left) * np.sqrt(2 * left + 1) / gaps[:, None] ** (left + 0.5)
    weights, misses = np.zeros((2, len(y), _ORDER))
    typical = math.exp(np.log(sizes[measured]).mean())
    weights[measured, 0], misses[measured, 0] = typical / sizes[measured], (y[measured] - centre) / spread
    pushes, count = np.zeros((len(gaps), _ORDER, 1)), int(measured.sum())

    def solved(log_width: float) -> tuple[float, Chain, float]:
        stiffness = math.exp(_ORDER * log_width)
        anchors = np.full(_ORDER, _VAGUE * min(stiffness, 1.0))
        chain = Chain(weights, misses, stiffness * ties, transitions, pushes, anchors)
        free = max(count - _ORDER * len(data.runs), 1)
        variance = max(float(np.square(chain.rest).sum()) / free, 1e-30)
        volume = chain.log_deviations.sum() + len(data.runs) * np.log(anchors).sum()  # As for a flat prior.
        return free / 2 * math.log(variance) + volume + free * math.log(spread), chain, math.sqrt(variance)

    grid = np.linspace(*_LOG_WIDTHS, 7)
    best = grid[np.argmin([solved(point)[0] for point in grid])]
    best = minimize_scalar(lambda point: solved(point)[0], bounds=(best - 0.8, best + 0.8), options={"xatol": 0.1}).x
    length, chain, scale = solved(best)
    states = chain.states(np.ones(1)) * spread
    states[:, 0] += centre
    # Each middle is reached from both ends of its interval.
    halves = [np.triu((side * gaps[:, None, None] / 2) ** above / factorial(above)) for side in (1, -1)]
    both = np.empty((2 * len(y) - 1, _ORDER))
    both[::2], both[1::2] = states, (halves[0] @ states[:-1, :, None] + halves[1] @ states[1:, :, None])[..., 0] / 2
    ends = np.hstack([np.minimum(k := np.arange(run.stop - run.start), k[::-1]) for run in data.runs])
    doubts = sizes * (1 + 4 * np.exp(-ends / math.exp(best)))  # A smoother's slopes are worst near the ends.
    derivatives = (both[:, :3] / data.usual_span ** powers[:3]).T
    return _Curve(length, derivatives, doubts, Noise(tail=Normal(scale * spread / typical)), math.exp(best))


def _smoothed(data: Trajectories, y: np.ndarray) -> _Curve:
    """The likeliest of level, proportional and log-normal noise."""
    measured, ones = np.isfinite(y), np.ones(len(y))
    level, least = _smoothing_spline(data, y, ones), _LEAST_SIZE * math.sqrt(np.nanmean(y**2))
    if not least or level.noise.tail.scale < _CLEAN * np.nanstd(y):
        return level
    squares = uniform_filter1d(np.where(measured, y, level.derivatives[0, ::2]) ** 2, 3)
    curves = [_smoothing_spline(data, y, np.sqrt(np.abs(squares) + least**2))]
    if np.nanmin(y) > 0 or np.nanmax(y) < 0:
        curve = _smoothing_spline(data, np.log(np.abs(y)), ones)
        log, first, second = curve.derivatives
        values = np.sign(np.nanmean(y)) * np.exp(log)
        length = curve.length + float(np.nansum(np.log(np.abs(y)))) - _ORDER * len(data.runs) * np.nanmean(log)
        derivatives = values * np.array([np.ones(len(log)), first, second + first**2])
        doubts = curve.doubts * np.hypot(values[::2], least)
        curves.append(_Curve(length, derivatives, doubts, curve.noise, curve.width))
    best = min([level, *(c for c in curves if c.noise.tail.scale <= _MOST_RELATIVE)], key=lambda curve: curve.length)
    return best if best is level else best._replace(noise=replace(best.noise, spread=Proportional(least)))


def _interpolating_spline(data: Trajectories, y: np.ndarray, curve: _Curve, order: int) -> _Curve:
    """Its doubts are where a spline of lower degree disagrees."""
    derivatives, doubts = curve.derivatives.copy(), np.zeros(len(y))
    for run in data.runs:
        t, values = data.t[run], y[run]
        known = np.isfinite(values)
        if known.sum() > _DEGREE + 1:
            fine, rough = (make_interp_spline(t[known], values[known], degree) for degree in (_DEGREE, _DEGREE - 2))
            points = np.interp(np.arange(2 * len(t) - 1) / 2, np.arange(len(t)), t)
            derivatives[:, 2 * run.start : 2 * run.stop - 1] = [fine(points, k) for k in range(3)]
            doubts[run] = maximum_filter1d(np.abs(fine(t, order) - rough(t, order)), 3)
    doubts += np.median(doubts) + 1e-7 * np.abs(derivatives[order]).mean() + 1e-300
    return curve._replace(derivatives=derivatives, doubts=doubts, noise=_NO_NOISE, width=0.0)


def smooth(data: Trajectories) -> Smoothed:
    """A state that was never measured, and is no velocity, is left at zero."""
    count = len(data.states)
    values, slopes = np.zeros((2, 2 * len(data.t) - 1, count))
    doubts, noises, widths = np.ones(data.y.shape), [_NO_NOISE] * count, []
    for state in np.flatnonzero(data.counts).tolist():
        y, velocity = data.y[:, state], data.velocities.get(state)
        curve = _smoothed(data, y)
        noise = curve.noise.deviation(np.sqrt([np.nanmean(y**2)])).item()
        if noise <= _CLEAN * np.nanstd(y) or curve.width < math.exp(_LOG_WIDTHS[0] + 0.5):
            curve = _interpolating_spline(data, y, curve, 1 if velocity is None else 2)
        for order, place in enumerate([state] if velocity is None else [state, velocity]):
            values[:, place], slopes[:, place] = curve.derivatives[order : order + 2]
            doubts[:, place] = curve.doubts / np.median(curve.doubts)
        noises[state] = curve.noise
        widths.append(curve.width)
    return Smoothed(values[::2].copy(), values[1::2].copy(), slopes[::2].copy(), doubts, tuple(noises), min(widths))
