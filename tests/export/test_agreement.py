"""Every back end against mpmath, on each function of the pool and on random formulas over all of them."""

import ctypes
import math
import random

import numpy as np
import pytest
import sympy as sp

from ufosym import lambdify, to_c, to_fortran, to_python
from ufosym.core.routine import Routine
from ufosym.export.source.reference import OutOfRange, Reference
from ufosym.export.source.verification import agrees
from ufosym.functions.table import FUNCTIONS
from ufosym.numerics.evaluation import evaluate

x, y = sp.symbols("x y")
EPSILON = 2.0**-52
UNARY = [entry.form for entry in FUNCTIONS.values()]
UNARY += [sp.gamma, sp.loggamma, sp.erfc, sp.Heaviside, sp.frac, sp.LambertW, sp.digamma, sp.factorial2]
UNARY += [lambda u: sp.re(u, evaluate=False), lambda u: sp.im(u, evaluate=False), lambda u: u**2.5, lambda u: u**-41]
BINARY = [sp.Add, sp.Mul, sp.Pow, sp.atan2, sp.binomial, sp.beta, sp.lowergamma, lambda a, b: a / b - 2 * b / 3]
BINARY += [lambda a, b, f=f: f(a, b, evaluate=False) for f in (sp.Min, sp.Max, sp.Mod)]
BINARY += [
    lambda a, b: sp.Piecewise((sp.sqrt(a), a > 0), (b, sp.Or(b <= 1, sp.log(x) > 0))),
    lambda a, b: sp.Piecewise((a, sp.And(sp.Ne(sp.floor(x), 0), sp.sqrt(y) < 1)), (b, True)),
]
POINTS = np.r_[
    np.random.default_rng(0).uniform(-3, 3, (10, 2)), [[0.3, 0.8], [-2, 3], [7.5, 45.0], [0, 1], [1, np.nan]]
]


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice([x, y, x + round(rng.uniform(-2, 2), 2), y * sp.Rational(rng.randint(1, 9), 7)])
    if rng.random() < 0.6:
        return rng.choice(UNARY)(random_formula(rng, depth - 1))
    return rng.choice(BINARY)(random_formula(rng, depth - 1), random_formula(rng, rng.randrange(depth)))


def random_formulas(seed, count):
    rng, formulas = random.Random(seed), []
    while len(formulas) < count:
        try:
            formula = random_formula(rng, rng.randint(2, 3))
        except (TypeError, ValueError, ZeroDivisionError):
            continue  # sympy refuses to build some.
        if not formula.has(sp.I, sp.zoo, sp.expint, sp.uppergamma):
            formulas.append(formula)
    return formulas


def called(function, count):
    out = (ctypes.c_double * count)()
    return [(function(*map(ctypes.c_double, point), out), list(out))[1] for point in POINTS]


def results(formulas, build, gradient):
    """Each back end's table of values, or of slopes: a row for each point."""
    name, count, python = "f" + "_gradient" * gradient, len(formulas) * (1 + gradient), {}
    exec(to_python(formulas, [x, y], gradient=gradient), python)
    fused = lambdify([x, y], formulas, gradient=gradient)(*POINTS.T)
    tables = {
        "C": called(getattr(build(to_c(formulas, [x, y], gradient=gradient), "c", "-O0"), name), count),
        "Fortran": called(
            getattr(build(to_fortran(formulas, [x, y], gradient=gradient, bind_c=True), "f90", "-O0"), name), count
        ),
        "Python": [np.ravel(python[name](*point)) for point in POINTS],
        "lambdify": np.reshape(fused[1] if gradient else fused, (count, -1)).T,
    }
    return tables if gradient else tables | {"predict": evaluate(formulas, [x, y], POINTS)}


def check(formulas, build, gradient=False):
    tables, faults, finite = results(formulas, build, gradient), [], 0
    for k, formula in enumerate(formulas):
        reference = Reference(Routine((x, y), (), (formula,)))
        for row, point in enumerate(POINTS[:11].tolist() if gradient else POINTS.tolist()):
            try:
                (value,) = reference.values(point)
                (truth,) = reference.slopes(point, [1, 0.7]) if gradient else [value]
            except OutOfRange:
                continue
            finite += math.isfinite(truth.value + truth.doubt)
            for back_end, table in tables.items():
                parts = np.multiply(table[row][2 * k : 2 * k + 2], [1, 0.7]) if gradient else np.array([table[row][k]])
                scale = 100 * max(np.abs(parts).sum(), abs(value.value)) if gradient else 0
                if value.doubt < math.inf and not agrees(parts.sum(), truth, EPSILON, scale):
                    faults.append(f"{back_end}: {formula} at {point} is {parts.sum()}, not {truth}")
    assert not faults, "\n".join(faults[:40])
    assert finite > 3 * len(formulas)


@pytest.mark.parametrize("gradient", [False, True])
def test_every_function(build, gradient):
    check([form(x) for form in UNARY] + [form(x, y) for form in BINARY], build, gradient)


def test_special_functions(build):
    formulas = [sp.besselj(1, x), sp.bessely(0, x), sp.besseli(0.5, x), sp.besselk(2, x), sp.erfinv(x), sp.erfi(x)]
    formulas += [sp.elliptic_e(x), sp.fresnels(x), sp.expint(2, y), sp.legendre(7, x, evaluate=False)]
    check(formulas, build)
    check(formulas[:5], build, gradient=True)


@pytest.mark.parametrize(("seed", "gradient"), [(0, False), (1, True)])
def test_random_formulas(build, seed, gradient):
    check(random_formulas(seed, 12 if gradient else 60), build, gradient)
