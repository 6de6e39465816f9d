"""The steps that edits are made of. They leave a mold in no particular order, for `canonical.admit` to restore.

Random choices come in as `draws`, uniform on [0, 1): a row of DRAWS for each result.
"""

import math

import numpy as np

from ufosym.kernels.compiling import helper
from ufosym.kernels.molds.canonical import append_node, rescale_children
from ufosym.kernels.molds.nodes import BLOCK, DETACHED, IDENTITY, TERM

DRAWS = 20
ROOM_FOR_AN_EDIT = 12
FACTOR_EXPONENTS = (1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 2.0, -2.0)
_WRAPPING_EXPONENTS = (-1.0, -1.0, 0.5, 2.0, 2.0, -0.5, -2.0, 3.0)


@helper
def graft(mold: np.ndarray, parent: int, source: np.ndarray, root: int) -> int:
    """Append a copy of a canonical subtree."""
    at = mold[0].span
    for i in range(source[root].span):
        mold[at + i] = source[root + i]
        mold[at + i].parent += at - root
    mold[at].parent = parent
    mold[0].span += source[root].span
    return at


@helper
def enclose_sum(mold: np.ndarray, block: int) -> int:
    """Move a block's terms into an identity block, the only factor of its new only term. Returns the inner block."""
    term = append_node(mold, DETACHED, TERM, IDENTITY, 1.0, 0)
    inner = append_node(mold, term, BLOCK, IDENTITY, 1.0, 0)
    rescale_children(mold, block, 1.0, 0, inner)
    mold[term].parent = block
    return inner


@helper
def enclose(mold: np.ndarray, i: int, keep_exponent: bool) -> int:
    """Put an identity block around a term or a factor, and return it. The exponent stays inside or moves out."""
    node = mold[i]
    if node.kind == TERM:
        node.parent = append_node(mold, append_node(mold, node.parent, TERM, IDENTITY, 1.0, 0), BLOCK, IDENTITY, 1.0, 0)
        return node.parent
    block = append_node(mold, node.parent, BLOCK, IDENTITY, 1.0, 0)
    node.parent = append_node(mold, block, TERM, IDENTITY, 1.0, 0)
    if not keep_exponent:
        mold[block].number, mold[block].free, node.number, node.free = node.number, node.free, 1.0, 0
    return block


@helper
def pick(choices: np.ndarray, draw: float) -> int:
    return choices[int(draw * choices.size)]


@helper
def wrap_in_function(
    mold: np.ndarray, outer: int, scale: float, function: int, library: np.ndarray, draws: np.ndarray
) -> None:
    """Replace the sum u under `outer`, of root mean square `scale`, by a*f(k*u + p) + b, with or without k, p and b."""
    block = enclose_sum(mold, outer)
    term, symbol = mold[mold[block].parent], library[function]
    mold[block].index = function
    anchor, value, slope = symbol.anchor, symbol.value, symbol.slope
    if function == IDENTITY:
        slope = mold[block].number = _WRAPPING_EXPONENTS[int(draws[0] * len(_WRAPPING_EXPONENTS))]
        mold[block].free = draws[1] < 0.25
    term.free = 1
    if draws[2] < 0.3:
        if draws[3] < 0.35:
            append_node(mold, outer, TERM, IDENTITY, 1.0 if draws[4] < 0.6 else -1.0, 1)
        return
    gain = math.exp(3.0 * draws[3] - 2.0) / scale * (1.0 if draws[4] < 0.5 else -1.0)
    rescale_children(mold, block, gain, 1, block)
    term.number = 1.0 / (gain * slope)
    if anchor != 0.0:
        append_node(mold, block, TERM, IDENTITY, anchor, 0)
    elif draws[5] < 0.25:
        append_node(mold, block, TERM, IDENTITY, 0.0, 1)
    if value != 0.0 and draws[6] < 0.6:
        append_node(mold, outer, TERM, IDENTITY, -value * term.number, 1)
