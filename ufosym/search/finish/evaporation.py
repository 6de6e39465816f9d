"""Undoes parameter evaporation, in which a fit drives constants towards zero or infinity for no gain.

If x is 0 or above 0.1, the rows cannot tell exp(-1e19*x) from exp(-100*x). The first overflows just past them.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np
import sympy as sp
from scipy.linalg import qr, solve_triangular

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Likelihood
from ufosym.fitting.parameters import with_values
from ufosym.fitting.snapping import fitted_floats
from ufosym.numerics.evaluation import run, run_with_jacobian
from ufosym.numerics.lowering import lower

_UNSEEN = 0.01  # Standard errors by which the fit moves, at most, when such constants grow by a factor of e.
_SAME_FIT = 0.5  # Nats. It is what a move of one standard error costs.
_ENDLESS = 6  # Decades. A plateau that goes on so far is taken to have no end.
_WIDEST = 100  # Constants are moved within 1e-100 and 1e100, so that an overflow is not taken for the plateau's edge.


def _unseen_directions(information: np.ndarray) -> np.ndarray:
    """Rows of whole powers of the constants, whose growth together leaves the fit as it is. By a pivoted QR."""
    triangle, order = qr(information, mode="r", pivoting=True)
    rank, count = int((np.abs(triangle.diagonal()) > _UNSEEN).sum()), len(order)
    makeup = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]) if rank else np.zeros((0, count))
    return np.hstack([-np.rint(makeup.T), np.eye(count - rank)])[:, np.argsort(order)]


def _at_the_edge(values: np.ndarray, powers: np.ndarray, fits: Callable[[np.ndarray], bool]) -> np.ndarray:
    """The values after as many decades as keep the fit, if the plateau ends on this side and not on the other."""

    def moved(decades: int) -> np.ndarray:
        return values * 10.0 ** (decades * powers)

    moving = powers != 0
    room = int(((_WIDEST - np.sign(powers) * np.log10(np.abs(values)))[moving] / np.abs(powers[moving])).min())
    if room < 1 or not fits(moved(-_ENDLESS)) or fits(moved(room)):
        return values
    return moved(bisect_left(range(1, room), True, key=lambda decades: not fits(moved(decades))))


def without_evaporation(
    expr: sp.Expr, symbols: Sequence[sp.Symbol], X: np.ndarray, data: Dataset, likelihood: Likelihood
) -> sp.Expr:
    """With such constants at the nearest scale that the rows can see. X holds the `symbols` on the rows of `data`."""
    form, start = fitted_floats(expr)
    program = lower(form, symbols, start)
    values = np.array([start[parameter] for parameter in program.parameters])
    if not len(values) or not values.all():
        return expr
    with np.errstate(all="ignore"):
        f, slopes = run_with_jacobian(program, X)
        if not np.isfinite(f).all():
            return expr
        likelihood = likelihood.fitted(data, f, len(values))
        information = likelihood.information(data, f, np.nan_to_num(slopes * values, posinf=0.0, neginf=0.0))
        if not np.isfinite(information).all() or not math.isfinite(misfit := likelihood.negative_log(data, f)):
            return expr

        def fits(trial: np.ndarray) -> bool:
            f = run(lower(form, symbols, dict(zip(program.parameters, trial))), X)[:, 0]
            return bool(np.isfinite(f).all() and likelihood.negative_log(data, f) <= misfit + _SAME_FIT)

        moved = values
        for powers in _unseen_directions(information):
            moved = _at_the_edge(_at_the_edge(moved, powers, fits), -powers, fits)
    return expr if (moved == values).all() else with_values(form, start | dict(zip(program.parameters, moved)))
