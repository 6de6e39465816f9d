"""The normal equations of a mixed model, solved by blocks so that the cost is linear in the groups.

The unknowns are each parameter's shared or population value, and then the level values of each varying parameter. A
level's values are tied to their population by a penalty, and to other levels only through the shared unknowns. So the
levels of the largest factor are eliminated one small block each, and only the Schur complement is dense.
"""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ufosym.core.errors import LimitError

MOST_DENSE = 3000  # Unknowns outside the largest factor. Each step costs their cube.
_HELD = 1e30  # On the diagonal, it keeps an unknown where it is.
_JITTER = 1e-13  # Of the diagonal. It lets the Cholesky factor exist where some unknowns are redundant.
_UNDETERMINED = 1e11  # A variance inflation that only the jitter limits.


class Layout:
    """Where each unknown stands, given for each varying parameter its level in each row and its count of levels.

    Parameters whose levels are the same array form one factor. `places[j]` is the slice of parameter j's level values.
    The `main` factor's come last, after the `dense` unknowns.
    """

    def __init__(self, parameters: int, levels: Mapping[int, tuple[np.ndarray, int]]) -> None:
        self.parameters = parameters
        self.codes = {j: codes for j, (codes, _) in levels.items()}
        self.counts = {j: count for j, (_, count) in levels.items()}
        largest = max(levels, key=self.counts.__getitem__, default=None)
        self.main = [j for j in levels if largest is not None and self.codes[j] is self.codes[largest]]
        self.groups = 0 if largest is None else self.counts[largest]
        self.places, self.size = {}, parameters
        for j in [*(j for j in levels if j not in self.main), *self.main]:
            self.places[j], self.size = slice(self.size, self.size + self.counts[j]), self.size + self.counts[j]
        self.dense = self.size - self.groups * len(self.main)
        if self.dense > MOST_DENSE:
            raise LimitError(
                f"Besides the largest, the categories need {self.dense} constants; the limit is {MOST_DENSE}."
            )
        self.owner = np.concatenate([np.arange(parameters), *(np.full(self.counts[j], j) for j in self.places)])
        self.is_level = np.arange(self.size) >= parameters
        self.shared = [j for j in range(parameters) if j not in levels]
        self.members = {
            j: csr_array((np.ones(len(codes)), codes, np.arange(len(codes) + 1)), shape=(len(codes), count)).T
            for j, (codes, count) in levels.items()
        }

    def by_level(self, vector: np.ndarray) -> np.ndarray:
        """The main factor's part of a vector of unknowns, shape (levels, its parameters)."""
        return vector[self.dense :].reshape(len(self.main), self.groups).T

    def deviations(self, unknowns: np.ndarray) -> np.ndarray:
        """Each level value less its population's, and 0 for the other unknowns."""
        return unknowns - unknowns[self.owner]


class Products:
    """J'J and J'r of the rows, from the weighted slopes by each parameter and the weighted residuals.

    Each parameter is measured in `units` in which an average row has the slope 1. `outer` is the dense unknowns' part,
    `blocks` has shape (levels, q, q) and `border` (levels, q, dense).
    """

    def __init__(self, layout: Layout, slopes: np.ndarray, residuals: np.ndarray) -> None:
        self.layout, shared, main = layout, layout.shared, layout.main
        sizes = np.sqrt(np.einsum("ij,ij->j", slopes, slopes) / len(slopes))
        self.units = 1 / np.where(sizes > 0, sizes, 1.0)
        columns = np.column_stack([slopes * self.units, residuals])
        self.outer, self.gradient = np.zeros((layout.dense,) * 2), np.zeros(layout.size)
        self.blocks = np.zeros((layout.groups, len(main), len(main)))
        self.border = np.zeros((layout.groups, len(main), layout.dense))
        gram = columns[:, shared].T @ columns
        self.outer[np.ix_(shared, shared)], self.gradient[shared] = gram[:, shared], gram[:, -1]
        for j, place in layout.places.items():
            sums = layout.members[j] @ (columns * columns[:, j, None])
            self.gradient[place] = sums[:, -1]
            rows = self.border[:, main.index(j)] if j in main else self.outer[place]
            rows[:, shared] = sums[:, shared]
            if j in main:
                self.blocks[:, main.index(j)] = sums[:, main]
            else:
                self.outer[shared, place] = sums[:, shared].T
            for k in (k for k in layout.places if k not in main):
                pairs, shape = (
                    layout.codes[j] * layout.counts[k] + layout.codes[k],
                    (layout.counts[j], layout.counts[k]),
                )
                crossed = np.bincount(pairs, columns[:, j] * columns[:, k], shape[0] * shape[1])
                rows[:, layout.places[k]] = crossed.reshape(shape)
        self.diagonal = np.concatenate([self.outer.diagonal(), np.einsum("gaa->ag", self.blocks).ravel()])


