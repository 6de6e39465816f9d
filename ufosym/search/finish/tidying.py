"""Turns a mold into the formula that its user would write: fitted to every row, rounded, simplified and centred."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy as sp

from ufosym.algebra import simplify_on_domain
from ufosym.core.errors import UnsupportedError
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float, size
from ufosym.fitting.likelihoods import Likelihood, Noise, Working, reweighted
from ufosym.fitting.likelihoods.dependence import Serial
from ufosym.fitting.local import Fitting
from ufosym.fitting.parameters import free_floats
from ufosym.fitting.snapping import Fitted, fitted_floats, is_long, polish
from ufosym.mold.conversion import from_sympy, to_sympy
from ufosym.mold.tree import read
from ufosym.numerics.evaluation import evaluate, fitting_table, run
from ufosym.numerics.intervals import enclose
from ufosym.search.finish.evaporation import without_evaporation
from ufosym.search.finish.origins import around_origin
from ufosym.search.finish.short_forms import with_short_numbers
from ufosym.search.finish.sigmoids import with_centred_sigmoids
from ufosym.search.objective.noise import working_table
from ufosym.search.objective.score import rough_length
from ufosym.search.problem import Scored
from ufosym.search.rounds import Search
from ufosym.search.workspace import Candidate
from ufosym.syntax.limits import call_is_too_large

_U = sp.Symbol("u")
_LONG, _TIME_A_NODE = 40, 0.002  # Nodes, and the seconds that rounding and simplifying take for each.
_ROUNDING_LOSS = 8.0  # Nats for each constant, as for a move of four standard errors. No rounding goes so far.
_MOST_GROWTH = 1.7  # From a change of origin. A whole polynomial grows less, and a lone high power far more.
_REWEIGHTED_ROWS, _FEWEST_ROUNDS, _MOST_ROUNDS = 200_000, 2, 60  # IRLS goes on for about so many rows in all.


def _functions(expr: sp.Expr) -> set[type]:
    return {call.func for call in expr.atoms(sp.Function, sp.Max, sp.Min)}


def _overflows(expr: sp.Expr) -> bool:
    """Whether a step has grown so steep that its constants leave the doubles once sympy multiplies them out."""
    is_huge = any(number and not 0 < abs(float(number)) < math.inf for number in expr.atoms(sp.Float))
    return is_huge or any(call_is_too_large(type(call).__name__, call.args[0]) for call in expr.atoms(sp.Function))


def _length(expr: sp.Expr) -> float:
    """Nodes, with a number of many digits counting as three."""
    return size(expr) + 2 * sum(is_long(float(number)) for number in expr.atoms(sp.Float))


class Tidier:
    """Formulas are over the search's variables until `finished` puts them over the table's columns."""

    def __init__(self, search: Search) -> None:
        self.problem, self.objective, self.whole = search.problem, search.objective, search.whole
        self.variables = search.objective.sample.variables
        self.ranges = dict(zip(self.variables.symbols, self.variables.ranges))
        is_weighed = self.objective.noise or not self.problem.likelihood.is_open
        self.likelihood: Likelihood = self.objective.likelihood if self.objective.noise else self.problem.likelihood
        self._is_weighed = bool(is_weighed) or self.whole.weight is not None or self.whole.error is not None

    def formula(self, candidate: Candidate) -> sp.Expr:
        library, symbols, mold = self.objective.library, self.variables.symbols, read(candidate.nodes)
        if candidate.error < self.objective.table.exact and not self.problem.pool.is_restricted:
            if any(library.functions[part.symbol].name.endswith("shape") for part in mold.walk() if part.children):
                with suppress(UnsupportedError):  # A shape is spelled out, so that its brackets can be rescaled too.
                    mold = from_sympy(to_sympy(mold, symbols, library), symbols, library)
            short = to_sympy(with_short_numbers(mold, library), symbols, library)
            if self.allows(short):
                return short
        return self.objective.formula(candidate)

    def allows(self, expr: sp.Expr) -> bool:
        defined, test = self.variables.defined(expr), self.problem.admissible
        return size(defined) <= self.problem.max_size and (test is None or test(defined))

    def _levelled(self, expr: sp.Expr) -> sp.Expr:
        """Under the loss "max", with its constants fitted to equal ripple."""
        if not self.problem.likelihood.is_minimax or self.problem.pool.limited_kinds:
            return expr
        form, start = free_floats(expr)
        fitting = Fitting(self.variables.defined(form), list(start), self.problem.data, self.problem.likelihood)
        values = np.array([start[parameter] for parameter in fitting.parameters])
        if not len(values) or fitting.error(values) <= self.problem.likelihood.exact_error(self.problem.data):
            return expr
        level = substitute(form, dict(zip(fitting.parameters, map(as_float, fitting.level(values)))))
        return level if self.allows(level) else expr

    def _around_origins(self, expr: sp.Expr) -> sp.Expr:
        moved, symbols = expr, self.variables.symbols
        for raw, twin in self.variables.twins.items():
            origin = symbols[raw] - self.variables.centred[symbols[twin]]
            moved = around_origin(moved, symbols[raw], symbols[twin], origin)
        if moved is expr or size(self.variables.defined(moved)) > _MOST_GROWTH * size(self.variables.defined(expr)):
            return expr
        return moved if self.allows(moved) else expr

    def _without_evaporation(self, expr: sp.Expr) -> sp.Expr:
        """The sample shows cheaply whether any constant has run away, and all rows decide how far it comes back."""
        sample, symbols = self.objective.sample, self.variables.symbols
        moved = without_evaporation(expr, symbols, sample.inputs.T, sample.data, self.likelihood)
        if moved is not expr and len(sample.data) < len(self.whole):
            X = self.variables.values(self.whole.X).T
            moved = without_evaporation(expr, symbols, X, self.whole, self.likelihood)
        if moved is expr or not self.allows(moved):
            return expr
        return moved if enclose(moved, self.ranges).defined or not enclose(expr, self.ranges).defined else expr

    def finished(self, expr: sp.Expr) -> Scored:
        """The error is infinite unless every row has a value."""
        if self.objective.noise and not self.problem.pool.limited_kinds:
            expr = self._without_evaporation(expr)
        if self.objective.noise and self.problem.admissible is None and not self.problem.pool.is_restricted:
            expr = self._around_origins(expr)
        if self.objective.noise and self.problem.admissible is None and expr.has(sp.exp):
            has_tanh = any(entry.name == "tanh" for entry in self.problem.pool.entries)
            centred = with_centred_sigmoids(expr, self.variables, has_tanh)
            expr = centred if size(centred) <= self.problem.max_size else expr
        expr, data = self.variables.defined(self._levelled(expr)), self.problem.data
        present = expr.free_symbols
        used = [k for k, symbol in enumerate(data.symbols) if symbol in present]
        f = evaluate(
            expr, [data.symbols[k] for k in used], data.X if len(used) == len(data.symbols) else data.X[:, used]
        )
        return math.inf if _overflows(expr) else self.problem.likelihood.error(data, f), expr

    def rounded(self, expr: sp.Expr) -> sp.Expr:
        """With its constants rounded on the sample, if it stays admissible."""
        if self.problem.pool.limited_kinds:
            return expr
        sample, table = self.objective.sample, self.objective.table
        if self.objective.noise and self.likelihood.needs_own_weights:
            f, count = evaluate(expr, self.variables.symbols, table.X), len(expr.atoms(sp.Float))
            if self.likelihood.for_search() != self.likelihood or not np.isfinite(f).all():
                return expr
            table = working_table(self.likelihood.fitted(sample.data, f, count), sample, f)
        short, _ = polish(expr, self.variables.symbols, table.array)
        return short if size(short) <= size(expr) and self._keeps_fit(expr, short) and self.allows(short) else expr

    def _keeps_fit(self, expr: sp.Expr, rounded: sp.Expr) -> bool:
        """Rounding goes by weighted least squares, which stands for another likelihood only near the fit."""
        if not self.objective.noise or self.likelihood.is_least_squares or rounded == expr:
            return True
        sample, count = self.objective.sample, len(expr.atoms(sp.Float))
        values = (evaluate(formula, self.variables.symbols, sample.inputs.T) for formula in (expr, rounded))
        before, after = (rough_length(sample.data, self.likelihood, f, 0, count) for f in values)
        return after <= before + _ROUNDING_LOSS * count

    def _refitted(
        self, expr: sp.Expr, symbols: list[sp.Symbol], X: np.ndarray, deadline: float
    ) -> tuple[sp.Expr, np.ndarray]:
        """The formula fitted to every row, and the last least-squares problem of that fit."""
        whole, fitted = self.whole, None
        if not self._is_weighed:  # An exact formula's rounding errors go with the size of its values.
            floor = np.median(np.abs(self.objective.sample.data.y)) or 1.0
            return expr, fitting_table(X, whole.y, floor / (np.abs(whole.y) + floor) / floor)

        def table_of(working: Working) -> np.ndarray:
            size = np.abs(working.multiplier * working.response).max() or 1.0
            return fitting_table(X, working.response, working.multiplier / size)

        def solve(working: Working) -> np.ndarray:
            nonlocal fitted
            if fitted is None:
                fitted = Fitted(*fitted_floats(expr), symbols, table_of(working))
            elif time.perf_counter() < deadline:  # Values that stand still end the reweighting.
                fitted.refit(table_of(working))
            return run(fitted.program, X)[:, 0]

        f = evaluate(expr, symbols, X)
        if not self.likelihood.is_least_squares:
            rounds = min(max(_REWEIGHTED_ROWS // len(whole), _FEWEST_ROUNDS), _MOST_ROUNDS)
            count = len(expr.atoms(sp.Float))
            self.likelihood, f = reweighted(self.likelihood, whole, f, solve, count, rounds, tolerance=1e-3)
        return expr if fitted is None else fitted.expr, table_of(self.likelihood.working(whole, f))

    def tidied(self, expr: sp.Expr, deadline: float = math.inf) -> sp.Expr:
        """Refit, round and simplify, unless that takes the formula out of what is admissible.

        A long formula gains little by rounding and takes long over it, so past the deadline it is only refitted.
        """
        if self.problem.pool.limited_kinds:
            return expr
        deadline -= _TIME_A_NODE * size(expr)
        present = expr.free_symbols
        used = [k for k, symbol in enumerate(self.variables.symbols) if symbol in present]
        symbols = [self.variables.symbols[k] for k in used]
        fitted, table = self._refitted(expr, symbols, self.variables.values(self.whole.X, used).T, deadline)
        if size(expr) > _LONG and time.perf_counter() > deadline:
            return fitted if self.allows(fitted) else expr
        # A median's working weights say nothing of its standard errors, which rounding goes by.
        snap = not self.objective.noise or self.likelihood.for_search() == self.likelihood
        rounded, _ = polish(fitted, symbols, table, snap)
        ranges = {symbol: self.ranges[symbol] for symbol in symbols}
        short = simplify_on_domain(rounded, ranges)
        known = [expr, *(entry.form(_U) for entry in self.problem.pool.entries)]
        if _functions(short) - set().union(*map(_functions, known)):
            short = rounded
        if short != rounded and short.has(sp.Float):
            short, _ = polish(short, symbols, table, snap)
        options = [option for option in sorted((rounded, short), key=_length) if self._keeps_fit(fitted, option)]
        options.append(fitted)
        if self.objective.noise and enclose(expr, ranges).defined:  # Rounding must not move a pole into the range.
            options = [option for option in options if enclose(option, ranges).defined]
        return next((option for option in options if self.allows(option)), expr)

    def noise_of(self, expr: sp.Expr) -> Likelihood:
        """The likelihood, fitted to a finished formula's residuals on the sample."""
        data = self.objective.sample.data
        likelihood = self.likelihood if self._is_weighed else self.objective.likelihood
        if isinstance(likelihood, Noise) and isinstance(likelihood.dependence, Serial):  # The search had capped it.
            likelihood = replace(likelihood, dependence=Serial(likelihood.dependence.column))
        f = evaluate(expr, data.symbols, data.X)
        return likelihood.fitted(data, f, len(expr.atoms(sp.Float))) if math.isfinite(f.sum()) else likelihood
