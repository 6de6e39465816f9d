"""Printed digits, summaries, missing values and the plots of noise."""

import re

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from matplotlib.figure import Figure

import ufosym
from ufosym import FormulaRegressor
from ufosym.core.errors import DataError
from ufosym.estimators.display import rounded_text
from ufosym.methods import MARSRegressor
from ufosym.search.finish.origins import around_origin
from ufosym.syntax.printing import as_text

NOISE = np.random.default_rng(0).standard_normal(200)
YEARS = pd.DataFrame({"year": np.linspace(1960, 2020, 200)})
CO2 = (
    316.1
    + 0.81 * (YEARS.year - 1960)
    + 0.0131 * (YEARS.year - 1960) ** 2
    + 3 * np.sin(6.2831 * YEARS.year)
    + 0.3 * NOISE
)
x = pd.DataFrame({"x": np.linspace(1, 10, 200)})


@pytest.mark.parametrize(
    "model",
    [FormulaRegressor("a + b*year + c*year^2 + d*sin(w*year + p)", start={"w": 6.28}), MARSRegressor(4)],
)
def test_the_printed_formula_is_as_good_as_the_model(model):
    prediction = model.fit(YEARS, CO2).predict(YEARS)
    text = rounded_text(model.expr_, model.printed_digits())
    printed = ufosym.lambdify("year", text)(YEARS.year)
    assert np.std(printed - prediction) + abs(np.mean(printed - prediction)) < 0.15 * np.std(CO2 - prediction)
    numbers = [number for number in re.findall(r"\d+\.\d+", text) if not number.endswith(".0")]
    assert max(map(len, numbers)) < 12 and all(number in ufosym.to_latex(model) for number in numbers)
    assert ufosym.to_latex(model) in model._repr_latex_() and ufosym.to_latex(model, 3) == ufosym.to_latex(
        model.expr_, 3
    )


def test_four_digits_are_enough_for_a_plain_fit():
    model = FormulaRegressor("a*x").fit(x, np.pi * x.x + 0.1 * NOISE)
    assert re.fullmatch(r"3\.14\d? x", ufosym.to_latex(model))


def test_a_summary_says_what_each_term_adds():
    y = 2 + 3 * x.x + 0.4 * np.sqrt(x.x) + 0.1 * NOISE
    model, fewer = (FormulaRegressor(text).fit(x, y) for text in ("a + b*x + c*sqrt(x)", "a + c*sqrt(x)"))
    growth = np.std(y - fewer.predict(x)) / np.std(y - model.predict(x))
    text = str(model.summary())
    assert re.search(rf"b\*x .* the error is {growth:.3g} times as large", text)
    assert f"+/- {model.stderr_['b']:.2g}" in text and model.noise_ in text and "x from 1 to 10" in text
    assert model.export_notes() == ["Fitted with x from 1 to 10."]


def test_names_stay_text_in_a_summary():
    model = FormulaRegressor("a*`<i>x`").fit(x.set_axis(["<i>x"], axis=1), (2 * x.x).rename("<script>"))
    assert "<script>" not in model.summary()._repr_html_() and "<i>" not in model.summary()._repr_html_()


@pytest.mark.parametrize("as_array", [False, True])
def test_missing_rows_can_be_dropped(as_array):
    table, y, bars = x.copy(), (2 * x.x + 0.1 * NOISE).to_numpy(copy=True), np.full(200, 0.1)
    table.loc[0, "x"], y[5], bars[9], y[50] = np.nan, np.nan, np.nan, 99.0
    table = table.to_numpy() if as_array else table.assign(unused=np.nan)
    kept = np.setdiff1d(range(200), [0, 5, 9])
    model = FormulaRegressor("a*x", loss="huber", missing="drop").fit(table, y, y_error=bars)
    clean = FormulaRegressor("a*x", loss="huber").fit(x.iloc[kept], y[kept], y_error=0.1)
    assert model.params_ == pytest.approx(clean.params_) and model.stderr_ == pytest.approx(clean.stderr_)
    assert model.outliers_.tolist() == [50] and 0 < model.score(table, y) < 1
    assert np.flatnonzero(np.isnan(model.predict(table))).tolist() == [0]
    with pytest.raises(DataError, match="Every row has a missing value"):
        model.fit(table, np.nan * y)


def test_plots_follow_the_noise():
    y = np.exp(x.x + 0.1 * NOISE).to_numpy(copy=True)
    y[30] *= 20
    model = FormulaRegressor("a*exp(b*x)", loss="auto").fit(x, y)
    ax = ufosym.plot.residuals(model, x, y, "x", ax=Figure().subplots())
    points, crossed = (collection.get_offsets() for collection in ax.collections)
    assert np.delete(points[:, 1], 30).std() == pytest.approx(1, abs=0.1) and crossed[:, 0].tolist() == [x.x[30]]
    assert ufosym.plot.curve(model, x, y, ax=Figure().subplots()).get_yscale() == "log"


def test_the_legend_does_not_cover_the_front():
    ax = ufosym.plot.front(MARSRegressor().fit(x, np.sin(x.x)), ax=Figure(layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_a_negative_exponential_of_years_is_printed_as_it_stands():
    table = pd.DataFrame({"year": np.linspace(1990, 2004, 30)})
    model = FormulaRegressor("c + a*exp(b*(year - 2000))").fit(table, 9 - 3 * np.exp(0.5 * (table.year - 2000)))
    assert "3.0*exp(0.5*(year - 2000))" in model.summary() and "(year - 2000)" in as_text(model.expr_)


@pytest.mark.parametrize(
    "formula",
    ["7.6e-16*exp(0.0197*x) + 271.0", "0.0125*x**2 - 48.2*x + 46718.0", "2.8*cos(6.284*x - 27.9)/(1.5*x - 2900.0)"],
)
def test_a_formula_around_its_origin_keeps_its_values_and_has_modest_constants(formula):
    x, u = sp.symbols("x u")
    moved = around_origin(expr := sp.sympify(formula), x, u, sp.Integer(1980))
    assert not moved.has(x) and all(1e-2 < abs(number) < 1e3 for number in moved.atoms(sp.Float))
    assert float(moved.subs(u, 11.3)) == pytest.approx(float(expr.subs(x, 1991.3)), rel=1e-9)
