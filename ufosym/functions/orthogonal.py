"""Orthogonal polynomials by their three-term recurrences, which keep the digits that powers of x would lose."""

from collections.abc import Callable

import sympy as sp

from ufosym.functions.steps import MOST_STEPS, Let, Pair, cases, is_whole, parity, recurred

_HIGHEST_KNOWN_DEGREE = 1000
_START = (sp.S.Zero, sp.S.One)


def _term(let: Let, degree: sp.Expr, following: Callable[..., sp.Expr], start: Pair = _START) -> sp.Expr:
    """`start` holds the degrees -1 and 0."""
    most = _HIGHEST_KNOWN_DEGREE if degree.is_number else MOST_STEPS
    return cases((lambda: recurred(let, degree, start, following, most)[1], is_whole(degree) & (degree >= 0)))


def _reflected(let: Let, degree: sp.Expr, shift: int) -> sp.Expr:
    """The degree that stands for a negative one."""
    return let(cases((-degree - shift, degree < 0), (degree, True)))


def chebyshev_t(let: Let, n: sp.Expr, x: sp.Expr) -> sp.Expr:
    return _term(let, _reflected(let, n, 0), lambda k, before, last: 2 * x * last - before, (x, sp.S.One))


def chebyshev_u(let: Let, n: sp.Expr, x: sp.Expr) -> sp.Expr:
    value = let(_term(let, _reflected(let, n, 2), lambda k, before, last: 2 * x * last - before))
    return cases((value, n >= 0), (sp.S.Zero, sp.Eq(n, -1)), (-value, True))


def hermite(let: Let, n: sp.Expr, x: sp.Expr) -> sp.Expr:
    return _term(let, n, lambda k, before, last: 2 * x * last - 2 * k * before)


def probabilists_hermite(let: Let, n: sp.Expr, x: sp.Expr) -> sp.Expr:
    return _term(let, n, lambda k, before, last: x * last - k * before)


def associated_laguerre(let: Let, n: sp.Expr, a: sp.Expr, x: sp.Expr) -> sp.Expr:
    return _term(let, n, lambda k, before, last: let(let(2 * k + 1 + a - x) * last - let(k + a) * before) / (k + 1))


def laguerre(let: Let, n: sp.Expr, x: sp.Expr) -> sp.Expr:
    value = let(associated_laguerre(let, _reflected(let, n, 1), sp.S.Zero, let(cases((-x, n < 0), (x, True)))))
    return cases((sp.exp(x) * value, n < 0), (value, True))


def gegenbauer(let: Let, n: sp.Expr, a: sp.Expr, x: sp.Expr) -> sp.Expr:
    def following(k: sp.Expr, before: sp.Expr, last: sp.Expr) -> sp.Expr:
        return let(2 * let(k + a) * x * last - let(let(k - 1) + 2 * a) * before) / (k + 1)

    return _term(let, n, following)


def legendre(let: Let, n: sp.Expr, x: sp.Expr) -> sp.Expr:
    return gegenbauer(let, _reflected(let, n, 1), sp.S.Half, x)


def associated_legendre(let: Let, n: sp.Expr, m: sp.Expr, x: sp.Expr) -> sp.Expr:
    """With Condon and Shortley's sign, as in sympy."""
    size = let(sp.Abs(m))
    double_factorial = let(2**size * sp.gamma(size + sp.S.Half) / sp.sqrt(sp.pi))
    scale = cases((lambda: let(sp.gamma(n - size + 1)) / let(sp.gamma(n + size + 1)), m < 0), (parity(size), True))
    outer = let(let(scale) * double_factorial) * let((1 - x) * (1 + x)) ** (size / 2)
    is_valid = is_whole(n) & is_whole(m) & (n >= 0)
    return cases(
        (sp.S.Zero, is_valid & (m > n)),
        (lambda: let(outer) * let(gegenbauer(let, let(n - size), let(size + sp.S.Half), x)), is_valid & (size <= n)),
    )


def jacobi(let: Let, n: sp.Expr, a: sp.Expr, b: sp.Expr, x: sp.Expr) -> sp.Expr:
    """From degree 1, as the recurrence divides by zero at degree 0 if a + b is 0 or -1."""
    total, squares = let(a + b), let((a - b) * (a + b))

    def following(k: sp.Expr, before: sp.Expr, last: sp.Expr) -> sp.Expr:
        low, middle, high = (let(2 * k + total + shift) for shift in (2, 3, 4))
        above = middle * let(low * high * x + squares) * last - 2 * let(k + 1 + a) * let(k + 1 + b) * high * before
        return let(above) / (2 * let(k + 2) * let(k + 2 + total) * low)

    start = sp.S.One, let((a - b) / 2 + let(total + 2) * x / 2)
    return cases((sp.S.One, sp.Eq(n, 0)), (lambda: _term(let, let(n - 1), following, start), True))


POLYNOMIALS: dict[type, Callable[..., sp.Expr]] = {
    sp.chebyshevt: chebyshev_t,
    sp.chebyshevu: chebyshev_u,
    sp.hermite: hermite,
    sp.hermite_prob: probabilists_hermite,
    sp.laguerre: laguerre,
    sp.assoc_laguerre: associated_laguerre,
    sp.gegenbauer: gegenbauer,
    sp.legendre: legendre,
    sp.assoc_legendre: associated_legendre,
    sp.jacobi: jacobi,
}
