"""Measures the named methods against their targets, in CPU seconds of one thread.

python benchmarks/methods.py --real DIR [--ffx-baseline FILE] [--quick] [part ...]

DIR holds CSV tables with the target last. FILE holds the ffx package's results on them, one JSON object a line.
The part "choosing" prints the table of docs/choosing.md, and runs only when it is named.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import mean, median

import numpy as np
import sympy as sp
from sklearn.base import clone
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from ufosym import Pool, UFORegressor, methods
from ufosym.core.trees import size
from ufosym.kernels.molds.genes import A0, FUNCTION, OUTER, C
from ufosym.methods.base import Rows
from ufosym.methods.blocks import INNER, A, B
from ufosym.methods.building import Builder
from ufosym.methods.hybrids import NAMES

# Each law, the range of its variables, and how many there are.
NGUYEN = [
    *((lambda x, d=degree: sum(x**k for k in range(1, d + 1)), -1, 1, 1) for degree in (3, 4, 5, 6)),
    (lambda x: np.sin(x**2) * np.cos(x) - 1, -1, 1, 1),
    (lambda x: np.sin(x) + np.sin(x + x**2), -1, 1, 1),
    (lambda x: np.log(x + 1) + np.log(x**2 + 1), 0, 2, 1),
    (np.sqrt, 0, 4, 1),
    (lambda x, y: np.sin(x) + np.sin(y**2), 0, 1, 2),
    (lambda x, y: 2 * np.sin(x) * np.cos(y), 0, 1, 2),
    (lambda x, y: x**y, 0, 1, 2),
    (lambda x, y: x**4 - x**3 + y**2 / 2 - y, 0, 1, 2),
]


def timed(action, *arguments):
    start = time.process_time()
    return action(*arguments), time.process_time() - start


def r2(model, X, y):
    """Floored at -1, which is also the score of a prediction that is not finite."""
    prediction = model.predict(X)
    return max(r2_score(y, prediction), -1.0) if np.isfinite(prediction).all() else -1.0


def chain(first, operators, operands):
    """The products of a chain of operands, under ordinary precedence."""
    terms = [first]
    for operator, operand in zip(operators, operands):
        if operator < 2:
            terms.append(-operand if operator else operand)
        else:
            terms[-1] = terms[-1] * operand if operator == 2 else terms[-1] / operand
    return terms


def numpy_error(genes, functions, X, y):
    """What the kernel does for one candidate, as a NumPy user would write it."""
    blocks = []
    for block in genes:
        argument = sum(chain(block[A0], block[INNER], block[A, None] * X ** block[B, None]))
        blocks.append(functions[int(block[FUNCTION])](argument) ** block[C])
    columns = np.array([np.ones(len(y)), *chain(blocks[0], genes[1:, OUTER], blocks[1:])]).T
    if not np.isfinite(columns).all():
        return np.inf
    return np.sum((columns @ np.linalg.lstsq(columns, y)[0] - y) ** 2)


def classic(options):
    x = np.linspace(0.2, 0.8, 50)
    model = methods.ClassicUFORegressor(n_blocks=1, random_state=options.seed).fit(x[:, None], 1 / x)
    positive = {model.symbols_[0]: sp.Symbol("x", positive=True)}
    equal = [
        row.mold for row in model.alternatives_.itertuples() if (row.expr - 1 / model.symbols_[0]).subs(positive) == 0
    ]
    print(f"classic UFO: 1/x found as {model.expr_}, with {len(equal)} equal molds (target 5): {', '.join(equal)}")
    rng = np.random.default_rng(options.seed)
    X = rng.uniform(0.5, 3, (100, 3))
    y, u = X[:, 0] * X[:, 1] + np.sin(X[:, 2]), sp.Symbol("u")
    for label, pool in (("default pool", Pool()), ("continuous exponents", Pool(b=(-2, 2), c=(-2, 2)))):
        builder = Builder(pool, 3, Rows(X, y, np.ones(100), sp.symbols("x:3")))
        population = builder.genome.space.sample(50_000, rng)
        batches = np.split(population, 100)
        _, seconds = timed(lambda b=builder, parts=batches: [b.score(b.decode(part)) for part in parts])
        forms = {"hinge": lambda v: np.maximum(0, v)}
        functions = [forms.get(f.name) or sp.lambdify(u, f.form(u), "numpy") for f in builder.library.functions]
        scaled, genes = (X / builder.sizes).T.copy(), builder.decode(population[:2000])
        with np.errstate(all="ignore"):
            _, slow = timed(lambda g=genes, f=functions, s=scaled: [numpy_error(member, f, s, y) for member in g])
        ours, theirs = len(population) / seconds, len(genes) / slow
        print(
            f"  {label}: {ours:,.0f} a second (target 200,000), NumPy {theirs:,.0f}: {ours / theirs:.0f}x (target 20)"
        )


def colebrook(reynolds, roughness):
    root = np.full(np.shape(reynolds), 7.0)
    for _ in range(50):
        root = -2 * np.log10(roughness / 3.7 + 2.51 * root / reynolds)
    return root**-2


def epr(options):
    found, times, seeds = 0, [], range(options.seed, options.seed + (5 if options.quick else 20))
    for seed in seeds:
        rng, planted = np.random.default_rng(seed), set()
        while len(planted) < 3:
            planted |= {tuple(rng.choice(methods.EPRRegressor().exponents, 4))} - {(0, 0, 0, 0)}
        X = rng.uniform(0.5, 3, (200, 4))
        y = 1 + (X[:, None] ** np.array(sorted(planted))).prod(axis=2) @ (rng.uniform(1, 3, 3) * rng.choice([-1, 1], 3))
        model, seconds = timed(methods.EPRRegressor(random_state=seed).fit, X, y)
        found += set(map(tuple, model.exponents_)) == planted and seconds <= 2
        times.append(seconds)
    print(f"EPR: {found} of {len(seeds)} planted polynomials (target 19 of 20), slowest {max(times):.2f} s (target 2)")
    grid = np.array(np.meshgrid(np.linspace(1e5, 1e6, 10), np.linspace(1e-3, 1e-2, 10))).reshape(2, -1).T
    model = methods.EPRRegressor(random_state=options.seed).fit(grid, colebrook(*grid.T))
    test = np.random.default_rng(1).uniform([1e5, 1e-3], [1e6, 1e-2], (2000, 2))
    haaland = (-1.8 * np.log10((test[:, 1] / 3.7) ** 1.11 + 6.9 / test[:, 0])) ** -2
    scores = (model.cod_, r2(model, test, colebrook(*test.T)), r2_score(colebrook(*test.T), haaland))
    print("  Colebrook-White CoD: {:.7f} on the grid, {:.7f} between (target 0.999), Haaland {:.7f}".format(*scores))


def kaizen(options):
    scores, times, laws = [], [], NGUYEN[:: 3 if options.quick else 1]
    for law, low, high, count in laws:
        X, test = np.split(np.random.default_rng(options.seed).uniform(low, high, (1020, count)), [20])
        model, seconds = timed(methods.KaizenRegressor(random_state=options.seed).fit, X, law(*X.T))
        scores.append(r2(model, test, law(*test.T)))
        times.append(seconds)
    passed = sum(score > 0.9999 and seconds <= 5 for score, seconds in zip(scores, times))
    print(f"Kaizen: {passed} of {len(laws)} Nguyen laws (target 11 of 12), slowest {max(times):.1f} s (target 5)")
    print("  1 - R2:", " ".join(f"{1 - score:.0e}" for score in scores))


def splits(options):
    """A quarter of each table is held out, as it was for the baseline."""
    named = [options.real / f"{name}.csv" for name in options.tables]
    for path in named or sorted(options.real.glob("*.csv"))[:: 4 if options.quick else 1]:
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        train, test = np.split(np.random.default_rng(options.seed).permutation(table), [len(table) * 3 // 4])
        yield (train[:, :-1], train[:, -1]), (test[:, :-1], test[:, -1])


def on_tables(model, options):
    rows = [(*timed(clone(model).fit, *train), test) for train, test in splits(options)]
    scores = [r2(fit, *test) for fit, _, test in rows]
    return scores, median(seconds for _, seconds, _ in rows), median(size(fit.expr_) for fit, _, _ in rows)


def tables(options):
    if not options.real:
        return print("FFX and MARS: skipped, as there is no --real")
    for model, target in (
        (methods.FFXRegressor(), "0.74, 5x the package's speed"),
        (methods.MARSRegressor(), "0.76, 1 s"),
    ):
        scores, seconds, nodes = on_tables(model.set_params(random_state=options.seed), options)
        name = type(model).__name__
        print(f"{name}: mean R2 {mean(scores):.3f}, median {seconds:.2f} s, size {nodes:.0f} (target {target})")
        print("  R2:", " ".join(f"{score:.2f}" for score in scores))
    if options.ffx_baseline:
        peer = [json.loads(line) for line in options.ffx_baseline.read_text().splitlines()]
        print(
            f"ffx package: mean R2 {mean(r['r2'] for r in peer):.3f}, median {median(r['seconds'] for r in peer):.2f} s"
        )
    return None


def hybrids(options):
    rng = np.random.default_rng(options.seed)
    X = rng.uniform(0.5, 3, (600, 5))
    y = 2 * np.sin(2 * X[:, 0] * X[:, 1]) + X[:, 2] / X[:, 3] + rng.normal(0, 0.05, 600)
    for name in NAMES[:: 3 if options.quick else 1]:
        model = methods.hybrid(name, 3, random_state=options.seed)
        alone = clone(model[1:]).fit(X[:200], y[:200])
        _, seconds = timed(model.fit, X[:200], y[:200])
        scores = r2(model, X[200:], y[200:]), r2(alone, X[200:], y[200:])
        print(f"{name}: held-out R2 {scores[0]:.4f} against {scores[1]:.4f} on the raw inputs, {seconds:.1f} s")


def recurrent(options):
    points = [(0.1, 0.1)]
    for _ in range(300):
        x, y = points[-1]
        points.append((1 - 1.4 * x * x + y, 0.3 * x))
    for lags, series in ((1, np.array(points)), (2, np.array(points)[:, 0])):
        model, seconds = timed(methods.RecurrentUFORegressor(lags, random_state=options.seed).fit, None, series[:-10])
        miss = np.abs(model.simulate(10) - series[-10:]).max()
        print(f"Henon map: {model.equations_} in {seconds:.1f} s; 10 free steps miss by {miss:.0e}")


def choosing(options):
    names = [name for name in methods.__all__ if name.endswith("Regressor") and "Recurrent" not in name]
    models = {"UFORegressor(effort=0.3)": UFORegressor(effort=0.3, n_jobs=1, random_state=options.seed)}
    models |= {name: getattr(methods, name)(random_state=options.seed) for name in names}
    models |= {f'hybrid("{name}")': methods.hybrid(name, random_state=options.seed) for name in NAMES}
    UFORegressor(effort=0.01, n_jobs=1).fit(np.arange(9.0)[:, None], np.sin(np.arange(9.0)))  # Loads its kernels.
    print("Test R2, nodes and seconds on each table")
    for name, model in models.items():
        cells = []
        for train, test in splits(options):
            fit, seconds = timed(clone(model).fit, *train)
            nodes = size(fit.expr_) if hasattr(fit, "expr_") else "-"
            cells.append(f"{r2(fit, *test):.3f} / {nodes} / {seconds:.1f}")
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classic, epr, kaizen, tables, hybrids, recurrent, choosing)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts)[:-1], help=", ".join(parts))
    parser.add_argument("--real", type=Path)
    parser.add_argument("--tables", nargs="*", default=[], help="names of the tables to use; by default all")
    parser.add_argument("--ffx-baseline", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="a quarter or a third of the problems")
    arguments = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for method in (methods.EPRRegressor, methods.ClassicUFORegressor):  # Loads the kernels.
            method(effort=0.001).fit(np.arange(9.0)[:, None], np.arange(9.0))
        for name in arguments.parts:
            parts[name](arguments)
