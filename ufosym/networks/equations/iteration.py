"""Iterates in closed form, through a chart in which the map is a Möbius map, a power or a Chebyshev polynomial."""

from collections.abc import Iterator
from dataclasses import dataclass

import sympy as sp

from ufosym.algebra import simplify_on_domain
from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.core.trees import size
from ufosym.networks.equations import budget
from ufosym.networks.equations.checking import agree, values_at
from ufosym.networks.equations.elementary import ARCS, invert, is_low_rational, like, mobius_matrix, peel, tidy
from ufosym.networks.equations.reading import read_formula, symbol_in
from ufosym.syntax.numbers import without_decimals

LARGEST_MAP = 200
_DEEPEST_CHART = 6
_U = sp.Dummy("u", positive=True)
_N = sp.Dummy("n", integer=True, positive=True)


@dataclass(frozen=True)
class _Flow:
    """The n-th iterate of a map of _U, and where it has one, a t with t(map) = t + 1."""

    iterate: sp.Expr
    abel: sp.Expr | None = None

    def seen_through(self, chart: sp.Expr, inverse: sp.Expr) -> "_Flow":
        """The flow of inverse(map(chart))."""
        moved = inverse.xreplace({_U: self.iterate.xreplace({_U: chart})})
        return _Flow(moved, None if self.abel is None else self.abel.xreplace({_U: chart}))


def _scaling_abel(distance: sp.Expr, factor: sp.Expr) -> sp.Expr | None:
    if abs(factor) == 1:
        return None
    return sp.log(abs(distance)) / sp.log(abs(factor) if factor.is_number else factor)


def _unless(equation: sp.Expr, special: sp.Expr, general: sp.Expr) -> sp.Expr:
    """The general formula divides by `equation`, which for some values of the parameters is zero."""
    return general if equation.is_nonzero else sp.Piecewise((special, sp.Eq(equation, 0)), (general, True))


def _affine_flow(a: sp.Expr, b: sp.Expr) -> _Flow:
    if a == 1:
        return _Flow(_U + _N * b, _U / b if b != 0 else None)
    centre = budget.cancel(b / (1 - a))
    general = a**_N * (_U - centre) + centre
    return _Flow(_unless(a - 1, _U + _N * b, general) if b != 0 else general, _scaling_abel(_U - centre, a))


def _mobius_flow(a: sp.Expr, b: sp.Expr, c: sp.Expr, d: sp.Expr) -> _Flow:
    """By Cayley and Hamilton, the matrix to the power n is p*M - q*I."""
    if c == 0:
        return _affine_flow(a / d, b / d)

    def mapped(p: sp.Expr, q: sp.Expr) -> sp.Expr:
        above, below = (sp.expand_mul(part) for part in ((p * a - q) * _U + p * b, p * c * _U + p * d - q))
        return sp.factor_terms(above) / sp.factor_terms(below)

    half, gap = (a + d) / 2, budget.factor(((a - d) ** 2 + 4 * b * c) / 4)
    parabolic = mapped(_N, (_N - 1) * half)
    if gap == 0:
        return _Flow(parabolic, half / (c * _U - (a - d) / 2))
    if gap.is_negative:
        angle, radius = sp.atan2(sp.sqrt(-gap), half), sp.sqrt(a * d - b * c)
        return _Flow(mapped(sp.sin(_N * angle), radius * sp.sin((_N - 1) * angle)))
    root = sp.powdenest(sp.sqrt(gap), force=True).replace(sp.Abs, lambda u: u)  # Either sign serves.
    first, second = (half - root, half + root) if half.is_negative else (half + root, half - root)
    fading = budget.cancel(second / first) ** _N  # Powers of the two eigenvalues alone would overflow.
    general = mapped(1 - fading, second - first * fading)
    ratio = budget.cancel((c * _U + d - first) / (c * _U + d - second))
    return _Flow(_unless(gap, parabolic, general), _scaling_abel(ratio, second / first))


def _power_flow(c: sp.Expr, p: sp.Expr) -> _Flow:
    iterate = c ** ((p**_N - 1) / (p - 1)) * _U ** (p**_N)
    abel = _scaling_abel(sp.log(_U) + sp.log(c) / (p - 1), p) if not c.is_negative else None
    return _Flow(iterate if c == 1 else _unless(p - 1, c**_N * _U, iterate), abel)