class Equations:
    """The products with the penalty `pull[j] * deviation**2` on each level value, in the parameters' own units.

    `damping` is Marquardt's, and the unknowns that are `held` do not move.
    """

    def __init__(self, products: Products, pull: np.ndarray, held: np.ndarray, damping: float = 0.0) -> None:
        self.layout = layout = products.layout
        self.products, self.units, dense = products, products.units[layout.owner], layout.dense
        self.pull = pull = np.where(layout.is_level, pull[layout.owner] * self.units**2, 0.0)
        extra = pull + np.bincount(layout.owner, pull, layout.size) + (damping + _JITTER) * products.diagonal
        extra = np.where(held, _HELD, np.maximum(extra, 1e-300))
        outer, border = products.outer + np.diag(extra[:dense]), products.border.copy()
        minor = np.arange(layout.parameters, dense)
        outer[minor, layout.owner[minor]] = outer[layout.owner[minor], minor] = -pull[minor]
        border[:, range(len(layout.main)), layout.main] = -layout.by_level(pull)
        self.blocks = products.blocks + layout.by_level(extra)[:, :, None] * np.eye(len(layout.main))
        self.inverses = np.linalg.inv(self.blocks)
        self.coupling = self.inverses @ border  # A level's values move by minus this times the dense unknowns' move.
        self.scales = np.sqrt(outer.diagonal())
        self.schur = outer - border.reshape(-1, dense).T @ self.coupling.reshape(-1, dense)
        self.root = _inverse_root(self.schur / self.scales / self.scales[:, None]) / self.scales[:, None]

    def step(self, unknowns: np.ndarray) -> tuple[np.ndarray, float]:
        """The Gauss-Newton step, and the fall in the penalised squared error that it expects."""
        layout = self.layout
        force = self.pull * layout.deviations(unknowns) / self.units
        gradient = self.products.gradient - force + np.bincount(layout.owner, force, layout.size)
        own = layout.by_level(gradient)
        reduced = gradient[: layout.dense] - own.ravel() @ self.coupling.reshape(-1, layout.dense)
        dense = self.root @ (reduced @ self.root)
        levels = (self.inverses @ own[:, :, None])[:, :, 0] - self.coupling @ dense
        step = np.concatenate([dense, levels.T.ravel()])
        return step * self.units, float(step @ gradient)

    def _loadings(self) -> np.ndarray:
        return np.vstack([self.root, -(self.coupling @ self.root).transpose(1, 0, 2).reshape(-1, self.layout.dense)])

    def spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """(S, R) with a row for each unknown. Their covariance is S S', plus R R' within a level of the main factor."""
        layout, own = self.layout, np.zeros((self.layout.size, len(self.layout.main)))
        curvatures, axes = np.linalg.eigh(self.inverses)
        roots = axes * np.sqrt(np.maximum(curvatures, 0.0))[:, None, :]
        own[layout.dense :] = roots.transpose(1, 0, 2).reshape(layout.size - layout.dense, len(layout.main))
        return self._loadings() * self.units[:, None], own * self.units[:, None]

    def undetermined(self) -> np.ndarray:
        """Of the dense unknowns."""
        return np.einsum("ij,ij->i", self.root, self.root) * self.scales**2 > _UNDETERMINED

    def freedoms(self) -> np.ndarray:
        """For each parameter, the effective number of its level values that the rows and not the pull decide."""
        layout, loadings = self.layout, self._loadings()
        variances = np.square(loadings - loadings[layout.owner]).sum(axis=1)
        variances[layout.dense :] += np.einsum("gaa->ag", self.inverses).ravel()
        return np.bincount(layout.owner, layout.is_level * np.maximum(1 - self.pull * variances, 0.0))

    def occam_factor(self) -> float:
        """In nats: the logarithm of how much the rows narrow down the level values."""
        minor = slice(self.layout.parameters, None)
        narrowed = np.linalg.slogdet(self.blocks)[1].sum() + np.linalg.slogdet(self.schur[minor, minor])[1]
        return float(narrowed - np.log(self.pull[self.layout.is_level]).sum()) / 2


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Of a positive matrix whose diagonal is at most 1. Rounding may have made it slightly indefinite."""
    for jitter in _JITTER * 1e3 ** np.arange(6):
        factor, failed = lapack.dpotrf(matrix + jitter * np.eye(len(matrix)))
        if not failed:
            return lapack.dtrtri(factor)[0]
    raise np.linalg.LinAlgError("The normal equations are not finite.")
