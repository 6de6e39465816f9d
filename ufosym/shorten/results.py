"""`Approximation`: a formula together with what is promised of it."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.display import every_digit, latex
from ufosym.core.errors import DataError, ToleranceError
from ufosym.core.pickling import KeepsTrees
from ufosym.core.routine import expressions
from ufosym.core.trees import size
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import Enclosure
from ufosym.shorten.front import Competition, Entry
from ufosym.shorten.targets import FunctionTarget, Target
from ufosym.shorten.tolerance import Tolerance

_FEW_CONSTANTS = 8  # A table that allows fewer is likely to be what stands in the way.
_MOST_CORNERS = 16  # Of the ranges, at which the sizes of a formula's parts are looked at.


@dataclass(frozen=True)
class Accuracy:
    """Where a formula was checked, and how. Values smaller than `floor` count as that size."""

    ranges: Mapping[str, tuple[float, float]]
    tolerance: Tolerance
    floor: float
    checked_on: str

    def errors(self, actual: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return (actual - predicted) / self.tolerance.scale(actual, self.floor)

    def _overflows_single(self, expr: sp.Expr) -> bool:
        """High powers do so at a corner of the ranges, although their ratio is modest."""
        symbols = [symbol for symbol in sorted(expr.free_symbols, key=str) if symbol.name in self.ranges]
        corners = itertools.product(*(reversed(self.ranges[symbol.name]) for symbol in symbols))
        for corner in itertools.islice(corners, _MOST_CORNERS):
            parts = Enclosure({symbol: (end, end) for symbol, end in zip(symbols, corner)})
            parts(expr)
            if any(max(part.low, -part.high) > float(np.finfo(np.float32).max) for part in parts.known.values()):
                return True
        return False

    def notes(self, expr: sp.Expr, error: float) -> list[str]:
        """For the opening comment of an export."""
        tolerance = self.tolerance
        ranges = ", ".join(f"{low:.15g} <= {name} <= {high:.15g}" for name, (low, high) in self.ranges.items())
        lines = [f"Valid for {ranges}."] if ranges else []
        measured = f"The {tolerance.name} is {error:.3g} on {self.checked_on}, in double precision"
        lines.append(f"{measured}; the tolerance is {tolerance.limit:g}.")
        if tolerance.relative and tolerance.norm == "max" and self.floor:
            lines.append(f"Values smaller than {self.floor:.3g} count as that size.")
        if self._overflows_single(expr):
            lines.append("Parts of the formula overflow in single precision. Use double, or inputs in units nearer 1.")
        return lines


@dataclass(frozen=True, repr=False)
class Approximation(KeepsTrees):
    """What `compress` returns with `return_model=True`. Exports state its ranges and its error.

    `expr_` is over `symbols_`, and `error_` is its error in the norm that was asked for. `front_` is a table of the
    `cost`, `size`, `error` and `expr` of each formula that no cheaper one matches.
    """

    expr_: sp.Expr
    symbols_: tuple[sp.Symbol, ...]
    error_: float
    accuracies_: tuple[Accuracy]  # One for each output, as in UFORegressor.
    rows: Sequence[tuple[float, float, sp.Expr]] = ()
    target_names_: tuple[str, ...] = ()

    @classmethod
    def of(cls, expr: sp.Expr, error: float, target: Target, front: list[Entry], *names: str) -> "Approximation":
        rows = tuple((cost, error, expr) for cost, error, expr in front)
        return cls(expr, tuple(target.symbols), error, (accuracy_of(target),), rows, names)

    @property
    def full_expr_(self) -> sp.Expr:
        return self.expr_

    @property
    def feature_names_in_(self) -> list[str]:
        return [symbol.name for symbol in self.symbols_]

    @property
    def categories_(self) -> dict[str, list[Any]]:
        return {}

    @property
    def front_(self) -> Any:
        import pandas as pd  # Only here, as it takes longer to load than many approximations take to find.

        rows = [(cost, size(expr), error, expr) for cost, error, expr in self.rows]
        return pd.DataFrame(rows, columns=["cost", "size", "error", "expr"])

    def predict(self, X: Any) -> np.ndarray:
        """The formula's values. X has a column for each symbol: by name in a DataFrame, and else in order."""
        return evaluate(self.expr_, self.symbols_, self.inputs(X))

    def inputs(self, X: Any) -> np.ndarray:
        """X as numbers, with a column for each symbol."""
        names = self.feature_names_in_
        table = np.asarray(X[names] if set(names) <= set(getattr(X, "columns", ())) else X, dtype=np.float64)
        table = table[:, None] if table.ndim == 1 and len(names) == 1 else table
        if table.ndim != 2 or table.shape[1] != len(names):
            raise DataError(f"X must have a column for each of {names}, not the shape {table.shape}.")
        return table

    def export_notes(self) -> list[str]:
        return self.accuracies_[0].notes(self.expr_, self.error_)

    def printed_digits(self) -> dict[float, int]:
        """All that each constant has, as rounding any further would break the tolerance."""
        return every_digit(*expressions(self.expr_))

    def typeset(self, digits: int | None = None) -> str:
        """The LaTeX that `to_latex` gives."""
        return latex(self.expr_, self.printed_digits() if digits is None else digits)

    def __repr__(self) -> str:
        return "\n".join([str(self.expr_), *self.export_notes()])

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.typeset()}$"


