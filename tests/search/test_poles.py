from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

from ufosym.fitting.dataset import Dataset
from ufosym.mold.conversion import from_sympy
from ufosym.mold.tree import write
from ufosym.search import settings
from ufosym.search.problem import Problem
from ufosym.search.rounds import Search

a, b, c = sp.symbols("a b c")
THIRD_SIDE = a**2 - 2 * a * b * sp.cos(c) + b**2


@pytest.mark.parametrize(
    ("expr", "has_pole"),
    [
        (a / (b + c), False),
        (a / (b - c), True),
        (sp.sqrt(a + b - c), True),
        (sp.sqrt(THIRD_SIDE), False),  # Intervals alone cannot show this.
        (sp.sqrt(THIRD_SIDE - 2), True),
        (1 / (a**2 - 3 * a), True),
        (sp.tan(a), True),
    ],
)
def test_poles_and_gaps_in_the_box_are_seen(expr, has_pole):
    X = np.random.default_rng(0).uniform(1, 5, (50, 3))
    search = Search(Problem(Dataset(X, X[:, 0], (a, b, c))), seed=0)
    objective, space = search.objective, search.space
    assert space.load([write(from_sympy(expr, (a, b, c), objective.library))])
    assert objective.has_pole(space, space.candidate(0, objective.table)) == has_pole


def test_a_close_fit_vouches_for_a_pole_only_where_a_law_is_expected():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(1, 6, 400), rng.uniform(1, 5, (400, 2))]
    expr = b + 0.05 / (a - 2.5)
    y = X[:, 1] + 0.05 / (X[:, 0] - 2.5) + rng.normal(0, 0.05, 400)
    search = Search(Problem(Dataset(X, y, (a, b, c))), seed=0)

    def risk(prices):
        objective = replace(search.objective, library=search.objective.library.priced(prices), noise=0.002)
        mold = write(from_sympy(expr, (a, b, c), objective.library))
        (judged,) = objective.judge(search.space, [search.space.refit(mold, objective.table)])
        return judged.score.risks["pole"]

    doubled_error = 400 / 2 * np.log(2)
    assert 0 < risk(settings.WELL_MEASURED_PRICES) < doubled_error / 10
    assert risk(settings.TREND_PRICES) > doubled_error
