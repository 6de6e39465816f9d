"""Products, sums and ratios of features, by a beam search with orthogonal least squares.

A beam solves a `Subproblem`: a whole model at first, and later any part of one, with the rest held to first order.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import EXP, IDENTITY
from ufosym.kernels.molds.screening import best_partners, orthogonalise, solve_columns
from ufosym.kernels.programs.least_squares import STEP, VECTORS
from ufosym.mold.tree import Node, block, product, read, term, total, variable, write
from ufosym.search import settings
from ufosym.search.features.bank import Bank
from ufosym.search.proposers.subproblems import Subproblem
from ufosym.search.workspace import MOST_COLUMNS, Workspace

_DEGREES = (2, 4, 9)  # Of whole polynomials with no mixed terms. The last is tried for one or two variables.


class Beam(NamedTuple):
    """`rate` is the log of squared error that one nat of description must buy.

    The best `singles` lone features are all tried: their inner numbers are only rough until they are fitted. Of each
    greater length, `kept` states are. A state is extended by `leads` features of each source.
    """

    width: int
    depth: int
    rate: float
    singles: int = 6
    kept: int = 2
    leads: int = 3


class Source(NamedTuple):
    """Columns on offer: each feature of the bank times `weight`."""

    bank: Bank
    weight: np.ndarray


State = tuple[tuple[int, int], ...]  # Each column taken, as (source, feature).


def _columns(fixed: Sequence[np.ndarray], sources: Sequence[Source], state: State) -> np.ndarray:
    return np.array([*fixed, *(sources[k].bank.values(feature) * sources[k].weight for k, feature in state)])


def _weighted(bank: Bank, feature: int, coefficient: float, free: bool = True) -> Node:
    """A feature as a term."""
    return term(coefficient, free, *read(bank.molds[feature], 1).children)


def _solve(space: Workspace, columns: np.ndarray, target: np.ndarray) -> list[float]:
    solve_columns(columns, target, space.algebra)
    space.spent += 1e4 + 0.05 * columns.size * len(columns)
    return [
        weight if math.isfinite(weight) else 0.0 for weight in space.algebra[VECTORS, STEP, : len(columns)].tolist()
    ]


def _best_pairs(
    space: Workspace, rank: int, source: Source, places: np.ndarray, rate: float
) -> Iterator[tuple[State, float]]:
    """All pairs at once, against space.basis: two right features that nearly cancel each look useless alone."""
    rows = len(source.weight)
    residual, basis = space.basis[0, :rows], space.basis[1 : rank + 1, :rows]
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
    space.spent += 1e5 + len(places) ** 2 * (2.0 + 0.03 * rows)
    for first in np.argsort(left, kind="stable")[:6].tolist():
        if left[first] < math.inf:
            yield ((0, int(places[partners[first]])), (0, int(places[first]))), float(left[first])


def best_states(
    space: Workspace,
    target: np.ndarray,
    fixed: Sequence[np.ndarray],
    sources: Sequence[Source],
    beam: Beam,
    paired: np.ndarray,
    rescore: Callable[[State], float] | None = None,
) -> Iterator[State]:
    """The best states of each length. It ends early on an exact fit."""
    rows = len(target)
    states: list[State] = [()]
    pairs: dict[State, float] = {}
    for depth in range(min(beam.depth, rows // 3, MOST_COLUMNS - len(fixed))):
        offers: dict[State, float] = pairs if depth == 1 else {}
        for state in states:
            space.basis[0, :rows] = target
            columns = _columns(fixed, sources, state).reshape(-1, rows)
            rank = orthogonalise(columns, len(columns), rows, space.basis)
            if space.basis[0, :rows] @ space.basis[0, :rows] < 1e-24 * (target @ target):
                yield state
                return
            if not state and len(paired):
                pairs = dict(
                    _best_pairs(space, rank, sources[0], sources[0].bank.within(paired, settings.PAIRED), beam.rate)
                )
            penalty = math.exp(beam.rate * sum(sources[k].bank.costs[feature] for k, feature in state))
            for k, (bank, weight) in enumerate(sources):
                leads = bank.best(space, rank, weight[None], beam.leads if state else beam.singles, beam.rate)
                for _, feature, score in leads.tolist():
                    offers[tuple(sorted((*state, (k, feature))))] = score * penalty
            space.spent += 4e4 + 2.0 * rows * rank**2
        ranked: list[State] = sorted(offers, key=offers.__getitem__)
        states = (sorted(ranked[: 2 * beam.width], key=rescore) if rescore else ranked)[: beam.width]
        yield from ranked[: beam.singles] if depth == 0 and not rescore else states[: beam.kept]


def products_of_two(space: Workspace, subproblem: Subproblem, bank: Bank, table: Table, rate: float) -> Bank:
    """The products of two of the bank's features that best fill the subproblem alone."""
    rows, fixed = len(subproblem.weight), np.array([*subproblem.slopes, subproblem.weight])
    places = bank.within(subproblem.variables, settings.MULTIPLIED)
    space.basis[0, :rows] = subproblem.target
    rank = orthogonalise(fixed, len(fixed), rows, space.basis)
    leads = bank.best(space, rank, bank.values(places) * subproblem.weight, 96, rate, bank.groups[:64])
    firsts, seconds, scores = leads["site"], leads["feature"], leads["score"]
    best = np.argsort(scores * np.exp(rate * bank.costs[places[firsts]]), kind="stable")[:24]
    space.spent += 8e5
    return Bank.of(bank.multiplied(places[firsts[best]], seconds[best]), space, table)


