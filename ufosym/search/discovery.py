"""`discover`: runs a search within its budget, then hands its standings on to be finished."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ufosym.core.host import one_blas_thread
from ufosym.fitting.budget import Budget
from ufosym.search import settings
from ufosym.search.finish.choice import finish
from ufosym.search.islands.runners import runner
from ufosym.search.islands.scheduler import ROLES
from ufosym.search.problem import Problem, Result, Stop
from ufosym.search.rounds import Search
from ufosym.search.warm_up import load_kernels

_MOST_ISLANDS = 64
_COMPILING = 2.0  # Seconds. A longer wait for the kernels is the first run's, and is not taken from the search.
_AFTER_INTERRUPTION = 0.4  # Seconds for finishing.


class Engine(NamedTuple):
    """What makes the search, and what turns it into a result. A grammar brings its own of both."""

    search: Callable[[Problem, int, int, dict[str, Any] | None], Search]
    finish: Callable[[Any, float, Stop], Result]


ENGINE = Engine(Search, finish)


def _time_to_finish(problem: Problem, seconds: float) -> float:
    """What a timed search keeps for the last review of the noise, and for fitting the chosen formula to every row."""
    rows = min(len(problem.data), settings.SAMPLE_ROWS)
    return min(0.2 * seconds, 0.25 + 2e-4 * rows) + min(0.5 * seconds, 2e-8 * problem.data.X.size)


def _island_count(budget: Budget, threads: int) -> int:
    """Whole sets of roles. Only a timed search, which no seed can repeat, may suit their number to the machine."""
    by_effort = max(settings.BROAD_ISLANDS * min(budget.effort, 1), min(2 * budget.effort, _MOST_ISLANDS))
    return ROLES * math.ceil((threads if budget.is_timed else by_effort) / ROLES)


def discover(
    problem: Problem,
    budget: Budget,
    seed: int = 0,
    threads: int = 1,
    state: dict[str, Any] | None = None,
    on_checkpoint: Callable[[dict[str, Any]], None] | None = None,
    engine: Engine = ENGINE,
) -> Result:
    """Search from scratch, or on from a `state`. A checkpoint's state has used part of the effort; a result's has not.

    An effort of 1 is about ten seconds of one core. Ctrl-C ends the search, and the best formulas so far are returned.
    """
    called = time.perf_counter()
    load_kernels()
    started, timed = time.perf_counter(), budget.is_timed
    end = budget.deadline + (started - called if started - called > _COMPILING else 0.0)
    seconds = max(end - started, 1e-3)
    deadline, earlier = end - _time_to_finish(problem, seconds), state["spent"] if state else 0.0
    work = math.inf if timed else budget.effort * settings.WORK_PER_EFFORT - earlier
    stop, saved_at = None, 0.0
    with np.errstate(all="ignore"), one_blas_thread():
        islands = _island_count(budget, threads)
        search = engine.search(problem, seed, islands, state)
        try:
            with closing(runner(min(threads, islands), deadline)) as run:
                search.advance(run)
                while not (stop := search.stop()) and search.committed < work and time.perf_counter() < deadline:
                    done = (time.perf_counter() - started) / seconds if timed else search.spent / work
                    if search.standings:
                        budget.report(done, search.best_formula)
                    if on_checkpoint and search.spent > saved_at + settings.CHECKPOINT_WORK:
                        saved_at = search.spent
                        on_checkpoint(search.state() | {"spent": search.spent + earlier})
                    if done > search.free_share:
                        search.check_constraints()
                    search.advance(run, work)
                if not stop:
                    search.read_news(run)
                    while search.check_constraints():
                        search.advance(run)
                        search.read_news(run)
            result = engine.finish(search, end, stop or (Stop.EXACT if search.is_exact else Stop.BUDGET))
        except KeyboardInterrupt:
            if not search.standings:
                raise
            budget.interrupt()
            result = engine.finish(search, time.perf_counter() + _AFTER_INTERRUPTION, Stop.INTERRUPTED)
    return replace(result, state=search.state() | {"spent": 0.0})
