"""Small linear effects beside a formula under a link, shrunk as in ridge regression.

The search pays for each term, and so passes over columns that each tell a little and together tell much. Here the
columns share one normal prior, as do the levels of each category. MacKay's evidence sets those priors' widths.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined
from ufosym.core.trees import as_float, size
from ufosym.fitting.dataset import Dataset
from ufosym.numerics.evaluation import evaluate
from ufosym.search import settings
from ufosym.search.objective.sample import Variables
from ufosym.search.problem import Problem, Result

_OWN, _NUMBERS = -2, -1  # The families of the formula's own terms, and of the columns of numbers. Others are columns.
_FLAT, _LOOSEST, _FIRST, _STIFFEST = 1e-6, 0.05, 4.0, 1e6  # Precisions of the prior, for a term of unit variance.
# Nats for saying that a family has effects, and how large. The columns cost more, as they lengthen a formula more.
_LEVELS_COST, _NUMBERS_COST = 2.0, 4.0
# All dropped columns together may cost so many nats, or this share of the loss: many that cost little add up to much.
_SPARE, _SPARE_SHARE = 0.6, 0.005
_LEAST_COLUMN_LOSS = 2.0  # A column that is two standard deviations from zero always stays.
_LEAST_LEVEL_LOSS = 0.5  # A level within one standard deviation of the rest merges with them.
_MOST_STEPS, _SETTLED = 40, 0.01  # Of Newton's method, and the nats that a step must move.
_MOST_COLUMNS, _MOST_BASES, _MOST_CELLS = 128, 8, 4_000_000  # These keep it to a fraction of a second.
_DENSE_CREDIT = 2.5  # Nats for each effective constant, at most. Found from the held-out loss on small, wide tables.
_TERM_NODES = 3


def _spreads(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, even where its squares are not doubles."""
    largest = np.abs(values).max(axis=0)
    return largest * (values / np.where(largest, largest, 1.0)).std(axis=0)


class Blend:
    """A weighted sum of `terms`, whose centred and scaled values are `design`. The first term is the constant."""

    def __init__(self, problem: Problem, terms: Sequence[sp.Expr], values: np.ndarray, families: Sequence[int]) -> None:
        self.likelihood, self.terms, self.families = problem.likelihood, list(terms), np.array(families)
        self.centres, self.units = values.mean(axis=0), np.where(self.families < 0, _spreads(values), 1.0)
        self.centres[0], self.units[self.units == 0] = 0.0, 1.0
        self.design = (values - self.centres) / self.units
        self.precisions = np.where(self.families == _OWN, _FLAT, _FIRST)
        self.weights, self.covariance, self.cost = np.zeros(len(terms)), np.eye(len(terms)), math.inf

    @property
    def f(self) -> np.ndarray:
        return self.design @ self.weights

    def fit(self, data: Dataset) -> None:
        """Newton's method. `cost` becomes the negative log of the evidence, and the priors follow it."""
        f, own = self.f, int(np.sum(self.families == _OWN))
        for _ in range(_MOST_STEPS):
            self.likelihood = self.likelihood.fitted(data, f, own - 1)
            response, multiplier = self.likelihood.working(data, f)
            weighted = self.design * multiplier[:, None]
            curvature = weighted.T @ weighted + np.diag(self.precisions)
            self.covariance = np.linalg.inv(curvature)
            step = self.covariance @ (weighted.T @ (response * multiplier)) - self.weights
            self.weights, before = self.weights + step, self.precisions.copy()
            f = self.f
            if step @ curvature @ step < _SETTLED:
                break
            self._learn_priors()
        occam = np.linalg.slogdet(curvature)[1] - np.log(before).sum() + before @ self.weights**2
        self.cost = self.likelihood.negative_log(data, f) + occam / 2 + sum(map(self._price, self._shrunk))

    @property
    def _shrunk(self) -> list[np.ndarray]:
        """The places of each family that has a prior to learn."""
        return [np.flatnonzero(self.families == family) for family in np.unique(self.families) if family != _OWN]

    def _price(self, places: np.ndarray) -> float:
        return _NUMBERS_COST if self.families[places[0]] == _NUMBERS else _LEVELS_COST

    def _learn_priors(self) -> None:
        freedoms = 1 - self.precisions * self.covariance.diagonal()
        for places in self._shrunk:
            precision = freedoms[places].sum() / (self.weights[places] @ self.weights[places] + 1e-300)
            self.precisions[places] = min(max(precision, _LOOSEST), _STIFFEST)

    def credit(self, data: Dataset) -> float:
        """In nats. Where few rows are in doubt, the best of many short formulas was lucky, and a dense fit is safer."""
        freedom = float(np.sum(1 - self.precisions * self.covariance.diagonal(), where=self.families == _NUMBERS))
        loss = max(self.likelihood.negative_log(data, self.f), 1.0)
        return _DENSE_CREDIT * freedom**2 / (freedom + loss)

    def drop(self, places: np.ndarray) -> None:
        """Condition the posterior on these weights being zero."""
        kept = np.delete(np.arange(len(self.terms)), places)
        gain = np.linalg.solve(self.covariance[np.ix_(places, places)], self.covariance[places]).T
        self.weights = (self.weights - gain @ self.weights[places])[kept]
        self.covariance = (self.covariance - gain @ self.covariance[places])[np.ix_(kept, kept)]
        self.terms, self.design = [self.terms[k] for k in kept], self.design[:, kept]
        for name in ("families", "centres", "units", "precisions"):
            setattr(self, name, getattr(self, name)[kept])

    def _evidence_for(self, places: np.ndarray) -> float:
        """The Savage-Dickey ratio in nats, less the family's price."""
        covariance, weights = self.covariance[np.ix_(places, places)], self.weights[places]
        narrowing = np.linalg.slogdet(covariance * self.precisions[places])[1]
        return float(weights @ np.linalg.solve(covariance, weights) + narrowing) / 2 - self._price(places)

    def learn(self, data: Dataset) -> None:
        """Fit, and drop the families that the rows do not speak for."""
        self.fit(data)
        while self._shrunk and self._evidence_for(idle := min(self._shrunk, key=self._evidence_for)) < 0:
            self.drop(idle)
        self.fit(data)

    def prune(self, room: float) -> None:
        """Backward elimination, for as long as it costs little, or the added terms have more than `room` nodes."""
        spare = max(_SPARE, _SPARE_SHARE * self.cost)
        while len(self.terms) > 1:
            losses = np.where(self.families == _OWN, np.inf, self.weights**2 / self.covariance.diagonal() / 2)
            is_number = self.families == _NUMBERS
            numbers, levels = np.where(is_number, losses, np.inf), np.where(is_number, np.inf, losses)
            is_cramped = is_number.any() and _TERM_NODES * is_number.sum() + len(self._shrunk) > room
            if levels.min() < _LEAST_LEVEL_LOSS:
                self.drop(np.array([levels.argmin()]))
            elif is_cramped or numbers.min() < min(spare, _LEAST_COLUMN_LOSS):
                spare -= numbers.min()
                self.drop(np.array([numbers.argmin()]))
            else:
                break

    @property
    def expr(self) -> sp.Expr:
        weights = self.weights / self.units
        weights[0] -= weights @ self.centres
        return joined(sp.Add, [joined(sp.Mul, [as_float(w), term]) for w, term in zip(weights.tolist(), self.terms)])


