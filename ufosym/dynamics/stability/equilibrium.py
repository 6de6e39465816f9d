"""Equilibria by Newton's method from many starts, and their stability from the Jacobian's eigenvalues."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import sympy as sp
from scipy.stats import qmc

from ufosym.core.errors import SettingError
from ufosym.core.routine import Routine
from ufosym.dynamics.stability.systems import System, read_system
from ufosym.numerics.evaluation import run, run_with_jacobian
from ufosym.numerics.lowering import lower
from ufosym.numerics.ranges import Ranges

_NEWTON_STEPS = 100
_SAME_POINT = 1e-6  # Of each range.
_CORNER_STATES = 10  # Up to this many, every corner of the box is a start: a Hopfield net's memories lie there.


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A resting `point`, in the order of the states, and what linearising there shows.

    `stability` is "stable" (asymptotically), "unstable", or "undecided" where eigenvalues cannot tell: one lies on
    the border, or the law has a kink or a jump at the point.
    """

    point: np.ndarray
    stability: str
    eigenvalues: np.ndarray
    jacobian: np.ndarray


class _Field:
    """A system on the kernels. Its motion is the rate of change, or what one step adds to the state."""

    def __init__(self, system: System, box: np.ndarray) -> None:
        self.discrete, self.box, self.width = system.discrete, box, box[1] - box[0]
        self.law = law = system.law
        self._program = lower(law, law.inputs)
        # The kernels differentiate by parameters, so each state becomes a point plus a parameter that is zero.
        points, nudges = ([sp.Dummy() for _ in law.inputs] for _ in range(2))
        assignments = (*((x, point + nudge) for x, point, nudge in zip(law.inputs, points, nudges)), *law.assignments)
        zeros = dict.fromkeys(nudges, 0.0)
        self._rows = [lower(Routine(tuple(points), assignments, (output,)), points, zeros) for output in law.outputs]

    def motion(self, points: np.ndarray) -> np.ndarray:
        return run(self._program, points) - self.discrete * points

    def jacobian(self, points: np.ndarray) -> np.ndarray:
        return np.stack([run_with_jacobian(program, points)[1] for program in self._rows], axis=1)

    def linearised_motion(self, points: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.jacobian(points), posinf=0, neginf=0) - self.discrete * np.eye(points.shape[1])

    def newton(self, points: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Every point moved towards a root, its steps shortened until the motion falls."""
        points, moving = points.copy(), np.arange(len(points))
        for _ in range(_NEWTON_STEPS):
            here = points[moving]
            motion = np.nan_to_num(self.motion(here) / units)
            inverse = np.linalg.pinv(self.linearised_motion(here) * self.width / units[:, None])
            step = -np.einsum("pij,pj->pi", inverse, motion) * self.width
            trials = np.stack([here, *((here + 0.25**k * step).clip(*self.box) for k in range(4))])
            sizes = np.linalg.norm(self.motion(np.concatenate(trials)) / units, axis=1).reshape(len(trials), -1)
            best = np.nan_to_num(sizes, nan=np.inf).argmin(axis=0)
            points[moving] = trials[best, np.arange(len(here))]
            moving = moving[(abs(points[moving] - here) > 1e-15 * self.width).any(axis=1)]
            if not moving.size:
                break
        return points

    def rests(self, points: np.ndarray) -> np.ndarray:
        """Whether the motion is no more than a tiny shift of the point explains. Being small is not enough."""
        shift = 1e-12 * self.width + 1e-14 * abs(points)
        slack = np.einsum("pij,pj->pi", abs(self.linearised_motion(points)), shift)
        return (abs(self.motion(points)) <= slack + self.discrete * 1e-15 * abs(points)).all(axis=1)

    def underflows(self, point: np.ndarray) -> bool:
        """Whether a rate only seems to be zero, as exp(-x**2) does far out. sympy's Floats have no least exponent."""
        flat = ~self.jacobian(point[None])[0].any(axis=1)
        if self.discrete or not flat.any():
            return False
        known = dict(zip(self.law.inputs, map(sp.Float, point)))
        for symbol, value in self.law.assignments:
            known[symbol] = value.xreplace(known)
        return any(0 < abs(self.law.outputs[k].xreplace(known)) < 1e-300 for k in np.flatnonzero(flat))


def _starts(field: _Field, count: int) -> np.ndarray:
    low, high = field.box
    spread = qmc.Halton(len(low), seed=0).random(count) * field.width + low
    corners = list(product(*field.box.T)) if len(low) <= _CORNER_STATES else np.empty((0, len(low)))
    starts = np.vstack([np.clip(0.0, low, high), (low + high) / 2, corners, spread])
    if not field.discrete:
        return starts
    settled = starts  # Iterating finds the stable points of laws whose slopes say nothing, such as thresholds.
    for _ in range(50):
        settled = (settled + np.nan_to_num(field.motion(settled))).clip(low, high)
    return np.unique(np.vstack([starts, settled]), axis=0)


def _distinct(field: _Field, points: np.ndarray) -> list[np.ndarray]:
    points = points[np.argsort(abs(field.motion(points)).sum(axis=1))]
    found = []
    while len(points):
        found.append(points[0] + 0.0)
        points = points[(abs(points - points[0]) > _SAME_POINT * field.width).any(axis=1)]
    return sorted(found, key=lambda point: tuple(np.round(point / field.width, 9)))


def _classified(field: _Field, point: np.ndarray) -> Equilibrium:
    shifts = np.diag(_SAME_POINT * field.width)
    nearby = np.vstack([point, point + shifts, point - shifts])
    jacobians = field.jacobian(nearby)
    if not np.isfinite(jacobians[0]).all():
        return Equilibrium(point, "undecided", np.full(len(point), np.nan), jacobians[0])
    eigenvalues = np.linalg.eigvals(jacobians[0])
    # The linearisation speaks only if it describes the motion on every side, and its verdict holds there too.
    slopes, motion = field.linearised_motion(nearby), field.motion(nearby)
    error = abs(motion - motion[0] - (nearby - point) @ slopes[0].T)
    smooth = not (error > 0.01 * abs(slopes[0]) @ shifts.diagonal() + 1e-10 * abs(slopes[0] * field.width).max()).any()
    spectra = np.linalg.eigvals(jacobians[np.isfinite(jacobians).all(axis=(1, 2))])
    growth = abs(spectra).max(axis=1) - 1 if field.discrete else spectra.real.max(axis=1)
    margin = 1e-10 * abs(spectra).max() + np.ptp(growth)
    stability = "undecided" if not smooth or abs(growth[0]) <= margin else "stable" if growth[0] < 0 else "unstable"
    return Equilibrium(point, stability, eigenvalues, jacobians[0])


def equilibria(
    system: Any,
    ranges: Ranges | tuple[float, float],
    *,
    inputs: Mapping[Any, float] | None = None,
    discrete: bool | None = None,
    starts: int = 256,
) -> list[Equilibrium]:
    """The equilibria found in a box, in the order of their coordinates. The search may miss some.

    `system` is a fitted `ODERegressor`, a `Recurrence`, or a dict from each state to its rate of change (its next
    value, if `discrete`).
    `ranges` gives (low, high) for each state, or one pair for all. `inputs` holds the other symbols at numbers.

    >>> [(rest.point.item(), rest.stability) for rest in equilibria({"x": "x - x^3"}, (-2, 2))]
    [(-1.0, 'stable'), (0.0, 'unstable'), (1.0, 'stable')]
    """
    if not isinstance(starts, Integral) or starts < 1:
        raise SettingError(f"starts must be a whole number of at least 1, not {starts!r}.")
    read = read_system(system, inputs, discrete)
    field = _Field(read, read.box(ranges))
    with np.errstate(all="ignore"):
        points = _starts(field, starts)
        typical = np.median(np.nan_to_num(abs(field.motion(points)), posinf=0), axis=0)
        points = field.newton(points, field.width if read.discrete else np.where(typical > 0, typical, 1.0))
        found = _distinct(field, points[field.rests(points)])
        return [_classified(field, point) for point in found if not field.underflows(point)]
