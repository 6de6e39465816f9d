"""`KaizenRegressor`: Kaizen Programming, where experts propose features and a linear regression judges them."""

import math
import random
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import sympy as sp
from scipy.special import stdtr, stdtrit

from ufosym.core.trees import size
from ufosym.estimators.display import FrontTable
from ufosym.estimators.uncertain_regressor import UncertainRegressor
from ufosym.estimators.uncertainty import estimate_uncertainty, unused_prefix
from ufosym.estimators.validation import POSITIVE, Rule, instance_of, whole
from ufosym.fitting.budget import Budget, Finished
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.linear import Subset
from ufosym.fitting.local import Fitting
from ufosym.methods.base import FRACTION, Method, Rows, widened
from ufosym.methods.ideas import EXPERTS, Idea, Team, nodes
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.proofs import is_defined_between
from ufosym.search.outputs import blocks_of, weights_of

_CYCLES = 1200  # For each unit of effort.
_PROPOSALS, _TRIED = 48, 4  # Ideas in a cycle, and the most promising of them that enter the regression.
_SEARCH_ROWS, _PROBES, _FINALISTS = 500, 64, 8


class _Standard(NamedTuple):
    """`misfit` is 1 - adjusted R2."""

    misfit: float
    ideas: list[Idea]


def _misfit(subset: Subset, rows: Rows) -> float:
    freedom = max(subset.rows - len(subset.chosen), 1)
    return max(subset.squared_error, rows.floor) / freedom * max(subset.rows - 1, 1) / max(rows.variation, rows.floor)


def _keep_significant(subset: Subset, floor: float, significance: float, most: int, forced: int = 1) -> None:
    """Drop the least significant idea and refit, until at most `most` are left and all pass a t test.

    In an exact fit p-values mean nothing, so an idea goes if the fit stays exact without it.
    """

    def strengths(fit: Subset) -> np.ndarray:
        freedom = fit.rows - len(fit.chosen)
        needed = stdtrit(freedom, significance / 2) ** 2 * fit.squared_error / freedom
        return fit.losses() / (floor if fit.squared_error <= floor else needed)

    while len(subset.chosen) > max(forced, min(forced + most, subset.rows - 1)):
        subset.drop_weakest(forced)
    subset.eliminate(strengths, forced)


