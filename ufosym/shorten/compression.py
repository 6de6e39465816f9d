"""`compress`: a cheaper formula with the same values, exactly or within a tolerance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
from joblib import effective_n_jobs

from ufosym.algebra import simplify_on_domain
from ufosym.algebra.inputs import read_formula
from ufosym.core.errors import SettingError, UnsupportedError, check_choice
from ufosym.core.host import one_blas_thread
from ufosym.core.routine import Routine
from ufosym.core.seeds import generator
from ufosym.core.steps import inlined, inlined_size
from ufosym.core.trees import size, symbols_of
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.mold.pool import Pool, read_pool
from ufosym.numerics.branches import cover_branches
from ufosym.numerics.ranges import Ranges, read_ranges
from ufosym.numerics.sampling import allowed, bounds
from ufosym.search.discovery import discover
from ufosym.search.problem import Problem
from ufosym.shorten.approximation import offer_minimax_forms, offer_searched_forms, weighted
from ufosym.shorten.costs import COSTS, Cost, has_special_function, written_cost
from ufosym.shorten.decoding import Searching, shortest_equal
from ufosym.shorten.front import Competition, Entry
from ufosym.shorten.implicit import Solver, find_unknown
from ufosym.shorten.poles import restricted_parts
from ufosym.shorten.refitting import pruned
from ufosym.shorten.results import Approximation, not_met
from ufosym.shorten.sources import accurate_values, callable_values, is_lowered, quick_values
from ufosym.shorten.targets import FunctionTarget, Target, Values, spread_points
from ufosym.shorten.tolerance import Tolerance

_LARGEST_PRUNED, _LARGEST_DECODED = 300, 20_000
_SEARCH_POINTS = 256
_TRIAL_POINTS = 48  # At which a formula's values in doubles are compared with mpmath's.
_MOST_EXTRA_NODES = 4 / 3  # Under the norm "rms", a formula this much longer is taken if it is severalfold closer.


class _Outcome(NamedTuple):
    """What to return, its error, and the competition that it came from, if there was one."""

    formula: Any
    error: float = 0.0
    competition: Competition | None = None


def _check_settings(effort: Any, n_jobs: Any) -> None:
    if not (isinstance(effort, Real) and 0 < float(effort) < math.inf):
        raise SettingError(f"effort must be a positive number, not {effort!r}.")
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs != 0):
        raise SettingError(f"n_jobs must be a whole number other than 0 or None, not {n_jobs!r}.")


def _closed_ends(symbols: list[sp.Symbol], ranges: Ranges | None) -> np.ndarray:
    box = read_ranges(ranges, symbols)
    if missing := [symbol.name for symbol in symbols if not np.isfinite(box.get(symbol, math.inf)).all()]:
        raise SettingError(f"An approximation needs finite ranges. Give one for {', '.join(missing)}.")
    return bounds(symbols, box)


def _as_tree(formula: sp.Expr | Routine) -> sp.Expr | None:
    """None for a routine that is too large to write as one tree."""
    if not isinstance(formula, Routine):
        return formula
    return inlined(formula)[0] if inlined_size(formula) <= _LARGEST_DECODED else None


def _symbols_of_ranges(ranges: Ranges | None) -> list[sp.Symbol]:
    read_ranges(ranges, ())
    if not ranges:
        raise SettingError("A function needs a range for each of its arguments, such as {'x': (0, 1)}.")
    return [sp.Symbol(key) if isinstance(key, str) else key for key in ranges]


def _read(given: Any, ranges: Ranges | None) -> Any:
    """A formula in any form, or a Python callable as it is. A sympy function is applied to the ranges' symbols."""
    if isinstance(given, sp.FunctionClass | sp.Lambda):
        symbols = _symbols_of_ranges(ranges)
        if len(symbols) not in given.nargs:
            raise SettingError(f"{given} does not take {len(symbols)} arguments, one for each range.")
        return given(*symbols)
    if callable(given) and not isinstance(given, sp.Basic) and not hasattr(given, "expr_"):
        return given
    return read_formula(given, ranges)


def _in_each_branch(expr: sp.Expr, symbols: list[sp.Symbol], ranges: Ranges | None) -> np.ndarray:
    """Points that random ones could miss, such as those under a narrow Max."""
    points = cover_branches([expr], symbols, read_ranges(ranges, symbols)).points
    return np.array([[point[symbol] for symbol in symbols] for point in points], dtype=float)


def _chosen(competition: Competition) -> Entry | None:
    """The cheapest. The norm "rms" is for models with errors of their own, where a few more nodes may give the law."""
    best = competition.best
    if best is None or competition.target.tolerance.norm == "max" or competition.cost is not size:
        return best
    near = (entry for entry in competition.within if entry.cost <= _MOST_EXTRA_NODES * best.cost + 1)
    return min(near, key=lambda entry: entry.cost * (entry.error + 1e-13) ** 0.25)


