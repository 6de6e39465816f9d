import math

import numpy as np
import pytest
import sympy as sp

from ufosym import parse
from ufosym.fitting.front import Front
from ufosym.fitting.simple_numbers import simplest_near
from ufosym.fitting.snapping import polish
from ufosym.mold.conversion import from_sympy, to_sympy
from ufosym.mold.library import Library
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import evaluate, fitting_table
from ufosym.search.finish.short_forms import with_short_numbers

SYMBOLS = sp.symbols("x y")
X = np.random.default_rng(0).uniform(1, 3, (100, 2))


@pytest.mark.parametrize("text", ["3", "-2/3", "3/(8*pi)", "1/sqrt(2*pi)", "0.85", "6.674e-11", "41000"])
def test_simple_numbers_are_recognised(text):
    value = float(parse(text))
    assert simplest_near(value * (1 + 2e-15), 3e-15 * abs(value))[1] == parse(text)


def test_random_numbers_are_left_alone():
    values = np.random.default_rng(0).uniform(0.1, 50, 300)
    assert sum(simplest_near(value, 1e-15 * value) is not None for value in values) <= 3


def test_polish_drops_and_rounds_what_the_data_do_not_support():
    table = fitting_table(X, X[:, 0] / (4 * math.pi * X[:, 1] ** 2))
    assert polish(parse("0.08*x^1.01/y^1.98 + 0.001"), SYMBOLS, table)[0] == parse("x/(4*pi*y^2)")


@pytest.mark.parametrize(
    "text", ["4.3/(1.17 + 1/x)", "0.0035*(x^2 + 5.0)^3.5", "-2.3*sin(4.7*x - 0.9707963267948966)^3", "y*(x + y/x^2)^2"]
)
def test_other_spellings_keep_the_value(text):
    library = Library(Pool().entries, [True, True])
    spelt = to_sympy(with_short_numbers(from_sympy(parse(text), SYMBOLS, library), library), SYMBOLS, library)
    np.testing.assert_allclose(evaluate(spelt, SYMBOLS, X), evaluate(parse(text), SYMBOLS, X), rtol=1e-11)


def test_front_holds_exactly_the_undominated():
    points = list(zip(np.random.default_rng(0).integers(1, 30, 200).tolist(), np.random.default_rng(1).random(200)))
    front = Front()
    for point in points:
        front.add(*point, None)
    undominated = [p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)]
    assert [member[:2] for member in front] == sorted(undominated)


def test_an_unsure_constant_term_is_not_rounded_to_one():
    x, rng = SYMBOLS[0], np.random.default_rng(0)
    X = rng.uniform(-50, 50, (500, 1))
    table = fitting_table(X, 24.3 * X[:, 0] + 1.4 + rng.normal(0, 7, 500), np.ones(500))
    assert polish(24.0 * x + 1.5, [x], table)[0].as_coeff_Add()[0].is_Float
