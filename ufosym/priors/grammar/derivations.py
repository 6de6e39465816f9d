"""The search inside a user's grammar: evolves derivation trees, and fits the numbers at their leaves.

It starts from those of the problem's guesses that can be written in the grammar.
"""

import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from ufosym.core.errors import ParseError, SettingError, UnsupportedError
from ufosym.core.trees import size
from ufosym.fitting.budget import Budget, Report
from ufosym.fitting.front import Front
from ufosym.fitting.likelihoods import Working, reweighted
from ufosym.mold.generation import LARGEST_SIZE, Derivation, Grammar
from ufosym.numerics.evaluation import Fitter, evaluate, fitting_table, run
from ufosym.numerics.proofs import is_defined_between
from ufosym.priors.grammar.sentences import PLACEHOLDER, SentenceReader
from ufosym.priors.grammar.translation import derivation_of
from ufosym.search.problem import Problem, Result, Stop

_TRIALS = 16_000  # Derivations tried for each unit of effort.
_ROWS, _FINAL_ROWS = 256, 4096  # That the search looks at, and that rank its finalists. The best then see all.
_NICHE = 4  # Parents kept for each band of lengths.
_EPOCH = 1500  # Trials before the parents start afresh, times the term of `_luby`.
_MOST_GUESSES, _STEPS = 6, 40_000  # Guesses to write in the grammar, and the steps for each at full effort.
_FINISHING = 0.2  # Seconds before a deadline that are kept for checking the finalists against the grammar.
_EXACT = 1e-26  # Share of the target's square that is rounding.
Path = tuple[int, ...]


@dataclass(frozen=True)
class _Fitted:
    tree: Derivation
    error: float
    length: float  # In nats.
    shape: str


def _nodes(tree: Derivation, path: Path = ()) -> Iterator[tuple[Path, Derivation]]:
    yield path, tree
    if isinstance(tree.parts, tuple):
        for k, part in enumerate(tree.parts):
            yield from _nodes(part, (*path, k))


def _replaced(tree: Derivation, path: Path, new: Derivation) -> Derivation:
    if not path or not isinstance(tree.parts, tuple):
        return new
    k = path[0]
    return Derivation(tree.symbol, (*tree.parts[:k], _replaced(tree.parts[k], path[1:], new), *tree.parts[k + 1 :]))


def _with_numbers(tree: Derivation, values: Iterator[float]) -> Derivation:
    if isinstance(tree.parts, tuple):
        return Derivation(tree.symbol, tuple([_with_numbers(part, values) for part in tree.parts]))
    return Derivation(tree.symbol, next(values)) if isinstance(tree.parts, float) else tree


def _varied(grammar: Grammar, tree: Derivation, donor: Derivation, rng: random.Random) -> Derivation:
    """One edit that keeps to the grammar: a subtree is swapped for another of the same symbol."""
    sites = [site for site in _nodes(tree) if len(grammar.texts.get(site[1].symbol, "any")) > 1]
    path, node = rng.choice(sites)
    kind = rng.choices(("grow", "fresh", "cross", "shrink"), (4, 3, 1.5, 1.5))[0]
    if kind in ("cross", "shrink"):
        kin = [part for at, part in _nodes(donor if kind == "cross" else node) if at and part.symbol == node.symbol]
        if kin:
            return _replaced(tree, path, rng.choice(kin))
    new = grammar.derive(
        node.symbol, grammar.shortest[node.symbol] + rng.expovariate(1 / 5) + 2 * (kind == "grow"), rng
    )
    if kind == "grow":
        while isinstance(node.parts, tuple) and len(node.parts) == 1 and rng.random() < 0.3:
            node = node.parts[0]
        if places := [at for at, part in _nodes(new) if at and part.symbol == node.symbol]:
            new = _replaced(new, rng.choice(places), node)
    return _replaced(tree, path, new)


def _luby(k: int) -> int:
    """1, 1, 2, 1, 1, 2, 4, ...: lengths of restarts that suit short and long searches alike."""
    return (k + 1) // 2 if k & (k + 1) == 0 else _luby(k - 2 ** (k.bit_length() - 1) + 1)


