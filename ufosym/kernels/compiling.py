"""How kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import event

# Numba's cache misses edits to a callee in another file, so each cache entry is named after all the sources.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))))

# No reference counting: it costs more than the arithmetic on 64 rows, and doubles the time to compile.
# No "nnan" or "ninf" flag either: NaN is how an undefined model gets rejected.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def _widened(kind: types.Type) -> types.Type:
    return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)


def _compiled_once(dispatcher: Any) -> Any:
    """Left alone, Numba compiles a callee again for each literal and each width of integer that it is given."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: template(tuple(map(_widened, arguments)), keywords)
    return dispatcher


def kernel(function: Callable[..., Any], nogil: bool = True) -> Any:
    """A cached kernel that Python calls."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    return _compiled_once(njit(cache=True, nogil=nogil, **_OPTIONS)(function))


def brief_kernel(function: Callable[..., Any]) -> Any:
    """One that ends within microseconds. It keeps the GIL, as handing that over and back would take longer."""
    return kernel(function, nogil=False)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is cached as part of them."""
    return _compiled_once(njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class _FirstRunNotice(event.Listener):
    """Says why the first run is slow, once, when a kernel of ours misses the cache."""

    said = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.said and compilation.data["dispatcher"].py_func.__module__.startswith("ufosym.kernels"):
            self.said = True
            print("ufosym: compiling kernels for this machine (first run only, under half a minute)", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        """Nothing to add."""


event.register("numba:compile", _FirstRunNotice())
