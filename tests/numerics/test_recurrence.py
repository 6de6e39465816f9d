import numpy as np
import pytest
import sympy as sp

from ufosym.core.errors import DataError, SettingError
from ufosym.core.routine import Routine
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.recurrence import Recurrence

h, g, u, x = sp.symbols("h g u x")
CELL = Recurrence((h, g), (x,), Routine((h, g, x), ((u, sp.tanh(h / 2 + x)),), (u, h, u - g)), (0.25, 0.0))


def by_hand(inputs, state):
    rows = []
    for value in inputs:
        new = np.tanh(state[0] / 2 + value)
        rows.append((new, state[0], new - state[1]))
        state = rows[-1][:2]
    return np.array(rows)


def test_states_and_readouts_match_a_plain_loop():
    X = np.random.default_rng(0).normal(size=(20, 1))
    expected = by_hand(X[:, 0], CELL.initial)
    np.testing.assert_allclose(CELL.trajectory(X), expected[:, :2], atol=1e-14)
    np.testing.assert_allclose(CELL.simulate(X), expected[:, 2:], atol=1e-14)


def test_sequences_in_a_batch_do_not_mix():
    rng = np.random.default_rng(1)
    X, starts = rng.normal(size=(70, 5, 1)), rng.normal(size=(70, 2))
    expected = [by_hand(inputs[:, 0], start)[:, 2:] for inputs, start in zip(X, starts)]
    np.testing.assert_allclose(CELL.simulate(X, starts), expected, atol=1e-14)


def test_a_map_with_no_inputs_takes_a_count_of_steps():
    fibonacci = Recurrence((h, g), (), Routine((h, g), (), (h + g, h)), (1.0, 0.0))
    assert fibonacci.simulate(6)[:, 0].tolist() == [1, 2, 3, 5, 8, 13]
    assert fibonacci.simulate(2, [[1, 0], [2, 1]])[:, -1, 0].tolist() == [2, 5]


@pytest.mark.parametrize("keep_state", [False, True])
def test_unrolling_gives_the_simulation(keep_state):
    X = np.array([0.3, -1.0, 0.7])
    routine = CELL.unroll(3, keep_state)
    row = np.concatenate([CELL.initial if keep_state else [], X])[None]
    np.testing.assert_allclose(evaluate(routine, routine.inputs, row)[0], by_hand(X, CELL.initial)[:, 2], atol=1e-14)


def test_wrong_shapes_are_named():
    with pytest.raises(DataError, match="steps, 1"):
        CELL.simulate(np.zeros((3, 2)))
    with pytest.raises(DataError, match="2 values"):
        CELL.simulate(np.zeros((3, 1)), [1.0])
    with pytest.raises(SettingError, match="states and then"):
        Recurrence((h,), (x,), Routine((x, h), (), (h,)), (0.0,))
