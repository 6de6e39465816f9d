import os
import signal

import joblib
import numpy as np
import pytest
import sympy as sp
from distributed import Client, LocalCluster

from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.search.discovery import discover
from ufosym.search.problem import Problem

rng = np.random.default_rng(0)
X = rng.uniform(1, 4, (200, 3))
PROBLEM = Problem(Dataset(X, np.sin(X.prod(axis=1)) ** 3 + X[:, 0] + 0.01 * rng.normal(size=200), sp.symbols("a b c")))


@pytest.fixture(scope="module")
def client():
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
