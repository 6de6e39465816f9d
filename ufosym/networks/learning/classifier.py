"""`FunctionalNetworkClassifier`: a score for each class that is a sum of learned functions, then a softmax."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from ufosym.core.errors import DataError
from ufosym.core.routine import Routine
from ufosym.core.steps import Steps, greatest
from ufosym.core.trees import size
from ufosym.estimators.validation import POSITIVE, check_weights, rows_that_count, whole
from ufosym.networks.learning.base import Learner
from ufosym.networks.learning.families import check_family_keys, combination, table
from ufosym.networks.learning.logistic import Labelled, Logistic
from ufosym.networks.learning.selection import Selector, term_cost


@dataclass(eq=False, repr=False, kw_only=True)
class FunctionalNetworkClassifier(ClassifierMixin, Learner):
    """Class probabilities from scores that are sums of learned functions of the inputs.

    Parameters
    ----------
    family, degree, selection, max_terms
        As for `FunctionalNetworkRegressor`. A term serves every class.
    criterion : "mdl", "mse" or "rmse", default="mdl"
        "mdl" charges a term for its size and for the digits that its weights need. The others charge ln(rows)/2 and
        ln(rows) a weight, and keep fewer terms.
    interactions : int, default=1
        The most variables in one term.
    ridge : float, default=1.0
        The penalty on squared weights of standardised terms. It keeps them finite where classes do not overlap.

    Attributes
    ----------
    expr_ : the probability of each of `classes_`, as a tuple of expressions for two and a Routine for more
    scores_ : each class's log-odds against the first
    neurons_, terms_, description_length_ : as for `FunctionalNetworkRegressor`

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> FunctionalNetworkClassifier().fit(X, X[:, 0] ** 2 + X[:, 1] > 1).terms_
    [x0**2, x1]
    """

    degree: int = 2
    max_terms: int | None = None
    interactions: int = 1
    ridge: float = 1.0

    _rules = Learner._rules | {"max_terms": whole(1).or_none(), "interactions": whole(1), "ridge": POSITIVE}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y = self._read_inputs(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(X, y)
        if pd.isna(y).any():
            raise DataError(f"y has a missing value (NaN) in row {np.argmax(pd.isna(y))}.")
        check_classification_targets(y)
        given = check_weights(sample_weight, len(y))
        kept = rows_that_count(given)
        X, y, weight = X[kept], y[kept], np.ones(len(y)) if given is None else given[kept] / given[kept].mean()
        check_family_keys(self.family, [symbol.name for symbol in self.symbols_])
        self.classes_, labels = np.unique(y, return_inverse=True)
        if (classes := len(self.classes_)) < 2:
            raise DataError("y holds only one class, so there is nothing to tell apart.")
        fits = [(*self._select(family, X, labels, weight), family) for family in self._families()]
        self.description_length_, self.terms_, weights, self.family_ = min(fits, key=lambda fit: fit[0])
        self.scores_ = tuple(
            combination(weights[:, k] - weights[:, 0], [sp.S.One, *self.terms_]) for k in range(classes)
        )
        self.expr_ = self._probabilities()
        self.target_names_ = [f"P({label})" for label in self.classes_]
        self._clear_neurons()
        for label, score in zip(self.classes_[1:], self.scores_[1:]):
            self._keep_additive(score, self.symbols_, X, "f" if classes == 2 else f"f_{label}")
        return self

    def _select(
        self, family: Any, X: np.ndarray, labels: np.ndarray, weight: np.ndarray
    ) -> tuple[float, list[sp.Expr], np.ndarray]:
        """The description length, the chosen terms, and the weights of the constant and of those for each class."""
        terms = self._terms(family, X, self.interactions)
        columns, classes = table(terms, self.symbols_, X), len(self.classes_)
        centres = weight @ columns / len(X)
        columns = np.asfortranarray(columns - centres)
        spreads = np.sqrt(weight @ columns**2 / len(X))
        spreads[spreads <= 1e-14 * np.abs(centres)] = np.inf
        centres[0], spreads[0], columns[:, 0] = 0.0, 1.0, 1.0
        names = np.log([size(term) for term in terms]) if self.criterion == "mdl" else None
        cost = 0.0 if names is not None else term_cost(self.criterion, len(X), len(terms)) * (classes - 1)
        selector = Selector(self.selection, cost, self.max_terms or len(terms))
        empty = Logistic(Labelled(columns / spreads, labels, weight, self.ridge, names), [], np.zeros((1, classes)))
        model = selector.select(empty, len(terms) - 1, few=6, many=24)
        order = np.argsort([0, *model.terms])
        chosen = np.array([0, *model.terms])[order]
        weights = model.weights[order] / spreads[chosen, None]
        weights[0] -= centres[chosen] @ weights
        return selector.length(model), [terms[k] for k in chosen[1:]], weights

    def _probabilities(self) -> tuple[sp.Expr, ...] | Routine:
        if len(self.scores_) == 2:
            # Unevaluated, as sympy would take the constant out of the exponential, where it can overflow.
            return tuple(1 / (1 + sp.exp(sign * self.scores_[1], evaluate=False)) for sign in (1, -1))
        steps = Steps(self.symbols_)
        scores = [steps.assign(score, "score") for score in self.scores_]
        top = steps.assign(greatest(*scores), "top")
        odds = [steps.assign(sp.exp(score - top, evaluate=False), "odds") for score in scores]
        total = steps.assign(sp.Add(*odds), "total")
        return steps.routine(each / total for each in odds)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The values of `expr_`: a column for each of `classes_`."""
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
