"""From the genes of classic UFO and of EPR to molds, and the error of each mold under its best outer weights."""

import math

import numpy as np

from ufosym.kernels.compiling import helper, kernel
from ufosym.kernels.molds.batches import lower_mold
from ufosym.kernels.molds.canonical import append_node
from ufosym.kernels.molds.nodes import BLOCK, DETACHED, EXP, IDENTITY, TERM, VARIABLE
from ufosym.kernels.programs.least_squares import GRAM, STEP, VECTORS, accumulate, solve_normal

# A block's genes: these five, then an operator, a weight a and an exponent b for each variable.
OUTER, FUNCTION, W, C, A0, SLOTS = range(6)
OPERATORS = "+-*/"
ADD, SUBTRACT, MULTIPLY, DIVIDE = range(4)


@helper
def _begin(mold: np.ndarray, bias: bool) -> None:
    mold[0].span = 0
    append_node(mold, DETACHED, BLOCK, IDENTITY, 1.0, 0)
    append_node(mold, 0, TERM, IDENTITY, 1.0 if bias else 0.0, 0)


@helper
def _append_argument(mold: np.ndarray, block: int, genes: np.ndarray, first_variable: int) -> None:
    """a0 op a1*x1**b1 op ..., under ordinary precedence. Constant products merge, and zero ones go.

    The variables' logarithms follow them in the table, so the real powers of a product cost one exp in all.
    """
    count, constant, powers = (genes.size - SLOTS) // 3, 0.0, 0
    term = append_node(mold, block, TERM, IDENTITY, genes[A0], 0)
    for k in range(count + 1):
        operator = genes[SLOTS + 3 * k] if k < count else ADD
        if operator < MULTIPLY:
            if mold[0].span == term + 1 or mold[term].number == 0.0:
                constant += mold[term].number
                mold[0].span = term
            if k == count:
                break
            term, powers = append_node(mold, block, TERM, IDENTITY, -1.0 if operator == SUBTRACT else 1.0, 0), 0
        a, b = genes[SLOTS + 3 * k + 1], genes[SLOTS + 3 * k + 2]
        mold[term].number *= 1.0 / a if operator == DIVIDE else a
        b = -b if operator == DIVIDE else b
        if 2.0 * b != math.floor(2.0 * b):
            powers = powers or append_node(mold, term, BLOCK, EXP, 1.0, 0)
            append_node(
                mold, append_node(mold, powers, TERM, IDENTITY, b, 0), VARIABLE, first_variable + count + k, 1.0, 0
            )
        elif b != 0.0:
            append_node(mold, term, VARIABLE, first_variable + k, b, 0)
    if constant != 0.0 or mold[0].span == block + 1:
        append_node(mold, block, TERM, IDENTITY, constant, 0)


@kernel
def express_blocks(genes: np.ndarray, first_variable: int, molds: np.ndarray) -> None:
    """genes has shape (candidates, blocks, genes of a block). A product's first w is left to `score_molds`."""
    for k in range(genes.shape[0]):
        mold, term = molds[k], 0
        _begin(mold, True)
        for j in range(genes.shape[1]):
            block = genes[k, j]
            if j == 0 or block[OUTER] < MULTIPLY:
                term = append_node(mold, 0, TERM, IDENTITY, -1.0 if block[OUTER] == SUBTRACT else 1.0, 0)
            else:
                mold[term].number *= 1.0 / block[W] if block[OUTER] == DIVIDE else block[W]
            if block[C] != 0.0:
                exponent = -block[C] if block[OUTER] == DIVIDE else block[C]
                _append_argument(
                    mold, append_node(mold, term, BLOCK, int(block[FUNCTION]), exponent, 0), block, first_variable
                )


@kernel
def express_polynomials(
    exponents: np.ndarray, function: int, apart: bool, bias: bool, first_variable: int, molds: np.ndarray
) -> None:
    """exponents has shape (candidates, terms, 2, variables): outside the function, then inside it.

    With `apart`, each variable gets the function to itself. A term with no factor has the weight zero.
    """
    for k in range(exponents.shape[0]):
        mold = molds[k]
        _begin(mold, bias)
        for j in range(exponents.shape[1]):
            term, inner = append_node(mold, 0, TERM, IDENTITY, 1.0, 0), 0
            for side in range(2):
                for i in range(exponents.shape[3]):
                    if exponents[k, j, side, i] != 0.0:
                        if side and (apart or not inner):
                            inner = append_node(
                                mold, append_node(mold, term, BLOCK, function, 1.0, 0), TERM, IDENTITY, 1.0, 0
                            )
                        append_node(mold, inner or term, VARIABLE, first_variable + i, exponents[k, j, side, i], 0)
            if mold[0].span == term + 1:
                mold[term].number = 0.0


@helper
def _nearest(value: float, low: float, high: float, choices: np.ndarray) -> float:
    best = choices[0] if choices.size else min(max(value, low), high)
    for choice in choices:
        if abs(choice - value) < abs(best - value):
            best = choice
    return best


@helper
def _solve_within(
    size: int, low: float, high: float, choices: np.ndarray, algebra: np.ndarray, weights: np.ndarray
) -> float:
    """Least squares. While a weight after the first is not allowed, the worst is moved and held, and the rest refit."""
    gram, step = algebra[GRAM], algebra[VECTORS, STEP]
    while True:
        error, worst, harm, spread = solve_normal(gram, size, size, 0.0, algebra), 0, 0.0, 0.0
        for k in range(size):
            if gram[k, k] < math.inf:
                weights[k] = step[k]
                spread += step[k] ** 2 * gram[k, k]
                moved = (_nearest(step[k], low, high, choices) - step[k]) ** 2 * gram[k, k]
                if k and moved > harm:
                    worst, harm = k, moved
        if not worst:
            return max(error, 0.0) + 4e-15 * spread  # Normal equations cannot see below this.
        held = weights[worst] = _nearest(step[worst], low, high, choices)
        gram[size, size] += held * (held * gram[worst, worst] - 2.0 * gram[worst, size])
        for k in range(size):
            gram[k, size] -= held * gram[min(k, worst), max(k, worst)] if gram[k, k] < math.inf else 0.0
        gram[worst, worst] = math.inf


@kernel
def score_molds(
    molds: np.ndarray,
    library: np.ndarray,
    macros: np.ndarray,
    code: np.ndarray,
    table: np.ndarray,
    work: np.ndarray,
    algebra: np.ndarray,
    low: float,
    high: float,
    choices: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write each mold's squared error (inf if it is undefined) and count of factors to scores (molds, 2).

    `weights` (molds, outer terms) gets what multiplies each outer term as it stands.
    """
    gram = algebra[GRAM]
    for k in range(scores.shape[0]):
        mold, scales = molds[k], weights[k]
        length, _, size = lower_mold(mold, library, macros, code)
        scores[k, 0], scores[k, 1] = math.inf, 0.0
        for i in range(1, mold[0].span):
            scores[k, 1] += mold[i].kind != TERM
        for i in range(size):
            scales[i], code[length - size + i].number = code[length - size + i].number, 0.0
        accumulate(code[:length], size, False, -1, table, table.shape[1], work, gram)
        total = 0.0
        for i in range(size):
            for j in range(i, size + 1):
                gram[i, j] *= scales[i] * (scales[j] if j < size else 1.0)
            total += gram[i, i]
        if total < 1e300:
            error = _solve_within(size, low, high, choices, algebra, scales)
            scores[k, 0] = error if error >= 0.0 else math.inf
