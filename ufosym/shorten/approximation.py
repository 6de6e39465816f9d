"""Approximations to a function on a box: finding them, levelling their errors, and verifying them."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import sympy as sp

from ufosym import algebra
from ufosym.core.errors import SettingError
from ufosym.core.trees import size
from ufosym.fitting.parameters import free_floats, with_values
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import Fitter, evaluate, fitting_table, run
from ufosym.numerics.intervals import holds_on_box
from ufosym.numerics.lowering import lower
from ufosym.numerics.ranges import Box
from ufosym.numerics.sampling import allowed, bounds, sample, sample_with_edges, yardstick
from ufosym.search.discovery import discover
from ufosym.search.problem import Budget, Problem

Values = Callable[[np.ndarray], np.ndarray]
_SEARCH_POINTS, _FIT_POINTS, _FRESH_POINTS = 256, 2048, 20_000
LARGEST_FOUND = 60
_MARGIN = 0.99  # Room for a worse error between the points that were tried.


class Target:
    """The function to imitate, on a closed box. A formula is judged by its worst relative error."""

    def __init__(self, values: Values, symbols: list[sp.Symbol], box: Box, rng: np.random.Generator) -> None:
        self.values, self.symbols, self.box, self.rng = values, symbols, box, rng
        self.fresh = self.draw(_FRESH_POINTS)
        if len(self.fresh[1]) < _SEARCH_POINTS:
            raise SettingError("The formula has no real value on most of these ranges. Give ranges where it has.")
        self.floor = float(yardstick(self.fresh[1], 1).min()) if self.has_root else 0.0
        self.X, self.y = self.draw(_FIT_POINTS * _FRESH_POINTS // len(self.fresh[1]))

    @property
    def has_root(self) -> bool:
        return bool(self.fresh[1].min() <= 0 <= self.fresh[1].max())

    def points(self, rows: int) -> np.ndarray:
        return self.rng.permutation(sample_with_edges(self.symbols, self.box, rows, self.rng))

    def draw(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        X = self.points(rows)
        y = self.values(X)
        return X[np.isfinite(y)], y[np.isfinite(y)]

    def scale(self, y: np.ndarray) -> np.ndarray:
        return np.maximum(np.abs(y), self.floor)

    def errors(self, expr: sp.Expr, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        errors = np.nan_to_num(
            np.abs(evaluate(expr, self.symbols, X) - y) / self.scale(y), nan=math.inf, posinf=math.inf
        )
        return np.where(np.isfinite(y), errors, 0)

    def norm(self, errors: np.ndarray) -> float:
        return float(errors.max())

    def error(self, expr: sp.Expr, rows: int | None = None) -> float:
        """On the points that the fits see, or the first of them."""
        return self.norm(self.errors(expr, self.X[:rows], self.y[:rows]))

    def fresh_error(self, expr: sp.Expr) -> float:
        """The worst error on points that no fit saw, after climbing from the worst of them."""
        errors = self.errors(expr, *self.fresh)
        top = np.argsort(errors)[-32:]
        X, errors, ends = self.fresh[0][top], errors[top], bounds(self.symbols, self.box)
        for spread in np.geomspace(0.1, 1e-3, 8):
            reach = np.minimum(ends[1] - ends[0], np.where(ends.prod(axis=0) > 0, 3 * np.abs(X), math.inf))
            tried = allowed((X + spread * reach * self.rng.normal(size=(8, *X.shape))), self.symbols, ends)
            flat = tried.reshape(8 * len(X), -1)
            found = self.errors(expr, flat, self.values(flat)).reshape(8, -1)
            better = found.max(axis=0) > errors
            X[better] = tried[found.argmax(axis=0), np.arange(len(X))][better]
            errors = np.maximum(errors, found.max(axis=0))
        return float(errors.max())

    def is_regular(self, expr: sp.Expr) -> bool:
        """No pole or gap may hide between the points, unless the target has gaps itself."""
        box = {symbol: tuple(ends) for symbol, ends in zip(self.symbols, bounds(self.symbols, self.box).T.tolist())}
        gaps = len(self.fresh[1]) < _FRESH_POINTS
        return gaps or holds_on_box(lambda enclosure: enclosure(expr).defined, box, 256)


class MeanSquareTarget(Target):
    """Judges by the root mean square of the errors over that of the values, so that wrinkles are averaged out."""

    def points(self, rows: int) -> np.ndarray:
        return sample(self.symbols, self.box, rows, self.rng)

    @cached_property
    def typical_size(self) -> float:
        return self.norm(self.fresh[1]) or 1.0

    def scale(self, y: np.ndarray) -> np.ndarray:
        return np.full(len(y), self.typical_size)

    def norm(self, errors: np.ndarray) -> float:
        return float(np.hypot.reduce(errors)) / math.sqrt(len(errors))

    def fresh_error(self, expr: sp.Expr) -> float:
        return self.norm(self.errors(expr, *self.fresh))


TARGETS = {"max": Target, "rms": MeanSquareTarget}


def _refitted(expr: sp.Expr, target: Target, tolerance: float) -> sp.Expr:
    """Least squares; if that misses the tolerance, Lawson's reweighting, which levels the largest errors."""
    shape, values = free_floats(expr)
    if not values:
        return expr
    program = lower(shape, target.symbols, values, list(values))
    fitter, scale, weight = Fitter(program), target.scale(target.y), np.ones(len(target.y))
    best, least = expr, math.inf
    for _ in range(30):
        fit = fitter.fit(fitting_table(target.X, target.y, np.sqrt(weight) / scale), steps=15, tolerance=1e-6)
        errors = np.abs(run(program, target.X)[:, 0] - target.y) / scale
        if target.norm(errors) < least:
            best, least = dict(zip(program.parameters, fit.values.tolist())), target.norm(errors)
        if isinstance(target, MeanSquareTarget):
            break
        # The weighted mean is a lower bound on what levelling can reach.
        if not least > 0.8 * tolerance or not np.sqrt(np.average(errors**2, weights=weight)) < tolerance:
            break
        weight = np.maximum(weight * errors / np.max(weight * errors), 1e-6)
    return expr if best is expr else with_values(shape, best)