def polynomials(space: Workspace, subproblem: Subproblem, table: Table) -> Iterator[np.ndarray]:
    """Whole polynomials in the variables, for rounding to prune: greedy choice among powers goes astray."""
    variables, weight = subproblem.variables.tolist(), subproblem.weight
    inputs = {x: table.inputs[x - space.library.first_variable] for x in variables}
    degrees = _DEGREES if len(variables) <= 2 else _DEGREES[:-1]
    term_lists = [[(x,) * power for x in variables for power in range(1, degree + 1)] for degree in degrees]
    term_lists += [
        [factors for k in range(1, degree + 1) for factors in combinations_with_replacement(variables, k)]
        for degree in (2, 3)
    ]
    for terms in ([(), *terms] for terms in term_lists if len(terms) < settings.POLYNOMIAL_TERMS):
        solved = [0.0] * len(terms)
        if subproblem.at:  # Outer weights are solved by the fit.
            columns = np.array([math.prod((inputs[x] for x in factors), start=weight) for factors in terms])
            solved = _solve(space, columns, subproblem.target)
        monomials = ([variable(*power) for power in Counter(factors).items()] for factors in terms)
        yield subproblem.filled([], *(term(c, True, *monomial) for c, monomial in zip(solved, monomials)))


def sums(space: Workspace, subproblem: Subproblem, banks: Sequence[Bank], beam: Beam) -> Iterator[np.ndarray]:
    fixed, sources = [*subproblem.slopes, subproblem.weight], [Source(bank, subproblem.weight) for bank in banks]
    for state in best_states(space, subproblem.target, fixed, sources, beam, subproblem.variables):
        if subproblem.movable or subproblem.at:
            solved = _solve(space, _columns(fixed, sources, state), subproblem.target)
        else:  # Outer weights are solved by the fit.
            solved = [0.0] * (1 + len(state))
        terms = (_weighted(banks[k], feature, c) for (k, feature), c in zip(state, solved[len(fixed) :]))
        yield subproblem.filled(solved, term(solved[len(fixed) - 1], True), *terms)


def ratios(space: Workspace, table: Table, bank: Bank, beam: Beam) -> Iterator[np.ndarray]:
    """Ratios of sums: y = N/(1 + D) is linear as y = N - y*D."""
    y, weight = table.target, table.multiplier
    varying = bank.subset(bank.molds["span"][:, 0] > 2)
    sources = [Source(bank, weight), Source(varying, -y * weight)]
    solutions: dict[State, list[float]] = {}

    def error_on_y(state: State) -> float:
        """The linear error also falls when the denominator merely vanishes."""
        columns = _columns([weight], sources, state)
        solved = solutions[state] = _solve(space, columns, y * weight)
        below = 1 + sum(c * varying.values(feature) for c, (k, feature) in zip(solved[1:], state) if k)
        error = float(np.sum(((y * weight - solved @ columns) / below) ** 2))
        return error if error < math.inf else math.inf

    for state in best_states(space, y * weight, [weight], sources, beam, np.zeros(0, int), error_on_y):
        if any(k for k, _ in state):
            constant, *solved = solutions[state]
            sides = [term(constant, True)], [term(1.0, False)]
            for coefficient, (k, feature) in zip(solved, state):
                sides[k].append(_weighted(sources[k].bank, feature, coefficient))
            yield write(product(total(*sides[0]), block(IDENTITY, -1.0, *sides[1])))


def _power(exponent: float, base: np.ndarray) -> tuple[float, bool, np.ndarray | float]:
    """(exponent, whether it is free, signs of the power). A base that changes sign takes a whole exponent."""
    if base.min() >= 0:
        return exponent, True, 1.0
    return round(exponent), False, np.sign(base) ** (round(exponent) % 2)


def products(
    space: Workspace, subproblem: Subproblem, table: Table, columns: np.ndarray, banks: Sequence[Bank], beam: Beam
) -> Iterator[np.ndarray]:
    """Products of powers of features, and of their exponentials. Any monomial factor is free, being linear in logs."""
    inputs = table.inputs[columns]
    nonzero = inputs != 0
    # A column with many zeros cannot be a factor; a few zeros only lose their rows.
    varied = np.flatnonzero(nonzero.mean(axis=1) > 0.8)
    good = nonzero[varied].all(axis=0) & np.isfinite(subproblem.target)
    weight, target = np.where(good, subproblem.weight, 0.0), np.where(good, subproblem.target, 0.0)
    logarithms = np.log(np.abs(np.where(good, inputs[varied], 1.0))) * weight
    fixed = [*(slope * good for slope in subproblem.slopes), weight, *logarithms]
    sources = [Source(bank.logarithms, weight) for bank in banks]
    if EXP in space.library.proposed:
        sources += [Source(bank.monomials, weight) for bank in banks]
    for state in best_states(space, target, fixed, sources, beam, subproblem.variables) if banks else [()]:
        steps = _solve(space, _columns(fixed, sources, state), target)
        scale, *solved = steps[len(subproblem.slopes) :]
        factors, agreement = [], subproblem.signs * np.ones(len(weight))
        for place, value in zip(varied, solved):
            exponent, free, signs = _power(value, inputs[place])
            factors.append(variable(int(space.library.variables[columns[place]]), exponent, free))
            agreement *= signs
        for value, (k, feature) in zip(solved[len(varied) :], state):
            if k >= len(banks):
                factors.append(block(EXP, 1.0, _weighted(sources[k].bank, feature, value)))
            else:
                values = banks[k].values(feature)
                sign = -1.0 if values.max() < 0 else 1.0
                exponent, free, signs = _power(value, sign * values)
                factors.append(block(IDENTITY, exponent, _weighted(banks[k], feature, sign, False), free=free))
                agreement *= signs
        mold = subproblem.filled(steps, *factors)
        mold["number"][subproblem.at] *= math.copysign(math.exp(min(max(scale, -300.0), 300.0)), agreement.sum())
        mold["free"][subproblem.at] = 1
        yield mold
