"""Sum, Term and Block as Python objects, to and from sympy.

A number is a Python float where it is free to be fitted, and a sympy number where it is exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import sympy as sp

from ufosym.core.building import build
from ufosym.core.errors import UnsupportedError
from ufosym.core.trees import as_float
from ufosym.functions.table import FUNCTIONS, Function

Number: TypeAlias = float | sp.Expr
IDENTITY = FUNCTIONS["identity"]
_U = sp.Dummy("u")
_BY_SYMPY_CLASS = {form.func: entry for entry in FUNCTIONS.values() if (form := entry.form(_U)).args == (_U,)}


@dataclass(frozen=True)
class Variable:
    """Input `column`, raised to `exponent`."""

    column: int
    exponent: Number = sp.S.One


@dataclass(frozen=True)
class Block:
    """function(argument)**exponent."""

    function: Function
    argument: Sum
    exponent: Number = sp.S.One


@dataclass(frozen=True)
class Term:
    """A coefficient times a product. With no factors it is a constant."""

    coefficient: Number
    factors: tuple[Variable | Block, ...] = ()


@dataclass(frozen=True)
class Sum:
    """A whole model, or a block's argument.

    >>> x, y = sp.symbols("x y")
    >>> mold = Sum.from_sympy(2.5 * x * sp.sin(y) ** 2 + 1, [x, y])
    >>> len(mold.terms), mold.to_sympy([x, y])
    (2, 2.5*x*sin(y)**2 + 1)
    """

    terms: tuple[Term, ...]

    def to_sympy(self, symbols: Sequence[sp.Expr], free: Callable[[float], sp.Expr] = as_float) -> sp.Expr:
        """`free` gives what stands for each free number, in preorder."""

        def number(value: Number) -> sp.Expr:
            return free(value) if isinstance(value, float) else value

        def factor(part: Variable | Block) -> sp.Expr:
            exponent = number(part.exponent)
            if isinstance(part, Variable):
                base = symbols[part.column]
            else:
                base = _applied(part.function, part.argument.to_sympy(symbols, free))
            return base if exponent is sp.S.One else build(sp.Pow, base, exponent)

        terms = (build(sp.Mul, number(term.coefficient), *map(factor, term.factors)) for term in self.terms)
        return build(sp.Add, *terms)

    @classmethod
    def from_sympy(
        cls, expr: sp.Expr, symbols: Sequence[sp.Symbol], parameters: Mapping[sp.Symbol, float] | None = None
    ) -> Sum:
        """Floats and `parameters` become free numbers. Raises UnsupportedError for what does not fit the mold."""
        columns = {symbol: column for column, symbol in enumerate(symbols)}
        values = {symbol: sp.Float(value) for symbol, value in (parameters or {}).items()}

        def number(constant: sp.Expr) -> Number:
            value = constant.xreplace(values)
            if not value.is_number or not value.is_real:
                raise UnsupportedError(f"{constant} is not a real number or a known name.")
            return float(value) if value.has(sp.Float) else value

        def factor(part: sp.Expr) -> Variable | Block:
            base, exponent = part.args if part.is_Pow else (part, sp.S.One)
            if exponent.has(*columns):
                return Block(FUNCTIONS["exp"], total(sp.Mul(exponent, sp.log(base))))
            if base in columns:
                return Variable(columns[base], number(exponent))
            if base.is_Add or base.is_Mul or base.is_Pow:
                return Block(IDENTITY, total(base), number(exponent))
            if base.func is sp.Max and len(base.args) == 2 and base.args[0] == 0:
                return Block(FUNCTIONS["hinge"], total(base.args[1]), number(exponent))
            if base.func not in _BY_SYMPY_CLASS:
                raise UnsupportedError(f"{base.func.__name__} does not fit the mold.")
            return Block(_BY_SYMPY_CLASS[base.func], total(base.args[0]), number(exponent))

        def term(product: sp.Expr) -> Term:
            parts = sp.Mul.make_args(product)
            constant = sp.Mul(*(part for part in parts if not part.has(*columns)))
            return Term(number(constant), tuple(factor(part) for part in parts if part.has(*columns)))

        def total(summed: sp.Expr) -> Sum:
            return cls(tuple(map(term, sp.Add.make_args(summed))))

        return total(expr)

    def factors(self) -> Iterator[Variable | Block]:
        """Every variable and block, at any depth."""
        for term in self.terms:
            for factor in term.factors:
                yield factor
                if isinstance(factor, Block):
                    yield from factor.argument.factors()


def _applied(function: Function, argument: sp.Expr) -> sp.Expr:
    if function.name == "exp":
        return _exponential(argument)
    return build(function.form, argument) if isinstance(function.form, type) else function.form(argument)


def _exponential(argument: sp.Expr) -> sp.Expr:
    """exp(v*log(u)) is how the mold holds u**v."""
    powers, rest = [], []
    for term in sp.Add.make_args(argument):
        logarithms = [factor for factor in sp.Mul.make_args(term) if factor.func is sp.log]
        if len(logarithms) == 1:
            powers.append(logarithms[0].args[0] ** (term / logarithms[0]))
        else:
            rest.append(term)
    return build(sp.Mul, build(sp.exp, build(sp.Add, *rest)), *powers)
