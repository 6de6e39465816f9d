"""The search for one output whose table has groups or categories. It runs ordinary searches as its stages."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError, suggestion
from ufosym.core.host import one_blas_thread
from ufosym.core.trees import split_index
from ufosym.estimators.formula import typed_indices
from ufosym.estimators.priors import Guess, Priors, Stages
from ufosym.estimators.validation import Rule, whole
from ufosym.fitting.group_starts import find_group_constants
from ufosym.fitting.groups import GroupModel, Varying
from ufosym.priors.constraints import Admissible
from ufosym.priors.group_templates import fill_group_template, with_group_constants
from ufosym.search.groups.finish import finish
from ufosym.search.groups.forms import Proposal, population_expr
from ufosym.search.groups.judge import Judge
from ufosym.search.groups.rounds import GroupSearch, Plan, Stage, sample_of
from ufosym.search.problem import Problem, Result, Stop
from ufosym.search.settings import WORK_PER_EFFORT

GROUPS = Rule("a column's name or place", lambda value: isinstance(value, str) or whole(0).test(value)).or_none()
_SEARCHING = 0.9  # Of the budget. The rest is for fitting the front to every row.
_REMEMBERED = 8


def group_columns(model: Any) -> set[str | int]:
    """What `groups` names, and the indices in the model's template and guesses."""
    guesses = [model.guesses] if isinstance(model.guesses, str | sp.Basic) else model.guesses or ()
    indices = {index for formula in (model.template or "", *guesses) for index in typed_indices(formula)}
    return indices | (set() if model.groups is None else {model.groups})


def group_place(model: Any) -> int | None:
    """The place of the column that `groups` names."""
    names = [symbol.name for symbol in model.symbols_]
    if model.groups in range(len(names)):
        return int(model.groups)
    if model.groups is not None and model.groups not in names:
        known = ", ".join(names[:12]) + ", ..." * (len(names) > 12)
        raise SettingError(
            f"groups is {model.groups!r}, but the columns are {known}.{suggestion(str(model.groups), names)}"
        )
    return None if model.groups is None else names.index(model.groups)


def _obstacle(model: Any, priors: Priors, problem: Problem, outputs: int) -> str | None:
    """A setting under which the constants of a formula cannot be refitted freely."""
    test, categories = problem.admissible, {problem.data.symbols[k] for k in problem.data.categories}
    obstacles = {
        "grammar": priors.grammar is not None,
        "share_blocks": getattr(model, "share_blocks", False) and outputs > 1,
        "a pool that limits the numbers": problem.pool.limited_kinds,
        "constraints on a categorical column": isinstance(test, Admissible)
        and categories & {*test.required, *test.directions},
    }
    return next((name for name, applies in obstacles.items() if applies), None)


def _varying(parameters: tuple[sp.Symbol, ...], problem: Problem) -> dict[sp.Symbol, Varying]:
    names = [symbol.name for symbol in problem.data.symbols]
    indices = {symbol: column for symbol in parameters if (column := split_index(symbol.name)[1])}
    for symbol, column in indices.items():
        if column not in names:
            raise SettingError(f"The formula has {symbol}, but {column} is not a column.{suggestion(column, names)}")
    return {symbol: Varying(names.index(column)) for symbol, column in indices.items()}


def _starts(guesses: tuple[Guess, ...], judge: Judge, main: int, seed: int) -> list[Proposal]:
    """Each guess as it was typed if it has indices, and else with all its constants free to vary."""
    starts = []
    for guess in (guess for guess in guesses if guess.parameters):
        varying = _varying(guess.parameters, judge.problem) or dict.fromkeys(guess.parameters, Varying(main))
        model = GroupModel(guess.form, guess.parameters, varying, bounds=guess.bounds)
        if (fit := find_group_constants(model, judge.data, judge.likelihood, guess.start, seed)) is not None:
            starts.append(Proposal(fit.model, fit.values))
    return starts


def _stage(priors: Priors, stages: Stages) -> Stage:
    """An ordinary search, under the units and the template if there are any."""
    if priors.units is None and priors.template is None:
        return stages.if_time

    def search(problem: Problem, name: str, share: float) -> Result | None:
        if not stages.budget.has_time:
            return None
        inner = Stages(stages.budget.part(share), stages.seed, stages.threads)
        return replace(priors, guesses=(), seeds=()).search(problem, inner)

    return search


def search_output(model: Any, priors: Priors, problem: Problem, stages: Stages, output: int, outputs: int) -> Result:
    """With constants for each group or category where the table has any, and else as `priors.search` does."""
    groups, data = group_place(model), problem.data
    template = priors.template and with_group_constants(priors.template, data)
    is_typed = template is not None and bool(_varying(template.parameters, problem))
    obstacle = _obstacle(model, priors, problem, outputs)
    if obstacle and (group_columns(model) or is_typed):
        raise SettingError(f"Constants for each group and {obstacle} cannot be used together.")
    if obstacle or max(data.categories.values(), default=1) == 1 or (template and not is_typed and groups is None):
        return priors.search(problem, stages)
    problem = replace(problem, data=data.without_copies() if problem.likelihood.is_open else data)
    total, stages = stages.budget, replace(stages, budget=stages.budget.part(_SEARCHING))
    with np.errstate(all="ignore"), one_blas_thread():
        sample = sample_of(problem.data, groups, np.random.default_rng(stages.seed))
        judge = Judge(replace(problem, data=sample), stages.seed, lambda: stages.budget.has_time)
        plain, stop = _run(replace(priors, template=template), problem, stages, judge, groups, is_typed)
        ranked = judge.ranked
        stages.memory.formulas = [population_expr(leader.fit) for leader in ranked[:_REMEMBERED]]
        stages.memory.fits += 1
        if plain and (plain.stop is Stop.EXACT or not ranked or not ranked[0].fit.model.varying):
            return plain
        judge.go_on = lambda: total.has_time
        return finish(problem, judge, groups, stop, str(output) * (outputs > 1))


def _run(
    priors: Priors, problem: Problem, stages: Stages, judge: Judge, groups: int | None, is_typed: bool
) -> tuple[Result | None, Stop]:
    """Fill the judge with models. Returns the result on the pooled rows, and why the search stopped."""
    is_free = priors.units is None and priors.template is None and not problem.pool.is_restricted
    budget = stages.budget
    effort = (budget.deadline - budget.started) * 1e9 / WORK_PER_EFFORT if budget.is_timed else budget.effort
    seeded = replace(problem, guesses=tuple(stages.memory.formulas))
    search = GroupSearch(seeded, Plan(groups, is_free), _stage(priors, stages), judge, effort)
    try:
        if priors.template is not None and is_typed:
            varying = _varying(priors.template.parameters, problem)
            fill_group_template(priors.template, varying, judge, stages.if_time, stages.seed)
        else:
            search.run(_starts((*priors.guesses, *priors.seeds), judge, search.main, stages.seed))
    except KeyboardInterrupt:
        if not judge.ranked:
            raise
        budget.interrupt()
    if budget.interrupted or search.is_exact:
        return search.plain, Stop.INTERRUPTED if budget.interrupted else Stop.EXACT
    return search.plain, Stop.NOISE_FLOOR if search.is_settled else Stop.BUDGET
