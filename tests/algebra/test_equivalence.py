import math

import mpmath
import pytest
import sympy as sp

from ufosym import equivalent, parse
from ufosym.core.errors import UfosymError, UnsupportedError
from ufosym.functions.table import FUNCTIONS
from ufosym.numerics.multiprecision import value_at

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
    with mpmath.workdps(40):
        assert abs(value_at(form, {x: float(at)}) - form.subs(x, at).evalf(40)) < 1e-35


def test_a_vanishing_term_hides_no_difference():
    verdict = equivalent("Abs(x - 50) + exp(-x^2)", "50 - x + exp(-x^2)")
    assert not verdict and verdict.counterexample[x] > 50


def test_a_proof_does_not_hide_a_gap_far_out():
    verdict = equivalent("(sqrt(x + 10^6) + 1)*(sqrt(x + 10^6) - 1)", "x + 999999")
    assert not verdict and verdict.counterexample[x] < -(10**6)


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
