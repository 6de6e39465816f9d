"""The search for the mean of counts, which is never negative. It is sought as it is, and then by its logarithm."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined
from ufosym.estimators.checkpoints import Memory
from ufosym.estimators.priors import Priors, Stages
from ufosym.fitting.groups import GroupFit
from ufosym.fitting.likelihoods.counts import LogCounts, NegativeBinomial
from ufosym.numerics.intervals import enclose
from ufosym.search.groups.finish import GroupResult
from ufosym.search.problem import Problem, Result, Stop
from ufosym.syntax.limits import call_is_too_large

Search = Callable[[Priors, Problem, Stages], Result]
_FLOOR_NODES = 2  # Of Max(0, ...).
_LOG_SHARE = 0.5  # Of the budget.
_LOG_STAGES = "logarithm"  # Their name in the memory.


def never_negative(expr: sp.Expr, ranges: Mapping[sp.Symbol, tuple[float, float]] | None = None) -> sp.Expr:
    """The formula, with a floor at zero unless it is sure to stay above that for any inputs.

    >>> x = sp.Symbol("x")
    >>> never_negative(2 * sp.exp(-x) + 1), never_negative(2 * x + 1)
    (1 + 2*exp(-x), Max(0, 2*x + 1))
    """
    return expr if enclose(expr, ranges or {}).low >= 0 else sp.Max(0, expr, evaluate=False)


def _fits(result: Result) -> Mapping[sp.Expr, GroupFit]:
    return result.fits if isinstance(result, GroupResult) else {}


def _table_ranges(fit: GroupFit) -> dict[sp.Symbol, tuple[float, float]]:
    shared = fit.values.shared
    return {key: (min(*table, shared[key]), max(*table, shared[key])) for key, table in fit.values.tables.items()}


def _wrapped(result: Result, new: Mapping[sp.Expr, sp.Expr], fits: Mapping[sp.Expr, GroupFit]) -> GroupResult:
    """With the `new` formulas in place of the old, and with these `fits` for the old ones."""
    chosen, *front = ((error, new[expr]) for error, expr in (result.chosen, *result.front))
    scores = {new[expr]: score for expr, score in result.scores.items() if expr in new}
    fits = {new[expr]: fit for expr, fit in fits.items() if expr in new}
    return GroupResult(**vars(result) | {"chosen": chosen, "front": front, "scores": scores, "fits": fits})


def _floored(result: Result) -> GroupResult:
    fits, new = dict(_fits(result)), {}
    for _, expr in (result.chosen, *result.front):
        new[expr] = never_negative(expr, _table_ranges(fits[expr]) if expr in fits else None)
    for expr, fit in fits.items():
        if new.get(expr, expr) is not expr:
            fits[expr] = replace(fit, model=replace(fit.model, form=never_negative(fit.model.form)))
    return _wrapped(result, new, fits)


def _exp(expr: sp.Expr) -> sp.Expr:
    """sympy would take the constant term out, and so hide the terms' common scale."""
    return sp.exp(expr) if expr.is_number else joined(sp.exp, [expr])


def _exponentiated(result: Result) -> GroupResult:
    """A result for the logarithm of the mean, as one for the mean. The constants' information is the same."""
    assert isinstance(result.likelihood, LogCounts)
    counts = result.likelihood.counts
    fits = {
        expr: replace(fit, model=replace(fit.model, form=_exp(fit.model.form)), f=np.exp(fit.f), likelihood=counts)
        for expr, fit in _fits(result).items()
    }
    new = {expr: _exp(expr) for _, expr in (result.chosen, *result.front)}
    return replace(_wrapped(result, new, fits), likelihood=counts)


def _may_use_logarithm(priors: Priors, problem: Problem) -> bool:
    """What the user knows is about the mean itself."""
    known = (priors.template, priors.units, priors.grammar, problem.with_pool_limits().admissible)
    has_exp = any(entry.name == "exp" for entry in problem.pool.entries) and not problem.pool.is_restricted
    is_whole = problem.data.y.any() and not (problem.data.y % 1).any()
    return bool(has_exp and is_whole and not priors.guesses and all(part is None for part in known))


def _by_logarithm(search: Search, problem: Problem, stages: Stages) -> GroupResult | None:
    memory = Memory(stages.memory.states.setdefault(_LOG_STAGES, {}))
    own = replace(stages, budget=stages.budget.part(_LOG_SHARE), memory=memory)
    found = search(Priors(), replace(problem, likelihood=LogCounts()), own)
    front = [row for row in found.front if not call_is_too_large("exp", row[1])]  # Such a model could not be saved.
    return None if call_is_too_large("exp", found.chosen[1]) else _exponentiated(replace(found, front=front))


def search_counts(search: Search, priors: Priors, problem: Problem, stages: Stages) -> Result:
    """As `search` does, but no formula of the result is ever negative.

    A signal adds to a background, but the trends in a wide table mostly multiply. So both links compete by score.
    """
    problem = replace(problem, max_size=max(problem.max_size - _FLOOR_NODES, 1))
    if not _may_use_logarithm(priors, problem):
        return _floored(search(priors, problem, stages))
    plain = _floored(search(priors, problem, replace(stages, budget=stages.budget.part(1 - _LOG_SHARE))))
    noise = plain.likelihood
    is_explained = not isinstance(noise, NegativeBinomial) or (plain.stop is not Stop.BUDGET and not noise.excess)
    if is_explained or not stages.budget.has_time or plain.chosen[1] not in plain.scores:
        return plain
    if (other := _by_logarithm(search, problem, stages)) is None:
        return plain
    best, rest = sorted((plain, other), key=lambda result: result.scores.get(result.chosen[1], np.inf))
    front = [*best.front, rest.chosen, *rest.front]
    return replace(best, front=front, scores={**rest.scores, **best.scores}, fits={**rest.fits, **best.fits})
