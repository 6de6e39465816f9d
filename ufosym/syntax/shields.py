"""Builds sympy trees in time proportional to their size.

sympy tries to simplify each function and power as it is made, asking questions about the whole argument. Some take
exponential time, as in a nest of tanh. So a large part stands behind a dummy symbol while the formula is built, and is
put back at the end with no further evaluation.
"""

from collections.abc import Callable
from functools import cache

import sympy as sp
from sympy.codegen.cfunctions import expm1, hypot, log1p
from sympy.functions.elementary.hyperbolic import HyperbolicFunction
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.core.building import SYMPY_ORDER, build
from ufosym.core.errors import LimitError
from ufosym.syntax import limits

_LIGHT_NODES, _LIGHT_NESTING, _LIGHT_EXPONENT, _LIGHT_DIGITS = 30, 3, 8, 10**60
# Any question about these splits their arguments into real and imaginary parts, or compares their arguments.
_COSTLY = (HyperbolicFunction, sp.Piecewise, sp.Min, sp.Max, sp.Mod, sp.re, sp.im, sp.arg)
# At whole arguments sympy writes these out as long sums, whose terms cancel.
_KEPT_WHOLE = (sp.zeta, sp.polygamma, sp.polylog, sp.uppergamma, sp.lowergamma, sp.expint)
_KEEP_DIGITS = (log1p, expm1, hypot)  # sympy computes them by the plain formulas, which lose small values.
TOO_LARGE = f"This makes a number of more than {limits.MOST_DIGITS} digits."


def assemble(function: type, arguments: tuple[sp.Basic, ...] | list[sp.Basic]) -> sp.Basic:
    """One node, unevaluated, with its arguments in sympy's own order."""
    if function in (sp.Add, sp.Mul):
        flat = [part for argument in arguments for part in function.make_args(argument)]  # type: ignore[attr-defined]
        return function(*sorted(flat, key=lambda part: (not part.is_Number, SYMPY_ORDER(part))), evaluate=False)
    if function in (ExprCondPair, sp.Piecewise, sp.ITE):  # Their constructors multiply out nested branches.
        return sp.Basic.__new__(function, *arguments)
    return function(*arguments, evaluate=False)


def _is_short_fraction(expr: sp.Basic) -> bool:
    return expr.is_Rational and max(abs(expr.p), expr.q) < 10**16


def _is_slow_to_factorise(base: sp.Expr, root: sp.Rational) -> bool:
    """sympy factorises the numbers under a root, and multiplies out what is left."""
    return any(root.q > 1000 or max(abs(number.p), number.q) > _LIGHT_DIGITS for number in base.atoms(sp.Rational))


def _splits_beyond_doubles(exponent: sp.Expr) -> bool:
    """sympy would make exp(x - 800.0) into 3.7e-348*exp(x), which is 0*inf where it matters."""
    return exponent.is_Add and exponent.args[0].is_Float and abs(exponent.args[0]) > 700 and not exponent.is_number


