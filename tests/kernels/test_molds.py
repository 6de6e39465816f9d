import numpy as np
import pytest
import sympy as sp

from ufosym import Pool, parse
from ufosym.fitting.table import Table
from ufosym.kernels.molds.edits import mutate
from ufosym.kernels.molds.nodes import NODE
from ufosym.kernels.molds.screening import orthogonalise
from ufosym.kernels.molds.surgery import DRAWS
from ufosym.mold.conversion import from_sympy, to_sympy
from ufosym.mold.library import Library
from ufosym.mold.tree import put, read, trimmed, write
from ufosym.numerics.evaluation import evaluate, fitting_table
from ufosym.search.features.bank import Bank
from ufosym.search.workspace import Workspace

SYMBOLS = sp.symbols("p q s")
rng = np.random.default_rng(0)
X = np.c_[rng.uniform(0.5, 2, (32, 2)), rng.uniform(-2, 2, 32)]
TABLE = Table(fitting_table(X, X[:, 0]), 1e-30)
LIBRARY = Library(Pool().entries, [True, True, False])


@pytest.fixture(scope="module")
def space():
    return Workspace(LIBRARY)


def nodes(text):
    return write(from_sympy(parse(text), SYMBOLS, LIBRARY))


@pytest.mark.parametrize(
    "text",
    [
        "2.5*p/(1.5*q + 3.0*s^2 + 4.0)^2",
        "sqrt(4.0*p*q^3) + sqrt(s^2) + (2.0*s^2*p)^1.5",
        "exp(0.3*p + 1.5)^2*exp(-q) + p^q",
        "1.5*(p + q)*(p - s) + Max(0, s - 0.2)*tanh(s)^3",
    ],
)
def test_canonical_form_keeps_the_value(space, text):
    assert space.load([nodes(text)]) == 1
    want = evaluate(parse(text), SYMBOLS, X)
    np.testing.assert_allclose(space.tabulate(space.molds[:1], TABLE.array)[0], want, rtol=1e-13)
    np.testing.assert_allclose(evaluate(to_sympy(read(space.molds[0]), SYMBOLS, LIBRARY), SYMBOLS, X), want, rtol=1e-13)


def test_redundant_scales_are_removed(space):
    space.load([nodes("2.5*exp(0.3*p + 1.5)/(1.5*q + 4.0)")])
    rank, _ = space.survey(space.molds[0], TABLE)
    assert rank == space.candidate(0, TABLE).parameters == 3


def test_chains_of_random_edits_stay_sound(space):
    """Each neighbour is a canonical fixed point, and the kernel and its sympy form agree on its values."""
    space.load([nodes("2.5*p*sin(1.5*s)/(q + 0.4) + 1.5")])
    parent, checked = space.molds[0].copy(), 0
    for _ in range(40):
        space.survey(parent, TABLE)
        choices = (LIBRARY.symbols, LIBRARY.function_draws, LIBRARY.variables, rng.random((9, DRAWS)))
        count = space.admit(0, mutate(parent, space.scales, *choices, space.molds, 0))
        values = space.tabulate(space.molds[:count], TABLE.array)
        tame = [k for k in range(count) if np.all(np.abs(values[k]) < 1e3) and space.molds["span"][k, 0] < 25]
        for k in tame[:1]:
            mold, score = trimmed(space.molds[k]), space.scores.item(k)
            expr = to_sympy(read(mold), SYMBOLS, LIBRARY)
            np.testing.assert_allclose(evaluate(expr, SYMBOLS, X), values[k], rtol=1e-7, atol=1e-7)
            assert space.load([mold]) == 1 and space.scores.item(0) == score
            put(parent, mold)
            checked += 1
    assert checked > 30


def test_saved_molds_come_back_and_unsound_ones_do_not(space):
    space.load([nodes("2.5*p*sin(1.5*s) + 1.5")])
    (rows,) = LIBRARY.to_json([trimmed(space.molds[0])])
    key = space.scores["key"][0]
    damaged = [[*rows[:-1], [1, 7, 1, 0, 1.0]], [*rows[:-1], [1, 0, 99, 0, 1.0]], [*rows, [2, "nope", 1, 0, 1.0]]]
    assert space.load(list(LIBRARY.from_json([rows, *damaged]))) == 1 and space.scores["key"][0] == key


def test_a_logarithm_gives_its_scale_to_the_constant_beside_it(space):
    text = "2.5*log(3.0*p + 7.0*q) + 1.5"
    space.load([nodes(text)])
    assert space.candidate(0, TABLE).parameters == 3
    np.testing.assert_allclose(
        space.values(trimmed(space.molds[0]), TABLE.array), evaluate(parse(text), SYMBOLS, X), rtol=1e-13
    )


def test_a_mold_whose_exponent_is_not_a_number_is_not_admitted(space):
    mold = nodes("2.5*p^3")
    mold["number"][2] = np.nan
    assert space.load([mold]) == 0


@pytest.mark.parametrize("logged", [False, True])
def test_scan_leaves_the_errors_that_least_squares_does(space, logged):
    texts = [f"1.0*{base}^{power}" for base in ("p", "q", "(p + q)", "sin(p)", "(1 + p*q)") for power in (1, 2, -1)]
    molds = np.zeros((len(texts), 16), NODE)
    for mold, text in zip(molds, texts):
        put(mold, nodes(text))
    bank = Bank.of(molds, space, TABLE)
    bank = bank.logarithms if logged else bank
    fixed, target = np.array([np.ones(32), X[:, 2]]), np.cos(X.sum(axis=1))
    space.basis[0, :32] = target
    leads = bank.best(space, orthogonalise(fixed, 2, 32, space.basis), np.ones((1, 32)), 3, 0.0)
    left = [np.linalg.lstsq(np.c_[fixed.T, bank.values(k)], target)[1][0] for k in range(len(bank.costs))]
    np.testing.assert_allclose(leads["score"], np.take(left, leads["feature"]), rtol=1e-9)
    assert leads["score"][0] == pytest.approx(min(left)) and list(leads["score"]) == sorted(leads["score"])
