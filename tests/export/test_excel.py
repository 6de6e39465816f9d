import math
import re

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from openpyxl.formula import Tokenizer

from ufosym import FormulaRegressor, to_excel
from ufosym.core.errors import LimitError, SettingError
from ufosym.core.routine import Routine

x, y = sp.symbols("x y")


@pytest.mark.parametrize(
    ("expr", "formula"),
    [
        (-(x**2), "=-POWER(A2,2)"),
        (sp.atan2(x, y), "=ATAN2(B2,A2)"),
        (sp.floor(x / 3) * 1e-7, "=1E-07*INT(A2/3)"),
        (x / (y * (x - 1)), "=A2/(B2*(A2-1))"),
        (sp.Piecewise((y, x <= -1)), "=IF(A2<=-1,B2,NA())"),
        ([x, sp.loggamma(y)], "=A2\t=GAMMALN(B2)"),
    ],
)
def test_spelling(expr, formula):
    assert to_excel(expr, [x, y]) == formula


def test_cells():
    assert to_excel("x/y", cells={"y": "Data!$C$1", x: "flow"}) == "=flow/Data!$C$1"
    for cells in (["A1"], ["A1", "1+CALL()"]):
        with pytest.raises(SettingError):
            to_excel("x/y", cells=cells)


def recurrence(steps):
    names = sp.symbols(f"h:{steps}")
    return Routine((x,), tuple((h, sp.sin(old) + old) for h, old in zip(names, (x, *names))), (names[-1],))


def test_repetition_past_the_limit_is_shared_by_let():
    formula, names, want = to_excel(recurrence(20)), {"A2": 1e-7, "SIN": math.sin}, 1e-7
    assert Tokenizer(formula).items[0].value == "LET("
    *bindings, result = re.fullmatch(r"=LET\((.*)\)", formula)[1].split(",")
    for name, text in zip(bindings[::2], bindings[1::2]):
        names[name] = eval(text, names)
    for _ in range(20):
        want += math.sin(want)
    assert eval(result, names) == want
    with pytest.raises(LimitError, match="Excel"):
        to_excel(recurrence(200))


@pytest.mark.parametrize(
    ("labels", "listed"), [([3, 1, 2], "{1,2,3}"), (['say "a*"', "NA(),", "b)"], '{"NA(),","b)","say ""a*"""}')]
)
def test_a_category_is_read_by_its_label(labels, listed):
    table = pd.DataFrame({"x": [1.0, 2.0] * 3, "g": np.repeat(labels, 2)})
    formula = to_excel(FormulaRegressor("a[g]*x").fit(table, table.x * np.repeat([2, 3, 4], 2)))
    assert formula.count("B2") == formula.count(f"EXACT(B2,{listed})") > 0 and Tokenizer(formula).items
