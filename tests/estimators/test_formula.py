import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import optimize, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from ufosym import FormulaRegressor
from ufosym.core.errors import DataError, LimitError, SettingError

# NIST's BoxBOD and its certified results.
BOD_X, BOD_Y = np.array([[1.0], [2], [3], [5], [7], [10]]), np.array([109.0, 149, 149, 191, 213, 224])
BOD = "b1*(1 - exp(-b2*x))"
LINE = np.linspace(1, 10, 60)[:, None]


def noise(count, seed=0):
    return np.random.default_rng(seed).standard_normal(count)


@pytest.mark.parametrize("start", [None, {"b1": 1, "b2": 1}, {"b1": 100, "b2": 0.75}, {"b2": 0.5}, {"b1": 5}])
def test_certified_values(start):
    model = FormulaRegressor(BOD, start=start).fit(BOD_X, BOD_Y)
    assert model.params_ == pytest.approx({"b1": 2.1380940889e02, "b2": 5.4723748542e-01}, rel=1e-9)
    assert model.stderr_ == pytest.approx({"b1": 1.2354515176e01, "b2": 1.0455993237e-01}, rel=1e-8)
    assert model.symbols_ == (sp.Symbol("x"),)
    assert float(model.expr_.subs("x", 3)) == pytest.approx(model.predict([[3]])[0], rel=1e-14)


@pytest.mark.parametrize(
    ("formula", "span", "truth"),
    [
        ("a*exp(-(x - m)^2/(2*s^2)) + c", (1.7e9, 1.7e9 + 600), {"a": 3e-20, "c": 1e-20, "m": 1.7e9 + 410, "s": 12}),
        ("a*sin(w*x + p)*exp(-k*x)", (0, 0.01), {"a": 5, "k": 150, "p": 0.7, "w": 21000}),
        ("A*exp(-E/(8.314*x))", (300, 400), {"A": 2e11, "E": 75000}),
        ("b + (t - b)/(1 + (e/x)^h)", (1e-9, 1e-6), {"b": 5, "e": 2e-7, "h": 2.5, "t": 95}),
        ("Piecewise((a, x < k), (a + b*(x - k), True))", (100, 200), {"a": 3, "b": 0.2, "k": 163}),
        ("a*log(x - b) + c", (1000, 1010), {"a": 2, "b": 999.5, "c": -4}),
    ],
)
def test_finds_its_own_start_at_any_scale(formula, span, truth):
    x = np.linspace(*span, 200)[:, None]
    exact = FormulaRegressor(formula, bounds={name: (value, value) for name, value in truth.items()})
    y = exact.fit(x, np.ones(200)).predict(x)
    measured = y + 1e-3 * y.std() * noise(200)
    found = FormulaRegressor(formula).fit(x, measured).predict(x)
    assert np.linalg.norm(found - measured) <= np.linalg.norm(y - measured)


def test_like_terms_keep_the_order_of_their_starts():
    x = np.arange(0.0, 330, 10)[:, None]
    y = 0.4 + 2 * np.exp(-0.013 * x[:, 0]) - 1.5 * np.exp(-0.022 * x[:, 0])
    for slow, fast in ("pq", "qp"):
        start = {"a": 50, "b": 100, "c": 100, slow: 1, fast: 2}
        found = FormulaRegressor("a + b*exp(-p*x) + c*exp(-q*x)", start=start).fit(x, y).params_
        assert (found[slow], found[fast]) == pytest.approx((0.013, 0.022))


@pytest.mark.parametrize("rows", [40, 30_000])
@pytest.mark.parametrize("absolute", [False, True])
def test_weights_and_error_bars_agree_with_curve_fit(rows, absolute):
    x, bars = np.linspace(0.1, 8, rows), np.linspace(0.02, 0.2, rows)
    y = 3 * x / (1.5 + x) + bars * noise(rows)
    values, covariance = optimize.curve_fit(lambda x, a, b: a * x / (b + x), x, y, (1, 1), bars, absolute)
    given = {"y_error": bars} if absolute else {"sample_weight": 7 / bars**2}
    model = FormulaRegressor("v = a*s/(b + s)").fit(pd.DataFrame({"other": x[::-1], "s": x}), y, **given)
    assert list(model.params_.values()) == pytest.approx(values, rel=1e-5)
    assert model.covariance_ == pytest.approx(covariance, rel=1e-3)