@dataclass
class _Compressor:
    ranges: Ranges | None
    tolerance: Tolerance
    cost: Cost
    pool: Pool
    effort: float
    threads: int
    rng: np.random.Generator
    interrupted: bool = False

    def competition(self, values: Values, symbols: list[sp.Symbol], formula: sp.Expr | None = None) -> Competition:
        """The `formula` shows where its branches lie, and which poles in the margins are its own."""
        target = FunctionTarget(values, symbols, _closed_ends(symbols, self.ranges), self.tolerance, self.rng)
        if formula is not None:
            target.include(_in_each_branch(formula, symbols, self.ranges))
        own = () if formula is None else restricted_parts(formula)
        return Competition(target, self.cost, go_on=lambda: not self.interrupted, own=own)

    def search(self, target: Target, share: float, nodes: int, guesses: Sequence[sp.Expr]) -> list[sp.Expr]:
        rows = np.sort(np.unique(target.fitted.X, axis=0, return_index=True)[1])[:_SEARCH_POINTS]
        X, y, scale = target.fitted.take(rows)
        data, likelihood = weighted(Dataset(X, y, tuple(target.symbols)), scale, self.tolerance)
        problem = Problem(data, likelihood, self.pool, nodes, tuple(guesses))
        result = discover(problem, Budget(share * self.effort), int(self.rng.integers(2**31)), self.threads)
        self.interrupted = result.interrupted
        return [expr for _, expr in (result.chosen, *result.front)]

    def approximate(self, competition: Competition) -> Entry | None:
        offer_minimax_forms(competition, self.pool, self.effort)
        offer_searched_forms(competition, partial(self.search, competition.target))
        return _chosen(competition)

    def exactly(self, tree: sp.Basic, effort: float) -> sp.Basic:
        box = read_ranges(self.ranges, tree.free_symbols)
        return shortest_equal(tree, box, Searching(self.rng, effort, effort, self.pool, self.threads))

    def values(self, formula: sp.Expr | Routine, symbols: list[sp.Symbol]) -> Values:
        if isinstance(formula, Routine) or size(formula) > _LARGEST_PRUNED:
            return quick_values(formula, symbols)
        ends = _closed_ends(symbols, self.ranges)
        close = ends[:, None] + np.array([[1e-7], [1e-4]]) * (ends[::-1] - ends)[:, None]
        trial = np.vstack([spread_points(ends, _TRIAL_POINTS, self.rng), *close])
        return accurate_values(formula, symbols, allowed(trial, symbols, ends), self.tolerance.limit / 100)

    def explicit(self, formula: sp.Expr | Routine) -> _Outcome:
        symbols = list(formula.inputs) if isinstance(formula, Routine) else symbols_of(formula)
        if not (self.tolerance.limit and symbols):
            tree = _as_tree(formula)
            short = formula if tree is None else self.exactly(tree, self.effort)
            return _Outcome(short if written_cost(short, self.cost) < written_cost(formula, self.cost) else formula)
        values, exact = self.values(formula, symbols), formula
        if isinstance(formula, sp.Expr) and size(formula) <= 3 * _LARGEST_PRUNED and is_lowered(formula):
            exact = min(self.exactly(formula, 0), formula, key=self.cost)
        is_small = isinstance(exact, sp.Expr) and size(exact) <= _LARGEST_PRUNED
        competition = self.competition(values, symbols, exact if is_small else None)
        # A special function is what the user wants to be rid of, however few nodes it has.
        bar = math.inf if has_special_function(exact, self.pool) else written_cost(exact, self.cost)
        if is_small and is_lowered(exact):
            short = simplify_on_domain(pruned(exact, competition.target), read_ranges(self.ranges, symbols))
            if not has_special_function(short, self.pool):
                competition.offer(short)
        if isinstance(exact, sp.Expr) and bar < math.inf:
            competition.within.append(Entry(bar, 0.0, exact))
        best = self.approximate(competition)
        return (
            _Outcome(exact, 0.0, competition)
            if best is None or best.cost >= bar
            else _Outcome(best.expr, best.error, competition)
        )

    def equation(self, equation: sp.Eq, solve_for: sp.Symbol | str | None) -> _Outcome:
        (left, right), symbols = equation.args, symbols_of(equation)
        box = read_ranges(self.ranges, symbols)
        unknown = find_unknown(equation, box, solve_for) if self.tolerance.limit else left
        if (
            unknown == left
            and left.is_Symbol
            and left not in right.free_symbols
            and solve_for in (None, left, left.name)
        ):
            outcome = self.explicit(right)
            return outcome._replace(formula=sp.Eq(left, outcome.formula, evaluate=False))
        if not self.tolerance.limit:
            return _Outcome(self.exactly(equation, self.effort))
        others = [symbol for symbol in symbols if symbol != unknown]
        _closed_ends(others, self.ranges)
        if not others:
            raise SettingError(f"The equation has no input besides {unknown}, so there is nothing to approximate.")
        competition = self.competition(Solver(equation, unknown, others, box), others)
        best = self.approximate(competition)
        if best is None:
            return _Outcome(equation, 0.0, competition)
        return _Outcome(sp.Eq(unknown, best.expr, evaluate=False), best.error, competition)

    def function(self, function: Callable[..., Any]) -> _Outcome:
        if not self.tolerance.limit:
            raise SettingError("A Python function can only be approximated. Give a tolerance, such as 1e-6.")
        symbols = _symbols_of_ranges(self.ranges)
        competition = self.competition(callable_values(function, symbols), symbols)
        if (best := self.approximate(competition)) is None:
            raise not_met(competition, competition.front())
        return _Outcome(best.expr, best.error, competition)

    def anything(self, formula: Any, solve_for: sp.Symbol | str | None) -> _Outcome:
        if isinstance(formula, sp.Eq):
            return self.equation(formula, solve_for)
        parts = formula
        if isinstance(formula, Routine) and len(formula.outputs) > 1:
            parts = tuple(Routine(formula.inputs, formula.assignments, (output,)) for output in formula.outputs)
        if isinstance(parts, tuple):
            shorts, errors, _ = zip(*map(partial(self.anything, solve_for=solve_for), parts))
            is_whole = any(isinstance(short, Routine) for short in shorts)
            return _Outcome(formula) if is_whole else _Outcome(shorts, max(errors))
        if isinstance(formula, sp.Expr | Routine):
            return self.explicit(formula)
        if callable(formula) and not isinstance(formula, sp.Basic):
            return self.function(formula)
        kind = type(formula).__name__
        raise UnsupportedError(f"compress takes a formula, an equation, a model or a function, not {kind}.")


