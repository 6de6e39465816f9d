import numpy as np
import pytest
from scipy.optimize import linprog

from ufosym.fitting.minimax import equal_ripple, linear_minimax


@pytest.mark.parametrize("seed", range(8))
def test_a_linear_fit_matches_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(8, 80), rng.integers(1, 7)
    A, b = rng.normal(size=(rows, columns)), rng.standard_t(2, rows)
    ones = np.ones((rows, 1))
    program = linprog([0] * columns + [1], np.block([[A, -ones], [-A, -ones]]), np.r_[b, -b], bounds=(None, None))
    awkward = np.column_stack([A, A[:, 0], 0 * b]) * 10.0 ** rng.integers(-100, 100, columns + 2)
    assert np.abs(awkward @ linear_minimax(awkward, b, 1e-9) - b).max() == pytest.approx(program.fun, rel=1e-6)


def test_the_best_polynomial_for_a_power_leaves_a_chebyshev_polynomial():
    t = np.cos(np.linspace(0, np.pi, 12 * 20 + 1))
    A = np.vander(t, 12)
    assert np.abs(A @ linear_minimax(A, t**12, 1e-9) - t**12).max() == pytest.approx(2.0**-11, rel=1e-6)


def test_a_nonlinear_fit_alternates_once_more_than_it_has_constants():
    t = np.linspace(0, 1, 2001)

    def model(c):
        below = 1 + c[2] * t
        value = (c[0] + c[1] * t) / below
        return value - np.exp(t), np.column_stack([1 / below, t / below, -value * t / below])

    values, error = equal_ripple(model, np.array([1.0, 0.5, -0.4]), 1e-9)
    residuals = model(values)[0]
    assert np.count_nonzero(np.diff(np.sign(residuals[np.abs(residuals) > error * (1 - 1e-5)]))) == 3
