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
