"""An island's own rows, and the banks of features that it keeps on them."""

import math
from typing import Any

import numpy as np

from ufosym.kernels.molds.growth import derive_features
from ufosym.kernels.molds.nodes import NODE
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.kernels.vector.lanes import WIDTH
from ufosym.search import features
from ufosym.search.bank import Bank
from ufosym.search.openings import values_of
from ufosym.search.patterns import Pattern, product, spell
from ufosym.search.styles import Style
from ufosym.search.workshop import Workshop

FOCUS = 10  # Columns that one island combines freely. The others come in one at a time.
_SAMPLED_PER_FAMILY = 200
_DERIVED_NODES = 32


class Ground:
    """`table` is a shuffled part of the `sample`; banks and races use its first `rows` rows."""

    def __init__(self, sample: np.ndarray, style: Style, columns: np.ndarray, seed: int) -> None:
        self.style, self.rng = style, np.random.default_rng(seed)
        self.columns, self._other_columns = columns[:FOCUS], columns[FOCUS:]
        self.rows = min(style.rows, -(-sample.shape[1] // WIDTH) * WIDTH)
        self.rate = style.rate(self.rows)
        order = self.rng.permutation(sample.shape[1])[: style.final_rows]
        self.table = np.ascontiguousarray(sample[:, np.resize(order, max(len(order), self.rows))])
        self.table[-1, len(order) :] = 0.0  # Rows that only fill the last vector.
        self._sample, self._seed = sample, seed
        self._banks: list[Bank] = []
        self._banks_paid = 0

    def __getstate__(self) -> dict[str, Any]:
        """Banks are quicker to build again than to send."""
        return vars(self) | {"_banks": []}

    def rounding_rate(self) -> float:
        """The log of squared error that rounding may add for each nat saved. It varies, so that no one rate rules."""
        return 1.5 * self.rate * math.exp(2 * self.rng.random())

    def banks(self, shop: Workshop, count: int = 2) -> list[Bank]:
        """The plain bank, then the sampled one. Building one again, after a journey, is not counted as work."""
        while len(self._banks) < count:
            before, library = shop.spent, shop.library
            if self._banks:
                rng = np.random.default_rng([self._seed, 1])
                families = features.Sampler(library, self._sample, self.columns, _SAMPLED_PER_FAMILY, rng).families()
            else:
                families = features.plain(library, self.table, self.columns, self._other_columns)
            self._banks.append(Bank.of(spell(families), shop, self.table, self.rows))
            shop.spent = before if len(self._banks) <= self._banks_paid else shop.spent + 2e6
        self._banks_paid = max(self._banks_paid, count)
        return self._banks[:count]

    def derived_bank(self, shop: Workshop, parent: np.ndarray, count: int) -> Bank:
        """Random features made from the parts of `parent`, which must be the mold that was last surveyed."""
        library, molds = shop.library, np.zeros((count, _DERIVED_NODES), NODE)
        choices = (library.function_draws, library.variables[self.columns], self.rng.random((count, DRAWS)))
        derive_features(parent, shop.scales, library.symbols, *choices, molds)
        return Bank.of(molds, shop, self.table, self.rows)

    def argument_bank(self, shop: Workshop, argument: Pattern) -> Bank:
        """All the features of one variable, with this argument in its place, and functions of functions of it."""

        def power(k: np.ndarray, exponent: np.ndarray) -> Pattern:
            return argument._replace(number=argument.number * exponent + 0 * k)

        values = values_of(shop, [argument], self.table, self.rows)[None]
        shop.spent += 1.2e6
        families = [product(), *features.of_one_argument(shop.library, power, values)]
        return Bank.of(spell([*families, features.nested(shop.library, power)]), shop, self.table, self.rows)
