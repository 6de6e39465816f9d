"""Which islands run: their styles, their columns and their openings, and when each gives way to a new one."""

from collections.abc import Callable

import numpy as np

from ufosym.search import settings
from ufosym.search.islands.island import Island
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.race import Race
from ufosym.search.objective.objective import Objective
from ufosym.search.proposers import seeding

ROLES = 4


class Scheduler:
    """Of every four islands, the first develops what all have found, and the others start afresh as on clean data.

    Once the noise is settled, the last two take its style too. `clean` is the objective from before any noise was
    found, whose weights and prices the clean style keeps.
    """

    def __init__(self, count: int, clean: Objective, rng: np.random.Generator) -> None:
        self.islands: list[Island | None] = [None] * count
        self.clean, self._rng = clean, rng

    def dismiss(self, everyone: bool) -> None:
        """The objective has changed, for the islands that work under noise or for `everyone`."""
        self.islands = [None if everyone or not i or i.race.data.style.noisy else i for i in self.islands]

    def staffed(
        self,
        objective: Objective,
        settled: bool,
        broad: bool,
        known: list[np.ndarray],
        columns: Callable[[], np.ndarray],
    ) -> list[Island]:
        """The islands for the next round. `known` are the best molds so far, and `columns` ranks the variables."""
        islands, noisy_style = [], settings.style_for(objective.noise, len(objective.sample.data))
        for place, island in enumerate(self.islands):
            role = place % ROLES
            style = noisy_style if role == 0 or (role >= 2 and settled) else settings.CLEAN
            if objective.likelihood.has_known_noise:  # There is no clean law to find on a few rows.
                style = settings.NOISY if role == 1 else noisy_style
            if island is None or island.race.data.style.rows != style.rows or island.has_stalled:
                island = self._founded(role, style, objective, known, columns())
            island.race.objective, island.race.data.style = objective, style.broadened() if broad else style
            islands.append(island)
        self.islands = list(islands)
        return islands

    def _founded(
        self, role: int, style: settings.Style, objective: Objective, known: list[np.ndarray], columns: np.ndarray
    ) -> Island:
        own, sample = objective if style.noisy else self.clean, objective.sample
        twins = sample.variables.twins
        # Measured values are best described from an origin near them, but a law may need the column as it is.
        hidden = list(twins if style.noisy or role == 3 else twins.values())
        columns = columns[~np.isin(columns, hidden)] if hidden else columns
        data = IslandData(own.table, style, columns, int(self._rng.integers(2**63)), sample.missed)
        immigrants = [mold.copy() for mold in known] if role == 0 or (role == 3 and style.greedy) else []
        return Island(Race(objective, own.library, data), immigrants, seeding.stages(role, data, own.library))
