"""Outermost functions that can be undone. A law that is tangled in y may be a plain sum in 1/y, y**2 or log(y)."""

from functools import cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.lowering import Program, lower
from ufosym.core.numeric import run, run_with_jacobian
from ufosym.functions.table import FUNCTIONS
from ufosym.kernels.nodes import BLOCK, TERM
from ufosym.mold.drafts import Draft
from ufosym.mold.library import Library
from ufosym.search.beams import Opening

_EXPONENTS = (-1.0, 0.5, -0.5, 2.0, -2.0)


@cache
def _programs(name: str) -> tuple[Program, Program]:
    """A function, and its inverse with a parameter whose slope is the inverse's own."""
    y, shift = sp.symbols("y shift")
    inverse = FUNCTIONS[str(FUNCTIONS[name].inverse)]
    return lower(FUNCTIONS[name].form(y), [y]), lower(inverse.form(y + shift), [y], {shift: 0.0})


class Wrapper(NamedTuple):
    """y = sign * function(sum)**exponent."""

    function: str
    exponent: float
    sign: float

    def opening(self, library: Library, table: np.ndarray, rows: int) -> Opening | None:
        """For the sum, weighted so that its errors match those in y to first order. None if y is out of range."""
        y = self.sign * table[-2, :rows]
        if self.function == "identity":
            target = y ** (1 / self.exponent)
            slope, back = target / (self.exponent * y), target**self.exponent
        else:
            function, inverse = _programs(self.function)
            target, slopes = run_with_jacobian(inverse, y[:, None])
            slope, back = slopes[:, 0], run(function, target[:, None])[:, 0]
        weight = table[-1, :rows] / np.abs(slope)
        if not (np.allclose(back, y, rtol=1e-9, atol=0) and np.isfinite(target * weight).all()):
            return None
        draft = Draft()
        term = draft.add(TERM, 0, self.sign, free=True)
        block = draft.add(BLOCK, term, self.exponent, index=library.index[self.function])
        return Opening(draft, block, target * weight, weight)


def wrappers(library: Library, y: np.ndarray) -> list[Wrapper]:
    """Powers, then the pool's functions that have an inverse, the cheapest first."""
    sign = -1.0 if (y < 0).all() else 1.0
    names = [library.functions[k].name for k in library.proposed[1:] if library.functions[k].inverse]
    signs = {"exp": [sign], "log": [1.0, -1.0]}
    powers = [Wrapper("identity", exponent, sign) for exponent in _EXPONENTS]
    return powers + [Wrapper(name, 1.0, side) for name in names for side in signs.get(name, [1.0])]
