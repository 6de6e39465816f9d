"""Populations of genes on their way through the kernels."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ufosym.core.errors import LimitError
from ufosym.kernels.molds.genes import score_molds
from ufosym.kernels.molds.nodes import NODE
from ufosym.kernels.programs.evaluation import workspace
from ufosym.kernels.programs.least_squares import algebra_space
from ufosym.kernels.programs.program import INSTRUCTION
from ufosym.methods.evolution import Space
from ufosym.mold.library import Library

MOST_NODES = 2000  # Of a full mold. Registers are numbered in 16 bits.
_BATCH = 128
_INSTRUCTIONS_FOR_A_NODE = 12


class Gene(NamedTuple):
    """A list of `values`, or else a range; a fresh gene takes the value `favourite` with probability `favour`."""

    values: Sequence[float] | None
    low: float = 0.0
    high: float = 0.0
    favourite: float = math.nan
    favour: float = 0.0


class Genome:
    """The space of some genes, and the values that its members stand for."""

    def __init__(self, genes: Sequence[Gene]) -> None:
        rows = []
        for values, low, high, favourite, favour in genes:
            if values is not None:
                low, high = 0, len(values) - 1
                favourite = list(values).index(favourite) if favourite in values else math.nan
            rows.append(
                (low, high, values is not None, *((favourite, favour) if low <= favourite <= high else (low, 0)))
            )
        low, high, discrete, favourite, favour = np.array(rows, dtype=float).T.copy()
        self.space = Space(low, high, discrete > 0, favourite, favour)
        lists = [gene.values for gene in genes if gene.values is not None]
        self._values, self._listed = np.concatenate(lists).astype(float), np.flatnonzero(discrete)
        self._starts = np.cumsum([0, *map(len, lists[:-1])])

    def decode(self, population: np.ndarray) -> np.ndarray:
        """Any optimiser's numbers are first moved into the space."""
        values = self.space.repair(np.nan_to_num(np.atleast_2d(population)))
        values[:, self._listed] = self._values[values[:, self._listed].astype(np.intp) + self._starts]
        return values


class Scorer:
    """Scores molds of up to `nodes` nodes, `blocks` blocks and `terms` outer terms on a fitting table."""

    def __init__(self, library: Library, table: np.ndarray, nodes: int, blocks: int, terms: int) -> None:
        if nodes > MOST_NODES:
            raise LimitError(
                f"A candidate would have {nodes} terms and factors; the limit is {MOST_NODES}. Use fewer columns, "
                "blocks or terms, or UFORegressor, whose molds are sparse."
            )
        length = _INSTRUCTIONS_FOR_A_NODE * nodes + (blocks + 1) * int(library.symbols["length"].max()) + 32
        if length >= 2**15:
            raise LimitError("A candidate would be too long to evaluate. Use fewer blocks or simpler functions.")
        self.molds, self._terms = np.zeros((_BATCH, nodes), NODE), terms
        code, work = np.zeros(length, INSTRUCTION), workspace(length, 128)
        self._arguments = (library.symbols, library.macros, code, table, work, algebra_space(terms))

    def score(
        self,
        genes: np.ndarray,
        express: Callable[[np.ndarray, np.ndarray], None],
        bounds: tuple[float, float],
        choices: Sequence[float] = (),
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Squared errors, counts of factors, and outer weights within `bounds` or among `choices`, the bias first."""
        scores, weights = np.empty((len(genes), 2)), np.zeros((len(genes), self._terms))
        allowed = (*bounds, np.array(choices, dtype=float))
        for start in range(0, len(genes), _BATCH):
            batch = slice(start, start + _BATCH)
            express(genes[batch], self.molds)
            score_molds(self.molds, *self._arguments, *allowed, scores[batch], weights[batch])
        return scores[:, 0], scores[:, 1], weights
