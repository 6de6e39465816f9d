"""Lowers the texts and trees that searches propose by the thousand, without building a sympy tree for each."""

import ast
import math
import re
from collections.abc import Sequence
from functools import lru_cache

import sympy as sp

from ufosym.core.errors import SettingError
from ufosym.numerics.lowering import Assembler, Program
from ufosym.syntax import parse

OPERANDS = sp.symbols("u0:8")
PLACEHOLDER = "\0"  # Stands in a text for the next fitted number.
NUMERAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN = re.compile(rf"(?P<number>{NUMERAL})|(?P<name>`[^`]+`|[^\W\d]\w*)(?P<call>\s*\()?|\0|\^")
_OPERATIONS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}


def apply_form(assembler: Assembler, form: sp.Expr, *registers: int) -> int:
    """Emit a formula in OPERANDS, with these registers in their places."""
    assembler.known = dict(zip(OPERANDS, registers))
    return assembler.lower(form)


@lru_cache(maxsize=1024)
def _call_form(name: str, arity: int) -> sp.Expr:
    return parse(f"{name}({','.join(map(str, OPERANDS[:arity]))})")


@lru_cache(maxsize=1024)
def _power_form(exponent: float) -> sp.Expr:
    return OPERANDS[0] ** sp.Float(exponent)


class SentenceReader:
    """Reads formulas over the given columns. Python's parser shares the precedence of ours; nothing is executed."""

    def __init__(self, symbols: Sequence[sp.Symbol]) -> None:
        self.columns = {symbol.name: f"v{k}" for k, symbol in enumerate(symbols)}

    def _translated(self, token: re.Match[str]) -> str:
        if token["number"]:
            return repr(float(token[0]))
        if not token["name"]:
            return "**" if token[0] == "^" else "p"
        name = token["name"].strip("`")
        if token["call"]:
            return token[0]
        if name not in self.columns and name != "pi":
            raise SettingError(f"The grammar uses the name {name!r}, but the columns are {list(self.columns)}.")
        return self.columns.get(name, repr(math.pi))

    def lower(self, text: str, values: Sequence[float]) -> Program:
        """The program whose parameters are the text's placeholders. Raises SyntaxError or ParseError."""
        tree = ast.parse(_TOKEN.sub(self._translated, text).strip(), mode="eval").body
        assembler, pending = Assembler(()), enumerate(values)

        def emit(node: ast.expr) -> int:
            match node:
                case ast.BinOp(left, ast.Pow(), ast.Constant(float(exponent))):
                    return apply_form(assembler, _power_form(exponent), emit(left))
                case ast.BinOp(left, operator, right) if type(operator) in _OPERATIONS:
                    return assembler.emit(_OPERATIONS[type(operator)], emit(left), emit(right))
                case ast.Name("p"):
                    column, value = next(pending)
                    return assembler.emit("constant", number=value, column=column)
                case ast.Name(name) if name[0] == "v" and name in self.columns.values():
                    return assembler.emit("variable", int(name[1:]))
                case ast.Constant(float(number)):
                    return assembler.emit("constant", number=number)
                case ast.Call(ast.Name(name), arguments, []) if len(arguments) <= len(OPERANDS):
                    return apply_form(assembler, _call_form(name, len(arguments)), *map(emit, arguments))
                case ast.UnaryOp(ast.USub(), operand):
                    return assembler.emit("scale", emit(operand), number=-1.0)
                case ast.UnaryOp(ast.UAdd(), operand):
                    return emit(operand)
            raise SyntaxError(text)

        return assembler.finish([emit(tree)])
