"""Sigmoids as people write them. sympy turns 1/(1 + exp(-0.15*(x - 43))) into 1/(1 + 633*exp(-0.15*x))."""

import sympy as sp

from ufosym.core.substitution import joined, substitute
from ufosym.core.trees import as_float
from ufosym.search.objective.sample import Variables

_LARGEST_OFFSET = 300.0  # A reader that multiplies out exp(x - c), as sympy does, overflows beyond about twice this.


def _centred(power: sp.Pow, variables: Variables, has_tanh: bool) -> sp.Expr:
    """A power of `level + factor*exp(rate*x)`, written about its midpoint if that lies within the rows."""
    level, rest = power.base.as_coeff_Add()
    factor, exponential = rest.as_coeff_Mul()
    if not (level > 0 and factor > 0 and exponential.func is sp.exp and power.exp.is_Number):
        return power
    rate, x = exponential.args[0].as_coeff_Mul()
    if x not in variables.symbols or not (ratio := factor / level).is_Float:
        return power
    low, high = variables.ranges[variables.symbols.index(x)]
    if not (low < (centre := float(-sp.log(ratio) / rate)) < high and centre):
        return power
    distance, origin = x - as_float(centre), -variables.centred.get(x, x).as_coeff_Add()[0]
    scale = sp.S.One if float(level) == 1 else level**power.exp
    if has_tanh and power.exp == -1 and abs(rate * (centre + origin)) > _LARGEST_OFFSET:
        step = joined(sp.tanh, [joined(sp.Mul, [-rate / 2, distance])])
        return joined(sp.Mul, [scale / 2, joined(sp.Add, [sp.S.One, step])])
    base = joined(sp.Add, [sp.S.One, joined(sp.exp, [joined(sp.Mul, [rate, distance])])])
    return joined(sp.Mul, [scale, joined(sp.Pow, [base, power.exp])])


def with_centred_sigmoids(expr: sp.Expr, variables: Variables, has_tanh: bool) -> sp.Expr:
    """One that is steep and far from zero is written with tanh, if the pool has that."""
    powers = (power for power in expr.atoms(sp.Pow) if power.base.is_Add)
    return substitute(expr, {power: _centred(power, variables, has_tanh) for power in powers})
