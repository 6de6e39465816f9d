"""Holds molds to the operators and the numbers that a restricted `Pool` allows."""

from dataclasses import replace

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import BLOCK, TERM, VARIABLE
from ufosym.mold.pool import Pool
from ufosym.search.workspace import Candidate, Workspace

_MOST_REFITS = 4


def _number_kinds(nodes: np.ndarray) -> dict[str, np.ndarray]:
    terms, outer, constant = nodes["kind"] == TERM, nodes["parent"] == 0, nodes["span"] == 1
    return {
        "b": nodes["kind"] == VARIABLE,
        "c": (nodes["kind"] == BLOCK) & (nodes["parent"] > 0),
        "a": terms & ~outer & ~constant,
        "a0": terms & ~outer & constant,
        "w": outer,
    }


def _can_multiply(operators: str, parts: int, exponents: np.ndarray) -> bool:
    return parts < 2 or "*" in operators or ("/" in operators and int((exponents > 0).sum()) < 2)


def _has_allowed_operators(pool: Pool, nodes: np.ndarray) -> bool:
    """Variables join by the inner operators, and the outermost blocks by the outer ones."""
    parents = nodes["parent"]
    for at, (kind, parent) in enumerate(nodes[["kind", "parent"]].tolist()):
        children = nodes[parents == at]
        if kind == BLOCK:
            varying = children[children["span"] > 1]
            plain = at or not (nodes["kind"] == BLOCK)[1:].any()
            operators = (pool.inner if plain else "") + ("" if at else pool.outer)
            if len(varying) > 1 and not set(operators) & set("+-"):
                return False
        elif kind == TERM:
            variables = children[children["kind"] == VARIABLE]
            parts = len(children) - max(len(variables) - 1, 0)
            operators = pool.inner if parent else pool.outer
            if not _can_multiply(pool.inner, len(variables), variables["number"]):
                return False
            if not _can_multiply(operators, parts, children["number"]):
                return False
    return True


def conformed(pool: Pool, candidate: Candidate, space: Workspace, table: Table) -> Candidate | None:
    """With stray numbers fixed at the nearest allowed value and the rest refitted. None if the pool cannot write it."""
    if not _has_allowed_operators(pool, candidate.nodes):
        return None
    for _ in range(_MOST_REFITS):
        nodes, moved = candidate.nodes.copy(), set()
        masks = _number_kinds(nodes)
        for kind in pool.limited_kinds:
            for at in np.flatnonzero(masks[kind]):
                nearest = pool.nearest(kind, nodes["number"][at])
                if nearest != nodes["number"][at] or (kind != "w" and nodes["free"][at] and pool.choices(kind)):
                    nodes["number"][at], nodes["free"][at] = nearest, 0
                    moved.add(kind)
        space.spent += 3e5
        if not moved:
            return candidate
        if moved == {"w"}:  # A fit would solve the outer weights again.
            misses = table.multiplier * (table.target - space.values(nodes, table.inputs))
            return replace(candidate, nodes=nodes, error=max(float(np.mean(misses**2)), table.floor))
        refitted = space.refit(nodes, table, candidate.origin)
        if refitted is None:
            break
        candidate = refitted
    return None