def test_a_peak_that_a_sample_would_miss():
    x = np.arange(60_000.0)[:, None]
    y = 5 * np.exp(-((x[:, 0] - 31234) ** 2) / 9**2) + 1 + 0.05 * noise(len(x))
    model = FormulaRegressor("a*exp(-(x - m)^2/s^2) + c", start={"a": 3, "m": 31230, "s": 6, "c": 0}).fit(x, y)
    assert model.params_ == pytest.approx({"a": 5, "c": 1, "m": 31234, "s": 9}, abs=0.2)


def test_intervals_of_a_line_are_the_textbook_ones():
    x, y = LINE[:8, 0], 2 + LINE[:8, 0] + noise(8)
    model, line = FormulaRegressor("a + b*x").fit(x[:, None], y), stats.linregress(x, y)
    deviation, t = np.std(y - line.intercept - line.slope * x, ddof=2), stats.t.ppf(0.95, 6)
    leverage, centre = 1 / 8 + (5 - x.mean()) ** 2 / (8 * x.var()), line.intercept + 5 * line.slope
    sides = np.array([-t, t])
    assert model.params_interval(0.9)["b"] == pytest.approx(line.slope + sides * line.stderr)
    assert np.ravel(model.confidence_interval([[5]], 0.9)) == pytest.approx(centre + sides * deviation * leverage**0.5)
    expected = centre + sides * deviation * (1 + leverage) ** 0.5
    assert np.ravel(model.prediction_interval([[5]], 0.9)) == pytest.approx(expected)


def test_an_ill_conditioned_polynomial():
    x = np.linspace(10, 11, 50)
    y = np.sin(3 * x)
    model = FormulaRegressor(" + ".join(f"c{k}*x^{k}" for k in range(6))).fit(x[:, None], y)
    assert model.predict(x[:, None]) == pytest.approx(np.polynomial.Polynomial.fit(x, y, 5)(x), abs=1e-6)


@pytest.mark.parametrize(
    ("loss", "objective"),
    [
        ("relative", lambda y, mean: np.sum((1 - mean / y) ** 2)),
        ("log", lambda y, mean: np.sum(np.log(mean / y) ** 2)),
        ("absolute", lambda y, mean: np.sum(np.abs(y - mean))),
        ("poisson", lambda y, mean: np.sum(mean - y - y * np.log(mean / y))),
    ],
)
def test_each_loss_reaches_its_minimum(loss, objective):
    x = LINE[:, 0]
    y = 1.0 + np.random.default_rng(0).poisson(200 * np.exp(-0.5 * x))
    model = FormulaRegressor("a*exp(-b*x)", loss=loss).fit(LINE, y)
    best = optimize.minimize(lambda p: objective(y, p[0] * np.exp(-p[1] * x)), (200, 0.5), method="Nelder-Mead")
    assert objective(y, model.predict(LINE)) <= best.fun * (1 + 1e-4)


@pytest.mark.parametrize("loss", ["huber", "absolute"])
def test_robust_losses_ignore_outliers(loss):
    y = 5 * np.exp(-0.4 * LINE[:, 0]) + 0.01 * noise(60)
    y[[20, 45, 59]] = 1000
    model = FormulaRegressor("a*exp(-b*x)", loss=loss).fit(LINE, y)
    assert model.params_ == pytest.approx({"a": 5, "b": 0.4}, rel=0.01)
    assert 0.001 < model.stderr_["a"] < 0.03


def test_the_noise_can_be_learned():
    truth = 200 * np.exp(-0.5 * LINE[:, 0])
    y = truth * np.exp(0.1 * noise(60))
    y[30] *= 30
    model = FormulaRegressor("a*exp(-b*x)", loss="auto").fit(LINE, y)
    assert model.params_ == pytest.approx({"a": 200, "b": 0.5}, rel=0.05)
    low, high = model.prediction_interval(LINE)
    assert (high - low) / truth == pytest.approx(0.4, rel=0.3)


