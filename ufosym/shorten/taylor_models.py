"""Bounds on a sum whose large terms cancel, by Taylor models (Makino and Berz).

Plain interval arithmetic cannot see such cancelling. Here each symbol or call becomes middle + radius*s with s in
[-1, 1]. Sums, products and powers are expanded in those s, and the cancelling happens among the coefficients.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import sympy as sp

from ufosym.numerics.intervals import Enclosure, Interval

_ORDERS = (12, 4, 3)  # For one symbol, two, and more. A higher order needs fewer boxes, but more time for each.
_ROUNDING = 4e-15  # Of the sizes that enter one operation, in which a coefficient sums some thirty products.
_HIGHEST_MULTIPLIED = 40


class _Model(NamedTuple):
    """A polynomial, by the sorted numbers of the s in each product, and a bound on what it leaves out."""

    terms: dict[tuple[int, ...], float]
    remainder: float = 0.0

    @property
    def size(self) -> float:
        return sum(map(abs, self.terms.values())) + self.remainder

    def plus(self, other: "_Model") -> "_Model":
        terms = self.terms | {key: self.terms.get(key, 0.0) + value for key, value in other.terms.items()}
        return _Model(terms, self.remainder + other.remainder + _ROUNDING * (self.size + other.size))

    def times(self, other: "_Model", order: int) -> "_Model":
        terms: dict[tuple[int, ...], float] = {}
        remainder = self.remainder * other.size + self.size * (other.remainder + _ROUNDING * other.size)
        for first, u in self.terms.items():
            for second, v in other.terms.items():
                if len(first) + len(second) > order:
                    remainder += abs(u * v)
                else:
                    key = tuple(sorted(first + second))
                    terms[key] = terms.get(key, 0.0) + u * v
        return _Model(terms, remainder)

    def centred(self) -> tuple[float, "_Model"]:
        """Its constant term, and the rest."""
        return self.terms.get((), 0.0), _Model({key: u for key, u in self.terms.items() if key}, self.remainder)

    def power(self, exponent: float, order: int) -> "_Model | None":
        """By the binomial series with Lagrange's remainder. None unless it is positive."""
        middle, rest = self.centred()
        if not rest.size < middle:
            return None
        change, weights = rest.times(_Model({(): 1 / middle}), order), [middle**exponent]
        for k in range(order + 1):
            weights.append(weights[-1] * (exponent - k) / (k + 1))
        reach = min(change.size, 1.0)
        steepest = max((1 + side * reach) ** (exponent - order - 1) for side in (-1, 1))
        series = _Model({}, abs(weights.pop()) * reach ** (order + 1) * steepest)
        nested = _Model({})
        for weight in reversed(weights):
            nested = nested.times(change, order).plus(_Model({(): weight}))
        return series.plus(nested)


class CentredEnclosure(Enclosure):
    """Tightens the bounds on each sum that might be zero."""

    def __init__(self, ranges: Mapping[sp.Symbol, tuple[float, ...]]) -> None:
        super().__init__(ranges)
        self._order = _ORDERS[min(len(ranges), len(_ORDERS)) - 1]
        self._models: dict[sp.Basic, _Model] = {}

    def _enclose(self, expr: sp.Basic) -> Interval:
        plain = super()._enclose(expr)
        if not (expr.is_Add and plain.defined and plain.holds(0) and math.isfinite(plain.high - plain.low)):
            return plain
        middle, rest = self._model(expr).centred()
        radius = rest.size * (1 + _ROUNDING)
        is_finite = math.isfinite(middle + radius)
        return Interval(max(plain.low, middle - radius), min(plain.high, middle + radius)) if is_finite else plain

    def _model(self, expr: sp.Basic) -> _Model:
        if expr not in self._models:
            self._models[expr] = self._expanded(expr) or self._as_a_whole(expr)
        return self._models[expr]

    def _as_a_whole(self, expr: sp.Basic) -> _Model:
        low, high, _ = self(expr)
        varying: dict[tuple[int, ...], float] = {} if expr.is_Number else {(len(self._models),): (high - low) / 2}
        return _Model({(): (low + high) / 2, **varying}, _ROUNDING * max(-low, high))

    def _expanded(self, expr: sp.Basic) -> _Model | None:
        if expr.is_Add:
            return reduce(_Model.plus, map(self._model, expr.args))
        if expr.is_Mul:
            return reduce(self._times, map(self._model, expr.args))
        if not (expr.is_Pow and expr.exp.is_Number):
            return None
        base = self._model(expr.base)
        if expr.exp.is_Integer and 0 < expr.exp < _HIGHEST_MULTIPLIED:
            return reduce(self._times, [base] * int(expr.exp))
        with suppress(OverflowError, ZeroDivisionError):
            low, high, _ = self(expr)
            # Near a singularity the series says less than the plain bounds do.
            if (series := base.power(float(expr.exp), self._order)) and series.remainder < (high - low) / 4:
                return series
        return None

    def _times(self, a: _Model, b: _Model) -> _Model:
        return a.times(b, self._order)
