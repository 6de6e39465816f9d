"""A mold gains a feature, which is a mold of one term, and its own parts become features."""

import math

import numpy as np

from ufosym.kernels.compiling import brief_kernel
from ufosym.kernels.molds.canonical import append_node, copy_mold
from ufosym.kernels.molds.nodes import BLOCK, EXP, IDENTITY, LOG, TERM, VARIABLE
from ufosym.kernels.molds.screening import ADD
from ufosym.kernels.molds.surgery import (
    FACTOR_EXPONENTS,
    ROOM_FOR_AN_EDIT,
    enclose,
    enclose_sum,
    graft,
    pick,
    wrap_in_function,
)

GROWTH_FORMS = 5
_ARGUMENT_EXPONENTS = (0.5, 0.5, -1.0, -1.0, -0.5, 2.0)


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
        if parent[0].span + feature[0].span + ROOM_FOR_AN_EDIT > mold.size or (action == ADD and form > 1):
            continue
        copy_mold(parent, mold)
        if action == ADD:
            if parent[site].kind == VARIABLE:
                site = enclose(mold, site, False)
        else:
            if parent[site].kind == BLOCK:
                site = mold[enclose_sum(mold, site)].parent
            mold[site].free = 1
            site = append_node(mold, site, BLOCK, EXP if form == 2 else IDENTITY, 1.0, form == 4)
            mold[site].number = -1.0 if form == 1 else -0.5 if form == 4 else 1.0
            if form != 2 and form != 3:
                append_node(mold, site, TERM, IDENTITY, 1.0, 0)
        term = graft(mold, site, feature, 1)
        for i in range(term, mold[0].span):
            mold[i].free |= i == term or (mold[i].kind == TERM and form != (0 if action == ADD else 3))
        if form != 3:
            mold[term].number = 0.0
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
        exponent = FACTOR_EXPONENTS[int(draw[10] * len(FACTOR_EXPONENTS))] if draw[7] < 0.5 else 1.0
        function, choice, scale = pick(functions, draw[11]), draw[12], scales[i, 1]
        if parent[i].span + ROOM_FOR_AN_EDIT <= mold.size:
            if parent[i].kind == TERM:
                block = append_node(mold, term, BLOCK, IDENTITY, exponent, 0)
                inner = mold[graft(mold, block, parent, i)]
                inner.number, inner.free = 1.0, 0
                if choice > 0.6:  # The term's root, reciprocal or square may be the natural argument.
                    power = _ARGUMENT_EXPONENTS[int(draw[13] * len(_ARGUMENT_EXPONENTS))]
                    mold[enclose_sum(mold, block)].number = power
                    scale = scale**power
            else:
                block = graft(mold, term, parent, i)
                if choice > 0.15:
                    mold[block].number, mold[block].free = exponent, 0
                if choice > 0.3:
                    mold[block].index = IDENTITY if choice > 0.6 else LOG if choice < 0.4 else function
            if choice > 0.6 or (parent[i].kind == TERM and choice > 0.1):
                wrap_in_function(mold, block, scale, function, library, draw)
            elif draw[13] < 0.5:  # The same part at another rate or place.
                twin = mold[mold[0].span - 1 - int(draw[0] * parent[i].span)]
                if twin.free:
                    twin.number *= math.exp(4.0 * draw[1] - 2.0) * (1.0 if draw[2] < 0.6 else -1.0)
        for extra in range(2):
            if draw[14 + extra] < 0.45 - 0.3 * extra:
                exponent = FACTOR_EXPONENTS[int(draw[16 + extra] * len(FACTOR_EXPONENTS))]
                append_node(mold, term, VARIABLE, pick(variables, draw[18 + extra]), exponent, 0)
