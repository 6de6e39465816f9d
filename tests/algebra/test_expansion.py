import math

import pytest
import sympy as sp

from ufosym import expand, parse
from ufosym.core.errors import LimitError

x, y = sp.symbols("x y")


@pytest.mark.parametrize(
    "text",
    [
        "(x + y + 1)^5*(x - 2)",
        "(1 + x + x^2 + x^3)^12",
        "(x + y)/(z*(x + 1))",
        "exp(x + y)*(x + 1)",
        "2^(x + 1)",
        "(sqrt(2) + sqrt(x))^4",
        "sin(x + y)*cos(3*x)",
        "sinh(x + y)",
        "cos(x + y + z)",
        "sin(3*x)",
        "sqrt(x*y) + log(x/y)",
    ],
)
def test_agrees_with_sympy(text):
    assert expand(text, {"x": (-3, 3), "y": (-3, 3)}) == sp.expand(sp.expand_trig(parse(text)))


def test_ranges_decide_what_may_split():
    box = {"x": (1, 2), "y": (1, 2)}
    assert expand("sqrt(x*y) + log(x/y^2)", box) == sp.sqrt(x) * sp.sqrt(y) + sp.log(x) - 2 * sp.log(y)
    assert expand("log(x*y)", {"x": (-2, -1)}) == sp.log(-x) + sp.log(-y)
    assert not expand("tan(x + y)").has(sp.tan)  # tan(x) has poles that tan(x + y) lacks.
    assert expand("tan(x + y)", {"x": (0, 1), "y": (0, 1)}).has(sp.tan(x))


def test_an_equation_keeps_its_poles():
    assert expand("(x + 1)^2 = (x*y + x)/x") == sp.Eq(x**2 + 2 * x + 1, (x * y + x) / x)


def test_random_formulas_keep_their_values(random_case, assert_keeps_values):
    for seed in range(1000, 1080):
        expr, box = random_case(seed)
        assert_keeps_values(expr, expand(expr, box), box, count=8)


@pytest.mark.parametrize("text", ["(x + y + z + 1)^1000", "(x + 1)^1000000", "sin(1000000*x)", "((x + y)^99 + z)^99"])
def test_a_blow_up_is_refused(text):
    with pytest.raises(LimitError, match="500000 terms"):
        expand(text)


def test_a_deep_nest_is_expanded(assert_keeps_values):
    nest = parse("y*exp(1 + tanh(" * 14 + "x*(y + 1)" + "))" * 14)
    assert assert_keeps_values(nest, expand(nest), count=3)


@pytest.mark.parametrize(
    ("text", "ranges", "point"),
    [
        ("tanh((x - 1)^2)", None, (12, 0)),
        ("tanh(0.2*x - 401)", None, (2010, 0)),
        ("tanh(3*x)", None, (400, 0)),
        ("sinh(x - y)", None, (40, 39)),
        ("cosh(x + y)", {"x": (30, 31), "y": (-31, -30)}, (30.5, -30.25)),
        ("exp(-(x - 30)^2)", None, (30.5, 0)),
        ("2^(x - y)", None, (2000, 1999)),
        ("(2*x)^y", {"x": (0.4, 0.6)}, (0.5, 2000)),
        ("cos(60*x)", None, (0.01, 0)),
        ("(x - 2000)^6 + y/(x - 1980)^8", {"x": (1990, 2010), "y": (0, 1)}, (1995.1, 1)),
    ],
)
def test_the_value_survives_in_doubles(text, ranges, point):
    wanted = parse(text).evalf(30, subs=dict(zip((x, y), point)))
    got = sp.lambdify((x, y), expand(text, ranges), "math")
    assert math.isclose(got(*map(float, point)), wanted, rel_tol=1e-9)
