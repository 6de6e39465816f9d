"""The noise of trajectories: a `Noise` for each state's measurements, and the states' straying between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from scipy.ndimage import maximum_filter

from ufosym.dynamics.smoothing import Smoothed
from ufosym.dynamics.trajectories import Trajectories
from ufosym.fitting.likelihoods import Noise
from ufosym.fitting.likelihoods.spreads import Proportional
from ufosym.fitting.likelihoods.tails import Normal
from ufosym.fitting.likelihoods.unknown import unordered_noise

EXACT = 2e-8  # Of a state's size. Integrators and stored digits seldom do better, so closer fits tie.
_TIGHT = 0.05 * EXACT  # The least noise of either kind.
_LEAST_FLOOR = 3e-3  # Proportional noise stops shrinking at this share of a state's size.
_DISTURBANCE_COST = 8.0  # Nats, for each state that is taken to stray from its equation.
_SMOOTH_EVIDENCE = 16  # Without noise a misfit is systematic, and is worth only this many measurements.
_INTEGRATION_SHARE = 0.01  # Of the noise, which the integrator's estimate of its error may reach.
_FIRST_STRAY = 3e-3  # Of its usual change, by which a clean state is first taken to stray.
_UNRELATED, _FAIR_PART, _EVEN = 0.25, 0.05, 0.5  # A correlation; a share of a change; a median over a root mean square.
_CEILING = 2.0  # A smooth curve fits to within the smoother's noise, so the measurements' cannot be much larger.
_TRADES = ((0.2, 0.7), (1.0, 0.0))  # Shares of the innovations for the measurements and for the disturbances.
_STEPS = (1.4, 0.5, 0.1)  # Of the search for the likeliest noise, in logarithms.


def sizes_of(path: np.ndarray) -> np.ndarray:
    """Each state's root mean square, or 1 if that is zero."""
    sizes = np.sqrt(np.square(path).mean(axis=0))
    return np.where(sizes > 0, sizes, 1.0)


