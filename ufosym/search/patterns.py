"""Patterns: trees of nodes whose fields are arrays, so that one pattern spells a whole family of features."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ufosym.kernels.molds.nodes import BLOCK, DETACHED, IDENTITY, NODE, TERM, VARIABLE

Family = list[tuple[int, "Pattern"]]  # A flattened pattern: each node after the place of its parent.


class Pattern(NamedTuple):
    kind: int
    symbol: Any
    number: Any
    free: Any
    children: tuple["Pattern", ...] = ()


def term(coefficient: Any, free: Any, *factors: Pattern) -> Pattern:
    return Pattern(TERM, IDENTITY, coefficient, free, factors)


def block(function: Any, exponent: Any, *terms: Pattern) -> Pattern:
    return Pattern(BLOCK, function, exponent, 0, terms)


def variable(index: Any, exponent: Any = 1.0) -> Pattern:
    return Pattern(VARIABLE, index, exponent, 0)


def subtree(mold: np.ndarray, at: int) -> Pattern:
    children = tuple(subtree(mold, child) for child in np.flatnonzero(mold["parent"] == at).tolist())
    kind, index, number, free = mold[["kind", "index", "number", "free"]].item(at)
    return Pattern(kind, index, number, free, children)


def axes(*values: Any) -> tuple[np.ndarray, ...]:
    """Arrays that broadcast to every combination of the values."""
    return tuple(np.meshgrid(*values, indexing="ij", sparse=True))


def product(*factors: Pattern) -> Family:
    """The family of one-term molds with these factors."""
    flat: Family = []

    def visit(parent: int, pattern: Pattern) -> None:
        at = len(flat)
        flat.append((parent, pattern))
        for child in pattern.children:
            visit(at, child)

    visit(DETACHED, block(IDENTITY, 1.0, term(1.0, 1, *factors)))
    return flat


def spell(families: Iterable[Family]) -> np.ndarray:
    """The molds of all the families, shape (molds, nodes)."""
    families = list(families)
    shapes = [
        np.broadcast_shapes(*{getattr(f, "shape", ()) for _, node in flat for f in node[1:4]}) for flat in families
    ]
    molds = np.zeros((sum(map(math.prod, shapes)), max(map(len, families))), NODE)
    start = 0
    for flat, shape in zip(families, shapes):
        part = molds[start : start + math.prod(shape)].reshape(*shape, molds.shape[1])[..., : len(flat)]
        start += math.prod(shape)
        part["parent"], part["kind"] = [parent for parent, _ in flat], [node.kind for _, node in flat]
        part["span"] = len(flat)
        for position, name in enumerate(("index", "number", "free"), start=1):
            column = part[name]
            for at, (_, node) in enumerate(flat):
                column[..., at] = node[position]
    return molds
