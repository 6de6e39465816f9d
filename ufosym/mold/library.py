"""A pool and a table's columns in the form that kernels read, and molds to and from arrays of nodes."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import LimitError
from ufosym.core.trees import size
from ufosym.functions.table import FUNCTIONS, Function
from ufosym.kernels.molds.nodes import BLOCK, CAPACITY, DETACHED, IDENTITY, NODE, SYMBOL, TERM, VARIABLE
from ufosym.kernels.programs.program import INSTRUCTION
from ufosym.mold.drafts import Draft
from ufosym.mold.tree import Block, Number, Sum, Term, Variable
from ufosym.numerics.intervals import enclose
from ufosym.numerics.lowering import Assembler

_ALWAYS_PRESENT = ("identity", "exp", "log")
_EXPONENTS = {"inv", "square", "cube", "sqrt"}  # The mold holds these as exponents, not as functions.
_CURVE_SURCHARGE, _POWER_SURCHARGE, _TREND_COSTS = 5.0, 4.0, {"hinge": 0.3, "log": 1.5, "identity": 3.0}
_ANCHORS = (0.0, 1.0, 0.5, 2.0)


@lru_cache(maxsize=256)
def _describe(function: Function) -> tuple[np.ndarray, tuple[float, ...]]:
    """A function's instructions, and its (never_negative, size, anchor, value, slope)."""
    from ufosym.numerics.evaluation import evaluate

    u = sp.Symbol("u")
    form = function.form(u)
    assembler = Assembler([u])
    assembler.lower(u)
    macro = assembler.finish([assembler.lower(form)]).code[1:]
    step = 1e-6
    below, at, above = evaluate(form, [u], np.add.outer([-step, 0, step], _ANCHORS).reshape(-1, 1)).reshape(3, -1)
    with np.errstate(invalid="ignore"):
        slopes = (above - below) / (2 * step)
        smooth = (np.abs(slopes) > 1e-3) & (np.abs(above - 2 * at + below) < 1e-9)
    smooth[0] &= function.name != "identity"  # A power is anchored at 1.
    k = int(np.argmax(smooth))
    anchor = (_ANCHORS[k], at[k], slopes[k]) if smooth[k] else (0.0, 0.0, 1.0)
    return macro, (enclose(form, {}).low >= 0, size(form) - form.count(u), *anchor)


