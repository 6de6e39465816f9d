"""Classic UFO's search for one output: rounds of building, each followed by the tuning of its leaders."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.fitting.budget import Budget
from ufosym.methods.base import Rows
from ufosym.methods.building import Builder
from ufosym.methods.optimisers import Optimiser
from ufosym.methods.tuning import Tuned, Tuner, finish
from ufosym.mold.pool import Pool

CANDIDATES = 400_000  # For each unit of effort.
_ROUND = 30_000  # Candidates after which an optimiser starts again, at effort 1.
_LEADERS, _FINALISTS = 32, 10
_BUILDING_ROWS, _TUNING_ROWS = 256, 3000


class _RoundOver(Exception):
    pass


class Stages:
    """Holds the best tuned model of each structure that building has led to."""

    def __init__(self, pool: Pool, n_blocks: int, tuning: str, rows: Rows, rng: np.random.Generator) -> None:
        self.pool, self.tuning, self.rows, self.rng = pool, tuning, rows.sample(_TUNING_ROWS, rng), rng
        self.builder = Builder(pool, n_blocks, self.rows.sample(_BUILDING_ROWS, rng))
        self.tuned: dict[bytes, Tuned] = {}
        self._leaders: dict[bytes, tuple[float, np.ndarray, np.ndarray]] = {}
        self._bar = math.inf

    def _note(self, genes: np.ndarray, costs: np.ndarray, weights: np.ndarray) -> None:
        """Keep the best member of each of the best few structures."""
        exact = np.count_nonzero(costs < math.log(self.builder.floor) + 3)  # These are all worth listing.
        for k in np.argsort(costs)[: 6 + exact]:
            if costs[k] < self._bar:
                key = self.builder.structure(genes[k])
                if key not in self._leaders or costs[k] < self._leaders[key][0]:
                    self._leaders[key] = (costs[k], genes[k].copy(), weights[k].copy())
        if len(self._leaders) > _LEADERS:
            self._leaders = dict(sorted(self._leaders.items(), key=lambda item: item[1][0])[:_LEADERS])
            self._bar = max(cost for cost, _, _ in self._leaders.values())

    def _build(self, optimiser: Optimiser, run: Budget, length: float) -> None:
        end = run.spent + length

        def objective(population: np.ndarray) -> Any:
            genes = self.builder.decode(population)
            costs, weights = self.builder.score(genes)
            self._note(genes, costs, weights)
            run.spend(len(genes))
            if run.spent >= end:
                raise _RoundOver
            return costs if np.ndim(population) == 2 else float(costs[0])

        with suppress(_RoundOver):
            optimiser(objective, self.builder.genome.space, self.rng)
        if run.spent == end - length:
            raise SettingError("The optimiser returned without calling its objective.")

    def _tune_leaders(self, most: int) -> None:
        for key, (_, genes, weights) in sorted(self._leaders.items(), key=lambda item: item[1][0])[:most]:
            tuned = Tuner(self.builder.model(genes, weights), self.pool, self.tuning, self.builder.rows).tune().result
            if tuned.length < (self.tuned[key].length if key in self.tuned else math.inf):
                self.tuned[key] = tuned
        self._leaders, self._bar = {}, math.inf

    def best(self) -> sp.Expr:
        if self.tuned:
            return min(self.tuned.values(), key=lambda tuned: tuned.length).model.expr
        leader = min(self._leaders.values(), key=lambda entry: entry[0], default=None)
        return sp.nan if leader is None else self.builder.model(*leader[1:]).expr

    def search(self, optimiser: Optimiser, run: Budget, share: float) -> list[Tuned]:
        """The finalists, tuned on all the rows and rounded, shortest description first."""
        run.best, floor = self.best, self.builder.rows.floor
        with run.stage(share):
            while not any(tuned.squared_error <= floor for tuned in self.tuned.values()):
                self._build(optimiser, run, _ROUND * max(run.effort / CANDIDATES, 1.0) ** 0.5)
                self._tune_leaders(_LEADERS)
        self._tune_leaders(_FINALISTS)
        ordered = sorted(self.tuned.values(), key=lambda tuned: tuned.length)
        exact = sum(tuned.squared_error <= floor for tuned in ordered)
        finalists: list[Tuned] = []
        for tuned in ordered[: max(exact, _FINALISTS)]:
            if not finalists or not run.is_late:
                finalists.append(finish(tuned.model, self.pool, self.tuning, self.rows, simplify=len(finalists) < 3))
        return sorted((tuned for tuned in finalists if tuned.length < math.inf), key=lambda tuned: tuned.length)
