import mpmath
import pytest
import sympy as sp

from ufosym import Routine, parse
from ufosym.core.errors import UnsupportedError
from ufosym.numerics.multiprecision import Evaluator, OutOfReach, context, value_at

x, y = sp.symbols("x y")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Piecewise((log(x), x > 0), (7, True))", 7),
        ("Piecewise((1, (x < 0) | (log(x) > 1)), (2, True))", 1),
        ("Piecewise((1, log(x) > 1), (2, True))", None),
        ("x^2.0", 4),
        ("x^(1/3)", None),
        ("atan(1/(x + 2))", None),
        ("atan2(x + 2, 0)", None),
        ("Mod(x, 3)", 1),
    ],
)
def test_real_arithmetic(text, value):
    assert value_at(parse(text), {x: -2}) == value


def test_a_routine_follows_the_working_precision():
    evaluator = Evaluator(Routine((x,), ((y, sp.sqrt(x) + sp.pi),), (y**2,)), [x])
    for digits in (20, 90):
        with context().workdps(digits), mpmath.workdps(digits):
            assert mpmath.almosteq(evaluator({x: 2})[0], (mpmath.sqrt(2) + mpmath.pi) ** 2)


@pytest.mark.parametrize("text", ["exp(exp(exp(x)))", "(3/4)^exp(x^3)", "gamma(exp(x))"])
def test_vast_values_are_refused(text):
    with pytest.raises(OutOfReach):
        value_at(parse(text), {x: 100})


def test_an_inverse_function_refuses_only_a_vast_complex_argument():
    expr = sp.acot(sp.exp(x**3) * (1 + sp.I * y))
    assert mpmath.almosteq(value_at(expr, {x: 1, y: 2}, True), mpmath.acot(mpmath.e * (1 + 2j)), 1e-14)
    assert value_at(expr, {x: 100, y: 0}, True) > 0
    with pytest.raises(OutOfReach):
        value_at(expr, {x: 100, y: 2}, True)


def test_an_unknown_function_is_named():
    with pytest.raises(UnsupportedError, match="of f"):
        Evaluator([sp.Function("f")(x)], [x])
