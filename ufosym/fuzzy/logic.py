"""Connectives, hedges, implications and relations. A degree is a sympy expression, a number or a NumPy array."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, SettingError, check_choice
from ufosym.core.steps import greatest, least
from ufosym.fuzzy.arrays import read_numbers
from ufosym.syntax.numbers import exact

Degree = Any


def _symbolic(*degrees: Degree) -> bool:
    return any(isinstance(degree, sp.Basic) for degree in degrees)


def _checked(degree: Degree) -> Degree:
    """An expression as it is, and anything else as NumPy numbers. Numbers lie between 0 and 1."""
    if _symbolic(degree) and not degree.is_Number:
        return degree
    values = read_numbers("A degree", degree)
    if not ((values >= 0) & (values <= 1)).all():
        raise DataError(f"A degree of membership lies between 0 and 1, but got {degree!r}.")
    return degree if _symbolic(degree) else values[()]


def _joinable(degrees: tuple[Degree, ...]) -> list[Degree]:
    parts = [_checked(degree) for degree in degrees]
    if not parts or (_symbolic(*parts) and any(isinstance(part, np.ndarray) for part in parts)):
        raise DataError("A connective takes one or more degrees, and cannot mix expressions with sampled sets.")
    return parts


def _min(*degrees: Degree) -> Degree:
    return least(*degrees) if _symbolic(*degrees) else reduce(np.minimum, degrees)


def _max(*degrees: Degree) -> Degree:
    return greatest(*degrees) if _symbolic(*degrees) else reduce(np.maximum, degrees)


def _power(degree: Degree, exponent: sp.Expr) -> Degree:
    return degree**exponent if _symbolic(degree) or exponent.free_symbols else degree ** float(exponent)


@dataclass(frozen=True)
class Standard:
    """Zadeh's connectives: 1 - a, min and max."""

    def complement(self, degree: Degree) -> Degree:
        return 1 - _checked(degree)

    def intersection(self, *degrees: Degree) -> Degree:
        return _min(*_joinable(degrees))

    def union(self, *degrees: Degree) -> Degree:
        return _max(*_joinable(degrees))


@dataclass(frozen=True)
class Product(Standard):
    """The algebraic connectives: 1 - a, a*b and a + b - a*b."""

    def intersection(self, *degrees: Degree) -> Degree:
        return prod(_joinable(degrees))

    def union(self, *degrees: Degree) -> Degree:
        return 1 - prod(1 - degree for degree in _joinable(degrees))


@dataclass(frozen=True)
class Yager(Standard):
    """Yager's connectives. `w` = 1 gives Lukasiewicz's; as it grows, union and intersection approach max and min.

    >>> Yager(2).union(*sp.symbols("a b"))
    Min(1, sqrt(a**2 + b**2))
    """

    w: Any

    def __post_init__(self) -> None:
        if exact(self.w).is_positive is False:
            raise SettingError(f"Yager's w must be a positive number, not {self.w}.")

    def complement(self, degree: Degree) -> Degree:
        return _power(1 - _power(_checked(degree), exact(self.w)), 1 / exact(self.w))

    def intersection(self, *degrees: Degree) -> Degree:
        return 1 - self.union(*(1 - _checked(degree) for degree in degrees))

    def union(self, *degrees: Degree) -> Degree:
        w, parts = exact(self.w), _joinable(degrees)
        top = _max(*parts, 1e-300) if w.is_number and w > 16 else 1  # High powers would underflow.
        return _min(1, top * _power(sum(_power(part / top, w) for part in parts), 1 / w))


complement, intersection, union = Standard().complement, Standard().intersection, Standard().union


def very(degree: Degree) -> Degree:
    """Concentration: the square."""
    return _checked(degree) ** 2


def extremely(degree: Degree) -> Degree:
    """The cube."""
    return _checked(degree) ** 3


def somewhat(degree: Degree) -> Degree:
    """Dilation: the square root."""
    return _power(_checked(degree), sp.S.Half)


def slightly(degree: Degree) -> Degree:
    """The cube root."""
    return _power(_checked(degree), sp.Rational(1, 3))


HEDGES: dict[str, Callable[[Degree], Degree]] = {
    "very": very,
    "extremely": extremely,
    "somewhat": somewhat,
    "more_or_less": somewhat,
    "slightly": slightly,
}

IMPLICATIONS: dict[str, Callable[[Degree, Degree], Degree]] = {
    "min": _min,
    "product": lambda a, b: a * b,
    "lukasiewicz": lambda a, b: _min(1, 1 - a + b),
}


def choose(setting: str, name: Any, options: dict[str, Any]) -> Any:
    check_choice(setting, name, options)
    return options[name]


def implies(a: Degree, b: Degree, implication: str = "min") -> Degree:
    """The truth of "if a then b": "min", "product", or "lukasiewicz", which is min(1, 1 - a + b)."""
    return choose("implication", implication, IMPLICATIONS)(_checked(a), _checked(b))


def _table(degrees: Any) -> np.ndarray:
    """Degrees over a finite universe: an array of numbers, or of objects if any is symbolic."""
    table = np.asarray(degrees)
    return table if table.dtype == object else np.asarray(_checked(table))


def relation(a: Degree, b: Degree, implication: str = "min") -> Degree:
    """The relation of "IF x IS a THEN y IS b". With "min" it is also the Cartesian product.

    Two expressions give an expression of both variables; two sampled sets give a table with an axis for each.

    >>> relation([1.0, 0.5], [0.25, 1.0], "lukasiewicz")
    array([[0.25, 1.  ],
           [0.75, 1.  ]])
    """
    if _symbolic(a, b):
        return implies(a, b, implication)
    left, right = _table(a), _table(b)
    if object in (left.dtype, right.dtype):
        return np.frompyfunc(lambda u, v: implies(u, v, implication), 2, 1).outer(left, right)
    return implies(left.reshape(left.shape + (1,) * right.ndim), right, implication)


def compose(first: Degree, second: Degree, over: tuple[sp.Symbol, Iterable[float]] | None = None) -> Degree:
    """The sup-min composition of a set or a relation with a relation.

    Tables join the last axis of `first` to the first axis of `second`. Expressions need `over`: the variable that
    they share, and the points at which to take the supremum.

    >>> compose([1.0, 0.5], [[0.2, 1.0], [0.7, 0.3]])
    array([0.5, 1. ])
    """
    if _symbolic(first, second):
        if over is None:
            raise SettingError("To compose expressions, pass over=(shared variable, its points).")
        both = _min(first, second)
        return greatest(0, *(both.xreplace({over[0]: exact(point)}) for point in over[1]))
    left, right = _table(first), _table(second)
    if not left.ndim or not right.ndim or left.shape[-1] != len(right) or not len(right):
        raise DataError(f"Shapes {left.shape} and {right.shape} share no universe to compose over.")
    objects = object in (left.dtype, right.dtype)
    lower, upper = (np.frompyfunc(_min, 2, 1), np.frompyfunc(_max, 2, 1)) if objects else (np.minimum, np.maximum)
    return reduce(upper, (lower.outer(left[..., k], right[k]) for k in range(len(right))))
