"""What all islands share, and the one way in which their finds are scored on the whole sample."""

from dataclasses import dataclass, replace

import numpy as np

from ufosym.search.gate import Gate
from ufosym.search.workshop import Candidate, Workshop

_POLE_COST = 8.0


@dataclass(frozen=True)
class Terrain:
    """`floor` is the error of rounding, and `largest` the size that a formula may have."""

    table: np.ndarray
    floor: float
    largest: int
    is_noisy: bool
    gate: Gate

    def has_room_for(self, candidate: Candidate) -> bool:
        """With a free number for every other row, a formula would pass through the noise itself."""
        return candidate.size <= self.largest and candidate.parameters <= max(self.table.shape[1] // 2, 1)

    def with_pole_penalty(self, candidate: Candidate, shop: Workshop) -> Candidate:
        """On noisy data a pole or gap in range must be demanded: the rougher the fit, the more it has to gain."""
        shop.spent += 1.2e4 * len(candidate.nodes)
        if self.gate.is_defined(candidate.nodes, with_margin=candidate.error > 0.05):
            return candidate
        error = candidate.error * (1 + min(4 * candidate.error, 1.0))
        return replace(candidate, cost=candidate.cost + _POLE_COST, error=error)

    def judge(self, shop: Workshop, molds: list[np.ndarray]) -> list[Candidate]:
        """The admissible ones among the molds, fitted and scored on the whole sample."""
        fitted = [found for found in shop.refit(molds, self.table, self.floor) if self.has_room_for(found)]
        passed = filter(None, (self.gate.passed(found, shop, self.table, self.floor) for found in fitted))
        return [self.with_pole_penalty(found, shop) if self.is_noisy else found for found in passed]
