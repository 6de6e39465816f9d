"""The canonical form of a mold: flat sums and products, like parts merged, and no redundant scale."""

import math

import numpy as np

from ufosym.kernels.compiling import helper, kernel
from ufosym.kernels.molds.nodes import (
    BLOCK,
    DETACHED,
    EXP,
    FREE_EXPONENT_COST,
    IDENTITY,
    LOG,
    MOST_PARAMETERS,
    OUTER_WEIGHT_COST,
    TERM,
    TERM_COST,
    VARIABLE,
)


@helper
def mix(key: int) -> int:
    key = (key ^ (key >> 31)) * 0x1FB21C651E98DF25
    return (key ^ (key >> 29)) * 0x2545F4914F6CDD1D + 0x3C6EF372FE94F82B


@helper
def is_whole(number: float) -> bool:
    return number == np.floor(number)  # The remainder of a float is a call to libm.


@helper
def append_node(mold: np.ndarray, parent: int, kind: int, index: int, number: float, free: int) -> int:
    at = mold[0].span
    node = mold[at]
    node.parent, node.kind, node.index, node.number, node.free, node.span = parent, kind, index, number, free, 1
    mold[0].span = at + 1
    return at


@helper
def copy_mold(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(source[0].span):
        target[i] = source[i]


@helper
def _put_in_preorder(mold: np.ndarray, spare: np.ndarray) -> None:
    """Drop detached subtrees, and fill in spans and keys."""
    count = mold[0].span
    for i in range(count):
        spare[i] = mold[i]
        spare[i].register = spare[i].span = -1  # Borrowed for the first child and the next sibling.
    for i in range(count - 1, 0, -1):
        if spare[i].parent != DETACHED:
            parent = spare[spare[i].parent]
            spare[i].span, parent.register = parent.register, i
    at = count = 0
    while at >= 0:
        mold[count] = spare[at]
        node = mold[count]
        spare[at].column = count
        node.span, node.key = 1, 0
        node.parent = spare[node.parent].column if count else DETACHED
        count += 1
        if spare[at].register >= 0:
            at = spare[at].register
        else:
            while at > 0 and spare[at].span < 0:
                at = spare[at].parent
            at = spare[at].span
    for i in range(count - 1, 0, -1):
        node = mold[i]
        node.key = mix(node.key + 3 * node.index + node.kind)
        mold[node.parent].span += node.span
        mold[node.parent].key += mix(node.key + np.float64(node.number).view(np.int64))


@helper
def rescale_children(mold: np.ndarray, parent: int, factor: float, free: int, new_parent: int) -> None:
    """Multiply the number of each child by `factor`, free it if `free`, and hand it to `new_parent`."""
    for i in range(1, mold[0].span):
        node = mold[i]
        if node.parent == parent:
            node.number *= factor
            node.free |= free
            node.parent = new_parent


@helper
def _splits_over_factors(mold: np.ndarray, block: int, library: np.ndarray) -> bool:
    """Whether (a*u*v)**e is a**e * u**e * v**e, for a block of one term."""
    if not mold[block].free and is_whole(mold[block].number):
        return True
    signed = 0
    for i in range(block + 2, block + mold[block].span):
        node = mold[i]
        if node.parent == block + 1 and is_whole(node.number) and not (node.free or library[node.index].never_negative):
            signed += 2 if is_whole(0.5 * node.number) else 1
    return signed < 2 and mold[block + 1].number > 0.0


@helper
def _divide_by_pivot(mold: np.ndarray, block: int, pivot: int) -> float:
    """Scale a block's argument so that its term `pivot` has the exact coefficient 1 or -1. Returns the divisor."""
    sign, scale = math.copysign(1.0, mold[pivot].number), abs(mold[pivot].number)
    rescale_children(mold, block, 1.0 / scale, 0, block)
    mold[pivot].number, mold[pivot].free = sign, 0
    return scale


@helper
def _free_constant(mold: np.ndarray, block: int) -> int:
    """The free constant term of a block's argument, or 0."""
    for i in range(block + 1, block + mold[block].span):
        if mold[i].parent == block and mold[i].span == 1 and mold[i].free:
            return i
    return 0


@helper
def _rewrite_block(mold: np.ndarray, i: int, library: np.ndarray) -> bool:
    block, outer = mold[i], mold[mold[i].parent]
    stays_one_term = outer.parent == 0 and mold[0].free
    terms = exact = pivot = 0
    for j in range(i + 1, i + block.span):
        term = mold[j]
        if term.parent != i:
            continue
        terms += 1
        exact += 1 - term.free
        if term.number != 0.0 and (pivot == 0 or mold[pivot].span == 1):
            pivot = j
        if block.index == EXP and block.number == 1.0 and not block.free:
            if term.span == 1:
                outer.number *= math.exp(term.number)
                outer.free, term.parent = 1, DETACHED
                return True
            inner = mold[j + 1]
            if inner.span == term.span - 1 and inner.index == LOG and inner.number == 1.0 and not inner.free:
                inner.index, inner.number, inner.free, inner.parent = IDENTITY, term.number, term.free, block.parent
                term.parent = DETACHED
                return True
    if block.span == terms + 1:  # No term holds a factor, so the block is a constant.
        if block.index == IDENTITY:
            outer.number *= mold[i + 1].number ** block.number if terms else 0.0
        outer.free, block.parent = 1, DETACHED
    elif block.index == EXP and (block.number != 1.0 or block.free):
        rescale_children(mold, i, block.number, block.free, i)
        block.number, block.free = 1.0, 0
    elif block.index != IDENTITY:
        is_bare_logarithm = block.index == LOG and block.number == 1.0 and outer.span == block.span + 1
        constant = _free_constant(mold, outer.parent) if is_bare_logarithm and not block.free else 0
        if not (constant and pivot and exact == 0):
            return False
        mold[constant].number += outer.number * math.log(_divide_by_pivot(mold, i, pivot))
    elif block.number == 1.0 and not block.free and outer.span == block.span + 1 and not stays_one_term:
        rescale_children(mold, i, outer.number, outer.free, outer.parent)
        outer.parent = DETACHED
    elif terms == 1 and _splits_over_factors(mold, i, library):
        outer.number *= mold[i + 1].number ** block.number
        outer.free |= mold[i + 1].free
        rescale_children(mold, i + 1, block.number, block.free, block.parent)
        block.parent = DETACHED
    elif exact == 0 and pivot:
        outer.number *= _divide_by_pivot(mold, i, pivot) ** block.number
        outer.free = 1
    else:
        return False
    return True


@helper
def _rewrite(mold: np.ndarray, library: np.ndarray) -> bool:
    """Apply one rewrite, the deepest first. False if there is none left."""
    changed = False
    for i in range(1, mold[0].span):
        if mold[i].number == 0.0 and not mold[i].free:
            mold[i].parent, changed = DETACHED, True
    if changed:
        return True
    for i in range(mold[0].span - 1, 0, -1):
        node = mold[i]
        if node.kind == BLOCK and _rewrite_block(mold, i, library):
            return True
        j = i + node.span
        while j < node.parent + mold[node.parent].span:
            other = mold[j]
            if other.key == node.key:
                node.number += other.number
                node.free |= other.free
                other.parent = DETACHED
                return True
            if node.index == EXP and other.index == EXP and node.kind == BLOCK:
                rescale_children(mold, j, 1.0, 0, i)
                other.parent = DETACHED
                return True
            j += other.span
    return False


@helper
def exponent_cost(exponent: float, kind: int) -> float:
    """Of an exact exponent. A high power of a block is rarely more than a rounded fit, and costs about as much."""
    if exponent == 1.0:
        return 0.0
    if not is_whole(2.0 * exponent):
        return FREE_EXPONENT_COST
    cost = 0.3 + 0.35 * abs(exponent) + (0.0 if is_whole(exponent) else 1.0)
    if kind == BLOCK:
        return min(cost + max(abs(exponent) - 2.0, 0.0), FREE_EXPONENT_COST + 1.5)
    return min(cost, FREE_EXPONENT_COST - 0.5)


@helper
def _make_canonical(mold: np.ndarray, spare: np.ndarray, library: np.ndarray, scores: np.ndarray, k: int) -> bool:
    """Rewrite the mold in place and describe it in scores[k]. False if the pool or the kernels cannot take it."""
    _put_in_preorder(mold, spare)
    while _rewrite(mold, library):
        _put_in_preorder(mold, spare)
    count = mold[0].span
    cost, size, signature, parameters, allowed = 0.0, 0, 0, 0, count > 1
    for i in range(count):
        spare[i].key = spare[i].span = 0
    for i in range(count - 1, 0, -1):
        node, children = mold[i], spare[i].span
        outermost = node.parent == 0
        node.free |= outermost
        parameters += node.free
        shown = node.free or node.number != 1.0
        if node.kind == TERM:
            fitted_cost = library[mold[node.parent].index].coefficient_cost
            cost += TERM_COST + (OUTER_WEIGHT_COST if outermost else fitted_cost * node.free)
            if not node.free and abs(node.number) != 1.0:  # A fraction that edits have reached is as good as fitted.
                cost += min(1.0, fitted_cost) if is_whole(2.0 * node.number) else fitted_cost
            size += 1 if children == 0 else shown + (children + shown > 1)
        else:
            symbol = library[node.index]
            cost += symbol.cost + (symbol.exponent_cost if node.free else exponent_cost(node.number, node.kind))
            if node.free and abs(node.number) < 0.25:  # A small power is most often a logarithm in disguise.
                cost += min(2.0 * math.log(0.25 / abs(node.number)), 2.5)
            cost += symbol.power_cost * min(max(abs(node.number) - 1.0, 0.0), 4.0)
            size += symbol.size + 2 * shown + (children > 1)
            allowed = allowed and symbol.allowed != 0
            if node.kind != VARIABLE:
                signature += mix(4 * node.index + (node.number < 0.0) + 2 * (not is_whole(node.number)))
        # Starts within a factor of about two count as the same start.
        start = 0 if outermost else np.float64(node.number).view(np.int64) >> (52 if node.free else 0)
        spare[node.parent].key += mix(mix(spare[i].key + 6 * node.index + 2 * node.kind + node.free) + start)
        spare[node.parent].span += 1
    score = scores[k]
    score.error, score.bar, score.cost, score.signature, score.key = math.inf, math.inf, cost, signature, spare[0].key
    score.size = size + (spare[0].span > 1)
    return allowed and parameters <= MOST_PARAMETERS and cost < math.inf  # An exponent may have turned NaN.


@kernel
def admit(
    molds: np.ndarray,
    scores: np.ndarray,
    first: int,
    last: int,
    spare: np.ndarray,
    library: np.ndarray,
    seen: np.ndarray,
    largest: int,
) -> int:
    """Make molds[first:last] canonical, keep the allowed ones that `seen` lacks, close ranks, and return the end.

    `seen` is a direct-mapped table of keys, a power of two long; an empty one lets repeats through.
    """
    end = first
    for k in range(first, last):
        if _make_canonical(molds[k], spare, library, scores, end) and scores[end].size <= largest:
            if seen.size:
                slot = (scores[end].key >> 20) & (seen.size - 1)
                if seen[slot] == scores[end].key:
                    continue
                seen[slot] = scores[end].key
            if end != k:
                copy_mold(molds[k], molds[end])
                scores[end].parent = scores[k].parent
            end += 1
    return end
