"""A pool and a table's columns in the form that kernels read, with the price of each part."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.trees import size
from ufosym.functions.table import FUNCTIONS, Function
from ufosym.kernels.molds.nodes import (
    BLOCK,
    CAPACITY,
    DETACHED,
    FREE_COEFFICIENT_COST,
    FREE_EXPONENT_COST,
    IDENTITY,
    NODE,
    SYMBOL,
    TERM,
    VARIABLE,
)
from ufosym.kernels.programs.program import INSTRUCTION
from ufosym.mold.calls import power_calls
from ufosym.mold.shapes import JUMP, MADE_OF
from ufosym.numerics.intervals import enclose
from ufosym.numerics.lowering import Assembler

_ALWAYS_PRESENT = ("identity", "exp", "log")
_EXPONENTS = {"inv", "square", "cube", "sqrt"}  # The mold holds these as exponents, not as functions.
_LEAST_COST = 0.2  # A function that cost nothing would be wrapped around everything.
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


@dataclass(frozen=True)
class Prices:
    """A structure prior: what the parts of a mold cost, in nats, where that differs from the table of functions.

    A variable costs `variable`, and `column_choice` times the log of the number of columns. `functions` replaces some
    functions' costs, and all others are dearer by `surcharge`. `coefficients` gives, by function, the cost of a free
    coefficient in its argument. Shapes are proposed only if `shape_coefficient` gives that cost for them.
    The score multiplies all of a formula's costs by `weight`.
    """

    variable: float = 1.0
    column_choice: float = 0.7
    exponent: float = FREE_EXPONENT_COST
    power: float = 0.0
    surcharge: float = 0.0
    functions: Mapping[str, float] = field(default_factory=dict)
    coefficients: Mapping[str, float] = field(default_factory=dict)
    shape_coefficient: float | None = None
    shape_surcharge: float = 0.0
    weight: float = 1.0


class Library:
    """Numbers the functions and the variables that nodes refer to, and prices them.

    `never_negative` says for each variable whether it may take a real exponent, and `has_zero` whether it is ever zero.
    `extra` functions can be held, as in a user's guess, but are not proposed. `columns` is the count of columns that
    the variables stand for, if that is smaller. `surcharges` are nats that the user adds to functions, by name.
    """

    def __init__(
        self,
        functions: Sequence[Function],
        never_negative: Sequence[bool],
        extra: Iterable[Function] = (),
        shapes: Sequence[Function] = (),
        has_zero: Sequence[bool] | bool = False,
        columns: int | None = None,
        surcharges: Mapping[str, float] | None = None,
    ) -> None:
        self.surcharges = surcharges or {}
        chosen = {entry.name: entry for entry in functions if entry.name not in _EXPONENTS}
        held = chosen | {entry.name: entry for entry in (*extra, *shapes)}
        self.functions = list(({name: FUNCTIONS[name] for name in _ALWAYS_PRESENT} | held).values())
        self.index = {entry.name: k for k, entry in enumerate(self.functions)}
        self.proposed = [IDENTITY, *(self.index[name] for name in chosen if name != "identity")]
        self.proposed.sort(key=lambda k: self.functions[k].cost)
        self.first_variable = len(self.functions)
        self.variables = self.first_variable + np.arange(len(never_negative))
        self.columns = max(len(never_negative) if columns is None else columns, 1)
        self._shapes = {shape.name: self.index[shape.name] for shape in shapes}
        rows, macros, start = [], [], 0
        for entry in self.functions:
            macro, (positive, nodes, *anchor) = _describe(entry)
            allowed = entry.name in held or entry.name == "identity"
            rows.append((start, len(macro), -1, positive, 0, allowed, nodes, *anchor, 0, 0, 0, 0))
            macros.append(macro)
            start += len(macro)
        rows += [(0, 0, k, positive, 0, 1, 1, 0, 0, 1, 0, 0, 0, 0) for k, positive in enumerate(never_negative)]
        self.symbols = np.array(rows, SYMBOL)
        self.symbols["has_zero"][self.variables] = has_zero
        self.macros = np.concatenate(macros).astype(INSTRUCTION)
        self._set_prices(Prices())

    def priced(self, prices: Prices) -> "Library":
        """The same functions and variables under another structure prior."""
        library = copy(self)
        library.symbols = self.symbols.copy()
        library._set_prices(prices)
        return library

    def _set_prices(self, prices: Prices) -> None:
        self.prices, self.shapes = prices, self._shapes if prices.shape_coefficient is not None else {}
        symbols = self.symbols
        symbols["exponent_cost"], symbols["power_cost"] = prices.exponent, prices.power
        symbols["cost"] = prices.variable + prices.column_choice * math.log(self.columns)
        for k, entry in enumerate(self.functions):
            is_shape = entry.name in self.shapes
            surcharge = prices.shape_surcharge if is_shape else prices.surcharge
            symbols["cost"][k] = prices.functions.get(entry.name, entry.cost + surcharge)
            if added := self._surcharge(entry):
                symbols["cost"][k] = max(symbols["cost"][k] + added, _LEAST_COST)
            usual = prices.shape_coefficient if is_shape else FREE_COEFFICIENT_COST
            symbols["coefficient_cost"][k] = prices.coefficients.get(entry.name, usual)
        # Edits draw uniformly from this list, in which a cheaper function stands more often.
        costs = np.array([self.functions[k].cost for k in self.proposed])
        repeats = np.clip(np.round(np.exp(0.7 * (5 - costs))), 1, 8).astype(int)
        smooth = [k for name, k in self.shapes.items() if name != JUMP]
        self.function_draws = np.array([*np.repeat(self.proposed, repeats), *smooth, *smooth])

    def _surcharge(self, entry: Function) -> float:
        """A shape pays for the function that it is made of."""
        return self.surcharges.get(MADE_OF.get(entry.name) or entry.name, 0.0)

    def power_surcharge(self, nodes: np.ndarray) -> float:
        """For a mold's exponents, which the kernels price without regard to the user's costs."""
        exponents = nodes["number"][nodes["kind"] != TERM].tolist() if self.surcharges else []
        return sum(self.surcharges.get(name, 0.0) for exponent in exponents for name in power_calls(exponent))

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
