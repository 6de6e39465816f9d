"""ufosym leaves the process that hosts it as it found it."""

import gc
import os
import random
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import mpmath
import numba
import numpy as np
import pytest
import sklearn
import sympy as sp
from numba.core import caching, event
from threadpoolctl import threadpool_info, threadpool_limits

import ufosym
from ufosym.core.host import ignoring, one_blas_thread
from ufosym.kernels import compiling

X = np.random.default_rng(0).uniform(1, 3, (40, 2))
y = X[:, 0] * np.sin(X[:, 1])
QUICK = {"effort": 0.02, "random_state": 0}
JOBS = [
    lambda: ufosym.UFORegressor(**QUICK).fit(X, y),
    lambda: ufosym.FormulaRegressor("a*x0*sin(b*x1)").fit(X, y),
    lambda: ufosym.methods.FFXRegressor(3, random_state=0).fit(X, y),
    lambda: ufosym.methods.RBFRegressor(n_centers=3, random_state=0).fit(X, y),
    lambda: ufosym.simplify("sin(x)^2 + cos(x)^2"),
    lambda: ufosym.lambdify("x", "exp(-x)")(X),
    lambda: ufosym.networks.solve("f(x + y) = f(x)*f(y)"),
]


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def global_state():
    return {
        "blas": blas_threads(),
        "mpmath": (mpmath.mp.prec, mpmath.iv.prec),
        "numpy": (np.geterr(), np.get_printoptions(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]),
        "random": random.getstate(),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), gc.get_threshold(), gc.isenabled()),
        "process": (dict(os.environ), os.getcwd(), signal.getsignal(signal.SIGINT), list(sys.path)),
        "libraries": (sklearn.get_config(), dict(dict.items(matplotlib.rcParams))),
        "listeners": {kind: list(listeners) for kind, listeners in event._registered.items() if listeners},
    }


def test_jobs_in_turn_and_side_by_side_change_nothing():
    for job in JOBS:  # The libraries that load now may set themselves up.
        job()
    with threadpool_limits(2, "blas"):
        before, filters = global_state(), list(warnings.filters)
        for job in JOBS:
            job()
        assert global_state() == before and warnings.filters == filters
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda job: job(), [job for job in JOBS for _ in range(2)]))
        assert global_state() == before and not before["listeners"]


@pytest.mark.parametrize("change", [one_blas_thread, lambda: ignoring(UserWarning)])
def test_a_change_is_undone_when_the_first_to_enter_leaves_first(change):
    with threadpool_limits(2, "blas"):
        before = blas_threads(), list(warnings.filters)
        first, second = change(), change()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert (blas_threads(), warnings.filters) != before
        second.__exit__(None, None, None)
        assert (blas_threads(), warnings.filters) == before


def test_the_hosts_own_numba_code_compiles():
    assert ufosym.UFORegressor
    x = sp.Symbol("x")
    assert numba.njit(sp.lambdify(x, sp.sin(x) + 2))(0.0) == 2


def test_a_kernel_runs_where_no_folder_can_be_written(monkeypatch, capsys):
    def refuse(locator):
        raise PermissionError("Read-only file system")

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    monkeypatch.setattr(compiling._AnnouncingCompiler, "has_spoken", False)
    monkeypatch.setattr(compiling._AnnouncingCompiler, "is_cached", False)
    assert compiling.kernel(lambda number: number + 1)(1) == 2
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err
