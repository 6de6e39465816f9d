"""Formulas to a stated accuracy: special functions of one variable, and property surfaces of two.

    python benchmarks/accuracy.py [curves] [surfaces] [tables] [speed] [--half tuning|unseen] [--only NAME ...]

`curves` and `surfaces` call `compress` with cost="constants", `tables` fits UFORegressor to a table of each surface,
and `speed` times cost="time" through `lambdify`. Errors are measured again here, on a dense grid and with sympy's own
`lambdify`. The peers share no code with ufosym. Surfaces need CoolProp. Times are CPU seconds on one thread.
"""

import argparse
import itertools
import time
import warnings
from functools import partial

import numpy as np
import sympy as sp
from numpy.polynomial.chebyshev import chebvander
from scipy import special
from scipy.interpolate import AAA

import ufosym
from ufosym.core.errors import ToleranceError
from ufosym.core.trees import size

# The first half of each table served in tuning. The second was drawn at random, but its results have been in view too.
CURVES = {
    "erfcx": (special.erfcx, 0, 10),
    "digamma": (special.digamma, 0.5, 20),
    "j0": (special.j0, 0, 10),
    "ellipk": (special.ellipk, 0, 0.99),
    "gamma": (special.gamma, 1, 6),
    "k0": (special.k0, 0.1, 10),
    "exp1": (special.exp1, 0.05, 10),
    "ndtri": (special.ndtri, 0.001, 0.4),
    "dawsn": (special.dawsn, -6, 6),
    "i0e": (special.i0e, 0, 30),
    "kolmogorov": (special.kolmogorov, 0.4, 2.5),
    "erfinv": (special.erfinv, 0.05, 0.99),
    "ci": (lambda x: special.sici(x)[1], 1, 10),
    "log_ndtr": (special.log_ndtr, -10, 2),
    "y0": (special.y0, 0.5, 10),
    "i1e": (special.i1e, 0.1, 30),
    "bei": (special.bei, 0.1, 4),
    "shi": (lambda x: special.shichi(x)[0], 0.1, 8),
    "rgamma": (special.rgamma, 0.2, 5),
    "trigamma": (partial(special.polygamma, 1), 0.3, 20),
}
# CoolProp's output and fluid, then the ranges of temperature in K and of pressure in MPa.
SURFACES = {
    "water viscosity": ("V", "Water", (280, 440), (1, 50)),
    "steam density": ("D", "Water", (600, 1000), (0.1, 10)),
    "CO2 density": ("D", "CO2", (330, 500), (8, 30)),
    "hydrogen density": ("D", "Hydrogen", (230, 400), (1, 90)),
    "oxygen density": ("D", "Oxygen", (180, 400), (0.5, 20)),
    "propane viscosity": ("V", "Propane", (220, 340), (3, 30)),
}
CURVE_TOLERANCES, SURFACE_TOLERANCES = (1e-3, 1e-6, 1e-9), (1e-2, 1e-3, 1e-4)
x, T, p = sp.symbols("x T p")


def count_constants(expr):
    """Every number in each distinct part, but for signs and for exponents that are whole or halves."""
    count = 0
    for part in set(sp.preorder_traversal(expr)):
        args = part.args[:1] if part.is_Pow and part.exp.is_Rational and part.exp.q <= 2 else part.args
        count += sum(bool(arg.is_Number or arg.is_NumberSymbol) and not (part.is_Mul and arg == -1) for arg in args)
    return count


def yardstick(y, even):
    """|y|, but if the function has a root, at least its median size on the `even` grid."""
    return np.maximum(np.abs(y), np.median(np.abs(even)) if even.min() <= 0 <= even.max() else 0)


def orthonormal(t, start, count):
    """The polynomials of degree below `count`, times `start`, by Arnoldi's process."""
    basis = np.empty((count, len(t)))
    for k in range(count):
        column = t * basis[k - 1] if k else start
        for _ in range(2):
            column = column - (basis[:k] @ column) @ basis[:k]
        basis[k] = column / np.linalg.norm(column)
    return basis.T


