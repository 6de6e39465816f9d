"""What an island has found, by cost and by signature, and the choice of what to work on next."""

import math
from collections import Counter

import numpy as np

from ufosym.search import settings
from ufosym.search.settings import Style
from ufosym.search.workspace import Candidate

_CAPACITY = 1024
_DEAREST = 400  # Costs are binned by the nat, up to this.
_LOG_ROUNDING_BAND = 11.0  # Exact fits of one law differ by up to this in log error, from the order of operations.
_SAME_FUNCTION = 0.01  # In log error.
_TOP_DRAW = 0.95  # Above this draw, a parent of any cost may be chosen.


class Archive:
    def __init__(self, style: Style, rate: float) -> None:
        self._style = style
        self._rate = 8 * rate if style.greedy else settings.CLEAN_RATE
        self.members: list[Candidate] = []
        self.envelope = np.full(_DEAREST + 1, 5.0)  # The least log error at each cost or below.
        self._log_errors, self._costs, self._handicaps = (np.zeros(_CAPACITY) for _ in range(3))
        self._signatures, self._turns = np.zeros(_CAPACITY, np.int64), np.zeros(_CAPACITY, np.int64)
        self._cheapest_by_error: dict[int, float] = {}
        self._signature_turns: Counter[int] = Counter()

    @property
    def merit(self) -> float:
        """The mean log error of the front, over the costs that matter."""
        return float(self.envelope[15 : 150 if self._style.noisy else 60].mean())

    def excess(self, candidate: Candidate) -> float:
        """How far above the front it lies, in log error."""
        return math.log(candidate.error) - self.envelope.item(min(int(candidate.cost), _DEAREST))

    def _excesses(self) -> np.ndarray:
        count = len(self.members)
        return self._log_errors[:count] - self.envelope[np.minimum(self._costs[:count], _DEAREST).astype(np.intp)]

    def is_new(self, error: float, cost: float) -> bool:
        """Equal errors mean the same function in another spelling, and only a cheaper spelling is news."""
        if error == math.inf:
            return False
        key = round(math.log(error) * 2e4)
        if cost > self._cheapest_by_error.get(key, math.inf) - 1e-6:
            return False
        self._cheapest_by_error[key] = cost
        return True

    def add(self, candidate: Candidate, leads: bool, barred: bool) -> None:
        """A `barred` candidate would lead if it were admissible. It ranks as if it lay just behind the front."""
        if len(self.members) == _CAPACITY:
            self._keep_better_half()
        k, log_error = len(self.members), math.log(candidate.error)
        dearer = self.envelope[min(int(candidate.cost), _DEAREST) :]
        self.members.append(candidate)
        self._costs[k], self._signatures[k], self._turns[k] = candidate.cost, candidate.signature, 0
        self._log_errors[k] = dearer[0] + 0.1 + 1 / (1 + dearer[0] - log_error) if barred else log_error
        self._handicaps[k] = settings.SIGNATURE_HANDICAP * math.log1p(self._signature_turns[candidate.signature])
        if leads:
            np.minimum(dearer, log_error, out=dearer)

    def _keep_better_half(self) -> None:
        keep = np.argsort(self._excesses() + self._handicaps, kind="stable")[: _CAPACITY // 2]
        self.members = [self.members[k] for k in keep]
        for column in (self._log_errors, self._costs, self._handicaps, self._signatures, self._turns):
            column[: len(keep)] = column[keep]

    def close_fit(self, rank: float, dearest: float = math.inf) -> Candidate:
        """A member at or near the front: the most accurate at rank 0, the least near 1."""
        close = self._excesses() < (0.02 if self._style.noisy else 0.5)
        near = np.flatnonzero(close & (self._costs[: len(close)] <= dearest))
        near = near[np.argsort(self._log_errors[near], kind="stable")]
        return self.members[near[int(rank * len(near))] if len(near) else 0]

    def cheapest_exact(self) -> Candidate:
        count = len(self.members)
        return self.members[
            int(
                np.argmin(
                    np.where(
                        self._log_errors[:count] < self.envelope[-1] + _LOG_ROUNDING_BAND, self._costs[:count], np.inf
                    )
                )
            )
        ]

    def choose(self, draw: float) -> tuple[Candidate, int]:
        """The most promising member under a cap on cost that rises with `draw`, and the turns that it has had.

        Members and signatures that have had their turn are handicapped, so that others get one.
        """
        count, noisy = len(self.members), self._style.noisy
        log_errors, costs, handicaps = self._log_errors[:count], self._costs[:count], self._handicaps[:count]
        if noisy:  # Compare what lies above the noise.
            log_errors = np.log(np.exp(log_errors - log_errors.min()) - 0.9)
        penalised = log_errors + self._rate * costs
        low, high = costs.min(), min(costs[np.argmin(penalised)], math.inf if noisy else settings.DEAREST_LAW)
        cap = low + 8 + max(high - low, 0) * (draw / _TOP_DRAW) ** (0.5 if self._style.greedy else 1.7)
        k = int(np.argmin(np.where((costs <= cap) | (draw > _TOP_DRAW), penalised + handicaps, np.inf)))
        signature = self.members[k].signature
        turns = self._signature_turns[signature] = self._signature_turns[signature] + 1
        handicaps[self._signatures[:count] == signature] += settings.SIGNATURE_HANDICAP * math.log((turns + 1) / turns)
        # Members of all but equal error are one function in other spellings.
        handicaps[np.abs(log_errors - log_errors[k]) < _SAME_FUNCTION] += settings.TURN_HANDICAP
        self._turns[k] += 1
        return self.members[k], int(self._turns[k]) - 1
