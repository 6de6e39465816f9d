"""Models made of other models, and ufosym's own."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import RANSACRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from ufosym.convert.conversion import Conversion, Values, register
from ufosym.convert.scores import Scores
from ufosym.convert.transformers import SCALERS, applied, scaling, selected
from ufosym.core.errors import UnsupportedError
from ufosym.core.routine import Routine
from ufosym.core.steps import affine, scaled
from ufosym.estimators.base import SymbolicEstimator
from ufosym.fuzzy.inference import RuleSystem
from ufosym.networks.learning.classifier import FunctionalNetworkClassifier


def _stages(pipeline: Any) -> list[Any]:
    return [stage for _, stage in pipeline.steps if stage is not None and stage != "passthrough"]


def _transformed(model: Any, inputs: Values, conversion: Conversion) -> Values:
    """What `transform` gives. The converter of a model that can also predict gives its prediction instead."""
    if type(model) is Pipeline:
        return reduce(lambda values, stage: _transformed(stage, values, conversion), _stages(model), inputs)
    if type(model) in (RFE, RFECV):
        return selected(model, inputs, conversion)
    if not hasattr(model, "transform") or hasattr(model, "predict"):
        raise UnsupportedError(f"{type(model).__name__} cannot be converted as a middle step of a Pipeline.")
    return conversion.values(model, inputs)


@register(Pipeline)
def _pipeline(model: Any, inputs: Values, conversion: Conversion) -> Values | Scores:
    stages = _stages(model)
    for stage in stages[:-1]:
        inputs = _transformed(stage, inputs, conversion)
    return conversion.convert(stages[-1], inputs) if stages else inputs


@register(RFE)
def _recursive_elimination(model: Any, inputs: Values, conversion: Conversion) -> Values | Scores:
    return conversion.convert(model.estimator_, selected(model, inputs, conversion))


def _branch(model: Any, name: str, part: Any, inputs: Values, conversion: Conversion) -> Values:
    if part == "drop" or not inputs:
        return []
    values = inputs if part == "passthrough" else _transformed(part, inputs, conversion)
    return [scaled((model.transformer_weights or {}).get(name, 1), value) for value in values]


@register(FeatureUnion)
def _union(model: Any, inputs: Values, conversion: Conversion) -> Values:
    shared = conversion.share(inputs)
    return [value for name, part in model.transformer_list for value in _branch(model, name, part, shared, conversion)]


def _positions(model: Any, columns: Any) -> np.ndarray:
    names = pd.Index(getattr(model, "feature_names_in_", []))
    if isinstance(columns, slice):
        by_name = isinstance(columns.start, str) or isinstance(columns.stop, str)
        return np.arange(model.n_features_in_)[names.slice_indexer(columns.start, columns.stop) if by_name else columns]
    keys = np.atleast_1d(list(columns) if np.ndim(columns) else columns)
    if keys.dtype.kind in "biu":
        return np.arange(model.n_features_in_)[keys]
    return names.get_indexer(keys)


@register(ColumnTransformer)
def _columns(model: Any, inputs: Values, conversion: Conversion) -> Values:
    shared, values = conversion.share(inputs), []
    for name, part, columns in model.transformers_:
        values += _branch(model, name, part, [shared[k] for k in _positions(model, columns)], conversion)
    return values


@register(TransformedTargetRegressor)
def _transformed_target(model: Any, inputs: Values, conversion: Conversion) -> Values:
    values = conversion.values(model.regressor_, inputs)
    if type(model.transformer_) in SCALERS:
        return [
            affine([1 / factor], [affine([1], [value], -offset)], centre)
            for value, (factor, centre, offset) in zip(values, scaling(model.transformer_))
        ]
    if type(model.transformer_) is FunctionTransformer:
        return applied(model.transformer_.inverse_func, values)
    name = type(model.transformer_).__name__
    raise UnsupportedError(f"to_sympy cannot undo {name} on the target. It can undo scalers, log, log1p and sqrt.")


@register(GridSearchCV, RandomizedSearchCV)
def _search(model: Any, inputs: Values, conversion: Conversion) -> Values | Scores:
    if not model.refit:
        raise UnsupportedError(f"With refit=False a {type(model).__name__} keeps no model.")
    return conversion.convert(model.best_estimator_, inputs)


@register(RANSACRegressor)
def _ransac(model: Any, inputs: Values, conversion: Conversion) -> Values:
    return conversion.values(model.estimator_, inputs)


@register(MultiOutputRegressor)
def _one_for_each_output(model: Any, inputs: Values, conversion: Conversion) -> Values:
    shared = conversion.share(inputs)
    return [value for part in model.estimators_ for value in conversion.values(part, shared)]


@register(SymbolicEstimator, RuleSystem)
def _own(model: Any, inputs: Values, conversion: Conversion) -> Values:
    formula = getattr(model, "full_expr_", model.expr_)
    if not isinstance(formula, Routine):
        formula = Routine(model.symbols_, (), (formula,) if isinstance(formula, sp.Basic) else tuple(formula))
    return conversion.include(formula, inputs)


@register(FunctionalNetworkClassifier)
def _own_classifier(model: Any, inputs: Values, conversion: Conversion) -> Scores:
    scores = model.scores_[1:] if len(model.scores_) == 2 else model.scores_
    return Scores(conversion.include(Routine(model.symbols_, (), scores), inputs), model.classes_, "softmax")