def rational_may_reach(t, y, scale, above, below, tolerance):
    """Lawson's iteration. Its weighted error bounds the minimax error from below; a case left open goes to the peer."""
    weight, denominator = np.ones(len(t)), np.ones(len(t))
    for step in range(60):
        root = np.sqrt(weight) / denominator
        P, Q = orthonormal(t, root / scale, above + 1), orthonormal(t, root, below + 1)
        rest = (y / scale)[:, None] * Q
        for _ in range(2):
            rest = rest - P @ (P.T @ rest)
        _, singular, axes = np.linalg.svd(rest, full_matrices=False)
        errors = np.abs(rest @ axes[-1] / (Q @ axes[-1]))
        if singular[-1] > tolerance or errors.max() <= tolerance:
            return singular[-1] <= tolerance
        denominator = np.abs(Q @ axes[-1] / root) + 1e-300
        denominator /= denominator.max()
        if step >= 4:
            weight = np.maximum(weight * errors / np.max(weight * errors), 1e-12)
    return True


def minimax_constants(t, y, scale, tolerance):
    """The fewest of any polynomial or rational, wherever its poles."""
    splits = ((count, below) for count in itertools.count(1) for below in range(count))
    return next(
        count for count, below in splits if rational_may_reach(t, y, scale, count - 1 - below, below, tolerance)
    )


def aaa_constants(t, y, scale, tolerance):
    """Those of the ratio that m support points stand for, 2*m - 1. As scipy stores it, it has 3*m."""
    for points in range(1, 40):
        with warnings.catch_warnings(action="ignore"):
            if np.max(np.abs(AAA(t, y, rtol=0, max_terms=points, clean_up=False)(t) - y) / scale) <= tolerance:
                return 2 * points - 1
    return np.nan


def polynomial_may_reach(columns, tolerance):
    """Whether some sum of the columns is within the tolerance of 1, by Lawson's iteration as above."""
    weight = np.full(len(columns), 1 / len(columns))
    for _ in range(60):
        root = np.sqrt(weight)
        errors = np.abs(columns @ np.linalg.lstsq(columns * root[:, None], root)[0] - 1)
        if (bound := np.sqrt(weight @ errors**2)) > tolerance or errors.max() <= tolerance:
            return bound <= tolerance
        weight = weight * errors / (weight @ errors)
    return True


def polynomial_constants(u, v, y, tolerance):
    """The fewest of any polynomial with a limit on each degree, and perhaps one on their sum."""
    shapes = {
        tuple((i, j) for i in range(m + 1) for j in range(n + 1) if i + j <= total)
        for m, n in itertools.product(range(19), repeat=2)
        for total in (max(m, n), m + n)
    }
    U, V = chebvander(u, 18), chebvander(v, 18)
    for shape in sorted(shapes, key=len):
        if polynomial_may_reach(np.column_stack([U[:, i] * V[:, j] / y for i, j in shape]), tolerance):
            return len(shape)
    return 19 * 19 + 1  # At least.


def approximated(run):
    """The formula, or the nearest miss, and the CPU time."""
    start = time.process_time()
    try:
        expr = run()
    except ToleranceError as error:
        expr = error.model.expr_
    return expr, time.process_time() - start


def curve_error(expr, function, low, high):
    even = np.linspace(low, high, 200_001)
    ends = (high - low) * np.geomspace(1e-9, 0.01, 2000)
    grid = np.concatenate([even, low + ends, high - ends])
    y = function(grid)
    return np.max(np.abs(sp.lambdify(x, expr)(grid) - y) / yardstick(y, y[: len(even)]))


def geometric_mean(values):
    return float(np.exp(np.nanmean(np.log(values))))


def summary(rows):
    """Rows start with the error over the tolerance, and the time."""
    rows = np.array(rows, dtype=float)
    held, seconds = np.sum(rows[:, 0] <= 1), rows[:, 1]
    print(f"Tolerance held in {held} of {len(rows)}. Median {np.median(seconds):.1f} s, most {seconds.max():.1f} s.")
    return rows[:, 2:].T


def curves(args):
    rows = []
    for (name, (function, low, high)), tolerance in itertools.product(chosen(CURVES, args), CURVE_TOLERANCES):
        call = partial(ufosym.compress, function, {x: (low, high)}, tolerance, cost="constants", **settings(args))
        expr, seconds = approximated(call)
        t = np.cos(np.linspace(0, np.pi, 600))
        y = function((low + high) / 2 + (high - low) / 2 * t)
        scale = yardstick(y, function(np.linspace(low, high, 10_001)))
        counts = count_constants(expr), minimax_constants(t, y, scale, tolerance), aaa_constants(t, y, scale, tolerance)
        rows.append((curve_error(expr, function, low, high) / tolerance, seconds, *counts))
        show(name, tolerance, rows[-1], "constants {}, minimax {}, AAA {}".format(*counts), expr, args)
    ours, minimax, aaa = summary(rows)
    print(
        f"More constants than minimax in {np.sum(ours > minimax)}; geometric mean {geometric_mean(ours / minimax):.2f}."
    )
    stored = geometric_mean(ours / (1.5 * (aaa + 1)))
    print(f"Over AAA: {geometric_mean(ours / aaa):.2f} of 2*m - 1, and {stored:.2f} of 3*m (target 0.6).")


