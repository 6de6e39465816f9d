"""Puts huge and tiny constants back inside the exponentials and powers that sympy took them out of.

sympy turns `exp(0.5*(year - 2000))` into `5e-435*exp(0.5*year)`, which is zero times infinity in doubles. Such a
product is rewritten as mantissa*exp(logarithm), where neither part leaves the range of doubles before the value does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import sympy as sp

from ufosym.core.building import evalf
from ufosym.core.routine import Routine
from ufosym.core.trees import as_float, leaves_first
from ufosym.numerics.constants import DIGITS, binary_exponent, folded, value_of

DOUBLE_BITS, SINGLE_BITS = 1000, 120  # About the largest binary exponent of each type.
_HIGH_POWER = 8  # From here on, a power of an ordinary number can leave the range.
_LOWEST_LOGARITHM = sp.Integer(-(10**30))  # Stands for log(0) where infinities would be subtracted.


class _Scaled(NamedTuple):
    """The product of the factors, times exp of the sum of the logarithms."""

    factors: list[sp.Expr]
    logarithms: list[sp.Expr]


def _held(function: type, *parts: sp.Basic) -> sp.Expr:
    return function(*parts, evaluate=False)


def is_extreme(number: sp.Expr, bits: int = DOUBLE_BITS) -> bool:
    """Whether it takes up over a third of the range of exponents, leaving little to what it multiplies."""
    return 3 * abs(binary_exponent(number)) > bits


def _is_one_power(powers: Sequence[sp.Basic]) -> bool:
    """Whether they are what sympy makes of (x/y)**n."""
    return all(power.is_Pow and power.exp.is_Integer and abs(power.exp) == abs(powers[0].exp) for power in powers)


def has_opposed_factors(product: sp.Basic) -> bool:
    """Whether one factor may overflow where another makes up for it, as in exp(b*t)*exp(-b*start) or x**99/y**99."""
    arguments = [factor.args[0] for factor in product.args if factor.func is sp.exp]
    if len(arguments) > 1 and len({argument.as_coeff_Mul()[0].is_negative for argument in arguments}) > 1:
        return True
    powers = [f for f in product.args if f.is_Pow and f.exp.is_Number and abs(float(f.exp)) >= _HIGH_POWER]
    return len(powers) > 1 and (_is_one_power(powers) or all(abs(power.exp) >= 4 * _HIGH_POWER for power in powers))


class _Rescaler:
    """`steep` holds the parts that can be out of range at ordinary inputs, and `wide` those that surely are."""

    def __init__(self, bits: int, fixed: Mapping[sp.Basic, object]) -> None:
        self.bits, self.fixed = bits, fixed
        self.numbers: dict[sp.Basic, sp.Expr] = {}
        self.new: dict[sp.Basic, sp.Basic] = {}
        self.steep: set[sp.Basic] = set()
        self.wide: set[sp.Basic] = set()

    def visit(self, node: sp.Basic) -> None:
        self.new[node] = node
        if node in self.fixed:
            return
        if node.is_Number or node.is_NumberSymbol:
            self.numbers[node] = node if node.is_Number else evalf(node, DIGITS)
        elif node.args and isinstance(node, sp.Expr) and all(part in self.numbers for part in node.args):
            self.numbers[node] = value_of(node, self.numbers)
        elif node.args:
            if self._is_steep(node):
                self.steep.add(node)
            self.new[node] = self._rewritten(node)
        if node in self.numbers and is_extreme(self.numbers[node], self.bits):
            self.wide.add(node)

    def _is_steep(self, node: sp.Basic) -> bool:
        if node.is_Pow:
            base, exponent = map(self.numbers.get, node.args)
            if exponent is None:
                return node.base in self.steep or (base is not None and base.is_positive)
            return node.base in self.steep or bool(exponent.is_finite and abs(exponent) >= _HIGH_POWER)
        if node.is_Add or node.is_Mul or node.func in (sp.Abs, sp.Max, sp.Min):
            return not self.steep.isdisjoint(node.args)
        if node.is_Piecewise:
            return any(piece.args[0] in self.steep for piece in node.args)
        return node.func in (sp.exp, sp.sinh, sp.cosh, sp.gamma, sp.factorial)

    def _rewritten(self, node: sp.Basic) -> sp.Basic:
        is_wide, is_steep = not self.wide.isdisjoint(node.args), not self.steep.isdisjoint(node.args)
        if node.is_Mul and (is_wide or has_opposed_factors(node)):
            return self._product(node)
        if is_wide and is_steep:
            if node.func is sp.log and len(node.args) == 1:
                factors, logarithms = self._split(node.args[0])
                return _held(sp.Add, _held(sp.log, _held(sp.Mul, *factors)), *logarithms)
            if node.is_Relational:
                return _held(node.func, *self._aligned(node.args)[0])
            self.wide.add(node)
            if node.is_Pow:
                return self._joined(self._split(node))
        return self._rebuilt(node)

    def _rebuilt(self, node: sp.Basic) -> sp.Basic:
        parts = [self.new[part] for part in node.args]
        if all(new is old or new == old for new, old in zip(parts, node.args)):
            return node
        return sp.Basic.__new__(node.func, *parts) if not isinstance(node, sp.Expr) else _held(node.func, *parts)

    def _product(self, node: sp.Expr) -> sp.Basic:
        weight = folded(sp.Mul, *(self.numbers[part] for part in node.args if part in self.numbers))
        others = [part for part in node.args if part not in self.numbers]
        steep = [part for part in others if part in self.steep]
        if len(steep) > 1 and _is_one_power(steep) and self.steep.isdisjoint(power.base for power in steep):
            base = _held(sp.Mul, *(_held(sp.Pow, self.new[power.base], sp.sign(power.exp)) for power in steep))
            power = _held(sp.Pow, base, abs(steep[0].exp))
            self.new |= {base: base, power: power}
            self.numbers[power.exp] = power.exp
            steep, others = [power], [power, *(part for part in others if part not in steep)]
        if len(steep) == 1 and self._exponent(steep[0]) != 1 and steep[0].base not in self.steep:
            return self._spread(weight, steep, others)
        if steep:
            if len(steep) == len(others) == 1 and steep[0] in self.wide:
                self.wide.add(node)
            return self._joined(self._split(node))
        return self._spread(weight, others, others) if abs(binary_exponent(weight)) > self.bits else self._rebuilt(node)

    def _exponent(self, factor: sp.Expr) -> sp.Expr:
        return self.numbers.get(factor.exp, sp.S.One) if factor.is_Pow else sp.S.One

    def _spread(self, weight: sp.Expr, takers: Sequence[sp.Expr], factors: Sequence[sp.Expr]) -> sp.Expr:
        """c*x**p as (k*x)**p."""
        exponents = {factor: self._exponent(factor) for factor in takers}
        root = float(folded(sp.Pow, abs(weight), 1 / sum(map(abs, exponents.values()))))
        parts = {factor: self.new[factor] for factor in factors}
        for factor, exponent in exponents.items() if is_extreme(weight, self.bits) and 1e-300 < root < 1e300 else ():
            scale = root if exponent > 0 else 1 / root
            base = _held(sp.Mul, as_float(scale), self.new[factor if exponent == 1 else factor.base])
            parts[factor] = base if exponent == 1 else _held(sp.Pow, base, exponent)
            weight = folded(sp.Mul, weight, folded(sp.Pow, sp.Float(scale, DIGITS), -exponent))
        return _held(sp.Mul, weight, *parts.values())

    def _joined(self, scaled: _Scaled) -> sp.Expr:
        return _held(sp.Mul, *scaled.factors, _held(sp.exp, _held(sp.Add, *scaled.logarithms)))

    def _split(self, node: sp.Basic) -> _Scaled:
        if node in self.numbers and node in self.wide:
            whole = sp.Integer(int(folded(sp.log, abs(self.numbers[node]))))
            return _Scaled([folded(sp.Mul, self.numbers[node], folded(sp.exp, -whole))], [whole])
        if node not in self.steep:
            return _Scaled([self.new[node]], [])
        if node.is_Mul:
            parts = [self._split(factor) for factor in node.args]
            return _Scaled([f for part in parts for f in part.factors], [s for part in parts for s in part.logarithms])
        if node.is_Pow:
            return self._split_power(*node.args)
        if node.is_Piecewise:
            pieces = [(self._split(piece.args[0]), self.new[piece.args[1]]) for piece in node.args]
            factor = _held(sp.Piecewise, *((_held(sp.Mul, *part.factors), test) for part, test in pieces))
            logarithm = _held(sp.Piecewise, *((_held(sp.Add, *part.logarithms), test) for part, test in pieces))
            return _Scaled([factor], [logarithm])
        if node.is_Add or node.func in (sp.Abs, sp.Max, sp.Min):
            mantissas, logarithm = self._aligned(node.args)
            return _Scaled([_held(node.func, *mantissas)], [logarithm])
        return _split_call(node.func, self.new[node.args[0]])

    def _split_power(self, base: sp.Expr, exponent: sp.Expr) -> _Scaled:
        power = self.new[exponent]
        if base in self.steep:
            factors, logarithms = self._split(base)
            mantissa, logarithm = _held(sp.Mul, *factors), _held(sp.Add, *logarithms)
        elif base in self.numbers:
            mantissa, logarithm = sp.S.One, folded(sp.log, self.numbers[base])
        else:
            mantissa, logarithm = _held(sp.sign, self.new[base]), _held(sp.log, _held(sp.Abs, self.new[base]))
        return _Scaled([] if mantissa == 1 else [_held(sp.Pow, mantissa, power)], [_held(sp.Mul, power, logarithm)])

    def _aligned(self, nodes: Sequence[sp.Basic]) -> tuple[list[sp.Expr], sp.Expr]:
        """The values as multiples of one exponential, the largest of theirs."""
        parts = [self._split(node) for node in nodes]
        own = [_held(sp.Add, *part.logarithms) for part in parts]
        largest = _held(sp.Max, *own, _LOWEST_LOGARITHM)
        less = _held(sp.Mul, sp.S.NegativeOne, largest)
        return [self._joined(_Scaled(part.factors, [s, less])) for part, s in zip(parts, own)], largest


def _split_call(function: type, u: sp.Expr) -> _Scaled:
    if function is sp.exp:
        return _Scaled([], [u])
    if function in (sp.sinh, sp.cosh):
        size = _held(sp.Abs, u)
        half = _held(sp.Add, sp.S.One, _held(sp.exp, _held(sp.Mul, -2, size))) / 2
        return _Scaled([half, _held(sp.tanh, u)] if function is sp.sinh else [half], [size])
    u = _held(sp.Add, u, sp.S.One) if function is sp.factorial else u
    # Left of 1 the function is taken as it is, since its logarithm is not real everywhere.
    return _Scaled([_held(sp.gamma, _held(sp.Min, u, 1))], [_held(sp.loggamma, _held(sp.Max, u, 1))])


def rescaled(tree: sp.Basic, bits: int = DOUBLE_BITS, fixed: Mapping[sp.Basic, object] | None = None) -> sp.Basic:
    """The same formula, unevaluated, with no constant out of range that a factor could take in. `fixed` parts stay.

    >>> year = sp.Symbol("year")
    >>> rescaled(sp.exp(-1000) * sp.exp(year / 2)).args[-1]
    exp(year/2 - 1000)
    """
    rescaler = _Rescaler(bits, fixed or {})
    for node in leaves_first(tree):
        rescaler.visit(node)
    return rescaler.new[tree]


def rescaled_routine(routine: Routine, bits: int = DOUBLE_BITS) -> Routine:
    fixed = dict.fromkeys(routine.inputs)
    assignments = tuple((symbol, rescaled(value, bits, fixed)) for symbol, value in routine.assignments)
    return Routine(routine.inputs, assignments, tuple(rescaled(output, bits, fixed) for output in routine.outputs))
