"""`UFORegressor(tolerance=...)`: the cheapest formula that is within a tolerance on every row."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, SettingError, ToleranceError, check_choice
from ufosym.core.host import one_blas_thread
from ufosym.core.trees import size
from ufosym.estimators.priors import Priors, Stages
from ufosym.estimators.ranges import Box
from ufosym.fitting.minimax import root_mean_square, worst
from ufosym.search.problem import Problem, Result, Stop
from ufosym.shorten.approximation import MINIMAX_SHARE, offer_minimax_forms, offer_searched_forms, weighted
from ufosym.shorten.costs import COSTS
from ufosym.shorten.front import Competition
from ufosym.shorten.results import Accuracy, accuracy_of, not_met
from ufosym.shorten.targets import Target
from ufosym.shorten.tolerance import Tolerance

_TIMED_EFFORTS = (0.01, 0.1, 1.0, 10.0)
_SEARCHED_ROWS = 1024


@dataclass(frozen=True)
class Reached(Result):
    """A result whose front is by cost, with errors as the tolerance measures them. `failure` tells of a miss."""

    costs: Sequence[float] = ()
    max_errors: Sequence[float] = ()
    accuracy: Accuracy | None = None
    failure: ToleranceError | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Goal:
    """A tolerance, and the name of the cost to make least within it."""

    tolerance: Tolerance
    cost: str

    @classmethod
    def of(cls, model: Any) -> "Goal | None":
        """From an estimator's settings. None if they give no tolerance."""
        relative, absolute = (
            0 if setting is None else setting for setting in (model.tolerance, model.absolute_tolerance)
        )
        tolerance = Tolerance.read(relative, absolute, model.norm)
        check_choice("cost", model.cost, COSTS)
        if not tolerance.limit:
            if (model.norm, model.cost) != ("max", "nodes"):
                raise SettingError("norm and cost apply only with a tolerance. Give one, such as tolerance=1e-3.")
            return None
        clashes = {
            f"loss={model.loss!r}": model.loss not in ("auto", "max" if model.norm == "max" else "squared"),
            "quantile": model.quantile is not None,
            "share_blocks": model.share_blocks,
            "groups": model.groups is not None,
        }
        for other in filter(clashes.get, clashes):
            raise SettingError(f"A tolerance and {other} cannot be used together.")
        return cls(tolerance, model.cost)

    def posed(self, problem: Problem) -> Problem:
        """Under the loss and the weights that measure an error as the tolerance does."""
        data = problem.data
        if data.error is not None or (data.weight is not None and np.ptp(data.weight)):
            raise SettingError("A tolerance sets each row's allowed error itself. Leave out y_error and sample_weight.")
        data, likelihood = weighted(data, self.tolerance.scale(data.y, self.tolerance.floor(data.y)), self.tolerance)
        return replace(problem, data=data, likelihood=likelihood)

    def search(self, model: Any, priors: Priors, problem: Problem, stages: Stages, output: int, outputs: int) -> Result:
        """In place of `search_output`."""
        with np.errstate(all="ignore"), one_blas_thread():
            return _Pursuit(self, problem, priors, stages).run()


