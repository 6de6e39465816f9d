"""`to_c`."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from sympy import Symbol
from sympy.codegen.ast import FunctionPrototype, Pointer, Return, Type, Variable, value_const
from sympy.printing.c import C99CodePrinter

from ufosym.export.plan import Plan
from ufosym.export.printing import LIBM, SourcePrinter
from ufosym.export.reserved import C_KEYWORDS, C_LIBRARY
from ufosym.export.statements import Binding, Body, Choice
from ufosym.export.subject import read
from ufosym.export.verification import Toolchain, verify_source
from ufosym.numerics.ranges import Ranges

_MACROS = re.compile(
    r"(HUGE_VAL\w*|FP_[A-Z_0-9]+|M_(E|LOG2E|LOG10E|LN2|LN10|PI|PI_[24]|[12]_PI|2_SQRTPI|SQRT2|SQRT1_2))(?<!_)"
)


class CPrinter(SourcePrinter, C99CodePrinter):
    intrinsics = {name: name for name in (*LIBM, "floor", "fmod", "pow", "tgamma", "lgamma")} | {"abs": "fabs"}
    if_words = ("if ({}) {{", "}} else if ({}) {{", "} else {", "}")

    @property
    def real(self) -> str:
        return "float" if self.is_single else "double"

    def is_reserved(self, name: str) -> bool:
        is_called = not {name, name.removesuffix("f")}.isdisjoint(self.intrinsics.values())
        return is_called or name in self.reserved_words or name in C_KEYWORDS or bool(_MACROS.fullmatch(name))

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
        return f"(float) {text}" if to_single else text

    def is_nan(self, operands: Sequence[str]) -> str:
        return " || ".join(f"isnan({operand})" for operand in operands)

    def _print_Binding(self, binding: Binding) -> str:
        return f"const {self.real} {self._print_Assignment(binding)}"

    def _print_Choice(self, choice: Choice) -> str:
        return f"{self.real} {choice.target.name};\n" * choice.is_new + super()._print_Choice(choice)

    def prototype(self, returns: str, name: str, parameters: Sequence[Variable]) -> str:
        return self._print(FunctionPrototype(Type(returns), name, parameters)).replace("()", "(void)")

    def scalars(self, names: Sequence[str] | Mapping[str, float]) -> list[Variable]:
        return [Variable(Symbol(name), type=Type(self.real)) for name in names]

    def _print_Declaration(self, declaration: Any) -> str:
        variable = declaration.variable
        qualifier, star = "const " * (value_const in variable.attrs), "*" * isinstance(variable, Pointer)
        return f"{qualifier}{variable.type.name} {star}{variable.symbol.name}"

    def definition(self, prototype: str, lines: Sequence[str]) -> str:
        return "\n".join([prototype, "{", *self.indented(lines), "}"])

    def opening(self, arguments: Sequence[str], body: Body) -> list[str]:
        return [f"(void) {name};" for name in arguments if name not in body.used] + self.lines(body.statements)

    def function(self, name: str, arguments: Sequence[str], body: Body, is_helper: bool = False) -> str:
        lines = [*self.opening(arguments, body), self._get_statement(self._print(Return(body.values[0])))]
        return self.definition("static " * is_helper + self.prototype(self.real, name, self.scalars(arguments)), lines)

    def subroutine(self, name: str, plan: Plan, body: Body) -> str:
        stores = [f"{plan.out}[{place}] = {self._print(value)};" for place, value in enumerate(body.values)]
        parameters = [*self.scalars(plan.arguments), Pointer(Symbol(plan.out), type=Type(self.real))]
        return self.definition(self.prototype("void", name, parameters), self.opening(plan.arguments, body) + stores)

    def loop(self, plan: Plan) -> str:
        real, row, out = Type(self.real), plan.row, plan.out
        columns = [Pointer(Symbol(name), type=real, attrs=[value_const]) for name in plan.variables]
        parameters = [
            Variable(Symbol(plan.count), type=Type("size_t")),
            *columns,
            *self.scalars(plan.passed),
            Pointer(Symbol(out), type=real),
        ]
        given = [*(f"{name}[{row}]" for name in plan.variables), *plan.passed]
        if plan.is_scalar:
            call = f"{out}[{row}] = {plan.name}({', '.join(given)});"
        else:
            call = f"{plan.name}({', '.join([*given, f'{out} + {len(plan.value.values)} * {row}'])});"
        lines = [f"for (size_t {row} = 0; {row} < {plan.count}; ++{row}) {{", self.indent + call, "}"]
        return self.definition(self.prototype("void", f"{plan.name}_array", parameters), lines)


def _procedures(printer: CPrinter, plan: Plan, array: bool) -> list[str]:
    name = plan.name
    value = (
        printer.function(name, plan.arguments, plan.value)
        if plan.is_scalar
        else printer.subroutine(name, plan, plan.value)
    )
    gradient = [printer.subroutine(f"{name}_gradient", plan, plan.gradient)] if plan.gradient else []
    return [value, *gradient, *([printer.loop(plan)] if array else [])]


def _header(plan: Plan, procedures: Sequence[str], includes: Sequence[str]) -> list[str]:
    guard = f"UFOSYM_{plan.name}_H"
    prototypes = "\n".join(procedure.partition("\n")[0] + ";" for procedure in procedures)
    opening, closing = (f"#ifdef __cplusplus\n{line}\n#endif" for line in ('extern "C" {', "}"))
    return [f"#ifndef {guard}\n#define {guard}", *includes, opening, prototypes, closing, "#endif"]


def _driver(printer: CPrinter, plan: Plan) -> str:
    """A program that reads points, and prints the values and then the slopes at each."""
    name, count, real = plan.name, len(plan.arguments), printer.real
    point, out, k = (f"{name}_{word}" for word in ("_point", "_out", "_k"))
    given, values = [f"({real}) {point}[{place + 1}]" for place in range(count)], len(plan.value.values)
    total = values + (len(plan.gradient.values) if plan.gradient else 0)
    value = f"{out}[0] = {name}({', '.join(given)});" if plan.is_scalar else f"{name}({', '.join([*given, out])});"
    slopes = f"{name}_gradient({', '.join([*given, f'{out} + {values}'])});" if plan.gradient else ""
    return f"""
