"""The arguments and results of an exported function: each is a number or an array."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from ufosym.core.errors import SettingError, UnsupportedError
from ufosym.export.names import name_of

ARRAY_SYMBOLS = (sp.MatrixSymbol, sp.IndexedBase)
ARRAY_ENTRIES = (MatrixElement, sp.Indexed)
_NO_GROUP = (str, bytes, Mapping, set, frozenset, sp.Expr)


@dataclass(frozen=True)
class Slot:
    """Its entries stand in a row among a routine's inputs or outputs, last index fastest. `name` may be empty."""

    name: str = ""
    shape: tuple[int, ...] = ()
    is_complex: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reals(self) -> int:
        return self.size * (1 + self.is_complex)

    def indices(self) -> list[tuple[int, ...]]:
        return list(product(*map(range, self.shape)))


def shared_out(slots: Iterable[Slot], row: Sequence[Any], reals: bool = False) -> list[Sequence[Any]]:
    """The part of a row of entries, or of their real and imaginary parts, that belongs to each slot."""
    parts, start = [], 0
    for slot in slots:
        parts.append(row[start : (start := start + (slot.reals if reals else slot.size))])
    return parts


def is_group(item: object) -> bool:
    """Whether it lists things in an order."""
    return isinstance(item, sp.Tuple | sp.MatrixBase | sp.NDimArray) or (
        isinstance(item, Iterable) and not isinstance(item, _NO_GROUP)
    )


def flattened(item: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The entries of nested lists or of a matrix, and their shape. Ragged lists count as one row."""
    if isinstance(item, sp.MatrixBase):
        return list(item), item.shape
    if not is_group(item):
        return [item], ()
    parts = [flattened(part) for part in item]
    entries, shapes = [entry for part, _ in parts for entry in part], {shape for _, shape in parts}
    return entries, (len(parts), *shapes.pop()) if len(shapes) == 1 else (len(entries),)


def fixed_shape(array: sp.Expr) -> tuple[int, ...]:
    if not all(sp.sympify(size).is_Integer for size in array.shape):
        raise UnsupportedError(f"{array} has the shape {array.shape}. Only shapes that are numbers are supported.")
    return tuple(map(int, array.shape))


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _checked(entries: list[Any]) -> list[Any]:
    for entry in entries:
        if not isinstance(entry, str | sp.Expr) or (isinstance(entry, sp.Expr) and entry.is_number):
            raise SettingError(f"args must hold symbols or their names, not {entry!r}.")
    return entries


def listed_arguments(args: Any) -> list[tuple[Slot, list[Any]]]:
    """Each argument with its entries, which may still be names, or symbols for whole arrays."""
    if isinstance(args, set | frozenset):
        raise SettingError("args is a set, which has no order. Give a list.")
    if isinstance(args, Mapping):
        items = [
            (name_of(key), _names(item) if isinstance(item, str) and "," in item else item)
            for key, item in args.items()
        ]
    else:
        items = [("", item) for item in (args if is_group(args) else _names(args) if isinstance(args, str) else [args])]
    listed = []
    for name, item in items:
        if isinstance(item, set | frozenset):
            raise SettingError("args holds a set, which has no order. Give a list.")
        entries, shape = flattened(item)
        if isinstance(item, sp.MatrixBase) and 1 in shape:
            shape = (len(entries),)
        listed.append((Slot(name or ("" if shape else name_of(item)), shape), _checked(entries)))
    return listed


def _entries(array: sp.Expr, used: Mapping[sp.Basic, Sequence[int]]) -> tuple[list[sp.Basic], tuple[int, ...]]:
    """An IndexedBase with no shape is as large as the indices that the formula uses."""
    shape = fixed_shape(array) if array.shape else tuple(used.get(array, (0,)))
    return [array[index] for index in Slot("", shape).indices()], shape


def resolved_arguments(
    listed: Sequence[tuple[Slot, list[Any]]], own: Sequence[sp.Basic], used: Mapping[sp.Basic, Sequence[int]]
) -> tuple[tuple[Slot, ...], tuple[sp.Basic, ...]]:
    """The slots and all their entries. `own` lists what the formula depends on.

    A name, or a symbol that differs only in its assumptions, stands for the formula's symbol of that name.
    """
    exact, given = set(own), {entry for _, entries in listed for entry in entries}
    by_name = {name_of(symbol): symbol for symbol in own if symbol not in given}
    slots, inputs = [], list[sp.Basic]()
    for slot, entries in listed:
        start, shape = len(inputs), slot.shape
        for entry in entries:
            symbol = sp.Symbol(entry) if isinstance(entry, str) else entry
            if symbol not in exact and (symbol.is_Symbol or isinstance(symbol, sp.IndexedBase)):
                symbol = by_name.get(name_of(symbol), symbol)
            parts, inner = _entries(symbol, used) if isinstance(symbol, ARRAY_SYMBOLS) else ([symbol], ())
            inputs += parts
            if inner:
                shape = (len(inputs) - start,) if slot.shape else inner
        slots.append(Slot(slot.name, shape if math.prod(shape) == len(inputs) - start else (len(inputs) - start,)))
    for symbol, count in Counter(inputs).items():
        if count > 1:
            raise SettingError(f"args holds {symbol} twice.")
    return tuple(slots), tuple(inputs)
