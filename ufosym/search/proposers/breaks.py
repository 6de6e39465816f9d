"""Adds a jump or a bend at the best place along a variable. Running sums try every gap between the rows at once."""

import math
from collections.abc import Iterator

import numpy as np

from ufosym.mold.shapes import JUMP
from ufosym.mold.tree import attach, block, term, variable
from ufosym.search.islands.race import Race

_COLUMNS_A_TURN = 3
_FEWEST_ON_A_SIDE, _END_SHARE = 3, 0.03  # Rows beyond a break: this many, and this share of them all.


def _roundest_between(low: float, high: float) -> float:
    places = -math.ceil(math.log10(high - low))
    options = (round((low + high) / 2, digits) for digits in range(places, places + 3))
    return next((option for option in options if low < option < high), (low + high) / 2)


def _best_gaps(x: np.ndarray, weight: np.ndarray, basis: np.ndarray, residual: np.ndarray) -> list[float]:
    """The places at which a bend, a jump, and both together gain most. `basis` is orthonormal, shape (rows, rank)."""
    order, rows = np.argsort(-x, kind="stable"), len(x)
    x, weight = x[order], weight[order]
    margin = max(_FEWEST_ON_A_SIDE, int(_END_SHARE * rows))
    gaps = margin - 1 + np.flatnonzero(np.diff(x[margin - 1 : rows - margin + 1]))
    if not len(gaps):
        return []
    u = (x - x.mean()) / np.ptp(x)
    knots = (u[gaps] + u[gaps + 1]) / 2
    # Products of the step and of the hinge with the residual and the basis, and then with each other.
    others = np.column_stack([residual[order], basis[order]]) * weight[:, None]
    step = np.cumsum(others, axis=0)[gaps]
    hinge = np.cumsum(others * u[:, None], axis=0)[gaps] - knots[:, None] * step
    m0, m1, m2 = (np.cumsum(weight**2 * u**power)[gaps] for power in range(3))
    ss = m0 * (1 + 1e-9) - np.square(step[:, 1:]).sum(axis=1)
    hh = m2 - 2 * knots * m1 + knots**2 * m0 + 1e-9 * m0 - np.square(hinge[:, 1:]).sum(axis=1)
    sh = m1 - knots * m0 - (step[:, 1:] * hinge[:, 1:]).sum(axis=1)
    jump = step[:, 0] ** 2 / ss
    both = jump + (hinge[:, 0] - sh / ss * step[:, 0]) ** 2 / (hh - sh**2 / ss)
    best = (gaps[np.argmax(np.nan_to_num(gain, posinf=0.0))] for gain in (hinge[:, 0] ** 2 / hh, jump, both))
    return [_roundest_between(float(x[gap + 1]), float(x[gap])) for gap in best]


def _with_breaks(race: Race, parent: np.ndarray) -> Iterator[np.ndarray]:
    library, table, space = race.library, race.objective.table, race.space
    values, slopes = space.linearised(parent, table.array)
    slopes = np.column_stack([np.nan_to_num(slopes, posinf=0.0, neginf=0.0), np.ones(table.rows)])
    basis, _ = np.linalg.qr(slopes * table.multiplier[:, None])
    residual = (table.target - values) * table.multiplier
    residual -= basis @ (residual @ basis)
    for column in race.data.rng.permutation(race.data.columns)[:_COLUMNS_A_TURN]:
        space.spent += 3e5 + 30.0 * basis.size
        if gaps := _best_gaps(table.inputs[column], table.multiplier, basis, residual):
            x, one = variable(int(library.variables[column])), term(0.0, True)
            for side in (1.0, -1.0):
                bend = block(library.index["hinge"], 1.0, term(-side * gaps[0], True), term(side, False, x))
                yield attach(parent, 0, one, term(0.0, True, bend))
            jump, kink = (block(library.shapes[JUMP], 1.0, term(-at, False), term(1.0, False, x)) for at in gaps[1:])
            yield attach(parent, 0, one, term(0.0, True, jump))
            yield attach(parent, 0, one, term(0.0, True, kink), term(0.0, True, kink, x))


def add_break(race: Race) -> None:
    """The place is found on the whole sample, since an island's own rows would leave it in too wide a gap."""
    if JUMP in race.library.shapes:
        race.run(_with_breaks(race, race.archive.close_fit(race.data.rng.random()).nodes))
