import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import special
from scipy.optimize import linprog

import ufosym
from ufosym import Constraints, FormulaRegressor, UFORegressor
from ufosym.core.errors import SettingError, ToleranceError

QUICK = {"effort": 0.01, "n_jobs": 1, "random_state": 0}
T = np.linspace(1, 8, 120)
X, Y = pd.DataFrame({"T": T}), special.k0e(T)


def worst(model, X=X, y=Y):
    return np.abs(model.predict(X) / y - 1).max()


@pytest.fixture(scope="module")
def model():
    return UFORegressor(tolerance=1e-6, **QUICK).fit(X, Y)


def test_the_model_is_the_cheapest_row_within_the_tolerance(model):
    front = model.front_
    for expr, error in zip(front["expr"], front["max_error"]):
        assert np.abs(sp.lambdify("T", expr)(T) / Y - 1).max() == pytest.approx(error, rel=1e-6)
    assert front[front["max_error"] <= 1e-6]["expr"].iloc[0] == model.expr_ and (front["cost"] == front["size"]).all()
    between = np.linspace(1, 8, 5001)
    assert worst(model, pd.DataFrame({"T": between}), special.k0e(between)) < 1.5e-6


def test_exports_state_the_range_and_the_error_of_the_selected_row(model, tmp_path):
    ufosym.save(model, tmp_path / "model.json")
    loaded = ufosym.load(tmp_path / "model.json")
    for row in (1, -1):
        comment = ufosym.to_fortran(loaded.select(row)).partition("module")[0]
        assert "T from 1 to 8" in comment and f"worst relative error is {worst(loaded):.3g}" in comment


def test_printing_rounds_no_constant(model):
    assert all(float(f"{size:.{digits}g}") == size for size, digits in model.printed_digits().items())
    assert len(model.printed_digits()) == len({abs(number) for number in model.expr_.atoms(sp.Float)}) > 0


def test_a_law_is_found_as_it_is():
    inputs = np.random.default_rng(0).uniform(1, 5, (100, 2))
    fitted = UFORegressor(tolerance=1e-3, **QUICK).fit(inputs, 3 * inputs[:, 0] / inputs[:, 1] ** 2)
    assert sp.nsimplify(fitted.expr_) == sp.sympify("3*x0/x1**2")


def test_a_miss_keeps_the_front_and_names_the_cause():
    missed = UFORegressor(tolerance=1e-6, max_size=9, **QUICK)
    with pytest.raises(ToleranceError, match="Raise max_size") as caught:
        missed.fit(X, Y)
    assert f"error of {worst(missed):.3g}" in str(caught.value) and missed.front_["size"].max() <= 9


def test_a_long_table_holds_on_every_row_under_constraints():
    t = np.random.default_rng(0).uniform(1, 8, (20_000, 1))
    positive = Constraints(positive=True)
    fitted = UFORegressor(absolute_tolerance=1e-4, constraints=positive, **QUICK).fit(t, special.k0e(t[:, 0]))
    assert np.abs(fitted.predict(t) - special.k0e(t[:, 0])).max() <= 1e-4


@pytest.mark.parametrize(
    "estimator", [FormulaRegressor("a + b*T", loss="max"), UFORegressor(loss="max", max_size=5, **QUICK)]
)
def test_the_loss_max_gives_equal_ripple(estimator):
    y = 3.3 + 2.345 * T + np.random.default_rng(0).exponential(0.1, len(T))
    A, ones = np.column_stack([T**0, T]), np.ones((len(T), 1))
    least = linprog([0, 0, 1], np.block([[A, -ones], [-A, -ones]]), np.r_[y, -y], bounds=(None, None)).fun
    assert np.abs(estimator.fit(X, y).predict(X) - y).max() == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({"tolerance": 5}, {}, "such as 0.01"),
        ({"cost": "time"}, {}, "only with a tolerance"),
        ({"tolerance": 0.1, "loss": "huber"}, {}, "cannot be used together"),
        ({"tolerance": 0.1}, {"y_error": 0.1}, "Leave out y_error"),
    ],
)
def test_bad_settings(settings, options, words):
    with pytest.raises(SettingError, match=words):
        UFORegressor(**settings).fit(X, Y, **options)
