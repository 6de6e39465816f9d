"""Every public function, estimator and command, at a small size, a usual one and ten times that, beside its peer.

    python benchmarks/interfaces.py [--quick] [--only NAME ...]

Times are CPU seconds on one thread, with sympy's cache emptied before each call. Each row runs in a process of its
own, so "first" is the small call with its imports, and "peak" is the memory that the row adds. "Growth" compares the
last two sizes: 1 is linear and 2 quadratic. --quick leaves out the largest size, and loads the libraries only once.
It needs Linux, for the memory.
"""

import argparse
import math
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MPLBACKEND="Agg")

import numpy as np  # noqa: E402
import sympy as sp  # noqa: E402
from scipy import special  # noqa: E402

import ufosym  # noqa: E402

x, y, z = XYZ = sp.symbols("x y z")
RANGES = dict.fromkeys("xyz", (1, 3))
SEARCH = {"effort": 0.02, "n_jobs": 1, "progress": False, "random_state": 0}
COMMAND = """
import atexit, sys
from ufosym.cli import main
atexit.register(lambda: open("status", "w").write(open("/proc/self/status").read()))
sys.exit(main())
"""


class Row(NamedTuple):
    """`given(n)` makes the arguments, untimed. `ours` is a function of them, or a public name."""

    name: str
    unit: str
    small: int
    usual: int
    given: Callable
    ours: Callable | None = None
    peer: Callable | None = None


def public(name):
    return attrgetter(name)(ufosym)


