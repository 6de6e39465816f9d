"""Long sums for a table that no law explains, by forward selection and backward elimination.

As in Friedman's MARS, a new term is an earlier one times a plain function of one variable. Each must lower the
leave-one-out error (PRESS), and the one that gains most for its size is taken.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ufosym.fitting.linear import Subset
from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import BLOCK, EXP, LOG
from ufosym.mold.library import Library
from ufosym.mold.tree import Node, block, term, variable
from ufosym.search import settings
from ufosym.search.islands.race import Race
from ufosym.search.proposers.inverses import Outer
from ufosym.search.proposers.subproblems import Subproblem, cut, whole_sum

Term = tuple[int, ...]  # The places of its factors among the features.


class _Features(NamedTuple):
    """Functions of one variable, with their values, shape (features, rows), and their sizes in nodes."""

    parts: tuple[Node, ...]
    values: np.ndarray
    sizes: np.ndarray

    def column(self, factors: Term) -> np.ndarray:
        return self.values[list(factors)].prod(axis=0)

    def size(self, factors: Term) -> int:
        return 2 + int(self.sizes[list(factors)].sum())


def _of_one_variable(library: Library, k: int, x: np.ndarray, shift: float) -> Iterator[tuple[Node, np.ndarray, int]]:
    """Only those that stay tame a little beyond the rows. `shift` moves the grid of the hinges' knots."""
    symbol, ordered = int(library.variables[k]), np.sort(x)
    low, high, hinge = ordered[0], ordered[-1], library.index.get("hinge")
    yield variable(symbol), x, 1
    if not ((low < x) & (x < high)).any():
        return
    yield variable(symbol, 2.0), x * x, 3
    if library.symbols["never_negative"][symbol]:
        yield variable(symbol, 0.5), np.sqrt(x), 3
        if not library.symbols["has_zero"][symbol] and LOG in library.proposed:
            yield block(LOG, 1.0, term(1.0, False, variable(symbol))), np.log(x), 2
        if not library.symbols["has_zero"][symbol] and low > settings.NEAR_POLE * ordered[len(x) // 2]:
            yield variable(symbol, -1.0), 1 / x, 3
    ranks = (np.arange(settings.KNOTS) + 0.5 + shift) / (settings.KNOTS + 1)
    for knot in np.unique(ordered[(ranks * len(x)).astype(int)]).tolist() if hinge in library.proposed else ():
        for side, size in ((1.0, 5), (-1.0, 7)) if low < knot < high else ():
            bend = block(hinge, 1.0, term(-side * knot, True), term(side, False, variable(symbol)))
            yield bend, np.maximum(side * (x - knot), 0.0), size


def _features(race: Race, table: Table) -> _Features:
    shift, columns = race.data.rng.random(), race.data.ranked_columns[: settings.STEPWISE_COLUMNS].tolist()
    parts, values, sizes = zip(*(f for k in columns for f in _of_one_variable(race.library, k, table.inputs[k], shift)))
    race.space.spent += len(parts) * (1e4 + 2.0 * table.rows)
    return _Features(parts, np.array(values), np.array(sizes))


class _Selection:
    """The `terms` that have been taken, beside the subproblem's own columns, and the work that it took."""

    def __init__(self, subproblem: Subproblem, features: _Features, rate: float) -> None:
        self.subproblem, self.features, self.rate = subproblem, features, rate
        self.terms: list[Term] = []
        self.spent = 0.0

    @property
    def size(self) -> int:
        return sum(map(self.features.size, self.terms))

    def _columns(self) -> np.ndarray:
        weight = self.subproblem.weight
        return np.array([*self.subproblem.slopes, weight, *(weight * self.features.column(t) for t in self.terms)]).T

    def _press(self, residual: np.ndarray, leverages: np.ndarray) -> float:
        return math.log(np.square(residual / (1 - np.minimum(leverages, 0.999))).sum() + 1e-300)

    def forward(self, room: float, is_late: Callable[[], bool]) -> None:
        """Add terms until they have more than `room` nodes, or none pays."""
        features, weight, target = self.features, self.subproblem.weight, self.subproblem.target
        basis, squares = np.linalg.qr(self._columns())[0].T, np.square(features.values)
        left: dict[Term, np.ndarray] = {}  # By parent: of each product, the squared length outside the basis.
        while self.size <= room and len(basis) < min(len(target) // 3, settings.STEPWISE_TERMS) and not is_late():
            residual, leverages = target - basis @ target @ basis, np.square(basis).sum(axis=0)
            shorter = (t[:k] + t[k + 1 :] for t in self.terms for k in range(len(t)))
            parents = list(dict.fromkeys([(), *(t for t in self.terms if len(t) < settings.MOST_FACTORS), *shorter]))
            scales = np.array([weight * features.column(parent) for parent in parents])
            for parent, scale in zip(parents, scales):
                if parent not in left:
                    whole = squares @ np.square(scale)
                    left[parent] = whole * (1 + 1e-9) - np.square((basis * scale) @ features.values.T).sum(axis=0)
                    self.spent += 0.03 * features.values.size * (len(basis) + 8)
            shares = np.square((scales * residual) @ features.values.T) / [left[p] for p in parents]
            sizes = np.add.outer([features.size(parent) for parent in parents], features.sizes)
            merits = np.nan_to_num(shares, posinf=0.0) / sizes**settings.SIZE_POWER
            before, best = self._press(residual, leverages), (0.0, (), residual)
            for place in np.argsort(-merits, axis=None, kind="stable")[: settings.STEPWISE_TRIALS].tolist():
                row, feature = divmod(place, merits.shape[1])
                new = scales[row] * features.values[feature]
                for _ in range(2):  # Once leaves too much rounding for a column that is nearly dependent.
                    new = new - basis @ new @ basis
                new /= np.linalg.norm(new)
                gain = before - self._press(residual - (new @ residual) * new, leverages + new * new)
                merit = (gain - self.rate) / sizes[row, feature] ** settings.SIZE_POWER
                if merit > best[0]:
                    best = merit, tuple(sorted((*parents[row], feature))), new
            self.spent += 4e5 + 0.06 * features.values.size * (len(parents) + 8)
            if not best[1]:
                return
            self.terms.append(best[1])
            basis = np.vstack([basis, best[2]])
            overlaps = np.square((scales * best[2]) @ features.values.T)
            left = {parent: left[parent] - overlap for parent, overlap in zip(parents, overlaps)}

    def backward(self, room: float, least: float) -> Iterator[np.ndarray]:
        """Drop the terms that are missed least for their size, down to `least` nodes. Yields molds within `room`."""
        columns, terms = self._columns(), self.terms
        fixed = columns.shape[1] - len(terms)
        subset = Subset(columns, self.subproblem.target, chosen=range(columns.shape[1]))
        self.spent += 3e5 + 20.0 * columns.size
        while self.terms:
            solved = np.zeros(columns.shape[1])
            solved[subset.chosen] = subset.coefficients()
            kept = [k for k in subset.chosen if k >= fixed]
            self.terms = [terms[k - fixed] for k in kept]
            if self.size <= room:
                factors = ([self.features.parts[place] for place in t] for t in [(), *self.terms])
                weights = solved[[fixed - 1, *kept]].tolist()
                yield self.subproblem.filled(solved.tolist(), *(term(c, True, *f) for c, f in zip(weights, factors)))
            if self.size <= least or not kept:
                return
            losses = subset.losses()[-len(kept) :] / [self.features.size(t) ** settings.SIZE_POWER for t in self.terms]
            subset.drop(kept[int(losses.argmin())])


def _sums(race: Race, subproblem: Subproblem, table: Table, room: int) -> Iterator[np.ndarray]:
    """A term that was taken early may be needless later, so the selection overshoots and is pruned, twice."""
    selection = _Selection(subproblem, _features(race, table), race.data.rate * settings.LEAST_TERM_GAIN)
    for least in (settings.PRUNED_SHARE * room, 0.0):
        selection.forward(room / settings.PRUNED_SHARE, race.is_late)
        yield from selection.backward(room, least)
    race.space.spent += selection.spent


def select_stepwise(race: Race) -> None:
    """A whole sum, one inside an exponential, or the terms that a close fit lacks in one of its own sums."""
    data, library, room = race.data, race.library, race.objective.max_size - 2
    turn = race.notes["stepwise"] = race.notes.get("stepwise", -1) + 1
    if turn % settings.WHOLE_EVERY == 0:
        in_logarithms = turn and EXP in library.proposed and data.rng.random() < 0.5
        inside = Outer("exp", 1.0, 1.0).subproblem(library, data.table) if in_logarithms else None
        room = room if turn < 2 * settings.WHOLE_EVERY else int(room * data.rng.uniform(0.25, 1))
        race.run(_sums(race, inside or whole_sum(data.table), data.table, room - 4 * bool(inside)))
        return
    parent = race.archive.close_fit(data.rng.random()).nodes
    subproblem = cut(race.space, parent, data.racing, data.rng, extending=data.rng.random() < 0.3)
    if subproblem is None or subproblem.base["kind"][subproblem.at] != BLOCK or not race.space.load([subproblem.base]):
        return
    room -= int(race.space.scores["size"][0])
    if room > 2 and np.isfinite([subproblem.target, subproblem.weight, *subproblem.slopes]).all():
        race.run(_sums(race, subproblem, data.racing, min(room, settings.ADDED_NODES)))
