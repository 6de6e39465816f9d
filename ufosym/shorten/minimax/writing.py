"""From a fitted ratio to formulas: in Horner's form, which is the quickest, and by its roots, which is the shortest."""

import itertools
import operator
from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float
from ufosym.shorten.minimax.ratios import DENOMINATOR, Design, Ratio

Coefficients = dict[tuple[float, ...], sp.Expr]  # By exponents.


def horner(coefficients: Coefficients, variables: Sequence[sp.Expr], order: Sequence[int]) -> sp.Expr:
    """Nested first in the variable that `order` names first.

    >>> x, y = sp.symbols("x y")
    >>> horner({(0, 0): 1, (1, 0): 2, (3, 1): 4}, [x, y], [0, 1])
    x*(4*x**2*y + 2) + 1
    """
    if not order:
        return sp.Add(*coefficients.values())
    column, nested = order[0], sp.S.Zero
    powers = sorted({exponents[column] for exponents in coefficients}, reverse=True)
    for power, lower in zip(powers, [*powers[1:], 0]):
        group = {exponents: value for exponents, value in coefficients.items() if exponents[column] == power}
        nested = (nested + horner(group, variables, order[1:])) * variables[column] ** sp.Rational(power - lower)
    return nested


def _by_roots(coefficients: np.ndarray, variable: sp.Expr, centre: float, unit: float) -> tuple[float, list[sp.Expr]]:
    """The leading coefficient and the real factors of a polynomial in (variable - centre)/unit, lowest power first."""
    factors = []
    for root in np.roots(coefficients[::-1]) * unit + centre:
        linear = variable - as_float(root.real) if root.real else variable
        if root.imag >= 0:
            factors.append(linear**2 + as_float(root.imag**2) if root.imag else linear)
    return coefficients[-1] / unit ** (len(coefficients) - 1), factors


def _series(ratio: Ratio) -> dict[int, dict[tuple[float, ...], float]]:
    """The coefficients of each polynomial. All are multiplied by the monomial that clears the negative powers."""
    series: dict[int, dict[tuple[float, ...], float]] = {}
    lowest = [min(0, *column) for column in zip(*(term.exponents for term in ratio.terms))]
    for term, coefficient in zip(ratio.terms, ratio.coefficients):
        series.setdefault(term.series, {})[tuple(map(operator.sub, term.exponents, lowest))] = coefficient
    return series


def _nested_forms(design: Design, ratio: Ratio) -> Iterator[sp.Expr]:
    """The denominator's highest term gets the coefficient 1, which saves a product."""
    family = design.family
    centres = [as_float(centre) if centre else 0 for centre in design.centres]
    variables = [variable - centre for variable, centre in zip(family.variables, centres)]
    series = {
        key: {exponents: value / np.prod(design.units**exponents) for exponents, value in terms.items()}
        for key, terms in _series(ratio).items()
    }
    highest = max(series[DENOMINATOR], key=lambda exponents: (sum(exponents), exponents))
    lead = series[DENOMINATOR][highest]
    if not all(np.isfinite(value / lead) for terms in series.values() for value in terms.values()):
        return
    numbers = {key: {k: as_float(value / lead) for k, value in terms.items()} for key, terms in series.items()}
    numbers[DENOMINATOR][highest] = sp.S.One
    for order in itertools.islice(itertools.permutations(range(len(variables))), 6):
        parts = {key: horner(terms, variables, order) for key, terms in numbers.items()}
        denominator = parts.pop(DENOMINATOR)
        yield sp.Add(*(family.carriers[key] * part for key, part in parts.items())) / denominator


def _factored_form(design: Design, ratio: Ratio) -> Iterator[sp.Expr]:
    """This loses no digits on a narrow range, and so needs no constant for a centre."""
    parts = {}
    for key, terms in _series(ratio).items():
        dense = np.array([terms.get((power,), 0.0) for power in range(int(max(terms)[0]) + 1)])
        if not (dense[-1] and np.isfinite(dense / dense[-1]).all()):
            return
        parts[key] = _by_roots(dense, design.family.variables[0], design.centres[0], design.units[0])
    lead, below = parts.pop(DENOMINATOR)
    if all(np.isfinite(weight / lead) for weight, _ in parts.values()):
        carriers = design.family.carriers
        above = [sp.Mul(as_float(weight / lead), carriers[key], *factors) for key, (weight, factors) in parts.items()]
        yield sp.Add(*above) / sp.Mul(*below)


def formulas(design: Design, ratio: Ratio) -> list[sp.Expr]:
    """Ways to write one fit."""
    family = design.family
    inner = [*_nested_forms(design, ratio), *(_factored_form(design, ratio) if len(family.variables) == 1 else ())]
    factor = sp.Mul(design.sign, *family.powers, *family.growths)
    whole = family.addend + factor * design.link.form(hole := sp.Dummy())
    return [substitute(whole, {hole: form}) for form in inner]  # sympy would take a huge constant out of an exp.
