"""Builds large routines cheaply, keeping sympy from rearranging what would then overflow or cancel."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import sympy as sp

from ufosym.core.building import SYMPY_ORDER
from ufosym.core.errors import LimitError
from ufosym.core.routine import Routine
from ufosym.core.trees import as_float

MOST_INLINED_NODES = 1_000_000


class Steps:
    """Collects the assignments of a routine, under names that clash with none of its inputs."""

    def __init__(self, inputs: Sequence[sp.Symbol]) -> None:
        self.inputs = tuple(inputs)
        self.assignments: list[tuple[sp.Symbol, sp.Expr]] = []
        self._taken = {symbol.name for symbol in inputs}
        self._counts: Counter[str] = Counter()

    def assign(self, value: sp.Expr, stem: str) -> sp.Expr:
        """A new symbol that stands for `value`; a number or a symbol stands for itself."""
        if value.is_Atom:
            return value
        name = None
        while name is None or name in self._taken:
            name = f"{stem}{self._counts[stem]}"
            self._counts[stem] += 1
        self._taken.add(name)
        self.assignments.append((sp.Symbol(name), value))
        return self.assignments[-1][0]

    def share(self, values: Iterable[sp.Expr], stem: str = "u") -> list[sp.Expr]:
        """Values that are safe to use many times: any more than a scaled and shifted symbol gets a name."""
        return [value if _is_slight(value) else self.assign(value, stem) for value in values]

    def routine(self, outputs: Iterable[sp.Expr]) -> Routine:
        """The routine, without the assignments that no output needs."""
        outputs = tuple(outputs)
        needed, kept = set().union(*(output.free_symbols for output in outputs)), []
        for symbol, value in reversed(self.assignments):
            if symbol in needed:
                needed |= value.free_symbols
                kept.append((symbol, value))
        return Routine(self.inputs, tuple(reversed(kept)), outputs)


def _is_slight(value: sp.Expr) -> bool:
    parts = [part for part in value.args if not part.is_Number]
    return value.is_Atom or ((value.is_Add or value.is_Mul) and len(parts) == 1 and _is_slight(parts[0]))


def scaled(weight: float, value: sp.Expr) -> sp.Expr:
    """weight*value, not distributed over a sum: w*x - w*mean loses the digits that w*(x - mean) keeps."""
    coefficient, rest = value.as_coeff_Mul()
    weight = float(weight) * float(coefficient)
    if weight == 0 or weight == 1:
        return rest if weight else sp.S.Zero
    return as_float(weight) if rest is sp.S.One else sp.Mul(as_float(weight), *sp.Mul.make_args(rest), evaluate=False)


def affine(weights: Iterable[float], values: Iterable[sp.Expr], bias: float = 0.0) -> sp.Expr:
    """bias + the sum of weight*value.

    >>> x, y = sp.symbols("x y")
    >>> affine([0.5, 0.0], [x - 3, y], 2.0)
    0.5*(x - 3) + 2.0
    """
    totals: defaultdict[sp.Expr, float] = defaultdict(float, {sp.S.One: float(bias)})
    for weight, value in zip(weights, values):
        for term in sp.Add.make_args(value) if weight == 1 else (value,):
            coefficient, rest = term.as_coeff_Mul()
            totals[rest] += float(weight) * float(coefficient)
    constant = totals.pop(sp.S.One)
    # Sorted as sympy would, but without its queries about each term, which take most of the time of a large sum.
    terms = sorted((scaled(total, rest) for rest, total in totals.items() if total), key=SYMPY_ORDER)
    return sp.Add(*([as_float(constant)] if constant else []), *terms, evaluate=False)


def _extreme(function: type, values: Sequence[sp.Expr | float]) -> sp.Expr:
    # Left to evaluate, Min and Max try to order every pair of arguments, which takes far longer than all the rest.
    parts = [sp.sympify(value, strict=True) for value in values]
    return function(*parts, evaluate=all(part.is_Number for part in parts))


def least(*values: sp.Expr | float) -> sp.Expr:
    return _extreme(sp.Min, values)


def greatest(*values: sp.Expr | float) -> sp.Expr:
    return _extreme(sp.Max, values)


def clamped(value: sp.Expr, low: sp.Expr | float, high: sp.Expr | float) -> sp.Expr:
    return least(high, greatest(low, value))


def call(function: type, argument: sp.Expr) -> sp.Expr:
    """Evaluated, exp(x + 800.0) would become the product of an infinite double and exp(x)."""
    return function(argument, evaluate=argument.is_Number)


def logistic(value: sp.Expr) -> sp.Expr:
    """1/(1 + exp(-value)), in a form that cannot overflow."""
    return sp.S.Half + call(sp.tanh, scaled(0.5, value)) / 2


def substituted(expr: sp.Expr, known: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """As `xreplace`, but the tree keeps its shape, and with it its accuracy."""
    if not expr.args:
        return known.get(expr, expr)
    parts = [substituted(part, known) for part in expr.args]
    if all(new == old for new, old in zip(parts, expr.args)):
        return expr
    if not isinstance(expr, sp.Expr):
        return expr.func(*parts)
    if expr.is_Add or expr.is_Mul:
        parts = [piece for part in parts for piece in expr.func.make_args(part)]
        numbers = [part for part in parts if part.is_Number]
        if len(numbers) > 1:
            parts = [expr.func(*numbers), *(part for part in parts if not part.is_Number)]
        parts.sort(key=lambda part: not part.is_Number)
    return expr.func(*parts, evaluate=False)


def inlined_size(routine: Routine) -> int:
    """The nodes that the outputs would have as trees, which can be exponentially many."""
    sizes: dict[sp.Basic, int] = {}
    for symbol, value in routine.assignments:
        sizes[symbol] = sum(sizes.get(node, 1) for node in sp.preorder_traversal(value))
    return sum(sizes.get(node, 1) for tree in routine.outputs for node in sp.preorder_traversal(tree))


def inlined(routine: Routine) -> tuple[sp.Expr, ...]:
    """The outputs as trees that keep their shape."""
    if inlined_size(routine) > MOST_INLINED_NODES:
        raise LimitError(f"As one tree this model has more than {MOST_INLINED_NODES} nodes.")
    known: dict[sp.Symbol, sp.Expr] = {}
    for symbol, value in routine.assignments:
        known[symbol] = substituted(value, known)
    return tuple(substituted(output, known) if known else output for output in routine.outputs)
