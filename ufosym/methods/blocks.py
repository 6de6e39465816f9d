"""One classic UFO model: its genes as a formula, as text, as a table and as a program to tune."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp

from ufosym.core.trees import as_float
from ufosym.fitting.simple_numbers import simplest_near
from ufosym.functions.table import Function
from ufosym.kernels.molds.genes import A0, DIVIDE, FUNCTION, MULTIPLY, OPERATORS, OUTER, SLOTS, SUBTRACT, C, W
from ufosym.numerics.lowering import Assembler, Program
from ufosym.priors.grammar.sentences import OPERANDS, apply_form

INNER, A, B = (slice(SLOTS + k, None, 3) for k in range(3))
Product = list[tuple[int, int]]  # (operator, position) of each member. The first operator is the sign.


def products(operators: Iterable[float]) -> list[Product]:
    """Group a chain of operands by ordinary precedence. Each has the operator before it."""
    groups: list[Product] = []
    for position, operator in enumerate(operators):
        if operator < MULTIPLY:
            groups.append([])
        groups[-1].append((int(operator), position))
    return groups


def inner_products(block: np.ndarray) -> list[list[tuple[int, int]]]:
    """The products of a block that are not zero, as (operator, gene of the weight), less factors that equal 1."""
    genes = [A0, *range(SLOTS + 1, len(block), 3)]
    groups = [[(operator, genes[at]) for operator, at in group] for group in products([0, *block[INNER]])]
    return [
        [(op, gene) for op, gene in group if op < MULTIPLY or block[gene] != 1 or block[gene + 1] != 0]
        for group in groups
        if all(block[gene] != 0 for _, gene in group)
    ]


def _column(gene: int) -> int:
    return (gene - SLOTS) // 3


def _joined(groups: Sequence[Product], operand: Callable[[int], sp.Expr]) -> sp.Expr:
    def member(operator: int, at: int) -> sp.Expr:
        return 1 / operand(at) if operator == DIVIDE else -operand(at) if operator == SUBTRACT else operand(at)

    return sp.Add(*(sp.Mul(*(member(*pair) for pair in group)) for group in groups))


@lru_cache(maxsize=4096)
def _number(value: float) -> sp.Expr:
    """An exact number if the value is one to the last digit."""
    simple = simplest_near(float(value), 0.0) if value else (0.0, sp.S.Zero)
    return simple[1] if simple and abs(float(simple[1]) - value) <= 4e-16 * abs(value) else as_float(value)


def _text(value: float, digits: int | None) -> str:
    return f"{value:.{digits}g}" if digits else str(int(value)) if value % 1 == 0 and abs(value) < 1e9 else repr(value)


def _weighted(weight: float, text: str, exponent: float, digits: int | None) -> str:
    """Several parts get brackets after a division sign, which the caller adds."""
    parts = [_text(float(weight), digits)] if weight != 1 or exponent == 0 else []
    if exponent != 0:
        parts.append(text if exponent == 1 else f"{text}^{_text(float(exponent), digits)}")
    return "*".join(parts)


def _chain(groups: Sequence[Product], operand: Callable[[int], str]) -> str:
    text = ""
    for operator, at in (pair for group in groups for pair in group):
        part = operand(at)
        sign = OPERATORS[operator] if operator >= MULTIPLY else f" {OPERATORS[operator]} "
        text += sign + (f"({part})" if operator == DIVIDE and "*" in part else part)
    text = text.replace("+ -", "- ").replace("- -", "+ ").replace(" 1*", " ").strip()
    return text.removeprefix("+ ").replace("- ", "-", text.startswith("- ")) or "0"


@cache
def _form(function: Function) -> sp.Expr:
    return function.form(OPERANDS[0])


@dataclass(frozen=True)
class Blocks:
    """`genes` has a row for each block, laid out as the kernels read it, with functions numbered by `functions`."""

    bias: float
    genes: np.ndarray
    functions: Sequence[Function]
    symbols: tuple[sp.Symbol, ...]

    @property
    def outer_products(self) -> list[Product]:
        return [group for group in products(self.genes[:, OUTER]) if all(self.genes[j, W] for _, j in group)]

    def argument(self, j: int) -> sp.Expr:
        block = self.genes[j]

        def atom(gene: int) -> sp.Expr:
            return _number(block[gene]) * (1 if gene == A0 else self.symbols[_column(gene)] ** _number(block[gene + 1]))

        return _joined(inner_products(block), atom)

    def shape(self, j: int) -> sp.Expr:
        """Block j without its weight."""
        block = self.genes[j]
        return (
            self.functions[int(block[FUNCTION])].form(self.argument(j)) ** _number(block[C]) if block[C] else sp.S.One
        )

    @property
    def expr(self) -> sp.Expr:
        return _number(self.bias) + _joined(self.outer_products, lambda j: _number(self.genes[j, W]) * self.shape(j))

    def block_text(self, j: int, digits: int | None = None) -> str:
        block, function = self.genes[j], self.functions[int(self.genes[j, FUNCTION])].name

        def atom(gene: int) -> str:
            if gene == A0:
                return _text(float(block[A0]), digits)
            name = self.symbols[_column(gene)].name
            return _weighted(block[gene], name if name.isidentifier() else f"`{name}`", block[gene + 1], digits)

        call = f"{function * (function != 'identity')}({_chain(inner_products(block), atom)})"
        return _weighted(block[W], call, block[C], digits)

    @property
    def text(self) -> str:
        """The mold as it stands, which sympy would simplify at once."""
        groups = [[(0, -1)]] * (self.bias != 0) + self.outer_products
        return _chain(groups, lambda j: _text(self.bias, None) if j < 0 else self.block_text(j))

    @property
    def table(self) -> pd.DataFrame:
        rows = []
        for j, block in enumerate(self.genes):
            row: dict[str, Any] = {"block": j + 1, "outer": OPERATORS[int(block[OUTER])], "w": block[W]}
            row |= {"f": self.functions[int(block[FUNCTION])].name, "c": block[C], "a0": block[A0]}
            for symbol, operator, a, b in zip(self.symbols, block[INNER], block[A], block[B]):
                row |= {f"inner_{symbol}": OPERATORS[int(operator)], f"a_{symbol}": a, f"b_{symbol}": b}
            expr = _number(block[W]) * self.shape(j) if block[W] else sp.S.Zero
            rows.append(row | {"mold": self.block_text(j, 4) if block[W] else "0", "expr": expr})
        return pd.DataFrame(rows)

    def program(self, free: np.ndarray) -> tuple[Program, list[tuple[int, int]]]:
        """The model with the bias, each product's first w and the `free` genes as parameters.

        Also gives (block, gene) for each parameter after the bias. A product's sign is part of its column.
        """
        assembler, groups = Assembler(()), self.outer_products
        places = [(group[0][1], W) for group in groups]

        def number(j: int, gene: int) -> int:
            if not free[j, gene]:
                return assembler.emit("constant", number=self.genes[j, gene])
            places.append((j, gene))
            return assembler.emit("constant", number=self.genes[j, gene], column=len(places))

        def raised(base: int, j: int, gene: int) -> int:
            if not free[j, gene] and self.genes[j, gene] == 1:
                return base
            return assembler.emit("power", base, number(j, gene))

        def product(group: Product, operand: Callable[[int], int]) -> int:
            result = operand(group[0][1])
            for operator, at in group[1:]:
                result = assembler.emit("divide" if operator == DIVIDE else "multiply", result, operand(at))
            return assembler.emit("scale", result, number=-1.0) if group[0][0] == SUBTRACT else result

        def block(j: int) -> int:
            def atom(gene: int) -> int:
                if gene == A0 or not (self.genes[j, gene + 1] or free[j, gene + 1]):
                    return number(j, gene)
                power = raised(assembler.emit("variable", _column(gene)), j, gene + 1)
                return assembler.emit("multiply", number(j, gene), power)

            value = assembler.emit("constant", number=0.0)
            for group in inner_products(self.genes[j]) if self.genes[j, C] else ():
                value = assembler.emit("add", value, product(group, atom))
            value = raised(apply_form(assembler, _form(self.functions[int(self.genes[j, FUNCTION])]), value), j, C)
            return value if (j, W) in places else assembler.emit("multiply", number(j, W), value)

        columns = [assembler.emit("constant", number=1.0), *[product(group, block) for group in groups]]
        total = assembler.emit("constant", number=0.0)
        for k, (column, weight) in enumerate(zip(columns, [self.bias, *(self.genes[place] for place in places)])):
            total = assembler.emit("add_scaled", column, total, number=weight, column=k)
        return assembler.finish([total], sp.symbols(f"p:{len(places) + 1}"), len(columns)), places
