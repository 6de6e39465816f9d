"""Multiple shooting: fits a system's constants and its states at every node together, by Levenberg-Marquardt.

Each interval is integrated from its own node, so no error grows for longer than one gap, however long or chaotic the
record. The states are eliminated along the chain, which leaves a small problem in the constants.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import sympy as sp
from scipy.linalg import lapack

from ufosym.dynamics.chain import Chain
from ufosym.dynamics.kernels.flows import STAGES, integrate_intervals
from ufosym.dynamics.noise import TrajectoryNoise, likeliest
from ufosym.dynamics.trajectories import Trajectories
from ufosym.fitting.covariance import inverse_root
from ufosym.kernels.programs.evaluation import aligned_zeros, workspace
from ufosym.numerics.lowering import Program, lower

_LANES = 32  # Intervals that share their steps. With more, one hard interval would slow many easy ones.
_MOST_REJECTIONS = 4
_LEAST_DAMPING = 1e-6  # After a rejected step.
_HUGE = 1e140  # The square of anything larger may overflow.
_CONVERGED = 0.02  # In nats.
_NOISE_GAIN = 2.0  # Nats. For less, the noise is left as it is.


class Flow:
    """A system's right-hand sides, lowered over its states and drivers. `most_steps` is for one interval."""

    def __init__(self, program: Program, variables: int, most_steps: int) -> None:
        self.program, self.most_steps = replace(program, code=program.code.copy()), most_steps
        self.program.code["active"] = 1
        self._rows, states = program.parameter_rows, len(program.outputs)
        self._bundles = aligned_zeros(STAGES + 2, states, 1 + states + len(self._rows), _LANES)
        self._lanes, self._work = aligned_zeros(variables + 2, _LANES), workspace(len(program.code), _LANES)
        self.spent = 0.0  # In estimated nanoseconds.

    def __call__(
        self, values: np.ndarray, starts: np.ndarray, spans: np.ndarray, drive: np.ndarray, tolerance: np.ndarray
    ) -> np.ndarray | None:
        """For each interval and state: the last value, and its slopes by the starts and the constants."""
        code, out = self.program.code, np.empty((len(spans), *self._bundles.shape[1:3]))
        code["number"][self._rows] = values
        given = (np.ascontiguousarray(starts), spans, drive, tolerance, self.most_steps)
        steps = integrate_intervals(code, self.program.outputs, *given, self._bundles, self._lanes, self._work, out)
        self.spent += (
            1.5e5 + 15.0 * out.size + (steps if steps > 0 else self.most_steps) * 300.0 * (len(code) + out[0].size)
        )
        return out if steps >= 0 and np.isfinite(out).all() else None


def flow_of(forms: Sequence[sp.Expr], parameters: Sequence[sp.Symbol], data: Trajectories, steps: int = 400) -> Flow:
    return Flow(lower(forms, data.variables, dict.fromkeys(parameters, 1.0)), len(data.variables), steps)


def triangle_of(columns: np.ndarray) -> np.ndarray:
    """The square R of a QR."""
    count, upper = columns.shape[1], np.zeros((columns.shape[1],) * 2)
    upper[: len(columns)] = lapack.dgeqrf(columns)[0][:count]
    return np.triu(upper)


