"""The search for the mean of counts, which is never negative. It is sought as it is, and then by its logarithm."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined
from ufosym.core.trees import size
from ufosym.estimators.checkpoints import Memory
from ufosym.estimators.grouped import search_output
from ufosym.estimators.linked import LinkedOutput, values_of
from ufosym.estimators.priors import Priors, Stages
from ufosym.fitting.groups import GroupFit
from ufosym.fitting.likelihoods.counts import LogCounts, NegativeBinomial
from ufosym.numerics.intervals import enclose
from ufosym.search.groups.finish import GroupResult
from ufosym.search.groups.indicators import rewritten
from ufosym.search.problem import Problem, Result
from ufosym.search.settings import NODE_COST
from ufosym.syntax.limits import call_is_too_large

_TREND_NODE_COST = 0.5  # In nats. Counts that scatter beyond Poisson's law have trends, whose terms come cheap.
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


def _floored(result: Result) -> GroupResult:
    fits, new = dict(_fits(result)), {}
    for _, expr in (result.chosen, *result.front):
        new[expr] = never_negative(expr, _table_ranges(fits[expr]) if expr in fits else None)
        if (fit := fits.get(expr)) and new[expr] is not expr:
            fits[new[expr]] = replace(fit, model=replace(fit.model, form=never_negative(fit.model.form)))
    return rewritten(result, new, fits)


def _exp(expr: sp.Expr) -> sp.Expr:
    """sympy would take the constant term out, and so hide the terms' common scale."""
    return sp.exp(expr) if expr.is_number else joined(sp.exp, [expr])


def _exponentiated(result: Result) -> GroupResult:
    """A result for the logarithm of the mean, as one for the mean. The constants' information is the same."""
    assert isinstance(result.likelihood, LogCounts)
    counts = result.likelihood.counts
    fits = {
        _exp(expr): replace(
            fit, model=replace(fit.model, form=_exp(fit.model.form)), f=np.exp(fit.f), likelihood=counts
        )
        for expr, fit in _fits(result).items()
    }
    new = {expr: _exp(expr) for _, expr in (result.chosen, *result.front)}
    return replace(rewritten(result, new, fits), likelihood=counts)


def _may_use_logarithm(priors: Priors, problem: Problem) -> bool:
    """What the user knows is about the mean itself."""
    known = (priors.template, priors.units, priors.grammar, problem.with_pool_limits().admissible)
    has_exp = any(entry.name == "exp" for entry in problem.pool.entries) and not problem.pool.is_restricted
    is_whole = problem.data.y.any() and not (problem.data.y % 1).any()
    return bool(has_exp and is_whole and not priors.guesses and all(part is None for part in known))


def _by_logarithm(output: LinkedOutput, problem: Problem, stages: Stages) -> GroupResult | None:
    memory = Memory(stages.memory.states.setdefault(_LOG_STAGES, {}))
    own = replace(stages, budget=stages.budget.part(_LOG_SHARE), memory=memory)
    found = output.run(replace(problem, likelihood=LogCounts()), own)
    front = [row for row in found.front if not call_is_too_large("exp", row[1])]  # Such a model could not be saved.
    return None if call_is_too_large("exp", found.chosen[1]) else _exponentiated(replace(found, front=front))


def _length(result: Result, problem: Problem, noise: NegativeBinomial) -> float:
    """In nats, on all rows. The two searches' own scores have other priors, and may come from other samples."""
    data, expr = problem.data, result.chosen[1]
    f = np.maximum(values_of(result, expr, problem), 0.0)
    return noise.fitted(data, f).negative_log(data, f) + (_TREND_NODE_COST if noise.excess else NODE_COST) * size(expr)


def search_counts(model: Any, priors: Priors, problem: Problem, stages: Stages, output: int, outputs: int) -> Result:
    """As `search_output` does, but no formula of the result is ever negative.

    A signal adds to a background, but the trends in a wide table mostly multiply. So both links compete.
    """
    if priors.grammar is not None:  # A floor would not be one of its sentences.
        return search_output(model, priors, problem, stages, output, outputs)
    problem = replace(problem, max_size=max(problem.max_size - _FLOOR_NODES, 1))
    may_use_logarithm = _may_use_logarithm(priors, problem)
    first = replace(stages, budget=stages.budget.part(1 - _LOG_SHARE * may_use_logarithm))
    plain = _floored(search_output(model, priors, problem, first, output, outputs))
    noise = plain.likelihood
    if not (may_use_logarithm and isinstance(noise, NegativeBinomial) and stages.budget.has_time):
        return plain
    other = _by_logarithm(LinkedOutput(model, Priors(), output, outputs), problem, stages)
    if other is None or not all(expr in plain.scores for _, expr in (plain.chosen, *plain.front)):
        return plain
    lengths = [_length(result, problem, noise) for result in (plain, other)]
    scores = {
        expr: score - result.scores[result.chosen[1]] + length
        for result, length in zip((plain, other), lengths)
        for expr, score in result.scores.items()
    }
    best, rest = (plain, other) if lengths[0] <= lengths[1] else (other, plain)
    return replace(best, front=[*best.front, rest.chosen, *rest.front], scores=scores, fits={**rest.fits, **best.fits})
