"""Each proposer for hard laws finds a law of its kind alone, and none fails on awkward tables."""

import math

import numpy as np
import pytest
import sympy as sp

from ufosym import Pool
from ufosym.fitting.dataset import Dataset
from ufosym.search import settings
from ufosym.search.islands.island import Orders
from ufosym.search.islands.scheduler import ROLES
from ufosym.search.problem import Problem
from ufosym.search.proposers import PROPOSERS
from ufosym.search.rounds import Search


def after_turns(name, X, y, turns, pool=None, start=None):
    """The closest fit that an island finds by its first stage, any formula to `start` from, and this proposer."""
    search = Search(Problem(Dataset(X, y, sp.symbols(f"x:{X.shape[1]}")), pool=pool or Pool()), 0)
    island, style = search._scheduler.staffed(search.objective, False, ROLES, [], search._columns)[-1]
    island.advance(Orders(search.objective, math.inf, style, (), 1.0, True, True), bool)
    island.race.proposer = name
    with np.errstate(all="ignore"):
        island.race.run(search._as_molds([start] if start else []))
        for _ in range(turns):
            if not island.race.is_exact:
                PROPOSERS[name](island.race)
    return search.objective.formula(island.race.archive.close_fit(0))


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("waves", "x0**2*cos(13*x1*x2)*sin(29*x3)"),
        ("waves", "x0*cos(17*x0*x1) - 0.4*x0*sin(31*x1)"),
        ("phase", "2*sin(2.1*(x0 - 1.3)*(x1 + 0.6)) + x0**2"),
        ("ratio", "(x0**2 + 2*x0*x1 - x2)/(1 + x0*x2 + x1**2*x2 + x2**3/2)"),
        ("ratio", "sqrt((1 + x0*x1**2)/(x0**2 + 2*x1 + x0*x1 + 3))"),
        ("ratio", "acos((cos(x2) - x1/(4*x0))/(1 - x1*cos(x2)/(4*x0)))"),
        ("peaks", "exp(-2000*(x0 - 1.5)**2) + 0.6*exp(-900*(x0 - 2.4)**2) + 0.1"),
        ("peaks", "x0*exp(-30*(x2 - x0*x1)**2)"),
        ("compose", "1.1*x0*sin(1.9*atan(0.8*x1))"),
        ("symmetry", "x0*x1/x2*log(1 + x3*x4/(x5*x6))"),
    ],
)
def test_a_law_of_its_kind_is_found(name, law):
    law = sp.sympify(law)
    symbols = sp.symbols(f"x:{len(law.free_symbols)}")
    X, fresh = np.random.default_rng(0).uniform(1, 3, (2, 400, len(symbols)))
    truth = sp.lambdify(symbols, law)
    found = sp.lambdify(symbols, after_turns(name, X, truth(*X.T), 40))
    np.testing.assert_allclose(found(*fresh.T), truth(*fresh.T), rtol=1e-7, atol=1e-9)


def test_a_factor_that_a_close_fit_spells_badly_is_found_alone():
    x = sp.symbols("x:3")
    X, fresh = np.random.default_rng(0).uniform(1, 3, (2, 400, 3))
    plain = sp.sin(x[0] * x[1]) * sp.log(x[0] + x[1])
    start = plain * sp.exp(-0.9 + 0.5 * x[2] - 0.08 * x[2] ** 2 + 0.005 * x[2] ** 3)
    truth = sp.lambdify(x, plain * (x[2] + 1) / (x[2] + 3))
    found = sp.lambdify(x, after_turns("part", X, truth(*X.T), 20, start=start))
    np.testing.assert_allclose(found(*fresh.T), truth(*fresh.T), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("name", settings.CLEAN.later_strategy)
@pytest.mark.parametrize("kind", ["few rows", "whole numbers", "mostly zero", "vast", "twins", "no functions"])
def test_awkward_tables_raise_nothing(name, kind):
    rng = np.random.default_rng(1)
    X = rng.integers(-1, 2, (120, 3)).astype(float) if kind == "whole numbers" else rng.uniform(-1, 3, (120, 3))
    X[:, 2] = X[:, 1] if kind == "twins" else X[:, 2]
    y = rng.normal(size=120) * (rng.random(120) < (0.1 if kind == "mostly zero" else 1))
    X, y = (np.exp(60 * X), np.exp(40 * y)) if kind == "vast" else (X[:7], y[:7]) if kind == "few rows" else (X, y)
    assert not after_turns(name, X, y, 3, Pool([]) if kind == "no functions" else None).has(sp.nan)
