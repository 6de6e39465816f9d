import json
import math
import time
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

from ufosym import parse
from ufosym.core.trees import size
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import LOSSES
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import holds_on_box
from ufosym.search.discovery import discover
from ufosym.search.problem import Problem

SYMBOLS = sp.symbols("a b c")


def problem(text, low=1.0, high=4.0, rows=300, noise=0.0, seed=0, loss="auto"):
    rng = np.random.default_rng(seed)
    X = rng.uniform(low, high, (rows, 3))
    y = evaluate(parse(text), SYMBOLS, X)
    return Problem(Dataset(X, y + noise * y.std() * rng.standard_normal(rows), SYMBOLS), LOSSES[loss])


def changed(problem, **fields):
    return replace(problem, data=replace(problem.data, **fields))


@pytest.mark.parametrize(
    "text",
    [
        "a*b/(4*pi*c^2)",
        "1.7*a^0.37*b^(2/3)",
        "a^3 - 2*a*b + 5",
        "3.7*a/(a + 0.85)",
        "c*exp(-2.3*a/b)",
        "sqrt(a^2 + b^2)",
        "a^b",
        "2.3*exp(-0.31*a)*cos(4.7*a + 0.6)",
        "c*(1 - exp(-0.6*a*b))",
    ],
)
def test_law_comes_back_exact_and_as_short(text):
    _, found = discover(problem(text), Budget(0.5)).chosen
    fresh = problem(text, 0.5, 6, seed=1)
    np.testing.assert_allclose(evaluate(found, SYMBOLS, fresh.data.X), fresh.data.y, rtol=1e-10, atol=1e-12)
    assert size(found) <= size(parse(text)) + 2


@pytest.mark.parametrize("text", ["a*b/(4*pi*c^2)", "3.7*a/(a + 0.85)", "a*(1 + 0.2*b^2)^(7/2)"])
def test_constants_are_tidy(text):
    assert discover(problem(text), Budget(0.5)).chosen[1] == parse(text)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_scale_makes_no_difference(scale):
    plain = problem("a*b/c + 2")
    _, found = discover(changed(plain, X=plain.data.X * scale, y=plain.data.y * scale), Budget(0.2)).chosen
    assert found == parse(f"a*b/c + {2 * scale}")


def test_same_answer_on_any_number_of_threads():
    hard = problem("sin(a*b*c)^3 + tanh(a - b)/c", noise=0.05)
    first, second = (discover(hard, Budget(0.06), seed=3, threads=threads) for threads in (1, 3))
    assert first == second


def test_noise_brings_no_spare_terms_or_columns():
    _, found = discover(problem("2.5*a*sin(b)", noise=0.1), Budget(0.1)).chosen
    coefficient, rest = found.as_coeff_Mul()
    assert rest == parse("a*sin(b)") and float(coefficient) == pytest.approx(2.5, abs=0.05)


def test_pure_noise_gives_a_constant():
    rows = problem("a")
    assert discover(changed(rows, y=np.random.default_rng(1).normal(5, 1, 300)), Budget(0.08)).chosen[1].is_number


def test_few_noisy_rows_are_not_interpolated():
    _, found = discover(problem("3*a^2", rows=8, noise=0.05), Budget(0.1)).chosen
    assert found.free_symbols == {SYMBOLS[0]} and size(found) <= 7


def test_few_rows_that_follow_a_simple_law_do_not_give_a_constant():
    n = np.array([-40.0, 1, 2, 3, 4, 5, 6, 7])
    y = (0.4 + 0.15 * 2**n) * (1 + 0.03 * np.random.default_rng(0).standard_normal(8))
    _, found = discover(Problem(Dataset(n[:, None], y, SYMBOLS[:1])), Budget(0.15)).chosen
    np.testing.assert_allclose(evaluate(found, SYMBOLS[:1], n[:, None]), y, rtol=0.15)


