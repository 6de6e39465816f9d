"""Steps 1 and 2: the beams with which an island opens, in stages of rising cost, so that an easy law stops early."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ufosym.mold.drafts import Draft
from ufosym.mold.library import Library
from ufosym.search.beams import Opening, Shape, polynomials, products, products_of_two, ratios, sums
from ufosym.search.ground import Ground
from ufosym.search.openings import whole_product, whole_sum
from ufosym.search.workshop import Workshop
from ufosym.search.wrappers import Wrapper, wrappers

Stage = Callable[[Workshop, Ground], Iterator[Draft]]


def _rate(ground: Ground) -> float:
    return ground.rate * (1.0 if ground.style.noisy else 0.4)


def _paired(shop: Workshop, ground: Ground, opening: Opening) -> Opening:
    return opening._replace(variables=shop.library.variables[ground.columns])


def _products(shop: Workshop, ground: Ground, opening: Opening, banks: int, depth: int) -> Iterator[Draft]:
    shape = Shape(3, depth, _rate(ground), 12)
    return products(shop, opening, ground.table, ground.columns, ground.banks(shop, banks), shape)


def monomial(shop: Workshop, ground: Ground) -> Iterator[Draft]:
    """A constant, and one product of powers."""
    yield from polynomials(shop, whole_sum(ground.table, ground.rows), ground.table)
    yield from _products(shop, ground, whole_product(ground.table, ground.rows), 0, 3)


def _of_plain_features(shop: Workshop, ground: Ground) -> Iterator[Draft]:
    total = _paired(shop, ground, whole_sum(ground.table, ground.rows))
    yield from polynomials(shop, total, ground.table)
    yield from sums(shop, total, ground.banks(shop, 1), Shape(2, 5, _rate(ground), 12))
    yield from _products(shop, ground, _paired(shop, ground, whole_product(ground.table, ground.rows)), 1, 4)


def _sums_of_all_features(shop: Workshop, ground: Ground, total: Opening) -> Iterator[Draft]:
    banks, rate = ground.banks(shop), _rate(ground)
    pairs = products_of_two(shop, _paired(shop, ground, total), banks[0], ground.table, rate)
    return sums(shop, total, [*banks, pairs], Shape(3, 4, rate, 12))


def _of_all_features(shop: Workshop, ground: Ground) -> Iterator[Draft]:
    yield from _sums_of_all_features(shop, ground, whole_sum(ground.table, ground.rows))
    yield from _products(shop, ground, whole_product(ground.table, ground.rows), 2, 3)


def _long_forms(shop: Workshop, ground: Ground) -> Iterator[Draft]:
    """Long sums and ratios of monomials, and a product with an offset."""
    table, rate = ground.table, _rate(ground)
    monomials = [bank.monomials for bank in ground.banks(shop)]
    yield from sums(shop, whole_sum(table, ground.rows), monomials, Shape(3, 10, rate))
    yield from ratios(shop, table, monomials[0], Shape(3, 6, rate))
    yield from _products(shop, ground, whole_product(table, ground.rows, float(np.median(table[-2]))), 1, 4)


def _trends(shop: Workshop, ground: Ground) -> Iterator[Draft]:
    """Long sums, term by term, for a table that no law explains."""
    table, banks = ground.table, ground.banks(shop)
    for offered in (banks[:1], banks, [banks[0].monomials]):
        yield from sums(shop, whole_sum(table, ground.rows), offered, Shape(1, 22, ground.rate, 2))
    factored = whole_product(table, ground.rows)
    yield from products(shop, factored, table, ground.columns, banks[:1], Shape(1, 4, ground.rate, 2))


def _wrapped(wrapper: Wrapper, shop: Workshop, ground: Ground) -> Iterator[Draft]:
    total = wrapper.opening(shop.library, ground.table, ground.rows)
    if total is None:
        return
    if ground.style.greedy:
        yield from sums(shop, total, ground.banks(shop, 1), Shape(1, 14, ground.rate, 2))
    else:
        others = np.setdiff1d(ground.columns, [column for column, _ in wrapper.factor])
        yield from polynomials(shop, total._replace(variables=shop.library.variables[others]), ground.table)
        yield from _sums_of_all_features(shop, ground, total)


def direct_stages(ground: Ground) -> list[Stage]:
    return [_trends] if ground.style.greedy else [_of_plain_features, _of_all_features, _long_forms]


def wrapped_stages(ground: Ground, library: Library) -> list[Stage]:
    """A sum inside each outermost function that can be undone."""
    return [partial(_wrapped, wrapper) for wrapper in wrappers(library, ground.table, ground.columns)]
