"""Loads the grammars that ship with the package, and turns Lark's errors into ours."""

from functools import cache
from importlib.resources import files

from lark import Lark, Tree, UnexpectedInput, UnexpectedToken

from ufosym.core.errors import ParseError

_HINTS = {
    ",": " A comma separates a function's arguments; decimals take a point.",
    ";": " Excel's separators need dialect='excel'.",
    "%": " Write Mod(a, b) for a remainder; Excel's percentages need dialect='excel'.",
    ".": " Write sin(x) for np.sin(x). Operators such as .* need dialect='matlab', and .and. needs dialect='fortran'.",
    "|": " Write abs(x) for |x|.",
    "\\": " LaTeX is not read.",
    **dict.fromkeys("[{", " Only round brackets group."),
    "=": " A formula holds one = at most; Excel's leading = needs dialect='excel'.",
    "#": " PySR's #1 needs dialect='pysr'.",
}


def grammar_text(name: str) -> str:
    return files("ufosym.grammars").joinpath(f"{name}.lark").read_text(encoding="utf-8")


@cache
def load_grammar(*names: str) -> Lark:
    """The parser of one grammar, or of several joined in order, where later ones may %override earlier ones."""
    return Lark("\n".join(map(grammar_text, names)), parser="lalr")


def parse_tree(parser: Lark, text: str) -> Tree:
    try:
        return parser.parse(text)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise ParseError("The text ends too soon.", text, len(text)) from None
        position = error.pos_in_stream or 0
        found = str(error.token) if isinstance(error, UnexpectedToken) else text[position : position + 1]
        hint = _HINTS.get(found, "") if parser is load_grammar("formula") else ""
        raise ParseError(f"Unexpected {found[:40]!r}.{hint}", text, position) from None
