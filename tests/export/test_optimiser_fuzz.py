"""The optimised program against the one as written, on hard points, with mpmath as the judge of any difference.

`python tests/export/test_optimiser_fuzz.py 0 1000` runs more seeds, and `... 0 100 c` runs them through a C compiler.
"""

import ctypes
import math
import operator
import random
import subprocess
import sys
import tempfile
from contextlib import suppress
from unittest import mock

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from sympy.codegen.cfunctions import hypot

from ufosym import lambdify, to_c
from ufosym.export.computation import Computation
from ufosym.export.graph import SUMS
from ufosym.export.subject import read

x, y, z, w = SYMBOLS = sp.symbols("x y z w")
POINTS, EPSILON, SLACK = 400, 2.0**-53, 8
THIRD = sp.Rational(1, 3)
LEAVES = [x - y, z - 1, x * y - z * w, x * z - y * w, x**2 + y**2, x / y - 1, sp.sin(z), sp.cos(z), sp.tan(z)]
LEAVES += [sp.sin(x) - sp.sin(y), sp.sqrt(x), sp.exp(w), sp.log(w), y**THIRD, y ** (-5 * THIRD), z**0.25, abs(x)]
LEAVES += [hypot(x, z), sp.exp(x) - 1, y ** (-2 * THIRD), sp.tan(w) + sp.sin(w) * sp.cos(w)]
WRAPPERS = [lambda u: u] * 8 + [lambda u: 1 / u] * 3 + [sp.sqrt, sp.log, sp.atan, sp.floor, lambda u: u**2]
WRAPPERS += [lambda u: sp.Piecewise((1 / (u * sp.sqrt(x) - x * z), x > 0), (0, True))]
WRAPPERS += [lambda u: 1 / sp.log(u), lambda u: sp.Piecewise((1 / u, x > 0), (u, True))]
OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
OPERATIONS |= {"abs": abs, "less": operator.lt, "scale": operator.mul, "shift": operator.add}
OPERATIONS |= {"add_scaled": lambda a, b, n: a * n + b, "defined": lambda a, b: b}


def random_formulas(rng):
    """Sums of products over shared parts, some of them a second time in another spelling."""
    parts = [*SYMBOLS, *SYMBOLS, *rng.sample(LEAVES, rng.randrange(6))]
    weights = [1, 1, -1, -1, 2, -3, 0.3, THIRD, rng.choice([1e-30, 1e9, 7])]
    for _ in range(rng.randrange(3, 7)):
        terms = [
            rng.choice(weights) * sp.prod(rng.choices(parts, k=rng.randint(1, 3))) for _ in range(rng.randint(2, 4))
        ]
        common = sp.prod(rng.choices(parts, k=2)) ** rng.choice([1, 0, -1])
        if (total := sp.Add(*(common * term for term in terms))).free_symbols:
            parts.append(rng.choice(WRAPPERS)(total))
    factored = rng.choice(LEAVES[:6]) ** rng.randint(1, 3) * rng.choice(LEAVES[:6])
    polynomial = sp.Poly(rng.choices(range(-3, 4), k=7), x).as_expr().subs(x, rng.choice([x, 1 / x, sp.exp(w)]))
    extras = [sp.expand(factored), factored * rng.choice(SYMBOLS), polynomial, sp.expand(factored) / LEAVES[2]]
    return [*parts[-3:], *(extra for extra in extras if rng.random() < 0.4)]


def hard_point(rng):
    """Zeros, whole numbers, huge and tiny sizes, and entries that repeat others exactly or nearly."""
    bits, point = rng.choice([1, 1, 10, 30, 59, 119, 239, 500, 1020]), []
    for _ in SYMBOLS:
        size = 2.0 ** rng.choice([-bits, bits, rng.uniform(-bits, bits)]) * rng.uniform(0.6, 1.5)
        choices = [size] * 5 + [-size, 0.0, 1.0, float(rng.randint(-3, 49)), 1 + 2.0 ** -rng.randint(10, 52)]
        choices += [entry * factor for entry in point for factor in (1, 1, -1, 1 + 2.0 ** -rng.randint(10, 52))]
        point.append(rng.choice(choices) if rng.random() > 0.005 else rng.choice([math.inf, math.nan]))
    return rng.sample(point, len(point))


def judged(code, point, of_values):
    """Each result's exact value and the running bound on the error of the steps, or None where it is undefined.

    Nobody wrote the order of a slope's terms, so a sum that is not among the steps `of_values` may have any.
    """
    known = {}
    for register, (name, operands, number) in code.steps().items():
        parts = [known[operand] for operand in operands]
        if name in ("variable", "constant"):
            value = mp.mpf(point[number] if name == "variable" else number)
            known[register] = (value, 0) if mp.isfinite(value) else None
        elif name == "select":
            known[register] = parts[0] and parts[1 if parts[0][0] else 2]
        elif name in ("chain", "both") and (0, 0) in parts[: 1 + (name == "both")]:
            known[register] = 0, 0
        else:
            numbers = [(number, 0)] * (name in ("scale", "shift", "add_scaled"))
            name = "multiply" if name in ("chain", "both") else name
            known[register] = None if None in parts else stepped(name, parts + numbers)
            if known[register] and name in SUMS and register not in of_values:
                known[register] = known[register][0], known[register][1] + EPSILON * abs(parts[-1][0])
    return [known[register] for register in code.results]


