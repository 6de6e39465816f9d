"""How C spells each procedure."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ufosym.export.slots import Slot, shared_out
from ufosym.export.source.plan import Plan, Procedure, Real, reals_of
from ufosym.export.source.printing import LIBM, SourcePrinter
from ufosym.export.source.reserved import C_KEYWORDS, C_LIBRARY
from ufosym.export.source.statements import Assignment, Body, Choice, Operation
from ufosym.export.source.vectorising import batch_note, may_fuse

_MACROS = re.compile(
    r"(HUGE_VAL\w*|FP_[A-Z_0-9]+|M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_[24]|[12]_PI|2_SQRTPI|SQRT2|SQRT1_2))(?<!_)"
)
_BITWISE = {"bit_and": "&", "bit_or": "|", "bit_xor": "^", "bit_left": "<<", "bit_right": ">>", "bit_add": "+"}
_TESTS_PER_LINE = 4
_BLOCK = 256  # Values that a vectorised loop keeps on the stack.


class CPrinter(SourcePrinter):
    language = "C"
    intrinsics = {
        name: name for name in (*LIBM, "floor", "fmod", "pow", "tgamma", "lgamma", "expm1", "log1p", "copysign")
    }
    intrinsics |= {"abs": "fabs", "libm_hypot": "hypot"}
    if_words = ("if ({}) {{", "}} else if ({}) {{", "} else {", "}")
    both = "&&"
    forms = {name: f"({{}} {symbol} {{}})" for name, symbol in _BITWISE.items()}
    forms |= {"mask": "-(uint64_t) ({})", "lesser": "({0} < {1} ? {0} : {1})"}

    @property
    def real(self) -> str:
        return "float" if self.is_single else "double"

    def is_reserved(self, name: str) -> bool:
        is_called = not {name, name.removesuffix("f")}.isdisjoint((*self.intrinsics.values(), "creal", "cimag"))
        return is_called or name in C_KEYWORDS or bool(_MACROS.fullmatch(name))

    def is_library_name(self, name: str) -> bool:
        stem = name[:-1] if name[-1] in "fl" else name
        return name in C_LIBRARY or stem in C_LIBRARY or stem in self.intrinsics.values()

    def number(self, value: float) -> str:
        if math.isfinite(value):
            return self.digits(value) + "f" * self.is_single
        return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"

    def intrinsic(self, name: str) -> str:
        return self.intrinsics[name] + "f" * self.is_single

    def converted(self, text: str, to_single: bool) -> str:
        return f"(float) ({text})" if to_single else text

    def is_nan(self, operands: Sequence[str]) -> str:
        return " || ".join(f"isnan({operand})" for operand in operands)

    def entry(self, slot: Slot, index: Sequence[int | str], is_reversed: bool = False, start: str = "") -> str:
        strides = [math.prod(slot.shape[axis + 1 :]) for axis in range(len(index))]
        named = [f"{stride}*{k}" if stride != 1 else k for k, stride in zip(index, strides) if isinstance(k, str)]
        offset = sum(k * stride for k, stride in zip(index, strides) if isinstance(k, int))
        terms = [*filter(None, [start]), *named]
        return f"{slot.name}[{' + '.join([*terms, *([str(offset)] if offset or not terms else [])])}]"

    def pattern(self, bits: int) -> str:
        return str(bits) if 0 <= bits < 64 else f"{bits % 2**64:#x}u"

    def reinterpreted(self, text: str, to_bits: bool) -> str:
        stem, old, new = ("bits", "double", "uint64_t") if to_bits else ("real", "uint64_t", "double")
        lines = [f"union {{ {old} given; {new} wanted; }} both;", "both.given = a;", "return both.wanted;"]
        name = self.helper(stem, lambda name: self.definition(f"static inline {new} {name}({old} a)", lines))
        return f"{name}({text})"

    def assignment(self, assignment: Assignment) -> list[str]:
        target, value = assignment.target, assignment.value
        if isinstance(value, Operation) and value.name == "batch":
            return [
                f"double {target}[{len(value.operands) * len(value.number)}];",
                f"{self.batch_call(value, target)};",
            ]
        return [f"const {self.real} " * assignment.is_new + f"{target} = {self.printed(value)};"]

    def choice(self, choice: Choice) -> list[str]:
        return [f"{self.real} {choice.target};"] * choice.is_new + super().choice(choice)

    def definition(self, prototype: str, lines: Sequence[str]) -> str:
        return "\n".join([prototype, "{", *self.indented(lines), "}"])

    def repeated(self, counter: str, stop: str | int, lines: Sequence[str], kind: str = "size_t") -> list[str]:
        return [f"for ({kind} {counter} = 0; {counter} < {stop}; ++{counter}) {{", *self.indented(lines), "}"]

    def function(self, name: str, arguments: Sequence[str], body: Body) -> str:
        unused = [f"(void) {argument};" for argument in arguments if argument not in body.used]
        lines = [*unused, *self.lines(body.statements), f"return {self.printed(body.values[0])};"]
        return self.definition(f"static {self.real} {name}({', '.join(f'{self.real} {a}' for a in arguments)})", lines)

    def inlined(self, definition: str) -> str:
        return definition.replace("static", f"static {self.name}_INLINE", 1)

    def table(self, name: str, entries: Sequence[float]) -> str:
        *listed, default = map(self.number, entries)
        lines = [
            f"static const {self.real} entries[] = {{",
            *self.indented(self.listed(listed)),
            "};",
            f"return isnan(a) ? a : a >= 0 && a < {len(listed)} && a == (long) a ? entries[(long) a] : {default};",
        ]
        return self.definition(f"static {self.real} {name}({self.real} a)", lines)

    def batch(self, name: str, functions: Sequence[str], arguments: Sequence[str]) -> str:
        width, lines = len(arguments), [f"const double x[] = {{{', '.join(arguments)}}};"]
        cells = [f"out[{width * place} + k]" if place else "out[k]" for place in range(len(functions))]
        for opening, body in self.batch_arms(functions, arguments, "x[k]"):
            stores = [f"{cell} = {self.printed(value)};" for cell, value in zip(cells, body.values)]
            lines += [opening, *self.indented(self.repeated("k", width, self.lines(body.statements) + stores, "int"))]
        slow = [f"{cell} = {function}(x[k]);" for cell, function in zip(cells, functions)]
        lines += ["} else {", *self.indented(self.repeated("k", width, slow, "int")), "}"]
        parameters = ", ".join(f"double {x}" for x in arguments)
        definition = self.definition(f"static void {name}({parameters}, double *out)", lines)
        return f"// {batch_note(functions, width)}\n" + self.inlined(definition)

    def kind(self, slot: Slot) -> str:
        return self.real + " complex" * slot.is_complex

    def prototype(
        self, name: str, plan: Plan, outputs: Sequence[Slot], returns: bool, varying: Sequence[Slot] | None = None
    ) -> str:
        parameters = [f"size_t {plan.count}"] * (varying is not None)
        for slot in plan.arguments:
            is_pointer = slot.shape or slot in (varying or ())
            parameters.append(
                f"const {self.kind(slot)} *{slot.name}" if is_pointer else f"{self.kind(slot)} {slot.name}"
            )
        parameters += [] if returns else [f"{self.kind(slot)} *{slot.name}" for slot in outputs]
        return f"{self.kind(outputs[0]) if returns else 'void'} {name}({', '.join(parameters) or 'void'})"

    def _load(self, name: str, real: Real, start: str = "") -> str:
        slot = real.parameter
        text = self.entry(slot, real.indices, start=start) if slot.shape or start else slot.name
        if real.part is not None:
            text = f"{('creal', 'cimag')[real.part]}{'f' * self.is_single}({text})"
        return f"const {self.real} {name} = {text};"

    def _complex(self, re: str, im: str) -> str:
        """re + im*I would be NaN where im is infinite."""
        real = self.real
        lines = [
            f"union {{ {real} parts[2]; {real} complex z; }} both;",
            "both.parts[0] = a;",
            "both.parts[1] = b;",
            "return both.z;",
        ]
        name = self.helper(
            "complex", lambda name: self.definition(f"static {real} complex {name}({real} a, {real} b)", lines)
        )
        return f"{name}({re}, {im})"

    def size_test(self, name: str, allows_zero: bool) -> str:
        """It compares bits, since a long routine leaves the processor's integer units idle."""
        whole, bias, shift = ("uint32_t", 127, 24) if self.is_single else ("uint64_t", 1023, 53)
        test = f"size - (({bias} - b) << {shift}) < 2 * b << {shift}"
        test = f"{self.name}_LIKELY({test})" if any(own.has_versions for own in self.planned.procedures) else test
        lines = [
            f"union {{ {self.real} given; {whole} bits; }} both;",
            "both.given = a;",
            f"const {whole} size = both.bits << 1;",
            f"return {test}{' || !size' * allows_zero};",
        ]
        note = f"// Whether the size of a is between 2^-b and 2^b{', or is zero' * allows_zero}.\n"
        return note + self.definition(f"static inline int {name}({self.real} a, {whole} b)", lines)

    def _unless_checked(self, plan: Plan, procedure: Procedure) -> list[str]:
        if not procedure.as_written:
            return []
        call, tests = f"{procedure.as_written.name}({', '.join(plan.parameters(procedure))});", self.checks(procedure)
        rows = [" && ".join(tests[k : k + _TESTS_PER_LINE]) for k in range(0, len(tests), _TESTS_PER_LINE)]
        opening = ("if (!(" + "\n      && ".join(rows) + ")) {").split("\n")
        return [*opening, *self.indented([f"return {call}"] if procedure.returns else [call, "return;"]), "}"]

    def procedure(self, plan: Plan, procedure: Procedure) -> str:
        """Every input is read before any output is written, so they may overlap."""
        body, (loads, unused) = procedure.body, plan.loads_of(procedure)
        lines = [f"(void) {slot.name};" for slot in unused]
        lines += [f"(void) {slot.name};" for slot in procedure.outputs if not slot.size]
        lines += [*(self._load(*load) for load in loads.items()), *self.lines(body.statements)]
        lines += self._unless_checked(plan, procedure)
        for slot, values in zip(
            procedure.outputs, shared_out(procedure.outputs, [*map(self.printed, body.values)], reals=True)
        ):
            entries = map(self._complex, values[::2], values[1::2]) if slot.is_complex else values
            lines += [
                f"return {text};" if procedure.returns else f"{slot.name}[{k}] = {text};"
                for k, text in enumerate(entries)
            ]
        prefix = f"{self.name}_VERSIONS\n" * procedure.has_versions
        if caller := next((other for other in plan.procedures if other.as_written is procedure), None):
            prefix = "static " + f"{self.name}_APART " * caller.has_versions
        return self.definition(
            prefix + self.prototype(procedure.name, plan, procedure.outputs, procedure.returns), lines
        )

    def _row_call(self, plan: Plan, row: str, targets: Sequence[str]) -> str:
        """The value of one row. `targets` are pointers to where its outputs go."""
        given = [
            slot.name
            if slot not in (plan.varying or ())
            else f"{slot.name} + {_start(slot, row)}"
            if slot.shape
            else f"{slot.name}[{row}]"
            for slot in plan.arguments
        ]
        if plan.value.returns:
            return f"{targets[0]} = {plan.name}({', '.join(given)});"
        return f"{plan.name}({', '.join([*given, *targets])});"

    def _targets(self, plan: Plan, outputs: Sequence[Slot], row: str) -> list[str]:
        return [
            f"{slot.name}[{row}]" if plan.value.returns else f"{slot.name} + {_start(slot, row)}" for slot in outputs
        ]

    def _vector_loop(self, plan: Plan, body: Body, loads: Mapping[str, Real]) -> list[str]:
        """Results wait in a block until the rows that came out NaN have been computed again, from unchanged inputs."""
        start, rows, missed, k = map(self.namer.take, ("start", "rows", "missed", "k"))
        i, outputs, is_single = plan.row, plan.value.outputs, self.is_single
        blocks, most = (
            [replace(slot, name=self.namer.take(f"{slot.name}_block")) for slot in outputs],
            max(8, _BLOCK // len(body.values)),
        )
        with self.in_double():
            row = [
                self._load(name, real, _start(real.parameter, i) if real.parameter in (plan.varying or ()) else "")
                for name, real in loads.items()
            ]
            row += self.lines(body.statements)
            values = [self.printed(value) for value in body.values]
        cells = [self.entry(slot, index, start=_start(slot, k)) for slot, index, _ in reals_of(blocks)]
        for cell, value in zip(cells, values):
            row += [f"{cell} = {self.converted(value, is_single)};", f"{missed} |= {cell} != {cell};"]
        opening, again = f"const size_t {i} = {start} + {k};", self._row_call(plan, i, self._targets(plan, blocks, k))
        again_lines = [opening] * bool(plan.varying) + [
            f"if ({' || '.join(f'{cell} != {cell}' for cell in cells)}) {again}"
        ]
        is_varying = any(real.parameter in (plan.varying or ()) for real in loads.values())
        lines = [
            f"const size_t {rows} = {plan.count} - {start} < {most} ? {plan.count} - {start} : {most};",
            *(f"{self.real} {block.name}[{max(1, most * block.size)}];" for block in blocks),
            f"uint64_t {missed} = 0;",
            *self.repeated(k, rows, [opening] * is_varying + row),
            "// An argument that is too large for a polynomial above gives NaN, and its row is computed with libm.",
            *self.repeated(k, f"{rows} && {missed}", again_lines),
        ]
        for slot, block in zip(outputs, blocks):
            lines += self.repeated(
                k, _start(slot, rows), [f"{slot.name}[{_start(slot, start)} + {k}] = {block.name}[{k}];"]
            )
        return [f"for (size_t {start} = 0; {start} < {plan.count}; {start} += {most}) {{", *self.indented(lines), "}"]

    def loop(self, plan: Plan) -> str:
        outputs, row = plan.value.outputs, plan.row
        if vector := plan.vector_body():
            lines = self._vector_loop(plan, *vector)
        else:
            lines = self.repeated(row, plan.count, [self._row_call(plan, row, self._targets(plan, outputs, row))])
        prototype = self.prototype(f"{plan.name}_array", plan, outputs, False, plan.varying)
        return self.definition(
            f"{self.name}_VERSIONS\n" * bool(vector and may_fuse(plan.value.code, False)) + prototype, lines
        )


def _start(slot: Slot, row: str) -> str:
    return row if slot.size == 1 else f"{slot.size}*{row}"
