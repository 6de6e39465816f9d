"""The search: short deterministic rounds, in which islands advance side by side and report to one front."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.fitting.front import Front
from ufosym.mold.library import Library
from ufosym.mold.tree import Block, Sum
from ufosym.search.gate import Gate
from ufosym.search.ground import FOCUS
from ufosym.search.island import Island
from ufosym.search.lanes import LANES, Lanes
from ufosym.search.observations import Observations
from ufosym.search.problem import Problem
from ufosym.search.styles import ROUGH_ERROR, style_for
from ufosym.search.terrain import Terrain
from ufosym.search.workshop import SHORT, Candidate, workshop_for

# Advances each island by a quota of work, and yields it with what it found and what it spent.
Runner = Callable[[list[Island], float], Iterable[tuple[Island, list[Candidate], float]]]
_ROUNDING_BAND = 1e8  # Times the least squared error: an ill-conditioned law loses up to four digits.
_LAWLESS_ERROR = 0.1  # Above this unexplained share of the variance, models are priced as trends.
_QUICK_WORK = 7e8  # Most laws are found within this much work.
_FLAT_ROUNDS = 3  # A front that stays flat this long has met the noise.


class Search:
    """Work is counted in estimated nanoseconds of one core, so that no decision reads a clock."""

    def __init__(self, problem: Problem, seed: int, lanes: int = LANES, state: dict[str, Any] | None = None) -> None:
        self.problem = problem
        self.rounds = int(state["rounds"]) if state else 0
        self.rng = np.random.default_rng([seed, self.rounds])
        self.observations = Observations(problem, self.rng)
        guesses = []
        for guess in problem.guesses:
            with suppress(UnsupportedError):  # The estimator still weighs it against the result.
                guesses.append(Sum.from_sympy(guess, self.observations.symbols))
        extra = [factor.function for mold in guesses for factor in mold.factors() if isinstance(factor, Block)]
        self.library = Library(problem.pool.entries, [low >= 0 for low, _ in self.observations.ranges], extra)
        self._libraries = (self.library, self.library.priced_for_trends())
        self.gate = Gate(self.observations, self.library)
        self._arrivals = list(self.library.from_json(state["molds"] if state else ()))
        for mold in guesses:
            with suppress(LimitError):
                self._arrivals.append(self.library.to_nodes(mold))
        self.front: Front[Candidate] = Front()
        self.short: Front[Candidate] = Front()  # By size, which is what the user's front is ordered by.
        self.spent = self._spent_at_last_gain = self._spent_at_last_weighing = 0.0
        self._noise = 0.0  # The error that was taken for noise; zero while the data count as clean.
        self._flat_rounds, self._has_been_flat = 0, False
        self._is_robust = problem.loss in ("absolute", "huber", "poisson")
        self._lanes = Lanes(lanes, self._terrain(), self.rng)

    def state(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "spent": self.spent, "molds": self.library.to_json(self._molds())}

    def _molds(self) -> list[np.ndarray]:
        return [member.item.nodes for member in self.front]

    def description_length(self, candidate: Candidate) -> float:
        """In nats. The more precise the data, the more digits each free number takes.

        Where much is unexplained no formula is the law, and structure is cheaper: a weak term still predicts.
        On few rows all but the simplest is dearer, as one of the many formulas tried will match the noise by luck.
        """
        rows, rounding = len(self.observations.y), _ROUNDING_BAND * self.observations.floor
        # Near rounding, the order of operations decides the error more than the formula does.
        misfit = rows / 2 * math.log(max(candidate.error, rounding)) + math.log(min(candidate.error, rounding))
        precision = -math.log(max(candidate.error, rounding)) / 2
        digits = max(min((precision + math.log(rows) / 2) / 2 - 1.5, 4.0), precision * 60 / (60 + rows), 0.0)
        price = 0.65 if self._noise > _LAWLESS_ERROR else 1.0
        luck = max(candidate.cost - 9 - 2.5 * candidate.has_intercept, 0) * 15 / rows  # A constant is no lucky pick.
        length = candidate.cost * price + luck + candidate.parameters * digits
        return misfit + length

    @property
    def is_noisy(self) -> bool:
        return self._noise > 0

    @property
    def candidates(self) -> list[Candidate]:
        """The members of both fronts."""
        return list(dict.fromkeys(member.item for member in (*self.front, *self.short)))

    @property
    def best(self) -> Candidate:
        return min(self.candidates, key=self.description_length)

    @property
    def is_exact(self) -> bool:
        """At rounding level, and after a cliff: an approximation creeps down there a digit at a time instead."""
        if not self.front.members or self.front.members[-1].error > _ROUNDING_BAND * self.observations.floor:
            return False
        best = self.best
        cheaper = [member.error for member in self.front if member.complexity < best.cost - 5]
        return min(cheaper, default=1.0) > 1e7 * best.error

    @property
    def is_finished(self) -> bool:
        """Whether a fit is exact, or at the noise floor, and has stood long enough for a shorter one to turn up."""
        if not self.front.members:
            return False
        idle, best = self.spent - self._spent_at_last_gain, self.best
        if self.is_exact or not len(self.observations.varying):
            return idle >= (1e7 + 4e5 * max(best.cost - 14, 0) ** 1.5) * min(best.parameters - 1 + (best.cost > 25), 5)
        patience = max(7e7 * (best.cost + 5) * (1 + 4 * best.error), self._spent_at_last_gain)
        return self.is_noisy and self._flat_rounds >= _FLAT_ROUNDS and idle > patience

    def advance(self, run: Runner) -> None:
        """One round."""
        if self.front.members:
            self._review_noise()
        settled = self._has_been_flat or (self._noise > ROUGH_ERROR and self.spent > 5e8)
        style = style_for(self._noise, len(self.observations.y))
        islands = self._lanes.staffed(
            self._terrain(), style, settled, self.spent > _QUICK_WORK, self._molds(), self._columns
        )
        islands[0].immigrants += self._arrivals
        self._arrivals = []
        before = self.description_length(self.best) if self.front.members else math.inf
        quota = min(1.5e7 + self.spent / (8 * len(islands)), 1.5e8)
        # An exact fit needs only to be shortened, which is lane 0's work.
        for lane, (island, found, spent) in enumerate(run(islands[:1] if self.is_exact else islands, quota)):
            self._lanes.islands[lane] = island
            self.spent += spent
            for candidate in found:
                if self._offer(candidate) and lane:
                    self._arrivals.append(candidate.nodes)
            if self.is_exact:  # Later lanes are ignored, so it does not matter whether a thread had begun them.
                self._lanes.islands[lane + 1 :] = [None] * (len(islands) - lane - 1)
                break
        if self.front.members and self.description_length(self.best) < before - 0.5:
            self._spent_at_last_gain = self.spent
        self.rounds += 1

    def _offer(self, candidate: Candidate) -> bool:
        """Whether it joins the front."""
        if candidate.size < SHORT:
            self.short.add(candidate.size, candidate.error, candidate)
        return self.front.add(candidate.cost, candidate.error, candidate)

    def conclude(self) -> None:
        """A search that ran out of budget before it met the noise still has to weigh the rows before it chooses."""
        if self.front.members and not self.is_noisy and self.front.members[-1].error > 1e-10:
            self._reweigh(noisy=True, turned=True)

    def _terrain(self) -> Terrain:
        observations = self.observations
        return Terrain(observations.table, observations.floor, self.problem.max_size, self.is_noisy, self.gate)

    def _prediction(self, candidate: Candidate) -> np.ndarray:
        return workshop_for(self.library).values(candidate.nodes, self.observations.table)

    def _is_flat(self) -> bool:
        """Whether the dearest members of the front gain next to nothing, as they do once they fit noise."""
        last, rows = self.front.members[-1], len(self.observations.y)
        cheaper = [member.error for member in self.front if member.complexity <= last.complexity - 12]
        return min(cheaper, default=math.inf) < last.error * (1.06 + 8 / rows) and last.error > 1e-19

    def _review_noise(self) -> None:
        """Take a flat front, or a lasting rough fit, for noise until a fit breaks well below it.

        The rows are weighed anew at each such turn, and whenever the work has doubled.
        """
        error = self.front.members[-1].error
        self._flat_rounds = self._flat_rounds + 1 if self._is_flat() else 0
        flat, rough = self._flat_rounds >= _FLAT_ROUNDS, error > ROUGH_ERROR and self.spent > 1.2e8
        noisy = flat or rough or 0 < self._noise < 4 * error
        turned = noisy != self.is_noisy or (noisy and self._noise > 4 * error)
        self._has_been_flat = flat or (self._has_been_flat and not turned)
        if turned or ((noisy or self._is_robust) and self.spent > 2 * self._spent_at_last_weighing):
            self._reweigh(noisy, turned)

    def _reweigh(self, noisy: bool, turned: bool) -> None:
        observations, best, shop = self.observations, self.best, workshop_for(self.library)
        self._spent_at_last_weighing = self.spent
        learns = noisy or self._is_robust
        if not (
            (observations.learn_weights(self._prediction(best)) if learns else observations.forget_noise()) or turned
        ):
            return
        refitted = shop.refit([best.nodes], observations.table, observations.floor)
        self._noise = (refitted[0].error if refitted else 1.0) if noisy else 0.0
        self.library = self._libraries[self._noise > _LAWLESS_ERROR]
        self.gate, shop = Gate(observations, self.library), workshop_for(self.library)
        judged = self._terrain().judge(shop, [candidate.nodes for candidate in self.candidates])
        self.front, self.short, self._spent_at_last_gain = Front(), Front(), self.spent
        for candidate in judged:
            self._offer(candidate)
        self._lanes.clear(everything=self._is_robust)

    def _columns(self) -> np.ndarray:
        """The varying columns, the most promising first if there are many: those in use, then the relevant ones."""
        varying = self.observations.varying
        if len(varying) <= FOCUS:
            return varying
        scores, residual = np.zeros(len(self.observations.symbols)), self.observations.y
        if self.front.members:
            best = self.best
            residual = residual - self._prediction(best)
            scores[self.library.columns_of(best.nodes)] = 1.0
        relevance = self.observations.relevance(residual)
        jitter = self.rng.random(len(scores)) * 0.3 * (scores + 0.1) * bool(self.front.members)
        scores += relevance / (relevance.max() or 1.0) + jitter
        return varying[np.argsort(-scores[varying], kind="stable")]
