import numpy as np
import pytest
from scipy import optimize, stats

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.digits import Digits
from ufosym.fitting.likelihoods import LOSSES, Noise, reweighted
from ufosym.fitting.likelihoods.dependence import Independent, Serial, Shared
from ufosym.fitting.likelihoods.spreads import Level, Logarithmic, Proportional
from ufosym.fitting.likelihoods.tails import Contaminated, Normal, StudentT
from ufosym.fitting.likelihoods.unknown import rounding_noise

x = np.linspace(1, 30, 240)
LINE = 2 * x + 1


def normal(seed=0):
    return np.random.default_rng(seed).standard_normal(len(x))


def fit_line(likelihood, data):
    design, found = np.column_stack([np.ones(len(data)), data.X[:, 0]]), []

    def solve(working):
        found[:] = np.linalg.lstsq(design * working.multiplier[:, None], working.response * working.multiplier)[0]
        return design @ found

    reweighted(likelihood, data, None, solve, 2, tolerance=1e-7)
    return np.array(found)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("squared", lambda y, f: np.sum((y - f) ** 2)),
        ("relative", lambda y, f: np.sum((1 - f / y) ** 2)),
        ("log", lambda y, f: np.sum(np.log(y / f) ** 2)),
        ("absolute", lambda y, f: np.sum(np.abs(y - f))),
        ("poisson", lambda y, f: -stats.poisson.logpmf(y, f).sum()),
    ],
)
def test_reweighting_reaches_the_minimum_of_each_loss(name, loss):
    y = np.random.default_rng(0).poisson(LINE) + 1.0
    best = optimize.minimize(lambda p: loss(y, p[0] + p[1] * x), [2, 2], method="Nelder-Mead", tol=1e-10)
    a, b = fit_line(LOSSES[name], Dataset(x[:, None], y))
    assert loss(y, a + b * x) == pytest.approx(best.fun, rel=1e-5)


def test_densities_are_those_of_scipy():
    data = Dataset(x[:, None], LINE * np.exp(0.1 * normal()))
    for noise, law in [
        (Noise(tail=Normal(2.0)), stats.norm(LINE, 2)),
        (Noise(tail=StudentT(2.0)), stats.t(4, LINE, 2)),
        (Noise(Proportional(3.0), Normal(0.1)), stats.norm(LINE, 0.1 * np.hypot(LINE, 3))),
        (Noise(Logarithmic(), Normal(0.1)), stats.lognorm(0.1, scale=LINE)),
    ]:
        assert noise.negative_log(data, LINE) == pytest.approx(-law.logpdf(data.y).sum())


def test_dependent_errors_have_the_multivariate_normal_density():
    settings = np.random.default_rng(0).integers(0, 9, 30).astype(float)
    data, ranks = Dataset(settings[:, None], normal()[:30]), np.argsort(np.argsort(settings, kind="stable"))
    for dependence, correlation in [
        (Shared(0.6), 0.6 * np.equal.outer(settings, settings) + 0.4 * np.eye(30)),
        (Serial(0, 0.8), 0.8 ** np.abs(np.subtract.outer(ranks, ranks))),
    ]:
        expected = -stats.multivariate_normal(cov=4 * correlation).logpdf(data.y)
        assert Noise(Level(), Normal(2.0), dependence).negative_log(data, np.zeros(30)) == pytest.approx(expected)


def drifting(seed):
    noise = normal(seed)
    for k in range(1, len(noise)):
        noise[k] = 0.8 * noise[k - 1] + 0.6 * noise[k]
    return noise


@pytest.mark.parametrize(
    ("y", "spreads", "tail", "dependence"),
    [
        (LINE + normal(), [Level], Normal, Independent),
        (LINE * (1 + 0.05 * normal()), [Proportional, Logarithmic], Normal, Independent),
        (LINE * np.exp(0.7 * normal()), [Logarithmic], Normal, Independent),
        (LINE + 0.1 * normal() + 9 * (np.arange(240) % 40 == 7), [Level], Contaminated, Independent),
        (LINE + 0.2 * drifting(0), [Level], Normal, Serial),
    ],
)
def test_the_kind_of_noise_is_learned(y, spreads, tail, dependence):
    noise = LOSSES["auto"].learned(Dataset(x[:, None], y), LINE)
    assert type(noise.spread) in spreads and type(noise.tail) is tail and type(noise.dependence) is dependence


def test_mistakes_are_listed_but_a_missed_peak_is_not():
    mistaken = Dataset(x[:, None], LINE + 0.1 * normal() + 9 * (np.arange(240) % 80 == 7))
    assert LOSSES["auto"].learned(mistaken, LINE).outliers(mistaken, LINE).tolist() == [7, 87, 167]
    peaked = Dataset(x[:, None], LINE + 0.1 * normal() + 9 * np.exp(-4 * (x - 9) ** 2))
    assert not len(LOSSES["auto"].learned(peaked, LINE).outliers(peaked, LINE))


def test_replicates_share_their_error():
    levels = np.repeat(x[::6], 6)
    data = Dataset(levels[:, None], levels + np.repeat(normal(1)[:40], 6) + normal(2))
    assert LOSSES["auto"].learned(data, levels).dependence.share == pytest.approx(0.5, abs=0.15)
    assert data.without_copies() is data and len(Dataset(levels[:, None], levels).without_copies()) == 40


def test_rounding_is_read_from_the_digits():
    assert Digits.of(np.sqrt(x).astype(np.float32).astype(float)).single and not Digits.of(np.sqrt(x)).is_rounded
    assert Digits.of(np.round(np.exp(x / 4), 2)).step(np.array([1.0, 900.0])) == pytest.approx([0.01, 0.01])
    printed = Dataset(x[:, None], np.array([float(f"{value:.3g}") for value in np.exp(x)]))
    assert "printed digits" in rounding_noise(printed, np.exp(x), 0.0, 0).describe(printed)
    assert rounding_noise(printed, 1.01 * np.exp(x), 0.0, 0) is None


def test_serial_noise_explains_a_drift_but_not_a_smooth_misfit():
    data = Dataset(x[:, None], LINE)
    for residuals, is_explained in [(drifting(0), True), (np.sin(x) + 0.3 * normal(), False)]:
        assert Serial(0).fitted(data, residuals, 0).explains(data, residuals) is is_explained