int scanf(const char *, ...);
int printf(const char *, ...);
int main(void) {{
    double {point}[{count + 1}];
    {real} {out}[{total}];
    int {k};
    for (;;) {{
        for ({k} = 0; {k} <= {count}; ++{k}) if (scanf("%lf", {point} + {k}) != 1) return 0;
        {value} {slopes}
        for ({k} = 0; {k} < {total}; ++{k}) printf("%.17g\\n", (double) {out}[{k}]);
    }}
}}
"""


def to_c(
    expr: Any,
    args: Any = None,
    name: str = "f",
    *,
    cse: bool = True,
    gradient: bool = False,
    array: bool = False,
    constants: str = "literal",
    precision: str = "double",
    header: bool = False,
    verify: bool = False,
    ranges: Ranges | None = None,
) -> str:
    """Complete C99 source that defines `double name(double, ...)` and needs only libm.

    Parameters
    ----------
    expr : expression, text, list of them, Routine or fitted model
        Several outputs make `void name(double, ..., double *out)`.
    args : list of symbols or names, optional
        The order of the arguments. By default a model's columns, a routine's inputs, or the symbols by name.
    cse : bool
        Compute a repeated subexpression once.
    gradient : bool
        Add `void name_gradient(double, ..., double *out)`, which gives each output's slopes in turn.
    array : bool
        Add `void name_array(size_t n, const double *, ..., double *out)`.
    constants : "literal", "named" or "arguments"
        Write floating-point constants in place, as named constants c1, c2, ..., or as further arguments.
    precision : "double" or "single"
    header : bool
        Return the header that matches these options instead of the source.
    verify : bool
        Build the source with $CC, and compare it with mpmath at sample points within `ranges`.

    Examples
    --------
    >>> print(to_c("3.7*s/(0.85 + s)", name="rate"))
    // Written by ufosym. The value is NaN where the formula is not real.
    <BLANKLINE>
    #include <math.h>
    <BLANKLINE>
    double rate(double s)
    {
        return 3.7 * s / (s + 0.85);
    }
    """
    printer = CPrinter(name, precision)
    plan = Plan(read(expr, args), name, printer.namer, cse, constants, gradient)
    procedures = _procedures(printer, plan, array)
    notes, sizes = "\n".join(f"// {note}" for note in plan.notes()), ["#include <stddef.h>"] if array else []
    named = "\n".join(f"static const {printer.real} {c} = {printer.number(value)};" for c, value in plan.named.items())
    parts = [notes, "\n".join(["#include <math.h>", *sizes]), named, *printer.helpers, *procedures]
    source = "\n\n".join(filter(None, parts)) + "\n"
    if verify:
        verify_source(source + _driver(printer, plan), Toolchain("CC", "cc", ".c"), plan, printer.is_single, ranges)
    return "\n\n".join([notes, *_header(plan, procedures, sizes)]) + "\n" if header else source
