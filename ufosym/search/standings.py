"""The best formulas that the islands have reported: by score, and as fronts of error against cost and size."""

from collections.abc import Iterable

from ufosym.fitting.front import Front
from ufosym.fitting.table import Table
from ufosym.search import settings
from ufosym.search.workspace import Candidate


class Standings:
    """`leaders` are in order of score. `short` is by size, which is what the user's front is ordered by."""

    def __init__(self, candidates: Iterable[Candidate] = ()) -> None:
        self.leaders: list[Candidate] = []
        self.front: Front[Candidate] = Front()
        self.short: Front[Candidate] = Front()
        for candidate in candidates:
            self.add(candidate)

    def __bool__(self) -> bool:
        return bool(self.leaders)

    @property
    def best(self) -> Candidate:
        return self.leaders[0]

    @property
    def least_error(self) -> float:
        return self.front.members[-1].error

    @property
    def candidates(self) -> list[Candidate]:
        """All of them, in order of score."""
        found = dict.fromkeys([*self.leaders, *(member.item for member in (*self.front, *self.short))])
        return sorted(found, key=lambda candidate: candidate.score.total)

    def add(self, candidate: Candidate) -> bool:
        """Whether it is the best so far, or joins the front."""
        if candidate.size < settings.SHORT:
            self.short.add(candidate.size, candidate.error, candidate)
        twins = [other for other in self.leaders if abs(other.error / candidate.error - 1) < 1e-5]
        if all(candidate.score.total < twin.score.total for twin in twins):  # One function may have many spellings.
            leaders = [*(other for other in self.leaders if other not in twins), candidate]
            self.leaders = sorted(leaders, key=lambda leader: leader.score.total)[: settings.LEADERS]
        return self.front.add(candidate.cost, candidate.error, candidate) or candidate is self.best

    def _least_error_below(self, cost: float) -> float | None:
        return min((member.error for member in self.front if member.complexity <= cost), default=None)

    def is_exact(self, table: Table) -> bool:
        """At rounding level, and after a cliff: an approximation creeps down there a digit at a time instead."""
        if not self or self.best.error > table.exact:
            return False
        return (self._least_error_below(self.best.cost - settings.CLIFF_COST) or 1.0) > settings.CLIFF * self.best.error

    def is_flat(self, table: Table) -> bool:
        """Whether the dearest members of the front gain next to nothing, as they do once they fit noise."""
        last = self.front.members[-1]
        cheaper = self._least_error_below(last.complexity - settings.FLAT_COST)
        chance = 8 / table.rows  # What a few more constants gain on any noise.
        return cheaper is not None and table.exact < last.error > cheaper / (settings.FLAT_GAIN + chance)
