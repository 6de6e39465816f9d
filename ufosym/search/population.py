"""Breadth for an island's local search: thousands of rough fits, many of them bred at once with a few edits each.

The archive's leaders are mostly approximations. A short law more often lies one edit from a model that fits far worse.
"""

import math
from typing import Any

import numpy as np

from ufosym.kernels.molds.breeding import CELL, Stock, Survey, breed, keep_promising, settle
from ufosym.kernels.molds.nodes import NODE
from ufosym.kernels.molds.screening import LEAD
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.search.ground import Ground
from ufosym.search.workshop import SHORT, Workshop

_CELLS, _NODES, _LARGEST_SIZE = 2048, 48, 55
_CHEAPEST_CAP, _DEAREST_CAP, _DEAREST = 10, 55, 70  # Costs: of the parents to choose among, and of any member.
_PARENTS, _CHILDREN = 48, 700
_MUTANTS, _GROUPS, _LEADS = 10, 10, 2  # For each parent.
_REACH = 300.0  # Times the least error at its cost: a fit that cannot get this close is given up.


class Population:
    """`largest` is the size that a formula may have. Members may be somewhat larger, as stepping stones."""

    def __init__(self, noisy: bool, largest: int) -> None:
        cells = np.zeros(_CELLS, CELL)
        cells["error"] = cells["level"] = math.inf
        envelopes = np.full(_DEAREST, 1e2), np.full(SHORT, 1e2)  # A constant has an error of 1.
        self._stock = Stock(np.zeros((_CELLS, _NODES), NODE), cells, *envelopes, 0.0)
        self._noisy, self._largest = noisy, min(largest + 15, _LARGEST_SIZE)
        self._seen = np.zeros(1 << 17, np.int64)
        self.spent = 0.0

    def __getstate__(self) -> dict[str, Any]:
        """Most nodes are idle, and stay behind when an island travels."""
        molds = self._stock.molds
        used = np.arange(_NODES) < molds["span"][:, :1]
        return vars(self) | {"_stock": (used, molds[used], self._stock[1:])}

    def __setstate__(self, state: dict[str, Any]) -> None:
        used, nodes, rest = state["_stock"]
        molds = np.zeros(used.shape, NODE)
        molds[used] = nodes
        vars(self).update(state, _stock=Stock(molds, *rest))

    def settle(self, shop: Workshop, picks: np.ndarray) -> np.ndarray:
        """Take in fitted molds of the workshop's batch. Returns those that fit best for their cost or size."""
        picks = picks.copy()
        picks = picks[: settle(self._stock, shop.molds, shop.scores, picks)]
        if self._noisy and (noise := 0.9 * self._stock.envelope.item(-1)) != self._stock.noise:
            self._stock = self._stock._replace(noise=noise)
            self._stock.cells["level"] = np.log(self._stock.cells["error"] - noise)
        return picks

    def set_bars(self, shop: Workshop, count: int) -> None:
        """Let the fits of the batch's first molds give up once they are out of reach of the envelope."""
        envelope, noise = self._stock.envelope, self._stock.noise
        least = envelope[np.minimum(shop.costs[:count].astype(np.intp), _DEAREST - 1)]
        shop.scores["bar"][:count] = noise + (least - noise) * _REACH

    def advance(self, shop: Workshop, ground: Ground, floor: float) -> np.ndarray:
        """One generation. Returns the places of its best children in the workshop's batch, as `settle` does."""
        before, style = shop.spent, ground.style
        end = shop.admit(0, self._breed(shop, ground), self._seen, self._largest)
        self.set_bars(shop, end)
        picks = np.arange(end)
        shop.fit(picks, ground.table, ground.rows, style.first_steps, 0.3, floor)
        picks = picks[: keep_promising(self._stock, shop.scores, picks)]
        rounded = shop.fit_and_snap(picks, ground.table, ground.rows, 12, floor, ground.rounding_rate(), end)
        self.spent += shop.spent - before
        return self.settle(shop, np.concatenate([picks, rounded]))

    def _breed(self, shop: Workshop, ground: Ground) -> int:
        rng, library = ground.rng, shop.library
        bank = ground.banks(shop)[rng.integers(2)]
        caps = rng.uniform(_CHEAPEST_CAP, _DEAREST_CAP, _PARENTS)
        edits = rng.random((_PARENTS, _MUTANTS + 1, DRAWS)), library.function_draws, library.variables[ground.columns]
        groups = np.resize(rng.permutation(bank.groups), (_PARENTS, min(_GROUPS, len(bank.groups))))
        growth = bank.offer(ground.rate), groups, np.empty(_LEADS, LEAD)
        scratch = Survey(shop.work, shop.basis, shop.sites, shop.sensitivities, shop.scales, shop.vectors)
        batch = shop.molds[:_CHILDREN], shop.scores
        count, spent = breed(self._stock, caps, *edits, *growth, *shop.program, ground.table, scratch, *batch)
        shop.spent += spent + 1e5
        return count
