"""`EPRRegressor`: Evolutionary Polynomial Regression."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import sympy as sp
from scipy.optimize import nnls

from ufosym.core.errors import DataError, SettingError
from ufosym.core.trees import as_float
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import FLAG, POSITIVE, Rule, instance_of, one_of, whole
from ufosym.fitting.budget import Budget, Finished
from ufosym.fitting.linear import Subset
from ufosym.functions.table import FUNCTIONS, Function
from ufosym.kernels.molds.genes import express_polynomials
from ufosym.methods.base import Method, Rows, has_power
from ufosym.methods.building import NORMAL_FLOOR
from ufosym.methods.optimisers import GeneticAlgorithm
from ufosym.methods.scoring import Gene, Genome, Scorer
from ufosym.mold.library import Library
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import evaluate, fitting_table
from ufosym.numerics.proofs import is_defined_between
from ufosym.search.outputs import weights_of

_CANDIDATES = 200_000  # For each unit of effort.
_SEARCH_ROWS = 256
# For each structure: whether it has exponents outside the function, and inside it.
_SIDES = {"plain": (True, False), 0: (True, True), 1: (False, True), 2: (True, True), 3: (True, False)}
_PENALTIES = ("complexity", "coefficients", "terms")


class _Model(NamedTuple):
    terms: int
    inputs: int
    cod: float
    error: float
    expr: sp.Expr
    exponents: np.ndarray
    coef: np.ndarray
    intercept: float


def _exponent(value: float) -> sp.Expr:
    return sp.Rational(round(6 * value), 6) if abs(6 * value - round(6 * value)) < 1e-12 else as_float(value)


class _Search:
    """Scores exponent matrices, and keeps the best for each count of terms and of inputs."""

    def __init__(self, model: "EPRRegressor", function: Function, rows: Rows, run: Budget) -> None:
        self.model, self.rows, self.run, count = model, rows, run, rows.X.shape[1]
        self.library = Library([function], [False] * count, extra=[function])
        self.function = self.library.index[function.name]
        target = rows.y - rows.mean * model.bias
        table, most = fitting_table(rows.X, target, np.sqrt(rows.weight)), model.max_terms
        blocks = most * (count if model.structure == 0 else 1)
        nodes = 2 + most * (1 + count * sum(_SIDES[model.structure])) + 2 * blocks
        self.scorer = Scorer(self.library, table, nodes, blocks, most + 1)
        self.floor = NORMAL_FLOOR * float(rows.weight @ target**2) + rows.floor
        self.errors = np.full((most + 1, 2 * most * count + 1), np.inf)
        self.best: dict[tuple[int, int], np.ndarray] = {}
        self.leader: tuple[float, np.ndarray] = (math.inf, np.zeros(0))
        self.winner = np.zeros((0, 2, count))
        self.term_genes = [Gene([0.0, 1.0] if model.objectives else [1.0], favourite=1.0, favour=0.5)]
        for side in _SIDES[model.structure]:
            self.term_genes += [self._gene(x, symbol) for x, symbol in zip(rows.X.T, rows.symbols) if side]

    def _gene(self, x: np.ndarray, symbol: sp.Symbol) -> Gene:
        values = [
            value for value in sorted({round(float(e), 12) + 0.0 for e in self.model.exponents}) if has_power(x, value)
        ]
        if not values:
            raise DataError(
                f"Column {symbol.name!r} runs from {x.min():g} to {x.max():g}, and can take no exponent given."
            )
        slots = self.rows.X.shape[1] * sum(_SIDES[self.model.structure])
        return Gene(values, favourite=0.0, favour=max(1 - 2.5 / slots, 0.2))

    def _express(self, exponents: np.ndarray, molds: np.ndarray) -> None:
        apart, bias = bool(self.model.structure == 0), bool(self.model.bias)
        express_polynomials(exponents, self.function, apart, bias, self.library.first_variable, molds)

    def _costs(self, genome: Genome, population: np.ndarray) -> np.ndarray:
        model, count = self.model, self.rows.X.shape[1]
        genes = genome.decode(population).reshape(len(population), -1, len(self.term_genes))
        exponents = np.zeros((*genes.shape[:2], 2, count))
        exponents[:, :, list(_SIDES[model.structure])] = (genes[..., 1:] * genes[..., :1]).reshape(
            *genes.shape[:2], -1, count
        )
        errors, _, weights = self.scorer.score(
            exponents, self._express, (0.0 if model.positive else -math.inf, math.inf)
        )
        errors = np.maximum(errors, self.floor)
        active = weights[:, 1 : 1 + genes.shape[1]] != 0
        terms, inputs = active.sum(axis=1), (np.count_nonzero(exponents, axis=(2, 3)) * active).sum(axis=1)
        for k in np.flatnonzero(errors < self.errors[terms, inputs]):
            if errors[k] < self.errors[terms[k], inputs[k]]:
                self.errors[terms[k], inputs[k]], self.best[terms[k], inputs[k]] = errors[k], exponents[k, active[k]]
        costs = np.log(errors)
        if model.penalty == "complexity":
            costs -= np.log(genes.shape[1] * (len(self.term_genes) - 1) - inputs + 1)
        if costs.min() < self.leader[0]:
            self.leader = (costs.min(), population[costs.argmin()].copy())
            self.winner = exponents[costs.argmin(), active[costs.argmin()]]
        self.run.spend(len(population))
        if errors.min() <= self.floor:
            raise Finished
        counts = {"terms": terms, "inputs": inputs}
        return np.column_stack([costs, *map(counts.__getitem__, model.objectives)]) if model.objectives else costs

    def evolve(self, terms: int, share: float, rng: np.random.Generator) -> list[np.ndarray]:
        """Search matrices of this many rows, from the last search's leader. Returns the winner, if there is one."""
        genome, optimiser = Genome(self.term_genes * terms), self.model.optimiser or GeneticAlgorithm(population=100)
        seeds = genome.space.sample(optimiser.population // 4 * bool(self.leader[1].size), rng)
        seeds[:, : self.leader[1].size] = self.leader[1]
        self.leader = (math.inf, self.leader[1])
        with self.run.stage(share):
            while True:
                optimiser(lambda population: self._costs(genome, population), genome.space, rng, seeds)
                seeds = seeds[:0]
        return [self.winner] if self.leader[0] < math.inf else []

    def undominated(self) -> list[np.ndarray]:
        least = np.minimum.accumulate(np.minimum.accumulate(self.errors, axis=0), axis=1)
        return [matrix for cell, matrix in sorted(self.best.items()) if self.errors[cell] <= least[cell]]


@dataclass(eq=False, repr=False)
class EPRRegressor(SymbolicRegressor, Method):
    """a0 + a1*Z1 + ... + am*Zm, where a genetic algorithm picks each term's exponents and least squares the a.

    Parameters
    ----------
    max_terms : int
    exponents : sequence of float
        The candidates. With 0 among them an input can drop out. A column takes only those that are real on its range.
    structure : "plain", 0, 1, 2 or 3
        With P and Q products of powers, a term is P, P*f(x1**e1)*f(x2**e2)*..., f(P) or P*f(Q); 3 is f(a0 + sum a*P).
    function : str
        f, as a name from the table of functions, such as "log", "exp", "tanh" or "sech".
    bias, positive : bool
        Whether there is an a0, and whether the other coefficients must not be negative.
    objectives : some of ("terms", "inputs")
        What to minimise beside the error, all sizes at once. With none, the search takes 1, 2, ... terms in turn.
    penalty : None, "complexity", "coefficients" or "terms"
        Weigh the error by the exponents in use; or drop terms whose coefficient is within two standard errors of
        zero; or drop terms that vary less than the noise.
    optimiser : GeneticAlgorithm
    effort : float
        200,000 candidates a unit. With `max_time`, the clock decides instead.

    Attributes
    ----------
    exponents_, coef_, intercept_, cod_ : the model's exponent matrix, coefficients and coefficient of determination.
    models_ : DataFrame of every model that none beats in error, terms and inputs at once.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 3, (60, 2))
    >>> EPRRegressor(random_state=0).fit(X, 2 * X[:, 0] ** 2 / X[:, 1] + 3).expr_
    2*x0**2/x1 + 3
    """

    max_terms: int = 5
    _: KW_ONLY
    exponents: Sequence[float] = (-2, -1, -0.5, 0, 0.5, 1, 2, 3)
    structure: str | int = "plain"
    function: str | None = None
    bias: bool = True
    positive: bool = False
    objectives: Sequence[str] = ("terms", "inputs")
    penalty: str | None = None
    optimiser: GeneticAlgorithm | None = None
    effort: float = 1.0

    _rules = Method._rules | {
        "effort": POSITIVE,
        "max_terms": whole(1),
        "exponents": Rule(
            "a list of finite numbers",
            lambda value: np.ndim(value) == 1 and {isinstance(e, Real) and math.isfinite(e) for e in value} == {True},
        ),
        "structure": one_of(*_SIDES),
        "function": instance_of(str).or_none(),
        "bias": FLAG,
        "positive": FLAG,
        "objectives": Rule(
            "a tuple of some of 'terms' and 'inputs'",
            lambda value: isinstance(value, tuple | list) and set(value) <= {"terms", "inputs"},
        ),
        "penalty": one_of(None, *_PENALTIES),
        "optimiser": instance_of(GeneticAlgorithm).or_none(),
    }

    def _function(self) -> Function:
        if (self.structure == "plain") != (self.function is None):
            raise SettingError("The structures 0 to 3 need a function, and the plain one takes none.")
        return Pool(self.function or "identity").entries[0]

    def _linear_rows(self, rows: Rows) -> Rows:
        """The rows whose target is linear in the coefficients."""
        if self.structure != 3:
            return rows
        function, u = self._function(), sp.Symbol("u")
        if function.inverse is None:
            raise SettingError(f"Structure 3 needs a function with an inverse, which {function.name} lacks.")
        target = evaluate(FUNCTIONS[function.inverse].form(u), [u], rows.y[:, None])
        for value in rows.y[~np.isfinite(target)][:1]:
            raise DataError(f"y holds {value:g}, which is not a value of {function.name}.")
        return Rows(rows.X, target, rows.weight, rows.symbols)

    def _term(self, exponents: np.ndarray) -> sp.Expr:
        outside, inside = ([x ** _exponent(e) for x, e in zip(self.symbols_, side) if e] for side in exponents)
        arguments = inside if self.structure == 0 or not inside else [sp.Mul(*inside)]
        return sp.Mul(*outside, *map(self._function().form, arguments))

    def _strengths(self, subset: Subset, columns: np.ndarray, rows: Rows) -> np.ndarray:
        """For each chosen column, a strength that is below 1 if the term should go."""
        if self.positive and (subset.coefficients()[np.array(subset.chosen) > 0] < 0).any():
            return np.array(subset.chosen) != self._outside_cone(subset, columns, rows)
        floor, freedom = rows.floor, max(subset.rows - len(subset.chosen), 1)
        noise = math.sqrt(max(subset.squared_error, floor) / freedom)
        strength = (subset.squared_error + subset.losses()) / floor
        if self.penalty == "coefficients":
            strength = np.minimum(strength, np.sqrt(subset.losses()) / (2 * noise))
        elif self.penalty == "terms":
            varying = np.abs(subset.coefficients()) * columns[:, subset.chosen].std(axis=0) / noise
            strength = np.minimum(strength, varying)
        return np.where((np.array(subset.chosen) == 0) & (subset.squared_error > floor), np.inf, strength)

    def _fitted(self, matrix: np.ndarray, rows: Rows, linear: Rows) -> _Model | None:
        terms = [sp.S.One, *map(self._term, matrix)]
        columns = evaluate(terms, rows.symbols, rows.X)
        if not np.isfinite(columns).all():
            return None
        subset = Subset(columns, linear.y, rows.weight, chosen=range(not self.bias, len(terms)))
        subset.eliminate(lambda fit: self._strengths(fit, columns, linear))
        numbers = dict(zip(subset.chosen, weights_of(subset, linear.floor)))
        expr = sp.Add(*(number * terms[k] for k, number in numbers.items()))
        expr = self._function().form(expr) if self.structure == 3 else expr
        error, kept = rows.squared_error(expr), [k for k in subset.chosen if k]
        exponents = matrix[np.array(kept, int) - 1][:, list(_SIDES[self.structure])]
        exponents = exponents.reshape(len(kept), exponents.shape[1] * exponents.shape[2]) + 0.0
        coefficients = (np.array([float(numbers[k]) for k in kept]), float(numbers.get(0, 0)))
        scores = (rows.r2(error), rows.root_mean(max(error, rows.floor)))
        return _Model(len(kept), int(np.count_nonzero(exponents)), *scores, expr, exponents, *coefficients)

    def _outside_cone(self, subset: Subset, columns: np.ndarray, rows: Rows) -> int:
        """A term to which non-negative least squares gives the weight zero."""
        terms = [k for k in subset.chosen if k]
        table = np.column_stack([columns[:, terms], rows.y])
        table -= np.average(table, axis=0, weights=rows.weight) * (0 in subset.chosen)
        table *= np.sqrt(rows.weight)[:, None]
        table /= np.linalg.norm(table, axis=0) + 1e-300
        return terms[int(nnls(table[:, :-1], table[:, -1], maxiter=100 * len(terms))[0].argmin())]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows, rng = Rows.read(self, X, y, sample_weight), self._generator()
        with self._running(self.effort * _CANDIDATES) as run:
            linear = self._linear_rows(rows)
            search = _Search(self, self._function(), linear.sample(_SEARCH_ROWS, rng), run)
            run.best = lambda: getattr(self._fitted(search.undominated()[-1], search.rows, search.rows), "expr", sp.nan)
            matrices = [np.zeros((0, 2, rows.X.shape[1]))]
            search.best[0, 0] = matrices[0]
            for terms in [self.max_terms] if self.objectives else range(1, self.max_terms + 1):
                if search.errors.min() > search.floor:
                    matrices += search.evolve(terms, terms / sum(range(terms, self.max_terms + 1)), rng)
            matrices += search.undominated() if self.objectives else []
            models = [model for matrix in matrices if (model := self._fitted(matrix, rows, linear))]
            self._choose([model for model in models if model.error < math.inf], rows)
        return self

    def _choose(self, models: list[_Model], rows: Rows) -> None:
        kept: list[_Model] = []
        for model in sorted(models, key=lambda model: (model.terms, model.inputs, model.error)):
            if not any(other.inputs <= model.inputs and other.error <= model.error * (1 + 1e-9) for other in kept):
                kept.append(model)
        if not kept:
            raise DataError("No model that was tried has a value on every row.")

        def length(model: _Model) -> float:
            pole = self.structure != "plain" and not is_defined_between(model.expr, rows.symbols, rows.X)
            choices = math.log(len(self.exponents) * rows.X.shape[1])
            misfit = len(rows) * math.log(model.error * (2 if pole else 1))
            return misfit + model.terms * math.log(len(rows)) / 2 + model.inputs * choices

        chosen = min(kept, key=length)
        self.models_ = pd.DataFrame(kept)
        self._set_front([(model.error, model.expr) for model in kept], (chosen.error, chosen.expr))
        self._follow_expr()

    def _follow_expr(self) -> None:
        row = next(row for row in self.models_.itertuples() if row.expr == self.expr_)
        self.exponents_, self.coef_, self.intercept_, self.cod_ = row.exponents, row.coef, row.intercept, row.cod

    def select(self, row: int) -> Self:
        super().select(row)._follow_expr()
        return self
