"""Which island runs in each lane: its style and its columns, and when it gives way to a new one."""

from collections.abc import Callable

import numpy as np

from ufosym.search.ground import Ground
from ufosym.search.island import Island
from ufosym.search.seeds import Stage, direct_stages, wrapped_stages
from ufosym.search.styles import CLEAN, Style
from ufosym.search.terrain import Terrain

LANES = 4
_PATIENCE = 1.2e9  # The work, in nanoseconds, that an island may spend with no gain.


class Lanes:
    """Of every four lanes, the first develops what all have found, and the others start afresh as on clean data.

    Once the noise is settled, the last two take its style too.
    """

    def __init__(self, count: int, terrain: Terrain, rng: np.random.Generator) -> None:
        self.islands: list[Island | None] = [None] * count
        self._clean, self._rng, self._follows_weights = terrain, rng, False

    def clear(self, everything: bool) -> None:
        """The weights have moved. Islands that work as on clean data have their own, unless the loss sets them."""
        self.islands = [None if everything or not i or i.ground.style.noisy else i for i in self.islands]
        self._follows_weights = everything

    def staffed(
        self,
        terrain: Terrain,
        style: Style,
        settled: bool,
        broad: bool,
        known: list[np.ndarray],
        columns: Callable[[], np.ndarray],
    ) -> list[Island]:
        """The islands for the next round. `known` are the molds of the front."""
        islands = []
        for lane, island in enumerate(self.islands):
            role = lane % LANES
            own = style if role == 0 or (role >= 2 and settled) else CLEAN
            if island is None or island.ground.style.rows != own.rows or _has_stalled(island):
                sample = (terrain if own.noisy or self._follows_weights else self._clean).table
                ground = Ground(sample, own, columns(), int(self._rng.integers(2**63)))
                immigrants = list(known) if lane == 0 or (role == 3 and own.greedy) else []
                island = Island(terrain, ground, immigrants, _stages(role, ground, terrain))
            island.terrain, island.ground.style = terrain, own.broadened() if broad else own
            islands.append(island)
        self.islands = list(islands)
        return islands


def _stages(role: int, ground: Ground, terrain: Terrain) -> list[Stage]:
    """The beams find much the same on any rows, so the last lane goes without, unless they are to grow a long sum."""
    if role == 2:
        return wrapped_stages(ground, terrain.gate.library)
    return direct_stages(ground) if role < 2 or ground.style.greedy else []


def _has_stalled(island: Island) -> bool:
    return island.spent - island.spent_at_last_gain >= _PATIENCE * (1.5 if island.ground.style.noisy else 1)