def test_bounds():
    model = FormulaRegressor(BOD, bounds={"b1": (None, 200)}).fit(BOD_X, BOD_Y)
    held = FormulaRegressor(BOD, bounds={"b1": (200, 200)}).fit(BOD_X, BOD_Y)
    (expected,), _ = optimize.curve_fit(
        lambda x, b: 200 * (1 - np.exp(-b * x)), BOD_X[:, 0], BOD_Y, xtol=1e-14, ftol=1e-14
    )
    assert model.params_ == pytest.approx({"b1": 200, "b2": expected})
    assert held.params_ == pytest.approx(model.params_)
    assert held.stderr_["b1"] == 0 < held.stderr_["b2"]
    assert np.mean(held.confidence_interval(BOD_X), axis=0) == pytest.approx(held.predict(BOD_X))


def test_redundant_parameters_get_a_warning_and_no_finite_error():
    y = 6 * LINE[:, 0] + 1 + 0.1 * noise(60)
    with pytest.warns(ConvergenceWarning, match="a, b"):
        model = FormulaRegressor("a*b*x + c").fit(LINE, y)
    plain = FormulaRegressor("a*x + c").fit(LINE, y)
    assert model.stderr_ == pytest.approx({"a": np.inf, "b": np.inf, "c": plain.stderr_["c"]})
    assert np.allclose(model.confidence_interval(LINE), plain.confidence_interval(LINE))


def test_the_callers_symbols_come_back_and_numbers_stay():
    t, k = sp.Symbol("t", positive=True), sp.Symbol("k", real=True)
    model = FormulaRegressor(k * t**1.5, start={k: 1}).fit(pd.DataFrame({"t": LINE[:, 0]}), 2 * LINE[:, 0] ** 1.4)
    assert model.symbols_ == (t,) and model.expr_ == model.expr_.args[0] * t**1.5
    assert np.all(np.diff(model.prediction_interval(pd.DataFrame({"t": [2.0]})), axis=0) > 0)


def test_a_formula_with_no_parameters_is_scored():
    model = FormulaRegressor("2*x").fit(LINE, 2 * LINE[:, 0])
    assert model.params_ == model.stderr_ == {} and model.score(LINE, 2 * LINE[:, 0]) == 1


def test_rows_of_weight_zero_do_not_count():
    model = FormulaRegressor("a*log(x)").fit([[-1], [2], [3], [4]], [9, *np.log([4, 9, 16])], [0, 1, 1, 1])
    assert model.params_ == pytest.approx({"a": 2})


@pytest.mark.parametrize(
    ("model", "X", "given", "error", "words"),
    [
        (FormulaRegressor("a*t + b"), BOD_X, {}, SettingError, "uses no column"),
        (FormulaRegressor("a*x1 + b*x2"), np.hstack([BOD_X, BOD_X]), {}, SettingError, "x2, which is not a column"),
        (FormulaRegressor("a*x0 + x1"), BOD_X, {}, SettingError, "x1, which is not a column"),
        (FormulaRegressor("log(y) = a*x"), BOD_X, {}, SettingError, "only the target"),
        (FormulaRegressor(BOD, start={"B1": 1}), BOD_X, {}, SettingError, "Did you mean 'b1'"),
        (FormulaRegressor(BOD, start={"b1": 1}, bounds={"b1": (2, 3)}), BOD_X, {}, SettingError, "outside"),
        (FormulaRegressor(BOD, bounds={"b1": (3, 2)}), BOD_X, {}, SettingError, "bounds of b1"),
        (FormulaRegressor("a*log(4 - x)"), BOD_X, {}, DataError, "row 3"),
        (FormulaRegressor("a + b*x + c + d + e + f + g"), BOD_X, {}, DataError, "7 parameters"),
        (FormulaRegressor(BOD), BOD_X, {"y_error": [1, 1, 0, 1, 1, 1]}, DataError, "zero in row 2"),
        (FormulaRegressor(BOD, loss="poisson"), BOD_X, {"y_error": 1}, SettingError, "y_error"),
    ],
)
def test_refusals(model, X, given, error, words):
    with pytest.raises(error, match=words):
        model.fit(X, BOD_Y, **given)


