import matplotlib
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy.optimize import differential_evolution

from ufosym import Pool, Routine, parse
from ufosym.core.errors import LimitError, SettingError
from ufosym.functions.table import FUNCTIONS
from ufosym.methods import ClassicUFORegressor
from ufosym.methods.base import Rows
from ufosym.methods.blocks import Blocks
from ufosym.methods.building import Builder
from ufosym.numerics.evaluation import evaluate, run

matplotlib.use("Agg")
X = np.random.default_rng(0).uniform(0.5, 3, (80, 2))
SYMBOLS = x0, x1 = sp.symbols("x0 x1")
WAVE = 2 * np.sin(1.5 * X[:, 0]) + X[:, 1] ** 2


def test_operators_bind_by_ordinary_precedence():
    genes = np.array([[0, 0, 2, 2, 1, 0, 3, 2, 2, 4, 1], [3, 1, 5, 1, 0, 0, 1, 1, 1, 1, 1]], dtype=float)
    model = Blocks(1.0, genes, [FUNCTIONS["sin"], FUNCTIONS["exp"]], SYMBOLS)
    assert model.expr == parse(model.text) == 1 + 2 * sp.sin(1 + 12 * x0**2 * x1) ** 2 / (5 * sp.exp(x0 - x1))


@pytest.mark.parametrize(
    "pool",
    [Pool(), Pool(b=(-2, 2), c=[1, 2], w=(-1, 2)), Pool(["sin"], a=[0, 1, 2], a0=[0, 1], w=[0, 1, 3], inner="+/")],
)
def test_kernel_program_formula_and_text_agree_on_random_genes(pool):
    rows = Rows(X, WAVE, np.ones(80), SYMBOLS)
    builder = Builder(pool, 3, rows)
    genes = builder.decode(builder.genome.space.sample(40, np.random.default_rng(1)))
    errors, _, weights = builder.scorer.score(genes, builder._express, pool.bounds("w"), pool.choices("w") or ())
    tame = np.flatnonzero((errors < 1e4) & (np.abs(weights).max(axis=1) < 1e3))[:8]
    assert len(tame) >= 5
    for k in tame:
        model = builder.model(genes[k], weights[k])
        values = evaluate(model.expr, SYMBOLS, X)
        assert np.sum((values - WAVE) ** 2) == pytest.approx(errors[k], rel=1e-5)
        np.testing.assert_allclose(evaluate(parse(model.text), SYMBOLS, X), values, rtol=1e-6)
        np.testing.assert_allclose(run(model.program(np.ones(genes[k].shape, bool))[0], X)[:, 0], values, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_reciprocal_has_many_molds(seed):
    x = np.linspace(0.2, 0.8, 50)
    model = ClassicUFORegressor(1, random_state=seed).fit(x[:, None], 1 / x)
    positive = sp.Symbol("x0", positive=True)
    assert model.expr_ == 1 / x0
    assert len({mold for mold in model.alternatives_["mold"] if parse(mold, symbols=[positive]) == 1 / positive}) >= 5


@pytest.mark.parametrize("tuning", ["joint", "sequential", "by_kind", "weights"])
def test_each_tuning_fits(tuning):
    model = ClassicUFORegressor(2, tuning=tuning, effort=0.05, test_fraction=0.1, random_state=0).fit(X, WAVE)
    assert model.scores_["rows"].tolist() == [56, 16, 8]
    assert model.scores_["r2"].min() > 0.98


@pytest.mark.parametrize("optimiser", ["random", "strategy", "differential"])
def test_each_optimiser_builds(optimiser):
    model = ClassicUFORegressor(1, optimiser=optimiser, effort=0.03, random_state=0)
    assert model.fit(X, 3 * X[:, 0] / X[:, 1] + 1).expr_ == 3 * x0 / x1 + 1


def test_an_outside_optimiser_builds():
    def scipy_optimiser(objective, space, rng):
        differential_evolution(
            lambda genes: min(objective(genes), 99), space.bounds, integrality=space.discrete, seed=rng
        )

    model = ClassicUFORegressor(1, optimiser=scipy_optimiser, effort=0.002, random_state=0)
    assert model.fit(X[:, :1], X[:, 0] ** 2).expr_ == x0**2
    with pytest.raises(SettingError, match="without calling"):
        model.set_params(optimiser=lambda *_: None).fit(X, WAVE)


def test_the_pool_is_honoured():
    pool = Pool(["sin"], inner="+", outer="+", w=(0.25, 1.5), a0=[0], a=(0, 1.2), b=[0, 1, 2], c=[1])
    model = ClassicUFORegressor(2, pool=pool, effort=0.03, random_state=0).fit(X, WAVE)
    table = model.blocks_
    assert set(table["f"]) <= {"sin", "identity"} and set(table[["outer", "inner_x0", "inner_x1"]].stack()) == {"+"}
    assert table["w"].between(0.25, 1.5).all() and table[["a_x0", "a_x1"]].stack().between(0, 1.2).all()
    assert set(table[["b_x0", "b_x1"]].stack()) <= {0, 1, 2} and set(table["c"]) == {1} and set(table["a0"]) == {0}
    np.testing.assert_allclose(evaluate(model.bias_ + sum(table["expr"]), SYMBOLS, X), model.predict(X))


def test_several_outputs_share_blocks_and_are_drawn():
    Y = pd.DataFrame({"$u": 2 * X[:, 0] * X[:, 1], "v": 1 - X[:, 0] * X[:, 1]})
    model = ClassicUFORegressor(1, effort=0.05, random_state=0).fit(X, Y)
    assert model.expr_ == (2 * x0 * x1, 1 - x0 * x1)
    ax = model.diagram()
    ax.figure.canvas.draw()
    assert {"x0", "x1", "$u", "v"} <= {text.get_text() for text in ax.texts}
    shared = model.set_params(share_blocks=True).fit(X, Y).expr_
    assert isinstance(shared, Routine) and [value for _, value in shared.assignments] == [x0 * x1]
    np.testing.assert_allclose(model.predict(X), Y, atol=1e-12)


def test_too_wide_a_mold_is_refused():
    with pytest.raises(LimitError, match="fewer columns"):
        ClassicUFORegressor().fit(np.ones((5, 400)), np.arange(5.0))