def _polynomial_flow(polynomial: sp.Poly) -> _Flow | None:
    """After a shift and a scaling, a power or a Chebyshev polynomial."""
    degree = polynomial.degree()
    centre = -polynomial.nth(degree - 1) / (degree * polynomial.LC())
    centred = budget.expand(polynomial.as_expr().xreplace({_U: _U + centre}) - centre)
    if centred == polynomial.LC() * _U**degree:
        unit = polynomial.LC() if degree == 2 else 1  # One power, as two would soon overflow and underflow.
        flow = _power_flow(polynomial.LC() / unit, sp.Integer(degree))
        return flow.seen_through(budget.expand(unit * (_U - centre)), _U / unit + centre)
    scale = sp.real_root(2 ** (degree - 1) / polynomial.LC(), degree - 1) if degree > 2 else 2 / polynomial.LC()
    if budget.expand(centred.xreplace({_U: scale * _U}) / scale - sp.chebyshevt(degree, _U)) != 0:
        return None
    v, turns = (_U - centre) / scale, degree**_N
    outside = (sp.sign(v) if degree % 2 else 1) * sp.cosh(turns * sp.acosh(abs(v)))
    return _Flow(centre + scale * sp.Piecewise((sp.cos(turns * sp.acos(v)), abs(v) <= 1), (outside, True)))


def _moves(f: sp.Expr, point: sp.Expr) -> bool:
    return sp.expand(sp.numer(sp.together(f - _U)).xreplace({_U: point})) != 0


def _rational_flow(f: sp.Expr) -> _Flow | None:
    """A map with just two critical points, both fixed, is a power in the chart that sends them to 0 and infinity."""
    critical = sp.roots(sp.numer(budget.cancel(f.diff(_U))), _U, cubics=False, quartics=False)
    if len(critical) != 2 or any(_moves(f, point) for point in critical):
        return None
    p, q = sorted(critical, key=sp.default_sort_key)
    power = sp.Integer(critical[p] + 1)
    if p.has(sp.I):
        centre, height = sp.re(p), abs(sp.im(p))
        angle = sp.atan((_U - centre) / height)
        turns = [sp.tan(power**_N * angle), 1 / sp.tan(power**_N * (sp.pi / 2 - angle))]
        forms = [centre + height * turn for turn in turns]
        return next((_Flow(form) for form in forms if agree(f, form.xreplace({_N: sp.S.One}))), None)
    chart, inverse = (_U - p) / (_U - q), (q * _U - p) / (_U - 1)
    factor = simplify_on_domain(sp.cancel(chart.xreplace({_U: f}) / chart**power, extension=True))
    return None if factor.has(_U) else _power_flow(factor, power).seen_through(chart, inverse)


def _direct_flow(f: sp.Expr) -> _Flow | None:
    if matrix := mobius_matrix(f, _U):
        return _mobius_flow(*matrix)
    c, rest = f.as_independent(_U, as_Add=False)
    if rest.is_Pow and rest.base == _U and not rest.exp.has(_U):
        return _power_flow(c, rest.exp)
    if not is_low_rational(f, _U):
        return None
    return _polynomial_flow(sp.Poly(f, _U)) if f.is_polynomial(_U) else _rational_flow(f)


def _normal(expr: sp.Expr) -> sp.Expr:
    """Rewrites that hold on part of the domain only. Whatever follows from them is checked."""
    expr = expr.replace(lambda e: e.func in ARCS and e.args[0].func is ARCS[e.func], lambda e: e.args[0].args[0])
    return sp.powdenest(sp.expand_log(expr, force=True), force=True)


def _flows(f: sp.Expr, depth: int = 0) -> Iterator[_Flow]:
    """If f is A(B(u)), then B(A(u)) is the same map in another chart. Powers of u are tried as charts too."""
    if not f.has(_U) or depth > _DEEPEST_CHART:
        return
    if flow := _direct_flow(f):
        yield flow
        return
    if (layer := peel(f, [_U], v := sp.Dummy())) and (chart := invert(layer[0], v, _U)) is not None:
        outer = layer[0].xreplace({v: _U})
        for flow in _flows(_normal(layer[1].xreplace({_U: outer})), depth + 1):
            yield flow.seen_through(chart, outer)
    for power in sorted({p.exp for p in f.atoms(sp.Pow) if p.base == _U and p.exp.is_Rational}):
        if flow := _direct_flow(_normal(f.xreplace({_U: _U ** (1 / power)}) ** power)):
            yield flow.seen_through(_U**power, _U ** (1 / power))