def accuracy_of(target: Target) -> Accuracy:
    ranges = {symbol.name: (low, high) for symbol, (low, high) in zip(target.symbols, target.ends.T.tolist())}
    count = f"{len(target.checked.y):,}"
    checked_on = f"{count} fresh points" if isinstance(target, FunctionTarget) else f"the {count} rows of the table"
    return Accuracy(ranges, target.tolerance, target.floor, checked_on)


def _rounding_step(target: Target) -> float:
    """The unit of the last digit in a table's values, where that weighs most; 0 if it is within the tolerance."""
    _, y, scale = target.fitted
    last = np.array([Decimal(repr(value)).normalize().as_tuple().exponent for value in y.tolist()], dtype=float)
    first = np.floor(np.log10(np.abs(y) + 1e-300))
    # A value may end in zeros by chance, so the table's most decimals and most significant digits both bound the step.
    steps = 10 ** np.maximum(last.min(), first - (first - last)[y != 0].max(initial=0))
    errors = steps / 2 / scale
    return float(steps[errors.argmax()]) if errors.max() > target.limit else 0.0


def not_met(competition: Competition, front: list[Entry]) -> ToleranceError:
    """An error that says how near the best formula came, and where it is worst."""
    target, advice = competition.target, "Raise the tolerance or the effort, or narrow the ranges."
    if (most := target.most_constants) < _FEW_CONSTANTS:
        advice = f"Raise the tolerance, or give more rows: these allow only {most} constant{'s' * (most > 1)}."
    elif isinstance(target, FunctionTarget):
        advice += " The function itself may be singular there, or lose digits."
    else:
        advice += " If the values are noisy, leave the tolerance out."
        if step := _rounding_step(target):
            advice = f"The values seem to be rounded to {step:g}, which is more than the tolerance allows. Raise it."
    if competition.oversized < math.inf:
        advice = f"Raise max_size: a formula of {competition.oversized} nodes is within the tolerance."
    message = f"No formula that was tried is within the tolerance of {target.tolerance.limit:g}."
    if not front:
        return ToleranceError(f"{message} {advice}")
    nearest = front[-1]
    rows = target.checked.joined(target.fitted)
    worst = rows.X[target.errors(nearest.expr, rows).argmax()]
    place = ", ".join(f"{symbol} = {value:.6g}" for symbol, value in zip(target.symbols, worst))
    error = ToleranceError(
        f"{message} The nearest, of size {size(nearest.expr)}, has a {target.tolerance.name} of {nearest.error:.3g}, "
        f"and is furthest off at {place}. {advice}"
    )
    error.model = Approximation.of(nearest.expr, nearest.error, target, front)
    return error
