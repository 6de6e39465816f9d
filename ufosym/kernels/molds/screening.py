"""Ranks additions to a model by how much of its residual their derivative columns explain, without fitting them."""

import math
from typing import NamedTuple

import numpy as np

from ufosym.kernels.compiling import brief_kernel, helper, kernel
from ufosym.kernels.molds.batches import lower_mold
from ufosym.kernels.molds.nodes import BLOCK, TERM
from ufosym.kernels.programs.evaluation import ADJOINTS, COLUMNS, VALUES, backward, forward
from ufosym.kernels.programs.least_squares import GRAM, solve_normal
from ufosym.kernels.programs.tiles import (
    PROJECTIONS,
    assign,
    dot,
    log_size,
    multiply,
    multiply_add,
    project,
    project_with_norm,
    weighted_difference,
)
from ufosym.kernels.vector.lanes import WIDTH

ADD, MULTIPLY = range(2)  # What a feature does at a site: joins a sum (or shifts a variable), or scales a part.
FAMILIES = 3 * WIDTH  # A scan returns the best of each: a first-order gain says little about which function is right.
LEAD = np.dtype([("site", "i8"), ("feature", "i8"), ("score", "f8")])


class Offer(NamedTuple):
    """Features to scan. `packed` has their values, shape (groups, rows, WIDTH), on at most one tile of rows."""

    molds: np.ndarray
    packed: np.ndarray
    penalties: np.ndarray
    families: np.ndarray


@helper
def _remove_basis(vector: np.ndarray, basis: np.ndarray, rank: int, rows: int) -> None:
    for _ in range(2):  # Twice is enough for Gram-Schmidt to stay orthogonal.
        for k in range(1, rank + 1):
            multiply_add((vector, basis[k], -dot((basis[k], vector, rows)), vector, rows))


@brief_kernel
def orthogonalise(columns: np.ndarray, count: int, rows: int, basis: np.ndarray) -> int:
    """Put an orthonormal basis of columns[:count] in basis[1:], remove it from basis[0], and return its rank."""
    rank = 0
    for k in range(count):
        vector = basis[rank + 1]
        assign((vector, columns[k], rows))
        before = dot((vector, vector, rows))
        _remove_basis(vector, basis, rank, rows)
        after = dot((vector, vector, rows))
        if after > 1e-20 * before:
            multiply((vector, vector, 1.0 / math.sqrt(after), rows))
            rank += 1
    _remove_basis(basis[0], basis, rank, rows)
    return rank


@brief_kernel
def survey(
    mold: np.ndarray,
    library: np.ndarray,
    macros: np.ndarray,
    code: np.ndarray,
    table: np.ndarray,
    rows: int,
    work: np.ndarray,
    basis: np.ndarray,
    sites: np.ndarray,
    sensitivities: np.ndarray,
    scales: np.ndarray,
) -> tuple[int, int]:
    """Find where a mold can grow. Returns (rank of its Jacobian, count of sites).

    Each site is (node, ADD or MULTIPLY), with the weighted slope of the model by a change there. `scales` gets the
    mean and the root mean square of each node's register.
    """
    length, size, _ = lower_mold(mold, library, macros, code)
    for step in code[:length]:
        step.active = 1
    values, adjoints, weight = work[VALUES], work[ADJOINTS], table[table.shape[0] - 1]
    forward(code[:length], 0, True, table, 0, rows, values)
    backward(code[:length], weight, rows, work)
    weighted_difference((basis[0], weight, table[table.shape[0] - 2], values[length - 1], rows))
    count = 0
    for i in range(mold[0].span):
        node = mold[i]
        value = values[max(node.register, 1)]
        scales[i, 0] = dot((value, values[1], rows)) / rows
        scales[i, 1] = math.sqrt(dot((value, value, rows)) / rows)
        if node.kind != TERM:
            sites[count, 0], sites[count, 1] = i, ADD
            assign((sensitivities[count], adjoints[node.register], rows))
            count += 1
        several_terms = node.kind == BLOCK and mold[i + 1].span < node.span - 1
        if several_terms or (node.kind == TERM and node.span > 1):
            sites[count, 0], sites[count, 1] = i, MULTIPLY
            multiply((sensitivities[count], adjoints[node.register], value, rows))
            count += 1
    return orthogonalise(work[COLUMNS], size, rows, basis), count


@helper
def _insert(leads: np.ndarray, count: int, site: int, feature: int, score: float) -> int:
    """Keep leads[:count] in order of score, dropping the worst once they are full. Returns their new count."""
    if not score < (leads[count - 1].score if count == leads.size else math.inf):
        return count
    count = min(count + 1, leads.size)
    at = count - 1
    while at and score < leads[at - 1].score:
        leads[at] = leads[at - 1]
        at -= 1
    leads[at].site, leads[at].feature, leads[at].score = site, feature, score
    return count


