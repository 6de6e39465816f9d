"""Linear regressors, generalised linear models and linear classifiers."""

from typing import Any

import numpy as np
import sympy as sp
from scipy import sparse
from sklearn import linear_model, svm

from ufosym.convert.conversion import Conversion, Values, register
from ufosym.convert.scores import Scores
from ufosym.core.steps import affine, call

_REGRESSORS = """
    ARDRegression BayesianRidge ElasticNet ElasticNetCV HuberRegressor Lars LarsCV Lasso LassoCV LassoLars LassoLarsCV
    LassoLarsIC LinearRegression MultiTaskElasticNet MultiTaskElasticNetCV MultiTaskLasso MultiTaskLassoCV
    OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV QuantileRegressor Ridge RidgeCV SGDRegressor TheilSenRegressor
"""


def dense(array: Any) -> np.ndarray:
    return np.asarray(array.toarray() if sparse.issparse(array) else array, dtype=np.float64)


def layer(weights: Any, biases: Any, inputs: Values, conversion: Conversion) -> Values:
    """weights @ inputs + biases, for weights of shape (outputs, inputs)."""
    rows = np.atleast_2d(dense(weights))
    values = conversion.share(inputs) if len(rows) > 1 else inputs
    return [affine(row, values, bias) for row, bias in zip(rows, np.broadcast_to(np.ravel(biases), len(rows)))]


@register(svm.LinearSVR, *(getattr(linear_model, name) for name in _REGRESSORS.split()))
def _regressor(model: Any, inputs: Values, conversion: Conversion) -> Values:
    return layer(model.coef_, model.intercept_, inputs, conversion)


@register(linear_model.PoissonRegressor, linear_model.GammaRegressor, linear_model.TweedieRegressor)
def _generalised(model: Any, inputs: Values, conversion: Conversion) -> sp.Expr:
    (score,) = _regressor(model, inputs, conversion)
    link = getattr(model, "link", "log")
    return score if link == "identity" or (link == "auto" and model.power <= 0) else call(sp.exp, score)


@register(linear_model.LogisticRegression, linear_model.LogisticRegressionCV)
def _logistic_regression(model: Any, inputs: Values, conversion: Conversion) -> Scores:
    scores, scheme = _regressor(model, inputs, conversion), getattr(model, "multi_class", None)  # Gone since 1.8.
    if scheme == "multinomial" and len(scores) == 1:
        return Scores(scores, model.classes_, "symmetric softmax")
    separately = model.solver == "liblinear" or scheme == "ovr"
    return Scores(scores, model.classes_, "one-vs-rest" if separately else "softmax")


@register(linear_model.Perceptron, linear_model.SGDClassifier, svm.LinearSVC)
def _classifier(model: Any, inputs: Values, conversion: Conversion) -> Scores:
    link = "one-vs-rest" if model.loss == "log_loss" else None
    return Scores(_regressor(model, inputs, conversion), model.classes_, link)


@register(linear_model.RidgeClassifier, linear_model.RidgeClassifierCV)
def _ridge_classifier(model: Any, inputs: Values, conversion: Conversion) -> Scores:
    multilabel = model._label_binarizer.y_type_.startswith("multilabel")  # No public attribute tells.
    return Scores(_regressor(model, inputs, conversion), model.classes_, multilabel=multilabel)
