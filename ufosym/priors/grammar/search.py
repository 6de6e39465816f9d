"""The search under a user's grammar: islands breed its sentences beside their molds, and only sentences are returned.

The molds learn the noise and lead the way. The best of them are written in the grammar, where it allows.
"""

import math
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.front import Front
from ufosym.fitting.likelihoods import Likelihood, Working, reweighted
from ufosym.fitting.table import Table
from ufosym.mold.generation import Derivation, Grammar
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import evaluate
from ufosym.priors.grammar.derivations import Language, Sentence, from_json, to_json
from ufosym.priors.grammar.proposer import Breeder, GrammarIsland, GrammarOrders
from ufosym.priors.grammar.translation import derivation_of, functions_of
from ufosym.search import settings
from ufosym.search.discovery import Engine
from ufosym.search.finish.tidying import Tidier
from ufosym.search.islands.island import News
from ufosym.search.islands.runners import Runner, Tasks
from ufosym.search.islands.scheduler import ROLES
from ufosym.search.objective.formulas import FormulaScorer
from ufosym.search.problem import Problem, Result, Scored, Stop
from ufosym.search.rounds import Search
from ufosym.search.workspace import Candidate

# The grammar's share of an island's work, where the other proposers have 1: in the quick phase, after it, and once the
# molds have ended on a formula that the grammar cannot say.
_QUICK_SHARE, _BROAD_SHARE, _SOLE_SHARE = 0.3, 1.5, 20.0
_STEPS, _FEW_STEPS = 30_000, 4_000  # Of the parser: for a formula that could end the search, and for any other.
_MOST_TRANSLATED = 6  # Of the guesses, and of the molds at the end.
_LEAST_TRIALS = 1000  # Before the grammar is said to give nothing.
_SHORTENED, _IRLS_ROUNDS = 2, 8


@dataclass(frozen=True)
class GrammarResult(Result):
    """`texts` spell the formulas as the grammar accepts them."""

    texts: Mapping[sp.Expr, str] = field(default_factory=dict)


class GrammarSearch(Search):
    """`sentences` are fitted to the objective's table, and are a front of error against length."""

    def __init__(
        self, grammar: Grammar, problem: Problem, seed: int, islands: int, state: dict[str, Any] | None
    ) -> None:
        problem = problem.with_pool_limits()
        self.language = Language.of(problem, grammar)
        plain = replace(problem, data=replace(problem.data, categories={}), pool=Pool(functions_of(grammar)))
        super().__init__(plain, seed, islands, state, partial(GrammarIsland, self.language))
        self.sentences: Front[Sentence] = Front()
        self._table, self._migrants = self.objective.table, list[Derivation]()
        self._is_said: dict[tuple[Candidate, int], bool] = {}
        self._is_alone, self._spent_at_last_translation = False, 0.0
        for tree in (state or {}).get("sentences", ()):
            self.offer(from_json(tree))
        for guess in problem.guesses[:_MOST_TRANSLATED]:
            self.offer(derivation_of(guess, grammar, _FEW_STEPS))

    def state(self) -> dict[str, Any]:
        return super().state() | {"sentences": [to_json(member.item.tree) for member in self.sentences]}

    def offer(self, tree: Derivation | None) -> bool:
        """Whether it is an admissible sentence with a value on every row of the sample, or is beaten by one."""
        if self._table is not self.objective.table:
            known, self._table, self.sentences = self.sentences, self.objective.table, Front()
            for member in known:
                self.offer(member.item.tree)
        if tree is None or (sentence := self.language.fit(tree, self._table)).error == math.inf:
            return False
        if self.sentences.improves(sentence.length, sentence.error):
            if not self.language.spelled(sentence):
                return False
            self.sentences.add(sentence.length, sentence.error, sentence)
            self._migrants.append(sentence.tree)
        return True

    def translate(self, candidate: Candidate, steps: int) -> bool:
        """Offer a mold as a sentence. Returns whether it is one."""
        if (candidate, steps) not in self._is_said:
            tidier = Tidier(self)
            formula = (tidier.tidied if steps == _STEPS else tidier.rounded)(tidier.formula(candidate))
            tree = derivation_of(tidier.variables.defined(formula), self.language.grammar, steps)
            self._is_said[candidate, steps] = self.offer(tree)
        return self._is_said[candidate, steps]

    def _start(self, run: Runner, tasks: Tasks) -> Iterator[News]:
        if self.standings and self.spent > max(2 * self._spent_at_last_translation, settings.FIRST_REVIEW):
            self._spent_at_last_translation = self.spent
            self.translate(self.standings.best, _FEW_STEPS)
        share = _SOLE_SHARE if self._is_alone else _BROAD_SHARE if tasks[0][1].is_broad else _QUICK_SHARE
        migrants, self._migrants = self._migrants, []
        owns = (GrammarOrders(share, () if place % ROLES else migrants) for place in range(len(tasks)))
        reports = run.start([(island, orders._replace(own=own)) for (island, orders), own in zip(tasks, owns)])
        return map(self._heard, reports)

    def _heard(self, news: News) -> News:
        for tree in news.own:
            self.offer(tree)
        return news

    @property
    def has_exact_sentence(self) -> bool:
        return any(member.error <= self._table.exact for member in self.sentences)

    @property
    def _is_done(self) -> bool:
        return super()._is_done and not self._is_alone

    def stop(self) -> Stop | None:
        """An exact mold is first shortened. One that the grammar cannot say does not end the search."""
        reason = super().stop()
        if reason and self.translate(self.standings.best, _STEPS):
            return reason
        self._is_alone = bool(reason) or (self._is_alone and self.is_exact)
        return Stop.EXACT if self.has_exact_sentence and not self._is_done else None

    def best_formula(self) -> sp.Expr:
        found = (member.item for member in self.sentences)
        best = min(found, key=lambda it: self._table.rows / 2 * math.log(it.error) + it.length, default=None)
        return ((best and self.language.spelled(best)) or (sp.nan,))[0]