def test_noise_that_grows_with_the_target_is_found():
    rng = np.random.default_rng(0)
    X = 10 ** rng.uniform(0, 3, (300, 1))
    y = (2.3 * X[:, 0] ** 2 + 40) * (1 + 0.02 * rng.standard_normal(300))
    result = discover(Problem(Dataset(X, y, SYMBOLS[:1])), Budget(0.1))
    assert result.likelihood.spread.depends_on_f
    assert float(result.chosen[1].subs(SYMBOLS[0], 1)) == pytest.approx(42.3, rel=0.02)


def test_huber_loss_ignores_outliers():
    clean = problem("2*a*b", noise=0.01, loss="huber")
    _, found = discover(changed(clean, y=clean.data.y + 50 * (np.arange(300) % 15 == 0)), Budget(0.08)).chosen
    assert np.abs(evaluate(found, SYMBOLS, clean.data.X) / clean.data.y - 1).max() < 0.1


def test_rough_fit_has_no_pole_between_the_rows():
    rows = problem("Max(0, a) + b*c/2", -2, 2, rows=400, noise=0.5)
    heavy_tails = np.random.default_rng(2).standard_t(2, 400) * 0.3
    _, found = discover(changed(rows, y=rows.data.y + heavy_tails), Budget(0.1)).chosen
    assert found.free_symbols and holds_on_box(lambda box: box(found).defined, dict.fromkeys(SYMBOLS, (-2, 2)))


def test_categories_get_their_own_constants():
    rows = problem("a")
    codes = np.arange(300) % 3
    X, y = np.c_[rows.data.X[:, 0], codes], np.array([1.5, 2, 4])[codes] * rows.data.X[:, 0]
    error, found = discover(Problem(Dataset(X, y, SYMBOLS[:2], categories={1: 3})), Budget(0.2)).chosen
    assert error < 1e-12 and [float(found.subs({"a": 2, "b": code})) for code in range(3)] == pytest.approx(
        [3, 4, 8], rel=1e-14
    )
    assert (
        size(discover(Problem(Dataset(X, y, SYMBOLS[:2], categories={1: 3}), max_size=16), Budget(0.03)).chosen[1])
        <= 16
    )


def test_three_columns_among_many():
    X = np.random.default_rng(0).uniform(-2, 2, (600, 80))
    symbols = sp.symbols("x:80")
    _, found = discover(Problem(Dataset(X, X[:, 17] * X[:, 60] + np.exp(X[:, 44]), symbols)), Budget(0.5)).chosen
    assert found == parse("x17*x60 + exp(x44)")


def test_a_row_outside_the_sample_still_gets_a_value():
    X = np.random.default_rng(0).uniform(1, 4, (20_000, 1))
    y = np.sqrt(X[:, 0] - 0.9)
    X[-1], y[-1] = 0.5, 0.0
    assert math.isfinite(discover(Problem(Dataset(X, y, SYMBOLS[:1])), Budget(0.05)).chosen[0])


def test_interruption_keeps_the_best_so_far():
    def press_stop(fraction, best):
        raise KeyboardInterrupt

    result = discover(problem("sin(a*b*c)^3 + a"), Budget(100, report=press_stop), threads=2)
    assert result.interrupted and result.chosen[1].free_symbols


def test_state_carries_a_search_on():
    hard = problem("sin(a*b)/c + tanh(a - b)", noise=0.02)
    first = discover(hard, Budget(0.1))
    second = discover(hard, Budget(0.001), seed=5, state=json.loads(json.dumps(first.state)))
    assert second.chosen[0] <= first.chosen[0] * 1.02


@pytest.mark.parametrize("text", ["7/((a - 2)^2 + (b - 3)^2 + (c - 2.5)^2 + 1.3)", "c^2/sqrt(a^2 - a*b + 2*b^2 + 3*a)"])
def test_power_of_a_long_sum(text):
    assert discover(problem(text), Budget(0.2)).chosen[0] < 1e-12


def test_front_holds_short_formulas_even_when_time_is_up():
    result = discover(problem("sin(a*b*c)^3 + 3*a + b", noise=0.05), Budget(deadline=time.perf_counter() + 0.3))
    assert len(result.front) >= 2 and min(size(expr) for _, expr in result.front) == 1