def _model(outcome: _Outcome) -> Approximation:
    competition, formula = outcome.competition, outcome.formula
    if competition is None:
        raise SettingError("return_model needs a formula with inputs.")
    front = competition.front()
    if not competition.is_met and not isinstance(formula, Routine):
        raise not_met(competition, front)
    if isinstance(formula, sp.Eq):
        return Approximation.of(formula.rhs, outcome.error, competition.target, front, formula.lhs.name)
    return Approximation.of(formula, outcome.error, competition.target, front)


def compress(
    expr: Any,
    ranges: Ranges | None = None,
    tolerance: float = 0,
    *,
    absolute_tolerance: float = 0,
    norm: str = "max",
    cost: str = "nodes",
    pool: Pool | None = None,
    effort: float = 1.0,
    solve_for: sp.Symbol | str | None = None,
    return_error: bool = False,
    return_model: bool = False,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> Any:
    """The cheapest formula found with the same values on the ranges. With nothing cheaper, the input comes back.

    Parameters
    ----------
    expr : text, sympy expression, equation, Routine, fitted model or Python function
        A function takes an array for each range. With a tolerance, special functions give way to elementary ones.
    ranges : dict from symbol or name to (low, high)
        With a tolerance, each input needs a finite one.
    tolerance : float
        The relative error allowed, as found on fresh points; 0 asks for an equal formula.
    absolute_tolerance : float
        An error that is allowed however small the value. Alone, it makes all errors absolute ones.
    norm : "max" or "rms"
        "max" limits the worst relative error. If the formula has a root on the ranges and there is no absolute
        tolerance, values smaller than its median size count as that size. "rms" limits the root mean square of the
        errors over that of the values. Use it for a model that has errors of its own, such as a net, with a tolerance
        a quarter above the model's held-out error.
    cost : "nodes", "constants" or "time"
        What to make least: the size of the tree, the numbers in it, or its estimated run time.
    pool, effort, n_jobs, random_state
        As for `UFORegressor`.
    solve_for : symbol or name
        The unknown of an implicit equation. By default, the one symbol with no range.
    return_error : bool
        Return the formula and its error.
    return_model : bool
        Return an `Approximation` in place of the formula. It has the front, and exports state its ranges and error.

    Examples
    --------
    >>> compress("x*y + sin(x*y)/10^6", {"x": (1, 2), "y": (1, 2)}, tolerance=1e-5, effort=0.02)
    x*y
    """
    wanted = Tolerance.read(tolerance, absolute_tolerance, norm)
    check_choice("cost", cost, COSTS)
    _check_settings(effort, n_jobs)
    formula = _read(expr, ranges)
    is_single = not isinstance(formula, tuple) and len(getattr(formula, "outputs", "y")) == 1
    if return_model and not (wanted.limit and is_single):
        raise SettingError("return_model needs a tolerance, and a formula with one output.")
    settings = (COSTS[cost], read_pool(pool), float(effort), effective_n_jobs(n_jobs), generator(random_state))
    with np.errstate(all="ignore"), one_blas_thread():
        outcome = _Compressor(ranges, wanted, *settings).anything(formula, solve_for)
        result = _model(outcome) if return_model else outcome.formula
    return (result, outcome.error) if return_error else result
