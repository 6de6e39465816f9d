"""`to_c`: the file around the procedures, its header, and the program that verifies it."""

from collections.abc import Mapping
from typing import Any

from ufosym.core.errors import SettingError
from ufosym.export.computation import Selection
from ufosym.export.source.c_printer import CPrinter
from ufosym.export.source.notes import notes
from ufosym.export.source.plan import Options, Plan
from ufosym.export.source.verification import Toolchain, stand_in_text, verify_source, with_stand_ins
from ufosym.numerics.ranges import Ranges

_VERSIONS = """\
// GCC also builds versions for processors with AVX-512 and with AVX2, and the loader picks one, as it does within libm.
#if defined(__GLIBC__) && defined(__x86_64__) && defined(__GNUC__) && __GNUC__ >= 12 && !defined(__AVX2__) \\
    && !defined(__clang__) && !defined(__INTEL_COMPILER) && !defined(__NVCOMPILER) && !defined(UFOSYM_ONE_VERSION)
#define {0}_VERSIONS __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#define {0}_INLINE inline __attribute__((always_inline))
#define {0}_APART __attribute__((noinline))
#define {0}_LIKELY(a) __builtin_expect(a, 1)
#else
#define {0}_VERSIONS
#define {0}_INLINE inline
#define {0}_APART
#define {0}_LIKELY(a) (a)
#endif"""


def _patterns(printer: CPrinter, plan: Plan, is_header: bool) -> list[str]:
    """C has no empty array, so one of no entries holds a 0."""
    parts = []
    for name, arrays in plan.patterns(0).items():
        parts.append(
            f"enum {{ {name}_size = {len(arrays['rows'])} }};"
            if is_header
            else f"// Each has {len(arrays['rows'])} entries."
        )
        for word, indices in arrays.items():
            parts.append(f"extern const int {name}_{word}[];")
            lines = printer.indented(printer.listed(map(str, indices or [0])))
            parts += [] if is_header else [f"const int {name}_{word}[] = {{", *lines, "};"]
    return ["\n".join(parts)] if parts else []


def _texts(printer: CPrinter, plan: Plan) -> tuple[str, str]:
    """The source and its header."""
    procedures = [printer.procedure(plan, procedure) for procedure in plan.all_procedures]
    procedures += [printer.loop(plan)] if plan.varying is not None else []
    for routine in printer.called:
        if "." in routine:
            raise SettingError(f"{routine!r} is not the name of a C function.")
    own = "\n".join(
        f"{printer.real} {name}({', '.join([printer.real] * arity)});" for name, arity in printer.called.items()
    )
    named = "\n".join(f"static const {printer.real} {c} = {printer.number(value)};" for c, value in plan.named.items())
    has_macros = any(
        f"{plan.name}_{word}" in text for word in ("VERSIONS", "INLINE") for text in printer.helpers + procedures
    )
    definitions = [
        _VERSIONS.format(plan.name) * has_macros,
        own,
        named,
        *_patterns(printer, plan, False),
        *printer.helpers,
        *procedures,
    ]
    needed = {"complex": plan.computation.is_complex, "math": True, "stddef": plan.varying is not None}
    needed["stdint"] = any("uint64_t" in text or "uint32_t" in text for text in definitions)
    includes = "\n".join(f"#include <{header}.h>" for header, is_needed in needed.items() if is_needed)
    comment, guard = "\n".join(f"// {note}" for note in notes(printer, plan)), f"UFOSYM_{plan.name}_H"
    prototypes = "\n".join(printer.prototype(entry.name, plan, *entry[1:]) + ";" for entry in plan.entries())
    prototypes = prototypes.replace(" complex ", " _Complex ")  # C++ has no macro for it.
    opening, closing = (f"#ifdef __cplusplus\n{line}\n#endif" for line in ('extern "C" {', "}"))
    header = [
        f"#ifndef {guard}\n#define {guard}",
        "#include <stddef.h>" * needed["stddef"],
        opening,
        *_patterns(printer, plan, True),
        prototypes,
        closing,
        "#endif",
    ]
    source, header_text = (
        "\n\n".join(filter(None, [comment, *parts])) + "\n" for parts in ([includes, *definitions], header)
    )
    return source, header_text


