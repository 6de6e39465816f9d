"""`to_fortran`."""

import math
import re
import struct
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from sympy.printing.fortran import FCodePrinter

from ufosym.core.errors import LimitError
from ufosym.export.plan import Plan
from ufosym.export.printing import ATOM, LIBM, PRODUCT, SourcePrinter, Text, bracketed
from ufosym.export.reserved import FORTRAN_KEYWORDS, FORTRAN_LIBRARY
from ufosym.export.statements import Body
from ufosym.export.subject import read
from ufosym.export.verification import Toolchain, verify_source
from ufosym.numerics.ranges import Ranges

_WIDTH = 128  # The standard allows 132.
_MOST_CONTINUATIONS = 255
_NAMES_PER_DECLARATION = 50


class FortranPrinter(SourcePrinter, FCodePrinter):
    intrinsics = {name: name for name in (*LIBM, "abs")}
    intrinsics |= {"fmod": "mod", "trunc": "aint", "tgamma": "gamma", "lgamma": "log_gamma"}
    indent = "  "
    if_words = ("if ({}) then", "else if ({}) then", "else", "end if")
    helper_prefix = "real_"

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
        (bits,) = struct.unpack(whole, struct.pack(real, abs(value)))
        return f"{'-' * (value < 0)}transfer({bits}_int{self.kind[-2:]}, 1.0_{self.kind})"

    def converted(self, text: str, to_single: bool) -> str:
        return f"real({text}, {'real32' if to_single else 'real64'})"

    def is_nan(self, operands: Sequence[str]) -> str:
        return " .or. ".join(f"{operand} /= {operand}" for operand in operands)

    def call(self, name: str, operands: Sequence[Text], slope: int) -> Text:
        if name == "pow":
            base, exponent = (bracketed(operand, ATOM) for operand in operands)
            return f"{base} ** {exponent}", PRODUCT
        return super().call(name, operands, slope)

    def declared(self, attributes: str, names: Iterable[str], kind: str = "") -> list[str]:
        listed = list(names)
        groups = (listed[k : k + _NAMES_PER_DECLARATION] for k in range(0, len(listed), _NAMES_PER_DECLARATION))
        return [f"real({kind or self.kind}){attributes} :: {', '.join(group)}" for group in groups]

    def procedure(
        self, prefix: str, name: str, arguments: Sequence[str], lines: Sequence[str], suffix: str = ""
    ) -> str:
        heading = f"{prefix} {name}({', '.join(arguments)}){suffix}"
        return "\n".join([heading, *self.indented(lines), f"end {prefix.split()[-1]} {name}"])

    def computation(self, arguments: Sequence[str], result: str, body: Body, targets: Sequence[str]) -> list[str]:
        """Fortran has no way to say that an argument is unused, but to use it."""
        return [
            *self.declared(", intent(in)", arguments),
            result,
            *self.declared("", body.temporaries),
            *(f"if (.false.) {targets[0]} = {name}" for name in arguments if name not in body.used),
            *self.lines(body.statements),
            *(f"{target} = {self._print(value)}" for target, value in zip(targets, body.values)),
        ]

    def function(self, name: str, arguments: Sequence[str], body: Body, is_helper: bool = False) -> str:
        lines = self.computation(arguments, f"real({self.kind}) :: {name}", body, [name])
        return self.procedure("elemental function", name, arguments, lines)

    def subroutine(self, name: str, plan: Plan, body: Body, shape: Sequence[int]) -> str:
        places = [
            str(k + 1) if len(shape) == 1 else f"{k % shape[0] + 1}, {k // shape[0] + 1}"
            for k in range(len(body.values))
        ]
        result = f"real({self.kind}), intent(out) :: {plan.out}({', '.join(map(str, shape))})"
        lines = self.computation(plan.arguments, result, body, [f"{plan.out}({place})" for place in places])
        return self.procedure("pure subroutine", name, [*plan.arguments, plan.out], lines)

    def loop(self, plan: Plan) -> str:
        row, out = plan.row, plan.out
        given = [*(f"{name}({row})" for name in plan.variables), *plan.passed]
        if plan.is_scalar:
            call = f"{out}({row}) = {plan.name}({', '.join(given)})"
        else:
            call = f"call {plan.name}({', '.join([*given, f'{out}(:, {row})'])})"
        lines = [
            *self.declared(", intent(in)", [*(f"{name}(:)" for name in plan.variables), *plan.passed]),
            *self.declared(", intent(out)", [f"{out}(:)" if plan.is_scalar else f"{out}(:, :)"]),
            f"integer(int64) :: {row}",
            f"do {row} = 1, size({out}, {1 if plan.is_scalar else 2}, int64)",
            self.indent + call,
            "end do",
        ]
        return self.procedure("pure subroutine", f"{plan.name}_array", [*plan.arguments, out], lines)

    def binding(self, name: str, plan: Plan, shape: Sequence[int | str]) -> str:
        """A wrapper with the prototype that `to_c` gives. An elemental procedure itself cannot be bind(c)."""
        kind, suffix = "c_float" if self.is_single else "c_double", f' bind(c, name="{name}")'
        counts = [plan.count] if plan.count in shape else []
        columns = plan.variables if counts else []
        lines = [
            *(f"integer(c_size_t), value :: {count}" for count in counts),
            *self.declared(", intent(in)", (f"{column}({plan.count})" for column in columns), kind),
            *self.declared(", value", plan.arguments[len(columns) :], kind),
        ]
        if not shape:
            lines += [f"real({kind}) :: {name}_c", f"{name}_c = {name}({', '.join(plan.arguments)})"]
            return self.procedure("function", f"{name}_c", plan.arguments, lines, suffix)
        lines += self.declared(", intent(out)", [f"{plan.out}({', '.join(map(str, shape))})"], kind)
        lines.append(f"call {name}({', '.join([*plan.arguments, plan.out])})")
        return self.procedure("subroutine", f"{name}_c", [*counts, *plan.arguments, plan.out], lines, suffix)


