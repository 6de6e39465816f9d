"""Why laws are missed: each miss of the search is given the first of these causes that applies.

python benchmarks/misses.py LAWS.csv ... [--effort 1] [--seed 0]

wrong member chosen     another formula of the front is the law
right fit not tidied    the best fit is exact to rounding, but too long to count
outside the pool        the law needs a function that the default pool lacks
fit abandoned early     the law's structure was proposed, and one of its starts reaches the law in 300 steps
bad starting values     it was proposed, and none does
never proposed          no mold had its structure: the same terms, functions and variables, whatever their numbers
"""

import argparse
import warnings
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import judge
import numpy as np
from numba import njit

from ufosym.core.errors import UnsupportedError
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.mold.conversion import from_sympy
from ufosym.mold.tree import trimmed, write
from ufosym.search import discovery
from ufosym.search.problem import Problem
from ufosym.search.rounds import Search
from ufosym.search.workspace import Workspace

MOST_STARTS = 500


@njit
def structures(molds, picks):
    """A hash of each mold that ignores its numbers, the order of its parts, and its outer constant."""
    hashes = np.zeros(picks.size, np.int64)
    for place, k in enumerate(picks):
        mold = molds[k]
        below = np.zeros(mold[0].span, np.int64)
        for i in range(mold[0].span - 1, 0, -1):
            if mold[i].parent or mold[i].span > 1:
                key = (below[i] + 3 * mold[i].index + mold[i].kind + 1) * 0x1FB21C651E98DF25
                below[mold[i].parent] += key ^ (key >> 29)
        hashes[place] = below[0]
    return hashes


def structure_of(law, space):
    try:
        allowed = space.load([write(from_sympy(law.expr, law.symbols, space.library))])
    except UnsupportedError:
        return None
    return structures(space.molds, np.arange(1))[0] if allowed else None


def cause(law, options):
    """None if the law is recovered."""
    problem = Problem(Dataset(*law.sample(500, options.seed), tuple(law.symbols)))
    search, starts, fit = Search(problem, options.seed), [], Workspace.fit
    space, table = Workspace(search.objective.library), search.objective.table
    wanted = structure_of(law, space)

    def watched(space, picks, *settings):
        starts.extend(trimmed(space.molds[k]) for k in picks[structures(space.molds, picks) == wanted])
        return fit(space, picks, *settings)

    with patch.object(Workspace, "fit", watched):
        result = discovery.discover(problem, Budget(options.effort), options.seed)
    error, chosen = result.chosen
    if error < 1e-3 * problem.data.y.std() and judge.recovered(chosen, law):
        return None
    if any(error < 1e-8 * problem.data.y.std() and judge.recovered(expr, law) for error, expr in result.front):
        return "wrong member chosen"
    if error < 1e-13 * problem.data.y.std():
        return "right fit not tidied"
    if wanted is None:
        return "outside the pool"
    if not starts:
        return "never proposed"
    fits = filter(None, (space.refit(start, table, steps=300) for start in starts[:MOST_STARTS]))
    return "fit abandoned early" if any(fit.error < table.exact for fit in fits) else "bad starting values"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--suite", action="append")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_intermixed_args()

    warnings.simplefilter("ignore")
    counts = Counter()
    for law in (law for path in options.files for law in judge.read_laws(path)):
        if not options.suite or law.suite in options.suite:
            found = cause(law, options)
            counts[found or "recovered"] += 1
            if found:
                print(f"{law.name:24}{found:24}{law.expr}", flush=True)
    print(", ".join(f"{name}: {count}" for name, count in counts.most_common()))


if __name__ == "__main__":
    main()
