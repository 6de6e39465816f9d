"""Matrix expressions entry by entry, as arrays of scalar formulas."""

from collections.abc import Callable
from functools import cache, reduce

import numpy as np
import sympy as sp
from sympy.matrices.expressions import DiagMatrix, HadamardProduct, MatrixSlice

from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.export.slots import fixed_shape

_LARGEST_BY_COFACTORS = 3  # Beyond it elimination is as short, and more accurate.
LARGEST_INVERSE = 12
MOST_ENTRIES = 100_000


def _array(rows: list[list[sp.Expr]], shape: tuple[int, ...]) -> np.ndarray:
    return np.array(rows, object).reshape(shape)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _array([[sp.Add(*(row * column)) for column in b.T] for row in a], (len(a), b.shape[1]))


def _either(first: sp.Expr, condition: sp.Basic, second: sp.Expr) -> sp.Expr:
    return first if first == second else sp.Piecewise((first, condition), (second, True), evaluate=False)


class Matrices:
    """`let(value)` gives a name to a value that is used many times. `known` holds the matrices that have a value."""

    def __init__(self, let: Callable[[sp.Expr], sp.Expr]) -> None:
        self.known: dict[sp.Basic, np.ndarray] = {}
        self._let, self.named = let, np.frompyfunc(let, 1, 1)

    def entries(self, matrix: sp.Basic) -> np.ndarray:
        if isinstance(matrix, sp.MatrixBase):
            return _array(matrix.tolist(), matrix.shape)
        if matrix not in self.known:
            if np.prod(fixed_shape(matrix)) > MOST_ENTRIES:
                raise LimitError(
                    f"A matrix may have {MOST_ENTRIES} entries, and {matrix} has the shape {matrix.shape}."
                )
            self.known[matrix] = self._computed(matrix)
        return self.known[matrix]

    def _computed(self, matrix: sp.Expr) -> np.ndarray:
        if isinstance(matrix, sp.MatAdd | HadamardProduct):
            return reduce(np.add if matrix.is_MatAdd else np.multiply, map(self.entries, matrix.args))
        if isinstance(matrix, sp.MatMul):
            scalars = [factor for factor in matrix.args if not factor.is_Matrix]
            return self._chain([self.entries(factor) for factor in matrix.args if factor.is_Matrix]) * sp.Mul(*scalars)
        if isinstance(matrix, sp.Transpose):
            return self.entries(matrix.arg).T
        if isinstance(matrix, sp.MatPow) and matrix.exp.is_Integer and matrix.exp:
            base = self.entries(matrix.base) if matrix.exp > 0 else self.inverted(self.entries(matrix.base))[0]
            return self._power(base, abs(int(matrix.exp)))
        if isinstance(matrix, sp.MatPow) and matrix.exp:
            raise UnsupportedError(f"A matrix to the power {matrix.exp} is not supported.")
        if isinstance(matrix, DiagMatrix | MatrixSlice) and not isinstance(matrix.args[0], sp.MatrixSymbol):
            matrix = matrix.func(sp.ImmutableMatrix(self.entries(matrix.args[0])), *matrix.args[1:])
        try:
            return self.entries(matrix.as_explicit())
        except NotImplementedError:
            raise UnsupportedError(f"{matrix.func.__name__} is not supported.") from None

    def _chain(self, factors: list[np.ndarray]) -> np.ndarray:
        """From the end at which the products are smaller."""
        if factors[-1].shape[1] < len(factors[0]):
            return reduce(lambda right, left: _product(self.named(left), self.named(right)), factors[::-1])
        return reduce(lambda left, right: _product(self.named(left), self.named(right)), factors)

    def _power(self, base: np.ndarray, count: int) -> np.ndarray:
        if count == 1:
            return base
        half = self.named(self._power(base, count // 2))
        return self._chain([half, half, base][: 2 + count % 2])

    def inverted(self, matrix: np.ndarray) -> tuple[np.ndarray, sp.Expr]:
        """The inverse and the determinant."""
        size = len(matrix)
        if size > LARGEST_INVERSE:
            raise LimitError(f"Inverses and determinants are supported up to {LARGEST_INVERSE} rows, not {size}.")
        matrix = self.named(matrix)
        return self._by_cofactors(matrix) if size <= _LARGEST_BY_COFACTORS else self._by_elimination(matrix)

    def _by_cofactors(self, matrix: np.ndarray) -> tuple[np.ndarray, sp.Expr]:
        @cache
        def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> sp.Expr:
            others = [columns[:k] + columns[k + 1 :] for k in range(len(columns))]
            terms = [(-1) ** k * matrix[rows[0], columns[k]] * minor(rows[1:], rest) for k, rest in enumerate(others)]
            return self._let(sp.Add(*terms)) if rows else sp.S.One

        every = tuple(range(len(matrix)))
        determinant, without = minor(every, every), [every[:k] + every[k + 1 :] for k in every]
        inverse = [[(-1) ** (i + j) * minor(without[j], without[i]) / determinant for j in every] for i in every]
        return _array(inverse, matrix.shape), determinant

    def _by_elimination(self, matrix: np.ndarray) -> tuple[np.ndarray, sp.Expr]:
        """Gaussian elimination with partial pivoting, in which an exchange of rows is a choice for each entry."""
        size, let = len(matrix), self._let
        rows, determinant = np.hstack([matrix, self.entries(sp.eye(size))]), sp.S.One
        for k in range(size):
            for i in (i for i in range(k + 1, size) if rows[i, k] != 0):
                is_larger = sp.Lt(*(sp.Abs(rows[row, k], evaluate=False) for row in (k, i)), evaluate=False)
                for j in range(k, 2 * size):
                    pair = rows[[k, i], j]
                    rows[[k, i], j] = [let(_either(new, is_larger, old)) for old, new in (pair, pair[::-1])]
                determinant = let(_either(-determinant, is_larger, determinant))
            determinant = let(determinant * rows[k, k])
            for i in (i for i in range(k + 1, size) if rows[i, k] != 0):
                ratio = let(_either(rows[i, k], sp.Eq(rows[k, k], 0, evaluate=False), rows[i, k] / rows[k, k]))
                rows[i, k + 1 :] = self.named(rows[i, k + 1 :] - rows[k, k + 1 :] * ratio)
        for k in reversed(range(size)):
            known = _product(rows[k : k + 1, k + 1 : size], rows[k + 1 :, size:])[0]
            rows[k, size:] = self.named(self.named(rows[k, size:] - known) / rows[k, k])
        return rows[:, size:], determinant
