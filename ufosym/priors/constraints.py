"""`Constraints`: what the user knows about a formula's shape, as a test that every returned formula passes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError, suggestion
from ufosym.numerics.proofs import Box, has_counterexample, has_shape

_DIRECTIONS: dict[object, int] = {"increasing": 1, "decreasing": -1, 1: 1, -1: -1}


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What must be true of every formula. The data's range is the box between each column's least and greatest value.

    Parameters
    ----------
    monotonic : dict, optional
        "increasing" (or 1) or "decreasing" (or -1) by column name: the formula never goes the other way in the range.
    positive : bool, default=False
        The formula is above zero all over the range. It may touch zero if y does.
    required : column names
        Columns that must appear.
    max_nesting : int, optional
        How deep calls may go: 0 allows no function, and 1 no function inside another. A root of a sum counts as one.
    exponents : (low, high) or a list of values, optional
        The powers allowed besides 1. Division is the power -1.

    Examples
    --------
    >>> x = sp.Symbol("x")
    >>> admits = Constraints(monotonic={"x": "increasing"}).bind([x], np.array([[0.0], [100.0]]), np.ones(2))
    >>> admits(3 * x / (2 + x)), admits(x + 2 * sp.sin(x))
    (True, False)
    """

    monotonic: Mapping[str, int | str] | None = None
    positive: bool = False
    required: Collection[str] = ()
    max_nesting: int | None = None
    exponents: tuple[float, float] | Collection[float] | None = None

    def __post_init__(self) -> None:
        checks = {
            "monotonic": ("a dict from column names to 'increasing', 'decreasing', 1 or -1", self._has_directions()),
            "positive": ("True or False", isinstance(self.positive, bool | np.bool_)),
            "required": ("a list of column names", isinstance(self.required, Collection)),
            "max_nesting": (
                "a whole number of at least 0",
                self.max_nesting is None or (isinstance(self.max_nesting, Integral) and self.max_nesting >= 0),
            ),
            "exponents": ("a tuple (low, high) or a list of values", self._has_exponents()),
        }
        for name, (words, passed) in checks.items():
            if not passed:
                raise SettingError(f"Constraints' {name} must be {words}, not {getattr(self, name)!r}.")

    def _has_directions(self) -> bool:
        given = {} if self.monotonic is None else self.monotonic
        return isinstance(given, Mapping) and all(value in list(_DIRECTIONS) for value in given.values())

    def _has_exponents(self) -> bool:
        values = self.exponents
        if not isinstance(values, Collection) or not all(isinstance(value, Real | sp.Number) for value in values):
            return values is None
        return not isinstance(values, tuple) or (len(values) == 2 and values[0] <= values[1])

    def bind(self, symbols: Sequence[sp.Symbol], X: np.ndarray, y: np.ndarray) -> "Admissible":
        """The test for one table."""
        by_name = {symbol.name: symbol for symbol in symbols}

        def column(name: object) -> sp.Symbol:
            if str(name) not in by_name:
                raise SettingError(
                    f"The constraints name {name!r}, which is not a column.{suggestion(str(name), by_name)}"
                )
            return by_name[str(name)]

        directions = {column(name): _DIRECTIONS[way] for name, way in (self.monotonic or {}).items()}
        required = tuple(map(column, [self.required] if isinstance(self.required, str) else self.required))
        box = dict(zip(symbols, zip(X.min(axis=0).tolist(), X.max(axis=0).tolist())))
        for symbol in required:
            if box[symbol][0] == box[symbol][1]:
                raise SettingError(f"Column {symbol.name!r} is required, but it is the same in every row.")
        return Admissible(self, directions, required, box, least=5e-324 if y.all() else 0.0)


def nesting(expr: sp.Basic) -> int:
    """The depth of calls. A category's indicator is none.

    >>> x = sp.Symbol("x")
    >>> nesting(x**1.5 / (1 + x)), nesting(sp.sin(x) * sp.exp(x)), nesting(sp.sqrt(1 + sp.exp(x)))
    (0, 1, 2)
    """
    if expr.is_Atom or expr.is_number:
        return 0
    is_root = expr.is_Pow and not (expr.exp.is_number and (expr.base.is_Symbol or float(expr.exp).is_integer()))
    is_call = isinstance(expr, sp.Function | sp.Max | sp.Min) and not isinstance(expr, sp.Piecewise)
    return max(map(nesting, expr.args)) + bool(is_root or is_call)


@dataclass(frozen=True)
class Admissible:
    """Constraints bound to a table. What interval arithmetic cannot prove counts as false."""

    constraints: Constraints
    directions: dict[sp.Symbol, int]
    required: tuple[sp.Symbol, ...]
    box: Box
    least: float

    def screen(self, expr: sp.Expr) -> bool:
        """Whether no counterexample turns up. This takes a twentieth of a proof's time, and nearly always agrees."""
        return self(expr, prove=False)

    def __call__(self, expr: sp.Expr, prove: bool = True) -> bool:
        present, limits = expr.free_symbols, self.constraints
        if not present.issuperset(self.required):
            return False
        if limits.max_nesting is not None and nesting(expr) > limits.max_nesting:
            return False
        if limits.exponents is not None and not all(map(self._allows_power, expr.atoms(sp.Pow))):
            return False
        box = {symbol: ends for symbol, ends in self.box.items() if symbol in present}
        directions = {symbol: way for symbol, way in self.directions.items() if symbol in present}
        if not (directions or limits.positive):
            return True
        least = self.least if limits.positive else -np.inf
        return (
            has_shape(expr, box, directions, least) if prove else not has_counterexample(expr, box, directions, least)
        )

    def _allows_power(self, power: sp.Pow) -> bool:
        allowed = self.constraints.exponents
        if power.base.is_number or not power.exp.is_number:
            return bool(power.base.is_number)
        if isinstance(allowed, tuple):
            return bool(allowed[0] <= float(power.exp) <= allowed[1])
        return any(abs(float(power.exp) - float(value)) < 1e-12 for value in [1, *(allowed or ())])
