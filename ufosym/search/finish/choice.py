"""From the search's standings to its result: the chosen formula, and the front that the user sees."""

import math
import time
from itertools import pairwise

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError
from ufosym.core.trees import size
from ufosym.fitting.front import Front
from ufosym.search import settings
from ufosym.search.finish.consensus import Consensus
from ufosym.search.finish.tidying import Tidier
from ufosym.search.objective.risks import odd_exponents
from ufosym.search.problem import Result, Scored, Stop
from ufosym.search.rounds import Search
from ufosym.search.workspace import Candidate

_FINALISTS = 6  # Of a large table's leaders, which are compared on all of its rows.
_ERROR_BAR_TIME = 0.008  # Seconds that the estimator will spend on each row of the front.
_ROUNDING_TIME = 0.1  # Seconds before the deadline after which the front's rows are no longer rounded.


def _ranked(search: Search, consensus: Consensus) -> list[Candidate]:
    """By score. If the search saw only a sample, the leaders and the front's last members are scored on all rows."""
    ranked, objective, whole = search.standings.candidates, search.objective, search.whole
    if len(objective.sample.rows) == len(whole) or not objective.noise:
        return sorted(ranked, key=lambda found: (not found.score.risks, consensus.added(found, found.score).total))

    def total(candidate: Candidate) -> float:
        f = search.values_on_all_rows(candidate)
        misfit = objective.likelihood.fitted(whole, f, candidate.parameters).negative_log(whole, f)
        # The sample's own rows were fitted and the rest were not, which charges for the constants once more.
        return candidate.score._replace(misfit=misfit).total

    finalists = list(dict.fromkeys([*ranked[: _FINALISTS - 2], *(m.item for m in search.standings.front.members[-2:])]))
    finalists = [found for found in finalists if found is ranked[0] or found.score.risks]
    return list(dict.fromkeys([min(finalists, key=total), *ranked]))


def _thinned(ranked: list[Candidate]) -> list[Candidate]:
    """The runners-up, then the best of each size, first those that gain most on the one before them for their size."""
    by_size: Front[Candidate] = Front()
    for candidate in ranked:
        by_size.add(candidate.size, candidate.error, candidate)
    members = [member.item for member in by_size]
    gains = {after: math.log(before.error / after.error) / after.size for before, after in pairwise(members)}
    members.sort(key=lambda member: -gains.get(member, math.inf))
    return list(dict.fromkeys((*ranked[:3], *members)))[: settings.MOST_ROWS]


def _has_odd_exponent(formula: sp.Expr) -> bool:
    """Such as `1e-130*year**40`, which nobody would choose from the front."""
    return bool(odd_exponents(np.array([float(power.exp) for power in formula.atoms(sp.Pow) if power.exp.is_Float])))


def finish(search: Search, deadline: float, stop: Stop) -> Result:
    """Past the deadline, the front is cut short."""
    search.conclude(hurried=deadline < math.inf)
    tidier, consensus, objective = Tidier(search), Consensus(search), search.objective
    ranked = _ranked(search, consensus)
    for candidate in ranked:
        formula = tidier.formula(candidate)
        if tidier.allows(formula) and math.isfinite(tidier.finished(formula)[0]):
            chosen = tidier.finished(tidier.tidied(formula, deadline))
            if math.isfinite(chosen[0]):
                break
    else:
        raise DataError("No formula that was tried meets the constraints. Loosen them, or raise the effort.")
    front: list[Scored] = []
    scores = {chosen[1]: consensus.added(candidate, candidate.score).total}
    for member in _thinned(ranked):
        deadline -= _ERROR_BAR_TIME
        if member is not candidate and (len(front) < settings.FEWEST_ROWS - 1 or time.perf_counter() < deadline):
            formula = tidier.formula(member)
            if tidier.allows(formula) and not (objective.noise and _has_odd_exponent(formula)):
                has_time = time.perf_counter() < deadline - _ROUNDING_TIME * bool(front)
                error, expr = tidier.finished(
                    tidier.rounded(formula) if member.size < settings.SHORT and has_time else formula
                )
                if math.isfinite(error) and size(expr) <= search.problem.max_size:
                    front.append((error, expr))
                    is_scored = member.score.risks or not objective.noise or not has_time
                    score = member.score if is_scored else objective.score(search.space, member)
                    scores.setdefault(expr, consensus.added(member, score).total)
    gains = dict(sorted(search.gains.items(), key=lambda gain: -gain[1]))
    return Result(front, chosen, tidier.noise_of(chosen[1]), stop, scores, gains)
