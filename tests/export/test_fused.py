import gc
import math
import os
import pickle
import subprocess
import sys
import weakref

import numba
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from scipy.integrate import quad
from scipy.optimize import curve_fit

from ufosym import lambdify
from ufosym.core.errors import DataError
from ufosym.export.compiled import arrays, native, replay

x, y = sp.symbols("x y")
rng = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("error")
TABLE = rng.normal(size=(1300, 6))
UNALIGNED = np.frombuffer(b"\0" + TABLE.tobytes(), offset=1)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, 2.5),
        (TABLE[:, 0], 2),
        (TABLE[::-1, 0], TABLE[:, 1].copy()),
        (TABLE, TABLE[0]),
        (TABLE.T, TABLE[:, 2]),
        (TABLE[:, :1], TABLE[0]),
        (TABLE.astype("f4"), TABLE.astype(">f8")),
        (UNALIGNED, True),
        (np.arange(37), list(range(37))),
        (pd.Series([1.0, 2]), np.longdouble(2)),
        (np.empty((0, 3)), 1),
        (np.empty(0), np.ones(1)),
        (TABLE[:, 0], 10**30),
        (np.array(2.0), np.float32(3)),
        (sp.Rational(1, 2), 10**30),
    ],
)
def test_layouts(a, b):
    want = np.sin(np.asarray(a, float)) * np.asarray(b, float)
    np.testing.assert_allclose(lambdify([x, y], sp.sin(x) * y)(a, b), want, rtol=1e-15, strict=True)


def test_every_short_length():
    f = lambdify(x, sp.cos(x))
    for count in [*range(40), 511, 512, 513, 1025]:
        np.testing.assert_allclose(f(TABLE.ravel()[:count]), np.cos(TABLE.ravel()[:count]), rtol=1e-15)


def test_a_constant_gives_an_array():
    assert lambdify([x], 2)(np.zeros((2, 3))).tolist() == [[2] * 3] * 2
    assert lambdify([], sp.pi)() == math.pi


def test_arguments_and_results_as_in_sympy():
    assert lambdify([(x, y), "z"], "x - y/z")((1, 6), z=3) == -1
    assert lambdify("y, x", (x, y))(1, 2) == (2, 1)
    assert lambdify([x, y], [x, 1])(y=1, x=2) == [2, 1]
    assert lambdify(x, sp.Matrix([[x, 1, 0], [2, x**2, 0]]))(3).tolist() == [[3, 1, 0], [2, 9, 0]]
    position = sp.Function("q")(x)
    assert lambdify([position, position.diff(x)], position * position.diff(x) ** 2)(2, 3) == 18
    assert lambdify("x", sp.Symbol("x", positive=True) + 1)(1) == 2


def test_sympy_s_derivative_of_abs():
    assert lambdify([x, y], (y * sp.Abs(x - 1) ** 3 + sp.sign(x)).diff(x))([-1, 2], 2).tolist() == [-24, 6]


def test_a_computed_zero_has_no_sign_in_atan2():
    assert lambdify([x, y], sp.atan2(-x, y))(0, -1) == math.pi


def test_a_masked_value_is_undefined():
    np.testing.assert_equal(lambdify(x, 2 * x)(np.ma.array([1, 2], mask=[False, True])), [2, np.nan])


def test_bad_calls():
    f = lambdify([x, y], x + y)
    for values in [(1,), (1, 2, 3)]:
        with pytest.raises(TypeError, match="takes"):
            f(*values)
    for value in (1j, "1", np.array([1j], object)):
        with pytest.raises(DataError, match="real numbers"):
            f(1, value)


def test_gradient_ignores_the_branch_not_taken():
    value, slopes = lambdify([x, y], sp.Piecewise((y * sp.sqrt(x), x > 0), (sp.log(y), True)), gradient=True)(
        [4, -4, -4], [2, 2, -2]
    )
    np.testing.assert_equal(slopes, [[0.5, 0, np.nan], [2, 0.5, np.nan]])


