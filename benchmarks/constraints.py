"""Laws under constraints that they obey, beside the same laws searched freely, at a low effort and in CPU time.

    python benchmarks/constraints.py benchmarks/hard_laws.csv [--effort 0.1] [--every 1] [--seed 0]

Each law is given all that is true of it: the columns that it needs, its depth of calls, that it is positive, and the
columns in which it is monotonic. The last two are given only where the package can prove them of the law itself.
"""

import argparse
import time
import warnings
from pathlib import Path

import judge
import numpy as np

from ufosym import Constraints, UFORegressor
from ufosym.priors.constraints import nesting


def obeyed_by(law, X, y):
    def holds(**shape):
        return Constraints(**shape).bind(law.symbols, X, y)(law.expr)

    ways = {x.name: way for x in law.symbols for way in (1, -1) if holds(monotonic={x.name: way})}
    required = sorted(x.name for x in law.expr.free_symbols)
    return Constraints(monotonic=ways, positive=holds(positive=True), required=required, max_nesting=nesting(law.expr))


def attempt(law, X, y, options, constraints):
    """(whether the law is recovered, the seconds)"""
    start = time.process_time()
    model = UFORegressor(effort=options.effort, n_jobs=1, random_state=options.seed, constraints=constraints).fit(X, y)
    seconds = time.process_time() - start
    return bool(np.allclose(model.predict(X), y, rtol=1e-5) and judge.recovered(model.expr_, law)), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    for flag, default in {"effort": 0.1, "every": 1, "seed": 0}.items():
        parser.add_argument(f"--{flag}", type=type(default), default=default)
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    laws, totals = [law for path in options.files for law in judge.read_laws(path)][:: options.every], np.zeros(4)
    UFORegressor(effort=0.02, n_jobs=1).fit(*laws[0].sample(500, 0))
    for law in laws:
        X, y = law.sample(500, options.seed)
        row = (*attempt(law, X, y, options, None), *attempt(law, X, y, options, obeyed_by(law, X, y)))
        totals += row
        print("{:20} free {:d} in {:.2f} s, constrained {:d} in {:.2f} s".format(law.name, *row), flush=True)
    print("Of {} laws: free {:.0f} in {:.1f} s, constrained {:.0f} in {:.1f} s".format(len(laws), *totals))


if __name__ == "__main__":
    main()
