"""Random edits of a mold."""

import math

import numpy as np

from ufosym.kernels.compiling import brief_kernel, helper, kernel
from ufosym.kernels.molds.canonical import append_node, copy_mold, rescale_children
from ufosym.kernels.molds.nodes import BLOCK, DETACHED, IDENTITY, TERM, VARIABLE
from ufosym.kernels.molds.surgery import (
    FACTOR_EXPONENTS,
    ROOM_FOR_AN_EDIT,
    enclose,
    enclose_sum,
    graft,
    pick,
    wrap_in_function,
)

# The odds of the edits. One uniform draw picks an edit at a node, and each number is where that edit's range ends.
_WRAP_TERM, _ADD_FACTOR, _RELAX_TERM = 0.25, 0.5, 0.7  # The rest, up to _DROP, rescale the coefficient.
_SWAP_VARIABLE, _SHIFT_VARIABLE = 0.12, 0.22  # The rest, up to _CHANGE_BASE, put the variable in a function.
_WRAP_ARGUMENT, _WRAP_BLOCK = 0.15, 0.2  # The rest, up to _CHANGE_BASE, change the block's function.
_CHANGE_BASE, _MOVE_FACTOR, _FACTOR_OR_DISTRIBUTE = 0.5, 0.58, 0.65  # The rest, up to _DROP, change the exponent.
_DROP = 0.85  # Above this, any node is dropped.
_HOIST, _WIDEN = 0.3, 0.1  # Odds that a block first takes an inner argument, or a linear form in all variables.
_BINOMIAL, _BINOMIAL_EXPONENTS = 0.4, (1.0, -1.0, 0.5, -0.5, -0.5, 2.0, -2.0, -1.5)  # Odds, for the exponent of a sum.
_EVERYWHERE = 0.4  # Odds that an edit is made at every copy of a part.
_SECOND_EDIT, _RELAX_OUTER_TERM, _FREE_COEFFICIENTS = 0.2, 0.35, 0.55  # What may follow the first edit.


@brief_kernel
def relax(mold: np.ndarray, only: int, library: np.ndarray, variables: np.ndarray) -> None:
    """Free the coefficient of term `only` (of all, if it is 0) and its exponents on `variables`, absent ones too."""
    for i in range(1, mold[0].span):
        if mold[i].kind == TERM and (i == only or (only == 0 and mold[i].span > 1)):
            mold[i].free = 1
            for index in variables:
                if library[index].never_negative and mold[0].span < mold.size:
                    append_node(mold, i, VARIABLE, index, 0.0, 1)


@helper
def _factor_out(mold: np.ndarray, parent: np.ndarray, factor: int) -> None:
    """Collect the sibling terms that hold this factor's base, over this factor."""
    total = parent[parent[factor].parent].parent
    term = append_node(mold, total, TERM, IDENTITY, 1.0, 1)
    block = append_node(mold, term, BLOCK, IDENTITY, 1.0, 0)
    graft(mold, term, parent, factor)
    for i in range(1, parent[0].span):
        if parent[i].key == parent[factor].key and parent[parent[i].parent].parent == total:
            mold[parent[i].parent].parent = block
            mold[i].number -= parent[factor].number
            mold[i].free = mold[i].free and mold[i].number != 0.0


@helper
def _distribute(mold: np.ndarray, parent: np.ndarray, block: int) -> None:
    """Multiply a term out over one of its identity blocks."""
    outer = parent[block].parent
    for i in range(block + 1, block + parent[block].span):
        if parent[i].parent == block:
            if mold[0].span + parent[outer].span + ROOM_FOR_AN_EDIT > mold.size:
                return
            for j in range(outer + 1, outer + parent[outer].span):
                if parent[j].parent == outer and j != block:
                    graft(mold, i, parent, j)
    rescale_children(mold, block, parent[outer].number, parent[outer].free, parent[outer].parent)
    mold[outer].parent = DETACHED


