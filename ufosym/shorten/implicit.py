"""The values of an implicit equation's unknown, found for many points at once."""

from collections.abc import Callable

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.core.trees import symbols_of
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import lower
from ufosym.numerics.ranges import Ranges, read_ranges
from ufosym.numerics.sampling import bounds

_HALVINGS = 64


def _grid(low: float, high: float) -> np.ndarray:
    """Where to look for changes of sign: evenly in a closed range, and in each decade."""
    decades = np.geomspace(1e-30, 1e30, 121)
    points: list = [-decades, decades, [0.0], np.linspace(low, high, 65) if np.isfinite(high - low) else [low, high]]
    grid = np.unique(np.concatenate(points))
    return grid[np.isfinite(grid) & (low <= grid) & (grid <= high)]


def solver(
    equation: sp.Eq, ranges: Ranges | None, solve_for: sp.Symbol | str | None
) -> tuple[sp.Symbol, list[sp.Symbol], Callable[[np.ndarray], np.ndarray]]:
    """The unknown, the other symbols, and a function from their values to its own (NaN where there is no root)."""
    symbols = symbols_of(equation)
    box = read_ranges(ranges, symbols)
    unknowns = [s for s in symbols if (s not in box if solve_for is None else s.name == str(solve_for))]
    if len(unknowns) != 1:
        raise SettingError(f"Name the unknown with solve_for, or give a range for all but one of {symbols}.")
    others = [symbol for symbol in symbols if symbol not in unknowns]
    program, grid = lower(equation.lhs - equation.rhs, others + unknowns), _grid(*bounds(unknowns, box)[:, 0])

    def residual(X: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        return run(program, np.column_stack([X, np.broadcast_to(unknown, len(X))]))[:, 0]

    def roots(X: np.ndarray) -> np.ndarray:
        signs = np.array([np.sign(residual(X, point)) for point in grid], dtype=np.float32)
        steps, rows = np.nonzero((signs[:-1] * signs[1:] < 0) | (signs[:-1] == 0))
        points, low, high, sign = X[rows], grid[steps], grid[steps + 1], signs[steps, rows]
        start = np.minimum(np.abs(residual(points, low)), np.abs(residual(points, high)))
        for _ in range(_HALVINGS):
            middle = low / 2 + high / 2
            same = np.sign(residual(points, middle)) * sign > 0
            low, high = np.where(same, middle, low), np.where(same, high, middle)
        real = np.abs(residual(points, low)) <= start  # The sign also changes at a pole.
        if len(np.unique(rows[real])) < real.sum():
            name = unknowns[0].name
            raise SettingError(f"There are several solutions for {name}. Give it a range, and solve_for={name!r}.")
        values = np.full(len(X), np.nan)
        values[rows[real]] = low[real]
        return values

    return unknowns[0], others, roots
