"""The lowered program, replayed on the arrays of a library that differentiates it."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ufosym.core.errors import DataError, UnsupportedError
from ufosym.export.computation import Computation, lifted_constants
from ufosym.export.graph import Step
from ufosym.export.names import inert, name_of
from ufosym.export.slopes import without_calls
from ufosym.export.slots import shared_out
from ufosym.export.subject import read
from ufosym.export.tracing import applied
from ufosym.kernels.vector.doubles import Doubles
from ufosym.numerics.rescaling import SINGLE_BITS, rescaled_routine

_OPERATORS: dict[str, Callable[..., Any]] = {
    "fadd": operator.add,
    "fsub": operator.sub,
    "fmul": operator.mul,
    "fdiv": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "and_": operator.and_,
    "or_": operator.or_,
    "not_": operator.invert,
    "fneg": operator.neg,
    "fabs": abs,
}
# What the libraries compute as we do, by the array API's names. The kernels' own definitions serve for the rest.
_FUNCTIONS = {
    **{name: name for name in ("sqrt", "exp", "expm1", "log", "log1p", "hypot", "atan2", "floor")},
    **{f"{a}{wave}{h}": f"{a}{wave}{h}" for a in ("", "a") for wave in ("sin", "cos", "tan") for h in ("", "h")},
    "mod": "remainder",
    "power": "pow",
}


class Library(NamedTuple):
    """A namespace like NumPy's, one like scipy.special, and the function that cuts a value off from its slopes."""

    arrays: Any
    special: Any
    detached: Callable[[Any], Any]


class _Tensor(Doubles):
    """An array of a library. `number` makes one of its type from a float."""

    def __init__(self, library: Library, number: Callable[[float], Any], array: Any) -> None:
        self.library, self.number, self.array = library, number, array

    def of(self, array: Any) -> "_Tensor":
        return _Tensor(self.library, self.number, array)

    def like(self, other: Any) -> "_Tensor":
        return other if isinstance(other, _Tensor) else self.of(self.number(other))

    def apply(self, name: str, *others: "_Tensor") -> "_Tensor":
        function = _OPERATORS.get(name) or getattr(self.library.arrays, name)
        return self.of(function(self.array, *(other.array for other in others)))

    def choose(self, yes: Any, no: Any) -> "_Tensor":
        return self.apply("where", self.like(yes), self.like(no))

    def libm(self, name: str, *others: Any) -> "_Tensor":
        if name != "tgamma":
            return self.of(getattr(self.library.special, "gammaln" if name == "lgamma" else name)(self.array))
        size, whole = self.libm("lgamma").apply("exp"), self.apply("floor")
        is_odd = whole.apply("remainder", self.like(2.0)).equals(1.0)
        return (self < 0.0).choose(self.equals(whole).choose(math.nan, is_odd.choose(-size, size)), size)


