"""What an island knows, and the race by successive halving that new molds run to join it."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from ufosym.fitting.front import Front
from ufosym.kernels.molds.nodes import TERM
from ufosym.kernels.molds.racing import pick_leaders
from ufosym.mold.library import Library
from ufosym.mold.tree import Node
from ufosym.search import settings
from ufosym.search.islands.archive import Archive
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.population import Population
from ufosym.search.objective import risks
from ufosym.search.objective.objective import Objective
from ufosym.search.workspace import Candidate, Workspace, workspace_for

_MOST_RIVALS, _MOST_TESTED = 12, 2


class Race:
    """A proposer takes parents from the `archive` or the `population`, and hands its molds to `run` or `run_heats`.

    `turns` counts how often each part of a mold has been tried as an argument. Only an island that `is_bound`
    by the user's test breeds under it. The others search freely, and report no more than what passes.
    """

    def __init__(self, objective: Objective, library: Library, data: IslandData, is_bound: bool = True) -> None:
        self.objective, self.library, self.data, self.is_bound = objective, library, data, is_bound
        self.archive = Archive(data.style, data.rate)
        self.turns: Counter[Node] = Counter()
        self.notes: dict[str, Any] = {}  # What a proposer keeps between its turns, under its own name.
        self.proposer = ""
        self.is_late: Callable[[], bool] = bool  # During a turn, whether the search must end.
        self._seen = np.zeros(1 << 16, np.int64)
        self._leaders: Front[Candidate] = Front()
        self._short: Front[Candidate] = Front()  # By size.
        self._rivals: list[Candidate] = []
        self._reported: set[Candidate] = set()

    @cached_property
    def population(self) -> Population | None:
        """A sum that grows term by term needs no breadth."""
        style = self.data.style
        return Population(style.noisy, self.objective.max_size) if "breed" in style.strategy else None

    @property
    def space(self) -> Workspace:
        """This thread's, set to the island's library."""
        return workspace_for(self.library, self.data.racing.rows)

    @property
    def is_exact(self) -> bool:
        return bool(self.archive.envelope[-1] <= math.log(self.data.table.exact))

    def run(self, molds: Iterable[np.ndarray], loosen: bool = False) -> None:
        """Race molds whose numbers start near their best. With `loosen`, most start with every coefficient free."""
        molds = list(takewhile(lambda _: not (self.archive.members and self.is_late()), molds))
        for mold in molds if loosen and not self.data.style.greedy else ():
            if self.data.rng.random() < settings.LOOSE_SHARE:
                mold["free"] |= mold["kind"] == TERM
        space = self.space
        space.spent += 7e4 * len(molds)
        count = space.load(molds)
        self._semifinal(space, np.arange(count), count, 4 * settings.FINALISTS)

    def run_heats(self, count: int) -> None:
        """Race the first molds of the workspace's batch. At first each is fitted only while it gains fast."""
        space, style = self.space, self.data.style
        count = space.admit(0, count, self._seen, 2 * self.objective.max_size + 30)
        if self.population:
            self.population.set_bars(space, count)
        picks = np.arange(count)
        space.fit(picks, self.data.racing, style.first_steps, settings.HEAT_TOLERANCE)
        self._semifinal(space, self._leading(space, picks, style.semifinalists), count, settings.FINALISTS)

    def _leading(self, space: Workspace, picks: np.ndarray, count: int) -> np.ndarray:
        return picks[: pick_leaders(space.scores, picks, self.archive.envelope, self.data.rate, count, space.vectors)]

    def _semifinal(self, space: Workspace, picks: np.ndarray, end: int, finalists: int) -> None:
        data = self.data
        picks = space.fit_and_snap(picks, data.racing, data.style.later_steps, data.rounding_rate(), end)
        if self.population:
            self.population.take_in(space, picks)
        self.run_final(self._leading(space, picks, finalists))

    def run_final(self, picks: np.ndarray) -> None:
        """Fit these molds of the batch to all of the island's rows, and enter those that are new."""
        space, table = self.space, self.data.table
        space.fit(picks, table, self.data.style.later_steps, 1e-4)
        finalists = [space.candidate(k, table, self.proposer) for k in picks.tolist()]
        for candidate in sorted(finalists, key=lambda found: (found.cost, found.error)):
            if self.archive.is_new(candidate.error, candidate.cost):
                self._enter(space, candidate)
        space.spent += 2e5

    def _enter(self, space: Workspace, candidate: Candidate) -> None:
        """A model that is inadmissible, or leads only thanks to a pole, stays as a stepping stone behind the front."""
        objective, data = self.objective, self.data
        excess, has_room = self.archive.excess(candidate), objective.has_room_for(candidate)
        leads = would_lead = excess < 1e-9
        leads &= has_room
        rate = 2 / objective.sample.data.setting_count
        most_risk = risks.pole(objective.sample.data, candidate.error, objective.sample.is_survey)
        if leads and data.style.noisy and excess > -rate * most_risk:
            risk = objective.pole_risk(space, candidate)
            leads = not risk or excess <= -rate * risk
        is_restricted = objective.is_restricted if self.is_bound else objective.pool.is_restricted
        if leads and is_restricted:
            judged = objective.judge(space, [candidate])
            leads = bool(judged) and judged[0].error < 2 * candidate.error + 1e3 * data.table.floor
            if judged and not leads:
                self._leaders.add(judged[0].cost, judged[0].error, candidate)
        if candidate.size < settings.SHORT:
            self._short.add(candidate.size, candidate.error, candidate)
        self.archive.add(candidate, leads, barred=would_lead and not leads)
        if leads:
            self._leaders.add(candidate.cost, candidate.error, candidate)
        if objective.noise and has_room and excess < rate * settings.RIVAL_MARGIN and not is_restricted:
            self._rivals.append(candidate)

    def news(self) -> list[Candidate]:
        """What has led since the last call, and the nearest rivals, all judged on the whole sample."""
        rate = 2 / self.objective.sample.data.setting_count
        self._rivals.sort(key=lambda rival: math.log(rival.error) + rate * (rival.cost + 2 * rival.parameters))
        found = [member.item for member in (*self._short, *self._leaders)] + self._rivals[:_MOST_RIVALS]
        found = [candidate for candidate in dict.fromkeys(found) if candidate not in self._reported]
        self._leaders, self._rivals, self._reported = Front(), [], {member.item for member in self._short}
        if self.objective.test and not self.is_bound:  # A test costs as much as a thousand fits.
            free = replace(self.objective, test=None).judge(self.space, found)
            found = sorted(free, key=lambda candidate: candidate.score.total)[:_MOST_TESTED]
        return self.objective.judge(self.space, found)
