"""Tells a true difference between two formulas at a point from the noise of rounding."""

import random
from collections.abc import Sequence
from typing import Any

import mpmath
import sympy as sp

from ufosym.algebra.bridge import holds_complex
from ufosym.core.multiprecision import Disturbance, Evaluator, OutOfReach
from ufosym.core.sampling import Point

DIGITS, _MOST_DIGITS = 60, 1000
_SATURATING = (sp.tanh, sp.coth, sp.erf, sp.erfc)


def _gap(a: Any, b: Any) -> Any:
    return mpmath.fsub(a, b, prec=53)


def _is_real(values: list[Any]) -> list[bool]:
    return [value is not None for value in values]


class Pair:
    """Two formulas, evaluated together. If they hold Floats, a relative gap of `float_error` is allowed as well."""

    def __init__(self, a: sp.Expr, b: sp.Expr, symbols: Sequence[sp.Symbol], float_error: float = 0.0) -> None:
        self.evaluator = Evaluator((a, b), symbols, holds_complex(a) or holds_complex(b), stand_ins=True)
        self.floats = {place: node._prec for place, node in enumerate(self.evaluator.nodes) if node.is_Float}
        self.float_error = float_error

    def landmarks(self) -> list[float]:
        """The sizes of the formulas' numbers."""
        return sorted(abs(float(node)) for node in self.evaluator.nodes if node.is_Number and node.is_finite)

    def values(self, point: Point, digits: int = DIGITS, disturb: Disturbance | None = None) -> list[Any]:
        """None for a formula that is not real at the point."""
        with mpmath.workdps(digits):
            found = self.evaluator(point, disturb)
        return [value if value is None or mpmath.isfinite(value) else None for value in found]

    def difference(self, point: Point, is_generic: bool = True) -> list[Any] | None:
        """The two values if they truly differ, an empty list if they agree, and None if the point says nothing."""
        try:
            a, b = values = self.values(point)
            if not any(_is_real(values)) or not (is_generic or all(_is_real(values))):
                return None
            if all(_is_real(values)) and abs(_gap(a, b)) <= abs(a) * 10.0 ** (5 - DIGITS):
                return []
            digits = DIGITS + int(2 * min(self._spread(point), _MOST_DIGITS))
            if digits > _MOST_DIGITS:
                found, digits = self._despite_jolts(point, values), DIGITS
            else:
                found = self._at_rising_precision(point, values, digits, is_generic)
            if found and all(_is_real(found)) and abs(_gap(*found)) <= self.float_slack(point, found, digits):
                return []
            return found
        except OutOfReach:
            return None

    def _spread(self, point: Point) -> float:
        """About how many digits lie between 1 and the largest or smallest thing computed, and so could cancel."""
        with mpmath.workdps(DIGITS):
            values = self.evaluator.trace(point)
        places, nodes = self.evaluator.places, self.evaluator.nodes
        saturating = [abs(values[places[node.args[0]]] or 0) for node in nodes if node.func in _SATURATING]
        numbers = [u for u in values if isinstance(u, mpmath.mpf | mpmath.mpc) and u and mpmath.isfinite(u)]
        orders = [min(abs(mpmath.mag(u)), 10**6) * 0.31 for u in numbers]
        return float(max([0, *orders, *(u + u**2 / 2 for u in saturating)]))

    def _at_rising_precision(self, point: Point, values: list[Any], digits: int, is_generic: bool) -> list[Any] | None:
        """Rounding noise changes with the precision, while a true difference stays."""
        # Rounding can also push an argument over the edge of a domain or a step, so those get more trials.
        extras = (7, 67) if is_generic and all(_is_real(values)) else range(7, 220, 30)
        trials = [self.values(point, digits + extra) for extra in extras]
        if not all(all(_is_real(trial)) for trial in trials):
            return trials[-1] if all(_is_real(trial) == _is_real(values) for trial in trials) else None
        gaps = [_gap(*trial) for trial in trials]
        if abs(gaps[-1]) <= abs(gaps[0]) * 1e-20:
            return []
        return None if any(abs(gap - gaps[-1]) > abs(gaps[-1]) / 1000 for gap in gaps) else trials[-1]

    def _despite_jolts(self, point: Point, values: list[Any]) -> list[Any] | None:
        """Where no precision would hold all that could cancel, a difference counts if errors in every part leave it."""
        rng, nodes = random.Random(0), self.evaluator.nodes

        def jolted(place: int, value: Any) -> Any:
            is_rounded = nodes[place].args and isinstance(value, mpmath.mpf | mpmath.mpc)
            return value + value * rng.uniform(-1, 1) * 10.0 ** (5 - DIGITS) if is_rounded else value

        for _ in range(8):
            moved = self.values(point, DIGITS, jolted)
            if _is_real(moved) != _is_real(values):
                return None
            if all(_is_real(values)) and abs(_gap(*moved) - _gap(*values)) > abs(_gap(*values)) * 1e-6:
                return None
        return values

    def float_slack(self, point: Point, exact: list[Any], digits: int = DIGITS) -> Any:
        """How far the rounding of the Floats can move the two values."""
        if not self.floats:
            return 0
        slack, rng = self.float_error * abs(exact[0]), random.Random(0)

        def wobbled(place: int, value: Any) -> Any:
            if place not in self.floats:
                return value
            bits = min(self.floats[place], 400 if self.floats[place] > 60 else 53)
            return value + value * rng.choice((-1, 1)) * rng.uniform(2, 4) * 2.0**-bits

        for _ in range(3):
            moved = self.values(point, digits, wobbled)
            slack += 8 * sum(abs(_gap(*both)) for both in zip(moved, exact)) if all(_is_real(moved)) else mpmath.inf
        return slack
