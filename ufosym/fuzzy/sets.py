"""Membership functions, as sympy expressions of their variable.

Parameters may be symbols. A float is read as the decimal that it prints as, so corners and alpha-cuts are exact.
"""

from typing import TypeAlias

import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.core.steps import call, greatest, least
from ufosym.syntax.numbers import exact

Value: TypeAlias = sp.Expr | float | str


def _ordered(shape: str, *corners: Value) -> list[sp.Expr]:
    points = [exact(corner) for corner in corners]
    if any((right - left).is_extended_negative for left, right in zip(points, points[1:])):
        raise SettingError(f"The corners of a {shape} must not decrease, but they are {corners}.")
    return points


def _positive(name: str, value: Value) -> sp.Expr:
    if exact(value).is_positive is False:
        raise SettingError(f"{name} must be a positive number, not {value}.")
    return exact(value)


def _ratio(above: sp.Expr, below: sp.Expr) -> sp.Expr:
    """Not distributed, so that it is exactly zero where `above` is."""
    return above / below if above.is_Number or below == 1 else sp.Mul(1 / below, above, evaluate=False)


def _edge(x: sp.Expr, foot: sp.Expr, top: sp.Expr, direction: int) -> sp.Expr:
    """The line that is 0 at `foot` and 1 at `top`."""
    if foot.is_infinite or top.is_infinite:
        return sp.S.One
    if foot == top:
        return sp.Piecewise((1, x >= top if direction > 0 else x <= top), (0, True))
    return _ratio(direction * (x - foot), direction * (top - foot))


def trapezoid(x: Value, a: Value, b: Value, c: Value, d: Value) -> sp.Expr:
    """Rises from a to b, is 1 up to c and falls to d. Equal corners make a step; an infinite one, an open shoulder.

    >>> trapezoid(sp.Symbol("x"), 20, 30, float("inf"), float("inf"))
    Max(0, Min(1, (x - 20)/10))
    """
    x, (a, b, c, d) = exact(x), _ordered("trapezoid", a, b, c, d)
    return greatest(0, least(1, _edge(x, a, b, 1), _edge(x, d, c, -1)))


def triangle(x: Value, a: Value, b: Value, c: Value) -> sp.Expr:
    """Rises from a to 1 at b, and falls to c."""
    a, b, c = _ordered("triangle", a, b, c)
    return trapezoid(x, a, b, b, c)


def gaussian(x: Value, center: Value, width: Value) -> sp.Expr:
    """exp(-(x - center)**2/(2*width**2))."""
    return sp.exp(-((exact(x) - exact(center)) ** 2) / (2 * _positive("width", width) ** 2))


def bell(x: Value, center: Value, width: Value, slope: Value) -> sp.Expr:
    """The generalised bell, `1/(1 + abs((x - center)/width)**(2*slope))`: one half at `width` from its centre."""
    distance = _ratio(call(sp.Abs, exact(x) - exact(center)), _positive("width", width))
    return 1 / (1 + distance ** (2 * _positive("slope", slope)))


def sigmoid(x: Value, center: Value, slope: Value) -> sp.Expr:
    """1/(1 + exp(-slope*(x - center))), written with tanh, which cannot overflow. A negative slope falls."""
    if exact(slope).is_zero:
        return sp.S.Half
    return sp.S.Half + call(sp.tanh, _ratio(exact(x) - exact(center), 2 / exact(slope))) / 2


def s_shape(x: Value, a: Value, b: Value) -> sp.Expr:
    """Rises from 0 at a to 1 at b along two parabolas."""
    x, (a, b) = exact(x), _ordered("curve", a, b)
    if a == b:
        return _edge(x, a, b, 1)
    lower, upper = (2 * _ratio(x - end, b - a) ** 2 for end in (a, b))
    return sp.Piecewise((0, x <= a), (lower, x <= (a + b) / 2), (1 - upper, x < b), (1, True))


def z_shape(x: Value, a: Value, b: Value) -> sp.Expr:
    """Falls from 1 at a to 0 at b along two parabolas."""
    a, b = _ordered("curve", a, b)
    return s_shape(-exact(x), -b, -a)
