import pytest
import sympy as sp

from ufosym import decode, encode, parse
from ufosym.core.trees import size

x, y = sp.symbols("x y")
RANGES = {"x": (0.2, 0.8), "y": (1.5, 4), "z": (2, 5)}


@pytest.mark.parametrize("ranges", [RANGES, None], ids=["told", "not told"])
@pytest.mark.parametrize("text", ["1/x", "y*exp(-x/z)/(4*pi)", "z + sin(x*y)^2", "asin(x/y)", "0.37*y^1.25 + x"])
def test_undoes_encode(text, ranges):
    formula = parse(text)
    short = decode(encode(formula, 120, RANGES, random_state=3), ranges)
    point = {"x": 0.3, "y": 2.2, "z": 3.7}
    assert size(short) <= size(formula) and float(short.subs(point)) == pytest.approx(float(formula.subs(point)), 1e-12)


def test_undoes_identities_that_encode_lacks():
    assert decode("(16*sin(x/5)^5 - 20*sin(x/5)^3 + 5*sin(x/5))*y") == y * sp.sin(x)
    assert decode("exp(loggamma(x + 1) - loggamma(x))*tanh(log(y))*(y^2 + 1)/(y^2 - 1)", RANGES) == x


def test_finds_a_narrow_domain_itself():
    assert decode("1000*(2*cos(acos(x - 7)/2)^2 + 6)") == 1000 * x


@pytest.mark.parametrize("text", ["x + exp(-40)*sin(x*y)", "x*y + Max(0, x - 0.7999)", "sqrt(x^2 + 1/10^24) + y"])
def test_keeps_what_doubles_hardly_see(text):
    formula, point = parse(text), {x: sp.Rational(4, 5), y: 2}
    assert abs((decode(formula, RANGES) - formula).subs(point).evalf(60)) < 1e-40 + 1e-15 * formula.has(sp.Float)


def test_a_branch_outside_the_ranges_counts_only_without_them():
    formula = parse("asin(sin(x))*y")
    assert decode(formula, RANGES) == x * y
    assert float(decode(formula).subs({x: 3, y: 1})) == pytest.approx(float(sp.pi - 3))


def test_equations_and_unknown_functions():
    f = sp.Function("f")
    assert decode(sp.Eq(y, sp.factorial(x) / sp.gamma(x)), RANGES) == sp.Eq(y, x)
    assert decode(f(x) * (sp.sin(y) ** 2 + sp.cos(y) ** 2)) == f(x)
    assert decode(x + y) == x + y
    assert decode("-z*(x - y)") == parse("z*(y - x)")
    assert decode("sqrt(-1 - x^2)") == parse("sqrt(-1 - x^2)")


@pytest.mark.parametrize("text", ["abs(x + 10^6) - x", "abs(x - 10^6) + x", "x + exp(-200)*y"])
def test_keeps_what_shows_only_far_out_or_in_late_digits(text):
    assert decode(text) == parse(text)


def test_a_formula_that_is_real_at_whole_numbers_only_stays():
    assert decode("LambertW(x^4)*LambertW(x^x)", {"x": (-3, -0.5)}).has(x)


def test_a_branch_goes_only_if_it_is_dead():
    bump = "x + Max(0, 1 - (x - 5)^2 - (y - 7)^2 - (z - 3)^2)"
    assert decode(bump).subs({"x": 5, "y": 7, "z": 3}) == 6
    assert decode(bump, RANGES) == x


def test_a_real_value_survives_complex_parts():
    assert decode("x + sqrt(1 - x)*sqrt(x - 2)").subs(x, sp.Rational(3, 2)) == 1
    assert decode("sqrt(x)*sqrt(y)*(sin(x)^2 + cos(x)^2)") == sp.sqrt(x) * sp.sqrt(y)