def _refitted(language: Language, sentence: Sentence, data: Dataset, likelihood: Likelihood) -> tuple[Sentence, Table]:
    """Under the likelihood, by IRLS. Also gives the last least-squares problem."""
    inputs = np.ascontiguousarray(data.X.T)
    table = Table.of(inputs, likelihood.working(data))

    def values() -> np.ndarray:
        spelled = language.spelled(sentence)
        return evaluate(spelled[0], data.symbols, data.X) if spelled else np.full(len(data), np.nan)

    def solve(working: Working) -> np.ndarray:
        nonlocal sentence, table
        if np.isfinite(working.multiplier).all():
            table = Table.of(inputs, working)
            fitted = language.fit(sentence.tree, table, held=sentence.held)
            sentence = fitted if fitted.error < math.inf and language.spelled(fitted) else sentence
        return values()

    reweighted(likelihood, data, None if likelihood.is_least_squares else values(), solve, rounds=_IRLS_ROUNDS)
    return sentence, table


def _gather(search: GrammarSearch, deadline: float) -> None:
    """Offer the best molds. A search that was cut short, or had no column to work on, breeds a little here."""
    with suppress(DataError):
        search.conclude(hurried=deadline < math.inf)
    if search.standings:
        best = search.standings.best
        search.translate(best, _STEPS if deadline == math.inf else _FEW_STEPS)
        shorter = [member.item for member in search.standings.front if member.item.cost < best.cost]
        for candidate in shorter[:-_MOST_TRANSLATED:-1]:
            if time.perf_counter() < deadline:
                search.translate(candidate, _FEW_STEPS)
    search.offer(None)
    breeder = Breeder(search.language, search.objective.table, 0)
    while not len(search.sentences) and breeder.trials < _LEAST_TRIALS:
        breeder.breed(_LEAST_TRIALS // 10)
        for member in breeder.front:
            search.offer(member.item.tree)


def _refusal(language: Language) -> SettingError:
    grammar = language.grammar
    text = grammar.spell(grammar.derive(grammar.start, 0, random.Random(0)).leaves())
    return SettingError(
        f"The grammar gave no admissible formula of up to {language.max_size} nodes with a value on every row. "
        f"One of its shortest sentences is {text!r}."
    )


def finish(search: GrammarSearch, deadline: float, stop: Stop) -> GrammarResult:
    """Sentences are ranked by the score of any formula, under the noise that the molds have found."""
    _gather(search, deadline)
    problem, language, sample = search.problem, search.language, search.objective.sample.data
    likelihood = search.objective.likelihood if search.objective.noise else problem.likelihood
    scorer, found = FormulaScorer(problem, likelihood), dict[Sentence, tuple[float, sp.Expr, str]]()

    def enter(sentence: Sentence) -> None:
        if (spelled := language.spelled(sentence)) and language.grammar.accepts(spelled[1]):
            found[sentence] = scorer(spelled[0]).total, *spelled

    def ranked() -> list[Sentence]:
        return sorted(found, key=lambda sentence: (found[sentence][0], sentence.length))

    rows = len(sample)
    for member in sorted(search.sentences, key=lambda it: rows / 2 * math.log(it.error) + it.complexity):
        if not found or time.perf_counter() < deadline:
            enter(_refitted(language, member.item, sample, likelihood)[0])
    for long in ranked()[:_SHORTENED]:
        sentence, table = _refitted(language, long, sample, likelihood)
        sentence = language.rounded(language.pruned(sentence, table, deadline), table, deadline)
        sentence, _ = _refitted(language, sentence, search.whole, likelihood)
        enter(sentence)
        if sentence in found and sentence != long:
            del found[long]
        if time.perf_counter() > deadline:
            break
    front: list[Scored] = []
    scores, texts = {}, {}
    for score, expr, text in map(found.__getitem__, ranked()):
        error = problem.likelihood.error(problem.data, evaluate(expr, problem.data.symbols, problem.data.X))
        if error < math.inf and expr not in texts:
            front.append((error, expr))
            scores[expr], texts[expr] = score, text
    if not front:
        raise _refusal(language)
    f = evaluate(front[0][1], sample.symbols, sample.X)
    noise = likelihood.fitted(sample, f, len(front[0][1].atoms(sp.Float)))
    stop = Stop.BUDGET if stop is Stop.EXACT and not search.has_exact_sentence and not search.objective.noise else stop
    return GrammarResult(front, front[0], noise, stop, scores, dict(search.gains), texts=texts)


def engine_for(grammar: Grammar) -> Engine:
    return Engine(partial(GrammarSearch, grammar), finish)
