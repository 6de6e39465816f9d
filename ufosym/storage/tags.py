"""The classes that a model file may hold. A file names each by a tag, which stays when the class moves or is renamed.

Reading makes an empty instance and fills in its data, so list only classes that hold nothing but data. A lowered
program is not one of them: the kernels trust its register numbers.
"""

from pkgutil import resolve_name
from typing import Any

import numpy as np

from ufosym.core.errors import UnsupportedError


def _own_names(module: str, names: str) -> dict[str, str]:
    return {name: f"{module}:{name}" for name in names.split()}


# Each tag, and where its class is today. A public class goes by its public name, which does not change.
TAGS = {
    **_own_names("ufosym", "UFORegressor UFOClassifier FormulaRegressor Constraints Pool Routine"),
    **_own_names("ufosym.methods", "ClassicUFORegressor RecurrentUFORegressor UniversalTransformer RBFRegressor"),
    **_own_names("ufosym.methods", "EPRRegressor KaizenRegressor MARSRegressor FFXRegressor"),
    **_own_names("ufosym.methods", "RandomSearch GeneticAlgorithm EvolutionStrategy DifferentialEvolution"),
    **_own_names("ufosym.networks", "FunctionalNetwork FunctionalNetworkRegressor FunctionalNetworkClassifier"),
    **_own_names("ufosym.networks", "IterateRegressor Solution Branch Separation"),
    **_own_names("ufosym.fuzzy", "Mamdani Sugeno TakagiSugenoRegressor Standard Product Yager"),
    **_own_names("ufosym.fuzzy", "CommonLyapunov Equilibrium"),
    **_own_names("ufosym.fitting.likelihoods.worst_case", "Uniform WorstCase"),
    **_own_names("ufosym.shorten.results", "Accuracy Approximation"),
    "ODERegressor": "ufosym:ODERegressor",
    "Tolerance": "ufosym.shorten.tolerance:Tolerance",
    "Derivation": "ufosym.algebra:Derivation",
    "DerivationStep": "ufosym.algebra.derivation:Step",
    "DynamicalSystem": "ufosym.dynamics.stability.systems:System",
    "EquivalenceVerdict": "ufosym.algebra:Verdict",
    "HiddenLayer": "ufosym.methods.hybrids:HiddenLayer",
    "LyapunovVerdict": "ufosym.fuzzy:Verdict",
    "Memory": "ufosym.estimators.checkpoints:Memory",
    "Recurrence": "ufosym.numerics.recurrence:Recurrence",
    "Reduction": "ufosym.networks.reduction:Reduction",
    "RegressionStage": "ufosym.methods.hybrids:RegressionStage",
    "Uncertainty": "ufosym.estimators.uncertainty:Uncertainty",
    **_own_names("ufosym.fitting.likelihoods", "Noise UnknownNoise Poisson NegativeBinomial Binomial FormulaLoss"),
    **_own_names("ufosym.fitting.likelihoods.spreads", "Level Proportional Relative Logarithmic Rounded FromMedian"),
    **_own_names("ufosym.fitting.likelihoods.tails", "Normal StudentT Contaminated Huber Laplace"),
    **_own_names("ufosym.fitting.likelihoods.dependence", "Independent Shared Serial"),
    **_own_names("ufosym.estimators.group_uncertainty", "GroupUncertainty LevelTable"),
    "Digits": "ufosym.fitting.digits:Digits",
    **_own_names("sklearn.compose", "TransformedTargetRegressor"),
    **_own_names("sklearn.kernel_ridge", "KernelRidge"),
    **_own_names("sklearn.linear_model", "LinearRegression LogisticRegression Ridge RidgeCV"),
    **_own_names("sklearn.linear_model", "Lasso LassoCV ElasticNet ElasticNetCV"),
    **_own_names("sklearn.neural_network", "MLPRegressor"),
    **_own_names("sklearn.neural_network._stochastic_optimizers", "AdamOptimizer SGDOptimizer"),
    **_own_names("sklearn.pipeline", "Pipeline"),
    **_own_names("sklearn.preprocessing", "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler PolynomialFeatures"),
    **_own_names("sklearn.svm", "SVR LinearSVR"),
}


def tag_of(kind: type) -> str:
    for tag, home in TAGS.items():
        if (
            home.endswith(f":{kind.__name__}") and resolve_name(home) is kind
        ):  # The name first, as that imports nothing.
            return tag
    raise UnsupportedError(f"A model file cannot hold a {kind.__module__}.{kind.__qualname__}.")


def class_of(tag: str) -> type:
    if tag not in TAGS:
        raise UnsupportedError(f"A model file cannot hold a {tag}. If a newer ufosym wrote the file, upgrade.")
    return resolve_name(TAGS[tag])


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
