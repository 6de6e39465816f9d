"""The constants of a formula: making them parameters, putting values back, and dropping the redundant ones."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from ufosym.core.building import build, rebuilt
from ufosym.core.trees import as_float
from ufosym.fitting.covariance import WELL_CONDITIONED, redundant_columns
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES, Likelihood
from ufosym.fitting.local import Fitting
from ufosym.fitting.snapping import is_long
from ufosym.numerics.rescaling import rescaled


def free_floats(expr: sp.Expr, prefix: str = "_constant") -> tuple[sp.Expr, dict[sp.Symbol, float]]:
    """The formula with a parameter for each occurrence of a Float, and their values."""
    values: dict[sp.Symbol, float] = {}

    def visit(node: sp.Basic) -> sp.Basic:
        if node.is_Float:
            symbol = sp.Symbol(f"{prefix} {len(values)}")
            values[symbol] = float(node)
            return symbol
        if isinstance(node, sp.Piecewise) or not node.has(sp.Float):
            return node
        return build(node.func, *map(visit, node.args))

    return visit(expr), values


def _free_constants(expr: sp.Expr, prefix: str) -> tuple[sp.Expr, dict[sp.Symbol, float], list[sp.Symbol]]:
    """The formula over parameters, their values, and those of them that stand for exact numbers."""
    values: dict[sp.Symbol, float] = {}
    exact: list[sp.Symbol] = []

    def parameter(number: sp.Expr) -> sp.Symbol:
        twins = (symbol for symbol, value in values.items() if number.is_Float and value == float(number))
        symbol = (is_long(float(number)) and next(twins, None)) or sp.Symbol(f"{prefix}{len(values)}")
        values[symbol] = float(number)
        exact.extend([] if number.has(sp.Float) else [symbol])
        return symbol

    def visit(node: sp.Basic, outer: bool = False) -> sp.Basic:
        if node.is_number:
            return parameter(node) if outer or node.has(sp.Float) else node
        if node.is_Add:
            return build(sp.Add, *(visit(term, outer or term.is_number) for term in node.args))
        if node.is_Mul or outer:
            factors = sp.Mul.make_args(node)
            weight = sp.Mul(*(factor for factor in factors if factor.is_number))
            weight = parameter(weight) if outer or weight not in (1, -1) else weight
            return build(sp.Mul, weight, *(visit(factor) for factor in factors if not factor.is_number))
        if isinstance(node, sp.Heaviside):  # The place of a jump has no slope.
            return node
        if isinstance(node, sp.Piecewise):
            return sp.Piecewise(*((visit(value), condition) for value, condition in node.args), evaluate=False)
        if isinstance(node, sp.Max | sp.Min | sp.Abs):  # They are slow to build.
            return node.func(*map(visit, node.args), evaluate=False)
        return build(node.func, *map(visit, node.args)) if node.args else node

    return visit(expr, outer=True), values, exact


def named_constants(
    expr: sp.Expr, data: Dataset, prefix: str, likelihood: Likelihood = LOSSES["squared"]
) -> tuple[sp.Expr, dict[sp.Symbol, float]]:
    """A formula that a search found, over numbered constants, and their values.

    Weights and offsets count even where they were rounded to exact numbers, unless another constant does their work.
    """
    form, values, exact = _free_constants(rescaled(expr), prefix)
    fitting, places = Fitting(form, list(values), data, likelihood), {symbol: k for k, symbol in enumerate(values)}
    found = fitting.parameters
    curvature = fitting.curvature(np.array([values[symbol] for symbol in found]))
    if curvature.conditioning > WELL_CONDITIONED:
        return form, values
    order = sorted(range(len(found)), key=lambda k: (found[k] in exact, places[found[k]]))
    needless = (found[k] for k in redundant_columns(curvature.gram, order))
    held = {symbol: _exactly(values[symbol]) for symbol in needless if symbol in exact}
    renamed = {symbol: sp.Symbol(f"{prefix}{k}") for k, symbol in enumerate(key for key in values if key not in held)}
    return rebuilt(form, held | renamed), {new: values[old] for old, new in renamed.items()}


def _exactly(value: float) -> sp.Expr:
    return sp.Integer(int(value)) if value.is_integer() else sp.Float(value, 17)


def with_values(expr: sp.Expr, values: Mapping[sp.Symbol, float]) -> sp.Expr:
    """The formula with a Float for each parameter."""
    present = expr.free_symbols if values else ()
    return rebuilt(expr, {symbol: as_float(value) for symbol, value in values.items() if symbol in present})


def without_redundancy(fitting: Fitting, start: Mapping[sp.Symbol, float]) -> tuple[Fitting, dict[sp.Symbol, float]]:
    """Finish a fit, then set each constant that the others can make up for to 0 or 1, as in a*(b + c*x)."""
    values = fitting.finish(np.array([start[symbol] for symbol in fitting.parameters]))
    data, likelihood = fitting.data, fitting.likelihood
    found = dict(zip(fitting.parameters, values.tolist()))
    allowed = fitting.error(values) * (1 + 1e-7) + likelihood.error(data, data.y * (1 + 1e-12))
    for k in redundant_columns(fitting.curvature(values).gram, list(range(len(values)))):
        for number in (0, 1 if values[k] > 0 else -1):
            form = fitting.expr.xreplace({fitting.parameters[k]: sp.Integer(number)})
            if not form.has(sp.zoo, sp.nan):
                simpler = Fitting(form, list(filter(form.has, found)), data, likelihood)
                refitted = simpler.finish(np.array([found[symbol] for symbol in simpler.parameters]))
                if simpler.error(refitted) <= allowed:
                    return without_redundancy(simpler, dict(zip(simpler.parameters, refitted.tolist())))
    return fitting, found
