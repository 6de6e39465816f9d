"""Proposers that change a mold a little, in kernels: random edits, and growth by a screened feature."""

import numpy as np

from ufosym.kernels.molds.edits import mutate, relax
from ufosym.kernels.molds.growth import grow
from ufosym.kernels.molds.nodes import CAPACITY, NODE
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.mold.tree import put, write_families
from ufosym.search.features.bank import Bank
from ufosym.search.features.shapes import shapes
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.race import Race
from ufosym.search.workspace import Workspace

_PLAIN_GROUPS, _DERIVED_FEATURES, _SHAPES_PER_FAMILY = 100, 64, 32
_RELAX_FIRST, _RELAX_LATER = 0.35, 0.5  # Odds that a parent's exponents are set free, on its first turn and on others.
_RELAX_ALL = 0.3  # Odds that this is done for the inner terms too.


def breed(race: Race) -> None:
    """One generation of the population."""
    if race.population:
        race.run_final(race.population.advance(race.space, race.data))


def _surveyed(space: Workspace, data: IslandData, parent: np.ndarray) -> tuple[int, int]:
    """(rank, count of sites). Each site costs a pass over all the features, so only some stay. The outer sum does."""
    rank, sites = space.survey(parent, data.racing)
    if sites > data.style.sites:
        kept, sites = np.append(0, 1 + data.rng.permutation(sites - 1)[: data.style.sites - 1]), data.style.sites
        space.sites[:sites], space.sensitivities[:sites] = space.sites[kept], space.sensitivities[kept]
    return rank, sites


def _with_room(mold: np.ndarray) -> np.ndarray:
    parent = np.zeros(CAPACITY, NODE)
    put(parent, mold)
    return parent


def grow_leader(race: Race) -> None:
    """The best-screened growths of one leader, and random edits of it where no population makes those."""
    space, data, library = race.space, race.data, race.library
    rng, style = data.rng, data.style
    leader, visits = race.archive.choose(1.0 if race.is_exact else rng.random())
    parent, variables = _with_room(leader.nodes), library.variables[data.columns]
    rank, sites = _surveyed(space, data, parent)
    draws = rng.random((1 + (0 if race.population and not race.is_exact else style.mutants), DRAWS))
    count = mutate(parent, space.scales, library.symbols, library.function_draws, variables, draws, space.molds, 0)
    derived = data.derived_bank(space, parent, _DERIVED_FEATURES)
    if not style.greedy and rng.random() < (_RELAX_LATER if visits else _RELAX_FIRST):
        parent = _relaxed(space, data, parent, count)
        rank, sites = _surveyed(space, data, parent)
    plain, sampled = data.banks(space)
    for bank, groups in (
        (plain, (rng.permutation(plain.groups) if visits else plain.groups)[:_PLAIN_GROUPS]),
        (sampled, rng.permutation(sampled.groups)[: style.sampled_groups]),
        (derived, derived.groups),
    ):
        leads = bank.best(space, rank, space.sensitivities[:sites], style.grown, data.rate, groups)
        count = grow(parent, space.sites, leads, bank.molds, space.molds, count)
    space.spent += 5e5
    race.run_heats(count)


def _relaxed(space: Workspace, data: IslandData, parent: np.ndarray, slot: int) -> np.ndarray:
    """The parent with the exponents of its terms free, so that screening looks past any monomial factor."""
    mold, nodes = space.molds[slot], parent[: parent["span"][0]]
    put(mold, parent)
    outer = np.flatnonzero((nodes["parent"] == 0) & (nodes["span"] > 1))
    for term in [0] if data.rng.random() < _RELAX_ALL else outer[:3]:
        relax(mold, term, space.library.symbols, space.library.variables[data.columns])
    if space.admit(slot, slot + 1) == slot or mold["free"][: mold["span"][0]].sum() > data.racing.rows // 3:
        return parent
    space.fit(np.array([slot]), data.racing, 6, 1e-3)
    return mold.copy() if space.errors[slot] < np.inf else parent


def add_shape(race: Race) -> None:
    """A close fit gains a sigmoid, a peak or a saturation, centred where it misses most."""
    space, data, library = race.space, race.data, race.library
    if not library.shapes:
        return
    parent = _with_room(race.archive.close_fit(data.rng.random() ** 2).nodes)
    rank, sites = _surveyed(space, data, parent)
    odds = np.nan_to_num(space.basis[0, : data.racing.rows] ** 2, posinf=0.0) + 1e-300
    variables = library.variables[data.columns]
    families = shapes(library, data.racing, variables, _SHAPES_PER_FAMILY, data.rng, odds / odds.sum())
    bank = Bank.of(write_families(families), space, data.racing)
    leads = bank.best(space, rank, space.sensitivities[:sites], data.style.grown, data.rate)
    space.spent += 1e6
    race.run_heats(grow(parent, space.sites, leads, bank.molds, space.molds, 0))
