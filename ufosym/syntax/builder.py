"""Builds a sympy tree from the parse tree of grammars/formula.lark: one method for each rule."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import Any

import sympy as sp
from lark import Token, Tree
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.core.building import build
from ufosym.core.errors import LimitError, ParseError, suggestion
from ufosym.core.trees import as_float
from ufosym.syntax import limits
from ufosym.syntax.dialects import DIALECTS, Dialect
from ufosym.syntax.shields import TOO_LARGE, Shields, assemble

_DIVISIONS = ("/", "./", "÷", "∕", "⁄")
_RELATIONS = {
    sign: relation
    for relation, signs in {
        sp.Lt: "< .lt.",
        sp.Le: "<= ≤ .le.",
        sp.Gt: "> .gt.",
        sp.Ge: ">= ≥ .ge.",
        sp.Eq: "== = .eq.",
        sp.Ne: "!= ~= /= <> ≠ .ne.",
    }.items()
    for sign in signs.split()
}
_OPERATOR_WORDS = ("and", "or", "not", "if", "else", "mod")
_USUAL_SYMBOLS = ("gamma", "beta", "zeta", "Ei", "re", "im", "arg")


def first_token(tree: Tree | Token) -> Token:
    while isinstance(tree, Tree):
        tree = tree.children[0]
    return tree


def is_rule(tree: Tree | Token, *rules: str) -> bool:
    return isinstance(tree, Tree) and tree.data in rules


class Builder:
    def __init__(
        self, text: str, dialect: Dialect, symbols: Mapping[str, sp.Symbol], functions: Collection[str]
    ) -> None:
        self.text, self.dialect, self.symbols, self.functions = text, dialect, symbols, functions
        self.spellings = {self.key(name): symbol for name, symbol in symbols.items()}
        self.shields = Shields()

    def key(self, name: str) -> str:
        """One spelling for x₀ and x0, and for the micro sign and mu."""
        name = unicodedata.normalize("NFKC", name)
        return name.lower() if self.dialect.ignores_case else name

    def refuse(self, reason: str, place: Tree | Token) -> ParseError:
        return ParseError(reason, self.text, first_token(place).start_pos or 0)

    def finish(self, tree: Tree) -> sp.Basic:
        result = self.visit(tree)
        if self.dialect.numeric and tree.data != "equation":
            result = self.value(result)
        try:
            return self.shields.restore(result)
        except LimitError as error:
            raise self.refuse(str(error), tree) from None

    def visit(self, tree: Tree, depth: int = 0) -> sp.Basic:
        if depth > limits.DEEPEST_NESTING:
            raise self.refuse(f"The formula nests deeper than {limits.DEEPEST_NESTING} levels.", tree)
        if tree.data == "adjacent":
            self.check_adjacent(tree.children)
        children = self.factors(tree.children) if tree.data == "product" else tree.children
        parts = [part if isinstance(part, Token) else self.visit(part, depth + 1) for part in children]
        if any(isinstance(part, ExprCondPair) for part in parts) and first_token(tree) != "Piecewise":
            raise self.refuse("Only Piecewise takes pairs in brackets. Decimals take a point.", tree)
        return self.applied(tree.data, parts, next((child for child in children if isinstance(child, Token)), tree))

    def applied(self, rule: str, parts: list[Any], place: Tree | Token) -> sp.Basic:
        """What the rule's method builds. Any failure is reported at `place` in the text."""
        try:
            return getattr(self, rule)(*parts)
        except ParseError:
            raise
        except LimitError as error:
            raise self.refuse(str(error), place) from None
        except (ValueError, TypeError, ArithmeticError, AttributeError, RuntimeError, sp.BasePolynomialError) as error:
            raise self.refuse(f"This has no value: {str(error).strip()[:100]}", place) from None

    def factors(self, children: list[Any]) -> list[Any]:
        """Flattens -(a + b)*c and a/(2*(b + c)), so that the number is not multiplied into the sum."""
        flat = children[:1]
        if is_rule(flat[0], "sign"):
            sign, operand = flat[0].children
            flat = [Tree("sign", [sign, Tree("number", [sign.update(value="1")])]), sign.update(value="*"), operand]
        for operator, factor in zip(children[1::2], children[2::2]):
            if operator in _DIVISIONS and is_rule(factor, "adjacent"):
                self.check_divisor(operator, factor)
            if operator in _DIVISIONS and is_rule(factor, "product") and set(factor.children[1::2]) == {"*"}:
                flat += [part for inner in factor.children[::2] for part in (operator, inner)]
            else:
                flat += [operator, factor]
        return flat

    def check_divisor(self, operator: Token, divisor: Tree) -> None:
        first, second = map(first_token, divisor.children[:2])
        if (
            "(" not in self.text[operator.end_pos : first.start_pos]
            and self.text[(second.start_pos or 1) - 1].isspace()
        ):
            raise self.refuse("This may or may not be part of the divisor. Write * or brackets.", second)

    def check_adjacent(self, factors: list[Any]) -> None:
        """Refuses what only looks like a product: `1 000`, `1d-3`, `1_000`, `sin x`, `sin²(x)` and `a and b`."""
        for left, right in zip(factors, factors[1:]):
            before, after = first_token(left), first_token(right)
            start = after.start_pos or 0
            if after.type == "NUMBER" and re.search(r"[\w.]\s*$", self.text[before.start_pos : start][-80:]):
                raise self.refuse("An operator is missing before this number.", after)
            joined = before.type == "NUMBER" and before.end_pos == start and after not in self.symbols
            if joined and re.match(r"[dD][-+]?[0-9]|_", self.text[start : start + 3]):
                raise self.refuse("Write * here for a product, or use dialect='fortran' for a number.", after)
            bare = left.children[0] if is_rule(left, "power", "superscript") else left
            if is_rule(bare, "name") and before not in self.symbols:
                if before in _OPERATOR_WORDS:
                    raise self.refuse(f"{before} is not an operator. Use &, |, ~, Piecewise or Mod.", before)
                if before in self.dialect.calls and before not in _USUAL_SYMBOLS:
                    raise self.refuse(f"Write {before}(x), or {before}(x)^2 for its power.", before)

    def value(self, part: sp.Basic) -> sp.Expr:
        """A condition counts as 1 or 0."""
        if isinstance(part, sp.Expr):
            return part
        return self.shields.apply(sp.Piecewise, self.branch(sp.S.One, part), self.branch(sp.S.Zero, sp.true))

    def truth(self, part: sp.Basic) -> sp.Basic:
        """Any number but 0 counts as true."""
        return self.shields.apply(sp.Ne, part, sp.S.Zero) if isinstance(part, sp.Expr) else part

    def branch(self, value: sp.Basic, condition: sp.Basic) -> sp.Basic:
        return assemble(ExprCondPair, (self.value(value), self.truth(condition)))

    def equation(self, left: sp.Basic, right: sp.Basic) -> sp.Basic:
        return sp.Eq(self.value(left), self.value(right), evaluate=False)

    def disjunction(self, *parts: sp.Basic) -> sp.Basic:
        return self.shields.apply(sp.Or, *map(self.truth, parts[::2]))

    def conjunction(self, *parts: sp.Basic) -> sp.Basic:
        return self.shields.apply(sp.And, *map(self.truth, parts[::2]))

    def negation(self, _: Token, operand: sp.Basic) -> sp.Basic:
        return self.shields.apply(sp.Not, self.truth(operand))

    def relation(self, left: sp.Basic, sign: Token, right: sp.Basic) -> sp.Basic:
        return self.shields.apply(_RELATIONS[sign.lower()], self.value(left), self.value(right))

    def comparison(self, *parts: Any) -> sp.Basic:
        """0 < x < 1 holds where both its links do."""
        links = list(map(self.relation, parts[::2], parts[1::2], parts[2::2]))
        return links[0] if len(links) == 1 else self.shields.apply(sp.And, *links)

    def sum(self, first: sp.Basic, *rest: Any) -> sp.Expr:
        terms = [self.value(first), *map(self.sign, rest[::2], rest[1::2])]
        totals: dict[sp.Expr, sp.Expr] = {}
        for term in terms:  # The denominators of like terms multiply.
            weight, like = term.as_coeff_Mul()
            totals[like] = totals[like] + weight if like in totals else weight
            if limits.is_too_large(totals[like]):
                raise LimitError(TOO_LARGE)
        return build(sp.Add, *terms)

    def product(self, first: sp.Basic, *rest: Any) -> sp.Expr:
        factors = [self.value(first)]
        for sign, factor in zip(rest[::2], map(self.value, rest[1::2])):
            if sign == "aq":
                factor = self.shields.power(1 + self.shields.power(factor, sp.Integer(2)), -sp.S.Half)
            factors.append(self.shields.power(factor, sp.S.NegativeOne) if sign in _DIVISIONS else factor)
        return self.adjacent(*factors)

    def adjacent(self, *parts: sp.Basic) -> sp.Expr:
        factors, coefficient = [self.value(part) for part in parts], sp.S.One
        for factor in (inner for outer in factors for inner in sp.Mul.make_args(outer)):
            base = factor.base if factor.is_Pow else factor
            if base.is_Rational:  # sympy also multiplies the bases of like powers.
                coefficient *= base
                if limits.is_too_large(coefficient):
                    raise LimitError(TOO_LARGE)
        return build(sp.Mul, *factors)

    def sign(self, sign: Token, operand: sp.Basic) -> sp.Expr:
        return self.value(operand) if sign == "+" else -self.value(operand)

    def power(self, base: sp.Basic, _: Token | None, exponent: sp.Basic) -> sp.Expr:
        return self.shields.power(self.value(base), self.value(exponent))

    def chain(self, base: sp.Basic, *rest: Any) -> sp.Basic:
        """Powers that group from the left."""
        if len(rest) > 2 * limits.DEEPEST_NESTING:
            raise LimitError(f"The formula nests deeper than {limits.DEEPEST_NESTING} levels.")
        for sign, exponent in zip(rest[::2], rest[1::2]):
            base = self.power(base, sign, exponent)
        return base

    def superscript(self, base: sp.Basic, digits: Token) -> sp.Expr:
        exponent = self.number(digits.update(value=self.key(digits).lstrip("+−")))
        return self.power(base, None, -exponent if digits[0] == "⁻" else exponent)

    def percentage(self, operand: sp.Basic, _: Token) -> sp.Expr:
        return self.value(operand) / 100

    def root(self, sign: Token, operand: sp.Basic) -> sp.Basic:
        return self.call(sign.update(value="sqrt" if sign == "√" else "cbrt"), operand)

    def factorial(self, operand: sp.Basic, sign: Token) -> sp.Basic:
        return self.call(sign.update(value="factorial" if sign == "!" else "factorial2"), operand)

    def number(self, token: Token) -> sp.Expr:
        if len(token) > limits.MOST_DIGITS:
            raise LimitError(TOO_LARGE)
        text = re.sub("[dfq]", "e", token.lower().partition("_")[0].replace("−", "-"))
        if text.isdigit():
            return sp.Integer(int(text))
        value = float(text)
        if value == float("inf") or (value == 0 and text.partition("e")[0].strip("0.")):
            raise self.refuse("This number is outside the range of a double.", token)
        return as_float(value)

    def constant(self, token: Token) -> sp.Expr:
        if token in "π∞":
            return self.symbols.get(token, sp.pi if token == "π" else sp.oo)
        return sp.Rational(Fraction(unicodedata.numeric(token)).limit_denominator(10))

    def name(self, token: Token) -> sp.Basic:
        if token in self.symbols:
            return self.symbols[token]
        if token[0] in "`[":
            name = token[1:-1] if token[0] == "`" else token[2:-1].strip("[]")
            return self.symbols.get(name, sp.Symbol(name))
        name = unicodedata.normalize("NFKC", token.replace("$", "")) or str(token)
        key = self.key(name)
        if key not in self.spellings:
            self.spellings[key] = self.dialect.constants.get(key, sp.Symbol(name))
        return self.spellings[key]

    def indexed(self, stem: Token, index: Token) -> sp.Basic:
        if stem in self.functions or (
            self.key(stem) in self.dialect.calls and len(stem) > 2 and stem not in _USUAL_SYMBOLS
        ):
            raise self.refuse(f"A function takes round brackets: write {stem}(...).", index)
        name = f"{stem}[{index[1:-1].strip().strip('`')}]"
        return self.symbols.get(name, sp.Symbol(name))

    def call(self, name: Token, *arguments: sp.Basic) -> sp.Basic:
        if name in self.functions:
            return sp.Function(str(name))(*map(self.value, arguments))
        if name == "Piecewise":
            if not arguments or not all(isinstance(argument, ExprCondPair) for argument in arguments):
                raise self.refuse("Piecewise takes pairs of (value, condition).", name)
            return self.shields.apply(sp.Piecewise, *arguments)
        call = self.dialect.calls.get(self.key(name).removeprefix("_xlfn."))
        if call is None:
            raise self.refuse(f"There is no function called {name[:40]!r}.{self.advice(name[:40])}", name)
        if not call.fewest <= len(arguments) <= call.most:
            wanted = str(call.fewest) if call.fewest == call.most else f"{call.fewest} to {call.most}"
            raise self.refuse(f"{name} takes {wanted} argument(s), not {len(arguments)}.", name)
        if call.form is sp.Eq:
            return self.equation(*arguments)
        conditions = range(len(arguments))[call.conditions]
        parts = [self.truth(part) if at in conditions else self.value(part) for at, part in enumerate(arguments)]
        return self.shields.instantiate(call.form, parts)

    def advice(self, name: str) -> str:
        homes = [
            repr(title)
            for title, dialect in DIALECTS.items()
            if (name.lower() if dialect.ignores_case else name) in dialect.calls
        ]
        nearest = suggestion(
            name, [known for known in self.dialect.calls if not known[1:].islower() or known.islower()]
        )
        if homes:
            return f"{nearest} It is known to dialect={' or '.join(homes)}."
        return nearest if nearest and name not in self.symbols else f" For a product, write {name}*(...)."
