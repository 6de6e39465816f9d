"""Fits that make the worst residual least, so that the largest errors are equal in size: "equal ripple"."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

# From parameter values to the residuals, shape (rows,), and their slopes, shape (rows, parameters).
Residuals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_RANK_LIMIT = 1e-14  # A column of length 1 that adds less than this to the others holds only rounding.
_MOST_INTERIOR_STEPS = 50  # Ten to twenty are usual.
_SAMPLE_ROWS = 2048
_TO_BOUNDARY = 0.99  # How much of the way to the nearest constraint an interior step goes.
_STEP_LENGTHS = (1.0, 0.5, 0.2, 0.05, 0.01)


def _longest_step(values: np.ndarray, change: np.ndarray) -> float:
    """Up to 1, the longest that keeps the values positive."""
    return _TO_BOUNDARY / max(float(np.max(-change / values)), _TO_BOUNDARY)


def _chebyshev_program(basis: np.ndarray, b: np.ndarray, precision: float) -> np.ndarray:
    """Minimise t subject to -t <= basis @ x - b <= t, by Mehrotra's interior-point method.

    Unlike Remez's exchange it needs no alternation theorem, so it serves any number of variables. On these small dense
    programs it is many times quicker than scipy's `linprog`.
    """
    ones = np.ones((len(b), 1))
    sides = np.block([[basis, -ones], [-basis, -ones]])
    x = np.zeros(sides.shape[1])
    x[-1] = 1.5 * np.abs(b).max()
    slack, dual = np.concatenate([b, -b]) + x[-1], np.full(len(sides), 1 / len(sides))
    for _ in range(_MOST_INTERIOR_STEPS):
        gap, ratio = float(slack @ dual), dual / slack
        if not gap > precision * max(x[-1], 1e-6):
            break
        normal = (sides.T * ratio) @ sides
        normal.flat[:: len(x) + 1] *= 1 + 1e-13  # Keeps it regular where the solution is not unique.
        pull = np.zeros(len(sides))
        for is_predictor in (True, False):
            right = -(pull @ sides)
            right[-1] -= 1
            step = np.linalg.solve(normal, right)
            slack_step = -(sides @ step)
            dual_step = pull - dual - ratio * slack_step
            primal_length, dual_length = _longest_step(slack, slack_step), _longest_step(dual, dual_step)
            if is_predictor:
                reached = (slack + primal_length * slack_step) @ (dual + dual_length * dual_step)
                pull = ((reached / gap) ** 3 * gap / len(sides) - slack_step * dual_step) / slack
        x, slack, dual = x + primal_length * step, slack + primal_length * slack_step, dual + dual_length * dual_step
    return x[:-1]


def _by_exchange(basis: np.ndarray, b: np.ndarray, precision: float) -> np.ndarray:
    """A long table is solved on a sample, which its worst rows join until none is worse than the sample's."""
    if len(b) <= 2 * _SAMPLE_ROWS:
        return _chebyshev_program(basis, b, precision)
    # The rows that weigh most in each column keep the sample's columns independent.
    rows, misses = np.union1d(np.arange(0, len(b), len(b) // _SAMPLE_ROWS), np.abs(basis).argmax(axis=0)), np.abs(b)
    for _ in range(_MOST_INTERIOR_STEPS):
        rows = np.union1d(rows, np.argpartition(misses, -_SAMPLE_ROWS // 8)[-_SAMPLE_ROWS // 8 :])
        x = _chebyshev_program(basis[rows], b[rows], precision)
        misses = np.abs(basis @ x - b)
        if misses.max() <= misses[rows].max() * (1 + precision):
            break
    return x


def linear_minimax(A: np.ndarray, b: np.ndarray, precision: float = 1e-3) -> np.ndarray:
    """The x that makes the largest of |A @ x - b| least, to a relative `precision`. Redundant columns get 0.

    >>> t = np.linspace(0, 1, 101)
    >>> linear_minimax(np.column_stack([t**0, t]), t**2, 1e-9).round(6)
    array([-0.125,  1.   ])
    """
    x, lengths = np.zeros(A.shape[1]), np.linalg.norm(A, axis=0) + 1e-300
    if not A.any():
        return x
    basis, triangle, order = qr(A / lengths, mode="economic", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _RANK_LIMIT)
    basis = basis[:, :rank]
    along = b @ basis
    rest = b - basis @ along
    if unit := np.abs(rest).max():
        along += unit * _by_exchange(basis, rest / unit, precision)
    x[order[:rank]] = solve_triangular(triangle[:rank, :rank], along, check_finite=False)
    return x / lengths


def least_squares(A: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By pivoted QR, as the normal equations would lose the digits that a tight tolerance needs."""
    rows, columns = A.shape
    lengths = np.sqrt(np.einsum("ij,ij->j", A, A)) + 1e-300
    right = b if rows >= columns else np.pad(b, (0, columns - rows))
    pivots = np.zeros(columns, np.int32)
    return lapack.dgelsy(A / lengths, right, pivots, _RANK_LIMIT, 40 * (columns + 2), True)[1][:columns] / lengths


def worst(residuals: np.ndarray) -> float:
    """The largest size among them; infinite if any is undefined."""
    largest = float(np.abs(residuals).max())
    return math.inf if math.isnan(largest) else largest


def root_mean_square(residuals: np.ndarray) -> float:
    """Infinite if any is undefined."""
    largest = worst(residuals)
    return largest * math.sqrt(np.mean((residuals / largest) ** 2)) if 0 < largest < math.inf else largest


def descend(
    model: Residuals,
    start: np.ndarray,
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
    norm: Callable[[np.ndarray], float],
    steps: int,
    precision: float,
) -> tuple[np.ndarray, float]:
    """Gauss-Newton in any `norm`, given what minimises that norm of A @ x - b. Returns the values and their norm.

    A step that overshoots a curved valley is corrected by a second one before it is shortened.
    """
    values, (residuals, slopes) = start, model(start)
    error = norm(residuals)
    for _ in range(steps if len(start) else 0):
        if not (0 < error < math.inf and np.isfinite(slopes).all()):
            break
        step = solve(slopes, -residuals)
        if not norm(residuals + slopes @ step) < error * (1 - precision):
            break
        for length in _STEP_LENGTHS:
            trial = values + length * step
            found = model(trial)
            if error <= norm(found[0]) < math.inf and np.isfinite(found[1]).all():
                trial = trial + least_squares(found[1], residuals + length * (slopes @ step) - found[0])
                found = model(trial)
            if norm(found[0]) < error:
                break
        else:
            break
        values, (residuals, slopes), error = trial, found, norm(found[0])
    return values, error


def equal_ripple(
    model: Residuals, start: np.ndarray, precision: float = 1e-3, steps: int = 12
) -> tuple[np.ndarray, float]:
    """The values near `start` whose worst residual is least, and that residual (Osborne and Watson's method).

    >>> t = np.linspace(0, 1, 101)
    >>> def model(c):
    ...     return np.exp(c * t) - (1 + t), (t * np.exp(c * t))[:, None]
    >>> values, error = equal_ripple(model, np.array([1.0]), 1e-9)
    >>> round(float(model(values)[0].max()), 6), round(float(model(values)[0].min()), 6)
    (0.064358, -0.064358)
    """
    return descend(model, start, lambda A, b: linear_minimax(A, b, precision), worst, steps, precision)
