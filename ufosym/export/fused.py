"""`lambdify`: a formula as one compiled vector loop."""

import inspect
import keyword
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

from ufosym.core.errors import LimitError, SettingError
from ufosym.export.arrays import ArrayCall, Results
from ufosym.export.entry import entry
from ufosym.export.graph import Graph
from ufosym.export.names import Namer, name_of
from ufosym.export.replay import Replay
from ufosym.export.subject import Subject, is_group, read

MOST_OPERANDS = 4096


def _layout(args: Any) -> list[Any]:
    return [_layout(item) if is_group(item) else item for item in args]


def _unpacked(layout: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """The values of nested arguments, in a row."""
    if not hasattr(values, "__len__") or len(values) != len(layout):
        raise TypeError(f"The formula takes {len(layout)} values here, for {list(layout)}, not {values!r:.80}.")
    row: list[Any] = []
    for item, value in zip(layout, values):
        row += _unpacked(item, value) if type(item) is list else (value,)
    return row


def _arranged(layout: Sequence[Any], values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
    """The named values after the others, in order."""
    later = [*map(name_of, layout[len(values) :])]
    if len(values) > len(layout) or named.keys() != set(later):
        given = f"{len(values)} values" + f" and the names {list(named)}" * bool(named)
        raise TypeError(f"The formula takes {list(layout)}, but got {given}.")
    return (*values, *(named[name] for name in later))


def _nested(layout: Sequence[Any], call: Callable[..., Any]) -> Callable[..., Any]:
    def nested(*values: Any, **named: Any) -> Any:
        is_complete = len(values) == len(layout) and not named
        return call(*_unpacked(layout, values if is_complete else _arranged(layout, values, named)))

    return nested


def _replay(subject: Subject, gradient: bool) -> Replay:
    inputs = subject.routine.inputs
    graph = Graph(inputs)
    results = graph.run(subject.routine)
    if gradient:
        results += graph.jacobian(results, len(inputs))
    return Replay({register: graph.steps[register] for register in graph.needed(results)}, results, len(inputs))


class CompiledFormula:
    """What `lambdify` returns. Call it with numbers or arrays; `args` lists its symbols."""

    __slots__ = ("__call__", "__dict__", "__weakref__")  # Each instance has a built-in function as its __call__.

    def __init__(self, subject: Subject, layout: list[Any] | None, container: Any, gradient: bool, n_jobs: int) -> None:
        self._recipe = subject, layout, container, gradient, n_jobs
        self.args, self._layout = subject.routine.inputs, layout or subject.routine.inputs
        self._results = results = Results(subject.shape, container, len(self.args) if gradient else None)
        if len(self.args) + results.count > MOST_OPERANDS:
            raise LimitError(f"lambdify takes at most {MOST_OPERANDS} arguments, values and slopes together.")
        self._replay = _replay(subject, gradient)
        arrays = ArrayCall(self._replay, results, n_jobs, partial(_arranged, self.args))
        call = entry(arrays.kernel, results.packer, arrays.shortcut, arrays.call)
        self.__call__: Callable[..., Any] = _nested(layout, call) if layout else call

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a worker process, compiles the formula again."""
        return type(self), self._recipe

    def __repr__(self) -> str:
        return f"<compiled formula of ({', '.join(map(str, self.args))})>"

    @cached_property
    def __signature__(self) -> inspect.Signature:
        """scipy's curve_fit counts the parameters."""
        given = ["values" if isinstance(item, list) else name_of(item) for item in self._layout]
        names = Namer(keyword.iskeyword, str).take_all(given)
        is_named = names == [*map(name_of, self._layout)]
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if is_named else inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    @cached_property
    def scalar(self) -> Any:
        """A Numba function of numbers, for `@njit` code. Several results come as one flat tuple."""
        return self._replay.scalar(self._results.is_single)

    @cached_property
    def low_level(self) -> Any:
        """A `scipy.LowLevelCallable`, which `quad` and `nquad` call without going through Python."""
        from numba import carray, cfunc, types
        from numba.np.unsafe.ndarray import to_fixed_tuple
        from scipy import LowLevelCallable

        if not self._results.is_single or not self.args:
            raise SettingError("low_level needs a formula with arguments and one value, and no gradient.")
        scalar, count = self.scalar, len(self.args)

        @cfunc(types.float64(types.intc, types.CPointer(types.float64)))
        def integrand(given: int, numbers: Any) -> float:
            return scalar(*to_fixed_tuple(carray(numbers, count), count)) if given == count else math.nan

        return LowLevelCallable(integrand.ctypes)


def lambdify(args: Any, expr: Any = None, *, gradient: bool = False, n_jobs: int = -1) -> CompiledFormula:
    """Compile a formula into one vector loop over broadcast arrays, in real arithmetic and float64.

    Parameters
    ----------
    args : symbol, name, or list of them, which may be nested
        With None, or with the formula as the only argument, the order is that of `to_c`.
    expr : expression, text, list or matrix of them, Routine or fitted model
        A list gives a list of arrays, a matrix an array with the matrix's axes first, and anything else that has
        several outputs a tuple.
    gradient : bool
        Return (value, slopes). The slopes' axes are the outputs (if several), the arguments, then the rows.
    n_jobs : int
        The most threads for a large input; -1 is every core. The result does not depend on it.

    Examples
    --------
    >>> f = lambdify(["x", "y"], "y*sqrt(x)")
    >>> f([4, 9, -1], 10)
    array([20., 30., nan])
    >>> lambdify(["x", "y"], "y*sqrt(x)", gradient=True)(4, 10)
    (np.float64(20.0), array([2.5, 2. ]))
    """
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise SettingError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}.")
    if expr is None:
        args, expr = None, args
    layout = None
    if is_group(args):
        nested = _layout(args)
        args = _unpacked(nested, nested)
        layout = nested if args != nested else None
    subject = read(expr, args)
    is_sequence = len(subject.shape) == 1
    container = None if not is_sequence else list if isinstance(expr, list) else tuple
    return CompiledFormula(subject, layout, container, bool(gradient), int(n_jobs))
