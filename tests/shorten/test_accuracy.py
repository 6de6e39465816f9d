import math
import re

import mpmath
import numpy as np
import pytest
import sympy as sp
from matplotlib.figure import Figure
from scipy import special

import ufosym
from ufosym import Pool, compress
from ufosym.core.errors import DataError, SettingError, ToleranceError
from ufosym.core.trees import size
from ufosym.shorten.costs import constants
from ufosym.shorten.minimax.banks import sparse_ratios
from ufosym.shorten.minimax.screening import Screening
from ufosym.shorten.minimax.writing import formulas
from ufosym.shorten.poles import is_regular, with_held_inputs, with_margins
from ufosym.shorten.refitting import refitted
from ufosym.shorten.results import Accuracy
from ufosym.shorten.sources import quick_values
from ufosym.shorten.targets import FunctionTarget
from ufosym.shorten.taylor_models import CentredEnclosure
from ufosym.shorten.tolerance import Tolerance

x, y = sp.symbols("x y")
QUICK = {"effort": 0.01, "n_jobs": 1}


def values(expr, *columns):
    return sp.lambdify((x, y)[: len(columns)], expr)(*columns)


def target_of(function, low, high, tolerance=1e-3):
    ends, rng = np.array([[low], [high]], dtype=float), np.random.default_rng(0)
    return FunctionTarget(lambda X: function(X[:, 0]), [x], ends, Tolerance(tolerance), rng)


@pytest.fixture(scope="module")
def erfcx():
    def function(u):
        assert u.min() >= 0 and u.max() <= 10
        return special.erfcx(u)

    return compress(function, {x: (0, 10)}, 1e-6, cost="constants", return_model=True, **QUICK)


def test_a_callable_is_matched_with_no_more_constants_than_the_minimax_rational(erfcx):
    grid = np.linspace(0, 10, 100_001)
    worst = np.abs(values(erfcx.expr_, grid) / special.erfcx(grid) - 1).max()
    assert worst <= 1e-6 and erfcx.error_ == pytest.approx(worst, rel=0.01) and constants(erfcx.expr_) <= 8
    assert np.isfinite(values(erfcx.expr_, np.linspace(-1, 11, 10_001))).all()
    assert (
        max(len(f"{abs(float(number)):.15e}".split("e")[0].rstrip("0")) for number in erfcx.expr_.atoms(sp.Float)) < 11
    )


def test_the_front_rises_in_cost_and_falls_in_error(erfcx):
    front = erfcx.front_
    assert len(front) > 3 and (np.diff(front["cost"]) > 0).all() and (np.diff(front["error"]) < 0).all()
    assert front[front["error"] <= 1e-6]["expr"].iloc[0] == erfcx.expr_


def test_latex_keeps_the_digits_that_the_tolerance_needs(erfcx):
    printed = {float(text) for text in re.findall(r"\d+\.\d+", ufosym.to_latex(erfcx))}
    assert printed >= {size for number in erfcx.expr_.atoms(sp.Float) if (size := abs(float(number))) % 1 > 1e-3}


def test_a_model_is_saved_and_drawn_between_its_limits(erfcx, tmp_path):
    ufosym.save(erfcx, tmp_path / "model.json")
    model, grid = ufosym.load(tmp_path / "model.json"), np.linspace(0, 10, 200)
    assert model.export_notes() == erfcx.export_notes() and (model.predict(grid) == erfcx.predict(grid)).all()
    ax = ufosym.plot.residuals(model, grid, special.erfcx(grid), ax=Figure().subplots())
    along, errors = ax.collections[0].get_offsets().T
    assert (along == grid).all() and 0.9 * model.error_ < np.abs(errors).max() <= 1e-6
    assert {line.get_ydata()[0] for line in ax.lines} == {-1e-6, 0, 1e-6}
    steps, limit = ufosym.plot.front(model, ax=Figure().subplots()).lines
    assert list(steps.get_xdata()) == list(model.front_["cost"]) and limit.get_ydata()[0] == 1e-6


@pytest.mark.parametrize(
    ("formula", "truth", "low", "high"),
    [("elliptic_k(x)", special.ellipk, 0, 0.9), ("digamma(x)", special.digamma, 2, 50), (sp.zeta, special.zeta, 2, 6)],
)
def test_special_functions_give_way_to_elementary_ones(formula, truth, low, high):
    short, grid = compress(formula, {x: (low, high)}, 1e-6, **QUICK), np.linspace(low, high, 10_001)
    assert {call.func for call in short.atoms(sp.Function)} <= {sp.exp, sp.log, sp.tanh, sp.sin, sp.cos}
    assert np.abs(values(short, grid) / truth(grid) - 1).max() <= 1e-6


def test_an_integral_and_a_function_that_scipy_has_only_in_part():
    grid = np.linspace(1, 3, 101)
    short = compress(sp.Integral(sp.exp(-(y**2)), (y, 0, x)), {x: (1, 3)}, 1e-3, **QUICK)
    assert values(short, grid) == pytest.approx(special.erf(grid) * math.sqrt(math.pi) / 2, rel=1e-3)
    found = quick_values(sp.uppergamma(y, x), [x, y])(np.array([[2.0, 0.3], [2.0, -0.3]]))
    assert found == pytest.approx([float(mpmath.gammainc(order, 2)) for order in (0.3, -0.3)], rel=1e-12)