class Shields:
    """The dummy symbols of one formula, and the parts behind them."""

    def __init__(self) -> None:
        self._dummies: dict[sp.Basic, sp.Dummy] = {}
        self._parts: dict[sp.Basic, sp.Basic] = {}
        self._restored: dict[sp.Basic, tuple[sp.Basic, int]] = {}

    def hide(self, part: sp.Basic) -> sp.Basic:
        if part.is_Atom:
            return part
        if part not in self._dummies:
            self._dummies[part] = sp.Dummy()
            self._parts[self._dummies[part]] = part
        return self._dummies[part]

    def is_light(self, expr: sp.Basic) -> bool:
        pending = [(expr, 0)]
        for count, (part, nesting) in enumerate(pending):
            if count > _LIGHT_NODES or nesting > _LIGHT_NESTING or part in self._parts:
                return False
            if part.is_Pow and part.exp.is_Number and part.exp.is_finite and abs(part.exp) > _LIGHT_EXPONENT:
                return False
            nests = not (part.is_Add or part.is_Mul or (part.is_Pow and part.base.is_Symbol and part.exp.is_Number))
            pending += [(argument, nesting + nests) for argument in part.args[: _LIGHT_NODES + 1]]
        return True

    def power(self, base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
        if not self.is_light(exponent):
            exponent = self.hide(exponent)
        if not self.is_light(base):  # Whole powers of products and of powers still multiply out.
            if exponent.is_Integer and base.is_Mul:
                return sp.Mul(*(self.power(factor, exponent) for factor in base.args))
            if exponent.is_Integer and (base.is_Pow or isinstance(base, sp.exp)):
                return self.power(base.base, base.exp * exponent)
            if exponent is sp.S.One:
                return base
            base = self.hide(base)
        if limits.power_is_too_large(base, exponent):
            return self._unevaluated(sp.Pow, (base, exponent), [exponent])
        if exponent.is_Rational and exponent.q > 1 and _is_slow_to_factorise(base, exponent):
            return self.hide(assemble(sp.Pow, (base, exponent)))
        return build(sp.Pow, base, exponent)

    def _unevaluated(self, function: type, arguments: tuple[sp.Basic, ...], large: list[sp.Basic]) -> sp.Basic:
        if not all(limits.can_stay_unevaluated(function.__name__, argument) for argument in large):
            raise LimitError(TOO_LARGE)
        return self.hide(assemble(function, arguments))

    def apply(self, function: type, *arguments: sp.Basic) -> sp.Basic:
        """One function, evaluated if its arguments are light."""
        if function in (sp.Add, sp.Mul):
            return build(function, *arguments)
        if function is sp.Pow:
            return self.power(*arguments)
        if function is sp.exp:
            return self.power(sp.E, *arguments) if not self.is_light(*arguments) else self._evaluate(sp.exp, arguments)
        if function is ExprCondPair:
            return assemble(function, arguments)
        if len(arguments) <= 6 and all(map(self.is_light, arguments)):
            return self._evaluate(function, arguments)
        call = assemble(function, arguments)
        return self.hide(call) if isinstance(call, sp.Expr) else call

    def _evaluate(self, function: type, arguments: tuple[sp.Basic, ...]) -> sp.Basic:
        if function is sp.exp and _splits_beyond_doubles(*arguments):
            return self.hide(assemble(function, arguments))
        if large := [argument for argument in arguments if limits.call_is_too_large(function.__name__, argument)]:
            return self._unevaluated(function, arguments, large)
        if function in _KEPT_WHOLE or function in _KEEP_DIGITS:
            return self.hide(assemble(function, arguments))
        call = build(function, *arguments)
        if function is sp.Abs and call.has(sp.re, sp.im, sp.arg):  # Abs(exp(x)) would become exp(re(x)).
            return self.hide(assemble(function, arguments))
        if isinstance(call, sp.Function) and call.is_number and call.evalf(5).has(sp.I):
            return self.hide(call)  # Such as Ci(-1), whose real part sympy cannot find.
        costly = [part for part in call.atoms(*_COSTLY) if not all(argument.is_Atom for argument in part.args)]
        return self.hide(call) if costly and isinstance(call, sp.Expr) else call

    def instantiate(self, form: Callable[..., sp.Basic], arguments: list[sp.Basic]) -> sp.Basic:
        """`form(*arguments)`, where each step of the form goes through `apply`."""
        if isinstance(form, type) and (form is not sp.log or (len(arguments) == 1 and not arguments[0].is_number)):
            return self.apply(form, *arguments)
        parameters = _parameters(len(arguments))
        known = dict(zip(parameters, arguments))

        def visit(node: sp.Basic) -> sp.Basic:
            if node not in known:
                known[node] = self.apply(node.func, *map(visit, node.args)) if node.free_symbols else node
            return known[node]

        result = visit(form(*parameters))
        if result.has(sp.log) and all(map(_is_short_fraction, arguments)):  # log10(1000) is 3.
            return exact if (exact := sp.expand_log(result)).is_Rational else result
        return result

    def restore(self, expr: sp.Basic) -> sp.Basic:
        return self._restore(expr)[0] if self._parts else expr

    def _restore(self, node: sp.Basic) -> tuple[sp.Basic, int]:
        """The tree with no dummies, and its size. Sizes can explode, as cbrt and others repeat their argument."""
        node = self._parts.get(node, node)
        if node not in self._restored:
            parts = [self._restore(argument) for argument in node.args]
            nodes = 1 + sum(count for _, count in parts)
            if nodes > limits.MOST_NODES:
                raise LimitError(f"The formula has more than {limits.MOST_NODES} nodes.")
            same = all(new == old for (new, _), old in zip(parts, node.args))
            self._restored[node] = node if same else assemble(node.func, [part for part, _ in parts]), nodes
        return self._restored[node]


@cache
def _parameters(count: int) -> tuple[sp.Dummy, ...]:
    return tuple(sp.Dummy() for _ in range(count))
