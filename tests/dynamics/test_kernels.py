import numpy as np
import pytest
import sympy as sp
from pytest import approx
from scipy.linalg import expm

from ufosym.dynamics.chain import Chain
from ufosym.dynamics.shooting import Flow
from ufosym.numerics.lowering import lower


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_is_solved_as_its_dense_problem_is(seed):
    rng, nodes, states = np.random.default_rng(seed), 7, 1 + seed % 3
    weights, misses = (
        rng.random((nodes, states)) * (rng.random((nodes, states)) > 0.3),
        rng.normal(size=(nodes, states)),
    )
    ties, transitions = 1 + rng.random((nodes - 1, states)), rng.normal(size=(nodes - 1, states, states))
    pushes, anchors = rng.normal(size=(nodes - 1, states, 2)), np.full(states, 0.1)
    ties[3] = 0.0  # A second trajectory starts here.
    picks = np.eye(nodes * states).reshape(nodes, states, -1)
    rows = [weights[..., None] * picks, ties[..., None] * (picks[1:] - transitions @ picks[:-1]), 0.1 * picks[[0, 4]]]
    matrix = np.concatenate(rows).reshape(-1, nodes * states)
    target = np.concatenate([weights * misses, ties * (pushes @ [1, 0.5]), np.zeros((2, states))]).ravel()
    solution, (error,), *_ = np.linalg.lstsq(matrix, target)
    chain = Chain(weights, misses, ties, transitions, pushes, anchors)
    assert chain.states(np.array([1, 0.5])).ravel() == approx(solution)
    assert np.square(chain.rest @ [1, 0.5]).sum() == approx(error)
    scales = np.log(np.concatenate([weights[weights > 0], ties[ties > 0], anchors, anchors])).sum()
    assert chain.log_deviations.sum() == approx(np.linalg.slogdet(matrix.T @ matrix)[1] / 2 - scales)


def test_intervals_and_their_slopes_match_the_matrix_exponential():
    (x, y, k), rng = sp.symbols("x y k"), np.random.default_rng(0)
    starts, spans = rng.normal(size=(45, 2)), 2 * rng.random(45)
    flow = Flow(lower([y, -k * x - y / 2], [x, y], {k: 1.0}), 2, 1000)
    ends = flow(np.array([3.0]), starts, spans, np.zeros((0, 45, 4)), np.full((45, 2), 1e-11))
    exact = expm(spans[:, None, None] * np.array([[0, 1], [-3 - 1e-20j, -0.5]]))  # A complex step in k.
    values = (exact @ starts[..., None])[..., 0]
    assert ends == approx(np.dstack([values.real, exact.real, 1e20 * values.imag]), abs=1e-8)
