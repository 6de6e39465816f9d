"""Least squares over a chain of states, by Givens rotations: the square-root information filter and smoother.

The unknowns are x[k], a vector for each node. For each of several right-hand sides c, the equations are

    weights[k] * x[k] = weights[k] * misses[k]                               (misses count for c = 0 only)
    ties[k] * (x[k + 1] - transitions[k] @ x[k]) = ties[k] * pushes[k, :, c]

The work grows in proportion to the nodes, and a transition that magnifies errors, as chaos does, costs no digits.
"""

import math

import numpy as np

from ufosym.kernels.compiling import helper, kernel


@helper
def _rotate(pivot: np.ndarray, row: np.ndarray, column: int) -> float:
    """Mix two rows, which are zero before `column`, so that `row` is zero there too. Returns the cosine."""
    a, b = pivot[column], row[column]
    if b == 0.0:
        return 1.0
    length = math.sqrt(a * a + b * b)
    cosine, sine = a / length, b / length
    upper, lower = pivot[column:], row[column:]
    for k in range(upper.size):
        upper[k], lower[k] = cosine * upper[k] + sine * lower[k], cosine * lower[k] - sine * upper[k]
    return cosine


@kernel
def eliminate_chain(
    weights: np.ndarray,
    misses: np.ndarray,
    ties: np.ndarray,
    transitions: np.ndarray,
    pushes: np.ndarray,
    anchors: np.ndarray,
    row: np.ndarray,
    factor: np.ndarray,
    rest: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill `rest` (nodes, states, sides) with the whitened innovations.

    `shares` (nodes, states) gets each measurement's deviation over that of its innovation, up to a sign.

    `factor` (nodes, states, 2 * states + sides) comes as zeros and gets the triangular factor. Where a tie is zero the
    chain starts anew, and `anchors` weigh that node towards zero. `row` is scratch space for one row of `factor`.
    """
    nodes, states, sides = rest.shape
    for k in range(nodes):
        if k == 0 or ties[k - 1, 0] == 0.0:
            for i in range(states):
                factor[k, i, i] = anchors[i]
        for i in range(states):
            row[:] = 0.0
            row[i], row[2 * states] = weights[k, i], weights[k, i] * misses[k, i]
            shares[k, i] = 1.0
            for j in range(i, states):
                shares[k, i] *= _rotate(factor[k, j], row, j)
            for c in range(sides):
                rest[k, i, c] = row[2 * states + c]
        for i in range(states if k + 1 < nodes and ties[k, 0] != 0.0 else 0):
            for j in range(states):
                row[j], row[states + j] = -ties[k, i] * transitions[k, i, j], ties[k, i] * (i == j)
            for c in range(sides):
                row[2 * states + c] = ties[k, i] * pushes[k, i, c]
            for j in range(states):
                _rotate(factor[k, j], row, j)
            for j in range(states):  # What is left of the row is about the next node.
                row[j], row[states + j] = row[states + j], 0.0
            for j in range(states):
                _rotate(factor[k + 1, j], row, j)


@kernel
def solve_chain(factor: np.ndarray, mix: np.ndarray, out: np.ndarray) -> None:
    """Write x (nodes, states) for the sum of the right-hand sides, each times its entry of `mix`."""
    nodes, states = out.shape
    for k in range(nodes - 1, -1, -1):
        for i in range(states - 1, -1, -1):
            row, total = factor[k, i], 0.0
            for c in range(mix.size):
                total += row[2 * states + c] * mix[c]
            for j in range(i + 1, states):
                total -= row[j] * out[k, j]
            for j in range(states if k + 1 < nodes else 0):
                total -= row[states + j] * out[k + 1, j]
            out[k, i] = total / row[i]
