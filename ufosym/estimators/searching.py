"""What `UFORegressor` and `UFOClassifier` share: the settings of the search, its memory, and the front it leaves."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import sympy as sp
from joblib import effective_n_jobs
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import SettingError
from ufosym.core.seeds import read_seed
from ufosym.estimators.base import SymbolicEstimator, front_around, require_front_row
from ufosym.estimators.checkpoints import Checkpoint, Memory, fingerprint
from ufosym.estimators.display import front_table, output_names
from ufosym.estimators.formula import read_formula
from ufosym.estimators.group_uncertainty import estimate_group_uncertainty
from ufosym.estimators.grouped import GROUPS, group_columns
from ufosym.estimators.missing import MISSING
from ufosym.estimators.priors import Guess, Priors, Stages, plain_guesses
from ufosym.estimators.progress import progress_bar
from ufosym.estimators.ranges import Box
from ufosym.estimators.tolerance import Reached, front_rows
from ufosym.estimators.uncertain_regressor import UncertainModel
from ufosym.estimators.uncertainty import Uncertainty, uncertainty_of_constants
from ufosym.estimators.validation import (
    FLAG,
    JOBS,
    POSITIVE,
    SQUARED_DECADES,
    Rule,
    holds_text_labels,
    instance_of,
    whole,
)
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Likelihood
from ufosym.functions.table import FUNCTIONS
from ufosym.mold.pool import NUMBER_KINDS, Pool
from ufosym.priors.constraints import Admissible, Constraints
from ufosym.priors.templates import Template
from ufosym.priors.units import Units
from ufosym.search.groups.finish import GroupResult
from ufosym.search.objective.formulas import FormulaScorer
from ufosym.search.problem import Problem, Result
from ufosym.syntax.dialects import DIALECTS
from ufosym.syntax.numbers import without_decimals

StagesOf = Callable[[int, float], Stages]  # For an output, the next share of the budget.

_FORMULAS = Rule(
    "a list of formulas",
    lambda value: all(
        isinstance(item, str | sp.Basic) for item in (value if isinstance(value, list | tuple) else [value])
    ),
)
_SAMPLE_ROWS = 4096  # The standard errors of the rows of the front that were not chosen come from this many rows.


@dataclass(eq=False, repr=False, kw_only=True)
class SearchSettings(SymbolicEstimator):
    """The settings of every estimator that runs the search: what a formula may be, and what may be spent on it."""

    pool: Pool | None = None
    max_size: int = 100
    effort: float = 1.0
    max_time: float | None = None
    n_jobs: int | None = -1
    progress: bool | None = None
    random_state: Any = None
    units: Mapping[str, Any] | None = None

    _rules = {
        "pool": instance_of(Pool).or_none(),
        "max_size": whole(1),
        "effort": POSITIVE,
        "max_time": POSITIVE.or_none(),
        "n_jobs": JOBS,
        "progress": FLAG.or_none(),
        "units": instance_of(Mapping).or_none(),
    }

    def _read_formula(
        self, formula: str | sp.Basic, pool: Pool, with_holes: bool = False
    ) -> tuple[sp.Expr, list[sp.Symbol]]:
        """A guess or a template may call the pool's own functions. In a template, any other unknown call is a hole."""
        known = DIALECTS["ufosym"].calls
        own = {entry.name: entry.form for entry in pool.entries if entry.name not in known}
        holes = set(re.findall(r"([^\W\d]\w*)\s*\(", str(formula))) - set(known) if with_holes else set()
        expr, parameters = read_formula(formula, self.symbols_, hasattr(self, "feature_names_in_"), holes | set(own))
        for name, form in own.items():
            expr = expr.replace(sp.Function(name), form)
        return expr, parameters

    @contextmanager
    def _stages(self, started: float, kept: float) -> Iterator[Stages]:
        """The whole budget, with its progress on show. A timed fit keeps the share `kept` of its time for finishing."""
        end = math.inf if self.max_time is None else started + (1 - kept) * self.max_time
        with progress_bar(self.progress) as show:
            yield Stages(Budget(self.effort, end, show), read_seed(self.random_state), effective_n_jobs(self.n_jobs))


