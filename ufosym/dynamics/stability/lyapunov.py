"""Checks a Lyapunov candidate on a box: proved by intervals, refuted with a point, or undecided."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import sympy as sp

from ufosym.algebra.inputs import read_formula
from ufosym.algebra.simplification import simplify
from ufosym.core.errors import SettingError
from ufosym.core.steps import inlined, substituted
from ufosym.core.trees import size
from ufosym.dynamics.stability.definiteness import Box, Positivity, multiplied_out, resolved
from ufosym.dynamics.stability.systems import System, read_system
from ufosym.networks.equations.elementary import JUMPS, KINKS
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.intervals import Enclosure, enclose, holds_on_box
from ufosym.numerics.ranges import Ranges
from ufosym.syntax.numbers import exact

_SAMPLES = 4000
_MOST_SIMPLIFIED = 300


@dataclass(frozen=True)
class Verdict:
    """`status` is "proved", "refuted" or "undecided", and `reason` says why in words.

    `asymptotic` is true if V was proved to fall strictly. `point` is the state that refutes the candidate.
    `change` is dV/dt along trajectories, or what one step adds to V.
    """

    status: str
    reason: str
    change: sp.Expr
    asymptotic: bool = False
    point: tuple[float, ...] | None = None

    def __bool__(self) -> bool:
        return self.status == "proved"


def _rational(expr: sp.Expr, known: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Substituted and evaluated, with exact numbers: terms that ought to cancel then do."""
    if expr.is_Float:
        return exact(expr)
    if not expr.args:
        return known.get(expr, expr)
    parts = [_rational(part, known) for part in expr.args]
    slow = isinstance(expr, sp.Min | sp.Max) and not all(part.is_number for part in parts)
    return expr.func(*parts, evaluate=False) if slow else expr.func(*parts)


