"""The search for one output: guesses, a template, units or a grammar decide its stages, which share one budget."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError
from ufosym.core.trees import size
from ufosym.estimators.checkpoints import Memory
from ufosym.fitting.budget import Budget
from ufosym.fitting.likelihoods import LOSSES, Likelihood
from ufosym.fitting.local import Fitting
from ufosym.fitting.multistart import find_constants
from ufosym.fitting.parameters import free_floats, with_values
from ufosym.numerics.evaluation import evaluate
from ufosym.priors.constraints import Admissible
from ufosym.priors.template_search import fill_template
from ufosym.priors.templates import Template
from ufosym.priors.units import Restated, Units
from ufosym.search.discovery import ENGINE, Engine, discover
from ufosym.search.objective.formulas import FormulaScorer
from ufosym.search.objective.score import short_of_exact
from ufosym.search.problem import Problem, Result, Scored

_GROUPS_SHARE = 0.6
_STARTS, _FOOTHOLD_STARTS = 200, 4  # A line and an exponential have one minimum.


@dataclass(frozen=True)
class Guess:
    """A formula over `parameters`, some of which may have a start or bounds."""

    form: sp.Expr
    parameters: tuple[sp.Symbol, ...]
    start: dict[sp.Symbol, float] = field(default_factory=dict)
    bounds: dict[sp.Symbol, tuple[float, float]] = field(default_factory=dict)
    is_foothold: bool = False

    @classmethod
    def of(cls, expr: sp.Expr, parameters: list[sp.Symbol]) -> "Guess":
        """Its Floats are starting values."""
        form, start = free_floats(expr)
        return cls(form, (*parameters, *start), start)

    def fitted(self, problem: Problem, likelihood: Likelihood) -> sp.Expr | None:
        fitting = Fitting(self.form, self.parameters, problem.data, likelihood, self.bounds)
        values = find_constants(fitting, self.start, starts=_FOOTHOLD_STARTS if self.is_foothold else _STARTS)
        return None if values is None else with_values(self.form, dict(zip(fitting.parameters, values)))


def plain_guesses(admissible: Admissible) -> list[Guess]:
    """A line and a product of exponentials that keep to the constraints, so that a search always has a foothold."""
    slopes = {column: sp.Symbol(f"slope of {column}") for column in (*admissible.required, *admissible.directions)}
    bounds = {
        slopes[column]: (least, math.inf) if way > 0 else (-math.inf, -least)
        for column, way in admissible.directions.items()
        for least in [1e-100 if column in admissible.required else 0.0]
    }
    level, line = sp.Symbol("the level"), sp.Add(*(slope * column for column, slope in slopes.items()))
    guesses = [Guess(level + line, (level, *slopes.values()), {}, bounds)]
    if admissible.constraints.positive:
        guesses.append(Guess(level * sp.exp(line), (level, *slopes.values()), {}, bounds | {level: (1e-100, math.inf)}))
    return [replace(guess, is_foothold=True) for guess in guesses]


@dataclass(frozen=True)
class Stages:
    """Runs searches one after another, each on a share of one budget, and remembers their states by name."""

    budget: Budget
    seed: int
    threads: int
    memory: Memory = field(default_factory=Memory)
    save: Callable[[], None] | None = None

    def search(
        self, problem: Problem, name: str, share: float, restore: Callable | None = None, engine: Engine = ENGINE
    ) -> Result:
        """`restore` turns the problem's formulas into those that the progress display shows."""
        part, states = self.budget.part(share), self.memory.states
        if restore:
            show = part.report
            part.report = lambda done, best: show(done, lambda: restore(best()))

        def keep(state: dict[str, Any] | None) -> None:
            states[name] = state
            if self.save:
                self.save()

        result = discover(problem, part, self.seed, self.threads, states.get(name), keep if self.save else None, engine)
        keep(result.state)
        return result

    def if_time(self, problem: Problem, name: str, share: float) -> Result | None:
        return self.search(problem, name, share) if self.budget.has_time else None


