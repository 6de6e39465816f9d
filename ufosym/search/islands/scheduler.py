"""Which islands run: their styles, their columns and their openings, and when each gives way to a new one."""

from collections.abc import Callable, Collection

import numpy as np

from ufosym.search import settings
from ufosym.search.islands.island import Founder, Island
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.race import Race
from ufosym.search.objective.objective import Objective
from ufosym.search.proposers import seeding

ROLES = 4


class Scheduler:
    """Of every four islands, the first develops what all have found, and the others start afresh as on clean data.

    Under noise, `settings.styles_for` says which of them take another style. `clean` is the objective from before any
    noise was found, whose weights and prices the clean style keeps.
    """

    def __init__(self, count: int, clean: Objective, rng: np.random.Generator, founder: Founder) -> None:
        self.count, self.clean, self._rng, self._founder = count, clean, rng, founder
        self._staff: dict[int, tuple[Island, settings.Style]] = {}  # By place.
        self._places_filled: set[int] = set()
        self._binds_all = False

    def dismiss(self, everyone: bool) -> None:
        """The objective has changed, for the islands that work under noise or for `everyone`."""
        self._staff = {place: post for place, post in self._staff.items() if not (everyone or post[1].noisy)}

    def bind(self, everyone: bool) -> None:
        """The user's test is enforced from now on. Unless `everyone` must keep to it, the clean islands go on freely.

        The way to a law that obeys the constraints mostly leads through approximations that do not.
        """
        self._binds_all = everyone
        self.dismiss(everyone)
        self._staff = {place: post for place, post in self._staff.items() if place % ROLES}

    def retire(self, islands: Collection[Island]) -> None:
        self._staff = {place: post for place, post in self._staff.items() if post[0] not in islands}

    def staffed(
        self,
        objective: Objective,
        settled: bool,
        count: int,
        known: list[np.ndarray],
        columns: Callable[[], np.ndarray],
    ) -> list[tuple[Island, settings.Style]]:
        """The islands for the next round. `known` are the best molds so far, and `columns` ranks the variables."""
        sample = objective.sample
        styles = settings.styles_for(objective.noise, len(sample.data), sample.is_survey, settled)
        if objective.likelihood.has_known_noise:  # There is no clean law to find on a few rows.
            styles = styles[0], settings.NOISY, styles[0], styles[0]
        for place in range(count):
            style, (island, old) = styles[place % ROLES], self._staff.get(place, (None, settings.CLEAN))
            if island is None or old.rows != style.rows:
                island = self._founded(place, style, objective, known, columns())
            self._staff[place] = island, style
        return [self._staff[place] for place in range(count)]

    def _founded(
        self, place: int, style: settings.Style, objective: Objective, known: list[np.ndarray], columns: np.ndarray
    ) -> Island:
        role, is_first = place % ROLES, place not in self._places_filled
        self._places_filled.add(place)
        own, sample = objective if style.noisy else self.clean, objective.sample
        twins = sample.variables.twins
        # Measured values are best described from an origin near them, but a law may need the column as it is.
        hidden = list(twins if style.noisy or role == 3 else twins.values())
        columns = columns[~np.isin(columns, hidden)] if hidden else columns
        data = IslandData(own.table, style, columns, int(self._rng.integers(2**63)), sample.missed)
        data.rate *= own.library.prices.weight
        # The beams would find again what they found for the first four islands.
        is_spared = place >= ROLES and (is_first or style.noisy)
        stages = seeding.stages(role, data, own.library)[: 1 if is_spared else None]
        inherits = role == 0 or (style.greedy and (role == 3 or is_spared))
        is_bound = objective.test is not None and (role in (0, 3) or style.noisy or self._binds_all)
        return self._founder(
            Race(objective, own.library, data, is_bound), [mold.copy() for mold in known if inherits], stages
        )
