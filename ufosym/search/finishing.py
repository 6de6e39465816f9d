"""From the search's front to the user's: choose a formula, tidy it, and fit it to every row."""

import math
import time
from itertools import pairwise

import numpy as np
import sympy as sp

from ufosym.algebra import simplify_on_domain
from ufosym.core.errors import DataError
from ufosym.core.trees import size
from ufosym.fitting.front import Front
from ufosym.fitting.snapping import polish
from ufosym.numerics.evaluation import evaluate, fitting_table
from ufosym.numerics.intervals import enclose
from ufosym.search import choice
from ufosym.search.engine import Search
from ufosym.search.gauges import with_short_numbers
from ufosym.search.workshop import EXACT, SHORT, Candidate

Scored = tuple[float, sp.Expr]
_U = sp.Symbol("u")
_LEAST_ROWS, _MOST_ROWS = 6, 20  # Of the front that the user sees.


class _Finisher:
    def __init__(self, search: Search) -> None:
        self.search, self.gate, self.observations = search, search.gate, search.observations
        self.problem, self.symbols = search.problem, search.observations.symbols

    def formula(self, candidate: Candidate) -> sp.Expr:
        mold = self.search.library.to_mold(candidate.nodes)
        if candidate.error < EXACT and self.gate.is_open:
            mold = with_short_numbers(mold, [entry.name for entry in self.problem.pool.entries])
        return mold.to_sympy(self.symbols)

    def _columns(self, expr: sp.Expr) -> tuple[list[sp.Symbol], np.ndarray]:
        """The symbols that the formula uses, and their values on every row."""
        present = expr.free_symbols
        used = [k for k, symbol in enumerate(self.symbols) if symbol in present]
        return [self.symbols[k] for k in used], self.observations.inputs(slice(None), used)

    def scored(self, expr: sp.Expr) -> Scored:
        """The root mean square error is infinite or NaN unless every row that counts has a value."""
        misses = np.abs(evaluate(expr, *self._columns(expr)) - self.problem.y)
        weight = self.problem.weight
        misses, weight = (misses, None) if weight is None else (misses[weight > 0], weight[weight > 0])
        largest = misses.max() or 1.0
        return float(largest * np.sqrt(np.average((misses / largest) ** 2, weights=weight))), expr

    def _table(self, expr: sp.Expr, X: np.ndarray, symbols: list[sp.Symbol]) -> np.ndarray:
        """All rows, weighted for this formula's residuals."""
        observations, y, weight = self.observations, self.problem.y, self.problem.weight
        if weight is not None:
            X, y, weight = X[weight > 0], y[weight > 0], weight[weight > 0]
        if observations.is_provisional and self.search.front.members[-1].error < 1e-12:
            multipliers = 1 / (np.abs(y) + (np.median(np.abs(observations.y)) or 1.0))
        else:
            multipliers = observations.multipliers(y, evaluate(expr, symbols, X), weight)
        return fitting_table(X, y, multipliers / (np.abs(multipliers * y).max() or 1.0))

    def rounded(self, expr: sp.Expr) -> sp.Expr:
        """With its constants rounded on the sample, if it stays admissible."""
        if self.gate.limited:
            return expr
        short, _ = polish(expr, self.symbols, self.observations.table)
        return short if size(short) <= size(expr) and self.gate.allows(short) else expr

    def tidied(self, expr: sp.Expr) -> sp.Expr:
        """Refit, round and simplify, unless that takes the formula out of what is admissible."""
        if self.gate.limited:
            return expr
        symbols, X = self._columns(expr)
        fitted = expr
        for _ in range({"absolute": 30, "huber": 8, "poisson": 5}.get(self.problem.loss, 0)):
            fitted, _ = polish(fitted, symbols, self._table(fitted, X, symbols), snap=False)
        table = self._table(fitted, X, symbols)
        rounded, _ = polish(fitted, symbols, table, snap=self.problem.loss != "absolute")
        ranges = {symbol: ends for symbol, ends in zip(self.symbols, self.observations.ranges) if symbol in symbols}
        short = simplify_on_domain(rounded, ranges)
        known = [expr, *(entry.form(_U) for entry in self.problem.pool.entries)]
        if _functions(short) - set().union(*map(_functions, known)):
            short = rounded
        if short != rounded and short.has(sp.Float):
            short, _ = polish(short, symbols, table, snap=self.problem.loss != "absolute")
        options = [*sorted((short, rounded), key=_length), fitted]
        if self.search.is_noisy and enclose(expr, ranges).defined:  # Rounding must not move a pole into the range.
            options = [option for option in options if enclose(option, ranges).defined]
        return next((option for option in options if self.fits(option) and self.gate.allows(option)), expr)

    def fits(self, expr: sp.Expr) -> bool:
        return size(expr.xreplace(self.observations.indicators)) <= self.problem.max_size


def _functions(expr: sp.Expr) -> set[type]:
    return {call.func for call in expr.atoms(sp.Function, sp.Max, sp.Min)}


def _length(expr: sp.Expr) -> float:
    """Nodes, with a number of many digits counting as three."""
    return size(expr) + 2 * sum(len(repr(float(number))) > 12 for number in expr.atoms(sp.Float))


def _thinned(ranked: list[Candidate]) -> list[Candidate]:
    """The runners-up, then the best of each size, first those that gain most on the one before them for their size."""
    by_size: Front[Candidate] = Front()
    for candidate in ranked:
        by_size.add(candidate.size, candidate.error, candidate)
    members = [member.item for member in by_size]
    gains = {after: math.log(before.error / after.error) / after.size for before, after in pairwise(members)}
    members.sort(key=lambda member: -gains.get(member, math.inf))
    return list(dict.fromkeys((*ranked[:3], *members)))[:_MOST_ROWS]


def finish(search: Search, deadline: float) -> tuple[list[Scored], Scored]:
    """The front and the chosen formula. Past the deadline, the front is cut short."""
    search.conclude()
    finisher = _Finisher(search)
    ranked = choice.ranked(search)
    for candidate in ranked:
        formula = finisher.formula(candidate)
        if math.isfinite(finisher.scored(formula)[0]):  # The search may have seen only a sample.
            chosen = finisher.scored(finisher.tidied(formula))
            if math.isfinite(chosen[0]) and finisher.fits(chosen[1]):
                break
    else:
        raise DataError("No formula that was tried meets the constraints. Loosen them, or raise the effort.")
    front: list[Scored] = []
    for member in _thinned(ranked):
        if member is not candidate and (len(front) < _LEAST_ROWS - 1 or time.perf_counter() < deadline):
            formula = finisher.formula(member)
            is_short = member.size < SHORT and time.perf_counter() < deadline - 0.1 * bool(front)
            front.append(finisher.scored(finisher.rounded(formula) if is_short else formula))
    rows = [(error, expr.xreplace(search.observations.indicators)) for error, expr in (chosen, *front)]
    return [row for row in rows[1:] if math.isfinite(row[0]) and size(row[1]) <= search.problem.max_size], rows[0]
