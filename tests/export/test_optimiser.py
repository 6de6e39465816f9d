"""The optimiser and the quick elementary functions keep values, accuracy and NaN."""

import ctypes
import random
import re

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

from ufosym import lambdify, to_c, to_fortran

x, y, z, w = SYMBOLS = sp.symbols("x y z w")
PADDING = sp.expand((x + y + z + w + 1) ** 3)  # Short formulas call libm.
EXPORTS = [(to_c, "c", {}), (to_fortran, "f90", {"bind_c": True})]


def called(function, points, count):
    out = np.empty((len(points), count))
    for point, row in zip(points, out):
        function(*map(ctypes.c_double, point), row.ctypes.data_as(ctypes.c_void_p))
    return out


def operations(source):
    line = re.findall(r"Operations in \w+: (.*)\.", source)[-1]
    return {word.rstrip("s"): int(count) for count, word in re.findall(r"(\d+) (\w+)", line)}


def test_what_is_shared():
    r = x**2 + y**2 + z**2
    roots = operations(to_c([u / r**p for u in SYMBOLS for p in (1, 1.5, 2.5)]))
    assert roots["call"] == 1 and roots["division"] <= 2
    assert operations(to_c(sum((k + 2) * x**k for k in range(9)))) == {"addition": 8, "multiplication": 8}
    assert operations(to_c([sp.sin(x), sp.cos(x), sp.tan(x)])) == {"call": 2, "division": 1}


def test_a_shortcut_leaves_poles_and_extremes_to_the_formula_as_written(build):
    determinant = x * w - y * z
    formulas = [*(u**k * v / determinant for u in (x, y) for v in (z, w) for k in (1, 2, 3)), PADDING / determinant]
    formulas.append(sum((-1) ** k * (k + 1) / x**k for k in range(9)))
    points = np.array([[0.1, 0.3, 0.1, 0.3], [0, 1, 2, 3], [1e-30, 1e-200, 1, 1e-300], [2, np.inf, 1, 1], [2, 0, 0, 1]])
    want = np.transpose(lambdify(SYMBOLS, formulas, optimize=False)(*points.T))
    assert np.isinf(want[0, :-1]).all() and np.isnan(want[1, -1]) and np.isfinite(want[[2, 4]]).any(axis=1).all()
    f = lambdify(SYMBOLS, formulas)
    assert f._variant.loop.as_written
    many = np.r_[points, np.tile(points[-1], (100, 1))]
    results = [[f(*point) for point in points], [f.scalar(*point) for point in points]]
    results += [np.transpose(f(*rows.T))[:5] for rows in (points, many)]
    for export, suffix, options in EXPORTS:
        assert "f_as_written" in (source := export(formulas, SYMBOLS, **options))
        results.append(called(build(source, suffix).f, points, len(formulas)))
    for got in results:
        np.testing.assert_allclose(got, want, rtol=1e-13)


def random_outputs(rng):
    parts = [
        *SYMBOLS,
        x - y,
        sp.sin(z),
        sp.cos(z),
        sp.sqrt(x),
        sp.exp(w),
        1 / (y + w),
        sp.log(w),
        y ** sp.Rational(2, 3),
    ]
    for _ in range(14):
        terms = (rng.choice([1, -2, 0.3, sp.Rational(1, 3)]) * sp.prod(rng.choices(parts, k=2)) for _ in range(3))
        parts.append(sp.Add(*terms) ** rng.choice([1, 1, 1, -1]))
    return parts[-5:]


@pytest.mark.parametrize("seed", range(6))
def test_values_slopes_and_nan_are_kept(seed):
    formulas, points = random_outputs(random.Random(seed)), np.random.default_rng(seed).uniform(-0.3, 2, (4, 200))
    plain, quick = (lambdify(SYMBOLS, formulas, gradient=True, optimize=choice)(*points) for choice in (False, True))
    for want, got in zip(map(np.array, plain), map(np.array, quick)):
        assert (np.isnan(want) == np.isnan(got)).all() and np.isfinite(want).any()
        assert np.nanquantile(np.abs(got - want) / (np.abs(want) + 1e-9), 0.95) < 1e-12


@pytest.mark.parametrize(("export", "suffix", "options"), EXPORTS)
def test_quick_functions_are_within_four_ulp(build, export, suffix, options):
    names = ["sin", "cos", "exp", "log", "atan", "tanh", "cosh", "sinh"]
    formulas = [getattr(sp, name)(u) for name in names for u in SYMBOLS] + [sp.sin(x / 2), sp.cos(x / 2)]
    formulas += [u ** sp.Rational(count, 3) for u, count in zip(SYMBOLS, (-2, -1, 1, 2))]
    rng, edges = np.random.default_rng(0), [0, 1e-300, 27, np.pi, np.pi / 2, 3.1415, -1, 699, 720, 1e7, np.nan]
    points = np.r_[rng.uniform(-3.14, 3.14, (20, 4)), rng.uniform(0, 40, (20, 4)), np.repeat(edges, 4).reshape(-1, 4)]
    source = export([*formulas, PADDING], SYMBOLS, **options)
    got, truth = called(build(source, suffix).f, points, len(formulas) + 1), sp.lambdify(SYMBOLS, formulas, "mpmath")
    assert "sin_cos" in source and "cbrt" in source
    with mp.workdps(30):
        want = [
            [float(v) if not v.imag else np.nan for v in truth(*map(mp.mpf, p))] for p in points[points[:, 0] > 1e-9]
        ]
    np.testing.assert_allclose(got[points[:, 0] > 1e-9, :-1], want, rtol=9e-16)
    np.testing.assert_equal(got[:, :-1].reshape(len(points), -1)[[40, 50]][:, [0, 4, 8]], [[0, 1, 1], [np.nan] * 3])
    assert got[42, -3] == 3 and np.isnan(got[46, [12, -3]]).all()


@pytest.mark.parametrize(("export", "suffix", "options"), EXPORTS)
@pytest.mark.parametrize("sparse", [False, True])
def test_a_slope_is_undefined_where_its_value_is(build, export, suffix, options, sparse):
    formulas, points = [x + sp.log(y), 2 * z + w, x * z], np.array([[1, 2, 3, 4], [1, -2, 3, 4], [1, 2, 3, np.nan]])
    got = called(
        build(export(formulas, SYMBOLS, gradient=True, sparse=sparse, **options), suffix).f_gradient,
        points,
        6 if sparse else 12,
    )
    np.testing.assert_equal(
        got, lambdify(SYMBOLS, formulas, gradient=True, sparse=sparse)(*points.T)[1].reshape(-1, 3).T
    )
    assert np.isnan(got[1, :2]).all() and np.isfinite(got[1, -2:]).all()


def test_a_long_list_of_constants_needs_no_checks(build):
    np.testing.assert_equal(called(build(to_c([*range(70)], SYMBOLS), "c").f, [[1, 2, 3, 4]], 70)[0], range(70))


@pytest.mark.parametrize(
    ("precision", "kind", "large"), [("double", ctypes.c_double, 1e200), ("single", ctypes.c_float, 1e30)]
)
def test_the_root_of_two_squares_keeps_its_range_and_nan(build, precision, kind, large):
    f = build(to_c(sp.sqrt(x**2 + y**2), precision=precision), "c").f
    f.argtypes, f.restype = [kind, kind], kind
    np.testing.assert_allclose([f(3 * large, 4 * large), f(np.inf, np.nan)], [5 * large, np.nan], rtol=1e-6)
