"""A budget for the solvers' algebra, counted in work and not in time, so that every machine gives the same answer."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import sympy as sp

from ufosym.core.errors import LimitError

_TERM = 10  # In units of work, of which evaluating a node costs a half.
_COUNTLESS = 10**9


@dataclass
class _Budget:
    left: float


_BUDGETS: ContextVar[tuple[_Budget, ...]] = ContextVar("budgets", default=())


@contextmanager
def limited_work(amount: float) -> Iterator[None]:
    """Inside, `spend` raises LimitError past this amount. Work counts against every budget around it."""
    token = _BUDGETS.set((*_BUDGETS.get(), _Budget(amount)))
    try:
        yield
    finally:
        _BUDGETS.reset(token)


def spend(amount: float) -> None:
    """Call it before the work. What is refused costs nothing, so a cheaper method can still be tried."""
    budgets = _BUDGETS.get()
    if any(amount > budget.left for budget in budgets):
        raise LimitError(
            "The equation needs more algebra than the limit on work allows. That does not show that it has no "
            "solution. Try fewer unknown functions, or lower powers."
        )
    for budget in budgets:
        budget.left -= amount


def expansion_size(expr: sp.Expr, *, angles: bool = True) -> int:
    """A bound on the number of terms after multiplying out; with `angles`, through the addition formulas too."""
    sizes = [expansion_size(argument, angles=angles) for argument in expr.args]
    if expr.is_Add:
        return sum(sizes)
    if expr.is_Pow and expr.exp.is_Number:
        power = min(int(abs(expr.exp)), 10_000)
        return min(math.comb(min(sizes[0], 10_000) + power - 1, power), _COUNTLESS) if power else sizes[0]
    if expr.is_Mul:
        return min(math.prod(sizes), _COUNTLESS)
    if angles and expr.func in (sp.sin, sp.cos, sp.sinh, sp.cosh, sp.tan, sp.tanh):
        multiples = (abs(term.as_coeff_Mul(rational=True)[0].p) for term in sp.Add.make_args(expr.args[0]))
        return min(math.prod(min(multiple, 1000) + 1 for multiple in multiples) * sizes[0], _COUNTLESS)
    return max(sizes, default=1)


def pay_to_expand(expr: sp.Expr, *, angles: bool = False) -> None:
    if _BUDGETS.get():
        spend(_TERM * expansion_size(expr, angles=angles))


def _paid(rewrite: Callable[[sp.Expr], sp.Expr]) -> Callable[[sp.Expr], sp.Expr]:
    def paid_rewrite(expr: sp.Expr) -> sp.Expr:
        pay_to_expand(sp.Add(expr))  # An empty sum is a plain 0.
        return rewrite(expr)

    return paid_rewrite


# Each of these multiplies its argument out.
expand, cancel, factor = map(_paid, (sp.expand, sp.cancel, sp.factor))
