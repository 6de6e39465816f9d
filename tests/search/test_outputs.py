import numpy as np
import sympy as sp

from ufosym.fitting.dataset import Dataset
from ufosym.numerics.evaluation import evaluate
from ufosym.search.outputs import share_blocks
from ufosym.search.problem import Problem

x, g1 = SYMBOLS = sp.symbols("x g1")
X = np.random.default_rng(0).uniform(0.5, 3, (200, 2))
Y = np.column_stack([2 * np.sin(X[:, 0]) + X[:, 1], 3 * np.sin(X[:, 0]) - 1])


def test_near_copies_of_a_block_merge():
    noisy = Y + np.random.default_rng(1).normal(0, 0.02, Y.shape)
    exprs = [2 * sp.sin(1.001 * x) + g1, 3 * sp.sin(0.9995 * x) - 1 + 1e-4 * x]
    routine = share_blocks(Problem(Dataset(X, noisy[:, 0], SYMBOLS)), noisy, exprs)
    assert len(routine.assignments) == 2
    np.testing.assert_allclose(evaluate(routine, SYMBOLS, X), Y, atol=0.02)


def test_exact_heads_stay_exact_and_constraints_bind():
    exprs = (2 * sp.sin(x) + g1, 3 * sp.sin(x) - 1)
    assert share_blocks(Problem(Dataset(X, Y[:, 0], SYMBOLS)), Y, exprs).inlined() == exprs
    assert share_blocks(Problem(Dataset(X, Y[:, 0], SYMBOLS), admissible=lambda _: False), Y, exprs) == exprs
