"""`UFORegressor` with groups and categories, and its choice by validation."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import ufosym
from ufosym import Constraints, UFORegressor
from ufosym.core.errors import DataError, SettingError
from ufosym.core.trees import size
from ufosym.fitting.groups import GroupModel, GroupValues, Varying
from ufosym.search.groups.forms import Proposal

RNG = np.random.default_rng(0)
CODES = np.repeat(np.arange(6), 20)
TABLE = pd.DataFrame({"x": RNG.uniform(0.2, 6, 120), "g": np.array(list("uvwxyz"))[CODES]})
X, NOISE = TABLE.x.to_numpy(), RNG.standard_normal(120)
V, K = np.array([2.0, 3.1, 5.2, 4.3, 2.4, 3.5]), np.array([0.5, 1.6, 0.9, 2.1, 1.2, 0.7])


def quick(**settings):
    return UFORegressor(**{"effort": 0.1, "n_jobs": 1, "random_state": 0} | settings)


@pytest.fixture(scope="module")
def noisy():
    return quick(groups="g").fit(TABLE, V[CODES] * np.exp(-0.37 * X) + 0.02 * NOISE)


def test_clean_groups_are_exact():
    y = V[CODES] * X / (K[CODES] + X)
    model = quick(groups=1).fit(np.column_stack([X, 10 * CODES]), y)
    assert model.predict(np.column_stack([X, 10 * CODES])) == pytest.approx(y, rel=1e-9)
    assert size(model.expr_) <= 10 and model.group_params_.shape == (6, 4) and "exact" in model.stop_


def test_it_finds_which_constants_vary(noisy):
    assert noisy.expr_.free_symbols == set(sp.symbols("x a[g]")) and size(noisy.expr_) == 6
    assert noisy.group_params_.a.tolist() == pytest.approx(V, rel=0.02)
    assert noisy.predict(pd.DataFrame({"x": [0.0], "g": ["new"]})) == pytest.approx(V.mean(), rel=0.02)


def test_each_row_of_the_front_is_a_model_that_can_be_saved(noisy, tmp_path):
    ufosym.save(noisy, tmp_path / "model.json")
    copy, y = ufosym.load(tmp_path / "model.json"), V[CODES] * np.exp(-0.37 * X) + 0.02 * NOISE
    for row, error in enumerate(copy.front_["error"]):
        assert np.sqrt(np.mean((copy.select(row).predict(TABLE) - y) ** 2)) == pytest.approx(error)
        assert ufosym.lambdify(copy.symbols_, copy)(X, CODES) == pytest.approx(copy.predict(TABLE))
        assert "Why the search stopped" in copy.summary()


def test_levels_that_do_not_differ_merge():
    model = quick().fit(TABLE, np.array([1, 1, 3, 1, 3, 2])[CODES] * X + 0.05 * NOISE)
    assert str(model.expr_) == "a[g]*x" and model.group_params_.a.nunique() == 3
    assert r"\text{u, v, x}" in ufosym.to_latex(model)
    with pytest.raises(DataError, match="'new' in row 0, a category that the fit never saw"):
        model.predict(pd.DataFrame({"x": [0.0], "g": ["new"]}))


def test_several_categories_work_together():
    table = TABLE.assign(day=pd.Categorical(np.tile([1, 2, 3, 4], 30)))
    y = V[CODES] * X + np.tile([0, 2.5, -1, 4], 30)
    model = quick().fit(table, y + 0.05 * NOISE)
    assert str(model.expr_) in ("a[g]*x + b[day]", "a[day] + b[g]*x")
    assert model.predict(table) == pytest.approx(y, abs=0.06)


def test_a_category_that_tells_nothing_is_left_out():
    assert quick().fit(TABLE, 3 * X**2).expr_ == 3 * sp.Symbol("x") ** 2
    assert quick(effort=0.03).fit(TABLE, 3 * X + 0.1 * NOISE).expr_.free_symbols == {sp.Symbol("x")}


@pytest.mark.parametrize("template", ["f(g)*exp(-k*x)", "f[g]*h(x)"])
def test_a_hole_over_a_category_is_a_table(template):
    y = V[CODES] * np.exp(-0.37 * X)
    model = quick(template=template).fit(TABLE, y)
    assert model.predict(TABLE) == pytest.approx(y, rel=1e-8) and size(model.expr_) <= 7
    assert (model.group_params_.f / V).std() < 1e-8


def test_constraints_hold_in_every_group():
    slopes = np.array([1, 2, -0.3, 1, 3, 2])[CODES]
    model = quick(groups="g", effort=0.03, constraints=Constraints(monotonic={"x": 1})).fit(TABLE, slopes * X + NOISE)
    assert (model.predict(TABLE.assign(x=5.0)) >= model.predict(TABLE.assign(x=1.0))).all()


@pytest.mark.parametrize(
    ("settings", "table", "error", "words"),
    [
        ({"groups": "G"}, TABLE, SettingError, "Did you mean 'g'"),
        ({"groups": "g", "pool": ufosym.Pool(b=[1, 2])}, TABLE, SettingError, "cannot be used together"),
        ({}, TABLE.assign(g=[*"12"] * 59 + ["1", "l"]), DataError, "holds text in row 119"),
        ({}, TABLE.assign(g=[f"id{k}" for k in range(120)]), DataError, "holds text"),
    ],
)
def test_refusals(settings, table, error, words):
    with pytest.raises(error, match=words):
        quick(**settings).fit(table, X)


def test_validation_rows_choose_the_formula():
    # The fitted rows bend, and the validation rows say that the bend does not last.
    y, fresh = 2 * X + 0.3 * np.sin(X) + 0.01 * NOISE, pd.DataFrame({"x": np.linspace(10, 20, 30)})
    model = quick(effort=0.03).fit(TABLE[["x"]], y, validation=(fresh, 2 * fresh.x))
    chosen = model.front_.iloc[model.selected_[0]]
    assert chosen.validation_error == pytest.approx(np.sqrt(np.mean((model.predict(fresh) - 2 * fresh.x) ** 2)))
    assert chosen.validation_error <= 1.1 * model.front_.validation_error.min() + 1e-9


def test_cross_validation_refits_the_constants():
    y, splitter = 2.3 * X + 0.1 * NOISE, TimeSeriesSplit(3)
    model = quick(effort=0.02, cv=splitter).fit(TABLE[["x"]], y)
    misses = [y[test] - X[test] * (X[train] @ y[train]) / (X[train] @ X[train]) for train, test in splitter.split(X)]
    assert str(model.form_) == "c0*x"
    assert model.front_.validation_error[model.selected_[0]] == pytest.approx(np.sqrt(np.mean(np.square(misses))))


def test_whole_groups_can_be_held_out():
    model = quick(effort=0.02, groups="g", cv=GroupKFold(3)).fit(TABLE, V[CODES] * X + 0.1 * NOISE)
    assert 2 < model.front_.validation_error.min() < 6  # A new group is predicted by the population.


def test_missing_rows_keep_their_places():
    table, y = TABLE[["x"]].copy(), 2.3 * X + 0.1 * NOISE
    table.loc[3, "x"], y[10], y[60] = np.nan, np.nan, 90.0
    model = quick(effort=0.02, missing="drop").fit(table, y)
    assert model.outliers_.tolist() == [60] and str(model.form_) == "c0*x" and "118 rows" in model.summary()


def test_a_table_takes_over_the_shared_constant_beside_it():
    a, b, c, x = sp.symbols("a b c x")
    model = GroupModel(c * a * x + b, (a, b, c), {a: Varying(1), b: Varying(1)}, anchored=(a, b))
    values = GroupValues({a: 1.0, b: 0.0, c: 3.0}, {a: np.array([0.5, 1.5]), b: np.array([1.0, 4.0])})
    model, values = Proposal(model, values).tidied()
    assert model.form == a * x + b and not model.anchored
    assert values.shared[a] == 3 and values.tables[a].tolist() == [1.5, 4.5]


def test_a_hole_over_a_number_and_a_category_gets_a_table():
    model = quick(template="f(x, g)", effort=0.02).fit(TABLE, V[CODES] * X)
    assert model.predict(TABLE) == pytest.approx(V[CODES] * X, rel=1e-8) and not model.expr_.has(sp.Piecewise)
