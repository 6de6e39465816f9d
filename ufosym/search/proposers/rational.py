"""Ratios of long sums. If y = P/Q then P - y*Q vanishes, so all their coefficients are one null vector.

The polynomials are dense and of rising degree, in one function of each variable. Choosing terms greedily fails here,
as no few of them fit well.
"""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import qr, solve_triangular

from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import BLOCK, IDENTITY, VARIABLE
from ufosym.mold.tree import Node, block, read, term, total, variable
from ufosym.search.features.bank import values_of
from ufosym.search.islands.race import Race
from ufosym.search.proposers.inverses import Outer, outer_functions
from ufosym.search.proposers.subproblems import Subproblem
from ufosym.search.proposers.waves import waves_of

_ROWS, _ROWS_A_TERM, _HIGHEST_DEGREE = 320, 2.3, 7
_TERMS, _SOME_TERMS, _FEW_TERMS = 130, 60, 30  # Of a polynomial: fewer where more kinds of atom are tried at once.
_FEW_VARIABLES, _MOST_VARIABLES, _FEWER = 4, 7, 0.3  # Between the first two, the odds of taking a close fit's.
_CLIFF = 1000.0  # One more degree must cut the error by this much. An approximation gains less.
_PLAIN_TARGET, _SQUARED_TARGET = 0.45, 0.25  # Odds. Otherwise each outermost function is undone.
_PLAIN_ATOMS, _FROM_A_FIT, _JOINED = 0.3, 0.6, 0.25  # Odds, for the atoms that the polynomials are in.
_LONGEST_ATOM = 8
_OPENINGS = ("alike", "angled")  # One function of all the variables, and a wave of each variable in turn.


def _of(function: int, x: int) -> Node:
    """The identity stands for the square here, as the variable itself is tried anyway."""
    return variable(x, 2.0) if function == IDENTITY else block(function, 1.0, term(1.0, False, variable(x)))


def _variables(race: Race) -> list[int]:
    """The island's, or those of a close fit where fewer allow a higher degree."""
    rng, variables = race.data.rng, race.library.variables[race.data.columns].tolist()
    if len(variables) > _MOST_VARIABLES or (len(variables) > _FEW_VARIABLES and rng.random() < _FEWER):
        parent = race.archive.close_fit(rng.random()).nodes
        return np.unique(parent["index"][parent["kind"] == VARIABLE]).tolist()[:_MOST_VARIABLES]
    return variables


def _varied(race: Race, variables: list[int]) -> list[Node]:
    """One or two variables give way to a function of themselves or to a close fit's short block, or are joined."""
    rng, atoms = race.data.rng, {x: variable(x) for x in variables}
    curved = [
        read(mold, int(at))._replace(number=1.0, free=0)
        for mold in (race.archive.close_fit(rank).nodes for rank in rng.random(4))
        for at in np.flatnonzero((mold["kind"] == BLOCK) & (mold["index"] != IDENTITY) & (mold["span"] < _LONGEST_ATOM))
    ]
    for k in range(rng.integers(1, 3)):
        atom = _of(int(rng.choice(race.library.function_draws)), int(rng.choice(variables)))
        atom = curved[rng.integers(len(curved))] if curved and rng.random() < _FROM_A_FIT else atom
        held = [part.symbol for part in atom.walk() if part.kind == VARIABLE]
        atoms[-1 - k if rng.random() < _JOINED else int(rng.choice(held))] = atom
    return list(dict.fromkeys(atoms.values()))