@pytest.mark.parametrize("count", [2, 70])
@pytest.mark.parametrize("shape", [(999,), (2, 500), (1, 3, 77)])
def test_threads_change_nothing(monkeypatch, count, shape):
    monkeypatch.setattr(arrays, "_WORK_PER_THREAD", 100)
    symbols, columns = sp.symbols(f"a:{count}"), [*rng.normal(size=(count - 1, *shape)), 2]
    one, many = (lambdify(symbols, sp.sin(sum(symbols)), n_jobs=n)(*columns) for n in (1, 3))
    np.testing.assert_array_equal(one, many)
    np.testing.assert_allclose(one, np.sin(sum(columns)), atol=1e-13)


def test_scalar_form_outlives_the_kernel():
    f = lambdify([x, y], sp.exp(-x * y))
    scalar, low_level, pair = f.scalar, f.low_level, lambdify(x, x**3, gradient=True).scalar
    del f
    gc.collect()
    assert numba.njit(lambda u: scalar(u, 2) + pair(u)[1])(1.0) == pytest.approx(math.exp(-2) + 3)
    assert quad(scalar, 0, np.inf, args=(2,))[0] == pytest.approx(0.5)
    assert quad(low_level, 0, np.inf, args=(4,))[0] == pytest.approx(0.25)


def test_code_is_freed_with_the_function(monkeypatch):
    handles = []

    def load(function, level):
        address, handle = native.load(function, level)
        handles.append(weakref.ref(handle))
        return address, handle

    monkeypatch.setattr(replay, "load", load)
    f = lambdify(x, x + 1)
    f(np.zeros(1_000_001))
    assert [handle() is None for handle in handles] == [False]
    del f
    assert [handle() for handle in handles] == [None]


@pytest.mark.parametrize("gradient", [False, True])
def test_numbers_and_both_kernels_agree_to_the_bit(monkeypatch, gradient):
    monkeypatch.setattr(arrays, "_ROWS_BEFORE_COMPILING", len(TABLE))
    f = lambdify([x, y], "0.3*x^y + tan(x)*exp(400*y) - log(y)/gamma(x) + max(x, 1.1*y)", gradient=gradient)
    flat = (lambda result: np.r_[[result[0]], result[1]]) if gradient else np.asarray
    quick, optimised = (flat(f(*TABLE.T[:2])) for _ in range(2))
    np.testing.assert_array_equal(quick, optimised)
    np.testing.assert_array_equal(quick.T, [flat(f(a, b)) for a, b in TABLE[:, :2].tolist()])


def test_numbers_give_numpy_numbers_and_leak_nothing():
    one, pair, number = lambdify([x, y], x / y), lambdify([x, y], [x / y, 2]), 1.5
    assert type(one(1, np.float64(2))) is np.float64 and one(-1, 0) == -math.inf
    before = sys.getallocatedblocks(), sys.getrefcount(number)
    for _ in range(20_000):
        one(number, 2), pair(number, 2), pair(number, y=2)
    assert sys.getallocatedblocks() - before[0] < 10_000 and sys.getrefcount(number) == before[1]
    with pytest.raises(OverflowError):
        one(10**400, 1)


def test_curve_fit_can_count_the_parameters():
    times = np.linspace(0, 2, 9)
    values, _ = curve_fit(
        lambdify(["t", "a", "lambda"], "a*exp(-lambda*t)"), times, 3 * np.exp(-times / 2) + 1e-9 * times
    )
    np.testing.assert_allclose(values, [3, 0.5])


def test_a_copy_compiles_again():
    assert pickle.loads(pickle.dumps(lambdify(x, x + 1)))(2) == 3


def test_without_fma():
    code = """if 1:
        import numpy as np, ufosym
        from ufosym.kernels.vector.lanes import Lanes
        x = np.r_[np.random.default_rng(0).uniform(0.1, 60, 3000), np.arange(1, 300) * np.pi / 2, 4e5, 1e7]
        got = ufosym.lambdify("x", ["sin(x)", "cos(x)", "tan(x)", "exp(-x)", "log(x)", "x^12.3"])(x)
        np.testing.assert_allclose(got, [np.sin(x), np.cos(x), np.tan(x), np.exp(-x), np.log(x), x**12.3], rtol=1e-15)
        assert Lanes.has_fma == (not platform.machine().lower().startswith(("x86", "amd64")))
    """
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", "import platform\n" + code], env=environment, check=True)
