"""`UFORegressor`: from a table to its formula."""

import math
import os
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import sympy as sp
from joblib import effective_n_jobs
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import SettingError
from ufosym.core.routine import Routine
from ufosym.core.seeds import read_seed
from ufosym.estimators.base import front_around
from ufosym.estimators.checkpoints import Checkpoint, Memory, fingerprint
from ufosym.estimators.choice_by_validation import SPLITTER, HeldOut
from ufosym.estimators.display import front_table, output_names
from ufosym.estimators.formula import read_formula
from ufosym.estimators.group_uncertainty import estimate_group_uncertainty
from ufosym.estimators.grouped import GROUPS, group_columns, group_place, holds_text_labels, search_output
from ufosym.estimators.missing import MISSING, without_missing
from ufosym.estimators.priors import Guess, Priors, Stages, plain_guesses
from ufosym.estimators.progress import progress_bar
from ufosym.estimators.ranges import Box
from ufosym.estimators.tolerance import Goal, Reached, accuracy_notes, front_rows, record
from ufosym.estimators.uncertain_regressor import UncertainRegressor
from ufosym.estimators.uncertainty import Uncertainty, errors_by_output, uncertainty_of_constants
from ufosym.estimators.validation import (
    FLAG,
    JOBS,
    POSITIVE,
    SQUARED_DECADES,
    Rule,
    check_weights,
    instance_of,
    one_of,
    read_data,
    require_moderate,
    rows_that_count,
    whole,
)
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES
from ufosym.functions.table import FUNCTIONS
from ufosym.mold.pool import NUMBER_KINDS, Pool
from ufosym.numerics.evaluation import evaluate
from ufosym.priors.constraints import Admissible, Constraints
from ufosym.priors.templates import Template
from ufosym.priors.units import Units
from ufosym.search.groups.finish import GroupResult
from ufosym.search.objective.formulas import FormulaScorer
from ufosym.search.problem import Problem, Result
from ufosym.syntax.dialects import DIALECTS

_FORMULAS = Rule(
    "a list of formulas",
    lambda value: all(
        isinstance(item, str | sp.Basic) for item in (value if isinstance(value, list | tuple) else [value])
    ),
)
_SAMPLE_ROWS = 4096  # The standard errors of the rows of the front that were not chosen come from this many rows.