def text(terms):
    shapes = ("{}*x^{}", "{}*sin({}*y)", "{}*z/(x + {})", "{}*exp(-y/{})")
    return " + ".join(shapes[k % 4].format(k % 7 + 2, k // 4 + 1) for k in range(terms))


def formula(terms):
    shapes = (lambda k: sp.sqrt(x + k), lambda k: sp.sin(k * y), lambda k: z / (x + k), lambda k: sp.exp(-y / k))
    return (sp.Add(*((k % 7 + 2) * shapes[k % 4](k // 4 + 1) for k in range(terms))),)


def padded(terms):
    return (sp.Add(*(sp.sin(k * x) ** 2 + sp.cos(k * x) ** 2 + (y**2 - k**2) / (y + k) for k in range(1, terms + 1))),)


def turns(entries):
    """Products of rotations, as a kinematic chain gives them."""
    angles = sp.symbols(f"q:{entries + 1}")
    return (sp.Matrix([(sp.rot_axis3(a) * sp.rot_axis3(b) * sp.rot_axis3(x))[0, 1] for a, b in pairwise(angles)]),)


def fraction(poles):
    return ((x + 2 * poles) / sp.expand(sp.prod(x + k for k in range(poles))),)


def sympy_forms(expr):
    above, below = sp.fraction(expr)
    rewrites = (sp.simplify, sp.factor, sp.expand, partial(sp.collect, syms=x), sp.apart)
    return [rewrite(expr) for rewrite in rewrites], sp.horner(above) / sp.horner(below)


def product(terms):
    return ((sp.Add(*sp.symbols(f"a:{math.isqrt(2 * terms)}")) + 1) ** 2,)


def table(rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (rows, 3))
    return X, 2.5 * X[:, 0] / (0.7 + X[:, 1]) + X[:, 2] + rng.normal(0, 0.01, rows)


def classes(rows):
    X, values = table(rows)
    return X, values > np.median(values)


def three_classes(rows):
    X, values = table(rows)
    return X, np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]))


def counts(rows):
    X, values = table(rows)
    return X, np.random.default_rng(0).poisson(values)


def boosted_classes(X, labels):
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier().fit(X, labels)


def model(**settings):
    return ufosym.FormulaRegressor("a*x0/(b + x1) + x2", **settings)


def erfcx(u):
    from scipy import special

    return special.erfcx(u)


def aaa(high):
    from scipy.interpolate import AAA

    return AAA(points := np.linspace(0, high, 600), erfcx(points), rtol=1e-6)


def exact_table(rows):
    X = np.random.default_rng(0).uniform(1, 3, (rows, 2))
    return X, erfcx(X[:, 0] / X[:, 1])


def fitted(rows):
    return model().fit(*table(100)), *table(rows)


def grouped(groups):
    import pandas as pd

    rng, codes = np.random.default_rng(0), np.repeat(np.arange(groups), 30)
    s, (V, K) = rng.uniform(0.05, 8, len(codes)), rng.uniform(1, 2, (2, groups))[:, codes]
    return pd.DataFrame({"s": s, "g": codes}), V * s / (K + s) + rng.normal(0, 0.02, len(codes))


def curve_fit_by_group(X, values):
    from scipy.optimize import curve_fit

    return [
        curve_fit(lambda s, V, K: V * s / (K + s), own.s.to_numpy(), values[own.index]) for _, own in X.groupby("g")
    ]


def curve_fit(X, values):
    from scipy.optimize import curve_fit

    return curve_fit(lambda X, a, b: a * X[:, 0] / (b + X[:, 1]) + X[:, 2], X, values)


def net(width):
    from sklearn.neural_network import MLPRegressor

    return (MLPRegressor(hidden_layer_sizes=(20, width), max_iter=1).fit(*table(50)),)


def saved(terms):
    ufosym.save(*formula(terms), "formula.json")
    return ("formula.json",)


def encoded(nodes):
    return ufosym.encode("x*y/(1 + z)", nodes, RANGES, 0), RANGES


def fit(name, *arguments, data=table, **settings):
    """A row that fits an estimator, with those of the search's settings that it has."""

    def ours(X, values):
        estimator = public(name)(*arguments, **settings)
        estimator.set_params(**{key: value for key, value in SEARCH.items() if key in estimator.get_params()})
        return estimator.fit(X, values)

    return Row(name, "rows", 50, 1000, data, ours)


def rule_base(count, conclusion):
    def sets(symbol):
        return {f"s{k}": ufosym.fuzzy.triangle(symbol, k - 1, k, k + 1) for k in range(count)}

    rules = "\n".join(f"IF x IS s{k} THEN y {conclusion.format(k)}" for k in range(count))
    return (
        rules,
        {x: sets(x)} | ({y: sets(y)} if "IS" in conclusion else {}),
        {y: (0, count)} if "IS" in conclusion else None,
    )


def square(count):
    return np.random.default_rng(0).normal(size=(count, count)) / (4 * math.sqrt(count))


def decay(count):
    states = sp.symbols(f"s:{count}")
    system = {state: -2 * state + sp.sin(states[k - 1]) for k, state in enumerate(states)}
    return system, dict.fromkeys(states, (-1, 1))


def trajectory(points):
    from scipy.integrate import odeint

    t = np.linspace(0, 30, points)
    states = odeint(lambda s, _: [s[0] * (1.1 - 0.4 * s[1]), s[1] * (0.1 * s[0] - 0.4)], [10, 5], t)
    return t, states * (1 + 0.03 * np.random.default_rng(0).standard_normal(states.shape))


def typed_system(t, states):
    return ufosym.ODERegressor(["x0*(a - b*x1)", "x1*(c*x0 - d)"]).fit(t, states)


def single_shooting(t, states):
    """It needs a start, and gets one within 5% of the truth."""
    from scipy.integrate import odeint
    from scipy.optimize import least_squares

    def misses(p):
        return odeint(lambda s, _: [s[0] * (p[0] - p[1] * s[1]), s[1] * (p[2] * s[0] - p[3])], p[4:], t) / states - 1

    return least_squares(lambda p: misses(p).ravel(), [1.15, 0.42, 0.105, 0.42, *states[0]])


def by_solve_ivp(system, t):
    from scipy.integrate import solve_ivp

    rates = sp.lambdify([x, system.states_], system.expr_)
    return solve_ivp(rates, t[[0, -1]], system.starts_[0], "LSODA", t, rtol=1e-9, atol=1e-11)


def trajectory_file(points):
    np.savetxt("path.csv", np.column_stack(trajectory(points)), delimiter=",", header="t,x,y", comments="")
    return ()


def mixture(count):
    return sp.symbols(f"s:{count}"), [1, sp.Symbol("s0") ** 2], [square(count), square(count).T]


def chain(count):
    return ("; ".join(f"u{k + 1} = F{k}(u{k}, v{k})" for k in range(count)),)


def csv_file(rows):
    np.savetxt("table.csv", np.column_stack(table(rows)), delimiter=",", header="x0,x1,x2,y", comments="")
    ufosym.save(fitted(1)[0], "model.json")
    return ()


def command(line, unit, small, usual, given):
    """A row that runs the command in a new interpreter, followed by the given arguments."""
    start = [sys.executable, "-c", COMMAND, *line.split()]

    def ours(*arguments):
        subprocess.run([*start, *map(str, arguments)], check=True, capture_output=True)

    return Row(f"ufosym {line.split()[0]}", unit, small, usual, given, ours)


def memberships(count):
    fuzzy = ufosym.fuzzy
    for k in range(count):
        sets = [shape(x, k, k + 1) for shape in (fuzzy.gaussian, fuzzy.sigmoid, fuzzy.s_shape, fuzzy.z_shape)]
        sets += [fuzzy.bell(x, k, 1, 2), fuzzy.triangle(x, k, k + 1, k + 2), fuzzy.trapezoid(x, *range(k, k + 4))]


def logic(degrees):
    fuzzy = ufosym.fuzzy
    hedged = [hedge(degrees) for hedge in (fuzzy.very, fuzzy.extremely, fuzzy.somewhat, fuzzy.slightly)]
    return fuzzy.implies(fuzzy.complement(fuzzy.union(*hedged)), fuzzy.intersection(*hedged))


def drawn(name, arguments, *options):
    def ours(*given):
        public(f"plot.{name}")(*given[:arguments], *options).figure.canvas.draw()

    return Row(f"plot.{name}", "rows", 50, 1000, fitted, ours)


ROWS = [
    Row("parse", "terms", 10, 1200, lambda n: (text(n),), peer=sp.sympify),
    Row("generate", "formulas", 3, 100, lambda n: ("mold", n), lambda *a: ufosym.generate(*a, random_state=0)),
    Row("Pool", "functions", 1, 10, lambda n: ([{f"f{k}": f"log({k + 1} + exp(u))"} for k in range(n)],)),
    Row("simplify", "terms", 1, 10, padded, peer=sp.simplify),
    Row("simplify: matrix", "entries", 1, 4, turns, lambda matrix: ufosym.simplify(matrix), sp.simplify),
    Row("forms", "poles", 2, 4, fraction, peer=sympy_forms),
    Row("expand", "terms", 10, 500, product, peer=sp.expand),
    Row("equivalent", "terms", 1, 10, lambda n: (*padded(n), n * y + n * (1 - n) // 2), peer=sp.Expr.equals),
    Row("encode", "nodes", 20, 200, lambda n: ("x*y/(1 + z)", n, RANGES, 0)),
    Row("decode", "nodes", 20, 100, encoded, peer=lambda long, _: sp.simplify(long)),
    Row("compress", "terms", 2, 10, formula, lambda e: ufosym.compress(e, RANGES, 0.02, effort=0.02, n_jobs=1)),
    Row(
        "compress: a function",
        "units of range",
        1,
        10,
        lambda high: (high,),
        lambda high: ufosym.compress(erfcx, {"x": (0, high)}, 1e-6, effort=0.02, n_jobs=1),
        aaa,
    ),
    Row(
        "lambdify: build and call once",
        "terms",
        4,
        40,
        formula,
        lambda expr: ufosym.lambdify(XYZ, expr)(*np.ones((3, 100))),
        lambda expr: sp.lambdify(XYZ, expr)(*np.ones((3, 100))),
    ),
    Row(
        "lambdify: call",
        "rows",
        100,
        100_000,
        lambda n: (ufosym.lambdify(XYZ, *formula(4), n_jobs=1), sp.lambdify(XYZ, *formula(4)), table(n)[0].T.copy()),
        lambda ours, _, columns: ours(*columns),
        lambda _, peer, columns: peer(*columns),
    ),
    Row("to_c", "terms", 4, 200, formula, peer=sp.ccode),
    Row(
        "to_c with slopes",
        "terms",
        4,
        40,
        formula,
        lambda expr: ufosym.to_c(expr, gradient=True),
        lambda expr: [sp.ccode(part) for part in sp.flatten(sp.cse([expr.diff(symbol) for symbol in XYZ]))],
    ),
    Row(
        "lambdify: Bessel function",
        "rows",
        100,
        100_000,
        lambda n: (ufosym.lambdify("x", "besselj(2, x)", n_jobs=1), np.linspace(0, 40, n)),
        lambda ours, x: ours(x),
        lambda _, x: special.jv(2, x),
    ),
    Row("to_fortran", "terms", 4, 200, formula, peer=sp.fcode),
    Row("to_python", "terms", 4, 200, formula, peer=sp.pycode),
    Row("to_latex", "terms", 4, 200, formula, peer=sp.latex),
    Row("to_excel", "terms", 4, 40, formula),
    Row("to_sympy", "neurons", 2, 50, net),
    Row("save", "terms", 4, 200, lambda n: (*formula(n), "formula.json")),
    Row("load", "terms", 4, 200, saved),
    fit("UFORegressor"),
    fit("UFORegressor", data=counts, loss="poisson")._replace(name="UFORegressor: counts"),
    fit("UFORegressor", quantile=0.9)._replace(name="UFORegressor: quantile"),
    fit("UFORegressor", loss="abs(y - f)^1.5")._replace(name="UFORegressor: typed loss"),
    fit("UFOClassifier", data=classes)._replace(peer=boosted_classes),
    fit("UFOClassifier", data=three_classes)._replace(name="UFOClassifier: three classes", peer=boosted_classes),
    Row("FormulaRegressor", "rows", 50, 10_000, table, lambda X, values: model().fit(X, values), curve_fit),
    Row(
        "FormulaRegressor: from a start",
        "rows",
        50,
        10_000,
        table,
        lambda X, values: model(start={"a": 1, "b": 1}).fit(X, values),
        curve_fit,
    ),
    fit("UFORegressor", data=exact_table, tolerance=1e-3)._replace(name="UFORegressor: tolerance"),
    Row(
        "FormulaRegressor: groups",
        "groups",
        8,
        500,
        grouped,
        lambda *data: ufosym.FormulaRegressor("V[g]*s/(K[g] + s)").fit(*data),
        curve_fit_by_group,
    ),
    Row("UFORegressor: groups", "groups", 8, 50, grouped, lambda *a: ufosym.UFORegressor(groups="g", **SEARCH).fit(*a)),
    fit("UFORegressor", grammar="mold")._replace(name="UFORegressor: grammar"),
    fit("UFORegressor", template="f(x0, x1) + g(x2)")._replace(name="UFORegressor: template"),
    Row("predict", "rows", 10, 100_000, fitted, lambda model, X, _: model.predict(X)),
    Row("prediction_interval", "rows", 10, 100_000, fitted, lambda model, X, _: model.prediction_interval(X)),
    Row(
        "Constraints",
        "rows",
        50,
        1000,
        table,
        lambda *data: ufosym.UFORegressor(constraints=ufosym.Constraints(positive=True), **SEARCH).fit(*data),
    ),
    *(
        fit(f"methods.{name}Regressor")
        for name in ("ClassicUFO", "RecurrentUFO", "EPR", "Kaizen", "MARS", "FFX", "RBF")
    ),
    fit("methods.UniversalTransformer"),
    fit("methods.hybrid", "ulr", effort=0.02, progress=False, random_state=0),
    Row(
        "networks.solve",
        "variables",
        2,
        3,
        lambda n: (f"f({' + '.join(f'x{k}' for k in range(n))}) = {' + '.join(f'f(x{k})' for k in range(n))}",),
    ),
    Row("networks.separate", "terms", 2, 8, lambda n: (sum(sp.sin(k * x) + y**k for k in range(1, n + 1)),)),
    Row("networks.iterate", "steps", 2, 100, lambda n: ("x/(1 + x)", "x", n)),
    Row("networks.FunctionalNetwork", "neurons", 2, 4, chain, lambda s: ufosym.networks.FunctionalNetwork(s).reduce()),
    Row(
        "networks.FunctionalNetwork: laws",
        "rows",
        100,
        1000,
        table,
        lambda *rows: ufosym.networks.FunctionalNetwork("d = F(G(x, y), z)", family="search", effort=0.1).fit(*rows),
    ),
    fit("networks.FunctionalNetworkRegressor"),
    fit("networks.FunctionalNetworkClassifier", data=classes),
    fit("networks.IterateRegressor", data=lambda n: (X := table(n)[0][:, :1], np.logaddexp(0, X[:, 0]))),
    Row("fuzzy: sets", "of each", 1, 10, lambda n: (n,), memberships),
    Row("fuzzy: logic", "degrees", 10, 10_000, lambda n: (np.linspace(0, 1, n),), logic),
    Row("fuzzy.relation", "degrees", 3, 100, lambda n: (np.linspace(0, 1, n),) * 2),
    Row("fuzzy.compose", "cells", 9, 2500, lambda n: (np.abs(square(math.isqrt(n))),) * 2),
    Row(
        "fuzzy.alpha_cut",
        "sets",
        1,
        2,
        lambda n: (ufosym.fuzzy.union(*(ufosym.fuzzy.triangle(x, k, k + 1, k + 2) for k in range(n))), 0.75),
    ),
    Row("fuzzy.Mamdani", "rules", 2, 9, partial(rule_base, conclusion="IS s{}")),
    Row("fuzzy.Sugeno", "rules", 2, 9, partial(rule_base, conclusion="= {}*x")),
    fit("fuzzy.TakagiSugenoRegressor"),
    Row("fuzzy.hebb", "weights", 9, 10_000, lambda n: (np.sign(square(math.isqrt(n))),)),
    *(
        Row(f"fuzzy.{name}", "weights", 9, 400, lambda n: (square(math.isqrt(n)) @ square(math.isqrt(n)).T,))
        for name in ("hopfield_network", "hopfield_energy")
    ),
    Row("fuzzy.recurrent_network", "weights", 9, 400, lambda n: (square(math.isqrt(n)),) * 2),
    Row("fuzzy.takagi_sugeno_system", "states", 2, 4, mixture),
    Row("fuzzy.common_lyapunov", "states", 2, 3, lambda n: mixture(n)[2:]),
    Row(
        "ODERegressor",
        "points",
        150,
        1500,
        trajectory,
        lambda *a: ufosym.ODERegressor(**SEARCH | {"effort": 0.2}).fit(*a),
    ),
    Row("ODERegressor: typed", "points", 150, 1500, trajectory, typed_system, single_shooting),
    Row(
        "ODERegressor: simulate",
        "periods",
        1,
        10,
        lambda n: (typed_system(*trajectory(150)), np.linspace(0, 10 * n, 100 * n)),
        lambda system, t: system.simulate(t),
        by_solve_ivp,
    ),
    Row("plot.trajectories", "points", 150, 1500, lambda n: (typed_system(*trajectory(n)), *trajectory(n))),
    Row("plot.phase_plane", "points", 150, 1500, lambda n: (typed_system(*trajectory(n)), *trajectory(n))),
    command("fit path.csv --time t --effort 0.2 --jobs 1", "points", 150, 1500, trajectory_file),
    Row("fuzzy.equilibria", "states", 1, 2, decay),
    Row("fuzzy.check_lyapunov", "states", 1, 2, lambda n: (sum(state**2 for state in decay(n)[0]), *decay(n))),
    drawn("predicted", 3),
    drawn("residuals", 3),
    drawn("curve", 3, 0),
    drawn("slices", 2),
    drawn("contributions", 2),
    Row("plot.tree", "terms", 1, 2, formula),
    Row("plot.front", "rows", 50, 100, lambda n: (ufosym.UFORegressor(**SEARCH).fit(*table(n)),)),
    command("fit table.csv --target y --effort 0.02 --jobs 1", "rows", 50, 10_000, csv_file),
    command("predict model.json table.csv", "rows", 50, 10_000, csv_file),
    command("export --to c", "terms", 4, 200, formula),
    command("simplify", "terms", 1, 10, padded),
    command("expand", "terms", 10, 500, product),
    command("encode x*y/(1+z) --seed 0 --size", "nodes", 20, 200, lambda n: (n,)),
    command("compress digamma(x) --tolerance 1e-6 --effort 0.02 --range", "units", 3, 20, lambda n: (f"x=2:{n}",)),
    command("decode", "nodes", 20, 100, lambda n: encoded(n)[:1]),
]


class OutOfTime(BaseException):
    """Not an Exception, which the code being timed might catch."""


def out_of_time(*_):
    raise OutOfTime


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def peak_megabytes(status="/proc/self/status"):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(status).read_text())[1]) / 1024


def seconds(function, arguments, limit):
    """Infinite if the call runs past the limit, which is on the wall clock: a CPU timer would coarsen the CPU clock."""
    sp.core.cache.clear_cache()
    start = cpu_seconds()
    signal.setitimer(signal.ITIMER_REAL, limit)
    try:
        function(*arguments)
    except OutOfTime:
        return math.inf
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return cpu_seconds() - start


def shown(time):
    return "too long" if time == math.inf else f"{time * 1e3:.3g} ms" if time < 0.9995 else f"{time:.3g} s"


def peer_time(row, arguments, limit):
    try:
        return shown(seconds(row.peer, arguments, limit))
    except RecursionError:
        return "fails"


def measure(row, quick):
    signal.signal(signal.SIGALRM, out_of_time)
    ours = row.ours or (lambda *arguments: public(row.name)(*arguments))
    limit, memory = 3 if quick else 30, peak_megabytes()
    is_command = row.name.startswith("ufosym ")  # Every call of one is a first call.
    sizes = [row.small, row.usual, 10 * row.usual][: 3 if not quick else 1 if is_command else 2]
    first = seconds(ours, row.given(row.small), 60)
    times = [first if is_command and n == row.small else seconds(ours, row.given(n), limit) for n in sizes]
    peak = peak_megabytes("status") if is_command else peak_megabytes() - memory
    growth = f"{math.log(times[-1] / times[-2], sizes[-1] / sizes[-2]):.1f}" if len(sizes) > 2 else ""
    print(
        line(
            row.name,
            f"{'/'.join(map(str, sizes))} {row.unit}",
            shown(first),
            map(shown, times),
            growth,
            f"{peak:.0f} MB",
        )
    )
    if row.peer:
        row.peer(*row.given(row.small))
        theirs = [peer_time(row, row.given(n), limit) for n in sizes]
        peer = {curve_fit: "scipy", aaa: "scipy", boosted_classes: "gradient boosting"}.get(row.peer, "sympy")
        print(line(f"  {peer}", "", "", theirs))


def line(name, sizes, first, times, growth="", peak=""):
    return f"{name:37}{sizes:27}{first:>9}{''.join(f'{time:>10}' for time in times):30}{growth:>7}{peak:>8}".rstrip()


def in_own_process(function, *arguments):
    """Whether it succeeded. Its files go in a folder that is then removed."""

    def work():
        os.chdir(folder)
        function(*arguments)

    with tempfile.TemporaryDirectory() as folder:
        process = multiprocessing.get_context("fork").Process(target=work)
        process.start()
        process.join()
    return process.exitcode == 0


def load_libraries():
    for name in ufosym.__all__:
        public(name)
    model().fit(*table(50)).predict(table(1)[0])
    ufosym.UFORegressor(**SEARCH).fit(*table(50))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="two sizes, one for commands; first calls omit imports")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="the rows whose names contain one of these")
    args = parser.parse_args()
    rows = [row for row in ROWS if any(name.lower() in row.name.lower() for name in args.only or [""])]
    if not rows:
        parser.error(f"choose from {', '.join(row.name for row in ROWS)}")
    warnings.simplefilter("ignore")
    sys.stdout.reconfigure(line_buffering=True)
    if args.quick:
        load_libraries()
    print(line("", "sizes", "first", ("small", "usual", "tenfold"), "growth", "peak"))
    if failed := [row.name for row in rows if not in_own_process(measure, row, args.quick)]:
        sys.exit(f"These failed: {', '.join(failed)}")
