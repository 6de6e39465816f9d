import os
import signal
import subprocess
import sys
import threading

import joblib
import numpy as np
import pytest
import sympy as sp
from distributed import Client, LocalCluster

from ufosym.core import workers
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.search import settings
from ufosym.search.discovery import discover
from ufosym.search.islands import runners
from ufosym.search.problem import Problem

rng = np.random.default_rng(0)
X = rng.uniform(1, 4, (200, 3))
PROBLEM = Problem(Dataset(X, np.sin(X.prod(axis=1)) ** 3 + X[:, 0] + 0.01 * rng.normal(size=200), sp.symbols("a b c")))


@pytest.fixture
def client():
    """A cluster for one test only: its threads would be unsafe in the tests that fork."""
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


def test_cluster_matches_threads_even_when_a_worker_is_killed(client):
    workers, rounds = list(client.run(os.getpid).values()), []

    def kill_a_worker(fraction, best):
        rounds.append(fraction)
        if len(rounds) == 2:
            os.kill(workers[0], signal.SIGKILL)

    with joblib.parallel_config(backend="dask"):
        remote = discover(PROBLEM, Budget(0.04, report=kill_a_worker))
    assert len(rounds) > 2 and workers[0] not in client.run(os.getpid).values()
    assert any(client.run(lambda: "ufosym.search.islands.island" in __import__("sys").modules).values())
    assert remote == discover(PROBLEM, Budget(0.04), threads=2)


@pytest.fixture
def early_workers(monkeypatch):
    """The quick phase ends at once. Gives the workers that are hired."""
    hired = []
    monkeypatch.setattr(workers, "_idle", [])  # Interpreters that earlier searches left waiting would be hired first.
    monkeypatch.setattr(settings, "QUICK_WORK", 1.0)
    monkeypatch.setattr(settings, "BROAD_ISLANDS", 200)
    monkeypatch.setattr(settings, "FIRST_QUOTA", 4e6)
    monkeypatch.setattr(runners, "hire", lambda *arguments: hired.extend(workers.hire(*arguments)) or hired)
    return hired


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks.")
def test_forks_give_the_answer_of_one_core_even_when_one_is_killed(early_workers, monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: True)
    rounds = []

    def kill_a_worker(fraction, best):
        rounds.append(fraction)
        if len(rounds) == 3:
            os.kill(early_workers[0].process.pid, signal.SIGKILL)

    threads = set(threading.enumerate())
    assert discover(PROBLEM, Budget(0.04, report=kill_a_worker), threads=3) == discover(PROBLEM, Budget(0.04))
    assert len(rounds) > 2 and len(early_workers) == 3 and set(threading.enumerate()) <= threads
    assert not any(worker.process.is_alive() for worker in early_workers)


def test_a_new_interpreter_gives_the_same_answer_and_waits_for_the_next_search(early_workers, monkeypatch):
    monkeypatch.setattr(workers, "can_fork", lambda: False)
    (worker,) = workers.hire(1, [], tuple)
    worker.release()
    worker._connection.poll(120)
    assert discover(PROBLEM, Budget(0.04), threads=2) == discover(PROBLEM, Budget(0.04))
    assert early_workers[0] is worker and workers.hire(2, [], tuple) == early_workers
    assert worker.call(lambda kept: "ufosym.search.islands.island" in sys.modules and not kept)
    early_workers[1]._kill()
    worker._connection.close()
    worker.process.join(60)
    assert worker.process.exitcode == 0


def test_an_easy_law_starts_no_worker(monkeypatch):
    monkeypatch.setattr(runners, "hire", None)
    problem = Problem(Dataset(X, X[:, 0] * X[:, 1] ** 2, PROBLEM.data.symbols))
    assert str(discover(problem, Budget(), threads=4).chosen[1]) == "a*b**2"


@pytest.mark.parametrize("forks", [sys.platform == "linux", False])
def test_workers_run_no_script_again_and_end_with_a_host_that_dies(tmp_path, forks):
    script = tmp_path / "unguarded.py"
    script.write_text(
        "import os\nfrom ufosym.core import workers\n"
        f"workers.can_fork = lambda: {forks}\n"
        "print([worker.call(lambda kept: 7) for worker in workers.hire(2, [], tuple)], flush=True)\n"
        "os._exit(0)\n"
    )
    # The output ends only once every worker has let go of it.
    assert subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120).stdout == "[7, 7]\n"
