"""`discover_system`: from trajectories to their equations, within a budget."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError
from ufosym.core.trees import size
from ufosym.dynamics.candidates import Equation, Term, terms_of
from ufosym.dynamics.features import Features, Offer, Offers
from ufosym.dynamics.finish import Solved, as_found, blows_up, tidied
from ufosym.dynamics.proposals import WEIGHT_COST
from ufosym.dynamics.selection import Selection
from ufosym.dynamics.shooting import flow_of, shoot, with_learned_noise
from ufosym.dynamics.smoothing import Smoothed, smooth
from ufosym.dynamics.trajectories import Trajectories
from ufosym.estimators.priors import Priors, Stages, plain_guesses
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES
from ufosym.fitting.parameters import free_floats
from ufosym.mold.pool import Pool
from ufosym.priors.constraints import Admissible, Constraints
from ufosym.search.problem import Problem
from ufosym.search.settings import WORK_PER_EFFORT

_MOST_NODES = 1600  # Systems are chosen on so many. The chosen one is then fitted to all.
_SEARCH_ROWS = 200
# Shares of the effort. Smoothed slopes show little detail, so a long search of them would only fit their errors.
_FIRST_SHARE, _CLEAN_SEARCH_SHARE, _BRIEF_SEARCH_SHARE = 0.35, 0.4, 0.1
_FINALISTS, _FINALIST_MARGIN = 5, 6.0  # Systems that are tidied, and the nats by which they may trail the best.
_SHORT_COST = 21.0  # Nats. The search seldom beats an equation that explains the data for less.
_APPROXIMATION_COST = 32.0  # A dearer one may be an approximation, even if it is exact along the path.
_LARGEST_PROPOSAL = 60  # Nodes. The search's larger formulas are approximations.
_size = lru_cache(maxsize=4096)(size)


class Rules(NamedTuple):
    """What the user allows and knows. `priors` and `constraints` go by the state's place."""

    pool: Pool
    max_size: int
    priors: Mapping[int, Priors]
    constraints: Mapping[int, Constraints | None]


def slopes_table(data: Trajectories, smoothed: Smoothed, state: int, most: int = _SEARCH_ROWS) -> Dataset:
    """One state's smoothed slopes against the smoothed variables, at rows far enough apart to differ."""
    count = min(len(data.t), most, max(int(2 * len(data.t) / max(smoothed.width, 2.0)), 40))
    rows = np.linspace(0, len(data.t) - 1, count).round().astype(int)
    X, weight = data.nodes(smoothed.path)[rows], smoothed.doubts[rows, state] ** -2.0
    return Dataset(X, smoothed.slopes[rows, state], data.variables, np.maximum(weight, 1e-16 * weight.max()))


