import mpmath
import numpy as np
import pytest
import sympy as sp
from sympy.codegen import cfunctions

from ufosym.numerics.evaluation import evaluate

x, y = sp.symbols("x y")
rng = np.random.default_rng(0)


def function(name):
    return getattr(cfunctions if name in ("expm1", "log1p") else sp, name)


def spread(low, high, count=600):
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def both_signs(values):
    return values * rng.choice([-1, 1], len(values))


def ulps(got, function, *arguments):
    with mpmath.workprec(200):
        wants = [function(*map(mpmath.mpf, point)) for point in zip(*arguments)]
        return max(float(abs(mpmath.mpf(g) - w) / np.spacing(abs(float(w)))) for g, w in zip(got, wants))


ANGLES = np.r_[
    rng.uniform(-7, 7, 900), both_signs(spread(1e-300, 1e300)), spread(1, 1e9), np.arange(1, 300) * np.pi / 2
]
UNIT = np.r_[rng.uniform(-1, 1, 900), both_signs(1 - spread(1e-16, 1)), spread(1e-200, 1), 1]
GROWTH = np.r_[rng.uniform(-3, 3, 900), both_signs(spread(1e-20, 710))]
POINTS = {
    "exp": np.r_[rng.uniform(-745, 709.7, 900), both_signs(spread(1e-20, 3))],
    "log": np.r_[spread(1e-320, 1e308), rng.uniform(0.5, 2, 900), 1 + both_signs(spread(1e-15, 0.1))],
    "expm1": GROWTH[GROWTH < 709],
    "log1p": np.r_[UNIT, spread(1, 1e300)],
    "sin": ANGLES,
    "cos": ANGLES,
    "tan": ANGLES,
    "tanh": GROWTH,
    "sinh": GROWTH,
    "cosh": GROWTH,
    "atan": ANGLES,
    "asin": UNIT,
    "acos": UNIT,
}


@pytest.mark.parametrize("name", POINTS)
def test_within_four_ulp(name):
    points = POINTS[name]
    assert ulps(evaluate(function(name)(x), [x], points[:, None]), getattr(mpmath, name), points) <= 4


def test_power_within_four_ulp():
    base = np.r_[spread(1e-300, 1e300), rng.uniform(0.5, 2, 2000)]
    exponent = both_signs(np.r_[spread(1e-3, 700, 1300), rng.uniform(0, 64, 1300)]) / np.log(base)
    assert ulps(evaluate(x**y, [x, y], np.c_[base, exponent]), mpmath.power, base, exponent) <= 4


@pytest.mark.parametrize(("form", "truth"), [(sp.atan2, np.arctan2), (cfunctions.hypot, np.hypot)])
def test_two_legs_of_any_size(form, truth):
    legs = np.r_[rng.normal(size=600), both_signs(spread(1e-300, 1e300)), [0.0, 1, -1, np.inf] * 50]
    a, b = legs, rng.permutation(legs)
    np.testing.assert_allclose(evaluate(form(x, y), [x, y], np.c_[a, b]), truth(a, b), rtol=9e-16)


@pytest.mark.parametrize("name", POINTS)
def test_edges_match_numpy(name):
    points = np.array([np.nan, np.inf, -np.inf, 0.0, -2.0, 800.0, -800.0])
    with np.errstate(all="ignore"):
        want = getattr(np, name)(points)
    np.testing.assert_allclose(evaluate(function(name)(x), [x], points[:, None]), want, rtol=1e-15)


def test_power_keeps_real_arithmetic():
    points = np.array([[-8, 1 / 3], [-2, 3], [0, 2], [0, -1], [1, np.nan], [np.nan, 0], [2, 2000]])
    np.testing.assert_equal(evaluate(x**y, [x, y], points), [np.nan, -8, 0, np.inf, np.nan, np.nan, np.inf])
