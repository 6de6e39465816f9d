"""Reads formulas into a store that knows as much about their values as is safe."""

import sympy as sp

from ufosym.algebra.terms.conversion import Reader, holds_complex
from ufosym.algebra.terms.facts import is_real_only_with_real_parts
from ufosym.algebra.terms.store import Store
from ufosym.numerics.ranges import Box


def reader_for(box: Box, *formulas: sp.Basic, on_domain: bool = False) -> Reader:
    """A reader whose rewrites keep each value of the formulas that is real, or that is complex by the writer's intent.

    Most formulas are real only where all their parts are. The rules may then assume real parts, and that the argument
    of a root or a logarithm is not negative. `on_domain` asks for that whatever the formulas are.
    """
    if any(map(holds_complex, formulas)):
        return Reader(Store(box))
    if not on_domain:
        read = Reader(Store(box))
        if not all(is_real_only_with_real_parts(read(formula)) for formula in formulas):
            return read
    return Reader(Store(box, real_parts=True), infer_signs=True)