class Effects:
    """The columns and the levels that may join a formula, on as many of the problem's `rows` as is quick."""

    def __init__(self, problem: Problem) -> None:
        whole, variables = problem.data, Variables(problem.data)
        places = [k for k in range(len(variables.symbols)) if k not in variables.twins.values()]
        count = max(_MOST_CELLS // len(places), settings.SAMPLE_ROWS)
        self.problem, self.rows = problem, whole.draw_rows(count, np.random.default_rng(0))
        self.data = whole.take(self.rows)
        values = variables.values(self.data.X, places).T
        families = np.array([c if (c := variables.columns[k]) in whole.categories else _NUMBERS for k in places])
        spreads = _spreads(values)
        relevance = np.abs((self.data.y - self.data.y.mean()) @ values / np.where(spreads, spreads, math.inf))
        ranks = np.argsort(np.argsort(-relevance * (families == _NUMBERS), kind="stable"))
        kept = np.flatnonzero((spreads > 0) & ((families != _NUMBERS) | (ranks < _MOST_COLUMNS)))
        self.terms = [variables.defined(variables.symbols[places[k]]) for k in kept]
        self.values, self.families = values[:, kept], families[kept]

    def _blend(self, expr: sp.Expr, with_effects: bool) -> Blend:
        terms = [sp.S.One, *(term.as_coeff_Mul()[1] for term in sp.Add.make_args(expr) if not term.is_number)]
        values = np.column_stack([evaluate(term, self.data.symbols, self.data.X) for term in terms])
        added = [k for k, term in enumerate(self.terms) if with_effects and term not in terms]
        blend = Blend(
            self.problem,
            [*terms, *(self.terms[k] for k in added)],
            np.hstack([values, self.values[:, added]]),
            [*[_OWN] * len(terms), *self.families[added]],
        )
        start = evaluate(expr, self.data.symbols, self.data.X)
        blend.weights[: len(terms)] = np.linalg.lstsq(blend.design[:, : len(terms)], start)[0]
        blend.learn(self.data)
        return blend

    def best(self, result: Result, go_on: Callable[[], bool]) -> tuple[float, Blend]:
        """The score and the blend. Small effects may do better beside a shorter formula than the chosen one."""
        chosen, options = result.chosen[1], list[tuple[float, Blend, sp.Expr]]()
        # Scores from a sample cannot be set against evidence from more rows.
        shorter = [expr for _, expr in result.front if size(expr) < size(chosen) and expr in result.scores]
        shorter = sorted(shorter, key=size)[:_MOST_BASES] if len(self.data) <= settings.SAMPLE_ROWS else []
        for expr in (chosen, *shorter):
            if options and not go_on():
                break
            plain, blend = self._blend(expr, False), self._blend(expr, True)
            blend = blend if blend.cost < plain.cost else plain
            score = result.scores.get(expr, min(result.scores.values(), default=0.0)) + blend.cost - plain.cost
            options.append((score - blend.credit(self.data), blend, expr))
        score, blend, expr = min(options, key=lambda option: option[0])
        blend.prune(self.problem.max_size - size(expr) - 2)
        blend.fit(self.data)
        return score, blend
