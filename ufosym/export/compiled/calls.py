"""From the values that a caller passes to the kernel's columns, and from its outputs to the results."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from math import isnan
from typing import Any

import numpy as np
import sympy as sp
from numpy import empty, float64, ndarray
from numpy.ma import MaskedArray

from ufosym.core.errors import DataError
from ufosym.export.compiled.arrays import DOUBLE, Loop
from ufosym.export.computation import Outputs
from ufosym.export.slots import Slot, shared_out
from ufosym.export.subject import Subject

_NUMBERS = frozenset((float, float64, int))
_USUAL_TYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_MOST_PACKED = 12_000  # Up to so many inputs, copying them is quicker than finding their addresses.
_ROWS_PER_CALL = 20  # The interpreter takes as long over a call on numbers as over so many rows.
_pointer_to: Callable[[Any], Any] = (ctypes.c_char * 0).from_buffer
_packed_number = struct.Struct("d").pack


def as_array(value: Any, allows_complex: bool) -> np.ndarray:
    """An array of a usual real type, or of complex doubles. A masked entry is NaN."""
    array = np.asarray(value)
    if array.dtype not in _USUAL_TYPES:
        wanted = "numbers" if allows_complex else "real numbers (complex=True allows others)"
        if array.dtype.kind not in "biufO" + "c" * allows_complex:
            raise DataError(f"The formula takes {wanted}, not {array.dtype}.")
        try:
            array = array.astype(complex if allows_complex and array.dtype.kind in "cO" else float, copy=False)
        except (TypeError, ValueError) as error:
            raise DataError(f"The formula takes {wanted}: {error}") from None
    return np.where(value.mask, np.nan, array) if isinstance(value, MaskedArray) else array


def unpacked(layout: Any, values: Any) -> list[Any]:
    """The entries of one argument in a row. `layout` is nested lists of its symbols, or one symbol."""
    if type(layout) is not list:
        return [values]
    values = values.tolist() if isinstance(values, sp.MatrixBase | np.matrix) else values
    count = len(values) if hasattr(values, "__len__") and getattr(values, "shape", True) else None
    if layout and all(type(item) is list for item in layout):  # A matrix may come as one row, and a column as a vector.
        flat = [entry for item in layout for entry in item]
        if count == len(flat) and (count != len(layout) or np.shape(next(iter(values)))[:1] != (1,)):
            layout = flat
    if count != len(layout):
        raise TypeError(f"The formula takes {len(layout)} values here, for {layout}, not {values!r:.80}.")
    return [entry for item, value in zip(layout, values) for entry in unpacked(item, value)]


def _array_of(slot: Slot, rows: np.ndarray) -> Any:
    if slot.is_complex:
        parts, rows = rows, np.empty((slot.size, *rows.shape[1:]), complex)
        rows.real, rows.imag = parts[::2], parts[1::2]
    return rows.reshape(slot.shape + rows.shape[1:]) if slot.shape else rows[0]


def packer(subject: Subject, parts: Sequence[Outputs]) -> Callable[[np.ndarray], Any]:
    """The results from an array of shape (outputs, *rows): the values, then each kind of derivative, held alike."""
    slots, container = [slot for part in parts for slot in part.slots], subject.container
    ranges = [slice(own.start, own.stop) for own in shared_out(slots, range(sum(slot.reals for slot in slots)), True)]  # type: ignore[attr-defined]
    is_listed = container in (list, tuple) and not subject.lists_arrays

    def held(part: Outputs, arrays: list[Any]) -> Any:
        if part.pattern is not None or container is None or (is_listed and part.order):
            return arrays[0]
        if container is dict:
            return {slot.name: array for slot, array in zip(part.slots, arrays)}
        return container(arrays[0] if is_listed else arrays)

    def packed(out: np.ndarray) -> Any:
        arrays = (_array_of(slot, out[own]) for slot, own in zip(slots, ranges))
        groups = [held(part, [next(arrays) for _ in part.slots]) for part in parts]
        return groups[0] if len(groups) == 1 else tuple(groups)

    return container if container and is_listed and len(parts) == 1 and not slots[0].is_complex else packed


def _at_point(loop: Loop, pack: Callable[..., Any] | None, inputs: bytes) -> Any:
    loop.rows_left -= _ROWS_PER_CALL
    if loop.rows_left < 0:
        loop.compile()
    kernel = loop.kernel
    if pack is None:
        value = kernel.packed(kernel.settings, inputs, None, 1)
        return _at_point(loop.fallback, pack, inputs) if value != value and loop.as_written else float64(value)
    out = empty(loop.outputs)
    kernel.packed(kernel.settings, inputs, _pointer_to(out), 1)
    return _at_point(loop.fallback, pack, inputs) if loop.as_written and isnan(out[0]) else pack(out)


def quick_call(
    loop: Loop, slots: Sequence[Slot], pack: Callable[..., Any] | None, otherwise: Callable[..., Any]
) -> Any:
    """Serves one point, or short vectors of doubles, in few Python steps. Without `pack` there is one output."""
    count, outputs, run = len(slots), loop.outputs, loop.kernel.packed
    pack_numbers, are_numbers = struct.Struct(f"{count}d").pack, _NUMBERS.issuperset
    longest = min(_MOST_PACKED // max(count, 1), loop.rows_per_thread)

    def on_numbers_or_vectors(*values: Any, **named: Any) -> Any:
        if named or len(values) != count:
            return otherwise(*values, **named)
        rows, has_numbers = -1, False
        for value in values:
            if type(value) is float or type(value) in _NUMBERS:
                has_numbers = True
            elif (
                type(value) is ndarray
                and value.dtype is DOUBLE
                and value.ndim == 1
                and (rows < 0 or len(value) == rows)
            ):
                rows = len(value)
            else:
                return otherwise(*values)
        if rows > longest or rows > loop.rows_left or not rows:
            return otherwise(*values)
        try:
            if rows < 0:
                return _at_point(loop, pack, pack_numbers(*values))
            columns = (
                [v.tobytes() if type(v) is ndarray else _packed_number(v) * rows for v in values]
                if has_numbers
                else map(ndarray.tobytes, values)
            )
        except struct.error:  # A whole number beyond the doubles.
            return otherwise(*values)
        loop.rows_left -= rows
        out = empty(rows) if pack is None else empty((outputs, rows))
        run(loop.kernel.settings, b"".join(columns), _pointer_to(out), rows)
        if loop.as_written and isnan((first := out if pack is None else out[0])[first.argmax()]):  # NaN is the largest.
            return otherwise(*values)
        return out if pack is None else pack(out)

    def on_arrays(*values: Any, **named: Any) -> Any:
        if named or len(values) != count:
            return otherwise(*values, **named)
        inputs = []
        for slot, value in zip(slots, values):
            if type(value) is ndarray and value.dtype is DOUBLE and value.shape == slot.shape:
                inputs.append(value.tobytes())
            elif type(value) in _NUMBERS and not slot.shape:
                inputs.append(_packed_number(float(value)))
            elif type(value) in (list, tuple) and slot.shape == (len(value),) and are_numbers(map(type, value)):
                inputs.append(np.array(value, float).tobytes())
            else:
                return otherwise(*values)
        return _at_point(loop, pack, b"".join(inputs))

    return on_arrays if any(slot.shape for slot in slots) else on_numbers_or_vectors
