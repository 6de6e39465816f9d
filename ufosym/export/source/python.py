"""`to_python`."""

import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ufosym.export.computation import Selection
from ufosym.export.slots import Slot, shared_out
from ufosym.export.source.notes import notes
from ufosym.export.source.plan import Options, Plan, Procedure
from ufosym.export.source.printing import ATOM, LIBM, SourcePrinter, Text
from ufosym.export.source.statements import Body

# Where Python raises an exception, IEEE arithmetic has a value: each operation's expression, and that value.
_GUARDED = {
    **{name: (f"math.{name}(a)", "math.nan") for name in ("sqrt", "sin", "cos", "tan", "asin", "acos", "acosh")},
    **{name: (f"math.{name}(a)", "math.inf") for name in ("exp", "expm1", "cosh", "lgamma")},
    "log1p": ("math.log1p(a)", "-math.inf if a == -1 else math.nan"),
    "log": ("math.log(a)", "-math.inf if a == 0 else math.nan"),
    "sinh": ("math.sinh(a)", "a * math.inf"),
    "atanh": ("math.atanh(a)", "a * math.inf if abs(a) == 1 else math.nan"),
    "tgamma": ("math.gamma(a)", "math.inf if a > 0 else math.nan"),
    "floor": ("float(math.floor(a))", "a"),
    "fmod": ("math.fmod(a, b)", "math.nan"),
    "pow": ("math.pow(a, b)", "math.nan if a < 0 else math.inf"),
    "divide": ("a / b", "a * math.copysign(math.inf, b)"),
}
_ERRORS = ("ArithmeticError", "ValueError", "TypeError", "IndexError")
_GUARD = """def {}({}):
    try:
        return {}
    except (ArithmeticError, ValueError):
        return {}"""
_COLUMN_ENTRY = """def {}(a):
    try:
        return a[0]
    except (TypeError, IndexError):  # The column came as a plain vector.
        return a"""


class PythonPrinter(SourcePrinter):
    language = "Python"
    intrinsics = {name: f"math.{name}" for name in LIBM if name not in _GUARDED} | {
        "abs": "abs",
        "libm_hypot": "math.hypot",
    }
    if_words = ("if {}:", "elif {}:", "else:", "")
    helper_prefix = "real_"

    def is_reserved(self, name: str) -> bool:
        return keyword.iskeyword(name) or name in ("math", "abs", "float", "complex", *_ERRORS)

    def number(self, value: float) -> str:
        return repr(value).replace("inf", "math.inf").replace("nan", "math.nan")

    def is_nan(self, operands: Sequence[str]) -> str:
        return " or ".join(f"math.isnan({operand})" for operand in operands)

    def operation(self, name: str, operands: Sequence[Text], number: Any) -> Text:
        if name not in _GUARDED or (name == "divide" and operands[1][1] == ATOM and operands[1][0][0] in "123456789"):
            return super().operation(name, operands, number)
        guard = self.helper(name, lambda label: _GUARD.format(label, ", ".join("ab"[: len(operands)]), *_GUARDED[name]))
        return f"{guard}({', '.join(text for text, _ in operands)})", ATOM

    def entry(self, slot: Slot, index: Sequence[int | str], is_reversed: bool = False) -> str:
        return slot.name + "".join(f"[{k}]" for k in index)

    def definition(self, name: str, arguments: Sequence[str], lines: Sequence[str]) -> str:
        return "\n".join([f"def {name}({', '.join(arguments)}):", *self.indented(lines)])

    def function(self, name: str, arguments: Sequence[str], body: Body) -> str:
        return self.definition(
            name, arguments, [*self.lines(body.statements), f"return {self.printed(body.values[0])}"]
        )

    def table(self, name: str, entries: Sequence[float]) -> str:
        label = self.namer.take(name.upper())
        lines = self.indented(self.listed(f"{key}:{self.number(entry)}" for key, entry in enumerate(entries[:-1])))
        function = self.definition(
            name, ["a"], [f"return a if math.isnan(a) else {label}.get(a, {self.number(entries[-1])})"]
        )
        return "\n".join([f"{label} = {{", *lines, "}", "", "", function])

    def _returned(self, plan: Plan, procedure: Procedure) -> str:
        """Each array is nested tuples. The results, then each kind of derivative, are held as the formulas were."""
        arrays = []
        for slot, values in zip(
            procedure.outputs, shared_out(procedure.outputs, [*map(self.printed, procedure.body.values)], True)
        ):
            texts = [f"complex({a}, {b})" for a, b in zip(values[::2], values[1::2])] if slot.is_complex else values
            arrays.append(_nested(texts, slot.shape))
        groups = []
        for outputs in procedure.parts:
            own, arrays = arrays[: len(outputs.slots)], arrays[len(outputs.slots) :]
            if outputs.pattern is None and plan.subject.container is dict:
                groups.append(
                    "{" + ", ".join(f"{slot.name!r}: {text}" for slot, text in zip(plan.subject.results, own)) + "}"
                )
            else:
                groups.append(
                    own[0] if outputs.pattern is not None or not plan.subject.lists_arrays else _nested(own, [len(own)])
                )
        return ", ".join(groups)

    def public(self, plan: Plan, procedure: Procedure) -> str:
        arguments = [slot.name for slot in plan.variables] + [
            f"{c}={self.number(value)}" for c, value in plan.passed.items()
        ]
        lines = [f"{slot.name} = float({slot.name})" for slot in plan.variables if slot.name in procedure.body.used]
        for name, (slot, index, part) in plan.loads_of(procedure)[0].items():
            entry = self.entry(slot, index)
            if slot.shape[1:] == (1,):
                entry = f"{self.helper('column_entry', _COLUMN_ENTRY.format)}({self.entry(slot, index[:1])})"
            lines.append(
                f"{name} = " + (f"float({entry})" if part is None else f"complex({entry}).{('real', 'imag')[part]}")
            )
        lines += [*self.lines(procedure.body.statements), f"return {self._returned(plan, procedure)}"]
        return self.definition(procedure.name, arguments, lines)


