"""Inverting a learned monotone neuron: in closed form, or by a fixed number of steps that every exporter can print."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import sympy as sp

from ufosym.core.routine import Routine
from ufosym.core.steps import Steps, clamped, greatest, substituted
from ufosym.core.trees import as_float
from ufosym.networks.equations.elementary import invert
from ufosym.numerics.evaluation import evaluate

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


@lru_cache(maxsize=8)  # Each prediction of an iterate asks again.
def solved(
    h: sp.Expr, y: sp.Symbol, total: sp.Expr, inputs: Sequence[sp.Symbol], span: tuple[float, float], beyond: str
) -> sp.Expr | Routine:
    """The y with h(y) = total, for an h that rises over `span`.

    For a total beyond h's reach, `beyond` asks for the end of its range ("clipped"), for NaN ("undefined"), or for
    whichever makes the shorter formula ("any").
    """
    s = sp.Dummy()
    low, high = increasing_range(h, y, *span)
    if (inverse := closed_inverse(h, y, s, *span)) is not None:
        least, most = map(as_float, at(h, y, [low, high]))
        width = float(most - least)
        probes = at(inverse, s, [float(least) - 1e6 * width, float(most) + 1e6 * width, -1e300, 1e300])
        if beyond == "clipped" and np.isnan(probes[::2]).all():
            total = sp.Max(least, total, evaluate=False)
        if beyond == "clipped" and np.isnan(probes[1::2]).all():
            total = sp.Min(most, total, evaluate=False)
        return inverse.xreplace({s: total})
    return _by_bisection(h, y, total, Steps(inputs), (low, high), beyond)


def _by_bisection(
    h: sp.Expr, y: sp.Symbol, total: sp.Expr, steps: Steps, ends: tuple[float, float], beyond: str
) -> Routine:
    least, most = map(as_float, at(h, y, ends))
    total = steps.assign(total, "total")
    inside = sp.Piecewise((total, (least <= total) & (total <= most)), (sp.nan, True))
    goal = steps.assign(inside if beyond == "undefined" else clamped(total, least, most), "goal")
    shape = sp.horner(h, y) if h.is_polynomial(y) and not any(p.base.is_Add for p in h.atoms(sp.Pow)) else h
    gap, reach = goal - shape, sp.Dummy()
    bisection = y + reach * sp.sign(gap, evaluate=False)
    # Never further than the bisection left open, however flat h is.
    newton = y + clamped(gap / greatest(slope_of(h, y), as_float(1e-300)), -reach, reach)
    guess = as_float(sum(ends) / 2)
    for k, step in enumerate([bisection] * _BISECTIONS + [newton] * _NEWTON_STEPS):
        width = (ends[1] - ends[0]) / 2 ** (min(k + 1, _BISECTIONS) + 1)
        guess = steps.assign(substituted(step, {y: guess, reach: as_float(width)}), "y")
    return steps.routine([guess])
