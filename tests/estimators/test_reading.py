"""What every estimator does with its table."""

import numpy as np
import pandas as pd
import pytest

from ufosym import FormulaRegressor, UFORegressor
from ufosym.core.errors import DataError
from ufosym.fuzzy import TakagiSugenoRegressor
from ufosym.methods import MARSRegressor, RBFRegressor
from ufosym.networks import FunctionalNetworkRegressor

x = np.linspace(1, 5, 30)
DATES = np.datetime64("2020-01-01") + np.arange(30)


@pytest.mark.parametrize("labels", [[1, 2, 3], [30, 10, 20], [True, False, True], ["b", "a", "c"]])
@pytest.mark.parametrize("model", [FormulaRegressor("a*x + b*g"), MARSRegressor()])
def test_a_table_with_no_names_holds_labels_and_not_codes(model, labels):
    table = pd.DataFrame({"x": x, "g": pd.Categorical(labels * 10)})
    expected = model.fit(table, x + 3 * table.g.cat.codes).predict(table)
    forms = [
        table.to_numpy(),
        table.to_numpy().tolist(),
        table.set_axis([0, 1], axis=1),
        table.astype(str).to_numpy(str),
    ]
    for form in forms + ([] if labels[0] == "b" else [table.to_numpy(float)]):
        assert model.predict(form) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        FormulaRegressor("a*x0"),
        UFORegressor(effort=0.01, random_state=0),
        MARSRegressor(),
        RBFRegressor(n_centers=3),
        TakagiSugenoRegressor(),
        FunctionalNetworkRegressor(),
    ],
)
def test_a_refit_that_raises_leaves_the_model_as_it_was(model):
    expected = model.fit(x[:, None], 2 * x).predict(x[:, None])
    with pytest.raises(DataError):
        model.fit(pd.DataFrame({"u": x, "v": x}), np.where(x > 2, np.nan, x))
    assert (model.predict(x[:, None]) == expected).all() and not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    "given",
    [
        {"X": DATES[:, None]},
        {"X": (DATES - DATES[0])[:, None]},
        {"X": DATES.astype(object)[:, None]},
        {"X": [[date] for date in DATES]},
        {"X": pd.DataFrame({"x": pd.period_range("2020", periods=30, freq="M")})},
        {"y": DATES},
        {"y": list(DATES)},
        {"sample_weight": DATES},
    ],
)
def test_dates_are_refused(given):
    with pytest.raises(DataError, match="dates or durations"):
        FormulaRegressor("a*x").fit(**{"X": x[:, None], "y": x} | given)
