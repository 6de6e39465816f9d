"""Algebra on known functions that the solvers share: layers, inverses, integrals and normal forms."""

from collections.abc import Iterator, Sequence

import sympy as sp

from ufosym.algebra import simplify_on_domain
from ufosym.core.trees import as_float, size
from ufosym.networks.equations import budget
from ufosym.networks.equations.calls import Functions, calls, inverse_name, inverse_of, is_call, substitute
from ufosym.networks.equations.checking import points

_HIGHEST_DEGREE, _MOST_TERMS = 12, 500
_INTEGRATING = 500  # Units of work for each node of an integrand.
JUMPS = (sp.Piecewise, sp.sign, sp.Heaviside, sp.floor, sp.ceiling, sp.frac, sp.Mod, sp.atan2, sp.acot, sp.factorial2)
KINKS = (*JUMPS, sp.Abs, sp.Min, sp.Max)
ARCS = {sp.asinh: sp.sinh, sp.acosh: sp.cosh, sp.atanh: sp.tanh, sp.asin: sp.sin, sp.acos: sp.cos, sp.atan: sp.tan}
_INVERSES = {sp.exp: sp.log, sp.log: sp.exp} | ARCS | {function: arc for arc, function in ARCS.items()}


def peel(expr: sp.Expr, variables: Sequence[sp.Symbol], u: sp.Symbol) -> tuple[sp.Expr, sp.Expr] | None:
    """(outer in u, inner) when the variables enter through just one argument of the root."""
    inside = [argument for argument in expr.args if argument.has(*variables)]
    if expr.is_Add or expr.is_Mul:
        fixed, inner = expr.as_independent(*variables, as_Add=expr.is_Add)
        return (expr.func(fixed, u), inner) if len(inside) < len(expr.args) else None
    if len(inside) != 1 or not isinstance(inside[0], sp.Expr):
        return None
    return expr.func(*(u if argument == inside[0] else argument for argument in expr.args)), inside[0]


def core(expr: sp.Expr, variables: Sequence[sp.Symbol], *kinds: type) -> sp.Expr:
    """Without the functions of one argument around it, or without those of the given kinds."""
    while isinstance(expr, kinds or sp.Expr) and (layer := peel(expr, variables, sp.Dummy())):
        expr = layer[1]
    return expr


def parts_in(expr: sp.Basic, variables: set[sp.Symbol]) -> Iterator[sp.Expr]:
    """The largest parts of a formula that hold those variables alone."""
    if not expr.free_symbols & variables:
        return
    if expr.free_symbols <= variables:
        yield expr
        return
    own, mixed = sp.sift(expr.args, lambda part: set() < part.free_symbols <= variables, binary=True)
    yield from [expr.func(*own)] if own and (expr.is_Add or expr.is_Mul) else own
    for part in mixed:
        yield from parts_in(part, variables)