class _Judge:
    """Fits derivations to some of a problem's rows."""

    def __init__(self, problem: Problem, grammar: Grammar, rows: np.ndarray) -> None:
        self.grammar, self.reader = grammar, SentenceReader(problem.data.symbols)
        self.data, self.likelihood = problem.data.take(rows), problem.likelihood
        self.X, self.y = self.data.X, self.data.y
        response, multiplier = self.likelihood.working(self.data)
        self.table = fitting_table(self.X, response, multiplier)
        self.floor = _EXACT * float(np.sum((multiplier * response) ** 2)) + 1e-300

    def cost(self, fitted: _Fitted) -> float:
        return len(self.y) / 2 * math.log(fitted.error) + fitted.length

    def fit(self, tree: Derivation, steps: int, held: frozenset[int] = frozenset()) -> _Fitted:
        """`held` are the places, among the numbers, of those that stay as they are."""
        leaves = tree.leaves()
        tokens = [PLACEHOLDER if isinstance(part, float) else str(part) for _, part in leaves]
        places = [k for k, token in enumerate(tokens) if token == PLACEHOLDER]
        values, shape = [float(leaves[k].parts) for k in places], "".join(tokens)  # type: ignore[arg-type]
        bounds = np.full((2, len(places)), np.inf)
        for at, k in enumerate(places):
            # A sign would bind more loosely than the power after it.
            raised = "".join(tokens[k + 1 : k + 3]).lstrip().startswith(("^", "**"))
            bounds[0, at] = -np.inf if self.grammar.signed[leaves[k].symbol] and not raised else 0.0
            values[at] = values[at] if bounds[0, at] else abs(values[at])
            if at in held:
                bounds[:, at] = values[at]
        program = self.reader.lower(shape, values)
        fitter = Fitter(program, bounds)
        fit = fitter.fit(self.table, steps=steps, tolerance=1e-4 if steps < 50 else 1e-14)
        if not self.likelihood.is_least_squares and fit.squared_error < np.inf:

            def solve(working: Working) -> np.ndarray:
                nonlocal fit
                fit = fitter.fit(fitting_table(self.X, *working), steps=3)
                return run(program, self.X)[:, 0]

            _, f = reweighted(self.likelihood, self.data, run(program, self.X)[:, 0], solve, len(places), steps // 8)
            fit = fit._replace(squared_error=len(f) * self.likelihood.error(self.data, f) ** 2)
        length = 1.5 * len(program.code) + (len(places) - len(held)) * (1 + math.log(len(self.y)) / 2)
        fitted = _with_numbers(tree, iter(fit.values.tolist()))
        return _Fitted(fitted, max(fit.squared_error, self.floor), length + 0.1 * len(tokens), shape)

    def pruned(self, fitted: _Fitted, deadline: float) -> _Fitted:
        """Replace subtrees by their own parts, or by shortest derivations, while the description gets shorter."""
        rng = random.Random(0)
        for path, node in _nodes(fitted.tree):
            parts = [part for at, part in _nodes(node) if at and part.symbol == node.symbol]
            for part in [*parts, self.grammar.derive(node.symbol, 0, rng)] if isinstance(node.parts, tuple) else ():
                if len(part.leaves()) < len(node.leaves()) and time.perf_counter() < deadline:
                    try:
                        shorter = self.fit(_replaced(fitted.tree, path, part), 40)
                    except (SyntaxError, ParseError, UnsupportedError):
                        continue
                    if self.cost(shorter) < self.cost(fitted):
                        return self.pruned(shorter, deadline)
        return fitted

    def rounded(self, fitted: _Fitted, deadline: float) -> _Fitted:
        """Round each number to a few digits, where the data cannot tell the difference."""
        held: frozenset[int] = frozenset()
        for at in range(fitted.shape.count(PLACEHOLDER)):
            values = [part for _, part in fitted.tree.leaves() if isinstance(part, float)]
            exact = fitted.error <= self.floor
            options = [1.0, float(round(values[at])), *(float(f"{values[at]:.{k}e}") for k in range(9 * exact))]
            for value in dict.fromkeys(options) if exact or time.perf_counter() < deadline else ():
                tree = _with_numbers(fitted.tree, iter([*values[:at], value, *values[at + 1 :]]))
                trial = self.fit(tree, 60, held | {at})
                if self.cost(trial) < self.cost(fitted):
                    fitted, held = trial, held | {at}
                    break
        return fitted


class _Search:
    """Parents in niches by length, so that long trees cannot crowd out short ones, and the front of all so far."""

    def __init__(self, problem: Problem, grammar: Grammar, seed: int) -> None:
        self.problem, self.grammar, self.rng = problem, grammar, random.Random(seed)
        self.rows = np.random.default_rng(seed).permutation(len(problem.data))
        self.judge = _Judge(problem, grammar, self.rows[:_ROWS])
        self.front: Front[_Fitted] = Front()
        self.niches: dict[int, list[_Fitted]] = {}
        self.visits: dict[str, int] = {}
        self.epoch, self.age, self.complaint = 1, 0, ""

    def spelled(self, fitted: _Fitted) -> tuple[sp.Expr, str] | None:
        """The formula and its text, if the problem admits it."""
        text = self.grammar.spell(fitted.tree.leaves())
        try:
            expr = None if text is None else self.grammar.formula(text)
        except ParseError:
            return None
        if expr is None or text is None or size(expr) > self.problem.max_size:
            return None
        return (expr, text) if self.problem.admissible is None or self.problem.admissible(expr) else None

    def _parent(self) -> Derivation:
        """From a niche that is not far behind the shorter ones. The longer niches open as the epoch goes on."""
        worthy: list[list[_Fitted]] = []
        least = math.inf
        for band in sorted(self.niches):
            if self.niches[band][0].error < 1.5 * least and (band <= 5 + self.age / 250 or not worthy):
                worthy.append(self.niches[band])
                least = min(least, worthy[-1][0].error)
        niche = worthy[int(len(worthy) * self.rng.random() ** 0.7)]
        return niche[int(len(niche) * self.rng.random() ** 2)].tree

    def _proposal(self) -> Derivation:
        grammar = self.grammar
        if self.age < 100 or not self.niches or self.rng.random() < 0.05:
            return grammar.derive(grammar.start, grammar.shortest[grammar.start] + self.rng.uniform(0, 16), self.rng)
        tree = _varied(grammar, self._parent(), self._parent(), self.rng)
        return _varied(grammar, tree, tree, self.rng) if self.rng.random() < 0.2 else tree

    def step(self) -> None:
        tree = self._proposal()
        leaves = tree.leaves()
        shape = "".join(PLACEHOLDER if isinstance(part, float) else str(part) for _, part in leaves)
        self.age += 1
        if self.age > _EPOCH * _luby(self.epoch):
            self.niches, self.epoch, self.age = {}, self.epoch + 1, 0
            self.visits.clear()
        self.visits[shape] = self.visits.get(shape, 0) + 1
        longest = self.grammar.shortest[self.grammar.start] + 2 * min(self.problem.max_size, LARGEST_SIZE // 2)
        if self.visits[shape] > (3 if PLACEHOLDER in shape else 1) or len(leaves) > longest:
            return
        self.offer(tree)

    def offer(self, tree: Derivation) -> None:
        try:
            fitted = self.judge.fit(tree, 16)
        except (SyntaxError, ParseError, UnsupportedError):
            self.complaint = f" It derived {self.grammar.spell(tree.leaves())!r}, which is not a formula."
            return
        if fitted.error < math.inf:
            self._keep(fitted)

    def _keep(self, fitted: _Fitted) -> None:
        if self.front.improves(fitted.length, 1.001 * fitted.error) or not self.front.members:
            polished = self.judge.fit(fitted.tree, 60)
            if polished.error < math.inf and self.spelled(polished):
                fitted = polished
                self.front.add(fitted.length, fitted.error, fitted)
        niche = self.niches.setdefault(int(fitted.length / 4), [])
        if all(abs(other.error - fitted.error) > 1e-2 * fitted.error for other in niche):
            niche[:] = sorted([*niche, fitted], key=lambda member: member.error)[:_NICHE]

    @property
    def is_exact(self) -> bool:
        return bool(self.front.members) and self.front.members[-1].error <= self.judge.floor

    def best(self) -> sp.Expr:
        spelled = (
            self.spelled(min((member.item for member in self.front), key=self.judge.cost)) if len(self.front) else None
        )
        return spelled[0] if spelled else sp.nan


def _finalists(search: _Search, whole: _Judge, deadline: float) -> list[_Fitted]:
    """The front's members refitted, and the best of them pruned and rounded, in order of merit."""
    is_large = len(search.rows) > _FINAL_ROWS
    judge = _Judge(search.problem, search.grammar, search.rows[:_FINAL_ROWS]) if is_large else whole
    refitted = [judge.fit(member.item.tree, 60) for member in search.front]
    finalists = sorted((fitted for fitted in refitted if fitted.error < math.inf), key=judge.cost)
    pruned = [judge.fit(judge.pruned(fitted, deadline).tree, 60) for fitted in finalists[:2]]
    finalists = sorted([*finalists, *(judge.rounded(fitted, deadline) for fitted in pruned)], key=judge.cost)
    if is_large and finalists and finalists[0].error > judge.floor:
        finalists[:3] = sorted((whole.fit(fitted.tree, 60) for fitted in finalists[:3]), key=whole.cost)
    return finalists


def _finish(search: _Search, deadline: float, interrupted: bool) -> tuple[Result, dict[sp.Expr, str]]:
    problem, whole = search.problem, _Judge(search.problem, search.grammar, np.sort(search.rows))
    finalists = _finalists(search, whole, deadline)
    texts: dict[sp.Expr, str] = {}
    rows: list[tuple[float, sp.Expr]] = []
    # A member's refit may no longer be admissible, so the members themselves come last.
    for fitted in [*finalists, *(member.item for member in search.front)]:
        if rows and (fitted not in finalists or time.perf_counter() > deadline + _FINISHING):
            break
        expr, text = search.spelled(fitted) or (None, "")
        if expr is not None and expr not in texts and search.grammar.accepts(text):
            error = problem.likelihood.error(whole.data, evaluate(expr, problem.data.symbols, whole.X))
            if error < math.inf:
                texts[expr] = text
                rows.append((error, expr))
    if not rows:
        raise SettingError(
            f"The grammar gave no admissible formula of up to {problem.max_size} nodes with a value on every row."
            + search.complaint
        )
    # A pole or a gap between the rows must be earned by halving the error.
    near = (row for row in rows if row[0] <= 2 * rows[0][0])
    chosen = next((row for row in near if is_defined_between(row[1], problem.data.symbols, problem.data.X)), rows[0])
    return Result(
        rows,
        chosen,
        problem.likelihood,
        Stop.INTERRUPTED if interrupted else Stop.EXACT if search.is_exact else Stop.BUDGET,
    ), texts


def discover_in_grammar(
    problem: Problem, grammar: Grammar, budget: Budget, seed: int = 0, report: Report | None = None
) -> tuple[Result, dict[sp.Expr, str]]:
    """Search the formulas that a grammar derives. Also gives each formula's text, which the grammar accepts."""
    search = _Search(problem, grammar, seed)
    started, trials, interrupted = time.perf_counter(), 0, False
    effort = budget.effort if budget.deadline == math.inf else (budget.deadline - started) / 10
    steps = int(_STEPS * min(max(effort, 0) + 0.05, 1))
    try:
        for guess in problem.guesses[:_MOST_GUESSES]:
            if not search.is_exact and (tree := derivation_of(guess, grammar, steps)):
                search.offer(tree)
        while not search.is_exact:
            if budget.deadline == math.inf:
                done = trials / (budget.effort * _TRIALS)
            else:  # The last fifth is for the finalists.
                done = (time.perf_counter() - started) / max(0.8 * (budget.deadline - started) - 0.1, 1e-9)
            if done >= 1 and (len(search.front) or trials >= 1000):
                break
            for _ in range(20):
                search.step()
            trials += 20
            if report:
                report(done, search.best)
    except KeyboardInterrupt:
        if not len(search.front):
            raise
        interrupted = True
    return _finish(search, time.perf_counter() + 0.3 if interrupted else budget.deadline - _FINISHING, interrupted)
