"""`simplify`: reads a formula into terms, runs the engine, and writes back whatever is no longer than it."""

from collections.abc import Iterable, Iterator
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.algebra.derivation import Derivation, Step
from ufosym.algebra.engine import Engine, explain
from ufosym.algebra.equations import Relation, is_relation, without_implied_bounds
from ufosym.algebra.inputs import apply_to_formulas, read_expression
from ufosym.algebra.rules import RuleIndex, rule_index
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import Reader, holds_imaginary, write
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.reading import reader_for
from ufosym.algebra.terms.store import Store
from ufosym.core.errors import SettingError
from ufosym.core.routine import Routine
from ufosym.core.trees import size
from ufosym.numerics.ranges import Box, Ranges

# A function that the input lacks must earn its place. One that it writes as 1/cos(x), say, keeps that spelling.
_NEW_FUNCTION, _RESPELLING = 0.4, 2.2
_UNFAMILIAR = (
    *kinds.RECIPROCAL_OF,
    *kinds.AT_RECIPROCAL,
    *kinds.HYPERBOLIC_HEADS,
    *kinds.INVERSE_HYPERBOLIC_HEADS,
    sp.erfc,
    sp.sign,
)


def simplify(expr: Any, ranges: Ranges | None = None, *, rules: str | Iterable[str] = (), steps: bool = False) -> Any:
    """The shortest form found that has the same value wherever sympy's value of `expr` is real on the ranges.

    A formula with `I`, `conjugate`, `re`, `im` or `arg` keeps its complex values too. The result never has more
    nodes than `expr`. An equation keeps exactly its solutions.

    Parameters
    ----------
    expr : text, sympy expression, equation, Routine or fitted model
        A list of them gives a tuple.
    ranges : dict from symbol or name to (low, high)
        Where the result must hold. A symbol's own assumptions count too.
    rules : text or list of texts
        More rules, such as "f(a) + f(b) -> f(a*b) if a > 0". They are trusted, and used where they shorten.
    steps : bool
        Return a `Derivation`, which lists each rule used and has the simplified formula as its `result`.

    Examples
    --------
    >>> simplify("sin(3*u)/(1 + cos(3*u))"), simplify("0.083*T/(v*(1 - 0.0427/v))")
    (tan(3*u/2), 0.083*T/(v - 0.0427))
    >>> simplify("sqrt(x^2 - 14*x + 49)"), simplify("sqrt(x^2 - 14*x + 49)", {"x": (7, 9)})
    (Abs(x - 7), x - 7)
    """
    texts = (rules,) if isinstance(rules, str) else tuple(rules) if isinstance(rules, Iterable) else (rules,)
    if not all(isinstance(text, str) for text in texts):
        raise SettingError(f'rules must be texts such as "sin(a)^2 + cos(a)^2 -> 1", not {rules!r}.')

    def run(tree: sp.Basic, box: Box) -> Any:
        functions = frozenset(call.name for call in tree.atoms(AppliedUndef)) if texts else frozenset()
        derivation = Derivation(tree, _derive(tree, box, rule_index(texts, functions), steps))
        return derivation if steps else derivation.result

    if steps and isinstance(getattr(expr, "expr_", expr), Routine):
        return run(*read_expression(expr, ranges))
    return apply_to_formulas(run, expr, ranges)


def simplify_on_domain(expr: sp.Basic, box: Box | None = None) -> sp.Basic:
    """`simplify` for a formula that is only ever computed in real arithmetic, as a fitted model is.

    The result has the same value wherever every part of `expr` is real, so sqrt(x)*sqrt(y) merges on any range.
    """
    return Derivation(expr, _derive(expr, box or {}, rule_index(), False, on_domain=True)).result


def _penalties(expr: sp.Basic) -> dict[Any, float]:
    present, respelled, pending = set(), set(), [expr]
    while pending:
        node = pending.pop()
        pending += node.args
        present.add(node.func)
        if node.is_Pow and node.exp.is_Integer and node.exp.p < 0:
            respelled.add(node.base.func)
        elif node.func in kinds.AT_RECIPROCAL.values():
            respelled.add(node.func)
    spellings = {other for other, plain in (kinds.RECIPROCAL_OF | kinds.AT_RECIPROCAL).items() if plain in respelled}
    return {head: _RESPELLING if head in spellings else _NEW_FUNCTION for head in _UNFAMILIAR if head not in present}


def _derive(expr: sp.Basic, box: Box, rules: RuleIndex, every_step: bool, on_domain: bool = False) -> tuple[Step, ...]:
    """The steps to the result, or only the last of them."""
    try:
        with float_arithmetic():
            found = tuple(_steps(expr, box, rules, every_step, on_domain))
    except (ArithmeticError, RecursionError):  # An infinity, a division by zero or a matrix: nothing is safe to do.
        return ()
    if not found or size(found[-1].expr) > size(expr):
        return ()
    return () if holds_imaginary(found[-1].expr) and not holds_imaginary(expr) else found  # The input was real nowhere.


def _steps(expr: sp.Basic, box: Box, rules: RuleIndex, every_step: bool, on_domain: bool = False) -> Iterator[Step]:
    if isinstance(expr, sp.And | sp.Or | sp.Not):
        parts = list(expr.args)
        for index, part in enumerate(expr.args):
            for name, parts[index] in _derive(part, box, rules, every_step, on_domain):
                yield Step(name, expr.func(*parts))
        if isinstance(logic := expr.func(*parts), sp.And | sp.Or) and (short := without_implied_bounds(logic)) != logic:
            yield Step("drop implied bounds", short)
    if not expr.args or not (isinstance(expr, sp.Expr) or is_relation(expr)):
        return
    read = Reader(Store(box)) if is_relation(expr) else reader_for(box, expr, on_domain=on_domain)
    store = read.store
    store.penalties = _penalties(expr)
    if is_relation(expr):
        yield from map(Step._make, Relation(expr, read, Engine(store, rules, size(expr))).steps())
        return
    term, nodes, _ = read.read(expr)
    outcome = Engine(store, rules, nodes).best(term)
    moves = [("merge like terms and factors", term), *explain(outcome)] if every_step else [("", outcome.term)]
    for name, after in moves:
        if write(after) != expr:
            expr = write(after)
            yield Step(name, expr)
