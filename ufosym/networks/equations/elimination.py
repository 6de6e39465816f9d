"""The first stage in solving many polynomial equations: eliminate and factor in FLINT, while nothing needs dividing."""

from collections.abc import Iterator, Sequence
from typing import Any

import sympy as sp
from flint import fmpq, fmpq_mpoly_ctx

from ufosym.networks.equations import budget

Case = tuple[dict[sp.Symbol, sp.Expr], list[sp.Expr]]


def split_into_cases(equations: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol]) -> list[Case]:
    """Cases that cover all real solutions: the values that each fixes, and the equations that it leaves.

    >>> a, b = sp.symbols("a b")
    >>> sorted(split_into_cases([a*b, a + b - 1], [a, b]), key=str)
    [({a: 0, b: 1}, []), ({a: 1, b: 0}, [])]
    """
    try:
        ring = sp.ring(unknowns, sp.QQ)[0]
        polynomials = [ring.from_expr(equation) for equation in equations]
    except (ValueError, sp.CoercionFailed):  # A coefficient is a parameter or irrational.
        return [({}, list(equations))]
    context = fmpq_mpoly_ctx.get(("c", len(unknowns)), "degrevlex")
    start = [
        context.from_dict({m: fmpq(int(c.numerator), int(c.denominator)) for m, c in p.items()}) for p in polynomials
    ]

    def as_expr(polynomial: Any) -> sp.Expr:
        return ring.from_dict({tuple(map(int, m)): sp.QQ(int(c.p), int(c.q)) for m, c in polynomial.terms()}).as_expr()

    found = {str(case): case for case in _cases(list(context.gens()), start, [])}
    return [
        (
            {symbol: body for symbol, value in zip(unknowns, values) if (body := as_expr(value)) != symbol},
            [*map(as_expr, left)],
        )
        for values, left in found.values()
    ]


def _echelon(equations: list[Any]) -> list[Any]:
    """Linear combinations with distinct leading terms, none of which stands in another."""
    rows: list[Any] = []
    for equation in sorted(equations, key=len):
        for row in rows:
            equation -= equation[row.monomial(0)] * row
        if equation:
            equation /= equation.leading_coefficient()
            rows = [row - row[equation.monomial(0)] * equation for row in rows] + [equation]
    return rows


def _cases(values: list[Any], equations: list[Any], nonzero: list[Any]) -> Iterator[tuple[list[Any], list[Any]]]:
    """`nonzero` are factors whose vanishing an earlier case has covered."""
    budget.spend(sum(map(len, equations)) / 10)
    equations = [equation for equation in equations if equation]
    combined = _echelon(equations)
    if not all(nonzero) or any(equation.is_constant() for equation in combined):
        return
    for equation in sorted(combined, key=lambda each: (each.total_degree(), len(each))):
        gens = equation.context().gens()
        for k in reversed(range(len(gens))):
            if (slope := equation.derivative(k)) and slope.is_constant():
                step = [*gens[:k], gens[k] - equation / slope.leading_coefficient(), *gens[k + 1 :]]
                yield from _cases(*([each.compose(*step) for each in group] for group in (values, equations, nonzero)))
                return
    for equation in sorted(equations + combined, key=len):
        if len(equation) > 1 and _is_sum_of_squares(equation):
            squares = [equation.context().from_dict({monomial: 1}) for monomial in equation.monoms()]
            if len(_echelon(combined + squares)) > len(combined):
                yield from _cases(values, equations + squares, nonzero)
                return
        factors = [factor for factor, _ in equation.factor()[1]]
        # A case must add something to the equations, or it would come round again.
        if all(
            factor.total_degree() < equation.total_degree() and len(_echelon([*combined, factor])) > len(combined)
            for factor in factors
        ):
            for k, factor in enumerate(factors):
                yield from _cases(values, [*equations, factor], nonzero + factors[:k])
            return
    yield values, combined


def _is_sum_of_squares(equation: Any) -> bool:
    is_even = all(power % 2 == 0 for monomial in equation.monoms() for power in monomial)
    return is_even and len({coefficient > 0 for coefficient in equation.coeffs()}) == 1