class _Discovery:
    def __init__(self, data: Trajectories, smoothed: Smoothed, rules: Rules, stages: Stages) -> None:
        self.data, self.smoothed, self.rules, self.stages, self.budget = data, smoothed, rules, stages, stages.budget
        self.priors, self.problems = rules.priors, {state: self._problem(state) for state in data.unknown}
        self.tests = {state: problem.with_pool_limits().admissible for state, problem in self.problems.items()}
        self.chosen: dict[int, sp.Expr] = {}  # By the search, for the smoothed slopes.
        self.guesses = {state: self._guesses(state) for state in data.unknown}
        guessed = frozenset(term.form for exprs in self.guesses.values() for expr in exprs for term in terms_of(expr))
        self.features = Features(data.variables, data.nodes(smoothed.path), rules.pool, guessed, stages.seed)
        self.selection = Selection(data, smoothed, self.allows, self.features)
        self.terms: dict[int, list[Term]] = {state: [] for state in data.unknown}  # From the search's formulas.

    def _problem(self, state: int) -> Problem:
        table, constraints = slopes_table(self.data, self.smoothed, state), self.rules.constraints[state]
        test = None if constraints is None else constraints.bind(table.symbols, table.X, table.y)
        loss = LOSSES["squared" if self.smoothed.is_noisy[self.data.witness(state)] else "auto"]
        return Problem(table, loss, self.rules.pool, self.rules.max_size, admissible=test)

    def _guesses(self, state: int) -> list[sp.Expr]:
        """Fitted to the smoothed slopes. The search refuses any that has no value there."""
        problem = self.problems[state]
        fitted = (guess.fitted(problem, problem.likelihood) for guess in self.priors[state].guesses)
        return [expr for expr in fitted if expr is not None]

    def _has_unit(self, state: int, term: Term) -> bool:
        units = self.priors[state].units
        return units is None or (not term.values and units.dimensions(term.form))

    def offers(self, plain: bool = False) -> Offers:
        """The features, or only the `plain` ones, and the terms that the search has found."""
        features, offers = self.features, {}
        for state, terms in self.terms.items():
            places = features.plain if plain else np.arange(len(features.bank.costs))
            if self.priors[state].units:
                places = places[[all(self._has_unit(state, term) for term in features.terms(k)) for k in places]]
            offers[state] = Offer(places, terms)
        return offers

    def allows(self, state: int, equation: Equation) -> bool:
        if sum(_size(term.form) + 2 for term in equation) > self.rules.max_size + 2 * len(equation):
            return False
        searched = {term.form for term in self.terms[state]}
        if not all(term.form in searched or self._has_unit(state, term) for term in equation):
            return False
        test = self.tests[state]
        return test is None or test(sp.Add(*(weight * term.expr for term, weight in equation.items())))

    def passes(self, solved: Solved) -> bool:
        exprs, tests = solved.exprs, self.tests
        return all(size(exprs[k]) <= self.rules.max_size and (not test or test(exprs[k])) for k, test in tests.items())

    @contextmanager
    def stage(self, share: float) -> Iterator[None]:
        part, selection = self.budget.part(share), self.selection
        part.best = lambda: sp.Tuple(*as_found(selection.best).exprs)
        selection.spend = lambda work: part.spend(work / WORK_PER_EFFORT) if selection.standings else None
        with part.stage():
            yield

    def search(self, states: Sequence[int], share: float) -> dict[int, list[sp.Expr]]:
        """For each of these states, the search's formulas for its smoothed slopes, the chosen one first."""
        found = {}
        for state in states:
            problem, priors = self.problems[state], self.priors[state]
            if isinstance(problem.admissible, Admissible):
                priors = replace(priors, seeds=tuple(plain_guesses(problem.admissible)))
            part = self.budget.part(share / len(states))
            result = priors.search(problem, Stages(part, self.stages.seed, self.stages.threads))
            self.chosen[state] = result.chosen[1]
            formulas = (expr for _, expr in result.front if size(expr) <= _LARGEST_PROPOSAL)
            found[state] = list(dict.fromkeys([*self.guesses[state], result.chosen[1], *formulas]))
        return found

    def adopt(self, formulas: Mapping[int, Sequence[sp.Expr]]) -> None:
        """Try the search's formulas whole, and keep their terms."""
        selection, equations = self.selection, {k: list(map(terms_of, exprs)) for k, exprs in formulas.items()}
        for state, own in equations.items():
            self.terms[state] += [term for equation in own for term in equation]
        system = selection.best.system if selection.standings else selection.empty
        selection.consider(
            system.replacing({state: own[0] for state, own in equations.items()}), self.smoothed.path, True
        )
        for state, own in equations.items():
            selection.substitute(state, own, again=True)

    def as_searched(self) -> Iterator[Solved]:
        """The search's own choice, with its constants refitted if the pool lets them move, and then as it is."""
        data, noise = self.data, self.selection.noise
        exprs = [
            self.chosen[k] if k in self.chosen else data.states[data.velocities[k]] for k in range(len(data.states))
        ]
        freed = [] if self.rules.pool.limited_kinds else [free_floats(sp.Tuple(*exprs))]
        for forms, values in [*freed, (exprs, {})]:
            shot = shoot(flow_of(forms, list(values), data), np.array([*values.values()]), self.smoothed.path, noise)
            if shot is not None:
                yield Solved(tuple(forms), tuple(values), with_learned_noise(shot), 0.0)

    def _cost(self, state: int) -> float:
        """Of an equation of the best system, with a usual price for each constant."""
        system = self.selection.best.system
        return sum(system.cost(term) + WEIGHT_COST * (1 + len(term.values)) for term in system.equations[state])

    def ranked(self) -> Iterator[Solved]:
        """Systems in the order in which they should be preferred."""
        selection, unknown = self.selection, self.data.unknown
        if self.rules.pool.is_restricted:  # Sums of terms with free weights are outside such a pool.
            self.search(unknown, _CLEAN_SEARCH_SHARE)
            yield from self.as_searched()
            return
        with self.stage(_FIRST_SHARE):
            # Low products go first. Among all terms, odd ones would fit the errors of the smoothed path.
            for plain in (True, False):
                if selection.inexact() or max(map(self._cost, unknown)) > _SHORT_COST:
                    selection.start(offers := self.offers(plain))
                    selection.improve(offers)
        unexplained = selection.unexplained()
        wanted = [k for k in unknown if k in unexplained or self._cost(k) > _SHORT_COST or self.priors[k].guesses]
        if wanted and (self.budget.has_time or not selection.standings):
            is_clean = selection.noise.is_clean.any() or not self.smoothed.is_noisy.any()
            is_open = unexplained or any(self._cost(k) > _APPROXIMATION_COST for k in wanted)
            share = _CLEAN_SEARCH_SHARE if is_clean and is_open else _BRIEF_SEARCH_SHARE
            formulas = self.search(wanted, share)
            with self.stage(self.budget.unallotted):
                self.adopt(formulas)
                selection.review()
                selection.improve(self.offers())
        leaders = selection.standings[: _FINALISTS if self.budget.has_time else 1]
        leaders = [fitted for fitted in leaders if fitted.total <= leaders[0].total + _FINALIST_MARGIN]
        yield from sorted(map(tidied, leaders), key=lambda solved: solved.total)
        yield from map(as_found, selection.standings)
        if len(self.chosen) == len(unknown):
            yield from self.as_searched()


