"""Values, Jacobians and local least-squares fits of lowered formulas, on the cached kernels."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.kernels.programs.evaluation import TILE, run_program, workspace
from ufosym.kernels.programs.least_squares import GRAM, LOWER, UPPER, VECTORS, algebra_space, fit_program
from ufosym.numerics.lowering import Formula, Program, lower

CHUNK = 8192  # Rows transposed at a time, so that a large table is never copied whole.


def _workspace(program: Program) -> np.ndarray:
    """Long programs get short tiles, to stay in cache."""
    registers = len(program.code) + 1  # A program of nothing but parameters still needs a column for the residual.
    return workspace(registers, TILE if registers < 256 else 32)


def _run(program: Program, X: np.ndarray, parameters: int) -> tuple[np.ndarray, np.ndarray]:
    values, slopes = np.empty((len(X), len(program.outputs))), np.empty((len(X), parameters))
    work = _workspace(program)
    for start in range(0, len(X), CHUNK):
        rows = slice(start, start + CHUNK)
        inputs = np.array(X[rows].T, dtype=np.float64, order="C")
        out, jacobian = np.empty((len(program.outputs), inputs.shape[1])), np.empty((parameters, inputs.shape[1]))
        run_program(program.code, program.outputs, inputs, work, out, jacobian)
        values[rows], slopes[rows] = out.T, jacobian.T
    return values, slopes


def run(program: Program, X: np.ndarray) -> np.ndarray:
    """The outputs, shape (rows, outputs), for X of shape (rows, inputs)."""
    return _run(program, X, 0)[0]


def run_with_jacobian(program: Program, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last output, shape (rows,), and its slopes by the parameters, shape (rows, parameters)."""
    values, slopes = _run(program, X, len(program.parameters))
    return values[:, -1], slopes


def evaluate(formula: Formula, inputs: Sequence[sp.Symbol], X: np.ndarray) -> np.ndarray:
    """Values in real arithmetic: shape (rows,) for one expression, else (rows, outputs).

    >>> x = sp.Symbol("x")
    >>> evaluate(sp.sqrt(x), [x], np.array([[4.0], [-4.0]]))
    array([ 2., nan])
    """
    values = run(lower(formula, inputs), X)
    return values[:, 0] if isinstance(formula, sp.Basic) else values


def fitting_table(X: np.ndarray, y: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
    """The kernels' layout: a row for each input, then y, then what multiplies each residual."""
    table = np.empty((X.shape[1] + 2, len(y)))
    table[:-2], table[-2], table[-1] = X.T, y, weight
    return table


class Fit(NamedTuple):
    """Parameter values in the program's order, and the weighted sum of squared residuals (inf if undefined)."""

    values: np.ndarray
    squared_error: float


class Fitter:
    """Fits one program again and again, from any start. `bounds` has shape (2, parameters)."""

    def __init__(self, program: Program, bounds: np.ndarray | None = None) -> None:
        self.program = program
        self._rows, self._numbers = program.parameter_rows, program.code["number"]
        self._work = _workspace(program)
        self._algebra = algebra_space(len(self._rows))
        if bounds is not None:
            self._algebra[VECTORS, LOWER : UPPER + 1, : len(self._rows)] = bounds

    def load(self, values: np.ndarray) -> None:
        """Put the parameters' values in the program."""
        self._numbers[self._rows] = values

    def fit(
        self, table: np.ndarray, start: np.ndarray | None = None, steps: int = 100, tolerance: float = 1e-14
    ) -> Fit:
        """Levenberg-Marquardt on a `fitting_table`. The program keeps the fitted values."""
        code, size = self.program.code, len(self._rows)
        if start is not None:
            self.load(start)
        error, _ = fit_program(
            code,
            size,
            self.program.linear,
            table,
            table.shape[1],
            steps,
            tolerance,
            0.0,
            np.inf,
            self._work,
            self._algebra,
        )
        return Fit(self._numbers[self._rows], error)

    @property
    def gram(self) -> np.ndarray:
        """After a fit, the products of the weighted Jacobian's columns and, last, the residual.

        A parameter that presses against its bound has an infinite diagonal entry.
        """
        size = len(self._rows) + 1
        upper = self._algebra[GRAM, :size, :size]
        return np.where(_lower_triangle(size), upper.T, upper)


@cache
def _lower_triangle(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool)
