import pytest
import sympy as sp
from matplotlib.mathtext import MathTextParser

from ufosym.core.display import latex
from ufosym.core.errors import SettingError
from ufosym.core.routine import Routine

x, h = sp.symbols("x h")


def test_constants_are_rounded():
    assert latex(41234.5678 * x + 1.23456e-9, 3) == r"41200 x + 1.23 \cdot 10^{-9}"
    assert r"\left(2 \cdot 10^{-9}\right)" in latex(sp.Float(2e-9) ** x)
    with pytest.raises(SettingError):
        latex(x, 0)


@pytest.mark.parametrize(
    "name", ["<script>", "a_b_c", "$5", "50%", r"\input{x}", "a b", "x^2", "a\nb", "Vmag", "R&D #1"]
)
def test_names_stay_text(name):
    text = latex(sp.Symbol(name) ** 2)
    assert text.startswith(r"\mathrm{") and "<s" not in text and r"\input" not in text
    MathTextParser("path").parse(f"${text}$")


def test_a_routine_is_aligned():
    lines = latex(Routine((x,), ((h, 2 * x),), (h + 1,))).split("\n")
    assert lines[1:-1] == [r"h &= 2 x \\", r"\mathrm{result} &= h + 1"]


def test_words_in_a_product_stay_apart():
    mass, speed = sp.symbols("mass speed")
    assert latex(mass * speed**2 * sp.sin(h * x)) == r"\mathrm{mass} \, \mathrm{speed}^{2} \, \sin{\left(h x \right)}"


def test_greek_letters_become_commands():
    assert [latex(sp.Symbol(name)) for name in ("λ", "θ1", "ΔT")] == [r"\lambda", r"\theta_{1}", r"\mathrm{{\Delta}T}"]
    MathTextParser("path").parse(f"${latex(sp.Symbol('αβγδεζηθικλμνξοπρςστυφχψωΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ'))}$")
