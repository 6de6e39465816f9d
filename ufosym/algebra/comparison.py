"""Tells a true difference at a point, between two formulas or the sides of an equation, from the noise of rounding."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import sympy as sp

from ufosym.algebra.terms.conversion import holds_complex
from ufosym.numerics.multiprecision import Disturbance, Evaluator, OutOfReach, context
from ufosym.numerics.sampling import Point

DIGITS, _MOST_EXTRA_DIGITS, _MOST_DIGITS = 60, 240, 1000
_NUDGE, _FLOAT_NUDGE = 1e-30, 1e-13  # Relative to a root: more than its error, and less than a true difference.
_MOST_BRACKETS = 8
_SURELY_IMAGINARY = 1e-20  # Far above the rounding error at 60 digits.
_SATURATING = (sp.tanh, sp.coth, sp.erf, sp.erfc)


def _gap(a: Any, b: Any) -> Any:
    return context().fsub(a, b, prec=53)


def _have_values(values: list[Any]) -> list[bool]:
    return [value is not None for value in values]


class Pair:
    """Two formulas, evaluated together. If they hold Floats, a relative gap of `float_error` is allowed as well.

    With `via_complex`, a formula has sympy's value, which can be real though a part is not. Otherwise every part must
    be real. Formulas that are about complex numbers are compared at their complex values too.
    """

    def __init__(
        self, a: sp.Expr, b: sp.Expr, symbols: Sequence[sp.Symbol], float_error: float = 0.0, via_complex: bool = False
    ) -> None:
        self.is_complex = holds_complex(a) or holds_complex(b)
        self.evaluator = Evaluator((a, b), symbols, via_complex or self.is_complex, stand_ins=True)
        self.floats = {place: node._prec for place, node in enumerate(self.evaluator.nodes) if node.is_Float}
        self.float_error = float_error
        self.digits = DIGITS + min(self._constant_digits(), _MOST_EXTRA_DIGITS)
        self.noise = 10.0 ** (5 - self.digits)

    def _constant_digits(self) -> int:
        """The digits that it takes to see the effect of a constant such as exp(-200) or 1 + 1/10**70."""
        nodes = self.evaluator.nodes
        bits = [max(abs(node.p), node.q).bit_length() for node in nodes if node.is_Rational]
        with suppress(OutOfReach):
            constants = [node for node in nodes if not node.is_Rational and getattr(node, "is_number", False)]
            bits += [abs(context().mag(u)) for u in Evaluator(constants, ())({}) if u and context().isfinite(u)]
        return int(0.31 * min(max(bits, default=0), 10**6))

    def landmarks(self) -> list[float]:
        """The sizes of the formulas' numbers."""
        return sorted(abs(float(node)) for node in self.evaluator.nodes if node.is_Number and node.is_finite)

    def values(self, point: Point, digits: int = DIGITS, disturb: Disturbance | None = None) -> list[Any]:
        """None for a formula that has no value at the point."""
        with context().workdps(digits):
            found = self.evaluator(point, disturb)
        found = [value if value is None or context().isfinite(value) else None for value in found]
        if self.is_complex or context().mpc not in map(type, found):
            return found
        return [
            None if value is None or self._is_imaginary(point, k, value, digits) else value.real
            for k, value in enumerate(found)
        ]

    def _is_imaginary(self, point: Point, side: int, value: Any, digits: int) -> bool:
        """Imaginary parts that cancel leave a rounding error, which more digits shrink."""
        if not value.imag or abs(value.imag) > _SURELY_IMAGINARY * max(1, abs(value.real)):
            return bool(value.imag)
        with context().workdps(digits + 30):
            finer = self.evaluator(point)[side]
        return finer is None or abs(finer.imag) > abs(value.imag) * 1e-15

    def difference(self, point: Point, is_generic: bool = True) -> list[Any] | None:
        """The two values if they truly differ, an empty list if they agree, and None if the point says nothing."""
        try:
            a, b = values = self.values(point, self.digits)
            if not any(_have_values(values)) or not (is_generic or all(_have_values(values))):
                return None
            if all(_have_values(values)) and abs(_gap(a, b)) <= abs(a) * self.noise:
                return []
            digits = self.digits + int(2 * min(self.spread(point), _MOST_DIGITS))
            if digits > _MOST_DIGITS:
                found, digits = self._despite_perturbation(point, values), self.digits
            else:
                found = self._at_rising_precision(point, values, digits, is_generic)
            if found and all(_have_values(found)) and abs(_gap(*found)) <= self._float_slack(point, found, digits):
                return []
            return found
        except OutOfReach:
            return None

    def spread(self, point: Point) -> float:
        """About how many digits lie between 1 and the largest or smallest thing computed, and so could cancel."""
        with context().workdps(DIGITS):
            values = self.evaluator.trace(point)
        places, nodes = self.evaluator.places, self.evaluator.nodes
        saturating = [abs(values[places[node.args[0]]] or 0) for node in nodes if node.func in _SATURATING]
        numbers = [u for u in values if isinstance(u, context().mpf | context().mpc) and u and context().isfinite(u)]
        orders = [min(abs(context().mag(u)), 10**6) * 0.31 for u in numbers]
        return float(max([0, *orders, *(u + u**2 / 2 for u in saturating)]))

    def _at_rising_precision(self, point: Point, values: list[Any], digits: int, is_generic: bool) -> list[Any] | None:
        """Rounding noise changes with the precision, while a true difference stays."""
        # Rounding can also push an argument over the edge of a domain or a step, so those get more trials.
        extras = (7, 67) if is_generic and all(_have_values(values)) else range(7, 220, 30)
        trials = [self.values(point, digits + extra) for extra in extras]
        if not all(all(_have_values(trial)) for trial in trials):
            return trials[-1] if all(_have_values(trial) == _have_values(values) for trial in trials) else None
        gaps = [_gap(*trial) for trial in trials]
        if abs(gaps[-1]) <= abs(gaps[0]) * 1e-20:
            return []
        return None if any(abs(gap - gaps[-1]) > abs(gaps[-1]) / 1000 for gap in gaps) else trials[-1]

    def _despite_perturbation(self, point: Point, values: list[Any]) -> list[Any] | None:
        """Where no precision would hold all that could cancel, a difference counts if errors in every part leave it."""
        rng, nodes = random.Random(0), self.evaluator.nodes

        def perturbed(place: int, value: Any) -> Any:
            is_rounded = nodes[place].args and isinstance(value, context().mpf | context().mpc)
            return value + value * rng.uniform(-1, 1) * self.noise if is_rounded else value

        for _ in range(8):
            moved = self.values(point, self.digits, perturbed)
            if _have_values(moved) != _have_values(values):
                return None
            if all(_have_values(values)) and abs(_gap(*moved) - _gap(*values)) > abs(_gap(*values)) * 1e-6:
                return None
        return values

    def _float_slack(self, point: Point, exact: list[Any], digits: int = DIGITS) -> Any:
        """How far the rounding of the Floats can move the two values."""
        if not self.floats:
            return 0
        slack, rng = self.float_error * abs(exact[0]), random.Random(0)

        def rerounded(place: int, value: Any) -> Any:
            if place not in self.floats:
                return value
            bits = min(self.floats[place], 400 if self.floats[place] > 60 else 53)
            return value + value * rng.choice((-1, 1)) * rng.uniform(2, 4) * 2.0**-bits

        for _ in range(3):
            moved = self.values(point, digits, rerounded)
            slack += (
                8 * sum(abs(_gap(*both)) for both in zip(moved, exact)) if all(_have_values(moved)) else context().inf
            )
        return slack


