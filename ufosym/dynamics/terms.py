"""The terms that right-hand sides are sums of, their prior, and their lowering."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.trees import as_float
from ufosym.fitting.snapping import fitted_floats
from ufosym.functions.primitives import Definition
from ufosym.mold.pool import Pool
from ufosym.numerics.lowering import Assembler

# The prior, in nats. Rates of change are mostly sums of low products, as in mass action and in mechanics.
_TERM_COST, _CONSTANT_TERM_COST = 0.6, 1.5
_DEGREE_COST, _CHOICE_SHARE = 0.7, 0.6  # For each degree: a flat price, and this share of the log of the variables.
_ODD_POWER_COST = 4.0  # Of a variable under a negative, fractional or free exponent.
_DENOMINATOR_COST, _SUM_COST, _INNER_CONSTANT_COST, _SIGMOID_COST = 1.5, 0.7, 0.5, 2.5
_FUNCTION_COSTS = {sp.sin: 2.2, sp.cos: 2.8, sp.log: 3.0, sp.exp: 3.5, sp.Abs: 4.0, sp.tanh: 4.5}
_OTHER_FUNCTION_COST = 6.5
_USUAL_COST, _INTRICACY = 8.0, 0.7  # Intricate terms are so many that each nat beyond the first 8 counts 1.7 times.
SHARED_COST = 0.7  # Of a term that another equation has already.

_MOST_MONOMIALS = 130
_FEW_VARIABLES = 5  # With more, functions of a variable are not multiplied by the other variables.
_FASTEST_TURN = 1.5  # Radians from node to node, beyond which a sine of a state would only fit the noise.
_MOST_CONSTANTS = 8
CONSTANTS = tuple(sp.Symbol(f"inner constant {k}") for k in range(_MOST_CONSTANTS))


class Term(NamedTuple):
    """A `form` over the variables and the first few `CONSTANTS`, which have these `values`. It has no weight."""

    form: sp.Expr
    values: tuple[float, ...] = ()

    def over(self, constants: Iterable[sp.Expr]) -> sp.Expr:
        return self.form.xreplace(dict(zip(CONSTANTS, constants)))

    @property
    def expr(self) -> sp.Expr:
        return self.over(map(as_float, self.values))

    def emit(self, assembler: Assembler, variables: Sequence[sp.Symbol], constants: Sequence[int]) -> int:
        """The register of its value, given the registers of its constants."""
        if not constants:
            return assembler.lower(self.form)
        registers = [*map(assembler.lower, variables), *constants]
        return assembler.inline(Definition((*variables, *CONSTANTS[: len(constants)]), {}, self.form), registers)


def terms_of(expr: sp.Expr) -> dict[Term, float]:
    """A formula's terms and their weights. Products of polynomials are multiplied out."""
    found: dict[Term, float] = {}
    for whole in sp.Add.make_args(expr):
        for part in sp.Add.make_args(whole.expand() if whole.is_polynomial() else whole):
            weight, rest = (
                part.as_independent(*part.free_symbols, as_Add=False) if part.free_symbols else (part, sp.S.One)
            )
            form, values = fitted_floats(rest)
            if weight and len(values) <= _MOST_CONSTANTS:
                term = Term(form.xreplace(dict(zip(values, CONSTANTS))), tuple(values.values()))
                found[term] = found.get(term, 0.0) + float(weight)
    return found


def _cost(node: sp.Basic, degree: float) -> float:
    if node.is_number or node in CONSTANTS:
        return _INNER_CONSTANT_COST * (node not in (1, -1))
    if node.is_Symbol:
        return degree
    if node.is_Pow:
        base, power = node.args
        if base.is_Add and power == -1 and len(base.args) == 2 and (growths := base.atoms(sp.exp)):
            return _SIGMOID_COST + sum(_cost(growth.args[0], degree) for growth in growths)
        times = min(abs(float(power)), 3 + abs(float(power)) / 4) if power.is_Integer else 1.0
        odd = (
            0.0
            if power.is_Integer and power > 0
            else _DENOMINATOR_COST
            if base.is_Add and power == -1
            else _ODD_POWER_COST
        )
        return (
            odd
            + _cost(base, degree)
            + (times - 1) * _DEGREE_COST * 1.2
            + (0 if power.is_number else _cost(power, degree))
        )
    own = 0.0 if node.is_Mul else _SUM_COST * (len(node.args) - 1) if node.is_Add else None
    own = _FUNCTION_COSTS.get(node.func, _OTHER_FUNCTION_COST) if own is None else own
    return own + sum(_cost(part, degree) for part in node.args)