class _Judge:
    """Compares formulas on a problem's rows, under its own likelihood or under the noise that a search has learned."""

    def __init__(self, problem: Problem, likelihood: Likelihood | None = None) -> None:
        self.problem, self.likelihood = problem, likelihood or problem.likelihood

    def predict(self, expr: sp.Expr) -> np.ndarray:
        return evaluate(expr, self.problem.data.symbols, self.problem.data.X)

    def scored(self, expr: sp.Expr) -> Scored:
        return self.problem.likelihood.error(self.problem.data, self.predict(expr)), expr

    def misfit(self, expr: sp.Expr) -> float:
        """The loss, as a length in nats for each row. All exact formulas tie."""
        data, f = self.problem.data, short_of_exact(self.problem.data.y, self.predict(expr))
        if self.likelihood is self.problem.likelihood:
            return math.log(max(self.likelihood.error(data, f), self.likelihood.exact_error(data)))
        return self.likelihood.fitted(data, f).negative_log(data, f) / len(data)

    @cached_property
    def _scorer(self) -> FormulaScorer:
        return FormulaScorer(self.problem, self.likelihood)

    def length(self, expr: sp.Expr) -> float:
        return self._scorer(expr).total

    def allows(self, expr: sp.Expr | None) -> bool:
        return expr is not None and (self.problem.admissible is None or self.problem.admissible(expr))


def _search_restated(problem: Problem, restated: Restated, stages: Stages, name: str, share: float) -> Result:
    result = stages.search(restated.problem(problem), name, share, restated.restore)
    judge = _Judge(problem)
    others = result.front if stages.budget.has_time else result.front[:2]
    exprs = [restated.restore(result.chosen[1], tidy=True), *(restated.restore(expr) for _, expr in others)]
    rows = [judge.scored(expr) for expr in exprs if size(expr) <= problem.max_size]
    if not rows:
        raise DataError("No formula that was tried has the target's unit within max_size.")
    chosen = rows[0] if rows[0][1] is exprs[0] else min(rows, key=lambda row: row[0])
    return replace(result, front=rows, chosen=chosen, likelihood=problem.likelihood, scores={})


def _search_with_units(problem: Problem, units: Units, stages: Stages, judge: _Judge) -> Result:
    """Over the groups first. A law that is clumsy in them, such as a distance, is then sought over the columns."""
    groups, results = units.over_groups(problem), []
    if groups is not None:
        with suppress(DataError):
            results.append(
                _search_restated(problem, groups, stages, "groups", 1.0 if units.constants else _GROUPS_SHARE)
            )
    elif units.constants:
        raise DataError("The columns and the named constants cannot make the target's unit. Name another constant.")
    is_exact = bool(results) and results[0].chosen[0] <= problem.likelihood.exact_error(problem.data)
    if not units.constants and (not results or (stages.budget.has_time and not is_exact)):
        seeds = [expr for result in results for _, expr in (result.chosen, *result.front)]
        seeded = replace(problem, guesses=(*problem.guesses, *seeds))
        with suppress(DataError):
            results.append(
                _search_restated(seeded, units.over_columns(problem), stages, "columns", stages.budget.unallotted)
            )
    if not results:
        raise DataError(
            "No formula that was tried fits the units and the constraints. Loosen them, or raise the effort."
        )
    closest = min((result.chosen for result in results), key=lambda row: row[0])[1]
    if not is_exact:  # The searches learned the noise of other targets.
        judge = _Judge(problem, problem.likelihood.learned(problem.data, judge.predict(closest)))
    chosen = min((result.chosen for result in results), key=lambda row: judge.length(row[1]))
    return replace(
        results[-1],
        front=[row for result in results for row in result.front],
        chosen=chosen,
        likelihood=judge.likelihood,
    )


def _search_in_grammar(problem: Problem, given: Any, units: Units | None, stages: Stages) -> Any:
    from ufosym.mold.generation import Grammar
    from ufosym.priors.grammar.search import engine_for

    problem = problem if units is None else units.checking(problem)
    engine = engine_for(Grammar(given, problem.data.symbols, problem.pool))
    return stages.search(problem, "whole table", 1.0, engine=engine)


