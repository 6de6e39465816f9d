"""Inverting a learned monotone neuron: in closed form, or by a fixed number of steps that every exporter can print."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy as sp

from ufosym.core.numeric import evaluate
from ufosym.core.routine import Routine
from ufosym.core.trees import as_float
from ufosym.networks.calls import Names
from ufosym.networks.elementary import invert

_BISECTIONS, _NEWTON_STEPS = 36, 2
_REAL = sp.Dummy(real=True)


def at(expr: sp.Expr, y: sp.Symbol, values: np.ndarray | Sequence[float]) -> np.ndarray:
    return evaluate(sp.S(expr), [y], np.asarray(values, dtype=float)[:, None])


@lru_cache(maxsize=256)  # A fit asks about the same terms for each model that it tries.
def slope_of(expr: sp.Expr, y: sp.Symbol) -> sp.Expr:
    return expr.xreplace({y: _REAL}).diff(_REAL).xreplace({_REAL: y})


def increasing_range(h: sp.Expr, y: sp.Symbol, low: float, high: float) -> tuple[float, float]:
    """[low, high], widened by up to 100 widths each way for as long as h keeps rising."""
    ends = []
    for edge, direction in ((low, -1), (high, 1)):
        grid = edge + direction * (high - low) * np.append(0, np.geomspace(1e-4, 100, 600))
        values, slopes = at(h, y, grid), at(slope_of(h, y), y, grid)
        with np.errstate(all="ignore"):
            rising = (slopes[1:] > 0) & np.isfinite(slopes[1:] + values[1:]) & (direction * np.diff(values) > 0)
        ends.append(float(grid[np.argmin(np.append(rising, False))]))
    return ends[0], ends[1]


def closed_inverse(h: sp.Expr, y: sp.Symbol, s: sp.Symbol, low: float, high: float) -> sp.Expr | None:
    """The y in [low, high] at which h equals s, where it has a formula that loses no digits to speak of."""
    forms = [invert(h, y, s), invert(h.xreplace({y: -y}), y, s)]
    forms = [forms[0], None if forms[1] is None else -forms[1]]
    for u in sorted({y} | {p.base for p in h.atoms(sp.Pow) if p.exp == 2} | h.atoms(sp.exp, sp.log), key=str):
        v = sp.Dummy()
        quadratic = h.xreplace({u**2: v**2}).subs(u, v)
        if not quadratic.has(y) and quadratic.is_polynomial(v) and sp.degree(quadratic, v) == 2:
            a, b, c = sp.Poly(quadratic, v).all_coeffs()
            root = sp.sqrt(b**2 + 4 * a * (s - c))
            forms += [invert(u, y, (sign * root - b) / (2 * a)) for sign in (1, -1)]
    grid = np.linspace(low, high, 33)[1:-1]
    for form in forms:
        if form is not None and np.allclose(at(form, s, at(h, y, grid)), grid, rtol=1e-11, atol=1e-11 * (high - low)):
            return form
    return None


def solved(
    h: sp.Expr, y: sp.Symbol, total: sp.Expr, inputs: Sequence[sp.Symbol], span: tuple[float, float], beyond: str
) -> sp.Expr | Routine:
    """The y with h(y) = total, for an h that rises over `span`.

    For a total beyond h's reach, `beyond` asks for the end of its range ("clipped"), for NaN ("undefined"), or for
    whichever makes the shorter formula ("any").
    """
    s = sp.Dummy()
    low, high = increasing_range(h, y, *span)
    least, most = map(as_float, at(h, y, [low, high]))
    if (inverse := closed_inverse(h, y, s, *span)) is not None:
        width = float(most - least)
        probes = at(inverse, s, [float(least) - 1e6 * width, float(most) + 1e6 * width, -1e300, 1e300])
        if beyond == "clipped" and np.isnan(probes[::2]).all():
            total = sp.Max(least, total, evaluate=False)
        if beyond == "clipped" and np.isnan(probes[1::2]).all():
            total = sp.Min(most, total, evaluate=False)
        return inverse.xreplace({s: total})
    names = Names(symbol.name for symbol in inputs)
    goal, guess = sp.Symbol(names.fresh(["goal"])), as_float((low + high) / 2)
    steps = [(goal, sp.Min(most, sp.Max(least, total, evaluate=False), evaluate=False))]
    if beyond == "undefined":
        raw = sp.Symbol(names.fresh(["total"]))
        steps = [(raw, total), (goal, sp.Piecewise((raw, (least <= raw) & (raw <= most)), (sp.nan, True)))]
    shape = sp.horner(h, y) if h.is_polynomial(y) and not any(p.base.is_Add for p in h.atoms(sp.Pow)) else h
    width, slope = (high - low) / 2, slope_of(h, y)
    for k in range(_BISECTIONS + _NEWTON_STEPS):
        gap = sp.Add(goal, -shape.xreplace({y: guess}))
        if k < _BISECTIONS:
            width /= 2
            move = as_float(width) * sp.sign(gap, evaluate=False)
        else:  # Never further than the bisection left open, however flat h is.
            newton = gap / sp.Max(slope.xreplace({y: guess}), as_float(1e-300), evaluate=False)
            move = sp.Max(as_float(-width), sp.Min(as_float(width), newton, evaluate=False), evaluate=False)
        steps.append((symbol := sp.Symbol(names.numbered("y")), guess + move))
        guess = symbol
    return Routine(tuple(inputs), tuple(steps), (guess,))
