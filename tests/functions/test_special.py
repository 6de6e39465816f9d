import mpmath as mp
import numpy as np
import pytest
import sympy as sp

from ufosym.numerics.evaluation import evaluate

x, y = sp.symbols("x y")
rng = np.random.default_rng(0)


def spread(low, high, count=40):
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def real(function, *point):
    with mp.workdps(40):
        try:
            value = function(*map(mp.mpf, point))
        except (ValueError, ZeroDivisionError):
            return np.nan
    return float(value.real) if value.imag == 0 else np.nan


def check(expr, truth, *columns, rtol=1e-14, atol=0.0):
    got = evaluate(expr, [x, y][: len(columns)], np.column_stack(columns))
    want = np.array([real(truth, *point) for point in zip(*columns)])
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)


WIDE = np.r_[spread(1e-200, 1e200), spread(0.1, 100), 3.999, 4.001, 39.99, 40.01, 700, 716]
NEAR_ONE = np.r_[1 + spread(1e-15, 1), 1 - spread(1e-15, 1), spread(1e-200, 1e200)]


@pytest.mark.parametrize("name", ["Si", "Ci", "Shi", "Chi"])
def test_integrals(name):
    points = WIDE if name in ("Si", "Ci") else WIDE[WIDE < 1000]
    check(getattr(sp, name)(x), getattr(mp, name.lower()), np.r_[points, -points], atol=2e-15 * name.startswith("C"))


@pytest.mark.parametrize("name", ["asec", "acsc", "acoth", "asech", "acsch", "acot"])
def test_inverse_functions_keep_their_digits_near_one(name):
    check(getattr(sp, name)(x), getattr(mp, name), np.r_[NEAR_ONE, -NEAR_ONE])


def test_double_factorial():
    check(sp.factorial2(x), mp.fac2, rng.uniform(-9, 250, 60), rtol=3e-13)
    whole = np.arange(25.0)
    assert evaluate(sp.factorial2(x), [x], whole[:, None]).tolist() == [int(sp.factorial2(int(n))) for n in whole]


def test_digamma():
    check(sp.digamma(x), mp.digamma, np.r_[WIDE, rng.uniform(-30, 3, 60)], atol=1e-14)


@pytest.mark.parametrize("branch", [0, -1])
def test_lambert_w(branch):
    points = np.r_[WIDE, -spread(1e-200, 1), -1 / np.e + spread(1e-15, 0.4, 80), 1e308]
    check(sp.LambertW(x, branch), lambda u: mp.lambertw(u, branch), points)


def test_beta():
    a, b = np.r_[spread(1e-3, 400, 100), rng.uniform(-9, 9, 40), 2.5], np.r_[spread(1e-3, 1e3, 140), 1e9]
    check(sp.beta(x, y), mp.beta, a, b, rtol=5e-13)
    check(sp.beta(x, y), mp.beta, [1, -7, -2.5, 3], [-2, 4, 0.5, 3])
    check(sp.beta(x, y), mp.beta, [-4063.9, -400.5, -171.2], [-2.53, 450.25, 200.5], rtol=1e-11)


def test_binomial_of_reals():
    n = np.r_[rng.uniform(-12, 12, 150), spread(50, 1000), 1e8, 1e-30, -1e-30]
    k = np.r_[rng.uniform(-12, 12, 150), spread(1, 500), 2.5, 45, 6]
    check(sp.binomial(x, y), mp.binomial, n, k, rtol=1e-12)
    check(sp.binomial(x, 3), lambda u: mp.binomial(u, 3), np.r_[n, 1e-10, 0, 1, -4])


def test_binomial_of_whole_numbers_is_exact():
    pairs = [(n, k) for n in [*range(-6, 12), 40, 1000] for k in range(-3, 15) if n < 100 or k < 5]
    assert evaluate(sp.binomial(x, y), [x, y], np.array(pairs, float)).tolist() == [int(sp.binomial(*p)) for p in pairs]


def test_lower_gamma():
    a = np.r_[spread(1e-3, 170, 80), np.linspace(1, 165, 30), np.linspace(1, 165, 30), -2.5, -0.3]
    u = np.r_[spread(1e-2, 3000, 80), a[80:110] + 3.9, a[80:110] + 4.1, 1.5, 7]
    check(
        sp.lowergamma(x, y),
        lambda s, t: mp.gamma(s) - mp.gammainc(s, t) if s < 0 else mp.gammainc(s, 0, t),
        a,
        u,
        rtol=1e-13,
        atol=1e-300,
    )
