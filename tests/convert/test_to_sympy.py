import ctypes
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import sparse
from scipy.special import softmax
from sklearn import decomposition, preprocessing
from sklearn import linear_model as lm
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFE, RFECV, SelectFromModel, SelectKBest, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.svm import SVR, LinearSVC, NuSVR

import ufosym
from ufosym import Routine, to_sympy
from ufosym.convert import register
from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.fuzzy import TakagiSugenoRegressor
from ufosym.methods.hybrids import NAMES, hybrid
from ufosym.methods.rbf import RBFRegressor
from ufosym.networks.learning.classifier import FunctionalNetworkClassifier
from ufosym.numerics.evaluation import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X, FRESH = RNG.uniform(0.5, 3, (30, 3)), RNG.uniform(0.1, 4, (40, 3))
Y = 2 + np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
TWO = np.column_stack([Y, X[:, 0] ** 2])
SYMBOLS = sp.symbols("x:3")


def values(model, rows=FRESH, **options):
    return evaluate(to_sympy(model, **options), SYMBOLS, rows).reshape(len(rows), -1)


def assert_matches(got, truth):
    np.testing.assert_allclose(got, np.reshape(truth, got.shape), rtol=1e-10, atol=1e-10)


def mlp(*sizes, kind=MLPRegressor, **options):
    return kind(hidden_layer_sizes=sizes, max_iter=5, random_state=0, **options)


REGRESSORS = [
    *(lm.LinearRegression(fit_intercept=False), lm.Ridge(), lm.Lasso(0.3), lm.Lasso(99), lm.BayesianRidge()),
    *(lm.HuberRegressor(), lm.SGDRegressor(), lm.RANSACRegressor(random_state=0), lm.PoissonRegressor()),
    *(lm.GammaRegressor(), lm.TweedieRegressor(power=0), lm.TweedieRegressor(power=1.5)),
    *(mlp(*sizes, activation=name) for name in ("identity", "logistic", "tanh", "relu") for sizes in ((4,), (4, 3))),
    *(SVR(kernel=name, coef0=0.3) for name in ("linear", "poly", "rbf", "sigmoid")),
    *(SVR(epsilon=99), NuSVR(gamma="auto")),
    *(KernelRidge(kernel=name) for name in ("linear", "poly", "rbf", "laplacian", "sigmoid", "cosine")),
    KernelRidge(kernel="chi2", gamma=0.5),
    KernelRidge(kernel="additive_chi2"),
    make_pipeline(StandardScaler(), decomposition.PCA(2, whiten=True), PolynomialFeatures(3), lm.Ridge()),
    make_pipeline(MinMaxScaler(), "passthrough", make_pipeline(StandardScaler(), SVR())),
    make_pipeline(StandardScaler(), RBFRegressor(n_centers=4, random_state=0)),
    make_pipeline(MinMaxScaler((-1, 1)), TakagiSugenoRegressor(max_rules=2)),
    make_pipeline(SelectKBest(f_regression, k=2), lm.Ridge()),
    TransformedTargetRegressor(mlp(3), transformer=MinMaxScaler((1, 2))),
    TransformedTargetRegressor(lm.Ridge(), func=np.log1p, inverse_func=np.expm1),
    make_pipeline(
        *map(preprocessing.FunctionTransformer, (np.square, np.sqrt, np.log1p, np.exp, np.log10)), lm.Ridge()
    ),
    GridSearchCV(lm.Ridge(), {"alpha": [0.1, 1]}, cv=2),
]


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: " ".join(str(model).split())[:60])
def test_a_regressor_matches_its_predict(model):
    assert_matches(values(model.fit(X, Y)), model.predict(FRESH))


@pytest.mark.parametrize("model", [lm.Ridge(), mlp(4), KernelRidge(kernel="rbf"), MultiOutputRegressor(SVR())], ids=str)
def test_several_outputs(model):
    assert_matches(values(model.fit(X, TWO)), model.predict(FRESH))


