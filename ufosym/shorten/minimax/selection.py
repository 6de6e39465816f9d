"""Which family and which terms meet a tolerance most cheaply.

Many families are screened by one small fit each. The best get their own constants tuned and their terms chosen.
"""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
import sympy as sp

from ufosym.core.trees import size
from ufosym.numerics.evaluation import evaluate
from ufosym.shorten.costs import Cost
from ufosym.shorten.front import Competition
from ufosym.shorten.minimax.families import LINKS, Choices, Family
from ufosym.shorten.minimax.ratios import DENOMINATOR, Design, Ratio, Term
from ufosym.shorten.minimax.writing import formulas, horner
from ufosym.shorten.poles import is_refuted, margin_points

# For one input, and for several.
_SCREENED_ROWS, _GROWN_ROWS = (160, 400), (300, 900)
_MOST_CONSTANTS = (60, 120)
_MOST_SCREENED = (24, 40)  # Constants.
_RIPPLE = (1.45, 2.1)  # The usual ratio of the worst error after levelling to the least root mean square error.
_OVERSHOOT = (0.5, 0.2)  # Terms are added until the error is this share of what is needed, and then pruned.
_EXPANSIONS, _FINALISTS, _WRITTEN = 14, 10, 4  # Families at each stage, at full effort.
_TIE_BREAK = 0.03  # For each node of a part, so that of two families that cost the same the plainer wins.
_TUNING_STEPS = 14
_LARGEST_SWAP_ROUNDS = 3