def test_two_inputs_go_by_name_and_hold_at_the_corners():
    short = compress(lambda y, x: special.ive(x, y), {x: (0, 1), y: (1, 3)}, 1e-3, **QUICK)
    grid = np.meshgrid(np.linspace(0, 1, 201), np.linspace(1, 3, 201))
    assert np.abs(values(short, *grid) / special.ive(*grid) - 1).max() <= 1e-3


def test_an_absolute_tolerance_a_function_of_numbers_and_a_pool():
    short = compress(math.erf, {x: (0, 2)}, absolute_tolerance=1e-5, pool=Pool([]), **QUICK)
    grid = np.linspace(0, 2, 10_001)
    assert np.abs(values(short, grid) - special.erf(grid)).max() <= 1e-5 and not short.atoms(sp.Function)


def test_pieces_meet_at_a_jump_and_a_kink():
    def function(u):
        return np.where(u < np.pi / 4, 1 + u, 4 + np.abs(u - 1.5))

    short, grid = compress(function, {x: (0, 2)}, 1e-6, **QUICK), np.linspace(0, 2, 200_001)
    assert len(short.args) == 3 and np.abs(values(short, grid) / function(grid) - 1).max() <= 1e-6


def test_the_inverse_langevin_function_has_one_solution():
    short = compress("y = coth(x) - 1/x", {y: (0, 0.9)}, 1e-3, **QUICK)
    assert short.lhs == x
    for root in (1.0, 3.0, 9.0):
        assert float(short.rhs.subs(y, mpmath.coth(root) - 1 / root)) == pytest.approx(root, abs=1e-3 * max(root, 1.6))


def test_keplers_equation_needs_no_range_for_its_unknown():
    short = compress("M = E - e*sin(E)", {"M": (1, 3), "e": (0, 0.3)}, 1e-2, **QUICK)
    assert str(short.lhs) == "E" and float(short.rhs.subs({"M": 2 - 0.2 * math.sin(2), "e": 0.2})) == pytest.approx(
        2, 0.01
    )


def test_a_tolerance_out_of_reach_says_how_near_it_came():
    with pytest.raises(ToleranceError, match=r"nearest.* error of 0\.00") as caught:
        compress(lambda u, v: 1 + np.sin(1e6 * u * v) / 1e3, {x: (1, 2), y: (1, 2)}, 1e-5, **QUICK)
    assert caught.value.model.error_ == pytest.approx(1e-3, rel=0.3)


def test_a_refit_has_equal_ripple():
    # The best line for 1/x on (1, 2) in relative error is (12 - 4*x)/8.5, which is off by 1/17.
    line, error = refitted(1.4 - 0.5 * x, target_of(np.reciprocal, 1, 2))
    assert error == pytest.approx(1 / 17, rel=1e-3) and float(line.subs(x, 0)) == pytest.approx(24 / 17, rel=1e-3)


def test_poles_are_refused_in_the_range_and_clamped_in_its_margin():
    target, inside, beyond = target_of(np.exp, 1, 2), np.linspace(1, 2, 101), np.linspace(0.9, 2.1, 1201)
    assert not is_regular(1 / ((x - 1.5) ** 2 - 1e-14), target)
    assert with_margins(far := x / (x - 2.11), target) == far
    for near in (x / (x - 2.01), sp.log(x - 0.95), sp.sqrt(x - 1)):
        safe = with_margins(near, target)
        assert size(safe) == size(near) + 2 and np.abs(values(safe, beyond)).max() < 1e3
        assert values(safe, inside) == pytest.approx(values(near, inside))


def test_one_held_input_guards_several_poles_and_only_on_their_side():
    target, inside = target_of(np.exp, 1, 2), np.linspace(1, 2.1, 101)
    safe = with_held_inputs(near := sp.log(x - 0.95) / (x - 0.92) + sp.exp(1 / (x - 0.99)), target)
    assert constants(safe) == constants(near) + 1 and values(safe, inside) == pytest.approx(values(near, inside))
    assert values(safe, np.linspace(0.9, 1, 11)) == pytest.approx(float(near.subs(x, 1)))


def test_a_range_may_end_on_a_logarithmic_singularity():
    short = compress(special.ellipe, {x: (0, 1)}, 1e-6, cost="constants", effort=0.03, n_jobs=1)
    grid = 1 - np.append(np.geomspace(1e-16, 1, 20_001), 0)
    assert np.abs(values(short, grid) / special.ellipe(grid) - 1).max() <= 1e-6 and constants(short) <= 10


def test_the_check_comes_close_to_an_end_but_not_into_the_rounding_of_the_function():
    bump = 1e-2 * sp.exp(-((sp.log(x + 1e-99) + 30) ** 2))  # At x = 1e-13.
    assert target_of(np.exp, 0, 1).check(sp.exp(x) + bump)[0] == pytest.approx(1e-2, rel=0.05)
    with np.errstate(all="ignore"):
        target = target_of(lambda u: (1 - np.cos(u)) / u**2, 0, 1)
    assert target.check(2 * (sp.sin(x / 2) / x) ** 2)[0] < 1e-3


