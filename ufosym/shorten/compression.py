"""`compress`: a shorter formula with the same values, exactly or within a tolerance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
import sympy as sp
from joblib import effective_n_jobs

from ufosym.algebra.inputs import read_formula
from ufosym.core.errors import SettingError, UnsupportedError, check_choice
from ufosym.core.routine import Routine
from ufosym.core.seeds import generator
from ufosym.core.steps import inlined, inlined_size
from ufosym.core.trees import size, symbols_of
from ufosym.mold.pool import Pool, read_pool
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import lower
from ufosym.numerics.ranges import Box, Ranges, read_ranges
from ufosym.shorten.approximation import LARGEST_FOUND, TARGETS, Approximations, Target, Values, pruned
from ufosym.shorten.decoding import Searching, shortest_equal
from ufosym.shorten.implicit import solver

_LARGEST_PRUNED, _LARGEST_DECODED = 300, 20_000


def _check_settings(tolerance: Any, norm: Any, effort: Any, n_jobs: Any) -> None:
    check_choice("norm", norm, TARGETS)
    if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
        raise SettingError(f"tolerance is a relative error from 0 up to 1, such as 0.01 for 1%, not {tolerance!r}.")
    if not (isinstance(effort, Real) and 0 < float(effort) < math.inf):
        raise SettingError(f"effort must be a positive number, not {effort!r}.")
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs != 0):
        raise SettingError(f"n_jobs must be a whole number other than 0 or None, not {n_jobs!r}.")


def _closed_box(symbols: list[sp.Symbol], ranges: Ranges | None) -> Box:
    box = read_ranges(ranges, symbols)
    if missing := [symbol.name for symbol in symbols if not np.isfinite(box.get(symbol, math.inf)).all()]:
        raise SettingError(f"An approximation needs finite ranges. Give one for {', '.join(missing)}.")
    return box


def _as_tree(formula: sp.Expr | Routine) -> sp.Expr | None:
    """None for a routine that is too large to write as one tree."""
    if not isinstance(formula, Routine):
        return formula
    return inlined(formula)[0] if inlined_size(formula) <= _LARGEST_DECODED else None


def _written_size(formula: sp.Basic | Routine) -> int:
    if not isinstance(formula, Routine):
        return size(formula)
    return sum(map(size, formula.outputs)) + sum(1 + size(value) for _, value in formula.assignments)


def _inputs(formula: sp.Expr | Routine) -> list[sp.Symbol]:
    return list(formula.inputs) if isinstance(formula, Routine) else symbols_of(formula)


@dataclass
class _Compressor:
    ranges: Ranges | None
    tolerance: float
    norm: str
    pool: Pool
    effort: float
    threads: int
    rng: np.random.Generator

    def target(self, values: Values, symbols: list[sp.Symbol]) -> Target:
        return TARGETS[self.norm](values, symbols, _closed_box(symbols, self.ranges), self.rng)

    def approximate(self, target: Target, largest: int, starts: Iterator[sp.Expr]) -> tuple[sp.Expr | None, float]:
        approximations = Approximations(target, self.tolerance, largest)
        for start in starts:
            approximations.offer(start)
        if target.symbols:
            approximations.search(self.pool, self.effort, self.threads)
        best = approximations.best()
        return best, approximations.found.get(best, 0.0)

    def exactly(self, tree: sp.Basic, effort: float) -> sp.Basic:
        box = read_ranges(self.ranges, tree.free_symbols)
        return shortest_equal(tree, box, Searching(self.rng, effort, effort, self.pool, self.threads))

    def explicit(self, formula: sp.Expr | Routine) -> tuple[Any, float]:
        if not self.tolerance:
            tree = _as_tree(formula)
            short = formula if tree is None else self.exactly(tree, self.effort)
            return short if _written_size(short) < _written_size(formula) else formula, 0.0
        symbols = _inputs(formula)
        program = lower(formula, symbols)
        target = self.target(lambda X: run(program, X)[:, 0], symbols)
        exact, nodes = formula, _written_size(formula)
        if isinstance(formula, sp.Expr) and nodes <= 3 * _LARGEST_PRUNED:
            exact = self.exactly(formula, 0)
            nodes = size(exact)
        prunable = [exact] if isinstance(exact, sp.Expr) and nodes <= _LARGEST_PRUNED else []
        short, error = self.approximate(target, nodes - 1, (pruned(e, target, self.tolerance) for e in prunable))
        return (exact, 0.0) if short is None else (short, error)

    def equation(self, equation: sp.Eq, solve_for: sp.Symbol | str | None) -> tuple[sp.Basic, float]:
        left, right = equation.args
        if left.is_Symbol and left not in right.free_symbols and solve_for in (None, left, left.name):
            short, error = self.explicit(right)
            return sp.Eq(left, short, evaluate=False), error
        if not self.tolerance:
            return self.exactly(equation, self.effort), 0.0
        unknown, symbols, values = solver(equation, self.ranges, solve_for)
        short, error = self.approximate(self.target(values, symbols), LARGEST_FOUND, iter(()))
        return (equation, 0.0) if short is None else (sp.Eq(unknown, short, evaluate=False), error)

    def any_formula(self, formula: Any, solve_for: sp.Symbol | str | None) -> tuple[Any, float]:
        if isinstance(formula, sp.Eq):
            return self.equation(formula, solve_for)
        parts = formula
        if isinstance(formula, Routine) and len(formula.outputs) > 1:
            parts = tuple(Routine(formula.inputs, formula.assignments, (output,)) for output in formula.outputs)
        if isinstance(parts, tuple):
            shorts, errors = zip(*map(partial(self.any_formula, solve_for=solve_for), parts))
            return (formula, 0.0) if any(isinstance(short, Routine) for short in shorts) else (shorts, max(errors))
        if not isinstance(formula, sp.Expr | Routine):
            raise UnsupportedError(f"compress takes a formula, an equation or a model, not {type(formula).__name__}.")
        return self.explicit(formula)


def compress(
    expr: Any,
    ranges: Ranges | None = None,
    tolerance: float = 0,
    *,
    norm: str = "max",
    pool: Pool | None = None,
    effort: float = 1.0,
    solve_for: sp.Symbol | str | None = None,
    return_error: bool = False,
    n_jobs: int | None = -1,
    random_state: Any = 0,
) -> Any:
    """A shorter formula with the same values on the ranges. With nothing shorter, the input comes back.

    Parameters
    ----------
    expr : text, sympy expression, equation, Routine or fitted model
    ranges : dict from symbol or name to (low, high)
        With a tolerance, each input needs a finite one.
    tolerance : float
        The relative error allowed, as found on fresh points; 0 asks for an equal formula.
    norm : "max" or "rms"
        "max" limits the worst relative error. If the formula has a root on the ranges, values smaller than its median
        size count as that size. "rms" limits the root mean square of the errors over that of the values. Use it for
        a model that has errors of its own, such as a net, with a tolerance a quarter above the model's held-out error.
    pool, effort, n_jobs, random_state
        As for `UFORegressor`.
    solve_for : symbol or name
        The unknown of an implicit equation. By default, the one symbol with no range.
    return_error : bool
        Return the formula and its error.

    Examples
    --------
    >>> compress("x*y + sin(x*y)/10^6", {"x": (1, 2), "y": (1, 2)}, tolerance=1e-5, effort=0.02)
    x*y
    """
    _check_settings(tolerance, norm, effort, n_jobs)
    formula = read_formula(expr, ranges)
    compressor = _Compressor(
        ranges,
        float(tolerance),
        norm,
        read_pool(pool),
        float(effort),
        effective_n_jobs(n_jobs),
        generator(random_state),
    )
    with np.errstate(all="ignore"):
        short, error = compressor.any_formula(formula, solve_for)
    return (short, error) if return_error else short
