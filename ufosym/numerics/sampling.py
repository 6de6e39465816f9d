"""The one source of test points: `sample` covers a box evenly, for measuring errors; `scattered` and `on_edges` go to
many scales and to special values, for refuting identities."""

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ufosym.numerics.ranges import Box, ends_of

Point = dict[sp.Symbol, Any]

_OPEN_DECADES = 2  # An unbounded side is sampled from 10**-2 to 10**2 away from its start.
_SCALES = (1, 3, 10, 1, 100, 3, 0.1, 1e4, 1, 1e-3, 30, 1e-7, 1e9)


def bounds(symbols: Sequence[sp.Symbol], box: Box) -> np.ndarray:
    """Shape (2, symbols): the ends that both the ranges and the symbols' assumptions allow."""
    return np.array([ends_of(symbol, box) for symbol in symbols]).reshape(-1, 2).T


def _column(low: float, high: float, rows: int, rng: np.random.Generator, edges: float) -> np.ndarray:
    if math.isinf(low) or math.isinf(high):
        away = 10 ** rng.uniform(-_OPEN_DECADES, _OPEN_DECADES, rows)
        if math.isinf(low) and math.isinf(high):
            return away * rng.choice([-1, 1], rows)
        return low + away * max(1, abs(low)) if math.isinf(high) else high - away * max(1, abs(high))
    share = rng.random(rows)
    values = low * (1 - share) + high * share
    near, far = sorted((abs(low), abs(high)))
    if (low > 0 or high < 0) and far > 30 * near > 1e-300:  # Each decade of a wide range gets its share.
        values = np.where(rng.random(rows) < 0.8, math.copysign(1, low) * near ** (1 - share) * far**share, values)
    ends = [end if abs(end) > 1e-300 or end == 0 else (high - low) * 1e-6 * np.sign(end) for end in (low, high)]
    return np.where(rng.random(rows) < edges, rng.choice(ends, rows), values)


def allowed(X: np.ndarray, symbols: Sequence[sp.Symbol], ends: np.ndarray) -> np.ndarray:
    """The nearest points that lie in the box and give whole symbols whole values."""
    whole = np.array([bool(symbol.is_integer) for symbol in symbols], dtype=bool)
    return np.where(whole, np.clip(np.round(X), np.ceil(ends[0]), np.floor(ends[1])), np.clip(X, *ends))


def sample(symbols: Sequence[sp.Symbol], box: Box, rows: int, rng: np.random.Generator, edges: float = 0) -> np.ndarray:
    """Shape (rows, symbols). Each coordinate lies on an end of its range with probability `edges`."""
    ends = bounds(symbols, box)
    X = np.array([_column(low, high, rows, rng, edges) for low, high in ends.T]).reshape(len(symbols), rows).T
    return allowed(X, symbols, ends)


