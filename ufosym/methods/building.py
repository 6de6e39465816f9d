"""Classic UFO's pooling and building stages: a pool becomes a space of genes, and genes get a cost."""

import math

import numpy as np

from ufosym.core.errors import DataError
from ufosym.kernels.molds.genes import (
    A0,
    ADD,
    DIVIDE,
    FUNCTION,
    MULTIPLY,
    OPERATORS,
    OUTER,
    SLOTS,
    C,
    W,
    express_blocks,
)
from ufosym.methods.base import Rows, has_power
from ufosym.methods.blocks import INNER, A, B, Blocks, inner_products, products
from ufosym.methods.scoring import Gene, Genome, Scorer
from ufosym.mold.library import Library
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import fitting_table

# Where the pool sets no limit, building draws from these, and tuning then leaves them freely.
_LADDER = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0)
_REACH = 4.0
NORMAL_FLOOR = 1e-13  # Share of the target's square that normal equations can resolve.


def _number_gene(pool: Pool, kind: str, favourite: float = math.nan, favour: float = 0.0) -> Gene:
    low, high = pool.bounds(kind)
    low = low if low > -math.inf else min(high, 0.0) - _REACH
    high = high if high < math.inf else max(low, 0.0) + _REACH
    return Gene(pool.choices(kind), low, high, favourite, favour)


def _exponent_gene(pool: Pool, x: np.ndarray, name: str, favour: float) -> Gene:
    """Only the exponents that the column can take."""
    gene = Gene(_LADDER, favourite=0.0, favour=favour) if pool.b is None else _number_gene(pool, "b", 0.0, favour)
    if gene.values is None and x.min() >= 0:
        return gene if x.min() > 0 or gene.high < 0 else gene._replace(low=max(gene.low, 0.0))
    wholes = range(math.ceil(max(gene.low, -16)), math.floor(min(gene.high, 16)) + 1)
    values = [b for b in gene.values or wholes if has_power(x, b)]
    if not values:
        raise DataError(
            f"Column {name!r} runs from {x.min():g} to {x.max():g}, so it can take none of the exponents b."
        )
    return gene._replace(values=values)


class Builder:
    """Scores populations of classic UFO models on some rows."""

    def __init__(self, pool: Pool, n_blocks: int, rows: Rows) -> None:
        self.pool, self.rows, count = pool, rows, rows.X.shape[1]
        self.library = Library(pool.entries, [False] * (2 * count), extra=pool.entries)
        self.shape = (n_blocks, SLOTS + 3 * count)
        # Where inner weights are free, they are drawn for columns of unit size and converted afterwards.
        sizes = np.sqrt(np.mean(rows.X**2, axis=0))
        self.sizes = np.where((sizes > 0) & (sizes < np.inf) & (pool.a is None), sizes, 1.0)
        scaled = rows.X / self.sizes
        with np.errstate(divide="ignore", invalid="ignore"):
            table = fitting_table(np.hstack([scaled, np.log(scaled)]), rows.y - rows.mean, np.sqrt(rows.weight))
        nodes = 2 + n_blocks * (4 + count * (2 if pool.b is None else 4))
        self.scorer = Scorer(self.library, table, nodes, n_blocks, n_blocks + 1)
        self.floor = NORMAL_FLOOR * rows.variation + rows.floor
        self.factor_cost = max(math.log(len(rows)) * 1.5 / len(rows), 0.01)
        self.genome = Genome([gene for j in range(n_blocks) for gene in self._block_genes(j)])

    def _block_genes(self, j: int) -> list[Gene]:
        pool, count = self.pool, self.rows.X.shape[1]
        inner, outer = (sorted({OPERATORS.index(sign) for sign in signs}) for signs in (pool.inner, pool.outer))
        functions = sorted({0, *(self.library.index[entry.name] for entry in pool.entries)})
        genes = [
            Gene(outer if j else [ADD]),
            Gene(functions, favourite=0, favour=0.2),
            Gene([1.0]) if pool.w is None else _number_gene(pool, "w"),
            Gene(_LADDER, favourite=1.0, favour=0.5) if pool.c is None else _number_gene(pool, "c", 1.0, 0.3),
            _number_gene(pool, "a0", 0.0, 0.1),
        ]
        for x, symbol in zip(self.rows.X.T, self.rows.symbols):
            absent = max(1 - 1.7 / count, 0.2)
            exponent = _exponent_gene(pool, x, symbol.name, absent)
            droppable = 0 in exponent.values if exponent.values else exponent.low <= 0 <= exponent.high
            weight = _number_gene(pool, "a", 0.0, 0.0 if droppable and pool.a is None else absent / (1 + droppable))
            genes += [Gene(inner), weight, exponent]
        return genes

    def decode(self, population: np.ndarray) -> np.ndarray:
        """Shape (members, blocks, genes). Free weights that would only repeat another are set to neutral values."""
        genes = self.genome.decode(population).reshape(-1, *self.shape)
        if self.pool.a is None:
            inner, a, absent = genes[..., INNER], genes[..., A], genes[..., B] == 0
            joins = [k for k in (MULTIPLY, DIVIDE) if OPERATORS[k] in self.pool.inner]
            if self.pool.a0 is None:
                if joins:
                    inner[absent] = joins[0]
                a[absent] = 0.0
                a[inner >= MULTIPLY] = 1.0
        return genes

    def _express(self, genes: np.ndarray, molds: np.ndarray) -> None:
        express_blocks(genes, self.library.first_variable, molds)

    def score(self, genes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For decoded genes: the logarithm of the squared error plus a price for each factor, and the outer weights."""
        limits = (self.pool.bounds("w"), self.pool.choices("w") or ())
        errors, factors, weights = self.scorer.score(genes, self._express, *limits)
        return np.log(errors + self.floor) + self.factor_cost * factors, weights

    def structure(self, genes: np.ndarray) -> bytes:
        """Equal for models that differ only in what tuning would set right, or in the order of their blocks."""
        exponents = np.rint(2 * genes[:, B]) * (genes[:, A] != 0)
        joins = np.maximum(genes[:, INNER], 1) * (exponents != 0)
        outline = np.column_stack([np.maximum(genes[:, OUTER], 1), genes[:, FUNCTION], np.rint(2 * genes[:, C])])
        rows = (np.column_stack([outline, exponents, joins]) * (genes[:, C, None] != 0)).astype(np.int16)
        return b"".join(sorted(row.tobytes() for row in rows))

    def model(self, genes: np.ndarray, weights: np.ndarray) -> Blocks:
        """A scored member, in the units of the data."""
        genes = genes.copy()
        for group, weight in zip(products(genes[:, OUTER]), weights[1:]):
            genes[group[0][1], W] = self.pool.nearest("w", weight)
        genes[:, A] /= self.sizes ** genes[:, B]
        for block in genes if self.pool.a is None else ():
            for (_, first), *others in inner_products(block):
                for operator, gene in others if first != A0 or self.pool.a0 is None else ():
                    block[first] *= 1 / block[gene] if operator == DIVIDE else block[gene]
                    block[gene] = 1.0
        return Blocks(float(weights[0]) + self.rows.mean, genes, self.library.functions, self.rows.symbols)
