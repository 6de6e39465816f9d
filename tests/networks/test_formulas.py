import mpmath
import pytest
import sympy as sp

from ufosym import parse
from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.networks import iterate, separate

x, y, z, n = sp.symbols("x y z n")
MAPS = "2*x + 1; 0.5*x + 1.5; x/(1 + x); (2*x + 1)/(x + 2); 1/(1 - x); 3*x^2; sqrt(1 + x^2); x/sqrt(1 + x^2)"
MAPS += "; log(2 + 3*exp(x)); 4*x*(1 - x); x^2 - 2; (x + 2/x)/2; 2*x/(1 - x^2); atan(2*tan(x)); 1 - x"


@pytest.mark.parametrize("text", MAPS.split("; "))
def test_the_closed_form_is_the_fifth_iterate(text):
    step, closed = sp.lambdify(x, parse(text), "mpmath"), sp.lambdify((x, n), iterate(text), "mpmath")
    with mpmath.workdps(40):
        for start in map(mpmath.mpf, (0.3, -0.7, 1.3)):
            value = start
            for _ in range(5):
                value = step(value)
            assert mpmath.almosteq(closed(start, mpmath.mpf(5)), value, 1e-20)


def test_half_steps_and_parameters():
    half = iterate("log(1 + exp(x))", x, sp.S.Half)
    assert half.subs(x, half) == sp.log(1 + sp.exp(x))
    assert iterate("a*x + b").subs({"a": 1, "b": 2, "n": 3}) == x + 6
    assert iterate("x^p") == x ** (sp.Symbol("p") ** n)


def test_iterate_refuses():
    with pytest.raises(UnsupportedError):
        iterate("x^2 + 1")
    with pytest.raises(SettingError):
        iterate("x + n")


@pytest.mark.parametrize(
    "text, form, terms",
    [
        ("x + (y + 1)^2", "sum", 2),
        ("x*y + x + y + 1", "product", 1),
        ("exp(x + y)*z", "product", 1),
        ("sqrt(x + y^2 + exp(z))", "function of a sum", 3),
        ("x^2 + 2*x*y + y^2", "function of a sum", 2),
        ("x*y*z/(x*y + y*z + x*z)", "function of a sum", 3),
        ("x*sqrt(1 + y^2) + y*sqrt(1 + x^2)", "function of a sum", 2),
        ("x + y + x*y", "function of a sum", 2),
        ("x*y + x*exp(y) + sin(x)*y^3", "sum of products", 2),
        ("sin(x + y) + x*y", "sum of products", 3),
    ],
)
def test_the_parts_rebuild_the_formula(text, form, terms):
    found, point = separate(text), {x: 0.3, y: 0.7, z: 1.1}
    assert (found.form, len(found.terms)) == (form, terms)
    assert all(part.free_symbols <= {variable} for term in found.terms for variable, part in term.items())
    total = sum(sp.prod(float(part.subs(point)) for part in term.values()) for term in found.terms)
    assert float(found.outer(total)) == pytest.approx(float(parse(text).subs(point)), rel=1e-12)


def test_domains_forms_and_parameters():
    assert separate("sin(x*y)").domain == (x > 0) & (y > 0)
    assert separate("sin(x + y)").domain is sp.true
    assert len(separate("sin(x + y)", form="sum of products").terms) == 2
    assert separate("sin(a*x + y)", ["x", "y"]).parts == {x: sp.Symbol("a") * x, y: y}
    assert separate("sin(x*y) + x") is None
    assert separate("(x + y)^20 + x", max_terms=8) is None


def test_a_form_that_holds_only_in_part_is_not_offered_for_all():
    assert separate("x + y + max(x*y, 200)") is None
    assert separate("x + y + 1e-40*x*y", form="sum") is None
    found, point = separate("x*y - sqrt(1 - x^2)*sqrt(1 - y^2)"), {x: -0.9, y: -0.9}
    assert not found.domain.subs(point) or float(found.expr.subs(point)) == pytest.approx(0.62)


def test_a_quadratic_iterate_does_not_overflow():
    assert sp.lambdify((x, n), iterate("2*x*(1 - x)"))(0.3, 20.0) == 0.5


def test_the_variable_and_the_count_of_an_iterate():
    assert iterate("t/(1 + t)") == parse("t/(1 + n*t)")
    assert iterate("abs(x)", n=0) == x
    assert sp.lambdify((x, n), iterate("(1.5*x + 0.501)/(0.25*x + 2)"))(0.3, 500.0) == pytest.approx(3.004**0.5 - 1)
    for arguments, error in [
        (["a*t"], SettingError),
        (["1 - x", x, 0.5], SettingError),
        (["3*x^2", x, 100], LimitError),
        (["(x + 1)^1000"], UnsupportedError),
    ]:
        with pytest.raises(error):
            iterate(*arguments)
