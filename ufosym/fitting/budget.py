"""What a fit may spend, in work or in time, how its steps share that, and where its progress goes."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sympy as sp

# report(fraction done, best), where `best` builds the best formula so far.
Report = Callable[[float, Callable[[], sp.Expr]], None]
_GRACE = 0.1  # The share of a timed budget by which a stage may overrun before it counts as late.


class Finished(Exception):
    """Ends a stage, from however deep inside an optimiser."""


def silent(fraction: float, best: Callable[[], sp.Expr]) -> None:
    """The report that shows nothing."""


class Budget:
    """So much `effort`, in its user's own unit, unless there is a `deadline` on time.perf_counter.

    A fit either hands each step a `part`, or calls `spend` within a `stage`. `best` builds the best formula so far.

    >>> whole = Budget(2.0, report=lambda done, best: print(done))
    >>> first, second = whole.part(0.25), whole.part(0.75)
    >>> second.effort, second.report(0.5, whole.best)
    0.625
    (1.5, None)
    """

    def __init__(self, effort: float = 1.0, deadline: float = math.inf, report: Report = silent) -> None:
        self.effort, self.deadline, self.report = effort, deadline, report
        self.started, self.spent, self.interrupted = time.perf_counter(), 0.0, False
        self.best: Callable[[], sp.Expr] = lambda: sp.nan
        self.unallotted = 1.0  # The share that no part has been given.
        self._stage_end = 1.0
        self._whole: Budget | None = None

    @property
    def is_timed(self) -> bool:
        return self.deadline < math.inf

    @property
    def done(self) -> float:
        if self.is_timed:
            return (time.perf_counter() - self.started) / max(self.deadline - self.started, 1e-9)
        return self.spent / self.effort

    @property
    def has_time(self) -> bool:
        """Whether neither the clock nor the user has ended it."""
        return not self.interrupted and time.perf_counter() < self.deadline

    @property
    def is_late(self) -> bool:
        """Whether to finish with the least that gives a model."""
        return self.interrupted or (self.is_timed and self.done > self._stage_end + _GRACE)

    def interrupt(self) -> None:
        """Ctrl-C ends this budget, and any that it is a part of."""
        self.interrupted = True
        if self._whole:
            self._whole.interrupt()

    def part(self, share: float) -> "Budget":
        """The next `share` of the whole. It also gets its share of the time that earlier parts have left over."""
        now, before = time.perf_counter(), 1 - self.unallotted
        deadline = now + (self.deadline - now) * share / max(self.unallotted, share)
        self.unallotted -= share

        def report(fraction: float, best: Callable[[], sp.Expr]) -> None:
            self.report(before + share * min(fraction, 1.0), best)

        part = Budget(self.effort * share, now if self.interrupted else deadline, report)
        part.interrupted, part._whole = self.interrupted, self
        return part

    def spend(self, work: float) -> None:
        """Raises Finished once the stage has had its share."""
        self.spent += work
        self.report(self.done, self.best)
        if self.interrupted or self.done >= self._stage_end:
            raise Finished

    @contextmanager
    def stage(self, share: float = 1.0) -> Iterator[None]:
        """May use this share of what is left. Ctrl-C ends it, and cuts later ones short."""
        outer, self._stage_end = self._stage_end, self.done + share * (self._stage_end - self.done)
        try:
            yield
        except Finished:
            pass
        except KeyboardInterrupt:
            self.interrupt()
        finally:
            self._stage_end = outer
