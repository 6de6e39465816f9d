"""Finds points at which a formula is real, and among them those at which doubles compute it well."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from ufosym.core.routine import Routine
from ufosym.core.trees import leaves_first
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import lower
from ufosym.numerics.ranges import Box
from ufosym.numerics.sampling import Point, allowed, bounds, sample, sample_with_edges

_MOST_ROUNDS, _SPREADING_ROUNDS = 60, 12
_JOLT = 2e-15
_QUIET = 2e-13


def parts_of(*trees: sp.Basic) -> list[sp.Expr]:
    """Each distinct subexpression once, the outermost first."""
    found = dict.fromkeys(trees)
    pending = list(found)
    for node in pending:
        for part in node.args:
            if part not in found:
                found[part] = None
                pending.append(part)
    return [node for node in pending if isinstance(node, sp.Expr)]


class Domain:
    """Where one formula has a real value, within a box whose sides may be open."""

    def __init__(self, expr: sp.Expr, symbols: Sequence[sp.Symbol], box: Box, rng: np.random.Generator) -> None:
        self.symbols, self.box, self.rng, self.ends = symbols, box, rng, bounds(symbols, box)
        self.parts = [part for part in parts_of(expr) if part is expr or not part.is_number]
        self.program = lower(self.parts, symbols)

    def _failures(self, X: np.ndarray) -> np.ndarray:
        """How many parts have no value, at each point where the whole has none."""
        missing = ~np.isfinite(run(self.program, X))
        return missing.sum(axis=1) * missing[:, 0]

    def _moved(self, X: np.ndarray) -> np.ndarray:
        rng = self.rng
        nudged = X * np.exp(rng.normal(size=X.shape) * rng.choice([0.05, 0.5, 3.0], (len(X), 1)))
        drawn = sample(self.symbols, self.box, len(X), rng)
        tried = np.choose(rng.choice(3, X.shape, p=[0.55, 0.35, 0.1]), [nudged, drawn, -X])
        moved = np.where(rng.random(X.shape) < 1.5 / max(X.shape[1], 1), tried, X)
        return np.where(moved == (inside := allowed(moved, self.symbols, self.ends)), inside, drawn)

    def points(self, rows: int, wanted: Sequence[Point] = ()) -> np.ndarray:
        """Up to `rows` points. Where few random ones will do, they walk towards fewer undefined parts, then spread.

        Those of `wanted` at which the formula is real are added.
        """
        X = sample_with_edges(self.symbols, self.box, rows, self.rng)
        open_sides = np.isinf(self.ends).all(axis=0)
        X[::2, open_sides] = np.abs(X[::2, open_sides]) ** 0.4  # Formulas are most often real and tame near 1.
        failures, spread = self._failures(X), 0
        for _ in range(_MOST_ROUNDS if np.mean(failures == 0) < 0.5 else 0):
            tried = self._moved(X)
            found = self._failures(tried)
            better = found <= failures
            X[better], failures[better] = tried[better], found[better]
            rivals = self.rng.permutation(rows)
            beaten = (failures[rivals] < failures) & (self.rng.random(rows) < 0.4)
            X[beaten], failures[beaten] = X[rivals[beaten]], failures[rivals[beaten]]
            spread += np.mean(failures == 0) > 0.5
            if spread > _SPREADING_ROUNDS:
                break
        extra = np.array([[point[symbol] for symbol in self.symbols] for point in wanted], float).reshape(
            len(wanted), X.shape[1]
        )
        return self.rng.permutation(np.unique(np.vstack([X[failures == 0], extra[self._failures(extra) == 0]]), axis=0))

    def noise(self, X: np.ndarray) -> np.ndarray:
        """At each point, the largest relative rounding error of any part, seen by jolting every intermediate value."""
        names = {part: sp.Dummy() for part in leaves_first(self.parts[0]) if part.args and part.free_symbols}
        names = {part: name for part, name in names.items() if isinstance(part, sp.Expr)}
        if not names or not len(X):
            return np.zeros(len(X))
        jolts = [sp.Dummy() for _ in names]
        lines = [
            (name, sp.Mul(part.func(*(inner.xreplace(names) for inner in part.args)), jolt, evaluate=False))
            for (part, name), jolt in zip(names.items(), jolts)
        ]
        inputs = (*self.symbols, *jolts)
        program = lower(Routine(inputs, tuple(lines), tuple(names.values())), inputs)
        calm, *jolted = (
            run(program, np.hstack([X, 1 + strength * self.rng.normal(size=(len(X), len(jolts)))]))
            for strength in (0, _JOLT, _JOLT)
        )
        noise = np.abs(np.array(jolted) - calm).max(axis=0) / np.where(calm == 0, 1e-300, np.abs(calm)) * 2e-16 / _JOLT
        noise = np.where(np.isnan(calm), 0, np.nan_to_num(noise, nan=1))  # NaN is a branch that is not taken.
        hopeless = np.quantile(noise, 0.05, axis=0) > 1e-4  # Such as a disguised zero.
        return noise[:, ~hopeless].max(axis=1, initial=0)

    def quietest_first(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points and their noise. Those that are quiet enough keep their random order."""
        noise = self.noise(X)
        order = np.argsort(np.maximum(noise, _QUIET), kind="stable")
        return X[order], noise[order]
