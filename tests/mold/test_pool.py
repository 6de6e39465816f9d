import pickle

import numpy as np
import pytest
import sympy as sp

from ufosym import Pool, UFORegressor, parse
from ufosym.core.errors import SettingError, UnknownFunctionError, UnsupportedError
from ufosym.functions.table import FUNCTIONS
from ufosym.mold.conversion import from_sympy, to_sympy
from ufosym.mold.library import Library
from ufosym.numerics.evaluation import evaluate

u, v = sp.symbols("u v")
LIBRARY = Library(Pool("all").entries, [True, True])
X = np.random.default_rng(0).uniform(1, 3, (100, 2))


def fit(y, pool):
    return UFORegressor(pool=pool, effort=0.04, random_state=0, n_jobs=1).fit(X, y).expr_


@pytest.mark.parametrize("entry", [entry for entry in FUNCTIONS.values() if entry.inverse], ids=lambda e: e.name)
def test_inverse_undoes_its_function(entry):
    points = np.array([[0.3], [0.7], [1.3]])
    values = evaluate(entry.form(u), [u], points)
    back = evaluate(FUNCTIONS[entry.inverse].form(u), [u], values[:, None])
    assert np.isfinite(values).any()
    np.testing.assert_allclose(back[np.isfinite(values)], points[np.isfinite(values), 0], rtol=1e-12)


def test_bad_pools_name_the_cause():
    with pytest.raises(UnknownFunctionError, match="Did you mean 'sin'"):
        Pool(["sinn"])
    with pytest.raises(SettingError, match="one symbol"):
        Pool({"two": "u + v"})
    with pytest.raises(SettingError, match="Pool's b"):
        Pool(b=(3, 1))


def test_own_function_is_searched_and_comes_back_as_stock_sympy():
    pool = pickle.loads(pickle.dumps(Pool({"softplus": "log(1 + exp(u))"})))
    assert fit(2 * np.log1p(np.exp(X[:, 0] - X[:, 1])), pool) == parse("2*log(1 + exp(x0 - x1))")


def test_search_keeps_to_the_functions_and_exponents():
    expr = fit(np.sin(X[:, 0]) * X[:, 1] ** 2.4, Pool(["exp"], b=[1, 2, 3], c=[1]))
    assert {call.func for call in expr.atoms(sp.Function)} <= {sp.exp}
    assert {power.exp for power in expr.atoms(sp.Pow)} <= {2, 3}


def test_search_keeps_to_the_operators():
    expr = fit(X[:, 0] * X[:, 1], Pool([], inner="+", outer="+", c=[1]))
    assert expr.free_symbols and all(len(term.free_symbols) < 2 for term in sp.Add.make_args(expr))


@pytest.mark.parametrize("text", ["1.5*u^v + 2", "sqrt(u + v)/Max(0, u - 1/2)^2", "5*exp(-u/3)*Abs(v)"])
def test_mold_round_trip(text):
    assert to_sympy(from_sympy(parse(text), [u, v], LIBRARY), [u, v], LIBRARY) == parse(text)


def test_what_does_not_fit_the_mold_is_named():
    with pytest.raises(UnsupportedError, match="atan2"):
        from_sympy(sp.atan2(u, v), [u, v], LIBRARY)
