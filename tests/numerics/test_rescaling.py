import math
import pickle

import numpy as np
import pytest
import sympy as sp

from ufosym import lambdify, parse, to_python
from ufosym.numerics.evaluation import evaluate

x, y = sp.symbols("x y")
growth = sp.exp(0.5 * (x - 2000))
REWRITTEN = [
    3 * growth,
    y * sp.exp(-0.5 * (x - 2000)) + sp.exp(0.4 * (y - 2000)),
    parse("y*exp(0.5*(x - 2000))").subs(y, 3),
    sp.exp(0.35 * (x - 1975)) * sp.exp(0.01 * y),
    growth / (1 + growth),
    sp.cancel(sp.exp(x - 2000) / (1 + sp.exp(x - 2000))),
    sp.sqrt(sp.exp(x - 2000.0)),
    sp.log(1 + growth),
    sp.log(sp.exp(x) + sp.exp(2000)) - 2000,
    growth ** (y / 1000),
    sp.factor_terms(growth + sp.exp(0.5 * (y - 2000))),
    sp.expand(sp.exp(y / 4000 * (x - 2000))),
    sp.expand(sp.exp(x - y)),
    sp.expand(2 ** (x - 2000)),
    (x / 2000) ** 120,
    (-x / 2000.0) ** 121 * y,
    (2000 / x) ** 150.5,
    (x / y) ** 201,
    (x / 2000) ** 120 * (y / 2000) ** -101,
    (1e-200 * x) ** 2 * (1e100 * y) ** 2 * x**50,
    sp.gamma(x / 10) / sp.gamma(200),
    (x / 10) ** 200 * sp.exp(-x / 10) / sp.factorial(200),
    sp.sinh(-x) / sp.cosh(2000) + sp.cosh(y) / sp.sinh(2000),
    sp.exp(-2000) * sp.Piecewise((sp.exp(x), x < 2000), (sp.Max(sp.exp(y), sp.exp(x)), True)),
    sp.Piecewise((1, sp.exp(x) > sp.exp(2000)), (growth, True)),
    sp.exp(-0.01 * (1e3 * x - 2e6)),
]
POINTS = [(1997.5, 2001.0), (2004.0, 1995.0)]


@pytest.mark.parametrize("formula", REWRITTEN, ids=range(len(REWRITTEN)))
def test_constants_that_sympy_moved_out_of_range(formula):
    formula = pickle.loads(pickle.dumps(formula))
    want = [float(formula.subs({x: sp.Rational(a), y: sp.Rational(b)}).evalf(30)) for a, b in POINTS]
    assert all(0 < abs(value) < math.inf for value in want)
    python = {}
    exec(to_python(formula, [x, y], constants="named"), python)
    np.testing.assert_allclose(evaluate(formula, [x, y], np.array(POINTS)), want, rtol=1e-11)
    np.testing.assert_allclose([python["f"](*point) for point in POINTS], want, rtol=1e-11)


def test_slopes_of_a_rescaled_formula():
    np.testing.assert_allclose(lambdify(x, 3 * growth, gradient=True)(2000)[1], [1.5], rtol=1e-12)


def test_small_constants_beside_plain_factors_keep_every_digit():
    formulas = [1e-120 * x * y**2, x + 1e-300, sp.Max(x, 1e-300)]
    assert evaluate(formulas, [x, y], np.array([[3.0, 2.0]])).tolist() == [[1e-120 * 12, 3, 3]]


def test_constants_that_cancel():
    q, root = 10**40 + 11, sp.sqrt(3)
    gap = math.isqrt(3 * q * q) + 1 - q * root
    tiny = sp.Rational(math.isqrt(3 * 10**120), 10**60) - root
    ratio = sp.Mul(sp.log(8), 1 / sp.log(2), evaluate=False)
    steps = [sp.floor(1000 / gap, evaluate=False), *(f(ratio, evaluate=False) for f in (sp.floor, sp.ceiling))]
    got = evaluate([sp.Mul(x, constant, evaluate=False) for constant in (tiny, *steps)], [x], np.ones((1, 1)))[0]
    np.testing.assert_allclose(got, [float(tiny.evalf(30, maxn=200)), int((1000 / gap).evalf(30)), 3, 3], rtol=1e-15)
