"""One pass of `simplify`: reads formulas into terms, runs the engine on each, and writes back what is no longer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp

from ufosym.algebra.derivation import Step
from ufosym.algebra.engine import Engine, Memory, explain
from ufosym.algebra.equations import Relation, is_relation, without_implied_bounds
from ufosym.algebra.operators import change_inside
from ufosym.algebra.rules import RuleIndex
from ufosym.algebra.terms import kinds
from ufosym.algebra.terms.conversion import Reader, distinct_parts, holds_imaginary, write
from ufosym.algebra.terms.facts import has_real_parts, is_real_only_with_real_parts
from ufosym.algebra.terms.measures import cost_in_operations
from ufosym.algebra.terms.numbers import float_arithmetic
from ufosym.algebra.terms.reading import Values
from ufosym.algebra.terms.store import Store
from ufosym.core.trees import size
from ufosym.numerics.ranges import Box

_HAS_DOMAIN = kinds.MAY_BE_COMPLEX & ~kinds.OTHER
MEASURES: dict[str, Callable[[sp.Basic], int]] = {"nodes": size, "operations": sp.count_ops}

# A function that the input lacks must earn its place. One that it writes as 1/cos(x), say, keeps that spelling.
_NEW_FUNCTION, _RESPELLING = 0.4, 2.2
# The entries of a matrix share their constants, so 0.425*x + 0.3922*y must not become 0.425*(x + 0.92282352941*y).
_LONG_FLOAT = 2.5
_CONJUGATE = 0.2  # Breaks the tie between z*conjugate(z) and Abs(z)**2.
_UNFAMILIAR = (
    *(*kinds.RECIPROCAL_OF, *kinds.AT_RECIPROCAL),
    *(*kinds.HYPERBOLIC_HEADS, *kinds.INVERSE_HYPERBOLIC_HEADS, sp.erfc, sp.sign),
)


@dataclass(frozen=True)
class Settings:
    """With `every_step` off, a pass gives only its last step. `report` gets the share of a formula's budget spent."""

    rules: RuleIndex
    values: Values = Values.REAL
    every_step: bool = False
    effort: float = 1.0
    measure: str = "nodes"
    shares_constants: bool = False
    report: Callable[[float], None] = field(default=lambda share: None)


def _penalties(parts: list[sp.Basic]) -> dict[Any, float]:
    present = set(map(type, parts))
    respelled = {part.base.func for part in parts if part.is_Pow and part.exp.is_Integer and part.exp.p < 0}
    respelled |= present & set(kinds.AT_RECIPROCAL.values())
    spellings = {other for other, plain in (kinds.RECIPROCAL_OF | kinds.AT_RECIPROCAL).items() if plain in respelled}
    absent = {head: _RESPELLING if head in spellings else _NEW_FUNCTION for head in _UNFAMILIAR if head not in present}
    return absent | {sp.conjugate: _CONJUGATE}


