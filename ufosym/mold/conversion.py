"""Molds to and from sympy. A Float is a free number, and any other number is exact.

>>> from ufosym.mold.pool import Pool
>>> x, y = sp.symbols("x y")
>>> library = Library(Pool().entries, [True, True])
>>> to_sympy(from_sympy(2.5 * x * sp.sin(y) ** 2 + 1, [x, y], library), [x, y], library)
2.5*x*sin(y)**2 + 1
"""

from collections.abc import Sequence

import sympy as sp

from ufosym.core.building import build
from ufosym.core.errors import UnsupportedError
from ufosym.core.trees import as_float
from ufosym.functions.table import FUNCTIONS, Function
from ufosym.kernels.molds.nodes import EXP, IDENTITY, VARIABLE
from ufosym.mold.library import Library
from ufosym.mold.shapes import FALL, GAUSSIAN, JUMP, LORENTZIAN, SATURATION
from ufosym.mold.tree import Node, block, term, total, variable

_U = sp.Dummy("u")
_BY_SYMPY_CLASS = {form.func: entry for entry in FUNCTIONS.values() if (form := entry.form(_U)).args == (_U,)}
_COMMON_DENOMINATOR = 720  # Of the fractions that edits and rounding can reach.


def functions_in(expr: sp.Expr) -> list[Function]:
    """Those that a library needs to hold this formula."""
    heads = {call.func for call in expr.atoms(sp.Function, sp.Max)}
    found = [entry for head, entry in _BY_SYMPY_CLASS.items() if head in heads]
    found += [FUNCTIONS["hinge"]] * (sp.Max in heads)
    return found + [FUNCTIONS["exp"], FUNCTIONS["log"]] * any(power.exp.free_symbols for power in expr.atoms(sp.Pow))


def from_sympy(expr: sp.Expr, symbols: Sequence[sp.Symbol], library: Library) -> Node:
    """Raises UnsupportedError for what does not fit the mold, or has a function that the library lacks."""
    places = dict(zip(symbols, library.variables.tolist()))

    def number(constant: sp.Expr) -> tuple[float, bool]:
        if not constant.is_number or not constant.is_real:
            raise UnsupportedError(f"{constant} is not a real number or a known name.")
        return float(constant), constant.has(sp.Float)

    def call(base: sp.Expr) -> tuple[int, sp.Expr]:
        """The function, and its argument."""
        if base.is_Add or base.is_Mul or base.is_Pow:
            return IDENTITY, base
        if base.func is sp.Max and len(base.args) == 2 and base.args[0] == 0:
            name, argument = "hinge", base.args[1]
        else:
            entry = _BY_SYMPY_CLASS.get(base.func)
            name = JUMP if base.func is sp.Heaviside else entry.name if entry else base.func.__name__
            argument = base.args[0] if base.args else base
        if name not in library.index:
            raise UnsupportedError(f"{base.func.__name__} does not fit the mold.")
        return library.index[name], argument

    def factor(part: sp.Expr) -> Node:
        base, power = part.args if part.is_Pow else (part, sp.S.One)
        if power.has(*places):
            return block(EXP, 1.0, *terms(sp.Mul(power, sp.log(base))))
        exponent, free = number(power)
        if base in places:
            return variable(places[base], exponent, free)
        function, argument = call(base)
        return block(function, exponent, *terms(argument), free=free)

    def terms(summed: sp.Expr) -> list[Node]:
        found = []
        for parts in map(sp.Mul.make_args, sp.Add.make_args(summed)):
            constant = sp.Mul(*(part for part in parts if not part.has(*places)))
            found.append(term(*number(constant), *(factor(part) for part in parts if part.has(*places))))
        return found

    return total(*terms(expr))


def _number(node: Node) -> sp.Expr:
    value = float(node.number)
    if not node.free and abs(value) < 100:
        fraction = sp.Rational(round(value * _COMMON_DENOMINATOR), _COMMON_DENOMINATOR)
        if abs(float(fraction) - value) <= 1e-14 * abs(value):
            return fraction
    return as_float(value)


def to_sympy(mold: Node, symbols: Sequence[sp.Expr], library: Library) -> sp.Expr:
    """The sum of a block's terms, which for a whole mold is its formula."""

    def factor(part: Node) -> sp.Expr:
        if part.kind == VARIABLE:
            base = symbols[part.symbol - library.first_variable]
        else:
            base = _applied(library.functions[part.symbol], to_sympy(part, symbols, library))
        exponent = _number(part)
        if base.is_Pow and base.exp is sp.S.NegativeOne:  # A shape. For real values, (1/u)**e is u**-e.
            base, exponent = base.base, -exponent
        return base if exponent is sp.S.One else build(sp.Pow, base, exponent)

    return build(sp.Add, *(build(sp.Mul, _number(part), *map(factor, part.children)) for part in mold.children))


def _applied(function: Function, argument: sp.Expr) -> sp.Expr:
    """Shapes are written as people write them: a peak by its centre, and a saturation by its halfway point."""
    if function.name == "exp":
        return _exponential(argument)
    offset, varying = argument.as_coeff_Add()
    rate, rest = varying.as_coeff_Mul()
    if function.name in (GAUSSIAN, LORENTZIAN) and rate.is_Float:
        return function.form(_U).xreplace({_U**2: rate**2 * (rest + offset / rate) ** 2})
    if function.name in (SATURATION, FALL) and rate.is_Float and not offset:
        return (rest if function.name == SATURATION else 1 / rate) / (rest + 1 / rate)
    is_class = isinstance(function.form, type) and function.name != JUMP
    return build(function.form, argument) if is_class else function.form(argument)  # type: ignore[arg-type]


def _exponential(argument: sp.Expr) -> sp.Expr:
    """exp(v*log(u)) is how the mold holds u**v."""
    powers, rest = [], []
    for part in sp.Add.make_args(argument):
        logarithms = [factor for factor in sp.Mul.make_args(part) if factor.func is sp.log]
        if len(logarithms) == 1:
            powers.append(logarithms[0].args[0] ** (part / logarithms[0]))
        else:
            rest.append(part)
    return build(sp.Mul, build(sp.exp, build(sp.Add, *rest)), *powers)
