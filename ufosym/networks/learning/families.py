"""The families of functions in which neurons are expanded."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError, LimitError, SettingError, suggestion
from ufosym.core.trees import as_float
from ufosym.estimators.validation import Rule
from ufosym.networks.equations.reading import read_formula
from ufosym.numerics.evaluation import evaluate

NAMES = ("polynomial", "exponential", "fourier", "power")
MOST_TERMS = 3000
Family = str | Sequence[str | sp.Expr]


def _is_family(value: object) -> bool:
    return isinstance(value, str | sp.Expr) or (isinstance(value, list | tuple) and len(value) > 0)


FAMILY = Rule(
    "a family's name, a list of names and of formulas in one variable, or a dict of those",
    lambda value: all(map(_is_family, value.values())) if isinstance(value, Mapping) else _is_family(value),
)


def _round_centre(low: float, high: float) -> sp.Expr:
    """The middle of a range, with no more digits than its width calls for."""
    centre = round((low + high) / 2, 1 - math.floor(math.log10(high - low)))
    return sp.Integer(int(centre)) if centre.is_integer() and abs(centre) < 1e15 else as_float(centre)


def standardised(x: sp.Expr, low: float, high: float) -> sp.Expr:
    """x, moved and scaled by round numbers to about [-1, 1]."""
    unit = sp.Rational(f"{(high - low) / 2:.1g}") if 1e-6 < high - low < 1e9 else as_float((high - low) / 2)
    return (x - _round_centre(low, high)) / unit


def _named(name: str, x: sp.Symbol, degree: int, low: float, high: float) -> list[sp.Expr]:
    """The textbook functions of x itself, unless its range would make them overflow or all look alike."""
    orders, width, reach = range(1, degree + 1), high - low, max(abs(low), abs(high))
    if name == "polynomial":
        u = x - _round_centre(low, high) if reach > 8 * width else x
        u = standardised(x, low, high) if abs(math.log10(width)) * degree > 100 else u
        return [u**k for k in orders]
    if name == "exponential":
        u = x if 0.2 <= width <= 10 and reach * degree <= 100 else standardised(x, low, high)
        return [sp.exp(sign * k * u, evaluate=False) for k in orders for sign in (1, -1)]
    if name == "fourier":
        u = x if 0.5 <= width <= 8 * math.pi else standardised(x, low, high)
        return [wave(k * u) for k in orders for wave in (sp.sin, sp.cos)]
    singular = [sp.log(x), sp.sqrt(x)] * (low > 0) + [x**-k for k in orders if low * high > 0]
    return [x**k for k in orders] + singular


def family_of(family: Family | Mapping[str, Family], name: str) -> Family:
    return family.get(name, "polynomial") if isinstance(family, Mapping) else family


def basis(family: Family | Mapping[str, Family], x: sp.Symbol, degree: int, values: np.ndarray) -> list[sp.Expr]:
    """The family's functions of x, without the constant, for the given values of x. A dict has a family by name."""
    chosen = family_of(family, x.name)
    low, high = float(values.min()), float(values.max())
    terms = []
    for entry in [chosen] if isinstance(chosen, str | sp.Expr) else chosen:
        if isinstance(entry, str) and entry.lower() in NAMES:
            terms += _named(entry.lower(), x, degree, low, high) if high - low > 1e-14 * abs(high) else []
            continue
        formula = read_formula(entry)
        if formula.is_Symbol and isinstance(chosen, str):
            raise SettingError(f"There is no family called {entry!r}.{suggestion(str(entry), NAMES)}")
        if len(formula.free_symbols) > 1:
            raise SettingError(f"A family's functions have one variable, unlike {formula}.")
        terms += [formula.xreplace({symbol: x}) for symbol in formula.free_symbols]
    return list(dict.fromkeys(terms))


def check_family_keys(family: object, known: Sequence[str]) -> None:
    for name in family if isinstance(family, Mapping) else ():
        if name not in known:
            raise SettingError(
                f"family has an entry for {name!r}, which is not in the model.{suggestion(str(name), known)}"
            )


def products(bases: Sequence[Sequence[sp.Expr]], most_factors: int) -> list[sp.Expr]:
    """Every product of functions of up to that many different variables."""
    counts = [1] + [0] * min(most_factors, len(bases))
    for terms in bases:
        counts = [1] + [count + fewer * len(terms) for fewer, count in itertools.pairwise(counts)]
    if sum(counts) - 1 > MOST_TERMS:
        raise LimitError(f"That makes {sum(counts) - 1} terms, and the limit is {MOST_TERMS}. Lower the degree.")
    groups = (group for size in range(1, len(counts)) for group in itertools.combinations(bases, size))
    return [sp.Mul(*factors) for group in groups for factors in itertools.product(*group)]


def table(terms: Sequence[sp.Expr], symbols: Sequence[sp.Symbol], X: np.ndarray) -> np.ndarray:
    """A column for each term."""
    values = evaluate(list(terms), symbols, X) if terms else np.empty((len(X), 0))
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise DataError(f"The family's function {terms[column]} has no finite value in row {row}.")
    return values


def combination(coefficients: Sequence[float] | np.ndarray, terms: Sequence[sp.Expr]) -> sp.Expr:
    """The weighted sum. A weight that differs from a short decimal only by rounding is that decimal."""
    return sp.Add(*(_number(weight) * term for weight, term in zip(coefficients, terms) if weight))


def _number(value: float) -> sp.Expr:
    short = float(f"{value:.4g}")
    if abs(value - short) > 2e-14 * abs(value):
        return as_float(value)
    return sp.Integer(int(short)) if short.is_integer() and abs(short) < 1e4 else as_float(short)