class Pass:
    """The formulas of one pass share their terms, and so all that is found out about a common part."""

    def __init__(self, formulas: list[sp.Basic], box: Box, settings: Settings) -> None:
        parts = distinct_parts(*formulas)
        self.box, self.settings, self.penalties = box, settings, _penalties(parts)
        self.has_operators = not all(map(_is_algebraic, parts))
        self.readers: dict[bool, Reader] = {}
        self.memories: dict[Store, Memory] = {}
        self.ran_out = self.is_complex = self.is_final = False

    def steps(self, expr: sp.Basic, is_complex: bool) -> tuple[Step, ...]:
        """`is_complex` says that it is about complex numbers, though what showed that may be gone by now."""
        self.is_complex, self.is_final = is_complex, False
        try:
            with float_arithmetic():
                found = tuple(self._steps(expr))
        except RecursionError:
            return ()
        measure = MEASURES[self.settings.measure]
        if not found or measure(found[-1].expr) > measure(expr):
            return ()
        is_never_real = not self.is_complex and holds_imaginary(found[-1].expr)
        return () if is_never_real else found

    def _steps(self, expr: sp.Basic) -> Iterator[Step]:
        if isinstance(expr, sp.And | sp.Or | sp.Not):
            yield from self._logic_steps(expr)
            return
        if self.has_operators and (changed := change_inside(self._inner_result, expr, self.box)) != expr:
            yield Step("simplify inside", expr := changed)
        try:
            if is_relation(expr):
                read = self._shared_reader(real_parts=False)
                yield from map(Step._make, Relation(expr, read, self._engine(read.store, size(expr))).steps())
            elif isinstance(expr, sp.Expr) and expr.args:
                yield from self._formula_steps(expr)
        except ArithmeticError:  # An infinity, a division by zero or a matrix: no rule is safe.
            return

    def _inner_result(self, expr: sp.Basic, box: Box) -> sp.Basic:
        """A real integral may have a complex integrand, so inside an operator every value counts."""
        values = Values.COMPLEX if self.settings.values is Values.REAL else self.settings.values
        inner = Pass([expr], box, replace(self.settings, values=values, every_step=False))
        steps = inner.steps(expr, self.is_complex)
        self.ran_out |= inner.ran_out
        return steps[-1].expr if steps else expr

    def _logic_steps(self, expr: sp.Basic) -> Iterator[Step]:
        parts = list(expr.args)
        for index, part in enumerate(expr.args):
            for name, parts[index] in self.steps(part, self.is_complex):
                yield Step(name, expr.func(*parts))
        if isinstance(logic := expr.func(*parts), sp.And | sp.Or) and (short := without_implied_bounds(logic)) != logic:
            yield Step("drop implied bounds", short)

    def _formula_steps(self, expr: sp.Expr) -> Iterator[Step]:
        term, nodes, _ = self._reader(expr).read(expr)
        engine = self._engine(term.store, nodes)
        outcome = engine.shortened(term)
        self.ran_out |= engine.ran_out
        # Fitted constants take part in no identity, so a fresh start would find nothing that this one has not.
        self.is_final = bool(outcome.term.deep & kinds.FITTED) and engine.is_settled(outcome.term)
        moves = (
            [("merge like terms and factors", term), *explain(outcome)]
            if self.settings.every_step
            else [("", outcome.term)]
        )
        for name, after in moves:
            if write(after) != expr:
                yield Step(name, expr := write(after))

    def _new_store(self, real_parts: bool) -> Store:
        store = Store(self.box, real_parts, cost_in_operations if self.settings.measure == "operations" else None)
        store.penalties, store.effort = self.penalties, self.settings.effort
        store.long_float = _LONG_FLOAT if self.settings.shares_constants else 0.0
        return store

    def _shared_reader(self, real_parts: bool) -> Reader:
        if real_parts not in self.readers:
            self.readers[real_parts] = Reader(self._new_store(real_parts))
        return self.readers[real_parts]

    def _reader(self, expr: sp.Expr) -> Reader:
        """As `reader_for` chooses. Signs that follow from one formula's domain must not reach another's terms."""
        values = self.settings.values
        if values is not Values.REAL_PARTS or self.is_complex:
            read = self._shared_reader(real_parts=False)
            term = read(expr)
            if not term.deep & _HAS_DOMAIN or self.is_complex:
                return read
            if has_real_parts(term):
                return self._shared_reader(real_parts=True)
            if values is Values.COMPLEX or not is_real_only_with_real_parts(term):
                return read
        return Reader(self._new_store(real_parts=True), infer_signs=True)

    def _engine(self, store: Store, nodes: int) -> Engine:
        return Engine(
            store, self.settings.rules, nodes, self.memories.setdefault(store, Memory()), self.settings.report
        )


def _is_algebraic(part: sp.Basic) -> bool:
    """False for whatever `change_inside` may have to open."""
    if part.args:
        return part.is_Add or part.is_Mul or part.is_Pow or part.is_Function
    return bool(part.is_commutative) and (part.is_Symbol or part.is_Rational or part.is_Float or part.is_NumberSymbol)