@dataclass(eq=False, repr=False, kw_only=True)
class UFORegressor(UncertainRegressor):
    """Find a short formula that predicts y from X.

    Parameters
    ----------
    pool : Pool, optional
        The functions, operators and numbers that a formula may use. The default suits most of science.
    max_size : int, default=100
        Most nodes in a formula.
    effort : float, default=1.0
        Most work to spend; 1 is about ten seconds of one core. The answer does not depend on `n_jobs`.
    max_time : float, optional
        Seconds to spend, in place of `effort`. Either way the search stops early when it is exact or at the noise.
    n_jobs : int or None, default=-1
        Threads; -1 is one for each core.
    progress : bool, optional
        Show a bar with the best formula so far. By default, only in a terminal or a notebook.
    random_state : int, RandomState or None, default=None
    loss : {"auto", "squared", "relative", "log", "absolute", "huber", "poisson", "max"}, default="auto"
        "auto" learns the noise with the formula: its spread, any outliers, and errors that rows share.
    tolerance, absolute_tolerance : float, optional
        Return the cheapest formula whose error on every row is at most this share of y, or at most this size.
    norm, cost : str
        With a tolerance, as in `compress`: "max" or "rms", and "nodes", "constants" or "time".
    guesses : list of formulas, optional
        Such as `["a*x/(b + x)"]`. They seed the search, and the result is never worse than a fitted guess.
    template : formula, optional
        Such as `"f(T)*g(p, v) + c"`. It fixes the outer form, and unknown functions are holes to search.
    units : dict, optional
        A unit for each column and for the target, such as `{"m": "kg", "v": "m/s", "y": "J"}`. Needs pint.
    constraints : Constraints, optional
        Monotonic or positive, columns that must appear, limits on nesting and exponents.
    grammar : str, path or Lark, optional
        Return only formulas that this grammar derives.
    share_blocks : bool, default=False
        With several outputs, make them linear heads over one set of blocks.
    warm_start : bool, default=False
        Go on from the last fit. On the same data, the result is never worse.
    checkpoint : path, optional
        Save the search there every few seconds, and resume from the file if it exists.
    groups : str or int, optional
        A column of labels, such as subjects. One formula is found, and any of its constants may differ by label.
    cv : int or splitter, optional
        Choose from the front by cross-validation, with the constants refitted on each split.
    missing : {"raise", "drop"}, default="raise"
        What to do with a row that has a missing value.

    Attributes
    ----------
    expr_ : sympy expression
        The chosen formula, over `symbols_`. Several outputs give a tuple, or with `share_blocks` a Routine.
    front_ : DataFrame
        The best formula of each `size`, with its `error` under the loss, and its `score` in nats from the chosen one's.
        `select(row)` makes one the model. A tolerance adds `cost` and `max_error`, and orders the rows by cost.
    noise_ : str
        The noise that was found, in words.
    outliers_ : array of int
        The positions of the rows that the fit discounted.
    stop_, gains_
        Why the search ended, and the nats of score that each way of proposing formulas won.
    form_, params_, stderr_, covariance_
        The formula with named constants, and their values, standard errors and covariance.
    group_params_ : DataFrame
        By label, the values and standard errors of constants such as `a[Subject]`.
    derivation_ : str
        With a grammar, the formula as a sentence of it.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 5, size=(100, 2))
    >>> UFORegressor(random_state=0).fit(X, 3 * X[:, 0] / X[:, 1] ** 2).expr_
    3*x0/x1**2
    """

    pool: Pool | None = None
    max_size: int = 100
    effort: float = 1.0
    max_time: float | None = None
    n_jobs: int | None = -1
    progress: bool | None = None
    random_state: Any = None
    loss: str = "auto"
    tolerance: float | None = None
    absolute_tolerance: float | None = None
    norm: str = "max"
    cost: str = "nodes"
    guesses: Sequence[str | sp.Expr] | None = None
    template: str | sp.Expr | None = None
    units: Mapping[str, Any] | None = None
    constraints: Constraints | None = None
    grammar: Any = None
    share_blocks: bool = False
    warm_start: bool = False
    checkpoint: str | os.PathLike[str] | None = None
    groups: str | int | None = None
    cv: Any = None
    missing: str = "raise"

    accuracies_ = ()  # With a tolerance, how each output's errors are measured.

    _rules = {
        "pool": instance_of(Pool).or_none(),
        "max_size": whole(1),
        "effort": POSITIVE,
        "max_time": POSITIVE.or_none(),
        "n_jobs": JOBS,
        "progress": FLAG.or_none(),
        "loss": one_of(*LOSSES),
        "guesses": _FORMULAS.or_none(),
        "template": instance_of(str, sp.Basic).or_none(),
        "units": instance_of(Mapping).or_none(),
        "constraints": instance_of(Constraints).or_none(),
        "share_blocks": FLAG,
        "warm_start": FLAG,
        "groups": GROUPS,
        "cv": SPLITTER,
        "missing": MISSING,
        "checkpoint": instance_of(str, os.PathLike).or_none(),
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, y_error: Any = None, validation: Any = None) -> Self:
        """Search for a formula for each column of y. `y_error` holds error bars, as standard deviations.

        With `validation=(X, y)`, the formula is chosen from the front by its error on those rows.
        """
        started = time.perf_counter()
        if self._predicts_missing():
            X, y, sample_weight, y_error = without_missing(X, y, sample_weight, y_error)
        X, y = self._read_table(X, y, multi_output=True)
        if any(prior is not None for prior in (self.guesses, self.template, self.constraints, self.grammar)):
            require_moderate(y.reshape(len(y), -1), output_names(self.target_names_, y.size // len(y)), SQUARED_DECADES)
        problems = self._problems(X, y.reshape(len(y), -1), sample_weight, y_error)
        priors = [self._priors(problem, output, len(problems)) for output, problem in enumerate(problems)]
        places = np.arange(len(y))[rows_that_count(check_weights(sample_weight, len(y)))]
        held_out = HeldOut.of(self, validation, X, y, places, group_place(self))
        if held_out is not None and Goal.of(self):
            raise SettingError("A tolerance chooses the formula itself. Leave out cv and validation.")
        identity = self._fingerprint(problems)
        checkpoint = None if self.checkpoint is None else Checkpoint(self.checkpoint, identity)
        memories = (checkpoint and checkpoint.read()) or [Memory() for _ in problems]
        if self.warm_start and len(getattr(self, "memories_", ())) == len(problems):
            if identity != self.fingerprint_:
                priors = [_seeded(*pair, self.symbols_) for pair in zip(priors, self.memories_)]
            else:
                memories = [max(pair, key=lambda memory: memory.fits) for pair in zip(self.memories_, memories)]
        results = self._search(problems, priors, memories, checkpoint, started)
        self.memories_: list[Memory] = memories
        self.fingerprint_: str = identity
        self._keep(problems, results, places)
        if held_out is not None:
            held_out.choose(self, [problem.data for problem in problems], LOSSES[self.loss])
        if checkpoint:
            checkpoint.write(memories)
        record(self, results)
        return self

    def _group_columns(self) -> Collection[str | int]:
        return group_columns(self)

    def _holds_labels(self, column: Any) -> bool:
        return super()._holds_labels(column) or holds_text_labels(column)

    def _problems(self, X: np.ndarray, Y: np.ndarray, sample_weight: Any, y_error: Any) -> list[Problem]:
        weight, categories = check_weights(sample_weight, len(Y)), self._category_counts()
        likelihood, problems = LOSSES[self.loss], []
        for column, errors in zip(Y.T, errors_by_output(y_error, *Y.shape)):
            table = Dataset(X, np.ascontiguousarray(column), self.symbols_, weight, errors, categories)
            data = read_data(table, likelihood)
            test = None if self.constraints is None else self.constraints.bind(self.symbols_, data.X, data.y)
            problems.append(Problem(data, likelihood, self.pool or Pool(), self.max_size, admissible=test))
        goal = Goal.of(self)
        return problems if goal is None else list(map(goal.posed, problems))

    def _priors(self, problem: Problem, output: int, outputs: int) -> Priors:
        for first, second in [("grammar", "template"), ("grammar", "guesses")] + [
            ("share_blocks", other) for other in ("grammar", "template", "units", "guesses") if outputs > 1
        ]:
            if getattr(self, first) not in (None, False) and getattr(self, second) is not None:
                raise SettingError(f"{first} and {second} cannot be used together.")
        typed = [self.guesses] if isinstance(self.guesses, str | sp.Basic) else self.guesses or ()
        guesses = tuple(Guess.of(*self._read_formula(guess, problem.pool)) for guess in typed)
        seeds = plain_guesses(problem.admissible) if isinstance(problem.admissible, Admissible) else []
        units = template = None
        if self.units is not None:
            targets = output_names(self.target_names_, outputs)
            units = Units(self.units, self.symbols_, targets, targets[output], self.categories_)
        if self.template is not None:
            form, parameters = self._read_formula(self.template, problem.pool, with_holes=True)
            form = form.xreplace({number: sp.Rational(repr(float(number))) for number in form.atoms(sp.Float)})
            template = Template(form, tuple(parameters), replace(units.dimensions, wanted=None) if units else None)
        return Priors(guesses, tuple(seeds), template, units, self.grammar)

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

    def _fingerprint(self, problems: list[Problem]) -> str:
        """Of all that decides which formulas are allowed and which are better; the budget and the seed may change."""
        first = problems[0]
        own = [entry for entry in first.pool.entries if FUNCTIONS.get(entry.name) is not entry]
        functions = [entry.name for entry in first.pool.entries] + [f"{e.name} {e.form(sp.Symbol('u'))}" for e in own]
        pool = [getattr(first.pool, name) for name in ("inner", "outer", *NUMBER_KINDS)] + sorted(functions)
        constraints = self.constraints and replace(
            self.constraints, required=sorted(map(str, self.constraints.required))
        )
        grammar = getattr(self.grammar, "source_grammar", self.grammar)
        loss = "squared" if self.loss == "auto" and first.data.error is not None else self.loss
        shape = (self.symbols_, loss, self.max_size, pool, constraints, self.template, self.units, grammar)
        return fingerprint(
            shape, first.data.X, *(array for each in problems for array in (each.data.y, _joint_weight(each, loss)))
        )

    def _search(
        self,
        problems: list[Problem],
        priors: list[Priors],
        memories: list[Memory],
        checkpoint: Checkpoint | None,
        started: float,
    ) -> list[Result]:
        """The outputs share the effort equally, and the time that those before them have left."""
        seed, threads, count = read_seed(self.random_state), effective_n_jobs(self.n_jobs), len(problems)
        end = math.inf
        if self.max_time is not None:  # Some of it is kept for the standard errors.
            end = started + self.max_time - min(0.1 * self.max_time, count * (0.04 + 2e-7 * len(problems[0].data)))
        save = None if checkpoint is None else lambda: checkpoint.write(memories)
        with progress_bar(self.progress) as show:
            budget, goal = Budget(self.effort, end, show), Goal.of(self)
            search = search_output if goal is None else goal.search
            return [
                search(self, prior, problem, Stages(budget.part(1 / count), seed, threads, memory, save), output, count)
                for output, (problem, prior, memory) in enumerate(zip(problems, priors, memories))
            ]

    def _keep(self, problems: list[Problem], results: list[Result], places: np.ndarray) -> None:
        """Set the fitted attributes. Each row of the front gets its uncertainty now, as the table is not kept.

        `places` are those of the problems' rows in the user's table.
        """
        shared = self._shared(problems, results) if self.share_blocks and len(problems) > 1 else None
        for k, expr in enumerate(shared.inlined() if shared else ()):
            data = problems[k].data
            error = problems[k].likelihood.error(data, evaluate(expr, self.symbols_, data.X))
            results[k] = replace(results[k], chosen=(error, expr))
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
        found = [
            (places[part.outliers(problem.data)], str(result.stop), dict(result.gains))
            for part, problem, result in zip(self._uncertainties(), problems, results)
        ]
        parts: list[Any] = list(found[0] if len(found) == 1 else zip(*found))
        self.outliers_, self.stop_, self.gains_ = parts
        if len(problems) > 1:
            self.front_.insert(0, "output", outputs)
        self.select(self.selected_[0])
        self.expr_ = shared or self.expr_

    def _shared(self, problems: list[Problem], results: list[Result]) -> Routine | None:
        from ufosym.search.outputs import share_blocks

        Y = np.column_stack([problem.data.y for problem in problems])
        shared = share_blocks(problems[0], Y, [result.chosen[1] for result in results])
        return shared if isinstance(shared, Routine) else None

    def select(self, row: int) -> Self:
        """Make a row of `front_` the formula of its output: `expr_`, `predict`, intervals and exports follow it."""
        super().select(row)
        output = int(self.front_["output"].iloc[row]) if len(self.selected_) > 1 else 0
        self.selected_[output] = int(row) % len(self.front_)
        if len(self.selected_) > 1:
            self.expr_ = tuple(self.front_["expr"].iloc[self.selected_])
        return self

    def export_notes(self) -> list[str]:
        return [*super().export_notes(), *accuracy_notes(self)]

    def _uncertainties(self) -> list[Uncertainty]:
        return [self.front_uncertainties_[row] for row in self.selected_]

    @property
    def noise_(self) -> str | tuple[str, ...]:
        """The noise around the formula, in words."""
        words = tuple(part.noise for part in self._fitted_uncertainties())
        return words if len(words) > 1 else words[0]

    @property
    def derivation_(self) -> str | tuple[str, ...]:
        """With a grammar, the formula as a sentence of it."""
        check_is_fitted(self, "expr_")
        if not self.memories_[0].derivations:
            raise AttributeError("Only a fit with a grammar has a derivation_.")
        exprs = self.front_["expr"].iloc[self.selected_]
        texts = tuple(memory.derivations[memory.formulas.index(expr)] for memory, expr in zip(self.memories_, exprs))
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