class Equation:
    """Finds and tests solutions. No tolerance is absolute, so the scale of the sides does not matter."""

    def __init__(self, equation: sp.Eq, symbols: Sequence[sp.Symbol]) -> None:
        self.pair = Pair(equation.lhs - equation.rhs, sp.S.Zero, symbols, via_complex=True)

    def _residual(self, point: Point) -> Any:
        try:
            return self.pair.values(point)[0]
        except OutOfReach:
            return None

    def _beside(self, point: Point, symbol: sp.Symbol, nudge: float = _NUDGE) -> list[Any]:
        """The residuals to either side, of those that are real."""
        with context().workdps(DIGITS):
            at = context().mpmathify(point[symbol])
            moved = [at + side * nudge * (abs(at) + nudge) for side in (1, -1)]
        return [found for u in moved if (found := self._residual(point | {symbol: u})) is not None]

    def fails_at(self, root: Point, symbol: sp.Symbol, is_rounded: bool) -> bool:
        """Whether it is false by more than an error in `symbol` explains. That is more if Floats gave the root."""
        if not (found := self.pair.difference(root)):
            return False
        is_exact = not is_rounded and not isinstance(root[symbol], context().mpf)
        beside = [] if is_exact else self._beside(root, symbol, _FLOAT_NUDGE if is_rounded else _NUDGE)
        return not beside or (found[0] is not None and all(abs(found[0]) > 2 * abs(u - found[0]) for u in beside))

    def roots(self, symbol: sp.Symbol, points: list[Point]) -> Iterator[Point]:
        """Solutions found by moving one symbol of a few sampled points."""
        stops = sorted({point[symbol] for point in points if not isinstance(point[symbol], complex)})
        stops = [stop for k, stop in enumerate(stops) if k % 2 == 0 or stop % 1 == 0]
        for start in points[: 3 if len(points[0]) > 1 else 1]:
            profile = [(stop, self._residual(start | {symbol: stop})) for stop in stops]
            for stop, residual in profile:
                if residual == 0 and self.pair.spread(start | {symbol: stop}) < DIGITS / 2:  # Not 1 - tanh(1000).
                    yield start | {symbol: stop}
            signs = [(stop, u) for stop, u in profile if not isinstance(u, context().mpc) and not symbol.is_integer]
            crossings = [(a, b) for (a, u), (b, v) in itertools.pairwise(signs) if u and v and u * v < 0]
            for bracket in sorted(crossings, key=lambda ends: abs(ends[0]))[:_MOST_BRACKETS]:
                yield from self._root_between(start, symbol, bracket)

    def _root_between(self, start: Point, symbol: sp.Symbol, bracket: tuple[float, float]) -> Iterator[Point]:
        """Nothing if the sign changes at a pole, a jump or a gap."""
        scale = self._residual(start | {symbol: bracket[0]})
        with context().workdps(DIGITS):
            try:
                at = context().findroot(
                    lambda u: self._residual(start | {symbol: u}) / scale, bracket, solver="anderson", verify=False
                )
            except (TypeError, ZeroDivisionError):
                return
        root = start | {symbol: at}
        if bracket[0] <= at <= bracket[1] and (left := self._residual(root)) is not None:
            beside = self._beside(root, symbol)
            if beside and abs(left) < 1e-10 * min(map(abs, beside)):
                yield root
