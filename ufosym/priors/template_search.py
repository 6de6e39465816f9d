"""Fills a template's holes: each is searched in turn, with the others held.

A first search of the whole table is matched against the template. Failing that, every hole starts as a flexible
polynomial, so that what the other holes leave unexplained is small when the first one is searched.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.core.errors import DataError
from ufosym.core.trees import as_float, size
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.front import Front
from ufosym.fitting.likelihoods import LOSSES, Likelihood
from ufosym.fitting.linear import solve
from ufosym.fitting.local import Fitting
from ufosym.fitting.multistart import find_constants
from ufosym.fitting.parameters import free_floats, with_values, without_redundancy
from ufosym.fitting.snapping import polish
from ufosym.numerics.evaluation import evaluate, run, run_with_jacobian
from ufosym.numerics.lowering import lower
from ufosym.priors.templates import Template, slots_of
from ufosym.search.objective.formulas import FormulaScorer
from ufosym.search.objective.score import rough_length
from ufosym.search.problem import Problem, Result, Stop
from ufosym.search.settings import CONTENDING

# search(problem, name of the stage, share of the whole budget); None once the time is up or the user has stopped it.
Stage = Callable[[Problem, str, float], Result | None]
Holes = dict[str, sp.Expr]

_SAMPLE_ROWS = 1000
_WHOLE_SHARE, _ROUND_SHARES = 0.25, (0.35, 0.25, 0.15)
_MOST_TERMS, _HIGHEST_DEGREE = 36, 9
_NEXT_TO_NOTHING = 1e-100  # A weight that starts at zero, but that sympy does not drop.


@dataclass(frozen=True)
class _Filling:
    """A formula for each hole, over its slots or its polynomials, and the values of all constants and parameters."""

    holes: Holes
    values: dict[sp.Symbol, float]
    length: float = math.inf
    misfit: float = math.inf

    def with_hole(self, name: str, expr: sp.Expr) -> "_Filling":
        """A hole's scale and offset depend on the other holes, so its outer weights do not stay exact."""
        terms = (
            term.as_independent(*term.free_symbols, as_Add=False) if term.free_symbols else (term, sp.S.One)
            for term in sp.Add.make_args(expr)
        )
        weighted = [as_float(float(weight) or _NEXT_TO_NOTHING) * rest for weight, rest in terms]
        shape, constants = free_floats(sp.Add(*weighted), f"{name} constant")
        return _Filling(self.holes | {name: shape}, self.values | constants)


def _polynomials(arguments: np.ndarray, most: int) -> np.ndarray:
    """Products of Chebyshev polynomials, shape (calls, rows, terms), for arguments of shape (calls, rows, slots)."""
    low, high = arguments.min(axis=(0, 1)), arguments.max(axis=(0, 1))
    spread = np.where(low > 0, np.log(arguments), arguments)
    spread = spread - spread.min(axis=(0, 1))
    angles = np.arccos(2 * spread / np.where(low < high, spread.max(axis=(0, 1)), 1.0) - 1)
    slots = range(arguments.shape[2])
    degree = max(d for d in range(1, _HIGHEST_DEGREE + 1) if d == 1 or math.comb(len(slots) + d, d) <= most)
    products = (picks for d in range(degree + 1) for picks in combinations_with_replacement(slots, d))
    return np.stack([np.cos(angles * [picks.count(k) for k in slots]).prod(axis=2) for picks in products], axis=2)


