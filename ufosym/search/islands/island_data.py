"""An island's own rows and columns, and the banks of features that it keeps on them."""

import math
from typing import Any

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.growth import derive_features
from ufosym.kernels.molds.nodes import NODE
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.kernels.vector.lanes import WIDTH
from ufosym.mold.tree import Node, product, write_families
from ufosym.search import settings
from ufosym.search.features import listed
from ufosym.search.features.bank import Bank, values_of
from ufosym.search.features.sampled import Sampler
from ufosym.search.workspace import Workspace

_SAMPLED_PER_FAMILY = 200
_DERIVED_NODES = 32
_MISSED_SHARE = 8  # One in so many of the racing rows is taken from those that were badly missed, if there are any.
_NO_ROWS = np.zeros(0, np.intp)


class IslandData:
    """`table` is a shuffled part of the `sample`. Banks and races use its first rows, which are `racing`."""

    def __init__(
        self, sample: Table, style: settings.Style, columns: np.ndarray, seed: int, missed: np.ndarray = _NO_ROWS
    ) -> None:
        self.style, self.rng = style, np.random.default_rng(seed)
        self.columns, self.ranked_columns = columns[: settings.FOCUS], columns
        rows = min(style.rows, -(-sample.rows // WIDTH) * WIDTH)
        self.rate = style.rate(min(rows, sample.rows))
        order = self.rng.permutation(sample.rows)
        if len(missed):
            first = self.rng.permutation(missed)[: rows // _MISSED_SHARE]
            order = np.concatenate([first, order[~np.isin(order, first)]])
        order = order[: style.final_rows]
        self.table = sample.take(np.resize(order, max(len(order), rows)))
        self.table.multiplier[len(order) :] = 0.0  # Rows that only fill the last vector.
        self.racing = self.table.take(slice(rows))
        self._sample, self._seed = sample, seed
        self._banks: list[Bank] = []
        self._banks_paid = 0

    def __getstate__(self) -> dict[str, Any]:
        """Banks are quicker to build again than to send."""
        return vars(self) | {"_banks": []}

    def rounding_rate(self) -> float:
        """The log of squared error that rounding may add for each nat saved. It varies, so that no one rate rules."""
        return 1.5 * self.rate * math.exp(2 * self.rng.random())

    def banks(self, space: Workspace, count: int = 2) -> list[Bank]:
        """The listed features, then the sampled ones. Building a bank again after pickling is not counted as work."""
        while len(self._banks) < count:
            before, library = space.spent, space.library
            if self._banks:
                rng = np.random.default_rng([self._seed, 1])
                families = Sampler(library, self._sample, self.columns, _SAMPLED_PER_FAMILY, rng).families()
            else:
                families = listed.plain(library, self.table.inputs, self.columns, self.ranked_columns[settings.FOCUS :])
            self._banks.append(Bank.of(write_families(families), space, self.racing))
            space.spent = before if len(self._banks) <= self._banks_paid else space.spent + 2e6
        self._banks_paid = max(self._banks_paid, count)
        return self._banks[:count]

    def derived_bank(self, space: Workspace, parent: np.ndarray, count: int) -> Bank:
        """Random features made from the parts of `parent`, which must be the mold that was last surveyed."""
        library, molds = space.library, np.zeros((count, _DERIVED_NODES), NODE)
        choices = (library.function_draws, library.variables[self.columns], self.rng.random((count, DRAWS)))
        derive_features(parent, space.scales, library.symbols, *choices, molds)
        return Bank.of(molds, space, self.racing)

    def argument_bank(self, space: Workspace, argument: Node) -> Bank:
        """All the features of one variable, with this argument in its place, and functions of functions of it."""

        def power(k: np.ndarray, exponent: np.ndarray) -> Node:
            return argument._replace(number=argument.number * exponent + 0 * k)

        values = values_of(space, [argument], self.racing)[None]
        space.spent += 1.2e6
        families = [product(), *listed.of_one_argument(space.library, power, values)]
        return Bank.of(write_families([*families, listed.nested(space.library, power)]), space, self.racing)
