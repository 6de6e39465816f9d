"""The mold as a Python tree, and the one way to write it as the array of nodes that kernels take.

A node's fields may be arrays that broadcast together. One tree then stands for a whole family of molds.

>>> line = total(term(2.5, True, variable(3)), term(1.0, True))
>>> write(line)[["parent", "number"]].tolist()
[(-1, 1.0), (0, 2.5), (1, 1.0), (0, 1.0)]
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ufosym.kernels.molds.nodes import BLOCK, DETACHED, IDENTITY, NODE, TERM, VARIABLE

_NODE_BYTES = np.dtype((np.void, NODE.itemsize))


class Node(NamedTuple):
    """`symbol` is a function's or a variable's place in a `Library`. `number` is a coefficient or an exponent."""

    kind: int
    symbol: Any
    number: Any
    free: Any
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def term(coefficient: Any, free: Any, *factors: Node) -> Node:
    """A coefficient times a product. With no factors it is a constant."""
    return Node(TERM, IDENTITY, coefficient, free, factors)


def block(function: Any, exponent: Any, *terms: Node, free: bool = False) -> Node:
    """A power of a function of a sum."""
    return Node(BLOCK, function, exponent, free, terms)


def variable(symbol: Any, exponent: Any = 1.0, free: Any = False) -> Node:
    return Node(VARIABLE, symbol, exponent, free)


def total(*terms: Node) -> Node:
    """A plain sum, which is what a whole mold is."""
    return block(IDENTITY, 1.0, *terms)


def product(*factors: Node) -> Node:
    """The mold of one term."""
    return total(term(1.0, True, *factors))


def axes(*values: Any) -> tuple[np.ndarray, ...]:
    """Arrays that broadcast to every combination of the values."""
    return tuple(np.meshgrid(*values, indexing="ij", sparse=True))


def put(target: np.ndarray, mold: np.ndarray) -> None:
    """Copy nodes as bytes, which NumPy does many times faster than field by field."""
    target.view(_NODE_BYTES)[..., : mold.shape[-1]] = mold.view(_NODE_BYTES)


def trimmed(mold: np.ndarray) -> np.ndarray:
    """A copy of the nodes in use."""
    return mold.view(_NODE_BYTES)[: mold.item(0)[3]].copy().view(NODE)


def read(mold: np.ndarray, at: int = 0) -> Node:
    """The tree under one node of a canonical mold."""
    rows = mold[at : at + mold.item(at)[3]].tolist()

    def visit(place: int) -> Node:
        kind, symbol, _, span, free, _, _, number, _ = rows[place]
        children, child = [], place + 1
        while child < place + span:
            children.append(visit(child))
            child += rows[child][3]
        return Node(kind, symbol, number, free, tuple(children))

    return visit(0)


def _flattened(node: Node, parent: int, first: int, rows: list[tuple]) -> list[tuple]:
    """Append the tree's NODE records to `rows`, whose own first is to be node `first` of a mold."""
    at = first + len(rows)
    rows.append((node.kind, node.symbol, parent, 1, node.free, 0, 0, node.number, 0))
    for child in node.children:
        _flattened(child, at, first, rows)
    return rows


def write(tree: Node) -> np.ndarray:
    """The nodes of one mold, in preorder but not yet canonical."""
    return attach(np.zeros(0, NODE), DETACHED, tree)


def attach(mold: np.ndarray, parent: int, *parts: Node) -> np.ndarray:
    """A copy of a mold, all of whose nodes are in use, in which one node has gained these children."""
    rows: list[tuple] = []
    for part in parts:
        _flattened(part, parent, len(mold), rows)
    nodes = np.empty(len(mold) + len(rows), NODE)
    put(nodes, mold)
    nodes[len(mold) :] = rows
    nodes["span"][0] = len(nodes)
    return nodes


def write_families(families: Iterable[Node]) -> np.ndarray:
    """Every mold of each family, shape (molds, nodes)."""
    flat = [_flattened(family, DETACHED, 0, []) for family in families]
    varying = {"index": 1, "free": 4, "number": 7}
    shapes = [
        np.broadcast_shapes(*{getattr(row[k], "shape", ()) for row in rows for k in varying.values()}) for rows in flat
    ]
    molds, start = np.zeros((sum(map(math.prod, shapes)), max(map(len, flat))), NODE), 0
    for rows, shape in zip(flat, shapes):
        part = molds[start : start + math.prod(shape)].reshape(*shape, molds.shape[1])[..., : len(rows)]
        start += math.prod(shape)
        part["kind"], part["parent"], part["span"] = [row[0] for row in rows], [row[2] for row in rows], len(rows)
        for name, k in varying.items():
            column = part[name]
            for at, row in enumerate(rows):
                column[..., at] = row[k]
    return molds