def _driver(printer: CPrinter, plan: Plan) -> str:
    """A program that reads points, and prints the outputs of each entry in turn. A loop gets one row."""
    real, lines = printer.real, []
    for place, slot in enumerate(plan.arguments):
        lines += [f"{printer.kind(slot)} _a{place}[{slot.size + 1}];", f"_read(({real} *) _a{place}, {slot.reals});"]
    for name, outputs, returns, varying in plan.entries():
        given = ["1"] * (varying is not None)
        given += [
            f"_a{k}" + "[0]" * (not slot.shape and slot not in (varying or ())) for k, slot in enumerate(plan.arguments)
        ]
        lines += ["{", *(f"static {printer.kind(slot)} _r{k}[{slot.size + 1}];" for k, slot in enumerate(outputs))]
        given += [] if returns else [f"_r{k}" for k in range(len(outputs))]
        lines.append("_r0[0] = " * returns + f"{name}({', '.join(given)});")
        lines += [*(f"_write(({real} *) _r{k}, {slot.reals});" for k, slot in enumerate(outputs)), "}"]
    own = [
        f"{real} {name}({', '.join(f'{real} u{k}' for k in range(arity))}) "
        f"{{ return {stand_in_text(printer, name, arity)}; }}"
        for name, arity in printer.called.items()
    ]
    return f"""
int scanf(const char *, ...);
int printf(const char *, ...);
{" ".join(own)}
int _read({real} *to, int count) {{
    double number;
    for (; count > 0 && scanf("%lf", &number) == 1; --count) *to++ = ({real}) number;
    return count == 0;
}}
void _write(const {real} *from, int count) {{ while (count--) printf("%.17g\\n", (double) *from++); }}
int main(void) {{
    {real} _spare;
    while (_read(&_spare, 1)) {{ {" ".join(lines)} }}
    return 0;
}}
"""


def to_c(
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
    header: bool = False,
    verify: bool = False,
    ranges: Ranges | None = None,
) -> str:
    """Complete C99 source that defines `double name(double, ...)` and needs only libm.

    Parameters
    ----------
    expr : expression, text, matrix, equation, list or dict of them, output of `cse`, Routine or fitted model
        Several outputs make `void name(..., double *out)`. A dict names an array for each of its values.
    args : list or dict of symbols, names and arrays of them, optional
        The arguments in order; a dict names them. By default a model's columns, a routine's inputs, or the symbols
        by name.
    cse : bool
        Compute a repeated subexpression once.
    optimize : bool
        Share roots, reciprocals and factors, and compute sines and exponentials in a form that vectorises.
    gradient, hessian : bool, or the arguments to differentiate by
        Add `void name_gradient(..., double *out)` or `name_hessian`, which give each output's derivatives in turn.
    sparse : bool
        Give only the derivatives that are not always zero, and define arrays that list their places.
    with_values : bool
        Let the routines for derivatives give the values too.
    array : bool, or the arguments that differ between rows
        Add `void name_array(size_t n, const double *, ..., double *out)`.
    complex : bool, or the arguments that are complex
        Compute in complex arithmetic, as is done anyway for a formula that holds I.
    functions : dict, optional
        For a function's name, that of your own routine; or a list of that and one routine for each of its slopes.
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
    // Operations in rate: 1 addition, 1 multiplication, 1 division.
    <BLANKLINE>
    #include <math.h>
    <BLANKLINE>
    double rate(double s)
    {
        return 3.7 * s / (s + 0.85);
    }
    """
    options = Options(
        cse, optimize, gradient, hessian, sparse, with_values, array, complex, functions, constants, precision, 4, True
    )
    printer = CPrinter(name, precision)
    plan = printer.plan(expr, args, options)
    source, declarations = _texts(printer, plan)
    if verify:
        if functions:
            printer = CPrinter(name, precision)
            plan = printer.plan(expr, args, with_stand_ins(plan))
        checked = _texts(printer, plan)[0] if functions else source
        verify_source(checked + _driver(printer, plan), Toolchain("CC", "cc", ".c"), plan, ranges)
    return declarations if header else source
