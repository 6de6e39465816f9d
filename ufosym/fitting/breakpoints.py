"""Parameters that move a jump: a breakpoint in a Piecewise, or a shift inside sign, Heaviside, floor or Mod.

The error is a staircase in such a parameter, so slopes cannot move it. It is found by profiling: it is held in one gap
between the rows after another while the other parameters are refitted.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from ufosym.core.substitution import joined
from ufosym.fitting.local import Fitting
from ufosym.numerics.evaluation import Fit, Fitter, run_with_jacobian
from ufosym.numerics.lowering import lower

_GRID = 64  # Gaps tried at once. The search then closes in on the best of them.
_NEIGHBOURS = 48  # Gaps to each side of the best that count towards a standard error.
_PROFILE_STEPS, _NEWTON_STEPS, _MOST_ROUNDS = 12, 6, 8


@dataclass(frozen=True)
class _Switch:
    """The formula jumps where `level` passes zero, or with `repeats` any whole number."""

    level: sp.Expr
    repeats: bool = False


@lru_cache(maxsize=128)
def _switches(expr: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> dict[int, list[_Switch]]:
    """For the place of each parameter that moves a jump, the switches that hold it."""
    found = []
    for node in sp.preorder_traversal(expr):
        if isinstance(node, Relational):
            found.append(_Switch(joined(sp.Add, [node.lhs, joined(sp.Mul, [sp.S.NegativeOne, node.rhs])])))
        elif isinstance(node, sp.sign | sp.Heaviside | sp.floor | sp.ceiling | sp.frac):
            found.append(_Switch(node.args[0], not isinstance(node, sp.sign | sp.Heaviside)))
        elif isinstance(node, sp.Mod):
            found.append(_Switch(node.args[0] / node.args[1], repeats=True))
    held = ([switch for switch in dict.fromkeys(found) if switch.level.has(symbol)] for symbol in parameters)
    return {k: switches for k, switches in enumerate(held) if switches}


def jump_parameters(fitting: Fitting) -> list[int]:
    """The places of the parameters that move a jump."""
    return list(_switches(fitting.expr, fitting.parameters))


def jump_symbols(form: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> list[sp.Symbol]:
    """The parameters that move a jump."""
    return [parameters[k] for k in _switches(form, parameters)]


def _crossings(fitting: Fitting, values: np.ndarray, k: int, switch: _Switch) -> np.ndarray:
    """For each row, the value of parameter k at which the row changes sides, by Newton's method on all rows at once."""
    symbol, shift = fitting.parameters[k], sp.Dummy()
    level = switch.level.xreplace({symbol: shift + symbol})
    program = lower(level, [*fitting.inputs, shift], dict(zip(fitting.parameters, values.tolist())))
    rows = np.column_stack([fitting.table.X, np.zeros(fitting.table.rows)])
    below = np.floor(run_with_jacobian(program, rows)[0])
    found = []
    for goal in (below, below + 1) if switch.repeats else (0.0,):
        rows[:, -1] = 0.0
        for _ in range(_NEWTON_STEPS):
            now, slopes = run_with_jacobian(program, rows)
            rows[:, -1] -= (step := (now - goal) / slopes[:, k])
            if not (np.abs(step) > 1e-12 * np.abs(values[k] + rows[:, -1])).any():
                break
        found.append(values[k] + rows[:, -1])
    return np.concatenate(found)


class _Profile:
    """The least squared error with parameter k held in each gap between the values at which some row changes sides."""

    def __init__(self, fitting: Fitting, values: np.ndarray, k: int) -> None:
        self.fitting, self.values, self.k = fitting, values, k
        switches = _switches(fitting.expr, fitting.parameters)[k]
        edges = np.concatenate([_crossings(fitting, values, k, switch) for switch in switches])
        edges = np.unique(edges[np.isfinite(edges)].clip(*fitting.bounds[:, k]))
        self.edges = edges[np.diff(edges, prepend=-np.inf) > 1e-13 * np.abs(edges)]  # Rounding makes no gap.
        self.gaps = max(len(self.edges) - 1, 0)
        self.present = int(np.clip(np.searchsorted(self.edges, values[k]) - 1, 0, max(self.gaps - 1, 0)))

    def fit(self, gap: int, share: float = 0.5) -> Fit:
        """With the parameter at this share of the way across the gap."""
        start, bounds = self.values.copy(), self.fitting.bounds.copy()
        start[self.k] = bounds[:, self.k] = self.edges[gap] + share * (self.edges[gap + 1] - self.edges[gap])
        return Fitter(self.fitting.program, bounds).fit(self.fitting.table.array, start, _PROFILE_STEPS, 1e-9)

    def best(self) -> Fit:
        """Of equally good gaps, the nearest to the present one."""
        fits, low, high = {self.present: self.fit(self.present)}, 0, self.gaps - 1
        while True:
            grid = np.unique(np.linspace(low, high, _GRID).round().astype(int)).tolist()
            fits |= {gap: self.fit(gap) for gap in grid if gap not in fits}
            bar = min(fit.squared_error for fit in fits.values()) * (1 + 1e-9) + self.fitting.table.rounding
            best = min((gap for gap in fits if fits[gap].squared_error <= bar), key=lambda gap: abs(gap - self.present))
            if high - low < _GRID:
                return fits[best]
            reach = 2 * (high - low) // (_GRID - 1) + 1
            low, high = max(best - reach, 0), min(best + reach, self.gaps - 1)


def place_jumps(fitting: Fitting, values: np.ndarray) -> np.ndarray:
    """The values with each jump moved, in turn, to the middle of its best gap, for as long as that gains."""
    error = fitting.curvature(values).squared_error
    for _ in range(_MOST_ROUNDS):
        before = error
        for k in jump_parameters(fitting):
            if (profile := _Profile(fitting, values, k)).gaps:
                fit = fitting.descend(profile.best().values, fitting.full_precision)
                if fit.squared_error <= error * (1 + 1e-9) + fitting.table.rounding:
                    values, error = fit
        if not error < before * (1 - 1e-6):
            break
    return values


def jump_spread(fitting: Fitting, values: np.ndarray, k: int, variance: float) -> np.ndarray | None:
    """How all parameters move when jump k moves by its standard error; None if the rows do not place it.

    The standard error is that of the profile likelihood, taken as a distribution. Even with no noise, the jump may lie
    anywhere in its gap.
    """
    profile = _Profile(fitting, values, k)
    gaps = range(max(profile.present - _NEIGHBOURS, 0), min(profile.present + _NEIGHBOURS + 1, profile.gaps))
    if not gaps or not profile.edges[0] <= values[k] <= profile.edges[-1]:
        return None
    gauss_points = (0.5 - 12**-0.5, 0.5 + 12**-0.5)  # They give a uniform distribution's variance exactly.
    fits = [profile.fit(gap, share) for gap in gaps for share in gauss_points]
    errors, moves = np.array([fit.squared_error for fit in fits]), np.array([fit.values - values for fit in fits])
    likelihood = np.exp((errors.min() - errors) / (2 * variance + fitting.table.rounding))
    if len(gaps) > 1 and likelihood.min() > 0.5:
        return None
    weights = likelihood * np.diff(profile.edges)[gaps.start : gaps.stop].repeat(2)
    covariance = (weights * moves[:, k]) @ moves / weights.sum()
    return covariance / np.sqrt(covariance[k]) if np.isfinite(covariance).all() and covariance[k] > 0 else None