def _continued(line: str) -> list[str]:
    """One statement as lines, broken between tokens."""
    if len(line) <= _WIDTH:
        return [line]
    margin = line[: len(line) - len(line.lstrip())]
    lines = [margin]
    for token in re.findall(r"[^ ()]*[ ()]*", line.lstrip()):
        for piece in [token] if len(token) < 72 else re.findall(r"[^ ()]+|.", token):
            if len(lines[-1]) + len(piece) > _WIDTH:
                lines[-1] = lines[-1].rstrip() + " &"
                lines.append(margin + "    ")
            lines[-1] += piece
    if len(lines) - 1 > _MOST_CONTINUATIONS:
        raise LimitError(f"The list of arguments is longer than Fortran's {_MOST_CONTINUATIONS} continuation lines.")
    return lines


def _wrapped(source: str) -> str:
    return "".join(f"{line}\n" for statement in source.split("\n") for line in _continued(statement))


def _procedures(printer: FortranPrinter, plan: Plan, array: bool, bind_c: bool) -> dict[str, str]:
    name, shape = plan.name, [] if plan.is_scalar else [len(plan.value.values)]
    shapes: dict[str, Sequence[int | str]] = {name: shape}
    value = (
        printer.subroutine(name, plan, plan.value, shape)
        if shape
        else printer.function(name, plan.arguments, plan.value)
    )
    procedures = {name: value}
    if plan.gradient:
        shapes[f"{name}_gradient"] = slopes = [len(plan.variables), *shape]
        procedures[f"{name}_gradient"] = printer.subroutine(f"{name}_gradient", plan, plan.gradient, slopes)
    if array:
        shapes[f"{name}_array"], procedures[f"{name}_array"] = [*shape, plan.count], printer.loop(plan)
    return procedures | {f"{key}_c": printer.binding(key, plan, sizes) for key, sizes in shapes.items() if bind_c}


