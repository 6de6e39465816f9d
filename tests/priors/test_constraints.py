import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp

from ufosym import Constraints, UFORegressor, generate, parse
from ufosym.core.errors import SettingError
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.proofs import _never_turns, is_defined_between
from ufosym.priors.constraints import nesting

SYMBOLS = sp.symbols("x z")
CORNERS = np.array([[0.0, 1.0], [100.0, 2.0]])
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.uniform(1, 5, (100, 2)), columns=["x", "z"])
X, Z = TABLE.to_numpy().T
NOISE = 0.1 * RNG.standard_normal(100)
GRID = pd.DataFrame(
    {"x": np.tile(np.linspace(X.min(), X.max(), 500), 9), "z": np.repeat(np.linspace(Z.min(), Z.max(), 9), 500)}
)


def admits(text, y=(1, 1), **constraints):
    return pickle.loads(pickle.dumps(Constraints(**constraints).bind(SYMBOLS, CORNERS, np.array(y))))(parse(text))


def fit(y, **constraints):
    return UFORegressor(constraints=Constraints(**constraints), effort=0.01, n_jobs=1, random_state=0).fit(TABLE, y)


@pytest.mark.parametrize(
    "text",
    [
        "3.1*x/(0.02 + x)",
        "z*sqrt(x)",
        "Max(0, x - 3)^2",
        "z",
        "x + sin(x)/2",
        "tanh(x - z)",
        "Abs(x + 1)",
        "x^2.5/(7 + x^2.5)",
    ],
)
def test_increasing(text):
    assert admits(text, monotonic={"x": 1})
    assert admits(f"-({text})", monotonic={"x": "decreasing"})


@pytest.mark.parametrize(
    "text",
    [
        "x - 0.01*exp(-1e6*(x - 41.3)^2)",  # A dip far too narrow for a grid to see.
        "-1e-9/(x - 41.3) + x",
        "x*(z - 1.001)",
        "x - Piecewise((0, x < 41.3), (0.001, True))",
        "x - floor(x)/1000",
        "x - Max(0, x - 99.999)*2",
    ],
)
def test_not_increasing(text):
    assert not admits(text, monotonic={"x": "increasing"})


def test_positive():
    assert admits("x^2 - 2*x + 3*z", positive=True)
    assert not admits("(x - 41.3)^2 - 1e-6", positive=True)
    assert not admits("x*z", positive=True) and admits("x*z", y=(0, 1), positive=True)


def test_structure():
    assert admits("x + z", required=["z"]) and not admits("x", required="z")
    assert admits("sin(x)*exp(z)", max_nesting=1) and not admits("sin(exp(z))", max_nesting=1)
    assert admits("x^2/z*2^x", exponents=[-1, 2]) and not admits("x^3", exponents=[-1, 2])
    assert admits("x^1.7", exponents=(0, 2)) and not admits("x^z", exponents=(0, 2))


@pytest.mark.parametrize(
    "constraints", [{"monotonic": {"x": "up"}}, {"monotonic": {"X": 1}}, {"max_nesting": -1}, {"exponents": (2, 1)}]
)
def test_bad_constraints(constraints):
    with pytest.raises(SettingError):
        admits("x", **constraints)


def test_every_formula_of_a_monotonic_and_positive_fit_keeps_to_it():
    model = fit(X + 0.6 * np.sin(3 * X) - Z + NOISE, monotonic={"x": 1}, positive=True)
    assert model.expr_.has(SYMBOLS[0])
    for row in range(len(model.front_)):
        values = model.select(row).predict(GRID).reshape(9, -1)
        assert values.min() > 0 and np.diff(values).min() >= -1e-12


def test_constraints_that_the_data_contradict_still_give_a_formula():
    model = fit(-X + NOISE, monotonic={"x": 1}, required=["x", "z"], positive=True)
    assert model.expr_.free_symbols == set(SYMBOLS) and model.predict(GRID).min() > 0


def test_limits_on_nesting_and_exponents():
    model = fit(X**2.5 * np.exp(np.sin(Z)), max_nesting=1, exponents=[2, 3])
    for expr in model.front_["expr"]:
        assert nesting(expr) <= 1 and {float(power.exp) for power in expr.atoms(sp.Pow) if power.base.free_symbols} <= {
            2,
            3,
        }


def test_a_product_is_proved_monotonic_through_its_logarithm():
    x, z = sp.symbols("x z")
    admits = Constraints(monotonic={"x": 1}).bind([x, z], np.array([[0.125, 0.53], [0.45, 0.6]]), np.ones(2))
    assert admits(z**10.3 * sp.exp(13.1 * x / z) / x**2.03)
    assert not admits(z**10.3 * sp.exp(13.1 * x / z) / x**3.03)


def test_a_proof_of_a_direction_is_never_wrong():
    x, z = symbols = sp.symbols("x z")
    grid = np.stack(np.meshgrid(np.linspace(-1, 2, 9), np.linspace(0.5, 3, 200)), axis=-1)[..., ::-1].reshape(-1, 2)
    proofs = 0
    for expr in generate("mold", 60, symbols=symbols, max_size=16, random_state=1):
        values = evaluate(expr, symbols, grid).reshape(200, 9)
        for way in (1, -1) if expr.has(x) and is_defined_between(expr, symbols, grid) else ():
            if _never_turns(expr, x, way, {x: (0.5, 3.0), z: (-1.0, 2.0)}):
                proofs += 1
                assert (way * np.diff(values, axis=0)).min() >= -1e-12 * np.abs(values).max(), expr
    assert proofs > 10
