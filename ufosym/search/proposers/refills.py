"""Proposers that let a beam search rebuild a close fit: one part of it, or all of it around a new variable."""

from collections.abc import Iterator

import numpy as np

from ufosym.kernels.molds.nodes import TERM
from ufosym.mold.tree import Node
from ufosym.search.features.arguments import arguments_in
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.race import Race
from ufosym.search.proposers.beams import Beam, products, products_of_two, sums
from ufosym.search.proposers.subproblems import cut, whole_product, whole_sum
from ufosym.search.workspace import Workspace

_ARGUMENT_EXPONENTS = (1.0, -1.0, 0.5, 2.0, -0.5)  # An argument gets a turn as each of these powers of itself.
_SIMPLE_COST = 45  # The arguments of a dearer model are mostly accidents.
_ARGUMENT_BANK, _SAMPLED_BANK = 0.3, 0.3  # Odds of a refill's features. The rest are derived from the parent's parts.


def functions_of(space: Workspace, data: IslandData, argument: Node, turn: int) -> Iterator[np.ndarray]:
    """The whole target as a product or a sum of functions of one argument."""
    banks = [data.argument_bank(space, argument._replace(number=_ARGUMENT_EXPONENTS[turn]))]
    table, beam = data.racing, Beam(2, 2, data.rate, 24)
    factored = whole_product(table)._replace(variables=space.library.variables[data.columns])
    yield from products(space, factored, table, data.columns, banks, beam)
    yield from sums(space, whole_sum(table), [*banks, data.banks(space)[0]], beam._replace(singles=4))


def try_argument(race: Race) -> None:
    """A product or a ratio that a simple model holds is treated as a new variable."""
    arguments = arguments_in(race.archive.close_fit(race.data.rng.random() ** 2, _SIMPLE_COST).nodes)
    argument = min(arguments, key=race.turns.__getitem__, default=None)
    if argument and race.turns[argument] < len(_ARGUMENT_EXPONENTS):
        race.turns[argument] += 1
        race.run(functions_of(race.space, race.data, argument, race.turns[argument] - 1), loosen=True)


def refill(race: Race) -> None:
    """Cut a part out of a close fit, and let a beam find what else could stand there."""
    space, data, archive = race.space, race.data, race.archive
    rng, table, greedy = data.rng, data.racing, data.style.greedy
    parent = (archive.cheapest_exact() if race.is_exact else archive.close_fit(rng.random() ** 1.5)).nodes
    subproblem = cut(space, parent, table, rng, extending=greedy and rng.random() < 0.5)
    if subproblem is None:
        return
    beam, draw = Beam(1, 4, data.rate, 2) if greedy else Beam(2, 3, data.rate), rng.random()
    plain, sampled = data.banks(space)
    if draw < _ARGUMENT_BANK and not greedy and (arguments := arguments_in(parent)):
        argument = arguments[rng.integers(len(arguments))]._replace(number=rng.choice(_ARGUMENT_EXPONENTS))
        banks, beam = [data.argument_bank(space, argument)], Beam(2, 2, data.rate, 24)
    else:
        banks = [plain, sampled if draw > 1 - _SAMPLED_BANK else data.derived_bank(space, parent, 256)]
    if greedy:
        subproblem = subproblem._replace(variables=subproblem.variables[:0])
    if subproblem.base["kind"][subproblem.at] == TERM:
        race.run(products(space, subproblem, table, data.columns, banks, beam), loosen=True)
        return
    if rng.random() < 0.5 and not greedy:
        banks.append(products_of_two(space, subproblem, banks[0], table, beam.rate))
    race.run(sums(space, subproblem, banks, beam), loosen=True)
