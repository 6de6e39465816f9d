"""How Fortran spells each procedure."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ufosym.export.computation import is_switch
from ufosym.export.graph import Call
from ufosym.export.slots import Slot, shared_out
from ufosym.export.source.plan import Plan, Procedure, Real, reals_of
from ufosym.export.source.printing import ATOM, LIBM, PRODUCT, SourcePrinter, Text, bracketed
from ufosym.export.source.reserved import FORTRAN_KEYWORDS, FORTRAN_LIBRARY
from ufosym.export.source.statements import Assignment, Body, Operation
from ufosym.export.source.vectorising import batch_note

_NAMES_PER_DECLARATION = 50
_ENTRIES_PER_CONSTANT = 500  # Those of a longer table would not fit in the continuation lines of one statement.
_TESTS_PER_IF = 200  # Likewise.


class FortranPrinter(SourcePrinter):
    language = "Fortran"
    intrinsics = {name: name for name in (*LIBM, "abs")}
    intrinsics |= {"fmod": "mod", "trunc": "aint", "tgamma": "gamma", "lgamma": "log_gamma", "libm_hypot": "hypot"}
    intrinsics |= {"copysign": "sign"}
    indent = "  "
    if_words = ("if ({}) then", "else if ({}) then", "else", "end if")
    helper_prefix, both = "real_", ".and."
    forms = {"bit_and": "iand({}, {})", "bit_or": "ior({}, {})", "bit_xor": "ieor({}, {})", "bit_add": "({} + {})"}
    forms |= {"bit_left": "ishft({}, {})", "bit_right": "ishft({}, -{})"}
    forms |= {"mask": "merge(-1_int64, 0_int64, {})", "lesser": "merge({0}, {1}, {0} < {1})"}

    @property
    def kind(self) -> str:
        return "real32" if self.is_single else "real64"

    def fold(self, name: str) -> str:
        return name.lower()

    def is_reserved(self, name: str) -> bool:
        return name in FORTRAN_KEYWORDS or name in self.intrinsics.values()

    def is_library_name(self, name: str) -> bool:
        return name in FORTRAN_LIBRARY

    def number(self, value: float) -> str:
        if math.isfinite(value):
            return f"{self.digits(value)}_{self.kind}"
        # By its bits: ieee_value would need the compiler's run-time library, and slows each call.
        real, whole = "fi" if self.is_single else "dq"
        (bits,) = struct.unpack(whole, struct.pack(real, value))
        return f"transfer({bits}_int{self.kind[-2:]}, 1.0_{self.kind})"

    def converted(self, text: str, to_single: bool) -> str:
        return f"real({text}, {'real32' if to_single else 'real64'})"

    def is_nan(self, operands: Sequence[str]) -> str:
        return " .or. ".join(f"{operand} /= {operand}" for operand in operands)

    def _own(self, call: Call, arity: int) -> str:
        return super()._own(call, arity).rpartition(".")[2]

    def call(self, name: str, operands: Sequence[Text], number: Any) -> Text:
        if name == "pow":
            base, exponent = (bracketed(operand, ATOM) for operand in operands)
            return f"{base} ** {exponent}", PRODUCT
        return super().call(name, operands, number)

    def pattern(self, bits: int) -> str:
        return "ishft(1_int64, 63)" if bits == -(2**63) else bracketed((f"{bits}_int64", ATOM), ATOM)

    def reinterpreted(self, text: str, to_bits: bool) -> str:
        return f"transfer({text}, {'1_int64' if to_bits else '1.0_real64'})"

    def assignment(self, assignment: Assignment) -> list[str]:
        if isinstance(assignment.value, Operation) and assignment.value.name == "batch":
            return [f"call {self.batch_call(assignment.value, assignment.target)}"]
        return super().assignment(assignment)

    def entry(self, slot: Slot, index: Sequence[int | str], is_reversed: bool = False) -> str:
        texts = [k if isinstance(k, str) else str(k + 1) for k in index]
        return f"{slot.name}({', '.join(texts[:: -1 if is_reversed else 1])})" if texts else slot.name

    def is_reversed(self, plan: Plan, slot: Slot) -> bool:
        """The full gradient of a plain list has a column for each output."""
        subject, gradient = plan.subject, plan.derivatives.get("gradient")
        is_plain = (
            len(subject.results) == 1 and not subject.results[0].name and not any(s.shape for s in plan.arguments)
        )
        return bool(
            is_plain
            and is_switch(plan.options.gradient)
            and gradient
            and slot in gradient.slots
            and len(slot.shape) == 2
        )

    def stored(self, plan: Plan, slot: Slot) -> Slot:
        return replace(slot, shape=slot.shape[::-1]) if self.is_reversed(plan, slot) else slot

    def declared(self, attributes: str, slots: Iterable[Slot], is_bound: bool = False, rows: str = "") -> list[str]:
        """`rows` adds a last dimension. For ":", the others are assumed too."""
        groups = defaultdict[str, list[str]](list)
        for slot in slots:
            kind = (
                ("c_float" if self.is_single else "c_double") + "_complex" * slot.is_complex if is_bound else self.kind
            )
            sizes = [*(":" if rows == ":" else str(size) for size in slot.shape), *filter(None, [rows])]
            groups[f"{'complex' if slot.is_complex else 'real'}({kind})"].append(self.entry(slot, sizes))
        return [
            f"{kind}{attributes} :: {', '.join(names[k : k + _NAMES_PER_DECLARATION])}"
            for kind, names in groups.items()
            for k in range(0, len(names), _NAMES_PER_DECLARATION)
        ]

    def definition(
        self, prefix: str, name: str, arguments: Iterable[str], lines: Sequence[str], suffix: str = ""
    ) -> str:
        heading = f"{prefix} {name}({', '.join(arguments)}){suffix}"
        return "\n".join([heading, *self.indented(lines), f"end {prefix.split()[-1]} {name}"])

    def _locals(self, body: Body, loads: Iterable[str] = ()) -> list[str]:
        temporaries = (Slot(name, (size,) if size else ()) for name, size in body.temporaries.items())
        return self.declared("", [*map(Slot, loads), *temporaries])

    def function(self, name: str, arguments: Sequence[str], body: Body) -> str:
        lines = [
            *self.declared(", intent(in)", map(Slot, arguments)),
            *self.declared("", [Slot(name)]),
            *self._locals(body),
        ]
        lines += [f"if (.false.) {name} = {argument}" for argument in arguments if argument not in body.used]
        lines += [*self.lines(body.statements), f"{name} = {self.printed(body.values[0])}"]
        return self.definition("elemental function", name, arguments, lines)

    def constant_array(self, kind: str, name: str, texts: Sequence[str], part: str) -> list[str]:
        """The declaration of a named constant, put together from others, called after `part`, if it is long."""
        pieces = [texts[k : k + _ENTRIES_PER_CONSTANT] for k in range(0, len(texts), _ENTRIES_PER_CONSTANT)]
        if len(pieces) <= 1:
            return [f"{kind}, parameter :: {name}({len(texts)}) = [{'' if texts else f'{kind} ::'}{', '.join(texts)}]"]
        names = [self.namer.take(part) for _ in pieces]
        lines = [line for own, piece in zip(names, pieces) for line in self.constant_array(kind, own, piece, part)]
        return [*lines, f"{kind}, parameter :: {name}({len(texts)}) = [{', '.join(names)}]"]

    def table(self, name: str, entries: Sequence[float]) -> str:
        *listed, default = map(self.number, entries)
        lines = [
            *self.declared(", intent(in)", [Slot("a")]),
            *self.declared("", [Slot(name)]),
            *self.constant_array(f"real({self.kind})", "entries", listed, "part"),
            "if (a /= a) then",
            f"  {name} = a",
            f"else if (a >= 0 .and. a < {len(listed)} .and. a == aint(a)) then",
            f"  {name} = entries(int(a) + 1)",
            "else",
            f"  {name} = {default}",
            "end if",
        ]
        return self.definition("elemental function", name, ["a"], lines)

    def batch(self, name: str, functions: Sequence[str], arguments: Sequence[str]) -> str:
        width, temporaries, arms = len(arguments), dict[str, int](), []
        for opening, body in self.batch_arms(functions, arguments, "x(k)"):
            stores = [f"out({width * place} + k) = {self.printed(value)}" for place, value in enumerate(body.values)]
            loop = [f"do k = 1, {width}", *self.indented([*self.lines(body.statements), *stores]), "end do"]
            arms += [opening, *self.indented(loop)]
            temporaries |= body.temporaries
        lines = [
            *self.declared(", intent(in)", map(Slot, arguments)),
            *self.declared(", intent(out)", [Slot("out", (width * len(functions),))]),
            *self.declared("", [Slot("x", (width,)), *map(Slot, temporaries)]),
            "integer :: k",
            f"x = [{', '.join(arguments)}]",
            *arms,
            "else",
            f"  out = [{', '.join(f'{function}(x)' for function in functions)}]",
            "end if",
        ]
        return f"! {batch_note(functions, width)}\n" + self.definition(
            "pure subroutine", name, [*arguments, "out"], lines
        )

    def _read(self, real: Real, *row: str) -> str:
        text = self.entry(real.parameter, [*real.indices, *row])
        return text if real.part is None else f"{('real', 'aimag')[real.part]}({text})"

    def size_test(self, name: str, allows_zero: bool) -> str:
        exponent = (
            "ibits(transfer(a, 1_int32), 23, 8) - 127"
            if self.is_single
            else "ibits(transfer(a, 1_int64), 52, 11) - 1023"
        )
        lines = [*self.declared(", intent(in)", [Slot("a")]), "integer, intent(in) :: b", f"logical :: {name}"]
        lines.append(f"{name} = abs({exponent}) < b{' .or. a == 0' * allows_zero}")
        return self.definition("elemental function", name, "ab", lines)

    def _unless_checked(self, plan: Plan, procedure: Procedure) -> list[str]:
        if not procedure.as_written:
            return []
        call, tests = f"{procedure.as_written.name}({', '.join(plan.parameters(procedure))})", self.checks(procedure)
        leave = self.indented([f"{procedure.name} = {call}" if procedure.returns else f"call {call}", "return"])
        rows = (" .and. ".join(tests[k : k + _TESTS_PER_IF]) for k in range(0, len(tests), _TESTS_PER_IF))
        return [line for row in rows for line in (f"if (.not. ({row})) then", *leave, "end if")]

    def procedure(self, plan: Plan, procedure: Procedure) -> str:
        """Fortran has no way to say that an argument is unused, but to use it."""
        body, (loads, unused) = procedure.body, plan.loads_of(procedure)
        outputs = [replace(procedure.outputs[0], name=procedure.name)] if procedure.returns else procedure.outputs
        stored = [self.stored(plan, slot) for slot in outputs]
        lines = [
            *self.declared(", intent(in)", plan.arguments),
            *self.declared(", intent(out)" * (not procedure.returns), stored),
        ]
        lines += self._locals(body, loads)
        for slot in unused:
            number = f"size({slot.name})" if slot.shape else slot.name
            number = f"real({number}, {self.kind})" if slot.shape or slot.is_complex else number
            lines.append(f"if (.false.) {outputs[0].name} = {number}")
        lines += [f"{slot.name} = 0" for slot in outputs if not slot.size]
        lines += [*(f"{name} = {self._read(real)}" for name, real in loads.items()), *self.lines(body.statements)]
        lines += self._unless_checked(plan, procedure)
        for slot, values in zip(outputs, shared_out(outputs, [*map(self.printed, body.values)], reals=True)):
            entries = (
                [f"cmplx({re}, {im}, {self.kind})" for re, im in zip(values[::2], values[1::2])]
                if slot.is_complex
                else values
            )
            is_reversed = self.is_reversed(plan, slot)
            lines += [
                f"{self.entry(slot, index, is_reversed)} = {text}" for index, text in zip(slot.indices(), entries)
            ]
        purity = "elemental" if procedure.returns and not any(slot.shape for slot in plan.arguments) else "pure"
        return self.definition(
            f"{purity} {'function' if procedure.returns else 'subroutine'}",
            procedure.name,
            plan.parameters(procedure),
            lines,
        )

    def _vector_row(self, plan: Plan, body: Body, loads: Mapping[str, Real]) -> tuple[list[str], list[str]]:
        """The declarations and the statements of a row without branches."""
        is_single, row, varying = self.is_single, plan.row, plan.varying or ()
        with self.in_double():
            texts = [self._read(real, *[row] * (real.parameter in varying)) for real in loads.values()]
            lines = [
                f"{name} = {self.converted(text, False) if is_single else text}" for name, text in zip(loads, texts)
            ]
            lines += self.lines(body.statements)
            for real, value in zip(reals_of(plan.value.outputs), map(self.printed, body.values)):
                lines.append(f"{self._read(real, row)} = {self.converted(value, True) if is_single else value}")
            return self._locals(body, loads), lines

    def loop(self, plan: Plan) -> str:
        row, outputs, varying = plan.row, plan.value.outputs, plan.varying or ()
        given = [
            self.entry(slot, [*":" * len(slot.shape), row]) if slot in varying else slot.name for slot in plan.arguments
        ]
        targets = [self.entry(slot, [*":" * len(slot.shape), row]) for slot in outputs]
        call = (
            f"{targets[0]} = {plan.name}({', '.join(given)})"
            if plan.value.returns
            else f"call {plan.name}({', '.join([*given, *targets])})"
        )
        lines = [
            *self.declared(", intent(in)", varying, rows=":"),
            *self.declared(", intent(in)", [slot for slot in plan.arguments if slot not in varying]),
            *self.declared(", intent(out)", outputs, rows=":"),
            f"integer(int64) :: {row}",
        ]
        opening = f"do {row} = 1, size({outputs[0].name}, {len(outputs[0].shape) + 1}, int64)"
        if vector := plan.vector_body():
            declarations, statements = self._vector_row(plan, *vector)
            lines += [*declarations, opening, *self.indented(statements), "end do"]
            lines.append(
                "! An argument that is too large for a polynomial above gives NaN, and its row is computed again."
            )
            tests = [
                f"any({cells} /= {cells})" if slot.shape else f"{cells} /= {cells}"
                for slot, cells in zip(outputs, targets)
            ]
            call = f"if ({' .or. '.join(tests)}) {call}"
        names = [slot.name for slot in (*plan.arguments, *outputs)]
        return self.definition(
            "pure subroutine", f"{plan.name}_array", names, [*lines, opening, self.indent + call, "end do"]
        )

    def binding(
        self, plan: Plan, name: str, outputs: Sequence[Slot], returns: bool, varying: Sequence[Slot] | None
    ) -> str:
        """A wrapper with the prototype that `to_c` gives. It turns matrices between C's order and Fortran's."""
        rows, given, after = plan.count * (varying is not None), [], []
        lines = [f"integer(c_size_t), value :: {rows}"] * bool(rows)
        for slot in (*plan.arguments, *(() if returns else outputs)):
            is_output = slot in outputs and not returns
            own_rows = rows * (is_output or slot in (varying or ()))
            attribute = ", intent(out)" if is_output else ", intent(in)" if slot.shape or own_rows else ", value"
            lines += self.declared(attribute, [replace(slot, shape=slot.shape[::-1])], True, own_rows)
            given.append(slot.name)
            if len(slot.shape) > 1 and not (is_output and self.is_reversed(plan, slot)):
                sizes = [*map(str, slot.shape[:: -1 if is_output else 1]), *[f"int({rows})"] * bool(own_rows)]
                order = [*range(len(slot.shape), 0, -1), *[len(sizes)] * bool(own_rows)]
                turned = f"reshape({{}}, [{', '.join(sizes)}], order={order})"
                given[-1] = self.namer.take(slot.name) if is_output else turned.format(slot.name)
                if is_output:
                    lines += self.declared("", [replace(slot, name=given[-1])], True, own_rows)
                    after.append(f"{slot.name} = {turned.format(given[-1])}")
        names = [*filter(None, [rows]), *(slot.name for slot in (*plan.arguments, *(() if returns else outputs)))]
        if returns:
            lines += [
                *self.declared("", [replace(outputs[0], name=f"{name}_c")], True),
                f"{name}_c = {name}({', '.join(given)})",
            ]
        else:
            lines += [f"call {name}({', '.join(given)})", *after]
        return self.definition(
            "function" if returns else "subroutine", f"{name}_c", names, lines, f' bind(c, name="{name}")'
        )

    def outside(self, name: str, arity: int, statements: Sequence[str] = ()) -> str:
        """A function of the user's, as it stands outside the module."""
        arguments = [f"u{k}" for k in range(arity)]
        lines = [
            f"use, intrinsic :: iso_fortran_env, only: {self.kind}",
            *self.declared(", intent(in)", map(Slot, arguments)),
        ]
        return self.definition(
            "pure function", name, arguments, [*lines, *self.declared("", [Slot(name)]), *statements]
        )
