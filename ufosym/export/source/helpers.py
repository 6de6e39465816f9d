"""The helper routines of exported source, each written once for every language."""

import math
from typing import Any

from ufosym.export.graph import COMPARISONS, Call, Code, Graph
from ufosym.export.slopes import defined_call

_REMAINDER = ("fmod", "a", "b")
_WHOLE_POWER = ("multiply", ("pow", ("abs", "a"), "b"), ("subtract", 1, ("multiply", 2, ("abs", ("fmod", "b", 2)))))
_POWER = (
    "select",
    ("less", "a", 0),
    ("select", ("equal", ("fmod", "b", 1), 0), _WHOLE_POWER, math.nan),
    ("pow", "a", "b"),
)
_SQUARES, _ONE_PLUS = ("add", ("multiply", "a", "a"), ("multiply", "b", "b")), ("add", "a", 1)
_ROOT = ("select", ("less", _SQUARES, 1e290), ("sqrt", _SQUARES), ("libm_hypot", "a", "b"))
# Goldberg's formula, in which the rounding of 1 + a cancels.
_NEAR_LOG1P = ("multiply", ("log", _ONE_PLUS), ("divide", "a", ("subtract", ("abs", _ONE_PLUS), 1)))

# Operations that a language lacks, or has with another meaning: its max drops NaN, its floor overflows an integer.
# Each is a tree of (operation, operands...) over the arguments a and b. A select on an undefined comparison is NaN.
COMPOSITES: dict[str, tuple[Any, ...]] = {
    **{name: ("select", (name, "a", "b"), 1, 0) for name in COMPARISONS},
    "both": ("select", ("is_nan", "a"), ("chain", "b", "a"), ("chain", "a", "b")),
    "chain": ("select", ("equal", "a", 0), 0, ("multiply", "a", "b")),
    "defined": ("select", ("is_nan", "a"), "a", "b"),
    "min": ("select", ("less", "a", "b"), "a", "b"),
    "max": ("select", ("less", "b", "a"), "a", "b"),
    "sign": ("select", ("less", 0, "a"), 1, ("select", ("less", "a", 0), -1, 0)),
    "floor": ("select", ("less", "a", ("trunc", "a")), ("subtract", ("trunc", "a"), 1), ("trunc", "a")),
    "mod": ("select", ("less", ("multiply", ("sign", _REMAINDER), "b"), 0), ("add", _REMAINDER, "b"), _REMAINDER),
    "power": ("select", ("is_nan", "b"), "b", _POWER),
    "hypot": ("select", ("less", 1e-290, _SQUARES), _ROOT, ("libm_hypot", "a", "b")),
    "single_hypot": ("defined", ("add", ("abs", "a"), ("abs", "b")), ("libm_hypot", "a", "b")),
    "expm1": ("multiply", ("tanh", ("multiply", 0.5, "a")), ("add", ("exp", "a"), 1)),
    "log1p": (
        "select",
        ("less", ("abs", "a"), 0.5),
        ("select", ("equal", _ONE_PLUS, 1), "a", _NEAR_LOG1P),
        ("log", _ONE_PLUS),
    ),
    "gamma": ("select", ("equal", "a", 0), math.nan, ("tgamma", "a")),
    "loggamma": ("select", ("less", "a", 0), math.nan, ("lgamma", "a")),
}


def _composed(graph: Graph, tree: Any) -> int:
    if isinstance(tree, tuple):
        return graph.emit(tree[0], *(_composed(graph, operand) for operand in tree[1:]))
    return graph.emit("variable", "ab".index(tree)) if isinstance(tree, str) else graph.constant(tree)


def helper_code(operation: str | Call, arity: int) -> Code:
    """The body of the helper routine for a composite operation or a special function."""
    graph = Graph()
    if isinstance(operation, str):
        return Code(graph, [_composed(graph, COMPOSITES[operation])])
    return Code(graph, [defined_call(graph, operation, [graph.emit("variable", place) for place in range(arity)])])
