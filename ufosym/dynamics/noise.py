"""The noise of trajectories: in each measurement, and in the states themselves between measurements."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import maximum_filter

from ufosym.dynamics.smoothing import MOST_RELATIVE, Smoothed
from ufosym.dynamics.trajectories import Trajectories

EXACT = 2e-8  # Of a state's size. Integrators and stored digits seldom do better, so closer fits tie.
_TIGHT = 0.05 * EXACT  # The least noise of either kind.
_LEAST_LEVEL = 3e-3  # Proportional noise stops shrinking at this share of a state's size.
_DISTURBANCE_COST = 8.0  # Nats, for each state that is taken to stray from its equation.
_SMOOTH_EVIDENCE = (
    16  # Without noise a misfit is systematic, and is worth this many measurements however many there are.
)
_INTEGRATION_SHARE = 0.01  # Of the noise, which the integrator's estimate of its error may reach.
_OUTLIER_MEDIANS, _OUTLIER_COST = (
    6.0,
    7.0,
)  # An outlier misses by 6 times the median, or 4 deviations, and costs 7 nats.
_FIRST_STRAY = 3e-3  # Of its usual change, by which a clean state is first taken to stray.
_UNRELATED, _FAIR_PART, _EVEN = 0.25, 0.05, 0.5  # A correlation; a share of a change; a median over a root mean square.
_CEILING = 2.0  # A smooth curve fits to within the smoother's noise, so the measurements' cannot be much larger.
_STEPS = (1.4, 0.5, 0.1)  # Of the search for the likeliest noise, in logarithms.


def sizes_of(path: np.ndarray) -> np.ndarray:
    """Each state's root mean square, or 1 if that is zero."""
    sizes = np.sqrt(np.square(path).mean(axis=0))
    return np.where(sizes > 0, sizes, 1.0)


