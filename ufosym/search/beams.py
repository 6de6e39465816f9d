"""Steps 1 and 2: products, sums and ratios of features, by a beam of orthogonal least squares.

A beam fills an `Opening`: a whole model at first, and later any part of one, with the rest held to first order.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ufosym.kernels.molds.nodes import BLOCK, EXP, IDENTITY, NODE, TERM, VARIABLE
from ufosym.kernels.molds.screening import best_partners, orthogonalise, solve_columns
from ufosym.kernels.programs.least_squares import STEP, VECTORS
from ufosym.mold.drafts import Draft
from ufosym.search.bank import Bank
from ufosym.search.workshop import MOST_COLUMNS, Workshop, put

_PAIRED, _MULTIPLIED = 500, 160  # The cheapest features, which are tried in all pairs and in all products of two.
_MOST_TERMS = 30  # Of a whole polynomial.


class Shape(NamedTuple):
    """`rate` is the log of squared error that one nat of description must buy.

    The best `singles` lone features are all tried: their inner numbers are only rough until they are fitted.
    """

    width: int
    depth: int
    rate: float
    singles: int = 6


class Opening(NamedTuple):
    """A draft that lacks terms in block `at`, or factors in term `at`.

    What goes there (or its logarithm), times `weight`, should match `target`. The numbers of the nodes in `movable`
    may shift to help, and `slopes` are their columns. `signs` are those of the missing product, row by row.
    Features that hold only the `variables` are tried in all pairs.
    """

    draft: Draft
    at: int
    target: np.ndarray
    weight: np.ndarray
    movable: Sequence[int] = ()
    slopes: Sequence[np.ndarray] = ()
    signs: np.ndarray = np.ones(1)
    variables: np.ndarray = np.zeros(0, int)

    def shifted(self, steps: Sequence[float]) -> Draft:
        draft = self.draft.copy()
        for node, step in zip(self.movable, steps):
            draft.set_number(node, draft.number(node) + step)
        return draft


class Source(NamedTuple):
    """Columns on offer: each feature of the bank times `weight`."""

    bank: Bank
    weight: np.ndarray


State = tuple[tuple[int, int], ...]  # Each column taken, as (source, feature).


def _columns(fixed: Sequence[np.ndarray], sources: Sequence[Source], state: State) -> np.ndarray:
    return np.array([*fixed, *(sources[k].bank.values(feature) * sources[k].weight for k, feature in state)])


def _solve(shop: Workshop, columns: np.ndarray, target: np.ndarray) -> list[float]:
    solve_columns(columns, target, shop.algebra)
    shop.spent += 1e4 + 0.05 * columns.size * len(columns)
    return [weight if math.isfinite(weight) else 0.0 for weight in shop.algebra[VECTORS, STEP, : len(columns)].tolist()]


def _best_pairs(
    shop: Workshop, rank: int, source: Source, places: np.ndarray, rate: float
) -> Iterator[tuple[State, float]]:
    """All pairs at once, against shop.basis: two right features that nearly cancel each look useless alone."""
    rows = len(source.weight)
    residual, basis = shop.basis[0, :rows], shop.basis[1 : rank + 1, :rows]
    whole = source.bank.values(places) * source.weight
    columns = whole - whole @ basis.T @ basis
    norms = np.einsum("fr,fr->f", columns, columns)
    usable = norms > 1e-20 * np.einsum("fr,fr->f", whole, whole)
    places, columns = places[usable], columns[usable] / np.sqrt(norms[usable, None])
    if len(places) < 2:
        return
    along, overlap = columns @ residual, columns @ columns.T
    partners, left = np.zeros(len(places), np.int64), np.zeros(len(places))
    best_partners(overlap, along, residual @ residual, np.exp(rate * source.bank.costs[places]), partners, left)
    shop.spent += 1e5 + len(places) ** 2 * (2.0 + 0.03 * rows)
    for first in np.argsort(left, kind="stable")[:6].tolist():
        if left[first] < math.inf:
            yield ((0, int(places[partners[first]])), (0, int(places[first]))), float(left[first])


def _beam(
    shop: Workshop,
    target: np.ndarray,
    fixed: Sequence[np.ndarray],
    sources: Sequence[Source],
    shape: Shape,
    paired: np.ndarray,
    rescore: Callable[[State], float] | None = None,
) -> Iterator[State]:
    """The best states of each length. It ends early on an exact fit."""
    rows = len(target)
    states: list[State] = [()]
    pairs: dict[State, float] = {}
    for depth in range(min(shape.depth, rows // 3, MOST_COLUMNS - len(fixed))):
        offers: dict[State, float] = pairs if depth == 1 else {}
        for state in states:
            shop.basis[0, :rows] = target
            rank = orthogonalise(_columns(fixed, sources, state), len(fixed) + len(state), rows, shop.basis)
            if shop.basis[0, :rows] @ shop.basis[0, :rows] < 1e-24 * (target @ target):
                yield state
                return
            if not state and len(paired):
                pairs = dict(_best_pairs(shop, rank, sources[0], sources[0].bank.within(paired, _PAIRED), shape.rate))
            penalty = math.exp(shape.rate * sum(sources[k].bank.costs[feature] for k, feature in state))
            for k, (bank, weight) in enumerate(sources):
                leads = bank.best(shop, rank, weight[None], 3 if state else shape.singles, shape.rate)
                for _, feature, score in leads.tolist():
                    offers[tuple(sorted((*state, (k, feature))))] = score * penalty
            shop.spent += 4e4 + 2.0 * rows * rank**2
        ranked: list[State] = sorted(offers, key=offers.__getitem__)
        states = (sorted(ranked[: 2 * shape.width], key=rescore) if rescore else ranked)[: shape.width]
        yield from ranked[: shape.singles] if depth == 0 and not rescore else states[:2]


def products_of_two(shop: Workshop, opening: Opening, bank: Bank, table: np.ndarray, rate: float) -> Bank:
    """The products of two of the bank's features that best fill the opening alone."""
    rows, fixed = len(opening.weight), np.array([*opening.slopes, opening.weight])
    places = bank.within(opening.variables, _MULTIPLIED)
    shop.basis[0, :rows] = opening.target
    rank = orthogonalise(fixed, len(fixed), rows, shop.basis)
    leads = bank.best(shop, rank, bank.values(places) * opening.weight, 96, rate, bank.groups[:64])
    firsts, seconds, scores = leads["site"], leads["feature"], leads["score"]
    molds = np.zeros((min(len(scores), 24), 2 * bank.molds.shape[1] + 2), NODE)
    for mold, k in zip(molds, np.argsort(scores * np.exp(rate * bank.costs[places[firsts]]), kind="stable")):
        draft = Draft()
        term = draft.add(TERM, 0, 1.0, free=True)
        for feature in (places[firsts[k]], seconds[k]):
            draft.graft(bank.molds[feature], draft.add(BLOCK, term, 1.0), 1.0)
        put(mold, draft.nodes())
    shop.spent += 8e5
    return Bank.of(molds, shop, table, rows)


