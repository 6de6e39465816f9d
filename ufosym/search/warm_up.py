"""Loads, or on the first run compiles, every kernel of the search, so that none does so against the clock."""

from functools import cache

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.edits import mutate, relax
from ufosym.kernels.molds.growth import derive_features, grow
from ufosym.kernels.molds.racing import pick_leaders
from ufosym.kernels.molds.screening import best_partners, orthogonalise, solve_columns
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.mold.library import Library
from ufosym.mold.tree import product, variable, write
from ufosym.search.features.bank import Bank
from ufosym.search.islands.island_data import IslandData
from ufosym.search.islands.population import Population
from ufosym.search.settings import CLEAN
from ufosym.search.workspace import Workspace


@cache
def load_kernels() -> None:
    library, ones = Library([], [True]), np.ones((3, 8))
    space, table, draws = Workspace(library), Table(ones, 1.0), np.zeros((1, DRAWS))
    mold, functions, variables = space.molds[0], library.function_draws, library.variables
    space.refit(write(product(variable(variables[0]))), table)
    space.linearised(mold[:3], ones)
    orthogonalise(ones, 0, 8, space.basis)
    best_partners(ones, ones[0, :0], 1.0, ones[0], variables, ones[0])
    solve_columns(ones, ones[0], space.algebra)
    pick_leaders(space.scores, variables[:0], ones[0], 0.0, 1, space.vectors)
    rank, _ = space.survey(mold, table)
    bank = Bank.of(space.molds[:1].copy(), space, table)
    leads = bank.best(space, rank, space.sensitivities[:1], 1, 0.0)
    mutate(mold, space.scales, library.symbols, functions, variables, draws, space.molds, 1)
    derive_features(mold, space.scales, library.symbols, functions, variables, draws, space.molds[1:])
    grow(mold, space.sites, leads[:0], bank.molds, space.molds, 1)
    relax(mold, 0, library.symbols, variables)
    with np.errstate(all="ignore"):
        Population(noisy=False, largest=1).advance(space, IslandData(table, CLEAN, np.arange(1), 0))
