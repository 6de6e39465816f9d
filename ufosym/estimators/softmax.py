"""Several classes: each one's score is sought as the log-odds of that class, with the others' scores as an offset."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import sympy as sp
from scipy.special import logsumexp, softmax

from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float
from ufosym.estimators.priors import Stages
from ufosym.estimators.searching import StagesOf
from ufosym.estimators.uncertainty import Uncertainty
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.groups import GroupFit, fit_groups
from ufosym.fitting.likelihoods import Working, reweighted
from ufosym.fitting.snapping import polish
from ufosym.numerics.evaluation import CHUNK, evaluate, fitting_table
from ufosym.search.groups.finish import GroupResult
from ufosym.search.groups.forms import group_exprs
from ufosym.search.problem import Problem, Result

_FIRST_SHARE = 0.4  # Of the budget, for each class against the reference alone.
_IDLE = 1e-6  # Of its weight, for a row of a third class. It stays so that a formula must be defined there.
_MOST_SWEEPS, _SETTLED = 50, 0.01  # Of the last refit, and the nats that a sweep must gain.
_LEAST_INFORMATION = 1e-8  # Of what a score's constants have while the other scores are held.


def _group_fit(result: Result, expr: sp.Expr) -> GroupFit | None:
    return result.fits.get(expr) if isinstance(result, GroupResult) else None


def _values(result: Result, expr: sp.Expr, data: Dataset) -> np.ndarray:
    return fit.f if (fit := _group_fit(result, expr)) else evaluate(expr, data.symbols, data.X)


def _with_chosen(result: Result, expr: sp.Expr, fit: GroupFit | None = None) -> Result:
    """With other constants in the chosen formula."""
    error, old = result.chosen
    scores = {expr if key == old else key: score for key, score in result.scores.items()}
    result = replace(result, chosen=(error, expr), front=[row for row in result.front if row[1] != old], scores=scores)
    return replace(result, fits={**result.fits, expr: fit}) if fit and isinstance(result, GroupResult) else result


def _refitted(result: Result, problem: Problem) -> Result:
    """After one more round of IRLS for the chosen formula, if that stays admissible."""
    data, expr, test = problem.data, result.chosen[1], problem.with_pool_limits().admissible
    if old := _group_fit(result, expr):
        fit = fit_groups(old.model, data, old.likelihood, old.values, steps=5, tolerance=1e-2)
        if fit is None or (test is not None and not all(map(test, group_exprs(fit, data, every=True)))):
            return result
        shared = {key: as_float(value) for key, value in fit.values.shared.items() if key not in fit.model.varying}
        return _with_chosen(result, substitute(fit.model.form, shared), fit)
    if problem.pool.limited_kinds or not expr.has(sp.Float):
        return result

    def solve(working: Working) -> np.ndarray:
        nonlocal expr
        expr, _ = polish(expr, data.symbols, fitting_table(data.X, *working), snap=False)
        return _values(result, expr, data)

    _, f = reweighted(problem.likelihood, data, _values(result, expr, data), solve, len(expr.atoms(sp.Float)), rounds=1)
    return _with_chosen(result, expr) if np.isfinite(f).all() and (test is None or test(expr)) else result


@dataclass
class Scores:
    """Each class has one of the `problems`, whose y is its share of a row's trials, and a column of `values`.

    The score of the `reference` class stays zero.
    """

    problems: Sequence[Problem]
    reference: int

    def __post_init__(self) -> None:
        self.data = self.problems[0].data
        self.shares = np.column_stack([problem.data.y for problem in self.problems])
        self.trials = np.ones(len(self.data)) if self.data.weight is None else self.data.weight
        self.values = np.zeros(self.shares.shape)
        self.free = [k for k in range(len(self.problems)) if k != self.reference]

    def _against_reference(self, k: int) -> Problem:
        """Among the rows of two classes, the log-odds are one score less the other, as Begg and Gray point out."""
        own, both = self.shares[:, k], self.shares[:, k] + self.shares[:, self.reference]
        y = np.divide(own, both, out=np.full(len(own), own.sum() / both.sum()), where=both > 0)
        return replace(self.problems[k], data=replace(self.data, y=y, weight=self.trials * np.maximum(both, _IDLE)))

    def against_all(self, k: int) -> Problem:
        """Its likelihood differs from that of all classes together by a constant."""
        offset = -logsumexp(np.delete(self.values, k, axis=1), axis=1)
        return replace(self.problems[k], data=replace(self.problems[k].data, offset=offset))

    def _log_loss(self, values: np.ndarray) -> float:
        losses = logsumexp(values, axis=1) - np.sum(self.shares * values, axis=1)
        return float(np.average(losses, weights=self.trials))

    def take(self, k: int, result: Result) -> Result:
        self.values[:, k] = _values(result, result.chosen[1], self.data)
        return result

    def _fit_together(self, results: dict[int, Result], go_on: Callable[[], bool]) -> None:
        """Refit each formula in turn until the joint likelihood settles."""
        loss = self._log_loss(self.values)
        for _ in range(_MOST_SWEEPS):
            for k in self.free:
                results[k] = self.take(k, _refitted(results[k], self.against_all(k)))
            before, loss = loss, self._log_loss(self.values)
            if not (self.trials.sum() * (before - loss) > _SETTLED and go_on()):
                break

    def _with_joint_errors(self, k: int, result: Result) -> Result:
        """Each row of a class's front has the log loss of the whole model with that row in it."""
        values, rows = self.values.copy(), []
        for _, expr in (result.chosen, *result.front):
            values[:, k] = _values(result, expr, self.data)
            rows.append((self._log_loss(values), expr))
        return replace(result, chosen=rows[0], front=rows[1:])

    def search(self, search: Callable[[int, Problem, Stages], Result], stages: StagesOf, refit: bool) -> list[Result]:
        """The first pass sets each class against the reference. The second seeks each score again, given the others."""
        results: dict[int, Result] = {}
        for k in self.free:
            first = stages(k, _FIRST_SHARE / len(self.free))
            if first.memory.formulas:  # A warm start or a checkpoint is past this pass.
                self.values[:, k] = evaluate(first.memory.formulas[0], self.data.symbols, self.data.X)
            else:
                self.take(k, search(k, self._against_reference(k), first))
        for k in self.free:
            second = stages(k, (1 - _FIRST_SHARE) / len(self.free))
            results[k] = self.take(k, search(k, self.against_all(k), second))
        if refit:
            self._fit_together(results, lambda: second.budget.has_time)
        zero, last = sp.S.Zero, results[self.free[-1]]
        results[self.reference] = Result([], (0.0, zero), last.likelihood, last.stop, {zero: 0.0})
        return [self._with_joint_errors(k, results[k]) for k in range(len(results))]

    def coupled(self, parts: Sequence[Uncertainty]) -> list[Uncertainty]:
        """Uncertainties that were each found with the other scores held, now over the same independent variables."""
        ends = np.cumsum([part.spread.shape[1] for part in parts])
        blocks = [slice(end - part.spread.shape[1], end) for part, end in zip(parts, ends)]
        information, p = np.eye(ends[-1]), softmax(self.values, axis=1)
        for start in range(0, len(p), CHUNK):
            rows = slice(start, start + CHUNK)
            weights = p[rows] * np.sqrt(self.trials[rows, None])
            loadings = {k: parts[k].loadings(self.data.symbols, self.data.X[rows]) * weights[:, [k]] for k in self.free}
            for j, k in combinations(self.free, 2):
                information[blocks[k], blocks[j]] -= np.nan_to_num(loadings[k].T @ loadings[j])
        sizes, axes = np.linalg.eigh(information, UPLO="L")
        root = axes / np.sqrt(np.maximum(sizes, _LEAST_INFORMATION))
        return [part.mixed(root[block]) for part, block in zip(parts, blocks)]
