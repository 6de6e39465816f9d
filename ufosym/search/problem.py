"""What a search is asked, what it may spend, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial
from typing import Any

import sympy as sp

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES, Likelihood, Noise
from ufosym.fitting.likelihoods.dependence import Independent, Serial
from ufosym.fitting.likelihoods.spreads import FromMedian
from ufosym.mold.pool import Pool

Scored = tuple[float, sp.Expr]  # A formula after its error, in the loss's own terms.


@dataclass(frozen=True)
class Problem:
    """Rows to explain. `guesses` are fitted formulas, whose Floats stay free. Results pass `admissible`.

    `footholds` are formulas that pass it. They join the search only once that test is enforced, so that until then it
    takes the very steps of a free search.
    """

    data: Dataset
    likelihood: Likelihood = LOSSES["auto"]
    pool: Pool = field(default_factory=Pool)
    max_size: int = 100
    guesses: tuple[sp.Expr, ...] = ()
    admissible: Callable[[sp.Expr], bool] | None = None
    footholds: tuple[sp.Expr, ...] = ()

    def with_pool_limits(self) -> "Problem":
        """With the pool's costs and its limits on nesting as a part of `admissible`."""
        if not (self.pool.costs or self.pool.nesting):
            return self
        return replace(self, admissible=partial(_keeps_to_pool, self.pool, self.max_size, self.admissible))


def _keeps_to_pool(pool: Pool, max_size: int, test: Callable[[sp.Expr], bool] | None, expr: sp.Expr) -> bool:
    return pool.admits(expr, max_size) and (test is None or test(expr))


class Stop(StrEnum):
    """Why a search ended."""

    EXACT = "the formula is exact"
    NOISE_FLOOR = "what is left is noise"
    NO_CHEAPER = "the tolerance is met, and nothing cheaper turned up"
    BUDGET = "the budget was spent"
    INTERRUPTED = "it was interrupted"


@dataclass(frozen=True)
class Result:
    """`likelihood` is the noise as it was learned, fitted to the chosen formula. `scores` are those of the formulas.

    `gains` are the nats by which each proposer improved the best score. `state` is plain JSON data from which a later
    search can go on.
    """

    front: list[Scored]
    chosen: Scored
    likelihood: Likelihood
    stop: Stop = Stop.BUDGET
    scores: Mapping[sp.Expr, float] = field(default_factory=dict)
    gains: Mapping[str, float] = field(default_factory=dict)
    state: dict[str, Any] | None = None

    @property
    def noise_alone(self) -> Likelihood | None:
        """The learned noise, less what ties it to the order of these columns. None if there was no noise to learn."""
        noise = self.likelihood
        if not isinstance(noise, Noise):
            return noise
        if isinstance(noise.spread, FromMedian):
            return None
        return replace(noise, dependence=Independent()) if isinstance(noise.dependence, Serial) else noise

    @property
    def interrupted(self) -> bool:
        return self.stop is Stop.INTERRUPTED
