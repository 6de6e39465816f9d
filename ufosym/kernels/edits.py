"""Edits of a mold. They leave it in no particular order, for `canonical.admit` to restore.

A feature is a mold of one term. Random choices come in as `draws`, uniform on [0, 1), a row for each result.
"""

import math

import numpy as np

from ufosym.kernels.canonical import append_node, copy_mold, rescale_children
from ufosym.kernels.compiling import brief_kernel, helper, kernel
from ufosym.kernels.nodes import BLOCK, DETACHED, EXP, IDENTITY, LOG, TERM, VARIABLE
from ufosym.kernels.screening import ADD

DRAWS = 20
GROWTH_FORMS = 5
_ROOM_FOR_AN_EDIT = 12
_WRAPPING_EXPONENTS = (-1.0, -1.0, 0.5, 2.0, 2.0, -0.5, -2.0, 3.0)
_ARGUMENT_EXPONENTS = (0.5, 0.5, -1.0, -1.0, -0.5, 2.0)
_FACTOR_EXPONENTS = (1.0, 1.0, 1.0, -1.0, -1.0, -1.0, 2.0, -2.0)


@helper
def _graft(mold: np.ndarray, parent: int, source: np.ndarray, root: int) -> int:
    """Append a copy of a canonical subtree."""
    at = mold[0].span
    for i in range(source[root].span):
        mold[at + i] = source[root + i]
        mold[at + i].parent += at - root
    mold[at].parent = parent
    mold[0].span += source[root].span
    return at


@helper
def _enclose_sum(mold: np.ndarray, block: int) -> int:
    """Move a block's terms into an identity block, the only factor of its new only term. Returns the inner block."""
    term = append_node(mold, DETACHED, TERM, IDENTITY, 1.0, 0)
    inner = append_node(mold, term, BLOCK, IDENTITY, 1.0, 0)
    rescale_children(mold, block, 1.0, 0, inner)
    mold[term].parent = block
    return inner


@helper
def _enclose(mold: np.ndarray, i: int, keep_exponent: bool) -> int:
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


