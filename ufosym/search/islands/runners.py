"""Where islands advance: in this thread, on threads and worker processes, or on the cluster that joblib is set to.

An island's news depend only on the orders that it has had, so every runner gives the same.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import threadpool_limits

from ufosym.core.workers import Worker, WorkerLost, can_fork, hire
from ufosym.search import settings
from ufosym.search.islands.island import Island, News, Orders
from ufosym.search.islands.scheduler import ROLES
from ufosym.search.warm_up import load_kernels

Tasks = list[tuple[Island, Orders]]


class Runner:
    """Advances each island in this thread, once its news are asked for."""

    def __init__(self, deadline: float) -> None:
        self._deadline, self._cancelled = deadline, threading.Event()

    def _stop(self) -> Callable[[], bool]:
        cancelled = self._cancelled
        return lambda: cancelled.is_set() or time.perf_counter() > self._deadline

    def start(self, tasks: Tasks) -> Iterator[News]:
        """A round may start before the last one's news are read. Rounds must be read in order, or cancelled."""
        return (island.advance(orders, self._stop()) for island, orders in tasks)

    def cancel(self) -> None:
        """Give up the news that have not been read. Their islands are of no further use."""
        self._cancelled.set()
        self._cancelled = threading.Event()

    def close(self) -> None:
        self.cancel()


def _advance_for(island: Island, orders: Orders, seconds: float) -> News:
    """Processes share no clock, so a deadline travels as the time that is left."""
    deadline = time.perf_counter() + seconds
    return island.advance(orders, lambda: time.perf_counter() > deadline)


def _advance_and_return(island: Island, orders: Orders, seconds: float) -> tuple[News, Island]:
    return _advance_for(island, orders, seconds), island


class Cluster(Runner):
    """Islands travel whole and come back changed, so a worker that dies takes nothing with it."""

    def start(self, tasks: Tasks) -> Iterator[News]:
        calls = (delayed(_advance_and_return)(*task, self._deadline - time.perf_counter()) for task in tasks)
        for (island, _), (news, changed) in zip(tasks, Parallel(n_jobs=-1, batch_size=1)(calls)):
            vars(island).update(vars(changed))
            yield news


def _load() -> None:
    load_kernels()
    threadpool_limits(1, "blas")


def _advance_resident(kept: dict[Any, Any], place: int, arrival: Island | None, orders: Orders, seconds: float) -> News:
    kept["island", place] = arrival or kept["island", place]
    return _advance_for(kept["island", place], orders, seconds)


def _shared(orders: Orders) -> tuple[object, ...]:
    objective = orders.objective
    return objective.sample, objective.table, objective.library, objective


class _Home:
    """A worker and the islands that live in it. The host keeps each as it left, with the orders that it has had since.

    If the worker is lost, those orders are carried out again here, which gives the very same island.
    """

    def __init__(self, worker: Worker, deadline: float) -> None:
        self.worker, self.queue, self._deadline = worker, ThreadPoolExecutor(1), deadline
        self._residents: dict[int, tuple[Island, list[Orders]]] = {}
        self._is_open = self._is_lost = False

    @property
    def is_open(self) -> bool:
        self._is_open = self._is_open or self.worker.is_ready
        return self._is_open

    def advance(self, place: int, island: Island, orders: Orders, stop: Callable[[], bool]) -> News:
        is_new = place not in self._residents or self._residents[place][0] is not island
        if is_new:
            self._residents[place] = island, []
        had = self._residents[place][1]
        if not self._is_lost:
            arguments = place, island if is_new else None, orders, self._deadline - time.perf_counter()
            try:
                news = self.worker.call(_advance_resident, *arguments, shared=_shared(orders))
                had.append(orders)
                return news
            except WorkerLost:
                self._is_lost = True
        while had and not stop():
            island.advance(had.pop(0), stop)
        return News() if had else island.advance(orders, stop)


def worker_of(place: int, workers: int) -> int:
    """Roles differ in speed, so each worker gets islands of several."""
    return (place + place // max(workers, ROLES)) % workers


class Cores(Runner):
    """Threads, which start at once but spend a fifth of their time under the GIL.

    In a search that outlasts its first rounds, the islands move to a worker for each core, and the host only reviews.
    """

    def __init__(self, deadline: float, cores: int) -> None:
        super().__init__(deadline)
        self._cores, self._threads = cores, ThreadPoolExecutor(cores)
        self._early_quota = settings.QUOTA_FOR_FORKS if can_fork() else math.inf
        self._homes: list[_Home] | None = None
        self._latest: dict[Island, Future[News]] = {}

    def _moved_out(self, tasks: Tasks) -> list[_Home]:
        self._threads.shutdown()  # No fork is safe while they live.
        shared = [part for island, orders in tasks for part in (island, *_shared(orders))]
        workers = hire(self._cores, shared, _load)
        self._threads = ThreadPoolExecutor(self._cores)
        return [_Home(worker, self._deadline) for worker in workers]

    def start(self, tasks: Tasks) -> Iterator[News]:
        first = tasks[0][1]
        if self._homes is None and len(tasks) > 1 and (first.is_broad or first.quota > self._early_quota):
            self._homes = self._moved_out(tasks)
        homes, earlier, self._latest, stop, cancelled = self._homes, self._latest, {}, self._stop(), self._cancelled

        def in_turn(island: Island, advance: Callable[[], News]) -> News:
            if island in earlier:
                earlier.pop(island).result()
            return News() if cancelled.is_set() else advance()

        for place, (island, orders) in enumerate(tasks):
            home = homes[worker_of(place, len(homes))] if homes else None
            if home and home.is_open:
                queue, advance = home.queue, partial(home.advance, place, island, orders, stop)
            else:
                queue, advance = self._threads, partial(island.advance, orders, stop)
            self._latest[island] = queue.submit(in_turn, island, advance)
        return map(Future.result, list(self._latest.values()))

    def close(self) -> None:
        self.cancel()
        homes = self._homes or []
        for home in homes:
            home.worker.interrupt()
        self._threads.shutdown()
        for home in homes:
            home.queue.shutdown()
            home.worker.release()


def runner(cores: int, deadline: float) -> Runner:
    if type(get_active_backend()[0]).__module__ != "joblib._parallel_backends":
        return Cluster(deadline)
    return Runner(deadline) if cores == 1 else Cores(deadline, cores)
