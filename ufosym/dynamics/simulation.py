"""Solves a system forwards or backwards in time, by scipy's integrators on its compiled rates and Jacobian."""

import math
import operator
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from scipy.integrate import ODEintWarning, odeint, solve_ivp

from ufosym.core.errors import NoSolutionError
from ufosym.export.compiled.fused import lambdify

METHODS = ("LSODA", "Radau", "BDF", "RK45", "RK23", "DOP853")
_IMPLICIT = METHODS[:3]
_STALLED_CALLS, _STALLED_SHARE = 20_000, 1e-9  # So many calls that cover less than this of the time so far are a stall.


@lru_cache(maxsize=32)
def _compiled(exprs: tuple[sp.Expr, ...], variables: tuple[sp.Symbol, ...], jacobian: bool) -> Callable[..., Any]:
    return lambdify(list(variables), list(exprs), gradient=list(variables[: len(exprs)]) if jacobian else False)


def _by_lsoda(
    rates: Callable[..., Any],
    jacobian: Callable[..., Any],
    t: np.ndarray,
    start: np.ndarray,
    step: float,
    **options: Any,
) -> np.ndarray:
    """The states at the times that were reached. Unlike `solve_ivp`, `odeint` takes its steps outside Python."""
    options |= {"hmax": step if step < math.inf else 0.0, "tcrit": t[-1:], "mxstep": np.iinfo(np.intc).max}
    with warnings.catch_warnings(action="ignore", category=ODEintWarning):
        states, report = odeint(rates, start, t, Dfun=jacobian, tfirst=True, full_output=True, **options)
    return states if report["message"] == "Integration successful." else states[: 1 + np.argmax(report["tcur"] < t[1:])]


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
    max_step: float = math.inf,
    **options: Any,
) -> np.ndarray:
    """The states at the times `t`, from `start` at the first of them. The variables are the states, then the drivers.

    Raises NoSolutionError if a state passes its limit, or if the integrator fails or stalls.
    """
    key, calls, reached = (tuple(exprs), tuple(variables)), 0, 0.0
    origin, times = float(t[0]), t - t[0]  # Counted from the start, a timestamp loses no digits of a short step.
    compiled, largest = _compiled(*key, False), np.broadcast_to(limits, len(start)).tolist()

    def rates(time: float, states: np.ndarray) -> Any:
        nonlocal calls, reached
        calls += 1
        values = states.tolist()  # On so few numbers, plain Python is faster than NumPy.
        if not all(map(operator.lt, map(abs, values), largest)):
            raise NoSolutionError(
                f"The solution blows up, or leaves the equations' domain, near t = {origin + time:.6g}."
            )
        if calls % _STALLED_CALLS == 0 or calls > most_calls:
            if abs(time - reached) <= _STALLED_SHARE * abs(time) or calls > most_calls:
                raise NoSolutionError(
                    f"The integrator stalls near t = {origin + time:.6g}, where the equations may be singular."
                )
            reached = time
        return compiled(*values, *[float(driver(origin + time)) for driver in drivers])

    def jacobian(time: float, states: np.ndarray) -> np.ndarray:
        slopes = _compiled(*key, True)(*states.tolist(), *(float(driver(origin + time)) for driver in drivers))[1]
        return np.nan_to_num(np.reshape(slopes, (len(states), len(states))), posinf=0.0, neginf=0.0)

    if len(t) == 1:
        return start[None].copy()
    if (
        method == "LSODA" and times[-1] > 0
    ):  # Backwards, odeint would step past the end, where there may be no solution.
        states = _by_lsoda(rates, jacobian, times, start, max_step, **options)
    else:
        options |= {"jac": jacobian} if method in _IMPLICIT else {}
        states = np.transpose(solve_ivp(rates, (0, times[-1]), start, method, times, max_step=max_step, **options).y)
    if len(states) < len(t) or not np.isfinite(states).all():
        after = t[max(len(states) - 1, 0)]
        raise NoSolutionError(f"The solution blows up, or leaves the equations' domain, after t = {after:.6g}.")
    return states
