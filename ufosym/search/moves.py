"""How an island proposes molds from one that it has: functions of an argument, refilled parts, and single edits."""

from collections.abc import Iterator

import numpy as np

from ufosym.kernels.molds.edits import mutate, relax
from ufosym.kernels.molds.growth import grow
from ufosym.kernels.molds.nodes import CAPACITY, NODE, TERM
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.mold.drafts import Draft
from ufosym.search.arguments import arguments_in
from ufosym.search.beams import Shape, products, products_of_two, sums
from ufosym.search.ground import Ground
from ufosym.search.openings import cut, whole_product, whole_sum
from ufosym.search.patterns import Pattern
from ufosym.search.workshop import Workshop, put

_PLAIN_GROUPS = 100
_ARGUMENT_EXPONENTS = (1.0, -1.0, 0.5, 2.0, -0.5)
ARGUMENT_TURNS = len(_ARGUMENT_EXPONENTS)


def functions_of(shop: Workshop, ground: Ground, argument: Pattern, turn: int) -> Iterator[Draft]:
    """The whole target as a product or a sum of functions of one argument. Each turn takes another power of it."""
    exponent = _ARGUMENT_EXPONENTS[turn]
    banks = [ground.argument_bank(shop, argument._replace(number=exponent))]
    table, shape = ground.table, Shape(2, 2, ground.rate, 24)
    opening = whole_product(table, ground.rows)._replace(variables=shop.library.variables[ground.columns])
    yield from products(shop, opening, table, ground.columns, banks, shape)
    banks.append(ground.banks(shop)[0])
    yield from sums(shop, whole_sum(table, ground.rows), banks, shape._replace(singles=4))


def refills(shop: Workshop, ground: Ground, parent: np.ndarray) -> Iterator[Draft]:
    """Cut a part out of a close fit, and let a beam find what else could stand there."""
    rng, table, greedy = ground.rng, ground.table, ground.style.greedy
    opening = cut(shop, parent, table, ground.rows, rng, extending=greedy and rng.random() < 0.5)
    if opening is None:
        return
    shape, draw = Shape(1, 4, ground.rate, 2) if greedy else Shape(2, 3, ground.rate), rng.random()
    plain, sampled = ground.banks(shop)
    if draw < 0.3 and not greedy and (arguments := arguments_in(parent)):
        argument = arguments[rng.integers(len(arguments))]._replace(number=rng.choice(_ARGUMENT_EXPONENTS))
        banks, shape = [ground.argument_bank(shop, argument)], Shape(2, 2, ground.rate, 24)
    else:
        banks = [plain, sampled if draw > 0.7 else ground.derived_bank(shop, parent, 256)]
    if greedy:
        opening = opening._replace(variables=opening.variables[:0])
    if opening.draft.kind(opening.at) == TERM:
        yield from products(shop, opening, table, ground.columns, banks, shape)
        return
    if rng.random() < 0.5 and not greedy:
        banks.append(products_of_two(shop, opening, banks[0], table, shape.rate))
    yield from sums(shop, opening, banks, shape)


def neighbours(shop: Workshop, ground: Ground, mold: np.ndarray, mutants: int, first_visit: bool, floor: float) -> int:
    """Fill the workshop's batch with random edits of a mold, and with its best-screened growths. Returns the count."""
    rng, style, library = ground.rng, ground.style, shop.library
    variables, parent = library.variables[ground.columns], np.zeros(CAPACITY, NODE)
    put(parent, mold)
    rank, sites = shop.survey(parent, ground.table, ground.rows)
    draws = rng.random((mutants + 1, DRAWS))
    count = mutate(parent, shop.scales, library.symbols, library.function_draws, variables, draws, shop.molds, 0)
    derived = ground.derived_bank(shop, parent, 64)
    if not style.greedy and rng.random() < (0.35 if first_visit else 0.5):
        parent = _relaxed(shop, ground, parent, count, floor)
        rank, sites = shop.survey(parent, ground.table, ground.rows)
    if sites > style.sites:  # Each site costs a pass over all the features. The outer sum always stays.
        kept, sites = np.append(0, 1 + rng.permutation(sites - 1)[: style.sites - 1]), style.sites
        shop.sites[:sites], shop.sensitivities[:sites] = shop.sites[kept], shop.sensitivities[kept]
    plain, sampled = ground.banks(shop)
    for bank, groups in (
        (plain, (plain.groups if first_visit else rng.permutation(plain.groups))[:_PLAIN_GROUPS]),
        (sampled, rng.permutation(sampled.groups)[: style.sampled_groups]),
        (derived, derived.groups),
    ):
        leads = bank.best(shop, rank, shop.sensitivities[:sites], style.grown, ground.rate, groups)
        count = grow(parent, shop.sites, leads, bank.molds, shop.molds, count)
    shop.spent += 5e5
    return count


def _relaxed(shop: Workshop, ground: Ground, parent: np.ndarray, slot: int, floor: float) -> np.ndarray:
    """The parent with the exponents of its terms free, so that screening looks past any monomial factor."""
    mold, nodes = shop.molds[slot], parent[: parent["span"][0]]
    put(mold, parent)
    outer = np.flatnonzero((nodes["parent"] == 0) & (nodes["span"] > 1))
    for term in [0] if ground.rng.random() < 0.3 else outer[:3]:
        relax(mold, term, shop.library.symbols, shop.library.variables[ground.columns])
    if shop.admit(slot, slot + 1) == slot or mold["free"][: mold["span"][0]].sum() > ground.rows // 3:
        return parent
    shop.fit(np.array([slot]), ground.table, ground.rows, 6, 1e-3, floor)
    return mold.copy() if shop.errors[slot] < np.inf else parent
