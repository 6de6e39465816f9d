"""The way into a compiled formula: a built-in function, since on few rows a Python frame costs more than the formula.

It serves plain numbers and short vectors of doubles itself, and hands every other call to Python.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir

from ufosym.export.native import call_at, counting, load_for_good
from ufosym.export.ufuncs import COLUMN, Kernel
from ufosym.kernels.vector.lanes import DOUBLE, INTEGER, Lanes

_VOID, _NULL = ir.VoidType(), INTEGER(0)
_FAST_CALL_WITH_KEYWORDS = 0x82  # METH_FASTCALL | METH_KEYWORDS
# Places of fields, in words: of any object, of a float (which a float64 is too), and of PyArrayObject.
_HEAD = object.__basicsize__ // 8
_TYPE, _VALUE, _AXES, _SHAPE, _DTYPE = (_HEAD + k for k in (-1, 0, 1, 2, 5))
_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


class Shortcut(ctypes.Structure):
    """Vectors of up to `longest` rows go straight to `ufunc`, until they have used up `rows_left`."""

    _fields_ = [("ufunc", ctypes.py_object), ("longest", ctypes.c_int64), ("rows_left", ctypes.c_int64)]


class _Method(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = [("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p)]


class _EntryWriter:
    """Writes entry(settings, arguments, count, keywords), in which each Python object is its address."""

    def __init__(self, width: int) -> None:
        self.function = ir.Function(ir.Module(), ir.FunctionType(INTEGER, [INTEGER] * 4), "entry")
        self.builder, self.width = ir.IRBuilder(self.function.append_basic_block()), width
        settings, self.arguments, self.count, self.keywords = self.function.args
        words = self.python("PyBytes_AsString", self.python("PyTuple_GetItem", settings, INTEGER(0)))
        self.block, self.inputs, self.outputs, self.pack, self.otherwise, self.shortcut = (
            self.word(words, k) for k in range(6)
        )

    def cell(self, address: ir.Value, place: ir.Value | int, kind: ir.Type = INTEGER) -> ir.Value:
        index = INTEGER(place) if isinstance(place, int) else place
        return self.builder.gep(self.builder.inttoptr(address, kind.as_pointer()), [index])

    def word(self, address: ir.Value, place: ir.Value | int) -> ir.Value:
        return self.builder.load(self.cell(address, place))

    def is_not(self, address: ir.Value, *objects: object) -> ir.Value:
        first, *others = (self.builder.icmp_unsigned("!=", address, INTEGER(id(item))) for item in objects)
        for other in others:
            first = self.builder.and_(first, other)
        return first

    def python(self, name: str, *arguments: ir.Value, returns: ir.Type = INTEGER) -> ir.Value:
        address: Any = ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value
        return call_at(self.builder, address, returns, *arguments)

    def hand_over(self, target: ir.Value) -> None:
        self.builder.ret(self.python("PyObject_Vectorcall", target, self.arguments, self.count, self.keywords))

    def decline_if(self, condition: ir.Value) -> None:
        with self.builder.if_then(condition):
            self.hand_over(self.otherwise)

    def checked(self, made: ir.Value) -> ir.Value:
        """A null object means that memory ran out, and the exception is set."""
        with self.builder.if_then(self.builder.icmp_unsigned("==", made, _NULL)):
            self.builder.ret(made)
        return made

    def longest_vector(self) -> ir.Value:
        """-1 if all the arguments are numbers."""
        b = self.builder
        longest = b.alloca(INTEGER)
        b.store(INTEGER(-1), longest)
        with counting(b, self.inputs) as place:
            argument = self.word(self.arguments, place)
            kind = self.word(argument, _TYPE)
            with b.if_then(self.is_not(kind, float, np.float64, int)):
                self.decline_if(self.is_not(kind, np.ndarray))
                axes = b.load(b.bitcast(self.cell(argument, _AXES), ir.IntType(32).as_pointer()))
                is_other_type = self.is_not(self.word(argument, _DTYPE), np.dtype(float))
                self.decline_if(b.or_(is_other_type, b.icmp_signed("!=", axes, axes.type(1))))
                rows, most = self.word(self.word(argument, _SHAPE), 0), b.load(longest)
                b.store(b.select(b.icmp_signed(">", rows, most), rows, most), longest)
        return b.load(longest)

    def run_vectors(self, rows: ir.Value) -> None:
        b = self.builder
        ufunc, longest, left = (self.word(self.shortcut, k) for k in range(3))
        self.decline_if(b.or_(b.icmp_signed(">", rows, longest), b.icmp_signed(">", rows, left)))
        b.store(b.sub(left, rows), self.cell(self.shortcut, 2))
        self.hand_over(ufunc)

    def unboxed(self, number: ir.Value) -> ir.Value:
        b, value = self.builder, self.python("PyFloat_AsDouble", number, returns=DOUBLE)
        may_have_failed = b.fcmp_ordered("==", value, DOUBLE(-1))  # An int can be beyond the doubles.
        with b.if_then(may_have_failed), b.if_then(b.icmp_unsigned("!=", self.python("PyErr_Occurred"), _NULL)):
            b.ret(_NULL)
        return value

    def boxed(self, column: ir.Value) -> ir.Value:
        number = self.checked(self.python("PyType_GenericAlloc", INTEGER(id(np.float64)), INTEGER(0)))
        self.builder.store(self.builder.load(column), self.cell(number, _VALUE, DOUBLE))
        return number

    def run_numbers(self) -> None:
        b, width, operands = self.builder, INTEGER(self.width), self.builder.add(self.inputs, self.outputs)
        columns, buffers = b.alloca(COLUMN, operands), b.alloca(DOUBLE, b.mul(operands, width))
        with counting(b, operands) as place:
            b.store(b.gep(buffers, [b.mul(place, width)]), b.gep(columns, [place]))
        with counting(b, self.inputs) as place:
            value = self.unboxed(self.word(self.arguments, place))
            Lanes.broadcast(b, value, self.width).store(buffers, b.mul(place, width))
        call_at(b, self.block, _VOID, columns, width)
        results = b.gep(columns, [self.inputs])
        with b.if_then(b.not_(self.is_not(self.pack, None))):
            b.ret(self.boxed(b.load(results)))
        numbers = self.checked(self.python("PyTuple_New", self.outputs))
        with counting(b, self.outputs) as place:
            self.python("PyTuple_SetItem", numbers, place, self.boxed(b.load(b.gep(results, [place]))), returns=_VOID)
        packed = self.python("PyObject_CallOneArg", self.pack, numbers)
        self.python("Py_DecRef", numbers, returns=_VOID)
        b.ret(packed)

    def write(self) -> ir.Function:
        b = self.builder
        self.decline_if(b.or_(b.icmp_signed("!=", self.count, self.inputs), b.icmp_signed("!=", self.keywords, _NULL)))
        rows = self.longest_vector()
        with b.if_then(b.icmp_signed(">=", rows, INTEGER(0))):
            self.run_vectors(rows)
        self.run_numbers()
        return self.function


@cache
def _method(width: int) -> _Method:
    return _Method(b"formula", load_for_good(_EntryWriter(width).write()), _FAST_CALL_WITH_KEYWORDS, None)


def entry(kernel: Kernel, pack: Callable[[Any], Any] | None, shortcut: Shortcut, otherwise: Callable[..., Any]) -> Any:
    """The built-in function. On numbers it returns `pack` of the tuple of outputs or, without `pack`, the first."""
    method = _method(kernel.width)
    words = (kernel.address, kernel.inputs, kernel.outputs, id(pack), id(otherwise), ctypes.addressof(shortcut))
    # The function owns all that the words point at.
    settings = (np.array(words, np.uint64).tobytes(), kernel, pack, otherwise, shortcut, method)
    return _new_builtin(ctypes.byref(method), settings, None)
