"""What the C, Fortran and Python printers share: expressions, choices and the helper routines that they call."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np

from ufosym.core.errors import SettingError, check_choice
from ufosym.export.graph import Call, Code, own_routine
from ufosym.export.names import Namer, identifier
from ufosym.export.slots import Slot
from ufosym.export.source.helpers import COMPOSITES, helper_code
from ufosym.export.source.plan import Options, Plan, Procedure
from ufosym.export.source.statements import Assignment, Body, Choice, Operation, Statement, Value, write_body
from ufosym.export.source.vectorising import batch_methods, thirds_code
from ufosym.export.subject import read

COMPARISON, SUM, PRODUCT, ATOM = range(4)
OPERATORS = {
    "add": ("+", SUM),
    "subtract": ("-", SUM),
    "multiply": ("*", PRODUCT),
    "divide": ("/", PRODUCT),
    "less": ("<", COMPARISON),
    "less_equal": ("<=", COMPARISON),
    "equal": ("==", COMPARISON),
}
LIBM = (
    *("sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "erf", "erfc"),
)
BITS = -1  # The level of text that is a pattern of bits, and not a double.

Text = tuple[str, int]  # Source text, and how tightly its outermost operator binds.


def bracketed(operand: Text, level: int) -> str:
    """For a place after an operator, where Fortran allows no sign."""
    text, own = operand
    return f"({text})" if own < level or text.startswith("-") else text


def joined(operator: tuple[str, int], operands: Sequence[Text], gap: str = " ") -> Text:
    """Brackets keep the order of operations, on which rounding depends."""
    (symbol, level), (left, right) = operator, operands
    if level == SUM and right[1] > SUM and right[0].startswith("-"):
        symbol, right = "+" if symbol == "-" else "-", (right[0][1:], right[1])
    first = f"({left[0]})" if left[1] < level else left[0]
    second = right[0] if level == COMPARISON else bracketed(right, level + 1)
    return f"{first}{gap}{symbol}{gap}{second}", level


class SourcePrinter:
    """Prints one file. Subclasses give the spellings of a language, and how it defines a function."""

    language: ClassVar[str]
    intrinsics: ClassVar[Mapping[str, str]]  # The language's name for each operation that it computes as we do.
    indent: ClassVar[str] = "    "
    if_words: ClassVar[tuple[str, str, str, str]]  # The lines that open, continue and close a choice.
    forms: ClassVar[Mapping[str, str]]  # For vector code: the text of each "bit_" operation, "mask" and "lesser".
    both: ClassVar[str]  # The logical and.
    longest_function_name: ClassVar[int] = 48  # Leaves room for endings such as _gradient_c.

    def __init__(self, name: str, precision: str = "double") -> None:
        check_choice("precision", precision, ("double", "single"))
        self.name, self.is_single = name, precision == "single"
        self.namer = Namer(self.is_reserved, self.fold)
        self.helpers: list[str] = []
        self._helper_names: dict[tuple[Any, ...], str] = {}
        self.own: Mapping[str, Sequence[str]] = {}
        self.called: dict[str, int] = {}  # The user's routines, with their numbers of arguments.
        is_legal = isinstance(name, str) and name == identifier(name) and len(name) <= self.longest_function_name
        if not is_legal:
            raise SettingError(
                f"name must be a letter, then letters, digits or underscores, {self.longest_function_name} "
                f"characters at most; {name!r} is not."
            )
        if self.is_reserved(self.fold(name)) or self.is_library_name(self.fold(name)):
            raise SettingError(f"{self.language} already has a meaning for {name!r}. Choose another name.")

    def plan(self, expr: Any, args: Any, options: Options) -> Plan:
        plan = Plan(read(expr, args), self.name, self.namer, options)
        self.own, self.planned = plan.own, plan
        return plan

    def fold(self, name: str) -> str:
        return name

    def is_reserved(self, name: str) -> bool:
        raise NotImplementedError

    def is_library_name(self, name: str) -> bool:
        """Whether a variable may have this name, but not a function."""
        return False

    def number(self, value: float) -> str:
        raise NotImplementedError

    def function(self, name: str, arguments: Sequence[str], body: Body) -> str:
        """The definition of a helper routine."""
        raise NotImplementedError

    def table(self, name: str, entries: Sequence[float]) -> str:
        """The definition of a helper routine that looks its argument up. The last entry is the default."""
        raise NotImplementedError

    def batch(self, name: str, functions: Sequence[str], arguments: Sequence[str]) -> str:
        """The definition of a helper routine that fills `out` with the functions of each argument."""
        raise NotImplementedError

    def entry(self, slot: Slot, index: Sequence[int | str], is_reversed: bool = False) -> str:
        """An entry of an array, at indices that are numbers from 0, or names."""
        raise NotImplementedError

    def is_reversed(self, plan: Plan, slot: Slot) -> bool:
        """Whether the language takes the indices of an output in reverse."""
        return False

    def converted(self, text: str, to_single: bool) -> str:
        raise NotImplementedError

    def is_nan(self, operands: Sequence[str]) -> str:
        raise NotImplementedError

    def digits(self, value: float) -> str:
        """The shortest text that reads back as the same number."""
        if not self.is_single:
            return repr(value)
        limits = np.finfo(np.float32)
        if value and not float(limits.tiny) <= abs(value) <= float(limits.max):
            raise SettingError(f"The constant {value!r} is outside the range of single precision.")
        return str(np.float32(value))

    @contextmanager
    def in_double(self) -> Iterator[None]:
        was_single, self.is_single = self.is_single, False
        yield
        self.is_single = was_single

    @property
    def helper_prefix(self) -> str:
        return f"{self.name}_"

    def helper(self, stem: str, write: Callable[[str], str], *key: object) -> str:
        """The name of a helper routine. On first use, `write(name)` gives its definition."""
        if (key := (stem, self.is_single, *key)) not in self._helper_names:
            self._helper_names[key] = self.namer.take(self.helper_prefix + stem)
            self.helpers.append(write(self._helper_names[key]))
        return self._helper_names[key]

    def defined(self, name: str, code: Code, arity: int) -> str:
        arguments = list("abcde"[:arity])
        return self.function(name, arguments, write_body(code, arguments, self.namer.temporaries()))

    def inlined(self, definition: str) -> str:
        """The definition of a helper routine, marked as one that is worth building into its caller."""
        return definition

    def batch_call(self, batch: Operation, target: str) -> str:
        arguments = "abcd"[: len(batch.operands)]
        name = self.helper(
            f"{'_'.join(batch.number)}_{len(arguments)}", lambda name: self.batch(name, batch.number, arguments)
        )
        return f"{name}({', '.join(map(self.printed, batch.operands))}, {target})"

    def batch_arms(self, functions: Sequence[str], arguments: Sequence[str], x: str) -> Iterator[tuple[str, Body]]:
        """The opening line of each of a batch's branches, with what it computes from `x`."""
        for place, (low, high, code) in enumerate(batch_methods(functions, len(arguments))):
            lowest, highest, size = self.number(low), self.number(high), self.intrinsic("abs")
            tests = [
                f"{size}({a}) < {highest}" if low < 0 else f"{a} > {lowest} {self.both} {a} < {highest}"
                for a in arguments
            ]
            body = write_body(code, [x], self.namer.temporaries())
            yield self.if_words[place > 0].format(f" {self.both} ".join(tests)), body

    def checks(self, procedure: Procedure) -> list[str]:
        """The tests that must all hold for a shortcut's results to stand."""
        if not procedure.shortcut:
            return []
        (kinds, limit), tests = procedure.shortcut.checks, []
        for kind, text in zip(kinds.values(), map(self.printed, procedure.body.values[-len(kinds) :])):
            if kind == "margin":
                tests.append(f"{text} >= 0")
            else:
                write = partial(self.size_test, allows_zero=kind == "factor")
                tests.append(f"{self.helper('within' + '_or_zero' * (kind == 'factor'), write)}({text}, {limit})")
        return tests

    def size_test(self, name: str, allows_zero: bool) -> str:
        """The definition of a helper routine that says whether the size of `a` is between 2**-b and 2**b."""
        raise NotImplementedError

    def _own(self, call: Call, arity: int) -> str:
        name = own_routine(self.own, call, arity)
        if self.called.setdefault(name, arity) != arity:
            raise SettingError(f"{name} is called with {self.called[name]} arguments and with {arity}.")
        return name

    def _special(self, call: Call, texts: list[str]) -> str:
        """It computes in double in any case, as its series have coefficients beyond the range of single precision."""
        orders = [str(number).replace("-", "minus_") for _, number in call.known if len(str(number)) < 6]
        is_single, stem = self.is_single, "_".join([call.function, *orders, *["slope"] * len(call.places)])
        with self.in_double():
            name = self.helper(
                stem, lambda name: self.defined(name, helper_code(call, len(texts)), len(texts)), call, len(texts)
            )
            text = f"{name}({', '.join(self.converted(text, False) if is_single else text for text in texts)})"
        return self.converted(text, True) if is_single else text

    def call(self, name: str, operands: Sequence[Text], number: Any) -> Text:
        texts = [text for text, _ in operands]
        name = "single_hypot" if name == "hypot" and self.is_single else name
        if name == "special":
            return self._special(number, texts), ATOM
        if name == "own":
            routine = self._own(number, len(texts))
        elif name == "thirds":
            stem = f"{'inverse_' * (number < 0)}cbrt{'_squared' * (abs(number) == 2)}"
            routine = self.helper(stem, lambda label: self.inlined(self.defined(label, thirds_code(number), 1)))
        elif name == "lookup":
            routine = self.helper("table", lambda label: self.table(label, number), number)
        elif name in self.intrinsics:
            routine = self.intrinsic(name)
        else:
            routine = self.helper(name, lambda label: self.defined(label, helper_code(name, len(texts)), len(texts)))
        return f"{routine}({', '.join(texts)})", ATOM

    def intrinsic(self, name: str) -> str:
        return self.intrinsics[name]

    def text(self, value: Value) -> Text:
        if isinstance(value, Operation):
            return self.operation(value.name, [self.text(operand) for operand in value.operands], value.number)
        return value if isinstance(value, str) else self.number(value), ATOM

    def pattern(self, bits: int) -> str:
        raise NotImplementedError

    def reinterpreted(self, text: str, to_bits: bool) -> str:
        """A double as its pattern of bits, or the reverse."""
        raise NotImplementedError

    def _as_real(self, operand: Text) -> Text:
        return (self.reinterpreted(operand[0], False), ATOM) if operand[1] == BITS else operand

    def printed(self, value: Value) -> str:
        return self._as_real(self.text(value))[0]

    def operation(self, name: str, operands: Sequence[Text], number: Any) -> Text:
        if name == "pattern":
            return self.pattern(number), BITS
        if name.startswith("bit_"):
            patterns = (text if level == BITS else self.reinterpreted(text, True) for text, level in operands)
            return self.forms[name].format(*patterns), BITS
        operands = [*map(self._as_real, operands)]
        if name.startswith("mask_"):
            return self.forms["mask"].format(joined(OPERATORS[name.removeprefix("mask_")], operands)[0]), BITS
        if name == "lesser":
            return self.forms[name].format(*(text for text, _ in operands)), ATOM
        if name == "negate":
            return "-" + bracketed(operands[0], PRODUCT), PRODUCT
        if name == "item":
            return self.entry(Slot(operands[0][0], (0,)), [number]), ATOM
        if name in OPERATORS and name not in COMPOSITES:
            return joined(OPERATORS[name], operands)
        return self.call(name, operands, number)

    def test(self, operation: Operation) -> str:
        texts = [self.text(operand) for operand in operation.operands]
        if operation.name == "is_nan":
            return self.is_nan([text for text, _ in texts])
        return joined(OPERATORS[operation.name], texts)[0]

    def lines(self, statements: Iterable[Statement]) -> list[str]:
        return [line for s in statements for line in (self.choice(s) if isinstance(s, Choice) else self.assignment(s))]

    def indented(self, lines: Iterable[str]) -> list[str]:
        return [self.indent + line for line in lines]

    def choice(self, choice: Choice) -> list[str]:
        first, further, last, end = self.if_words
        lines = []
        for place, (test, statements) in enumerate(choice.arms):
            lines.append(last if test is None else (further if place else first).format(self.test(test)))
            lines += self.indented(self.lines(statements))
        return [*lines, end] if end else lines

    def assignment(self, assignment: Assignment) -> list[str]:
        return [f"{assignment.target} = {self.printed(assignment.value)}"]

    def listed(self, numbers: Iterable[str]) -> list[str]:
        """Lines that list the entries of a table."""
        return textwrap.wrap(", ".join(numbers), 100, break_on_hyphens=False)
