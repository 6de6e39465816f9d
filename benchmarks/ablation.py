"""What the parts of the search are worth: laws recovered at a fixed effort, with some parts removed together.

    python benchmarks/ablation.py LAWS.csv ... --without refill,argument --without breed --seeds 3

The time is the geometric mean of CPU seconds for a law, found or not.
"""

import argparse
import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import judge
import numpy as np

from ufosym import UFORegressor
from ufosym.search import settings
from ufosym.search.proposers import PROPOSERS, beams, seeding


def nothing(*arguments):
    return []


# A proposer that does nothing leaves its share of the work to the others.
PARTS = {name: lambda name=name: patch.dict(PROPOSERS, {name: nothing}) for name in PROPOSERS} | {
    "nothing": ExitStack,
    "outer seeds": lambda: patch.object(seeding, "outer_functions", nothing),
    "pairs": lambda: patch.object(beams, "_best_pairs", nothing),
    "random edits": lambda: patch.object(settings, "MUTANTS", 0),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--effort", type=float, default=0.2)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--without", action="append", help=f"some of: {', '.join(PARTS)}. By default, each in turn")
    options = parser.parse_intermixed_args()
    warnings.simplefilter("ignore")
    laws = [law for path in options.files for law in judge.read_laws(path)]
    UFORegressor(effort=0.02, n_jobs=1).fit(*laws[0].sample(500, 0))
    for names in options.without or PARTS:
        found, seconds = np.zeros(options.seeds, int), []
        for seed, law in ((seed, law) for seed in range(options.seeds) for law in laws):
            X, y = law.sample(500, seed)
            start = time.process_time()
            with ExitStack() as stack:
                for name in names.split(","):
                    stack.enter_context(PARTS[name]())
                model = UFORegressor(effort=options.effort, n_jobs=1, random_state=seed).fit(X, y)
            seconds.append(time.process_time() - start)
            found[seed] += np.allclose(model.predict(X), y, rtol=1e-5) and judge.recovered(model.expr_, law)
        print(f"without {names}: {found} of {len(laws)}, in {geometric_mean(seconds):.3f} s each", flush=True)


if __name__ == "__main__":
    main()
