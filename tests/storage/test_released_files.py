"""Files that a released version wrote must open whole.

Each folder under released/ holds one version's files, and in `shown.json` all that its models showed then. Never write
a folder again: it stands for the files that users have kept. To add one, run this file with the new release, as
`python test_released_files.py released/format-N`.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sklearn.base import clone

import ufosym
from ufosym import Constraints, FormulaRegressor, Pool, UFORegressor, fuzzy, load, methods, networks, save

RELEASED = Path(__file__).with_name("released")
STEPS = np.arange(1, 41)
PLAIN = pd.DataFrame({"a": 1 + STEPS * 17 % 41 / 20, "b": 1 + STEPS * 23 % 43 / 20})  # Exact on every machine.
NOISE = (STEPS * 29 % 37 - 18) / 1000
y = (1.37 * PLAIN["a"] * PLAIN["a"] / PLAIN["b"] + NOISE).rename("out")
HARD = np.round(np.sin(PLAIN["a"] ** 2 + np.cos(3 * PLAIN["b"])) / (PLAIN["a"] + np.log(PLAIN["b"])), 9)
TABLES = {
    "plain": PLAIN,
    "array": PLAIN.to_numpy(),
    "one": PLAIN[["a"]],
    "grouped": PLAIN.assign(kind=pd.Categorical(["oak", "ash"] * 20), batch=pd.Categorical([10, 10, 30, 20] * 10)),
}
ATTRIBUTES = ["expr_", "symbols_", "categories_", "target_names_", "feature_names_in_", "n_features_in_", "outputs_"]
ATTRIBUTES += ["form_", "params_", "stderr_", "covariance_", "derivation_", "classes_", "neurons_", "equation_"]
ATTRIBUTES += ["cv_errors_", "scores_", "exponents_", "coef_", "cod_", "rules_"]
PREDICTIONS = ["predict", "predict_proba", "transform", "confidence_interval", "prediction_interval", "firing"]


def ufo(**settings):
    return UFORegressor(n_jobs=1, effort=0.02, max_size=24, random_state=0, **settings)


def fitted_models():
    """The name, the table's name and the model."""
    quick = {"effort": 0.02, "random_state": 0}
    both = pd.DataFrame({"out": y, "square": PLAIN["a"] ** 2 + NOISE})
    by_kind = y + 4 * (TABLES["grouped"]["kind"] == "oak") + (TABLES["grouped"]["batch"] == 30)
    shape = Constraints(monotonic={"a": "increasing"}, positive=True, required=["b"], max_nesting=1, exponents=(-3, 3))
    cases = {
        "ufo": (ufo(pool=Pool(["sin", {"softplus": "log(1 + exp(u))"}])), "plain", y),
        "exact": (ufo(), "array", PLAIN["a"] / PLAIN["b"]),
        "categories": (ufo(), "grouped", by_kind),
        "growing-noise": (ufo(), "plain", PLAIN["a"] ** 6 * (1 + 3 * NOISE)),
        "guesses": (ufo(guesses=["c*a^d/b"], warm_start=True), "plain", y),
        "constraints": (ufo(constraints=shape), "plain", y),
        "template": (ufo(template="f(a)/b + c"), "plain", y),
        "units": (ufo(units={"a": "m", "b": "s", "out": "m^2/s"}), "plain", y),
        "grammar": (ufo(grammar="mold"), "plain", y),
        "outputs": (ufo(), "plain", both),
        "shared": (ufo(share_blocks=True), "plain", both),
        "formula-bounds": (FormulaRegressor("p*a^q/b + r", start={"p": 1}, bounds={"r": (0, 0)}), "plain", y),
        "formula-categories": (FormulaRegressor("p*a^2/b + q*kind"), "grouped", by_kind),
        "classic": (methods.ClassicUFORegressor(2, optimiser=methods.EvolutionStrategy(), **quick), "plain", y),
        "recurrent": (methods.RecurrentUFORegressor(1, max_size=24, **quick), "plain", y),
        "transformer": (
            methods.UniversalTransformer(2, optimiser=methods.DifferentialEvolution(), **quick),
            "plain",
            y,
        ),
        "epr": (methods.EPRRegressor(2, optimiser=methods.GeneticAlgorithm(), **quick), "plain", y),
        "kaizen": (methods.KaizenRegressor(max_size=24, **quick), "plain", y),
        "mars": (methods.MARSRegressor(5), "plain", y),
        "ffx": (methods.FFXRegressor(4, random_state=0), "plain", y),
        "rbf": (methods.RBFRegressor(n_centers=3, random_state=0), "plain", y),
        "takagi-sugeno": (fuzzy.TakagiSugenoRegressor(max_rules=2), "plain", y),
        "network": (networks.FunctionalNetwork("out = f(a)*g(b)", degree=2), "plain", y),
        "classifier": (networks.FunctionalNetworkClassifier(degree=2), "plain", np.where(y > 2.5, "high", "low")),
        "iterate": (networks.IterateRegressor(degree=3), "one", np.sqrt(1 + PLAIN["a"] ** 2)),
    }
    for name in ["ulr", "unr", "sfm", "amn", "mnr", "mam"]:
        cases[name] = (methods.hybrid(name, 2, **quick), "plain", y)
    for name in ["additive", "associative", "separable", "nested"]:
        cases[name] = (networks.FunctionalNetworkRegressor(name, degree=2, cv=2), "plain", y)
    for loss in ["squared", "relative", "absolute", "huber", "poisson"]:
        target = (10 * y).round() if loss == "poisson" else y
        cases[f"ufo-{loss}"] = (ufo(loss=loss), "plain", target)
        cases[f"formula-{loss}"] = (FormulaRegressor("p*a^q/b", loss=loss), "plain", target)
    for name, (model, table, target) in cases.items():
        yield name, table, model.fit(TABLES[table], target)
    yield "error-bars", "plain", ufo().fit(PLAIN, y, y_error=0.01 * PLAIN["a"])
    yield "weights", "plain", FormulaRegressor("p*a^q/b").fit(PLAIN, y, sample_weight=PLAIN["b"])
    yield "selected", "plain", ufo().fit(PLAIN, y).select(1)


