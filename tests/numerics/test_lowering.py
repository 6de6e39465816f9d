import math

import numpy as np
import pytest
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.lowering import lower

x, y = sp.symbols("x y")


def at(expr, *point):
    return evaluate(expr, [x, y][: len(point)], np.array([point], float))[0]


def test_depth_is_not_limited_by_recursion():
    expr, want = x, 0.5
    for _ in range(1500):
        expr, want = sp.Add(1, sp.Mul(x, expr, evaluate=False), evaluate=False), 1 + 0.5 * want
    assert at(expr, 0.5) == want


@pytest.mark.parametrize(
    "constant",
    [
        sp.log(10**400 + 1),
        sp.sin(10**60 + 1),
        sp.exp(1000) / sp.cosh(999),
        sp.zeta(3),
        sp.sqrt(10**21 + 117),
        sp.log(1 + sp.Rational(1, 10**20)),
        sp.Mod(sp.pi, 2),
    ],
    ids=range(7),
)
def test_constant_parts_are_computed_before_rounding(constant):
    assert at(constant * x, 1) == pytest.approx(float(constant.evalf(100)), rel=1e-15, abs=0)


def test_constants_obey_real_arithmetic():
    assert math.isnan(at(x * sp.Integer(-8) ** sp.Rational(1, 3), 1))
    assert math.isnan(at(x + sp.asin(2), 1))
    assert at(x * sp.exp(sp.exp(sp.exp(sp.exp(9)))), 1) == math.inf


def test_shared_parts_are_computed_once():
    assert len(lower(sp.sin(x + y) * sp.cos(x + y) + sp.sin(x + y), [x, y]).code) == 7


def test_conditions_on_undefined_values_are_undefined():
    step = sp.Piecewise((1, sp.Xor(sp.log(x) > 0, y > 0)), (2, True))
    np.testing.assert_equal([at(step, 2, 1), at(step, 2, -1), at(step, -2, 1)], [2, 1, np.nan])


def test_parts_of_a_real():
    np.testing.assert_equal([at(sp.im(sp.log(x), evaluate=False), u) for u in (1, 2, -2)], [0, 0, np.nan])
    np.testing.assert_equal([at(sp.DiracDelta(x), u) for u in (1, 0)], [0, np.nan])


@pytest.mark.parametrize(
    ("expr", "name"),
    [(sp.zeta(x), "zeta"), (sp.Integral(x * y, (y, 0, 1)), "Integral"), (sp.I * x, "I"), (x + y, "y")],
)
def test_refusals_name_the_cause(expr, name):
    with pytest.raises(UnsupportedError, match=name):
        lower(expr, [x])
