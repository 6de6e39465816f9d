"""`UFOClassifier`: from a table of classes to a formula for their log-odds."""

import math
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import sympy as sp
from scipy.special import expit, logsumexp, softmax
from sklearn.base import ClassifierMixin

from ufosym.core.errors import DataError
from ufosym.estimators.linked import LinkedOutput
from ufosym.estimators.missing import without_missing
from ufosym.estimators.outcomes import counts_of_labels, counts_of_trials, merged, reference_class, weighted
from ufosym.estimators.priors import Priors
from ufosym.estimators.searching import StagesOf, UFOSearch
from ufosym.estimators.softmax import Scores
from ufosym.estimators.summary import Section, Summary
from ufosym.estimators.uncertainty import Uncertainty
from ufosym.estimators.validation import Rule
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Binomial
from ufosym.search.problem import Problem, Result

_CLASS_WEIGHT = Rule(
    "'balanced', a dict from labels to positive numbers",
    lambda value: (
        all(isinstance(weight, Real) and 0 < float(weight) < math.inf for weight in value.values())
        if isinstance(value, Mapping)
        else value == "balanced"
    ),
).or_none()
_LARGEST_SCORE = 1e300  # An infinite one would make the softmax undefined.


@dataclass(eq=False, repr=False, kw_only=True)
class UFOClassifier(ClassifierMixin, UFOSearch):
    """Find a short formula for the log-odds of a class, or a score for each of several classes.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each row of a class. "balanced" gives every class the same total.
    pool, max_size, effort, max_time, n_jobs, progress, random_state, warm_start, checkpoint, groups, missing
        As for `UFORegressor`. `max_size` is for each score, and the classes share the effort.
    guesses, template, units, constraints, grammar
        As for `UFORegressor`. They describe the log-odds, or the score of each class against the reference.

    Attributes
    ----------
    classes_ : array
    expr_ : sympy expression, or a tuple of them
        For two classes, the log-odds of the second. For more, a score for each, whose softmax gives the probabilities.
    reference_ : int
        The place in `classes_` of the class whose score is zero.
    class_prior_ : array
        Each class's share of the weighted rows.
    front_ : DataFrame
        The best formula of each `size`, with its log loss as `error`. `select(row)` makes one the model.
    form_, params_, stderr_, covariance_, group_params_, stop_, gains_, derivation_
        As for `UFORegressor`.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 5, size=(300, 2))
    >>> model = UFOClassifier(effort=0.02, random_state=0).fit(X, np.where(X[:, 0] > X[:, 1], "above", "below"))
    >>> model.predict([[4.0, 2.0], [2.0, 4.0]]).tolist()
    ['above', 'below']
    """

    class_weight: str | Mapping[Any, float] | None = None

    _rules = UFOSearch._rules | {"class_weight": _CLASS_WEIGHT}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, trials: Any = None) -> Self:
        """y holds labels, or with `trials` each row's number of successes. Whole weights count repeats of a row."""
        started, name = time.perf_counter(), getattr(y, "name", None)
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if self._predicts_missing():
            X, y, sample_weight, trials = without_missing(X, y, sample_weight, trials)
        X = self._read_inputs(X, reset=True)
        self.classes_, counts = counts_of_labels(y, len(X)) if trials is None else counts_of_trials(y, trials, len(X))
        counts = weighted(counts, self.classes_, sample_weight, self.class_weight)
        rows, (X, counts) = int(counts.any(axis=1).sum()), merged(X, counts)
        self.class_prior_, self.reference_ = counts.sum(axis=0) / counts.sum(), reference_class(X, counts)
        self.outcome_name_ = name if isinstance(name, str) else "y"
        self.target_names_ = ["log_odds"] if self._is_binary else [f"score_{label}" for label in self.classes_]
        total, categories = counts.sum(axis=1), self._category_counts()
        problems = [
            self._problem(Dataset(X, count / total, self.symbols_, total, categories=categories), Binomial())
            for count in counts.T[self._is_binary :]
        ]
        priors = [self._priors(problem, output, len(problems)) for output, problem in enumerate(problems)]
        results = self._run(problems, priors, started)
        self._keep_scores(problems, results)
        self.front_uncertainties_ = [replace(part, rows=rows) for part in self.front_uncertainties_]
        return self

    @property
    def _is_binary(self) -> bool:
        return len(self.classes_) == 2

    def _units(self) -> Mapping[str, Any]:
        return {**super()._units(), **dict.fromkeys(self.target_names_, "")}

    def _loss_name(self, problem: Problem) -> str:
        return "binomial"

    def _search(self, problems: list[Problem], priors: list[Priors], stages: StagesOf) -> list[Result]:
        if self._is_binary:
            return [LinkedOutput(self, priors[0]).run(problems[0], stages(0, 1.0))]
        scores = Scores(problems, self.reference_)
        with np.errstate(all="ignore"):
            return scores.search({k: LinkedOutput(self, priors[k], k, len(priors)) for k in scores.free}, stages)

    def _keep_scores(self, problems: list[Problem], results: list[Result]) -> None:
        """`coupled_` are the rows of the front whose constants have a joint covariance."""
        if self._is_binary:
            self._keep(problems, results)
        else:
            scores = Scores(problems, self.reference_)
            scores.take(results)
            self._keep([scores.against_all(k) for k in range(len(problems))], results)
            parts = self._uncertainties()
            parts[self.reference_] = Uncertainty(
                sp.S.Zero, {}, np.zeros((0, 0)), np.zeros(0, bool), math.inf, Binomial()
            )
            for row, part in zip(self.selected_, scores.coupled(parts)):
                self.front_uncertainties_[row] = part
        self.coupled_ = list(self.selected_)

    def _scores(self, X: Any) -> np.ndarray:
        """A column for each class."""
        scores = self._outputs(X).clip(-_LARGEST_SCORE, _LARGEST_SCORE)
        scores = np.column_stack([np.zeros(len(scores)), scores]) if self._is_binary else scores
        if len(undefined := np.flatnonzero(np.isnan(scores).any(axis=1))):
            prior = np.log(np.maximum(self.class_prior_, 1 / _LARGEST_SCORE))
            scores[undefined] = prior - prior[self.reference_]
            warnings.warn(
                f"The formula has no real value in {len(undefined)} row(s), first in row {undefined[0]}. "
                "Their probabilities are the classes' shares in the fit.",
                RuntimeWarning,
                stacklevel=3,
            )
        return scores

    def decision_function(self, X: Any) -> np.ndarray:
        """The values of `expr_`: the log-odds, or a column of scores for each class."""
        scores = self._scores(X)
        return scores[:, 1] if self._is_binary else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. A row in which a formula is not real gets `class_prior_`, and a warning."""
        scores = self._scores(X)
        return expit(scores[:, [1]] * [-1.0, 1.0]) if self._is_binary else softmax(scores, axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithms of the probabilities, which stay finite where those round to zero."""
        scores = self._scores(X)
        return scores - logsumexp(scores, axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        likeliest = self._scores(X).argmax(axis=1)
        return self.classes_[likeliest]

    def confidence_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) for each class's probability, shaped as `predict_proba`. They come from its log-odds."""
        inputs, parts = self._read_inputs(X, reset=False), self._uncertainties()
        if self._is_binary:
            low, high = parts[0].interval(self.symbols_, inputs, level, False, None)
            return np.column_stack([1 - high, low]), np.column_stack([1 - low, high])
        scores, variances = np.transpose([part.curve(self.symbols_, inputs) for part in parts], (1, 2, 0))
        loadings = {k: parts[k].loadings(self.symbols_, inputs) for k in self._coupled_outputs()}
        for k, shared in loadings.items():
            variances[:, k] = np.maximum(variances[:, k] - np.square(shared).sum(axis=1), 0.0)
        log_odds, reach = np.empty((2, *scores.shape))
        for k in range(len(parts)):
            others = np.where(np.arange(len(parts)) == k, -np.inf, scores)
            slopes = (np.arange(len(parts)) == k) - softmax(others, axis=1)
            joint = sum(slopes[:, [j]] * shared for j, shared in loadings.items())
            log_odds[:, k] = scores[:, k] - logsumexp(others, axis=1)
            reach[:, k] = np.sqrt(np.sum(slopes**2 * variances, axis=1) + np.square(joint).sum(axis=1))
        reach *= parts[0].quantile(level)
        return expit(log_odds - reach), expit(log_odds + reach)

    def _coupled_outputs(self) -> list[int]:
        return [k for k, row in enumerate(self.selected_) if row == self.coupled_[k]]

    @property
    def covariance_(self) -> np.ndarray:
        """The covariance of the constants, in the order of `params_`, also between those of different classes."""
        covariance, parts = super().covariance_, self._uncertainties()
        owners = np.repeat(range(len(parts)), [len(part.params) for part in parts])
        if len(places := np.flatnonzero(np.isin(owners, self._coupled_outputs()))):
            spread, block = np.vstack([parts[k].spread for k in self._coupled_outputs()]), np.ix_(places, places)
            covariance[block] = np.where(np.isinf(covariance[block]), np.inf, spread @ spread.T)
        return covariance

    def _meaning(self) -> str:
        labels = [repr(label) for label in self.classes_.tolist()]
        if self._is_binary:
            return f"The formula is the log-odds of {labels[1]} against {labels[0]}: p = 1/(1 + exp(-log_odds))."
        return f"The formulas score {', '.join(labels)}: a class's p is exp(its score) over the sum of all of those."

    def export_notes(self) -> list[str]:
        return [*super().export_notes(), self._meaning()]

    def summary(self) -> Summary:
        """The classes, each formula, its constants and their errors, what each term adds, rivals and the range."""
        sections = [section for section in super().summary().sections if section.title != "Noise"]
        shares = [[str(label), f"{share:.3g}"] for label, share in zip(self.classes_, self.class_prior_)]
        return Summary([Section("Classes", [self._meaning()], [[self.outcome_name_, "share"], *shares]), *sections])
