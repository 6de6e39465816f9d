import json
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sklearn.utils.estimator_checks import check_estimator

from ufosym import FormulaRegressor, Pool, Routine, UFORegressor
from ufosym.core.errors import DataError, SettingError
from ufosym.estimators.checkpoints import Checkpoint

a, b = sp.symbols("a b")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 5, (120, 2)), columns=["a", "b"])
A, B = TABLE.to_numpy().T
NOISE = RNG.standard_normal(120)
ROUGH = np.sin(A * B) + np.sqrt(A + np.cos(3 * B) ** 2) + 0.01 * NOISE


def quick(**settings):
    return UFORegressor(**{"effort": 0.01, "n_jobs": 1, "random_state": 0} | settings)


def error_of(model, y, X=TABLE):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    reason = "Repeated rows count as more evidence for a longer formula, while weights are only relative."
    failures = {"check_sample_weight_equivalence_on_dense_data": reason}
    check_estimator(quick(effort=0.002), expected_failed_checks=failures)


def test_any_column_name_is_a_plain_symbol():
    table = TABLE.set_axis(["lambda", "mass (kg)"], axis=1)
    assert quick().fit(table, A / B).expr_ == sp.Symbol("lambda") / sp.Symbol("mass (kg)")


@pytest.mark.parametrize(("value", "words"), [(np.nan, "NaN"), (np.inf, "inf"), ("n/a", "text")])
def test_a_bad_cell_is_named_by_column_and_row(value, words):
    table = TABLE.astype(object if isinstance(value, str) else float).set_axis(range(100, 220))
    table.loc[107, "b"] = value
    with pytest.raises(DataError, match=f"'b'.*{words}.* row 107"):
        quick().fit(table, A)
    with pytest.raises(DataError, match=f"'b'.*{words}.* row 107"):
        quick().fit(TABLE, table["b"])


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_extreme_scales(scale):
    model = quick().fit(TABLE * scale, 3 * scale * A**2 / B)
    assert model.expr_ == 3 * a**2 / b and np.isfinite(model.covariance_).all()


def test_constant_columns_a_constant_target_and_six_rows():
    assert quick().fit(TABLE.assign(k=7.0), A * B).expr_ == a * b
    assert float(quick().fit(TABLE, np.full(120, 2.5)).expr_) == 2.5
    assert quick().fit(TABLE, np.zeros(120)).expr_.is_zero
    assert quick().fit(TABLE[:6], 2 * A[:6] / B[:6]).expr_ == 2 * a / b


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"effort": 0}, "effort must be a positive number"),
        ({"loss": "mse"}, "loss must be one of"),
        ({"guesses": [3]}, "list of formulas"),
        ({"guesses": ["p*x + q"]}, "uses no column"),
        ({"template": "f(a) + f(a, b)"}, "same number of arguments"),
        ({"template": "f(a) + g(B)"}, "B, which is not a column"),
        ({"template": "f(a)", "grammar": "mold"}, "together"),
        ({"random_state": "seed"}, "random_state"),
    ],
)
def test_bad_settings(settings, words):
    with pytest.raises(SettingError, match=words):
        quick(**settings).fit(TABLE, A)


def test_a_loss_refuses_targets_it_cannot_take():
    with pytest.raises(DataError, match="zero in row 5"):
        quick(loss="relative").fit(TABLE, A - A[5])
    with pytest.raises(DataError, match="negative in row 0"):
        quick(loss="poisson").fit(TABLE, -A)


def test_uncertainty_is_that_of_the_same_formula_typed_and_follows_the_selection():
    y = 2.37 * A * B + 0.1 * NOISE
    model, typed = quick(loss="squared").fit(TABLE, y), FormulaRegressor("c0*a*b").fit(TABLE, y)
    assert model.form_ == typed.form_ and model.stderr_ == pytest.approx(typed.stderr_, rel=0.01)
    for row in range(len(model.front_)):
        model = pickle.loads(pickle.dumps(model.select(row)))
        assert error_of(model, y) == pytest.approx(model.front_["error"][row])
        assert np.mean(model.confidence_interval(TABLE), axis=0) == pytest.approx(model.predict(TABLE))


def test_a_rounded_constant_still_has_a_standard_error():
    model = quick().fit(TABLE, A * B + 0.1 * NOISE)
    assert model.expr_ == a * b
    assert model.stderr_["c0"] == pytest.approx(0.1 / np.linalg.norm(A * B), rel=0.2)


def test_intervals_widen_with_noise_that_grows():
    x = np.geomspace(1, 1000, 400)[:, None]
    y = 2.3 * x[:, 0] ** 2 * (1 + 0.02 * np.random.default_rng(0).standard_normal(400))
    low, high = quick(effort=0.05).fit(x, y).prediction_interval(x)
    covered = (low < y) & (y < high)
    assert 0.88 < covered[:200].mean() < 1 and 0.88 < covered[200:].mean() < 1


def test_error_bars_and_weights_steer_the_fit():
    bad = np.arange(120) < 30
    y = 2.37 * A * B + np.where(bad, 50, 0.001) * NOISE
    model = quick().fit(TABLE, y, y_error=np.where(bad, 50, 0.001))
    assert model.params_ == pytest.approx({"c0": 2.37}, rel=1e-4)
    assert model.stderr_["c0"] == pytest.approx(0.001 / np.linalg.norm((A * B)[~bad]))
    assert quick().fit(TABLE, np.where(bad, 0, A / B), sample_weight=~bad).expr_ == a / b


