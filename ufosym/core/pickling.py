"""Pickles and copies that keep each formula node for node.

sympy evaluates a tree as it unpickles it, which multiplies out (x - centre)/width and so changes the last digits.
"""

import io
import pickle
from typing import Any

import sympy as sp

from ufosym.core.tree_json import COMPOUNDS, compound


class _Packer(pickle.Pickler):
    """Code is left `outside`, for the caller's pickler: cloudpickle can write a lambda, and this one cannot."""

    def __init__(self, file: io.BytesIO, owner: object) -> None:
        super().__init__(file)
        self.owner, self.outside = owner, list[object]()

    def persistent_id(self, item: object) -> int | None:
        if item is self.owner or (callable(item) and not isinstance(item, sp.Basic)):
            self.outside.append(item)
            return len(self.outside) - 1
        return None

    def reducer_override(self, item: Any) -> Any:
        return (compound, (type(item), item.args)) if type(item) in COMPOUNDS else NotImplemented


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: bytes, outside: list[object]) -> None:
        super().__init__(io.BytesIO(packed))
        self.outside = outside

    def persistent_load(self, place: int) -> object:
        return self.outside[place]


class KeepsTrees:
    """A base for objects that hold formulas, at any depth."""

    def __getstate__(self) -> dict[str, Any]:
        packer = _Packer(file := io.BytesIO(), self)
        packer.dump(vars(self))
        return {"packed": file.getvalue(), "outside": packer.outside}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_Unpacker(**state).load())


def holds_trees(value: object) -> bool:
    """Whether it is a formula, or a plain container with one in it."""
    if isinstance(value, dict):
        return holds_trees(list(value.items()))
    return any(map(holds_trees, value)) if isinstance(value, list | tuple | set) else isinstance(value, sp.Basic)


def tree_copy(value: Any) -> Any:
    """A deep copy with each formula as it was."""
    packer = _Packer(file := io.BytesIO(), owner=file)
    packer.dump(value)
    return _Unpacker(file.getvalue(), packer.outside).load()
