import numpy as np
import pytest
import sympy as sp
from scipy.optimize import brentq
from sklearn.neural_network import MLPRegressor

from ufosym import Routine, compress, parse, to_sympy
from ufosym.core.errors import SettingError
from ufosym.core.trees import size

x, y, h = sp.symbols("x y h")
QUICK = {"effort": 0.05, "n_jobs": 1}


def test_exact_by_default():
    assert compress("(x^3 - y^3)/(x^2 + x*y + y^2) + y", {x: (1, 2), y: (1, 2)}, **QUICK) == x
    nearly = x + sp.sin(x) / 10**13
    assert compress(nearly, {x: (1, 2)}, **QUICK) == nearly


def test_a_series_becomes_its_function_and_the_error_is_the_worst():
    series = sp.series(sp.exp(x), x, 0, 9).removeO()
    short, error = compress(series, {x: (0, 1)}, 1e-5, return_error=True, **QUICK)
    grid = np.linspace(0, 1, 10_001)
    worst = np.abs(sp.lambdify(x, short)(grid) / sp.lambdify(x, series)(grid) - 1).max()
    assert size(short) <= 6 and worst <= 1e-5 and error == pytest.approx(worst, rel=0.02)


def test_with_nothing_shorter_the_input_comes_back():
    formula = sp.sin(x * y)
    assert compress(formula, {x: (1, 3), y: (1, 3)}, 1e-3, return_error=True, **QUICK) == (formula, 0)


def test_the_root_mean_square_averages_out_a_bump_at_a_corner():
    bumped = x * y + sp.exp(-200 * ((x - 1) ** 2 + (y - 1) ** 2)) / 5
    ranges = {x: (1, 2), y: (1, 2)}
    short, error = compress(bumped, ranges, 0.01, norm="rms", return_error=True, **QUICK)
    values = sp.lambdify((x, y), (bumped - x * y, bumped))(*np.meshgrid(*[np.linspace(1.001, 1.999, 500)] * 2))
    assert short == x * y and error == pytest.approx(np.linalg.norm(values[0]) / np.linalg.norm(values[1]), rel=0.2)
    with pytest.raises(SettingError, match="norm must be"):
        compress(bumped, ranges, 0.01, norm="mean")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_net_becomes_a_short_formula_that_is_as_accurate():
    train, held, test = np.random.default_rng(0).uniform(-1, 1, (3, 300, 2))
    law = sp.lambdify((x, y), x * sp.exp(y))
    net = MLPRegressor(hidden_layer_sizes=(12,), activation="tanh", solver="lbfgs", max_iter=100, random_state=0)
    net.fit(train, law(*train.T))
    error = np.linalg.norm(net.predict(held) - law(*held.T)) / np.linalg.norm(law(*held.T))
    short = compress(to_sympy(net, [x, y]), {x: (-1, 1), y: (-1, 1)}, 1.25 * error, norm="rms", **QUICK)
    ours, theirs = (
        np.linalg.norm(got - law(*test.T)) for got in (sp.lambdify((x, y), short)(*test.T), net.predict(test))
    )
    assert size(short) < 25 and ours <= theirs


def test_colebrook_becomes_explicit():
    equation = "1/sqrt(f) = -2*log10(k/3.7 + 2.51/(Re*sqrt(f)))"
    short = compress(equation, {"k": (1e-5, 0.05), "Re": (4e3, 1e8)}, 0.1, effort=0.1, n_jobs=1)
    assert short.lhs == sp.Symbol("f") and size(short.rhs) < 25
    for k, reynolds in [(1e-5, 4e3), (1e-5, 1e8), (3e-4, 2e5), (0.05, 1e7)]:
        root = brentq(lambda f, k=k, r=reynolds: f**-0.5 + 2 * np.log10(k / 3.7 + 2.51 / (r * f**0.5)), 1e-3, 1)
        assert float(short.rhs.subs({"k": k, "Re": reynolds})) == pytest.approx(root, rel=0.1)


def test_routines_and_fitted_models():
    class Model:
        symbols_ = (x, y)
        expr_ = Routine((x, y), ((h, sp.tanh(x * y / 1000)),), (1000 * h + h**2,))

    assert compress(Model(), {"x": (1, 2), "y": (1, 2)}, 0.01, **QUICK) == x * y
    both = Routine((x,), ((h, sp.sin(x) ** 2),), (h + sp.cos(x) ** 2, h / sp.sin(x)))
    assert compress(both, {x: (1, 2)}, **QUICK) == (1, sp.sin(x))


@pytest.mark.parametrize(
    ("text", "ranges", "tolerance", "words"),
    [
        ("x*y", {x: (1, 2)}, 0.01, "Give one for y"),
        ("x", {x: (1, 2)}, -1, "tolerance"),
        ("log(x)", {x: (-2, -1)}, 0.01, "no real value"),
        ("y^2 = x", {x: (1, 2)}, 0.01, "several solutions"),
        ("y^2 = x", {x: (1, 2), y: (0, 9)}, 0.01, "solve_for"),
    ],
)
def test_bad_input(text, ranges, tolerance, words):
    with pytest.raises(SettingError, match=words):
        compress(parse(text), ranges, tolerance, **QUICK)
