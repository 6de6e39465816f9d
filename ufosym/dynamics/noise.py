"""The noise of trajectories: in each measurement, and in the states themselves between measurements."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ufosym.dynamics.smoothing import Smoothed
from ufosym.dynamics.trajectories import Trajectories

EXACT = 2e-8  # Of a state's size. Integrators and stored digits seldom do better, so closer fits tie.
_TIGHT = 0.05 * EXACT  # The least noise of either kind.
_LEAST_LEVEL = 3e-3  # Proportional noise stops shrinking at this share of a state's size.
_MOST_RELATIVE = 0.5
_DISTURBANCE_COST = 4.0  # Nats, for each state that is taken to stray from its equation.
_SMOOTH_EVIDENCE = 0.2  # Without measurement noise, misfits are smooth, and each is worth this share of a measurement.
_INTEGRATION_SHARE = 0.01  # Of the noise, which the integrator's estimate of its error may reach.
_FIRST_STEP, _LAST_STEP = 1.4, 0.1  # Of the search for the likeliest noise, in logarithms.


def sizes_of(path: np.ndarray) -> np.ndarray:
    """Each state's root mean square, or 1 if that is zero."""
    sizes = np.sqrt(np.square(path).mean(axis=0))
    return np.where(sizes > 0, sizes, 1.0)


@dataclass(frozen=True, eq=False)
class TrajectoryNoise:
    """Each of `level`, `relative` and `disturbance` has an entry for each state.

    A measurement's deviation is the hypotenuse of `level`, and of `relative` times the value on the `path`. In a usual
    gap a state also strays from its equation by `disturbance`. That stands for what a system leaves out, and lets one
    that is partly wrong follow a long or chaotic record. `trust` is below 1 for outliers.
    """

    data: Trajectories
    path: np.ndarray
    level: np.ndarray
    relative: np.ndarray
    disturbance: np.ndarray
    trust: np.ndarray | float = 1.0

    @classmethod
    def first(cls, data: Trajectories, smoothed: Smoothed, share: float) -> "TrajectoryNoise":
        """With disturbances of this `share` of the smoother's noise, or of a clean state's usual change."""
        noise = cls(data, smoothed.path, smoothed.level, smoothed.relative, np.zeros(len(data.states)))
        changes = sizes_of(smoothed.slopes) * data.usual_span
        disturbance = np.where(smoothed.level > 0, noise.typical, 0.01 * changes) * share
        for position, velocity in data.velocities.items():
            if smoothed.level[position]:
                disturbance[velocity] = disturbance[position] / data.usual_span * share
            disturbance[position] = 0.0
        return replace(noise, disturbance=disturbance)

    @cached_property
    def sizes(self) -> np.ndarray:
        return sizes_of(self.path)

    @cached_property
    def _values(self) -> np.ndarray:
        """Near a zero crossing the path's own error counts too, or one row would decide the fit."""
        return np.hypot(self.path, np.nan_to_num(self.data.y - self.path))

    @cached_property
    def deviations(self) -> np.ndarray:
        least = np.maximum(_TIGHT, _LEAST_LEVEL * self.relative) * self.sizes
        return np.hypot(np.maximum(self.level, least), self.relative * self._values)

    @cached_property
    def typical(self) -> np.ndarray:
        return np.exp(np.log(self.deviations).mean(axis=0))

    @cached_property
    def weights(self) -> np.ndarray:
        return self.data.measured * self.trust / self.deviations

    @cached_property
    def ties(self) -> np.ndarray:
        data = self.data
        stretch = np.sqrt(data.usual_span / np.where(data.joined, data.spans, np.inf))
        return stretch[:, None] / np.maximum(self.disturbance, _TIGHT * self.sizes)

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
        return np.where(self.is_clean, np.maximum(_SMOOTH_EVIDENCE * counts, np.minimum(counts, 20)), counts)

    @cached_property
    def exact(self) -> np.ndarray:
        """For each state, the mean square of the whitened innovations of an exact system."""
        return (EXACT * self.sizes / self.innovations) ** 2

    @cached_property
    def tolerance(self) -> np.ndarray:
        """For the integrator, shape (intervals, states)."""
        allowed = np.hypot(self.deviations[1:], self.disturbance)
        is_hidden = self.data.counts == 0
        allowed[:, is_hidden] = (self.innovations / self.sizes)[~is_hidden].min() * self.sizes[is_hidden]
        return np.maximum(_INTEGRATION_SHARE * allowed, 0.2 * EXACT * self.sizes)

    @property
    def cost(self) -> float:
        return _DISTURBANCE_COST * np.count_nonzero(self.disturbance)

    def _with(self, name: str, state: int, value: float) -> "TrajectoryNoise":
        values = getattr(self, name).copy()
        values[state] = min(value, _MOST_RELATIVE) if name == "relative" else value
        changed = replace(self, **{name: values})
        vars(changed).update(sizes=self.sizes, _values=self._values)
        return changed

    def likeliest(self, length: Callable[["TrajectoryNoise"], float]) -> "TrajectoryNoise":
        """The noise nearby with the least `length`, by a compass search in which each part may also be absent."""
        best, least = self, length(self) + self.cost

        def gains(noise: TrajectoryNoise) -> bool:
            nonlocal best, least
            if is_better := (total := length(noise) + noise.cost) < least - 0.05:
                best, least = noise, total
            return is_better

        parts = [("disturbance", state) for state in self.data.unknown]
        parts += [(name, state) for state in np.flatnonzero(self.data.counts) for name in ("relative", "level")]
        for step in (_FIRST_STEP, 0.5, _LAST_STEP):
            for name, state in parts:
                if not getattr(best, name)[state]:
                    if step == _LAST_STEP:
                        continue
                    seen = best.data.witness(state)
                    unit = {"level": 1.0, "relative": 1 / self.sizes[state]}.get(
                        name, self.sizes[state] / self.sizes[seen]
                    )
                    if not any(
                        gains(best._with(name, state, share * unit * best.innovations[seen])) for share in (0.5, 0.05)
                    ):
                        continue
                for move in (-step, step):
                    before = best
                    while gains(best._with(name, state, getattr(best, name)[state] * np.exp(move))):
                        move *= 1.5
                    if best is not before:
                        break
                least += 0.1  # A part that gains nothing goes.
                least -= 0.0 if gains(best._with(name, state, 0.0)) else 0.1
        return best
