"""Where islands advance: in this thread, on a pool of threads, or on the cluster that joblib is set to."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from ufosym.search.islands.island import Island
from ufosym.search.workspace import Candidate

Advanced = tuple[Island, list[Candidate], float]  # An island after its turn, what it found, and the work.
Runner = Callable[[list[Island], float], Iterable[Advanced]]  # Advances each island by a quota of work.


def _advance(island: Island, quota: float, stop: Callable[[], bool]) -> Advanced:
    return island, *island.advance(quota, stop)


def _advance_elsewhere(island: Island, quota: float, seconds: float) -> Advanced:
    """The island travels whole and comes back changed, so a worker that dies takes nothing with it."""
    deadline = time.perf_counter() + seconds
    return _advance(island, quota, lambda: time.perf_counter() > deadline)


@contextmanager
def runner(threads: int, deadline: float) -> Iterator[Runner]:
    cancelled = threading.Event()

    def stop() -> bool:
        return cancelled.is_set() or time.perf_counter() > deadline

    def in_turn(islands: list[Island], quota: float) -> Iterator[Advanced]:
        for island in islands:
            yield _advance(island, quota, stop)
            if stop():
                return

    if type(get_active_backend()[0]).__module__ != "joblib._parallel_backends":
        with Parallel(n_jobs=-1, batch_size=1) as parallel:
            task = delayed(_advance_elsewhere)
            yield lambda islands, quota: parallel(task(i, quota, deadline - time.perf_counter()) for i in islands)
    elif threads == 1:
        yield in_turn
    else:
        with ThreadPoolExecutor(threads) as pool:  # joblib polls for results, which would idle away short rounds.
            try:
                yield lambda islands, quota: list(pool.map(partial(_advance, quota=quota, stop=stop), islands))
            finally:
                cancelled.set()