@brief_kernel
def grow(
    parent: np.ndarray, sites: np.ndarray, leads: np.ndarray, features: np.ndarray, out: np.ndarray, count: int
) -> int:
    """Append to out[count:] the parent with each lead's feature u at its site, in each form.

    The forms of a product are 1 + c*u, 1/(1 + c*u), exp(c*u), u, and (1 + c*u)**e, with c starting at zero.
    The coefficients inside u are set free, except in the bare product and in the first of a sum's two forms.
    """
    for k in range(leads.size * GROWTH_FORMS):
        lead, form = leads[k // GROWTH_FORMS], k % GROWTH_FORMS
        site, action, feature = sites[lead.site, 0], sites[lead.site, 1], features[lead.feature]
        mold = out[count]
        if parent[0].span + feature[0].span + _ROOM_FOR_AN_EDIT > mold.size or (action == ADD and form > 1):
            continue
        copy_mold(parent, mold)
        if action == ADD:
            if parent[site].kind == VARIABLE:
                site = _enclose(mold, site, False)
        else:
            if parent[site].kind == BLOCK:
                site = mold[_enclose_sum(mold, site)].parent
            mold[site].free = 1
            site = append_node(mold, site, BLOCK, EXP if form == 2 else IDENTITY, 1.0, form == 4)
            mold[site].number = -1.0 if form == 1 else -0.5 if form == 4 else 1.0
            if form != 2 and form != 3:
                append_node(mold, site, TERM, IDENTITY, 1.0, 0)
        term = _graft(mold, site, feature, 1)
        for i in range(term, mold[0].span):
            mold[i].free |= i == term or (mold[i].kind == TERM and form != (0 if action == ADD else 3))
        if form != 3:
            mold[term].number = 0.0
        count += 1
    return count


@helper
def _pick(choices: np.ndarray, draw: float) -> int:
    return choices[int(draw * choices.size)]


@helper
def _bend(mold: np.ndarray, outer: int, scale: float, function: int, library: np.ndarray, draws: np.ndarray) -> None:
    """Replace the sum u under `outer`, of root mean square `scale`, by a*f(k*u + p) + b, with or without k, p and b."""
    block = _enclose_sum(mold, outer)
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
    _graft(mold, term, parent, factor)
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
            if mold[0].span + parent[outer].span + _ROOM_FOR_AN_EDIT > mold.size:
                return
            for j in range(outer + 1, outer + parent[outer].span):
                if parent[j].parent == outer and j != block:
                    _graft(mold, i, parent, j)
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
    if mold[0].span + 2 * variables.size + _ROOM_FOR_AN_EDIT < mold.size:
        append_node(mold, block, TERM, IDENTITY, 0.0, 1)
        for index in variables:
            append_node(mold, append_node(mold, block, TERM, IDENTITY, 0.0, 1), VARIABLE, index, 1.0, 0)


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
    node, function, variable = mold[i], _pick(functions, draws[11]), _pick(variables, draws[11])
    scale = scales[i, 1]
    if node.kind == BLOCK:  # Each of these is followed by a change of function.
        inner = _hoist(mold, parent, i, draws[16]) if draws[15] < 0.3 else i
        if inner != i:
            scale, choice = scales[inner, 1], 0.5 * choice
        elif draws[15] > 0.9:
            _add_linear_form(mold, i, variables)
            choice *= 0.5
    if mold[0].span + parent[i].span + _ROOM_FOR_AN_EDIT > mold.size and i:
        node.parent = DETACHED
    elif i == 0 or (node.kind == BLOCK and choice < 0.15):
        if mold[0].span + _ROOM_FOR_AN_EDIT <= mold.size:
            _bend(mold, i, scale, function, library, draws)
    elif choice > 0.85:
        node.parent = DETACHED
    elif node.kind == TERM:
        if choice < 0.25:
            _bend(mold, _enclose(mold, i, True), scale * abs(node.number), function, library, draws)
        elif choice < 0.5:
            append_node(mold, i, VARIABLE, variable, _FACTOR_EXPONENTS[int(other * len(_FACTOR_EXPONENTS))], 0)
        elif choice < 0.7:
            relax(mold, i, library, variables)
        else:
            if node.free:
                node.number *= math.exp(4.0 * other - 2.0) * (1.0 if draws[0] < 0.6 else -1.0)
            node.free = 1
    elif choice > 0.65:
        whole = math.floor(2.0 * node.number + 0.5) / 2.0
        options = (whole + 1.0, whole - 1.0, -whole, 2.0 * whole, 0.5 * whole, whole + 0.5, node.number, node.number)
        node.number, node.free = options[int(other * 8)], other > 0.75
        mold[node.parent].free = 1
    elif choice > 0.58:
        if node.parent == parent[i].parent:
            if node.index == IDENTITY and node.number == 1.0:
                _distribute(mold, parent, i)
            else:
                _factor_out(mold, parent, i)
    elif choice > 0.5:  # Move or copy the factor to another term, or out over its whole sum.
        target = int(other * parent[0].span)
        if target and parent[target].kind != TERM:
            target = parent[target].parent
        if target == 0:
            target = mold[_enclose_sum(mold, parent[parent[i].parent].parent)].parent
        if draws[0] < 0.5 and parent[i].parent != target:
            node.parent = DETACHED
        mold[_graft(mold, target, parent, i)].number *= 1.0 if draws[1] < 0.7 else -1.0
    elif node.kind == VARIABLE:
        if choice < 0.12:
            node.index = variable
        elif choice < 0.22:
            shift = scales[i, 0] * (2.0 * other - 1.5) if draws[0] < 0.7 else (1.0 if other < 0.5 else -1.0)
            append_node(mold, _enclose(mold, i, False), TERM, IDENTITY, shift, 1)
        else:
            inside = other < 0.5
            _bend(mold, _enclose(mold, i, inside), scale**node.number if inside else scale, function, library, draws)
    elif choice < 0.2:
        _bend(mold, _enclose(mold, i, False), 1.0, function, library, draws)
    else:  # Another function of the same argument, perhaps rescaled, perhaps with its constant dropped or added.
        node.index = function
        if draws[0] < 0.5:
            node.number, node.free = _FACTOR_EXPONENTS[int(other * len(_FACTOR_EXPONENTS))], 0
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
            if i == site or (draws[k, 14] < 0.4 and i and site and parent[i].key == parent[site].key):
                _mutate(mold, parent, scales, library, functions, variables, draws[k], i)
        if draws[k, 12] < 0.2:
            site = int(draws[k + 1, 8] * parent[0].span)
            _mutate(mold, parent, scales, library, functions, variables, draws[k + 1], site)
        elif draws[k, 12] < 0.35:
            term = int(draws[k, 13] * parent[0].span)
            while parent[term].parent > 0:
                term = parent[term].parent
            relax(mold, max(term, 1), library, variables)
        elif draws[k, 12] < 0.55:
            relax(mold, 0, library, variables[:0])
        count += 1
    return count


@brief_kernel
def derive_features(
    parent: np.ndarray,
    scales: np.ndarray,
    library: np.ndarray,
    functions: np.ndarray,
    variables: np.ndarray,
    draws: np.ndarray,
    out: np.ndarray,
) -> None:
    """Features that reuse the parent's parts: a term, a factor or an argument, as it is or under a function."""
    for k in range(draws.shape[0]):
        mold, draw = out[k], draws[k]
        mold[0] = parent[0]
        mold[0].span = 1
        term = append_node(mold, 0, TERM, IDENTITY, 1.0, 1)
        i = 1 + int(draw[8] * (parent[0].span - 1))
        if parent[i].kind == VARIABLE:
            i = parent[i].parent if draw[9] < 0.7 else max(parent[parent[i].parent].parent, 1)
        exponent = _FACTOR_EXPONENTS[int(draw[10] * len(_FACTOR_EXPONENTS))] if draw[7] < 0.5 else 1.0
        function, choice, scale = _pick(functions, draw[11]), draw[12], scales[i, 1]
        if parent[i].span + _ROOM_FOR_AN_EDIT <= mold.size:
            if parent[i].kind == TERM:
                block = append_node(mold, term, BLOCK, IDENTITY, exponent, 0)
                inner = mold[_graft(mold, block, parent, i)]
                inner.number, inner.free = 1.0, 0
                if choice > 0.6:  # The term's root, reciprocal or square may be the natural argument.
                    power = _ARGUMENT_EXPONENTS[int(draw[13] * len(_ARGUMENT_EXPONENTS))]
                    mold[_enclose_sum(mold, block)].number = power
                    scale = scale**power
            else:
                block = _graft(mold, term, parent, i)
                if choice > 0.15:
                    mold[block].number, mold[block].free = exponent, 0
                if choice > 0.3:
                    mold[block].index = IDENTITY if choice > 0.6 else LOG if choice < 0.4 else function
            if choice > 0.6 or (parent[i].kind == TERM and choice > 0.1):
                _bend(mold, block, scale, function, library, draw)
            elif draw[13] < 0.5:  # The same part at another rate or place.
                twin = mold[mold[0].span - 1 - int(draw[0] * parent[i].span)]
                if twin.free:
                    twin.number *= math.exp(4.0 * draw[1] - 2.0) * (1.0 if draw[2] < 0.6 else -1.0)
        for extra in range(2):
            if draw[14 + extra] < 0.45 - 0.3 * extra:
                exponent = _FACTOR_EXPONENTS[int(draw[16 + extra] * len(_FACTOR_EXPONENTS))]
                append_node(mold, term, VARIABLE, _pick(variables, draw[18 + extra]), exponent, 0)
