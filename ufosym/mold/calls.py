"""Which of a pool's functions a sympy formula calls, for the pool's costs and its limits on nesting."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import sympy as sp

from ufosym.functions.table import Function

# The mold holds these as exponents. A power calls those that it would take to write it: u**-2 is inv(square(u)).
POWERS = {"square": 2.0, "cube": 3.0, "sqrt": 0.5}
_ARGUMENT = sp.Wild("the argument")


def power_calls(exponent: float) -> list[str]:
    return ["inv"] * (exponent < 0) + [name for name, power in POWERS.items() if abs(exponent) == power]


@lru_cache(maxsize=256)
def _pattern(function: Function) -> sp.Expr:
    return function.form(_ARGUMENT)


def _calls_at(node: sp.Basic, functions: Mapping[str, Function]) -> Iterator[str]:
    """The functions whose form this node has."""
    if node.is_Pow and node.exp.is_number:
        yield from (name for name in power_calls(float(node.exp)) if name in functions)
    for name, function in functions.items():
        if name == "inv" or name in POWERS or node.func is not (pattern := _pattern(function)).func:
            continue
        if pattern.args == (_ARGUMENT,) or _matches(node, pattern):
            yield name


def _matches(node: sp.Basic, pattern: sp.Expr) -> bool:
    """A product or a sum may have gained other parts, as log10(u) does in 3*log(u)/log(10)."""
    varying = [part for part in pattern.args if part.has(_ARGUMENT)]
    if pattern.is_Mul or pattern.is_Add:
        return all(any(own.func is part.func and own.match(part) for own in node.args) for part in varying)
    return isinstance(node, sp.Max | sp.Min) or bool(node.match(pattern))


def calls(expr: sp.Basic, functions: Mapping[str, Function]) -> Iterator[tuple[str, sp.Basic]]:
    """The name and the node of each call of one of the `functions`. A number such as log(2) calls nothing."""
    if not (expr.is_Atom or expr.is_number):
        yield from ((name, expr) for name in _calls_at(expr, functions))
        for part in expr.args:
            yield from calls(part, functions)


def depth_inside(node: sp.Basic, function: Function) -> int:
    """The longest chain of calls of a function, each inside the last, among a node's arguments.

    >>> from ufosym.functions.table import FUNCTIONS
    >>> x = sp.Symbol("x")
    >>> depth_inside(sp.sin(sp.cos(x) + sp.cos(sp.cos(x))), FUNCTIONS["cos"])
    2
    """
    parts = (part for part in node.args if not (part.is_Atom or part.is_number))
    return max(
        (depth_inside(part, function) + any(_calls_at(part, {function.name: function})) for part in parts), default=0
    )
