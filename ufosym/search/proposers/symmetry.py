"""Laws of many inputs mostly depend on a few products or differences of them. An inner island searches over those.

A Gaussian process is fitted to the target, and its metric is renewed from its own slopes (a recursive feature machine).
The directions in which the slopes vanish are the law's symmetries, and the rest are rounded to groups of columns.
"""

from itertools import combinations

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ufosym.fitting.likelihoods import Working
from ufosym.fitting.linear import solve
from ufosym.fitting.table import Table
from ufosym.mold.tree import Node, product, term, total, variable, write
from ufosym.search.features.bank import values_of
from ufosym.search.islands.race import Race
from ufosym.search.proposers.nested import NestedSearch
from ufosym.search.settings import ISLAND_PATIENCE

_ROWS, _FEWEST_ROWS, _RENEWALS = 450, 100, 8
_RIDGE, _LEAST_SCALE, _SHARPENING = 1e-8, 0.003, 0.85  # Of the kernel; of a direction; the power of its slopes' size.
_SOFTENING = 3.0  # The target is compressed by asinh beyond this many times its median size.
_NARROW = 3.5  # A column whose logarithm has a smaller range may be taken either way.
_FLAT, _GAP = 0.015, 8.0  # A symmetry has slopes below this share of the steepest, and this far below the next.
_ROUNDED = 0.12  # An exponent this near a multiple of one half is that.
_LOGARITHMS = (True, False)  # Whether each attempt looks for products, or else for sums.


