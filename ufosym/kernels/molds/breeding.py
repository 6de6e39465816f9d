"""MAP-Elites over molds: a cell holds the best one for a set of functions and a band of cost.

Molds are compared by level: the log of the error that lies above `noise`.
"""

import math
from typing import NamedTuple

import numpy as np

from ufosym.kernels.compiling import brief_kernel, helper, kernel
from ufosym.kernels.molds.canonical import copy_mold, mix
from ufosym.kernels.molds.edits import mutate
from ufosym.kernels.molds.growth import GROWTH_FORMS, grow
from ufosym.kernels.molds.screening import Offer, scan, survey

CELL = np.dtype([(name, "f8") for name in ("error", "cost", "level", "handicap")])
_BAND = 4.0  # Nats of cost that share a cell.
# These are differences of level.
_RATE = 0.05  # What a nat must buy.
_TURN = 0.5  # The handicap for each turn as a parent.
_SAME = 0.02  # Closer than this, two molds are most likely one function in two spellings.
_SLACK = 0.7  # What a first, rough fit may yet gain.


class Elites(NamedTuple):
    """`cells` describe `molds`, and are empty at an infinite error.

    `envelope` is the least error up to each cost, and `size_envelope` that up to each size.
    """

    molds: np.ndarray
    cells: np.ndarray
    envelope: np.ndarray
    size_envelope: np.ndarray
    noise: float


class Survey(NamedTuple):
    """The arrays that `survey` fills and that `scan` works in."""

    work: np.ndarray
    basis: np.ndarray
    sites: np.ndarray
    sensitivities: np.ndarray
    scales: np.ndarray
    vectors: np.ndarray


@helper
def _level(elites: Elites, error: float) -> float:
    return math.log(max(error - elites.noise, 0.01 * error))


@helper
def _excess(elites: Elites, level: float, cost: float) -> float:
    return level - _level(elites, elites.envelope[int(cost)])


@helper
def _cell_of(elites: Elites, signature: int, cost: float) -> int:
    return (mix(signature + int(cost / _BAND)) >> 20) & (elites.cells.size - 1)


@helper
def _take_turn(cells: np.ndarray, cap: float) -> int:
    """The most promising cell that costs at most `cap`, or -1. It is handicapped, with its other spellings."""
    least, chosen = math.inf, -1
    for k in range(cells.size):
        promise = cells[k].level + _RATE * cells[k].cost + cells[k].handicap
        if promise < least and cells[k].cost <= cap:
            least, chosen = promise, k
    if chosen >= 0:
        level = cells[chosen].level
        cells[chosen].handicap += _TURN
        for cell in cells:
            cell.handicap += _TURN * (abs(cell.level - level) < 0.5 * _SAME)
    return chosen


@kernel
def breed(
    elites: Elites,
    caps: np.ndarray,
    draws: np.ndarray,
    functions: np.ndarray,
    variables: np.ndarray,
    offer: Offer,
    groups: np.ndarray,
    leads: np.ndarray,
    library: np.ndarray,
    macros: np.ndarray,
    code: np.ndarray,
    table: np.ndarray,
    scratch: Survey,
    out: np.ndarray,
    scores: np.ndarray,
) -> tuple[int, float]:
    """For each cap on cost, choose a parent, and write its mutants and its best growths to `out` while there is room.

    Each turn has its own row of `draws` and of `groups`. Returns (count, work in nanoseconds of a reference core).
    """
    work, basis, sites, slopes, scales, vectors = scratch
    count, spent, rows = 0, 0.0, offer.packed.shape[1]
    for turn in range(caps.size):
        if count + draws.shape[1] + leads.size * GROWTH_FORMS > out.shape[0]:
            break
        cell, first = _take_turn(elites.cells, caps[turn]), count
        if cell < 0:
            continue
        parent = elites.molds[cell]
        rank, places = survey(parent, library, macros, code, table, rows, work, basis, sites, slopes, scales)
        count = mutate(parent, scales, library, functions, variables, draws[turn], out, count)
        found, scanning = scan(offer, groups[turn], basis, rank, slopes[:places], vectors, leads)
        count = grow(parent, sites, leads[:found], offer.molds, out, count)
        spent += 1e4 + scanning
        for k in range(first, count):
            scores[k].parent = cell
    return count, spent


@brief_kernel
def keep_promising(elites: Elites, scores: np.ndarray, picks: np.ndarray) -> int:
    """Move to the start of `picks` the children that may yet win their cells, and return their count.

    A child that is its parent with an idle part does not count: such children are a quarter of all.
    """
    count = 0
    for k in picks:
        child = scores[k]
        if not (child.error < child.bar and child.cost < elites.envelope.size):
            continue
        level, parent = _level(elites, child.error), elites.cells[child.parent]
        holder = elites.cells[_cell_of(elites, child.signature, child.cost)]
        price = child.cost - parent.cost
        is_idle = price >= 0.0 and -_SAME < parent.level - level < _SAME + _RATE * price
        lead = _excess(elites, holder.level, holder.cost) - _excess(elites, level, child.cost)
        if lead > -_SLACK and not is_idle and abs(level - holder.level) > 1e-3:
            picks[count] = k
            count += 1
    return count


@helper
def _lower(envelope: np.ndarray, start: int, error: float) -> None:
    for at in range(start, envelope.size):
        envelope[at] = min(envelope[at], error)


@brief_kernel
def place_elites(elites: Elites, molds: np.ndarray, scores: np.ndarray, picks: np.ndarray) -> int:
    """Put each pick in its cell if it beats the holder. Those that lower an envelope move to the start of `picks`.

    Returns the count of those.
    """
    count = 0
    for k in picks:
        score = scores[k]
        if not score.error < math.inf:
            continue
        level, cost = _level(elites, score.error), min(score.cost, elites.envelope.size - 1.0)
        excess, at = _excess(elites, level, cost), _cell_of(elites, score.signature, cost)
        holder = elites.cells[at]
        lead = _excess(elites, holder.level, holder.cost) - excess + _RATE * (holder.cost - cost)
        if lead > 0.5 * _SAME and molds[k, 0].span <= elites.molds.shape[1] and cost == score.cost:
            copy_mold(molds[k], elites.molds[at])
            holder.error, holder.cost, holder.level, holder.handicap = score.error, cost, level, 0.0
        is_short = score.size < elites.size_envelope.size and score.error < 0.99 * elites.size_envelope[score.size]
        if excess < -0.5 * _SAME or is_short:
            picks[count] = k
            count += 1
            _lower(elites.envelope, int(cost), score.error)
            _lower(elites.size_envelope, score.size, score.error)
    return count
