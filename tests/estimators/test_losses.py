import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy import optimize, stats
from sklearn.linear_model import QuantileRegressor

from ufosym import FormulaRegressor, Pool, UFORegressor, load, save
from ufosym.core.errors import SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import NegativeBinomial

a, b = sp.symbols("a b")
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 5, (400, 2)), columns=["a", "b"])
A, B = TABLE.to_numpy().T
FAN = 2.3 * A * (1 + 0.2 * RNG.standard_normal(400))
MEAN = np.exp(0.6 * A - 0.4 * B + 0.7)
POISSON, SCATTERED = RNG.poisson(7 * A / B), RNG.poisson(MEAN * RNG.gamma(2, 0.5, 400))


def quick(**settings):
    return UFORegressor(**{"effort": 0.02, "n_jobs": 1, "random_state": 0} | settings)


@pytest.mark.parametrize("excess", [0.0, 0.5])
def test_the_likelihood_of_counts_is_the_true_one(excess):
    def truth(mean):
        law = stats.nbinom(1 / excess, 1 / (1 + excess * mean)) if excess else stats.poisson(mean)
        return -law.logpmf(SCATTERED).sum()

    data, noise = Dataset(TABLE.to_numpy(), SCATTERED * 1.0), NegativeBinomial(excess=excess)
    assert noise.negative_log(data, A) - noise.negative_log(data, MEAN) == pytest.approx(truth(A) - truth(MEAN))


def test_poisson_counts_give_their_law_and_no_negative_prediction():
    model = quick(loss="poisson").fit(TABLE, POISSON)
    assert model.noise_ == "that of Poisson counts" and model.predict(TABLE) == pytest.approx(7 * A / B, rel=0.05)
    far = TABLE * 10 - 30
    assert (model.predict(far) >= 0).all() and (model.prediction_interval(far)[0] >= 0).all()


def test_scattered_counts_get_a_negative_binomial(tmp_path):
    save(quick(loss="poisson", effort=0.04).fit(TABLE, SCATTERED), tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert "negative binomial" in model.noise_ and np.median(np.abs(model.predict(TABLE) / MEAN - 1)) < 0.1
    low, high = model.prediction_interval(TABLE, 0.9)
    assert 0.88 < np.mean((low <= SCATTERED) & (high >= SCATTERED)) < 0.98


def test_a_typed_quantile_agrees_with_linear_programming():
    plain = QuantileRegressor(quantile=0.9, alpha=0).fit(TABLE[["a"]], FAN)
    model = FormulaRegressor("c*a + d", quantile=0.9).fit(TABLE, FAN)
    assert model.predict(TABLE) == pytest.approx(plain.predict(TABLE[["a"]]), rel=2e-3)


def test_a_searched_quantile_has_its_share_of_rows_below(tmp_path):
    save(quick(quantile=0.9).fit(TABLE, FAN), tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.expr_.free_symbols == {a} and np.mean(model.predict(TABLE) > FAN) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("loss", ["abs(y - f)^1.5", "(y - f)^4", "exp(y - f) - (y - f) - 1", "y/f - log(y/f)"])
def test_a_typed_loss_reaches_its_minimum(loss):
    losses = sp.lambdify(sp.symbols("y f"), sp.sympify(loss))
    best = optimize.minimize_scalar(lambda c: losses(FAN, c * A).sum(), bounds=(1, 5), options={"xatol": 1e-9})
    assert FormulaRegressor("c*a", loss=loss).fit(TABLE, FAN).params_["c"] == pytest.approx(best.x, rel=1e-4)


def test_a_search_under_a_typed_loss_finds_an_exact_law():
    assert quick(loss="log(cosh(y - f))").fit(TABLE, 3 * A / B).expr_ == 3 * a / b


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"loss": "hubert"}, "Did you mean 'huber'"),
        ({"loss": "(y - g)^2"}, "the prediction f"),
        ({"loss": "y - f"}, "least where f equals y"),
        ({"quantile": 1}, "between 0 and 1"),
        ({"quantile": 0.5, "loss": "huber"}, "sets the loss itself"),
        ({"quantile": 0.5, "tolerance": 0.1}, "tolerance and quantile"),
    ],
)
def test_refusals(settings, words):
    with pytest.raises(SettingError, match=words):
        quick(**settings).fit(TABLE, FAN)


def test_a_pool_counts_its_costs_and_keeps_to_its_nesting():
    pool = Pool(["sin", "cos"], costs={"cos": 20}, nesting={"sin": {"sin": 0}})
    assert pool.size(sp.cos(a)) == 21 and not pool.admits(sp.sin(1 + sp.sin(a))) and pool.admits(sp.sin(sp.cos(a)))
    assert not quick(pool=pool, max_size=15).fit(TABLE, np.cos(A)).expr_.has(sp.cos)
    front = quick(pool=pool).fit(TABLE, np.sin(2 * np.sin(A))).front_
    assert not any(call.args[0].has(sp.sin) for expr in front["expr"] for call in expr.atoms(sp.sin))
    with pytest.raises(SettingError, match="'exp', which is not one of its functions"):
        Pool(["sin"], costs={"exp": 2})