@helper
def _hoist(mold: np.ndarray, parent: np.ndarray, block: int, draw: float) -> int:
    """Give a block the argument of one within it, which is returned: the block itself if the draw finds none."""
    inner = block + int(draw * parent[block].span)
    while parent[inner].kind != BLOCK:
        inner = parent[inner].parent
    if inner != block:
        rescale_children(mold, block, 1.0, 0, DETACHED)
        rescale_children(mold, inner, 1.0, 0, block)
    return inner


@helper
def _add_linear_form(mold: np.ndarray, block: int, variables: np.ndarray) -> None:
    """Add a constant and every variable to a block's argument, with free coefficients of zero."""
    if mold[0].span + 2 * variables.size + ROOM_FOR_AN_EDIT < mold.size:
        append_node(mold, block, TERM, IDENTITY, 0.0, 1)
        for index in variables:
            append_node(mold, append_node(mold, block, TERM, IDENTITY, 0.0, 1), VARIABLE, index, 1.0, 0)


@helper
def _change_binomial(mold: np.ndarray, parent: np.ndarray, block: int, exponent: float) -> None:
    """(c + u)**p becomes (c + p*u/q)**q, whose series starts alike. A fit could reach it only through an infinite p."""
    mold[block].number, mold[block].free = exponent, 0
    for i in range(block + 1, block + parent[block].span):
        if parent[i].parent == block and parent[i].span > 1:
            mold[i].number *= parent[block].number / exponent
            mold[i].free = 1