@lru_cache(maxsize=4096)
def cost_of(form: sp.Expr, variables: int) -> float:
    """Minus the log of a term's prior probability."""
    if form.is_number:
        return _CONSTANT_TERM_COST
    cost = _TERM_COST + _cost(form, _DEGREE_COST + _CHOICE_SHARE * math.log(variables))
    return cost + _INTRICACY * max(cost - _USUAL_COST, 0.0)


@lru_cache(maxsize=4096)
def is_plain(form: sp.Expr) -> bool:
    """Whether it is a product of at most three variables."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(form) if factor != 1]
    return all(x.is_Symbol and n.is_Integer and n > 0 for x, n in powers) and sum(n for _, n in powers) <= 3


def _monomials(variables: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    for degree in range(6):
        if degree < 2 or math.comb(len(variables) + degree, degree) <= (_MOST_MONOMIALS if degree < 4 else 21):
            yield from (sp.Mul(*factors) for factors in combinations_with_replacement(variables, degree))
        elif degree < 4:
            yield from (x**degree for x in variables)


def _shapes(x: sp.Symbol, values: np.ndarray, names: set[str]) -> Iterator[tuple[Term, bool]]:
    """Functions of one variable, on grids that its values set, each with whether it may multiply a variable."""
    a, b = CONSTANTS[:2]
    low, high, largest = float(values.min()), float(values.max()), float(np.abs(values).max())
    if low > 0:
        yield from ((Term(form), True) for form in [1 / x, *[sp.log(x)] * ("log" in names)])
        yield from ((Term(x**a, (power,)), False) for power in (0.3, 0.75, 1.4))
        for power, half in product((3, 4), largest * np.geomspace(0.08, 0.8, 5)):
            yield Term(1 / (x**power + a), (half**power,)), False
        yield from [(Term(sp.sqrt(x)), False)] * ("sqrt" in names)
    for half in largest * np.array([0.03, 0.12, 0.4, 1.2]):
        if low > -0.01 * largest:
            yield Term(x / (x + a), (half,)), True
            yield Term(1 / (x + a), (half,)), False
        yield Term(x**2 / (x**2 + a), (half**2,)), False
        yield Term(1 / (x**2 + a), (half**2,)), True
    if low < 0 < high and "abs" in names:
        yield Term(sp.Abs(x)), True
    if "exp" in names:
        yield from ((Term(sp.exp(a * x), (rate / largest,)), False) for rate in (-8, -2.5, 2.5))
        for share, steepness in product((0.0, 0.25, 0.5, 0.75, 1.0), (4, 10)):
            rate = steepness / (high - low)
            for sign in (1, -1):
                yield (
                    Term(1 / (1 + sp.exp(a * x + b)), (sign * rate, -sign * rate * (low + share * (high - low)))),
                    False,
                )
    if "tanh" in names and low < 0 < high:
        yield from ((Term(sp.tanh(a * x), (rate / largest,)), False) for rate in (2, 6))


def listed_terms(variables: Sequence[sp.Symbol], points: np.ndarray, pool: Pool) -> list[Term]:
    """The simplest terms, all of them, for variables that take these values. Others must come from the search."""
    names, columns = {entry.name for entry in pool.entries}, dict(zip(variables, points.T))
    varying = [x for x in variables if np.ptp(columns[x]) > 0]
    terms, is_few = list(map(Term, _monomials(varying))), len(varying) <= _FEW_VARIABLES
    waves = [wave for wave in (sp.sin, sp.cos) if wave.__name__ in names]
    angles = [x for x in varying if np.quantile(np.abs(np.diff(columns[x])), 0.9) < _FASTEST_TURN]
    for x in varying:
        shapes = [*_shapes(x, columns[x], names), *((Term(wave(x)), True) for wave in waves if x in angles)]
        for term, multiplies in shapes:
            factors = varying if is_few else [x]
            terms += [term, *(term._replace(form=term.form * factor) for factor in factors if multiplies)]
    if is_few:
        turns = [wave(x) for x in angles for wave in waves]
        terms += [Term(first * second) for first, second in combinations_with_replacement(turns, 2)]
    terms += [Term(wave(x - y)) for x, y in combinations(angles, 2) for wave in waves[: 1 + is_few]]
    return list(dict.fromkeys(terms))
