"""Reads formulas into a store that knows as much about their values as is safe."""

import enum

import sympy as sp

from ufosym.algebra.terms.conversion import Reader, holds_complex
from ufosym.algebra.terms.facts import is_real_only_with_real_parts
from ufosym.algebra.terms.store import Store
from ufosym.numerics.ranges import Box


class Values(enum.Enum):
    """The values of a formula that a rewrite must keep."""

    COMPLEX = enum.auto()  # All that are finite.
    REAL = enum.auto()  # Those that are real, and all of a formula that is about complex numbers.
    REAL_PARTS = enum.auto()  # Those at which every part is real, as in a fitted model.


def reader_for(box: Box, *formulas: sp.Basic) -> Reader:
    """A reader whose rewrites keep the values that `Values.REAL` names.

    Most formulas are real only where all their parts are. The rules may then assume real parts, and that the argument
    of a root or a logarithm is not negative.
    """
    read = Reader(Store(box))
    if any(holds_complex(formula) or not is_real_only_with_real_parts(read(formula)) for formula in formulas):
        return read
    return Reader(Store(box, real_parts=True), infer_signs=True)
