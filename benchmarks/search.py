"""Law recovery and real tables, for the search.

python benchmarks/search.py laws benchmarks/laws.csv [--noise 0.01] [--seconds 10]
python benchmarks/search.py tables DATA/real/*.csv
python benchmarks/search.py fronts DATA/empirical/*.csv

`laws` and `tables` call the scoreboard's own scoring and print its JSON lines, which `scoreboard.py report` reads.
They fork from one warm process where the scoreboard starts a new one for each problem, which saves 4 s a problem.
"""

import os

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

import argparse
import json
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import judge
import numpy as np
import pandas as pd
import scoreboard
import sympy as sp
import tools

from ufosym import UFORegressor


def timed_fit(options, X, y):
    """The scoreboard's, less the warm-up that this process has already had."""

    start = time.perf_counter()
    (text,) = tools.ufosym(np.ascontiguousarray(X), y, options.seconds, options.seed)
    seconds = time.perf_counter() - start
    if seconds > 1.1 * options.seconds + 0.1:
        raise TimeoutError(f"took {seconds:.2f} s")
    return [judge.read_formula(text, [f"x{k}" for k in range(X.shape[1])])], seconds


def scored(job):

    options, suite, name, problem = job
    row = {"tool": "ufosym", "noise": options.noise, "budget": options.seconds, "seed": options.seed}
    try:
        result = (scoreboard.score_law if options.command == "laws" else scoreboard.score_table)(options, problem)
    except Exception as error:
        result = {"error": repr(error)[:200]}
    return row | {"suite": suite, "name": name} | result


def score(options):

    warnings.simplefilter("ignore")
    scoreboard.timed_fit, scoreboard.ROWS = timed_fit, options.rows
    UFORegressor(max_time=0.5, n_jobs=1).fit(np.random.default_rng(0).uniform(1, 2, (60, 2)), np.sin(np.arange(60.0)))
    if options.command == "laws":
        laws = [law for path in options.files for law in judge.read_laws(path)]
        jobs = [(options, law.suite, law.name, law) for law in laws if not options.suite or law.suite in options.suite]
    else:
        jobs = [(options, "tables", path.stem, path) for path in options.files]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("fork")) as pool:
        for row in pool.map(scored, jobs[:: options.every]):
            print(json.dumps(row), flush=True)


def fronts(options):
    """Small tables whose laws a reader knows: the front of each, with the chosen formula marked."""
    for path in options.files:
        table = pd.read_csv(path)
        model = UFORegressor(max_time=options.seconds, n_jobs=1, random_state=options.seed)
        model.fit(table.iloc[:, :-1], table.iloc[:, -1])
        print(path.stem)
        for size, error, expr in model.front_[["size", "error", "expr"]].itertuples(index=False):
            short = expr.xreplace({number: sp.Float(number, 4) for number in expr.atoms(sp.Float)})
            print(f"  {'*' if expr == model.expr_ else ' '} {size:3} {error:9.3g}  {short}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["laws", "tables", "fronts"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--suite", action="append")
    for flag, default in {"seconds": 10.0, "noise": 0.0, "seed": 0, "every": 1, "jobs": 2, "rows": 500}.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    arguments = parser.parse_intermixed_args()
    (fronts if arguments.command == "fronts" else score)(arguments)
