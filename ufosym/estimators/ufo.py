"""`UFORegressor`: from a table to its formula."""

import time
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import sympy as sp
from sklearn.utils import Tags

from ufosym.core.errors import SettingError
from ufosym.core.routine import Routine
from ufosym.estimators.choice_by_validation import SPLITTER, HeldOut
from ufosym.estimators.counts import never_negative, search_counts
from ufosym.estimators.display import output_names
from ufosym.estimators.grouped import group_place, search_output
from ufosym.estimators.losses import LOSS, QUANTILE, read_loss
from ufosym.estimators.missing import without_missing
from ufosym.estimators.priors import Priors
from ufosym.estimators.searching import StagesOf, UFOSearch
from ufosym.estimators.tolerance import Goal, accuracy_notes, record
from ufosym.estimators.uncertain_regressor import UncertainRegressor
from ufosym.estimators.uncertainty import errors_by_output
from ufosym.estimators.validation import (
    FLAG,
    SQUARED_DECADES,
    check_weights,
    read_data,
    require_moderate,
    rows_that_count,
)
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Poisson
from ufosym.numerics.evaluation import evaluate
from ufosym.search.problem import Problem, Result


@dataclass(eq=False, repr=False, kw_only=True)
class UFORegressor(UFOSearch, UncertainRegressor):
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
        Cores; -1 is all of them. A search that lasts starts worker processes.
    progress : bool, optional
        Show a bar with the best formula so far. By default, only in a terminal or a notebook.
    random_state : int, RandomState or None, default=None
    loss : str or sympy expression, default="auto"
        "auto" learns the noise with the formula: its spread, any outliers, and errors that rows share. The other names
        are "squared", "relative", "log", "absolute", "huber", "max", and for counts "poisson", which becomes a negative
        binomial where the scatter demands it. Or type a loss in the target and the prediction: `"abs(y - f)^1.5"`.
    quantile : float, optional
        Fit the curve that has this share of the rows below it, such as 0.9.
    tolerance, absolute_tolerance : float, optional
        Return the cheapest formula whose error on every row is at most this share of y, or at most this size.
    norm, cost : str
        With a tolerance, as in `compress`: "max" or "rms", and "nodes", "constants" or "time".
    guesses : list of formulas, optional
        Such as `["a*x/(b + x)"]`. They seed the search, and compete with its result by their score.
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

    loss: str | sp.Expr = "auto"
    quantile: float | None = None
    tolerance: float | None = None
    absolute_tolerance: float | None = None
    norm: str = "max"
    cost: str = "nodes"
    share_blocks: bool = False
    cv: Any = None

    accuracies_ = ()  # With a tolerance, how each output's errors are measured.

    _rules = UFOSearch._rules | {"loss": LOSS, "quantile": QUANTILE, "share_blocks": FLAG, "cv": SPLITTER}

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
        results = self._run(problems, priors, started)
        self._keep_with_blocks(problems, results)
        outliers = [places[part.outliers(problem.data)] for part, problem in zip(self._uncertainties(), problems)]
        self.outliers_ = outliers[0] if len(outliers) == 1 else tuple(outliers)
        if held_out is not None:
            held_out.choose(self, [problem.data for problem in problems], read_loss(self.loss, self.quantile))
        record(self, results)
        return self

    def _problems(self, X: np.ndarray, Y: np.ndarray, sample_weight: Any, y_error: Any) -> list[Problem]:
        weight, categories = check_weights(sample_weight, len(Y)), self._category_counts()
        likelihood, problems = read_loss(self.loss, self.quantile), []
        for column, errors in zip(Y.T, errors_by_output(y_error, *Y.shape)):
            table = Dataset(X, np.ascontiguousarray(column), self.symbols_, weight, errors, categories)
            problems.append(self._problem(read_data(table, likelihood), likelihood))
        goal = Goal.of(self)
        return problems if goal is None else list(map(goal.posed, problems))

    def _loss_name(self, problem: Problem) -> str:
        if self.quantile is not None:
            return f"quantile {self.quantile}"
        return "squared" if self.loss == "auto" and problem.data.error is not None else str(self.loss)

    def _search(self, problems: list[Problem], priors: list[Priors], stages: StagesOf) -> list[Result]:
        """The outputs share the effort equally, and the time that those before them have left."""
        goal, count = Goal.of(self), len(problems)
        search = (
            goal.search if goal else search_counts if isinstance(problems[0].likelihood, Poisson) else search_output
        )
        return [search(self, priors[k], problem, stages(k, 1 / count), k, count) for k, problem in enumerate(problems)]

    def _keep_with_blocks(self, problems: list[Problem], results: list[Result]) -> None:
        shared = self._shared(problems, results) if self.share_blocks and len(problems) > 1 else None
        for k, expr in enumerate(shared.inlined() if shared else ()):
            data = problems[k].data
            error = problems[k].likelihood.error(data, evaluate(expr, self.symbols_, data.X))
            results[k] = replace(results[k], chosen=(error, expr))
        self._keep(problems, results)
        self.expr_ = shared or self.expr_

    def _shared(self, problems: list[Problem], results: list[Result]) -> Routine | None:
        from ufosym.search.outputs import share_blocks

        Y = np.column_stack([problem.data.y for problem in problems])
        shared = share_blocks(problems[0], Y, [result.chosen[1] for result in results])
        if isinstance(shared, Routine) and isinstance(problems[0].likelihood, Poisson):
            return Routine(shared.inputs, shared.assignments, tuple(map(never_negative, shared.outputs)))
        return shared if isinstance(shared, Routine) else None

    def export_notes(self) -> list[str]:
        return [*super().export_notes(), *accuracy_notes(self)]

    @property
    def noise_(self) -> str | tuple[str, ...]:
        """The noise around the formula, in words."""
        words = tuple(part.noise for part in self._fitted_uncertainties())
        return words if len(words) > 1 else words[0]
