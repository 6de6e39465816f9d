"""A wave whose phase is no single feature, by continuation.

On a small patch of the rows, any phase is close to a polynomial that a few random starts can reach. The patch then
grows, and the best fits follow it. Rounding prunes the polynomial, and other proposers replace it by the true phase.
"""

from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

from ufosym.kernels.molds.nodes import VARIABLE
from ufosym.mold.tree import Node, block, term, total, trimmed, variable, write_families
from ufosym.search.islands.race import Race
from ufosym.search.proposers.inverses import whole_powers
from ufosym.search.proposers.waves import FEWEST_ROWS, unshifted, waves_of

_DEGREES = {1: (2, 3, 5, 7), 2: (2, 2, 3, 4), 3: (2, 2, 3), 4: (2,)}  # Of the phase, by the number of variables.
_STARTS, _SURVIVORS, _STEPS = 32, 2, 14
_ROWS_A_NUMBER, _GROWTH, _MOST_ROWS = 2.6, 1.45, 640  # Of the patch.
_RADIANS = (0.4, 2.5)  # The range of a start's standard deviation over the first patch.


def monomials(variables: list[int], degree: int, least: int = 0) -> list[list[Node]]:
    picks = (pick for k in range(least, degree + 1) for pick in combinations_with_replacement(variables, k))
    return [[variable(*power) for power in Counter(pick).items()] for pick in picks]


def _starts(race: Race, variables: list[int], inputs: np.ndarray, distances: np.ndarray) -> tuple[Node, int]:
    """A family of plane waves with room to bend, on a trend and under an amplitude; and the rows of the first patch."""
    data, library, rng = race.data, race.library, race.data.rng
    factors = whole_powers(data.table, data.columns) if rng.random() < 0.4 else ()
    amplitude = [variable(int(library.variables[column]), power) for column, power in factors]
    bends = monomials(variables, rng.choice(_DEGREES[len(variables)]), least=2)
    trend = monomials(variables, 0 if amplitude or len(variables) > 2 and rng.random() < 0.6 else rng.choice([0, 2, 2]))
    rows = int(_ROWS_A_NUMBER * (len(bends) + len(trend) + len(variables) + 2))
    patch = inputs[:, np.argsort(distances)[:rows]]
    slopes = rng.normal(size=(_STARTS, len(variables))) / np.ptp(inputs, axis=1)
    slopes *= (rng.uniform(*_RADIANS, _STARTS) / (slopes @ patch).std(axis=1))[:, None]
    shift = term(rng.uniform(0, np.pi, _STARTS) - slopes @ patch.mean(axis=1), True)
    plane = (term(slope, True, variable(x)) for slope, x in zip(slopes.T, variables))
    wave = block(min(waves_of(library)), 1.0, shift, *plane, *(term(0.0, True, *bend) for bend in bends))
    return total(term(1.0, True, *amplitude, wave), *(term(0.0, True, *amplitude, *part) for part in trend)), rows


def follow_phase(race: Race) -> None:
    space, data, library, table = race.space, race.data, race.library, race.objective.table
    variables = library.variables[data.columns]
    if len(variables) > max(_DEGREES) or (len(variables) > 1 and data.rng.random() < 0.2):
        parent = race.archive.close_fit(data.rng.random()).nodes
        variables = data.rng.permutation(np.unique(parent["index"][parent["kind"] == VARIABLE]))[: max(_DEGREES)]
    if not (len(variables) and table.rows >= FEWEST_ROWS and waves_of(library)):
        return
    inputs = table.inputs[variables - library.first_variable]
    scaled = inputs / np.ptp(inputs, axis=1, keepdims=True)
    distances = np.linalg.norm(scaled - scaled[:, [data.rng.integers(table.rows)]], axis=0)
    family, rows = _starts(race, variables.tolist(), inputs, distances)
    order, picks = np.argsort(distances)[:_MOST_ROWS], np.arange(space.load(list(write_families([family]))))
    space.spent += 8e5
    while len(picks) and rows < len(order):
        space.fit(picks, table.take(order[:rows]), _STEPS, 1e-2)
        picks = picks[np.argsort(space.errors[picks], kind="stable")[: max(len(picks) // 3, _SURVIVORS)]]
        rows = int(_GROWTH * rows)
    found = [trimmed(space.molds[k]) for k in picks if space.errors[k] < np.inf]
    race.run(unshifted(library, mold) for mold in found)