class Library:
    """Numbers the functions and the variables that nodes refer to.

    `never_negative` says for each column whether it may take a real exponent. `extra` functions can be held, as in a
    user's guess, but are not proposed.
    """

    def __init__(
        self, functions: Sequence[Function], never_negative: Sequence[bool], extra: Iterable[Function] = ()
    ) -> None:
        chosen = {entry.name: entry for entry in functions if entry.name not in _EXPONENTS}
        held = chosen | {entry.name: entry for entry in extra}
        self.functions = list(({name: FUNCTIONS[name] for name in _ALWAYS_PRESENT} | held).values())
        self.index = {entry.name: k for k, entry in enumerate(self.functions)}
        self.proposed = [IDENTITY, *(self.index[name] for name in chosen if name != "identity")]
        self.first_variable = len(self.functions)
        self.variables = self.first_variable + np.arange(len(never_negative))
        rows, macros, start = [], [], 0
        for entry in self.functions:
            macro, (positive, nodes, *anchor) = _describe(entry)
            allowed = entry.name in held or entry.name == "identity"
            rows.append((start, len(macro), -1, positive, allowed, nodes, entry.cost, *anchor, 0.0))
            macros.append(macro)
            start += len(macro)
        cost = 1.0 + 0.7 * np.log(max(len(never_negative), 1))
        rows += [(0, 0, column, positive, 1, 1, cost, 0, 0, 1, 0) for column, positive in enumerate(never_negative)]
        self.symbols = np.array(rows, SYMBOL)
        self.macros = np.concatenate(macros).astype(INSTRUCTION)
        self.proposed.sort(key=lambda k: self.functions[k].cost)
        # Identity, then the other functions, to draw from uniformly: the cheaper one is, the more often it is listed.
        repeats = np.clip(np.round(np.exp(0.7 * (5 - self.symbols["cost"][self.proposed]))), 1, 8).astype(int)
        self.function_draws = np.repeat(self.proposed, repeats)

    def priced_for_trends(self) -> "Library":
        """For tables that no law explains: plain terms and hinges predict well there, and curves mostly fit noise."""
        library = copy(self)
        library.symbols = self.symbols.copy()
        costs = library.symbols["cost"]
        costs[: self.first_variable] += _CURVE_SURCHARGE
        costs[self.variables] *= 0.5
        library.symbols["power_cost"] = _POWER_SURCHARGE  # A square runs wild on a new row far out; a hinge does not.
        for name, cost in _TREND_COSTS.items():
            if name in self.index:
                costs[self.index[name]] = cost
        return library

    def to_nodes(self, mold: Sum) -> np.ndarray:
        """Nodes, not yet canonical. Exact numbers lose their symbolic form."""
        draft = Draft()

        def add(kind: int, index: int, parent: int, number: Number) -> int:
            return draft.add(kind, parent, float(number), isinstance(number, float), index)

        def add_terms(total: Sum, parent: int) -> None:
            for term in total.terms:
                at = add(TERM, IDENTITY, parent, term.coefficient)
                for factor in term.factors:
                    if isinstance(factor, Variable):
                        add(VARIABLE, self.first_variable + factor.column, at, factor.exponent)
                    else:
                        add_terms(factor.argument, add(BLOCK, self.index[factor.function.name], at, factor.exponent))

        add_terms(mold, 0)
        if not draft.fits:
            raise LimitError(f"The search takes formulas of up to {CAPACITY} terms and factors, not {len(draft.rows)}.")
        return draft.nodes()

    def to_mold(self, nodes: np.ndarray) -> Sum:
        """From canonical nodes."""
        rows = nodes[: nodes["span"][0]][["kind", "index", "span", "free", "number"]].tolist()

        def children(at: int) -> list[int]:
            found, child = [], at + 1
            while child < at + rows[at][2]:
                found.append(child)
                child += rows[child][2]
            return found

        def number(at: int) -> Number:
            *_, free, value = rows[at]
            if free:
                return value
            fraction = sp.Rational(round(value * 720), 720) if abs(value) < 100 else sp.S.Zero
            return fraction if abs(float(fraction) - value) < 1e-14 * abs(value) else value

        def factor(at: int) -> Variable | Block:
            kind, index, *_ = rows[at]
            if kind == VARIABLE:
                return Variable(index - self.first_variable, number(at))
            return Block(self.functions[index], total(at), number(at))

        def total(at: int) -> Sum:
            return Sum(tuple(Term(number(term), tuple(map(factor, children(term)))) for term in children(at)))

        return total(0)

    def columns_of(self, nodes: np.ndarray) -> np.ndarray:
        """The columns that a mold uses."""
        return np.unique(nodes["index"][nodes["kind"] == VARIABLE]) - self.first_variable

    def to_json(self, molds: Iterable[np.ndarray]) -> list[list[list[Any]]]:
        """Each node as [kind, function name or column, parent, free, number]."""
        names = [*(entry.name for entry in self.functions), *range(len(self.variables))]
        tables = (mold[["kind", "index", "parent", "free", "number"]].tolist() for mold in molds)
        return [[[kind, names[index], *rest] for kind, index, *rest in rows] for rows in tables]

    def from_json(self, molds: Iterable[Sequence[Sequence[Any]]]) -> Iterator[np.ndarray]:
        """Those of the saved molds that this library can hold. Kernels trust their input, so each tree is checked."""
        index: dict[Any, int] = {**self.index, **dict(enumerate(self.variables.tolist()))}
        for rows in molds:
            kinds = [row[0] for row in rows]
            sound = 1 < len(rows) <= CAPACITY and list(rows[0][:3]) == [BLOCK, "identity", DETACHED]
            for at, (kind, name, parent, *_) in enumerate(rows[1:], start=1):
                sound = sound and name in index and isinstance(name, str) == (kind != VARIABLE) and 0 <= parent < at
                sound = sound and (kind, kinds[parent]) in ((TERM, BLOCK), (VARIABLE, TERM), (BLOCK, TERM))
            if sound:
                nodes = [(k, index[name], up, len(rows), bool(free), 0, 0, n, 0) for k, name, up, free, n in rows]
                yield np.array(nodes, NODE)