def test_categories():
    table = TABLE.assign(kind=pd.Categorical(np.resize(["u", "v", "w"], 120)))
    y = A * B + 4.0 * (table["kind"] == "v")
    model = quick(effort=0.05).fit(table, y)
    assert error_of(model, y, table) < 1e-9
    assert np.mean(model.prediction_interval(table), axis=0) == pytest.approx(y)


@pytest.mark.parametrize(
    ("guess", "y"),
    [
        ("p*a/(q + a)", 3 * A / (2 + A) + 0.01 * NOISE),
        ("p*atan2(a - q, b - r) + s", 2.5 * np.arctan2(A - 3, B + 2) + 1 + 1e-4 * NOISE),
        ("p*gamma(q*a)^b", 2 * np.exp(B * np.array([float(sp.loggamma(0.4 * u)) for u in A]))),
    ],
)
def test_a_right_guess_is_matched(guess, y):
    model = quick(guesses=[guess], effort=0.003, loss="squared").fit(TABLE, y)
    assert error_of(model, y) <= error_of(FormulaRegressor(guess).fit(TABLE, y), y) * 1.03 + 1e-11
    assert model.expr_ in model.front_["expr"].tolist()


def test_a_guess_may_call_the_pools_own_function_and_its_decimals_are_refitted():
    y = 2.2 * np.log1p(np.exp(1.7 * (A - 3)))
    pool = Pool([{"softplus": "log(1 + exp(u))"}])
    assert error_of(quick(pool=pool, guesses="k*softplus(1.5*a - 4.5)").fit(TABLE, y), y) < 1e-10


def test_a_guess_that_only_fits_more_of_the_noise_loses():
    model = quick(guesses=["p*a + q*a^2 + r*a^3 + s*b + t*b^2 + u*a*b + v"], effort=0.01).fit(
        TABLE, 2 * A + 0.1 * NOISE
    )
    assert model.expr_.free_symbols == {a}


def test_a_poor_guess_does_not_hold_the_search_back():
    assert quick(guesses=["p*a + q"]).fit(TABLE, A / B).expr_ == a / b


def test_warm_start_never_loses_and_starts_over_on_new_data():
    model, errors = quick(warm_start=True, loss="squared"), []
    for seed in range(3):
        errors.append(error_of(model.set_params(random_state=seed).fit(TABLE, ROUGH), ROUGH))
    assert errors[2] <= errors[1] * (1 + 1e-9) and errors[1] <= errors[0] * (1 + 1e-9)
    assert model.fit(TABLE[["b"]], 2 * B).expr_ == 2 * b


def test_several_outputs():
    Y = pd.DataFrame({"u": A * B + np.sin(A), "v": 2 * A * B - np.sin(A)})
    model = quick(effort=0.05).fit(TABLE, Y)
    assert model.expr_ == (a * b + sp.sin(a), 2 * a * b - sp.sin(a))
    assert model.prediction_interval(TABLE)[0].shape == (120, 2) and model.covariance_.shape == (4, 4)
    row = model.front_["output"].tolist().index(1)
    assert model.select(row).expr_ == (a * b + sp.sin(a), model.front_["expr"][row])
    shared = quick(effort=0.05, share_blocks=True).fit(TABLE, Y)
    assert isinstance(shared.expr_, Routine) and len(shared.expr_.assignments) == 2
    assert shared.predict(TABLE) == pytest.approx(Y.to_numpy())


def test_a_grammar_gives_derivations():
    grammar = 'start: part | part "+" start\npart: name | name "*" part\nname: "a" | "b"'
    model = quick(grammar=grammar, effort=0.05).fit(TABLE, A * B + A)
    assert sp.expand(model.expr_) == a * b + a
    for row in range(len(model.front_)):
        assert set(model.select(row).derivation_) <= set("ab+* ")
    assert not hasattr(quick().fit(TABLE, A), "derivation_")


def test_a_checkpoint_resumes_after_a_kill(tmp_path, monkeypatch):
    path, write = tmp_path / "run.json", Checkpoint.write

    def write_and_die(self, memories):
        write(self, memories)
        raise SystemExit

    unbroken = quick(effort=0.03, loss="squared").fit(TABLE, ROUGH)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Checkpoint, "write", write_and_die)
        quick(effort=0.03, loss="squared", checkpoint=path).fit(TABLE, ROUGH)
    resumed = quick(effort=1e-4, loss="squared", checkpoint=path, random_state=1).fit(TABLE, ROUGH)
    assert resumed.front_["error"].min() <= 1.05 * error_of(unbroken, ROUGH)
    assert [file.name for file in tmp_path.iterdir()] == ["run.json"]


def test_a_damaged_or_foreign_checkpoint_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "run.json"
    quick(checkpoint=path).fit(TABLE, A * B)
    good = path.read_text()
    cases = [
        (good, A / B, "other data"),
        (good[:200], A * B, "damaged"),
        (good.replace('"fits": 1', '"fits": 2'), A * B, "damaged"),
        (json.dumps(json.loads(good) | {"version": 99}), A * B, "format 99"),
        ("a,b\n1,2\n", A * B, "not a ufosym checkpoint"),
    ]
    for text, y, words in cases:
        path.write_text(text)
        with pytest.raises(DataError, match=words):
            quick(checkpoint=path).fit(TABLE, y)
        assert path.read_text() == text
    with pytest.raises(SettingError, match="folder"):
        quick(checkpoint=tmp_path / "absent" / "run.json").fit(TABLE, A)
