import numpy as np
import pytest
import sympy as sp

from ufosym.functions.table import FUNCTIONS
from ufosym.numerics.evaluation import Fitter, fitting_table, run_with_jacobian
from ufosym.numerics.lowering import lower

x, a, b, c = sp.symbols("x a b c")
STEPS = {"sign", "floor", "ceiling", "round"}


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - STEPS))
def test_slopes_match_differences_in_high_precision(name):
    formula = b * FUNCTIONS[name].form(a * x)
    points = np.array([[0.35], [0.8], [1.7], [-0.6]])
    values, slopes = run_with_jacobian(lower(formula, [x], {a: 0.9, b: 2.0}), points)
    assert np.isfinite(values).any()
    step = sp.Rational(1, 10**15)
    for (point,), value, slope in zip(points, values, slopes):
        if np.isfinite(value):
            at = [
                formula.subs({x: sp.Rational(point), b: 2, a: sp.Rational(9, 10) + h}).evalf(40) for h in (-step, step)
            ]
            assert slope == pytest.approx([float((at[1] - at[0]) / (2 * step)), value / 2], rel=1e-9)


@pytest.mark.parametrize("rows", [5, 64, 257, 1000])
def test_fit_reaches_exact_parameters_on_any_number_of_tiles(rows):
    X = np.linspace(0, 4, rows)[:, None]
    program = lower(a * sp.exp(-b * x) + c, [x], {a: 0.0, b: 3.0, c: 0.0}, linear=[a, b, c])
    fit = Fitter(program).fit(fitting_table(X, 2.5 * np.exp(-0.7 * X[:, 0]) - 1))
    assert program.linear == 2
    assert dict(zip(program.parameters, fit.values)) == pytest.approx({a: 2.5, b: 0.7, c: -1}, rel=1e-12)


def test_weighted_linear_fit_matches_lapack():
    rng = np.random.default_rng(0)
    t, y, weight = rng.uniform(1, 2, (3, 300))
    program = lower(a + b * x + c * x**2, [x], dict.fromkeys((a, b, c), 0.0), linear=[a, b, c])
    want, *_ = np.linalg.lstsq(np.vander(t, 3, increasing=True) * weight[:, None], y * weight)
    assert Fitter(program).fit(fitting_table(t[:, None], y, weight)).values == pytest.approx(want, rel=1e-9)


def test_undefined_start_has_infinite_error():
    table = fitting_table(np.array([[1.0], [2.0]]), np.ones(2))
    assert Fitter(lower(sp.log(a * x), [x], {a: -1.0})).fit(table).squared_error == np.inf


def test_fit_follows_a_narrow_curved_valley():
    X = np.geomspace(0.05, 12, 64)[:, None]
    d = sp.Symbol("d")
    start = {a: 0.19, b: 0.93, c: 0.165, d: 0.1565}
    program = lower(a * (x / (1 - sp.exp(-c * x))) ** b * sp.exp(-d * x), [x], start, linear=[a])
    fit = Fitter(program).fit(fitting_table(X, 0.16 * X[:, 0] / np.expm1(0.16 * X[:, 0])), steps=25)
    assert fit.squared_error < 1e-24
