"""`discover`: runs a search within its budget, then hands its front on to be finished."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.host import one_blas_thread
from ufosym.search.engine import Search
from ufosym.search.finishing import finish
from ufosym.search.lanes import LANES
from ufosym.search.problem import Budget, Problem, Report, Result
from ufosym.search.runners import runner
from ufosym.search.warm_up import load_kernels

WORK_PER_EFFORT = 1e10
_CHECKPOINT_WORK = 4e9
_MOST_LANES = 64
_COMPILING = 2.0  # Seconds. A longer wait for the kernels is the first run's, and is not taken from the search.


def discover(
    problem: Problem,
    budget: Budget,
    seed: int = 0,
    threads: int = 1,
    report: Report | None = None,
    state: dict[str, Any] | None = None,
    on_checkpoint: Callable[[dict[str, Any]], None] | None = None,
) -> Result:
    """Search from scratch, or on from a `state`. A checkpoint's state has used part of the effort; a result's has not.

    Ctrl-C ends the search, and the best formulas so far are returned.
    """
    called = time.perf_counter()
    load_kernels()
    started, timed = time.perf_counter(), budget.deadline < math.inf
    end = budget.deadline + (started - called if started - called > _COMPILING else 0.0)
    seconds = max(end - started, 1e-3)
    deadline = end - min(0.06 * seconds, 0.3) - min(0.5 * seconds, 2e-8 * problem.X.size)  # The rest is for finishing.
    work = math.inf if timed else budget.effort * WORK_PER_EFFORT - (state["spent"] if state else 0.0)
    lanes = LANES * math.ceil(threads / LANES if timed else min(budget.effort / 2, _MOST_LANES / LANES))
    interrupted, saved_at = False, 0.0
    with np.errstate(all="ignore"), one_blas_thread():
        search = Search(problem, seed, lanes, state)

        def best() -> sp.Expr:
            return search.library.to_mold(search.best.nodes).to_sympy(search.observations.symbols)

        try:
            with runner(threads, deadline) as run:
                search.advance(run)
                while search.spent < work and time.perf_counter() < deadline and not search.is_finished:
                    if report and search.front.members:
                        report((time.perf_counter() - started) / seconds if timed else search.spent / work, best)
                    if on_checkpoint and search.spent > saved_at + _CHECKPOINT_WORK:
                        saved_at = search.spent
                        on_checkpoint(search.state() | {"spent": search.spent + (state["spent"] if state else 0.0)})
                    search.advance(run)
            front, chosen = finish(search, end)
        except KeyboardInterrupt:
            if not search.front.members:
                raise
            interrupted = True
            front, chosen = finish(search, time.perf_counter() + 0.4)
    return Result(front, chosen, search.observations.noise_floor, interrupted, search.state() | {"spent": 0.0})
