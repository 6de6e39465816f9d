"""The constants of a formula: making them parameters, putting values back, and dropping the redundant ones."""

from collections.abc import Mapping

import numpy as np
import sympy as sp

from ufosym.core.trees import as_float
from ufosym.fitting.covariance import redundant_columns
from ufosym.fitting.local import Fitting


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
        return node.func(*map(visit, node.args))

    return visit(expr), values


def with_values(expr: sp.Expr, values: Mapping[sp.Symbol, float]) -> sp.Expr:
    """The formula with a Float for each parameter."""
    present = expr.free_symbols if values else ()
    return expr.xreplace({symbol: as_float(value) for symbol, value in values.items() if symbol in present})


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
