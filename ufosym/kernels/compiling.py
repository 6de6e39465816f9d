"""How kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core.compiler import Compiler

# Numba's cache misses edits to a callee in another file, so each cache entry is named after all the sources.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))

# No reference counting: it costs more than the arithmetic on 64 rows, and doubles the time to compile.
# No "nnan" or "ninf" flag either: NaN is how an undefined model gets rejected.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _AnnouncingCompiler(Compiler):
    """Numba's own compiler, which says once why the run is slow. A kernel that is in the cache never reaches it."""

    has_spoken = False
    is_cached = False

    def define_pipelines(self) -> Any:
        if not _AnnouncingCompiler.has_spoken and sys.stderr is not None:
            _AnnouncingCompiler.has_spoken = True
            when = "first run only" if self.is_cached else "on every run, unless NUMBA_CACHE_DIR is a writable folder"
            print(f"ufosym: compiling kernels for this machine ({when}; up to half a minute)", file=sys.stderr)
        return super().define_pipelines()


def _widened(kind: types.Type) -> types.Type:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def _compiled_once(dispatcher: Any) -> Any:
    """Left alone, Numba compiles a callee again for each literal and each width of integer that it is given."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: template(tuple(map(_widened, arguments)), keywords)
    return dispatcher


def _cached(function: Callable[..., Any], **options: Any) -> Any:
    function.__qualname__ += f"_{_SOURCES:08x}"
    dispatcher = njit(**options, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Numba has no folder that it can write to, so each process compiles afresh.
        dispatcher.enable_caching()
        _AnnouncingCompiler.is_cached = True
    return _compiled_once(dispatcher)


def kernel(function: Callable[..., Any], nogil: bool = True) -> Any:
    """A cached kernel that Python calls."""
    return _cached(function, nogil=nogil, pipeline_class=_AnnouncingCompiler)


def brief_kernel(function: Callable[..., Any]) -> Any:
    """One that ends within microseconds. It keeps the GIL, as handing that over and back would take longer."""
    return kernel(function, nogil=False)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is cached, so a kernel that a later run first needs is quick to compile."""
    return _cached(function, no_cpython_wrapper=True)
