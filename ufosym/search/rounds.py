"""The search: short deterministic rounds, in which islands advance side by side and report to one set of standings."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.fitting.likelihoods import EXACT, LOSSES, Noise
from ufosym.fitting.likelihoods.base import root_mean_square
from ufosym.mold.conversion import from_sympy, functions_in
from ufosym.mold.library import Library
from ufosym.mold.shapes import shapes_of
from ufosym.mold.tree import write
from ufosym.search import settings
from ufosym.search.diagnostics import contenders, discounts_the_signal, rests_on_one_row
from ufosym.search.islands.island import Founder, Island, News, Orders
from ufosym.search.islands.runners import Runner, Tasks
from ufosym.search.islands.scheduler import ROLES, Scheduler
from ufosym.search.objective.noise import before_noise, likeliest, working_table
from ufosym.search.objective.objective import Objective
from ufosym.search.objective.sample import Sample, Variables
from ufosym.search.problem import Problem, Stop
from ufosym.search.standings import Standings
from ufosym.search.workspace import Candidate, Workspace, workspace_for

_CHUNK = 16384  # Rows of a large table that are evaluated at a time.
_SAME_WEIGHTS = 0.15  # A spread in the log of the ratio of two sets of weights, below which islands need not restart.


def library_for(problem: Problem, variables: Variables) -> Library:
    """The pool's functions and shapes, and any others that the guesses hold."""
    lows = [low for low, _ in variables.ranges]
    held = [f for guess in (*problem.guesses, *problem.footholds) for f in functions_in(guess)]
    signs, zeros = [low >= 0 for low in lows], [low == 0 for low in lows]
    pool, columns = problem.pool, len(lows) - len(variables.twins)
    return Library(pool.entries, signs, held, shapes_of(pool), zeros, columns, settings.surcharges(pool))


class _Round(NamedTuple):
    """One that has been started, with the standings of its objective."""

    tasks: Tasks
    news: Iterator[News]
    standings: Standings


