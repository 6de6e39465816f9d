"""The box in which a model was fitted, and what is worked out from it once the rows are gone."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.display import every_digit
from ufosym.core.errors import UnsupportedError
from ufosym.core.routine import Routine, expressions, is_readable
from ufosym.core.trees import split_index, symbols_of
from ufosym.fitting.printed_digits import printed_digits

_DIGIT_POINTS = 128
_LOGARITHMIC = 100  # A positive column that spans this factor is sampled evenly in its logarithm.

Deviation = Callable[[np.ndarray], np.ndarray | float]


@dataclass(frozen=True)
class Box:
    """The least and greatest value of each column of numbers, and the labels of each other column, by name.

    With `keeps_digits`, the constants are already as short as a tolerance allows.
    """

    ranges: Mapping[str, tuple[float, float]]
    categories: Mapping[str, Sequence[Any]]
    keeps_digits: bool = False

    @classmethod
    def of(cls, model: Any) -> "Box":
        ranges, categories = getattr(model, "ranges_", None) or {}, getattr(model, "categories_", {})
        return cls(ranges, categories, bool(getattr(model, "accuracies_", ())))

    def points(self, symbols: Sequence[sp.Symbol], count: int) -> np.ndarray | None:
        """Seeded points, some of them on the faces. None if a symbol's range is not known."""
        if not all(symbol.name in self.ranges or symbol.name in self.categories for symbol in symbols):
            return None
        points = np.random.default_rng(0).uniform(-0.05, 1.05, (count, len(symbols))).clip(0, 1)
        for column, symbol in zip(points.T, symbols):
            if symbol.name in self.categories:
                column[:] = np.floor(column * (1 - 1e-9) * len(self.categories[symbol.name]))
                continue
            low, high = self.ranges[symbol.name]
            spans_decades = high > _LOGARITHMIC * low > 0
            column[:] = low ** (1 - column) * high**column if spans_decades else low * (1 - column) + high * column
        return points

    def digits(self, formula: Any, noise: Sequence[Deviation]) -> dict[float, int]:
        """`printed_digits` for a formula, a tuple of them or a Routine. Empty where they cannot be worked out."""
        if not is_readable(formula):
            return {}
        if self.keeps_digits:
            return every_digit(*expressions(formula))
        if not isinstance(formula, Routine):
            trees = expressions(formula)
            formula = Routine(tuple(symbols_of(*trees)), (), tuple(trees))
        if (points := self.points(formula.inputs, _DIGIT_POINTS)) is None:
            return {}
        try:
            with np.errstate(all="ignore"):
                return printed_digits(formula, points, noise)
        except UnsupportedError:
            return {}

    def value_text(self, name: str, value: float) -> str:
        """A column's label, or its number with enough digits to place it in the range."""
        if name in self.categories:
            return str(self.categories[name][int(value)])
        low, high = self.ranges[name]
        extra = math.ceil(math.log10(max(abs(value) / (high - low or math.inf), 1.0)))
        return f"{value:.{min(5 + extra, 17)}g}"

    def lines(self, names: Sequence[str]) -> list[str]:
        """The range of each of these columns that holds numbers."""
        ends = {
            name: [self.value_text(name, end) for end in self.ranges[name]] for name in names if name in self.ranges
        }
        return [f"{name} from {low} to {high}" for name, (low, high) in ends.items()]


def used_columns(formula: Any, symbols: Sequence[sp.Symbol]) -> list[str]:
    """The names of the columns that a formula reads, also as the index of a constant such as `V[Subject]`."""
    names, columns = {symbol.name for symbol in symbols_of(*expressions(formula))}, [symbol.name for symbol in symbols]
    names |= {split_index(name)[1] for name in names.difference(columns)}
    return [name for name in columns if name in names]