def _slopes(inputs: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Of the interpolant with a Matérn kernel of order 5/2, at the rows."""
    squares = np.square(inputs).sum(axis=1)
    r = np.sqrt(np.maximum(squares[:, None] + squares - 2 * inputs @ inputs.T, 0.0))
    decay = np.exp(-r)
    kernel = (1 + r + r * r / 3) * decay + 1 + _RIDGE * np.eye(len(z))
    pulls = (1 + r) * decay / 3 * cho_solve(cho_factor(kernel, check_finite=False), z - z.mean(), check_finite=False)
    return pulls @ inputs - pulls.sum(axis=1)[:, None] * inputs


def _directions(X: np.ndarray, y: np.ndarray, is_logged: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(sizes of the slopes, their directions as rows, the powers of a monomial that is divided out of y)."""
    one_signed = (X > 0).all(axis=0) | (X < 0).all(axis=0)
    logarithms = np.where(one_signed, np.log(np.abs(X)), 0.0)
    inputs = np.where(is_logged, logarithms, X)
    scales = inputs.std(axis=0)
    inputs, metric = (inputs - inputs.mean(axis=0)) / scales, np.eye(len(scales))
    of_logarithms = np.where(one_signed, np.where(is_logged, 1.0, 1 / X), 0.0) * scales
    powers = solve(np.column_stack([np.ones(len(y)), logarithms]), np.log(np.abs(y)))[1:]
    for renewal in range(_RENEWALS):
        rest = y * np.exp(-(logarithms - logarithms.mean(axis=0)) @ powers)
        z = np.arcsinh(rest / (_SOFTENING * np.median(np.abs(rest))))
        metric /= np.sqrt(np.square(inputs @ metric).sum(axis=1).mean())
        slopes = _slopes(inputs @ metric, z) @ metric.T
        lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
        weight = 1 / np.maximum(lengths, np.median(lengths))
        by_power = np.tanh(z)[:, None] * of_logarithms * weight
        change = np.nan_to_num((slopes * weight * by_power).sum(axis=0) / np.square(by_power).sum(axis=0))
        _, sizes, directions = np.linalg.svd(slopes * weight - by_power * change, full_matrices=False)
        powers, sizes = powers + change, sizes / sizes[0]
        metric = directions.T * (sizes + _LEAST_SCALE) ** (_SHARPENING if renewal else 0.5)
    return sizes, directions / scales, powers


def _rounded(numbers: np.ndarray) -> np.ndarray:
    halves = np.rint(2 * numbers) / 2
    return np.where(np.abs(numbers - halves) < _ROUNDED, halves, numbers)


def _simplest_basis(span: np.ndarray, is_logged: np.ndarray, rng: np.random.Generator) -> dict[int, np.ndarray]:
    """Rows in echelon form by their pivots, with the fewest and roundest numbers. None mixes a product with a sum."""
    least, best = np.inf, {}
    for pivots in combinations(range(span.shape[1]), len(span)):
        rows = _rounded(np.linalg.lstsq(span[:, pivots], span, rcond=None)[0])
        cost = np.abs(rows).sum() + (rows % 1 != 0).sum() + 3 * (rows % 0.5 != 0).sum() + rng.random()
        is_pure = not (rows * (is_logged != is_logged[list(pivots), None])).any()
        if is_pure and cost < least:
            least, best = cost, dict(zip(pivots, rows))
    return best


def _groups(race: Race, table: Table, logarithms: bool) -> tuple[dict[int, Node], list[Node]]:
    columns = race.data.columns
    X, variables = table.inputs[columns].T, race.library.variables[columns].tolist()
    logged = np.log(np.abs(X))
    skews = [
        np.abs(np.median(Z, axis=0) - (Z.max(axis=0) + Z.min(axis=0)) / 2) / np.ptp(Z, axis=0) for Z in (logged, X)
    ]
    is_logged = (X > 0).all(axis=0) & np.where(np.ptp(logged, axis=0) < _NARROW, logarithms, skews[0] < skews[1])
    sizes, directions, powers = _directions(X, table.target, is_logged)
    gaps = np.where(sizes[1:] < _FLAT, sizes[:-1] / np.maximum(sizes[1:], _FLAT / 20), 0.0)
    if gaps.max() < _GAP:
        return {}, []

    def monomial(exponents: np.ndarray) -> list[Node]:
        return [variable(x, power, power % 0.5 != 0) for x, power in zip(variables, exponents.tolist()) if power]

    groups, basis = {}, _simplest_basis(directions[: gaps.argmax() + 1], is_logged, race.data.rng)
    for pivot, row in basis.items():
        parts = [term(c, c % 0.5 != 0, variable(x)) for x, c in zip(variables, row.tolist()) if c]
        groups[variables[pivot]] = total(*([term(1.0, False, *monomial(row))] if is_logged[pivot] else parts))
        # A power of the group itself belongs to the inner search, and a column of a sum is no factor.
        powers = powers - powers[pivot] * row if is_logged[pivot] else powers * (row == 0)
    return groups, monomial(_rounded(powers))


def _reduced(race: Race, logarithms: bool) -> NestedSearch | None:
    """y is a factor times a function of the groups, each of which takes the place of one variable."""
    space, data, table = race.space, race.data, race.objective.table
    rows = data.rng.permutation(np.flatnonzero(table.target))[:_ROWS]
    if len(rows) < _FEWEST_ROWS:
        return None
    space.spent += 35.0 * _RENEWALS * len(rows) ** 2
    try:
        groups, factor = _groups(race, table.take(rows), logarithms)
    except (np.linalg.LinAlgError, ValueError):  # The target overflows once its monomial is divided out.
        return None
    inputs, first = table.inputs.copy(), race.library.first_variable
    for x, group in groups.items():
        inputs[x - first] = values_of(space, [group], table)
    y = table.target / values_of(space, factor, table)
    if not (groups and np.isfinite(inputs).all() and np.isfinite(y).all() and np.median(np.abs(y))):
        return None
    table = Table.of(inputs, Working(y, 1 / (np.abs(y) + np.median(np.abs(y)))))
    base = write(product(*factor, total()))
    return NestedSearch(race, table, np.array(list(groups)) - first, base, len(base) - 1, ISLAND_PATIENCE, groups)


def search_groups(race: Race) -> None:
    """One attempt to find groups, or one turn of the search over them."""
    search, attempts = race.notes.get("symmetry", (None, 0))
    if search is None:
        if attempts < len(_LOGARITHMS) and len(race.data.columns) > 1:
            race.notes["symmetry"] = _reduced(race, _LOGARITHMS[attempts]), attempts + 1
    elif not search.advance(race):
        race.notes["symmetry"] = None, 0
