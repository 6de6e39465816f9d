import pytest
import sympy as sp

from ufosym import forms, parse
from ufosym.core.errors import SettingError, UnsupportedError

x, a = sp.symbols("x a")


@pytest.mark.parametrize(
    ("text", "name", "wanted"),
    [
        ("x^3 - a^2*x", "factored", "x*(x - a)*(x + a)"),
        ("(x + 1)^2*(x + a)", "expanded", "x^3 + a*x^2 + 2*x^2 + 2*a*x + x + a"),
        ("(x + 1)^2*(x + a)", "collected", "x^3 + (a + 2)*x^2 + (2*a + 1)*x + a"),
        ("2*x^4 + a*x^2 + x + 5", "Horner", "x*(x*(2*x^2 + a) + 1) + 5"),
        ("1/(x^2 + 3*x + 2)", "partial fractions", "1/(x + 1) - 1/(x + 2)"),
        ("cosh(x) + 1", "exponentials", "exp(x)/2 + exp(-x)/2 + 1"),
        ("tan(x) + 1", "sines and cosines", "sin(x)/cos(x) + 1"),
        ("(1 - cos(x)^2)/sin(x)", "shortest", "sin(x)"),
    ],
)
def test_each_form(text, name, wanted, assert_keeps_values):
    table = forms(text)
    assert table[name] in (parse(wanted), -parse("x*(a - x)*(x + a)"))
    for form in table.values():
        assert assert_keeps_values(parse(text), form, count=6)


def test_phasors_go_both_ways():
    assert forms(sp.exp(sp.I * x)).sines_and_cosines == sp.cos(x) + sp.I * sp.sin(x)
    assert forms(2 * sp.cos(x)).exponentials == sp.exp(sp.I * x) + sp.exp(-sp.I * x)


def test_picking():
    table = forms("a*x^2 + a^2*x + x^3", variable="a")
    assert table.horner == table["Horner"] == a * (a * x + x**2) + x**3 and table[0] == table.shortest
    assert "exponentials" not in table and not hasattr(table, "exponentials")
    with pytest.raises(KeyError, match="Did you mean 'factored'"):
        table["factor"]


def test_the_table_has_sizes_and_keeps_names_as_text():
    assert "shortest, factored" in repr(forms("x^2 + 2*x + 1"))
    latex = forms("(`<b>$x` + 1)^2")._repr_latex_()
    assert "operations" in latex and "<" not in latex.replace("{<}", "")


def test_a_form_that_is_too_large_is_left_out():
    assert "expanded" not in forms("(x + y + z + 1)^1000")


def test_bad_input():
    with pytest.raises(UnsupportedError, match="one formula"):
        forms(sp.Matrix([x]))
    with pytest.raises(SettingError, match="no variable"):
        forms("x + 1", variable="y")