def _rounded(expr: sp.Expr, target: Target, limit: float) -> sp.Expr:
    """With as few digits as keep the error within the limit."""
    shape, values = free_floats(expr)
    for digits in range(2, 16) if values else ():
        short = with_values(shape, {parameter: float(f"{value:.{digits - 1}e}") for parameter, value in values.items()})
        if target.error(short) <= limit:
            return short
    return expr


def _snapped(expr: sp.Expr, target: Target, tolerance: float) -> sp.Expr:
    """With whole numbers and halves where that saves nodes within the tolerance, or costs next to no accuracy."""
    shape, values = free_floats(expr)
    error = target.error(expr)
    for parameter, value in sorted(values.items(), key=lambda item: abs(2 * item[1] - round(2 * item[1]))):
        near = sp.Rational(round(2 * value), 2)
        if (
            not near
            or abs(near) > 20
            or abs(value - near) > 0.05
            or shape.xreplace({parameter: near}).has(sp.zoo, sp.I)
        ):
            continue
        tried = _refitted(with_values(shape.xreplace({parameter: near}), values), target, tolerance)
        limit = 0.95 * tolerance if size(tried) < size(expr) else min(1.05 * error, 0.95 * tolerance)
        if size(tried) <= size(expr) and target.error(tried) <= limit:
            return _snapped(tried, target, tolerance)
    return expr


def pruned(expr: sp.Expr, target: Target, tolerance: float) -> sp.Expr:
    """The input without the terms that matter least, at any depth."""
    while True:
        sums = sorted(expr.atoms(sp.Add), key=sp.default_sort_key)
        cuts = [expr.xreplace({whole: whole - term}) for whole in sums for term in whole.args]
        scored = [(target.error(cut, _SEARCH_POINTS), k) for k, cut in enumerate(cuts) if not cut.has(sp.I, sp.re)]
        refits = (_refitted(cuts[k], target, tolerance) for _, k in sorted(scored)[:2])
        fits = (cut for cut in refits if target.error(cut) <= 0.95 * tolerance)
        if (shorter := next(fits, None)) is None or size(shorter) >= size(expr):
            return expr
        expr = shorter


class Approximations:
    """Formulas that were verified to be within the tolerance, with their errors on fresh points."""

    def __init__(self, target: Target, tolerance: float, largest: int) -> None:
        self.target, self.tolerance, self.largest = target, tolerance, largest
        self.found: dict[sp.Expr, float] = {}

    def offer(self, expr: sp.Expr) -> None:
        target, tolerance = self.target, self.tolerance
        if np.sqrt(np.mean(target.errors(expr, target.X, target.y) ** 2)) > 3 * tolerance:
            return
        expr = _refitted(algebra.simplify_on_domain(expr, target.box), target, tolerance)
        if target.error(expr) <= tolerance:
            for form in dict.fromkeys((_snapped(expr, target, tolerance), expr)):
                self._verify(form)

    def _verify(self, expr: sp.Expr) -> None:
        target, limit = self.target, _MARGIN * self.tolerance
        error = target.error(expr)
        if size(expr) > self.largest or not (error < 1e-12 or target.is_regular(expr)):
            return
        for form in (_rounded(expr, target, min(1.03 * error, limit)), expr):
            if (fresh := target.fresh_error(form)) <= limit:
                self.found[form] = fresh
                return

    @property
    def longest_wanted(self) -> int:
        """A few more nodes are worth having if they cut the error severalfold."""
        return min([self.largest, *(size(expr) * 4 // 3 + 1 for expr in self.found)])

    def best(self) -> sp.Expr | None:
        def merit(expr: sp.Expr) -> float:
            return size(expr) * float(np.mean(self.target.errors(expr, self.target.X, self.target.y)) + 1e-13) ** 0.25

        return min((expr for expr in self.found if size(expr) <= self.longest_wanted), key=merit, default=None)

    def search(self, pool: Pool, effort: float, threads: int) -> None:
        """A short search, then longer ones among formulas no larger than what is already good enough."""
        target = self.target
        rows = np.sort(np.unique(target.X, axis=0, return_index=True)[1])[:_SEARCH_POINTS]
        X, y = target.X[rows], target.y[rows]
        weight = (target.scale(y).min() / target.scale(y)) ** 2
        for stage, share in enumerate((0.15, 0.35, 0.5)):
            largest = min(self.longest_wanted + 2, LARGEST_FOUND)
            problem = Problem(X, y, tuple(target.symbols), pool, largest, np.maximum(weight, 1e-300), "squared")
            result = discover(problem, Budget(share * effort), int(target.rng.integers(2**31)), threads)
            for _, expr in sorted([result.chosen, *result.front], key=lambda row: size(row[1])):
                if size(expr) <= self.longest_wanted + 4:
                    self.offer(expr)
            exact = target.errors(result.chosen[1], X, y).max() < 1e-12 and stage > 0
            if result.interrupted or exact or self.longest_wanted <= 2 * len(target.symbols) + 3:
                return
