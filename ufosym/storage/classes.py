"""The classes that a model file may name. Reading one makes an empty instance and fills in its data."""

import dataclasses
import re
from enum import Enum
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from ufosym.core.errors import UnsupportedError

_PACKAGES = "algebra|convert|core|estimators|fitting|fuzzy|methods|mold|networks|numerics|priors|search"
_OURS = re.compile(rf"ufosym\.({_PACKAGES})\.[a-z_.]+")
# The kernels trust a program's register numbers, so none may come from a file.
_NEVER = {"ufosym.numerics.lowering.Program"}
_RULE_SYSTEMS = {"Mamdani", "Sugeno"}
_SCIKIT_LEARN = {
    name: f"sklearn.{module}"
    for module, names in {
        "compose": "TransformedTargetRegressor",
        "kernel_ridge": "KernelRidge",
        "linear_model": "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV LogisticRegression",
        "neural_network": "MLPRegressor",
        "neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
        "pipeline": "Pipeline",
        "preprocessing": "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler PolynomialFeatures",
        "svm": "SVR LinearSVR",
    }.items()
    for name in names.split()
}


def class_name(kind: type) -> str:
    """What a file calls a class. scikit-learn's go by their public homes, which outlast its private ones."""
    theirs = kind.__module__.startswith("sklearn.") and kind.__name__ in _SCIKIT_LEARN
    name = f"{_SCIKIT_LEARN[kind.__name__] if theirs else kind.__module__}.{kind.__qualname__}"
    find_class(name)
    return name


def find_class(name: str) -> type:
    module, _, short = name.rpartition(".")
    if _SCIKIT_LEARN.get(short) == module:
        return getattr(import_module(module), short)
    if _OURS.fullmatch(module) and name not in _NEVER and find_spec(module):
        kind = vars(import_module(module)).get(short)
        if isinstance(kind, type) and kind.__module__ == module and _holds_only_data(kind):
            return kind
    raise UnsupportedError(f"A model file cannot hold a {name}.")


def _holds_only_data(kind: type) -> bool:
    is_model = is_estimator(kind) or kind.__name__ in _RULE_SYSTEMS
    return is_model or dataclasses.is_dataclass(kind) or issubclass(kind, tuple | Enum)


def is_estimator(kind: type) -> bool:
    return hasattr(kind, "get_params")


def require_sound(model: Any) -> None:
    """An SVR hands its arrays to libsvm, which reads them without looking at their lengths."""
    if type(model).__name__ != "SVR" or not hasattr(model, "support_vectors_"):
        return
    count = len(model.support_)
    is_precomputed = model.kernel == "precomputed"
    shapes = {"support_": (count,), "_dual_coef_": (1, count), "_intercept_": (1,), "_n_support": (2,)}
    shapes |= {
        "_probA": (0,),
        "_probB": (0,),
        **({} if is_precomputed else {"support_vectors_": (count, model.n_features_in_)}),
    }
    for name, shape in shapes.items():
        if np.shape(getattr(model, name)) != shape:
            raise ValueError(f"an SVR's {name} does not have the shape {shape}")
    is_outside = is_precomputed and not ((model.support_ >= 0) & (model.support_ < model.shape_fit_[0])).all()
    if is_outside or model._sparse or model._impl != "epsilon_svr":
        raise ValueError("an SVR's parts do not belong together")
