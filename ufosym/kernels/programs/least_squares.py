"""The one least-squares core: Levenberg-Marquardt on a flat program, with its outer weights solved linearly.

A program's last `linear` instructions are add_scaled steps that hold parameters 0..linear-1. `table` has shape
(variables + 2, rows): the inputs, then the target, then the weight that multiplies each residual.
`algebra` comes from `algebra_space`. After a fit, the upper triangle of algebra[GRAM]
is the Gram matrix of the weighted Jacobian, with the residual as its last column.
"""

import math

import numpy as np

from ufosym.kernels.compiling import helper, kernel
from ufosym.kernels.programs.evaluation import COLUMNS, VALUES, aligned_zeros, backward, forward, load_tile, padded
from ufosym.kernels.programs.tiles import assign, dot, multiply, multiply_add, weighted_difference
from ufosym.kernels.vector.lanes import WIDTH

GRAM, _TRIAL, _FACTOR, VECTORS = range(4)
LOWER, UPPER, _BEST, STEP = range(4)  # Rows of algebra[VECTORS].
_DEPENDENT = 1e-14  # A column that keeps less of its squared norm than this adds nothing to those before it.
_SMALLEST_DAMPING, _LARGEST_DAMPING = 1e-13, 1e7
_UPHILL_STEPS = 2
_FIRST_STEP_GRACE = 30.0  # Far from the minimum, a linear model underrates what is to gain.


