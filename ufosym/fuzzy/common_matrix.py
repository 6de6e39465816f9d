"""The common-P test: one P > 0 with A.T @ P @ A - P < 0 for every rule of a discrete Takagi-Sugeno system.

A barrier method finds P, or the dual matrices that show there is none. Either answer is then checked in exact
arithmetic, so the solver's rounding cannot make it wrong.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from scipy import linalg

from ufosym.core.errors import LimitError
from ufosym.core.host import ignoring
from ufosym.fuzzy.arrays import read_square

MOST_STATES = 30
_NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class CommonLyapunov:
    """`status` is "proved" with the matrix `P`, "refuted" if no such P exists, or "undecided".

    "proved" means globally asymptotically stable under any memberships. "refuted" does not mean unstable.
    """

    status: str
    reason: str
    P: np.ndarray | None = None

    def __bool__(self) -> bool:
        return self.status == "proved"


def _whole(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Python integers and their common denominator, which for doubles is a power of two."""
    fractions = np.frompyfunc(Fraction, 1, 1)(values)
    common = max(entry.denominator for entry in fractions.flat)
    return np.frompyfunc(int, 1, 1)(fractions * common), common


def _is_positive_definite(matrix: np.ndarray) -> bool:
    """Exactly, for a symmetric matrix of whole numbers, by Bareiss's elimination."""
    rest, previous = matrix, 1
    while rest.size and rest[0, 0] > 0:
        previous, rest = rest[0, 0], (rest[1:, 1:] * rest[0, 0] - np.outer(rest[1:, 0], rest[0, 1:])) // previous
    return not rest.size


def _symmetric(matrix: np.ndarray) -> np.ndarray:
    return (matrix + matrix.T) / 2


def _proves(P: np.ndarray, matrices: np.ndarray) -> bool:
    P, (rules, unit) = _whole(P)[0], _whole(matrices)
    return _is_positive_definite(P) and all(_is_positive_definite(unit**2 * P - A.T @ P @ A) for A in rules)


def _refutes(duals: list[np.ndarray], matrices: np.ndarray) -> bool:
    """With each Z > 0 and sum(A Z A.T - Z) > 0, the sum of trace(Z (A.T P A - P)) is positive for every P > 0."""
    weights, (rules, unit) = _whole(np.array([_symmetric(Z) for Z in duals]))[0], _whole(matrices)
    growth = np.sum([A @ Z @ A.T - unit**2 * Z for A, Z in zip(rules, weights)], axis=0)
    return _is_positive_definite(growth) and all(map(_is_positive_definite, weights))


def _central_path(matrices: np.ndarray) -> Iterator[tuple[np.ndarray, float, np.ndarray]]:
    """Maximises t with P > t and each P - A.T P A > t, at a fixed trace. Yields P, t and the dual matrices."""
    size = matrices.shape[1]
    identity = np.eye(size)
    units = [np.outer(identity[i], identity[j]) for i, j in zip(*np.triu_indices(size, 1))]
    directions = [*(unit + unit.T for unit in units), *(np.diag(row - identity[-1]) for row in identity[:-1])]
    # Each constraint is base + unknowns . slopes, the last unknown being t.
    both = np.array([identity, *directions])
    blocks = np.array([both, *(both - A.T @ both @ A for A in matrices)])
    base = blocks[:, 0]
    slopes = np.concatenate([blocks[:, 1:], np.broadcast_to(-identity, (len(blocks), 1, size, size))], axis=1)
    unknowns = np.append(np.zeros(len(directions)), np.linalg.eigvalsh(base).min() - 1)
    for pull in 5.0 ** np.arange(17):
        for _ in range(_NEWTON_STEPS):
            slack = base + np.tensordot(slopes, unknowns, (1, 0))
            roots = np.linalg.inv(np.linalg.cholesky(slack))
            whitened = roots[:, None] @ slopes @ roots[:, None].swapaxes(-1, -2)
            gradient = np.einsum("bkii->k", whitened)
            gradient[-1] += pull
            flat = whitened.swapaxes(0, 1).reshape(len(unknowns), -1)
            step = np.linalg.solve(flat @ flat.T, gradient)
            decrement = np.sqrt(abs(gradient @ step))
            if decrement < 1e-5:
                break
            unknowns += step / (1 + decrement)  # This damping keeps a self-concordant barrier feasible.
        yield slack[0] + unknowns[-1] * identity, unknowns[-1], np.linalg.inv(slack[1:])


def common_lyapunov(matrices: ArrayLike) -> CommonLyapunov:
    """Look for the common P of the rules x <- A_i @ x. With feedback u = -K_j @ x, pass every A_i - B_i @ K_j.

    >>> common_lyapunov([[[0.5, 0.2], [0, 0.6]], [[0.4, 0], [-0.3, 0.7]]]).status
    'proved'
    """
    stack = read_square("matrices", matrices, axes=3)
    if stack.shape[1] > MOST_STATES:
        raise LimitError(f"The test takes at most {MOST_STATES} states, not {stack.shape[1]}.")
    for rule, radius in enumerate(abs(np.linalg.eigvals(stack)).max(axis=1)):
        if radius > 1 - 1e-6 and not _is_schur_stable(stack[rule]):
            return CommonLyapunov("refuted", f"Matrix {rule} has an eigenvalue that is not inside the unit circle.")
    with suppress(np.linalg.LinAlgError), ignoring(linalg.LinAlgWarning):
        # In coordinates where the sum of the rules' own solutions is the identity, the states' units do not matter.
        scale = linalg.matrix_balance(abs(stack).sum(axis=0), permute=False)[1]
        balanced = np.linalg.inv(scale) @ stack @ scale
        guess = np.sum([linalg.solve_discrete_lyapunov(A.T, np.eye(len(A))) for A in balanced], axis=0)
        forward = np.linalg.cholesky(_symmetric(guess)).T @ np.linalg.inv(scale)
        back = np.linalg.inv(forward)
        for P, margin, duals in _central_path(forward @ stack @ back):
            found = _symmetric(forward.T @ P @ forward)
            if margin > 0 and _proves(found := found / abs(found).max(), stack):
                return CommonLyapunov("proved", "P > 0, and A.T P A - P < 0 for every rule.", found)
            if margin <= 0 and _refutes([back @ Z @ back.T for Z in duals], stack):
                return CommonLyapunov("refuted", "Each rule is stable alone, but no P serves them all.")
    return CommonLyapunov("undecided", "The rules lie too close to the border between the two answers.")


def _is_schur_stable(matrix: np.ndarray) -> bool:
    """Whether every eigenvalue is inside the unit circle, by the exact Schur-Cohn test."""
    coefficients = sp.Matrix(np.frompyfunc(sp.Rational, 1, 1)(matrix)).charpoly().all_coeffs()
    while len(coefficients) > 1 and abs(ratio := coefficients[-1] / coefficients[0]) < 1:
        coefficients = [a - ratio * b for a, b in zip(coefficients[:-1], coefficients[:0:-1])]
    return len(coefficients) == 1