def _nested(texts: Sequence[str], shape: Sequence[int]) -> str:
    if not shape:
        return texts[0]
    size = len(texts) // max(shape[0], 1)
    rows = [_nested(texts[k * size : (k + 1) * size], shape[1:]) for k in range(shape[0])]
    return f"({', '.join(rows)}{',' * (len(rows) == 1)})"


def to_python(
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
    complex: Selection = False,
    functions: Mapping[Any, Any] | None = None,
    constants: str = "literal",
) -> str:
    """The source of a Python function of numbers that imports only `math`. The options are those of `to_c`.

    Like the other exports it gives NaN or infinity where `math` would raise an exception.

    >>> print(to_python("tanh(x)**2 + y/3"))
    # Written by ufosym. The value is NaN where the formula is not real.
    # Operations in f: 1 addition, 1 multiplication, 1 division, 1 call.
    import math
    <BLANKLINE>
    <BLANKLINE>
    def f(x, y):
        x = float(x)
        y = float(y)
        t1 = math.tanh(x)
        return t1 * t1 + y / 3.0
    """
    options = Options(cse, optimize, gradient, hessian, sparse, with_values, False, complex, functions, constants)
    printer = PythonPrinter(name)
    plan = printer.plan(expr, args, options)
    definitions = [printer.public(plan, procedure) for procedure in plan.procedures]
    modules = sorted({"math", *(routine.rpartition(".")[0] for routine in printer.called)} - {""})
    named = [f"{label} = {printer.number(value)}" for label, value in plan.named.items()]
    named += [
        f"{kind}_{word} = {tuple(row)}" for kind, arrays in plan.patterns(0).items() for word, row in arrays.items()
    ]
    opening = [
        *python_comment(notes(printer, plan)),
        *(f"import {module}" for module in modules),
        *[""] * bool(named),
        *named,
    ]
    return "\n\n\n".join(["\n".join(opening), *definitions, *printer.helpers]) + "\n"


def python_comment(lines: Sequence[str]) -> list[str]:
    """Python would take "coding:" in the second line for the name of the file's encoding."""
    return [f"# {re.sub(r'coding(?=[:=])', 'coding ', line)}" for line in lines]