@dataclass(eq=False, repr=False, kw_only=True)
class UFOSearch(SearchSettings, UncertainModel):
    """A model with one searched formula for each output. A subclass poses the problems, and says how to `_search`."""

    guesses: Sequence[str | sp.Expr] | None = None
    template: str | sp.Expr | None = None
    constraints: Constraints | None = None
    grammar: Any = None
    warm_start: bool = False
    checkpoint: str | os.PathLike[str] | None = None
    groups: str | int | None = None
    missing: str = "raise"

    _rules = {
        **SearchSettings._rules,
        "guesses": _FORMULAS.or_none(),
        "template": instance_of(str, sp.Basic).or_none(),
        "constraints": instance_of(Constraints).or_none(),
        "warm_start": FLAG,
        "groups": GROUPS,
        "missing": MISSING,
        "checkpoint": instance_of(str, os.PathLike).or_none(),
    }

    def _loss_name(self, problem: Problem) -> str:
        """Tells one loss from another in a checkpoint."""
        raise NotImplementedError

    def _search(self, problems: list[Problem], priors: list[Priors], stages: StagesOf) -> list[Result]:
        raise NotImplementedError

    def _group_columns(self) -> Collection[str | int]:
        return group_columns(self)

    def _holds_labels(self, column: Any) -> bool:
        return super()._holds_labels(column) or holds_text_labels(column)

    def _problem(self, data: Dataset, likelihood: Likelihood) -> Problem:
        test = None if self.constraints is None else self.constraints.bind(self.symbols_, data.X, data.y)
        return Problem(data, likelihood, self.pool or Pool(), self.max_size, admissible=test)

    def _units(self) -> Mapping[str, Any]:
        return self.units or {}

    def _priors(self, problem: Problem, output: int, outputs: int) -> Priors:
        for first, second in [("grammar", "template"), ("grammar", "guesses")] + [
            ("share_blocks", other) for other in ("grammar", "template", "units", "guesses") if outputs > 1
        ]:
            if getattr(self, first, None) not in (None, False) and getattr(self, second) is not None:
                raise SettingError(f"{first} and {second} cannot be used together.")
        typed = [self.guesses] if isinstance(self.guesses, str | sp.Basic) else self.guesses or ()
        guesses = tuple(Guess.of(*self._read_formula(guess, problem.pool)) for guess in typed)
        seeds = plain_guesses(problem.admissible) if isinstance(problem.admissible, Admissible) else []
        units = template = None
        if self.units is not None:
            targets = output_names(self.target_names_, outputs)
            units = Units(self._units(), self.symbols_, targets, targets[output], self.categories_)
        if self.template is not None:
            form, parameters = self._read_formula(self.template, problem.pool, with_holes=True)
            form = without_decimals(form)
            template = Template(form, tuple(parameters), replace(units.dimensions, wanted=None) if units else None)
        return Priors(guesses, tuple(seeds), template, units, self.grammar)

    def _fingerprint(self, problems: list[Problem]) -> str:
        """Of all that decides which formulas are allowed and which are better; the budget and the seed may change."""
        first = problems[0]
        own = [entry for entry in first.pool.entries if FUNCTIONS.get(entry.name) is not entry]
        functions = [entry.name for entry in first.pool.entries] + [f"{e.name} {e.form(sp.Symbol('u'))}" for e in own]
        pool = [getattr(first.pool, name) for name in ("inner", "outer", *NUMBER_KINDS)] + sorted(functions)
        pool += [limits for limits in (first.pool.costs, first.pool.nesting) if limits]
        constraints = self.constraints and replace(
            self.constraints, required=sorted(map(str, self.constraints.required))
        )
        grammar = getattr(self.grammar, "source_grammar", self.grammar)
        loss = self._loss_name(first)
        shape = (self.symbols_, loss, self.max_size, pool, constraints, self.template, self.units, grammar)
        return fingerprint(
            shape, first.data.X, *(array for each in problems for array in (each.data.y, _joint_weight(each, loss)))
        )

    def _run(self, problems: list[Problem], priors: list[Priors], started: float) -> list[Result]:
        """Search, going on from the checkpoint or the last fit where the settings say so."""
        identity = self._fingerprint(problems)
        checkpoint = None if self.checkpoint is None else Checkpoint(self.checkpoint, identity)
        memories = (checkpoint and checkpoint.read()) or [Memory() for _ in problems]
        if self.warm_start and len(getattr(self, "memories_", ())) == len(problems):
            if identity != self.fingerprint_:
                priors = [_seeded(*pair, self.symbols_) for pair in zip(priors, self.memories_)]
            else:
                memories = [max(pair, key=lambda memory: memory.fits) for pair in zip(self.memories_, memories)]
        errors_take = len(problems) * (0.04 + 2e-7 * len(problems[0].data))  # Seconds, for the standard errors.
        save = None if checkpoint is None else lambda: checkpoint.write(memories)
        with self._stages(started, min(0.1, errors_take / (self.max_time or math.inf))) as stages:
            results = self._search(
                problems,
                priors,
                lambda k, share: replace(stages, budget=stages.budget.part(share), memory=memories[k], save=save),
            )
        if save:
            save()
        self.memories_: list[Memory] = memories
        self.fingerprint_: str = identity
        return results

    def _keep(self, problems: list[Problem], results: list[Result]) -> None:
        """Set the fitted attributes. Each row of the front gets its uncertainty now, as the table is not kept."""
        rows: list[tuple[int, float, sp.Expr]] = []
        outputs, scores = [], []
        self.front_uncertainties_: list[Uncertainty] = []
        self.selected_: list[int] = []
        for output, (problem, result) in enumerate(zip(problems, results)):
            prefix = "c" if len(problems) == 1 else f"c{output}_"
            front = front_rows(result) if isinstance(result, Reached) else front_around(result.front, result.chosen)
            scores += _scores([expr for *_, expr in front], problem, result)
            for nodes, error, expr in front:
                is_chosen = expr is result.chosen[1]
                self.selected_ += [len(rows)] * is_chosen
                self.front_uncertainties_.append(_uncertainty(expr, problem, result, prefix, is_chosen))
                rows.append((nodes, error, expr))
                outputs.append(output)
        self.front_ = front_table(rows, Box.of(self))
        self.front_.insert(2, "score", scores)
        stops, gains = tuple(str(result.stop) for result in results), tuple(dict(result.gains) for result in results)
        self.stop_: Any = stops if len(stops) > 1 else stops[0]
        self.gains_: Any = gains if len(gains) > 1 else gains[0]
        if len(problems) > 1:
            self.front_.insert(0, "output", outputs)
        self.select(self.selected_[0])

    def select(self, row: int) -> Self:
        """Make a row of `front_` the formula of its output: `expr_`, `predict`, intervals and exports follow it."""
        require_front_row(self, row)
        output = int(self.front_["output"].iloc[row]) if len(self.selected_) > 1 else 0
        self.selected_[output] = int(row) % len(self.front_)
        exprs = tuple(self.front_["expr"].iloc[self.selected_])
        self.expr_ = exprs if len(exprs) > 1 else exprs[0]
        return self

    def _uncertainties(self) -> list[Uncertainty]:
        return [self.front_uncertainties_[row] for row in self.selected_]

    @property
    def derivation_(self) -> str | tuple[str, ...]:
        """With a grammar, the formula as a sentence of it."""
        check_is_fitted(self, "expr_")
        if not any(memory.derivations for memory in self.memories_):
            raise AttributeError("Only a fit with a grammar has a derivation_.")
        exprs = self.front_["expr"].iloc[self.selected_]
        texts = tuple(
            memory.derivations[memory.formulas.index(expr)] if memory.derivations else str(expr)
            for memory, expr in zip(self.memories_, exprs)
        )
        return texts if len(texts) > 1 else texts[0]


