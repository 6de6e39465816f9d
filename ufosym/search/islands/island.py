"""An island: a search with its own rows, features and random stream, which gives its proposers their turns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ufosym.search import settings
from ufosym.search.islands.race import Race
from ufosym.search.objective.objective import Objective
from ufosym.search.proposers import PROPOSERS, Proposer
from ufosym.search.proposers.seeding import Stage
from ufosym.search.workspace import Candidate

_MOST_IMMIGRANTS = 200
_IDLE_WORK = 3e5  # What a proposer is charged at least, so that one with nothing to do gives way.


class Orders(NamedTuple):
    """An island's task in one round: take in the `immigrants`, and work until about `quota` is spent.

    `bar` is the objective's. An island that `must_report` takes one turn even when the time is up. `own` is for a
    subclass of `Island` with a proposer of its own, here and in the news.
    """

    objective: Objective
    bar: float
    style: settings.Style
    immigrants: Sequence[np.ndarray]
    quota: float
    is_broad: bool
    must_report: bool
    own: Any = None


class News(NamedTuple):
    """What an island has found in a round, and the work that this took."""

    found: Sequence[Candidate] = ()
    spent: float = 0.0
    has_stalled: bool = False
    own: Sequence[Any] = ()


class Island:
    """It takes in any `immigrants`, opens with the seeding `stages`, and then follows its style's strategy."""

    def __init__(self, race: Race, immigrants: list[np.ndarray], stages: list[Stage]) -> None:
        self.race, self._immigrants, self._stages = race, immigrants, stages
        self.idle = 0.0  # The work since its last gain.
        self._overrun = 0.0  # By a long turn. It is taken off the next quota, so that all cores have equal loads.
        self._spent_by: dict[bool, dict[str, float]] = {exact: defaultdict(float) for exact in (False, True)}

    def advance(self, orders: Orders, stop: Callable[[], bool]) -> News:
        """It ends early once a fit turns exact."""
        if stop() and not orders.must_report:
            return News()
        race, space, style = self.race, self.race.space, orders.style
        race.objective = replace(orders.objective, bar=orders.bar)
        race.data.style = style.broadened() if orders.is_broad else style
        self._immigrants += orders.immigrants
        quota = orders.quota - self._overrun * orders.is_broad
        space.spent, merit, was_exact = 0.0, race.archive.merit, race.is_exact
        race.is_late = stop
        with np.errstate(all="ignore"):
            while race.is_exact == was_exact and space.spent < quota:
                self._take_turn(quota)
                if stop():
                    break
            found = race.news()
        race.is_late = bool  # An island must stay picklable.
        self._overrun = max(space.spent - quota, 0.0)
        progress = settings.NOISY_PROGRESS if style.noisy else settings.CLEAN_PROGRESS
        self.idle = 0.0 if merit - race.archive.merit > progress else self.idle + space.spent
        return News(found, space.spent, self.idle >= settings.ISLAND_PATIENCE)

    def _take_turn(self, quota: float) -> None:
        race, space = self.race, self.race.space
        if self._immigrants:
            race.proposer, molds, self._immigrants = "migration", self._immigrants[-_MOST_IMMIGRANTS:], []
            race.run(molds)
        elif self._stages and not race.is_exact:
            race.proposer = "seed"
            race.run(self._stages.pop(0)(space, race.data), loosen=True)
        elif not (race.archive.members and len(race.data.columns)):
            space.spent += quota
        else:  # The proposer that is furthest behind its share of the work.
            proposers, spent, before = self._proposers(), self._spent_by[race.is_exact], space.spent
            race.proposer = min(proposers, key=lambda name: (spent[name] + _IDLE_WORK) / proposers[name][0])
            proposers[race.proposer][1](race)
            spent[race.proposer] += max(space.spent - before, _IDLE_WORK)
            space.spent += 1e4

    def _proposers(self) -> dict[str, tuple[float, Proposer]]:
        """Each after its share of the work."""
        style = self.race.data.style
        shares = style.exact_strategy if self.race.is_exact else style.strategy
        return {name: (share, PROPOSERS[name]) for name, share in shares.items()}


Founder = Callable[[Race, list[np.ndarray], list[Stage]], Island]
