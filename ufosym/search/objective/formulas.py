"""The search's score for formulas that come from elsewhere: guesses, templates, units and grammars."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.core.trees import size
from ufosym.fitting.likelihoods import Likelihood
from ufosym.fitting.likelihoods.base import root_mean_square
from ufosym.fitting.snapping import fitted_floats
from ufosym.kernels.molds.nodes import VARIABLE
from ufosym.mold.conversion import from_sympy, functions_in
from ufosym.mold.library import Library, Prices
from ufosym.mold.pool import Pool
from ufosym.mold.recognition import with_shapes
from ufosym.mold.shapes import shapes_of
from ufosym.mold.tree import trimmed, write
from ufosym.numerics.evaluation import evaluate, run_with_jacobian
from ufosym.numerics.intervals import enclose
from ufosym.numerics.lowering import lower
from ufosym.search import settings
from ufosym.search.objective import risks
from ufosym.search.objective.score import Score, noisy_score, short_of_exact, structure_cost
from ufosym.search.problem import Problem
from ufosym.search.workspace import workspace_for


def priced_library(pool: Pool, never_negative: Sequence[bool], prices: Prices, expr: sp.Expr = sp.S.One) -> Library:
    """With the pool's shapes, and whatever else it takes to hold the formula."""
    held, surcharges = functions_in(expr), settings.surcharges(pool)
    return Library(pool.entries, never_negative, held, shapes_of(pool), surcharges=surcharges).priced(prices)


def priced_mold(expr: sp.Expr, symbols: Sequence[sp.Symbol], library: Library) -> tuple[np.ndarray | None, float]:
    """A formula's canonical mold and its cost. One that fits no mold is priced by its size."""
    space = workspace_for(library)
    with suppress(UnsupportedError):
        if space.load([write(from_sympy(expr, symbols, library))]):
            nodes = trimmed(space.molds[0])
            return nodes, float(space.costs[0]) + library.power_surcharge(nodes)
    return None, settings.NODE_COST * size(expr) + settings.ANY_RELATION_COST


class FormulaScorer:
    """Scores sympy formulas over the problem's columns, on a sample of its rows, under a `likelihood`.

    >>> from ufosym.fitting.dataset import Dataset
    >>> x, values = sp.Symbol("x"), np.linspace(1, 2, 30)
    >>> problem = Problem(Dataset(values[:, None], 2 * values + 0.01 * np.cos(values**9), (x,)))
    >>> scorer = FormulaScorer(problem, problem.likelihood)
    >>> scorer(2.0 * x).total < scorer(2.0 * x + 0.001 * sp.sin(40.0 * x)).total < scorer(sp.Float(3.0)).total
    True
    """

    def __init__(self, problem: Problem, likelihood: Likelihood) -> None:
        self.pool, self.likelihood, X = problem.pool, likelihood, problem.data.X
        self.data = problem.data.take(problem.data.draw_rows(settings.SAMPLE_ROWS, np.random.default_rng(0)))
        self.ranges = dict(zip(problem.data.symbols, zip(X.min(axis=0).tolist(), X.max(axis=0).tolist())))

    @cached_property
    def _probed(self) -> np.ndarray:
        return np.vstack([self.data.X, risks.probes(self.data)])

    def structure(self, expr: sp.Expr) -> float:
        """Minus the log of the formula's prior probability."""
        return min(map(self._price, {expr, with_shapes(expr) if shapes_of(self.pool) else expr}))

    def _price(self, expr: sp.Expr) -> float:
        signs = [low >= 0 for low, _ in self.ranges.values()]
        library = priced_library(self.pool, signs, settings.MEASURED_PRICES, expr)
        nodes, cost = priced_mold(expr, self.data.symbols, library)
        if nodes is None:
            return cost
        uses = nodes["index"][nodes["kind"] == VARIABLE].tolist()
        return structure_cost(nodes, cost, uses, library, self.data.setting_count)

    def __call__(self, expr: sp.Expr, parameters: Mapping[sp.Symbol, float] | None = None) -> Score:
        """The fitted constants are the `parameters` if there are any, and else the Floats."""
        data = self.data
        form, values = fitted_floats(expr) if parameters is None else (expr, dict(parameters))
        expr = form.xreplace({symbol: sp.Float(value) for symbol, value in values.items()}) if parameters else expr
        program = lower(form, data.symbols, values)
        with np.errstate(all="ignore"):
            f, slopes = run_with_jacobian(program, self._probed)
            if not np.isfinite(f[: len(data)]).all():
                return Score(math.inf)
            response, multiplier = self.likelihood.for_search().working(data, short_of_exact(data.y, f[: len(data)]))
            spread = root_mean_square(multiplier * (response - np.average(response, weights=multiplier**2)))
            error = min(root_mean_square(multiplier * (response - f[: len(data)])) / (spread or 1.0), 1.0) ** 2
            error = self.likelihood.unexplained(data, f[: len(data)]) or error
            slopes *= [values[symbol] for symbol in program.parameters]
            score = noisy_score(data, self.likelihood, f, slopes, self.structure(expr), error)
            waves = (evaluate(wave.args[0], data.symbols, data.X) for wave in expr.atoms(sp.sin, sp.cos, sp.tan))
            exponents = [float(power.exp) for power in expr.atoms(sp.Pow) if power.exp.is_Number]
            pole = 0.0 if enclose(expr, self.ranges).defined else risks.pole(data, error)
            named = risks.of_parts(pole, waves, np.array(exponents))
        return score._replace(risks={**score.risks, **named})
