"""Snapping: round a formula's constants while its description gets shorter, and refit the rest."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from ufosym.core.building import build, rebuilt
from ufosym.core.trees import as_float
from ufosym.fitting.covariance import unscaled_covariance
from ufosym.fitting.simple_numbers import simplest_near
from ufosym.numerics.evaluation import Fitter, run_with_jacobian
from ufosym.numerics.lowering import lower

_ROUNDING = 1e-15  # Relative to the target, the least noise that doubles can show.
_SHORT_NUMBER = 12  # Characters. Two longer numbers are equal only if they are one constant.


def is_long(value: float) -> bool:
    return len(repr(value)) > _SHORT_NUMBER


def fitted_floats(expr: sp.Expr) -> tuple[sp.Expr, dict[sp.Symbol, float]]:
    """A fitted formula with a parameter for each of its constants, and their values.

    A constant that stands twice, as n does in x**n/(x**n + k), stays one. A jump's place has no slope, and is left.
    """
    values: dict[sp.Symbol, float] = {}
    known: dict[float, sp.Symbol] = {}

    def visit(node: sp.Basic) -> sp.Basic:
        if node.is_Float:
            value = float(node)
            symbol = known.get(value) or sp.Symbol(f"_constant {len(values)}")
            values[symbol] = value
            known.update({value: symbol} if is_long(value) else {})
            return symbol
        if isinstance(node, sp.Piecewise | sp.Heaviside) or not node.has(sp.Float):
            return node
        return build(node.func, *map(visit, node.args))

    return visit(expr), values


class Fitted:
    """A formula over parameters, fitted to a `fitting_table`. Refitting it builds nothing in sympy."""

    def __init__(
        self, shape: sp.Expr, values: dict[sp.Symbol, float], symbols: Sequence[sp.Symbol], table: np.ndarray
    ) -> None:
        values = {parameter: value for parameter, value in values.items() if shape.has(parameter)}
        self.shape, self.program = shape, lower(shape, symbols, values, list(values))
        self.refit(table)

    def refit(self, table: np.ndarray) -> None:
        fit = Fitter(self.program).fit(table, steps=30)
        self.values = dict(zip(self.program.parameters, fit.values.tolist()))
        floor = _ROUNDING**2 * float(np.sum((table[-2] * table[-1]) ** 2))
        self.squared_error = max(fit.squared_error, floor)

    @property
    def expr(self) -> sp.Expr:
        numbers = {name: as_float(value) if value else sp.S.Zero for name, value in self.values.items()}
        return rebuilt(self.shape, numbers)


def roundings(
    values: np.ndarray, triangle: np.ndarray, noise: float = 1.0, price: float = 0.0, offset: int | None = None
) -> list[tuple[int, sp.Expr, float, np.ndarray]]:
    """A chain of (a constant's place, simple number, nats saved so far, all values after it), to first order.

    `triangle` is the R of the weighted Jacobian, and `noise` the variance. Each rounding costs a `price` in nats.
    `offset` is the place of the constant term.
    """
    free = list(range(len(values)))
    chain, saved = [], 0.0
    while free:
        covariance = unscaled_covariance(triangle[:, free]) * noise
        offers = [simplest_near(values[k], float(covariance[at, at]) ** 0.5, k == offset) for at, k in enumerate(free)]
        ranked = [
            ((offer[1] == 0, offer[0]), at, offer) for at, offer in enumerate(offers) if offer and offer[0] > price
        ]
        if not ranked:
            break
        _, at, (saving, number) = max(ranked)
        values = values.copy()
        values[free] += covariance[at] / covariance[at, at] * (float(number) - values[free[at]])
        saved += saving - price
        chain.append((free.pop(at), number, saved, values))
    return chain


def _with_numbers(shape: sp.Expr, numbers: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
    """None if they leave it without a real value, as a zero under a division does."""
    try:
        shape = rebuilt(shape, numbers)
    except ValueError:  # Max and Min refuse such an argument.
        return None
    return None if shape.has(sp.zoo, sp.nan, sp.I) else shape


def polish(expr: sp.Expr, symbols: Sequence[sp.Symbol], table: np.ndarray, snap: bool = True) -> tuple[sp.Expr, float]:
    """The formula with its Floats refitted on a `fitting_table` and rounded, and its sum of squared errors."""
    fitted = Fitted(*fitted_floats(expr), symbols, table)
    if not (snap and fitted.values and np.isfinite(fitted.squared_error) and fitted.squared_error > 0):
        return fitted.expr, fitted.squared_error
    noise = fitted.squared_error / max(table.shape[1] - len(fitted.values), 1)
    exact = fitted.squared_error < (100 * _ROUNDING) ** 2 * np.sum((table[-2] * table[-1]) ** 2)
    # Rounding errors are not independent from row to row, so they do not average out as noise does.
    noise *= table.shape[1] if exact else 1
    jacobian = run_with_jacobian(fitted.program, table[:-2].T)[1] * table[-1][:, None]
    triangle, terms = np.asarray(np.linalg.qr(jacobian, mode="r")), sp.Add.make_args(fitted.shape)
    offset = next((k for k, parameter in enumerate(fitted.values) if parameter in terms), None)
    chain = roundings(np.array(list(fitted.values.values())), triangle, noise, offset=offset)
    while chain:  # The chain is only an estimate: keep as much of it as a refit bears out.
        shape = _with_numbers(fitted.shape, {fitted.program.parameters[k]: number for k, number, *_ in chain})
        *_, saved, values = chain.pop()
        if shape is not None:
            rounded = Fitted(shape, dict(zip(fitted.program.parameters, values.tolist())), symbols, table)
            if (rounded.squared_error - fitted.squared_error) / (2 * noise) < saved + 2 * len(chain) + 2:
                return rounded.expr, rounded.squared_error
    return fitted.expr, fitted.squared_error
