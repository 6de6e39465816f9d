"""Narrow peaks, which few rows see and a start must nearly hit. Their logarithm is a polynomial, so is solved for."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ufosym.fitting.likelihoods import Working
from ufosym.fitting.linear import solve
from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import EXP, IDENTITY
from ufosym.mold.tree import Node, attach, block, term, total, variable, write
from ufosym.search.islands.race import Race
from ufosym.search.proposers.phases import monomials

_MOST_PEAKS, _FOOT = 5, 0.15  # A peak's rows stand above this share of its height.
_NARROW = 0.15  # The most that they may be of all rows.
_HIGHEST_DEGREE, _MOST_TERMS, _MOST_ROWS = 4, 130, 400
_SEEN = 1e-7  # Beside the baseline's size. A row that differs from it by less has too few digits of the peak.
_EXACT = 1e-6  # An error, or a term, in the logarithm.

Profile = Callable[[float, Node], Node]  # A peak, from its logarithm's bend and the squared distance to its centre.


def _ridge(race: Race, table: Table, baseline: float) -> Iterator[np.ndarray]:
    """baseline + monomial * exp(polynomial), if that is exact."""
    above, columns = table.target - baseline, race.data.columns
    rows = np.flatnonzero(np.abs(above) > max(_SEEN * abs(baseline), 1e-290))[:_MOST_ROWS]
    inputs, logarithm, first = table.inputs[:, rows], np.log(np.abs(above[rows])), race.library.first_variable
    positive = columns[(inputs[columns] > 0).all(axis=1)]
    for degree in range(2, _HIGHEST_DEGREE + 1):
        if math.comb(len(columns) + degree, degree) + len(positive) > min(_MOST_TERMS, len(rows) / 2):
            return
        terms = monomials(race.library.variables[columns].tolist(), degree)
        values = [math.prod((inputs[x.symbol - first] ** x.number for x in part), start=rows**0.0) for part in terms]
        design = np.column_stack([*np.log(inputs[positive]), *values])
        race.space.spent += 5e5 + 1.0 * design.size * len(terms)
        if not np.isfinite(design).all():
            return
        if np.abs(design @ (weights := solve(design, logarithm)) - logarithm).max() < _EXACT:
            kept = np.abs(design * weights).max(axis=0) > math.sqrt(_EXACT)
            weights = np.zeros(len(kept))
            weights[kept] = solve(design[:, kept], logarithm)
            powers = (variable(first + k, b, True) for k, b in zip(positive.tolist(), weights) if b)
            inner = (term(c, True, *part) for c, part in zip(weights[len(positive) :], terms) if c)
            yield write(total(term(baseline, bool(baseline)), term(1.0, True, *powers, block(EXP, 1.0, *inner))))
            return


def _gaussian(bend: float, square: Node) -> Node:
    return block(EXP, 1.0, term(bend, True, square))


def _lorentzian(bend: float, square: Node) -> Node:
    return block(IDENTITY, -1.0, term(1.0, False), term(-2 * bend, True, square))


def _highest(x: np.ndarray, left: np.ndarray, symbol: int, profile: Profile) -> Node | None:
    """The highest peak that is `left` along x, if it is narrow."""
    order = np.argsort(x, kind="stable")
    top = int(np.argmax(np.abs(left[order])))
    x, heights = x[order], left[order] / left[order[top]]
    low = np.flatnonzero(np.concatenate([[True], ~(heights > _FOOT), [True]])) - 1
    rows = np.arange(low[low < top].max(initial=-1) + 1, low[low > top].min(initial=len(x)))
    if not 3 <= len(np.unique(x[rows])) <= _NARROW * len(x):
        return None
    offsets = x[rows] - x[top]
    _, slope, bend = solve(np.vander(offsets, 3, increasing=True), np.log(heights[rows]), heights[rows] ** 2)
    if not bend < 0:
        return None
    offset = term(slope / (2 * bend) - x[top], True)
    return profile(bend, block(IDENTITY, 2.0, offset, term(1.0, False, variable(symbol))))


def _peeled(race: Race, table: Table, mold: np.ndarray, column: int, profile: Profile) -> Iterator[np.ndarray]:
    """One peak after another, with all rows weighed alike, since the usual weights make little of a peak's.

    All have one profile: while other peaks are still missing, the error cannot tell which profile is right.
    """
    space, level = race.space, Table.of(table.inputs, Working(table.target, np.ones(table.rows)))
    fit = space.refit(mold, level)
    for _ in range(_MOST_PEAKS):
        space.spent += 5e5
        if fit is None or fit.error < level.exact:
            return
        left = table.target - space.values(fit.nodes, table.inputs)
        peak = _highest(table.inputs[column], left - np.median(left), int(race.library.variables[column]), profile)
        if fit := peak and space.refit(attach(fit.nodes, 0, term(0.0, True, peak)), level):
            yield fit.nodes


def add_peaks(race: Race) -> None:
    """Along one variable on a line or a close fit, and on the first turn also across all of them."""
    table, rng, molds = race.objective.table, race.data.rng, list[np.ndarray]()
    if EXP not in race.library.proposed:
        return
    if "peaks" not in race.notes:
        race.notes["peaks"] = True
        molds += [mold for baseline in {0.0, float(np.median(table.target))} for mold in _ridge(race, table, baseline)]
    column = int(rng.choice(race.data.columns))
    line = write(total(term(0.0, True), term(0.0, True, variable(int(race.library.variables[column])))))
    base = line if rng.random() < 0.5 else race.archive.close_fit(rng.random()).nodes
    for profile in (_gaussian, _lorentzian):
        molds += _peeled(race, table, base, column, profile)
    if molds:
        race.run(molds)
