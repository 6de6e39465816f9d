"""Loads, or on the first run compiles, every kernel of the search, so that none does so against the clock."""

from functools import cache

import numpy as np

from ufosym.kernels.molds.edits import mutate, relax
from ufosym.kernels.molds.growth import derive_features, grow
from ufosym.kernels.molds.racing import pick_leaders
from ufosym.kernels.molds.screening import best_partners, orthogonalise, solve_columns
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.mold.library import Library
from ufosym.mold.tree import Sum, Term, Variable
from ufosym.search.bank import Bank
from ufosym.search.ground import Ground
from ufosym.search.population import Population
from ufosym.search.styles import CLEAN
from ufosym.search.workshop import Workshop


@cache
def load_kernels() -> None:
    library = Library([], [True])
    shop, table, draws = Workshop(library), np.ones((3, 8)), np.zeros((1, DRAWS))
    mold, functions, variables = shop.molds[0], library.function_draws, library.variables
    shop.refit([library.to_nodes(Sum((Term(1.0, (Variable(0),)),)))], table, 1.0)
    orthogonalise(table, 0, 8, shop.basis)
    best_partners(table, table[0, :0], 1.0, table[0], variables, table[0])
    solve_columns(table, table[0], shop.algebra)
    pick_leaders(shop.scores, variables[:0], table[0], 0.0, 1, shop.vectors)
    rank, _ = shop.survey(mold, table, 8)
    bank = Bank.of(shop.molds[:1].copy(), shop, table, 8)
    leads = bank.best(shop, rank, shop.sensitivities[:1], 1, 0.0)
    mutate(mold, shop.scales, library.symbols, functions, variables, draws, shop.molds, 1)
    derive_features(mold, shop.scales, library.symbols, functions, variables, draws, shop.molds[1:])
    grow(mold, shop.sites, leads[:0], bank.molds, shop.molds, 1)
    relax(mold, 0, library.symbols, variables)
    with np.errstate(all="ignore"):
        Population(noisy=False, largest=1).advance(shop, Ground(table, CLEAN, np.arange(1), 0), 1.0)