class _Check:
    """The candidate and the system in exact arithmetic, over real offsets from the equilibrium."""

    def __init__(self, candidate: sp.Expr, system: System, rest: Sequence[sp.Expr], box: np.ndarray) -> None:
        self.discrete, self.states, self.rest = system.discrete, system.states, rest
        self.offsets = [sp.Dummy(state.name, real=True) for state in self.states]
        self.origin = dict.fromkeys(self.offsets, sp.S.Zero)
        shifted = {state: offset + value for state, offset, value in zip(self.states, self.offsets, rest)}
        self.law = [_rational(tree, shifted) for tree in inlined(system.law)]
        self.height = _rational(candidate, shifted) - _rational(candidate, dict(zip(self.states, rest)))
        if self.discrete:
            self.law = [tree - value for tree, value in zip(self.law, rest)]
            self.change = _rational(self.height, dict(zip(self.offsets, self.law))) - self.height
        else:
            self.change = sp.Add(*(self.height.diff(x) * rate for x, rate in zip(self.offsets, self.law)))
        self.box: Box = {
            x: (enclose(exact(low) - value, {}).low, enclose(exact(high) - value, {}).high)
            for x, value, low, high in zip(self.offsets, rest, *box)
        }

    @cached_property
    def plain_change(self) -> sp.Expr:
        """With ratios cancelled, as those of a logarithm's slope: intervals cannot see that x*(1 - 1/x) is x - 1."""
        has_ratios = any(power.exp.is_negative for power in self.change.atoms(sp.Pow))
        return simplify(self.change, self.box) if has_ratios and size(self.change) <= _MOST_SIMPLIFIED else self.change

    def verdict(self, status: str, reason: str, asymptotic: bool = False, offset: Any = None) -> Verdict:
        back = {x: state - value for x, state, value in zip(self.offsets, self.states, self.rest)}
        point = None if offset is None else tuple(float(value + sp.Rational(u)) for value, u in zip(self.rest, offset))
        return Verdict(
            status,
            reason,
            _rational(min(self.plain_change, multiplied_out(self.plain_change), key=sp.count_ops), back),
            asymptotic,
            point,
        )

    def drift(self) -> list[sp.Expr]:
        """The motion at the equilibrium, which ought to be exactly zero."""
        return [simplify(_rational(tree, self.origin)) for tree in self.law]

    def samples(self) -> np.ndarray:
        """Offsets at many scales, many of them on an axis or a face."""
        rng, (low, high) = np.random.default_rng(0), np.array(list(self.box.values())).T
        points = rng.uniform(1.2 * low, 1.2 * high, (_SAMPLES, len(low))).clip(low * (1 - 1e-12), high * (1 - 1e-12))
        points[::2] *= 10 ** rng.uniform(-6, 0, (_SAMPLES // 2, 1))
        points[::3] *= rng.random(points[::3].shape) < 0.5
        return points

    def refutation(self, points: np.ndarray) -> Verdict | None:
        """Rounding may suggest a point; only an enclosure there refutes."""
        points = points[points.any(axis=1)]
        claims = (
            (self.height, False, "V is not above its value at the equilibrium here."),
            (-self.change, True, "V rises along the trajectory through this point."),
        )
        for function, may_vanish, reason in claims:
            if function.has(sp.Derivative, sp.DiracDelta, sp.Subs):
                continue
            values = evaluate(function, self.offsets, points)
            for point in points[np.argsort(values)[: min(20, np.count_nonzero(values <= 0))]]:
                bounds = enclose(function, {x: (u, u) for x, u in zip(self.offsets, point)})
                if bounds.defined and (bounds.high < 0 or (bounds.high == 0 and not may_vanish)):
                    return self.verdict("refuted", reason, offset=point)
        return None

    def refutation_near(self, suspect: list[float] | None) -> Verdict | None:
        """A failed proof ends at the edge of a violation, however narrow."""
        if suspect is None:
            return None
        rng, (low, high) = np.random.default_rng(0), np.array(list(self.box.values())).T
        shifts = rng.normal(size=(_SAMPLES, len(low))) * (high - low) * 10 ** rng.uniform(-10, -1, (_SAMPLES, 1))
        return self.refutation(np.vstack([suspect, suspect + shifts]).clip(low * (1 - 1e-12), high * (1 - 1e-12)))

    def obstacle(self, max_boxes: int) -> str | None:
        """What keeps Lyapunov's theorem from applying, whatever the signs."""
        if resolved(self.height, Enclosure(self.box)).has(*(JUMPS if self.discrete else KINKS)):
            return "V may have a jump in the box." if self.discrete else "V may not be differentiable in the box."
        tiny = Enclosure({x: (-1e-9 * (high - low), 1e-9 * (high - low)) for x, (low, high) in self.box.items()})
        if self.discrete and any(resolved(tree, tiny).has(*JUMPS) for tree in self.law):
            return "The step may jump at the equilibrium."
        trees = (self.height, self.change, *self.law)
        if not holds_on_box(lambda piece: all(piece(tree).defined for tree in trees), self.box, max_boxes):
            return "V or the system may be undefined somewhere in the box."
        return None

    def failure(self, claim: Positivity, reason: str) -> Verdict:
        refuted = self.refutation_near(claim.suspect)
        return self.verdict("undecided", reason) if refuted is None else refuted

    def run(self, max_boxes: int) -> Verdict:
        samples = self.samples()
        if (refuted := self.refutation(samples)) is not None:
            return refuted
        if obstacle := self.obstacle(max_boxes):
            return self.verdict("undecided", obstacle)
        height, fall = (Positivity(function, self.box, max_boxes) for function in (self.height, -self.plain_change))
        if not height.is_definite():
            return self.failure(height, "V was not proved to be above its value at the equilibrium.")
        if fall.is_definite():
            return self.verdict("proved", "V is positive definite and falls: asymptotically stable.", True)
        if (refuted := self.refutation_near(fall.suspect)) is not None:
            return refuted
        if fall.is_semidefinite():
            return self.verdict("proved", "V is positive definite and never rises: stable.")
        return self.failure(fall, "V was not proved never to rise. Try a smaller box, or raise max_boxes.")


def _resting_point(equilibrium: Any, system: System, box: np.ndarray) -> list[sp.Expr]:
    values = getattr(equilibrium, "point", [0] * len(system.states) if equilibrium is None else equilibrium)
    if isinstance(values, Mapping):
        by_name = {str(key): value for key, value in values.items()}
        values = [by_name[state.name] for state in system.states if state.name in by_name]
    if np.shape(values) != (len(system.states),):
        raise SettingError(f"equilibrium must give a value for each of {system.states}, not {equilibrium!r}.")
    point = [exact(value) for value in values]
    if not all(value.is_number and low <= float(value) <= high for value, low, high in zip(point, *box)):
        raise SettingError(f"The equilibrium {tuple(point)} must lie in the box.")
    return point


def check_lyapunov(
    candidate: sp.Expr | str,
    system: Any,
    ranges: Ranges | tuple[float, float],
    *,
    equilibrium: Any = None,
    inputs: Mapping[Any, float] | None = None,
    discrete: bool | None = None,
    max_boxes: int = 10_000,
) -> Verdict:
    """Whether, on a box, `candidate` is least at the equilibrium alone and never rises along trajectories.

    `system`, `ranges`, `inputs` and `discrete` are as in `equilibria`. The equilibrium is the origin unless given;
    a proof needs it exactly, as sympy numbers or short decimals. Floats are read as the decimals that they print as.

    >>> verdict = check_lyapunov("x^2 + y^2", {"x": "y - x^3", "y": "-x - y^3"}, (-1, 1))
    >>> verdict.status, verdict.asymptotic
    ('proved', True)
    """
    if not isinstance(max_boxes, Integral) or max_boxes < 1:
        raise SettingError(f"max_boxes must be a whole number of at least 1, not {max_boxes!r}.")
    read = read_system(system, inputs, discrete)
    box, function = read.box(ranges), read_formula(candidate, symbols=read.states)
    if not isinstance(function, sp.Expr) or function.is_Matrix:
        raise SettingError(f"The candidate must be one formula, not {candidate!r}.")
    known = {str(key): exact(value) for key, value in (inputs or {}).items()} | {x.name: x for x in read.states}
    if strangers := sorted(symbol.name for symbol in function.free_symbols if symbol.name not in known):
        raise SettingError(f"The candidate uses {strangers}, which are neither states nor inputs.")
    function = substituted(function, {symbol: known[symbol.name] for symbol in function.free_symbols})
    check = _Check(function, read, _resting_point(equilibrium, read, box), box)
    drift = check.drift()
    if not any(value != 0 for value in drift):
        return check.run(max_boxes)
    if not all(value.is_finite and abs(value) < 1e-8 * width for value, width in zip(drift, box[1] - box[0])):
        raise SettingError(f"{tuple(check.rest)} is not an equilibrium: the system moves by {tuple(drift)} there.")
    # Close to a rounded equilibrium V does rise, through no fault of its own, so only points further out count.
    samples = check.samples()
    refuted = check.refutation(samples[(abs(samples) > 1e-3 * (box[1] - box[0])).any(axis=1)])
    return check.verdict("undecided", "A proof needs the equilibrium exactly.") if refuted is None else refuted
