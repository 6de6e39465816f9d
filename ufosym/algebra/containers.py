"""Matrices, arrays, dicts, sets, lists and vectors of formulas: their entries, and the same kind with new entries."""

import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import sympy as sp
from sympy.tensor.array import NDimArray

from ufosym.core.routine import Routine

_MATRIX_OPERATIONS = (sp.MatMul, sp.MatAdd, sp.MatPow, sp.Transpose, sp.Adjoint, sp.BlockDiagMatrix, sp.HadamardProduct)


def _is_from(value: Any, package: str, *names: str) -> bool:
    """These packages are slow to import, and whoever passes one of their objects has done so already."""
    return package in sys.modules and any(
        base.__name__ in names and base.__module__.startswith(package) for base in type(value).__mro__
    )


def _is_mechanics_vector(value: Any) -> bool:
    return _is_from(value, "sympy.physics.vector", "Vector", "Dyadic")


def _is_matrix_equation(value: Any) -> bool:
    return isinstance(value, sp.Eq) and all(isinstance(side, sp.MatrixBase) for side in value.args)


def mapped(function: Callable[[Any], Any], container: Any) -> Any:
    """A container of the same kind, with `function` applied to each entry. Anything else is an entry itself.

    >>> mapped(abs, {"a": [-1, (-2, 3)]})
    {'a': [1, (2, 3)]}
    """
    if type(container) in (sp.Add, sp.Mul):
        return function(container)

    def inner(part: Any) -> Any:
        return mapped(function, part)

    if isinstance(container, sp.MatrixBase) or _is_mechanics_vector(container):
        return container.applyfunc(function)
    if isinstance(container, NDimArray):
        return container.applyfunc(function) if container.shape else type(container)(function(container[()]))
    if isinstance(container, sp.BlockMatrix) and not isinstance(container, sp.BlockDiagMatrix):
        return sp.BlockMatrix(inner(container.blocks.tolist()))
    if isinstance(container, _MATRIX_OPERATIONS):
        return container.func(*map(inner, container.args))
    if isinstance(container, Mapping | sp.Dict):
        pairs = {key: inner(value) for key, value in container.items()}
        kind: Any = type(container) if type(container) in (sp.Dict, OrderedDict) else dict
        return kind(pairs)
    if _is_from(container, "pandas", "Series", "DataFrame"):
        return container.map(function)
    if isinstance(container, list | tuple | set | frozenset):
        return getattr(container, "_make", type(container))(map(inner, container))
    if isinstance(container, sp.Tuple | sp.FiniteSet | sp.Interval | sp.Union | sp.Quaternion):
        return container.func(*map(inner, container.args))
    if _is_matrix_equation(container):
        return sp.Eq(*map(inner, container.args), evaluate=False)
    if isinstance(container, np.ndarray):
        return np.array([inner(part) for part in container.ravel().tolist()], object).reshape(container.shape)
    if isinstance(container, Routine):
        lines = tuple((name, function(value)) for name, value in container.assignments)
        return Routine(container.inputs, lines, inner(container.outputs))
    if _is_from(container, "sympy.vector", "BasisDependent"):
        return sum((function(value) * base for base, value in container.components.items()), container.zero)
    return function(container)


def formulas_in(container: Any) -> list[Any]:
    """Each distinct entry once."""
    found: dict[Any, None] = {}
    mapped(lambda entry: found.setdefault(entry) or entry, container)
    return list(found)


def paired_entries(a: Any, b: Any, place: tuple[Hashable, ...] = ()) -> Iterator[tuple[tuple[Hashable, ...], Any, Any]]:
    """The entries at each place of two containers. Where their shapes differ, the containers there are the pair."""
    if _is_mechanics_vector(a) and _is_mechanics_vector(b):
        frames = [part[1] if len(part) == 2 else part[1].args[0][1] for side in (a, b) for part in side.args]
        a, b = (side.to_matrix(frames[0]) if frames else sp.S.Zero for side in (a, b))
    first, second = _by_key(a), _by_key(b)
    if first is not None and second is not None and _is_from(a, "sympy.vector", "BasisDependent"):
        first, second = (dict.fromkeys(first | second, sp.S.Zero) | side for side in (first, second))
    if first is None or second is None or first.keys() != second.keys():
        yield place, a, b
    else:
        for key, entry in first.items():
            yield from paired_entries(entry, second[key], (*place, key))


def _by_key(container: Any) -> dict[Hashable, Any] | None:
    if isinstance(container, sp.MatrixExpr) and not container.has(sp.MatrixSymbol):
        container = container.doit().as_explicit()
    if isinstance(container, sp.MatrixBase | NDimArray | np.ndarray):
        return {index: container[index] for index in np.ndindex(*map(int, container.shape))}
    if isinstance(container, Mapping | sp.Dict) or _is_from(container, "pandas", "Series", "DataFrame"):
        return dict(container.items())
    if isinstance(container, list | tuple | sp.Tuple):
        return dict(enumerate(container))
    if isinstance(container, sp.Quaternion) or _is_matrix_equation(container):
        return dict(enumerate(container.args))
    return dict(container.components) if _is_from(container, "sympy.vector", "BasisDependent") else None


def is_container(value: Any) -> bool:
    is_set = isinstance(value, set | frozenset | sp.FiniteSet)
    return is_set or _is_mechanics_vector(value) or _by_key(value) is not None