@pytest.mark.parametrize(
    "model",
    [
        *(StandardScaler(with_mean=mean, with_std=std) for mean in (True, False) for std in (True, False)),
        *(MinMaxScaler((2, 5), clip=True), preprocessing.MaxAbsScaler(), preprocessing.RobustScaler()),
        preprocessing.RobustScaler(with_centering=False, with_scaling=False),
        *(preprocessing.Normalizer(norm) for norm in ("l1", "l2", "max")),
        preprocessing.PowerTransformer("box-cox"),
        make_pipeline(StandardScaler(), preprocessing.PowerTransformer()),
        *(PolynomialFeatures(3, interaction_only=True), decomposition.IncrementalPCA(2), decomposition.TruncatedSVD()),
        make_union(StandardScaler(), decomposition.PCA(1)),
        ColumnTransformer([("a", StandardScaler(), [2, 0])], remainder="passthrough", transformer_weights={"a": 2}),
    ],
    ids=lambda model: " ".join(str(model).split())[:60],
)
def test_a_transformer_matches_its_transform(model):
    assert_matches(values(model.fit(X)), model.transform(FRESH))


@pytest.mark.parametrize("labels", [[3, 7], [-1, 0, 5], ["b", "a", "c"]], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        *(lm.Perceptron(), lm.LogisticRegression(), lm.SGDClassifier(loss="log_loss", alpha=0.1, random_state=0)),
        *(lm.RidgeClassifier(), LinearSVC(), mlp(5, 4, kind=MLPClassifier)),
        make_pipeline(StandardScaler(), lm.LogisticRegression()),
        FunctionalNetworkClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_classifier_gives_labels_scores_and_probabilities(model, labels):
    model.fit(X, np.array(labels)[Y.argsort().argsort() * len(labels) // len(Y)])
    got = values(model)[:, 0].astype(int)
    assert (model.classes_[got] if isinstance(labels[0], str) else got).tolist() == model.predict(FRESH).tolist()
    if hasattr(model, "decision_function"):
        assert_matches(values(model, output="decision"), model.decision_function(FRESH))
    if hasattr(model, "predict_proba"):
        assert_matches(values(model, output="probability"), model.predict_proba(FRESH))
    else:
        with pytest.raises(UnsupportedError, match="probabilities"):
            to_sympy(model, output="probability")


@pytest.mark.parametrize("name", NAMES)
def test_a_hybrid_matches_its_predict(name):
    model = hybrid(name, 2, effort=0.05, random_state=0).fit(X, Y)
    assert_matches(values(model, X), model.predict(X))


def test_several_labels_at_once():
    for model in (lm.RidgeClassifier(), mlp(4, kind=MLPClassifier)):
        assert_matches(values(model.fit(X, X > 1.7)), model.predict(FRESH))
    assert_matches(values(model, output="probability"), model.predict_proba(FRESH))


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_do_not_overflow(classes):
    model = lm.LogisticRegression().fit(X, Y.argsort().argsort() * classes // len(Y))
    far = np.vstack([1e6 * (FRESH - 2), 30 * (FRESH - 2)])
    assert_matches(values(model, far, output="probability"), model.predict_proba(far))


def test_a_large_offset_costs_no_digits():
    model = make_pipeline(StandardScaler(), mlp(4, activation="tanh")).fit(X + 1e9, Y)
    assert_matches(values(model, FRESH + 1e9), model.predict(FRESH + 1e9))


def test_models_fitted_on_sparse_rows():
    for model in (SVR(), KernelRidge(kernel="rbf")):
        assert_matches(values(model.fit(sparse.csr_array(X), Y)), model.predict(sparse.csr_array(FRESH)))


def test_only_a_deep_net_needs_a_routine():
    assert isinstance(to_sympy(make_pipeline(StandardScaler(), mlp(4)).fit(X, Y)), sp.Expr)
    deep = mlp(*[4] * 14, activation="tanh").fit(X, Y)
    assert len(to_sympy(deep).assignments) == 4 * 14
    with pytest.raises(LimitError):
        to_sympy(deep, form="expression")


def test_columns_keep_their_order_and_names_do_not_clash():
    frame = pd.DataFrame(X, columns=["z", "h1_0", "a b"])
    scale = ColumnTransformer([("some", StandardScaler(), ["a b", "z"])], remainder="passthrough")
    for model in (lm.Ridge(), lm.Lasso(99), make_pipeline(scale, mlp(3, 3))):
        routine = to_sympy(model.fit(frame, Y))
        assert isinstance(routine, Routine) and [symbol.name for symbol in routine.inputs] == list(frame)
        assert_matches(evaluate(routine, routine.inputs, X), model.predict(frame))
    own = sp.symbols("c b a", positive=True)
    assert to_sympy(lm.Ridge().fit(X, Y), own, form="expression").free_symbols == set(own)


@pytest.mark.skipif(not (shutil.which("gcc") and shutil.which("gfortran")), reason="needs compilers")
@pytest.mark.parametrize(
    "model, target",
    [
        (make_pipeline(StandardScaler(), mlp(5, 4)), Y),
        (mlp(4, activation="logistic"), Y),
        (SVR(), Y),
        (lm.Lasso(0.3), Y),
        (lm.LogisticRegression(), np.digitize(Y, [4, 6])),
    ],
    ids=["deep", "shallow", "svr", "lasso", "label"],
)
def test_compiled_code_matches_predict(model, target, tmp_path):
    formula = to_sympy(model.fit(X, target))
    for compiler, file, source, name, passed in (
        ("gcc", "f.c", ufosym.to_c(formula), "f", ctypes.c_double),
        (
            "gfortran",
            "f.f90",
            ufosym.to_fortran(formula),
            "__f_module_MOD_f",
            lambda x: ctypes.byref(ctypes.c_double(x)),
        ),
    ):
        (tmp_path / file).write_text(source)
        subprocess.run([compiler, "-shared", "-fPIC", file, "-o", f"{compiler}.so", "-lm"], cwd=tmp_path, check=True)
        function = getattr(ctypes.CDLL(str(tmp_path / f"{compiler}.so")), name)
        function.restype = ctypes.c_double
        assert_matches(np.array([function(*map(passed, row)) for row in FRESH]), model.predict(FRESH))


def test_a_registered_model_works_inside_a_pipeline():
    class Wave(BaseEstimator):
        def fit(self, X, y):
            self.height_ = float(y.max())
            return self

        def predict(self, X):
            return self.height_ * np.sin(X[:, 1])

    model = make_pipeline(StandardScaler(), Wave()).fit(X, Y)
    with pytest.raises(UnsupportedError, match="no converter for Wave"):
        to_sympy(model)
    register(Wave)(lambda wave, inputs, conversion: wave.height_ * sp.sin(inputs[1]))
    assert_matches(values(model), model.predict(FRESH))


def test_refusals_name_their_cause():
    class Clipped(lm.Ridge):
        def predict(self, X):
            return super().predict(X).clip(0)

    for model, words in (
        (RandomForestRegressor(2).fit(X, Y), "RandomForestRegressor"),
        (Clipped().fit(X, Y), "Clipped"),
        (lm.Ridge(), "not fitted"),
        (SVR(kernel=lambda a, b: a @ b.T).fit(X, Y), "Python function"),
        (KernelRidge(kernel="precomputed").fit(X @ X.T, Y), "precomputed"),
        (make_pipeline(preprocessing.FunctionTransformer(np.cbrt), lm.Ridge()).fit(X, Y), "FunctionTransformer"),
    ):
        with pytest.raises(UnsupportedError, match=words):
            to_sympy(model, sp.symbols(f"x:{getattr(model, 'n_features_in_', 3)}"))
    for options in ({"symbols": ["a"]}, {"symbols": "abc"}, {"symbols": [*"aab"]}, {"output": "decision"}, {"form": 1}):
        with pytest.raises(SettingError):
            to_sympy(lm.Ridge().fit(X, Y), **options)


@pytest.mark.parametrize(
    "selector", [RFE(lm.Ridge(), n_features_to_select=2), RFECV(lm.Ridge()), SelectFromModel(lm.Ridge())]
)
def test_a_selector_that_holds_a_model_selects_in_the_middle_and_predicts_at_the_end(selector):
    inner = make_pipeline(StandardScaler(), selector)
    models = [make_pipeline(selector, SVR()), make_pipeline(make_union(inner, MinMaxScaler()), lm.Ridge())]
    for model in [*models, *[inner] * hasattr(selector, "predict")]:
        assert_matches(values(model.fit(X, Y)), model.predict(FRESH))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_binary_multinomial_regression_has_two_opposite_scores():
    model = lm.LogisticRegression()
    has_setting, model.multi_class = hasattr(model, "multi_class"), "multinomial"
    scores = model.fit(X, np.median(Y) < Y).decision_function(FRESH)
    truth = model.predict_proba(FRESH) if has_setting else softmax(np.c_[-scores, scores], axis=1)
    assert_matches(values(model, output="probability"), truth)


@pytest.mark.parametrize("function", [np.log1p, np.expm1])
def test_small_values_keep_their_digits(function):
    model = preprocessing.FunctionTransformer(function).fit(X)
    np.testing.assert_allclose(values(model, 1e-17 * FRESH), function(1e-17 * FRESH), rtol=1e-14)
