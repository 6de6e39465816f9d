"""The `ranges` that users give, and the box that they make."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.numerics.intervals import enclose

Ranges = Mapping[Any, tuple[float, float]]  # Keys are symbols or names.
Box = dict[sp.Symbol, tuple[float, float]]


def read_ranges(ranges: Ranges | None, symbols: Iterable[sp.Symbol]) -> Box:
    """The ranges of those of `symbols` that have one. Keys match by name, and keys for other symbols are ignored.

    >>> read_ranges({"x": (0, sp.oo), "y": (1, 2)}, [sp.Symbol("x")])
    {x: (0.0, inf)}
    """
    if ranges is None:
        return {}
    if not isinstance(ranges, Mapping):
        raise SettingError(f"ranges must be a dict from a symbol or a name to (low, high), not {ranges!r}.")
    ends = {key: _read_ends(key, pair) for key, pair in ranges.items()}
    by_name = {key if isinstance(key, str) else key.name: pair for key, pair in ends.items()}
    box = {symbol: ends.get(symbol, by_name[symbol.name]) for symbol in symbols if symbol.name in by_name}
    for symbol, (low, high) in box.items():
        allowed = enclose(symbol, {})
        if high < allowed.low or low > allowed.high:
            raise SettingError(f"The range of {symbol}, ({low}, {high}), contradicts the symbol's own assumptions.")
    return box


def _read_ends(key: Any, pair: Any) -> tuple[float, float]:
    if not isinstance(key, str | sp.Symbol):
        raise SettingError(f"A key of ranges must be a symbol or a name, not {key!r}.")
    try:
        low, high = (math.nan if isinstance(end, str) else float(end) for end in pair)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high or low == math.inf or high == -math.inf:
        raise SettingError(f"The range of {key} must be two numbers (low, high) with low <= high, not {pair!r}.")
    return low, high


def ends_of(symbol: sp.Symbol, box: Box) -> tuple[float, float]:
    """The ends that both the box and the symbol's assumptions allow."""
    given, assumed = box.get(symbol, (-math.inf, math.inf)), enclose(symbol, {})
    return max(given[0], assumed.low), min(given[1], assumed.high)
