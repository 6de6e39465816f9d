"""Builders for the dialects whose operators differ from the default's in meaning, and not only in precedence."""

from typing import Any

import sympy as sp
from lark import Token, Tree

from ufosym.core.errors import LimitError
from ufosym.syntax import limits
from ufosym.syntax.builder import Builder, first_token, is_rule

_EXCEL_LOGICALS = {"true", "false", "and", "or", "not", "xor"}
_FORTRAN_TO_INTEGER = {"int", "idint", "ifix", "nint", "idnint", "floor", "ceiling"}
_FORTRAN_SAME_TYPE = {"abs", "iabs", "sign", "isign", "dim", "idim", "mod", "modulo", "min", "max", "min0", "max0"}


class PySRBuilder(Builder):
    """PySR prints a negative constant bare, so its -2.0 ^ x is (-2.0)^x. Text with ** is sympy's, and is left alone."""

    def finish(self, tree: Tree) -> sp.Basic:
        for node in tree.find_data("sign"):
            sign, operand = node.children
            if is_rule(operand, "power") and operand.children[1] == "^" and is_rule(operand.children[0], "number"):
                base, *exponent = operand.children
                if first_token(base).start_pos == first_token(sign).end_pos:
                    node.set("power", [Tree("sign", [sign, base]), *exponent])
        return super().finish(tree)


class MatlabBuilder(Builder):
    """0 < x < 1 compares the first link's truth, as 1 or 0, with 1."""

    def comparison(self, result: sp.Basic, *rest: Any) -> sp.Basic:  # type: ignore[override]
        if len(rest) > limits.DEEPEST_NESTING // 2:
            raise LimitError("Too many comparisons in a row.")
        for sign, right in zip(rest[::2], rest[1::2]):
            result = self.relation(result, sign, right)
        return result


class ExcelBuilder(Builder):
    """Arithmetic takes a logical as 1 or 0, but a comparison ranks it above every number: FALSE > 9 holds."""

    def visit(self, tree: Tree, depth: int = 0) -> sp.Basic:
        if tree.data != "comparison" or depth > limits.DEEPEST_NESTING:
            return super().visit(tree, depth)
        first, *rest = tree.children
        if len(rest) > limits.DEEPEST_NESTING // 2:
            raise self.refuse("Too many comparisons in a row.", tree)
        result, is_logical = self.visit(first, depth + 1), self.is_logical(first)
        for sign, operand in zip(rest[::2], rest[1::2]):
            right = self.visit(operand, depth + 1)
            if is_logical != self.is_logical(operand):
                result, right = sp.Integer(is_logical), sp.Integer(not is_logical)
            result, is_logical = self.applied("relation", [result, sign, right], sign), True
        return result

    def is_logical(self, tree: Tree) -> bool:
        head, operands = first_token(tree), tree.children[1:]
        if tree.data == "sign" and head == "+":
            return self.is_logical(*operands)
        if tree.data == "call" and self.key(head) == "if":
            kinds = {*map(self.is_logical, operands[1:]), *[True] * (len(operands) == 2)}  # The default is FALSE.
            if len(kinds) > 1:
                raise self.refuse("This IF gives a logical or a number. To compare it, write 1*IF(...).", head)
            return kinds.pop()
        if tree.data in ("call", "name"):
            return head not in self.symbols and self.key(head).removeprefix("_xlfn.") in (
                _EXCEL_LOGICALS if tree.data == "call" else ("true", "false")
            )
        return tree.data == "comparison"


class FortranBuilder(Builder):
    """Arithmetic on two integers gives an integer. Types decide, not values: 1/2 is 0, and exp(0.0)/2 is 1/2."""

    def finish(self, tree: Tree) -> sp.Basic:
        integers: set[int] = set()
        for node in list(tree.iter_subtrees()):  # Children come first.
            types = [id(child) in integers for child in node.children if isinstance(child, Tree)]
            if self.is_integer(node, types):
                integers.add(id(node))
                node.data = "integer_power" if node.data == "power" else node.data
            if node.data == "product":
                _group_integer_divisions(node, [*types, False].index(False))
        return super().finish(tree)

    def is_integer(self, node: Tree, types: list[bool]) -> bool:
        head = first_token(node)
        if node.data == "number":
            return head.partition("_")[0].isdigit()
        if node.data == "name":
            return bool(self.name(head).is_integer)
        if node.data == "call":
            name = self.key(head)
            same_type = all(types[:2]) if name == "merge" else name in _FORTRAN_SAME_TYPE and all(types)
            return head not in self.functions and (same_type or name in _FORTRAN_TO_INTEGER)
        return node.data in ("sum", "product", "sign", "power") and all(types)

    def factors(self, children: list[Any]) -> list[Any]:
        return children

    def integer_division(self, dividend: sp.Expr, _: Token, divisor: sp.Expr) -> sp.Basic:
        if dividend.is_Integer and divisor.is_Integer:
            return sp.Integer(int(dividend / divisor))
        return self.shields.instantiate(_quotient, [dividend, divisor])

    def integer_power(self, base: sp.Expr, sign: Token, exponent: sp.Expr) -> sp.Basic:
        result = self.power(base, sign, exponent)
        return result if exponent.is_nonnegative else self.shields.instantiate(self.dialect.calls["int"].form, [result])


def _quotient(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """Rounded towards zero. The half keeps an exact quotient from rounding down, as 49*(1/49) does in doubles."""
    return sp.sign(a) * sp.sign(b) * sp.floor((abs(a) + sp.S.Half) / abs(b))


def _group_integer_divisions(product: Tree, count: int) -> None:
    """A product is taken from the left, so only divisions among its first `count` factors, all integers, truncate."""
    left, rest = product.children[:1], product.children[1:]
    for place, (operator, factor) in enumerate(zip(rest[::2], rest[1::2]), 1):
        if operator == "/" and place < count:
            left = [Tree("integer_division", [Tree("product", left) if len(left) > 1 else left[0], operator, factor])]
        else:
            left += [operator, factor]
    product.children = left


BUILDERS = {"pysr": PySRBuilder, "matlab": MatlabBuilder, "excel": ExcelBuilder, "fortran": FortranBuilder}
