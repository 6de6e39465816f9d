"""`lambdify`: a formula as one vector loop."""

import inspect
import keyword
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ufosym.core.errors import LimitError, SettingError
from ufosym.export.compiled.arrays import Loop
from ufosym.export.compiled.callbacks import Callbacks, Functions
from ufosym.export.compiled.calls import as_array, packer, quick_call, unpacked
from ufosym.export.computation import Computation, Selection, is_switch
from ufosym.export.graph import own_routines
from ufosym.export.names import Namer
from ufosym.export.slopes import without_calls
from ufosym.export.slots import flattened, is_group, shared_out
from ufosym.export.subject import Subject, read

MOST_OPERANDS = 4096


class _Settings(NamedTuple):
    gradient: Selection
    hessian: Selection
    sparse: bool
    complex: Selection
    functions: Functions
    optimize: bool
    n_jobs: int


class _Variant:
    """The formula for one choice of which arguments are complex."""

    def __init__(self, subject: Subject, settings: _Settings) -> None:
        computation = Computation(subject, settings.complex, settings.functions, is_optimised=settings.optimize)
        self.slots, self.is_complex, self.parts = computation.arguments, computation.is_complex, [computation.values]
        for order, selection in enumerate((settings.gradient, settings.hessian), 1):
            if not is_switch(selection) or selection:
                self.parts.append(computation.derivatives(selection, order, settings.sparse))
        if settings.sparse and len(self.parts) == 1:
            raise SettingError("sparse describes slopes. Ask for those with gradient or hessian.")
        code, inputs = without_calls(computation.code(self.parts)), sum(slot.reals for slot in self.slots)
        shortcut = None if settings.functions else computation.shortcut(self.parts)
        self.callbacks = Callbacks(code, inputs, settings.functions, settings.n_jobs) if settings.functions else None
        code, inputs = (self.callbacks.code, self.callbacks.inputs) if self.callbacks else (code, inputs)
        if inputs + len(code.results) > MOST_OPERANDS:
            raise LimitError(f"lambdify takes at most {MOST_OPERANDS} arguments, values and slopes together.")
        codes = (without_calls(shortcut.poisoned()), code) if shortcut else (code, None)
        self.loop, self.pack = Loop(codes[0], inputs, settings.n_jobs, codes[1]), packer(subject, self.parts)
        self.is_single = subject.is_one_number and len(code.results) == 1 and len(self.parts) == 1

    def run(self, arguments: Sequence[Sequence[np.ndarray]]) -> Any:
        columns: list[np.ndarray] = []
        for slot, arrays in zip(self.slots, arguments):
            columns += [part for array in arrays for part in (array.real, array.imag)] if slot.is_complex else arrays
        return self.pack(self.loop.run(self.callbacks.with_results(columns) if self.callbacks else columns))