def invert(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> sp.Expr | None:
    """The x at which expr equals value, on principal branches, for a chain of functions of one argument."""
    u = sp.Dummy()
    while expr != x:
        layer = peel(expr, [x], u)
        if layer is None:
            return _invert_rational(expr, x, value)
        outer, expr = layer
        if outer.is_Add:
            value = value - (outer - u)
        elif outer.is_Mul:
            value = value / (outer / u)
        elif outer.is_Pow and outer.base != u:
            value = sp.log(value) / sp.log(outer.base)
        elif outer.is_Pow:
            power = outer.exp
            odd = power.is_Integer and power.is_odd and abs(power) > 1
            value = sp.sign(value) * abs(value) ** (1 / power) if odd else value ** (1 / power)
        elif outer.func in _INVERSES:
            value = _INVERSES[outer.func](value)
        elif is_call(outer) and len(outer.args) == 1:
            value = substitute(inverse_of(outer.func)(value), {})
        else:
            return None
    return value


def with_inverses(functions: Functions, *users: sp.Basic) -> Functions | None:
    """The functions, and those of their inverses that the users apply. None if one has no closed form."""
    found, u = dict(functions), sp.Dummy(real=True)
    for name in {call.name for call in calls(*users)} - set(functions):
        if (forward := functions.get(inverse_name(name))) is not None:
            if (body := invert(forward.expr, forward.variables[0], u)) is None:
                return None
            found[name] = sp.Lambda(u, body)
    return found


def _invert_rational(expr: sp.Expr, x: sp.Symbol, value: sp.Expr) -> sp.Expr | None:
    expr = sp.factor_terms(expr)
    expr = expr if peel(expr, [x], sp.Dummy()) else sp.logcombine(expr, force=True)
    if peel(expr, [x], sp.Dummy()):
        return invert(expr, x, value)
    if (matrix := mobius_matrix(expr, x)) is None:
        return None
    a, b, c, d = matrix
    return (d * value - b) / (a - c * value)


def is_low_rational(expr: sp.Expr, x: sp.Symbol) -> bool:
    """Whether it is a ratio of polynomials that are quick to multiply out and to factor."""
    if not expr.is_rational_function(x) or budget.expansion_size(expr, angles=False) > _MOST_TERMS:
        return False
    return all(abs(power.exp) <= _HIGHEST_DEGREE for power in expr.atoms(sp.Pow) if power.has(x))


def mobius_matrix(expr: sp.Expr, x: sp.Symbol) -> tuple[sp.Expr, sp.Expr, sp.Expr, sp.Expr] | None:
    """(a, b, c, d) when expr is (a*x + b)/(c*x + d) and not constant."""
    if not is_low_rational(expr, x):
        return None
    above, below = (sp.Poly(part, x) for part in sp.fraction(budget.cancel(expr)))
    if max(above.degree(), below.degree()) != 1:
        return None
    return above.nth(1), above.nth(0), below.nth(1), below.nth(0)


def _is_quick_to_integrate(expr: sp.Expr, x: sp.Symbol) -> bool:
    """sympy's integrators cannot be stopped, and may search for minutes on anything larger."""
    if expr.is_rational_function(x):
        return size(expr) <= 80 and all(sp.degree(part, x) <= 2 for part, _ in sp.factor_list(sp.denom(expr), x)[1])
    functions = [node for node in expr.atoms(sp.Function) if node.has(x)]
    is_nested = any(part.has(*functions) for node in functions for part in node.args)
    waves = expr.atoms(sp.exp, sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh) & {*functions}
    if waves and not expr.xreplace({wave: sp.Dummy() for wave in waves}).is_polynomial(x):  # Such as exp(x)/x.
        return False
    return size(expr) <= 40 and len(functions) <= 2 and not is_nested and not expr.has(*KINKS)


def antiderivative(expr: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """An elementary integral, by sympy's quick methods only, with logarithms that are real for small positive x."""
    if expr.is_polynomial(x):
        return sp.expand(sp.Poly(expr, x).integrate().as_expr())
    is_rational = expr.is_rational_function(x)
    expr = budget.cancel(expr) if is_rational else min(expr, simplify_on_domain(expr), key=size)
    if not _is_quick_to_integrate(expr, x):
        return None
    budget.spend(_INTEGRATING * size(expr))
    try:
        found = sp.integrate(expr, x, conds="none", **({} if is_rational else {"manual": True}))
    except NotImplementedError:
        return None
    if any(condition.has(x) for cases in found.atoms(sp.Piecewise) for _, condition in cases.args):
        return None
    general = next(points(expr.free_symbols - {x}, 1))  # Not a special value of a parameter, such as a rate of zero.
    found = found.replace(
        lambda node: isinstance(node, sp.Piecewise),
        lambda node: next((piece for piece, condition in node.args if condition.xreplace(general)), sp.I),
    )
    if found.has(sp.Integral, sp.RootSum, sp.I):
        return None
    inner = [log for log in found.atoms(sp.log) if not log.args[0].has(sp.log)]
    flipped = [log for log in inner if log.args[0].xreplace({x: sp.Rational(1, 100)}).is_negative]
    return found.xreplace({log: sp.log(-log.args[0]) for log in flipped})


def tidy(expr: sp.Expr) -> sp.Expr:
    """Write exp(c*log(u)) as u**c, and b**(log(u)/log(a)) as a power of u."""

    def as_powers(node: sp.Expr) -> sp.Expr:
        base, exponent = node.as_base_exp()
        rest, powers = sp.S.Zero, sp.S.One
        for term in sp.Add.make_args(sp.expand_mul(exponent)):
            logs = [factor for factor in sp.Mul.make_args(term) if isinstance(factor, sp.log)]
            logs = [factor for factor in logs if factor.free_symbols or base is sp.E]
            if not logs:
                rest += term
                continue
            chosen = max(logs, key=lambda factor: (bool(factor.free_symbols), sp.default_sort_key(factor)))
            powers *= chosen.args[0] ** budget.cancel(sp.expand_log(term / chosen * sp.log(base), factor=True))
        return powers * base**rest

    def is_exponential(node: sp.Basic) -> bool:
        return (isinstance(node, sp.exp) or node.is_Pow) and node.as_base_exp()[1].has(sp.log)

    return expr.replace(is_exponential, as_powers)


def like(given: sp.Expr, result: sp.Expr) -> sp.Expr:
    """Undoes `without_decimals`: where the given formula has decimals, so has the result. Exponents stay fractions."""
    if not given.has(sp.Float):
        return result
    fractions = result.atoms(sp.Rational) - {power.exp for power in result.atoms(sp.Pow)} - given.atoms(sp.Rational)
    return result.xreplace({number: as_float(number) for number in fractions if number.q > 1})