@dataclass(frozen=True, eq=False)
class TrajectoryNoise:
    """`kinds`, `scale` and `disturbance` have an entry for each state.

    A kind gives the spread and the tail of the measurements about the `path`. The path follows them in part, so their
    `scale` is set apart from it. In a usual gap a state also strays from its equation by `disturbance`. That stands for
    what a system leaves out, and lets one that is partly wrong follow a long or chaotic record.
    """

    data: Trajectories
    path: np.ndarray
    kinds: tuple[Noise, ...]
    scale: np.ndarray
    disturbance: np.ndarray
    ceiling: np.ndarray | float = np.inf  # Of the `typical` deviation.
    is_random: np.ndarray | bool = False  # For each state, whether it strays by chance, and not by a missing term.

    @classmethod
    def first(cls, data: Trajectories, smoothed: Smoothed, window: float) -> "TrajectoryNoise":
        """The smoother's noise, with disturbances that make a state forget its past in `window` times its width."""
        share, scale = 1 / (window * max(smoothed.width, 1.0)), np.array([kind.tail.scale for kind in smoothed.noises])
        noise, is_noisy = cls(data, smoothed.path, smoothed.noises, scale, 0 * scale), smoothed.is_noisy
        changes = sizes_of(smoothed.slopes) * data.usual_span
        disturbance = np.where(is_noisy, share * noise.typical, _FIRST_STRAY * changes)
        disturbance[data.hidden] = 0.0
        for position, velocity in data.velocities.items():
            if is_noisy[position]:
                disturbance[velocity] = disturbance[position] / data.usual_span * share
            disturbance[position] = 0.0
        return replace(noise, disturbance=disturbance, ceiling=np.where(is_noisy, _CEILING * noise.typical, np.inf))

    def about(self, path: np.ndarray, is_open: bool = False) -> "TrajectoryNoise":
        """The noise about another path. If its kinds are open, they become those that the loss "auto" would choose."""
        kinds = list(self.kinds)
        for state, table in self.data.tables.items():
            f, size = path[self.data.measured[:, state], state], self.sizes[state]
            f = np.where(np.abs(f - table.y) < EXACT * size, table.y + EXACT * size, f)  # No smaller miss stands out.
            kind = unordered_noise(table, f, len(self.data.runs)) if is_open else kinds[state]
            if kind.spread.depends_on_f:  # The chain takes residuals as they are, and not their logarithms.
                spread = kind.spread if isinstance(kind.spread, Proportional) else Proportional()
                kind = replace(kind, spread=replace(spread, floor=max(spread.floor, _LEAST_FLOOR * size)))
            kinds[state] = kind.fitted(table, f)
        noise = replace(self, path=path, kinds=tuple(kinds))
        if not is_open:
            return noise
        noise = replace(noise, scale=np.array([kind.tail.scale for kind in kinds]))
        return replace(noise, scale=noise.scale * np.minimum(self.typical / noise.typical, 1.0))

    def changed(self, state: int, **values: float) -> "TrajectoryNoise":
        """With another scale or disturbance."""
        is_own = np.arange(len(self.scale)) == state
        parts: dict[str, Any] = {name: np.where(is_own, value, getattr(self, name)) for name, value in values.items()}
        noise = replace(self, **parts)
        vars(noise).update(sizes=self.sizes, _tails=self._tails, spreads=self.spreads)
        return noise

    @cached_property
    def sizes(self) -> np.ndarray:
        return sizes_of(self.path)

    @cached_property
    def _tails(self) -> tuple[np.ndarray, float]:
        """The deviation that a step of IRLS adds to each measurement, and the nats that the step leaves out."""
        excess, cost = np.zeros(self.path.shape), 0.0
        for state, table in self.data.tables.items():
            if (kind := self.kinds[state]).is_robust:
                f = self.path[rows := self.data.measured[:, state], state]
                u = kind.residuals(table, f) / kind.tail.scale
                trust = np.minimum(kind.tail.weights(u), 1.0)
                excess[rows, state] = kind.deviation(f) * np.sqrt(1 / trust - 1)
                cost += float(np.sum(kind.tail.losses(u) - Normal().losses(u * np.sqrt(trust)) + np.log(trust) / 2))
        return excess, cost

    @cached_property
    def spreads(self) -> np.ndarray:
        """Near a zero crossing the path's own error counts too, or one row would decide the fit."""
        misses = np.maximum(np.nan_to_num(np.abs(self.data.y - self.path)) - 2 * self._tails[0], 0.0)
        return np.column_stack([kind.spread.size(f) for kind, f in zip(self.kinds, np.hypot(self.path, misses).T)])

    @cached_property
    def deviations(self) -> np.ndarray:
        return np.maximum(self.scale * self.spreads, _TIGHT * self.sizes)

    @cached_property
    def typical(self) -> np.ndarray:
        return np.exp(np.log(self.deviations).mean(axis=0))

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data.measured / np.hypot(self.deviations, self._tails[0])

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
        return _DISTURBANCE_COST * np.count_nonzero(self.disturbance) + self._tails[1]

    def judged_by(self, innovations: np.ndarray) -> "TrajectoryNoise":
        """Straying counts as random where it is a fair part of each change, and unrelated to the one before."""
        correlation = (innovations[1:] * innovations[:-1]).sum(axis=0) / (np.square(innovations).sum(axis=0) + 1e-300)
        changes = sizes_of(np.diff(self.path, axis=0)[self.data.joined])
        is_even = np.median(np.abs(innovations), axis=0) > _EVEN * sizes_of(innovations)
        is_random = is_even & (np.abs(correlation) < _UNRELATED) & (self.innovations > _FAIR_PART * changes)
        return replace(self, is_random=is_random)

    def describe(self, state: int, is_exact: bool) -> str:
        """The noise of a measured state, in words."""
        kind, table, rows = self.kinds[state], self.data.tables[state], self.data.measured[:, state]
        words = replace(kind, tail=replace(kind.tail, scale=self.scale[state])).describe(table)
        if stray := self.disturbance[self.data.velocities.get(state, state)]:
            words += f"; between measurements the state strays from its equation by {stray:.3g}"
        outliers = self.data.t[rows][kind.outliers(table, self.path[rows, state])] if kind.is_robust else []
        times = ", ".join(f"{time:g}" for time in outliers[:5]) + ", ..." * (len(outliers) > 5)
        return ("none: the equation is exact" if is_exact else words) + f"; outliers at t = {times}" * bool(times)


def likeliest(noise: TrajectoryNoise, length: Callable[[TrajectoryNoise], float]) -> tuple[float, TrajectoryNoise]:
    """The least `length` plus cost near this noise, and the noise that has it.

    It is a compass search over the disturbances and the scales, in which each may also be zero.
    """
    data, least = noise.data, length(noise) + noise.cost

    def gains(state: int, margin: float = 0.05, **values: float) -> bool:
        nonlocal noise, least
        other = noise.changed(state, **values)
        is_allowed = (other.typical <= np.maximum(noise.ceiling, noise.typical)).all()
        if is_better := is_allowed and (total := length(other) + other.cost) < least - margin:
            noise, least = other, total
        return bool(is_better)

    def whole(name: str, state: int) -> float:
        """The value at which this part alone would explain the state's innovations."""
        size = (noise.innovations / noise.sizes)[data.witness(state)] * noise.sizes[state]
        return size / np.median(noise.spreads[:, state]) if name == "scale" else size

    straying = [state for state in data.unknown if state not in data.hidden]
    for state in (state for state in straying if state in data.tables):
        # The two stand in for each other, which makes a ridge that single moves cannot follow.
        for scale, stray in _TRADES:
            gains(state, scale=scale * whole("scale", state), disturbance=stray * whole("disturbance", state))
    parts = [*(("disturbance", state) for state in straying), *(("scale", state) for state in data.tables)]
    for step, (name, state) in product(_STEPS, parts):
        revivals = () if step == _STEPS[-1] else (0.5, 0.05)
        if getattr(noise, name)[state] or any(gains(state, **{name: k * whole(name, state)}) for k in revivals):
            before = noise
            for move in (-step, step):
                while gains(state, **{name: getattr(noise, name)[state] * np.exp(move)}):
                    move *= 1.5
                if noise is not before:
                    break
            gains(state, -0.05, **{name: 0.0})
    return least, noise
