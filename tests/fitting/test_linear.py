import numpy as np
import pytest

from ufosym.core.errors import DataError
from ufosym.fitting.covariance import unscaled_covariance
from ufosym.fitting.linear import Subset, solve


def reference(columns, y, weight, chosen):
    root = np.sqrt(weight)
    design = columns[:, chosen] * root[:, None]
    coefficients = np.linalg.lstsq(design, y * root)[0]
    return coefficients, np.sum((y * root - design @ coefficients) ** 2), design


@pytest.mark.parametrize("rows, count", [(60, 8), (14, 20)])
def test_updates_match_fresh_fits(rows, count):
    rng = np.random.default_rng(0)
    columns, y, weight = rng.normal(size=(rows, count)), rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    subset = Subset(columns, y, weight)
    assert subset.losses().shape == (0,)
    for column in rng.integers(8, size=30):
        subset.drop(column) if column in subset.chosen else subset.add(column)
        chosen = subset.chosen
        coefficients, error, design = reference(columns, y, weight, chosen)
        assert subset.squared_error == pytest.approx(error)
        assert subset.coefficients() == pytest.approx(coefficients)
        gains = [error - reference(columns, y, weight, list({*chosen, k}))[1] for k in range(count)]
        assert subset.gains() == pytest.approx(gains, abs=1e-10)
        losses = [reference(columns, y, weight, [j for j in chosen if j != k])[1] - error for k in chosen]
        assert subset.losses() == pytest.approx(losses)
        assert unscaled_covariance(design) == pytest.approx(np.linalg.inv(design.T @ design))


def test_a_tiny_term_is_found_near_an_exact_fit():
    x = np.linspace(0, 1, 200)
    subset = Subset(np.vander(x, 8, increasing=True), 1 + x + 1e-11 * x**5, chosen=[0, 1])
    assert subset.gains().argmax() == 5


def test_dependent_and_huge_columns():
    x = np.linspace(1, 2, 10)
    subset = Subset(np.column_stack([1e200 * x, 2 * x, 0 * x]), x, chosen=range(3))
    assert subset.chosen == [0]
    assert subset.coefficients() * 1e200 == pytest.approx([1])
    assert not subset.gains().any()


def test_ridge_matches_the_normal_equations():
    rng = np.random.default_rng(1)
    columns, y, ridge = rng.normal(size=(30, 3)), rng.normal(size=(30, 2)), np.array([0.0, 2.0, 5.0])
    expected = np.linalg.solve(columns.T @ columns + np.diag(ridge), columns.T @ y)
    assert solve(columns, y, ridge=ridge) == pytest.approx(expected)
    assert Subset(columns, y[:, 0], ridge=ridge, chosen=range(3)).coefficients() == pytest.approx(expected[:, 0])


def test_missing_values_are_refused():
    with pytest.raises(DataError):
        solve(np.array([[1.0], [np.nan]]), np.ones(2))
