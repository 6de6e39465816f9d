"""Measured trajectories of one system, laid end to end as one chain of nodes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import sympy as sp
from scipy.interpolate import CubicSpline, PPoly

from ufosym.fitting.dataset import Dataset

_LONGEST_GAP, _MOST_PARTS = 1.6, 8  # A gap of more than 1.6 median gaps gets unmeasured nodes, up to 7 of them.
_WINDOWS = 8
# What takes a cubic over an interval to the cubics over its halves.
_HALVES = np.array([np.diag([1, 2, 4, 8]), [[1, 3, 3, 1], [0, 2, 4, 2], [0, 0, 4, 4], [0, 0, 0, 8]]]) / 8


def interpolated(t: np.ndarray, values: np.ndarray) -> PPoly:
    """A measured input as a function of time. One that mostly repeats its last value is held; any other is smooth."""
    t, values = t[np.isfinite(values)], values[np.isfinite(values)]
    if len(t) > 2 and np.mean(np.diff(values) == 0) < 0.5:
        return CubicSpline(t, values)
    return PPoly(values[None], np.append(t, t[-1] + max(abs(t[-1]), 1.0)))


def _with_gaps_filled(t: np.ndarray) -> np.ndarray:
    gaps = np.diff(t)
    parts = np.clip(np.ceil(gaps / (_LONGEST_GAP * np.median(gaps))), 1, _MOST_PARTS).astype(int)
    ranks = np.arange(parts.sum()) - np.repeat(np.cumsum(parts) - parts, parts)
    return np.union1d(np.repeat(t[:-1], parts) + ranks * np.repeat(gaps / parts, parts), t[-1:])


@dataclass(frozen=True, eq=False)
class Trajectories:
    """`y` has shape (nodes, states), with NaN for what was not measured.

    `joined` says of each node but the last whether the next one is of the same trajectory. `drive`, of shape (drivers,
    intervals, 4), holds each of the `drivers` (inputs and time) as a cubic in the interval's elapsed share.
    `velocities` takes the place of each position of a second-order system to the place of its velocity.
    """

    states: tuple[sp.Symbol, ...]
    drivers: tuple[sp.Symbol, ...]
    t: np.ndarray
    y: np.ndarray
    joined: np.ndarray
    drive: np.ndarray
    velocities: Mapping[int, int] = field(default_factory=dict)
    origins: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # An excerpt's nodes in the whole.

    @classmethod
    def of(
        cls,
        states: Sequence[sp.Symbol],
        drivers: Sequence[sp.Symbol],
        runs: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]],
        velocities: Mapping[int, int] | None = None,
    ) -> "Trajectories":
        """Each run is (rising times, states, drivers)."""
        times, values, cubics = [], [], []
        for t, y, u in runs:
            nodes = _with_gaps_filled(t)
            times.append(nodes)
            values.append(np.full((len(nodes), len(states)), np.nan))
            values[-1][np.searchsorted(nodes, t), : y.shape[1]] = y
            spans = np.append(np.diff(nodes), 0.0)
            curves = (interpolated(t, column) for column in u.T)
            taylor = [[curve(nodes, k) * spans**k / math.factorial(k) for k in (3, 2, 1, 0)] for curve in curves]
            cubics.append(np.reshape(taylor, (len(drivers), 4, len(nodes))).transpose(0, 2, 1))
        joined = np.concatenate([np.arange(len(nodes))[::-1] > 0 for nodes in times])[:-1]
        drive = np.ascontiguousarray(np.concatenate(cubics, axis=1)[:, :-1])
        return cls(tuple(states), tuple(drivers), np.hstack(times), np.vstack(values), joined, drive, velocities or {})

    @property
    def variables(self) -> tuple[sp.Symbol, ...]:
        return (*self.states, *self.drivers)

    @property
    def unknown(self) -> list[int]:
        """The states whose equations are sought."""
        return [k for k in range(len(self.states)) if k not in self.velocities]

    @property
    def hidden(self) -> list[int]:
        """The states of which nothing was measured, nor a position whose velocity they are."""
        return [k for k in range(len(self.states)) if not self.counts[self.witness(k)]]

    def witness(self, state: int) -> int:
        """The measured state in which an error of this one's equation shows first."""
        return next((position for position, velocity in self.velocities.items() if velocity == state), state)

    @cached_property
    def spans(self) -> np.ndarray:
        return np.diff(self.t) * self.joined

    @cached_property
    def usual_span(self) -> float:
        return float(np.median(self.spans[self.joined]))

    @cached_property
    def measured(self) -> np.ndarray:
        return np.isfinite(self.y)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.measured.sum(axis=0)

    @cached_property
    def tables(self) -> dict[int, Dataset]:
        """For each state that was measured, its values against the places of their nodes."""
        nodes = {state: np.flatnonzero(column) for state, column in enumerate(self.measured.T) if column.any()}
        return {state: Dataset(rows[:, None].astype(float), self.y[rows, state]) for state, rows in nodes.items()}

    @cached_property
    def runs(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([0, *(np.flatnonzero(~self.joined) + 1).tolist(), len(self.t)])]

    @cached_property
    def half_drives(self) -> np.ndarray:
        return np.ascontiguousarray(self.drive[None] @ _HALVES[:, None])

    def points(self, states: np.ndarray, share: float) -> np.ndarray:
        """The variables, shape (intervals, variables), given the states at this `share` of each interval."""
        return np.hstack([states, (self.drive @ share ** np.arange(3.0, -1.0, -1.0)).T])

    def nodes(self, states: np.ndarray) -> np.ndarray:
        """The variables at every node, shape (nodes, variables)."""
        before, after = (self.points(states[1:], share)[:, len(self.states) :] for share in (0.0, 1.0))
        return np.hstack([states, np.vstack([before, after[-1:]])])

    def excerpt(self, most: int, stride: int) -> "Trajectories":
        """About `most` nodes: every `stride`th at most, in windows if those are still too many."""
        stride = 1 if self.drivers else min(stride, -(-len(self.t) // most))
        kept = np.hstack([np.arange(run.start, run.stop, stride) for run in self.runs])
        places = np.arange(len(kept))
        if len(kept) > most:
            starts = np.linspace(0, len(kept) - most // _WINDOWS, _WINDOWS).astype(int)
            places = np.unique(starts[:, None] + np.arange(most // _WINDOWS))
        kept, run = kept[places], np.append(0, np.cumsum(~self.joined))
        joined = (np.diff(places) == 1) & (np.diff(run[kept]) == 0)
        drive = np.ascontiguousarray(self.drive[:, kept[:-1]])
        return replace(self, t=self.t[kept], y=self.y[kept], joined=joined, drive=drive, origins=kept)
