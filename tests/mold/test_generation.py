import pytest
import sympy as sp
from lark import Lark

from ufosym import Pool, generate
from ufosym.core.errors import LimitError, SettingError
from ufosym.core.trees import size
from ufosym.mold.conversion import from_sympy
from ufosym.mold.library import Library

x, y = sp.symbols("x y")


def test_the_mold_gives_different_formulas_that_fit_it():
    exprs = generate("mold", 40, symbols=[x, y], pool=Pool(["sin"]), max_size=15, random_state=0)
    assert len(set(exprs)) == 40 and 12 <= max(map(size, exprs)) <= 15
    assert {type(call) for expr in exprs for call in expr.atoms(sp.Function)} == {sp.sin}
    assert all(from_sympy(expr, [x, y], Library(Pool().entries, [True, True])).children for expr in exprs)
    assert exprs[:5] == generate("mold", 5, symbols="x y", pool=Pool(["sin"]), max_size=15, random_state=0)


def test_a_finite_language_is_drawn_whole_and_no_further(tmp_path):
    text = 'start: V ("^" /[23]/)?\nV: "x" | "y"'
    (path := tmp_path / "powers.lark").write_text(text)
    for grammar in (text, path, Lark(text, parser="lalr")):
        assert set(generate(grammar, 6, random_state=0)) == {v**k for v in (x, y) for k in (1, 2, 3)}
    with pytest.raises(SettingError, match="only 6"):
        generate(text, 7)


def test_open_terminals_take_numbers_and_odd_names():
    exprs = generate("mold", 4, symbols=[sp.Symbol("flow (l/s)")], max_size=30, random_state=1)
    assert sp.Tuple(*exprs).free_symbols == {sp.Symbol("flow (l/s)")}
    lines = generate('start: NUMBER "*" CNAME\n%import common.NUMBER\n%import common.CNAME', 5, random_state=0)
    assert all((line / x).is_positive for line in lines)


@pytest.mark.parametrize(
    ("grammar", "words"),
    [("start: (", "Lark says"), ('start: "(" start ")"', "derives no"), ('start: "x +"', "no formula")],
)
def test_a_grammar_of_no_formulas_is_refused(grammar, words):
    with pytest.raises(SettingError, match=words):
        generate(grammar)


def test_the_size_has_a_limit():
    with pytest.raises(LimitError):
        generate(max_size=10**6)
