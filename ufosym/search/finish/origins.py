"""Writes a measured formula around its data, so that its constants can be read and its terms do not cancel."""

import math

import sympy as sp

from ufosym.core.trees import as_float

_HIGHEST_DEGREE = 5


def _has_power(term: sp.Expr, x: sp.Symbol) -> bool:
    """Whether the term is a fitted weight times a small whole power of x."""
    weight, part = term.as_coeff_Mul()
    base, exponent = part.as_base_exp()
    return bool(weight.is_Float and base == x and exponent.is_Integer and 0 < exponent <= _HIGHEST_DEGREE)


def around_origin(expr: sp.Expr, x: sp.Symbol, u: sp.Symbol, origin: sp.Expr) -> sp.Expr:
    """With u, which is x less its origin, in exponents, phases and polynomials.

    >>> year, u = sp.symbols("year u")
    >>> around_origin(7.6e-16 * sp.exp(0.0197 * year) + sp.sin(6.28 * year), year, u, sp.Integer(2000))
    98.1...*exp(0.0197*u) + sin(6.28*u - 0.0874...)
    """

    def shifted(total: sp.Expr, least: int) -> sp.Expr:
        terms = sp.Add.make_args(total)
        powers = [term for term in terms if _has_power(term, x)]
        if len(powers) + any(term.is_number for term in terms) < least:
            return total
        return sp.Add(*(sp.expand(term.xreplace({x: u + origin})) if term in powers else term for term in terms))

    def visit(node: sp.Expr) -> sp.Expr:
        if not node.args or not node.has(x) or isinstance(node, sp.Piecewise | sp.Max | sp.Heaviside):
            return node
        if node.func is sp.exp:
            return sp.exp(visit(shifted(node.args[0], 1)))
        if isinstance(node, sp.sin | sp.cos):
            phase, rest = visit(shifted(node.args[0], 1)).as_coeff_Add()
            return node.func(rest + (as_float(math.remainder(phase, math.tau)) if phase.is_Float else phase))
        node = node.func(*map(visit, node.args))
        return shifted(node, 2) if node.is_Add else node

    return visit(expr)