class Selection:
    """Offers a competition the cheapest formulas of the most promising families. `breadth` is from 0 to 1."""

    def __init__(self, competition: Competition, functions: Collection[str], breadth: float) -> None:
        self.competition, self.breadth = competition, breadth
        self.target = target = competition.target.snapshot()
        self.cost: Cost = competition.cost
        self.choices, self.several = Choices(target, functions), len(target.symbols) > 1
        self.aim = target.limit / (_RIPPLE[self.several] if target.tolerance.norm == "max" else 1.0)
        self.most = min(_MOST_CONSTANTS[self.several], target.most_constants)
        points = np.vstack([target.fitted.X, margin_points(target)])
        self.values = cache(lambda part: evaluate(part, target.symbols, points))
        self._part_cost, self._term_cost = cache(self._cost_of_part), cache(self._cost_of_term)
        self._scores: dict[Family, float] = {}
        self._terms: dict[bool, tuple[Term, ...]] = {}
        self._spread = 1.0

    def design(self, family: Family, rows: tuple[int, int] = _GROWN_ROWS, centred: bool = True) -> Design:
        return Design(family, self.target, self.values, rows[self.several], centred)

    def _cost_of_part(self, part: sp.Expr) -> float:
        if part in (0, 1):
            return 0.0
        needs_clamp = is_refuted(part, self.target, self.target.margins)
        return self.cost(sp.Max(2, part, evaluate=False) if needs_clamp else part) + _TIE_BREAK * size(part)

    def _cost_of_term(self, variable: sp.Expr) -> float:
        short, long = (horner({(k,): sp.Float(k + 2) for k in range(n)}, [variable], [0]) for n in (3, 5))
        return (self.cost(long) - self.cost(short)) / 2

    def estimate(self, family: Family, count: float) -> float:
        """The cost of a formula with `count` coefficients, without building it."""
        u = self.target.symbols[0]
        outer = self._part_cost_of_link(LINKS[family.link].form(u)) + family.divides * self._part_cost_of_link(1 / u)
        term = np.mean([self._term_cost(variable) for variable in family.variables])
        return sum(map(self._part_cost, family.parts)) + outer + count * term

    def _part_cost_of_link(self, form: sp.Expr) -> float:
        return self.cost(form) - self.cost(self.target.symbols[0])

    def _screening_terms(self, family: Family) -> tuple[Term, ...]:
        terms = self._terms[family.divides]
        if self.several:
            return terms
        series = range(DENOMINATOR if family.divides else 0, len(family.carriers))
        graded = (Term(key, (power,)) for power in itertools.count() for key in reversed(series))
        return tuple(
            itertools.islice(
                itertools.chain([] if family.divides else terms[:1], graded), max(len(terms), len(series) + 1)
            )
        )

    def _screen(self, family: Family) -> float:
        """The cost at which it should meet the tolerance, if each term cuts the error by the same factor."""
        if family not in self._scores:
            design, score = self.design(family, _SCREENED_ROWS), math.inf
            if design.is_usable and (ratio := design.fit(self._screening_terms(family))).merit < math.inf:
                gained = max(math.log(self._spread / (ratio.merit + 1e-300)), 0.1)
                score = self.estimate(family, ratio.count * max(math.log(self._spread / self.aim), 0.1) / gained)
            self._scores[family] = score
        return self._scores[family]

    def _choose_screening_terms(self, families: list[Family]) -> None:
        """Those with which the best of these families comes near the tolerance."""
        most = min(self.most, _MOST_SCREENED[self.several])
        for divides in (True, False):
            designs = [self.design(replace(family, divides=divides), _SCREENED_ROWS) for family in families]
            paths = [list(design.path(2 * self.aim, most)) for design in designs if design.is_usable]
            ends = [min(path, key=lambda ratio: ratio.merit) for path in paths]
            self._terms[divides] = min(ends, key=lambda ratio: (max(ratio.error, 2 * self.aim), ratio.count)).terms
        self._scores.clear()

    def _explore(self, starts: list[Family], expansions: int) -> list[Family]:
        """Best-first search, by changing one place at a time. Returns the families that it saw, the best first."""
        self._choose_screening_terms(starts[:3])
        for family in starts:
            self._screen(family)
        expanded: set[Family] = set()
        for _ in range(expansions):
            best = min(self._scores, key=lambda family: math.inf if family in expanded else self._scores[family])
            expanded.add(best)
            for neighbour in self.choices.neighbours(best) if self.competition.go_on() else ():
                self._screen(neighbour)
        return sorted((family for family, score in self._scores.items() if score < math.inf), key=self._screen)

    def _tuned(self, family: Family) -> Family:
        """With better values for the constants of its variables and asymptotes, by a pattern search."""
        for number in sorted(set().union(*(part.atoms(sp.Float) for part in family.parts))):
            value, step, best = float(number), 0.3, family
            for _ in range(_TUNING_STEPS):
                trial = family.with_number(number, float(f"{value * math.exp(step):.8g}"))
                if self._screen(trial) < self._screen(best):
                    best, value, step = trial, value * math.exp(step), 1.5 * step
                else:
                    step *= -0.55
            family = best
        return family

    def _splits(self, design: Design, count: int) -> Iterator[Ratio]:
        """With one input, every pair of degrees that has this many constants."""
        for below in range(count if design.family.divides else 1):
            above = [Term(0, (power,)) for power in range(count - below)]
            yield design.fit([*(Term(DENOMINATOR, (power,)) for power in range(below + 1)), *above])

    def _pruned(self, design: Design, ratio: Ratio | None) -> Iterator[Ratio]:
        """Ever fewer terms while the tolerance may be in reach, exchanging terms for better ones on the way."""
        while ratio is not None and ratio.error <= self.target.limit:
            yield ratio
            ratio = design.shrunk(ratio)
            for _ in range(_LARGEST_SWAP_ROUNDS if ratio is not None and ratio.merit > self.aim / 2 else 0):
                assert ratio is not None
                larger = design.grown(ratio, dense=False)
                swapped = larger and design.shrunk(larger)
                if swapped is None or not swapped.merit < 0.97 * ratio.merit:
                    break
                ratio = swapped

    def _fits(self, design: Design, path: list[Ratio]) -> Iterator[tuple[Design, Ratio]]:
        """The dense fits of a family, and sparse ones with and without centres."""
        yield from ((design, ratio) for ratio in path)
        last = min(path, key=lambda ratio: ratio.merit)
        if not self.several and len(design.carriers) == 1:
            needed = next((ratio.count for ratio in path if ratio.merit <= self.aim), last.count)
            for count in range(min(needed + 1, self.most), 0, -1):
                splits = list(self._splits(design, count))
                yield from ((design, ratio) for ratio in splits)
                if count <= needed and min(ratio.error for ratio in splits) > self.target.limit:
                    break
        for form in [self.design(design.family, centred=False), design] if design.centres.any() else [design]:
            yield from ((form, ratio) for ratio in self._pruned(form, form.fit(last.terms, last)))

    def _write(self, design: Design, path: list[Ratio]) -> None:
        """Offer its fits, the smallest first, until none can be cheaper than the best formula so far."""
        competition, limit = self.competition, self.target.limit
        fits = {
            (form, frozenset(ratio.terms)): (form, ratio)
            for form, ratio in self._fits(design, path)
            if not ratio.has_pole
        }
        hopeful = [(form, ratio) for form, ratio in fits.values() if ratio.error <= limit]
        smallest = math.inf
        for form, ratio in sorted(hopeful, key=lambda fit: (fit[1].count, fit[1].merit)):
            if ratio.count > smallest + 1 or not competition.go_on():
                break
            if form.reachable(ratio) <= 1.03 * limit:
                for expr in sorted(formulas(form, ratio), key=self.cost):
                    if self.cost(expr) > competition.least_cost or competition.offer(expr) <= limit:
                        smallest = min(smallest, ratio.count)
                        break
        if not competition.is_met and fits:
            form, ratio = min(fits.values(), key=lambda fit: fit[1].error)
            competition.keep_for_front(formulas(form, ratio)[:1])

    def _needed(self, design: Design, path: list[Ratio]) -> tuple[bool, float]:
        """Whether the path ends short of the tolerance; then its error, or else the cost where it crosses it."""
        for before, ratio in zip([path[0], *path], path):
            if ratio.error <= self.aim and not ratio.has_pole:
                slack = math.log(self.aim / (ratio.error + 1e-300)) / max(
                    math.log(before.error / (ratio.error + 1e-300) + 1e-300), 1e-9
                )
                return False, self.estimate(design.family, ratio.count - min(slack, 1.0))
        return True, min(ratio.merit for ratio in path)

    def _scaled(self, count: int) -> int:
        return math.ceil(count * self.breadth)

    def run(self) -> None:
        starts = self.choices.starts()
        self._spread = max(self.design(starts[0]).first().error, 10 * self.aim)
        ranked = self._explore(starts, self._scaled(_EXPANSIONS // 3))
        ranked = self._explore([*ranked[:2], *starts, *ranked[2:20]], self._scaled(_EXPANSIONS - _EXPANSIONS // 3))
        paths: list[tuple[Design, list[Ratio]]] = []
        for family in dict.fromkeys([*map(self._tuned, ranked[: self._scaled(_FINALISTS)]), starts[0]]):
            if self.competition.go_on() or not paths:
                design = self.design(family)
                paths.append((design, list(design.path(_OVERSHOOT[self.several] * self.aim, self.most))))
        ranking = sorted(paths, key=lambda pair: self._needed(*pair))
        plain = [pair for pair in ranking[self._scaled(_WRITTEN) :] if pair[0].family == starts[0] and not self.several]
        for design, path in (*ranking[: self._scaled(_WRITTEN)], *plain):
            self._write(design, path)
        design, path = ranking[0]
        smaller = [ratio for ratio in path if not ratio.has_pole]
        self.competition.keep_for_front(
            min(forms, key=self.cost)
            for ratio in smaller[:: len(smaller) // 10 + 1]
            if (forms := formulas(design, ratio))
        )
