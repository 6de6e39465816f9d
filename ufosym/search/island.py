"""Step 3: local search in the mold. An island takes one model at a time from its archive, and races its neighbours."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import takewhile

import numpy as np

from ufosym.fitting.front import Front
from ufosym.kernels.molds.racing import pick_leaders
from ufosym.mold.drafts import Draft
from ufosym.search import moves
from ufosym.search.archive import Archive
from ufosym.search.arguments import arguments_in, recurring_parts
from ufosym.search.ground import Ground
from ufosym.search.patterns import Pattern
from ufosym.search.population import Population
from ufosym.search.seeds import Stage, monomial
from ufosym.search.terrain import Terrain
from ufosym.search.workshop import SHORT, Candidate, Workshop, workshop_for

_FINALISTS = 5
_MOST_IMMIGRANTS = 200


class Island:
    """A search with its own rows, features, archive and random stream. It opens with the seeding `stages`."""

    def __init__(self, terrain: Terrain, ground: Ground, immigrants: list[np.ndarray], stages: list[Stage]) -> None:
        self.terrain, self.ground, self.immigrants = terrain, ground, immigrants
        self.archive = Archive(ground.style, ground.rate)
        self.spent = self.spent_at_last_gain = 0.0
        self._seen = np.zeros(1 << 16, np.int64)
        self._stages = [monomial, *stages] if len(ground.columns) else [monomial]
        self._turns: Counter[Pattern] = Counter()
        self._news: Front[Candidate] = Front()
        self._short: Front[Candidate] = Front()  # By size.

    @cached_property
    def _population(self) -> Population | None:
        """Only the archive knows what is admissible, and a sum that grows term by term needs no breadth."""
        breeds = self.terrain.gate.is_open and not self.ground.style.greedy
        return Population(self.ground.style.noisy, self.terrain.largest) if breeds else None

    def advance(self, quota: float, stop: Callable[[], bool]) -> tuple[list[Candidate], float]:
        """Work until about `quota` is spent or a fit turns exact. Returns the new front members, and the work."""
        shop = workshop_for(self.terrain.gate.library, self.ground.rows)
        shop.spent, self._news = 0.0, Front()
        merit, was_exact, told = self.archive.merit, self._is_exact(), {member.item for member in self._short}
        with np.errstate(all="ignore"):
            while self._is_exact() == was_exact and shop.spent < quota:
                self._move(shop, quota, stop)
                if stop():
                    break
            news = dict.fromkeys(member.item for member in (*self._short, *self._news))
            found = self.terrain.judge(shop, [candidate.nodes for candidate in news if candidate not in told])
        self.spent += shop.spent
        if merit - self.archive.merit > (0.003 if self.ground.style.noisy else 0.1):
            self.spent_at_last_gain = self.spent
        return found, shop.spent

    def _is_exact(self) -> bool:
        return bool(self.archive.envelope[-1] <= math.log(1e5 * self.terrain.floor))

    def _move(self, shop: Workshop, quota: float, stop: Callable[[], bool]) -> None:
        ground, archive, rng = self.ground, self.archive, self.ground.rng
        is_exact = self._is_exact()
        population = None if is_exact else self._population
        if self.immigrants:
            self._race(shop, np.arange(shop.load(self.immigrants[-_MOST_IMMIGRANTS:])))
            self.immigrants = []
        elif self._stages and not is_exact:
            drafts = self._stages.pop(0)(shop, ground)
            # On many rows a stage takes tenths of a second. The first must end, to give some formula.
            self._race_drafts(shop, takewhile(lambda _: not (archive.members and stop()), drafts))
        elif not (archive.members and len(ground.columns)):
            shop.spent += quota
        elif is_exact and rng.random() < 0.6:  # The right value of every part is known, so a beam can shorten any.
            self._race_drafts(shop, moves.refills(shop, ground, archive.cheapest_exact().nodes))
        elif population and population.spent < ground.style.breeding_share * (self.spent + shop.spent):
            self._finish(shop, population.advance(shop, ground, self.terrain.floor))
        elif rng.random() < ground.style.beam_share:
            self._race_drafts(shop, self._beam(shop))
        else:
            parent, visits = archive.choose(1.0 if is_exact else rng.random())
            mutants = 0 if population else ground.style.mutants
            count = moves.neighbours(shop, ground, parent.nodes, mutants, not visits, self.terrain.floor)
            self._race(shop, np.arange(shop.admit(0, count, self._seen, 2 * self.terrain.largest + 30)), heats=True)

    def _beam(self, shop: Workshop) -> Iterator[Draft]:
        """Try a recurring part of a close fit, or an argument of a simple one, while it is new. Or refill a part."""
        ground, rng = self.ground, self.ground.rng
        if not ground.style.greedy and rng.random() < 0.6:
            for key, part in recurring_parts(self.archive.close_fit(rng.random() ** 2).nodes).items():
                if not self._turns[key]:
                    self._turns[key] += 1
                    return moves.functions_of(shop, ground, part, 0)
        if not ground.style.greedy and rng.random() < 0.5:
            arguments = arguments_in(self.archive.close_fit(rng.random() ** 2, dearest=45).nodes)
            argument = min(arguments, key=self._turns.__getitem__, default=None)
            if argument and self._turns[argument] < moves.ARGUMENT_TURNS:
                self._turns[argument] += 1
                return moves.functions_of(shop, ground, argument, self._turns[argument] - 1)
        return moves.refills(shop, ground, self.archive.close_fit(rng.random() ** 1.5).nodes)

    def _race_drafts(self, shop: Workshop, drafts: Iterator[Draft]) -> None:
        """Most start with every coefficient free; rounding gives back those that were right."""
        share = 0.0 if self.ground.style.greedy else 0.6
        molds = [draft.nodes(loose=self.ground.rng.random() < share) for draft in drafts if draft.fits]
        shop.spent += 7e4 * len(molds)
        self._race(shop, np.arange(shop.load(molds)))

    def _leaders(self, shop: Workshop, picks: np.ndarray, count: int) -> np.ndarray:
        return picks[: pick_leaders(shop.scores, picks, self.archive.envelope, self.ground.rate, count, shop.vectors)]

    def _race(self, shop: Workshop, picks: np.ndarray, heats: bool = False) -> None:
        """In heats, fits go on only while they gain fast. Leaders get more steps, rounded copies, then all rows."""
        ground, style, floor, end = self.ground, self.ground.style, self.terrain.floor, len(picks)
        if heats:
            if self._population:
                self._population.set_bars(shop, end)
            shop.fit(picks, ground.table, ground.rows, style.first_steps, 0.3, floor)
            picks = self._leaders(shop, picks, style.semifinalists)
        rate = ground.rounding_rate()
        rounded = shop.fit_and_snap(picks, ground.table, ground.rows, style.later_steps, floor, rate, end)
        picks = np.concatenate([picks, rounded])
        if self._population:
            self._population.settle(shop, picks)
        self._finish(shop, self._leaders(shop, picks, _FINALISTS if heats else 4 * _FINALISTS))

    def _finish(self, shop: Workshop, picks: np.ndarray) -> None:
        """Fit the finalists to all of the island's rows, and enter those that are new."""
        table = self.ground.table
        shop.fit(picks, table, table.shape[1], self.ground.style.later_steps, 1e-4, self.terrain.floor)
        for candidate in sorted(map(shop.candidate, picks.tolist()), key=lambda found: (found.cost, found.error)):
            if self.archive.is_new(candidate.error, candidate.cost):
                self._enter(shop, candidate)
        shop.spent += 2e5

    def _enter(self, shop: Workshop, candidate: Candidate) -> None:
        """Inadmissible models stay as stepping stones, but they do not move the front."""
        terrain, archive = self.terrain, self.archive
        if self.ground.style.noisy and archive.excess(candidate) < 0.01:
            candidate = terrain.with_pole_penalty(candidate, shop)
        would_lead = archive.excess(candidate) < 1e-9
        leads = would_lead and terrain.has_room_for(candidate)
        if leads and not terrain.gate.is_open:
            judged = terrain.judge(shop, [candidate.nodes])
            leads = bool(judged) and judged[0].error < 2 * candidate.error + 1e3 * terrain.floor
            if judged and not leads:
                self._news.add(judged[0].cost, judged[0].error, candidate)
        if candidate.size < SHORT:
            self._short.add(candidate.size, candidate.error, candidate)
        archive.add(candidate, leads, barred=would_lead and not leads)
        if leads:
            self._news.add(candidate.cost, candidate.error, candidate)