class TensorProgram:
    """The steps of a formula, with its floating-point constants and then the entries of its tables as `parameters`."""

    def __init__(self, expr: Any, args: Any) -> None:
        subject = read(expr, args)
        subject = replace(subject, routine=rescaled_routine(subject.routine, SINGLE_BITS))
        constants = lifted_constants(subject.routine)
        computation = Computation(subject, constants=constants)
        if any(slot.is_complex for slot in computation.arguments):
            raise UnsupportedError("Complex arguments are not supported in JAX and PyTorch.")
        code = computation.code([computation.values])
        self.needs_doubles = any(step.name == "special" for step in code.steps().values())
        code = without_calls(code)
        self.steps, self.results, self.slots = code.steps(), code.results, computation.values.slots
        self.codes = {name: {label: code for code, label in enumerate(own)} for name, own in subject.categories.items()}
        self.notes = [inert(note) for note in subject.notes]
        self.names = [name_of(symbol) for symbol in subject.routine.inputs]
        self.container = dict if subject.container is dict else subject.container if subject.lists_arrays else None
        numbers, self.tables = [*map(float, constants)], []
        for table in code.graph.tables:  # Its start among the parameters, its length, and a default that is no number.
            is_finite = math.isfinite(table[-1])
            self.tables.append((len(numbers), len(table) - 1, None if is_finite else table[-1]))
            numbers += table if is_finite else table[:-1]
        self.parameters = np.array(numbers, float)
        for register, (name, operands, _) in self.steps.items():
            if name == "power" and (whole := self._whole_parameter(operands[1])) is not None:
                self.steps[register] = Step("whole_power", operands[:1], whole)

    def _whole_parameter(self, register: int) -> int | None:
        """An exponent such as 2.0 is not trained, as a negative base has no power beside it."""
        name, _, place = self.steps[register]
        if name != "variable" or place < len(self.names):
            return None
        value = self.parameters[place - len(self.names)]
        return None if value % 1 else int(value)

    def table_of(self, X: Any) -> Any:
        """A DataFrame's columns are taken by name, and its labels become codes. An unknown label gets -1."""
        if not hasattr(X, "columns"):
            return X
        if missing := [name for name in self.names if name not in X.columns]:
            raise DataError(f"X lacks the columns {missing}.")
        coded = {name: [codes.get(label, -1) for label in X[name]] for name, codes in self.codes.items()}
        return np.array([coded.get(name, X[name]) for name in self.names], float).T

    def _step(self, step: Step, operands: list[_Tensor], X: _Tensor, parameters: Any) -> _Tensor:
        name, _, number = step
        if name == "variable":
            return X.of(X.array[..., number] if number < len(self.names) else parameters[number - len(self.names)])
        if name == "whole_power":
            return X.of(operands[0].array ** number)
        if name == "lookup":
            (key,), (start, count, default), arrays = operands, self.tables[number], X.library.arrays
            is_listed = (key >= 0.0) & (key < count) & key.equals(key.apply("floor"))
            place = X.library.detached(is_listed.choose(key, count if default is None else 0.0).array)
            entry = X.of(parameters[start + arrays.asarray(place, dtype=arrays.int32)])
            return key.is_nan().choose(key, entry if default is None else is_listed.choose(entry, default))
        if name in _FUNCTIONS:
            value = operands[0].apply(_FUNCTIONS[name], *operands[1:])
            if name in ("power", "hypot"):  # The libraries have a value for pow(1, NaN) and hypot(inf, NaN).
                return (operands[0].is_nan() | operands[1].is_nan()).choose(math.nan, value)
            return value
        return applied(name, operands, number, X)

    def _masks(self, values: Mapping[int, _Tensor]) -> dict[int, _Tensor | None]:
        """For each register, the rows on which a result depends on it. None stands for all."""
        wanted = defaultdict[int, list[_Tensor | None]](list, {register: [None] for register in self.results})
        masks: dict[int, Any] = {}
        for register, (name, operands, _) in reversed(self.steps.items()):
            distinct = list(dict.fromkeys(wanted[register]))
            mask = masks[register] = None if None in distinct or not operands else reduce(operator.or_, distinct)
            sides = [mask] * len(operands)
            if name == "select":
                is_first = values[operands[0]] > 0.0
                sides[1:] = [side if mask is None else mask & side for side in (is_first, ~is_first)]
            for operand, side in zip(operands, sides):
                wanted[operand].append(side)
        return masks

    def _run(self, X: _Tensor, parameters: Any, masks: Mapping[int, _Tensor | None]) -> dict[int, _Tensor]:
        """A branch that is not taken is cut off from its inputs, or a NaN in it would spoil their slopes."""
        values: dict[int, _Tensor] = {}
        for register, step in self.steps.items():
            mask, operands = masks.get(register), [values[operand] for operand in step.operands]
            for place, (operand, value) in enumerate(zip(step.operands, operands)):
                if mask is not None and masks[operand] is not mask and self.steps[operand].name != "constant":
                    operands[place] = mask.choose(value, X.of(X.library.detached(value.array)))
            values[register] = self._step(step, operands, X, parameters)
        return values

    def __call__(
        self,
        library: Library,
        number: Callable[[float], Any],
        X: Any,
        parameters: Any,
        finish: Callable[[Any], Any] = lambda column: column,
    ) -> Any:
        """The results for each row of X. `number` makes an array of its type, and `finish` converts each result."""
        if X.ndim == 0 or X.shape[-1] != len(self.names):
            raise DataError(f"The last axis of X must hold {self.names}, but X has the shape {tuple(X.shape)}.")
        if tuple(parameters.shape) != self.parameters.shape:
            raise DataError(f"There are {len(self.parameters)} parameters, not the shape {tuple(parameters.shape)}.")
        arrays, table, rows, masks = library.arrays, _Tensor(library, number, X), tuple(X.shape[:-1]), {}
        if any(step.name == "select" for step in self.steps.values()):
            masks = self._masks(self._run(table.of(library.detached(X)), library.detached(parameters), {}))
        values, results = self._run(table, parameters, masks), []
        columns = [arrays.broadcast_to(finish(values[register].array), rows) for register in self.results]
        for slot, own in zip(self.slots, shared_out(self.slots, columns, reals=True)):
            entries = [re + 1j * im for re, im in zip(own[::2], own[1::2])] if slot.is_complex else list(own)
            results.append(arrays.stack(entries, -1).reshape(rows + slot.shape))
        if self.container is dict:
            return {slot.name: result for slot, result in zip(self.slots, results)}
        return self.container(results) if self.container else results[0]
