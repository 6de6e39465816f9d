"""A bank: features with their values on an island's rows, and the scan that ranks them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.canonical import admit
from ufosym.kernels.molds.nodes import BLOCK, NODE, SCORE, VARIABLE
from ufosym.kernels.molds.screening import FAMILIES, LEAD, Offer, mark_directions, pack, scan
from ufosym.kernels.programs.evaluation import aligned_zeros
from ufosym.kernels.vector.lanes import WIDTH
from ufosym.mold.tree import Node, product, put, read, term, total, write
from ufosym.search.workspace import Workspace

_MONOMIAL_FAMILIES = 4
_DIRECTIONS = np.cos(np.arange(4096.0) ** 2).reshape(2, -1)  # Any two directions with no pattern.


def _padded(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.zeros((-len(values) % WIDTH, *values.shape[1:]), values.dtype)])


@dataclass(eq=False)
class Bank:
    """Feature k has the values `tabulated[places[k]]`. Banks made from one another share that array.

    With `logged`, a feature stands for the logarithm of its size, or for zero on those of the rows that are true.
    """

    molds: np.ndarray
    costs: np.ndarray
    families: np.ndarray
    tabulated: np.ndarray
    places: np.ndarray
    logged: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.groups = np.arange(-(-len(self.places) // WIDTH))
        self._offers: dict[float, Offer] = {}

    def values(self, features: int | np.ndarray) -> np.ndarray:
        values = self.tabulated[self.places[features]]
        return values if self.logged is None else np.where(self.logged, 0.0, np.log(np.abs(values)))

    @cached_property
    def _packed(self) -> np.ndarray:
        packed = aligned_zeros(len(self.groups), self.tabulated.shape[1], WIDTH)
        pack(self.tabulated, self.places, self.logged is not None, packed)
        if self.logged is not None:
            packed[:, self.logged] = 0.0
        return packed

    @classmethod
    def of(cls, molds: np.ndarray, space: Workspace, table: Table) -> "Bank":
        """The distinct, allowed features among `molds`, which are overwritten, the cheapest first."""
        scores = np.zeros(len(molds), SCORE)
        seen = np.zeros(4 << len(molds).bit_length(), np.int64)
        molds["free"][:, 0] = 1
        count = admit(molds, scores, 0, len(molds), space.spare, space.library.symbols, seen, 10**6)
        molds["number"][:, 1] = 1.0
        spans, costs = molds["span"][:count], scores["cost"][:count]
        values = space.tabulate(molds[:count], table.array)
        # Features in proportion, such as x and abs(x) on positive rows, are one feature.
        marks = np.empty(count)
        mark_directions(values, _DIRECTIONS[:, : table.rows] * table.multiplier, marks)
        keep = np.flatnonzero((spans[:, 1] == spans[:, 0] - 1) & np.isfinite(marks))
        keep = keep[np.argsort(costs[keep], kind="stable")]
        keep = keep[np.sort(np.unique(marks[keep], return_index=True)[1])]
        signatures = scores["signature"][keep]
        # Which functions share a family varies from bank to bank, so that none is always hidden by another.
        curved = _MONOMIAL_FAMILIES + (signatures >> 8 + count % 40) % (FAMILIES - _MONOMIAL_FAMILIES)
        space.spent += 1.5e5 + count * (1500.0 + 8.0 * table.rows)
        families = np.where(signatures, curved, keep % _MONOMIAL_FAMILIES)
        return cls(molds.take(keep, axis=0), costs[keep], families, values, keep)

    @cached_property
    def _indices(self) -> np.ndarray:
        """Each feature's variables, padded with zeros."""
        inside = np.arange(self.molds.shape[1]) < self.molds["span"][:, :1]
        return self.molds["index"] * (inside & (self.molds["kind"] == VARIABLE))

    def within(self, variables: np.ndarray, most: int) -> np.ndarray:
        """The places of the cheapest features that hold no other variables."""
        allowed = np.zeros(max(self._indices.max(initial=0), variables.max(initial=0)) + 1, bool)
        allowed[0] = allowed[variables] = True
        return np.flatnonzero(allowed[self._indices].all(axis=1))[:most]

    def subset(self, keep: np.ndarray) -> "Bank":
        molds = self.molds.compress(keep, axis=0)
        return Bank(molds, self.costs[keep], self.families[keep], self.tabulated, self.places[keep])

    def multiplied(self, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """The molds of the products of these pairs of features."""
        molds = np.zeros((len(firsts), 2 * self.molds.shape[1] + 2), NODE)
        for mold, *pair in zip(molds, firsts, seconds):
            put(mold, write(product(*(total(term(1.0, False, *read(self.molds[k], 1).children)) for k in pair))))
        return molds

    @cached_property
    def logarithms(self) -> "Bank":
        """A feature that is zero on some row is out, unless that row has a zero input and so no weight."""
        powers = self.values(np.flatnonzero(self.molds["span"][:, 0] == 3))
        return replace(self, logged=(powers == 0).any(axis=0))

    @cached_property
    def monomials(self) -> "Bank":
        inside = np.arange(self.molds.shape[1]) < self.molds["span"][:, :1]
        bank = self.subset(((self.molds["kind"] == BLOCK) & inside).sum(axis=1) == 1)
        return replace(bank, families=np.arange(len(bank.places)) % _MONOMIAL_FAMILIES)

    def offer(self, rate: float) -> Offer:
        """`rate` is the log of squared error that one nat of a feature's cost must buy."""
        if rate not in self._offers:
            penalties = np.exp(rate * _padded(self.costs))
            self._offers[rate] = Offer(self.molds, self._packed, penalties, _padded(self.families))
        return self._offers[rate]

    def best(
        self,
        space: Workspace,
        rank: int,
        sensitivities: np.ndarray,
        count: int,
        rate: float,
        groups: np.ndarray | None = None,
    ) -> np.ndarray:
        """The `count` best leads against space.basis, one of a family at each site."""
        groups, leads = self.groups if groups is None else groups, np.empty(count, LEAD)
        found, spent = scan(self.offer(rate), groups, space.basis, rank, sensitivities, space.vectors, leads)
        space.spent += spent + 1e4
        return leads[:found]


def values_of(space: Workspace, factors: list[Node], table: Table) -> np.ndarray:
    """Of the product of these factors; NaN if the pool does not allow it."""
    if not space.load([write(product(*factors))]):
        return np.full(table.rows, np.nan)
    return space.tabulate(space.molds[:1], table.array)[0]