def algebra_space(parameters: int) -> np.ndarray:
    """Scratch space for a fit, with no bounds set."""
    size = max(parameters + 1, 4)
    algebra = aligned_zeros(4, size, (size // WIDTH + 1) * WIDTH)
    algebra[VECTORS, LOWER], algebra[VECTORS, UPPER] = -np.inf, np.inf
    return algebra


@helper
def solve_normal(gram: np.ndarray, size: int, linear: int, damping: float, algebra: np.ndarray) -> float:
    """Put the damped Gauss-Newton step in algebra[VECTORS, STEP], and return the squared error it expects.

    Damping applies to what the linear columns leave of the others, which is variable projection.
    """
    factor, step = algebra[_FACTOR], algebra[VECTORS, STEP]
    width = padded(size + 1)  # Whole rows go through vector code; what lies outside the upper triangle is never read.
    for i in range(size + 1):
        assign((factor[i], gram[i], width))
    for k in range(size):
        if k == linear:
            for j in range(linear, size):
                factor[j, j] *= 1.0 + damping
        if not factor[k, k] > _DEPENDENT * gram[k, k]:
            factor[k, k] = math.inf
            continue
        row, scale = factor[k], -1.0 / factor[k, k]
        for i in range(k + 1, size + 1):
            multiply_add((factor[i], row, row[i] * scale, factor[i], width))
    for k in range(size - 1, -1, -1):
        rest = factor[k, size]
        for j in range(k + 1, size):
            rest -= factor[k, j] * step[j]
        step[k] = rest / factor[k, k] if factor[k, k] < math.inf else 0.0
    return factor[size, size]


@helper
def accumulate(
    code: np.ndarray,
    size: int,
    full: bool,
    resume: int,
    table: np.ndarray,
    rows: int,
    work: np.ndarray,
    gram: np.ndarray,
) -> None:
    """The Gram matrix of `size` columns and the residual: of all parameters if `full`, else of the linear ones.

    Rows that fit one tile stay in the registers, so only the active part of code[resume:] runs again; -1 runs all.
    """
    tile = work.shape[2] - WIDTH
    values, columns = work[VALUES], work[COLUMNS]
    target, weight = columns[columns.shape[0] - 3], columns[columns.shape[0] - 2]
    fresh = resume < 0 or rows > tile
    for start in range(0, rows, tile):
        count = min(tile, rows - start)
        length = padded(count)
        forward(code, 0 if fresh else resume, fresh, table, start, count, values)
        if fresh:
            load_tile(target, table[table.shape[0] - 2], start, count, 0.0)
            load_tile(weight, table[table.shape[0] - 1], start, count, 0.0)
        if full:
            backward(code, weight, length, work)
        else:
            for k in range(size):
                multiply((columns[k], weight, values[code[code.size - size + k].a], length))
        weighted_difference((columns[size], weight, target, values[code.size - 1], length))
        for i in range(size + 1):
            for j in range(i, size + 1):
                gram[i, j] = dot((columns[i], columns[j], length)) + (gram[i, j] if start else 0.0)


@helper
def _hold_at_bounds(size: int, algebra: np.ndarray) -> None:
    """Take out of the next step each parameter that the gradient presses against its bound."""
    gram, vectors = algebra[GRAM], algebra[VECTORS]
    for k in range(size):
        if vectors[_BEST, k] == (vectors[UPPER, k] if gram[k, size] > 0.0 else vectors[LOWER, k]):
            gram[k, k] = math.inf


@kernel
def fit_program(
    code: np.ndarray,
    size: int,
    linear: int,
    table: np.ndarray,
    rows: int,
    steps: int,
    tolerance: float,
    floor: float,
    bar: float,
    work: np.ndarray,
    algebra: np.ndarray,
) -> tuple[float, int]:
    """Fit the `size` parameters of `code` in place, on the first `rows` rows. Returns (squared error, passes).

    It stops after `steps` trials, at a squared error of `floor`, or when a step can gain less than the fraction
    `tolerance` or cannot get below `bar`. A program that is undefined at its start has infinite error.
    """
    gram, trial, vectors = algebra[GRAM], algebra[_TRIAL], algebra[VECTORS]
    best, step = vectors[_BEST], vectors[STEP]
    error, damping, passes, resume, leeway = math.inf, 1e-3, 0, -1, 0
    for attempt in range(steps + 1):
        expected = 0.0
        if linear:
            accumulate(code, linear, False, resume, table, rows, work, trial)
            expected = solve_normal(trial, linear, linear, 0.0, algebra) - 1e-10 * trial[linear, linear]
            for k in range(linear):
                code[code.size - linear + k].number += step[k]
            resume = code.size - linear
            passes += 1
        measured = expected < (math.inf if leeway else error)
        if measured:
            accumulate(code, size, True, resume, table, rows, work, trial)
            passes += 2
        resume, from_best = 0, True
        if measured and trial[size, size] < error:
            error = trial[size, size]
            damping = max(damping * (0.05 if attempt else 1.0), _SMALLEST_DAMPING)
            leeway = _UPHILL_STEPS if damping < 1e-5 else 0
            for instruction in code:
                if instruction.column >= 0:
                    best[instruction.column] = instruction.number
            for i in range(size + 1):
                assign((gram[i], trial[i], padded(size + 1)))
            _hold_at_bounds(size, algebra)
            if error <= floor or attempt == steps:
                break
            expected = solve_normal(gram, size, linear, _SMALLEST_DAMPING, algebra)
            if error - expected <= tolerance * error or expected > bar * (1.0 if attempt else _FIRST_STEP_GRACE):
                break
            if expected > 0.1 * error:
                leeway = 0
        elif error == math.inf:
            return error, passes
        elif measured and leeway and trial[size, size] < math.inf:
            # A long step along a curved valley lands on its wall. The next one, from there, often finds the floor.
            leeway, from_best = leeway - 1, False
        else:
            damping, leeway = max(damping * 12.0, 1e-4 if damping > 1e-7 else damping * 1e3), 0
            if damping > _LARGEST_DAMPING or size == linear:
                break
        solve_normal(gram if from_best else trial, size, linear, damping * (1.0 if from_best else 1e3), algebra)
        for instruction in code:
            k = instruction.column
            if k >= 0:
                moved = (best[k] if from_best else instruction.number) + step[k]
                instruction.number = min(max(moved, vectors[LOWER, k]), vectors[UPPER, k])
    for instruction in code:
        if instruction.column >= 0:
            instruction.number = best[instruction.column]
    return error, passes
