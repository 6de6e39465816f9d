"""The points at which the output sets of a rule base are sampled."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import LimitError, SettingError
from ufosym.fuzzy.arrays import read_numbers
from ufosym.numerics.evaluation import evaluate, run
from ufosym.numerics.lowering import lower

MOST_POINTS = 10_001
COARSE = 50  # On fewer points, the ways of joining the samples can give centroids 1e-3 of the range apart.
_USUAL_POINTS, _MOST_FITTED_POINTS = 201, 2000
_STEP = 1e-7  # Of the range: the width of a vertical edge.
_TOLERANCE = 1e-5  # Of a set's area: what the chord across one cell may miss.


def output_grid(grid: Any, symbol: sp.Symbol, ends: tuple[float, float] | None, sets: Sequence[sp.Expr]) -> np.ndarray:
    """The given points, or that many even ones. With no grid given, the points follow the shapes of `sets`."""
    count = _USUAL_POINTS if grid is None else int(grid) if isinstance(grid, Integral) else np.size(grid)
    if count > MOST_POINTS:
        raise LimitError(f"The grid of {symbol} has more than {MOST_POINTS} points.")
    if grid is None or isinstance(grid, Integral):
        if ends is None or not np.isfinite(ends).all():
            raise SettingError(f"The output {symbol} needs a finite range: ranges={{{symbol.name!r}: (low, high)}}.")
        points = np.linspace(*ends, max(count, 0))
    else:
        points = read_numbers("grid", grid)
    if points.ndim != 1 or count < 2 or not (np.isfinite(points).all() and (np.diff(points) > 0).all()):
        raise SettingError(f"The grid of {symbol} must be two or more increasing numbers.")
    return _fitted(points, symbol, list(dict.fromkeys(sets))) if grid is None and sets else points


def _fitted(points: np.ndarray, symbol: sp.Symbol, sets: list[sp.Expr]) -> np.ndarray:
    """Adds the numbers that the sets are written with, among which are their feet, then halves the cells that bend."""
    step, corners = _STEP * np.ptp(points), list[float]()
    for membership in sets:
        sides = (0.0, -step, step) if membership.has(sp.Piecewise) else (0.0,)
        corners += [sign * float(n) + side for n in membership.atoms(sp.Number) for sign in (1, -1) for side in sides]
    inside = np.unique([corner for corner in corners if points[0] <= corner <= points[-1]])
    is_free = (abs(points[:, None] - inside) > step / 2).all(axis=1)
    points, program = np.union1d(points[is_free], inside), lower(sets, [symbol])
    while len(points) < _MOST_FITTED_POINTS:
        middles, widths = (points[:-1] + points[1:]) / 2, np.diff(points)
        values, centres = run(program, points[:, None]), run(program, middles[:, None])
        missed = abs(centres - (values[:-1] + values[1:]) / 2) * widths[:, None]
        bent = (missed > _TOLERANCE * (widths @ centres)).any(axis=1) & (widths > 2 * step)
        if len(finer := np.union1d(points, middles[bent])) == len(points):
            break
        points = finer
    return points


def sampled_sets(memberships: Sequence[sp.Expr], symbol: sp.Symbol, points: np.ndarray) -> np.ndarray:
    samples = evaluate(memberships, [symbol], points[:, None]).T
    for membership, curve in zip(memberships, samples):
        if not (abs(curve - 0.5) <= 0.5 + 1e-12).all():
            raise SettingError(f"The set {membership} must lie between 0 and 1 on the range of {symbol}.")
        if not curve.any():
            raise SettingError(f"The set {membership} is zero on the whole grid of {symbol}. Widen or refine the grid.")
    return samples.clip(0, 1)
