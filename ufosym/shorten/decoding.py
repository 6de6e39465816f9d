"""Finds the simple form of a long formula from its values, and checks it at high precision."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import sympy as sp

from ufosym.algebra.comparison import Pair
from ufosym.algebra.equivalence import proves
from ufosym.algebra.simplification import simplified, simplify_on_domain
from ufosym.algebra.terms.conversion import holds_complex
from ufosym.core.errors import UnsupportedError
from ufosym.core.trees import size, symbols_of
from ufosym.fitting.budget import Budget
from ufosym.fitting.dataset import Dataset
from ufosym.mold.pool import Pool
from ufosym.numerics.branches import cover_branches
from ufosym.numerics.evaluation import evaluate
from ufosym.numerics.ranges import Box
from ufosym.numerics.sampling import is_in_general_position, on_edges, scattered, yardstick
from ufosym.search.discovery import discover
from ufosym.search.problem import Problem
from ufosym.shorten.decoding_parts import Recogniser
from ufosym.shorten.decoding_points import Domain
from ufosym.syntax.numbers import without_decimals

_POINTS, _RECOGNITION_POINTS, _SEARCH_POINTS, _FEWEST_POINTS = 768, 64, 256, 8
_ATTEMPTS, _PASSES, _SUSPECTS, _SPECIAL_POINTS = 3, 4, 8, 10
_LARGEST_FOUND = 80
_DECIMAL_ERROR = 1e-12  # Decimals are recovered from values in doubles, so their last digits are not known.


@dataclass(frozen=True)
class Searching:
    """How to search: with `effort`, or with `glance` where the formula already looks finished."""

    rng: np.random.Generator
    effort: float
    glance: float
    pool: Pool = field(default_factory=Pool)
    threads: int = 1


class _Decoder:
    def __init__(self, expr: sp.Expr, box: Box, rng: np.random.Generator) -> None:
        self.expr, self.box, self.rng, self.symbols = expr, box, rng, symbols_of(expr)
        domain = Domain(expr, self.symbols, box, rng)
        self.branches = cover_branches([expr], self.symbols, box)
        self.X, self.noise = domain.quietest_first(domain.points(_POINTS, self.branches.points))
        self.y = evaluate(expr, self.symbols, self.X)
        self.best = expr

    def errors(self, candidate: sp.Expr) -> np.ndarray:
        """At each point, the difference in doubles as a multiple of what rounding explains."""
        errors = np.abs(evaluate(candidate, self.symbols, self.X) - self.y) / yardstick(self.y)
        return np.nan_to_num(errors / (1e-15 + self.noise), nan=np.inf)

    def is_equal(self, candidate: sp.Expr) -> bool:
        """At high precision: in every branch, where doubles differ most, at many scales and at special values."""
        if not all(map(candidate.has, self.branches.undecided)):  # No point was found that would show the loss.
            return proves(self.expr, candidate, self.box)
        worst = self.X[np.argsort(-self.errors(candidate), kind="stable")[:_SUSPECTS]]
        points = [dict(zip(self.symbols, row)) for row in (*worst.tolist(), *self.X[: _SUSPECTS // 2].tolist())]
        pair, agreed = Pair(self.expr, candidate, self.symbols, _DECIMAL_ERROR, via_complex=True), False
        points += scattered(self.symbols, self.box, 78 if size(self.expr) < 60 else 39, landmarks=pair.landmarks())
        special = on_edges(self.symbols, self.box, _SPECIAL_POINTS, pair.landmarks())
        branches = self.branches.points + cover_branches([candidate], self.symbols, self.box).points
        for at, point in enumerate([*points, *branches, *special]):
            found = pair.difference(point, at < len(points) or is_in_general_position(point, self.symbols))
            if found and found[0] is not None:  # The candidate may be real in more places.
                return False
            agreed |= found == []
        return agreed

    def offer(self, candidate: sp.Expr) -> bool:
        """Keeps a shorter formula. False if it was refuted."""
        if size(candidate) < size(self.best):
            if not self.is_equal(candidate):
                return False
            self.best = candidate
        return True

    def recognised(self, current: sp.Expr, X: np.ndarray) -> Iterator[sp.Expr]:
        """Ever shorter forms that agree on X. Simplifying brings out parts that the next pass can recognise."""
        recogniser = Recogniser(self.symbols, X)
        for _ in range(_PASSES):
            shorter = recogniser.shorten(current)
            while size(again := recogniser.shorten(shorter)) < size(shorter):
                shorter = again
            yield shorter
            tidied = simplify_on_domain(shorter, self.box)
            if tidied in (shorter, current):
                return
            yield (current := tidied)

    def recognise(self) -> None:
        X = np.resize(self.X, (_RECOGNITION_POINTS, len(self.symbols)))
        for _ in range(_ATTEMPTS):
            forms = sorted(self.recognised(self.best, X), key=size)
            if self.offer(forms[0]):
                return
            # A kink or a branch may lie outside the points: try again with some from there.
            missed = self.X[(self.errors(forms[0]) > 1e5) & (self.noise < 1e-11)][:16]
            if not len(missed):
                return
            X = np.vstack([X, missed])

    def search(self, searching: Searching) -> None:
        """The values alone may give away a form that no part does."""
        X, effort = self.X[:_SEARCH_POINTS], searching.glance if _looks_finished(self.best) else searching.effort
        largest = min(size(self.best) + 4, _LARGEST_FOUND)  # Simplifying may still take a few nodes off.
        problem = Problem(
            Dataset(X, evaluate(self.best, self.symbols, X), tuple(self.symbols)), pool=searching.pool, max_size=largest
        )
        _, found = discover(problem, Budget(effort), int(self.rng.integers(2**31)), searching.threads).chosen
        if not self.expr.has(sp.Float):
            found = without_decimals(found)
        if np.median(self.errors(found)) < 1e5:
            self.offer(min(self.recognised(found, X[:_RECOGNITION_POINTS]), key=size))


def _nesting(expr: sp.Basic) -> int:
    return expr.is_Function + max(map(_nesting, expr.args), default=0)


def _looks_finished(expr: sp.Expr) -> bool:
    """Whether each symbol occurs so seldom, and functions nest so little, that a long search is unlikely to gain."""
    uses = sum(part.is_Symbol for part in sp.preorder_traversal(expr))
    return uses <= 2 * len(expr.free_symbols) and _nesting(expr) <= 1


def _by_values(expr: sp.Expr, box: Box, searching: Searching) -> sp.Expr:
    decoder = _Decoder(expr, box, searching.rng)
    if len(decoder.X) >= (_FEWEST_POINTS if decoder.symbols else 1):  # A few points would pass for anything.
        decoder.recognise()
    if decoder.best is expr or not _looks_finished(decoder.best):
        decoder.best = min(decoder.best, simplified(expr, box), key=size)
    symbols = len(decoder.best.free_symbols)
    if searching.effort and symbols and len(decoder.X) >= _FEWEST_POINTS and size(decoder.best) > 2 * symbols + 1:
        decoder.search(searching)
    return decoder.best if size(decoder.best) < size(expr) else expr


def shortest_equal(tree: sp.Basic, box: Box, searching: Searching) -> sp.Basic:
    """The shortest equal formula found by recognising parts, simplifying and searching; else the tree itself."""
    if tree.is_Relational:
        tree = tree.func(*(shortest_equal(side, box, searching) for side in tree.args), evaluate=False)
        return short if (short := simplified(tree, box)).is_Relational else tree
    if isinstance(tree, sp.Expr) and not tree.is_Atom and not holds_complex(tree):
        with np.errstate(all="ignore"), suppress(UnsupportedError):  # An unknown function has no values to go by.
            return _by_values(tree, box, searching)
    return simplified(tree, box)
