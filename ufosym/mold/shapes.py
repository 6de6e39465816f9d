"""The shapes that experiments mostly show. Each is one block of the mold, so it is priced as one idea.

A decay, a power and a bend need no entry here: they are `exp`, a free exponent and `hinge`.
"""

import sympy as sp

from ufosym.functions.table import Function
from ufosym.mold.pool import Pool

# Each shape, after the function that a pool must have for it.
_SHAPES = (
    ("exp", Function("sigmoid shape", lambda u: 1 / (1 + sp.exp(-u)), 1.5)),
    ("exp", Function("rise shape", lambda u: 1 - sp.exp(-u), 1.8)),
    ("exp", Function("gaussian shape", lambda u: sp.exp(-(u**2)), 2.0)),
    (None, Function("lorentzian shape", lambda u: 1 / (1 + u**2), 2.5)),
    (None, Function("saturation shape", lambda u: u / (1 + u), 1.5)),
    (None, Function("fall shape", lambda u: 1 / (1 + u), 1.8)),
    # A jump's place has no slope to charge it by, so the choice among a hundred gaps is in this cost.
    ("hinge", Function("jump shape", sp.Heaviside, 9.0)),
)
SIGMOID, RISE, GAUSSIAN, LORENTZIAN, SATURATION, FALL, JUMP = (shape.name for _, shape in _SHAPES)
MADE_OF = {shape.name: needed for needed, shape in _SHAPES}


def shapes_of(pool: Pool) -> list[Function]:
    """The shapes that can be written with what the pool allows."""
    names = {None, *(entry.name for entry in pool.entries)}
    return [shape for needed, shape in _SHAPES if needed in names and not pool.is_restricted]