class _Filler:
    """Fits fillings on a sample of the rows, and keeps the front of those that may be returned."""

    def __init__(self, problem: Problem, template: Template, seed: int) -> None:
        self.problem, self.template, self.seed = problem, template, seed
        self.calls: dict[str, sp.Basic] = {}  # The first of each hole.
        for call in template.calls:
            self.calls.setdefault(call.name, call)
        self.used = [k for k, symbol in enumerate(problem.data.symbols) if template.form.has(symbol)]
        rows = np.sort(np.random.default_rng(seed).permutation(len(problem.data.y))[:_SAMPLE_ROWS])
        self.symbols, self.X = [problem.data.symbols[k] for k in self.used], problem.data.X[rows][:, self.used]
        self.data, self.likelihood = problem.data.take(rows), problem.likelihood
        self.weights = self.likelihood.working(self.data).multiplier ** 2
        self.learned: Likelihood | None = None  # The noise that the search of the whole table found.
        self.polynomials: dict[sp.Basic, dict[sp.Symbol, sp.Symbol]] = {}
        self.front: Front[_Filling] = Front()
        self.best: _Filling | None = None

    def _assemble(self, holes: Holes, node: sp.Basic) -> sp.Basic:
        if not node.has(AppliedUndef):
            return node
        parts = [self._assemble(holes, part) for part in node.args]
        if isinstance(node, AppliedUndef):
            return holes[node.name].xreplace(dict(zip(slots_of(node), parts)) | self.polynomials.get(node, {}))
        return node.func(*parts)

    def formula(self, filling: _Filling, node: sp.Basic | None = None) -> sp.Expr:
        """The template, or a part of it, filled."""
        return with_values(self._assemble(filling.holes, self.template.form if node is None else node), filling.values)

    def _values(self, filling: _Filling, *nodes: sp.Basic) -> np.ndarray:
        return run(lower([self._assemble(filling.holes, node) for node in nodes], self.symbols, filling.values), self.X)

    def _is_symbolic(self, filling: _Filling, name: str) -> bool:
        return filling.holes[name].free_symbols <= {*slots_of(self.calls[name]), *filling.values}

    def fit(self, filling: _Filling, starts: int = 0) -> _Filling:
        """Refit all constants jointly, from random `starts` too if there are any, and record the result."""
        form = self._assemble(filling.holes, self.template.form)
        if form.has(sp.I, sp.zoo, sp.nan):
            return _Filling(filling.holes, filling.values)
        present = form.free_symbols
        free = [symbol for symbol in filling.values if symbol in present]
        fitting = Fitting(form, free, Dataset(self.X, self.data.y, tuple(self.symbols), self.weights))
        fit = fitting.descend(np.array([filling.values[symbol] for symbol in fitting.parameters]), 1e-10, steps=60)
        if starts and (found := find_constants(fitting, {}, self.seed, starts)) is not None:
            other = fitting.descend(found, 1e-10)
            fit = other if 2 * other.squared_error < fit.squared_error else fit
        if not np.isfinite(fit.squared_error):
            return _Filling(filling.holes, filling.values)
        f = fitting.predict(fit.values)
        misfit = self.likelihood.error(self.data, f)
        length = rough_length(self.data, self.likelihood, f, size(form), len(free))
        values = filling.values | dict(zip(fitting.parameters, fit.values.tolist()))
        fitted = _Filling(filling.holes, values, length, misfit)
        self._record(fitted, size(form))
        return fitted

    def _record(self, filling: _Filling, nodes: int) -> None:
        is_best = self.best is None or filling.length < self.best.length
        is_news = is_best or self.front.improves(nodes, filling.misfit)
        if not (is_news and all(self._is_symbolic(filling, name) for name in self.calls)):
            return
        if size(self.formula(filling)) <= self.problem.max_size and self._allows(filling, self.template.calls, True):
            self.front.add(nodes, filling.misfit, filling)
            self.best = filling if is_best else self.best

    def _allows(self, filling: _Filling, calls: list[sp.Basic], as_a_whole: bool) -> bool:
        own, whole = self.template.hole_test, self.problem.admissible
        if own is not None and not all(own(self.formula(filling, call)) for call in calls):
            return False
        return whole is None or not as_a_whole or whole(self.formula(filling))

    @property
    def is_exact(self) -> bool:
        return self.best is not None and self.best.misfit <= self.likelihood.exact_error(self.data)

    def plain_start(self) -> _Filling:
        """Constant holes, then linear ones. These are also the small end of the front."""
        filling = _Filling({}, dict.fromkeys(self.template.parameters, 1.0))
        for name in self.calls:
            filling = filling.with_hole(name, sp.S.One)
        filling = self.fit(filling, starts=24)
        for name, call in self.calls.items():
            line = sp.Add(*(as_float(_NEXT_TO_NOTHING) * slot for slot in slots_of(call)))
            filling = filling.with_hole(name, with_values(filling.holes[name], filling.values) + line)
        return self.fit(filling, starts=24)

    def propose(self, expr: sp.Expr, start: _Filling) -> None:
        """Try a formula for the whole table as a filling."""
        found = self.template.match(expr, self.template.form)
        if found.keys() >= self.calls.keys() and not any(part.has(sp.I, sp.zoo, sp.nan) for part in found.values()):
            filling = _Filling({}, {key: float(found.get(key, start.values[key])) for key in self.template.parameters})
            for name in self.calls:
                filling = filling.with_hole(name, found[name])
            self.fit(filling)

    def _add_polynomials(self, filling: _Filling, name: str) -> np.ndarray:
        """Give each call of a hole its own columns of polynomials. Returns those of the first."""
        calls = [call for call in self.template.calls if call.name == name]
        most = min(_MOST_TERMS, len(self.X) // (4 * len(self.calls)))
        columns = _polynomials(np.array([self._values(filling, *call.args) for call in calls]), most)
        terms = [sp.Symbol(f"{name} polynomial {k}") for k in range(columns.shape[2])]
        for call, values in zip(calls, columns):
            self.polynomials[call] = {term: sp.Symbol(f"{term} in {call}") for term in terms}
            self.symbols, self.X = [*self.symbols, *self.polynomials[call].values()], np.hstack([self.X, values])
        return columns[0]

    def _imitation(self, filling: _Filling, name: str, columns: np.ndarray, exponential: bool) -> _Filling:
        now = self._values(filling, self.calls[name])[:, 0]
        sign = -1 if np.median(now) < 0 else 1
        wanted = np.log(np.maximum(sign * now, 0.02 * np.median(np.abs(now)) + 1e-300)) if exponential else now
        terms = self.polynomials[self.calls[name]]
        weights = dict(zip((sp.Symbol(f"weight of {term}") for term in terms), solve(columns, wanted)))
        total = sp.Add(*map(sp.Mul, weights, terms))
        hole = sign * sp.exp(total, evaluate=False) if exponential else total
        return _Filling(filling.holes | {name: hole}, filling.values | weights)

    def flexible(self, start: _Filling) -> _Filling:
        """Each hole as a polynomial, or as the exponential of one if that fits better."""
        filling, columns = start, {name: self._add_polynomials(start, name) for name in self.calls}
        for name in self.calls:
            filling = self._imitation(filling, name, columns[name], False)
        filling = self.fit(filling)
        if filling.misfit == math.inf:
            return start
        for name in reversed(self.calls):
            other = self.fit(self._imitation(filling, name, columns[name], True))
            filling = other if other.misfit < filling.misfit else filling
        return filling

    def _inverted(self, filling: _Filling, call: sp.Basic) -> tuple[np.ndarray, np.ndarray]:
        """What a hole would have to be in each row for the whole to fit, and how much it matters there."""
        value, nudge = sp.Symbol("hole value"), sp.Symbol("hole nudge")
        outer = self._assemble(filling.holes, self.template.form.xreplace({call: value + nudge}))
        program = lower(outer, [*self.symbols, value], {nudge: 0.0} | filling.values)
        path, slopes = [self._values(filling, call)[:, 0]], []
        for _ in range(5):
            reached, jacobian = run_with_jacobian(program, np.column_stack([self.X, path[-1]]))
            slopes.append(jacobian[:, 0])
            path.append(path[-1] + (self.data.y - reached) / slopes[-1])
        # Newton's later steps invert the outer form exactly. They are trusted where they stay near its first.
        near = np.abs(path[-1] - path[1]) < 0.3 * np.abs(path[1] - path[0])
        return np.where(near, path[-1], path[1]), self.weights * slopes[0] ** 2

    def hole_problem(self, filling: _Filling, name: str) -> Problem:
        call, problem = self.calls[name], self.problem
        wanted, weight = self._inverted(filling, call)
        rows = np.isfinite(wanted) & (weight > 1e-12 * np.quantile(weight, 0.9))
        if not rows.any():
            raise DataError(f"The template does not depend on {name} in any row.")
        codes = {problem.data.symbols[column]: count for column, count in problem.data.categories.items()}
        # The constraints can steer this hole only once the other holes are formulas that keep to them.
        steered = problem.admissible is not None and filling is self.best

        def admissible(hole: sp.Expr) -> bool:
            return self._allows(filling.with_hole(name, hole), [call], steered)

        categories = {k: codes[argument] for k, argument in enumerate(call.args) if argument in codes}
        inputs, weight = self._values(filling, *call.args)[rows], weight[rows] / weight[rows].max()
        return Problem(
            Dataset(inputs, wanted[rows], tuple(slots_of(call)), weight, categories=categories),
            LOSSES["squared"],
            problem.pool,
            max(problem.max_size - size(self.template.form) + size(call), 1),
            guesses=(with_values(filling.holes[name], filling.values),) if self._is_symbolic(filling, name) else (),
            admissible=admissible if steered or self.template.hole_test else None,
        )

    def improved(self, filling: _Filling, name: str, result: Result, go_on: Callable[[], bool]) -> _Filling:
        """The best joint refit with the hole's chosen formula in it, or a shorter one from its front."""
        best = filling if self._is_symbolic(filling, name) else _Filling(filling.holes, filling.values)
        shorter = [hole for _, hole in result.front if size(hole) < size(result.chosen[1])]
        for hole in [result.chosen[1], *sorted(shorter, key=size, reverse=True)]:
            best = min(best, self.fit(filling.with_hole(name, hole)), key=lambda option: option.length)
            if self.is_exact or not go_on():
                break
        return best

    def reweighted(self, filling: _Filling) -> _Filling:
        """Weigh the rows for the loss and the noise, and judge what has been found anew."""
        prediction = self._values(filling, self.template.form)[:, 0]
        self.likelihood = (self.learned or self.likelihood).fitted(self.data, prediction)
        if self.likelihood.is_least_squares:
            return filling
        self.weights = self.likelihood.for_search().working(self.data, prediction).multiplier ** 2
        known, self.front, self.best = [self.best, *(member.item for member in self.front)], Front(), None
        for member in filter(None, known):
            self.fit(member)
        return self.fit(filling)

    def chosen(self, best: _Filling) -> _Filling:
        """By the score of any formula. The rough length that has steered so far knows no risks, such as a pole."""
        if self.is_exact:
            return best
        scorer = FormulaScorer(self.problem, self.likelihood)
        near = [member.item for member in self.front if member.item.length < best.length + 2 * CONTENDING]
        return min([best, *near], key=lambda filling: scorer(self.formula(filling)).total)

    def finished(self, filling: _Filling) -> sp.Expr:
        """Fitted to every row, with the scales and offsets that the holes share merged, and its constants rounded."""
        problem, rough = self.problem, self.formula(filling)
        form = self._assemble(filling.holes, self.template.form)
        free = [symbol for symbol in filling.values if form.has(symbol)]
        fitting, values = without_redundancy(Fitting(form, free, problem.data, self.likelihood), filling.values)
        options = [with_values(fitting.expr, values), rough]
        # Rounding frees each occurrence of a constant on its own, which only an exact fit keeps equal.
        if self.likelihood.for_search() == self.likelihood and (
            self.is_exact or all(form.count(symbol) == 1 for symbol in free)
        ):
            options.insert(0, polish(options[0], fitting.inputs, fitting.table.array)[0])
        fitting_size = (option for option in options if size(option) <= problem.max_size)
        return next(filter(problem.admissible or (lambda _: True), fitting_size))


def _search_table(filler: _Filler, start: _Filling, search: Stage, go_on: Callable[[], bool]) -> None:
    problem, used = filler.problem, filler.used
    symbols = tuple(problem.data.symbols[k] for k in used)
    categories = {at: problem.data.categories[k] for at, k in enumerate(used) if k in problem.data.categories}
    narrowed = replace(
        problem,
        data=replace(problem.data, X=problem.data.X[:, used], symbols=symbols, categories=categories),
        guesses=tuple(guess for guess in problem.guesses if guess.free_symbols <= set(symbols)),
    )
    with suppress(DataError):
        if result := search(narrowed, "whole table", _WHOLE_SHARE):
            filler.learned = result.noise_alone
            for _, expr in (result.chosen, *result.front):
                filler.propose(expr, start)
                if filler.is_exact or not go_on():
                    break


def _search_holes(filler: _Filler, start: _Filling, search: Stage, go_on: Callable[[], bool]) -> None:
    filling = filler.flexible(start)
    for turn, share in enumerate(_ROUND_SHARES):
        filling = filler.reweighted(filling)
        if turn and filler.best and (filler.problem.admissible or filler.best.length < filling.length):
            filling = filler.best
        for name in filler.calls:
            with suppress(DataError):  # This hole has nothing admissible to offer, but the next may.
                result = search(filler.hole_problem(filling, name), name, share / len(filler.calls))
                if result is None:
                    return
                filling = filler.improved(filling, name, result, go_on)
            if filler.is_exact:
                return


def fill_template(problem: Problem, template: Template, search: Stage, go_on: Callable[[], bool], seed: int) -> Result:
    """The front of formulas that have the template's form."""
    filler, interrupted = _Filler(problem, template, seed), False
    with np.errstate(all="ignore"):
        start = filler.plain_start()
        if start.misfit == math.inf:
            raise DataError(f"The template {template.form} has no finite value in some row, whatever fills its holes.")
        try:
            for guess in problem.guesses:
                filler.propose(guess, start)
            for stage in (_search_table, _search_holes):
                if filler.calls and not filler.is_exact and go_on():
                    stage(filler, start, search, go_on)
        except KeyboardInterrupt:
            interrupted = True
        if filler.best is None:
            raise DataError("No filling of the template that was tried keeps to max_size, constraints and units.")
        exprs = [filler.finished(filler.chosen(filler.best)), *(filler.formula(member.item) for member in filler.front)]
        rows = [
            (problem.likelihood.error(problem.data, evaluate(expr, problem.data.symbols, problem.data.X)), expr)
            for expr in exprs
        ]
    if rows[0][0] == math.inf:  # The search saw only a sample.
        rows.sort(key=lambda row: row[0])
    if rows[0][0] == math.inf:
        raise DataError(f"No filling of the template {template.form} was found that has a value in every row.")
    stop = Stop.INTERRUPTED if interrupted else Stop.EXACT if filler.is_exact else Stop.BUDGET
    return Result([row for row in rows[1:] if row[0] < math.inf], rows[0], filler.likelihood, stop)