class _Event:
    """The plan, do, check, act cycle."""

    def __init__(self, model: "KaizenRegressor", rows: Rows, rng: np.random.Generator) -> None:
        self.model, self.rows, self.floor = model, rows, rows.floor
        self.team = Team(model.pool or Pool(), rows.symbols, random.Random(int(rng.integers(2**62))))
        self.experts = [getattr(self.team, name) for name in model.experts]
        # Points between the rows and a little beyond them show which ideas have a pole or a gap there.
        first, second = rows.X[rng.integers(len(rows), size=(2, _PROBES))]
        between = first + rng.uniform(-0.2, 1.2, (_PROBES, 1)) * (second - first)
        box = widened(rows.X)
        beyond = np.where(rng.random(first.shape) < 1 / rows.X.shape[1], np.where(first < second, *box), first)
        self.points = np.vstack([rows.X, between.clip(*box), beyond[: _PROBES // 4]])
        self.finalists: list[_Standard] = []

    def plan(self, standard: list[Idea]) -> list[Idea]:
        experts = self.experts if standard else [self.team.invention]
        ideas = (experts[k % len(experts)](standard) for k in range(_PROPOSALS))
        fresh = [idea for idea in ideas if nodes(idea) <= self.model.max_size and not isinstance(idea, float)]
        return [*standard, *sorted([*fresh, self.team.rng.randrange(len(self.rows.symbols))], key=nodes)]

    def do(self, ideas: list[Idea]) -> np.ndarray:
        """A column of ones, then one for each idea; zeros for an idea that is undefined, wild or only rounding."""
        values = self.team.evaluate([1.0, *ideas], self.points)
        columns = values[: len(self.rows)]
        spread = np.ptp(columns, axis=0)
        tame = (np.ptp(values, axis=0) <= 4 * spread) & (spread < 1e100) & (spread > 1e-7 * np.abs(columns[0]))
        tame[0] = True
        return np.where(tame, columns, 0.0)

    def check(self, ideas: list[Idea], columns: np.ndarray, held: int, team_size: int) -> _Standard:
        subset = Subset(columns, self.rows.y, self.rows.weight, chosen=range(held + 1))
        for _ in range(min(_TRIED, len(self.rows) - len(subset.chosen) - 2) or 1):
            if subset.squared_error > self.floor:
                subset.add_best()  # Ideas are in order of size, so of equal ones it takes the shortest.
        _keep_significant(subset, self.floor, self.model.significance, team_size)
        misfit = 0.0 if subset.squared_error <= self.floor else _misfit(subset, self.rows)
        return _Standard(misfit, [ideas[k - 1] for k in subset.chosen[1:]])

    def improve(self, team_size: int, run: Budget) -> None:
        """Cycles from an empty standard, until it stagnates."""
        standard, stagnant, mark = _Standard(math.inf, []), 0, math.inf
        self.finalists.append(standard)
        while stagnant < self.model.patience:
            ideas = self.plan(standard.ideas)
            trial = self.check(ideas, self.do(ideas), len(standard.ideas), team_size)
            if trial.misfit < standard.misfit:
                standard = self.finalists[-1] = trial
            stagnant, mark = (0, standard.misfit) if standard.misfit < 0.7 * mark else (stagnant + 1, mark)
            if standard.misfit == 0:
                raise Finished
            run.spend(1)

    def terms(self, standard: _Standard) -> list[sp.Expr]:
        terms = (self.team.to_sympy(idea) for idea in standard.ideas)
        return [term for term in terms if term.free_symbols and not term.has(sp.I, sp.zoo, sp.nan)]


class _Regression:
    """Ordinary least squares on those of some terms that are significant."""

    def __init__(self, terms: list[sp.Expr], rows: Rows, significance: float) -> None:
        columns = evaluate([sp.S.One, *terms], rows.symbols, rows.X)
        columns[:, ~np.isfinite(columns).all(axis=0)] = 0.0
        self.subset = Subset(columns, rows.y, rows.weight, chosen=range(len(terms) + 1))
        self.is_exact = self.subset.squared_error <= rows.floor and len(self.subset.chosen) < len(rows)
        _keep_significant(self.subset, rows.floor, significance, len(terms) + 1, forced=not self.is_exact)
        self.terms = [terms[k - 1] if k else sp.S.One for k in self.subset.chosen]
        self.misfit = _misfit(self.subset, rows)
        self.expr = sp.Add(*(number * term for number, term in zip(weights_of(self.subset, rows.floor), self.terms)))


@dataclass(eq=False, repr=False)
class KaizenRegressor(UncertainRegressor, Method):
    """A linear model of evolved features. Each cycle plans ideas, evaluates them, tests them and keeps what helps.

    Parameters
    ----------
    team_size : int
        The most ideas in a model at first. Each restart enlarges the team by the fraction `expansion`, up to four
        times its size and half the rows.
    experts : some of ("crossover", "mutation", "combination", "constants", "invention")
        They take turns to propose; name one twice to hear more from it.
    pool : Pool
        Its functions and inner operators make up the ideas.
    max_size : int
        Most nodes in one idea.
    significance : float
        An idea stays only if its p-value is at most this.
    patience : int
        Cycles without a clear gain in adjusted R2 before a restart.
    effort : float
        1,200 cycles a unit. With `max_time`, the clock decides instead.

    Attributes
    ----------
    summary_ : DataFrame with each term's coefficient, standard error, t, p-value and 95% interval.
    statistics_ : dict of r2, adjusted_r2, aic, bic, sigma and degrees_of_freedom.
    form_, params_, stderr_, covariance_ : as for `FormulaRegressor`, with a constant for each row of `summary_`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 20)
    >>> KaizenRegressor(random_state=0).fit(x[:, None], x**3 + x**2 + x).expr_
    x0**3 + x0**2 + x0
    """

    team_size: int = 4
    _: KW_ONLY
    experts: Sequence[str] = EXPERTS
    pool: Pool | None = None
    max_size: int = 14
    significance: float = 0.05
    expansion: float = 0.1
    patience: int = 60
    effort: float = 1.0

    _rules = Method._rules | {
        "effort": POSITIVE,
        "team_size": whole(1),
        "experts": Rule(
            f"some of {EXPERTS}", lambda value: isinstance(value, tuple | list) and set() < set(value) <= set(EXPERTS)
        ),
        "pool": instance_of(Pool).or_none(),
        "max_size": whole(1),
        "significance": Rule("above 0 and below 1", lambda value: FRACTION.test(value) and value > 0),
        "expansion": FRACTION,
        "patience": whole(1),
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, rng = Rows.read(self, X, y, sample_weight), self._generator()
        with self._running(self.effort * _CYCLES) as run:
            event, team_size = _Event(self, rows.sample(_SEARCH_ROWS, rng), rng), self.team_size
            run.best = lambda: (
                _Regression(event.terms(min(event.finalists, key=lambda s: s.misfit)), event.rows, 0.5).expr
            )
            with run.stage():
                while True:
                    event.improve(min(team_size, max(len(rows) // 2, 1)), run)
                    team_size = min(team_size + math.ceil(team_size * self.expansion), 4 * self.team_size)
            finalists = sorted(event.finalists, key=lambda standard: standard.misfit)[
                : 1 if run.is_late else _FINALISTS
            ]
            self._summarise(self._best([event.terms(standard) for standard in finalists], rows), rows)
        return self

    def _best(self, finalists: list[list[sp.Expr]], rows: Rows) -> _Regression:
        """By adjusted R2 on all the rows, without ideas that may have a pole between them unless the fit is exact."""
        first = _Regression(finalists[0], rows, self.significance)
        if first.is_exact:
            expanded = [block for term in first.terms for block in blocks_of(sp.expand_mul(term))]
            second = _Regression(sorted(dict.fromkeys(expanded), key=size), rows, self.significance)
            return second if second.is_exact and size(second.expr) < size(first.expr) else first
        box = widened(rows.X)
        safe = ([term for term in terms if is_defined_between(term, rows.symbols, box)] for terms in finalists)
        best = min((_Regression(terms, rows, self.significance) for terms in safe), key=lambda fit: fit.misfit)
        return first if 16 * first.misfit < best.misfit and len(rows) > 10 * len(first.terms) else best

    def _summarise(self, fit: _Regression, rows: Rows) -> None:
        subset, count = fit.subset, len(fit.terms)
        freedom, error = len(rows) - count, max(subset.squared_error, 1e-300)
        coefficients, weights = subset.coefficients(), sp.symbols(f"{unused_prefix('c', rows.symbols)}:{count}")
        form = sp.Add(*map(sp.Mul, weights, fit.terms))
        fitting = Fitting(form, weights, Dataset(rows.X, rows.y, rows.symbols, rows.weight))
        values = coefficients[[weights.index(weight) for weight in fitting.parameters]]
        self.uncertainty_ = estimate_uncertainty(fitting, values)
        errors = np.array(list(self.uncertainty_.errors.values()))
        margin, t = stdtrit(freedom, 0.975) * errors, coefficients / errors
        columns = {"term": fit.terms, "coefficient": coefficients, "standard_error": errors, "t": t}
        tests = {"p": 2 * stdtr(freedom, -np.abs(t)), "low": coefficients - margin, "high": coefficients + margin}
        self.expr_, self.summary_ = fit.expr, FrontTable(columns | tests)
        deviance = len(rows) * (math.log(2 * math.pi * error / len(rows)) + 1) - float(np.log(rows.weight).sum())
        self.statistics_ = {
            "r2": rows.r2(error),
            "adjusted_r2": 1 - fit.misfit,
            "aic": deviance + 2 * count,
            "bic": deviance + count * math.log(len(rows)),
            "sigma": math.sqrt(error / freedom) if freedom else math.inf,
            "degrees_of_freedom": freedom,
        }
