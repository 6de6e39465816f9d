"""Scratch arrays for one thread, and the calls into the kernels that use them."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ufosym.kernels.molds.batches import fit_molds, tabulate_molds
from ufosym.kernels.molds.canonical import admit
from ufosym.kernels.molds.nodes import CAPACITY, MOST_PARAMETERS, NODE, SCORE
from ufosym.kernels.molds.screening import survey
from ufosym.kernels.programs.evaluation import TILE, aligned_zeros, workspace
from ufosym.kernels.programs.least_squares import algebra_space
from ufosym.kernels.programs.program import INSTRUCTION
from ufosym.kernels.vector.lanes import WIDTH
from ufosym.mold.library import Library

NO_MEMORY = np.zeros(0, np.int64)
MOST_COLUMNS = MOST_PARAMETERS + 16  # Of one linear problem: a mold's slopes, and what a beam adds.
SHORT = 14  # Formulas below this size are the ones that people read, and each such size gets a best of its own.
EXACT = 1e-22  # An error below this is rounding.
_BATCH = 832
_NODE_BYTES = np.dtype((np.void, NODE.itemsize))


def trimmed(mold: np.ndarray) -> np.ndarray:
    """A copy of the nodes in use."""
    return mold.view(_NODE_BYTES)[: mold.item(0)[3]].copy().view(NODE)


def put(target: np.ndarray, mold: np.ndarray) -> None:
    """Copy nodes as bytes, which NumPy does many times faster than field by field."""
    target.view(_NODE_BYTES)[..., : mold.shape[-1]] = mold.view(_NODE_BYTES)


@dataclass(eq=False)
class Candidate:
    """A fitted canonical mold. `error` is the mean squared weighted residual, and `cost` its length in nats."""

    nodes: np.ndarray
    error: float
    cost: float
    size: int
    shape: int

    @cached_property
    def parameters(self) -> int:
        return int(self.nodes["free"].sum())

    @cached_property
    def has_intercept(self) -> bool:
        return bool(((self.nodes["parent"] == 0) & (self.nodes["span"] == 1)).any())


class Workshop:
    """Holds a batch of molds under construction. It keeps nothing from one task to the next but `spent`.

    `spent` counts work, in estimated nanoseconds of one core, so that budgets need no clock.
    """

    def __init__(self, library: Library, tile: int = TILE) -> None:
        self.library = library
        longest_macro = int(library.symbols["length"].max())
        self.code = np.zeros(4 * CAPACITY + 4 * longest_macro, INSTRUCTION)
        self.program = (library.symbols, library.macros, self.code)
        self.work = workspace(len(self.code), tile)
        self.algebra = algebra_space(MOST_COLUMNS)
        self.molds = np.zeros((_BATCH, CAPACITY), NODE)
        self.scores = np.zeros(_BATCH, SCORE)
        self.errors, self.costs = self.scores["error"], self.scores["cost"]
        self.spare = np.zeros(CAPACITY, NODE)
        self.basis = aligned_zeros(MOST_COLUMNS + 2, tile + WIDTH)
        self.vectors = aligned_zeros(MOST_COLUMNS + 12, tile + WIDTH)
        self.sites = np.zeros((2 * CAPACITY, 2), np.int64)
        self.sensitivities = aligned_zeros(2 * CAPACITY, tile + WIDTH)
        self.scales = np.zeros((CAPACITY, 2))
        self.spent = 0.0

    def load(self, molds: list[np.ndarray]) -> int:
        """Start a batch with these molds, made canonical. Returns how many the pool allows."""
        for k, mold in enumerate(molds):
            put(self.molds[k], mold)
        return self.admit(0, len(molds))

    def admit(self, first: int, last: int, seen: np.ndarray = NO_MEMORY, largest: int = 10**6) -> int:
        self.spent += 1500.0 * (last - first)
        return admit(self.molds, self.scores, first, last, self.spare, self.library.symbols, seen, largest)

    def fit(self, picks: np.ndarray, table: np.ndarray, rows: int, steps: int, tolerance: float, floor: float) -> None:
        self._fit(picks, table, rows, steps, tolerance, floor, 0.0, 0)

    def fit_and_snap(
        self, picks: np.ndarray, table: np.ndarray, rows: int, steps: int, floor: float, rate: float, end: int
    ) -> np.ndarray:
        """Fit the picks, put their rounded copies after `end` and fit those. Returns the places of the copies."""
        copies = self._fit(picks, table, rows, steps, 1e-3, floor, rate, end)
        places = np.arange(end, self.admit(end, end + copies))
        self.fit(places, table, rows, steps, 1e-3, floor)
        return places

    def _fit(
        self,
        picks: np.ndarray,
        table: np.ndarray,
        rows: int,
        steps: int,
        tolerance: float,
        floor: float,
        rate: float,
        end: int,
    ) -> int:
        settings = (table, rows, steps, tolerance, floor, self.work, self.algebra, rate, self.molds[end:])
        spent, copies = fit_molds(self.molds, self.scores, picks, *self.program, *settings)
        self.spent += spent + 2e4
        return copies

    def candidate(self, k: int) -> Candidate:
        """Among exact fits, a free number takes all its digits: a*x/(x + b) must beat a - c/(x + b)."""
        candidate = Candidate(trimmed(self.molds[k]), *self.scores.item(k)[:4])
        if candidate.error < EXACT:
            candidate.cost += candidate.parameters - 1
        return candidate

    def refit(self, molds: list[np.ndarray], table: np.ndarray, floor: float, steps: int = 20) -> list[Candidate]:
        """Those of the molds that have a value on every row, fitted to the whole table."""
        count = self.load(molds)
        self.fit(np.arange(count), table, table.shape[1], steps, 1e-6, floor)
        return [self.candidate(k) for k in range(count) if self.errors[k] < np.inf]

    def tabulate(self, molds: np.ndarray, table: np.ndarray, rows: int) -> np.ndarray:
        """Values, shape (molds, rows), of canonical molds."""
        values = np.empty((len(molds), rows))
        tabulate_molds(molds, *self.program, table, self.work, values)
        self.spent += len(molds) * (400.0 + 8.0 * rows)
        return values

    def values(self, mold: np.ndarray, table: np.ndarray) -> np.ndarray:
        """Of one canonical mold, on every row."""
        return self.tabulate(mold.copy()[None], table, table.shape[1])[0]

    def survey(self, mold: np.ndarray, table: np.ndarray, rows: int) -> tuple[int, int]:
        """Fill `basis`, `sites`, `sensitivities` and `scales` for a mold. Returns (rank, count of sites)."""
        return survey(
            mold, *self.program, table, rows, self.work, self.basis, self.sites, self.sensitivities, self.scales
        )

    def left_out_inflation(self, mold: np.ndarray, table: np.ndarray) -> float:
        """How much larger the squared error is, to first order, when each row is left out of its own fit."""
        rows = table.shape[1]
        table = np.pad(table, ((0, 0), (0, -rows % WIDTH)), mode="edge")
        table[-1, rows:] = 0.0
        rank, _ = self.survey(mold.copy(), table, table.shape[1])
        residual, leverage = self.basis[0, :rows], np.sum(self.basis[1 : rank + 1, :rows] ** 2, axis=0)
        left_out = residual / np.maximum(1 - leverage, 1e-6)
        return float((left_out @ left_out + 1e-300) / (residual @ residual + 1e-300))


_LOCAL = threading.local()


def workshop_for(library: Library, rows: int = TILE) -> Workshop:
    """This thread's workshop for tiles of `rows`. It lasts while the library stays the same."""
    contents = library.symbols.tobytes() + library.macros.tobytes()
    if getattr(_LOCAL, "contents", None) != contents:
        _LOCAL.contents, _LOCAL.shops = contents, {}
    tile = -(-rows // TILE) * TILE
    if tile not in _LOCAL.shops:
        _LOCAL.shops[tile] = Workshop(library, tile)
    _LOCAL.shops[tile].library = library
    return _LOCAL.shops[tile]
