"""`parse_rule`: reads a rewrite rule by grammars/rule.lark. Text is never executed."""

import re
from dataclasses import dataclass
from typing import Any

import sympy as sp
from lark import Token

from ufosym.core.errors import ParseError
from ufosym.syntax import limits
from ufosym.syntax.formulas import parse
from ufosym.syntax.grammars import load_grammar, parse_tree


@dataclass(frozen=True)
class RuleText:
    """`left` may become `right` where every guard holds.

    A guard is a property's name and its subject, or a comparison's sign and the difference of its sides.
    The symbols that are not `variables` were quoted, and stand for themselves.
    """

    name: str
    left: sp.Expr
    right: sp.Expr
    guards: tuple[tuple[str, sp.Expr], ...]
    variables: frozenset[sp.Symbol]


def parse_rule(text: str, functions: frozenset[str] = frozenset()) -> RuleText:
    """Calls to the names in `functions` are undefined functions.

    >>> parse_rule("root: sqrt(a^2) -> a if a >= 0")
    RuleText(name='root', left=sqrt(a**2), right=a, guards=(('>=', a),), variables=frozenset({a}))
    """
    limits.check_length(text, "rule")
    pieces: list[Any] = parse_tree(load_grammar("rule"), text).children
    title, left_text, _, right_text, *conditions = pieces
    quoted = {sp.Symbol(name) for name in re.findall(r"`([^`]+)`", text)}

    def formula(token: Token, allowed: set[sp.Symbol] | None = None) -> sp.Expr:
        start = token.start_pos or 0
        try:
            expr = parse(str(token), functions=functions)
        except ParseError as error:
            raise ParseError(error.reason, text, start + error.position) from None
        if not isinstance(expr, sp.Expr):
            raise ParseError("Expected a formula, not an equation or a condition.", text, start)
        for stray in sorted(expr.free_symbols - allowed - quoted, key=str) if allowed is not None else ():
            reason = f"{stray} is not on the left of the rule. Write `{stray}` for the symbol of that name."
            raise ParseError(reason, text, start)
        return expr

    left = formula(left_text)
    variables = left.free_symbols - quoted
    if left in variables or left.is_Number:
        reason = f"The left side reduces to {left} by itself, so the rule would match everything or nothing."
        raise ParseError(reason, text, left_text.start_pos or 0)
    guards = []
    for condition in conditions:
        if condition.data == "property":
            name, subject = condition.children
            guards.append((str(name), formula(subject, variables)))
        else:
            first, sign, second = condition.children
            guards.append((str(sign), formula(first, variables) - formula(second, variables)))
    name = title[:-1].strip() if title else text.strip()
    return RuleText(name, left, formula(right_text, variables), tuple(guards), frozenset(variables))
