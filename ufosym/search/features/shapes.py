"""Sigmoids, peaks, saturations and decays of one variable, with centres and widths drawn from the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import EXP
from ufosym.mold.library import Library
from ufosym.mold.shapes import FALL, GAUSSIAN, LORENTZIAN, RISE, SATURATION, SIGMOID
from ufosym.mold.tree import Node, block, product, term, variable

_NARROWEST, _WIDEST = 0.01, 0.6  # Widths, as shares of a variable's range.
_STEEPEST = 4.0  # The largest starting exponent of a dose in a saturation.


def shapes(
    library: Library,
    table: Table,
    variables: np.ndarray,
    count: int,
    rng: np.random.Generator,
    odds: np.ndarray | None = None,
    powers: Sequence[float] = (),
) -> Iterator[Node]:
    """A family of `count` for each shape. Each member is centred on a row, which is drawn with the given `odds`.

    A dose in a saturation has the exponent 1, a free one, or one of the exact `powers`.
    """
    x = rng.choice(variables, count)
    values = table.inputs[x - library.first_variable]
    centre = values[np.arange(count), rng.choice(table.rows, count, p=odds)]
    narrowest = max(_NARROWEST, 1 / table.rows)
    rate = np.exp(-rng.uniform(np.log(min(narrowest, _WIDEST)), np.log(_WIDEST), count)) / np.ptp(values, axis=1)
    sign, index = rng.choice([-1, 1], count), library.shapes
    for name in (SIGMOID, GAUSSIAN, LORENTZIAN):
        if name in index:
            yield product(block(index[name], 1, term(-sign * rate * centre, 1), term(sign * rate, 1, variable(x))))
    halfway = np.where(centre == 0, 1 / rate, centre)
    if RISE in index:
        yield product(block(index[RISE], 1, term(1 / halfway, 1, variable(x))))
        yield product(block(EXP, 1, term(sign * np.minimum(rate, 20 / np.abs(values).max(axis=1)), 1, variable(x))))
    takes_power = library.symbols["never_negative"][x] > 0
    steep = np.where(takes_power, rng.uniform(1, _STEEPEST, count), 1.0)
    for exponent in [np.ones(count), steep, *(np.full(count, power) for power in powers)]:
        dose = variable(x, exponent, exponent % 1 != 0)
        for name in (SATURATION, FALL):
            yield product(block(index[name], 1, term(halfway**-exponent, 1, dose)))
