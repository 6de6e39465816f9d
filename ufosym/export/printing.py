"""What the C, Fortran and Python printers share: expressions, choices and the helper routines that they call."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import sympy as sp
from sympy.printing.codeprinter import CodePrinter

from ufosym.core.errors import SettingError, check_choice
from ufosym.export.helpers import COMPOSITES, SPECIAL, helper_graph
from ufosym.export.names import Namer, identifier
from ufosym.export.statements import Body, Choice, Literal, Operation, Statement, write_body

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


class SourcePrinter(CodePrinter):
    """Prints one file. Subclasses give the spellings of a language, and how it defines a function."""

    intrinsics: ClassVar[Mapping[str, str]]  # The language's name for each operation that it computes as we do.
    indent: ClassVar[str] = "    "
    if_words: ClassVar[tuple[str, str, str, str]]  # The lines that open, continue and close a choice.
    longest_function_name: ClassVar[int] = 48  # Leaves room for endings such as _gradient_c.

    def __init__(self, name: str, precision: str = "double") -> None:
        super().__init__()
        check_choice("precision", precision, ("double", "single"))
        self.name, self.is_single = name, precision == "single"
        self.namer = Namer(self.is_reserved, self.fold)
        self.helpers: list[str] = []
        self._helper_names: dict[tuple[str, int, int, bool], str] = {}
        is_legal = isinstance(name, str) and name == identifier(name) and len(name) <= self.longest_function_name
        if not is_legal:
            raise SettingError(
                f"name must be a letter, then letters, digits or underscores, {self.longest_function_name} "
                f"characters at most; {name!r} is not."
            )
        if self.is_reserved(self.fold(name)) or self.is_library_name(self.fold(name)):
            raise SettingError(f"{self.language} already has a meaning for {name!r}. Choose another name.")

    def fold(self, name: str) -> str:
        return name

    def is_reserved(self, name: str) -> bool:
        raise NotImplementedError

    def is_library_name(self, name: str) -> bool:
        """Whether a variable may have this name, but not a function."""
        return False

    def number(self, value: float) -> str:
        raise NotImplementedError

    def function(self, name: str, arguments: Sequence[str], body: Body, is_helper: bool = False) -> str:
        raise NotImplementedError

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

    def helper(self, name: str, arity: int, slope: int) -> str:
        """The name of a helper routine, which is written on first use."""
        key = (name, arity, slope, self.is_single)
        if key not in self._helper_names:
            label = self.namer.take(self.helper_prefix + name + ("_slope" if slope else ""))
            arguments = ["a", "b"][:arity]
            graph, result = helper_graph(name, arity, slope)
            body = write_body(graph, [result], arguments, self.namer.temporaries())
            self.helpers.append(self.function(label, arguments, body, is_helper=True))
            self._helper_names[key] = label
        return self._helper_names[key]

    @property
    def helper_prefix(self) -> str:
        return f"{self.name}_"

    def call(self, name: str, operands: Sequence[Text], slope: int) -> Text:
        texts = [text for text, _ in operands]
        if name in self.intrinsics:
            return f"{self.intrinsic(name)}({', '.join(texts)})", ATOM
        if name in SPECIAL and self.is_single:
            # Their series have coefficients beyond the range of single precision.
            self.is_single = False
            text, _ = self.call(name, [(self.converted(text, False), ATOM) for text in texts], slope)
            self.is_single = True
            return self.converted(text, True), ATOM
        return f"{self.helper(name, len(texts), slope)}({', '.join(texts)})", ATOM

    def intrinsic(self, name: str) -> str:
        return self.intrinsics[name]

    def text(self, node: sp.Basic) -> Text:
        if not isinstance(node, Operation):
            return self._print(node), ATOM
        label, slope, *operands = node.args
        return self.operation(label.name, [self.text(operand) for operand in operands], int(slope))

    def operation(self, name: str, operands: Sequence[Text], slope: int) -> Text:
        if name == "negate":
            return "-" + bracketed(operands[0], PRODUCT), PRODUCT
        if name in OPERATORS and name not in COMPOSITES:
            return joined(OPERATORS[name], operands)
        return self.call(name, operands, slope)

    def test(self, node: Operation) -> str:
        label, _, *operands = node.args
        texts = [self.text(operand) for operand in operands]
        if label.name == "is_nan":
            return self.is_nan([text for text, _ in texts])
        return joined(OPERATORS[label.name], texts)[0]

    def lines(self, statements: Iterable[Statement]) -> list[str]:
        return [line for statement in statements for line in self._print(statement).split("\n")]

    def indented(self, lines: Iterable[str]) -> list[str]:
        return [self.indent + line for line in lines]

    def _print_Choice(self, choice: Choice) -> str:
        first, further, last, end = self.if_words
        lines = []
        for place, (test, statements) in enumerate(choice.arms):
            lines.append(last if test is None else (further if place else first).format(self.test(test)))
            lines += self.indented(self.lines(statements))
        return "\n".join([*lines, end] if end else lines)

    def _print_Assignment(self, assignment: Any) -> str:
        return self._get_statement(f"{self._print(assignment.lhs)} = {self._print(assignment.rhs)}")

    def _print_Operation(self, node: Operation) -> str:
        return self.text(node)[0]

    def _print_Literal(self, node: Literal) -> str:
        return self.number(node.value)

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        return symbol.name
