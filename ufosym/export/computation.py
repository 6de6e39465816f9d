"""What every back end computes: a formula's values and, on request, its slopes, as real registers of one graph."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from ufosym.core.errors import SettingError, suggestion
from ufosym.core.routine import Routine, expressions
from ufosym.export.complexes import ComplexGraph, split
from ufosym.export.graph import Code, Graph
from ufosym.export.names import name_of
from ufosym.export.optimiser import VECTOR_CHECK, Shortcut, may_pay, optimised, shortcut
from ufosym.export.optimiser.powers import with_hypot
from ufosym.export.slopes import jacobian, undefined_with
from ufosym.export.slots import Slot, flattened, shared_out
from ufosym.export.subject import Subject
from ufosym.numerics.tables import as_table

Selection: TypeAlias = bool | str | sp.Basic | Sequence[Any]  # All the arguments, none, or some by symbol or name.
Rows = list[dict[tuple[int, ...], int]]  # For each output, the register of its derivative by these places.


@dataclass(frozen=True)
class Outputs:
    """Arrays, with the registers of their entries in a row. A complex entry has two.

    Derivatives of this `order` are `by` these places among the inputs. If they are sparse, `pattern` has each
    one's output and then its place in `by`, or two places for a second derivative.
    """

    slots: tuple[Slot, ...]
    registers: list[int]
    order: int = 0
    by: Sequence[int] = ()
    pattern: list[tuple[int, ...]] | None = None
    axes: int = 0  # How many of a slot's last axes run over `by`.
    meanings: Sequence[tuple[int, tuple[int, ...]]] = ()  # Each derivative's place among the values, and in `by`.


def is_switch(selection: Any) -> bool:
    return selection is None or isinstance(selection, int | np.bool_)


def selected(subject: Subject, selection: Selection, option: str) -> list[int]:
    """The places among the inputs that an option selects. The name of an array stands for all its entries."""
    inputs = subject.routine.inputs
    if is_switch(selection):
        return list(range(len(inputs))) if selection else []
    if isinstance(selection, set | frozenset):
        raise SettingError(f"{option} is a set, which has no order. Give a list.")
    known: dict[Any, Sequence[int]] = {name_of(symbol): [place] for place, symbol in enumerate(inputs)}
    groups = zip(subject.arguments, shared_out(subject.arguments, range(len(inputs))))
    known |= {slot.name: places for slot, places in groups if slot.name}
    known |= {symbol: [place] for place, symbol in enumerate(inputs)}
    places: list[int] = []
    for item in flattened(selection)[0]:
        key = item if isinstance(item, sp.Basic) and item in known else name_of(item)
        if key not in known:
            names = [name for name in known if isinstance(name, str)]
            raise SettingError(f"{option} names {key!r}, which is not an argument.{suggestion(key, names)}")
        places += known[key]
    if not places or len(set(places)) < len(places):
        raise SettingError(f"{option} must name at least one argument, and each only once.")
    return places


def lifted_constants(routine: Routine) -> list[sp.Expr]:
    """The distinct floating-point numbers, in the order in which they are written. A table keeps its own."""
    found, seen, stack = [], set(), expressions(routine)[::-1]
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            found += [node] * node.is_Float
            table = node.is_Piecewise and as_table(node)
            stack += [table.key] if table else node.args[::-1]
    return found


def _is_declared_complex(symbol: sp.Basic) -> bool:
    return bool(symbol.is_Symbol and symbol.is_complex and not symbol.is_real)


class Computation:
    """`constants` are numbers of the formula that become further real inputs. `own` names the user's routines."""

    def __init__(
        self,
        subject: Subject,
        complex: Selection = False,
        own: Collection[str] = (),
        constants: Sequence[sp.Expr] = (),
        is_optimised: bool = True,
    ) -> None:
        self.is_optimised = is_optimised
        self.subject, self.arguments, inputs = subject, subject.arguments, [*subject.routine.inputs, *constants]
        self.is_complex = not is_switch(complex) or bool(complex) or subject.holds_imaginary_unit
        self.graph = (ComplexGraph if self.is_complex else Graph)(inputs, own)
        registers = self.graph.run(subject.routine)
        self.values = Outputs(subject.results, registers)
        self.first_reals: Sequence[int] = range(len(inputs))
        if self.is_complex:
            named = [] if is_switch(complex) else selected(subject, complex, "complex")
            self._split(inputs, named, is_switch(complex) and bool(complex))
        if is_optimised:
            self.graph, registers = with_hypot(Code(self.graph, self.values.registers))
            self.values = replace(self.values, registers=registers)

    def rename_steps(self, rename: Callable[[str], str]) -> None:
        """Before any shortcut is asked for."""
        self.graph.labels = {register: rename(label) for register, label in self.graph.labels.items()}

    def code(self, parts: Sequence[Outputs]) -> Code:
        """The steps for the values or derivatives that these hold, in a row."""
        return Code(self.graph, [register for part in parts for register in part.registers])

    @cached_property
    def _rewritten(self) -> Code:
        """The values, and then the marks of what can make them undefined."""
        return optimised(Code(self.graph, self.values.registers), adds_marks=True)

    def shortcut(
        self,
        parts: Sequence[Outputs],
        precision: str = "double",
        check_cost: int = VECTOR_CHECK,
        is_wanted: bool = False,
    ) -> Shortcut | None:
        """Quicker steps for the same parts. Their checks fail where a value is NaN, which serves for its slopes too."""
        written = self.code(parts)
        if not self.is_optimised or not written.results or not (is_wanted or may_pay(written, check_cost)):
            return None
        (graph, results), count, registers = self._rewritten, len(self.values.registers), list[int]()
        for part in parts:
            if part.order:
                found = self._derivatives(Code(graph, results[:count]), part.by, part.order)
                registers += [found[row].get(index, graph.constant(0)) for row, index in part.meanings]
            else:
                registers += results[:count]
        code = Code(graph, [*registers, *results[count:]])
        if any(part.order for part in parts):
            code = optimised(code, of_slopes=True)
        return shortcut(written, code, precision, check_cost, is_wanted)

    def _split(self, inputs: Sequence[sp.Basic], named: Collection[int], is_forced: bool) -> None:
        groups = shared_out(self.arguments, range(len(inputs)))
        self.arguments = tuple(
            replace(
                slot,
                is_complex=slot.is_complex
                or any(place in named or _is_declared_complex(inputs[place]) for place in places),
            )
            for slot, places in zip(self.arguments, groups)
        )
        are_complex = [slot.is_complex for slot in self.arguments for _ in range(slot.size)]
        are_complex += [False] * (len(inputs) - len(are_complex))
        self.first_reals = [0, *accumulate(1 + flag for flag in are_complex)]
        are_positive = [bool(symbol.is_Symbol and symbol.is_nonnegative) for symbol in inputs]
        self.graph, values = split(Code(self.graph, self.values.registers), are_complex, are_positive)
        slots, registers = [], []
        for slot, entries in zip(self.values.slots, shared_out(self.values.slots, values)):
            slots.append(replace(slot, is_complex=is_forced or any(z.im is not None for z in entries)))
            registers += [part.register for z in entries for part in z.parts[: 1 + slots[-1].is_complex]]
        self.values = Outputs(tuple(slots), registers)

    def derivatives(self, selection: Selection, order: int, is_sparse: bool) -> Outputs:
        """Slopes or second derivatives. That by a complex argument is taken along its real part.

        They are NaN where the value is.
        """
        option = "gradient" if order == 1 else "hessian"
        by = selected(self.subject, selection, option)
        if not by:
            raise SettingError(f"A formula with no arguments has no {option}.")
        found = self._derivatives(Code(self.graph, self.values.registers), by, order)
        entries, start = [], 0  # For each output, the rows of its one or two parts.
        are_complex = [slot.is_complex for slot in self.values.slots for _ in range(slot.size)]
        is_any_complex = any(are_complex)
        for is_complex in are_complex:
            entries.append(range(start, start := start + 1 + is_complex))
        zero, every = self.graph.constant(0), [] if is_sparse else Slot("", (len(by),) * order).indices()
        kept = [every or sorted({index for r in parts for index in found[r]}) for parts in entries]
        rows = [[found[r].get(index, zero) for index in own] for parts, own in zip(entries, kept) for r in parts]
        rows = undefined_with(self.graph, self.values.registers, rows)
        registers, meanings = [], []
        for parts, columns in zip(entries, kept):
            is_padded = is_sparse and is_any_complex and len(parts) == 1
            for k, index in enumerate(columns):
                registers += [*(rows[r][k] for r in parts), *[zero] * is_padded]
                meanings += [*((r, index) for r in parts), *[(0, ())] * is_padded]
        if is_sparse:
            pattern = [(output, *index) for output, own in enumerate(kept) for index in own]
            sparse = (Slot("", (len(pattern),), is_any_complex),)
            return Outputs(sparse, registers, order, by, pattern, 0, meanings)
        shape = self._shape_of(by) * order
        slots = (replace(slot, shape=(*slot.shape, *shape)) for slot in self.values.slots)
        return Outputs(tuple(slots), registers, order, by, None, len(shape), meanings)

    def _shape_of(self, by: list[int]) -> tuple[int, ...]:
        """Slopes by one whole matrix have its axes."""
        groups = zip(self.arguments, shared_out(self.arguments, range(len(self.subject.routine.inputs))))
        matrices = (slot.shape for slot, places in groups if list(places) == by and slot.shape and 1 not in slot.shape)
        return next(matrices, (len(by),))

    def _derivatives(self, values: Code, by: Sequence[int], order: int) -> Rows:
        """Second ones are each row's own slopes. One triangle serves for both, and the other is never needed."""
        graph, found = values.graph, Rows()
        variables = [graph.emit("variable", self.first_reals[place]) for place in by]
        rows = jacobian(graph, values.results, variables)
        if order == 1:
            return [{(place,): slope for place, slope in row.items()} for row in rows]
        slopes = iter(jacobian(graph, [slope for row in rows for slope in row.values()], variables))
        for row in rows:
            lower: dict[tuple[int, ...], int] = {
                (j, k): slope for j in row for k, slope in next(slopes).items() if k <= j
            }
            found.append(lower | {index[::-1]: slope for index, slope in lower.items()})
        return found
