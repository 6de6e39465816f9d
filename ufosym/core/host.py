"""Brief changes to settings that the whole process shares. Each is undone even when calls overlap on threads."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work on small matrices, between which BLAS threads would spin and take cores from our own threads.

    The first caller sets the limit and the last one to leave lifts it. If each restored what it had found, the second
    would restore the first one's limit.
    """
    global _blas_users
    with _lock:
        if not _blas_users:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@contextmanager
def ignoring(category: type[Warning]) -> Iterator[None]:
    """Adds one filter and takes just that one out again. `warnings.catch_warnings` would restore a stale list."""
    filters: list[object] = warnings.filters  # type: ignore[assignment]
    entry = ("ignore", None, category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):  # The host has reset its filters meanwhile.
            filters.remove(entry)
