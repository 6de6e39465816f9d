"""What each part of the search is worth: laws recovered at a fixed effort, with one part removed at a time.

The time is the geometric mean of CPU seconds for a law, found or not.

python benchmarks/ablation.py --suite engineering ... LAWS.csv ...
"""

import argparse
import time
import warnings
from contextlib import nullcontext
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import judge
import numpy as np
from ufosym.search.features_ import listed as features

from ufosym import UFORegressor
from ufosym.search.islands import population
from ufosym.search.islands import scheduler as lanes
from ufosym.search.proposers import beams
from ufosym.search.proposers import local as moves


def nothing(*arguments):
    return []


PARTS = {
    "nothing": nullcontext(),
    "seeding beams": patch.object(lanes, "direct_stages", nothing),
    "wrapped seeds": patch.object(lanes, "wrapped_stages", nothing),
    "pairs": patch.object(beams, "_best_pairs", nothing),
    "nested features": patch.object(features.Sampler, "_nested", lambda *arguments: features.product()),
    "refills": patch.object(moves, "refills", nothing),
    "arguments": patch.object(moves, "functions_of", nothing),
    "recurring parts": patch("ufosym.search.islands.island.recurring_parts", lambda mold: {}),
    "population": patch("ufosym.search.islands.island.Population", lambda *arguments: None),
    "random edits": patch.object(population, "_MUTANTS", 0),
    "thorough growth": patch.object(moves, "grow", lambda *arguments: arguments[-1]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--suite", action="append")
    parser.add_argument("--effort", type=float, default=0.2)
    parser.add_argument("--without", action="append", choices=PARTS, help="by default, each part in turn")
    options = parser.parse_intermixed_args()

    warnings.simplefilter("ignore")
    laws = [law for path in options.files for law in judge.read_laws(path)]
    tables = [(law, *law.sample(500, 0)) for law in laws if not options.suite or law.suite in options.suite]
    UFORegressor(effort=0.02, n_jobs=1).fit(*tables[0][1:])
    for name in options.without or PARTS:
        found, seconds = 0, []
        for law, X, y in tables:
            start = time.process_time()
            with PARTS[name]:
                model = UFORegressor(effort=options.effort, n_jobs=1, random_state=0).fit(X, y)
            seconds.append(time.process_time() - start)
            found += np.allclose(model.predict(X), y, rtol=1e-5) and judge.exact_as_printed(model.expr_, law)
        print(f"without {name}: {found} of {len(tables)}, in {geometric_mean(seconds):.3f} s each", flush=True)


if __name__ == "__main__":
    main()
