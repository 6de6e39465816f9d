"""Outermost functions that can be undone. A law that is tangled in y may be a plain sum in 1/y, y**2 or log(y)."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.fitting.linear import solve
from ufosym.fitting.table import Table
from ufosym.functions.table import FUNCTIONS
from ufosym.mold.library import Library
from ufosym.mold.tree import block, term, total, variable, write
from ufosym.numerics.evaluation import run, run_with_jacobian
from ufosym.numerics.lowering import Program, lower
from ufosym.search.proposers.subproblems import Subproblem

_EXPONENTS = (-1.0, 0.5, -0.5, 2.0, -2.0)
_MOST_SATURATED = 0.8  # The share of the rows that may say nothing of the sum.


@cache
def _programs(name: str) -> tuple[Program, Program]:
    """A function, and its inverse with a parameter whose slope is the inverse's own."""
    y, shift = sp.symbols("y shift")
    inverse = FUNCTIONS[str(FUNCTIONS[name].inverse)]
    return lower(FUNCTIONS[name].form(y), [y]), lower(inverse.form(y + shift), [y], {shift: 0.0})


class Outer(NamedTuple):
    """y = sign * function(sum)**exponent, times each (column, exponent) of the `factor`."""

    function: str
    exponent: float
    sign: float
    factor: tuple[tuple[int, float], ...] = ()

    def subproblem(self, library: Library, table: Table) -> Subproblem | None:
        """For the sum, weighted so that its errors match those in y to first order. None if y is out of range."""
        scale = math.prod((table.inputs[column] ** power for column, power in self.factor), start=self.sign)
        y = table.target / scale
        if self.function == "identity":
            target = y ** (1 / self.exponent)
            slope, back = target / (self.exponent * y), target**self.exponent
        else:
            function, inverse = _programs(self.function)
            target, slopes = run_with_jacobian(inverse, y[:, None])
            slope, back = slopes[:, 0], run(function, target[:, None])[:, 0]
        weight = table.multiplier * np.abs(scale / slope)
        if 0 < (saturated := np.isinf(target) & (back == y)).mean() < _MOST_SATURATED:  # As tanh is at 1.
            target, weight = np.where(saturated, 0.0, target), np.where(saturated, 0.0, weight)
        if not (np.allclose(back, y, rtol=1e-9, atol=0) and np.isfinite(target * weight).all()):
            return None
        factors = [variable(int(library.variables[column]), power) for column, power in self.factor]
        base = write(total(term(self.sign, True, *factors, block(library.index[self.function], self.exponent))))
        return Subproblem(base, len(base) - 1, target * weight, weight)


def whole_powers(table: Table, columns: np.ndarray) -> tuple[tuple[int, float], ...]:
    """The (column, exponent) that look like plain factors of y: in a fit of logarithms, their exponents are whole."""
    columns, rows = columns[(table.inputs[columns] > 0).all(axis=1)], table.rows
    if not table.target.all() or len(columns) < 2 or rows < 4 * len(columns):
        return ()
    logarithms = np.log(np.abs([*table.inputs[columns], table.target]))
    *inputs, target = logarithms - logarithms.mean(axis=1, keepdims=True)
    exponents = solve(np.transpose(inputs), target)
    errors = np.std(target - exponents @ inputs) / np.linalg.norm(inputs, axis=1)
    whole = np.rint(exponents)
    is_plain = (whole != 0) & (np.abs(exponents - whole) < np.clip(2.5 * errors, 0.02, 0.25))
    return tuple(zip(columns[is_plain].tolist(), whole[is_plain].tolist()))


def outer_functions(library: Library, table: Table, columns: np.ndarray) -> list[Outer]:
    """Powers, beside y's plain factors and alone, then the pool's functions that have an inverse, cheapest first."""
    sign = -1.0 if (table.target < 0).all() else 1.0
    factors = dict.fromkeys([whole_powers(table, columns), ()])
    names = [library.functions[k].name for k in library.proposed[1:] if library.functions[k].inverse]
    signs = {"exp": [sign], "log": [1.0, -1.0]}
    powers = [Outer("identity", exponent, sign, factor) for exponent in _EXPONENTS for factor in factors]
    return powers + [Outer(name, 1.0, side) for name in names for side in signs.get(name, [1.0])]
