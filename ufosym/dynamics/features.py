"""The search's bank of features over a system's variables, priced as the terms of rates."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.dynamics.candidates import SHARED_COST, Equation, Term, terms_of
from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import BLOCK, IDENTITY, TERM
from ufosym.mold.conversion import to_sympy
from ufosym.mold.library import Prices
from ufosym.mold.pool import Pool
from ufosym.mold.recognition import with_shapes
from ufosym.mold.shapes import RISE
from ufosym.mold.tree import product, put, read, write_families
from ufosym.search.features import listed
from ufosym.search.features.bank import Bank
from ufosym.search.features.shapes import shapes
from ufosym.search.objective.formulas import priced_library, priced_mold
from ufosym.search.workspace import workspace_for

# Rates of change are mostly sums of low products, as in mass action and in mechanics, and of sines of angles.
RATE_PRICES = Prices(
    variable=0.6,
    column_choice=0.6,
    exponent=1.0,
    power=0.3,
    surcharge=1.5,
    functions={"identity": 1.5, "sin": 1.7, "cos": 2.6, "log": 2.0, "exp": 2.5, "abs": 3.0, "tanh": 3.5},
    coefficients={"identity": 0.5, "exp": 0.5, "tanh": 0.5},
    shape_coefficient=0.3,
    shape_surcharge=0.5,
)
_ODD_POWER_COST = 3.2  # A negative or fractional power of a state suits one path, and fails where the state is zero.
_GRID_ROWS, _SHAPES_A_VARIABLE, _HILL_POWERS = 64, 8, (2.0, 3.0, 4.0)  # Shapes start from random rows of a grid.
_A_VARIABLE, _MOST_LISTED = 250, 1500  # The cheapest so many listed features are kept, for each variable and in all.
_MOST_PAIRS = 900  # The cheapest pairs are multiplied. A third of the products are listed already.
_PLAIN_DEGREE = 3  # Products of up to so many variables are tried first.


class Offer(NamedTuple):
    """What one equation may be made of: the features at these `places`, and further `terms`."""

    places: np.ndarray
    terms: Sequence[Term]


Offers = Mapping[int, Offer]


def _in_use(molds: np.ndarray) -> np.ndarray:
    """Which nodes lie below each mold's one term."""
    places = np.arange(molds.shape[1])
    return (places > 1) & (places < molds["span"][:, :1])


def _as_terms(molds: np.ndarray, costs: np.ndarray | float) -> np.ndarray:
    """The costs of molds of one term, with the surcharge for odd powers."""
    powers = molds["number"] * (_in_use(molds) & (molds["kind"] != TERM))
    is_denominator = (molds["kind"] == BLOCK) & (molds["index"] == IDENTITY) & (powers == -1)
    is_odd = ((powers < 0) | (powers % 1 != 0)) & ~is_denominator
    return costs + _ODD_POWER_COST * is_odd.sum(axis=1)


class Features:
    """The listed features and the shapes, on the ranges of the `points`, and products of two of them.

    Terms of the `guessed` forms are as cheap as shared ones.
    """

    def __init__(
        self, variables: Sequence[sp.Symbol], points: np.ndarray, pool: Pool, guessed: Collection[sp.Expr], seed: int
    ) -> None:
        self.variables, self._pool, self._signs = variables, pool, (points.min(axis=0) >= 0).tolist()
        self.library = priced_library(pool, self._signs, RATE_PRICES)
        self._form_costs, self.terms = dict.fromkeys(guessed, SHARED_COST), cache(self._terms)
        # A path lingers near its end, and its states go together. Features are told apart all over their ranges.
        rng, varying = np.random.default_rng(seed), np.flatnonzero(np.ptp(points, axis=0))
        grid = rng.permuted(np.linspace(points.min(axis=0), points.max(axis=0), _GRID_ROWS).T, axis=1)
        self._table = table = Table(np.vstack([grid, np.ones((2, _GRID_ROWS))]))
        families = list(listed.plain(self.library, grid, varying, varying[:0])) if len(varying) else [product()]
        if len(varying) and self.library.shapes:
            count = _SHAPES_A_VARIABLE * len(varying)
            families += shapes(self.library, table, self.library.variables[varying], count, rng, powers=_HILL_POWERS)
        most = _A_VARIABLE * len(variables)
        singles = self._cheapest(write_families(families), min(most, _MOST_LISTED))
        firsts, seconds = np.add(np.triu_indices(len(singles.costs) - 1), 1)  # The first feature is the constant.
        together = singles.costs[firsts] + singles.costs[seconds]
        pairs = np.argsort(together, kind="stable")[: min(3 * most // 2, _MOST_PAIRS)]
        products = singles.multiplied(firsts[pairs], seconds[pairs])
        molds = np.zeros((len(singles.costs) + len(pairs), products.shape[1]), products.dtype)
        put(molds[: len(singles.costs)], singles.molds)
        put(molds[len(singles.costs) :], products)
        self.bank = self._cheapest(molds, len(molds))
        molds, nodes = self.bank.molds, _in_use(self.bank.molds)
        self.inner_constants, powers = (molds["free"] * nodes).sum(axis=1), molds["number"] * nodes
        is_monomial = ~(nodes & ((molds["kind"] == BLOCK) | (powers < 0) | (powers % 1 != 0))).any(axis=1)
        self.plain = np.flatnonzero(is_monomial & (powers.sum(axis=1) <= _PLAIN_DEGREE))

    def _cheapest(self, molds: np.ndarray, most: int) -> Bank:
        """Less those that are sums of other features."""
        bank = Bank.of(molds, workspace_for(self.library), self._table)
        molds, costs = bank.molds, _as_terms(bank.molds, bank.costs)
        is_sum = np.isin(molds["index"], [IDENTITY, self.library.index.get(RISE, IDENTITY)]) & (molds["kind"] == BLOCK)
        is_sum &= _in_use(molds) & np.isin(molds["number"], [1, 2])
        best = np.argsort(costs, kind="stable")
        best = best[~is_sum.any(axis=1)[best]][:most]
        return Bank(molds[best], costs[best], bank.families[best], bank.tabulated, bank.places[best])

    def values(self, places: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Shape (points, places)."""
        return workspace_for(self.library).tabulate(self.bank.molds[places], np.ascontiguousarray(points.T)).T

    def _terms(self, place: int) -> Equation:
        return terms_of(to_sympy(read(self.bank.molds[place]), self.variables, self.library))

    def cost(self, term: Term) -> float:
        """Minus the log of its prior probability."""
        if term.form not in self._form_costs:
            expr = term.over(sp.Float(1.25 + k) for k in range(len(term.values)))  # Any numbers that are not special.
            library = priced_library(self._pool, self._signs, RATE_PRICES, expr)
            priced = (priced_mold(form, self.variables, library) for form in {expr, with_shapes(expr)})
            costs = (cost if nodes is None else _as_terms(nodes[None], cost).item() for nodes, cost in priced)
            self._form_costs[term.form] = min(costs)
        return self._form_costs[term.form]
