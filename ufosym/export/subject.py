"""What is being exported: text, expressions, matrices, equations, a routine or a model, read as one `Routine`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from numbers import Number
from typing import Any

import sympy as sp
from sympy.codegen.ast import Assignment
from sympy.core.function import AppliedUndef
from sympy.matrices.expressions.matexpr import MatrixElement

from ufosym.core.errors import SettingError, UnsupportedError
from ufosym.core.routine import Routine
from ufosym.export.names import name_of
from ufosym.export.slots import Slot, flattened, is_group, listed_arguments, resolved_arguments
from ufosym.export.unfolding import Unfolding

_NAMES = (sp.Symbol, sp.MatrixSymbol, sp.Indexed, MatrixElement, AppliedUndef, sp.Derivative)
Assignments = Sequence[tuple[sp.Basic, sp.Basic]]


@dataclass(frozen=True)
class Subject:
    """`arguments` and `results` group the routine's inputs and outputs.

    `container` is the dict, list or tuple that held the formulas. Unless it `lists_arrays`, a list is one result.
    `categories` lists, for a column's name, the values that its codes stand for. `notes` are a model's own.
    """

    routine: Routine
    arguments: tuple[Slot, ...]
    results: tuple[Slot, ...]
    container: type | None = None
    lists_arrays: bool = False
    holds_imaginary_unit: bool = False
    categories: Mapping[str, Sequence[object]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def is_one_number(self) -> bool:
        return self.container is None and not self.results[0].shape


def nodes(roots: Iterable[sp.Basic]) -> Iterator[sp.Basic]:
    """Each distinct node once, parents first, at any depth."""
    seen, stack = set(), list(roots)[::-1]
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            yield node
            stack.extend(reversed(node.args))


def formula_of(item: Any, known: Sequence[sp.Basic | str] = ()) -> sp.Basic:
    if isinstance(item, str):
        from ufosym.syntax import parse  # Lark takes longer to load than most exports to write.

        return parse(item, symbols=[symbol for symbol in known if isinstance(symbol, str | sp.Symbol)])
    if isinstance(item, sp.Basic):
        return item.as_expr() if item.is_Poly else item
    if isinstance(item, Number):
        return sp.sympify(item, strict=True)
    if hasattr(item, "fit"):
        raise UnsupportedError(f"This {type(item).__name__} has no formula. Fit it first, or convert it with to_sympy.")
    raise UnsupportedError(
        f"Expected an expression, text, a list or dict of them, a Routine or a fitted model, not {item!r:.80}."
    )


def _is_from_cse(expr: Any) -> bool:
    if not (type(expr) is tuple and len(expr) == 2 and type(expr[0]) is list):
        return False
    return all(type(pair) is tuple and len(pair) == 2 and isinstance(pair[0], _NAMES) for pair in expr[0])


def _is_array(item: Any) -> bool:
    value = item.rhs if isinstance(item, sp.Equality | Assignment) else item
    return is_group(value) or getattr(value, "is_Matrix", False)


def _named_items(expr: Any) -> tuple[list[tuple[str, Any]], type | None, bool]:
    """Each result with its name, the kind of container that they came in, and whether that lists arrays."""
    if isinstance(expr, Mapping):
        return [(name_of(key), item) for key, item in expr.items()], dict, False
    if not is_group(expr) or isinstance(expr, sp.MatrixBase | sp.NDimArray):
        return [("", expr)], None, False
    items, container = list(expr), list if isinstance(expr, list) else tuple
    if not any(map(_is_array, items)):
        return [("", items)], container, False
    return (
        [(name_of(item.lhs) if isinstance(item, sp.Equality | Assignment) else "", item) for item in items],
        container,
        True,
    )


def _chained(equations: Sequence[sp.Basic], given: set[Any]) -> Assignments:
    """The equations whose left side another one uses, each after those that it needs. Arguments are not replaced."""
    parts = [set(nodes([equation.rhs])) for equation in equations]
    for equation, own in zip(equations, parts):
        if not isinstance(equation.lhs, _NAMES) or equation.lhs in own:
            raise UnsupportedError("An equation can be exported only in the form name = formula.")
    used, places = set().union(*parts), dict[sp.Basic, int]()
    for place, name in enumerate(equation.lhs for equation in equations):
        if name in used and not given & {name, name_of(name)} and places.setdefault(name, place) != place:
            raise UnsupportedError(f"The equations give {name} a value twice.")
    needs = {place: sorted(places[name] for name in parts[place] & places.keys()) for place in places.values()}
    try:
        return [(equations[place].lhs, equations[place].rhs) for place in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        names = ", ".join(str(equations[place].lhs) for place in error.args[1][1:])
        raise UnsupportedError(f"The equations for {names} depend on one another. Solve them first.") from None


def _unfolded(
    items: Sequence[tuple[str, Any]], assignments: Assignments, given: Sequence[Any]
) -> tuple[Unfolding, list[Slot], list[sp.Basic]]:
    groups = [flattened(item) for _, item in items]
    formulas = [[formula_of(entry, given) for entry in entries] for entries, _ in groups]
    equations = [formula for row in formulas for formula in row if isinstance(formula, sp.Equality | Assignment)]
    unfolding, slots, outputs = Unfolding(set(given)), [], []
    for target, value in [*assignments, *_chained(equations, set(given))]:
        unfolding.assign(target, value)
    for (name, _), (_, shape), row in zip(items, groups, formulas):
        values = [formula.rhs if isinstance(formula, sp.Equality | Assignment) else formula for formula in row]
        if any(getattr(value, "is_Matrix", False) for value in values):
            values, inner = flattened([unfolding.matrices.entries(v).tolist() if _is_array(v) else v for v in values])
            shape = (*shape, *inner[1:]) if len(inner) > 1 else inner
        slots.append(Slot(name, shape))
        outputs += values
    for output in outputs:
        unfolding.visit(output)
    return unfolding, slots, outputs


def read(expr: Any, args: Any = None) -> Subject:
    """Without `args`, a model or a routine keeps its order of inputs, and other symbols are sorted by name."""
    if args is None and hasattr(expr, "export_arguments") and hasattr(expr, "expr_"):
        args = expr.export_arguments()
    listed = None if args is None else listed_arguments(args)
    own: Sequence[sp.Basic] | None = None
    assignments: Assignments = ()
    categories = getattr(expr, "categories_", {})
    notes = tuple(map(str, expr.export_notes())) if hasattr(expr, "export_notes") and hasattr(expr, "expr_") else ()
    if hasattr(expr, "expr_"):
        expr, own = getattr(expr, "full_expr_", expr.expr_), tuple(expr.symbols_)
    if isinstance(expr, Routine):
        own, assignments = own or expr.inputs, expr.assignments
        expr = expr.outputs[0] if len(expr.outputs) == 1 else tuple(expr.outputs)
    elif _is_from_cse(expr):
        assignments, expr = expr
    items, container, lists_arrays = _named_items(expr)
    given = [entry for _, entries in listed for entry in entries] if listed is not None else own or []
    unfolding, results, outputs = _unfolded(items, assignments, [*given, *(own or ())])
    if not outputs:
        raise SettingError("There is no formula to export: the list is empty.")
    own = sorted(unfolding.free, key=_natural_order) if own is None else own
    arguments, inputs = resolved_arguments(listed_arguments(own) if listed is None else listed, own, unfolding.extents)
    routine = Routine(inputs, tuple(unfolding.assignments), tuple(outputs))
    return Subject(
        routine, arguments, tuple(results), container, lists_arrays, unfolding.holds_imaginary_unit, categories, notes
    )


def _natural_order(symbol: sp.Basic) -> tuple[str, int, str]:
    """x2 comes before x10."""
    name = name_of(symbol)
    return name.rstrip("0123456789"), len(name), name
