from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

from ufosym.fitting.dataset import Dataset
from ufosym.mold.conversion import from_sympy
from ufosym.mold.tree import write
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


@pytest.mark.parametrize(
    ("expr", "is_among_rows"),
    [
        (c + 0.5 / (a - 2.5), True),
        (c + 0.5 / (a - 2.5) ** 2, True),
        (c + 0.5 / sp.cos(a), True),
        (c + sp.tan(a), True),
        (c + 1 / (0.1 + (a - 2.3) * (a - 2.7) * (a + 1)), True),  # Negative only between two levels.
        (c / (b - a), False),  # b is above a on every row, as a hot side is above a cold one.
        (c + sp.log(b - a), False),
    ],
)
def test_in_a_survey_a_close_fit_vouches_only_for_a_pole_that_the_rows_keep_clear_of(expr, is_among_rows):
    rng = np.random.default_rng(0)
    levels = rng.integers(1, 6, 400)
    X = np.c_[levels, levels + rng.uniform(1, 2, 400), rng.uniform(1, 5, (400, 2))]
    y = sp.lambdify([a, b, c], expr)(*X.T[:3]) + rng.normal(0, 0.02, 400)
    search = Search(Problem(Dataset(X, y, (a, b, c, sp.Symbol("d")))), seed=0)
    objective, space = replace(search.objective, noise=0.001), search.space
    (judged,) = objective.judge(
        space, [space.refit(write(from_sympy(expr, (a, b, c), objective.library)), objective.table)]
    )
    risk, doubled_error = judged.score.risks["pole"], 400 / 2 * np.log(2)
    assert risk > doubled_error if is_among_rows else 0 < risk < doubled_error / 10
