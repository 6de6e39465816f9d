import math
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest
import sympy as sp

from ufosym import equivalent, parse
from ufosym.core.errors import UfosymError, UnsupportedError
from ufosym.functions.table import FUNCTIONS
from ufosym.numerics.multiprecision import context, value_at

x = sp.Symbol("x")


@pytest.mark.parametrize(
    ("a", "b", "ranges"),
    [
        ("(x^2 - 1)/(x - 1)", "x + 1", None),
        ("cosh(x)^2 - sinh(x)^2", "1", None),
        ("1 - tanh(x)^2", "sech(x)^2", None),
        ("sin(3*x)", "3*sin(x) - 4*sin(x)^3", None),
        ("log(x*y)", "log(x) + log(y)", {"x": (1, 2), "y": (1, 9)}),
        ("gamma(x + 1)", "x*gamma(x)", None),
        ("Max(x, y)", "(x + y + Abs(x - y))/2", None),
        (sp.exp(sp.I * x), sp.cos(x) + sp.I * sp.sin(x), None),
        ("2*x = 2*y", "x - y = 0", None),
    ],
)
def test_proved(a, b, ranges):
    verdict = equivalent(a, b, ranges)
    assert verdict and verdict.status == "proved"


@pytest.mark.parametrize(("a", "b"), [("floor(x) + floor(x + 1/2)", "floor(2*x)"), ("x/3", "0.3333333333333333*x")])
def test_sampled(a, b):
    verdict = equivalent(a, b)
    assert verdict and verdict.status == "sampled" and verdict.points > 50


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("sqrt(x^2)", "x"),
        ("Abs(x + 1000)", "x + 1000"),
        ("x", "x + 1/10^40"),
        ("x", "x*(1 + 1/10^70)"),
        ("0.1*x", "0.1000000001*x"),
        ("sign(x)^2", "1"),
        ("atan(x) + atan(1/x)", "pi/2"),
        ("pi", "355/113"),
        ("Max(0, 1/1000 - Abs(x - 7))", "0"),
    ],
)
def test_the_counterexample_is_one(a, b):
    verdict = equivalent(a, b)
    assert not verdict and verdict.status == "different"
    point = {symbol: sp.Rational(value) for symbol, value in verdict.counterexample.items()}
    assert (parse(a) - parse(b)).subs(point).evalf(60) != 0


def test_a_smaller_domain_is_a_difference():
    verdict = equivalent("log(x^2)", "2*log(x)")
    assert not verdict and verdict.counterexample[x] < 0 and math.isnan(verdict.values[1])


def test_equations_differ_by_a_solution():
    assert equivalent("x^2 = 4", "x = 2").counterexample == {x: pytest.approx(-2)}


def test_text_takes_the_other_sides_symbols():
    p = sp.Symbol("p", positive=True)
    assert equivalent(sp.sqrt(p**2 + 2 * p + 1), "p + 1")


def test_what_cannot_be_judged_is_an_error():
    with pytest.raises(UfosymError, match="Give ranges"):
        equivalent("sqrt(-1 - x^2)", "log(-1 - x^2)")
    with pytest.raises(UnsupportedError):
        equivalent("x = 1", "x")
    with pytest.raises(UnsupportedError, match="Integral"):
        equivalent(sp.Integral(x, x), x)


@pytest.mark.parametrize("entry", FUNCTIONS.values(), ids=lambda entry: entry.name)
def test_precise_values_agree_with_sympy(entry):
    form = entry.form(x)
    at = next(u for u in (sp.Rational(3, 8), sp.Rational(11, 8)) if form.subs(x, u).evalf().is_real)
    with context().workdps(40):
        assert abs(value_at(form, {x: float(at)}) - form.subs(x, at).evalf(40)) < 1e-35


def test_a_vanishing_term_hides_no_difference():
    verdict = equivalent("Abs(x - 50) + exp(-x^2)", "50 - x + exp(-x^2)")
    assert not verdict and verdict.counterexample[x] > 50


def test_a_proof_does_not_hide_a_gap_far_out():
    verdict = equivalent("log((x + 10^6)^2)", "2*log(x + 10^6)")
    assert not verdict and verdict.counterexample[x] < -(10**6)


def test_values_may_pass_through_complex_ones():
    assert equivalent("(sqrt(x) + 1)*(sqrt(x) - 1)", "x - 1").status == "proved"
    assert equivalent("cos(sqrt(x))", "cosh(sqrt(-x))")
    assert equivalent("sqrt(1 - x)*sqrt(x - 2)", "-sqrt((1 - x)*(x - 2))", {"x": (1.1, 1.9)})
    assert not equivalent("sqrt(1 - x)*sqrt(x - 2)", "sqrt((1 - x)*(x - 2))", {"x": (1.1, 1.9)})
    assert not equivalent(sp.conjugate(sp.sqrt(x)), sp.sqrt(x))


@pytest.mark.parametrize(
    "term",
    [
        "Max(0, 1 - (x - 5)^2 - (y - 7)^2 - (z - 3)^2)",
        "Max(0, 1 - Abs(x^2 - 1234))",
        "Max(0, 2*x*y + 80*y + 900*z - 2*y^2 - x^2 - z^2 - 204099)",
        "Min(0, (x*y - 713)^2 + (x - 31)^2 - 1/100)",
        "Piecewise((1, (x > 17) & (x < 18) & (y > x + 40) & (y < x + 41)), (0, True))",
        "hinge(x - 55)*hinge(56 - x)*hinge(y + 78)*hinge(-77 - y)*hinge(z - 3)*hinge(4 - z)",
        "Heaviside(x*y - 333) - Heaviside(x*y - 333 - 1/100)",
        "floor(2/(1 + (x - 50)^2 + (y - 70)^2))",
        "sqrt(((x - 40)^2 + (y - 9)^2 - 1)^2) - (x - 40)^2 - (y - 9)^2 + 1",
        "exp(-10^4*((x - 41)^2 + (y - 13)^2))",
    ],
)
def test_a_narrow_branch_is_found(term):
    verdict = equivalent(f"x + {term}", "x")
    assert not verdict
    assert abs(parse(term).subs({s: sp.Rational(u) for s, u in verdict.counterexample.items()}).evalf()) > 1e-300


def test_threads_agree_and_leave_mpmath_alone():
    pair = "erf(x) + gamma(x + 1/3)*gamma(4/3)*sinh(1/7)", "1 - erfc(x) + gamma(x + 1/3)*gamma(1/3)*sinh(1/7)/3"
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with mpmath.workprec(20), ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda _: equivalent(*pair, {"x": (0.1, 9)}), range(4)))
            assert mpmath.mp.prec == 20
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("6.6e-34*x = 1e-33", "6.6e-34*x = 2e-33", False),
        ("(x - 3/7)^2 = 0", "(x - 4/7)^2 = 0", False),
        ("x = 20000", "x = 30000", False),
        ("10^50*(x^2 - 2) = 0", "x^2 = 2", True),
        ("sqrt(x^2 - 2) = 0", "x^2 = 2", True),
        ("(x^2 - 2)^3 = 0", "x^2 = 2", True),
        ("x*(1 - tanh(x)) = 0", "x = 0", True),
        ("0.1*x = 0.3", "x = 3", True),
    ],
)
def test_equations_are_judged_at_any_scale(a, b, same):
    assert bool(equivalent(a, b)) is same
