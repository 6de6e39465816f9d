"""Solves a system forwards or backwards in time, by scipy's integrators on its compiled rates and Jacobian."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

from ufosym.core.errors import NoSolutionError
from ufosym.export.compiled.fused import lambdify

METHODS = ("LSODA", "Radau", "BDF", "RK45", "RK23", "DOP853")
_IMPLICIT = METHODS[:3]
_STALLED_CALLS, _STALLED_SHARE = 20_000, 1e-9  # So many calls that cover less than this of the time so far are a stall.


@lru_cache(maxsize=32)
def _compiled(exprs: tuple[sp.Expr, ...], variables: tuple[sp.Symbol, ...], jacobian: bool) -> Callable[..., Any]:
    return lambdify(list(variables), list(exprs), gradient=list(variables[: len(exprs)]) if jacobian else False)


def simulate(
    exprs: Sequence[sp.Expr],
    variables: Sequence[sp.Symbol],
    t: np.ndarray,
    start: np.ndarray,
    drivers: Sequence[Callable[[float], Any]] = (),
    *,
    method: str = "LSODA",
    limits: np.ndarray | float = 1e150,
    most_calls: float = math.inf,
    **options: Any,
) -> np.ndarray:
    """The states at the times `t`, from `start` at the first of them. The variables are the states, then the drivers.

    Raises NoSolutionError if a state passes its limit, or if the integrator fails or stalls.
    """
    key, calls, reached = (tuple(exprs), tuple(variables)), 0, t[0]
    compiled, largest = _compiled(*key, False), np.broadcast_to(limits, len(start)).tolist()

    def rates(time: float, states: np.ndarray) -> Any:
        nonlocal calls, reached
        calls += 1
        values = states.tolist()  # On so few numbers, plain Python is faster than NumPy.
        if not all(map(operator.lt, map(abs, values), largest)):
            raise NoSolutionError(f"The solution blows up, or leaves the equations' domain, near t = {time:.6g}.")
        if calls % _STALLED_CALLS == 0 or calls > most_calls:
            if abs(time - reached) <= _STALLED_SHARE * abs(time - t[0]) or calls > most_calls:
                raise NoSolutionError(
                    f"The integrator stalls near t = {time:.6g}, where the equations may be singular."
                )
            reached = time
        return compiled(*values, *[float(driver(time)) for driver in drivers])

    def jacobian(time: float, states: np.ndarray) -> np.ndarray:
        slopes = _compiled(*key, True)(*states.tolist(), *(float(driver(time)) for driver in drivers))[1]
        return np.nan_to_num(np.reshape(slopes, (len(states), len(states))), posinf=0.0, neginf=0.0)

    if len(t) == 1:
        return start[None].copy()
    options |= {"jac": jacobian} if method in _IMPLICIT else {}
    solution = solve_ivp(rates, (t[0], t[-1]), start, method, t, **options)
    if not (solution.success and np.isfinite(solution.y).all()):
        after = solution.t[-1] if len(solution.t) else t[0]
        raise NoSolutionError(f"The solution blows up, or leaves the equations' domain, after t = {after:.6g}.")
    return solution.y.T
