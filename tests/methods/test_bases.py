"""Kaizen Programming, MARS and FFX: linear models over bases that each proposes in its own way."""

import numpy as np
import pytest
import sympy as sp
from scipy import stats

from ufosym import Pool
from ufosym.methods import FFXRegressor, KaizenRegressor, MARSRegressor
from ufosym.methods.base import Rows
from ufosym.methods.mars import _Forward

X, TEST = np.random.default_rng(0).uniform(1, 3, (2, 300, 3))
NOISE = np.random.default_rng(1).normal(0, 0.1, 300)
x0, x1, x2 = SYMBOLS = sp.symbols("x0:3")


def test_kaizen_finds_a_sum_of_ideas():
    model = KaizenRegressor(pool=Pool(["sin", "cos"]), random_state=0).fit(
        X[:30], 2 * np.sin(X[:30, 0]) + X[:30, 1] * X[:30, 2]
    )
    assert model.expr_ == 2 * sp.sin(x0) + x1 * x2


@pytest.mark.parametrize("slope", [0, 3])
def test_kaizen_keeps_the_intercept_of_an_exact_fit(slope):
    assert KaizenRegressor(random_state=0).fit(X, 2 + slope * X[:, 0]).expr_ == 2 + slope * x0


def test_kaizen_summary_is_that_of_a_textbook_regression():
    x, y = X[:, 0], 1 + 2 * X[:, 0] + NOISE
    model, line = KaizenRegressor(max_size=1, effort=0.005, random_state=0).fit(X[:, :1], y), stats.linregress(x, y)
    summary, misses = model.summary_, y - line.intercept - line.slope * x
    np.testing.assert_allclose(summary["coefficient"], [line.intercept, line.slope])
    np.testing.assert_allclose(summary["standard_error"], [line.intercept_stderr, line.stderr])
    np.testing.assert_allclose(summary["p"][1], line.pvalue, rtol=1e-6)
    np.testing.assert_allclose(summary["high"][1], line.slope + stats.t.ppf(0.975, 298) * line.stderr)
    deviance = -2 * stats.norm.logpdf(misses, scale=misses.std()).sum()
    assert model.statistics_["aic"] == pytest.approx(deviance + 4)
    assert model.statistics_["bic"] == pytest.approx(deviance + 2 * np.log(300))
    assert model.statistics_["adjusted_r2"] == pytest.approx(1 - (1 - line.rvalue**2) * 299 / 298)
    spread = np.sqrt(misses @ misses / 298 * (1 + 1 / 300 + (5 - x.mean()) ** 2 / (300 * x.var())))
    expected = line.intercept + 5 * line.slope + stats.t.ppf([0.05, 0.95], 298) * spread
    np.testing.assert_allclose(np.ravel(model.prediction_interval([[5.0]], 0.9)), expected)


def test_kaizen_keeps_only_significant_ideas():
    model = KaizenRegressor(significance=0.001, effort=0.05, random_state=0).fit(X, X[:, 0] / X[:, 1] + NOISE)
    assert (model.summary_["p"][1:] <= 0.001).all()
    assert model.score(TEST, TEST[:, 0] / TEST[:, 1]) > 0.99


def test_mars_adds_the_pair_that_an_exhaustive_search_would():
    y = np.sin(2 * X[:, 0]) * X[:, 1] + NOISE
    forward = _Forward(Rows(X, y, np.ones(300), SYMBOLS), 21, 2)

    def error(*more):
        columns = np.column_stack([*forward.columns, *more])
        return np.sum((columns @ np.linalg.lstsq(columns, y)[0] - y) ** 2)

    with np.errstate(all="ignore"):
        for _ in range(3):
            pairs = [
                (parent * np.maximum(0, gap), parent * np.maximum(0, -gap))
                for k, j, at in np.argwhere(np.isfinite(forward._state[3]))
                for parent, gap in [(forward.columns[forward.parents[at]], X[:, k] - forward.knots.values[k, j])]
            ]
            least = min(error(*pair) for pair in pairs)
            assert forward.step(1e-9) and error() == pytest.approx(least)


def test_mars_reports_the_gcv_of_its_formula():
    y = np.maximum(0, X[:, 0] - 2) * X[:, 1] + NOISE
    model = MARSRegressor(penalty=3).fit(X, y)
    terms = len(model.expr_.args)
    assert model.gcv_ == pytest.approx(
        np.mean((model.predict(X) - y) ** 2) / (1 - (terms + 1.5 * (terms - 1)) / 300) ** 2
    )
    assert model.score(TEST, np.maximum(0, TEST[:, 0] - 2) * TEST[:, 1]) > 0.99
    additive = MARSRegressor(max_degree=1, random_state=0).fit(X, y).expr_
    assert all(len(term.free_symbols) <= 1 for term in additive.args)


def test_mars_finds_little_in_noise():
    assert len(MARSRegressor(random_state=0).fit(X, NOISE).expr_.free_symbols) == 0


def test_ffx_gives_a_front_and_keeps_to_its_kinds():
    model = FFXRegressor(kinds=["products"], random_state=0).fit(X, X[:, 0] * X[:, 1] + NOISE)
    assert model.expr_.is_polynomial() and model.score(TEST, TEST[:, 0] * TEST[:, 1]) > 0.999
    assert model.front_["size"].is_monotonic_increasing and model.front_["error"].is_monotonic_decreasing
    assert model.select(0).expr_.is_number


def test_ffx_finds_a_ratio():
    def law(rows):
        return (1 + rows[:, 0]) / (rows[:, 1] + 2 * rows[:, 2])

    assert FFXRegressor(kinds=["denominator"], random_state=0).fit(X, law(X)).score(TEST, law(TEST)) > 0.99999


def test_mars_does_not_run_wild_on_a_few_odd_rows():
    rng = np.random.default_rng(0)
    misses = []
    for _ in range(8):
        rows, fresh = rng.lognormal(0, 1, (2, 150, 4))
        model = MARSRegressor().fit(rows, rows[:, 0] + rng.standard_t(2, 150))
        misses.append(np.std(model.predict(fresh) - fresh[:, 0]))
    assert np.median(misses) < 1
