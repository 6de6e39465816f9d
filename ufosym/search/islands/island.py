"""An island: a search with its own rows, features and random stream, which gives its proposers their turns."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from ufosym.search import settings
from ufosym.search.islands.race import Race
from ufosym.search.proposers import PROPOSERS
from ufosym.search.proposers.seeding import Stage
from ufosym.search.workspace import Candidate

_MOST_IMMIGRANTS = 200
_IDLE_WORK = 3e5  # What a proposer is charged at least, so that one with nothing to do gives way.


class Island:
    """It takes in any `immigrants`, opens with the seeding `stages`, and then follows its style's strategy."""

    def __init__(self, race: Race, immigrants: list[np.ndarray], stages: list[Stage]) -> None:
        self.race, self.immigrants, self._stages = race, immigrants, stages
        self.spent = self.spent_at_last_gain = 0.0
        self._spent_by: dict[bool, dict[str, float]] = {exact: defaultdict(float) for exact in (False, True)}

    @property
    def has_stalled(self) -> bool:
        return self.spent - self.spent_at_last_gain >= settings.ISLAND_PATIENCE

    def advance(self, quota: float, stop: Callable[[], bool]) -> tuple[list[Candidate], float]:
        """Work until about `quota` is spent or a fit turns exact. Returns the news, and the work."""
        race, space = self.race, self.race.space
        space.spent, merit, was_exact = 0.0, race.archive.merit, race.is_exact
        with np.errstate(all="ignore"):
            while race.is_exact == was_exact and space.spent < quota:
                self._take_turn(quota, stop)
                if stop():
                    break
            found = race.news()
        self.spent += space.spent
        if merit - race.archive.merit > (settings.NOISY_PROGRESS if race.data.style.noisy else settings.CLEAN_PROGRESS):
            self.spent_at_last_gain = self.spent
        return found, space.spent

    def _take_turn(self, quota: float, stop: Callable[[], bool]) -> None:
        race, space, style = self.race, self.race.space, self.race.data.style
        if self.immigrants:
            race.proposer, molds, self.immigrants = "migration", self.immigrants[-_MOST_IMMIGRANTS:], []
            race.run(molds)
        elif self._stages and not race.is_exact:
            race.proposer = "seed"
            race.run(self._stages.pop(0)(space, race.data), loosen=True, stop=stop)
        elif not (race.archive.members and len(race.data.columns)):
            space.spent += quota
        else:  # The proposer that is furthest behind its share of the work.
            shares, spent = style.exact_strategy if race.is_exact else style.strategy, self._spent_by[race.is_exact]
            race.proposer, before = min(shares, key=lambda name: (spent[name] + _IDLE_WORK) / shares[name]), space.spent
            PROPOSERS[race.proposer](race)
            spent[race.proposer] += max(space.spent - before, _IDLE_WORK)
            space.spent += 1e4
