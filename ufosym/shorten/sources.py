"""The values of what `compress` is given: a Python callable, or a formula with any function that mpmath knows."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.core.building import MPMATH_LOCK
from ufosym.core.errors import DataError, SettingError, UnsupportedError
from ufosym.core.routine import Routine
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import lower
from ufosym.numerics.multiprecision import Evaluator, OutOfReach, context
from ufosym.shorten.targets import Values

_DIGITS = 30


def _arguments_by_name(function: Callable[..., Any], names: list[str]) -> bool:
    """Whether the ranges name the function's own parameters, so that their order does not matter."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # Many compiled functions have none.
        return False
    with suppress(TypeError):
        if set(signature.bind(**dict.fromkeys(names)).arguments) == set(names):
            return True
    try:
        signature.bind(*names)
    except TypeError as error:
        raise SettingError(f"The function must take one argument for each of the ranges {names}: {error}.") from None
    return False


def callable_values(function: Callable[..., Any], symbols: Sequence[sp.Symbol]) -> Values:
    """It is given an array for each symbol, or one point at a time if it takes only numbers."""
    names = [symbol.name for symbol in symbols]
    if isinstance(function, np.ufunc) and function.nin != len(names):
        raise SettingError(f"{function.__name__} takes {function.nin} arguments, but there are ranges for {names}.")
    by_name = _arguments_by_name(function, names)

    def call(*columns: Any) -> Any:
        return function(**dict(zip(names, columns))) if by_name else function(*columns)

    def values(X: np.ndarray) -> np.ndarray:
        try:
            result = np.asarray(call(*X.T.copy()))
        except (TypeError, ValueError):  # As from math.erf, or from an `if` on the argument.
            result = np.asarray([call(*point) for point in X.tolist()])
        if result.shape not in ((len(X),), (len(X), 1), ()):
            raise DataError(f"The function must give one value for each of {len(X)} points, not shape {result.shape}.")
        try:
            numbers = np.broadcast_to(result.astype(complex).ravel(), len(X))
        except (TypeError, ValueError):
            raise DataError(f"The function must give numbers, not {result.ravel()[0]!r}.") from None
        if result.dtype.kind == "O" and all(value is None for value in result.flat):
            raise DataError("The function must give numbers, not None.")
        return np.where(numbers.imag == 0, numbers.real, math.nan)

    return values


def _by_sympy(expr: sp.Expr, point: dict[sp.Symbol, float]) -> Any:
    """Slower than the package's own evaluator, but it knows integrals, series and every special function."""
    try:
        with MPMATH_LOCK:
            value = expr.evalf(16, subs={symbol: sp.Float(number, _DIGITS) for symbol, number in point.items()})
            value = value if value.is_number and not value.has(sp.Function) else value.doit().evalf(16)
    except (ValueError, ZeroDivisionError, OverflowError):  # mpmath's ways to say that there is a pole.
        return None
    if not value.is_number or value.has(sp.Function):
        raise UnsupportedError(f"Cannot take values of {expr}.")
    return value if value.is_Number else None


def precise_values(expr: sp.Expr, symbols: Sequence[sp.Symbol], digits: int = _DIGITS) -> Values:
    """By mpmath, once for each distinct setting of the symbols that the formula uses."""
    used = [k for k, symbol in enumerate(symbols) if symbol in expr.free_symbols]
    inputs, evaluator = [symbols[k] for k in used], None
    with suppress(UnsupportedError):
        evaluator = Evaluator([expr], inputs)

    def value(numbers: list[float]) -> float:
        point = dict(zip(inputs, numbers))
        try:
            found = _by_sympy(expr, point) if evaluator is None else evaluator(point)[0]
        except OutOfReach:
            found = _by_sympy(expr, point) if max(map(abs, numbers), default=0) < 1e6 else None
        return math.nan if found is None else float(found)

    def values(X: np.ndarray) -> np.ndarray:
        points, places = np.unique(X[:, used], axis=0, return_inverse=True)
        with context().workdps(digits):
            return np.array([value(point) for point in points.tolist()])[places.ravel()]

    return values


def is_lowered(expr: sp.Expr) -> bool:
    """Whether the kernels have all of its functions."""
    try:
        lower(expr, list(expr.free_symbols))
    except UnsupportedError:
        return False
    return True


def _scipy_values(expr: sp.Expr, symbols: Sequence[sp.Symbol]) -> Values:
    """By scipy's special functions and quadrature, which are far quicker, and by mpmath wherever they give nothing."""
    precise = precise_values(expr, symbols)
    if expr.atoms(AppliedUndef):
        return precise
    unnamed = {symbol: sp.Dummy() for symbol in {*symbols, *expr.atoms(sp.Symbol)}}  # No name reaches Python's parser.

    @cache
    def compiled() -> Values:
        function = sp.lambdify([unnamed[symbol] for symbol in symbols], expr.xreplace(unnamed), "scipy")
        return callable_values(np.vectorize(function) if expr.has(sp.Integral, sp.Sum) else function, symbols)

    def values(X: np.ndarray) -> np.ndarray:
        try:
            found = compiled()(X)
        except (NameError, NotImplementedError, TypeError, ValueError, ArithmeticError):  # scipy lacks a function.
            return precise(X)
        if (is_missing := np.isnan(found)).any():  # Its domains are narrower, as for uppergamma(-1/2, x).
            found[is_missing] = precise(X[is_missing])
        return found

    return values


def quick_values(formula: sp.Expr | Routine, symbols: Sequence[sp.Symbol]) -> Values:
    """In doubles where the kernels or scipy have all of its functions, and else by mpmath."""
    try:
        program = lower(formula, symbols)
    except UnsupportedError:
        return _scipy_values(formula.inlined()[0] if isinstance(formula, Routine) else formula, symbols)
    return lambda X: run(program, X)[:, 0]


def accurate_values(expr: sp.Expr, symbols: Sequence[sp.Symbol], trial: np.ndarray, precision: float) -> Values:
    """In doubles, unless they miss a relative `precision` at the trial points, as coth(x) - 1/x does near 0."""
    quick, precise = quick_values(expr, symbols), precise_values(expr, symbols, 2 * _DIGITS)
    truth = precise(trial)
    known = np.isfinite(truth)
    typical = np.median(np.abs(truth[known])) if known.any() else 0.0
    has_root = known.any() and truth[known].min() <= 0 <= truth[known].max()
    allowed = precision * np.maximum(np.abs(truth), typical * has_root)
    return quick if (np.abs(quick(trial) - truth) <= allowed)[known].all() else precise
