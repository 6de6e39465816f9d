"""From the best systems to the chosen one: constants are tied and rounded, and none may blow up."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import sympy as sp
from scipy.interpolate import PPoly

from ufosym.core.errors import NoSolutionError
from ufosym.core.trees import as_float
from ufosym.dynamics.selection import Fitted
from ufosym.dynamics.shooting import Shot, flow_of, shoot
from ufosym.dynamics.simulation import simulate
from ufosym.fitting.covariance import unscaled_covariance
from ufosym.fitting.snapping import roundings

_TIE_COST = 1.0  # Nats, for saying that a weight equals another of the same term, or its negative.
_ROUNDING_COST = 2.0  # Nats. Measured rates are seldom round, and a wrong rounding misleads more than digits do.
_FURTHEST = 100.0  # A solution that gets this many times further from zero than any measurement has blown up.
_CALLS_A_NODE = 200


@dataclass(frozen=True, eq=False)
class Solved:
    """Right-hand sides over `parameters`, which the `shot` has fitted. `total` is their score.

    `found` is the key of the candidate that they come from.
    """

    forms: tuple[sp.Expr, ...]
    parameters: tuple[sp.Symbol, ...]
    shot: Shot
    total: float
    found: tuple = ()

    @property
    def exprs(self) -> tuple[sp.Expr, ...]:
        numbers = dict(zip(self.parameters, map(as_float, self.shot.values.tolist())))
        return tuple(form.xreplace(numbers) for form in self.forms)


def as_found(fitted: Fitted) -> Solved:
    system = fitted.system
    return Solved(system.forms, system.constants, fitted.shot, fitted.total, system.key)


def _replaced(solved: Solved, numbers: Mapping[int, sp.Expr], values: np.ndarray, saved: float) -> Solved | None:
    """With these in place of some constants and the rest refitted from `values`, if that loses less than is `saved`."""
    shot, replacements = solved.shot, {solved.parameters[k]: number for k, number in numbers.items()}
    forms = tuple(form.xreplace(replacements) for form in solved.forms)
    kept = [k for k, symbol in enumerate(solved.parameters) if any(form.has(symbol) for form in forms)]
    parameters = tuple(solved.parameters[k] for k in kept)
    if any(form.has(sp.zoo, sp.nan, sp.I) for form in forms):
        return None
    refitted = shoot(flow_of(forms, parameters, shot.noise.data), values[kept], shot.path, shot.noise)
    if refitted is None or (gain := saved - refitted.misfit + shot.misfit) <= 0:
        return None
    return Solved(forms, parameters, refitted, solved.total - gain, solved.found)


def _tied(solved: Solved, first: sp.Symbol, second: sp.Symbol) -> Solved | None:
    """With the second weight equal to the first, or to its negative."""
    places = [solved.parameters.index(first), solved.parameters.index(second)]
    pair, covariance = solved.shot.values[places], unscaled_covariance(solved.shot.information)[np.ix_(places, places)]
    sign = 1 if pair.prod() > 0 else -1
    deviation = math.sqrt(max(np.array([sign, -1]) @ covariance @ [sign, -1], 1e-300))
    saved = math.log1p(abs(pair[1]) / deviation) - _TIE_COST
    is_near = abs(pair @ [sign, -1]) < deviation * math.sqrt(2 * max(saved, 0.0))
    return _replaced(solved, {places[1]: sign * first}, solved.shot.values, saved) if is_near else None


def tidied(fitted: Fitted) -> Solved:
    """With as many weights of shared terms made equal, and as many constants made simple, as a refit bears out."""
    solved = as_found(fitted)
    for (first, (_, term)), (second, (_, other)) in combinations(zip(solved.parameters, fitted.system.weighted), 2):
        if term == other and {first, second} <= set(solved.parameters):
            solved = _tied(solved, first, second) or solved
    chain = roundings(solved.shot.values, solved.shot.information, price=_ROUNDING_COST)
    while chain:
        numbers, (*_, saved, values) = {k: number for k, number, *_ in chain}, chain.pop()
        if rounded := _replaced(solved, numbers, values, saved):
            return rounded
    return solved


def blows_up(solved: Solved) -> bool:
    """Whether the solution from some trajectory's start runs away, or stops, before that trajectory ends."""
    data, path = solved.shot.noise.data, solved.shot.path
    sizes = np.abs(path).max(axis=0) + 1e-100
    for run in data.runs:
        t, drive = data.t[run], data.drive[:, run.start : run.stop - 1]
        drivers = [PPoly((cubics / np.diff(t)[:, None] ** np.arange(3, -1, -1)).T, t) for cubics in drive]
        limits = {"limits": _FURTHEST * sizes, "most_calls": _CALLS_A_NODE * len(t)}
        try:
            simulate(solved.exprs, data.variables, t, path[run.start], drivers, rtol=1e-6, atol=1e-9 * sizes, **limits)
        except NoSolutionError:
            return True
    return False
