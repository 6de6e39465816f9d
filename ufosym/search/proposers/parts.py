"""Separability. A close fit shows how a law splits into factors, terms and arguments, even where it spells one badly.

The rest of the fit says what such a part should equal on each row, and the part is searched for alone.
"""

import math
from collections.abc import Iterator

import numpy as np

from ufosym.fitting.likelihoods import Working
from ufosym.fitting.likelihoods.base import root_mean_square
from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import BLOCK, VARIABLE
from ufosym.kernels.programs.evaluation import TILE
from ufosym.kernels.vector.lanes import WIDTH
from ufosym.mold.tree import read
from ufosym.search.islands.race import Race
from ufosym.search.proposers.inverses import outer_functions
from ufosym.search.proposers.nested import NestedSearch
from ufosym.search.proposers.subproblems import Subproblem, cut_out

_PATIENCE = 1e8  # Work without gain, for each digit of the fit. The closer it is, the surer its parts are.
_UNDONE = 0.3  # The odds of looking first for an outermost function to undo.
_CLEAR = 0.1  # Of what a part adds to the fit. With a larger error, the rest is too far wrong to show the part.
_TRUSTED = 30.0  # Times the error of the whole: a row that the part moves by less says little of it.
_NEGLIGIBLE = 0.02  # A variable with a smaller exponent only patches the fit.


def _variables(mold: np.ndarray, at: int) -> frozenset[int]:
    nodes = mold[at : at + mold["span"][at]]
    return frozenset(nodes["index"][(nodes["kind"] == VARIABLE) & (np.abs(nodes["number"]) > _NEGLIGIBLE)].tolist())


def _parts(mold: np.ndarray) -> Iterator[tuple[int, tuple[int, ...], frozenset[int]]]:
    """(a node, some of its children, their variables). No other child with fitted numbers holds only those."""
    for at in np.flatnonzero(mold["span"] > 2).tolist():
        held = {child: _variables(mold, child) for child in np.flatnonzero(mold["parent"] == at).tolist()}
        fitted = [k for k in held if mold["free"][k + (mold["kind"][at] == BLOCK) : k + mold["span"][k]].any()]
        alone = {held[child] for child in fitted}
        for variables in filter(None, {frozenset[int]().union(*alone), *alone}):
            within = [child for child in held if held[child] <= variables]
            yield at, tuple(within), variables
            yield at, tuple(child for child in within if child in fitted or not held[child]), variables


def _odds(mold: np.ndarray, at: int, children: tuple[int, ...], variables: frozenset[int]) -> float:
    """A part is promising if it holds most of the fitted numbers, in few of the variables, and leaves much behind."""
    inside = np.concatenate([np.arange(child, child + mold["span"][child]) for child in children])
    left_behind = (mold["kind"] == BLOCK).sum() - (mold["kind"][inside] == BLOCK).sum() - 1
    spared = len(_variables(mold, 0)) - len(variables)
    return (mold["free"][inside].sum() / mold["free"].sum()) ** 3 * min(left_behind + spared, 3)


def _part_of(race: Race, mold: np.ndarray, table: Table) -> tuple[Subproblem | None, np.ndarray]:
    """With the columns that it may hold."""
    parts = sorted(set(_parts(mold)), key=lambda part: part[:2])
    odds = np.array([_odds(mold, *part) for part in parts])
    if not odds.any():
        return None, race.data.columns
    at, children, variables = parts[race.data.rng.choice(len(parts), p=odds / odds.sum())]
    columns = np.array(sorted(variables)) - race.library.first_variable
    return cut_out(race.space, mold, table, at, list(children), exponent=1.0), columns


def _inside_of(race: Race, mold: np.ndarray, table: Table) -> Subproblem | None:
    """If the fit is one function of all the rest, that function is undone exactly, and not to first order."""
    largest = max(read(mold).children, key=lambda outer_term: len(list(outer_term.walk())))
    blocks = {(race.library.functions[part.symbol].name, part.number) for part in largest.children if part.children}
    outers = outer_functions(race.library, table, race.data.columns)
    outers = [outer for outer in outers if (outer.function, outer.exponent) in blocks]
    return outers[race.data.rng.integers(len(outers))].subproblem(race.library, table) if outers else None


def _table_for(part: Subproblem, inputs: np.ndarray, doubt: float) -> Table | None:
    """Rows count by their relative error, as far as they show the part above the `doubt` in the whole.

    Under the whole's own weights, a part inside a function that saturates would be fitted to a handful of rows.
    """
    weight, values = np.abs(part.weight), np.where(part.weight, part.target / part.weight, 0.0)
    if not (np.isfinite([values, weight]).all() and weight.any()):
        return None
    if doubt > _CLEAR * root_mean_square(weight * (values - np.average(values, weights=(weight / weight.max()) ** 2))):
        return None
    size = np.abs(values) + np.median(np.abs(values[weight >= np.median(weight[weight > 0])]))
    table = Table.of(inputs, Working(values, weight / (weight * size + _TRUSTED * doubt)))
    return table if np.isfinite(table.array).all() else None


def _started(race: Race) -> NestedSearch | None:
    data, table = race.data, race.data.table.take(slice(min(TILE, race.data.table.rows // WIDTH * WIDTH)))
    race.space.spent += 1e6
    fit = race.archive.close_fit(data.rng.random() ** 3)
    part, columns = _inside_of(race, fit.nodes, table) if data.rng.random() < _UNDONE else None, data.columns
    error = table.exact if part and not data.style.noisy else fit.error
    if part is None:
        part, columns = _part_of(race, fit.nodes, table)
    inner = part and _table_for(part, table.inputs, math.sqrt(error))
    patience = _PATIENCE * max(-math.log10(fit.error) / 2, 1.0)
    return NestedSearch(race, inner, columns, part.base, part.at, patience) if part and inner else None


def search_part(race: Race) -> None:
    """One turn of the search for a part, which is started if there is none."""
    search = race.notes.pop("part", None) or _started(race)
    if search and search.advance(race):
        race.notes["part"] = search
