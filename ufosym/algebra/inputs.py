"""What every algebra function accepts: a formula in any of its forms, and the ranges of its symbols."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Rational, Real
from typing import Any

import sympy as sp

from ufosym.algebra.containers import formulas_in, mapped
from ufosym.core.errors import LimitError, UnsupportedError
from ufosym.core.routine import Routine
from ufosym.core.steps import inlined
from ufosym.core.trees import as_float
from ufosym.numerics.ranges import Box, Ranges, read_ranges
from ufosym.syntax import parse

MOST_NODES = 1_000_000
DEEPEST_NESTING = 200


def read_formula(formula: Any, ranges: Ranges | None = None, symbols: Iterable[sp.Symbol] = ()) -> Any:
    """The sympy tree of a text, a number or a fitted model. Several outputs give a tuple; a Routine stays one.

    Names in a text become the caller's own symbols, from among `symbols` and the keys of `ranges`.

    >>> read_formula("2*t", {sp.Symbol("t", positive=True): (1, 2)}).is_positive
    True
    """
    if isinstance(formula, str):
        keys = ranges if isinstance(ranges, Mapping) else ()
        return parse(formula, symbols=[*(key for key in keys if isinstance(key, sp.Symbol)), *symbols])
    if isinstance(formula, sp.MatrixBase):
        return formula.as_immutable()
    if isinstance(formula, sp.Basic):
        return _within_limits(formula)
    if isinstance(formula, Routine):
        return formula
    if isinstance(formula, list | tuple):
        return tuple(read_formula(part, ranges, symbols) for part in formula)
    if isinstance(formula, Real) and not isinstance(formula, bool):
        return sp.Rational(formula) if isinstance(formula, Integral | Rational) else as_float(float(formula))
    if hasattr(formula, "expr_"):
        return read_formula(getattr(formula, "full_expr_", formula.expr_))
    hint = " Fit it first." if hasattr(formula, "fit") else ""
    raise UnsupportedError(
        f"Expected text, a sympy expression, an equation or a fitted model, not {type(formula).__name__}.{hint}"
    )


def _within_limits(tree: sp.Basic) -> sp.Basic:
    """Counts level by level, with shared parts merged, so that an exponentially large tree is refused quickly."""
    level, nodes = {id(tree): (tree, 1)}, 0
    for _ in range(DEEPEST_NESTING + 1):
        nodes += sum(uses for _, uses in level.values())
        if nodes > MOST_NODES:
            raise LimitError(f"The formula has more than {MOST_NODES} nodes.")
        below: dict[int, tuple[sp.Basic, int]] = {}
        for part, uses in level.values():
            for argument in part.args:
                below[id(argument)] = argument, uses + below.get(id(argument), (None, 0))[1]
        if not below:
            return tree
        level = below
    raise LimitError(f"The formula nests deeper than {DEEPEST_NESTING} levels.")


def read_expression(formula: Any, ranges: Ranges | None = None) -> tuple[sp.Basic, Box]:
    """One tree and its box, for the functions that cannot take several outputs."""
    tree = read_formula(formula, ranges)
    if isinstance(tree, Routine):
        tree = read_formula(inlined(tree))
    if isinstance(tree, tuple) and len(tree) == 1:
        tree = tree[0]
    if not isinstance(tree, sp.Basic):
        raise UnsupportedError(f"Expected one formula, not {len(tree)}. Pass each output by itself.")
    return tree, read_ranges(ranges, tree.atoms(sp.Symbol))


def read_container(formula: Any, ranges: Ranges | None = None, symbols: Iterable[sp.Symbol] = ()) -> tuple[Any, Box]:
    """A tree, or a container of the given kind that holds trees, and the box of all their symbols."""
    formula = _within_limits(formula) if isinstance(formula, sp.Tuple) else formula
    container = mapped(lambda entry: read_formula(entry, ranges, symbols), formula)
    used = {symbol for tree in formulas_in(container) for symbol in tree.atoms(sp.Symbol)} if ranges else set()
    return container, read_ranges(ranges, used)


def apply_to_formulas(change: Callable[[sp.Basic, Box], Any], formula: Any, ranges: Ranges | None) -> Any:
    """Calls `change(tree, box)` on a formula, once on each distinct entry of a container, or on a Routine's lines."""
    container, box = read_container(formula, ranges)
    return mapped({tree: change(tree, box) for tree in formulas_in(container)}.__getitem__, container)