def rule_bases():
    a, b, fan = sp.symbols("a b fan")
    sets = {"a": {"hot": fuzzy.s_shape(a, 0, 4)}, "b": {"low": fuzzy.gaussian(b, 1, 2)}}
    fast = {"fan": {"fast": fuzzy.triangle(fan, 2, 7, 9)}}
    rule = "IF a IS hot AND b IS low THEN fan IS fast"
    yield "mamdani", "plain", fuzzy.Mamdani(rule, sets | fast, {"fan": (0, 10)}, grid=7, connectives=fuzzy.Yager(2))
    yield "sugeno", "plain", fuzzy.Sugeno("IF a IS hot THEN fan = 2*a\nIF b IS low THEN fan = b", sets)


def as_plain(value):
    """Lists, dicts, numbers and text. A formula is its values at a few points, so that printing may change."""
    if isinstance(value, ufosym.Routine):
        return [as_plain(value.inputs), len(value.assignments), len(value.outputs)]
    if isinstance(value, sp.Lambda | sp.Eq):
        return as_plain(value.args[-1])
    if isinstance(value, sp.Expr) and not value.is_Symbol:
        symbols = sorted(value.free_symbols, key=str)
        point = {symbol: sp.Float(1 + k / 8) for k, symbol in enumerate(symbols)}
        number = complex(value.xreplace(point).evalf())
        return [as_plain(symbols), number.real, number.imag]
    if isinstance(value, dict):
        return {str(key): as_plain(part) for key, part in value.items()}
    if isinstance(value, pd.DataFrame):
        return as_plain(value.to_dict("list"))
    if isinstance(value, np.ndarray | np.generic | pd.Index | pd.Series):
        return as_plain(value.tolist())
    if isinstance(value, list | tuple):
        return [as_plain(part) for part in value]
    return value if value is None or isinstance(value, int | float) else str(value)


def predictions(model, table):
    return {name: as_plain(getattr(model, name)(table)) for name in PREDICTIONS if hasattr(model, name)}


