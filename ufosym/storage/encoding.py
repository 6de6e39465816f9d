"""From settings and fitted state to JSON data. What JSON lacks is an object whose "type" says what it stands for."""

import dataclasses
import datetime
import math
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from ufosym.core.errors import UnsupportedError
from ufosym.core.tree_json import TreeWriter
from ufosym.functions.table import FUNCTIONS, Function
from ufosym.storage.tags import is_estimator, tag_of


class Encoder:
    """Encodes values. Their formulas gather in `trees`."""

    def __init__(self) -> None:
        self.trees = TreeWriter()

    def encode(self, value: Any) -> Any:
        match value:
            case Enum():
                return {"type": "enum", "class": tag_of(type(value)), "name": value.name}
            case np.generic() if not isinstance(value, str):
                return {**self._array(np.asarray(value)), "type": "scalar"}
            case None | bool() | int() | str():
                return value
            case float():
                return value if math.isfinite(value) else {"type": "float", "text": repr(value)}
            case sp.Basic():
                return {"type": "formula", "node": self.trees.add(value)}
            case tuple() if hasattr(value, "_fields"):
                return self._object(value, value._asdict())  # type: ignore[attr-defined]
            case list():
                return self._each(value)
            case tuple() | set() | frozenset():
                return {"type": type(value).__name__, "items": self._each(value)}
            case range():
                return {"type": "range", "items": [value.start, value.stop, value.step]}
            case Mapping():
                return {"type": "dict", "items": [self._each(pair) for pair in value.items()]}
            case np.ndarray():
                return self._array(value)
            case np.random.RandomState():
                return {"type": "random", "state": self.encode(value.get_state())}
            case PurePath():
                return {"type": "path", "text": str(value)}
            case Function():
                return self._function(value)
            case FunctionType() | BuiltinFunctionType() | MethodType():
                raise UnsupportedError(f"A model file holds no code, so not the function {value.__name__}.")
        if type(value).__module__.partition(".")[0] == "pint":  # A unit, which `units` takes as text too.
            return format(value, "D")
        return self._table_part(value) or self._object(value)

    def _each(self, values: Iterable[Any]) -> list[Any]:
        return [self.encode(value) for value in values]

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind not in "biufOU":
            raise UnsupportedError(f"A model file cannot hold an array of {array.dtype}.")
        # The layout decides the order of a matrix product's sums, and so its last bit.
        order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        dtype = "str" if array.dtype.kind == "U" else array.dtype.name
        items = self._each(array.ravel(order).tolist())
        return {"type": "array", "dtype": dtype, "shape": list(array.shape), "order": order, "items": items}

    def _table_part(self, value: Any) -> dict[str, Any] | None:
        match value:
            case pd.DataFrame():
                columns = [self._array(column.to_numpy()) for _, column in value.items()]
                names, index = self.encode(value.columns), self.encode(value.index)
                kind = "front" if type(value).__name__ == "FrontTable" else "table"
                return {"type": kind, "names": names, "index": index, "columns": columns}
            case pd.Series():
                name, index, values = self._each([value.name, value.index, value.to_numpy()])
                return {"type": "series", "name": name, "index": index, "values": values}
            case pd.Index():
                return {"type": "index", "names": self._each(value.names), "items": self._each(value.tolist())}
            case pd.Interval():
                return {"type": "interval", "items": self._each([value.left, value.right, value.closed])}
            case datetime.date():
                return {"type": "time" if isinstance(value, datetime.datetime) else "date", "text": value.isoformat()}
        return None

    def _function(self, entry: Function) -> dict[str, Any]:
        if FUNCTIONS.get(entry.name) is entry:
            return {"type": "function", "name": entry.name}
        argument = sp.Symbol("u")
        definition = self._each([argument, entry.form(argument), entry.cost])
        return {"type": "function", "name": entry.name, "definition": definition}

    def _object(self, value: Any, state: Mapping[str, Any] | None = None) -> dict[str, Any]:
        tag = tag_of(type(value))
        if dataclasses.is_dataclass(value) and not is_estimator(type(value)):
            state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        encoded = {}
        for key, item in (vars(value) if state is None else state).items():
            if isinstance(getattr(type(value), key, None), cached_property):
                continue
            try:
                encoded[key] = self.encode(item)
            except UnsupportedError as error:
                raise UnsupportedError(f"{type(value).__name__}.{key}: {error}") from None
        return {"type": "object", "class": tag, "state": encoded}
