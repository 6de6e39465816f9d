"""Typed formulas that plain least squares in doubles gets wrong: far from the origin, or with jumps."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from numpy.polynomial import Polynomial
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from ufosym import FormulaRegressor, load, parse, save

pytestmark = pytest.mark.filterwarnings("error")
SHARE = np.linspace(0, 1, 80)
YEARS = pd.DataFrame({"year": np.linspace(1995, 2005, 30)})
GROWTH = 3 * np.exp(0.5 * (YEARS.year.to_numpy() - 2000))
X = np.arange(101)[:, None] / 10
x = X[:, 0]


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count)


def test_the_fitted_formula_reads_as_typed(tmp_path):
    model = FormulaRegressor("a*exp(b*(year - 2000))").fit(YEARS, GROWTH)
    save(model, tmp_path / "model.json")
    for copy in (model, pickle.loads(pickle.dumps(model)), load(tmp_path / "model.json")):
        assert copy.expr_.has(sp.Symbol("year") - 2000) and copy.predict(YEARS) == pytest.approx(GROWTH)
    held = FormulaRegressor("a*exp(b*(year - 2000))", bounds={"b": (0.5, 0.5)}).fit(YEARS, GROWTH)
    assert held.params_ == pytest.approx({"a": 3, "b": 0.5}) and held.expr_.has(sp.Symbol("year") - 2000)


def test_a_clone_keeps_its_formula():
    model = FormulaRegressor(parse("a*exp(0.5*(year - 2000))"), start={sp.Symbol("a"): 1})
    twin = clone(model)
    assert twin.formula == model.formula and twin.start == model.start and twin.start is not model.start
    assert twin.fit(YEARS, GROWTH).predict(YEARS) == pytest.approx(GROWTH)


@pytest.mark.parametrize(
    ("formula", "low", "width"),
    [
        ("c0 + c1*x + c2*x^2", 1.7e9, 3600),
        ("c0 + x*(c1 + x*(c2 + c3*x))", 1.7e9, 3600),
        ("c0 + c1*x + c2*x^2 + c3*x^3 + c4*x^4", 2000, 5),
        (" + ".join(f"c{k}*x^{k}" for k in range(11)), -9, 6),
    ],
)
def test_polynomials_far_from_the_origin(formula, low, width):
    t, y = low + width * SHARE, 20 + 6 * SHARE - 5 * SHARE**2 + 0.05 * noise(80)
    model = FormulaRegressor(formula).fit(t[:, None], y)
    count = len(model.params_)
    assert model.predict(t[:, None]) == pytest.approx(Polynomial.fit(t, y, count - 1)(t), abs=1e-8)
    with mpmath.workdps(120):
        columns = mpmath.matrix([[mpmath.mpf(value) ** k for k in range(count)] for value in t])
        inverse = (columns.T * columns) ** -1
        values = inverse * columns.T * mpmath.matrix(y)
        variance = mpmath.norm(columns * values - mpmath.matrix(y)) ** 2 / (80 - count)
        errors = [float(mpmath.sqrt(variance * inverse[k, k])) for k in range(count)]
        half_width = float(mpmath.sqrt(variance * (columns[9, :] * inverse * columns[9, :].T)[0]))
    assert list(model.params_.values()) == pytest.approx(list(map(float, values)), rel=1e-6, abs=0)
    assert list(model.stderr_.values()) == pytest.approx(errors, rel=1e-6, abs=0)
    assert np.ptp(model.confidence_interval(t[9:10, None])) == pytest.approx(2 * 1.99 * half_width, rel=0.005)


@pytest.mark.parametrize(
    ("formula", "law"),
    [
        ("a + b*t + c*u + d*t*u + e*t^2", lambda s, u: 1 + s * u - s**2),
        ("a + b*t + c*t^3", lambda s, u: 1 + s - 3 * s**2),
        ("exp(a + b*t + c*t^2)", lambda s, u: np.exp(-9 * (s - 0.4) ** 2)),
        ("a + b*t + c*t^2 + d*sin(w*t + p)", lambda s, u: s**2 + np.sin(20 * s + 1)),
        ("a/(1 + exp(b - c*t))", lambda s, u: 4 / (1 + np.exp(5 - 11 * s))),
        ("a + b/t + c/t^2", lambda s, u: 1 + s - 3 * s**2),
    ],
)
def test_other_formulas_far_from_the_origin(formula, law):
    u = np.random.default_rng(1).random(80)
    table, y = pd.DataFrame({"t": 1.7e9 + 3600 * SHARE, "u": 5e5 + u}), law(SHARE, u) + 0.01 * noise(80)
    assert np.linalg.norm(FormulaRegressor(formula).fit(table, y).predict(table) - y) < 0.01 * np.linalg.norm(noise(80))


def test_an_exponential_of_years():
    slow = FormulaRegressor("a*exp(b*year)").fit(YEARS, GROWTH**0.5)
    assert slow.params_ == pytest.approx({"a": 3**0.5 * np.exp(-500), "b": 0.25}, rel=1e-8, abs=0)
    with pytest.warns(ConvergenceWarning, match="a is outside the range of a double"):
        assert FormulaRegressor("a*exp(b*year)").fit(YEARS, GROWTH).predict(YEARS) == pytest.approx(GROWTH)


def test_bounds_hold_far_from_the_origin():
    t, y = 2000 + 5 * SHARE[:, None], 6 * SHARE - 5 * SHARE**2
    assert FormulaRegressor("a + b*x + c*x^2", bounds={"c": (-0.1, 0)}).fit(t, y).params_["c"] == -0.1
    assert FormulaRegressor("a + b*x + c*x^2", bounds={"b": (0, 1e4)}).fit(t, y).predict(t) == pytest.approx(
        y, abs=1e-9
    )
    assert FormulaRegressor("a + b*x + c*x^2", bounds={"b": (0, 100)}).fit(t, y).params_["b"] <= 100


@pytest.mark.parametrize("start", [None, {"k": 1}])
@pytest.mark.parametrize(
    ("formula", "y"),
    [
        ("Piecewise((a + c*x, x < k), (d + e*x, True))", np.where(x < 6.05, 1 + x, 20 + 2 * x)),
        ("Piecewise((a, x < k), (c + b*(x - k), True))", np.where(x < 6.05, 1, 20 + 2 * x)),
        ("a*exp(-b*x) + c*Heaviside(x - k)", 5 * np.exp(-0.3 * x) + (x > 6.05)),
        ("a*sign(k - x) + c*(x > m) + d", np.sign(6.05 - x) + 3 * (x > 2.25)),
        ("a*floor((x - k)/20)", -2.0 * (x < 6.05)),
    ],
)
def test_jumps_are_placed(formula, y, start):
    model = FormulaRegressor(formula, start=start).fit(X, y)
    assert model.predict(X) == pytest.approx(y, abs=1e-9)
    if "(x > m)" not in formula and "floor" not in formula:
        assert model.params_["k"] == pytest.approx(6.05)
        assert model.stderr_["k"] == pytest.approx(0.1 / 12**0.5)  # Of a uniform distribution over the gap.


def test_a_jump_in_noise_on_many_rows():
    t = np.random.default_rng(0).uniform(0, 10, 5000)
    model = FormulaRegressor("a + b*(x > k)").fit(t[:, None], (t > 3.3) + 0.5 * noise(5000))
    assert abs(model.params_["k"] - 3.3) < 3 * model.stderr_["k"] < 0.05


def test_the_warning_names_a_misspelling_only_where_there_is_one():
    table = pd.DataFrame({"time": x, "load": noise(101)})
    with pytest.warns(ConvergenceWarning, match="tmie is not a column. Did you mean 'time'"):
        FormulaRegressor("a*tmie + b*load").fit(table, x)
    with pytest.warns(ConvergenceWarning, match=r"a, b: other values fit as well\.$"):
        FormulaRegressor("a*b*time").fit(table, x)
