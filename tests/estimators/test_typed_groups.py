"""`FormulaRegressor` with constants for each group."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning

import ufosym
from ufosym import FormulaRegressor
from ufosym.core.errors import DataError, ParseError, SettingError

pytestmark = pytest.mark.filterwarnings("error", "ignore:.* deprecated.* use")  # pyparsing, on matplotlib 3.8.
RNG = np.random.default_rng(0)
LABELS = ["steel", "oak", "<b>5% & $", "clay", "tin", "ice"]
CODES = np.repeat(np.arange(6), 20)
TABLE = pd.DataFrame({"t": RNG.uniform(0, 5, 120), "kind": np.array(LABELS)[CODES]})
HEIGHTS = np.array([2.0, 3.0, 5.0, 4.0, 2.5, 3.5])
CURVE, NOISE = HEIGHTS[CODES] * np.exp(-0.4 * TABLE.t.to_numpy()), RNG.standard_normal(120)


@pytest.fixture(scope="module")
def model():
    return FormulaRegressor("A[kind]*exp(-k*t)").fit(TABLE, CURVE + 0.02 * NOISE)


@pytest.mark.parametrize("labels", [TABLE.kind, CODES * 10, CODES / 4, pd.to_datetime(CODES, unit="D")])
def test_clean_groups_of_any_dtype_are_exact(labels):
    table = TABLE.assign(kind=labels)
    found = FormulaRegressor("A[kind]*exp(-k*t)").fit(table, CURVE)
    assert found.group_params_.A[table.kind[::20]].tolist() == pytest.approx(HEIGHTS, rel=1e-10)
    assert found.predict(table) == pytest.approx(CURVE, rel=1e-10) and "A[kind]" in str(found.expr_)


def test_values_and_errors_match_a_parameter_for_each_group(model):
    flags = pd.DataFrame(np.eye(6)[CODES], columns=list("uvwxyz")).assign(t=TABLE.t)
    terms = " + ".join(f"A{k}*{flag}" for k, flag in enumerate("uvwxyz"))
    plain = FormulaRegressor(f"({terms})*exp(-k*t)").fit(flags, CURVE + 0.02 * NOISE)
    table = model.group_params_.loc[LABELS]
    assert table.A.tolist() == pytest.approx(list(plain.params_.values())[:6], rel=1e-3)
    assert table.A_stderr.tolist() == pytest.approx(list(plain.stderr_.values())[:6], rel=0.01)
    for ours, theirs in zip(model.prediction_interval(TABLE), plain.prediction_interval(flags)):
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_group_means_are_shrunk_as_the_analysis_of_variance_says():
    y = 0.5 * HEIGHTS[CODES] + 1.5 * NOISE
    means = y.reshape(6, 20).mean(axis=1)
    kept = 1 - y.reshape(6, 20).var(axis=1, ddof=1).mean() / (20 * means.var(ddof=1))
    found = FormulaRegressor("m[kind]").fit(TABLE, y).group_params_.m[LABELS]
    assert 0.2 < kept < 0.9 and found.tolist() == pytest.approx(y.mean() + kept * (means - y.mean()), abs=2e-3)


def test_a_new_label_gets_the_population_and_a_wide_interval(model):
    rows = pd.DataFrame({"t": [0.0, 0.0], "kind": ["oak", "glass"]})
    assert model.predict(rows) == pytest.approx([3, HEIGHTS.mean()], rel=0.01)
    low, high = model.prediction_interval(rows)
    assert high[0] - low[0] < 0.1 and low[1] < HEIGHTS.min() < HEIGHTS.max() < high[1]


def test_groups_in_different_valleys():
    centres = np.array([0.7, 1.5, 2.2, 3.0, 3.7, 4.4])
    table = TABLE.assign(t=np.tile(np.linspace(0, 5, 20), 6))
    y = HEIGHTS[CODES] * np.exp(-(((table.t - centres[CODES]) / 0.4) ** 2)) + 0.01 * NOISE
    found = FormulaRegressor("a[kind]*exp(-(t - m[kind])^2/s^2)").fit(table, y)
    assert found.group_params_.m[LABELS].tolist() == pytest.approx(centres, abs=0.01)


@pytest.mark.parametrize(
    ("formula", "join", "anchor"), [("a[kind]*b[day]*t", np.multiply, 1), ("a[kind] + b[day] + c*t", np.add, 0)]
)
def test_crossed_columns(formula, join, anchor):
    table = TABLE.assign(day=np.tile([1, 2, 3, 4], 30))
    y = join(join(HEIGHTS[CODES], table.day**0.5), table.t)
    found = FormulaRegressor(formula).fit(table, y + 0.01 * NOISE)
    assert found.predict(table) == pytest.approx(y, abs=0.03) and found.params_["b[day]"] == anchor
    assert found.group_params_.loc["day"].index.tolist() == [1, 2, 3, 4] and max(found.stderr_.values()) < 3


def test_bounds_starts_and_losses():
    y = CURVE + 0.02 * NOISE
    assert FormulaRegressor("A[kind]*exp(-k*t)", bounds={"A": (0, 4.5)}).fit(TABLE, y).group_params_.A.max() == 4.5
    y[7] += 30
    for loss in ("huber", "auto"):
        found = FormulaRegressor("A[kind]*exp(-k*t)", start={"A": 1, "k": 1}, loss=loss).fit(TABLE, y)
        assert found.predict(TABLE) == pytest.approx(CURVE, abs=0.05) and 7 in found.outliers_


def test_an_array_and_a_sympy_formula():
    formula = sp.IndexedBase("A")[sp.Symbol("x1")] * sp.exp(-sp.Symbol("k") * sp.Symbol("x0"))
    assert FormulaRegressor(formula).fit(TABLE.to_numpy(), CURVE).predict(TABLE.to_numpy()) == pytest.approx(CURVE)


def test_it_is_saved_and_exported(model, tmp_path):
    ufosym.save(model, tmp_path / "model.json")
    for copy in (ufosym.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.prediction_interval(TABLE), model.prediction_interval(TABLE))
        assert copy.group_params_.equals(model.group_params_)
    codes = [model.categories_["kind"].index(label) for label in TABLE.kind]
    assert ufosym.lambdify(model.symbols_, model)(TABLE.t, codes) == pytest.approx(model.predict(TABLE))
    exec(ufosym.to_python(model), scope := {})
    assert scope["f"](0.0, -1) == pytest.approx(model.params_["A[kind]"])


def test_labels_are_shown_as_text(model):
    assert r"\text{steel}" in ufosym.to_latex(model) and "<b>" not in ufosym.to_latex(model)
    assert "&lt;b&gt;5% &amp; $" in model.summary()._repr_html_() and "steel" in model.summary()
    ax = ufosym.plot.curve(model, TABLE, CURVE, ax=Figure().subplots())
    assert len(ax.lines) == 6 and "oak" in [text.get_text() for text in ax.get_legend().texts]
    ufosym.plot.contributions(model, TABLE, ax=ax).figure.canvas.draw()


@pytest.mark.parametrize(
    ("formula", "error", "words"),
    [
        ("A[knid]*t", SettingError, "Did you mean 'kind'"),
        ("A[t] + b*t", SettingError, "both an index and a number"),
        ("exp[t]", ParseError, "round brackets"),
        ("A[0]*t", ParseError, "column 2"),
    ],
)
def test_refusals(formula, error, words):
    with pytest.raises(error, match=words):
        FormulaRegressor(formula).fit(TABLE.astype({"kind": "category"}), CURVE)


def _six_groups():
    rng, codes = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    return rng.uniform(0, 18, 120), codes, np.array([2, 3.1, 5.2, 4.3, 2.4, 3.5])[codes], rng.normal(0, 0.03, 120)


@pytest.mark.parametrize("origin", [100, 2000, 1.7e9])
def test_lines_far_from_the_origin_match_each_group_s_own(origin):
    x, codes, slopes, noise = _six_groups()
    y, scale = 3 * slopes[::-1] + slopes * x + noise, 200 if origin > 1e9 else 1
    table = pd.DataFrame({"x": origin + scale * x, "g": codes})
    found = FormulaRegressor("a[g] + b[g]*x").fit(table, y).group_params_
    for code, row in found.iterrows():
        own = np.polynomial.Polynomial.fit(table.x[codes == code], y[codes == code], 1).convert().coef
        assert [row.a, row.b] == pytest.approx(own, rel=1e-3)
        assert row.b_stderr == pytest.approx(0.03 / np.std(table.x[codes == code]) / 20**0.5, rel=0.2)


def test_an_exponential_of_years_is_written_around_their_middle():
    x, codes, heights, noise = _six_groups()
    table, y = pd.DataFrame({"year": 2000 + x, "g": codes}), heights * np.exp(0.5 * (x - 15))
    with pytest.warns(ConvergenceWarning, match=r"constants are those of a\[g\]\*exp\(b\*\(year - 2009\)\)"):
        model = FormulaRegressor("a[g]*exp(b*year)").fit(table, y + noise)
    assert model.predict(table) == pytest.approx(y, abs=0.1)


def test_jumps_are_placed():
    x, codes, values, noise = _six_groups()
    table = pd.DataFrame({"x": x / 3, "g": codes})
    shared = FormulaRegressor("Piecewise((a[g], x < k), (a[g] + d, True))").fit(table, values + (x > 7) + noise)
    assert ((x > 7) == (x / 3 > shared.params_["k"])).all() and 0 < shared.stderr_["k"] < 0.1
    own = FormulaRegressor("Piecewise((a, x < k[g]), (b, True))").fit(table, 1 + (x / 3 > values) + noise)
    assert ((x / 3 > values) == (x / 3 > own.group_params_.k.to_numpy()[codes])).all()


def test_text_that_the_formula_leaves_alone_may_stay_in_the_table():
    table = pd.DataFrame({"x": [1.0, 2, 3, 4], "g": list("aabb")})
    assert FormulaRegressor("a*x").fit(table, 2 * table.x).params_ == pytest.approx({"a": 2})
    with pytest.raises(DataError, match="'g' holds text"):
        FormulaRegressor("a*x + b*g").fit(table, 2 * table.x)


def test_intervals_cover_known_and_new_groups():
    rng, codes = np.random.default_rng(1), np.repeat(np.arange(400), 6)
    heights, rates = rng.normal(10, 1.5, 400)[codes], rng.normal(0.5, 0.05, 400)[codes]
    table = pd.DataFrame({"t": rng.uniform(0, 4, len(codes)), "g": codes})
    y, is_fitted = (
        heights * np.exp(-rates * table.t) + rng.normal(0, 0.2, len(codes)),
        (codes < 200) & (table.index % 3 > 0),
    )
    low, high = FormulaRegressor("A[g]*exp(-k[g]*t)").fit(table[is_fitted], y[is_fitted]).prediction_interval(table)
    is_covered = (low < y) & (y < high)
    assert 0.92 < is_covered[~is_fitted & (codes < 200)].mean() < 0.98 and 0.91 < is_covered[codes >= 200].mean() < 0.99
