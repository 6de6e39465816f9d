"""`to_fortran`: the module around the procedures, and the program that verifies it."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ufosym.core.errors import LimitError, SettingError
from ufosym.export.computation import Selection
from ufosym.export.slots import Slot
from ufosym.export.source.fortran_printer import FortranPrinter
from ufosym.export.source.notes import notes
from ufosym.export.source.plan import Options, Plan, reals_of
from ufosym.export.source.reserved import FORTRAN_KEYWORDS
from ufosym.export.source.verification import Toolchain, stand_in_text, verify_source, with_stand_ins
from ufosym.numerics.ranges import Ranges

_WIDTH = 128  # The standard allows 132.
_MOST_CONTINUATIONS = 255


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


def _opening(printer: FortranPrinter, plan: Plan, definitions: str, public: Iterable[str]) -> list[str]:
    """The part of the module before its procedures."""
    constants = [f"real({printer.kind}), parameter :: {c} = {printer.number(value)}" for c, value in plan.named.items()]
    public = list(public)
    for name, arrays in plan.patterns(1).items():
        public += [f"{name}_{word}" for word in ("size", *arrays)]
        constants.append(f"integer, parameter :: {name}_size = {len(arrays['rows'])}")
        for word, indices in arrays.items():
            constants += printer.constant_array("integer", f"{name}_{word}", [*map(str, indices)], f"{word}_part")
    words = sorted(
        set(re.findall(r"(?:real|int)\d\d|c_(?:(?:double|float)(?:_complex)?|size_t)", definitions)) & FORTRAN_KEYWORDS
    )
    kinds = {
        "iso_fortran_env": [w for w in words if w[0] != "c"],
        "iso_c_binding": [w for w in words if w[0] == "c" and "bind(c" in definitions],
    }
    uses, interfaces = (
        [f"use, intrinsic :: {module}, only: {', '.join(names)}" for module, names in kinds.items() if names],
        [],
    )
    for routine, arity in printer.called.items():
        module, _, name = routine.rpartition(".")
        if "." in module:
            raise SettingError(f"{routine!r} is neither a function nor module.function.")
        uses += [f"use {module}, only: {name}"] * bool(module)
        interfaces += (
            []
            if module
            else ["interface", *printer.indented(printer.outside(name, arity).split("\n")), "end interface"]
        )
    return [*uses, "implicit none", "private", f"public :: {', '.join(public)}", *constants, *interfaces]


def _module(printer: FortranPrinter, plan: Plan, bind_c: bool) -> str:
    procedures = {procedure.name: printer.procedure(plan, procedure) for procedure in plan.procedures}
    procedures |= {f"{plan.name}_array": printer.loop(plan)} if plan.varying is not None else {}
    procedures |= {f"{entry.name}_c": printer.binding(plan, *entry) for entry in plan.entries() if bind_c}
    private = [printer.procedure(plan, own.as_written) for own in plan.procedures if own.as_written]
    definitions = "\n\n".join([*procedures.values(), *private, *printer.helpers])
    opening = printer.indented(_opening(printer, plan, definitions, procedures))
    parts = ["\n".join([f"module {plan.name}_module", *opening]), "contains", textwrap.indent(definitions, "  ")]
    # A line's limit counts bytes, and a character may take four.
    comment = [
        line
        for note in notes(printer, plan)
        for line in textwrap.wrap(note, _WIDTH if note.isascii() else _WIDTH // 4, break_on_hyphens=False)
    ]
    return "".join(f"! {line}\n" for line in comment) + _wrapped(
        "\n\n".join([*parts, f"end module {plan.name}_module"])
    )


def _driver(printer: FortranPrinter, plan: Plan) -> str:
    """A program that reads points, and prints the outputs of each entry in turn, with the last index fastest."""
    reals, prefix = [*reals_of(plan.arguments)], f"{plan.name}__"
    inputs = [replace(slot, name=f"{prefix}a{k}") for k, slot in enumerate(plan.arguments)]
    declarations = [
        *printer.declared("", [Slot(f"{prefix}point", (len(reals) + 1,))]),
        *printer.declared("", inputs, rows="1"),
    ]
    lines, numbers = [], (f"{prefix}point({k + 2})" for k in range(len(reals)))
    for slot, index, _ in (real for real in reals_of(inputs) if real.part != 1):
        number = f"cmplx({next(numbers)}, {next(numbers)}, {printer.kind})" if slot.is_complex else next(numbers)
        lines.append(f"{printer.entry(slot, [*index, 0])} = {number}")
    for place, (name, outputs, returns, varying) in enumerate(plan.entries()):
        targets = [replace(printer.stored(plan, slot), name=f"{prefix}r{place}_{k}") for k, slot in enumerate(outputs)]
        declarations += printer.declared("", targets, rows="1")
        is_whole = [*(slot in (varying or ()) for slot in plan.arguments), *[varying is not None] * len(targets)]
        given = [
            s.name if whole else printer.entry(s, [*":" * len(s.shape), 0])
            for s, whole in zip([*inputs, *targets], is_whole)
        ]
        lines.append(f"{given.pop()} = {name}({', '.join(given)})" if returns else f"call {name}({', '.join(given)})")
        for slot, target in zip(outputs, targets):
            order = [*range(len(slot.shape), 0, -1), len(slot.shape) + 1]
            turned = f"reshape({target.name}, {[*slot.shape[::-1], 1]}, order={order})"
            lines += [f"print '(es26.17e3)', {target.name if printer.is_reversed(plan, slot) else turned}"] * bool(
                slot.size
            )
    own = [
        printer.outside(name, arity, [f"{name} = {stand_in_text(printer, name, arity)}"])
        for name, arity in printer.called.items()
    ]
    reading = [f"read (*, *, iostat={prefix}status) {prefix}point", f"if ({prefix}status /= 0) exit"]
    opening = [
        f"program {prefix}check",
        f"use {plan.name}_module",
        f"use, intrinsic :: iso_fortran_env, only: {printer.kind}",
    ]
    return _wrapped(
        "\n".join(
            [
                *own,
                *opening,
                *declarations,
                f"integer :: {prefix}status",
                "do",
                *reading,
                *lines,
                "end do",
                "end program",
            ]
        )
    )


def to_fortran(
    expr: Any,
    args: Any = None,
    name: str = "f",
    *,
    cse: bool = True,
    optimize: bool = True,
    gradient: Selection = False,
    hessian: Selection = False,
    sparse: bool = False,
    with_values: bool = False,
    array: Selection = False,
    complex: Selection = False,
    functions: Mapping[Any, Any] | None = None,
    constants: str = "literal",
    precision: str = "double",
    bind_c: bool = False,
    verify: bool = False,
    ranges: Ranges | None = None,
) -> str:
    """Complete Fortran 2008 source: module `name_module`, with the elemental function `name` in real64.

    The options are those of `to_c`. Several outputs make a pure subroutine `name(..., out)`, and a matrix is an array
    of its own shape. `bind_c` adds wrappers that C calls through the header of `to_c`, and `verify` builds with $FC.

    >>> print(to_fortran("3.7*s/(0.85 + s)", name="rate"))
    ! Written by ufosym. The value is NaN where the formula is not real.
    ! Operations in rate: 1 addition, 1 multiplication, 1 division.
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
    options = Options(
        cse, optimize, gradient, hessian, sparse, with_values, array, complex, functions, constants, precision, 2
    )
    printer = FortranPrinter(name, precision)
    plan = printer.plan(expr, args, options)
    source = _module(printer, plan, bind_c)
    if verify:
        if functions:
            printer = FortranPrinter(name, precision)
            plan = printer.plan(expr, args, with_stand_ins(plan))
        checked = _module(printer, plan, bind_c) if functions else source
        verify_source(checked + _driver(printer, plan), Toolchain("FC", "gfortran", ".f90"), plan, ranges)
    return source
