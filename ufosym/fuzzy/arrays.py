"""Arrays of numbers: reading a user's, and making Hebb's weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ufosym.core.errors import DataError


def read_numbers(name: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of numbers: {error}") from None


def read_array(name: str, values: Any, *shape: int | None) -> np.ndarray:
    """Finite numbers of a shape in which None is any length. No values give zeros."""
    array = np.zeros([n or 0 for n in shape]) if values is None else read_numbers(name, values)
    if array.ndim != len(shape) or any(n not in (None, length) for n, length in zip(shape, array.shape)):
        wanted = ", ".join("any" if n is None else str(n) for n in shape)
        raise DataError(f"{name} must have shape ({wanted}), not {array.shape}.")
    if not np.isfinite(array).all():
        raise DataError(f"{name} holds a value that is not finite.")
    return array


def read_square(name: str, values: Any, axes: int = 2) -> np.ndarray:
    array = read_array(name, values, *[None] * axes)
    if array.shape[-1] != array.shape[-2] or not array.size:
        raise DataError(f"{name} must be square and not empty, but the shape is {array.shape}.")
    return array


def hebb(patterns: ArrayLike) -> np.ndarray:
    """Hebb's weights for patterns of -1 and 1, one a row: patterns.T @ patterns/neurons, with a zero diagonal."""
    stored = read_array("patterns", patterns, None, None)
    if not stored.size or (abs(stored) != 1).any():
        raise DataError("patterns must hold only -1 and 1.")
    return (stored.T @ stored - len(stored) * np.eye(stored.shape[1])) / stored.shape[1]
