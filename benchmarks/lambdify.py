"""ufosym.lambdify on one thread against the best of sympy+NumPy, numexpr, SymEngine's LLVM back end and plain Numba.

    python benchmarks/lambdify.py laws.csv engineering_laws.csv [--quick] [--verbose]

Each file has the columns suite, name, formula and variables (name:low:high, separated by spaces). Only the Feynman and
engineering suites are used. Needs numexpr and symengine.
"""

import argparse
import csv
import re
import time
from collections import defaultdict
from pathlib import Path

import numba
import numexpr
import numpy as np
import symengine
import sympy as sp

import ufosym
from ufosym.core.trees import size

ROWS = 1_000_000
TARGETS = {"sin, cos or tan": 8, "exp, log or real powers": 2.5, "plain arithmetic": 0.9, "other functions": None}
FIFTY_NODES = (
    "1.5*exp(-0.3*x)*sin(2.1*y + 0.4) + log(1 + z**2)/(0.7 + x*y) - 0.2*tanh(x - z) + y**1.7*cos(3*z)"
    " + sqrt(x + y + z**3)"
)


def kind(expr):
    exponents = [power.exp for power in expr.atoms(sp.Pow)]
    if expr.has(sp.sin, sp.cos, sp.tan):
        return "sin, cos or tan"
    if expr.has(sp.exp, sp.log) or any(not (e.is_Number and (2 * float(e)).is_integer()) for e in exponents):
        return "exp, log or real powers"
    return "other functions" if expr.atoms(sp.Function) else "plain arithmetic"


def read_laws(paths):
    for path in paths:
        for row in csv.DictReader(path.read_text().splitlines()):
            if row["suite"].startswith(("feynman", "engineering")):
                names, lows, highs = zip(*(item.split(":")[:3] for item in row["variables"].split()))
                symbols = sp.symbols(f"x:{len(names)}")
                expr = ufosym.parse(row["formula"], symbols=names).xreplace(dict(zip(map(sp.Symbol, names), symbols)))
                yield row["name"], expr, symbols, list(zip(map(float, lows), map(float, highs)))


def seconds(call, repeats, number=1):
    best = np.inf
    for _ in range(repeats):
        start = time.process_time()
        for _ in range(number):
            call()
        best = min(best, time.process_time() - start)
    return best / number


def peers(expr, symbols):
    """Each peer takes the columns and, so that SymEngine's layout costs it nothing, the same numbers as rows."""
    by_numpy = sp.lambdify(symbols, expr, "numpy", cse=True)
    by_numba = numba.vectorize([numba.float64(*[numba.float64] * len(symbols))])(
        sp.lambdify(symbols, expr, "math", cse=True)
    )
    calls = {"numpy": lambda columns, table: by_numpy(*columns), "numba": lambda columns, table: by_numba(*columns)}
    text = re.sub(r"\ba(sin|cos|tan)", r"arc\1", str(expr.xreplace({sp.pi: sp.pi.evalf(17)}).evalf(17))).replace(
        "Abs", "abs"
    )
    if not expr.has(sp.Max, sp.Min, sp.erf):
        by_numexpr = numexpr.NumExpr(text, [(str(symbol), np.float64) for symbol in symbols])
        calls["numexpr"] = lambda columns, table: by_numexpr(*columns)
    by_symengine = symengine.Lambdify(symbols, [expr], backend="llvm", cse=True)
    return calls | {"symengine": lambda columns, table: by_symengine(table)}


def measure(expr, symbols, ranges):
    """For a million rows, 100 rows and one number: our time, the best peer's, and its name."""
    rng = np.random.default_rng(0)
    columns = [rng.uniform(low, high, ROWS) for low, high in ranges]
    ours, others = ufosym.lambdify(symbols, expr, n_jobs=1), peers(expr, symbols)
    np.testing.assert_allclose(ours(*columns)[:999], others["numpy"]([c[:999] for c in columns], None), 1e-7, 1e-12)
    sizes = [(columns, 1), ([column[:100] for column in columns], 100), ([float(column[0]) for column in columns], 100)]
    results = []
    for given, number in sizes:
        table = np.stack(given, axis=-1)
        times = {name: seconds(lambda: call(given, table), 2, number) for name, call in others.items()}  # noqa: B023
        best = min(times, key=times.get)
        peer = min(times[best], seconds(lambda: others[best](given, table), 3, number))  # noqa: B023
        results.append((seconds(lambda: ours(*given), 5, number), peer, best))  # noqa: B023
    return results


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def main(options):
    numexpr.set_num_threads(1)
    formula = ufosym.parse(FIFTY_NODES)
    compile_once = lambda: ufosym.lambdify(["x", "y", "z"], formula)  # noqa: E731
    ufosym.lambdify  # noqa: B018  Imports are not timed.
    first, later = seconds(compile_once, 1), seconds(compile_once, 3)
    print(f"compile {size(formula)} nodes: {first:.3f} s the first time, then {later:.3f} s (target 0.3 s)")
    groups = defaultdict(list)
    for law in read_laws(options.files):
        groups[kind(law[1])].append(law)
    small = []
    for group, target in TARGETS.items():
        laws, large = groups[group][:: max(1, len(groups[group]) // 8) if options.quick else 1], []
        for name, *law in laws:
            (ours, peer, best), *rest = measure(*law)
            large.append((ours, peer))
            small.append([pair[:2] for pair in rest])
            if options.verbose:
                print(f"  {name:24} {ours * 1e3:6.2f} ns a row, {best:9} {peer * 1e3:6.2f}, {peer / ours:5.1f}x")
        if large:
            ours, peer = (geometric_mean(times) * 1e9 / ROWS for times in zip(*large))
            print(
                f"{group} ({len(laws)} laws): {ours:.2f} ns a row, best peer {peer:.2f}:",
                f"{peer / ours:.2f}x (target {target})",
            )
    for label, pairs in zip(("100 rows", "scalar call"), zip(*small)):
        ours, peer = (geometric_mean(times) * 1e6 for times in zip(*pairs))
        print(f"{label}: {ours:.2f} us, best peer {peer:.2f} us")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--quick", action="store_true", help="about eight laws of each kind")
    parser.add_argument("--verbose", action="store_true", help="a line for each law")
    main(parser.parse_args())
