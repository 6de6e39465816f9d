"""`IterateRegressor`: every iterate of a map, learned from pairs (x, f(x))."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import sympy as sp
from numpy.polynomial import Chebyshev
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import DataError, SettingError
from ufosym.core.routine import Routine
from ufosym.core.trees import as_float
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import whole
from ufosym.methods.base import Rows
from ufosym.networks.equations.reading import read_formula
from ufosym.networks.learning.base import Learner
from ufosym.networks.learning.conjugacy import Conjugacy, Pairs, slope_at_fixed_point, smooth_map
from ufosym.networks.learning.families import check_family_keys
from ufosym.networks.learning.monotone import solved
from ufosym.numerics.evaluation import evaluate, run
from ufosym.numerics.lowering import lower

_STEPS = sp.Dummy("n")
_program = lru_cache(maxsize=8)(lower)


@dataclass(eq=False, repr=False, kw_only=True)
class IterateRegressor(SymbolicRegressor, Learner):
    """Learn a monotone g with g(f(x)) = g(x) + 1, so that the n-th iterate of f is g⁻¹(g(x) + n) for any real n.

    Where f has a fixed point among the data, no such g exists, and Schröder's g(f(x)) = s*g(x) is learned instead.

    Parameters
    ----------
    family : str or list, default="auto"
        As for `FunctionalNetworkRegressor`.
    degree : int, default=10
        The highest power or frequency that is tried.
    selection, criterion
        As for `FunctionalNetworkRegressor`.
    column : int, optional
        The column that holds x, where the table has several.

    Attributes
    ----------
    expr_ : f itself, as a sympy expression, or a Routine where g has no closed inverse
    equation_ : the learned Abel or Schröder equation, between x and y = f(x)
    neurons_ : {"g": a sympy Lambda}

    Examples
    --------
    >>> x = np.linspace(0, 1, 20)[:, None]
    >>> model = IterateRegressor().fit(x, np.log(1 + np.exp(x[:, 0])))
    >>> model.predict([[0.0]], n=0.5), np.log(1.5)
    (array([0.40546511]), np.float64(0.4054651081081644))
    """

    family: Any = "auto"
    degree: int = 10
    column: int | None = None

    _rules = Learner._rules | {"column": whole(0).or_none()}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = Rows.read(self, X, y, sample_weight)
        if (self.column is None and len(self.symbols_) > 1) or (self.column or 0) >= len(self.symbols_):
            raise DataError(
                f"X has {len(self.symbols_)} columns. A map has one variable: pass it alone, or name its `column`."
            )
        symbol, x, y = self.symbols_[self.column or 0], rows.X[:, self.column or 0], rows.y
        check_family_keys(self.family, [symbol.name])
        if np.ptp(x) == 0:
            raise DataError(f"A map cannot be learned from {len(x)} sample(s) at a single point.")
        curve = smooth_map(x, y, rows.weight, self.degree + 4)
        found = [each for each in self._conjugacies(symbol, x, y, rows.weight, curve) if each.length < np.inf]
        if not found:
            raise DataError("No monotone g in the family fits these pairs. Try another family, or 'auto'.")
        best = min(found, key=lambda conjugacy: conjugacy.length)
        values = np.append(x[y != x], y[y != x]) if best.shift else np.append(x, y)
        self.family_, self.description_length_ = best.family, best.length
        self.multiplier_, self.shift_ = best.multiplier, best.shift
        self._clear_neurons()
        self._keep_neuron("g", [symbol], g := best.g, values)
        image = sp.Symbol("y" if symbol.name != "y" else "y1")
        self.equation_ = sp.Eq(g.xreplace({symbol: image}), self._after(sp.S.One), evaluate=False)
        step = self.iterate(1)
        _require_conjugacy(x, rows, curve, step)
        self.expr_ = step
        return self

    def _conjugacies(
        self, symbol: sp.Symbol, x: np.ndarray, y: np.ndarray, weight: np.ndarray, curve: Chebyshev
    ) -> Iterator[Conjugacy]:
        moving = y != x  # A fixed point at the end of the range is where Abel's g is infinite.
        drifts, slope = moving.sum() > 1 and ((y >= x).all() or (y <= x).all()), slope_at_fixed_point(curve)
        for family in self._families():
            pairs = Pairs(family, symbol, self.degree, x, y, weight)
            if drifts:
                inner = (
                    pairs if moving.all() else Pairs(family, symbol, self.degree, x[moving], y[moving], weight[moving])
                )
                yield from inner.abel(np.sign(np.sum(y - x)), self._selector)
            yield from pairs.schroder(slope, self._selector)

    def _after(self, n: sp.Expr) -> sp.Expr:
        """g of the n-th iterate."""
        g = self.neurons_["g"].expr
        return g + int(self.shift_) * n if self.shift_ else as_float(self.multiplier_) ** n * g

    def iterate(self, n: float | str | sp.Expr = "n") -> sp.Expr | Routine:
        """The n-th iterate as a formula. A symbol in n is one more input, after the columns."""
        check_is_fitted(self, "neurons_")
        count, g = read_formula(n), self.neurons_["g"]
        if count.free_symbols & set(self.symbols_):
            raise SettingError(f"The number of steps, {count}, has the name of a column.")
        if self.multiplier_ <= 0 and count.is_number and not float(count).is_integer():
            raise SettingError("A map that reverses order has no real fractional iterate.")
        inputs = (*self.symbols_, *sorted(count.free_symbols, key=str))
        span = self.neuron_ranges_["g"][0]
        return solved(g.expr, g.variables[0], self._after(count), inputs, span, beyond="undefined")

    def predict(self, X: Any, n: float | np.ndarray = 1) -> np.ndarray:
        """The n-th iterate at each row, for one n or one for each row; NaN where g does not reach that far."""
        if np.ndim(n) == 0 and n == 1:
            return super().predict(X)
        inputs = self._read_inputs(X, reset=False)
        if np.ndim(n) and np.shape(n) != (len(inputs),):
            raise DataError(f"n has shape {np.shape(n)}, but there are {len(inputs)} rows.")
        values = np.column_stack([inputs, np.broadcast_to(np.asarray(n, dtype=float), len(inputs))])
        return run(_program(self.iterate(_STEPS), (*self.symbols_, _STEPS)), values).ravel()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # It reads one column.
        return tags


def _require_conjugacy(x: np.ndarray, rows: Rows, curve: Chebyshev, step: Any) -> None:
    """Refuses a fit that misses badly because no g exists. A map that a g happens to follow closely may stay."""
    grid = np.unique(x)
    rises, moves = np.diff(curve(grid)), curve(grid) - grid
    turns, crossings = rises.min() < 0 < rises.max(), np.count_nonzero(np.diff(np.sign(moves[1:-1])))
    if (not turns and crossings < 2) or len(grid) < 3 * len(curve):  # A curve through few points shows nothing.
        return
    misses = np.nan_to_num(evaluate(step, rows.symbols, rows.X).ravel() - rows.y)
    if rows.weight @ misses**2 > 100 * rows.weight @ (curve(x) - rows.y) ** 2 + 1e-4 * rows.variation:
        cause = "both rises and falls" if turns else "has several fixed points"
        raise DataError(f"The map {cause} on the range of x, so no monotone g exists. Fit a narrower range.")
