"""Reads a number that the user has given."""

import math
from numbers import Real
from typing import Any

import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.syntax import parse


def exact(value: Any) -> sp.Expr:
    """A number as an exact sympy number, and an expression as it is. Text is parsed."""
    value = parse(value) if isinstance(value, str) else value
    if isinstance(value, sp.Expr) and not value.is_Float:
        return value
    if not isinstance(value, Real | sp.Float) or math.isnan(value):
        raise SettingError(f"Expected a number or a formula, not {value!r}.")
    return sp.Rational(repr(float(value))) if math.isfinite(value) else math.copysign(1, value) * sp.oo


def without_decimals(expr: sp.Expr) -> sp.Expr:
    """Decimals as the fractions that they spell."""
    return expr.xreplace({number: sp.Rational(repr(float(number))) for number in expr.atoms(sp.Float)})
