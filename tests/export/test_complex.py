import cmath
import ctypes
import math

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from ufosym import lambdify, to_c, to_fortran, to_python
from ufosym.core.errors import DataError, UnsupportedError

s, w, a = sp.symbols("s w a")
NAMES = "exp log sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh acot asec sign arg sinc"
POINTS = [0.3 + 0.8j, -2 + 1e-9j, -4 - 3j, 1e-8 - 2e-8j, 2, -2, 0.5, -0.5, 2j, -2j, 0.5j, 30 + 400j]


def test_functions_and_their_branch_cuts():
    pairs = [(getattr(sp, name)(s), getattr(mp, name)) for name in NAMES.split()]
    pairs += [(log1p(s), mp.log1p), (expm1(s), mp.expm1), (abs(s), abs), (s ** sp.Rational(1, 3), mp.cbrt)]
    pairs += [(s**s, lambda u: u**u), ((1e200 * s + 1) / (1e200 * s - 2), lambda u: (1e200 * u + 1) / (1e200 * u - 2))]
    got = lambdify(s, [formula for formula, _ in pairs], complex=True)(np.array(POINTS))
    with mp.workdps(40):
        for values, (formula, truth) in zip(got, pairs):
            want = [complex(truth(mp.mpmathify(point))) for point in POINTS]
            np.testing.assert_allclose(values, want, rtol=5e-13, err_msg=str(formula))


def test_real_results_stay_real():
    gain = 1 / (1 + sp.I * w)
    phase, decibels = lambdify(w, [sp.arg(gain), 20 * sp.log(sp.Abs(gain, evaluate=False), 10)])(1.0)
    assert type(phase) is np.float64 and (phase, decibels) == pytest.approx((-math.pi / 4, -10 * math.log10(2)))
    assert "double f(double w)" in to_c(sp.arg(gain)) and "double complex f(double w)" in to_c(gain)
    assert lambdify(w, gain, gradient=True)(1)[1] == pytest.approx([-0.5])
    with pytest.raises(DataError, match="complex=True"):
        lambdify(w, w)(1j)
    with pytest.raises(UnsupportedError, match="gamma of a complex value is not supported"):
        lambdify(w, sp.gamma(gain))


def test_hankel_functions_and_spherical_harmonics():
    u = sp.Symbol("u")
    formulas = [sp.hankel1(0, u), sp.hankel2(1, u), sp.Ynm(2, 1, u, 2 * u)]
    np.testing.assert_allclose(lambdify(u, formulas)(0.7), [complex(f.subs(u, 0.7).n()) for f in formulas], rtol=1e-13)


def test_roots_of_a_cubic():
    roots = lambdify(a, sp.solve(s**3 - 3 * s + a, s), complex=True)(1.0)
    np.testing.assert_allclose(np.sort(roots), np.sort(np.roots([1, 0, -3, 1])), atol=1e-14)
    assert lambdify(a * sp.CRootOf(s**5 - s - 1, 1))(1) == pytest.approx(-0.764884433600585 - 0.352471546031726j)


def test_complex_types_of_each_language(build):
    formulas, args = {"H": [sp.sqrt(s) / (a + s), sp.exp(sp.I * a)], "size": sp.Abs(s)}, {"s": [s], "a": a}
    options = {"complex": ["s"], "gradient": [a], "array": True}
    want = [cmath.sqrt(-4 + 1j) / (-2 + 1j), cmath.exp(2j)]
    exec(to_python(formulas, args, complex=["s"]), python := {})
    assert python["f"]([-4 + 1j], 2)["H"] == pytest.approx(want)
    header = to_c(formulas, args, header=True, **options)
    for source, suffix in [
        (header + to_c(formulas, args, verify=True, **options), "c"),
        (to_fortran(formulas, args, verify=True, bind_c=True, **options), "f90"),
    ]:
        given, out, size = np.array([-4 + 1j]), np.empty(2, complex), ctypes.c_double()
        build(source, suffix).f(given.ctypes, ctypes.c_double(2), out.ctypes, ctypes.byref(size))
        np.testing.assert_allclose([*out, size.value], [*want, math.sqrt(17)], rtol=1e-15)
    to_c(sp.log(a), complex=True, precision="single", verify=True)