def polynomials(shop: Workshop, opening: Opening, table: np.ndarray) -> Iterator[Draft]:
    """Whole polynomials in the opening's variables, for rounding to prune: greedy choice among powers goes astray."""
    variables, weight = opening.variables.tolist(), opening.weight
    inputs = {x: table[x - shop.library.first_variable, : len(weight)] for x in variables}
    term_lists = [[(x,) * power for x in variables for power in range(1, degree + 1)] for degree in (2, 4)]
    term_lists += [
        [product for k in range(1, degree + 1) for product in combinations_with_replacement(variables, k)]
        for degree in (2, 3)
    ]
    for terms in ([(), *terms] for terms in term_lists if len(terms) < _MOST_TERMS):
        solved = [0.0] * len(terms)
        if opening.at:  # Outer weights are solved by the fit.
            columns = np.array([math.prod((inputs[x] for x in term), start=weight) for term in terms])
            solved = _solve(shop, columns, opening.target)
        draft = opening.draft.copy()
        for factors, coefficient in zip(terms, solved):
            term = draft.add(TERM, opening.at, coefficient, free=True)
            for x, power in Counter(factors).items():
                draft.add(VARIABLE, term, power, index=x)
        yield draft


def sums(shop: Workshop, opening: Opening, banks: Sequence[Bank], shape: Shape) -> Iterator[Draft]:
    fixed, sources = [*opening.slopes, opening.weight], [Source(bank, opening.weight) for bank in banks]
    for state in _beam(shop, opening.target, fixed, sources, shape, opening.variables):
        if opening.movable or opening.at:
            solved = _solve(shop, _columns(fixed, sources, state), opening.target)
        else:  # Outer weights are solved by the fit.
            solved = [0.0] * (1 + len(state))
        draft = opening.shifted(solved)
        draft.add(TERM, opening.at, solved[len(fixed) - 1], free=True)
        for (k, feature), coefficient in zip(state, solved[len(fixed) :]):
            draft.graft(banks[k].molds[feature], opening.at, coefficient, free=True)
        yield draft