class Search:
    """Work is counted in estimated nanoseconds of one core, so that no decision reads a clock.

    `whole` is the table that the search answers for, and `gains` are the nats that each proposer has won.
    """

    def __init__(
        self,
        problem: Problem,
        seed: int,
        islands: int = ROLES,
        state: dict[str, Any] | None = None,
        founder: Founder = Island,
    ) -> None:
        self.problem = problem = problem.with_pool_limits()
        self.rounds = int(state["rounds"]) if state else 0
        self.rng = np.random.default_rng([seed, self.rounds])
        self.whole = problem.data.without_copies() if isinstance(problem.likelihood, Noise) else problem.data
        variables = Variables(self.whole)
        self._library = library_for(problem, variables)
        self._source, rows = problem.likelihood.sampled(self.whole, settings.SAMPLE_ROWS, self.rng)
        self.objective = self._clean(Sample(self._source, variables, rows))
        self._arrivals = list(self._library.from_json(state["molds"] if state else ()))
        self._arrivals += self._as_molds(problem.guesses)
        self._starts = [*self._arrivals, *self._as_molds(problem.footholds)]
        self.standings = Standings()
        self.gains: dict[str, float] = defaultdict(float)
        self.spent = self._spent_at_last_gain = self._spent_at_last_review = 0.0
        self._flat_rounds, self._has_been_flat, self._enlargements = 0, False, 0
        self._has_checked_rows = self._fits_all = False
        self._misfit_at_last_review = math.inf
        self._unread: list[_Round] = []
        self._verdicts: dict[Candidate, bool] = {}
        self._scheduler = Scheduler(islands, self.objective, self.rng, founder)

    def _as_molds(self, formulas: Iterable[sp.Expr]) -> Iterator[np.ndarray]:
        for formula in formulas:
            with suppress(UnsupportedError):  # The estimator still weighs it against the result.
                yield write(from_sympy(formula, self.objective.sample.variables.symbols, self._library))

    def _clean(self, sample: Sample) -> Objective:
        problem = self.problem
        likelihood = before_noise(problem.likelihood, sample)
        table = working_table(likelihood, sample)
        objective = Objective(sample, self._library, problem.pool, problem.max_size, likelihood, table)
        if likelihood.has_known_noise:  # Such data are never clean, and so far nothing of them is explained.
            return replace(objective, noise=1.0, library=self._library.priced(sample.prices(1.0)))
        return objective

    @property
    def space(self) -> Workspace:
        return workspace_for(self.objective.library)

    @property
    def is_exact(self) -> bool:
        return self.standings.is_exact(self.objective.table)

    def state(self) -> dict[str, Any]:
        return {"rounds": self.rounds, "spent": self.spent, "molds": self._library.to_json(self._molds())}

    def _molds(self) -> list[np.ndarray]:
        standings = self.standings
        return [found.nodes for found in dict.fromkeys([*(m.item for m in standings.front), *standings.leaders[:3]])]

    def advance(self, run: Runner, work: float = math.inf) -> None:
        """Start a round, which leaves no more than about `work` spent in all, and read the news that are due.

        After the quick phase, news are read a round late. No core then waits for the slowest island, or for a review.
        """
        if self.standings:
            self._review()
        objective, standings = self.objective, self.standings
        rough = objective.noise > settings.ROUGH_ERROR or (objective.noise and self._has_few_settings)
        settled = self._has_been_flat or bool(rough and self.spent > settings.SETTLED_WORK)
        bar = standings.best.score.total + settings.CONTENDING if standings else math.inf
        # An exact fit needs only to be shortened, by the first island. If it leaves outliers, all go on searching.
        broad = self.spent > settings.QUICK_WORK and not self._is_done
        count = self._scheduler.count if broad else ROLES
        quota = min(settings.FIRST_QUOTA + self.spent * settings.QUOTA_GROWTH / count, settings.LARGEST_QUOTA)
        quota = max(min(quota, (work - self.committed) / count), settings.FIRST_QUOTA)
        staff = self._scheduler.staffed(objective, settled, 1 if self._is_done else count, self._molds(), self._columns)
        tasks = [
            (island, Orders(objective, bar, style, () if place % ROLES else self._arrivals, quota, broad, not place))
            for place, (island, style) in enumerate(staff)
        ]
        self._unread.append(_Round(tasks, self._start(run, tasks), standings))
        self._arrivals, self.rounds = [], self.rounds + 1
        self.read_news(run, leave=int(broad))

    def _start(self, run: Runner, tasks: Tasks) -> Iterator[News]:
        return run.start(tasks)

    def best_formula(self) -> sp.Expr:
        return self.objective.sample.variables.defined(self.objective.formula(self.standings.best))

    @property
    def committed(self) -> float:
        """The work that is spent, or has been ordered."""
        return self.spent + sum(orders.quota for unread in self._unread for _, orders in unread.tasks)

    @property
    def _is_done(self) -> bool:
        return self.is_exact and not self.objective.noise

    def read_news(self, run: Runner, leave: int = 0) -> None:
        """Of all rounds but the last `leave`, in a fixed order."""
        while len(self._unread) > leave:
            (tasks, reports, standings), was_done = self._unread.pop(0), self._is_done
            before = self.standings.best.score.total if self.standings else math.inf
            for place, ((island, _), (found, spent, has_stalled, _)) in enumerate(zip(tasks, reports)):
                if standings is not self.standings:  # The objective has changed, so what would have led is judged anew.
                    found = self.objective.judge(self.space, list(filter(standings.add, found)))
                self.spent += spent
                self._arrivals += [candidate.nodes for candidate in found if self._enter(candidate) and place]
                self._scheduler.retire([island] * has_stalled)
                if self._is_done and not was_done:  # It must not matter how far a core had got with the other tasks.
                    run.cancel()
                    others = tasks[place + 1 :] + [task for unread in self._unread for task in unread.tasks]
                    self._scheduler.retire([island for island, _ in others])
                    self._unread.clear()
                    break
            if self.standings and self.standings.best.score.total < before - settings.LEAST_GAIN:
                self._spent_at_last_gain = self.spent

    def _enter(self, candidate: Candidate) -> bool:
        if self.standings and (gain := self.standings.best.score.total - candidate.score.total) > 0:
            self.gains[candidate.origin] += gain if gain < math.inf else 0.0
        return self.standings.add(candidate)

    @property
    def _has_few_settings(self) -> bool:
        return self.objective.sample.data.setting_count <= settings.FEW_SETTINGS

    @property
    def _is_rough_experiment(self) -> bool:
        """Many rows whose inputs were set, and yet much of the target is unexplained."""
        objective = self.objective
        return not (objective.expects_law or objective.sample.is_survey or objective.likelihood.has_known_noise)

    def stop(self) -> Stop | None:
        """Why the search may end now: a fit is exact or at the noise, and no shorter one has turned up for a while."""
        if not self.standings or self._fits_all:
            return None
        idle, best, objective = self.spent - self._spent_at_last_gain, self.standings.best, self.objective
        if (self.is_exact and not objective.noise) or not len(objective.sample.varying):
            # The longer a formula, the likelier that it has a shorter spelling.
            patience = (1e7 + 4e5 * max(best.cost - 14, 0) ** 1.5) * min(best.parameters - 1 + (best.cost > 25), 5)
            reason = Stop.EXACT if self.is_exact else Stop.NOISE_FLOOR
        elif (best.size == 1 or self._is_rough_experiment) and not (self._has_few_settings or self.is_exact):
            return None  # A fast wave or a tangent looks just like noise until it is found.
        elif objective.noise and (self._flat_rounds >= settings.FLAT_ROUNDS or self._has_few_settings or self.is_exact):
            evidence = min(objective.sample.data.setting_count / settings.FEW_SETTINGS, 1.0) ** 0.5
            patience = settings.NOISE_PATIENCE * evidence * (best.cost + 5) * (1 + settings.ROUGHNESS * best.error)
            if objective.is_well_measured:
                patience *= min(best.parameters, settings.SUSPECT_CONSTANTS)
            patience = max(patience, self._spent_at_last_gain)
            reason = Stop.EXACT if self.is_exact else Stop.NOISE_FLOOR
        else:
            return None
        checks = (self._check_single_rows, self.check_on_all_rows, partial(self.check_constraints, 1))
        return None if idle < patience or any(check() for check in checks) else reason

    def _check_single_rows(self) -> bool:
        """An exact formula may owe a term to one mistaken row. Returns whether that is the likelier story."""
        objective, best = self.objective, self.standings.best
        if objective.noise or best.parameters < 2 or not self.problem.likelihood.is_open:
            return False
        if not rests_on_one_row(objective, self.space, best) or self._has_checked_rows:
            return False
        self._has_checked_rows = True
        self._learn_noise(noisy=True, turned=False)
        return bool(self.objective.noise)

    def _review(self) -> None:
        """Take a flat front, or a lasting rough fit, for noise until a fit breaks well below it.

        The noise is learned anew at each such turn, and whenever the work has doubled.
        """
        standings, table, noise = self.standings, self.objective.table, self.objective.noise
        error = max(standings.best.error, table.exact) if noise else standings.least_error
        is_outscored = noise and standings.best.cost < standings.front.members[-1].complexity - settings.FLAT_COST
        self._flat_rounds = self._flat_rounds + 1 if standings.is_flat(table) or is_outscored else 0
        if self.problem.likelihood.has_known_noise:
            self._follow_best()
            return
        flat = self._flat_rounds >= settings.FLAT_ROUNDS
        least_rough = table.exact if self._has_few_settings else settings.ROUGH_ERROR
        rough = error > least_rough and self.spent > settings.FIRST_REVIEW
        noisy = flat or rough or 0 < noise < settings.BREAKTHROUGH * error
        turned = noisy != bool(noise) or (noisy and noise > settings.BREAKTHROUGH * error)
        self._has_been_flat = flat or (self._has_been_flat and not turned)
        is_due, declared = self.spent > 2 * self._spent_at_last_review, self.problem.likelihood
        if turned or (is_due and (noisy or not declared.is_least_squares)):
            # Where outliers may be the signal, the search takes turns at discounting them and at fitting them.
            fits_all = declared.is_open and discounts_the_signal(self.objective, self.space, standings.best)
            self._learn_noise(noisy, turned, fits_all)
            if noisy:
                self.check_on_all_rows()

    def _follow_best(self) -> None:
        """With no noise to learn, the islands only need the working problem to stay near the best formula."""
        old, best = self.objective, self.standings.best
        has_moved = best.score.misfit < self._misfit_at_last_review - settings.RENEWAL_GAIN
        if not (has_moved and self.spent > settings.RENEWAL_WORK * self._spent_at_last_review):
            return
        self._spent_at_last_review, self._misfit_at_last_review = self.spent, best.score.misfit
        f = self.space.values(best.nodes, old.sample.inputs)
        likelihood = old.likelihood.fitted(old.sample.data, f, best.parameters)
        library = self._library.priced(old.sample.prices(best.error))
        self.objective = replace(old, table=working_table(likelihood, old.sample, f), noise=best.error, library=library)
        if library.prices != old.library.prices:
            self._adopt(self.objective, [])
        self._scheduler.dismiss(everyone=True)

    def _learn_noise(self, noisy: bool, turned: bool, fits_all: bool = False) -> None:
        old, space, declared = self.objective, self.space, LOSSES["squared"] if fits_all else self.problem.likelihood
        self._fits_all = fits_all
        space.spent, self._spent_at_last_review = 0.0, self.spent
        objective, extra = replace(self._scheduler.clean, test=old.test), []
        if noisy or not declared.is_least_squares:
            priced = replace(old, library=self._library.priced(old.sample.prices(self.standings.best.error)))
            closest = self.standings.front.members[-1].item
            rivals = contenders(old, space, self.standings)
            found = likeliest(declared, priced, workspace_for(priced.library), rivals, closest)
            if found is None:
                return
            likelihood, leader, f = found
            table = working_table(likelihood, old.sample, f)
            error = max(float(np.mean((table.multiplier * (table.target - f)) ** 2)), table.exact)
            noise = error * (noisy and (error > table.exact or bool(len(likelihood.outliers(old.sample.data, f)))))
            objective, extra = replace(objective, likelihood=likelihood, table=table, noise=noise), [leader]
            if noise:
                objective = replace(objective, library=self._library.priced(old.sample.prices(noise)))
            elif declared.is_least_squares:
                objective = replace(self._scheduler.clean, test=old.test)
        follows = not declared.is_least_squares  # Such a loss sets the weights of the clean islands too.
        if follows:
            self._scheduler.clean = replace(self._scheduler.clean, table=objective.table)
        ratios = np.log(np.maximum(objective.table.multiplier, 1e-300) / np.maximum(old.table.multiplier, 1e-300))
        moved = turned or objective.library.prices != old.library.prices or not np.std(ratios) < _SAME_WEIGHTS
        self._adopt(objective, extra)
        self.spent += space.spent
        if moved:
            self._scheduler.dismiss(everyone=follows)
        if bool(objective.noise) != bool(old.noise) or turned:
            self._spent_at_last_gain = self.spent

    def _adopt(self, objective: Objective, extra: list[Candidate]) -> None:
        """Judge all that has been found anew."""
        self.objective, known = objective, [*extra, *self.standings.candidates]
        self.standings = Standings()
        for candidate in known:  # The best come first, and set a bar that spares most others a full score.
            bar = self.standings.best.score.total + settings.CONTENDING if self.standings else math.inf
            for judged in replace(objective, bar=bar).judge(self.space, [candidate]):
                self.standings.add(judged)

    def values_on_all_rows(self, candidate: Candidate) -> np.ndarray:
        variables, X = self.objective.sample.variables, self.whole.X
        used, values = self._library.columns_of(candidate.nodes).tolist(), np.empty(len(X))
        inputs = np.zeros((len(variables.symbols), min(len(X), _CHUNK)))
        for start in range(0, len(X), _CHUNK):
            part = X[start : start + _CHUNK]
            inputs[used, : len(part)] = variables.values(part, used)
            values[start : start + _CHUNK] = self.space.values(candidate.nodes, inputs)[: len(part)]
        return values

    def check_on_all_rows(self) -> bool:
        """Bring rows that the best formula misses badly into the sample. Returns whether there were any."""
        objective, whole = self.objective, self.whole
        if len(objective.sample.rows) == len(whole) or self._enlargements >= settings.MOST_ENLARGEMENTS:
            return False
        if not self.standings:
            return False
        f = self.values_on_all_rows(self.standings.best)
        spread = replace(objective.likelihood, tail=Noise().tail) if isinstance(objective.likelihood, Noise) else None
        response, multiplier = (spread or objective.likelihood).working(whole, f)
        least = 10 * EXACT * root_mean_square((multiplier * response)[objective.sample.rows])
        if objective.likelihood.has_known_noise:  # The worst misses would bias the sample. Only undefined rows join it.
            least = np.finfo(float).max
        sample = objective.sample.enlarged(self._source, np.abs(multiplier * (response - f)), least, self.rng)
        if sample is None:
            return False
        self._enlargements += 1
        self._scheduler.clean = self._clean(sample)
        self._scheduler.dismiss(everyone=True)
        self._restart(replace(self._scheduler.clean, test=objective.test))
        return True

    @property
    def free_share(self) -> float:
        """Of the budget, for which constraints are tested only on a formula that would be returned."""
        is_close = self.standings and self.standings.least_error < settings.ROUGH_ERROR and not self._has_been_flat
        return settings.LAW_UNCONSTRAINED_SHARE if is_close else settings.UNCONSTRAINED_SHARE

    def check_constraints(self, leaders: int = settings.PROVED_LEADERS) -> bool:
        """From now on test every formula, if the best one fails the user's test. Returns whether that is so.

        A test may have a quick `screen` that needs no proofs. That is tried first, and serves while any of the
        `leaders` passes in full.
        """
        test, is_first = self.problem.admissible, self.objective.test is None
        if test is None or self.objective.test is test:
            return False
        for leader in self.standings.leaders[: 1 if is_first else leaders]:
            if leader not in self._verdicts:
                self._verdicts[leader] = self.objective.passes(leader, test)
            if self._verdicts[leader]:
                return False
        self._arrivals += [*self._starts, *self._molds()]
        self._scheduler.bind(everyone=self.is_exact)
        self._restart(replace(self.objective, test=getattr(test, "screen", test) if is_first else test))
        return True

    def _restart(self, objective: Objective) -> None:
        self._adopt(objective, [])
        self._flat_rounds, self._has_been_flat, self._spent_at_last_gain = 0, False, self.spent
        self._misfit_at_last_review = math.inf

    def conclude(self, hurried: bool) -> None:
        """However the search ended, the choice needs the constraints to hold and the noise to be known."""
        hurried = hurried and not self._fits_all
        if not (hurried and self.objective.noise):  # Under noise, the choice itself is made on all rows.
            self.check_on_all_rows()
        self.check_constraints()
        if not self.standings or (hurried and self.objective.noise) or self.problem.likelihood.has_known_noise:
            return
        if self.objective.noise or self.standings.best.error > self.objective.table.exact:
            self._learn_noise(noisy=True, turned=False)
        else:
            self._check_single_rows()
        self.check_constraints()

    def _columns(self) -> np.ndarray:
        """The varying columns, the most promising first if there are many: those in use, then the relevant ones."""
        sample = self.objective.sample
        if len(sample.varying) - len(sample.variables.twins) <= settings.FOCUS:
            return sample.varying
        scores, residual = np.zeros(len(sample.inputs)), self.objective.table.target
        if self.standings:
            best = self.standings.best
            residual = residual - self.space.values(best.nodes, sample.inputs)
            scores[self._library.columns_of(best.nodes)] = 1.0
        relevance = sample.relevance(residual)
        jitter = self.rng.random(len(scores)) * 0.3 * (scores + 0.1) * bool(self.standings)
        scores += relevance / (relevance.max() or 1.0) + jitter
        return sample.varying[np.argsort(-scores[sample.varying], kind="stable")]