@dataclass(frozen=True)
class Priors:
    """What the user knows, besides the constraints. `seeds` start the search as guesses do, but promise nothing."""

    guesses: tuple[Guess, ...] = ()
    seeds: tuple[Guess, ...] = ()
    template: Template | None = None
    units: Units | None = None
    grammar: Any = None

    def search(self, problem: Problem, stages: Stages) -> Result:
        """The result scores no worse than a fitted guess, and fits no worse than the one that `stages` remembers."""
        memory, judge = stages.memory, _Judge(problem)
        guessed = [self._fitted(guess, judge) for guess in self.guesses]
        rough = LOSSES["squared"] if judge.likelihood.is_open else judge.likelihood  # A start need not learn the noise.
        seeds = {expr: seed for seed in self.seeds if (expr := seed.fitted(problem, rough)) is not None}
        plain = self.template is None and self.units is None and self.grammar is None
        footholds = tuple(expr for expr, seed in seeds.items() if plain and seed.is_foothold)
        resumed = memory.formulas if self.template else []  # Other searches find theirs in the state.
        derivations = dict(zip(memory.formulas, memory.derivations))
        starts = (*guessed, *(seed for seed in seeds if seed not in footholds), *resumed)
        try:
            result = self._run(replace(problem, guesses=starts, footholds=footholds), stages, judge, derivations)
        except DataError:  # Refitting took every start out of the constraints, so the starts are all there is.
            small = [seed for seed in seeds if plain and size(seed) <= problem.max_size]
            if not (rows := [judge.scored(expr) for expr in (*guessed, *small) if judge.allows(expr)]):
                raise
            result = Result(rows, min(rows, key=lambda row: judge.length(row[1])), problem.likelihood)
        if guessed or memory.formulas:
            result = self._no_worse(result, guessed, memory.formulas, judge)
        memory.formulas = list(dict.fromkeys(expr for _, expr in (result.chosen, *result.front)))
        memory.derivations = [derivations[expr] for expr in memory.formulas] if derivations else []
        memory.fits += 1
        return result

    @staticmethod
    def _fitted(guess: Guess, judge: _Judge) -> sp.Expr:
        expr = guess.fitted(judge.problem, judge.likelihood)
        if expr is None:
            shown = with_values(guess.form, guess.start)
            raise DataError(f"The guess {shown} has no finite value in some row, whatever its parameters.")
        return expr

    def _run(self, problem: Problem, stages: Stages, judge: _Judge, derivations: dict[sp.Expr, str]) -> Result:
        if self.grammar is not None:
            result = _search_in_grammar(problem, self.grammar, self.units, stages)
            derivations.update(result.texts)
        elif self.template is not None:
            result = fill_template(problem, self.template, stages.if_time, lambda: stages.budget.has_time, stages.seed)
        elif self.units is not None:
            result = _search_with_units(problem, self.units, stages, judge)
        else:
            result = stages.search(problem, "whole table", 1.0)
        if result.interrupted:
            stages.budget.interrupt()
        return result

    def _no_worse(self, result: Result, guessed: list[sp.Expr], earlier: list[sp.Expr], judge: _Judge) -> Result:
        problem, chosen = judge.problem, result.chosen[1]
        if problem.likelihood.is_open and not (result.noise_alone or problem.likelihood).is_least_squares:
            judge = _Judge(problem, result.likelihood)
            guessed = [self._fitted(guess, judge) for guess in self.guesses]
        guessed = list(filter(judge.allows, guessed))
        rows = [result.chosen, *result.front, *map(judge.scored, (*guessed, *earlier))]
        rivals = [chosen, *guessed, *earlier[:1]]
        if earlier:  # Going on with a search never raises the loss.
            bar = judge.misfit(earlier[0]) + 1e-10
            rivals = [expr for expr in rivals if judge.misfit(expr) <= bar]
        return replace(result, front=rows, chosen=judge.scored(min(rivals, key=judge.length)))
