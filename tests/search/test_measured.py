"""The default choice on tables as experiments give them."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp

from ufosym import UFORegressor
from ufosym.fitting.likelihoods import LOSSES, Noise
from ufosym.fitting.likelihoods.tails import StudentT
from ufosym.search import settings
from ufosym.search.proposers import PROPOSERS

x0, x1 = sp.symbols("x0 x1")


def fit(X, y, effort=0.05, **options):
    return UFORegressor(effort=effort, n_jobs=1, random_state=0, **options).fit(np.reshape(X, (len(y), -1)), y)


def worst_miss(model, law, low, high):
    grid = np.linspace(low, high, 4001)
    return np.abs(model.predict(grid[:, None]) - law(grid)).max()


def test_a_mistyped_value_is_listed_and_gets_no_term():
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 5, 80)
    y = 3 * x - 2 + rng.normal(0, 0.1, 80)
    y[17] *= 10
    model = fit(x, y)
    assert worst_miss(model, lambda x: 3 * x - 2, 1, 5) < 0.1
    assert list(model.outliers_) == [17]


def test_one_bad_row_leaves_a_law_exact():
    X = np.random.default_rng(1).uniform(1, 5, (150, 2))
    y = X[:, 0] / X[:, 1]
    y[9] += 20
    assert fit(X, y, effort=0.1).expr_ == x0 / x1


def test_seven_rows_of_a_peak_give_a_peak():
    x = np.arange(1.0, 8)
    law = lambda x: 9 * np.exp(-(((x - 4.2) / 1.5) ** 2))  # noqa: E731
    assert worst_miss(fit(x, law(x) + np.random.default_rng(0).normal(0, 0.15, 7)), law, 1, 7) < 0.6


def test_the_lines_of_a_noisy_spectrum_keep_their_profile():
    x, lines = np.linspace(0, 50, 400), ((6, 8, 1.0), (3, 19, 1.6), (9, 30, 0.8), (4, 35, 1.8))
    law = lambda x: sum(height / (1 + ((x - centre) / width) ** 2) for height, centre, width in lines)  # noqa: E731
    assert worst_miss(fit(x, law(x) + np.random.default_rng(0).normal(0, 0.05, 400), effort=0.5), law, 0, 50) < 0.08


def test_copied_rows_are_no_evidence():
    rng = np.random.default_rng(1)
    model = fit(np.repeat(rng.uniform(1, 5, (15, 2)), 6, axis=0), np.repeat(rng.normal(size=15), 6))
    assert not model.expr_.free_symbols


def test_a_wide_table_of_noise_gives_a_constant():
    rng = np.random.default_rng(1)
    assert not fit(rng.normal(size=(30, 60)), rng.normal(size=30)).expr_.free_symbols


def test_errors_shared_by_a_setting_are_not_fitted():
    rng = np.random.default_rng(1)
    x = np.repeat(np.arange(1.0, 9), 15)
    model = fit(x, 2 * x + 5 + np.repeat(rng.normal(0, 0.3, 8), 15) + rng.normal(0, 0.05, 120))
    assert sp.degree(model.expr_, x0) == 1 and "shared" in model.noise_


def test_a_drifting_error_is_not_fitted():
    rng, x, drift = np.random.default_rng(1), np.linspace(1, 9, 200), np.zeros(200)
    for k in range(1, 200):
        drift[k] = 0.9 * drift[k - 1] + rng.normal(0, 0.05)
    model = fit(x, 1.7 * x + 4 + drift, effort=0.1)
    assert sp.degree(model.expr_, x0) == 1 and "correlation" in model.noise_


def test_small_values_count_in_data_over_decades():
    rng = np.random.default_rng(1)
    mass = 10 ** rng.uniform(-2, 4, 60)
    model = fit(mass, 8 * mass**0.75 * np.exp(rng.normal(0, 0.4, 60)))
    assert "log-normal" in model.noise_
    assert model.predict([[0.01], [1e4]]) == pytest.approx(8 * np.array([0.01, 1e4]) ** 0.75, rel=0.3)


def test_a_jump_is_placed():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 10, 200)
    model = fit(x, x + 4.0 * (x > 6.3) + rng.normal(0, 0.05, 200), effort=0.1)
    assert model.predict([[6.0], [6.6]]) == pytest.approx([6.0, 10.6], abs=0.05)


def test_a_column_far_from_zero_is_centred():
    year = np.arange(1990.0, 2030, 0.5)
    y = 370 + 2 * (year - 2000) + 0.013 * (year - 2000) ** 2 + np.random.default_rng(1).normal(0, 0.2, 80)
    model = UFORegressor(effort=0.05, n_jobs=1, random_state=0).fit(pd.DataFrame({"year": year}), y)
    terms = [float(term.subs("year", 2015)) for term in sp.Add.make_args(model.expr_)]
    assert max(map(abs, terms)) < 2 * y.max()


def test_rare_rows_of_a_large_table_are_found():
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.uniform(1, 2, 60_000), np.zeros(60_000)])
    X[rng.choice(60_000, 12, replace=False), 1] = rng.uniform(1, 2, 12)
    assert fit(X, 3 * X[:, 0] + 500 * X[:, 1], effort=0.1).expr_ == 3 * x0 + 500 * x1


def test_the_result_says_why_it_stopped_and_what_gained():
    X = np.random.default_rng(1).uniform(1, 5, (100, 2))
    model = fit(X, X[:, 0] * np.sin(X[:, 1]) + 2, effort=0.2)
    assert "exact" in model.stop_
    assert model.gains_ and set(model.gains_) <= {*PROPOSERS, "seed", "migration"}


def test_a_new_likelihood_is_one_line(monkeypatch):
    monkeypatch.setitem(LOSSES, "student", Noise(tail=StudentT()))
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 5, 100)
    model = fit(x, 3 * x + 0.05 * rng.standard_cauchy(100), loss="student")
    assert worst_miss(model, lambda x: 3 * x, 1, 5) < 0.05 and "heavy tails" in model.noise_


def test_a_new_proposer_is_one_function_and_a_share(monkeypatch):
    from ufosym.mold.tree import block, product, term, variable, write

    def threefold_sine(race):
        part = variable(int(race.library.variables[0]))
        for _ in range(3):
            part = block(race.library.index["sin"], 1.0, term(7.0, False, part))
        race.run([write(product(part))])

    monkeypatch.setitem(PROPOSERS, "threefold sine", threefold_sine)
    monkeypatch.setitem(settings.CLEAN.strategy, "threefold sine", 0.5)
    x = np.random.default_rng(1).uniform(1, 5, 100)
    model = fit(x, np.sin(7 * np.sin(7 * np.sin(7 * x))))
    assert model.expr_ == sp.sin(7 * sp.sin(7 * sp.sin(7 * x0))) and "threefold sine" in model.gains_


@pytest.mark.parametrize("low", [0.0, 1000.0])
def test_a_sigmoid_is_written_about_its_midpoint_and_survives_being_read_back(low):
    x = np.linspace(low, low + 20, 60)
    law = lambda x: 5 / (1 + np.exp(-0.9 * (x - low - 8.3)))  # noqa: E731
    model = fit(x, law(x) + np.random.default_rng(1).normal(0, 0.03, 60), effort=0.1)
    assert all(1e-3 < abs(number) < 1e4 for number in model.expr_.atoms(sp.Float))
    assert sp.lambdify(x0, sp.sympify(str(model.expr_)))(x) == pytest.approx(law(x), abs=0.05)


def test_a_survey_of_many_small_effects_is_fitted_to_its_noise():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1200, 12)) + rng.normal(size=(1200, 1))
    truth = X[:, :6] @ [1, -0.7, 0.5, 0.4, -0.3, 0.3] + 1.5 * np.maximum(X[:, 6] - 0.5, 0) + 0.3 * X[:, 7] * X[:, 8]
    model = fit(X[:600], truth[:600] + rng.normal(0, 0.5, 600), effort=0.06)
    assert np.sqrt(np.mean((model.predict(X[600:]) - truth[600:]) ** 2)) < 0.15


def test_the_staircase_of_the_last_digit_is_not_fitted():
    x = np.random.default_rng(1).uniform(0.5, 2.5, 60)
    model = fit(x, np.round(1.447 - 0.014 * x, 2), effort=0.2)
    assert worst_miss(model, lambda x: 1.447 - 0.014 * x, 0.6, 2.4) < 0.003


def test_a_law_that_few_rows_lift_above_the_noise_is_not_taken_for_outliers():
    rng = np.random.default_rng(0)
    X = rng.uniform(-50, 50, (400, 3))
    y = (X[:, 0] + X[:, 1]) / X[:, 2]
    model = fit(X, y + 0.1 * np.std(y) * rng.normal(size=400), effort=0.15)
    assert model.score(X, y) > 0.99


def test_rounding_keeps_a_small_term_that_the_logarithm_needs():
    x = np.append(np.geomspace(0.01, 5, 59), 60.0)
    y = (3 * np.exp(-x) + 1e-3) * np.exp(np.random.default_rng(0).normal(0, 0.7, 60))
    assert abs(np.log(fit(x, y, loss="log").predict([[60.0]])[0] / 1e-3)) < 3
