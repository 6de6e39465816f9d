"""The replay on NumPy's arrays always runs. The tests of JAX and PyTorch run where those are installed."""

import copy
import pickle

import numpy as np
import pytest
import sympy as sp
from scipy import special

from ufosym import lambdify, to_jax, to_torch
from ufosym.core.errors import DataError, UnsupportedError
from ufosym.export.tensors import Library, TensorProgram
from ufosym.functions.table import FUNCTIONS

x, y = sp.symbols("x y")
X = np.r_[np.random.default_rng(0).uniform(-3, 3, (12, 2)), [[0.3, 0.8], [-2, 3], [2, 1], [1, np.nan]]]
TABLE = sp.Piecewise(*((k + 0.25, sp.Eq(x, k, evaluate=False)) for k in range(9)), (-1.5, True), evaluate=False)
FORMULAS = [entry.form(x) for entry in FUNCTIONS.values() if not entry.name[0].isupper() and entry.name != "si"]
FORMULAS += [sp.gamma(x), sp.loggamma(x), sp.erfc(y), sp.Mod(x, y), sp.Max(x, y), sp.atan2(x, y), x**y, x**2.0, TABLE]
FORMULAS += [sp.Piecewise((sp.log(x), (x > 0) & (y < 1)), (2.5, True)), sp.erfinv(x), sp.S(7)]
BRANCHED = sp.Piecewise((1.5 * sp.sqrt(0.5 * x), x > 0), (sp.log(-2.5 * x) + x**2.0, x < 0), (y, True))
POINTS = np.array([[8.0, 1], [-1, 1], [0, 1]])
SLOPES = [[0.1875, 0], [-3, 0], [0, 1]]
CONSTANT_SLOPES = {1.5 * 0.5**0.5: 8**0.5, -2.5: -0.4, 2.0: 0}


def expected():
    return np.transpose(lambdify([x, y], FORMULAS)(*X.T))


def test_the_replay_computes_what_the_kernels_do():
    program, library = TensorProgram(FORMULAS, [x, y]), Library(np, special, np.asarray)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(program(library, np.float64, X, program.parameters), expected(), rtol=1e-12)
    program = TensorProgram({"M": sp.Matrix([[x, 0.5], [y, 1]]), "H": 1 / (1 + sp.I * x)}, None)
    results = program(library, np.float64, np.ones((5, 3, 2)), np.array([4.0]))
    assert results["M"].shape == (5, 3, 2, 2) and results["M"][0, 0, 0, 1] == 4 and results["H"][0, 0] == 0.5 - 0.5j
    with pytest.raises(DataError, match="last axis"):
        program(library, np.float64, np.ones((5, 3)), program.parameters)


def test_torch():
    torch = pytest.importorskip("torch")
    module = pickle.loads(pickle.dumps(copy.deepcopy(to_torch(FORMULAS, [x, y]))))
    np.testing.assert_allclose(module(X).detach(), expected(), rtol=1e-12)
    assert module(torch.ones(3, 2)).dtype == torch.float32

    module, points = to_torch(BRANCHED), torch.tensor(POINTS, requires_grad=True)
    module(points).sum().backward()
    np.testing.assert_allclose(points.grad, SLOPES)
    assert dict(zip(module.constants.tolist(), module.constants.grad.tolist())) == pytest.approx(CONSTANT_SLOPES)

    module, t = to_torch("1.5*exp(-0.5*t)"), torch.linspace(0, 2, 20, dtype=torch.float64)[:, None]
    optimiser = torch.optim.LBFGS(module.parameters(), max_iter=50, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        (error := ((module(t) - 3 * torch.exp(-2 * t[:, 0])) ** 2).sum()).backward()
        return error

    optimiser.step(loss)
    np.testing.assert_allclose(module.constants.detach(), [3, -2], rtol=1e-3)


def test_jax():
    jax = pytest.importorskip("jax")
    function, parameters = to_jax(sp.erfinv(x))
    with pytest.raises(UnsupportedError, match="jax_enable_x64"):
        function(np.ones((1, 1)), parameters)
    with jax.enable_x64(True):
        function, parameters = to_jax(FORMULAS, [x, y])
        np.testing.assert_allclose(jax.jit(function)(X, parameters), expected(), rtol=1e-12)
        function, parameters = to_jax(BRANCHED)
        by_points, by_constants = jax.grad(lambda *given: function(*given).sum(), (0, 1))(POINTS, parameters)
        np.testing.assert_allclose(by_points, SLOPES)
        assert dict(zip(parameters.tolist(), by_constants.tolist())) == pytest.approx(CONSTANT_SLOPES)
        assert np.isfinite(jax.vmap(jax.hessian(function), (0, None))(POINTS, parameters)).all()