class _Pursuit:
    def __init__(self, goal: Goal, problem: Problem, priors: Priors, stages: Stages) -> None:
        self.problem, self.priors, self.stages, data = problem, priors, stages, problem.data
        target = Target(data.X, data.y, data.symbols, goal.tolerance, np.random.default_rng(stages.seed))
        codes = list(data.categories)
        target.margins[:, codes] = target.ends[:, codes]
        admissible = problem.admissible or (lambda expr: True)
        self.competition = Competition(target, COSTS[goal.cost], admissible, self.has_time, max_size=problem.max_size)
        self.last: Result | None = None

    def has_time(self) -> bool:
        return self.stages.budget.has_time

    def search(self, share: float, nodes: int, guesses: Sequence[sp.Expr] = ()) -> list[sp.Expr]:
        """One search on a share of the budget. It needs no guesses, as it goes on from the state of the last."""
        stage = replace(self.stages, budget=self.stages.budget.part(share))
        try:
            self.last = self.priors.search(replace(self.problem, max_size=nodes), stage)
        except DataError:  # Nothing so short meets the constraints.
            if not self.competition.is_met:
                raise
            return []
        return [expr for _, expr in (self.last.chosen, *self.last.front)]

    def offer_minimax_forms(self) -> None:
        """Against the clock, in ever broader rounds, so that there is a formula whenever the time runs out."""
        competition, budget, now = self.competition, self.stages.budget, time.perf_counter()
        deadline = budget.part(MINIMAX_SHARE).deadline
        competition.go_on = lambda: self.has_time() and (time.perf_counter() < deadline or not competition.is_met)
        for effort in _TIMED_EFFORTS if budget.is_timed else [budget.effort]:
            offer_minimax_forms(competition, self.problem.pool, effort)
            if time.perf_counter() > (now + deadline) / 2:  # The next round would take twice as long as all before it.
                break
        competition.go_on = self.has_time

    def compete(self) -> None:
        competition, problem, stages, priors = self.competition, self.problem, self.stages, self.priors
        if problem.pool.is_restricted or any(
            part is not None for part in (priors.template, priors.units, priors.grammar)
        ):
            may_round = priors.grammar is None and not problem.pool.limited_kinds
            for expr in self.search(1.0, problem.max_size):  # These prescribe the form, which must stay as it is.
                competition.offer_as_it_is(competition.with_short_weights(expr) if may_round else expr)
            return
        for expr in stages.memory.formulas[:1]:  # The last fit's, so that a warm start is never worse.
            competition.offer_as_it_is(expr)
        self.offer_minimax_forms()
        X, y, scale = competition.target.fitted.take(slice(_SEARCHED_ROWS))  # What is found is refitted to the others.
        self.problem = replace(
            problem, data=weighted(replace(problem.data, X=X, y=y), scale, competition.target.tolerance)[0]
        )
        offer_searched_forms(competition, self.search, problem.max_size)

    def run(self) -> Reached:
        competition, stages, target = self.competition, self.stages, self.competition.target
        try:
            self.compete()
        except KeyboardInterrupt:
            stages.budget.interrupt()
            if not competition.is_met:
                raise
        front = competition.front()
        if not front:
            raise not_met(competition, front)
        chosen = (competition.best or front[-1]).expr
        errors = [target.errors(entry.expr, target.checked) for entry in front]
        rows = [(root_mean_square(each), entry.expr) for each, entry in zip(errors, front)]
        memory = stages.memory
        if not memory.derivations:
            memory.formulas = list(dict.fromkeys([chosen, *memory.formulas]))
        return Reached(
            rows,
            next(row for row in rows if row[1] is chosen),
            self.problem.likelihood,
            Stop.INTERRUPTED if stages.budget.interrupted else Stop.NO_CHEAPER if competition.is_met else Stop.BUDGET,
            gains=self.last.gains if self.last else {},
            costs=[entry.cost for entry in front],
            max_errors=list(map(worst, errors)),
            accuracy=replace(accuracy_of(target), ranges={}),
            failure=None if competition.is_met else not_met(competition, front),
        )


def front_rows(result: Reached) -> list[tuple[int, float, sp.Expr]]:
    return [(size(expr), error, expr) for error, expr in result.front]


def record(model: Any, results: Sequence[Result]) -> None:
    """Add what a tolerance gives to a fitted model. If it was missed, the model keeps the nearest formula."""
    reached = [result for result in results if isinstance(result, Reached)]
    model.accuracies_ = tuple(result.accuracy for result in reached)
    if reached:
        model.front_.attrs["box"] = Box.of(model)
        place = model.front_.columns.get_loc("error")
        model.front_.insert(place + 1, "max_error", [error for result in reached for error in result.max_errors])
        model.front_.insert(place, "cost", [cost for result in reached for cost in result.costs])
    for failure in (result.failure for result in reached if result.failure):
        failure.model = model
        raise failure


def accuracy_notes(model: Any) -> list[str]:
    """For the opening comment of an export: the error of each output's selected formula."""
    notes = []
    for output, (accuracy, row) in enumerate(zip(model.accuracies_, model.selected_)):
        error = model.front_["max_error" if accuracy.tolerance.norm == "max" else "error"].iloc[row]
        lines = accuracy.notes(model.front_["expr"].iloc[row], error)
        notes += [f"Output {output}: " * (len(model.selected_) > 1) + line for line in lines]
    return notes
