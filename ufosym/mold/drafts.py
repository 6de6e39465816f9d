"""Molds put together in Python, as lists of node rows."""

import numpy as np

from ufosym.kernels.molds.nodes import BLOCK, CAPACITY, DETACHED, IDENTITY, NODE, TERM

_PARENT, _SPAN, _FREE, _NUMBER = map(list(NODE.names or ()).index, ("parent", "span", "free", "number"))


class Draft:
    """Starts as an empty sum, or as a copy of a mold."""

    def __init__(self, mold: np.ndarray | None = None) -> None:
        self.rows = [(BLOCK, IDENTITY, DETACHED, 1, 0, 0, 0, 1.0, 0)] if mold is None else mold.tolist()

    def copy(self) -> "Draft":
        draft = Draft()
        draft.rows = self.rows.copy()
        return draft

    def add(self, kind: int, parent: int, number: float, free: bool = False, index: int = IDENTITY) -> int:
        self.rows.append((kind, index, parent, 1, free, 0, 0, number, 0))
        return len(self.rows) - 1

    def graft(self, mold: np.ndarray, parent: int, number: float, free: bool = False, root: int = 1) -> None:
        """Add a canonical subtree, by default a feature's one term, with a new number."""
        at = len(self.rows)
        (kind, index, *_), *below = mold[root : root + mold.item(root)[_SPAN]].tolist()
        self.add(kind, parent, number, free, index)
        self.rows += [(*row[:_PARENT], row[_PARENT] + at - root, *row[_PARENT + 1 :]) for row in below]

    def detach(self, node: int) -> None:
        self.rows[node] = (*self.rows[node][:_PARENT], DETACHED, *self.rows[node][_PARENT + 1 :])

    def kind(self, node: int) -> int:
        return self.rows[node][0]

    def number(self, node: int) -> float:
        return self.rows[node][_NUMBER]

    def set_number(self, node: int, number: float, free: bool = False) -> None:
        row = list(self.rows[node])
        row[_NUMBER], row[_FREE] = number, free or row[_FREE]
        self.rows[node] = tuple(row)

    @property
    def fits(self) -> bool:
        return len(self.rows) <= CAPACITY

    def nodes(self, loose: bool = False) -> np.ndarray:
        """Not yet canonical. If `loose`, every coefficient is free."""
        nodes = np.array(self.rows, NODE)
        if loose:
            nodes["free"] |= nodes["kind"] == TERM
        nodes["span"][0] = len(nodes)
        return nodes
