"""Values of terms in doubles at a few points of the box. They suggest rewrites and veto overflow, and prove nothing."""

import math
import random
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp

from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.kinds import ATOM, NUMBER, PRODUCT, SUM
from ufosym.algebra.terms.term import Term
from ufosym.algebra.terms.traversal import memoized
from ufosym.numerics.intervals import enclose

TYPICAL = 4  # The first points are ordinary ones. The others go far out, to where exponentials overflow.
_MAGNITUDES = (1e-3, 5.3, 31.0, 93.0, 170.5, 310.0, 520.0, 1.1e3, 1.3e4, math.inf)
_RANDOM = random.Random(0)
_FRACTIONS = [[_RANDOM.uniform(0.1, 0.9) for _ in range(TYPICAL)] for _ in range(31)]
_FAR = [
    np.array([s * m for m in _MAGNITUDES for s in (1, -1, (-1) ** k, -((-1) ** k), (-1) ** (k // 2))]) for k in range(4)
]
_WORST_CANCELLATION = 1e7  # Leaves nine of a double's sixteen digits.
_POINTS = TYPICAL + len(_FAR[0])


def _each(function: Callable[[float], float]) -> Callable[[np.ndarray], np.ndarray]:
    def one(u: float) -> float:
        try:
            return function(u)
        except (ValueError, OverflowError):
            return math.nan

    return lambda values: np.array([one(u) for u in values.tolist()])


_gamma = _each(math.gamma)
_FUNCTIONS: dict[Any, Callable[..., np.ndarray]] = {
    **{f: getattr(np, f.__name__) for f in (sp.exp, sp.log, sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh)},
    **{f: getattr(np, f.__name__) for f in (sp.asin, sp.acos, sp.atan, sp.asinh, sp.acosh, sp.atanh, sp.atan2)},
    sp.Abs: np.abs,
    sp.sign: np.sign,
    sp.floor: np.floor,
    sp.ceiling: np.ceil,
    sp.Pow: np.power,
    sp.Min: lambda *values: reduce(np.minimum, values),
    sp.Max: lambda *values: reduce(np.maximum, values),
    sp.Lt: np.less,
    sp.Le: np.less_equal,
    sp.Gt: np.greater,
    sp.Ge: np.greater_equal,
    sp.Eq: np.equal,
    sp.Ne: np.not_equal,
    sp.Not: np.logical_not,
    sp.And: lambda *values: reduce(np.logical_and, values),
    sp.Or: lambda *values: reduce(np.logical_or, values),
    sp.Piecewise: lambda *values: np.select([condition != 0 for condition in values[1::2]], values[::2], math.nan),
    sp.sinc: lambda u: np.sinc(u / math.pi),
    sp.erf: _each(math.erf),
    sp.erfc: _each(math.erfc),
    sp.gamma: _gamma,
    sp.factorial: lambda u: _gamma(u + 1),
}


def _variable(term: Term) -> np.ndarray:
    low, high = -math.inf, math.inf
    if term.head is sp.true:
        return np.ones(_POINTS)
    if term.kind == ATOM:
        if not term.deep & kinds.SYMBOL or term.head.is_Float:
            return np.full(_POINTS, math.nan if term.deep & kinds.NONREAL else float(term.head))
        if term.head in term.store.box or (term.deep & kinds.ASSUMED and term.head.is_Symbol):
            low, high, _ = enclose(term.head, term.store.box)
    numbering = term.store.memo["variables"]
    index = numbering.setdefault(term, len(numbering))
    start = max(low, min(0.0 if high > 0 else -1.0, high - 1))
    width = min(high - start, max(1.0, abs(start)))
    far = np.clip(_FAR[index % 4], low if abs(low) > 1e-300 else 0.0 if low == 0 else 1e-9, high)
    typical = [start + width * fraction for fraction in _FRACTIONS[index % len(_FRACTIONS)]]
    return np.concatenate([typical, np.where(np.isinf(far), np.sign(far) * 1.7e6, far)])


def _as_double(value: Any) -> float:
    return float(value) if -1e308 < value < 1e308 else math.nan


@memoized
def _values(term: Term) -> np.ndarray:
    """NaN where the term, or any part of it, is not a finite double. An unknown function counts as a variable."""
    if term.kind == NUMBER:
        return np.full(_POINTS, _as_double(term.coefficient))
    if term.kind == SUM:
        return reduce(np.add, map(_values, term.args))
    if term.kind == PRODUCT:
        found: Any = _as_double(term.coefficient)
        for base, exponent in term.powers:
            factor = _values(base) if abs(exponent) == 1 else _values(base) ** _as_double(abs(exponent))
            found = found * factor if exponent > 0 else found / (factor + (factor - factor))
    elif term.head in _FUNCTIONS:
        found = _FUNCTIONS[term.head](*map(_values, term.args)) + 0.0
    elif term.head in kinds.RECIPROCAL_OF:
        found = 1 / _FUNCTIONS[kinds.RECIPROCAL_OF[term.head]](_values(term.args[0]))
    elif term.head in kinds.AT_RECIPROCAL:
        found = _FUNCTIONS[kinds.AT_RECIPROCAL[term.head]](1 / _values(term.args[0]))
    else:
        return _variable(term)
    return found + (found - found)


def typical_values(term: Term) -> list[float]:
    with np.errstate(all="ignore"):
        return _values(term)[:TYPICAL].tolist()


def brings_overflow(before: Term, after: Term) -> bool:
    """Whether `after` fails in doubles at a point where `before` does not."""
    extreme = any(
        1e12 < abs(end) < math.inf or 0 < abs(end) < 1e-12 for ends in after.store.box.values() for end in ends
    )
    if not after.deep & kinds.GROWS and not extreme:
        return False
    with np.errstate(all="ignore"):
        new, old = _values(after), _values(before)
        fails = ~np.isfinite(new)
        if after.kind == SUM:  # A tail such as exp(x)/(1 + exp(x)) cancels to nothing in (1 + tanh(x/2))/2.
            fails |= (new == 0) & (old != 0) & (abs(old) < 1e-30)
        return bool((fails & np.isfinite(old)).any())


@memoized
def _summed_sizes(term: Term) -> np.ndarray:
    """The sum of the sizes of the terms that multiplying out would give."""
    if term.kind == SUM:
        return reduce(np.add, map(_summed_sizes, term.args))
    if term.kind != PRODUCT:
        return np.abs(_values(term))
    sizes = [(_summed_sizes(b) if type(e) is int and e > 0 else abs(_values(b))) ** float(e) for b, e in term.powers]
    return reduce(np.multiply, sizes) * abs(_as_double(term.coefficient))


def cancels_when_expanded(term: Term) -> bool:
    """Whether the terms of its expansion dwarf all its values on finite ranges, as for (x - 2000)**6 near 2000."""
    box = term.store.box
    if not box or not all(math.isfinite(sum(box.get(symbol, (math.inf,)))) for symbol in _symbols(term)):
        return False
    with np.errstate(all="ignore"):
        values, sizes = np.abs(_values(term)), _summed_sizes(term)
        is_finite = np.isfinite(values)
        return bool(is_finite.any() and not sizes[is_finite].max() <= _WORST_CANCELLATION * values[is_finite].max())


@memoized
def _symbols(term: Term) -> frozenset:
    own = [term.head] if term.kind == ATOM and term.deep & kinds.SYMBOL else []
    return frozenset(own).union(*map(_symbols, term.children))
