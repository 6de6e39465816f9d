import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from scipy import special

from ufosym import lambdify
from ufosym.core.errors import UnsupportedError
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


@pytest.mark.parametrize("name", ["besselj", "bessely", "besseli", "besselk"])
def test_bessel_functions(name):
    function, truth, atol = getattr(sp, name), getattr(mp, name), 3e-15 * (name[-1] in "jy")
    points = np.r_[spread(1e-3, 700, 12), 1e-60, 1.99, 2, 19.99, 20, 39.9, 40.1]
    for order in (0, sp.Rational(7, 3), -2.5, 45):
        check(function(order, x), lambda u, n=order: truth(mp.mpmathify(n), u), points, rtol=1e-13, atol=atol)
    orders = np.r_[rng.uniform(-5, 5, 12), rng.uniform(0, 127, 12), 1e-9, 3 + 1e-7, -4, 3, 2.5]
    arguments = np.r_[spread(1e-2, 100, 12), rng.uniform(1, 160, 12), 0.7, 5, 33, -25, -1]
    check(function(x, y), truth, orders, arguments, rtol=1e-13, atol=atol)


def test_bessel_functions_keep_their_digits_where_they_are_tiny_or_huge():
    check(sp.besselj(x, y), mp.besselj, [100.3, 60, 2, 0, 1], [21, 0.5, 1e-90, 0, 0], rtol=1e-13)
    assert lambdify(x, [sp.bessely(40, x), sp.besselk(40, x), sp.besseli(0, 1 / x)])(1e-20) == [-np.inf, np.inf, np.inf]
    assert lambdify(x, sp.besselj(1, x), gradient=True)(0.0) == (0, [0.5])


@pytest.mark.parametrize("name", ["airyai", "airybi"])
def test_airy_functions(name):
    points = np.r_[rng.uniform(-20, 20, 12), -1.51, -1.49, 0, 1.49, 1.51]
    for slope, function in enumerate((name, name + "prime")):
        truth = lambda u, slope=slope: getattr(mp, name)(u, slope)  # noqa: E731
        check(getattr(sp, function)(x), truth, points[points > 0], rtol=1e-13)
        check(getattr(sp, function)(x), truth, points[points <= 0], atol=3e-14)


@pytest.mark.parametrize("name", ["Ei", "erfi", "fresnels", "fresnelc"])
def test_more_integrals(name):
    points = np.r_[spread(1e-3, 26, 20), 1e-80, 0.99, 1.01, 1.59, 1.61, 6.24, 6.26, 26.6, 700, 1e9]
    check(getattr(sp, name)(x), getattr(mp, name.lower()), np.r_[points, -points], rtol=3e-14)


def test_inverse_error_functions():
    check(sp.erfinv(x), mp.erfinv, np.r_[rng.uniform(-1, 1, 10), 1 - spread(1e-16, 1, 10), 1e-200, 0, 1, -1, 2])
    tails = np.r_[spread(1e-300, 1), rng.uniform(0, 2, 10)]
    np.testing.assert_allclose(evaluate(sp.erfcinv(x), [x], tails[:, None]), special.erfcinv(tails), rtol=1e-14)


def test_complete_elliptic_integrals():
    points = np.r_[rng.uniform(-3, 1, 10), 1 - spread(1e-16, 1, 10), -1e200, 0, 1, 2]
    check(sp.elliptic_k(x), mp.ellipk, points)
    check(sp.elliptic_e(x), mp.ellipe, points)
    check(sp.elliptic_pi(x, y), mp.ellippi, [-4, 0.3, 0.99], [0.9, -2, 0.5])


def test_upper_gamma():
    a = np.r_[rng.uniform(-20, 5, 15), spread(1e-5, 170, 15), 0, 0, -3, 160]
    u = np.r_[spread(1e-3, 100, 15), spread(1e-3, 600, 15), 0.2, 1, 0.9, 160.1]
    check(sp.uppergamma(x, y), mp.gammainc, a, u, rtol=1e-13)
    check(sp.expint(x, y), mp.expint, -a, u, rtol=1e-13)


def test_incomplete_beta():
    a, b, z = spread(0.01, 9000, 200), spread(0.01, 9000, 200), sp.Symbol("z")
    u = np.clip((a + rng.uniform(-2, 2, 200) * np.sqrt(a * b / (a + b + 1))) / (a + b), 1e-5, 1 - 1e-5)
    got = evaluate(sp.betainc_regularized(x, y, 0, z), [x, y, z], np.c_[a, b, u])
    np.testing.assert_allclose(got, special.betainc(a, b, u), rtol=1e-13)
    check(sp.betainc(2.5, 30, x, 1), lambda u: mp.betainc(30, 2.5, 0, 1 - u), [0, 0.01, 0.5, 0.99, 1], rtol=1e-13)


@pytest.mark.parametrize(
    ("function", "truth", "parameters"),
    [
        (sp.legendre, mp.legendre, ()),
        (sp.chebyshevt, mp.chebyt, ()),
        (sp.chebyshevu, mp.chebyu, ()),
        (sp.hermite, mp.hermite, ()),
        (sp.assoc_laguerre, mp.laguerre, (1.5,)),
        (sp.jacobi, mp.jacobi, (0.5, -0.25)),
        (sp.assoc_legendre, mp.legenp, (-1,)),
    ],
)
def test_orthogonal_polynomials(function, truth, parameters):
    degrees, points = [1, 2, 37, 64, 127], [0.3, -0.8, 0.55, 0.97, -0.2]
    check(function(x, *parameters, y), lambda n, u: truth(n, *parameters, u), degrees, points, rtol=1e-13)


def test_negative_degrees_follow_sympy():
    for function in (sp.legendre, sp.chebyshevt, sp.chebyshevu, sp.laguerre):
        check(function(x, y), lambda n, u, f=function: mp.mpf(f(int(n), u)), [-1, -2, -6, 0], [0.3] * 4)


def test_a_series_of_polynomials_keeps_its_digits():
    series = lambdify(x, sp.Sum(sp.legendre(y, x) / 2**y, (y, 0, 60)) + sp.chebyshevt(90, x, evaluate=False))
    assert series(0.95) == pytest.approx((1.25 - 0.95) ** -0.5 + np.cos(90 * np.arccos(0.95)), rel=1e-13)


def test_orders_out_of_reach():
    for formula in (sp.besselj(500, x), sp.legendre(2.5, x), sp.elliptic_e(x, y)):
        with pytest.raises(UnsupportedError, match="not supported"):
            lambdify(formula)
    assert np.isnan(lambdify([x, y], [sp.besselj(x, y), sp.legendre(x, y)])(128, 0.5)).all()
