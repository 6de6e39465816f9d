"""`simplify`: runs passes over a formula, or over the entries of a container, until one finds nothing more."""

import math
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.algebra.containers import formulas_in, is_container, mapped
from ufosym.algebra.derivation import Derivation, Step, Stop
from ufosym.algebra.inputs import read_container, read_expression
from ufosym.algebra.passes import MEASURES, Pass, Settings
from ufosym.algebra.rules import rule_index
from ufosym.algebra.terms.conversion import holds_complex
from ufosym.algebra.terms.reading import Values
from ufosym.core.errors import SettingError, check_choice
from ufosym.core.routine import Routine
from ufosym.core.trees import size
from ufosym.fitting.budget import Report, silent
from ufosym.fitting.progress import progress_bar
from ufosym.numerics.ranges import Box, Ranges

_MOST_PASSES = 8
_LONG_CALL = 0.2  # Seconds. Ctrl-C in a quicker call is meant for the loop around it, and passes through.


def simplify(
    expr: Any,
    ranges: Ranges | None = None,
    *,
    rules: str | Iterable[str] = (),
    steps: bool = False,
    effort: float = 1.0,
    measure: str = "nodes",
    progress: bool | None = None,
) -> Any:
    """The shortest form found that has the same value wherever sympy's value of `expr` is real on the ranges.

    A formula with `I`, `conjugate`, `re`, `im` or `arg` keeps its complex values too. The result is never longer than
    `expr`. An equation keeps exactly its solutions. A long call that is interrupted returns the best so far.

    Parameters
    ----------
    expr : text, sympy expression, equation, Routine or fitted model
        Or a matrix, array, dict, set, list or vector of them, which gives the same kind.
    ranges : dict from symbol or name to (low, high)
        Where the result must hold. A symbol's own assumptions count too.
    rules : text or list of texts
        More rules, such as `f(a) + f(b) -> f(a*b) if a > 0`. They are trusted, and used where they shorten.
    steps : bool
        Return a `Derivation`, which lists each rule used, has the `result`, and says if the budget ran out.
    effort : float
        Scales the budget of work and the breadth of the search.
    measure : "nodes" or "operations"
        What to make small: the nodes of the sympy tree, or `sympy.count_ops`.
    progress : bool or None
        Whether a call that lasts over half a second shows a bar. By default it does in a terminal or a notebook.

    Examples
    --------
    >>> simplify("sin(3*u)/(1 + cos(3*u))"), simplify("0.083*T/(v*(1 - 0.0427/v))")
    (tan(3*u/2), 0.083*T/(v - 0.0427))
    >>> simplify("sqrt(x^2 - 14*x + 49)"), simplify("sqrt(x^2 - 14*x + 49)", {"x": (7, 9)})
    (Abs(x - 7), x - 7)
    """
    texts = _rule_texts(rules)
    check_choice("measure", measure, MEASURES)
    if not (isinstance(effort, Real) and 0 < float(effort) < math.inf):
        raise SettingError(f"effort must be a positive number, not {effort!r}.")
    is_routine = isinstance(getattr(expr, "expr_", expr), Routine)
    container, box = (read_expression if steps and is_routine else read_container)(expr, ranges)
    formulas = formulas_in(container)
    functions = frozenset(call.name for tree in formulas for call in tree.atoms(AppliedUndef)) if texts else frozenset()
    settings = Settings(
        rule_index(texts, functions), Values.REAL, steps, float(effort), measure, is_container(container)
    )
    search = _Search(formulas, box, settings)
    with progress_bar(progress, lambda tree: f"{size(tree)} nodes") as report:
        search.run_interruptibly(report)
    return search.derivations(container) if steps else mapped(search.current.__getitem__, container)


def simplify_on_domain(expr: sp.Basic, box: Box | None = None) -> sp.Basic:
    """`simplify` for a formula that is only ever computed in real arithmetic, as a fitted model is.

    The result has the same value wherever every part of `expr` is real, so `sqrt(x)*sqrt(y)` merges on any range.
    """
    return simplified(expr, box or {}, Values.REAL_PARTS)


def simplified(expr: sp.Basic, box: Box, values: Values = Values.REAL) -> sp.Basic:
    """`simplify` of one tree as a step of other work: it shows nothing, and lets an interruption through."""
    search = _Search([expr], box, Settings(rule_index(), values))
    search.run(silent)
    return search.current[expr]


def _rule_texts(rules: Any) -> tuple[str, ...]:
    texts = (rules,) if isinstance(rules, str) else tuple(rules) if isinstance(rules, Iterable) else (rules,)
    if not all(isinstance(text, str) for text in texts):
        raise SettingError(f'rules must be texts such as "sin(a)^2 + cos(a)^2 -> 1", not {rules!r}.')
    return texts


class _Search:
    """Each pass starts afresh from the last one's result, as a second call would, so such a call finds nothing more."""

    def __init__(self, formulas: list[sp.Basic], box: Box, settings: Settings) -> None:
        self.box, self.settings = box, settings
        self.current = {formula: formula for formula in formulas}
        self.complex = set(filter(holds_complex, formulas))
        self.steps: list[tuple[sp.Basic, Step]] = []
        self.stop: Stop = "finished"

    def run(self, show: Report) -> None:
        pending, done, count = list(self.current), 0, 0

        def report(share: float) -> None:
            """The number of passes is not known, so each fills half of what is left of the bar."""
            of_pass = (done + min(share, 1.0)) / len(pending)
            show(1 - (2 - of_pass) / 2 ** (count + 1), lambda: self.current[pending[done]])

        for count in range(_MOST_PASSES):  # noqa: B007
            one = Pass([self.current[formula] for formula in pending], self.box, replace(self.settings, report=report))
            changed = []
            for done, formula in enumerate(pending):  # noqa: B007
                report(0.0)
                one.ran_out = False
                if steps := one.steps(self.current[formula], formula in self.complex):
                    self.current[formula] = steps[-1].expr
                    self.steps += [(formula, step) for step in steps]
                    changed += [formula] if steps[-1].expr.args and not one.is_final else []
                elif one.ran_out:
                    self.stop = "budget"
            if not (pending := changed):
                return
        self.stop = "budget"

    def run_interruptibly(self, show: Report) -> None:
        started = time.perf_counter()
        try:
            self.run(show)
        except KeyboardInterrupt:
            if time.perf_counter() - started < _LONG_CALL:
                raise
            self.stop = "interrupted"
            warnings.warn("simplify was interrupted, and returns the shortest form found so far.", stacklevel=3)

    def derivations(self, container: Any) -> Any:
        """A list or a dict gets one for each entry. A matrix gets one, whose steps are whole matrices."""
        if isinstance(container, list | tuple):
            return getattr(container, "_make", type(container))(map(self.derivations, container))
        if isinstance(container, Mapping):
            return {key: self.derivations(value) for key, value in container.items()}
        return Derivation(container, tuple(self._steps_of(container)), self.stop)

    def _steps_of(self, container: Any) -> Iterator[Step]:
        state = {formula: formula for formula in formulas_in(container)}
        for formula, (rule, state_after) in self.steps:
            if formula in state:
                state[formula] = state_after
                yield Step(rule, mapped(state.__getitem__, container))
