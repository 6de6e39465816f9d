"""Neural and fuzzy models as formulas: each figure beside its peer and its target.

    python benchmarks/neural.py [convert] [compress] [mamdani] [tables] --data FOLDER_OF_CSV_TABLES [--quick]

The Mamdani comparison needs the `benchmarks` extra. Times are CPU seconds of this process.
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import sympy as sp
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron, Ridge
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVR

import ufosym
from ufosym import fuzzy
from ufosym.core.trees import size
from ufosym.numerics.evaluation import evaluate


def timed(function, *arguments, **keywords):
    start = time.process_time()
    return function(*arguments, **keywords), time.process_time() - start


def compiled_values(source, language, X):
    """Compile a scalar function called f, and call it on each row."""
    with tempfile.TemporaryDirectory() as folder:
        file, library = Path(folder, "f.c" if language == "c" else "f.f90"), Path(folder, "f.so")
        file.write_text(source)
        compiler = "gcc" if language == "c" else "gfortran"
        subprocess.run([compiler, "-O0", "-shared", "-fPIC", file, "-o", library, "-lm"], check=True, cwd=folder)
        function = getattr(ctypes.CDLL(str(library)), "f" if language == "c" else "__f_module_MOD_f")
    function.restype = ctypes.c_double
    passed = ctypes.c_double if language == "c" else lambda value: ctypes.byref(ctypes.c_double(value))
    return np.array([function(*map(passed, row)) for row in X])


def convert(args):
    X = np.random.default_rng(0).normal(size=(200, 10))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    models = {
        "MLP 10-64-64-1, relu": (MLPRegressor(hidden_layer_sizes=(64, 64), max_iter=20), y),
        "MLP 10-64-64-1, tanh": (MLPRegressor(hidden_layer_sizes=(64, 64), activation="tanh", max_iter=20), y),
        "MLP 10-16-1, logistic": (MLPRegressor(hidden_layer_sizes=(16,), activation="logistic", max_iter=20), y),
        "SVR": (make_pipeline(StandardScaler(), SVR()), y),
        "kernel ridge": (KernelRidge(kernel="poly"), y),
        "PCA, polynomial, ridge": (make_pipeline(StandardScaler(), PCA(4), PolynomialFeatures(3), Ridge()), y),
        "perceptron": (Perceptron(), y > 0),
        "logistic regression": (LogisticRegression(), np.digitize(y, [-1, 0, 1])),
    }
    print("Largest error against predict (target 1e-10); seconds to convert and write C and Fortran (target 5)")
    for name, (model, target) in models.items():
        truth = model.fit(X, target).predict(X)
        formula, converting = timed(ufosym.to_sympy, model)
        (c, writing_c), (fortran, writing_fortran) = timed(ufosym.to_c, formula), timed(ufosym.to_fortran, formula)
        ours = np.ravel(evaluate(formula, sp.symbols("x:10"), X))
        values = ours, compiled_values(c, "c", X), compiled_values(fortran, "fortran", X)
        errors = "  ".join(f"{abs(got - truth).max():.1e}" for got in values)
        print(
            f"  {name:24} kernels, C, Fortran: {errors}   {converting:.2f} + {writing_c:.2f} + {writing_fortran:.2f} s"
        )


def compress(args):
    laws = {
        "x*sin(y)": lambda x, y: x * np.sin(y),
        "x**2/(1 + y)": lambda x, y: x**2 / (1 + y),
        "2.3*exp(-0.7*x) + y/2": lambda x, y: 2.3 * np.exp(-0.7 * x) + y / 2,
        "sqrt(x**2 + y**2)": np.hypot,
    }
    print("compress of an MLP: nodes (target under 25), and held-out RMSE against the law (target: the MLP's)")
    nets = {
        "tanh 16-16": MLPRegressor(hidden_layer_sizes=(16, 16), activation="tanh", solver="lbfgs", max_iter=500),
        "relu 100": MLPRegressor(max_iter=500),
    }
    for (name, law), (kind, net) in list(product(laws.items(), nets.items()))[:: 2 if args.quick else 1]:
        train, test, validation = np.random.default_rng(0).uniform(0.5, 3, (3, 600, 2))
        model = make_pipeline(StandardScaler(), net.set_params(random_state=0)).fit(train, law(*train.T))
        formula = ufosym.to_sympy(model)

        def error(candidate, rows, law=law):
            return root_mean_squared_error(law(*rows.T), evaluate(candidate, sp.symbols("x:2"), rows))

        # As docs/neural.md advises: a quarter above the net's own error, on rows that are not the test's.
        tolerance = 1.25 * error(formula, validation) / np.sqrt(np.mean(law(*validation.T) ** 2))
        ranges = {"x0": (0.5, 3), "x1": (0.5, 3)}
        short, seconds = timed(ufosym.compress, formula, ranges, tolerance, norm="rms", effort=0.2, n_jobs=1)
        found = f"{size(short)} nodes: {short.n(4)}" if isinstance(short, sp.Expr) else "not shortened"
        print(
            f"  {name:22}{kind:11} tolerance {tolerance:.1e}: {error(short, test):.1e} "
            f"(MLP {error(formula, test):.1e}), {seconds:.1f} s, {found}"
        )


def _controllers(shape, points, centroid):
    """The same nine rules in ufosym and in scikit-fuzzy."""
    import skfuzzy
    from skfuzzy import control

    def both(variable, centre, width):
        symbol, grid = sp.Symbol(variable.label), variable.universe
        if shape == "gaussian":
            return fuzzy.gaussian(symbol, centre, width / 2), skfuzzy.gaussmf(grid, centre, width / 2)
        corners = centre - width, centre, centre + width
        return fuzzy.triangle(symbol, *corners), skfuzzy.trimf(grid, corners)

    a, b = (control.Antecedent(np.linspace(0, 100, 1001), name) for name in "ab")
    out, sets = control.Consequent(np.linspace(0, 100, points), "out"), {"a": {}, "b": {}, "out": {}}
    for variable, count in ((a, 3), (b, 3), (out, 5)):
        for k, centre in enumerate(np.linspace(0, 100, count)):
            sets[variable.label][f"s{k}"], variable[f"s{k}"] = both(variable, centre, 100 / (count - 1))
    pairs = [(i, j) for i in range(3) for j in range(3)]
    text = "\n".join(f"IF a IS s{i} AND b IS s{j} THEN out IS s{i + j}" for i, j in pairs)
    rules = [control.Rule(a[f"s{i}"] & b[f"s{j}"], out[f"s{i + j}"]) for i, j in pairs]
    ours, building = timed(fuzzy.Mamdani, text, sets, {"out": (0, 100)}, grid=points, centroid=centroid)
    return ours, building, control.ControlSystemSimulation(control.ControlSystem(rules), cache=False)


def mamdani(args):
    X = np.random.default_rng(0).uniform(0, 100, (10_000, 2))
    rows = 1000 if args.quick else len(X)
    print("Mamdani against scikit-fuzzy on 10,000 inputs: error over the range (target 1e-3), speed-up (target 100)")
    cases = [(shape, points, None) for points in (101, 21) for shape in ("triangle", "gaussian")]
    for shape, points, centroid in (*cases, ("triangle", 21, "continuous")):
        ours, building, peer = _controllers(shape, points, centroid)
        ours.predict(X[:2])
        values, seconds = timed(ours.predict, X)
        peer.input["a"], peer.input["b"] = X[:rows].T.copy()
        peer_seconds = timed(peer.compute)[1] * len(X) / rows
        error = abs(values[:rows] - peer.output["out"]).max() / 100
        print(
            f"  {shape:9}{points:4} points, {centroid or 'default'}: error {error:.1e}; {seconds * 1e3:.1f} ms against "
            f"{peer_seconds:.1f} s, {peer_seconds / seconds:.0f} times faster; built in {building:.2f} s"
        )


def tables(args):
    print("Test R2 on a quarter of each table: linear regression, Takagi-Sugeno (target: better on 12 of 16)")
    scores = []
    for path in sorted(args.data.glob("*.csv")):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        table = table[np.random.default_rng(args.seed).permutation(len(table))]
        train, test = np.split(table, [len(table) * 3 // 4])
        model, seconds = timed(fuzzy.TakagiSugenoRegressor().fit, train[:, :-1], train[:, -1])
        linear = LinearRegression().fit(train[:, :-1], train[:, -1])
        scores.append([r2_score(test[:, -1], fit.predict(test[:, :-1])) for fit in (linear, model)])
        print(f"  {path.stem:18} {scores[-1][0]:.3f}  {scores[-1][1]:.3f}  {len(model.coef_)} rules  {seconds:.1f} s")
    linear, ours = np.transpose(scores)
    print(f"  better on {(ours > linear + 1e-6).sum()} of {len(ours)}; means {linear.mean():.3f} and {ours.mean():.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (convert, compress, mamdani, tables)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; the default is all")
    parser.add_argument("--data", type=Path, help="a folder of tables, the target last")
    parser.add_argument("--seed", type=int, default=0, help="of the tables' split")
    parser.add_argument("--quick", action="store_true", help="only tanh nets, and scikit-fuzzy timed on 1000 inputs")
    args = parser.parse_args()
    names = args.parts or [name for name in parts if name != "tables" or args.data]
    if set(names) - set(parts) or ("tables" in names and not args.data):
        parser.error(f"choose from {', '.join(parts)}; tables needs --data")
    warnings.simplefilter("ignore")
    for name in names:
        parts[name](args)
