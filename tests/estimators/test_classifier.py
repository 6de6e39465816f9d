import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from matplotlib.figure import Figure
from scipy import optimize
from scipy.special import expit, log_softmax, logit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

from ufosym import Constraints, Pool, UFOClassifier, load, plot, save, to_python
from ufosym.core.errors import DataError, LimitError, SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Binomial

a, b = sp.symbols("a b")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 5, (400, 2)), columns=["a", "b"])
A, B = TABLE.to_numpy().T
LUCK = RNG.logistic(size=400)
YES = 1.3 * A - 4.4 + LUCK > 0
SCORES = np.column_stack([1.7 * A - 5.3, 0 * A, 2.4 * B - 7.6])
KINDS = np.array(["ash", "elm", "oak"])[(SCORES + RNG.gumbel(size=(400, 3))).argmax(axis=1)]


def quick(**settings):
    return UFOClassifier(**{"effort": 0.01, "n_jobs": 1, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def binary():
    return quick().fit(TABLE, YES)


@pytest.fixture(scope="module")
def three():
    return quick(effort=0.03).fit(TABLE, KINDS)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks(monkeypatch):
    monkeypatch.setattr("ufosym.search.settings.FIRST_QUOTA", 1e5)  # Its eighty fits need only the first few formulas.
    check_estimator(quick(effort=1e-6, max_size=12))


def test_a_linear_rule_gets_the_fit_and_the_errors_of_logistic_regression(binary):
    plain = LogisticRegression(C=1e9, tol=1e-10).fit(TABLE[["a"]], YES)
    p, design = plain.predict_proba(TABLE[["a"]])[:, 1], np.column_stack([np.ones(400), A])
    errors = np.sqrt(np.linalg.inv(design.T * p * (1 - p) @ design).diagonal())
    assert binary.expr_.free_symbols == {a} and binary.predict_proba(TABLE)[:, 1] == pytest.approx(p, abs=0.04)
    assert sorted(binary.stderr_.values()) == pytest.approx(sorted(errors), rel=0.1)
    assert binary.front_["error"][binary.selected_[0]] == pytest.approx(log_loss(YES, binary.predict_proba(TABLE)))
    low, high = binary.confidence_interval(TABLE)
    assert np.mean((low[:, 1] < expit(1.3 * A - 4.4)) & (expit(1.3 * A - 4.4) < high[:, 1])) > 0.8
    assert low == pytest.approx(1 - high[:, ::-1])


def test_several_classes_have_the_joint_maximum_and_the_joint_covariance(three):
    names, at = sp.symbols(list(three.params_)), np.array(list(three.params_.values()))
    scores = sp.lambdify([a, b, *names], three.form_)

    def logs(values):
        return log_softmax(np.column_stack(np.broadcast_arrays(*scores(A, B, *values))), axis=1)

    def loss(values):
        return -np.sum(logs(values) * (KINDS[:, None] == three.classes_))

    assert three.expr_[three.reference_] == 0 and loss(at) < optimize.minimize(loss, at).fun + 0.5
    slopes = optimize.approx_fprime(at, lambda values: logs(values).ravel(), 1e-7)
    covariance, p = np.linalg.inv(slopes.T * np.exp(logs(at)).ravel() @ slopes), three.predict_proba(TABLE)
    assert three.covariance_ == pytest.approx(covariance, rel=0.02, abs=1e-4)
    errors = np.sqrt(np.sum(slopes @ covariance * slopes, axis=1)).reshape(400, 3) / (1 - p)
    assert three.confidence_interval(TABLE)[1] == pytest.approx(expit(logit(p) + 1.96 * errors), abs=2e-3)


def test_models_save_pickle_export_and_select(binary, three, tmp_path):
    for model in (binary, three):
        save(model, tmp_path / "model.json")
        for twin in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
            assert (twin.predict(TABLE) == model.predict(TABLE)).all() and repr(clone(twin)) == repr(clone(model))
            assert np.array_equal(twin.confidence_interval(TABLE), model.confidence_interval(TABLE))
        exec(to_python(model), space := {})
        assert space["f"](A[0], B[0]) == pytest.approx(model.decision_function(TABLE)[0])
        for row, error in enumerate(model.front_["error"]):
            chosen = pickle.loads(pickle.dumps(model)).select(row)
            assert log_loss(YES if model is binary else KINDS, chosen.predict_proba(TABLE)) == pytest.approx(error)
        low, high = chosen.confidence_interval(TABLE)
        assert (low <= chosen.predict_proba(TABLE) + 1e-12).all() and "share" in chosen.summary()


def test_a_curve_shows_the_probability_and_the_outcomes(binary, three):
    ax = plot.curve(binary, TABLE, YES, "a", ax=Figure().subplots())
    along, heights = ax.lines[0].get_data()
    assert heights == pytest.approx(expit(sp.lambdify(a, binary.expr_)(along))) and "of True" in ax.get_ylabel()
    ax = plot.curve(three, TABLE, KINDS, "b", output=2, ax=Figure().subplots())
    assert ax.collections[-1].get_offsets()[:, 1].sum() == np.sum(KINDS == "oak")


def test_columns_that_each_tell_a_little_do_as_well_as_in_logistic_regression():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((3300, 20))
    y = X @ np.resize([0.3, -0.3], 20) + rng.logistic(size=3300) > 0
    losses = [
        log_loss(y[300:], m.fit(X[:300], y[:300]).predict_proba(X[300:])) for m in (quick(), LogisticRegression())
    ]
    assert losses[0] < 1.03 * losses[1]


def test_a_sample_keeps_a_rare_class_and_the_log_odds_of_the_whole_table():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(100_000)
    data = Dataset(x[:, None], (x - 6 + rng.logistic(size=len(x)) > 0) * 1.0)
    source, rows = Binomial().sampled(data, 2000, rng)
    sample = source.take(rows)
    assert 1800 < len(rows) <= 2000 and sample.y.sum() > 0.95 * data.y.sum()
    fit = optimize.minimize(lambda c: Binomial().negative_log(sample, c[0] * x[rows] + c[1]), [0.0, 0.0])
    assert fit.x == pytest.approx([1, -6], abs=0.2)


def test_separable_classes_give_a_finite_and_sharp_formula():
    model = quick(effort=0.02).fit(TABLE, A * B > 8)
    assert max(map(abs, model.params_.values())) < 1e4 and model.score(TABLE, A * B > 8) > 0.99
    assert log_loss(A * B > 8, model.predict_proba(TABLE)) < 0.03


def test_trials_are_the_same_as_a_row_for_each():
    dose, dead = np.arange(1.0, 7.0)[:, None], np.array([1, 4, 9, 13, 18, 20])
    outcomes = np.concatenate([np.arange(20) < count for count in dead]).astype(int)
    model = quick().fit(dose, dead, trials=20)
    assert model.expr_ == quick().fit(np.repeat(dose, 20, axis=0), outcomes).expr_
    assert model.predict_proba(dose)[:, 1] == pytest.approx(dead / 20, abs=0.08)


def test_a_class_weight_shifts_the_log_odds(binary):
    shift = quick(class_weight={True: 4}).fit(TABLE, YES).decision_function(TABLE) - binary.decision_function(TABLE)
    assert np.median(shift) == pytest.approx(np.log(4), abs=0.35)


def test_each_level_of_a_category_gets_its_own_log_odds():
    table = TABLE.assign(site=np.resize(["north", "south", "west"], 400))
    truth = 1.3 * A - 4 + table["site"].map({"north": -2.0, "south": 0.0, "west": 2.0})
    table["batch"] = pd.Categorical(np.arange(400) % 40)  # It tells nothing.
    model = quick().fit(table, truth + LUCK > 0)
    assert model.group_params_.index.tolist() == ["north", "south", "west"]
    assert np.diff(model.group_params_.iloc[:, 0]) == pytest.approx([2, 2], abs=0.9)
    assert "[site]" in str(model.expr_) and np.abs(model.predict_proba(table)[:, 1] - expit(truth)).mean() < 0.05


def test_a_pool_of_whole_weights_gives_a_scorecard():
    assert quick(pool=Pool([], w=[-4, -3, -2, -1, 1, 2, 3, 4])).fit(TABLE, A - 3 + LUCK > 0).expr_.subs(a, 3) == 0


def test_priors_describe_the_log_odds():
    falling = quick(constraints=Constraints(monotonic={"a": "decreasing"})).fit(TABLE, YES)
    assert (np.diff(falling.decision_function(TABLE.sort_values("a").assign(b=3.0))) <= 0).all()
    typed = quick(template="c*log(a) + d").fit(TABLE, YES)
    plain = LogisticRegression(C=1e9).fit(np.log(A)[:, None], YES)
    assert typed.predict_proba(TABLE) == pytest.approx(plain.predict_proba(np.log(A)[:, None]), abs=0.02)
    with pytest.warns(RuntimeWarning, match="no real value"):
        assert typed.predict_proba(TABLE[:1] * -1)[0] == pytest.approx([1 - YES.mean(), YES.mean()])
    ratio = quick(units={"a": "m", "b": "m"}).fit(TABLE, 4 * np.log(A / B) + LUCK > 0)
    assert ratio.decision_function(3 * TABLE) == pytest.approx(ratio.decision_function(TABLE)) and ratio.expr_.has(a)


@pytest.mark.parametrize(
    ("settings", "y", "given", "error", "words"),
    [
        ({}, A, {}, ValueError, "continuous"),
        ({}, A > 0, {}, DataError, "only one class"),
        ({}, np.arange(400) // 2, {}, LimitError, "200 classes"),
        ({}, np.where(np.arange(400) == 7, None, KINDS), {}, DataError, "missing value .* row 7"),
        ({}, YES * 3, {"trials": 2}, DataError, "3 successes out of 2"),
        ({"class_weight": {"fir": 2}}, KINDS, {}, SettingError, "'fir'"),
    ],
)
def test_refusals(settings, y, given, error, words):
    with pytest.raises(error, match=words):
        quick(**settings).fit(TABLE, y, **given)
