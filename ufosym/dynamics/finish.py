"""From the best systems to the chosen one: constants are tied and rounded, and none may blow up."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import sympy as sp
from scipy.interpolate import PPoly

from ufosym.core.errors import NoSolutionError
from ufosym.core.trees import as_float
from ufosym.dynamics.selection import Fitted
from ufosym.dynamics.shooting import Flow, Shot, shoot
from ufosym.dynamics.simulation import simulate
from ufosym.dynamics.trajectories import Trajectories
from ufosym.fitting.covariance import unscaled_covariance
from ufosym.fitting.simple_numbers import simplest_near
from ufosym.numerics.lowering import lower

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


def flow_of(forms: Sequence[sp.Expr], parameters: Sequence[sp.Symbol], data: Trajectories, steps: int = 400) -> Flow:
    return Flow(lower(forms, data.variables, dict.fromkeys(parameters, 1.0)), len(data.variables), steps)


def _roundings(
    shot: Shot, symbols: Sequence[sp.Symbol], weights: int, pairs: Sequence[tuple[int, int]]
) -> Iterator[tuple[sp.Symbol, sp.Expr, float, np.ndarray]]:
    """A chain of (constant, what replaces it, nats of description saved, all values after it), to first order."""
    values, covariance, free = shot.values, unscaled_covariance(shot.information), set(range(len(symbols)))
    unit = np.eye(len(values))
    while free:
        offers = []
        for k in sorted(free):
            offer = simplest_near(values[k], math.sqrt(max(covariance[k, k], 0.0)))
            if offer and (offer[1] != 0 or k >= weights):  # The system without the term is a candidate of its own.
                offers.append((offer[0] - _ROUNDING_COST, k, offer[1], unit[k], float(offer[1])))
        for first, k in pairs:
            sign = 1 if values[first] * values[k] > 0 else -1
            contrast = unit[k] - sign * unit[first]
            if {first, k} <= free and (variance := contrast @ covariance @ contrast) > 0:
                saving = math.log1p(abs(values[k]) / math.sqrt(variance)) - _TIE_COST
                offers.append(
                    (saving - (contrast @ values) ** 2 / variance / 2, k, sign * symbols[first], contrast, 0.0)
                )
        gain, k, replacement, contrast, target = max(offers, key=lambda offer: offer[0], default=(0.0, 0, 0, unit, 0.0))
        if gain <= 0:
            return
        along, miss = covariance @ contrast, target - contrast @ values
        variance = max(contrast @ along, 1e-300)
        values, covariance = values + along * miss / variance, covariance - np.outer(along, along / variance)
        free.remove(k)
        yield symbols[k], replacement, gain + min(miss**2 / variance / 2, 50.0), values


def as_found(fitted: Fitted) -> Solved:
    symbols = tuple(sp.Symbol(f"constant {k}") for k in range(len(fitted.shot.values)))
    return Solved(fitted.system.forms(list(symbols)), symbols, fitted.shot, fitted.total, fitted.system.key)


def tidied(fitted: Fitted) -> Solved:
    """With as many constants made simple, or equal to one another, as a refit bears out."""
    found, weighted = as_found(fitted), fitted.system.weighted
    shot, symbols = found.shot, found.parameters
    pairs = [(j, k) for j, k in combinations(range(len(weighted)), 2) if weighted[j][1] == weighted[k][1]]
    chain = list(_roundings(shot, symbols, len(weighted), pairs)) if symbols else []
    while chain:
        forms = found.forms
        for symbol, replacement, *_ in chain:
            forms = tuple(form.xreplace({symbol: replacement}) for form in forms)
        saved, values = sum(link[2] for link in chain), chain.pop()[3]
        kept = [k for k, symbol in enumerate(symbols) if any(form.has(symbol) for form in forms)]
        parameters = tuple(symbols[k] for k in kept)
        if not any(form.has(sp.zoo, sp.nan, sp.I) for form in forms):
            refitted = shoot(flow_of(forms, parameters, shot.noise.data), values[kept], shot.path, shot.noise)
            if refitted and (gain := saved - refitted.misfit + shot.misfit) > 0:
                return Solved(forms, parameters, refitted, found.total - gain, found.found)
    return found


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
