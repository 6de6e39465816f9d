import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import brentq
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_validate
from sklearn.utils.estimator_checks import check_estimator

import ufosym
from ufosym.core.errors import DataError, LimitError, SettingError
from ufosym.fuzzy import TakagiSugenoRegressor
from ufosym.networks import FunctionalNetwork, FunctionalNetworkClassifier, FunctionalNetworkRegressor, IterateRegressor
from ufosym.networks.learning.selection import Selector, empty_model

X = np.random.default_rng(0).uniform(0.2, 1.5, (120, 3))
a, b, c = X.T


@pytest.mark.parametrize(
    "estimator",
    [
        FunctionalNetworkRegressor(degree=1),
        FunctionalNetworkClassifier(degree=1, selection="forward-backward"),
        IterateRegressor(degree=1, column=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_protocol(estimator):
    repeats = {"check_sample_weight_equivalence_on_dense_data": "Repeating a row changes the count of rows."}
    check_estimator(estimator, expected_failed_checks=repeats, on_skip=None)


@pytest.mark.parametrize("selection", ["exhaustive", "forward-backward", "backward-forward"])
def test_the_forty_point_example(selection):
    found = 0
    for rng in map(np.random.default_rng, range(20)):
        points = rng.uniform(size=(40, 2))
        y = np.sqrt(points[:, 0] + points[:, 1] ** 2 + rng.uniform(-0.005, 0.005, 40))
        found += str(FunctionalNetworkRegressor(selection=selection).fit(points, y).terms_) == "[y**2, x0, x1**2]"
    assert found >= 18


@pytest.mark.parametrize("seed", range(5))
def test_exhaustive_search_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 7)) + 0.2 * rng.normal(size=(30, 7))
    y = columns @ rng.normal(size=7) + 0.3 * rng.normal(size=30)

    def length(chosen):
        return 15 * np.log(np.linalg.lstsq(columns[:, chosen], y)[1][0] / 30) + 2 * len(chosen)

    best = min((list(s) for k in range(1, 8) for s in itertools.combinations(range(7), k)), key=length)
    assert sorted(Selector("exhaustive", 2, 7).select(empty_model(columns, y, 0), 7).terms) == best


@pytest.mark.parametrize(
    "settings, y, formula",
    [
        ({"family": "auto"}, np.log(a + b**2 + c), "log(x0 + x1**2 + x2)"),
        ({"family": ["log(t)", "t"]}, a**2 * b, "x0**2*x1"),
        ({"family": {"x0": "fourier"}}, np.sin(2 * a) + 3 * b, "3*x1 + sin(2*x0)"),
        ({}, -np.sqrt(a + b), "-sqrt(x0 + x1)"),
        ({"model": "associative", "family": "power"}, a * b * c, "x0*x1*x2"),
        ({"model": "separable"}, a * b**2 + 3 * c + 1, "x0*x1**2 + 3*x2 + 1"),
    ],
)
def test_exact_laws(settings, y, formula):
    assert str(FunctionalNetworkRegressor(**settings).fit(X, y).expr_) == formula


def test_the_nested_model_needs_no_monotone_outer_function():
    y = (a + b**2 - 2 * c) ** 2
    assert FunctionalNetworkRegressor("nested").fit(X, y).predict(X) == pytest.approx(y, abs=1e-7)


def test_a_scale_with_no_closed_inverse_predicts_exports_and_saves(tmp_path):
    def truth(points):
        return np.array([brentq(lambda t, s=s: t**3 + t - s, -9, 9, xtol=1e-15) for s in points @ [3, -2, 0]])

    model = FunctionalNetworkRegressor().fit(X, truth(X))
    assert isinstance(model.expr_, ufosym.Routine)
    assert model.predict(3 * X) == pytest.approx(truth(3 * X), abs=1e-11)
    assert "double" in str(ufosym.to_c(model))
    ufosym.save(model, tmp_path / "model.json")
    assert np.array_equal(ufosym.load(tmp_path / "model.json").predict(X), model.predict(X))


def test_noise_does_not_collapse_the_scale_and_is_cross_validated():
    y = a + b + np.random.default_rng(1).normal(0, 0.1, len(X))
    model = FunctionalNetworkRegressor(cv=4).fit(X, y)
    assert str(model.terms_) == "[y, x0, x1]"
    assert model.cv_errors_.shape == (4,) and model.cv_errors_.mean() < 0.12


def test_offset_and_categorical_columns():
    table = pd.DataFrame({"year": 2000 + 10 * a, "site": pd.Categorical(np.resize(["p", "q", "r"], len(X)))})
    y = pd.Series(a**3 + 2 * (table.site == "q"), name="load")
    model = FunctionalNetworkRegressor().fit(table, y)
    assert model.predict(table) == pytest.approx(y.to_numpy(), abs=1e-9)
    assert [ax.get_title() for ax in model.plot_neurons(Figure().subplots(1, 3))] == ["h", "f_year", "f_site"]


@pytest.mark.parametrize(
    "settings, error",
    [
        ({"family": "polynomal"}, SettingError),
        ({"family": {"x0": 3}}, SettingError),
        ({"cv": 1}, SettingError),
        ({"cv": 500}, DataError),
        ({"family": {"x7": "fourier"}}, SettingError),
        ({"family": ["log(t - 1)"]}, DataError),
        ({"degree": 9, "selection": "exhaustive"}, LimitError),
        ({"degree": 40, "model": "separable"}, LimitError),
    ],
)
def test_bad_settings(settings, error):
    with pytest.raises(error):
        FunctionalNetworkRegressor(**settings).fit(X, a)


@pytest.mark.parametrize(
    "family, flow",
    [
        ("auto", lambda x, n: np.log(n + np.exp(x))),
        ("polynomial", lambda x, n: np.log(n + np.exp(x))),
        ("auto", lambda x, n: x / (1 + n * x)),
        ("auto", lambda x, n: (x - 0.6) / 2**n + 0.6),
    ],
)
def test_learned_iterates(family, flow):
    x = np.linspace(0, 1, 20)
    model = IterateRegressor(family=family).fit(x[:, None], flow(x, 1))
    for n in (0.5, 1, 3, np.linspace(0, 2, 20)):
        assert model.predict(x[:, None], n) == pytest.approx(flow(x, n), abs=1e-6)


def test_an_iterate_through_a_fixed_point_uses_the_family():
    x = np.linspace(10, 900, 40)
    model = IterateRegressor().fit(x[:, None], 2 * x / (1 + x / 500))
    assert model.predict(x[:, None], 2.5) == pytest.approx(2**2.5 * x / (1 + (2**2.5 - 1) * x / 500), rel=1e-9)


def test_breast_cancer():
    scores = cross_validate(FunctionalNetworkClassifier(), *load_breast_cancer(return_X_y=True), return_estimator=True)
    assert scores["test_score"].mean() >= 0.96
    assert max(len(model.terms_) for model in scores["estimator"]) <= 15


def test_probabilities_match_multinomial_logistic_regression():
    data, labels = load_iris(return_X_y=True)
    standard = (data - data.mean(axis=0)) / data.std(axis=0)
    expected = LogisticRegression(tol=1e-10, max_iter=1000).fit(standard, labels).predict_proba(standard)
    model = FunctionalNetworkClassifier(degree=1, selection=None).fit(data, labels)
    assert model.predict_proba(data) == pytest.approx(expected, abs=1e-4)
    assert model.predict_proba(1e6 * data).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "estimator, law",
    [
        (FunctionalNetworkRegressor(), np.sqrt(a + b)),
        (FunctionalNetworkRegressor("associative"), a + b + c),
        (FunctionalNetworkRegressor("separable", cv=KFold(3)), a * b),
        (FunctionalNetworkRegressor("nested", degree=2), (a - b) ** 2),
        (FunctionalNetwork("d = p(x)*q(y) + r(z)", degree=1), a * b + c),
        (IterateRegressor(column=0, degree=2), a / 2 + 0.3),
        (TakagiSugenoRegressor(max_rules=1), a - b),
    ],
    ids=lambda value: type(value).__name__,
)
def test_rows_of_little_weight_count_for_little(estimator, law):
    weight = np.resize([1e3, 1e3, 1e3, 1e-9, 0], len(X))
    spoiled = np.where(weight < 1, law + 0.1 * np.cos(20 * c), law)
    assert estimator.fit(X, spoiled, weight).predict(X) == pytest.approx(law, abs=1e-4)


