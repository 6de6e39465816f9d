"""Proves that a function which vanishes at the origin is positive on the rest of a box.

Intervals alone cannot: any piece that touches the origin encloses zero. So a small core about the origin is settled
by the function's form, and the rest of the box is split until its enclosures are positive.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, reduce

import sympy as sp

from ufosym.networks.equations.budget import expansion_size
from ufosym.networks.equations.elementary import KINKS
from ufosym.numerics.intervals import Enclosure, Interval, add, holds_on_box, multiply, negate, reciprocal

Box = Mapping[sp.Symbol, tuple[float, float]]

_CORE_HALVINGS = 24
_SMALLEST_PIECE = 2.0**-32
_MOST_TERMS = 5000
_HIGHEST_POWER = 12


def resolved(expr: sp.Basic, enclosure: Enclosure) -> sp.Basic:
    """`expr` with each choice that is the same on the whole box made."""
    if not expr.has(*KINKS):
        return expr
    parts = [resolved(part, enclosure) for part in expr.args]
    if isinstance(expr, sp.Min | sp.Max):
        beats = sp.Ge if isinstance(expr, sp.Max) else sp.Le
        for part in parts:
            if all(other is part or enclosure.truth(beats(part, other, evaluate=False)) for other in parts):
                return part
        return expr.func(*parts, evaluate=False)
    if isinstance(expr, sp.Abs | sp.sign) and not (bounds := enclosure(parts[0])).holds(0) and bounds.defined:
        return (1 if bounds.low > 0 else -1) * (parts[0] if isinstance(expr, sp.Abs) else sp.S.One)
    if isinstance(expr, sp.Piecewise):
        live = [(value, truth) for value, condition in parts if (truth := enclosure.truth(condition)) is not False]
        if live and live[0][1]:
            return live[0][0]
    return expr.func(*parts)


def _is_positive(bounds: Interval) -> bool:
    return bounds.defined and bounds.low > 0


def _is_positive_definite(matrix: list[list[Interval]]) -> bool:
    """Gaussian elimination in intervals: if every pivot is positive, so it is for each symmetric matrix within."""
    while matrix:
        (pivot, *head), *rest = matrix
        if not _is_positive(pivot) or not all(entry.defined for entry in head):
            return False
        ratios = [negate(multiply(entry, reciprocal(pivot))) for entry in head]
        matrix = [[add(a, multiply(ratio, b)) for a, b in zip(row[1:], head)] for row, ratio in zip(rest, ratios)]
    return True


class _Abandoned(Exception):
    """The splitting has closed in on a point where the claim fails or is too tight to prove."""


class Positivity:
    """The claim that `function` is positive on `box` but at the origin, where it is exactly zero.

    After a failed proof, `suspect` is the middle of the piece on which it failed.
    """

    def __init__(self, function: sp.Expr, box: Box, max_boxes: int) -> None:
        self.function, self.box, self.max_boxes = function, box, max_boxes
        self.origin = dict.fromkeys(box, sp.S.Zero)
        self.suspect: list[float] | None = None
        self._ran_out = False
        self._hessians: dict[sp.Expr, list[list[sp.Expr]] | None] = {}

    def is_definite(self) -> bool:
        return self._holds(strict=True)

    def is_semidefinite(self) -> bool:
        """Whether it is proved never negative. A square may factor out, as in -y**2*(x**2 - 1) or (x + y)**2."""
        return not self._ran_out and self._holds(strict=False)  # The same pieces would use up the boxes again.

    def _holds(self, strict: bool) -> bool:
        cores = (
            {x: (low / 2**halvings, high / 2**halvings) for x, (low, high) in self.box.items()}
            for halvings in range(_CORE_HALVINGS)
        )
        core = next((core for core in cores if self._holds_on_core(Enclosure(core), strict)), None)
        if core is None:
            return not strict and self._everywhere(lambda piece: self._holds_on_piece(piece, strict))
        return self._everywhere(lambda piece: _inside(piece, core) or self._holds_on_piece(piece, strict))

    def _everywhere(self, test: Callable[[Enclosure], bool]) -> bool:
        def watched(piece: Enclosure) -> bool:
            if test(piece):
                return True
            self.suspect = [(piece(x).low + piece(x).high) / 2 for x in self.box]
            if all(
                piece(x).high - piece(x).low < _SMALLEST_PIECE * (high - low) for x, (low, high) in self.box.items()
            ):
                raise _Abandoned
            return False

        with suppress(_Abandoned):
            # Symmetric ranges are halved at zero first, which fixes the sign of terms such as x*sin(x).
            hull = {x: (-max(-low, high), max(-low, high)) for x, (low, high) in self.box.items()}
            self._ran_out = not holds_on_box(lambda piece: self._passes(piece, watched), hull, self.max_boxes)
            return not self._ran_out
        return False

    def _passes(self, piece: Enclosure, test: Callable[[Enclosure], bool]) -> bool:
        """The test on that part of a piece of the hull which lies in the box. A mere face belongs to a neighbour."""
        part = {x: (max(low, piece(x).low), min(high, piece(x).high)) for x, (low, high) in self.box.items()}
        return any(low >= high for low, high in part.values()) or test(Enclosure(part))

    def _holds_on_core(self, core: Enclosure, strict: bool) -> bool:
        return self._by_curvature(core) or self._by_leading_terms(core, strict)

    def _by_curvature(self, core: Enclosure) -> bool:
        """By Taylor's theorem: no slope at the origin, and a positive definite Hessian on a convex set about it."""
        function = resolved(self.function, core)
        if function not in self._hessians:
            slopes = None if function.has(*KINKS) else [function.diff(x) for x in self.box]
            flat = slopes is not None and all(sp.expand(slope.xreplace(self.origin)) == 0 for slope in slopes)
            self._hessians[function] = [[slope.diff(x) for x in self.box] for slope in slopes or ()] if flat else None
        hessian = self._hessians[function]
        if hessian is None or not core(function).defined:
            return False
        return _is_positive_definite([[core(entry) for entry in row] for row in hessian])

    @cached_property
    def _expanded(self) -> sp.Expr:
        return multiplied_out(self.function)

    @cached_property
    def _groups(self) -> dict[sp.Expr, sp.Expr]:
        """The function as a sum of even power * cofactor, each term under the lowest such power that divides it."""
        terms = sp.Add.make_args(self._expanded)
        powers = [term.as_powers_dict() for term in terms]
        leads = {
            (int(own[x]), k, x)
            for own in powers
            for k, x in enumerate(self.box)
            if _whole(own[x]) and own[x] % 2 == 0 and not any(own[other] for other in self.box if other != x)
        }
        groups: dict[sp.Expr, sp.Expr] = {}
        for term, own in zip(terms, powers):
            lead = next((x**n for n, _, x in sorted(leads) if _whole(own[x]) and own[x] >= n), sp.S.One)
            groups[lead] = groups.get(lead, sp.S.Zero) + term / lead
        return groups

    def _by_leading_terms(self, core: Enclosure, strict: bool) -> bool:
        """Such as x**4*(1 - x) + y**2: each cofactor positive, and if `strict` a power of every variable."""
        rest = core(self._groups.get(sp.S.One, sp.S.Zero))
        leads = {lead: cofactor for lead, cofactor in self._groups.items() if lead != 1}
        covered = not strict or {lead.base for lead in leads} == set(self.box)
        return covered and rest.defined and rest.low >= 0 and all(_is_positive(core(part)) for part in leads.values())

    @cached_property
    def _forms(self) -> list[sp.Expr]:
        """Equal expressions, any of which may give the tightest enclosure."""
        grouped = sp.Add(*(lead * cofactor for lead, cofactor in self._groups.items()))
        factored = (
            [multiplied_out(self.function, then=sp.factor)] if len(sp.Add.make_args(self._expanded)) <= 20 else []
        )
        return list(dict.fromkeys([*factored, grouped, self.function]))

    @cached_property
    def _slopes(self) -> list[sp.Expr] | None:
        function = min(self._expanded, self.function, key=sp.count_ops)
        return None if self.function.has(*KINKS) else [function.diff(x) for x in self.box]

    def _holds_on_piece(self, piece: Enclosure, strict: bool) -> bool:
        def passes(bounds: Interval) -> bool:
            return bounds.defined and (bounds.low > 0 if strict else bounds.low >= 0)

        if not piece(self.function).defined:
            return False
        return any(passes(piece(form)) for form in self._forms) or passes(self._mean_value_form(piece))

    def _mean_value_form(self, piece: Enclosure) -> Interval:
        """Its excess shrinks with the square of the piece's width."""
        if self._slopes is None:
            return piece(self.function)
        middle = Enclosure({x: ((piece(x).low + piece(x).high) / 2,) * 2 for x in self.box})
        rises = (multiply(piece(slope), add(piece(x), negate(middle(x)))) for x, slope in zip(self.box, self._slopes))
        return reduce(add, rises, middle(self.function))


def _inside(piece: Enclosure, box: Box) -> bool:
    return all(low <= piece(x).low and piece(x).high <= high for x, (low, high) in box.items())


def _whole(exponent: sp.Expr | int) -> bool:
    return isinstance(exponent, int | sp.Integer) and exponent > 0


def multiplied_out(expr: sp.Expr, then: Callable[[sp.Expr], sp.Expr] = lambda polynomial: polynomial) -> sp.Expr:
    """Expanded as a polynomial in its other parts, so that terms cancel; as it is, if that could be huge."""
    dummies: dict[sp.Expr, sp.Symbol] = defaultdict(sp.Dummy)
    skeleton = _skeleton(expr, dummies)
    if expansion_size(skeleton) > _MOST_TERMS:
        return expr
    return then(sp.expand(skeleton)).xreplace({dummy: part for part, dummy in dummies.items()})


def _skeleton(expr: sp.Expr, dummies: dict[sp.Expr, sp.Symbol]) -> sp.Expr:
    if expr.is_Add or expr.is_Mul or (expr.is_Pow and _whole(expr.exp) and expr.exp <= _HIGHEST_POWER):
        return expr.func(*(_skeleton(part, dummies) for part in expr.args))
    return expr if expr.is_Atom else dummies[expr]
