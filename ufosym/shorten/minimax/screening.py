"""Ranks many families by one small fit each, and tunes the constants of the best."""

import itertools
import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

import numpy as np
import sympy as sp

from ufosym.core.trees import size
from ufosym.numerics.evaluation import evaluate
from ufosym.shorten.costs import Cost
from ufosym.shorten.minimax.families import LINKS, Choices, Family
from ufosym.shorten.minimax.ratios import DENOMINATOR, Design, Term, Work
from ufosym.shorten.minimax.writing import horner
from ufosym.shorten.poles import is_refuted, margin_points
from ufosym.shorten.targets import Target

_SCREENED_ROWS, _GROWN_ROWS = 180, 420  # For each input.
# Each pair is for one input, and for several.
_MOST_SCREENED, _MOST_CONSTANTS = (24, 40), (60, 120)
_RIPPLE = (1.45, 2.1)  # The usual ratio of the worst error at equal ripple to the least root mean square error.
_TIE_BREAK = 0.03  # For each node of a part, so that of two families that cost the same the plainer wins.
_TUNING_STEPS = 14
_FIRST_STEP, _AFTER_GAIN, _AFTER_LOSS = 0.3, 1.5, -0.55  # Of the pattern search, in the constant's logarithm.
_KEPT = 20  # Families that go on from the first round of screening to the second.


class Prices:
    """Estimates a formula's cost from its family and its count of coefficients, without building it."""

    def __init__(self, target: Target, cost: Cost) -> None:
        self.target, self.cost = target, cost
        self._of_part, self._of_term = cache(self._part), cache(self._term)
        u = target.symbols[0]
        self._links = {name: cost(link.form(u)) - cost(u) for name, link in LINKS.items()}
        self._division = cost(1 / u) - cost(u)

    def _part(self, part: sp.Expr) -> float:
        if part in (0, 1):
            return 0.0
        needs_clamp = is_refuted(part, self.target, self.target.margins)
        return self.cost(sp.Max(2, part, evaluate=False) if needs_clamp else part) + _TIE_BREAK * size(part)

    def _term(self, variable: sp.Expr) -> float:
        short, long = (horner({(k,): sp.Float(k + 2) for k in range(count)}, [variable], [0]) for count in (3, 5))
        return (self.cost(long) - self.cost(short)) / 2

    def __call__(self, family: Family, count: float) -> float:
        term = sum(map(self._of_term, family.variables)) / len(family.variables)
        outer = self._links[family.link] + family.divides * self._division
        return sum(map(self._of_part, family.parts)) + outer + count * term


class Screening:
    """`aim` is the root mean square error from which a refit should reach the limit. `most` limits the constants."""

    def __init__(self, target: Target, cost: Cost, functions: Collection[str], go_on: Callable[[], bool]) -> None:
        self.target, self.go_on, self.several = target, go_on, len(target.symbols) > 1
        self.work = Work()
        self.choices, self.price = Choices(target, functions), Prices(target, cost)
        self.aim = target.limit / (_RIPPLE[self.several] if target.tolerance.norm == "max" else 1.0)
        self.most = min(_MOST_CONSTANTS[self.several], target.most_constants)
        points = np.vstack([target.fitted.X, margin_points(target)])
        self._values = cache(lambda part: evaluate(part, target.symbols, points))
        self._scores: dict[Family, float] = {}
        self._terms: dict[bool, tuple[Term, ...]] = {}  # For families that divide, and for the others.
        self._spread = max(self.design(self.choices.plain).first().error, 10 * self.aim)

    def has_time(self, seconds: float) -> bool:
        """Whether less work than this has been spent, and the user is still waiting."""
        return self.work.spent < seconds and self.go_on()

    def design(self, family: Family, centred: bool = True, rows: int = _GROWN_ROWS) -> Design:
        return Design(family, self.target, self._values, rows * len(self.target.symbols), centred, self.work)

    def _choose_terms(self, families: list[Family]) -> None:
        """Screen with the terms that bring the best of these families near the tolerance."""
        most, near = min(self.most, _MOST_SCREENED[self.several]), 2 * self.aim
        for divides in (True, False):
            designs = (self.design(replace(family, divides=divides), rows=_SCREENED_ROWS) for family in families)
            ends = [
                min(design.path(near, most), key=lambda ratio: ratio.merit) for design in designs if design.is_usable
            ]
            self._terms[divides] = min(ends, key=lambda ratio: (max(ratio.error, near), ratio.count)).terms
        self._scores.clear()

    def _terms_of(self, family: Family) -> tuple[Term, ...]:
        """With one input, as many terms are dealt out evenly among the family's polynomials."""
        terms = self._terms[family.divides]
        if self.several:
            return terms
        series = [*range(len(family.carriers)), *[DENOMINATOR] * family.divides]
        dealt = (Term(key, (power,)) for power in itertools.count() for key in series)
        first = [] if family.divides else [Term(DENOMINATOR, (0,))]
        return tuple(itertools.islice(itertools.chain(first, dealt), max(len(terms), len(series) + 1)))

    def score(self, family: Family) -> float:
        """The cost at which it should meet the tolerance, if each term cuts the error by the same factor."""
        if family not in self._scores:
            design, score = self.design(family, rows=_SCREENED_ROWS), math.inf
            if design.is_usable and (ratio := design.fit(self._terms_of(family))).merit < math.inf:
                gained, wanted = np.maximum(np.log(self._spread / np.array([ratio.merit + 1e-300, self.aim])), 0.1)
                score = self.price(family, ratio.count * wanted / gained)
            self._scores[family] = score if score < math.inf else math.inf
        return self._scores[family]

    def _explore(self, starts: list[Family], expansions: int, seconds: float) -> list[Family]:
        """Best-first search, by changing one place at a time."""
        self._choose_terms(starts[:3])
        for family in starts:
            self.score(family)
        expanded: set[Family] = set()
        for _ in range(expansions):
            best = min(self._scores, key=lambda family: math.inf if family in expanded else self._scores[family])
            expanded.add(best)
            for neighbour in itertools.takewhile(lambda _: self.has_time(seconds), self.choices.neighbours(best)):
                self.score(neighbour)
        return sorted((family for family, score in self._scores.items() if score < math.inf), key=self.score)

    def ranked(self, expansions: int, seconds: float) -> list[Family]:
        """The best first. A second round screens with fewer terms, which are all that the first one's winners need."""
        starts = self.choices.starts()
        first = self._explore(starts, math.ceil(expansions / 3), seconds / 2)
        return self._explore([*first[:2], *starts, *first[2:_KEPT]], math.ceil(2 * expansions / 3), seconds)

    def tuned(self, family: Family) -> Family:
        """With better values for the constants of its variables and asymptotes, by a pattern search."""
        for number in sorted(set().union(*(part.atoms(sp.Float) for part in family.parts))):
            value, step, best = float(number), _FIRST_STEP, family
            for _ in range(_TUNING_STEPS):
                trial = family.with_number(number, float(f"{value * math.exp(step):.8g}"))
                if self.score(trial) < self.score(best):
                    best, value, step = trial, value * math.exp(step), _AFTER_GAIN * step
                else:
                    step *= _AFTER_LOSS
            family = best
        return family