@pytest.mark.parametrize("near", [sp.log(x) + 1 / x, x**-2, 1 / (x - 0.03), 1 / (x + 1)])
def test_a_margin_reaches_across_zero(near):
    safe, inside = with_margins(near, target_of(np.log, 0.5, 20)), np.linspace(0.5, 20, 101)
    assert np.abs(values(safe, np.append(np.linspace(-1.45, 0.5, 1951), 0))).max() < 100
    assert values(safe, inside) == pytest.approx(values(near, inside))


@np.errstate(all="ignore")
def test_a_bank_of_terms_finds_a_sparse_ratio_with_distant_and_half_exponents():
    def function(u, v):
        return (u**6 + 3 * v**1.5) / (2 * u**2.5 * v + 5 / u**3)

    ends, rng = np.array([[1.0, 1.0], [2.0, 3.0]]), np.random.default_rng(0)
    target = FunctionTarget(lambda X: function(*X.T), [x, y], ends, Tolerance(1e-5), rng)
    screening = Screening(target, constants, (), lambda: True)
    design = screening.design(screening.choices.plain, centred=False)
    within = (ratio for ratio in sparse_ratios(design, screening.aim, 32, 24) if ratio.error <= target.limit)
    short = formulas(design, min(within, key=lambda ratio: ratio.count))[0]
    grid = np.meshgrid(np.linspace(1, 2, 101), np.linspace(1, 3, 101))
    assert values(short, *grid) == pytest.approx(function(*grid), rel=1e-9) and constants(short) == 3


@pytest.mark.parametrize(("high", "overflows"), [(20, False), (2e7, True)])
def test_the_notes_tell_when_single_precision_would_overflow(high, overflows):
    notes = Accuracy({"x": (1, high)}, Tolerance(1e-3), 0, "a grid").notes(x**6 / (x**7 + 2), 1e-4)
    assert ("overflow in single" in notes[-1]) == overflows


def test_a_divisor_in_a_root_and_its_square_is_proved_though_its_terms_cancel():
    target, root = target_of(np.exp, 1, 30), sp.sqrt(x)
    assert is_regular(1 / (sp.expand((root - 3) ** 4) + 1e-6), target)
    assert not is_regular(1 / (sp.expand((root - 3) ** 4) - 1e-11), target)


@pytest.mark.parametrize("seed", range(5))
def test_centred_bounds_hold_for_powers_of_any_kind(seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        a, b, c, d = rng.choice([-7, -1, -0.5, 0.3, 1.5, 2, 12], 4).tolist()
        low, width = rng.uniform(1, 2), 10 ** rng.uniform(-2, 0.5)
        total = x**a * y**b / low ** (a + b) - (x + y) ** c / (2 * low) ** c + (x - y) * y**d / low**d
        least, most, _ = CentredEnclosure(dict.fromkeys((x, y), (low, low + width)))(total)
        found = values(total, *np.meshgrid(*[np.linspace(low, low + width, 30)] * 2))
        assert least <= found.min() and found.max() <= most


@pytest.mark.parametrize("seed", range(5))
def test_centred_bounds_hold_every_value(seed):
    rng = np.random.default_rng(seed)
    roots = rng.uniform(99, 102, 3)
    polynomial = sp.expand((x - roots[0]) * (x - roots[1]) * (x - roots[2] + sp.log(y)))
    low, high, _ = CentredEnclosure({x: (100, 101), y: (1, 2)})(polynomial)
    found = values(polynomial, *np.meshgrid(np.linspace(100, 101, 50), np.linspace(1, 2, 50)))
    assert low <= found.min() and found.max() <= high and high - low < 20


@pytest.mark.parametrize(
    ("function", "ranges", "settings", "kind", "words"),
    [
        (np.exp, {x: (0, 1)}, {"tolerance": 0}, SettingError, "Give a tolerance"),
        (np.exp, None, {}, SettingError, "needs a range"),
        (np.exp, {x: (0, 1), y: (0, 1)}, {}, SettingError, "takes 1 argument"),
        (lambda u, v: u, {x: (0, 1)}, {}, SettingError, "one argument for each"),
        (lambda u: u[:3], {x: (0, 1)}, {}, DataError, "one value for each"),
        (lambda u: None, {x: (0, 1)}, {}, DataError, "must give numbers"),
        (np.exp, {x: (0, 1)}, {"cost": "flops"}, SettingError, "cost must be"),
        (np.exp, {x: (0, 1)}, {"absolute_tolerance": -1}, SettingError, "absolute_tolerance"),
        (("x", "x"), {x: (0, 1)}, {"return_model": True}, SettingError, "one output"),
    ],
)
def test_bad_input(function, ranges, settings, kind, words):
    with pytest.raises(kind, match=words):
        compress(function, ranges, **{"tolerance": 1e-3, **QUICK, **settings})
