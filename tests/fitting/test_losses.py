import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, mean_poisson_deviance, root_mean_squared_error

from ufosym.fitting.losses import Target


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("squared", root_mean_squared_error),
        ("absolute", mean_absolute_error),
        ("poisson", lambda *args, **options: mean_poisson_deviance(*args, **options) ** 0.5),
    ],
)
def test_misfit_agrees_with_scikit_learn(loss, metric):
    rng = np.random.default_rng(0)
    y, prediction, weight = rng.poisson(2, 50) * 1.0, rng.uniform(1, 3, 50), rng.random(50)
    assert Target(y, weight, loss).misfit(prediction) == pytest.approx(metric(y, prediction, sample_weight=weight))


def test_a_prediction_with_no_value_or_a_negative_count_is_infinitely_bad():
    y = np.array([1.0, 2.0])
    assert Target(y).misfit(np.array([1.0, np.nan])) == np.inf
    assert Target(y, loss="poisson").misfit(np.array([1.0, -1.0])) == np.inf