def ratios(shop: Workshop, table: np.ndarray, bank: Bank, shape: Shape) -> Iterator[Draft]:
    """Ratios of sums: y = N/(1 + D) is linear as y = N - y*D."""
    y, weight = table[-2:, : bank.table.shape[1]]
    varying = bank.subset(bank.molds["span"][:, 0] > 2)
    sources = [Source(bank, weight), Source(varying, -y * weight)]
    solutions: dict[State, list[float]] = {}

    def error_on_y(state: State) -> float:
        """The linear error also falls when the denominator merely vanishes."""
        columns = _columns([weight], sources, state)
        solved = solutions[state] = _solve(shop, columns, y * weight)
        below = 1 + sum(c * varying.values(feature) for c, (k, feature) in zip(solved[1:], state) if k)
        error = float(np.sum(((y * weight - solved @ columns) / below) ** 2))
        return error if error < math.inf else math.inf

    for state in _beam(shop, y * weight, [weight], sources, shape, np.zeros(0, int), error_on_y):
        if any(k for k, _ in state):
            constant, *solved = solutions[state]
            draft = Draft()
            term = draft.add(TERM, 0, 1.0, free=True)
            sides = draft.add(BLOCK, term, 1.0), draft.add(BLOCK, term, -1.0)
            draft.add(TERM, sides[0], constant, free=True)
            draft.add(TERM, sides[1], 1.0)
            for coefficient, (k, feature) in zip(solved, state):
                draft.graft(sources[k].bank.molds[feature], sides[k], coefficient, free=True)
            yield draft


def _power(exponent: float, base: np.ndarray) -> tuple[float, bool, np.ndarray | float]:
    """(exponent, whether it is free, signs of the power). A base that changes sign takes a whole exponent."""
    return (
        (exponent, True, 1.0) if base.min() >= 0 else (round(exponent), False, np.sign(base) ** (round(exponent) % 2))
    )


def products(
    shop: Workshop, opening: Opening, table: np.ndarray, columns: np.ndarray, banks: Sequence[Bank], shape: Shape
) -> Iterator[Draft]:
    """Products of powers of features, and of their exponentials. Any monomial factor is free, being linear in logs."""
    inputs = table[columns, : len(opening.weight)]
    nonzero = inputs != 0
    # A column with many zeros cannot be a factor; a few zeros only lose their rows.
    varied = np.flatnonzero(nonzero.mean(axis=1) > 0.8)
    good = nonzero[varied].all(axis=0) & np.isfinite(opening.target)
    weight, target = np.where(good, opening.weight, 0.0), np.where(good, opening.target, 0.0)
    logarithms = np.log(np.abs(np.where(good, inputs[varied], 1.0))) * weight
    fixed = [*(slope * good for slope in opening.slopes), weight, *logarithms]
    sources = [Source(bank.logarithms, weight) for bank in banks]
    if EXP in shop.library.proposed:
        sources += [Source(bank.monomials, weight) for bank in banks]
    for state in _beam(shop, target, fixed, sources, shape, opening.variables) if banks else [()]:
        solved = _solve(shop, _columns(fixed, sources, state), target)
        draft, agreement = opening.shifted(solved), opening.signs * np.ones(len(weight))
        scale, *solved = solved[len(opening.slopes) :]
        for place, value in zip(varied, solved):
            exponent, free, signs = _power(value, inputs[place])
            draft.add(VARIABLE, opening.at, exponent, free, int(shop.library.variables[columns[place]]))
            agreement *= signs
        for value, (k, feature) in zip(solved[len(varied) :], state):
            mold = sources[k].bank.molds[feature]
            if k >= len(banks):
                draft.graft(mold, draft.add(BLOCK, opening.at, 1.0, index=EXP), value, free=True)
            else:
                values = banks[k].values(feature)
                sign = -1.0 if values.max() < 0 else 1.0
                exponent, free, signs = _power(value, sign * values)
                draft.graft(mold, draft.add(BLOCK, opening.at, exponent, free, IDENTITY), sign)
                agreement *= signs
        scale = math.copysign(math.exp(min(max(scale, -300.0), 300.0)), agreement.sum())
        draft.set_number(opening.at, draft.number(opening.at) * scale, free=True)
        yield draft
