"""`search_groups`: ordinary searches propose forms, and each is judged with constants for each group.

Forms come from single groups, from all rows pooled, and from all rows after the best model so far has moved each
group onto the population's curve.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, UnsupportedError
from ufosym.core.trees import size
from ufosym.fitting.dataset import Dataset
from ufosym.search import settings
from ufosym.search.groups import edits
from ufosym.search.groups.curves import fitted_shapes
from ufosym.search.groups.forms import Proposal, population_expr, rewritings
from ufosym.search.groups.judge import Candidate, Judge, pooled
from ufosym.search.problem import Problem, Result, Stop

# search(problem, name of the stage, share of the whole budget); None once the time is up or the user has stopped it.
Stage = Callable[[Problem, str, float], Result | None]

# Shares of the budget: for one group, for one that is all but exact, for the pooled rows, for each round of aligned
# rows, and for fitting the grouped models.
_GROUP_SHARE, _CLEAN_SHARE, _POOLED_SHARE, _ALIGNED_SHARE, _FITTING_SHARE = 0.04, 0.25, 0.08, 0.13, 0.35
_LEAST_FITTING = 4e8  # Work. The least effort still finds which constants vary.
_SEARCHED_GROUPS, _ALIGNED_ROUNDS = 3, 3
_CLEAN = 1e-3  # Of y's spread. A group's error below this is more likely a formula's fault than noise.
_ROWS_A_COLUMN = 5  # A group needs so many rows for each column of numbers, and two more, to be searched alone.
_OFFERED, _SHAPES = 8, 3  # The formulas of each search that are fitted, and the shapes that are edited.
_REFINED, _REWRITTEN = 4, 2  # The leaders that are edited, and those that are written in other constants.
_ALL_VARYING = 8  # A form with more constants starts with none varying, and gains tables one by one.
_FEWEST_LEVEL_ROWS = 32  # A sample of a large table keeps so many rows of each level, or all of its rows.


@dataclass(frozen=True)
class Plan:
    """`groups` is the place of the column of groups, if there is one. Without `free_form`, no form is edited."""

    groups: int | None = None
    free_form: bool = True


def sample_of(data: Dataset, groups: int | None, rng: np.random.Generator) -> Dataset:
    """The rows on which forms are compared: whole groups if those are many, and else some of every level."""
    most, order = settings.SAMPLE_ROWS, rng.permutation(len(data))
    if len(data) <= most:
        return data
    many = [k for k, count in data.categories.items() if count * _FEWEST_LEVEL_ROWS > most]
    if many:
        column = groups if groups in many else max(many, key=data.categories.__getitem__)
        places = rng.permutation(data.categories[column])[data.X[order, column].astype(np.intp)]
        order = order[np.lexsort([places, _ranks_in_level(places) >= 4 * _FEWEST_LEVEL_ROWS])]
    few = [data.X[order, k] for k in data.categories if k not in many]
    is_needed = np.any(
        [_ranks_in_level(codes) < _FEWEST_LEVEL_ROWS // len(few) + 1 for codes in few] or [order < 0], axis=0
    )
    return _with_present_levels(data.take(np.sort(order[np.argsort(~is_needed, kind="stable")[:most]])))


def _ranks_in_level(codes: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its level come before it."""
    order, ranks = np.argsort(codes, kind="stable"), np.empty(len(codes), np.intp)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def _with_present_levels(data: Dataset) -> Dataset:
    X = data.X.copy()
    for column in data.categories:
        X[:, column] = np.unique(X[:, column], return_inverse=True)[1]
    return replace(data, X=X, categories={column: int(X[:, column].max()) + 1 for column in data.categories})


