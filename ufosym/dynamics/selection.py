"""Chooses a system: what the search proposes for each equation is fitted to the trajectories, and scored there."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from ufosym.dynamics.candidates import Candidate, Equation
from ufosym.dynamics.features import Features, Offers
from ufosym.dynamics.noise import TrajectoryNoise
from ufosym.dynamics.proposals import Proposal, propose
from ufosym.dynamics.shooting import Shot, shoot, with_learned_noise
from ufosym.dynamics.smoothing import Smoothed
from ufosym.dynamics.trajectories import Trajectories
from ufosym.dynamics.weak_form import WeakForm

_WINDOWS = (0.5, 4.0)  # Of the first weak forms, in widths of the smoother.
_FIRST_TRIED, _TRIED = 6, 6  # Proposals for each equation that are fitted to the trajectories.
_CURVES_TRIED = 4  # More of them, each with another kind of term that has constants inside.
_REACH = 12.0  # Nats behind the best, within which a proposal is fitted and a system is varied further.
_KEPT = 8  # Systems that are fitted again when the noise has changed.
_PATIENCE = 3  # Systems that are varied in a row without gain, before the best is accepted.
_LEAST_GAIN = 0.5  # Nats. Less is no progress.
_LOWERING_WORK = 5e5
_NEAR_NOISE = 1.2  # A misfit below this many times the smoother's noise is noise.
_HOPELESS = 40.0  # Nats of misfit behind the best, at which a fit is given up.


class Fitted(NamedTuple):
    total: float
    system: Candidate
    shot: Shot


class Selection:
    """The best systems so far. The `standings` are in order of score, all under the same `noise`.

    `allows(state, equation)` is the user's test. `spend` is told of all work, in estimated nanoseconds, and may raise.
    """

    def __init__(
        self,
        data: Trajectories,
        smoothed: Smoothed,
        allows: Callable[[int, Equation], bool],
        features: Features,
    ) -> None:
        self.data, self.smoothed, self.allows = data, smoothed, allows
        self.features = features
        self.spend: Callable[[float], None] = lambda work: None
        self.noise = self._first = TrajectoryNoise.first(data, smoothed, _WINDOWS[0])
        self.empty = Candidate(data, {state: {} for state in data.unknown}, features.cost)
        self.standings: list[Fitted] = []
        self._tried: set[tuple] = set()
        self._varied: set[tuple] = set()
        self._reviewed: set[tuple] = set()

    @property
    def best(self) -> Fitted:
        return self.standings[0]

    def inexact(self) -> list[int]:
        """The equations that the best system does not meet exactly."""
        return [k for k in self.data.unknown if not (self.standings and self.best.shot.is_exact[self.data.witness(k)])]

    def unexplained(self) -> list[int]:
        """The equations whose misfit is neither rounding nor the noise that the smoother found."""
        noise, seen = self.noise, self.data.witness
        is_noise = (noise.typical < _NEAR_NOISE * self._first.typical) & self.smoothed.is_noisy
        return [k for k in self.inexact() if not (self.standings and is_noise[seen(k)]) or noise.disturbance[k]]

    def consider(self, system: Candidate, path: np.ndarray, again: bool = False) -> None:
        """Fit a system, unless it has been."""
        if system.key in self._tried and not again:
            return
        self._tried.add(system.key)
        flow, bar = system.flow(), math.inf
        if self.standings and not self.noise.is_clean[self.data.counts > 0].any():
            bar = self.best.shot.squares.sum() * math.exp(min(2 * _HOPELESS / self.noise.evidence.sum(), 5.0))
        self._enter(system, shoot(flow, system.values, path, self.noise, bar=bar))
        self.spend(flow.spent + _LOWERING_WORK)

    def _enter(self, system: Candidate, shot: Shot | None) -> None:
        if shot is None:
            return
        total, system = system.score(shot).total, system.with_values(shot.values)
        before = min((other.total for other in self.standings if other.system.key == system.key), default=math.inf)
        is_whole = len(system.values) == len(shot.values)  # Two terms may have become the same.
        if is_whole and -math.inf < total < before and all(self.allows(*pair) for pair in system.equations.items()):
            others = [other for other in self.standings if other.system.key != system.key]
            self.standings = sorted([*others, Fitted(total, system, shot)], key=lambda fitted: fitted.total)
            del self.standings[4 * _KEPT :]

    def review(self) -> None:
        """Learn the noise from the best system, and if it has changed, judge the leaders anew."""
        while self.standings and self.best.system.key not in self._reviewed:
            self._reviewed.add(self.best.system.key)
            known, (source, shot) = [self.best, *self._rivals()], self._learned(self.best)
            # Any missing term looks like a disturbance. So the closest fit may show that there is none.
            if shot.noise.disturbance.any() and self.smoothed.is_noisy.any():
                closest = min(self.standings, key=lambda fitted: fitted.shot.misfit)
                if closest is not source:
                    rival, its_shot = self._learned(closest)
                    if its_shot.total_length + rival.system.structure < shot.total_length + source.system.structure:
                        source, shot = rival, its_shot
            if shot.noise is not self.noise:
                self.noise, self.standings, self._tried, self._varied = shot.noise, [], {source.system.key}, set()
                self._enter(source.system, shot)
                self.standings = self.standings or [source._replace(total=math.inf)]
                for other in known:
                    self.consider(other.system, shot.path)

    def _learned(self, fitted: Fitted) -> tuple[Fitted, Shot]:
        before = fitted.shot.flow.spent
        shot = with_learned_noise(fitted.shot)
        self.spend(shot.flow.spent - before)
        return fitted, shot

    def _rivals(self) -> list[Fitted]:
        """The runners-up, and the best of a few smaller sizes, which other noise may favour."""
        by_size = {len(fitted.shot.values): fitted for fitted in reversed(self.standings)}
        smaller = sorted((size for size in by_size if size < len(self.best.shot.values)), reverse=True)
        return [*self.standings[1:_KEPT], *(by_size[size] for size in smaller[: _KEPT // 2])]

    def start(self, offers: Offers) -> None:
        """From the weak form along the smoothed path, which assumes no equation."""
        path = self.smoothed.path
        for window in _WINDOWS[: 1 + bool(self.smoothed.is_noisy.any())]:
            shot = Shot.at(
                self.empty.flow(), np.zeros(0), path, TrajectoryNoise.first(self.data, self.smoothed, window)
            )
            assert shot is not None
            ranked = propose(self.empty, WeakForm(shot, self.smoothed), self.features, offers)
            proposals = {state: self._shortlist(state, found, _FIRST_TRIED) for state, found in ranked.items()}
            for rank in range(_FIRST_TRIED):
                equations = {state: found[min(rank, len(found) - 1)] for state, found in proposals.items() if found}
                self.consider(self.empty.replacing(equations), path)
            for state, found in proposals.items():
                self.substitute(state, found)
            self.spend(shot.flow.spent)
        self.review()

    def _shortlist(self, state: int, proposals: Sequence[Proposal], count: int) -> list[Equation]:
        """The best few, and the best of each smaller size, as its inner constants have not been fitted yet."""
        allowed = list(islice((proposal for proposal in proposals if self.allows(state, proposal.equation)), count))
        leading = [equation for score, equation in allowed if score < allowed[0].score + _REACH]
        by_size = {len(equation): equation for _, equation in reversed(proposals)}
        return [*leading, *(equation for size, equation in by_size.items() if leading and 0 < size < len(leading[0]))]

    def substitute(self, state: int, equations: Iterable[Equation], again: bool = False) -> None:
        """Try each in the best system."""
        for equation in equations:
            system, path = (
                (self.best.system, self.best.shot.path) if self.standings else (self.empty, self.smoothed.path)
            )
            self.consider(system.replacing({state: equation}), path, again)

    def improve(self, offers: Offers) -> None:
        """Vary one equation at a time of the best systems, until that gains nothing."""
        self._varied, idle = set(), 0
        while idle < (_PATIENCE if self.inexact() else 1):
            self.review()
            fresh = (fitted for fitted in self.standings if fitted.system.key not in self._varied)
            parent = next(fresh, None)
            if parent is None or parent.total > self.best.total + _REACH:
                return
            self._varied.add(parent.system.key)
            before, parent.shot.flow.spent = self.best, 0.0
            proposals = propose(parent.system, WeakForm(parent.shot), self.features, offers)
            self.spend(parent.shot.flow.spent)
            for state, found in proposals.items():
                self._vary(parent, state, found)
            self.consider(
                parent.system.replacing({k: found[0].equation for k, found in proposals.items()}), parent.shot.path
            )
            idle = 0 if self.best.total < before.total - _LEAST_GAIN else idle + 1
        self.review()

    def _vary(self, parent: Fitted, state: int, proposals: Sequence[Proposal]) -> None:
        is_new = [parent.system.replacing({state: equation}).key not in self._tried for _, equation in proposals]
        near = [p for p, new in zip(proposals, is_new) if new and p.score < proposals[0].score + _REACH]
        equation = parent.system.equations[state]
        # Constants inside a term start from rough values, so its sums may be far better than they are ranked.
        curved: dict[object, Equation] = {}
        for _, other in compress(proposals, is_new):
            for term in other if len(other) <= len(equation) else ():
                if term.values and term not in equation:
                    curved.setdefault(term.form, other)
        for other in [*self._shortlist(state, near, _TRIED), *islice(curved.values(), _CURVES_TRIED)]:
            self.consider(parent.system.replacing({state: other}), parent.shot.path)
        for gone in equation if len(equation) > 1 else ():
            fewer = {term: weight for term, weight in equation.items() if term is not gone}
            self.consider(parent.system.replacing({state: fewer}), parent.shot.path)
