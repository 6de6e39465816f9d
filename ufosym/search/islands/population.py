"""Breadth for an island's local search, by MAP-Elites: thousands of rough fits, bred many at a time in kernels.

The archive's leaders are mostly approximations. A short law more often lies one edit from a model that fits far worse.
"""

import math
from typing import Any

import numpy as np

from ufosym.kernels.molds.breeding import CELL, Elites, Survey, breed, keep_promising, place_elites
from ufosym.kernels.molds.nodes import NODE
from ufosym.kernels.molds.screening import LEAD
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.search import settings
from ufosym.search.islands.island_data import IslandData
from ufosym.search.workspace import Workspace

_NODES, _LARGEST_SIZE = 48, 55  # Of a member.
_NOISE_SHARE = 0.9  # Of the least error. Under noise, members are compared by what lies above it.


class Population:
    """`largest` is the size that a formula may have. Members may be somewhat larger, as stepping stones."""

    def __init__(self, noisy: bool, largest: int) -> None:
        cells = np.zeros(settings.CELLS, CELL)
        cells["error"] = cells["level"] = math.inf
        envelopes = np.full(settings.DEAREST_ELITE, 1e2), np.full(settings.SHORT, 1e2)  # A constant has an error of 1.
        self._elites = Elites(np.zeros((settings.CELLS, _NODES), NODE), cells, *envelopes, 0.0)
        self._noisy, self._largest = noisy, min(largest + 15, _LARGEST_SIZE)
        self._seen = np.zeros(1 << 17, np.int64)

    def __getstate__(self) -> dict[str, Any]:
        """Most nodes are idle, and stay behind when an island travels."""
        molds = self._elites.molds
        used = np.arange(_NODES) < molds["span"][:, :1]
        return vars(self) | {"_elites": (used, molds[used], self._elites[1:])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        used, nodes, rest = state["_elites"]
        molds = np.zeros(used.shape, NODE)
        molds[used] = nodes
        vars(self).update(state, _elites=Elites(molds, *rest))

    def take_in(self, space: Workspace, picks: np.ndarray) -> np.ndarray:
        """Take in fitted molds of the workspace's batch. Returns those that fit best for their cost or size."""
        picks = picks.copy()
        picks = picks[: place_elites(self._elites, space.molds, space.scores, picks)]
        if self._noisy and (noise := _NOISE_SHARE * self._elites.envelope.item(-1)) != self._elites.noise:
            self._elites = self._elites._replace(noise=noise)
            self._elites.cells["level"] = np.log(self._elites.cells["error"] - noise)
        return picks

    def set_bars(self, space: Workspace, count: int) -> None:
        """Let the fits of the batch's first molds give up once they are out of reach of the envelope."""
        envelope, noise = self._elites.envelope, self._elites.noise
        least = envelope[np.minimum(space.costs[:count].astype(np.intp), settings.DEAREST_ELITE - 1)]
        space.scores["bar"][:count] = noise + (least - noise) * settings.REACH

    def advance(self, space: Workspace, data: IslandData) -> np.ndarray:
        """One generation. Returns the places of its best children in the workspace's batch, as `take_in` does."""
        style = data.style
        end = space.admit(0, self._breed(space, data), self._seen, self._largest)
        self.set_bars(space, end)
        picks = np.arange(end)
        space.fit(picks, data.racing, style.first_steps, settings.HEAT_TOLERANCE)
        picks = picks[: keep_promising(self._elites, space.scores, picks)]
        picks = space.fit_and_snap(picks, data.racing, 12, data.rounding_rate(), end)
        return self.take_in(space, picks)

    def _breed(self, space: Workspace, data: IslandData) -> int:
        rng, library = data.rng, space.library
        bank = data.banks(space)[rng.integers(2)]
        caps = rng.uniform(*settings.PARENT_COSTS, settings.PARENTS)
        edits = (
            rng.random((settings.PARENTS, settings.MUTANTS + 1, DRAWS)),
            library.function_draws,
            library.variables[data.columns],
        )
        groups = np.resize(
            rng.permutation(bank.groups), (settings.PARENTS, min(settings.FEATURE_GROUPS, len(bank.groups)))
        )
        growth = bank.offer(data.rate), groups, np.empty(settings.GROWTHS, LEAD)
        scratch = Survey(space.work, space.basis, space.sites, space.sensitivities, space.scales, space.vectors)
        batch = space.molds[: settings.CHILDREN], space.scores
        count, spent = breed(self._elites, caps, *edits, *growth, *space.program, data.racing.array, scratch, *batch)
        space.spent += spent + 1e5
        return count