def _seeded(priors: Priors, memory: Memory, symbols: tuple[sp.Symbol, ...]) -> Priors:
    """On new data, the formulas of the last fit are refitted and seed the search."""
    known = (Guess.of(expr, []) for expr in memory.formulas[:8] if expr.free_symbols <= set(symbols))
    return replace(priors, seeds=(*priors.seeds, *known))


def _uncertainty(expr: sp.Expr, problem: Problem, result: Result, prefix: str, is_chosen: bool) -> Uncertainty:
    whole = problem.data.without_copies() if problem.likelihood.is_open else problem.data
    if isinstance(result, GroupResult) and expr in result.fits:
        return estimate_group_uncertainty(result.fits[expr], whole)
    data = whole if is_chosen else whole.take(whole.draw_rows(_SAMPLE_ROWS, np.random.default_rng(0)))
    likelihood = result.likelihood if is_chosen or result.noise_alone else problem.likelihood
    with np.errstate(all="ignore"):
        found = uncertainty_of_constants(expr, data, likelihood, prefix)
    largest = np.abs(data.y).max()
    out_of_range = bool(largest) and abs(math.log10(largest)) > SQUARED_DECADES
    spread = found.spread * math.sqrt(len(data) / len(whole))
    return replace(found, spread=spread, undetermined=found.undetermined | out_of_range)


def _scores(exprs: list[sp.Expr], problem: Problem, result: Result) -> list[float]:
    """In nats from the chosen formula's. They are the search's own, unless a prior has added formulas."""
    known = result.scores
    if not all(expr in known for expr in exprs):
        scorer = FormulaScorer(problem, result.likelihood)
        known = {expr: scorer(expr).total for expr in exprs}
    return [known[expr] - known[result.chosen[1]] for expr in exprs]


def _joint_weight(problem: Problem, loss: str) -> np.ndarray | None:
    """The weights and the error bars as one column."""
    weight, error = problem.data.weight, problem.data.error
    return (
        weight
        if error is None
        else (1.0 if weight is None else weight) * error ** (-1.0 if loss == "absolute" else -2.0)
    )
