"""From JSON data back to settings and fitted state. Nothing that the data names is called."""

import dataclasses
import datetime
import inspect
from collections.abc import Sequence
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from ufosym.core.errors import LimitError
from ufosym.core.tree_json import read_trees
from ufosym.functions.table import FUNCTIONS, Function
from ufosym.storage.migration import from_format_1
from ufosym.storage.tags import class_of, is_estimator, require_sound
from ufosym.syntax.limits import call_is_too_large, power_is_too_large

_DTYPES = {"bool", "object", "str", "float16", "float32", "float64"}
_DTYPES |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset, "dict": dict}
_FROM_TEXT: dict[str, Any] = {"float": float, "path": Path, "time": pd.Timestamp, "date": datetime.date.fromisoformat}
_LONGEST_RANGE = 1_000_000


class Decoder:
    """Undoes an `Encoder`. Data that it could not have written raises an error."""

    def __init__(self, nodes: Sequence[Sequence[Any]], version: int) -> None:
        self._trees = read_trees(nodes, _refuse_huge_constant)
        self._version = version

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        kind, parts = data["type"], {key: self.decode(part) for key, part in data.items() if key != "state"}
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](parts["items"])
        if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](parts["text"])
        match kind:
            case "formula":
                return self._trees[parts["node"]]
            case "object":
                tag, state = parts["class"], {key: self.decode(part) for key, part in data["state"].items()}
                if self._version == 1:
                    tag, state = from_format_1(tag, state)
                return _instance(class_of(tag), state)
            case "enum" if issubclass(members := class_of(parts["class"]), Enum):
                return members[parts["name"]]
            case "array":
                return _array(parts)
            case "scalar":
                return _array(parts)[()]
            case "range" if len(steps := range(*parts["items"])) <= _LONGEST_RANGE:
                return steps
            case "random":
                return _generator(self.decode(data["state"]))
            case "function":
                return _function(parts["name"], *parts.get("definition", ()))
        return _table_part(kind, parts)


def _refuse_huge_constant(node: sp.Basic) -> None:
    """Reading 9**9**9 costs nothing, but the first `subs` on it would never end."""
    if node.is_Pow:
        huge = power_is_too_large(*node.args)
    else:
        huge = node.is_Function and any(call_is_too_large(type(node).__name__, part) for part in node.args)
    if huge:
        raise LimitError("A formula holds a constant that is too large to compute.")


def _array(parts: dict[str, Any]) -> np.ndarray:
    if parts["dtype"] not in _DTYPES:
        raise ValueError(f"an array has the type {parts['dtype']!r}")
    items = parts["items"]
    flat = np.array(items, str) if parts["dtype"] == "str" else np.fromiter(items, parts["dtype"], len(items))
    return flat.reshape(parts["shape"], order=parts["order"])


def _generator(state: tuple[Any, ...]) -> np.random.RandomState:
    if not 0 <= state[2] <= len(state[1]):  # NumPy does not check the position.
        raise ValueError("a random state is out of range")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _substitute(body: sp.Expr, symbol: sp.Symbol, argument: sp.Expr) -> sp.Expr:
    return body.xreplace({symbol: argument})


def _function(name: str, symbol: sp.Symbol | None = None, body: sp.Expr | None = None, cost: float = 0.0) -> Function:
    return FUNCTIONS[name] if body is None else Function(name, partial(_substitute, body, symbol), cost)


def _table_part(kind: str, parts: dict[str, Any]) -> Any:
    match kind:
        case "table" | "front":
            from ufosym.estimators.display import FrontTable

            table = pd.DataFrame(dict(enumerate(parts["columns"])), parts["index"]).set_axis(parts["names"], axis=1)
            return FrontTable(table) if kind == "front" else table
        case "series":
            return pd.Series(parts["values"], parts["index"], name=parts["name"])
        case "index":
            return pd.Index(parts["items"]).set_names(parts["names"])
        case "interval":
            return pd.Interval(*parts["items"])
    raise ValueError(f"a value has the type {kind!r}")


def _defaults(kind: Any) -> dict[str, Any]:
    defaults = {}
    if is_estimator(kind):
        settings = inspect.signature(kind).parameters.values()
        defaults = {setting.name: setting.default for setting in settings if setting.default is not setting.empty}
    for field in dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ():
        if field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
        elif field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
    return defaults


def _instance(kind: Any, state: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return kind(**state)
    state = _defaults(kind) | state  # A setting or a field that is newer than the file takes its default.
    if not is_estimator(kind) and hasattr(kind, "__dataclass_fields__"):
        odd = state.keys() ^ {field.name for field in dataclasses.fields(kind)}
        if odd:
            raise ValueError(f"a {kind.__name__} differs from this version's in {', '.join(sorted(odd))}")
    instance = object.__new__(kind)
    for name, value in state.items():
        if name.startswith("__") or inspect.isroutine(getattr(kind, name, None)):
            raise ValueError(f"a {kind.__name__} has a value in place of {name}")
        object.__setattr__(instance, name, value)
    require_sound(instance)
    return instance
