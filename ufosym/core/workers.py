"""Worker processes that keep state between calls. None outlives its host: each ends when its pipe closes."""

import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ufosym.core.host import ignoring

_IDLE_SECONDS = 300  # A worker that hears nothing for this long ends, as joblib's do.
_idle: list["Worker"] = []
_idle_lock = threading.Lock()


class WorkerLost(Exception):
    """The worker has died, or could not be sent the call, or the call failed in it."""


class _Unpickler(pickle.Unpickler):
    """Python 3.13.0 lets `persistent_load` be set only on an instance of a subclass."""


def _serve(connection: Any, hosts_ends: list[Any], kept: dict[Any, Any]) -> None:
    """A call that fails ends the worker. The host then makes it itself, and so raises the error in its own place."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group, and is for the host.
    for end in hosts_ends:  # A fork copies them, and would so keep its own pipe open.
        end.close()
    with suppress(Exception):
        while connection.poll(_IDLE_SECONDS):
            reader = _Unpickler(io.BytesIO(connection.recv_bytes()))
            reader.persistent_load = kept.__getitem__  # type: ignore[method-assign]
            function, arguments = reader.load()
            connection.send(function(kept, *arguments))


def _reset(kept: dict[Any, Any], load: Callable[[], object]) -> None:
    kept.clear()
    load()


def can_fork() -> bool:
    """A fork starts in milliseconds with all that is loaded, but any lock that another thread held stays locked."""
    return sys.platform == "linux" and threading.active_count() == 1


class Worker:
    """A fork of this process, which has what is `kept` by its id, or else a new interpreter."""

    def __init__(self, kept: dict[int, Any] | None = None, siblings: Iterable["Worker"] = ()) -> None:
        from joblib.externals.loky.backend import get_context  # Unlike multiprocessing, it never runs __main__ again.

        self._forked = forked = kept is not None
        self._sent, self._host, self._is_preparing = dict(kept or {}), os.getpid(), False
        self._connection, far_end = multiprocessing.Pipe()
        inherited = [worker._connection for worker in (self, *siblings)] if forked else []
        context: Any = multiprocessing.get_context("fork") if forked else get_context("loky")
        self.process = context.Process(target=_serve, args=(far_end, inherited, kept or {}), daemon=True)
        with far_end, ignoring(DeprecationWarning):  # Python also counts the threads of BLAS, which are safe to fork.
            self.process.start()

    def _send(self, function: Callable[..., Any], *arguments: Any) -> None:
        from cloudpickle import Pickler

        message = io.BytesIO()
        writer = Pickler(message)
        writer.persistent_id = lambda part: id(part) if id(part) in self._sent else None
        writer.dump((function, arguments))
        self._connection.send_bytes(message.getbuffer())

    def _prepare(self, load: Callable[[], object] = tuple) -> None:
        """Have it forget all and run this, without waiting."""
        if not self._is_preparing:
            self._is_preparing = True
            with suppress(OSError):
                self._send(_reset, load)

    @property
    def is_ready(self) -> bool:
        """Whether a call would be answered, or fail, without waiting for the worker to start."""
        return not self._is_preparing or self._connection.poll()

    def call(self, function: Callable[..., Any], *arguments: Any, shared: Iterable[Any] = ()) -> Any:
        """function(kept, *arguments), where `kept` is a dict that stays in the worker.

        `shared` are parts of the arguments that never change, and so are sent only once.
        """
        try:
            if self._is_preparing:
                self._is_preparing = False
                self._connection.recv()
            for part in shared:
                if id(part) not in self._sent:
                    self.call(dict.__setitem__, id(part), part)
                    self._sent[id(part)] = part
            self._send(function, *arguments)
            return self._connection.recv()
        except Exception as error:  # Pickling may raise any kind.
            self._kill()
            raise WorkerLost from error

    def _kill(self) -> None:
        if self.process.is_alive():
            os.kill(self.process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    def interrupt(self) -> None:
        """End a fork at once. A new interpreter is worth keeping, and is left to finish its call."""
        if self._forked:
            self._kill()

    def release(self) -> None:
        """A new interpreter waits for the next search."""
        self.interrupt()
        if self._forked or not self.process.is_alive():
            self._connection.close()
            self.process.join()
        else:
            self._sent.clear()
            self._prepare()
            with _idle_lock:
                _idle.append(self)


def hire(count: int, shared: Iterable[Any], load: Callable[[], None]) -> list[Worker]:
    """So many workers, or as many as the system gives.

    Forks have the `shared` objects from the start. A new interpreter first runs `load`, in the background. A process
    that is itself a worker, as in a grid search, already shares the cores with others and gets none. Nor does a frozen
    application, which has no interpreter to start.
    """
    if multiprocessing.parent_process() is not None or getattr(sys, "frozen", False):
        return []
    kept = {id(part): part for part in shared} if can_fork() else None
    with _idle_lock:
        alive = [worker for worker in _idle if worker._host == os.getpid() and worker.process.is_alive()]
        workers, _idle[:] = alive[:count], alive[count:]
    with suppress(OSError):
        while len(workers) < count:
            workers.append(Worker(kept, [*workers, *_idle]))
            if kept is None:
                workers[-1]._prepare(load)
    return workers
