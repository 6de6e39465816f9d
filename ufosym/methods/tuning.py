"""Classic UFO's tuning stage: functions and operators stay, and the continuous numbers are fitted and rounded."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ufosym.fitting.covariance import unscaled_covariance
from ufosym.fitting.simple_numbers import simplest_near
from ufosym.kernels.molds.genes import A0, FUNCTION, SLOTS, C, W
from ufosym.methods.base import Rows
from ufosym.methods.blocks import A, B, Blocks, inner_products
from ufosym.mold.pool import NUMBER_KINDS, Pool
from ufosym.numerics.evaluation import Fitter, run_with_jacobian

MODES = ("joint", "sequential", "by_kind", "weights")
_SWEEPS = 12


@dataclass(frozen=True)
class Tuned:
    """`length` is of the model and its residuals, in nats."""

    model: Blocks
    squared_error: float
    length: float


def _kind(gene: int) -> str:
    return {W: "w", C: "c", A0: "a0"}.get(gene) or ("a" if (gene - SLOTS) % 3 == 1 else "b")


def _tunable(model: Blocks, pool: Pool, X: np.ndarray) -> np.ndarray:
    free, never_negative = np.zeros(model.genes.shape, bool), X.min(axis=0) >= 0
    for group in model.outer_products:
        for _, j in group:
            block = model.genes[j]
            free[j, W], free[j, C] = j == group[0][1] or pool.w is not None, block[C] != 0
            for (_, first), *others in inner_products(block) if block[C] else ():
                free[j, first] = True
                # Within a product, a weight with no limits stands for them all.
                free[j, [gene for _, gene in others]] = getattr(pool, _kind(first)) is not None
            used = [gene for group in inner_products(block) for _, gene in group if gene != A0 and block[C]]
            free[j, [gene + 1 for gene in used if block[gene + 1] and never_negative[(gene - SLOTS) // 3]]] = True
    for kind, genes in zip(NUMBER_KINDS, (slice(W, W + 1), slice(A0, A0 + 1), A, B, slice(C, C + 1))):
        free[:, genes] &= pool.choices(kind) is None
    return free


class Tuner:
    """Fits one model's numbers on some rows. `held` marks the parameters that stay as they are."""

    def __init__(self, model: Blocks, pool: Pool, mode: str, rows: Rows) -> None:
        self.model, self.pool, self.mode, self.rows = model, pool, mode, rows
        self.table, self.floor = rows.table, rows.floor
        free = _tunable(model, pool, rows.X)
        self.program, self.places = model.program(free & (mode != "weights"))
        self.kinds = np.array(["w0", *(_kind(gene) for _, gene in self.places)])
        self.bounds = np.array([(-np.inf, np.inf), *map(pool.bounds, self.kinds[1:])]).T
        self.held = np.array([False, *(not free[place] for place in self.places)])
        self.values, self.error = self.program.code["number"][self.program.parameter_rows], math.inf

    def _groups(self, held: np.ndarray) -> list[np.ndarray]:
        """The parameters that move together. Outer weights move with every group, by least squares where they can."""
        outer = np.arange(len(held)) < self.program.linear
        if self.mode == "sequential":
            groups = list(np.eye(len(held), dtype=bool)[~held & ~outer])
        else:
            groups = [self.kinds == kind for kind in NUMBER_KINDS] if self.mode == "by_kind" else [~held]
        return [(group | outer) & ~held for group in groups if (group & ~held).any()] or [~held]

    def _fit(self, values: np.ndarray, held: np.ndarray, steps: int) -> tuple[np.ndarray, float]:
        groups, error = self._groups(held), math.inf
        solved = self.pool.w is None and not held[: self.program.linear].any()
        program = self.program if solved else replace(self.program, linear=0)
        sweeps = 1 if len(groups) == 1 else max(1, _SWEEPS * steps // 40)
        for _ in range(sweeps):
            before = error
            for group in groups:
                fitter = Fitter(program, np.where(group, self.bounds, values))
                fit = fitter.fit(self.table, values, steps if len(groups) == 1 else 4, 1e-7)
                values, error = fit.values, fit.squared_error
            if not error < before * (1 - 1e-4):
                break
        return values, max(error, self.floor)

    def _length(self, error: float, held: np.ndarray) -> float:
        rows = len(self.rows)
        return rows / 2 * math.log(error) + np.count_nonzero(~held) * (1 + math.log(rows) / 2)

    def _adopt(self, values: np.ndarray, held: np.ndarray, steps: int, saving: float = 0.0) -> bool:
        """Refit, and keep the result if it makes the description shorter."""
        values, error = self._fit(values, held, steps)
        if not self._length(error, held) - saving < self._length(self.error, self.held):
            return False
        self.values, self.held, self.error = values, held, error
        return True

    def tune(self, steps: int = 40) -> "Tuner":
        """Exponents that are simple stay so, unless freeing them pays."""
        fixed, simple = self.held, np.isin(self.kinds, ("b", "c")) & (self.values % 0.5 == 0)
        self._adopt(self.values, fixed | simple, steps)
        # A whole power of a block may have a negative base, which a free one cannot.
        for freed in (self.kinds == "b", simple):
            if (self.held & freed & ~fixed).any() and self.error > self.floor:
                self._adopt(self.values, self.held & (fixed | ~freed), steps)
        return self

    def _offer(self, k: int) -> list[float]:
        """Simple values that parameter k might take, given how loosely the data fix it."""
        free = np.flatnonzero(~self.held)
        jacobian = run_with_jacobian(self.program, self.rows.X)[1][:, free] * np.sqrt(self.rows.weight)[:, None]
        if not np.isfinite(jacobian).all():
            return []
        noise = self.error / (1 if self.error <= self.floor else max(len(self.rows) - len(free), 1))
        deviation = math.sqrt(noise * np.diag(unscaled_covariance(jacobian))[free == k][0])
        value, offer = self.values[k], simplest_near(self.values[k], deviation)
        near = [math.copysign(1.0, value), round(2 * value) / 2] + ([float(offer[1])] if offer else [])
        options = dict.fromkeys([0.0, *near] if abs(value) < 3 * deviation else near)
        low, high = self.bounds[:, k]
        return [option for option in options if low <= option <= high and abs(option - value) <= 4 * deviation]

    def snap(self) -> "Tuner":
        """Round one number after another: exponents, inner weights, then the outer weights that made up for them."""
        for kind in ("c", "b", "a0", "a", "w0", "w"):
            for k in np.flatnonzero((self.kinds == kind) & ~self.held) if self.error < math.inf else ():
                chosen = np.arange(len(self.held)) == k
                self.program.code["number"][self.program.parameter_rows] = self.values
                for option in self._offer(int(k)):
                    if self._adopt(np.where(chosen, option, self.values), self.held | chosen, 12):
                        break
        return self

    @property
    def result(self) -> Tuned:
        genes = self.model.genes.copy()
        for place, value in zip(self.places, self.values[1:]):
            genes[place] = value
        model = replace(self.model, bias=float(self.values[0]), genes=genes)
        live = [genes[j] for group in model.outer_products for _, j in group if genes[j, C]]
        functions = sum(model.functions[int(block[FUNCTION])].cost + 1.0 for block in live)
        factors = sum(len(group) for block in live for group in inner_products(block))
        return Tuned(model, self.error, self._length(self.error, self.held) + functions + 2.0 * factors)


def finish(model: Blocks, pool: Pool, mode: str, rows: Rows, simplify: bool) -> Tuned:
    """Tune and round a model. `simplify` takes out functions that do nothing here, such as abs of a positive value."""
    tuner = Tuner(model, pool, mode, rows).tune()
    for j in np.flatnonzero(model.genes[:, FUNCTION]) if simplify else ():
        plain = tuner.result.model
        plain.genes[j, FUNCTION] = 0
        tuner = min(tuner, Tuner(plain, pool, mode, rows).tune(8), key=lambda rival: rival.result.length)
    return tuner.snap().result
