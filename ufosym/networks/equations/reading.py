"""From the text of equations or of a network to statements of sympy expressions."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import sympy as sp
from lark import Token, Tree
from sympy.codegen.cfunctions import expm1, hypot, log1p

from ufosym.algebra import inputs
from ufosym.core.errors import LimitError, ParseError, UnsupportedError
from ufosym.syntax import parse
from ufosym.syntax.dialects import DIALECTS
from ufosym.syntax.grammars import load_grammar, parse_tree

LONGEST_TEXT = 20_000
PRIME = "\u02b9"  # A letter that looks like a prime, so that f' is one name to the formula parser.
_PLAIN: dict[type, Callable[..., sp.Expr]] = {
    log1p: lambda u: sp.log(1 + u),
    expm1: lambda u: sp.exp(u) - 1,
    hypot: lambda a, b: sp.sqrt(a**2 + b**2),
}


@dataclass(frozen=True)
class Statement:
    """Sides that are equal, each a list of formulas. `names` are its symbols in the order of writing."""

    sides: tuple[tuple[sp.Expr, ...], ...]
    names: tuple[str, ...]


def read_statements(text: str, unknowns: Collection[str] = ()) -> list[Statement]:
    """Any called name that is no standard function is an unknown function, as are those in `unknowns`."""
    if len(text) > LONGEST_TEXT:
        raise LimitError(f"The text is longer than {LONGEST_TEXT} characters.")
    statements = []
    for statement in parse_tree(load_grammar("network"), text).children:
        sides = tuple(tuple(_formula(part, text, unknowns) for part in side.children) for side in statement.children)
        names = tuple(token.strip("`") for token in _tokens(statement) if token.type == "NAME")
        statements.append(Statement(sides, names))
    return statements


def _tokens(tree: Tree) -> list[Token]:
    found = (part for subtree in tree.iter_subtrees() for part in subtree.children if isinstance(part, Token))
    return sorted(found, key=lambda token: token.start_pos or 0)


def _formula(tree: Tree, text: str, unknowns: Collection[str]) -> sp.Expr:
    tokens = _tokens(tree)
    start = tokens[0].start_pos or 0
    called = {token[:-1].strip().replace("'", PRIME) for token in tokens if token.type == "CALLED"}
    piece = text[start : tokens[-1].end_pos]
    try:
        return parse(
            piece.replace("'", PRIME) if any(PRIME in name for name in called) else piece,
            functions={name for name in called if name in unknowns or name not in DIALECTS["ufosym"].calls},
        )
    except ParseError as error:
        raise ParseError(error.reason, text, start + error.position) from None


def read_formula(formula: object) -> sp.Expr:
    """One expression, from text, a number, sympy or a fitted model."""
    expr = formula if isinstance(formula, sp.Lambda) else inputs.read_formula(formula)
    if not isinstance(expr, sp.Expr):
        raise UnsupportedError(f"Expected one formula, not {type(expr).__name__}.")
    return in_plain_functions(expr)


def in_plain_functions(expr: sp.Basic) -> sp.Expr:
    """log1p and its kin matter only in doubles, and the algebra here is exact."""
    return expr.replace(lambda node: type(node) in _PLAIN, lambda node: _PLAIN[type(node)](*node.args))


def symbol_in(expr: sp.Expr, name: str | sp.Symbol) -> sp.Symbol:
    """The formula's own symbol of that name, or else the given or a plain one."""
    fallback = sp.Symbol(name) if isinstance(name, str) else name
    return next((symbol for symbol in expr.free_symbols if symbol.name == fallback.name), fallback)