def _null_vector(monomials: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """(relative error, the coefficients of P and of Q, what each adds to its side). `monomials` is (rows, terms)."""
    scaled = monomials / np.abs(monomials).max(axis=0)
    weight = 1 / (np.linalg.norm(scaled, axis=1) * (np.abs(y) + np.median(np.abs(y))))
    sides = monomials * weight[:, None], monomials * (weight * y)[:, None]
    lengths = np.linalg.norm(sides, axis=1)
    (above, to_above), (below, to_below) = (
        qr(side / length, mode="economic", check_finite=False) for side, length in zip(sides, lengths)
    )
    along = above.T @ below
    _, errors, vectors = np.linalg.svd(qr(below - above @ along, mode="r", check_finite=False)[0][: len(along)])
    parts = np.array([solve_triangular(to_above, along @ vectors[-1]), solve_triangular(to_below, vectors[-1])])
    return float(errors[-1]), parts / lengths, np.abs(parts)


def _spellings(factors: list[list[Node]], above: np.ndarray, below: np.ndarray) -> Iterator[list[Node]]:
    """The terms of P/Q, and of c + (P - c*Q)/Q for the c that cancels most of P."""
    sign = math.copysign(1.0, np.sign(below).sum())

    def terms(coefficients: np.ndarray) -> list[Node]:
        return [term(sign * coefficients[k], True, *factors[k]) for k in np.flatnonzero(coefficients)]

    yield [term(1.0, True, total(*terms(above)), block(IDENTITY, -1.0, *terms(below)))]
    options = (above[below != 0] / below[below != 0]).tolist()
    rests = {c: np.where(np.isclose(above, c * below, rtol=1e-6, atol=0), 0.0, above - c * below) for c in options}
    if c := min(rests, key=lambda c: np.count_nonzero(rests[c])):
        yield [term(c, True), term(1.0, True, total(*terms(rests[c])), block(IDENTITY, -1.0, *terms(below)))]


def _ratios(race: Race, table: Table, whole: Subproblem, atoms: list[Node], most: int) -> Iterator[np.ndarray]:
    """With up to `most` terms above and below."""
    values = np.array([values_of(race.space, [atom], table) for atom in atoms])
    counts = whole.weight > 0
    values, y, last = values[:, counts], whole.target[counts] / whole.weight[counts], 1.0
    for degree in range(1, _HIGHEST_DEGREE + 1) if np.isfinite(values).all() else ():
        terms = [picks for k in range(degree + 1) for picks in combinations_with_replacement(range(len(atoms)), k)]
        if len(terms) > min(most, len(y) / _ROWS_A_TERM):
            return
        race.space.spent += 4e5 + 1.5 * len(y) * len(terms) ** 2
        monomials = np.array([math.prod((values[k] for k in picks), start=np.ones(len(y))) for picks in terms]).T
        try:
            error, coefficients, sizes = _null_vector(monomials, y)
        except (np.linalg.LinAlgError, ValueError):  # The atoms overflow, or are not independent.
            return
        if error * _CLIFF < last and np.isfinite(coefficients).all():
            factors = [[atoms[k]._replace(number=atoms[k].number * n) for k, n in Counter(p).items()] for p in terms]
            coefficients *= sizes >= math.sqrt(error * last) * sizes.max(axis=1, keepdims=True)
            yield from (whole.filled([], *parts) for parts in _spellings(factors, *coefficients))
            return
        last = error


def _trials(race: Race, table: Table, variables: list[int]) -> list[tuple[Outer, list[Node], int]]:
    """(what is undone, the atoms, the most terms). Where many are tried at once, each gets few terms."""
    rng, plain, itself = race.data.rng, [*map(variable, variables)], Outer("identity", 1.0, 1.0)
    draw, outers = rng.random(), outer_functions(race.library, table, race.data.columns)
    # An island has time for few turns, so they do not all open in the same order.
    openings = race.notes.setdefault("ratio", rng.permutation(_OPENINGS).tolist())
    opening = openings.pop() if openings else None
    if opening == "alike":
        alike = ([_of(function, x) for x in variables] for function in race.library.proposed)
        return [(itself, plain, _TERMS), *((itself, atoms, _FEW_TERMS) for atoms in alike)]
    if opening == "angled":
        waves = waves_of(race.library)
        angled = [[_of(f, x) if x == angle else variable(x) for x in variables] for f in waves for angle in variables]
        of_angles = [outer for outer in outers if outer.function in ("asin", "acos", "atan")]
        return [(outer, atoms, _SOME_TERMS) for outer in (itself, *of_angles) for atoms in angled]
    if draw < _PLAIN_TARGET:
        return [(itself, _varied(race, variables), _TERMS)]
    atoms = plain if rng.random() < _PLAIN_ATOMS else _varied(race, variables)
    if draw < _PLAIN_TARGET + _SQUARED_TARGET:
        return [(Outer("identity", 0.5, float(np.sign(table.target[0]))), atoms, _TERMS)]
    return [(outer, atoms, _FEW_TERMS) for outer in outers if outer.function != "identity" or outer.factor]


def fit_ratio(race: Race) -> None:
    """The first turns try fixed sets of atoms, and later ones draw them."""
    table, variables = race.objective.table, _variables(race)
    table = table.take(race.data.rng.permutation(table.rows)[:_ROWS])
    for outer, atoms, most in _trials(race, table, variables) if variables else ():
        whole = outer.subproblem(race.library, table)
        if whole and (molds := list(_ratios(race, table, whole, atoms, most))):
            race.run(molds)
            return
