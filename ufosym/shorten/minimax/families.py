"""The forms that are tried: addend + factor * link(P/Q), where P and Q are polynomials in a variable for each input.

The choices for each place come from general rules and from how the function behaves at the ends of its ranges.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.trees import as_float
from ufosym.fitting.minimax import least_squares
from ufosym.shorten.targets import Target

ONE, ZERO, HALF = sp.S.One, sp.S.Zero, sp.S.Half


class Link(NamedTuple):
    """An outer function: its formula, its values, their inverse, and its slope in terms of its value."""

    form: Callable[[sp.Expr], sp.Expr]
    apply: Callable[[np.ndarray], np.ndarray]
    undo: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], Any]


LINKS = {
    "identity": Link(lambda u: u, lambda z: z, lambda v: v, lambda v: 1.0),
    "exp": Link(sp.exp, np.exp, np.log, lambda v: v),
    "sqrt": Link(sp.sqrt, np.sqrt, lambda v: np.where(v < 0, np.nan, v * v), lambda v: 0.5 / v),
    "square": Link(lambda u: u**2, np.square, np.sqrt, lambda v: 2 * np.sqrt(v)),
    "log": Link(sp.log, np.log, np.exp, lambda v: np.exp(-v)),
    "tanh": Link(sp.tanh, np.tanh, np.arctanh, lambda v: 1 - v * v),
}


@dataclass(frozen=True)
class Family:
    """The factor is the product of `powers` and `growths`, which like `variables` have an entry for each input.

    P is a sum of polynomials, each times one of the `carriers`, such as 1 and log(x). Without `divides`, Q is 1.
    """

    variables: tuple[sp.Expr, ...]
    powers: tuple[sp.Expr, ...]
    growths: tuple[sp.Expr, ...]
    link: str = "identity"
    addend: sp.Expr = ZERO
    carriers: tuple[sp.Expr, ...] = (ONE,)
    divides: bool = True

    @classmethod
    def plain(cls, symbols: list[sp.Symbol]) -> "Family":
        return cls(tuple(symbols), (ONE,) * len(symbols), (ONE,) * len(symbols))

    @property
    def parts(self) -> tuple[sp.Expr, ...]:
        return (*self.variables, *self.powers, *self.growths, self.addend, *self.carriers)

    def with_entry(self, field: str, column: int, entry: sp.Expr) -> "Family":
        entries = getattr(self, field)
        changes: dict[str, Any] = {field: (*entries[:column], entry, *entries[column + 1 :])}
        return replace(self, **changes)

    def with_number(self, old: sp.Float, new: float) -> "Family":
        def changed(parts: tuple[sp.Expr, ...]) -> tuple[sp.Expr, ...]:
            return tuple(part.xreplace({old: as_float(new)}) for part in parts)

        groups = map(changed, (self.variables, self.powers, self.growths))
        return Family(*groups, self.link, *changed((self.addend,)), changed(self.carriers), self.divides)  # type: ignore


_SHIFTS = (0.01, 0.1, 1.0)  # How far beyond an end a branch point is first tried, as shares of the range.
_NEAR = 0.5  # 1 and -1 are tried as branch points if they lie within this many widths of the range.
_NEGLIGIBLE = 1e-20
_END_ROWS = 12  # The rows nearest an end, from which the behaviour there is estimated.


def _simple(value: float) -> sp.Expr:
    """The nearest whole number or half if it is close, as the exponents of asymptotes usually are."""
    half = round(2 * value) / 2
    return sp.Rational(half) if abs(value - half) < 0.12 * max(abs(half), 0.5) and abs(half) < 10 else _short(value)


def _short(value: float) -> sp.Float:
    return as_float(float(f"{value:.6g}"))


class _Axis:
    """One input, and what the function does along it."""

    def __init__(self, target: Target, column: int) -> None:
        X, y, _ = target.fitted
        order = np.argsort(X[:, column])
        self.symbol, self.x, self.y, self.is_alone = target.symbols[column], X[order, column], y[order], X.shape[1] == 1
        self.low, self.high = target.ends[:, column].tolist()
        self.width = self.high - self.low

    def distances(self) -> Iterator[tuple[sp.Expr, np.ndarray]]:
        """From 0, 1 and -1, where special functions have their singularities, if they lie at or beyond an end."""
        for point in (0, 1, -1):
            gap = max(self.low - point, point - self.high)
            if gap >= 0 and (point == 0 or gap <= _NEAR * self.width):
                yield (self.symbol - point) * (1 if point <= self.low else -1), np.abs(self.x - point)

    def variables(self) -> Iterator[sp.Expr]:
        x, reach = self.symbol, max(-self.low, self.high)
        yield from (x, x**2, x - _short(self.low / 2 + self.high / 2))
        for u, _ in self.distances():
            yield from (u, 1 / u, sp.sqrt(u), 1 / sp.sqrt(u), sp.log(u), 1 / u**2, u ** as_float(0.3))
        if self.low >= -1 and self.high <= 1:
            yield from (sp.sqrt(1 - x**2), sp.log(1 - x**2))
        for shift in _SHIFTS:
            for u in (x + _short(shift * self.width - self.low), _short(self.high + shift * self.width) - x):
                yield from (sp.log(u), sp.sqrt(u), 1 / u)
        yield from (sp.exp(_short(rate / self.width) * x) for rate in (-3, 3) if reach < 30 * self.width)
        yield from (sp.sqrt(x**2 + _short((share * reach) ** 2)) for share in (0.05, 0.3) if self.low * self.high <= 0)

    def _end_fit(self, rows: np.ndarray, values: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        """The weights of the columns in a fit, with an intercept, on those of the rows where all are defined."""
        table = np.column_stack([*columns, np.ones(len(values)), values])[rows]
        table = table[np.isfinite(table).all(axis=1)]
        if len(table) < table.shape[1] or not self.is_alone:
            return np.full(len(columns), math.nan)
        return least_squares(table[:, :-1], table[:, -1])[:-1]

    def _ends(self, u: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows nearest to a point and farthest from it, each with the quantity that is small there."""
        order = np.argsort(u)
        yield order[: max(_END_ROWS, len(u) // 8)], u
        yield order[-max(_END_ROWS, len(u) // 4) :], 1 / u

    def powers(self) -> Iterator[sp.Expr]:
        yield from (ONE, self.symbol)
        for u, values in self.distances():
            yield from (u**exponent for exponent in ((1, -1, HALF, -HALF) if u.is_Symbol else (1, HALF, -HALF)))
            for rows, small in self._ends(values):
                exponent = self._end_fit(rows, np.log(np.abs(self.y)), np.log(values), small)[0]
                yield u ** _simple(exponent) if abs(exponent) < 50 else ONE
            yield sp.log(u)

    def growths(self) -> Iterator[sp.Expr]:
        """Exponentials of the power of the input that explains the far end best."""
        yield ONE
        x, size = self.symbol, np.abs(self.x)
        rows = np.argsort(size)[-max(_END_ROWS, len(size) // 3) :]
        for exponent in (ONE, 2 * ONE, 3 * HALF, -ONE):
            near = np.argsort(size)[: len(rows)] if exponent < 0 else rows
            powers = self.x ** float(exponent)
            small = size if exponent < 0 else 1 / size
            rate = self._end_fit(near, np.log(np.abs(self.y)), powers, np.log(size), small)[0]
            if 1 < abs(rate) * np.ptp(powers) < 1400:  # Less is not worth an exponential, and more would overflow.
                yield sp.exp(_simple(rate) * x**exponent)

    def addends(self) -> Iterator[sp.Expr]:
        """A logarithm, or a limit of 1 or -1, that the function follows at an end."""
        yield ZERO
        for u, values in self.distances():
            for rows, small in self._ends(values):
                weight = self._end_fit(rows, self.y, np.log(values), small)[0]
                if abs(weight) * np.ptp(np.log(values)) > 0.05 * np.ptp(self.y) and math.isfinite(weight):
                    yield _simple(weight) * sp.log(u)
        yield from (sp.Integer(limit) for limit in (1, -1) if self.is_alone and min(abs(self.y[[0, -1]] - limit)) < 0.1)

    def carriers(self) -> Iterator[tuple[sp.Expr, ...]]:
        yield (ONE,)
        if not self.is_alone:
            return
        for u, values in self.distances():
            # A function such as u*log(u) has a value at its singularity, where the logarithm alone has none.
            held = u if values.all() else sp.Max(as_float(_NEGLIGIBLE), u, evaluate=False)
            yield from ((ONE, sp.log(held)), (ONE, sp.sqrt(u)))
        yield from ((ONE, sp.exp(-(self.symbol**power))) for power in (1, 2) if max(-self.low, self.high) < 40)
        turns = self.x[1:-1][np.diff(np.sign(np.diff(self.y))) != 0]
        turns = turns[np.diff(turns, prepend=-math.inf) > 1e-3 * self.width]
        for exponent in (ONE, 3 * HALF, 2 * ONE) if len(turns) >= 2 else ():
            # A wave turns once in each half period, so the last two turns give its frequency.
            side = 1 if self.high >= -self.low or exponent is ONE else -1
            last = np.sort(side * turns)[-2:] ** float(exponent)
            if last[1] > last[0]:
                phase = _simple(math.pi / (last[1] - last[0])) * (side * self.symbol) ** exponent
                yield from ((sp.cos(phase), sp.sin(phase)), (ONE, sp.cos(phase), sp.sin(phase)))


class Choices:
    """What each place in a family may hold, using only the `functions` that are allowed."""

    def __init__(self, target: Target, functions: Collection[str]) -> None:
        def permitted(*parts: sp.Expr) -> bool:
            calls = {call.func.__name__ for part in parts for call in part.atoms(sp.Function)}
            return calls <= set(functions)

        axes = {k: _Axis(target, k) for k in range(len(target.symbols)) if target.ends[0, k] < target.ends[1, k]}
        self.entries = [
            (field, k, entry)
            for field in ("variables", "powers", "growths")
            for k, axis in axes.items()
            for entry in dict.fromkeys(getattr(axis, field)())
            if permitted(entry)
        ]
        self.links = [name for name, link in LINKS.items() if permitted(link.form(sp.Dummy()))]
        self.addends = [addend for axis in axes.values() for addend in axis.addends() if permitted(addend)]
        self.carriers = [carriers for axis in axes.values() for carriers in axis.carriers() if permitted(*carriers)]
        self.plain = Family.plain(target.symbols)

    def starts(self) -> list[Family]:
        """Plain ratios and polynomials, and forms that no single change leads to: odd functions and power laws."""
        plain, symbols = self.plain, self.plain.variables
        families = [plain, replace(plain, variables=tuple(x**2 for x in symbols), powers=symbols)][
            : 1 + (len(symbols) == 1)
        ]
        if "exp" in self.links:
            logs = [sp.log(x) if ("variables", k, sp.log(x)) in self.entries else x for k, x in enumerate(symbols)]
            families.append(replace(plain, variables=tuple(logs), link="exp"))
        return [*families, *(replace(family, divides=False) for family in families)]

    def neighbours(self, family: Family) -> Iterator[Family]:
        """The families that differ from it in one place."""
        yield from (family.with_entry(*entry) for entry in self.entries)
        yield from (replace(family, link=link) for link in self.links)
        yield from (replace(family, addend=addend) for addend in self.addends)
        yield from (replace(family, carriers=carriers) for carriers in self.carriers)
        yield replace(family, divides=not family.divides)
