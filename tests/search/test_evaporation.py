import numpy as np
import pytest
import sympy as sp

from ufosym import UFORegressor
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES
from ufosym.search.finish.evaporation import without_evaporation

x, z = sp.symbols("x z")
rng = np.random.default_rng(0)
X = np.c_[np.repeat([0.0, 1, 2, 4, 8], 24), rng.uniform(1, 3, 120)]
NOISE = rng.normal(0, 0.05, 120)


def values(expr, X):
    return sp.lambdify([x, z], expr)(*X.T)


def repaired(expr, X=X):
    return without_evaporation(expr, [x, z], X, Dataset(X, values(expr, X) + NOISE, (x, z)), LOSSES["squared"])


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e12])
@pytest.mark.parametrize(
    "shape",
    [
        lambda x: 2.5 * z + 1.5 * sp.exp(-2.7e19 * x),
        lambda x: 1.5 * sp.exp(0.3 * z - 7.1e75 * x) + 0.2 * x,
        lambda x: z * (2.5 + 1.3e-132 / (x + 1.8e-132)),
        lambda x: 2.5 * z + 1.5 * sp.tanh(4.2e8 * x),
    ],
)
def test_constants_come_back_to_the_scale_of_the_rows(shape, unit):
    expr, rows = shape(x / unit), X * [unit, 1]
    moved = repaired(expr, rows)
    assert np.abs(values(moved, rows) - values(expr, rows)).max() < 0.02
    at_zero, beside = values(moved, np.array([[0, 2], [-1e-6 * unit, 2]]))
    assert beside == pytest.approx(at_zero, abs=0.01)


@pytest.mark.parametrize(
    "expr",
    [
        2.5 * z + 1.5 * sp.exp(-0.7 * x),
        6.6e-34 * sp.exp(76.0 + 0.2 * z) + 1e-25 * (x + 1.5) ** 26,
        (2.5 * x + 1.5) / (0.7 * z + 0.3),  # One constant is redundant, but has not run away.
        2.5 * z + 1.5 * sp.tanh(40.0 * x - 120.0),
        x + z,
    ],
)
def test_other_constants_stay(expr):
    assert repaired(expr) is expr


@pytest.mark.parametrize("seed", [1, 2])
def test_a_control_that_differs_gives_no_formula_that_leaps_at_zero(seed):
    rng = np.random.default_rng(seed)
    rows = np.c_[X[:, 0], rng.uniform(1, 3, 120)]
    y = np.exp(0.8 * rows[:, 1] + 0.5 * (rows[:, 0] == 0)) + rng.normal(0, 0.05, 120)
    model = UFORegressor(effort=0.1, n_jobs=1, random_state=0).fit(rows, y)
    assert model.predict([[0, 2], [1e-6, 2], [1, 2]]) == pytest.approx(np.exp([2.1, 2.1, 1.6]), abs=0.1)
