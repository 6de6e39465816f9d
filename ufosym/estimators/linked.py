"""The search for one output under a link: a log-odds, or the logarithm of a mean count.

Such a table seldom holds one clean curve for each group. So the levels of a category enter the ordinary search as
indicators, small effects join its formula, and at last the indicators are written as tables.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.host import one_blas_thread
from ufosym.core.trees import size
from ufosym.estimators.grouped import group_columns, search_output
from ufosym.estimators.priors import Priors, Stages
from ufosym.numerics.evaluation import evaluate
from ufosym.search.finish.effects import Blend, Effects
from ufosym.search.groups.finish import GroupResult
from ufosym.search.groups.indicators import with_tables
from ufosym.search.problem import Problem, Result

_SEARCHED_LEVELS = 12  # A category with more has too many indicators to combine, and enters only as a small effect.
_MOST_LEVELS = 400  # Of all categories. More are left to the search for groups, whose cost is linear in them.
_SEARCHING = 0.95  # Of the budget.


def values_of(result: Result, expr: sp.Expr, problem: Problem) -> np.ndarray:
    """Of one of a result's formulas, on the problem's rows."""
    fit = result.fits.get(expr) if isinstance(result, GroupResult) else None
    return fit.f if fit else evaluate(expr, problem.data.symbols, problem.data.X)


def _with_few_levels(problem: Problem) -> Problem:
    data = problem.data
    few = {column: count for column, count in data.categories.items() if count <= _SEARCHED_LEVELS}
    if few == data.categories:
        return problem
    X = data.X.copy()
    X[:, list(data.categories.keys() - few.keys())] = 0.0
    return replace(problem, data=replace(data, X=X, categories=few))


class LinkedOutput:
    """`search`, `add_effects`, `refit` and `finish`, in that order. Their problems may differ in the offset alone.

    Where the user has prescribed the form, the search's formula stays as it is. `f` holds the present values.
    """

    def __init__(self, model: Any, priors: Priors, output: int = 0, outputs: int = 1) -> None:
        self.model, self.priors, self.output, self.outputs = model, priors, output, outputs
        self._blend: Blend | None = None

    def _is_free(self, problem: Problem) -> bool:
        priors, categories = self.priors, problem.data.categories
        is_prescribed = any(part is not None for part in (priors.template, priors.units, priors.grammar))
        needs_groups = bool(group_columns(self.model)) or sum(categories.values()) > _MOST_LEVELS
        needs_groups = needs_groups or (bool(categories) and problem.admissible is not None)
        return not (is_prescribed or priors.guesses or problem.pool.is_restricted or needs_groups)

    def search(self, problem: Problem, stages: Stages) -> None:
        if self._is_free(problem):
            self.result = self.priors.search(
                _with_few_levels(problem), replace(stages, budget=stages.budget.part(_SEARCHING))
            )
        else:
            self.result = search_output(self.model, self.priors, problem, stages, self.output, self.outputs)
        self.f, self._budget = values_of(self.result, self.result.chosen[1], problem), stages.budget

    def add_effects(self, problem: Problem) -> None:
        if self._is_free(problem):
            with np.errstate(all="ignore"), one_blas_thread():
                effects = Effects(problem)
                self._score, self._blend = effects.best(self.result, lambda: self._budget.has_time)
            self._rows, self._test = effects.rows, problem.with_pool_limits().admissible
            if self._test is not None and not self._test(self._blend.expr):
                self._blend = None
            self.refit(problem)

    def refit(self, problem: Problem) -> None:
        if self._blend is not None:
            self._blend.fit(problem.data.take(self._rows))
            is_whole = len(self._rows) == len(problem.data)
            self.f = self._blend.f if is_whole else values_of(self.result, self._blend.expr, problem)

    def _tabulated(self, result: Result, problem: Problem) -> Result:
        with np.errstate(all="ignore"):
            return with_tables(result, problem.data, str(self.output) * (self.outputs > 1))

    def finish(self, problem: Problem) -> Result:
        result, blend = self.result, self._blend
        if not self._is_free(problem):
            return result
        front = [row for row in result.front if row[1] in result.scores]
        scores = {result.chosen[1]: min(result.scores.values(), default=0.0), **result.scores}
        result = replace(result, front=front, scores=scores)
        if blend is not None and (self._test is None or self._test(blend.expr)):
            chosen = (problem.likelihood.error(problem.data, self.f), blend.expr)
            blended = replace(result, chosen=chosen, front=[*front, result.chosen], likelihood=blend.likelihood)
            blended = self._tabulated(replace(blended, scores={**scores, chosen[1]: self._score}), problem)
            if size(blended.chosen[1]) <= problem.max_size:
                return blended
        return self._tabulated(result, problem)

    def run(self, problem: Problem, stages: Stages) -> Result:
        self.search(problem, stages)
        self.add_effects(problem)
        return self.finish(problem)