@helper
def _mutate(
    mold: np.ndarray,
    parent: np.ndarray,
    scales: np.ndarray,
    library: np.ndarray,
    functions: np.ndarray,
    variables: np.ndarray,
    draws: np.ndarray,
    i: int,
) -> None:
    """One random edit at the parent's node i."""
    choice, other = draws[9], draws[10]
    node, function, variable = mold[i], pick(functions, draws[11]), pick(variables, draws[11])
    scale = scales[i, 1]
    if node.kind == BLOCK:  # Each of these is followed by a change of function.
        inner = _hoist(mold, parent, i, draws[16]) if draws[15] < _HOIST else i
        if inner != i:
            scale, choice = scales[inner, 1], 0.5 * choice
        elif draws[15] > 1.0 - _WIDEN:
            _add_linear_form(mold, i, variables)
            choice *= 0.5
    if mold[0].span + parent[i].span + ROOM_FOR_AN_EDIT > mold.size and i:
        node.parent = DETACHED
    elif i == 0 or (node.kind == BLOCK and choice < _WRAP_ARGUMENT):
        if mold[0].span + ROOM_FOR_AN_EDIT <= mold.size:
            wrap_in_function(mold, i, scale, function, library, draws)
    elif choice > _DROP:
        node.parent = DETACHED
    elif node.kind == TERM:
        if choice < _WRAP_TERM:
            wrap_in_function(mold, enclose(mold, i, True), scale * abs(node.number), function, library, draws)
        elif choice < _ADD_FACTOR:
            append_node(mold, i, VARIABLE, variable, FACTOR_EXPONENTS[int(other * len(FACTOR_EXPONENTS))], 0)
        elif choice < _RELAX_TERM:
            relax(mold, i, library, variables)
        else:
            if node.free:
                node.number *= math.exp(4.0 * other - 2.0) * (1.0 if draws[0] < 0.6 else -1.0)
            node.free = 1
    elif choice > _FACTOR_OR_DISTRIBUTE:
        whole = math.floor(2.0 * node.number + 0.5) / 2.0
        options = (whole + 1.0, whole - 1.0, -whole, 2.0 * whole, 0.5 * whole, whole + 0.5, node.number, node.number)
        node.number, node.free = options[int(other * 8)], other > 0.75
        mold[node.parent].free = 1
        if node.kind == BLOCK and node.index == IDENTITY and draws[0] < _BINOMIAL:
            _change_binomial(mold, parent, i, _BINOMIAL_EXPONENTS[int(other * len(_BINOMIAL_EXPONENTS))])
    elif choice > _MOVE_FACTOR:
        if node.parent == parent[i].parent:
            if node.index == IDENTITY and node.number == 1.0:
                _distribute(mold, parent, i)
            else:
                _factor_out(mold, parent, i)
    elif choice > _CHANGE_BASE:  # Move or copy the factor to another term, or out over its whole sum.
        target = int(other * parent[0].span)
        if target and parent[target].kind != TERM:
            target = parent[target].parent
        if target == 0:
            target = mold[enclose_sum(mold, parent[parent[i].parent].parent)].parent
        if draws[0] < 0.5 and parent[i].parent != target:
            node.parent = DETACHED
        mold[graft(mold, target, parent, i)].number *= 1.0 if draws[1] < 0.7 else -1.0
    elif node.kind == VARIABLE:
        if choice < _SWAP_VARIABLE:
            node.index = variable
        elif choice < _SHIFT_VARIABLE:
            shift = scales[i, 0] * (2.0 * other - 1.5) if draws[0] < 0.7 else (1.0 if other < 0.5 else -1.0)
            append_node(mold, enclose(mold, i, False), TERM, IDENTITY, shift, 1)
        else:
            inside = other < 0.5
            wrap_in_function(
                mold, enclose(mold, i, inside), scale**node.number if inside else scale, function, library, draws
            )
    elif choice < _WRAP_BLOCK:
        wrap_in_function(mold, enclose(mold, i, False), 1.0, function, library, draws)
    else:  # Another function of the same argument, perhaps rescaled, perhaps with its constant dropped or added.
        node.index = function
        if draws[0] < 0.5:
            node.number, node.free = FACTOR_EXPONENTS[int(other * len(FACTOR_EXPONENTS))], 0
        if draws[1] < 0.5:
            rescale_children(mold, i, math.exp(2.0 * draws[2] - 1.0) / scale * (1.0 if draws[3] < 0.6 else -1.0), 1, i)
        if draws[4] < 0.4:
            for j in range(i + 1, i + parent[i].span):
                if parent[j].parent == i and parent[j].span == 1:
                    mold[j].parent = DETACHED
        elif draws[4] < 0.6:
            append_node(mold, i, TERM, IDENTITY, library[function].anchor, 1)
        mold[parent[i].parent].free = 1


@kernel
def mutate(
    parent: np.ndarray,
    scales: np.ndarray,
    library: np.ndarray,
    functions: np.ndarray,
    variables: np.ndarray,
    draws: np.ndarray,
    out: np.ndarray,
    count: int,
) -> int:
    """Append to out[count:] a random neighbour for each row of draws but the last. Some are two edits away."""
    for k in range(draws.shape[0] - 1):
        mold = out[count]
        copy_mold(parent, mold)
        site = int(draws[k, 8] * parent[0].span)
        for i in range(parent[0].span):  # A part that recurs is often one quantity, and changes everywhere at once.
            if i == site or (draws[k, 14] < _EVERYWHERE and i and site and parent[i].key == parent[site].key):
                _mutate(mold, parent, scales, library, functions, variables, draws[k], i)
        if draws[k, 12] < _SECOND_EDIT:
            site = int(draws[k + 1, 8] * parent[0].span)
            _mutate(mold, parent, scales, library, functions, variables, draws[k + 1], site)
        elif draws[k, 12] < _RELAX_OUTER_TERM:
            term = int(draws[k, 13] * parent[0].span)
            while parent[term].parent > 0:
                term = parent[term].parent
            relax(mold, max(term, 1), library, variables)
        elif draws[k, 12] < _FREE_COEFFICIENTS:
            relax(mold, 0, library, variables[:0])
        count += 1
    return count
