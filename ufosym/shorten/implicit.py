"""The values of an implicit equation's unknown, found for many points at once."""

import numpy as np
import sympy as sp
from scipy.optimize.elementwise import find_root

from ufosym.core.errors import SettingError
from ufosym.core.trees import symbols_of
from ufosym.numerics.ranges import Box
from ufosym.numerics.sampling import bounds
from ufosym.shorten.sources import precise_values, quick_values

_GRID_DIGITS = 100  # Enough to see through the cancellation at the grid's ends, 1e-30 and 1e30.
_TRUSTED = 1e-3  # The relative error of a residual in doubles up to which its sign is believed.
_CHUNK = 1024  # Points whose whole grids are held at once.


def find_unknown(equation: sp.Eq, box: Box, solve_for: sp.Symbol | str | None) -> sp.Symbol:
    """The one named, or the only symbol with no range, or a left side that stands alone."""
    symbols, (left, right) = symbols_of(equation), equation.args
    unknowns = [s for s in symbols if (s not in box if solve_for is None else s.name == str(solve_for))]
    if len(unknowns) == 1:
        return unknowns[0]
    if solve_for is None and left.is_Symbol and left not in right.free_symbols:
        return left
    raise SettingError(f"Name the unknown with solve_for, or give a range for all but one of {symbols}.")


def _grid(low: float, high: float) -> np.ndarray:
    """Where to look for changes of sign: evenly in a closed range, and in each decade."""
    decades = np.geomspace(1e-30, 1e30, 121)
    points: list = [-decades, decades, [0.0], np.linspace(low, high, 65) if np.isfinite(high - low) else [low, high]]
    grid = np.unique(np.concatenate(points))
    return grid[np.isfinite(grid) & (low <= grid) & (grid <= high)]


def _with_each(X: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return np.column_stack([np.tile(X, (len(grid), 1)), np.repeat(grid, len(X))])


class Solver:
    """From the values of the other symbols to the unknown's, which is NaN where there is no root."""

    def __init__(self, equation: sp.Eq, unknown: sp.Symbol, others: list[sp.Symbol], box: Box) -> None:
        self.unknown, self.others, self.grid = unknown, others, _grid(*bounds([unknown], box)[:, 0])
        self._sides = [quick_values(side, [*others, unknown]) for side in equation.args]
        self._precise = precise_values(equation.lhs - equation.rhs, [*others, unknown], _GRID_DIGITS)

    def _residual(self, points: np.ndarray) -> np.ndarray:
        return self._sides[0](points) - self._sides[1](points)

    def _roots(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each root that the grid shows: its row of X, and its value."""
        residuals = self._residual(_with_each(X, self.grid)).reshape(len(self.grid), len(X))
        signs = np.sign(residuals)
        steps, rows = np.nonzero(signs[:-1] * signs[1:] < 0)
        found = find_root(
            lambda u, row: self._residual(np.column_stack([X[row.astype(int).ravel()], u.ravel()])).reshape(u.shape),
            (self.grid[steps], self.grid[steps + 1]),
            args=(rows,),
        )
        start = np.minimum(np.abs(residuals[steps, rows]), np.abs(residuals[steps + 1, rows]))
        is_root = np.abs(found.f_x) <= start  # The sign also changes at a pole.
        hits, hit_rows = np.nonzero(signs == 0)
        return np.concatenate([rows[is_root], hit_rows]), np.concatenate([found.x[is_root], self.grid[hits]])

    def _drop_untrusted(self, point: np.ndarray) -> bool:
        """Rounding can change the sign where there is no root, as in coth(x) - 1/x near 0. Says whether it does."""
        trial = _with_each(point[None], self.grid)
        truth = self._precise(trial)
        is_wrong = np.abs(self._residual(trial) - truth) > _TRUSTED * np.abs(truth)
        self.grid = self.grid[~is_wrong]
        return bool(is_wrong.any())

    def _solve(self, X: np.ndarray) -> np.ndarray:
        rows, roots = self._roots(X)
        while len(np.unique(rows)) < len(rows):
            row, name = np.bincount(rows).argmax(), self.unknown.name
            if not self._drop_untrusted(X[row]):
                where = ", ".join(f"{symbol} = {value:.6g}" for symbol, value in zip(self.others, X[row]))
                two = " and ".join(f"{root:.6g}" for root in sorted(roots[rows == row], key=abs)[:2])
                raise SettingError(
                    f"There are several solutions for {name}, such as {two} at {where}. "
                    f"Give it a range, and solve_for={name!r}."
                )
            rows, roots = self._roots(X)
        values = np.full(len(X), np.nan)
        values[rows] = roots
        return values

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.concatenate([self._solve(X[start : start + _CHUNK]) for start in range(0, len(X), _CHUNK)])