def surface(output, fluid, T, p):
    from CoolProp.CoolProp import PropsSI

    return PropsSI(output, "T", T, "P", 1e6 * p, fluid)


def grid(ranges, shares):
    return [axis.ravel() for axis in np.meshgrid(*(low + (high - low) * shares for low, high in ranges))]


def surfaces(args, from_table=False):
    rows = []
    for name, (output, fluid, *ranges) in chosen(SURFACES, args):
        function, shares = partial(surface, output, fluid), (1 - np.cos(np.linspace(0, np.pi, 33))) / 2
        dense, table = grid(ranges, np.linspace(0, 1, 201)), grid(ranges, np.linspace(0, 1, 41))
        truth, values = function(*dense), function(*grid(ranges, shares))
        for tolerance in SURFACE_TOLERANCES:
            call = partial(
                ufosym.compress, function, dict(zip((T, p), ranges)), tolerance, cost="constants", **settings(args)
            )
            if from_table:
                call = partial(fitted, np.column_stack(table), function(*table), tolerance, args)
            expr, seconds = approximated(call)
            # A table promises nothing between its rows, so there the dense grid only informs.
            misses = np.abs(sp.lambdify((T, p), expr)(*dense) / truth - 1).reshape(201, 201) / tolerance
            counts = count_constants(expr), polynomial_constants(*grid([(-1, 1)] * 2, shares), values, tolerance)
            rows.append((misses[::5, ::5].max() if from_table else misses.max(), seconds, *counts))
            between = f", between rows {misses.max():.2f}" * from_table
            show(name, tolerance, rows[-1], "constants {}, polynomial {}".format(*counts) + between, expr, args)
    ours, polynomial = summary(rows)
    print(f"At most half the polynomial's constants in {np.sum(2 * ours <= polynomial)} of {len(ours)}", end="; ")
    print(f"geometric mean {geometric_mean(ours / polynomial):.2f} (target 0.5).")


def fitted(X, y, tolerance, args):
    model = ufosym.UFORegressor(tolerance=tolerance, cost="constants", random_state=0, **settings(args)).fit(X, y)
    return model.expr_.xreplace(dict(zip(model.symbols_, (T, p))))


def tables(args):
    surfaces(args, from_table=True)


def least_time(function, points):
    times = []
    for _ in range(15):
        start = time.process_time()
        function(points)
        times.append(time.process_time() - start)
    return min(times)


def speed(args):
    rows, tolerance = [], 1e-6
    for name, (function, low, high) in chosen(CURVES, args):
        expr, seconds = approximated(
            partial(ufosym.compress, function, {x: (low, high)}, tolerance, cost="time", **settings(args))
        )
        points = np.random.default_rng(0).uniform(low, high, 100_000)
        ours, theirs = (
            least_time(f, points) / len(points) * 1e9 for f in (ufosym.lambdify([x], expr, n_jobs=1), function)
        )
        rows.append((curve_error(expr, function, low, high) / tolerance, seconds, theirs / ours))
        show(name, tolerance, rows[-1], f"{ours:.1f} ns a value, scipy {theirs:.1f} ns", expr, args)
    (gains,) = summary(rows)
    print(f"Faster than scipy by {geometric_mean(gains):.1f} in geometric mean (target 3); least {gains.min():.1f}.")


def chosen(table, args):
    items, half = list(table.items()), len(table) // 2
    items = {"tuning": items[:half], "unseen": items[half:], None: items}[args.half]
    return [item for item in items if not args.only or item[0] in args.only]


def settings(args):
    return {"effort": args.effort, "n_jobs": 1}


def show(name, tolerance, row, counts, expr, args):
    print(
        f"{name:22} {tolerance:.0e}  error/tolerance {row[0]:.2f}  {row[1]:4.1f} s  {size(expr):3} nodes  {counts}",
        flush=True,
    )
    if args.verbose:
        print(f"    {expr}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (curves, surfaces, tables, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; the default is all")
    parser.add_argument("--half", choices=("tuning", "unseen"))
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--verbose", action="store_true", help="print the formulas")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        parts[part](arguments)
