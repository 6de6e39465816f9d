"""Scratch arrays for one thread, and the calls into the kernels that use them."""

import math
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.batches import fit_molds, lower_mold, tabulate_molds
from ufosym.kernels.molds.canonical import admit
from ufosym.kernels.molds.nodes import CAPACITY, MOST_PARAMETERS, NODE, SCORE
from ufosym.kernels.molds.screening import survey
from ufosym.kernels.programs.evaluation import TILE, aligned_zeros, run_program, workspace
from ufosym.kernels.programs.least_squares import algebra_space
from ufosym.kernels.programs.program import INSTRUCTION
from ufosym.kernels.vector.lanes import WIDTH
from ufosym.mold.library import Library
from ufosym.mold.tree import put, trimmed
from ufosym.search.objective.score import Score

NO_MEMORY = np.zeros(0, np.int64)
MOST_COLUMNS = MOST_PARAMETERS + 16  # Of one linear problem: a mold's slopes, and what a beam adds.
_BATCH = 832


@dataclass(eq=False)
class Candidate:
    """A fitted canonical mold. `error` is its mean squared weighted residual, and `cost` its length in nats.

    `signature` hashes its functions, and `origin` names the proposer that made it.
    """

    nodes: np.ndarray
    error: float
    cost: float
    size: int
    signature: int
    origin: str = ""
    score: Score = Score(math.inf)

    @cached_property
    def parameters(self) -> int:
        return int(self.nodes["free"].sum())


class Workspace:
    """Holds a batch of molds under construction. It keeps nothing from one task to the next but `spent`.

    `spent` counts work, in estimated nanoseconds of one core, so that budgets need no clock.
    """

    def __init__(self, library: Library, tile: int = TILE) -> None:
        self.library = library
        self.code = np.zeros(_code_length(library), INSTRUCTION)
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

    @property
    def program(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What kernels need to lower a mold."""
        return self.library.symbols, self.library.macros, self.code

    def load(self, molds: list[np.ndarray]) -> int:
        """Start a batch with these molds, made canonical. Returns how many of them the pool and the kernels take."""
        molds = [mold for mold in molds if len(mold) <= CAPACITY]
        for k, mold in enumerate(molds):
            put(self.molds[k], mold)
        return self.admit(0, len(molds))

    def admit(self, first: int, last: int, seen: np.ndarray = NO_MEMORY, largest: int = 10**6) -> int:
        self.spent += 1500.0 * (last - first)
        return admit(self.molds, self.scores, first, last, self.spare, self.library.symbols, seen, largest)

    def fit(
        self, picks: np.ndarray, table: Table, steps: int, tolerance: float, rate: float = 0.0, end: int = 0
    ) -> int:
        """With a `rate` of rounding, rounded copies go after `end`, and their count is returned."""
        settings = (table.array, table.rows, steps, tolerance, table.floor, self.work, self.algebra)
        spent, copies = fit_molds(self.molds, self.scores, picks, *self.program, *settings, rate, self.molds[end:])
        self.spent += spent + 2e4
        return copies

    def fit_and_snap(self, picks: np.ndarray, table: Table, steps: int, rate: float, end: int) -> np.ndarray:
        """Fit the picks, put their rounded copies after `end` and fit those. Returns the places of both."""
        copies = self.fit(picks, table, steps, 1e-3, rate, end)
        places = np.arange(end, self.admit(end, end + copies))
        self.fit(places, table, steps, 1e-3)
        return np.concatenate([picks, places])

    def candidate(self, k: int, table: Table, origin: str = "") -> Candidate:
        """Among exact fits a free number costs a nat more, so that a*x/(x + b) beats a - c/(x + b)."""
        error, cost, size, signature, *_ = self.scores.item(k)
        candidate = Candidate(trimmed(self.molds[k]), error, cost, size, signature, origin)
        if candidate.error < table.exact:
            candidate.cost += candidate.parameters - 1
        return candidate

    def refit(self, mold: np.ndarray, table: Table, origin: str = "", steps: int = 20) -> Candidate | None:
        """None unless the mold has a value on every row."""
        if not self.load([mold]):
            return None
        self.fit(np.arange(1), table, steps, 1e-6)
        return self.candidate(0, table, origin) if self.errors[0] < np.inf else None

    def tabulate(self, molds: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Values, shape (molds, rows), of canonical molds on `inputs` of shape (variables, rows)."""
        values = np.empty((len(molds), inputs.shape[1]))
        tabulate_molds(molds, *self.program, inputs, self.work, values)
        self.spent += len(molds) * (400.0 + 8.0 * inputs.shape[1])
        return values

    def values(self, mold: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Of one canonical mold."""
        return self.tabulate(mold.copy()[None], inputs)[0]

    def linearised(self, mold: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A canonical mold's values, and its slopes by the logarithms of its free numbers, shape (rows, numbers)."""
        mold = mold.copy()
        length, count, _ = lower_mold(mold, *self.program)
        values, slopes = np.empty((1, inputs.shape[1])), np.empty((count, inputs.shape[1]))
        run_program(self.code[:length], np.array([length - 1]), inputs, self.work, values, slopes)
        free = mold[1:][(mold["free"][1:] > 0) | (mold["parent"][1:] == 0)]
        free["number"] *= free["free"] > 0  # An outer weight has a slope even where the pool has fixed it.
        self.spent += 3e4 + 1.0 * length * inputs.shape[1]
        return values[0], (slopes * free["number"][np.argsort(free["column"]), None]).T

    def survey(self, mold: np.ndarray, table: Table) -> tuple[int, int]:
        """Fill `basis`, `sites`, `sensitivities` and `scales` for a mold. Returns (rank, count of sites)."""
        assert table.rows % WIDTH == 0, "The kernel reads whole vectors, and would read past the table's end."
        scratch = (self.work, self.basis, self.sites, self.sensitivities, self.scales)
        return survey(mold, *self.program, table.array, table.rows, *scratch)


def _code_length(library: Library) -> int:
    return 4 * CAPACITY + 4 * int(library.symbols["length"].max())


_LOCAL = threading.local()


def workspace_for(library: Library, rows: int = TILE) -> Workspace:
    """This thread's workspace for tiles of `rows`, set to this library."""
    spaces, tile = vars(_LOCAL).setdefault("spaces", {}), -(-rows // TILE) * TILE
    if tile not in spaces or len(spaces[tile].code) != _code_length(library):
        spaces[tile] = Workspace(library, tile)
    spaces[tile].library = library
    return spaces[tile]
