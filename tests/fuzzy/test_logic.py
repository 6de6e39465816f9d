import math

import numpy as np
import pytest
import sympy as sp

from ufosym import fuzzy
from ufosym.core.errors import DataError, SettingError
from ufosym.numerics.evaluation import evaluate

x, y = sp.symbols("x y")
GRID = np.linspace(-3, 12, 151) + 0.013
RAMP = np.clip((GRID - 2) / 4, 0, 1)
S_CURVE = np.where(RAMP < 0.5, 2 * RAMP**2, 1 - 2 * (1 - RAMP) ** 2)
SHAPES = [
    (fuzzy.triangle(x, 0.3, 2.1, 7), np.interp(GRID, [0.3, 2.1, 7], [0, 1, 0])),
    (fuzzy.triangle(x, 0, 0, 5), np.interp(GRID, [0, 5], [1, 0], left=0)),
    (fuzzy.trapezoid(x, 1, 2, 4, 8), np.interp(GRID, [1, 2, 4, 8], [0, 1, 1, 0])),
    (fuzzy.trapezoid(x, -math.inf, -math.inf, 4, 8), np.interp(GRID, [4, 8], [1, 0])),
    (fuzzy.gaussian(x, 3, 1.5), np.exp(-((GRID - 3) ** 2) / 4.5)),
    (fuzzy.bell(x, 3, 2, 1.5), 1 / (1 + abs((GRID - 3) / 2) ** 3)),
    (fuzzy.sigmoid(x, 3, -2), 1 / (1 + np.exp(2 * (GRID - 3)))),
    (fuzzy.s_shape(x, 2, 6), S_CURVE),
    (fuzzy.z_shape(x, 2, 6), 1 - S_CURVE),
    (fuzzy.very(fuzzy.s_shape(x, 2, 6)), S_CURVE**2),
    (fuzzy.somewhat(fuzzy.complement(fuzzy.trapezoid(x, 2, 6, math.inf, math.inf))), np.sqrt(1 - RAMP)),
    (fuzzy.union(fuzzy.s_shape(x, 2, 6), fuzzy.gaussian(x, 0, 1)), np.maximum(S_CURVE, np.exp(-(GRID**2) / 2))),
]


@pytest.mark.parametrize("membership, truth", SHAPES)
def test_a_membership_and_its_cuts(membership, truth):
    np.testing.assert_allclose(evaluate(membership, [x], GRID[:, None]), truth, atol=1e-14)
    for alpha, strong in ((0.3, False), (0.8, True)):
        cut = fuzzy.alpha_cut(membership, alpha, strong=strong)
        assert not isinstance(cut, sp.ConditionSet)
        assert [bool(cut.contains(point)) for point in GRID[::6]] == (truth[::6] > alpha).tolist()


def test_cuts_at_the_extremes_are_exact():
    peak = fuzzy.triangle(x, 0.1, 0.4, 0.7)
    assert fuzzy.alpha_cut(peak, 1) == sp.FiniteSet(sp.Rational(2, 5))
    assert fuzzy.alpha_cut(peak, 1, strong=True) == sp.EmptySet
    assert fuzzy.alpha_cut(peak, 0, strong=True) == sp.Interval.open(sp.Rational(1, 10), sp.Rational(7, 10))
    assert fuzzy.alpha_cut([0.2, 0.5, 0.9], 0.5, strong=True).tolist() == [False, False, True]


def test_a_cut_with_no_closed_form_still_tests_points():
    cut = fuzzy.alpha_cut(fuzzy.Yager(2).union(fuzzy.gaussian(x, 0, 1), fuzzy.triangle(x, 0, 5, 9)), 0.5)
    assert 0 in cut and 5 in cut and 9 not in cut


def test_yager_connectives():
    a, b = np.random.default_rng(0).random((2, 50))
    np.testing.assert_allclose(fuzzy.Yager(1).intersection(a, b), np.maximum(0, a + b - 1), atol=1e-15)
    np.testing.assert_allclose(fuzzy.Yager(2).union(a, b), np.minimum(1, np.hypot(a, b)))
    np.testing.assert_allclose(fuzzy.Yager(3).complement(fuzzy.Yager(3).complement(a)), a, atol=1e-9)
    np.testing.assert_allclose(fuzzy.Yager(5000).union(a, b), np.maximum(a, b), atol=1e-3)
    symbolic = fuzzy.Yager(2.5).intersection(x, y)
    truth = 1 - np.minimum(1, ((1 - a) ** 2.5 + (1 - b) ** 2.5) ** 0.4)
    np.testing.assert_allclose(evaluate(symbolic, [x, y], np.column_stack([a, b])), truth, atol=1e-14)


def test_composition_against_its_definition():
    rng = np.random.default_rng(0)
    first, second = rng.random((3, 4)), rng.random((4, 5))
    truth = [[max(min(first[i, k], second[k, j]) for k in range(4)) for j in range(5)] for i in range(3)]
    assert fuzzy.compose(first, second).tolist() == truth
    assert fuzzy.compose([x, 0.5], [[0.25], [1]])[0].subs(x, 1) == 0.5


def test_modus_ponens_returns_the_conclusion():
    a, b = fuzzy.triangle(x, 0, 2, 4), fuzzy.triangle(y, 0, 5, 10)
    conclusion = fuzzy.compose(a, fuzzy.relation(a, b), over=(x, range(5)))
    np.testing.assert_allclose(*evaluate([conclusion, b], [y], GRID[:, None]).T)
    assert fuzzy.relation([1, 0.5], [0.5, 1], "product").tolist() == [[0.5, 1], [0.25, 0.5]]


def test_bad_input():
    for call in (
        lambda: fuzzy.triangle(x, 3, 2, 5),
        lambda: fuzzy.triangle(None, 1, 2, 5),
        lambda: fuzzy.gaussian(x, 0, 0),
        lambda: fuzzy.Yager(0),
        lambda: fuzzy.alpha_cut(x, 2),
        lambda: fuzzy.implies(x, y, "goedel"),
    ):
        with pytest.raises(SettingError):
            call()
    for degrees in ([[1.5], [0.2]], [], [[0.5], x], [sp.S(3)]):
        with pytest.raises(DataError):
            fuzzy.union(*degrees)


def test_a_cut_holds_no_point_where_the_set_is_undefined():
    assert fuzzy.alpha_cut(1 - sp.sqrt(x), 0.5) == sp.Interval(0, sp.Rational(1, 4))