@kernel
def scan(
    offer: Offer,
    groups: np.ndarray,
    basis: np.ndarray,
    rank: int,
    sensitivities: np.ndarray,
    vectors: np.ndarray,
    leads: np.ndarray,
) -> tuple[int, float]:
    """Fill `leads` with the features of the `groups` that leave the least squared error, times their penalties.

    A site gives at most one of each family. basis[0] is the residual and basis[1:rank + 1] spans the model, as
    `orthogonalise` leaves them. Returns (count of leads, work in nanoseconds of a reference core).
    """
    bank, penalties, families = offer.packed, offer.penalties, offer.families
    rows, stride, last, count = bank.shape[1], vectors.shape[1], vectors.shape[0] - 1, 0
    error = dot((basis[0], basis[0], rows))
    sums, norm, along = vectors[last], vectors[last - 1], vectors[last - 2]
    features, scores = vectors[last - 3], vectors[last - 4]
    for site in range(sensitivities.shape[0]):
        slope = sensitivities[site]
        multiply((vectors[0], slope, slope, rows))
        for k in range(rank + PROJECTIONS):
            if k <= rank:
                multiply((vectors[k + 1], slope, basis[k], rows))
            else:
                assign((vectors[k + 1], 0.0, rows))
        assign((scores, math.inf, FAMILIES))
        for group in groups:
            project_with_norm((bank[group], vectors, stride, rows, sums))
            assign((norm, sums, 2 * WIDTH))
            assign((along, 0.0, WIDTH))
            for k in range(2, rank + 2):
                if k % PROJECTIONS == 0:
                    project((bank[group], vectors[k], stride, rows, sums))
                share = sums[k % PROJECTIONS * WIDTH :]
                multiply_add((along, share, share, along, WIDTH))
            for lane in range(WIDTH):
                fresh = norm[lane] - along[lane]
                left = max(error - norm[WIDTH + lane] ** 2 / fresh, 1e-9 * error)
                score = left * penalties[group * WIDTH + lane]
                family = families[group * WIDTH + lane]
                if score < scores[family] and fresh > 1e-12 * norm[lane]:
                    features[family], scores[family] = group * WIDTH + lane, score
        for family in range(FAMILIES):
            count = _insert(leads, count, site, int(features[family]), scores[family])
    return count, sensitivities.shape[0] * (groups.size + 1) * (30.0 + 0.55 * rows * (rank + 4))


@kernel
def best_partners(
    overlap: np.ndarray,
    along: np.ndarray,
    error: float,
    penalties: np.ndarray,
    partners: np.ndarray,
    scores: np.ndarray,
) -> None:
    """For each unit column, the earlier one with which it leaves the least penalised squared error.

    `overlap` holds the columns' dot products, and `along` those with the residual.
    """
    for i in range(along.size):
        best, alone = math.inf, error - along[i] ** 2
        for j in range(i):
            fresh = 1.0 - overlap[i, j] ** 2
            left = max(alone - (along[j] - overlap[i, j] * along[i]) ** 2 / fresh, 1e-9 * error)
            if left * penalties[j] < best and fresh > 1e-10:
                best, partners[i] = left * penalties[j], j
        scores[i] = best * penalties[i]


@brief_kernel
def solve_columns(columns: np.ndarray, target: np.ndarray, algebra: np.ndarray) -> None:
    """Least-squares weights, into algebra[VECTORS, STEP]. A column that adds nothing to those before it gets zero."""
    size, rows = columns.shape
    gram = algebra[GRAM]
    for i in range(size + 1):
        for j in range(i, size + 1):
            gram[i, j] = dot((columns[i] if i < size else target, columns[j] if j < size else target, rows))
    solve_normal(gram, size, size, 0.0, algebra)


@brief_kernel
def mark_directions(values: np.ndarray, probes: np.ndarray, marks: np.ndarray) -> None:
    """A number for each row of values that is the same for rows in proportion, and NaN if any value is not finite."""
    for k in range(values.shape[0]):
        ratio = dot((values[k], probes[0], values.shape[1])) / dot((values[k], probes[1], values.shape[1]))
        marks[k] = np.floor(math.atan(ratio) * 1e11)


@kernel
def pack(values: np.ndarray, places: np.ndarray, logarithms: bool, bank: np.ndarray) -> None:
    """From values[places], shape (features, rows), to the layout of an `Offer`; as log(abs(value)) if asked."""
    for k in range(places.size):
        source, group = values[places[k]], bank[k // WIDTH]
        for row in range(source.size):
            group[row, k % WIDTH] = source[row]
        if logarithms and (k % WIDTH == WIDTH - 1 or k == places.size - 1):
            log_size((group, group, group.size))