class Shot:
    """The problem, linearised about the constants' `values` and the states on a `path`."""

    def __init__(self, flow: Flow, values: np.ndarray, path: np.ndarray, noise: TrajectoryNoise, ends: np.ndarray):
        self.flow, self.values, self.path, self.noise, self.ends = flow, values, path, noise, ends
        states = path.shape[1]
        self.transitions = np.ascontiguousarray(ends[:, :, 1 : 1 + states])
        self.pushes = ends[:, :, states:].copy()
        self.pushes[:, :, 0] = ends[:, :, 0] - path[1:]
        self.misses = np.where(noise.data.measured, noise.data.y - path, 0.0)
        self.chain = self.eliminated(noise, self.pushes)
        self.squares = np.square(self.chain.rest[:, :, 0]).sum(axis=0)

    @classmethod
    def at(cls, flow: Flow, values: np.ndarray, path: np.ndarray, noise: TrajectoryNoise) -> "Shot | None":
        """None if some interval cannot be integrated, or a constant has run away."""
        ends = flow(values, path[:-1], noise.data.spans, noise.data.drive, noise.tolerance)
        if ends is None or not (np.abs(values) < _HUGE).all():
            return None
        shot = cls(flow, values, path, noise, ends)
        return shot if math.isfinite(shot.misfit) and (np.abs(shot.triangle) < _HUGE).all() else None

    def eliminated(self, noise: TrajectoryNoise, pushes: np.ndarray) -> Chain:
        return Chain(noise.weights, self.misses, noise.ties, self.transitions, pushes, noise.anchors)

    @staticmethod
    def _triangle(chain: Chain) -> np.ndarray:
        """Of the slopes, with the residual last."""
        return triangle_of(np.roll(chain.rest.reshape(-1, chain.rest.shape[2]), -1, axis=1))

    @cached_property
    def triangle(self) -> np.ndarray:
        return self._triangle(self.chain)

    def step(self, damping: float, is_free: np.ndarray) -> tuple[np.ndarray, float]:
        """The change in the constants, and the sum of squares that it should leave."""
        slopes, residual = self.triangle[:, :-1] * is_free, self.triangle[:, -1]
        lengths = np.sqrt(np.square(slopes).sum(axis=0)) + 1e-150
        left, singular, right = np.linalg.svd(slopes / lengths, full_matrices=False)
        change = -(singular / (singular**2 + damping + 1e-22) * (residual @ left)) @ right / lengths * is_free
        return change, float(np.square(residual + slopes @ change).sum())

    @cached_property
    def variances(self) -> np.ndarray:
        """For each state, the factor by which the noise's variance falls short of this system's misfit."""
        return np.maximum(self.squares / np.maximum(self.noise.data.counts, 1), self.noise.exact)

    @property
    def is_exact(self) -> np.ndarray:
        return self.variances <= self.noise.exact

    @cached_property
    def information(self) -> np.ndarray:
        """A triangle R for which R'R is the Fisher information of the constants."""
        if not len(self.values):
            return np.zeros((0, 0))
        shares = self.noise.evidence / np.maximum(self.noise.data.counts, 1) / self.variances
        return triangle_of((self.chain.rest[:, :, 1:] * np.sqrt(shares)[:, None]).reshape(-1, len(self.values)))

    @property
    def covariance(self) -> np.ndarray:
        """Of the constants. One that the data do not determine has an infinite variance."""
        if not len(self.values):
            return np.zeros((0, 0))
        data, (root, undetermined) = self.noise.data, inverse_root(self.information)
        count = data.counts.sum()
        covariance = root @ root.T * count / max(count - len(self.values) - len(data.states) * len(data.runs), 1)
        covariance[undetermined, undetermined] = np.inf
        return covariance

    @property
    def misfit(self) -> float:
        """As in the search, the noise's scale is profiled out."""
        usual = self.chain.log_deviations / np.maximum(self.noise.data.counts, 1)
        return float(self.noise.evidence @ (np.log(self.variances) / 2 + usual))

    @cached_property
    def total_length(self) -> float:
        """It compares fits of one system under different noise."""
        return self.length(self.noise) + self.noise.cost

    def length(self, noise: TrajectoryNoise) -> float:
        """Minus the log marginal likelihood under other noise, to first order in the constants and the states."""
        chain = self.eliminated(noise, self.pushes)
        triangle = self._triangle(chain)
        self.flow.spent += 1e5 + 15.0 * self.ends.size
        posterior = triangle_of(np.vstack([triangle, np.diag(np.append(1 / (np.abs(self.values) + 1e-100), 0.0))]))
        volume = np.log(np.abs(posterior.diagonal()[:-1])).sum() + chain.log_deviations.sum()
        return float(posterior[-1, -1] ** 2 / 2 + volume)


def shoot(
    flow: Flow,
    values: np.ndarray,
    path: np.ndarray,
    noise: TrajectoryNoise,
    steps: int = 15,
    bar: float = math.inf,
    bounds: np.ndarray | None = None,
    damping: float = 0.0,
) -> Shot | None:
    """The nearest minimum. A fit that shows no prospect of a sum of squares below `bar` ends early."""
    shot, rejections = Shot.at(flow, values, path, noise), 0
    low, high = (-np.inf, np.inf) if bounds is None else bounds
    is_settled, count = False, float(noise.data.counts.sum())
    for taken in range(steps if shot else 0):
        assert shot is not None
        squares, downhill = float(shot.squares.sum()), -shot.triangle[:, -1] @ shot.triangle[:, :-1]
        is_free = ~(((shot.values <= low) & (downhill < 0)) | ((shot.values >= high) & (downhill > 0)))
        change, expected = shot.step(damping, is_free)
        small = 2 * _CONVERGED * max(squares / count, 0.1 * noise.exact[noise.data.counts > 0].min())
        if is_settled and squares - expected < small:
            break
        if taken > 1 and not rejections and shot.step(0.0, is_free)[1] > bar:
            break
        moved = np.clip(shot.values + change, low, high)
        states = shot.chain.states(np.append(1.0, moved - shot.values))
        trial = Shot.at(flow, moved, shot.path + states * 0.5 ** max(rejections - 1, 0), noise)
        # While the path is far from any solution, the sum of squares is only an estimate, and may have to rise.
        allowed = squares + small if is_settled else squares * (1.2 + (rejections > 1) * 1e3)
        if trial and trial.squares.sum() <= allowed:
            is_settled = abs(trial.squares.sum() - expected) < abs(squares - expected) + 10 * small
            is_settled = is_settled and (taken > 0 or abs(trial.squares.sum() - expected) < 10 * small)
            shot, damping, rejections = trial, damping / 10 * (damping > 1e-9), 0
        elif (rejections := rejections + 1) > _MOST_REJECTIONS:
            break
        else:
            damping = max(30 * damping, _LEAST_DAMPING)
    return shot


def with_learned_noise(shot: Shot, bounds: np.ndarray | None = None, rounds: int = 4) -> Shot:
    """Alternates between the likeliest noise and the fit under it. The same shot comes back if nothing is gained."""
    for _ in range(rounds):
        starts = (shot.noise.about(shot.path, is_open) for is_open in (False, True))
        length, noise = min((likeliest(start, shot.length) for start in starts), key=lambda pair: pair[0])
        if length > shot.total_length - _NOISE_GAIN:
            break
        noise = noise.judged_by(shot.eliminated(noise, shot.pushes).rest[:, :, 0])
        refitted = shoot(shot.flow, shot.values, shot.path, noise, 25, bounds=bounds)
        if refitted is None or refitted.total_length > shot.total_length:
            break
        shot = refitted
    return shot