class GroupSearch:
    """`plain` is the best result on the pooled rows, which stands if no constant varies."""

    def __init__(self, problem: Problem, plan: Plan, search: Stage, judge: Judge, effort: float) -> None:
        self.problem, self.plan, self.search, self.judge = problem, plan, search, judge
        self.allowance, self.share = max(_FITTING_SHARE * effort * settings.WORK_PER_EFFORT, _LEAST_FITTING), 0.0
        self.limit = 0.0
        self.plain: Result | None = None
        self.is_settled = False
        self.main = plan.groups if plan.groups is not None else _most_telling(judge.data)
        self.varying = edits.vary_or_add if plan.free_form else edits.vary
        self._rewritten: set[object] = set()

    def _has_work(self) -> bool:
        return self.judge.spent < self.limit and self.judge.go_on()

    def _allow(self, share: float) -> None:
        """Let the judge spend this share of its allowance, and whatever it has saved."""
        self.limit = max(self.limit, self.judge.spent) + share * self.allowance

    @property
    def best(self) -> Candidate | None:
        return next(iter(self.judge.ranked), None)

    @property
    def is_exact(self) -> bool:
        return bool(self.best and self.best.is_exact) or bool(self.plain and self.plain.stop is Stop.EXACT)

    def _fitted(self, expr: sp.Expr) -> Candidate | None:
        """With all its constants varying by the main column, or if they are many, with the tables that it gains."""
        try:
            return self._varied(Proposal.of(expr, self.judge.pooled))
        except UnsupportedError:
            return None

    def _varied(self, proposal: Proposal) -> Candidate | None:
        if len(proposal.model.parameters) <= _ALL_VARYING:
            found = self.judge(proposal.all_varying(self.main), is_new=True)
            if found and len(self.judge.data.categories) == 1:
                return found
        else:
            found = None
        found = found or self.judge(proposal, is_new=True)
        return found and edits.descend(found, self.judge, [self.varying], self._has_work)

    def offer(self, exprs: Iterable[sp.Expr]) -> None:
        """The first is fitted whatever the budget."""
        for k, expr in enumerate(exprs):
            if k == 0 or (self._has_work() and not self.is_exact):
                self._fitted(expr)

    def _searched(self, data: Dataset, name: str, share: float, guesses: Sequence[sp.Expr] = ()) -> Result | None:
        """Search these rows, and offer the chosen formula and its neighbours on the front."""
        result, self.share = None, self.share + share
        with suppress(DataError):  # Nothing admissible fits these rows, but others may do better.
            result = self.search(
                replace(self.problem, data=data, guesses=(*self.problem.guesses, *guesses)), name, share
            )
        if result is not None:
            chosen = result.chosen[1]
            others = sorted(
                (expr for _, expr in result.front if expr != chosen),
                key=lambda expr: abs(size(expr) - size(chosen) + 0.5),
            )
            self._allow(0.08)
            self.offer([chosen, *others[: _OFFERED - 1]])
        return result

    def refine(self, share: float) -> None:
        """Edit the leaders, and try the best of them in other constants."""
        judge, simplifying = self.judge, (edits.share, edits.snap)
        self._allow(share)
        judge.learn_noise()
        for leader in judge.ranked[: 1 if self.is_exact else _REFINED]:
            edits.descend(
                leader, judge, [*simplifying, self.varying, *[edits.grow] * self.plan.free_form], self._has_work
            )
        for leader in judge.ranked[:_REWRITTEN] if self.plan.free_form else ():
            if leader.fit.model.varying and (key := (judge.likelihood, leader.proposal.key)) not in self._rewritten:
                self._rewritten.add(key)
                for expr in rewritings(population_expr(leader.fit)):
                    if self._has_work() and (found := self._fitted(expr)):
                        edits.descend(found, judge, simplifying, self._has_work)

    def _try_shapes(self) -> None:
        """Where the best model so far is a curve in one column, or there is only one column of numbers."""
        judge, best = self.judge, self.best
        numbers = [symbol for k, symbol in enumerate(judge.data.symbols) if k not in judge.data.categories]
        if best is None or self.is_exact or not self.plan.free_form:
            return
        if len(used := numbers if len(numbers) == 1 else list(filter(best.fit.model.form.has, numbers))) == 1:
            self._allow(0.25)
            shapes = fitted_shapes(judge.aligned(best.fit), judge.likelihood, judge.problem.pool, *used)
            fitted = filter(None, (self._varied(shape) for shape in shapes if self._has_work()))
            for found in sorted(fitted, key=lambda candidate: candidate.score)[:_SHAPES]:
                edits.descend(found, judge, (edits.share, edits.snap), self._has_work)

    def _single_groups(self) -> None:
        """The largest groups, if they have rows enough. Groups whose laws differ may need the terms of all."""
        data, chosen = self.problem.data, []
        codes = data.X[:, self.main].astype(np.intp)
        counts, columns = np.bincount(codes), len(data.symbols) - len(data.categories)
        for code in (
            np.argsort(-counts, kind="stable")[:_SEARCHED_GROUPS] if columns and len(data.categories) == 1 else ()
        ):
            if self.is_exact or counts[code] < _ROWS_A_COLUMN * columns + 2:
                break
            rows = pooled(data.take(codes == code))
            result = self._searched(rows, f"group {code}", _GROUP_SHARE)
            if result and result.stop is not Stop.EXACT and _is_clean(result, rows) and not self.is_exact:
                result = self._searched(rows, f"group {code}", _CLEAN_SHARE)
            chosen += [result.chosen[1]] if result and result.stop is Stop.EXACT else []
        if len(chosen) > 1 and self.plan.free_form and not self.is_exact:
            self.offer([sp.Add(*chosen)])

    def run(self, starts: Iterable[Proposal] = ()) -> None:
        for start in starts:
            self.judge(start, is_new=True)
        self._allow(0.05)
        self.offer(self.problem.guesses)
        self._single_groups()
        if not self.is_exact:
            self.plain = self._searched(pooled(self.problem.data), "pooled", _POOLED_SHARE)
        if not self.judge.ranked and self.plan.free_form:
            self.offer([sp.Float(np.median(self.problem.data.y) or 1.0)])
        self.judge.learn_noise()
        self._try_shapes()
        self.refine(0.15)
        name = "aligned"  # A stage of the same name goes on from where it was, which suits rows that have not changed.
        for turn in range(_ALIGNED_ROUNDS):
            if (
                (before := self.best) is None
                or not self.judge.go_on()
                or (self.plain and self.plain.stop is Stop.EXACT)
            ):
                break
            guesses = [population_expr(leader.fit) for leader in self.judge.ranked[:_REFINED]]
            if not before.fit.model.varying:  # The categories tell nothing, so the pooled search gets what is left.
                share = max(1 - _FITTING_SHARE / 2 - self.share, _POOLED_SHARE)
                self.plain = self._searched(pooled(self.problem.data), "pooled", share, guesses) or self.plain
                self.refine(0.1)
                break
            if self.is_exact:
                break
            result = self._searched(self.judge.aligned(before.fit), name, _ALIGNED_SHARE, guesses)
            self.refine(0.1)
            self.is_settled = self.best is before and result is not None and result.stop is Stop.NOISE_FLOOR
            if self.is_settled or (turn and self.best is before):
                break
            name = name if self.best is before else f"aligned {turn}"


def _is_clean(result: Result, rows: Dataset) -> bool:
    return result.chosen[0] < _CLEAN * np.std(rows.y)


def _most_telling(data: Dataset) -> int:
    """The categorical column whose levels' means differ most, by the F ratio."""

    def ratio(column: int) -> float:
        codes, y = data.X[:, column].astype(np.intp), (data.y - data.y.mean()) / (np.abs(data.y).max() or 1.0)
        return float(np.sum(np.bincount(codes, y) ** 2 / np.maximum(np.bincount(codes), 1))) / max(
            data.categories[column] - 1, 1
        )

    return max(data.categories, key=ratio)
