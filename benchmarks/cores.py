"""How much faster a search is on several cores.

    python benchmarks/cores.py project [--effort 1]    from a trace in CPU time, which holds on a busy machine
    python benchmarks/cores.py measure [--effort 1]    by the clock, all cores against one; the machine must be quiet

`project` runs each search on one core, and records the CPU time of every island's task and of the host between them.
It then replays that trace as the runner would schedule it. In the first rounds, tasks run on threads and the time that
they spend outside kernels is serial. After them, the host pays for starting each worker and for every message, and a
worker for its own end of the message. Shared caches and memory bandwidth are not modelled.
"""

import os

os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))

import argparse
import cProfile
import math
import pickle
import pstats
import time
from unittest.mock import patch

import numpy as np
from joblib import cpu_count
from scipy.special import jv

from ufosym import UFORegressor
from ufosym.core.workers import hire
from ufosym.search import discovery, settings
from ufosym.search.islands.runners import Runner, worker_of


def problems():
    """None has a formula that would end the search early."""
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 4, (500, 4))
    yield "Bessel function", X, jv(X[:, 0] / X[:, 1], X[:, 2]) * X[:, 3] + np.sqrt(X[:, 0] * X[:, 2])
    X = rng.uniform(0, 1, (2000, 8))
    waves = np.tanh(X @ rng.normal(size=(8, 6)) * 2 - 1) @ rng.normal(size=6)
    yield "noisy network", X, waves + 0.1 * waves.std() * rng.normal(size=len(X))
    X = rng.uniform(0.5, 6, (300, 2))
    yield "Bessel, 0.1% noise", X, jv(X[:, 0], X[:, 1]) + 2e-4 * rng.normal(size=len(X))


class Tracer(Runner):
    """`events` are (the host's seconds since the last event, a round's tasks or None, a task's number or None)."""

    def __init__(self):
        super().__init__(math.inf)
        self.events, self.tasks, self.mark = [], [], time.process_time()

    def note(self, started=None, read=None):
        self.events.append((time.process_time() - self.mark, started, read))
        self.mark = time.process_time()

    def start(self, tasks):
        numbers = range(len(self.tasks), len(self.tasks) + len(tasks))
        self.tasks += [
            {"forked": orders.is_broad or orders.quota > settings.QUOTA_FOR_FORKS, "seconds": 0.0, "message": 0.0}
            for _, orders in tasks
        ]
        self.note(started=numbers)
        return map(self._advance, numbers, tasks)

    def _advance(self, number, task):
        self.note(read=number)
        news = task[0].advance(task[1], bool)
        done = time.process_time()
        pickle.loads(pickle.dumps((task[1]._replace(objective=None), news)))
        self.tasks[number] |= {"seconds": done - self.mark, "message": time.process_time() - done + 1e-4}
        self.mark = time.process_time()
        return news


def replayed(trace, cores, serial_share, start_seconds):
    """The seconds that the traced search takes on so many cores."""
    now, free, ends, has_workers = 0.0, [0.0] * cores, {}, False
    for seconds, started, read in trace.events:
        now += seconds
        if has_workers and cores <= settings.BROAD_ISLANDS:  # The host takes its time from the workers.
            free = [end + seconds / cores for end in free]
        tasks = [trace.tasks[number] for number in started or ()]
        if read is not None:
            now = max(now, ends[read])
        elif tasks and (has_workers or tasks[0]["forked"]):
            used = min(cores, settings.BROAD_ISLANDS)
            now, has_workers = now + start_seconds * used * (not has_workers), True
            for place, (number, task) in enumerate(zip(started, tasks)):
                core, message = worker_of(place, used), task["message"]
                now += message
                ends[number] = free[core] = max(free[core], now) + task["seconds"] + message
        elif tasks:
            threads, total = [0.0] * cores, sum(task["seconds"] for task in tasks)
            for task in tasks:
                threads[np.argmin(threads)] += task["seconds"]
            ends |= dict.fromkeys(started, now + serial_share * total + (1 - serial_share) * max(threads))
    return now


def fit(X, y, effort, jobs=1):
    return UFORegressor(effort=effort, n_jobs=jobs, random_state=0).fit(X, y)


def share_outside_kernels(X, y):
    profile = cProfile.Profile(time.process_time)
    effort = settings.QUICK_WORK / settings.WORK_PER_EFFORT
    profile.runcall(fit, X, y, effort)
    inside = sum(row[2] for key, row in pstats.Stats(profile).stats.items() if f"{os.sep}kernels{os.sep}" in key[0])
    start = time.process_time()
    fit(X, y, effort)
    return 1 - inside / (time.process_time() - start)


def seconds_to_start_a_worker():
    start = time.process_time()
    workers = hire(4, [], tuple)
    seconds = (time.process_time() - start) / len(workers)
    for worker in workers:
        worker.release()
    return seconds


def project(name, X, y, effort):
    serial_share, start_seconds, trace = share_outside_kernels(X, y), seconds_to_start_a_worker(), Tracer()
    with patch.object(discovery, "runner", lambda *arguments: trace):
        fit(X, y, effort)
    trace.note()
    host = sum(event[0] for event in trace.events)
    whole = host + sum(task["seconds"] for task in trace.tasks)
    gains = (f"{n} cores {whole / replayed(trace, n, serial_share, start_seconds):.2f}" for n in (2, 4, 8, 16))
    print(f"{name:20}{whole:5.1f} s, of which the host {host / whole:.1%}: {', '.join(gains)}")
    last = trace.events[-1][0]
    rounds = (whole - last) / (replayed(trace, 16, serial_share, start_seconds) - last)
    print(f"{'':20}without the {last:.2f} s of finishing the formulas, 16 cores {rounds:.2f}", flush=True)
    return trace, serial_share, start_seconds


def measure(name, X, y, effort):
    seconds = {}
    for jobs in (1, cpu_count()) * 2:
        start = time.perf_counter()
        fit(X, y, effort, jobs)
        seconds[jobs] = min(seconds.get(jobs, math.inf), time.perf_counter() - start)
    print(
        f"{name:20}{seconds[1]:5.1f} s on one core, {seconds[1] / seconds[jobs]:.2f} times faster on {jobs}", flush=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["project", "measure"])
    parser.add_argument("--effort", type=float, default=1.0)
    options = parser.parse_args()
    fit(*next(problems())[1:], 0.01)
    for problem in problems():
        {"project": project, "measure": measure}[options.command](*problem, options.effort)
