import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from ufosym import FormulaRegressor, Routine, UFORegressor, methods, plot
from ufosym.core.errors import DataError, LimitError, SettingError, UnsupportedError

matplotlib.use("Agg")
COST, SHARE = "_cost in $", "a<b % $^"
rng = np.random.default_rng(1)
X = pd.DataFrame({COST: rng.uniform(1, 5, 60), SHARE: rng.uniform(0, 6, 60)})
y = (3 * X[COST] ** 2 + 8 * np.sin(X[SHARE])).rename(r"$\frac$")


@pytest.fixture(scope="module")
def model():
    return UFORegressor(effort=0.05, n_jobs=1, random_state=0).fit(X, y)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize(
    ("draw", "arguments"),
    [
        (plot.front, ()),
        (plot.predicted, (X, y)),
        (plot.residuals, (X, y, SHARE)),
        (plot.curve, (X, y, SHARE)),
        (plot.slices, (X,)),
        (plot.contributions, (X,)),
        (plot.tree, ()),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_each_renders_on_the_given_axis_whatever_the_names(model, ax, draw, arguments):
    assert draw(model, *arguments, ax=ax) is ax and ax.has_data()
    ax.figure.savefig(io.BytesIO(), dpi=30)
    with pytest.raises(NotFittedError):
        draw(UFORegressor(), *arguments, ax=ax)


def test_the_front_marks_the_chosen_formula(model, ax):
    plot.front(model, ax=ax)
    assert ax.lines[0].get_xdata().tolist() == model.front_["size"].tolist()
    assert ax.collections[0].get_offsets()[0, 0] == len(list(sp.preorder_traversal(model.expr_)))


def test_residuals_are_actual_minus_predicted(model, ax):
    points = plot.residuals(model, X, y + 2, COST, ax=ax).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.c_[X[COST], np.full(60, 2)], atol=1e-9)


def test_a_slice_holds_the_other_column_at_its_median(model, ax):
    along, values = plot.slices(model, X, SHARE, ax=ax).lines[0].get_data()
    np.testing.assert_allclose(values, 3 * X[COST].median() ** 2 + 8 * np.sin(along))


def test_adjusted_points_lie_on_an_exact_curve(model, ax):
    along, values = plot.curve(model, X, y, SHARE, level=None, ax=ax).collections[0].get_offsets().T
    np.testing.assert_allclose(values, 3 * X[COST].median() ** 2 + 8 * np.sin(along))


def test_the_band_is_the_interval(ax):
    t = np.linspace(1, 2, 12)[:, None]
    line = FormulaRegressor("a*x + b").fit(t, t[:, 0] + rng.normal(0, 0.1, 12))
    band = plot.curve(line, t, level=0.9, ax=ax).collections[1].get_paths()[0].vertices
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 2, 1]), np.ravel(line.prediction_interval([[2.0]], 0.9)))


def test_contributions_add_up_to_the_prediction(model, ax):
    terms = [dots.get_offsets()[:, 0] for dots in plot.contributions(model, X, ax=ax).collections]
    np.testing.assert_allclose(terms, [3 * X[COST] ** 2, 8 * np.sin(X[SHARE])])


def test_categories_are_named_on_the_axis(ax):
    table = pd.DataFrame({"kind": pd.Categorical(["oak", "ash"] * 5), "x": np.arange(10.0)})
    fitted = FormulaRegressor("a*x + b*kind").fit(table, table["x"] + (table["kind"] == "oak"))
    plot.slices(fitted, table, "kind", ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["ash", "oak"]


def test_a_hybrid_is_drawn_like_any_model(ax):
    hybrid = methods.hybrid("ulr", 2, effort=0.01, random_state=0).fit(X, y)
    terms = [dots.get_offsets()[:, 0] for dots in plot.contributions(hybrid, X, ax=ax).collections]
    np.testing.assert_allclose(np.sum(terms, axis=0), hybrid.predict(X))
    assert len(plot.curve(hybrid, X, y, COST, ax=Figure().subplots()).lines) == 1


def test_a_tree_has_a_box_for_each_node(ax):
    assert sorted(text.get_text() for text in plot.tree("sin(x) + 1.23456*y", ax=ax).texts) == sorted(
        ["+", "sin", "x", "×", "1.235", "y"]
    )


def test_refusals(model, ax):
    h = sp.symbols("h:40")
    doubling = Routine(h[:1], tuple((h[k + 1], sp.sin(h[k]) + h[k]) for k in range(39)), h[-1:])
    with pytest.raises(LimitError):
        plot.tree(doubling, ax=ax)
    with pytest.raises(SettingError, match="Name the column"):
        plot.curve(model, X, ax=ax)
    with pytest.raises(SettingError, match="no column 'cost'"):
        plot.slices(model, X, "cost", ax=ax)
    with pytest.raises(DataError, match="60 rows"):
        plot.predicted(model, X, y[:30], ax=ax)
    with pytest.raises(UnsupportedError, match="no front"):
        plot.front(FormulaRegressor("a*x").fit([[1.0], [2.0]], [2.0, 4.0]), ax=ax)


def test_a_fitted_model_of_another_library_is_not_called_unfitted(ax):
    with pytest.raises(UnsupportedError, match="not a Ridge"):
        plot.slices(Ridge().fit(X, y), X, ax=ax)


def test_a_gap_in_the_target_is_left_out(model, ax):
    plot.predicted(model, X, y.where(y.index != 3), ax=ax)
    assert len(ax.collections[0].get_offsets()) == len(y) - 1


def test_a_categorical_axis_shows_labels(ax):
    table = pd.DataFrame({"x": np.arange(1.0, 10.0), "site": [10, 20, 40] * 3})
    fitted = FormulaRegressor("a[site]*x").fit(table, target := table.x * table.site + np.cos(table.x))
    plot.residuals(fitted, table, target, "site", ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["10", "20", "40"]