class _GeneralCall:
    """Takes arguments by place or by name. A complex value for a real argument makes another variant, if it may."""

    def __init__(self, subject: Subject, layouts: list[Any], settings: _Settings) -> None:
        self._subject, self._layouts, self._settings = subject, layouts, settings
        self.first = _Variant(subject, settings)
        self._variants = {self.first.slots: self.first}

    def _arranged(self, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        later = [slot.name for slot in self.first.slots[len(values) :]]
        if len(values) > len(self._layouts) or named.keys() != set(later):
            given = f"{len(values)} values" + f" and the names {list(named)}" * bool(named)
            wanted = [slot.name or layout for slot, layout in zip(self.first.slots, self._layouts)]
            raise TypeError(f"The formula takes {wanted}, but got {given}.")
        return (*values, *(named[name] for name in later))

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        if named or len(values) != len(self._layouts):
            values = self._arranged(values, named)
        is_complex = self.first.is_complex
        arguments = [[as_array(entry, is_complex) for entry in unpacked(*pair)] for pair in zip(self._layouts, values)]
        if not is_complex:
            return self.first.run(arguments)
        slots = tuple(
            replace(slot, is_complex=slot.is_complex or any(map(np.iscomplexobj, arrays)))
            for slot, arrays in zip(self.first.slots, arguments)
        )
        if slots not in self._variants:
            self._variants[slots] = _Variant(replace(self._subject, arguments=slots), self._settings)
        return self._variants[slots].run(arguments)


def _layouts(subject: Subject, args: Any) -> list[Any]:
    """Each argument's symbols, nested as its values will be."""

    def nested(item: Any) -> Any:
        return [nested(part) for part in item] if is_group(item) else item

    layouts = []
    items = list(args.values()) if isinstance(args, Mapping) else args if isinstance(args, list | tuple) else []
    for place, (slot, symbols) in enumerate(
        zip(subject.arguments, shared_out(subject.arguments, subject.routine.inputs))
    ):
        is_list = items and isinstance(items[place], list | tuple) and len(flattened(items[place])[0]) == slot.size
        layouts.append(nested(items[place]) if is_list else np.array(symbols, object).reshape(slot.shape).tolist())
    return layouts


class CompiledFormula:
    """What `lambdify` returns. Call it with numbers or arrays; `args` lists its symbols."""

    __slots__ = ("__call__", "__dict__", "__weakref__")  # Each instance has its own __call__, which saves a frame.

    def __init__(self, subject: Subject, layouts: list[Any], settings: _Settings) -> None:
        self._recipe, self.args = (subject, layouts, settings), subject.routine.inputs
        general = _GeneralCall(subject, layouts, settings)
        self._variant = variant = general.first
        self.__call__: Callable[..., Any] = general
        if not variant.callbacks and not any(slot.is_complex for slot in variant.slots):
            self.__call__ = quick_call(
                variant.loop, variant.slots, None if variant.is_single else variant.pack, general
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for a worker process, compiles the formula again."""
        return type(self), self._recipe

    def __repr__(self) -> str:
        return f"<compiled formula of ({', '.join(map(str, self.args))})>"

    @cached_property
    def __signature__(self) -> inspect.Signature:
        """scipy's curve_fit counts the parameters."""
        given = [slot.name for slot in self._variant.slots]
        names = Namer(keyword.iskeyword, str).take_all([name or "values" for name in given])
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if names == given else inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def _pattern(self, order: int) -> tuple[np.ndarray, ...]:
        for part in self._variant.parts:
            if part.order == order and part.pattern is not None:
                return tuple(np.array(part.pattern, int).reshape(-1, order + 1).T)
        raise AttributeError(f"A pattern needs sparse=True and {('gradient', 'hessian')[order - 1]}.")

    @cached_property
    def gradient_pattern(self) -> tuple[np.ndarray, ...]:
        """The row and column of each sparse slope, as `scipy.sparse.csr_array((slopes, pattern))` takes them."""
        return self._pattern(1)

    @cached_property
    def hessian_pattern(self) -> tuple[np.ndarray, ...]:
        """The output, row and column of each sparse second derivative."""
        return self._pattern(2)

    @cached_property
    def scalar(self) -> Any:
        """A Numba function of numbers, for `@njit` code. Several results come as one flat tuple."""
        if self._variant.callbacks:
            raise SettingError("Compiled code cannot call the Python functions that were given in functions.")
        loop = self._variant.loop
        return loop.replay.scalar(self._variant.is_single, loop.as_written and loop.fallback.replay)

    @cached_property
    def low_level(self) -> Any:
        """A `scipy.LowLevelCallable`, which `quad` and `nquad` call without going through Python."""
        from numba import carray, cfunc, types
        from numba.np.unsafe.ndarray import to_fixed_tuple
        from scipy import LowLevelCallable

        if not self._variant.is_single or not self.args:
            raise SettingError("low_level needs a formula with arguments and one real value, and no gradient.")
        scalar, count = self.scalar, self._variant.loop.replay.inputs

        @cfunc(types.float64(types.intc, types.CPointer(types.float64)))
        def integrand(given: int, numbers: Any) -> float:
            return scalar(*to_fixed_tuple(carray(numbers, count), count)) if given == count else math.nan

        return LowLevelCallable(integrand.ctypes)


def lambdify(
    args: Any,
    expr: Any = None,
    *,
    gradient: Selection = False,
    hessian: Selection = False,
    sparse: bool = False,
    complex: Selection = False,
    functions: Mapping[Any, Any] | None = None,
    optimize: bool = True,
    n_jobs: int = -1,
) -> CompiledFormula:
    """Compile a formula into one vector loop over broadcast arrays, in float64.

    Parameters
    ----------
    args : symbol, name, or a list or dict of them and of arrays of them
        With None, or with the formula as the only argument, the order is that of `to_c`. An array's own axes come
        first in its value, and any further ones are rows.
    expr : whatever `to_c` takes
        A list gives a list of arrays, a dict a dict, a matrix an array with the matrix's axes first, and anything
        else that has several outputs a tuple.
    gradient, hessian : bool, or the arguments to differentiate by
        Return (value, slopes), (value, second derivatives) or all three. Their axes are the outputs (if several),
        the arguments, then the rows.
    sparse : bool
        Give only the derivatives that are not always zero. `gradient_pattern` and `hessian_pattern` list their places.
    complex : bool, or the arguments that are complex
        Compute in complex arithmetic, as is done anyway for a formula that holds I. Any argument may then be complex.
    functions : dict, optional
        For a function's name, your own Python function of arrays; or a list of that and one for each of its slopes.
    optimize : bool
        Share roots, reciprocals and factors.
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
    subject = read(expr, args)
    own = own_routines(functions, callable, "a Python function of arrays")
    settings = _Settings(gradient, hessian, sparse, complex, own, optimize, int(n_jobs))
    return CompiledFormula(subject, _layouts(subject, args), settings)
