"""How far the interpreter is from the bare vector maths, which is the same functions fused in one loop by `lambdify`.

python benchmarks/kernels.py

Nanoseconds a row, on rows that stay in the cache. A step of a fit is the values, the Jacobian and the normal equations.
"""

import timeit

import numpy as np
import sympy as sp

import ufosym
from ufosym.fitting.parameters import free_floats
from ufosym.kernels.programs.evaluation import run_program, workspace
from ufosym.numerics.evaluation import Fitter, fitting_table
from ufosym.numerics.lowering import lower

ROWS = 8192
FORMULAS = (
    "1.5*exp(-0.7*x)",
    "1.5*log(x + 0.3)",
    "1.5*sin(2.1*x)",
    "1.5*tanh(0.4*x)",
    "1.5*x*y/(z + 0.3)",
    "1.5*x*exp(-0.7*y)*sin(2.1*z + 0.3)",
    "1.5*x/sqrt((y^2 - 4.1)^2 + 0.3*z^2) + 0.2*log(x)",
)


def nanoseconds(call):
    return min(timeit.repeat(call, number=50, repeat=7)) / 50 / ROWS * 1e9


def times(text, symbols, columns):
    expr = ufosym.parse(text)
    fused = ufosym.lambdify(symbols, expr)
    form, values = free_floats(expr)
    program = lower(form, symbols, values)
    code, out, no_slopes = program.code, np.empty((1, ROWS)), np.empty((0, ROWS))
    last, work = np.array([len(code) - 1]), workspace(len(code))
    table, fitter = fitting_table(columns.T, columns[0]), Fitter(program)
    x, y, z = columns
    return (
        nanoseconds(lambda: fused(x, y, z)),
        nanoseconds(lambda: run_program(code, last, columns, work, out, no_slopes)),
        nanoseconds(lambda: fitter.fit(table, steps=0)),
    )


if __name__ == "__main__":
    columns, ratios = np.random.default_rng(0).uniform(1, 3, (3, ROWS)), []
    print(f"{'':52}{'bare':>8}{'values':>8}{'a step':>8}")
    for text in FORMULAS:
        bare, *ours = times(text, sp.symbols("x y z"), columns)
        ratios.append(np.divide(ours, bare))
        print(f"{text:52}" + "".join(f"{time:8.2f}" for time in (bare, *ours)))
    means = np.exp(np.log(ratios).mean(axis=0))
    print(f"{'times the bare maths, in geometric mean':60}" + "".join(f"{ratio:8.1f}" for ratio in means))