def _module(printer: FortranPrinter, plan: Plan, array: bool, bind_c: bool) -> str:
    procedures = _procedures(printer, plan, array, bind_c)
    named = [f"real({printer.kind}), parameter :: {c} = {printer.number(value)}" for c, value in plan.named.items()]
    definitions = "\n\n".join([*procedures.values(), *printer.helpers])
    words = set(re.findall(r"(?:real|int)\d\d|c_(?:double|float|size_t)", definitions))
    kinds = {"iso_fortran_env": [w for w in sorted(words & FORTRAN_KEYWORDS) if w[0] != "c"]}
    kinds["iso_c_binding"] = [word for word in sorted(words) if word[0] == "c" and bind_c]
    uses = [f"use, intrinsic :: {module}, only: {', '.join(names)}" for module, names in kinds.items() if names]
    opening = printer.indented([*uses, "implicit none", "private", f"public :: {', '.join(procedures)}", *named])
    parts = ["\n".join([f"module {plan.name}_module", *opening]), "contains", textwrap.indent(definitions, "  ")]
    # A line's limit counts bytes, and a character may take four.
    notes = [
        line
        for note in plan.notes()
        for line in textwrap.wrap(note, _WIDTH if note.isascii() else _WIDTH // 4, break_on_hyphens=False)
    ]
    return "".join(f"! {note}\n" for note in notes) + _wrapped("\n\n".join([*parts, f"end module {plan.name}_module"]))


def _driver(printer: FortranPrinter, plan: Plan) -> str:
    """A program that reads points, and prints the values and then the slopes at each."""
    name, values = plan.name, len(plan.value.values)
    given = [f"{name}_point({place + 1})" for place in range(len(plan.arguments))]
    shape = len(plan.variables) if plan.is_scalar else f"{len(plan.variables)}, {values}"
    value = (
        f"{name}_out = {name}({', '.join(given)})"
        if plan.is_scalar
        else f"call {name}({', '.join([*given, f'{name}_out'])})"
    )
    slopes = f"call {name}_gradient({', '.join([*given, f'{name}_slopes'])})\nprint '(es26.17e3)', {name}_slopes"
    return _wrapped(f"""
program {name}_check
use {name}_module
use, intrinsic :: iso_fortran_env, only: {printer.kind}
real({printer.kind}) :: {name}_point(0:{len(given)}), {name}_out({values})
{f"real({printer.kind}) :: {name}_slopes({shape})" if plan.gradient else ""}
integer :: {name}_status
do
read (*, *, iostat={name}_status) {name}_point
if ({name}_status /= 0) exit
{value}
print '(es26.17e3)', {name}_out
{slopes if plan.gradient else ""}
end do
end program""")


def to_fortran(
    expr: Any,
    args: Any = None,
    name: str = "f",
    *,
    cse: bool = True,
    gradient: bool = False,
    array: bool = False,
    constants: str = "literal",
    precision: str = "double",
    bind_c: bool = False,
    verify: bool = False,
    ranges: Ranges | None = None,
) -> str:
    """Complete Fortran 2008 source: module `name_module`, with the elemental function `name` in real64.

    The options are those of `to_c`. Several outputs make a pure subroutine `name(..., out)`. `bind_c` adds wrappers
    that C calls through the header of `to_c`, and `verify` builds with $FC.

    >>> print(to_fortran("3.7*s/(0.85 + s)", name="rate"))
    ! Written by ufosym. The value is NaN where the formula is not real.
    module rate_module
      use, intrinsic :: iso_fortran_env, only: real64
      implicit none
      private
      public :: rate
    <BLANKLINE>
    contains
    <BLANKLINE>
      elemental function rate(s)
        real(real64), intent(in) :: s
        real(real64) :: rate
        rate = 3.7_real64 * s / (s + 0.85_real64)
      end function rate
    <BLANKLINE>
    end module rate_module
    """
    printer = FortranPrinter(name, precision)
    plan = Plan(read(expr, args), name, printer.namer, cse, constants, gradient)
    source = _module(printer, plan, array, bind_c)
    if verify:
        verify_source(
            source + _driver(printer, plan), Toolchain("FC", "gfortran", ".f90"), plan, printer.is_single, ranges
        )
    return source
