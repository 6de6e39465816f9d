"""The progress display that every search shows. It is silent in logs, and for fits that end at once."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import sympy as sp

from ufosym.core.display import latex
from ufosym.core.routine import is_readable
from ufosym.fitting.budget import Report, silent

_DELAY = 0.5  # Seconds before anything shows.
_INTERVAL = 0.25  # Seconds between updates.


def progress_bar(show: bool | None, describe: Callable[[sp.Expr], str]) -> AbstractContextManager[Report]:
    """Gives report(fraction done, best), where `best` builds the best formula so far and is called only to show it.

    A notebook typesets that formula, and a terminal shows `describe` of it.
    """
    in_notebook = _in_notebook()
    if not (in_notebook or sys.stderr.isatty() if show is None else show):
        return nullcontext(silent)
    return _notebook_bar() if in_notebook else _terminal_bar(describe)


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def _terminal_bar(describe: Callable[[sp.Expr], str]) -> Iterator[Report]:
    from tqdm import tqdm

    layout, width = "{percentage:3.0f}% {bar:12} {elapsed} {desc}", shutil.get_terminal_size().columns - 1
    with tqdm(
        total=1.0, delay=_DELAY, mininterval=_INTERVAL, miniters=0, leave=False, bar_format=layout, ncols=width
    ) as bar:

        def report(fraction: float, best: Callable[[], sp.Expr]) -> None:
            if bar.update(min(fraction, 1.0) - bar.n):
                bar.set_description_str(describe(best()))

        yield report


@contextmanager
def _notebook_bar() -> Iterator[Report]:
    """A bar and a typeset formula that update in place, with no widget extension, and vanish at the end."""
    from IPython.display import display

    started = time.perf_counter()
    due = started + _DELAY
    handles: list[Any] = []

    def report(fraction: float, best: Callable[[], sp.Expr]) -> None:
        nonlocal due
        if (now := time.perf_counter()) < due:
            return
        due, formula, done = now + _INTERVAL, best(), min(fraction, 1.0)
        caption = f"{done:.0%}, {now - started:.0f} s"
        bundles = [
            {"text/html": f'<progress value="{done:.3f}"></progress> {caption}', "text/plain": caption},
            {"text/latex": rf"$\displaystyle {latex(formula)}$"} if is_readable(formula) else {"text/plain": ""},
        ]
        for handle, bundle in zip(handles, bundles):
            handle.update(bundle, raw=True)
        if not handles:
            handles.extend(display(bundle, raw=True, display_id=True) for bundle in bundles)

    try:
        yield report
    finally:
        for handle in handles:
            handle.update({"text/plain": ""}, raw=True)