def test_a_target_whose_squares_underflow_is_refused():
    with pytest.raises(LimitError, match="Change its unit"):
        FormulaRegressor(BOD).fit(BOD_X, 1e-170 * BOD_Y)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    reason = "It demands a good score on a table that the typed formula does not describe."
    check_estimator(FormulaRegressor("a*x0 + b"), expected_failed_checks={"check_regressors_train": reason})


def test_columns_are_picked_by_name():
    table = pd.DataFrame({"u": LINE[:, 0], "v": noise(60), "kind": pd.Categorical(["p", "q"] * 30)})
    y = 2 * table.u - table.v + (table.kind == "q")
    model = FormulaRegressor("a*u + b*v + c*kind").fit(table, y)
    assert model.predict(table.assign(note="text")[["v", "note", "kind", "u"]]) == pytest.approx(y)
    with pytest.raises(ValueError, match="missing:\n- v"):
        model.predict(table[["u", "kind"]])


def test_a_refit_forgets_the_names_and_values_of_the_last():
    model = FormulaRegressor("a*x0").fit(pd.DataFrame({"x0": LINE[:, 0]}), LINE[:, 0])
    other = FormulaRegressor("a*x0").fit(LINE, 5 * LINE[:, 0])
    assert model.fit(LINE, 3 * LINE[:, 0]).predict([[1]]) == pytest.approx(3)
    assert other.predict([[1]]) == pytest.approx(5) and not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("seed", range(6))
def test_a_quick_fit_takes_the_positive_mirror_image(seed):
    y = 3 * np.exp(-((LINE[:, 0] - 5) ** 2) / 2.5**2) + 0.01 * noise(60)
    found = FormulaRegressor("a*exp(-(x - m)^2/s^2)", random_state=seed).fit(LINE, y).params_
    assert found == pytest.approx({"a": 3, "m": 5, "s": 2.5}, rel=0.01)


def test_standard_errors_hold_at_extreme_sizes():
    y = 2 * LINE[:, 0] + noise(60)
    plain = FormulaRegressor("a*x").fit(LINE, y).stderr_["a"]
    assert FormulaRegressor("a*x").fit(LINE * 1e-70, y * 1e90).stderr_["a"] == pytest.approx(plain * 1e160)
    assert FormulaRegressor("a*x").fit(LINE, y, np.full(60, 1e307)).stderr_["a"] == pytest.approx(plain)


@pytest.mark.parametrize("labels", [range(1, 3), pd.Index([0, 1], dtype="int64")])
def test_numbered_columns_go_by_position(labels):
    table = pd.DataFrame({"kind": pd.Categorical(["p", "q"] * 30), "u": LINE[:, 0]}).set_axis(labels, axis=1)
    model = FormulaRegressor("a*x0 + b*x1").fit(table, 2 * LINE[:, 0] + np.tile([0, 3], 30))
    assert model.params_ == pytest.approx({"a": 3, "b": 2}) and model.categories_ == {"x0": ["p", "q"]}


def test_masked_values_are_missing():
    with pytest.raises(DataError, match="'x0' has a missing value .* row 59"):
        FormulaRegressor("a*x").fit(np.ma.masked_equal(LINE, 10), LINE[:, 0])
    with pytest.raises(DataError, match="'y' has a missing value .* row 0"):
        FormulaRegressor("a*x").fit(LINE, np.ma.masked_equal(LINE[:, 0], 1))


def test_a_setting_that_cannot_be_compared_is_named():
    with pytest.raises(SettingError, match="loss must be"):
        FormulaRegressor("a*x", loss=np.array([1, 2])).fit(LINE, LINE[:, 0])
