"""A whole search inside a proposer, on a smaller problem whose solutions fill a gap in a mold."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import IDENTITY, VARIABLE
from ufosym.mold.tree import Node, attach, block, read
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.race import Race
from ufosym.search.proposers import seeding

_TURN = 3e7  # The inner island's work at a time.
_SHORTENING_TURNS = 3  # An exact solution is shortened more easily in the smaller problem.


class NestedSearch:
    """An island that searches `table` over some `columns`. Its finds become the terms of block `at` of the mold `base`.

    `groups` give what a variable of the smaller problem stands for. It ends after `patience` of work without gain.
    """

    def __init__(
        self,
        race: Race,
        table: Table,
        columns: np.ndarray,
        base: np.ndarray,
        at: int,
        patience: float,
        groups: Mapping[int, Node] | None = None,
    ) -> None:
        from ufosym.search.islands.island import Island  # Which imports the proposers.

        self._base, self._at, self._groups, self._patience = base, at, groups or {}, patience
        style, rng = race.data.style, race.data.rng
        self._style = replace(style, strategy={k: share for k, share in style.strategy.items() if k != race.proposer})
        data = IslandData(table, self._style, columns, int(rng.integers(2**63)))
        objective = replace(race.objective, library=race.library, table=table, noise=0.0, test=None)
        stages = seeding.stages(int(rng.choice([0, 0, 2])), data, race.library)
        self._island = Island(Race(objective, race.library, data), [], stages)

    def _restored(self, node: Node) -> Node:
        if node.kind == VARIABLE and node.symbol in self._groups:
            return block(IDENTITY, node.number, *self._groups[node.symbol].children, free=node.free)
        return node._replace(children=tuple(map(self._restored, node.children)))

    def advance(self, race: Race) -> bool:
        """One turn, whose finds run in the outer `race`. Returns whether it is worth another."""
        from ufosym.search.islands.island import Orders

        island, spent = self._island, race.space.spent
        orders = Orders(island.race.objective, math.inf, self._style, (), _TURN, False, True)
        reports = [island.advance(orders, race.is_late)]
        if island.race.is_exact:
            reports.append(island.advance(orders._replace(quota=_SHORTENING_TURNS * _TURN), race.is_late))
        race.space.spent = spent + sum(news.spent for news in reports)
        found = (self._restored(read(found.nodes)) for news in reports for found in news.found)
        race.run(attach(self._base, self._at, *solution.children) for solution in found)
        return island.idle < self._patience and not island.race.is_exact
