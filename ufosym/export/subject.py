"""What is being exported: text, expressions, a routine or a fitted model, all read as one `Routine`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import sympy as sp

from ufosym.core.errors import SettingError, UnsupportedError
from ufosym.core.routine import Routine
from ufosym.syntax import parse

_NO_GROUP = (str, bytes, Mapping, set, frozenset)


@dataclass(frozen=True)
class Subject:
    """`shape` is () for one value. `categories` lists, for a column's name, the values that its codes stand for."""

    routine: Routine
    shape: tuple[int, ...]
    categories: Mapping[str, Sequence[object]] = field(default_factory=dict)


def nodes(roots: Iterable[sp.Basic]) -> Iterator[sp.Basic]:
    """Each distinct node once, parents first, at any depth."""
    seen, stack = set(), list(roots)[::-1]
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            yield node
            stack.extend(reversed(node.args))


def is_group(item: object) -> bool:
    """Whether it lists things in an order."""
    return isinstance(item, sp.Tuple | sp.MatrixBase) or (
        isinstance(item, Iterable) and not isinstance(item, _NO_GROUP)
    )


def _listed(args: Any) -> list[sp.Basic | str]:
    if isinstance(args, set | frozenset):
        raise SettingError("args is a set, which has no order. Give a list.")
    listed = list(args) if is_group(args) else args.replace(",", " ").split() if isinstance(args, str) else [args]
    for argument in listed:
        if not isinstance(argument, str | sp.Expr) or (isinstance(argument, sp.Expr) and argument.is_number):
            raise SettingError(f"args must hold symbols or their names, not {argument!r}.")
    return listed


def formula_of(item: Any, known: Sequence[sp.Basic | str] = ()) -> sp.Basic:
    if isinstance(item, str):
        return parse(item, symbols=[symbol for symbol in known if isinstance(symbol, str | sp.Symbol)])
    if isinstance(item, sp.Basic):
        return item.as_expr() if item.is_Poly else item
    if isinstance(item, Number):
        return sp.sympify(item, strict=True)
    if hasattr(item, "fit"):
        raise UnsupportedError(f"This {type(item).__name__} has no formula. Fit it first, or convert it with to_sympy.")
    raise UnsupportedError(
        f"Expected an expression, text, a list of them, a Routine or a fitted model, not {item!r:.80}."
    )


def _right_side(formula: sp.Basic) -> sp.Basic:
    if not isinstance(formula, sp.Equality):
        return formula
    if formula.lhs.is_Symbol and formula.lhs not in nodes([formula.rhs]):
        return formula.rhs
    raise UnsupportedError("An equation can be exported only in the form name = formula.")


def _worked_out(derivative: sp.Derivative) -> sp.Expr:
    """sympy leaves the slopes of re(x), im(x) and sign(x) in Abs(x).diff(x), unless it knows that x is real."""
    real = {symbol: sp.Dummy(real=True) for symbol in derivative.free_symbols}
    return derivative.xreplace(real).doit().xreplace({dummy: symbol for symbol, dummy in real.items()})


def _inputs(listed: Sequence[sp.Basic | str], candidates: Sequence[sp.Basic]) -> tuple[sp.Basic, ...]:
    """A name, or a symbol that differs only in its assumptions, stands for the formula's symbol of that name."""
    exact = set(candidates)
    by_name = {str(symbol): symbol for symbol in candidates if symbol not in listed}
    symbols = [sp.Symbol(argument) if isinstance(argument, str) else argument for argument in listed]
    inputs = tuple(s if s in exact or not s.is_Symbol else by_name.get(str(s), s) for s in symbols)
    for symbol, count in Counter(inputs).items():
        if count > 1:
            raise SettingError(f"args holds {symbol} twice.")
    return inputs


def read(expr: Any, args: Any = None) -> Subject:
    """Without `args`, a model or a routine keeps its order of inputs, and other symbols are sorted by name."""
    listed = None if args is None else _listed(args)
    own, categories = None, getattr(expr, "categories_", {})
    if hasattr(expr, "expr_"):
        expr, own = getattr(expr, "full_expr_", expr.expr_), tuple(expr.symbols_)
    if isinstance(expr, Routine):
        own, assignments, outputs = own or expr.inputs, expr.assignments, tuple(expr.outputs)
        shape: tuple[int, ...] = () if len(outputs) == 1 else (len(outputs),)
    else:
        items = list(expr) if is_group(expr) else [expr]
        assignments, outputs = (), tuple(_right_side(formula_of(item, listed or ())) for item in items)
        shape = expr.shape if isinstance(expr, sp.MatrixBase) else (len(items),) if is_group(expr) else ()
    if not outputs:
        raise SettingError("There is no formula to export: the list is empty.")
    if own is None:
        parts = list(nodes(outputs))
        own = tuple(sorted((node for node in parts if node.is_Symbol), key=_natural_order))
        if slopes := {node: _worked_out(node) for node in parts if node.is_Derivative and node not in (listed or ())}:
            outputs = tuple(output.xreplace(slopes) for output in outputs)
    return Subject(Routine(own if listed is None else _inputs(listed, own), assignments, outputs), shape, categories)


def _natural_order(symbol: sp.Symbol) -> tuple[str, int, str]:
    """x2 comes before x10."""
    stem = symbol.name.rstrip("0123456789")
    return stem, len(symbol.name), symbol.name