def stepped(name, parts):
    def value_at(*values):
        if name not in OPERATIONS and abs(values[0]) > (1e6 if name == "exp" else mp.mpf(2) ** 3000):
            raise OverflowError
        try:
            value = (OPERATIONS.get(name) or getattr(mp, name))(*values)
        except ZeroDivisionError:
            return None
        return mp.mpf(value) if not isinstance(value, mp.mpc) and mp.isfinite(value) else None

    values = [value for value, _ in parts]
    if (value := value_at(*values)) is None:
        return None
    error = 0 if name in ("abs", "less", "floor", "sign") else EPSILON * abs(value)
    for place, (own, doubt) in enumerate(parts):
        doubt += EPSILON * abs(own) * (name == "power" and place == 1)  # 1/3 is rounded.
        if doubt == mp.inf or (name == "divide" and place and doubt > abs(own) / 2):
            return value, mp.inf
        moved = [value_at(*values[:place], own + sign * doubt, *values[place + 1 :]) for sign in (1, -1) if doubt]
        error += max((mp.inf if other is None else abs(other - value) for other in moved), default=0)
    return value, error + (parts[0][1] * parts[1][1] if name == "multiply" else 0)


def fault(written, quick, truth):
    if truth is None:
        return None if math.isfinite(written) and math.isfinite(quick) else "NaN or a pole moved"
    value, bound = truth
    if bound == mp.inf or quick == float(value):
        return None
    if not math.isfinite(quick):
        return "a new overflow or NaN"
    allowed = max(SLACK * bound, abs(written - value) if math.isfinite(written) else 0, 2.0**-1070)
    return None if abs(quick - value) <= allowed else "less accurate"


def by_lambdify(formulas, order, points, optimize):
    results = lambdify(SYMBOLS, formulas, gradient=order == 1, hessian=order == 2, optimize=optimize)(*points.T)
    return np.reshape(results[1] if order else results, (-1, len(points))).T


def by_c(formulas, order, points, optimize):
    out = np.empty((len(points), len(formulas) * len(SYMBOLS) ** order))
    with tempfile.TemporaryDirectory() as folder:
        source = to_c(formulas, SYMBOLS, gradient=order == 1, hessian=order == 2, optimize=optimize)
        command = ["gcc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/f.so", "-lm"]
        subprocess.run(command, input=source, text=True, check=True)
        function = ctypes.CDLL(f"{folder}/f.so")[("f", "f_gradient", "f_hessian")[order]]
    for point, row in zip(points, out):
        function(*map(ctypes.c_double, point), row.ctypes.data_as(ctypes.c_void_p))
    return out


def faults(seed, backend=by_lambdify):
    """What is wrong, and at how many points the two programs differ at all."""
    rng, order, found = random.Random(seed), (seed % 3 == 0) + (seed % 12 == 9), []
    formulas, points = random_formulas(rng), np.array([hard_point(rng) for _ in range(POINTS)])
    with mock.patch("ufosym.export.optimiser._pays", return_value=True):  # Every shortcut, whether it gains or not.
        written, quick = (backend(formulas, order, points, optimize) for optimize in (False, True))
    differs = ~np.isclose(written, quick, rtol=SLACK * EPSILON, atol=0, equal_nan=True)
    for formula, columns in zip(formulas, np.arange(differs.shape[1]).reshape(len(formulas), -1)):
        computation = Computation(read(formula, SYMBOLS), is_optimised=False)
        of_values = computation.code([computation.values]).steps()
        code = computation.code([computation.derivatives(True, order, False) if order else computation.values])
        for row in np.flatnonzero(differs[:, columns].any(axis=1)):
            with mp.workprec(2400), suppress(OverflowError):  # Beyond mpmath too.
                for k, truth in zip(columns, judged(code, points[row], of_values)):
                    if differs[row, k] and (kind := fault(written[row, k], quick[row, k], truth)):
                        found.append((kind, seed, int(k), points[row].tolist(), written[row, k], quick[row, k]))
    return found, int(((written != quick) & np.isfinite(written)).any(axis=1).sum())


@pytest.mark.parametrize(("seeds", "backend"), [(range(5), by_lambdify), (range(13, 14), by_c)])
def test_nan_range_and_accuracy_are_kept(compilers, seeds, backend):
    found, counts = zip(*(faults(seed, backend) for seed in seeds))
    assert not any(found)
    assert sum(counts) > 20 * len(seeds)  # The shortcuts were taken.


if __name__ == "__main__":
    totals = [0, 0, 0]
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        found, count = faults(seed, by_c if sys.argv[3:] == ["c"] else by_lambdify)
        totals = [total + own for total, own in zip(totals, (bool(found), len(found), count))]
        if found:
            print(len(found), *found[0], flush=True)
    print("{} programs with {} faults; the results differ at {} points".format(*totals))