def shown(model, table):
    """All that a model shows to its user."""
    rows = TABLES[table][:4]
    found = {name: as_plain(getattr(model, name)) for name in ATTRIBUTES if hasattr(model, name)}
    found |= {"class": type(model).__name__} | predictions(model, rows)
    if hasattr(model, "get_params"):
        found["settings"] = {key: value for key, value in model.get_params().items() if isinstance(value, str | int)}
    if hasattr(model, "front_"):
        found["front_"] = as_plain(model.front_)
        found["rows"] = [predictions(model.select(row), rows[:2]) for row in range(len(model.front_))]
    return found


def assert_holds(now, then, where=""):
    """Whatever was shown then is shown now. A later version may show more."""
    if isinstance(then, dict):
        for key, part in then.items():
            if "__regressor__" in key and key not in now:
                continue  # A setting of scikit-learn's own model, which an older scikit-learn lacks.
            assert key in now, f"{where}/{key}"
            assert_holds(now[key], part, f"{where}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for k, pair in enumerate(zip(now, then)):
            assert_holds(*pair, f"{where}/{k}")
    else:
        assert now == (pytest.approx(then, rel=1e-9, nan_ok=True) if isinstance(then, float) else then), where


RECORDS = {
    path.with_name(f"{name}.json"): record
    for path in sorted(RELEASED.glob("*/shown.json"))
    for name, record in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_opens_whole_and_saves_again(path, tmp_path):
    table, then = RECORDS[path]
    save(load(path), tmp_path / "again.json")
    model = load(tmp_path / "again.json")
    assert repr(model) and (not hasattr(model, "_repr_html_") or model._repr_html_())
    assert_holds(shown(model, table), then)
    if hasattr(model, "get_params"):
        assert repr(clone(model)) == repr(model)


def test_a_released_model_goes_on_from_a_warm_start():
    model = load(RELEASED / "format-1" / "guesses.json")
    before = model.score(PLAIN, y)
    assert model.fit(PLAIN, y).score(PLAIN, y) >= before - 1e-5


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*")), ids=lambda folder: folder.name)
def test_a_released_checkpoint_resumes(folder, tmp_path):
    """The budget is too small to find the law afresh."""
    path = shutil.copy(folder / "checkpoint.json", tmp_path)
    model = ufo(checkpoint=path).set_params(effort=1e-6).fit(PLAIN, HARD)
    assert np.abs(model.predict(PLAIN) - HARD).max() < 1e-6


def results():
    """What is not a fitted model can be saved too."""
    return {
        "solution": networks.solve("f(x+y)=f(x)*f(y)"),
        "reduced": networks.FunctionalNetwork("u=G(x,y);d=F(u,z);v=N(y,z);d=K(x,v)").reduce(),
        "derivation": ufosym.simplify("sin(x)^2+cos(x)^2", steps=True),
        "verdict": ufosym.equivalent("x", "y"),
    }


@pytest.mark.parametrize("folder", sorted(RELEASED.glob("format-*")), ids=lambda folder: folder.name)
def test_released_results_open(folder):
    x = sp.Symbol("x")
    assert load(folder / "solution.json").instance(C1=2)["f"](x) == sp.exp(2 * x)
    reduced = load(folder / "reduced.json")
    assert str(reduced) == "d = k(p(x) + q(y) + r(z))" and set(reduced.original_neurons()) == set("FGKN")
    assert reduced.steps and reduced.hypotheses and reduced._repr_html_()
    assert load(folder / "derivation.json").result == 1
    assert load(folder / "verdict.json").status == "different"


def record(folder):
    folder.mkdir(parents=True)
    for name, result in results().items():
        save(result, folder / f"{name}.json")
    records = {}
    for name, table, model in [*fitted_models(), *rule_bases()]:
        save(model, folder / f"{name}.json")
        records[name] = json.dumps([table, shown(model, table)])
    lines = ",\n".join(f'"{name}": {text}' for name, text in records.items())
    (folder / "shown.json").write_text(f"{{\n{lines}\n}}\n")
    ufo(checkpoint=folder / "checkpoint.json", guesses=["sin(a^2 + cos(3*b))/(a + log(b))"]).fit(PLAIN, HARD)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
