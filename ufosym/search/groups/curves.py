"""The mold's shapes as whole curves, so that each gets a hearing with constants for each group.

An ordinary search reports a shape only if it is the best of its size for one curve. It may still be the best for many,
because its constants (a level, a height, a place and a width) are those by which groups tend to differ.
"""

from collections.abc import Iterator

import numpy as np
import sympy as sp

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.groups import GroupModel, GroupValues
from ufosym.fitting.likelihoods import Likelihood
from ufosym.fitting.local import Fitting
from ufosym.fitting.multistart import find_constants
from ufosym.mold.pool import Pool
from ufosym.mold.shapes import FALL, GAUSSIAN, LORENTZIAN, RISE, SATURATION, SIGMOID, shapes_of
from ufosym.search.groups.forms import Proposal

_STARTS = 24
_LEVEL, _HEIGHT, _RATE, _PLACE, _POWER = _CONSTANTS = sp.symbols("constant\\ :5")


def _shapes(x: sp.Symbol, pool: Pool, takes_power: bool) -> Iterator[sp.Expr]:
    """Written by their centres and halfway points, which scatter more independently than other constants do."""
    bump, doses = _RATE * (x - _PLACE) ** 2, [(x / _PLACE) ** _POWER] * takes_power
    forms = {
        SIGMOID: [1 / (1 + sp.exp(_RATE * (x - _PLACE)))],
        RISE: [sp.exp(_RATE * x), 1 - sp.exp(_RATE * x)],
        GAUSSIAN: [sp.exp(bump)],
        LORENTZIAN: [1 / (1 + bump)],
        SATURATION: [x / (_PLACE + x)],
        FALL: [1 / (1 + dose) for dose in doses],
    }
    yield from [x**_POWER] * takes_power
    for shape in shapes_of(pool):
        yield from forms.get(shape.name, ())


def fitted_shapes(data: Dataset, likelihood: Likelihood, pool: Pool, x: sp.Symbol) -> list[Proposal]:
    """Each shape of the column x, with a height and a level, fitted to the rows. The closest come first."""
    found = []
    for shape in _shapes(x, pool, bool(data.X[:, data.symbols.index(x)].min() >= 0)):
        form = _LEVEL + _HEIGHT * shape
        fitting = Fitting(form, list(filter(form.has, _CONSTANTS)), data, likelihood)
        if (values := find_constants(fitting, {}, starts=_STARTS)) is not None:
            model = GroupModel(form, tuple(fitting.parameters), {})
            proposal = Proposal(model, GroupValues(dict(zip(fitting.parameters, values.tolist()))))
            found.append((len(data) * np.log(fitting.error(values)) + len(values), proposal))
    return [proposal for _, proposal in sorted(found, key=lambda pair: pair[0])]