def on_all_nodes(solved: Solved, data: Trajectories, smoothed: Smoothed, bounds: np.ndarray | None = None) -> Solved:
    """A system that was fitted to an excerpt, fitted to the whole."""
    shot, known = solved.shot, solved.shot.noise
    if known.data is data:
        return solved
    stretch = math.sqrt(data.usual_span / known.data.usual_span)
    path = smoothed.path.copy()
    path[:, data.hidden] = shot.path[known.data.origins.searchsorted(np.arange(len(path)), "right") - 1][:, data.hidden]
    noise = replace(known, data=data, disturbance=known.disturbance * stretch).about(path)
    whole = shoot(shot.flow, shot.values, path, noise, bounds=bounds)
    if whole:  # The smoothed path follows the noise a little, and weights taken from it would bias the constants.
        whole = shoot(shot.flow, whole.values, whole.path, noise.about(whole.path), bounds=bounds)
    if whole is None:
        raise DataError("The system that fits parts of the record cannot be integrated over all of it.")
    return replace(solved, shot=whole)


def excerpt_of(data: Trajectories, smoothed: Smoothed) -> tuple[Trajectories, Smoothed]:
    if len(data.t) <= _MOST_NODES:
        return data, smoothed
    part = data.excerpt(_MOST_NODES, max(int(smoothed.width / 2), 1))
    return part, smoothed.excerpt(part.origins)


def discover_system(data: Trajectories, rules: Rules, stages: Stages) -> tuple[Solved, list[Solved]]:
    """The chosen system, and its rivals."""
    smoothed = smooth(data)
    discovery = _Discovery(*excerpt_of(data, smoothed), rules, stages)
    for solved in discovery.ranked():
        with suppress(DataError):
            if discovery.passes(chosen := on_all_nodes(solved, data, smoothed)) and not blows_up(chosen):
                return chosen, list(map(as_found, discovery.selection.standings[: 2 * _FINALISTS]))
    if stages.budget.interrupted:
        raise KeyboardInterrupt
    raise DataError(
        "Every system that was tried blows up from the measured starts, or breaks a constraint. "
        "Loosen the constraints, or raise the effort."
    )