def _real_parameters(expr: sp.Expr, x: sp.Symbol) -> dict[sp.Symbol, sp.Symbol]:
    return {s: s if s.is_real else sp.Dummy(s.name, real=True) for s in expr.free_symbols - {x}}


def abel_function(f: sp.Expr, x: sp.Symbol) -> sp.Expr | None:
    """A t with t(f(x)) = t(x) + 1 for positive x, where one is known."""
    for flow in _flows(f.xreplace({x: _U})):
        if flow.abel is not None:
            t = sp.expand_log(flow.abel).xreplace({_U: x})
            if agree(t.xreplace({x: f}), t + 1, [x, *f.free_symbols]):
                return t
    return None


def _extensions(formula: sp.Expr, x: sp.Symbol) -> Iterator[sp.Expr]:
    """A formula found for positive x: as it is, made even, and made odd."""
    plain = tidy(formula)
    for form in sorted({plain, sp.factor_terms(plain), _normal(plain)}, key=lambda each: (len(str(each)), str(each))):
        yield form.xreplace({_U: x})
    yield plain.xreplace({_U: abs(x)})
    yield sp.sign(x) * plain.xreplace({_U: abs(x)})


def _check_count(form: sp.Expr, count: sp.Expr) -> None:
    powers = [power for power in form.atoms(sp.Pow) if power.free_symbols == {_N} and count.is_number]
    if any(power.base.is_negative for power in powers) and not without_decimals(count).is_integer:
        raise SettingError("A map that reverses order has no real fractional iterate.")
    if powers and values_at(powers, {_N: count}) is None:
        raise LimitError(f"After {count} steps the formula's numbers pass 1e1000 or 1e-1000. Leave n a symbol.")


def iterate(expr: sp.Expr | str, x: sp.Symbol | str | None = None, n: sp.Expr | str | float = "n") -> sp.Expr:
    """The map x -> expr applied n times, in closed form. n may be a symbol, a fraction or negative.

    The variable is by default the formula's only symbol, or else x. The result is checked against the first three
    iterates. Where it holds for positive x only, it is a Piecewise that is undefined elsewhere. Raises
    `UnsupportedError` where no conjugacy is found.

    >>> iterate("log(1 + exp(x))", "x", "n")
    log(n + exp(x))
    """
    given, count = read_formula(expr), read_formula(n)
    variable = symbol_in(given, x or (next(iter(given.free_symbols)) if len(given.free_symbols) == 1 else "x"))
    if x is None and given.free_symbols and not given.has(variable):
        raise SettingError(f"{given} has several symbols, and none is x. Name the map's variable.")
    if size(given) > LARGEST_MAP:
        raise LimitError(f"The map has more than {LARGEST_MAP} nodes.")
    if shared := count.free_symbols & (given.free_symbols | {variable}):
        raise SettingError(f"{shared.pop()} stands both in the map and in the number of steps.")
    if count.is_zero:
        return variable
    if not given.has(variable):
        return sp.Piecewise((variable, sp.Eq(count, 0)), (given, count > 0))
    real = _real_parameters(given, variable) | {variable: sp.Dummy("x", real=True)}
    f, u = without_decimals(given).xreplace(real), real[variable]
    steps = [f, f.xreplace({u: f}), f.xreplace({u: f.xreplace({u: f})})]
    for flow in _flows(f.xreplace({u: _U})):
        trials = [(form, ()) for form in _extensions(flow.iterate, u)]
        for form, positive in [*trials, (trials[0][0], (u,))]:
            checks = ((step, form.xreplace({_N: sp.Integer(k)})) for k, step in enumerate(steps, 1))
            if all(agree(step, closed, positive, covering=not f.free_symbols - {u}) for step, closed in checks):
                _check_count(form, count)
                result = like(given, sp.Piecewise((form, u > 0)) if positive else form)
                return result.xreplace({new: old for old, new in real.items()} | {_N: count})
    raise UnsupportedError(
        f"No closed form was found for the iterates of {given}. IterateRegressor can learn them from values."
    )