@dataclass(frozen=True, eq=False)
class TrajectoryNoise:
    """Each of `level`, `relative` and `disturbance` has an entry for each state.

    A measurement's deviation is the hypotenuse of `level`, and of `relative` times the value on the `path`. In a usual
    gap a state also strays from its equation by `disturbance`. That stands for what a system leaves out, and lets one
    that is partly wrong follow a long or chaotic record. The `typical` deviation stays below the `ceiling`.
    An outlier has a deviation of its own, in `excess`.
    """

    data: Trajectories
    path: np.ndarray
    level: np.ndarray
    relative: np.ndarray
    disturbance: np.ndarray
    ceiling: np.ndarray | float = np.inf
    excess: np.ndarray | float = 0.0
    is_random: np.ndarray | bool = False  # For each state, whether it strays by chance, and not by a missing term.

    @classmethod
    def first(cls, data: Trajectories, smoothed: Smoothed, window: float) -> "TrajectoryNoise":
        """The smoother's noise, with disturbances that make a state forget its past in `window` times its width."""
        share = 1 / (window * max(smoothed.width, 1.0))
        noise = cls(data, smoothed.path, smoothed.level, smoothed.relative, np.zeros(len(data.states)))
        changes = sizes_of(smoothed.slopes) * data.usual_span
        disturbance = np.where(smoothed.level > 0, share * noise.typical, _FIRST_STRAY * changes)
        disturbance[data.hidden] = 0.0
        for position, velocity in data.velocities.items():
            if smoothed.level[position]:
                disturbance[velocity] = disturbance[position] / data.usual_span * share
            disturbance[position] = 0.0
        return replace(
            noise, disturbance=disturbance, ceiling=np.where(smoothed.level, _CEILING * noise.typical, np.inf)
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        return sizes_of(self.path)

    @cached_property
    def _values(self) -> np.ndarray:
        """Near a zero crossing the path's own error counts too, or one row would decide the fit."""
        return np.hypot(self.path, np.where(self.excess, 0.0, np.nan_to_num(self.data.y - self.path)))

    @cached_property
    def levels(self) -> np.ndarray:
        return np.maximum(self.level, np.maximum(_TIGHT, _LEAST_LEVEL * self.relative) * self.sizes)

    @cached_property
    def deviations(self) -> np.ndarray:
        return np.hypot(self.levels, self.relative * self._values)

    @cached_property
    def typical(self) -> np.ndarray:
        return np.exp(np.log(self.deviations).mean(axis=0))

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data.measured / np.hypot(self.deviations, self.excess)

    @cached_property
    def ties(self) -> np.ndarray:
        data = self.data
        stretch = np.sqrt(data.usual_span / np.where(data.joined, data.spans, np.inf))
        return stretch[:, None] / np.maximum(self._disturbances, _TIGHT * self.sizes)

    @cached_property
    def _disturbances(self) -> np.ndarray:
        """For each interval. They grow with the state as its measurements' noise does, but have no dips at zero."""
        if not self.disturbance.any():
            return self.disturbance
        envelope = maximum_filter(self.deviations, (4, 1))[1:]
        return self.disturbance * envelope / np.exp(np.log(envelope).mean(axis=0))

    @cached_property
    def anchors(self) -> np.ndarray:
        return 0.1 / self.sizes

    @cached_property
    def innovations(self) -> np.ndarray:
        """For each state, about how far a prediction from the last measurement misses the next."""
        disturbance = self.disturbance.copy()
        for position, velocity in self.data.velocities.items():
            disturbance[position] += self.disturbance[velocity] * self.data.usual_span
        return np.hypot(self.typical, disturbance)

    @cached_property
    def is_clean(self) -> np.ndarray:
        """For each state, whether its measurements are far better than its equation, or exact."""
        return self.typical < np.maximum(0.2 * self.innovations, EXACT * self.sizes)

    @cached_property
    def evidence(self) -> np.ndarray:
        """For each state, the count of independent measurements that its misfit is worth."""
        counts = self.data.counts
        return np.where(self.is_clean & ~np.asarray(self.is_random), np.minimum(counts, _SMOOTH_EVIDENCE), counts)

    @cached_property
    def exact(self) -> np.ndarray:
        """For each state, the mean square of the whitened innovations of an exact system."""
        return (EXACT * self.sizes / self.innovations) ** 2

    @cached_property
    def tolerance(self) -> np.ndarray:
        """For the integrator, shape (intervals, states)."""
        allowed = np.hypot(self.deviations[1:], self._disturbances)
        is_hidden = self.data.counts == 0
        allowed[:, is_hidden] = (self.innovations / self.sizes)[~is_hidden].min() * self.sizes[is_hidden]
        return np.maximum(_INTEGRATION_SHARE * allowed, 0.2 * EXACT * self.sizes)

    @property
    def cost(self) -> float:
        return _DISTURBANCE_COST * np.count_nonzero(self.disturbance) + _OUTLIER_COST * np.count_nonzero(self.excess)

    def about(self, path: np.ndarray) -> list["TrajectoryNoise"]:
        """The same noise about a new path, and also with lone measurements that lie far from it taken for outliers."""
        plain = replace(self, path=path, excess=0.0)
        misses = np.abs(self.data.y - path)
        ratios = np.where(self.data.measured.any(axis=0), misses / plain.deviations, 0.0)
        is_far = ratios > _OUTLIER_MEDIANS * np.maximum(np.nanmedian(ratios, axis=0), EXACT * self.sizes / self.typical)
        # A run of large misses is a fault of the equations, unless one of them towers over its neighbours.
        beside = maximum_filter(np.nan_to_num(ratios), footprint=[[1], [0], [1]], mode="constant")
        is_far &= ratios > 2.5 * beside
        return [plain, *[replace(plain, excess=np.where(is_far, misses, 0.0))] * bool(is_far.any())]

    def judged_by(self, innovations: np.ndarray) -> "TrajectoryNoise":
        """Straying counts as random where it is a fair part of each change, and unrelated to the one before."""
        correlation = (innovations[1:] * innovations[:-1]).sum(axis=0) / (np.square(innovations).sum(axis=0) + 1e-300)
        changes = sizes_of(np.diff(self.path, axis=0)[self.data.joined])
        is_even = np.median(np.abs(innovations), axis=0) > _EVEN * sizes_of(innovations)
        is_random = is_even & (np.abs(correlation) < _UNRELATED) & (self.innovations > _FAIR_PART * changes)
        return replace(self, is_random=is_random)

    def changed(self, state: int, **values: float) -> "TrajectoryNoise":
        parts = {name: getattr(self, name).copy() for name in values}
        for name, value in values.items():
            parts[name][state] = min(value, MOST_RELATIVE) if name == "relative" else value
        noise = replace(self, **parts)
        vars(noise).update(sizes=self.sizes, _values=self._values)
        return noise


class _Compass:
    """A compass search for the likeliest noise, in which each part may also be absent."""

    def __init__(self, noise: TrajectoryNoise, length: Callable[[TrajectoryNoise], float]) -> None:
        self.best, self.length, self.least = noise, length, length(noise) + noise.cost

    def gains(self, state: int, margin: float = 0.05, **values: float) -> bool:
        noise = self.best.changed(state, **values)
        if noise.typical[state] > max(
            np.broadcast_to(noise.ceiling, noise.level.shape)[state], self.best.typical[state]
        ):
            return False
        if is_better := (total := self.length(noise) + noise.cost) < self.least - margin:
            self.best, self.least = noise, total
        return is_better

    def tries_one_kind(self, state: int) -> None:
        """Level and proportional noise stand in for each other, which makes a ridge that single moves cannot follow."""
        typical, unit = self.best.typical[state], self.best.changed(state, level=0.0, relative=0.1).typical[state] * 10
        self.gains(state, level=typical, relative=0.0)
        self.gains(state, level=0.0, relative=typical / unit)

    def revives(self, name: str, state: int) -> bool:
        noise, seen = self.best, self.best.data.witness(state)
        unit = noise.innovations[seen] / noise.sizes[seen] * (1.0 if name == "relative" else noise.sizes[state])
        return any(self.gains(state, **{name: share * unit}) for share in (0.5, 0.05))

    def moves(self, name: str, state: int, step: float) -> None:
        for move in (-step, step):
            before = self.best
            while self.gains(state, **{name: getattr(self.best, name)[state] * np.exp(move)}):
                move *= 1.5
            if self.best is not before:
                break
        self.gains(state, -0.05, **{name: 0.0})


def likeliest(noise: TrajectoryNoise, length: Callable[[TrajectoryNoise], float]) -> tuple[float, TrajectoryNoise]:
    """The least `length` plus cost near this noise, and the noise that has it."""
    compass, measured = _Compass(noise, length), np.flatnonzero(noise.data.counts).tolist()
    parts = [("disturbance", state) for state in noise.data.unknown if state not in noise.data.hidden]
    parts += [(name, state) for state in measured for name in ("relative", "level")]
    for step in _STEPS:
        for state in measured if step == _STEPS[1] else ():
            compass.tries_one_kind(state)
        for name, state in parts:
            if getattr(compass.best, name)[state] or (step > _STEPS[-1] and compass.revives(name, state)):
                compass.moves(name, state, step)
    return compass.least, compass.best
