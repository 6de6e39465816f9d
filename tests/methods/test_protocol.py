"""What every method promises: scikit-learn's protocol, repeatable fits, Ctrl-C, storage and export."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import ufosym
from ufosym import methods
from ufosym.core.errors import DataError, LimitError
from ufosym.methods import base, stages

X = np.random.default_rng(0).uniform(1, 3, (60, 2))
Y = np.sin(X[:, 0]) * X[:, 1] + np.random.default_rng(1).normal(0, 0.05, 60)
LINEAR = ufosym.Pool([], inner="+", outer="+", b=[0, 1], c=[1])
MODELS = [
    methods.ClassicUFORegressor(1, pool=LINEAR, effort=0.002),
    methods.UniversalTransformer(1, pool=LINEAR, effort=0.001),
    methods.EPRRegressor(1, exponents=(0, 1), effort=0.002),
    methods.KaizenRegressor(effort=0.002),
    methods.MARSRegressor(5, penalty=3),
    methods.FFXRegressor(kinds=()),
]
WEIGHTS = {"check_sample_weight_equivalence_on_dense_data": "Repeating a row changes the count of rows and the draws."}
SEQUENCE = dict.fromkeys(
    ("check_methods_sample_order_invariance", "check_methods_subset_invariance"), "The rows are a sequence."
)
PIPELINE = {
    "check_estimators_overwrite_params": "Every Pipeline fits its steps in place.",
    "check_dont_overwrite_parameters": "Every Pipeline fits its steps in place.",
    "check_supervised_y_no_nan": "Of a Pipeline it asks for scikit-learn's own wording of the error.",
    "check_supervised_y_2d": "In scikit-learn 1.6, TransformedTargetRegressor flattens a column with no warning.",
}


def name(model):
    return type(model).__name__


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_scikit_learn_checks(model, monkeypatch):
    monkeypatch.setattr(stages, "_FINALISTS", 1)
    check_estimator(model, expected_failed_checks=WEIGHTS, on_skip=None)


@pytest.mark.parametrize("kind", ["ulr", "sfm"])
def test_scikit_learn_checks_of_hybrids(kind, monkeypatch):
    monkeypatch.setattr(stages, "_FINALISTS", 1)
    model = methods.hybrid(kind, 1, pool=LINEAR, effort=0.001, random_state=0)
    check_estimator(model, expected_failed_checks=PIPELINE, on_skip=None)
    with pytest.raises(DataError, match="infinite"):
        model.fit(X, np.full(60, np.inf))


def test_scikit_learn_checks_of_the_recurrent_model():
    model = methods.RecurrentUFORegressor(1, feedback=0, pool=ufosym.Pool([]), max_size=5, effort=1e-4)
    check_estimator(model, expected_failed_checks=SEQUENCE, on_skip=None)


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_a_fit_repeats_and_survives_storage_and_export(model, tmp_path):
    first, second = (clone(model).set_params(random_state=3).fit(X, Y) for _ in range(2))
    ufosym.save(first, tmp_path / "model.json")
    assert first.expr_ == second.expr_ == ufosym.load(tmp_path / "model.json").expr_
    assert "double" in str(ufosym.to_c(first))


@pytest.mark.parametrize("model", MODELS, ids=name)
def test_ctrl_c_keeps_the_best_so_far(model, monkeypatch):
    def interrupt(fraction, best):
        shown.append(best())
        raise KeyboardInterrupt

    shown, start = [], base.Budget.__init__
    monkeypatch.setattr(base.Budget, "__init__", lambda run, work, end, _: start(run, 1e12, end, interrupt))
    fitted = clone(model).set_params(random_state=0).fit(X, Y)
    assert fitted.interrupted_ and shown and np.isfinite(fitted._outputs(X)).all()


@pytest.mark.parametrize("model", [*MODELS, methods.RBFRegressor()], ids=name)
def test_sizes_whose_squares_overflow_are_refused(model):
    with pytest.raises(LimitError, match="'y' reaches"):
        clone(model).fit(X, Y * 1e-200)
    with pytest.raises(LimitError, match="'x1' reaches"):
        clone(model).fit(X * [1, 1e160], Y)


def test_weights_are_relative_at_any_size():
    weight, model = np.linspace(1, 2, 60), methods.MARSRegressor(5)
    assert model.fit(X, Y, 8e307 * weight).predict(X) == pytest.approx(model.fit(X, Y, weight).predict(X))


def test_a_hybrid_of_constant_columns_predicts_a_constant():
    model = methods.hybrid("unr", 1, effort=0.001, random_state=0).fit(np.ones((60, 2)), Y)
    assert model.predict(np.ones((1, 2))) == pytest.approx(Y.mean())


def test_a_missing_class_is_refused():
    with pytest.raises(DataError, match="row 2"):
        methods.UniversalTransformer().fit(X, np.array(["p", "q", None] * 20))
