"""A function of a function of one argument, at scales drawn at random and then fitted.

Screening judges a feature at its first numbers, and edits start a function where it changes nothing. Both miss a short
law whose two inner scales must be right at once, among the many approximations that fit it closely.
"""

import numpy as np

from ufosym.kernels.molds.nodes import IDENTITY
from ufosym.mold.tree import Node, block, put, term, total, variable, write_families
from ufosym.search.features.arguments import arguments_in
from ufosym.search.features.bank import values_of
from ufosym.search.islands.race import Race
from ufosym.search.proposers.inverses import whole_powers

_COUNT = 700
_SCALES = (-0.7, 2.7)  # The range of the logarithm of an argument's largest size.
_SIMPLE_COST = 45  # The arguments of a dearer model are mostly accidents.


def compose(race: Race) -> None:
    """c * m * f(a0 + a * g(b0 + b * u)**e)**e', and maybe a power of u. m are the target's plain factors."""
    space, data, library, rng = race.space, race.data, race.library, race.data.rng
    factors = dict(whole_powers(data.table, data.columns))
    arguments = arguments_in(race.archive.close_fit(rng.random() ** 2, _SIMPLE_COST).nodes)
    arguments += [variable(int(library.variables[column])) for column in data.columns]
    u = arguments[rng.integers(len(arguments))]
    values = np.abs(values_of(space, [u], data.racing))
    held = {part.symbol for part in u.walk()}
    amplitude = [
        variable(x, power) for column, power in factors.items() if (x := library.variables[column]) not in held
    ]

    def pick(*options: float) -> np.ndarray:
        return rng.choice(options, _COUNT)

    def power(exponents: np.ndarray) -> Node:
        return u._replace(number=u.number * exponents)

    inner_power, f, g = pick(1, 1, 1, -1), pick(*library.proposed), pick(*library.proposed)
    size = np.where(inner_power > 0, values.max(), 1 / np.median(values))
    b = np.exp(rng.uniform(*_SCALES, _COUNT)) * pick(1, 1, -1) / size
    b0 = (rng.normal(0, 1, _COUNT) - b * rng.choice(values, _COUNT) ** inner_power) * pick(0, 0, 1)  # Near some row.
    inner = block(g, pick(1, 1, 1, -1, 2), term(b0, b0 != 0), term(b, True, power(inner_power)))
    a0, a = pick(0, 0, 1), rng.uniform(0.5, 3, _COUNT) * pick(1, -1)
    outer = block(np.where(pick(0, 0, 0, 1), IDENTITY, f), pick(1, 1, 1, -1, 2), term(a0, False), term(a, True, inner))
    beside = pick(0, 1)
    family = total(term(1.0, True, *amplitude, outer), term(beside, beside, *amplitude, power(pick(0, 1, -1))))
    put(space.molds[:_COUNT], write_families([family]))
    space.spent += 1e6
    race.run_heats(_COUNT)
