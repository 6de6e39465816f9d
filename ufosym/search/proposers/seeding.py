"""The molds with which an island opens, in stages of rising cost, so that an easy law stops early."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ufosym.mold.library import Library
from ufosym.mold.tree import attach, term, trimmed, write_families
from ufosym.search.features.shapes import shapes
from ufosym.search.islands.island_data import IslandData
from ufosym.search.proposers.beams import Beam, polynomials, products, products_of_two, ratios, sums
from ufosym.search.proposers.inverses import Outer, outer_functions
from ufosym.search.proposers.subproblems import Subproblem, whole_product, whole_sum
from ufosym.search.workspace import Workspace

Stage = Callable[[Workspace, IslandData], Iterator[np.ndarray]]
_CLEAN_DISCOUNT = 0.4  # On clean data, a seed's features need to gain only this share of the usual rate.
_STARTS_PER_SHAPE = 6


def _rate(data: IslandData) -> float:
    return data.rate * (1.0 if data.style.noisy else _CLEAN_DISCOUNT)


def _paired(space: Workspace, data: IslandData, subproblem: Subproblem) -> Subproblem:
    return subproblem._replace(variables=space.library.variables[data.columns])


def _products(space: Workspace, data: IslandData, whole: Subproblem, banks: int, depth: int) -> Iterator[np.ndarray]:
    return products(space, whole, data.racing, data.columns, data.banks(space, banks), Beam(3, depth, _rate(data), 12))


def _monomial(space: Workspace, data: IslandData) -> Iterator[np.ndarray]:
    """A constant, and one product of powers."""
    yield from polynomials(space, whole_sum(data.racing), data.racing)
    yield from _products(space, data, whole_product(data.racing), 0, 3)


def _of_plain_features(space: Workspace, data: IslandData) -> Iterator[np.ndarray]:
    whole = _paired(space, data, whole_sum(data.racing))
    yield from polynomials(space, whole, data.racing)
    yield from sums(space, whole, data.banks(space, 1), Beam(2, 5, _rate(data), 12))
    yield from _products(space, data, _paired(space, data, whole_product(data.racing)), 1, 4)


def _sums_of_all_features(space: Workspace, data: IslandData, whole: Subproblem) -> Iterator[np.ndarray]:
    banks, rate = data.banks(space), _rate(data)
    pairs = products_of_two(space, _paired(space, data, whole), banks[0], data.racing, rate)
    return sums(space, whole, [*banks, pairs], Beam(3, 4, rate, 12))


def _of_all_features(space: Workspace, data: IslandData) -> Iterator[np.ndarray]:
    yield from _sums_of_all_features(space, data, whole_sum(data.racing))
    yield from _products(space, data, whole_product(data.racing), 2, 3)


def _long_forms(space: Workspace, data: IslandData) -> Iterator[np.ndarray]:
    """Long sums and ratios of monomials, and a product with an offset."""
    table, rate = data.racing, _rate(data)
    monomials = [bank.monomials for bank in data.banks(space)]
    yield from sums(space, whole_sum(table), monomials, Beam(3, 10, rate))
    yield from ratios(space, table, monomials[0], Beam(3, 6, rate))
    yield from _products(space, data, whole_product(table, float(np.median(data.table.target))), 1, 4)


def _long_product(space: Workspace, data: IslandData) -> Iterator[np.ndarray]:
    table = data.racing
    return products(space, whole_product(table), table, data.columns, data.banks(space, 1), Beam(1, 4, data.rate, 2))


def _one_shape(space: Workspace, data: IslandData) -> Iterator[np.ndarray]:
    """Each shape from a few starts, alone and above a baseline."""
    variables = space.library.variables[data.columns]
    for mold in write_families(shapes(space.library, data.racing, variables, _STARTS_PER_SHAPE, data.rng)):
        yield trimmed(mold)
        yield attach(trimmed(mold), 0, term(0.0, True))


def _inside(outer: Outer, space: Workspace, data: IslandData) -> Iterator[np.ndarray]:
    """A sum inside an outermost function that can be undone."""
    whole = outer.subproblem(space.library, data.racing)
    if whole is None:
        return
    others = np.setdiff1d(data.columns, [column for column, _ in outer.factor])
    yield from polynomials(space, whole._replace(variables=space.library.variables[others]), data.racing)
    yield from _sums_of_all_features(space, data, whole)


def stages(role: int, data: IslandData, library: Library) -> list[Stage]:
    """The beams find much the same on any rows, so the last role goes without, unless they are to grow a long sum."""
    if not len(data.columns):
        return [_monomial]
    first: list[Stage] = [_monomial, _one_shape] if library.shapes else [_monomial]
    if data.style.greedy:
        return [*first, _long_product] if role else [_monomial]
    if role == 2:
        return first + [partial(_inside, outer) for outer in outer_functions(library, data.table, data.columns)]
    return first + [_of_plain_features, _of_all_features, _long_forms] * (role < 2)