def sample_with_edges(symbols: Sequence[sp.Symbol], box: Box, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Three quarters inside the box; the rest on its faces and corners, where errors tend to be worst."""
    shares = ((rows - rows // 8 * 2, 0), (rows // 8, 0.5), (rows // 8, 1))
    return np.vstack([sample(symbols, box, count, rng, edges) for count, edges in shares])


def _draw(rng: random.Random, low: float, high: float, scale: float, side: int) -> float:
    """About `scale` away from zero or from an end, on the given side of it if the range allows."""
    if math.isfinite(high - low) and (scale in (1, 3, 10) or high - low < scale):
        return rng.uniform(low, high)
    offset = scale * rng.uniform(0.02, 1)
    anchor = min(max(0.0, low), high) if scale >= 1 or not math.isfinite(high - low) else rng.choice((low, high))
    inside = (u for u in (anchor + side * offset, anchor - side * offset) if low <= u <= high)
    return next(inside, min(max(anchor + offset, low), high))


def _conform(symbol: sp.Symbol, value: float, rng: random.Random, low: float, high: float) -> Any:
    """The nearest value that the symbol's assumptions allow, or None."""
    if symbol.is_integer:
        start = round(value) + rng.randint(-2, 2)
        allowed = (n for step in range(40) for n in (start + step, start - step) if low <= n <= high)
        return next((n for n in allowed if sp.check_assumptions(sp.Integer(n), symbol)), None)
    if symbol.is_imaginary or (symbol.is_complex and not symbol.is_real):
        return complex(0 if symbol.is_imaginary else rng.uniform(-2, 2), value or 1)
    return None if value == 0 and symbol.is_zero is False else value


def _points(symbols: Sequence[sp.Symbol], box: Box, count: int, draw: Any) -> Iterator[Point]:
    """`draw(rng, index, symbol, low, high)` proposes each coordinate. The points are the same on every run."""
    rng, ends = random.Random(0), {symbol: ends_of(symbol, box) for symbol in symbols}
    for index in range(count):
        point = {symbol: _conform(symbol, draw(rng, index, symbol, *pair), rng, *pair) for symbol, pair in ends.items()}
        if None not in point.values():
            yield point


def scattered(
    symbols: Sequence[sp.Symbol],
    box: Box,
    count: int,
    scales: Sequence[float] = _SCALES,
    landmarks: Sequence[float] = (),
) -> Iterator[Point]:
    """Points in general position, of which a third are positive throughout, for logarithms and roots.

    At first all symbols take each scale in turn, three times and with both signs. Later each also takes a scale of its
    own, and goes just beside the `landmarks`, where a branch may change.

    >>> x = sp.Symbol("x")
    >>> all(2 <= point[x] <= 3 for point in scattered([x], {x: (2, 3)}, 50))
    True
    """
    sides: dict[tuple[sp.Symbol, float], int] = {}

    def draw(rng: random.Random, index: int, symbol: sp.Symbol, low: float, high: float) -> float:
        is_late = index >= 3 * len(scales)
        if landmarks and is_late and index % 3 == 2:
            near = rng.choice(landmarks) * rng.choice((1, 1, -1))
            near *= 1 + rng.uniform(-1, 1) * rng.choice((1e-6, 1e-2, 1))
            if near and low <= near <= high and math.isfinite(near):
                return near
        scale = rng.choice(scales) if is_late and index // 3 % 2 else scales[index % len(scales)]
        if index % 3 == 0 or is_late:
            return _draw(rng, low, high, scale, rng.choice((1, -1)) if index % 3 else 1)
        side = sides[symbol, scale] = -sides.get((symbol, scale), rng.choice((1, -1)))
        return _draw(rng, low, high, scale, side)

    return _points(symbols, box, count, draw)


def on_edges(symbols: Sequence[sp.Symbol], box: Box, count: int, landmarks: Sequence[float]) -> Iterator[Point]:
    """Points whose coordinates are 0, 1, an end of the range or a landmark, of either sign."""

    def draw(rng: random.Random, index: int, symbol: sp.Symbol, low: float, high: float) -> float:
        special = rng.choice([0.0, 1.0, -1.0, low, high, *landmarks]) * rng.choice((1, 1, -1))
        is_allowed = low <= special <= high and math.isfinite(special)
        return special if is_allowed else _draw(rng, low, high, 3, rng.choice((1, -1)))

    return _points(symbols, box, count, draw)


def is_in_general_position(point: Point, symbols: Sequence[sp.Symbol]) -> bool:
    """Whether no coordinate is a round number, so that a missing value there shows a stretch and not a hole."""
    return not any(isinstance(u := point[symbol], int) or float(f"{abs(u):.9g}") == abs(u) for symbol in symbols)


def yardstick(values: np.ndarray, share: float = 1e-3) -> np.ndarray:
    """What errors are relative to: each value's size, but at least a share of the median if there is a root."""
    sizes = np.abs(values)
    if values.min() > 0 or values.max() < 0:
        return sizes
    return np.maximum(sizes, share * np.median(sizes[sizes > 0]) if sizes.any() else 1.0)
