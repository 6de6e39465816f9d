import copy
import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sklearn.base import BaseEstimator, clone

import ufosym
from ufosym import Constraints, FormulaRegressor, Pool, UFORegressor, fuzzy, load, methods, networks, save

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(1, 3, (50, 2)), columns=["a", "b <%>"])
y = (1.37 * X["a"] ** 2 / X["b <%>"] + np.sin(X["a"]) + rng.normal(0, 0.01, 50)).rename("out")
GROUPED = X.assign(kind=pd.Categorical(["oak", "ash"] * 25))
PLAIN = X.set_axis(["a", "b"], axis=1)
QUICK = {"effort": 0.02, "random_state": 0}


def ufo(**settings):
    return UFORegressor(n_jobs=1, **QUICK, **settings)


CASES = {
    "ufo": (lambda: ufo(pool=Pool(["sin", {"softplus": "log(1 + exp(u))"}])), GROUPED, y),
    "priors": (lambda: ufo(guesses=["c*a^d"], constraints=Constraints(positive=True), warm_start=True), X, y),
    "template": (lambda: ufo(template="f(a)/b + c"), PLAIN, y),
    "units": (lambda: ufo(units={"a": "m", "b": "s", "out": "m^2/s"}), PLAIN, y),
    "grammar": (lambda: ufo(grammar="mold"), PLAIN, y),
    "outputs": (ufo, X.to_numpy(), np.c_[y, X["a"] ** 2]),
    "shared": (lambda: ufo(share_blocks=True), X, np.c_[y, X["a"] ** 2]),
    "formula": (lambda: FormulaRegressor("p*a^q + r", bounds={"q": (0, None)}), X, y),
    "classic": (lambda: methods.ClassicUFORegressor(2, optimiser=methods.EvolutionStrategy(), **QUICK), X, y),
    "recurrent": (lambda: methods.RecurrentUFORegressor(1, **QUICK), X, y),
    "transformer": (lambda: methods.UniversalTransformer(**QUICK), X, y),
    **{
        name: (lambda name=name: methods.hybrid(name, 2, **QUICK), X, y)
        for name in ["ulr", "unr", "sfm", "amn", "mnr", "mam"]
    },
    "epr": (lambda: methods.EPRRegressor(**QUICK), X, y),
    "kaizen": (lambda: methods.KaizenRegressor(**QUICK), X, y),
    "mars": (lambda: methods.MARSRegressor(9), X, y),
    "ffx": (lambda: methods.FFXRegressor(8, random_state=0), X, y),
    "rbf": (lambda: methods.RBFRegressor(n_centers=5, random_state=0), X, y),
    "fuzzy": (lambda: fuzzy.TakagiSugenoRegressor(max_rules=2), X, y),
    "additive": (lambda: networks.FunctionalNetworkRegressor(), X, y),
    "network": (lambda: networks.FunctionalNetwork("out = f(a)*g(b)", degree=2), PLAIN, y),
    "classifier": (lambda: networks.FunctionalNetworkClassifier(), X, np.where(y > y.median(), "high", "low")),
    "classes": (lambda: ufosym.UFOClassifier(n_jobs=1, **QUICK), GROUPED, np.where(y > y.median(), "high", "low")),
    "system": (lambda: ufosym.ODERegressor(n_jobs=1, **QUICK), X["a"].sort_values(), np.sort(y)),
    "iterate": (lambda: networks.IterateRegressor(degree=3), X[["a"]], np.sqrt(1 + X["a"] ** 2)),
}


def outputs(model, table):
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
    return np.asarray(getattr(model, method)(table))


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_model_is_the_saved_one(case, tmp_path):
    make, table, target = CASES[case]
    model = make().fit(table, target)
    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    assert type(loaded) is type(model) and repr(loaded) == repr(model) == repr(clone(loaded))
    assert outputs(loaded, table).tobytes() == outputs(model, table).tobytes()
    for twin in (pickle.loads(pickle.dumps(loaded)), copy.deepcopy(model)):
        assert getattr(twin, "expr_", None) == getattr(model, "expr_", None)
        assert outputs(twin, table).tobytes() == outputs(model, table).tobytes()
    assert getattr(loaded, "expr_", None) == getattr(model, "expr_", None)
    if hasattr(model, "prediction_interval"):
        assert np.array_equal(loaded.prediction_interval(table), model.prediction_interval(table), equal_nan=True)
    if hasattr(model, "front_"):
        pd.testing.assert_frame_equal(loaded.front_, model.front_, check_exact=True)
        assert outputs(loaded.select(0), table).tobytes() == outputs(model.select(0), table).tobytes()


def test_a_pickle_keeps_an_unevaluated_formula_and_a_lambda():
    model = methods.MARSRegressor(3).fit(X, y)
    model.loss = lambda residual: residual**2
    model.expr_ = sp.Mul(0.3, model.symbols_[0] - 1e9, evaluate=False)
    twin = pickle.loads(cloudpickle.dumps(model))
    assert twin.expr_.is_Mul and twin.expr_ == model.expr_ and twin.loss(3) == 9


def test_no_estimator_is_left_out():
    public = [getattr(package, name) for package in (ufosym, methods, networks, fuzzy) for name in package.__all__]
    estimators = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert estimators <= {type(make()) for make, _, _ in CASES.values()}


def test_a_rule_base_is_saved_even_after_it_has_run(tmp_path):
    t, fan = sp.symbols("t fan")
    sets = {"t": {"hot": fuzzy.s_shape(t, 0, 9)}, "fan": {"fast": fuzzy.triangle(fan, 2, 7, 9)}}
    rules = fuzzy.Mamdani("IF t IS hot THEN fan IS fast", sets, {"fan": (0, 10)}, grid=11)
    before = rules.predict([[3.0], [8.0]])
    save(rules, tmp_path / "rules.json")
    assert load(tmp_path / "rules.json").predict([[3.0], [8.0]]).tolist() == before.tolist()
