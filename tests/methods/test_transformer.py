import matplotlib
import numpy as np
import pytest
import sympy as sp
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from ufosym import FormulaRegressor, to_sympy
from ufosym.core.errors import SettingError
from ufosym.methods import UniversalTransformer, hybrid
from ufosym.methods.hybrids import NAMES
from ufosym.numerics.evaluation import evaluate

matplotlib.use("Agg")
X, TEST = np.random.default_rng(0).uniform(0.5, 3, (2, 90, 3))
SYMBOLS = sp.symbols("x0:3")


def law(rows):
    return np.sin(2 * rows[:, 0] * rows[:, 1])


@pytest.mark.parametrize("n_blocks", [1, 2, 7])
def test_there_are_as_many_independent_features_as_asked(n_blocks):
    model = UniversalTransformer(n_blocks, effort=0.05, random_state=0).fit(X, X[:, 0] / X[:, 2])
    features = model.set_output(transform="pandas").transform(TEST)
    assert model.expr_[0] == SYMBOLS[0] / SYMBOLS[2]
    assert list(features) == [f"g{k + 1}" for k in range(n_blocks)] and np.linalg.matrix_rank(features) == n_blocks
    ax = model.plot(TEST, law(TEST))
    assert ax.get_xlabel() == "g1 = x0/x2" and len(ax.collections[0].get_offsets()) == 90


def test_classes_can_be_the_target():
    def labels(rows):
        return np.where(np.abs(rows[:, 0] - 1.75) < 0.6, "inside", "outside")

    model = make_pipeline(UniversalTransformer(1, effort=0.03, random_state=0), LogisticRegression(C=100))
    assert model.fit(X, labels(X)).score(TEST, labels(TEST)) > 0.9


@pytest.mark.parametrize("name", NAMES)
def test_a_hybrid_beats_its_top_model_and_is_a_formula(name):
    model = hybrid(name, 1, effort=0.1, random_state=0).fit(X, law(X))
    assert model.score(TEST, law(TEST)) > max(0.99, clone(model[1:]).fit(X, law(X)).score(TEST, law(TEST)))
    np.testing.assert_allclose(evaluate(to_sympy(model), SYMBOLS, TEST).ravel(), model.predict(TEST), atol=1e-9)


def test_a_template_sees_the_blocks_by_name():
    model = hybrid("unr", 1, model=FormulaRegressor("a*g1 + b"), effort=0.03, random_state=0)
    assert model.fit(X, X[:, 0] * X[:, 1]).score(TEST, TEST[:, 0] * TEST[:, 1]) > 1 - 1e-12
    with pytest.raises(SettingError, match="Did you mean 'sfm'"):
        hybrid("SFM")