def test_weighted_probabilities_match_logistic_regression():
    labels, weight = a + np.sin(40 * b) > 1, np.resize([0.25, 1.75], len(X))
    standard = (X - weight @ X / len(X)) / np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal())
    expected = LogisticRegression(C=2, tol=1e-10).fit(standard, labels, weight).predict_proba(standard)
    model = FunctionalNetworkClassifier(degree=1, selection=None).fit(X, labels, 7 * weight)
    assert model.predict_proba(X) == pytest.approx(expected, abs=1e-4)


def test_the_nested_model_takes_categories_and_a_limit_on_terms():
    table = pd.DataFrame({"a": a, "site": pd.Categorical(np.resize(list("pqrstu"), len(X)))})
    y = a + np.resize([0, 3, 1, 5, 2, 2.5], len(X))
    assert FunctionalNetworkRegressor("nested").fit(table, y).predict(table) == pytest.approx(y, abs=1e-7)
    assert len(FunctionalNetworkRegressor("nested", max_terms=2).fit(X, a + b + c).expr_.free_symbols) == 2


@pytest.mark.parametrize("law, cause", [(3.7 * a * (1.5 - a), "rises and falls"), (a + np.sin(7 * a) / 8, "several")])
def test_a_map_with_no_conjugacy_is_refused(law, cause):
    with pytest.raises(DataError, match=cause):
        IterateRegressor(family="polynomial").fit(X[:, :1], law)
