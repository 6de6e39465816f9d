"""Scalers, polynomial features, projections and selectors."""

from typing import Any

import numpy as np
import sympy as sp
from sklearn import decomposition, feature_selection, preprocessing
from sympy.codegen.cfunctions import expm1, log1p

from ufosym.convert.conversion import Conversion, Values, register
from ufosym.convert.linear import layer
from ufosym.core.errors import UnsupportedError
from ufosym.core.steps import affine, call, clamped, greatest, scaled
from ufosym.core.trees import as_float

SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.RobustScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
)
_UFUNCS = {
    np.exp: lambda value: call(sp.exp, value),
    np.expm1: lambda value: call(expm1, value),
    np.log: lambda value: call(sp.log, value),
    np.log1p: lambda value: call(log1p, value),
    np.log10: lambda value: call(sp.log, value) / sp.log(10),
    np.square: lambda value: sp.Pow(value, 2, evaluate=False),
    np.sqrt: lambda value: sp.Pow(value, sp.S.Half, evaluate=False),
}


def scaling(model: Any) -> list[tuple[float, float, float]]:
    """For each column of one of SCALERS, the numbers in factor*(x - centre) + offset."""
    centre, factor, offset = 0.0, 1.0, 0.0
    if isinstance(model, preprocessing.MinMaxScaler):
        centre, factor, offset = model.data_min_, model.scale_, model.feature_range[0]
    elif model.scale_ is not None:
        factor = 1 / model.scale_.astype(np.float64)
    if getattr(model, "with_mean", False):
        centre = model.mean_
    elif getattr(model, "with_centering", False):
        centre = model.center_
    return list(zip(*(np.broadcast_to(part, model.n_features_in_).tolist() for part in (factor, centre, offset))))


@register(*SCALERS)
def _scaler(model: Any, inputs: Values, conversion: Conversion) -> Values:
    values = [
        affine([factor], [affine([1], [value], -centre)], offset)
        for value, (factor, centre, offset) in zip(inputs, scaling(model))
    ]
    if getattr(model, "clip", False):
        return [clamped(value, *map(as_float, getattr(model, "feature_range", (-1, 1)))) for value in values]
    return values


@register(preprocessing.Normalizer)
def _normalizer(model: Any, inputs: Values, conversion: Conversion) -> Values:
    values = conversion.share(inputs)
    sizes = [call(sp.Abs, value) for value in values]
    norms = {"l1": sp.Add(*sizes), "l2": sp.sqrt(sp.Add(*(value**2 for value in values))), "max": greatest(*sizes)}
    norm = conversion.assign(norms[model.norm], "norm")
    # scikit-learn leaves a row alone if its norm is nearly zero.
    divisor = conversion.assign(sp.Piecewise((1, norm < 10 * np.finfo(float).eps), (norm, True)), "norm")
    return [value / divisor for value in values]


def _power_from(logarithm: sp.Expr, power: float) -> sp.Expr:
    """(base**power - 1)/power from log(base), which keeps its digits near a base of 1 and near a power of 0."""
    return logarithm if abs(power) < 1e-16 else scaled(1 / power, call(expm1, scaled(power, logarithm)))


def _box_cox(value: sp.Expr, power: float) -> sp.Expr:
    return _power_from(call(sp.log, value), power)


def _yeo_johnson(value: sp.Expr, power: float) -> sp.Expr:
    right, left = _power_from(call(log1p, value), power), _power_from(call(log1p, scaled(-1, value)), 2 - power)
    return sp.Piecewise((right, value >= 0), (scaled(-1, left), True), evaluate=False)


@register(preprocessing.PowerTransformer)
def _power_transformer(model: Any, inputs: Values, conversion: Conversion) -> Values:
    transform = _box_cox if model.method == "box-cox" else _yeo_johnson
    values = [transform(value, power) for value, power in zip(conversion.share(inputs), model.lambdas_)]
    return conversion.values(model._scaler, values) if model.standardize else values  # It has no public scaler.


@register(preprocessing.PolynomialFeatures)
def _polynomial(model: Any, inputs: Values, conversion: Conversion) -> Values:
    values = conversion.share(inputs)
    return [sp.Mul(*(values[k] ** int(row[k]) for k in np.flatnonzero(row))) for row in model.powers_]


@register(decomposition.PCA, decomposition.IncrementalPCA)
def _principal_components(model: Any, inputs: Values, conversion: Conversion) -> Values:
    centred = [affine([1], [value], -mean) for value, mean in zip(inputs, model.mean_)]
    spread = np.maximum(np.sqrt(model.explained_variance_), np.finfo(float).eps)[:, None] if model.whiten else 1.0
    return layer(model.components_ / spread, 0.0, centred, conversion)


@register(decomposition.TruncatedSVD)
def _truncated_svd(model: Any, inputs: Values, conversion: Conversion) -> Values:
    return layer(model.components_, 0.0, inputs, conversion)


@register(feature_selection.SelectorMixin)
def selected(model: Any, inputs: Values, conversion: Conversion) -> Values:
    return [inputs[k] for k in model.get_support(indices=True)]


def applied(function: Any, values: Values) -> Values:
    """One of NumPy's functions, or None for the identity, on each value."""
    if function is not None and function not in _UFUNCS:
        known = ", ".join(ufunc.__name__ for ufunc in _UFUNCS)
        raise UnsupportedError(
            f"A FunctionTransformer holds a Python function, which has no formula. NumPy's {known} do."
        )
    return values if function is None else [*map(_UFUNCS[function], values)]


@register(preprocessing.FunctionTransformer)
def _function(model: Any, inputs: Values, conversion: Conversion) -> Values:
    """A fitted ColumnTransformer holds one in place of "passthrough"."""
    return applied(model.func, inputs)
