"""Chooses the terms of the most promising families, and offers their formulas to the competition."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from ufosym.shorten.front import Competition
from ufosym.shorten.minimax.banks import sparse_ratios
from ufosym.shorten.minimax.families import Family
from ufosym.shorten.minimax.ratios import DENOMINATOR, Design, Ratio, Term
from ufosym.shorten.minimax.screening import Screening
from ufosym.shorten.minimax.writing import formulas

# Families at each stage, at full breadth. Each pair is for one input, and for several, whose fits are dearer.
_EXPANDED, _GROWN, _WRITTEN = (16, 12), (16, 10), (6, 4)
_SECONDS = (2.5, 4.5, 7.0)  # The estimated work by which each stage ends, but for its first family.
_OVERSHOOT = (0.5, 0.2)  # Terms are added until the error is this share of what is needed, and then pruned.
_MOST_EXCHANGES = 3  # After each term that is dropped.
_LEAST_GAIN = 0.03  # For which an exchange of terms is kept.
_NONLINEAR_GAIN = 1.03  # A full refit may do this much better than its first-order estimate.
_AFTER_FAILURE = 0.9
_FRONT_ROWS = 10
_BANK_SECONDS, _BEAM = 4.0, 24  # At full breadth: the estimated work on banks of terms, and the subsets kept.
_BANKED_LINKS = ("identity", "sqrt", "exp", "square")
_MOST_SPARSE = 32  # Constants. A bank gains little on a longer ratio, and takes long over it.


def _splits(design: Design, count: int) -> Iterator[Ratio]:
    """With one input, every pair of degrees that has this many constants."""
    for below in range(count if design.family.divides else 1):
        above = [Term(0, (power,)) for power in range(count - below)]
        yield design.fit([*(Term(DENOMINATOR, (power,)) for power in range(below + 1)), *above])


def _exchanged(design: Design, ratio: Ratio) -> Ratio:
    """With better terms in place of its weakest."""
    for _ in range(_MOST_EXCHANGES):
        larger = design.grown(ratio, dense=False)
        other = larger and design.shrunk(larger)
        if other is None or not other.merit < (1 - _LEAST_GAIN) * ratio.merit:
            break
        ratio = other
    return ratio


class _Selection:
    def __init__(self, competition: Competition, functions: Collection[str], seconds: float) -> None:
        self.competition, self.limit, self.seconds = competition, competition.target.limit, seconds
        self.screening = Screening(competition.target.snapshot(), competition.cost, functions, competition.go_on)
        self.aim, self.several = self.screening.aim, self.screening.several

    def grown(self, family: Family) -> tuple[Design, list[Ratio]]:
        design = self.screening.design(family)
        path = design.path(_OVERSHOOT[self.several] * self.aim, self.screening.most)
        return design, [next(path), *itertools.takewhile(lambda _: self.competition.go_on(), path)]

    def promise(self, design: Design, path: list[Ratio]) -> tuple[bool, float]:
        """Whether the path ends short of the tolerance; then its error, or else the cost where it crosses it."""
        for before, ratio in zip([path[0], *path], path):
            if ratio.error <= self.aim and not ratio.has_pole:
                spare, gain = (
                    math.log((error + 1e-300) / (ratio.error + 1e-300)) for error in (self.aim, before.error)
                )
                return False, self.screening.price(design.family, ratio.count - (spare / gain if gain > spare else 1))
        return True, min(ratio.merit for ratio in path)

    def _pruned(self, design: Design, ratio: Ratio | None) -> Iterator[Ratio]:
        """Ever fewer terms, while the tolerance may be in reach."""
        while ratio is not None and ratio.error <= self.limit and self.competition.go_on():
            yield ratio
            ratio = design.shrunk(ratio)
            if ratio is not None and ratio.merit > self.aim / 2 and self.screening.has_time(self.seconds):
                ratio = _exchanged(design, ratio)

    def fits(self, design: Design, path: list[Ratio]) -> Iterator[tuple[Design, Ratio]]:
        """The dense fits of a family, and sparse ones with and without centres."""
        yield from ((design, ratio) for ratio in path)
        last = min(path, key=lambda ratio: ratio.merit)
        if not self.several and len(design.carriers) == 1 and last.error <= 100 * self.limit:
            needed = next((ratio.count for ratio in path if ratio.merit <= self.aim), last.count)
            for count in range(min(needed + 1, self.screening.most), 0, -1):
                splits = list(_splits(design, count))
                yield from ((design, ratio) for ratio in splits)
                if count <= needed and min(ratio.error for ratio in splits) > self.limit:
                    break
        plain = [self.screening.design(design.family, centred=False)] if design.centres.any() else []
        for form in (*plain, design)[: 2 if self.screening.has_time(self.seconds) else 1]:
            yield from ((form, ratio) for ratio in self._pruned(form, form.fit(last.terms, last)))

    def _offer(self, design: Design, ratio: Ratio) -> bool:
        """Whether one way to write it is within the tolerance, or all are too dear to matter."""
        competition = self.competition
        ways = sorted(formulas(design, ratio), key=competition.cost)[: 1 if self.several else None]
        is_done = False
        for way in ways:  # A way that needed guards in the margins may yet lose to the next.
            cost, least = competition.cost(way), competition.least_cost
            if cost > least or (is_done and cost == least):
                return True
            is_done = competition.offer(way) <= self.limit or is_done
        return is_done

    def sparse_fits(self, leaders: list[tuple[Design, list[Ratio]]], breadth: float) -> Iterator[tuple[Design, Ratio]]:
        """From banks of terms, in the plain inputs and in the leading families. Each stops where an earlier one won."""
        screening, choices = self.screening, self.screening.choices
        dense = (ratio.count for _, path in leaders for ratio in path if ratio.merit <= self.aim)
        if (most := min(dense, default=screening.most)) > 2 * _MOST_SPARSE:  # A bank saves at most about half.
            return
        families = [replace(choices.plain, link=link) for link in _BANKED_LINKS if link in choices.links]
        families += [replace(design.family, divides=True) for design, _ in leaders]
        most, start, width = min(most, _MOST_SPARSE), screening.work.spent, math.ceil(_BEAM * math.sqrt(breadth))
        for design in (screening.design(family, centred=False) for family in dict.fromkeys(families)):
            ratios = sparse_ratios(design, self.aim, most, width) if design.is_usable else ()
            for ratio in itertools.takewhile(lambda _: screening.has_time(start + _BANK_SECONDS * breadth), ratios):
                most = min(most, ratio.count) if ratio.merit <= self.aim else most
                yield design, ratio
        screening.work.spent = start  # The other stages keep their own budgets.

    def offer(self, found: Iterable[tuple[Design, Ratio]]) -> None:
        """The smallest first, up to one more constant than the first that succeeds."""
        competition, smallest, hope = self.competition, math.inf, self.limit
        fits = {(form, frozenset(fit.terms)): (form, fit) for form, fit in found if not fit.has_pole}
        for form, ratio in sorted(fits.values(), key=lambda fit: (fit[1].count, fit[1].merit)):
            if ratio.count > smallest + 1 or (competition.is_met and not competition.go_on()):
                break
            if ratio.error <= hope and form.reachable(ratio) <= _NONLINEAR_GAIN * self.limit:
                if self._offer(form, ratio):
                    smallest = min(smallest, ratio.count)
                elif self.several:  # Each failure is dear, and a fit that is no closer would fail too.
                    hope = _AFTER_FAILURE * ratio.error
        if fits and not competition.is_met:
            competition.keep_for_front(formulas(*min(fits.values(), key=lambda fit: fit[1].error))[:1])

    def keep_for_front(self, design: Design, path: list[Ratio]) -> None:
        regular = [ratio for ratio in path if not ratio.has_pole]
        ways = (formulas(design, ratio) for ratio in regular[:: len(regular) // _FRONT_ROWS + 1])
        self.competition.keep_for_front(min(forms, key=self.competition.cost) for forms in ways if forms)


def offer_ratios(competition: Competition, functions: Collection[str], breadth: float) -> None:
    """The cheapest polynomials and ratios that use only these `functions`. `breadth` scales the work."""
    screened_by, grown_by, written_by = (seconds * breadth for seconds in _SECONDS)
    selection = _Selection(competition, functions, written_by)
    screening, plain = selection.screening, selection.screening.choices.plain
    expanded, grown, written = (math.ceil(pair[selection.several] * breadth) for pair in (_EXPANDED, _GROWN, _WRITTEN))
    paths: dict[Family, tuple[Design, list[Ratio]]] = {}
    for family in [*screening.ranked(expanded, screened_by)[:grown], plain]:
        if screening.has_time(grown_by) or not paths or (family == plain and competition.go_on()):
            family = screening.tuned(family)
            paths[family] = paths.get(family) or selection.grown(family)
    ranking = sorted(paths, key=lambda family: selection.promise(*paths[family]))
    if selection.several:
        selection.offer(selection.sparse_fits([paths[family] for family in ranking[:written]], breadth))
    # The plain ratio of one input always competes, so that the result is never dearer than the classical one.
    for family in dict.fromkeys([*ranking[:written], *[plain] * (plain in paths and not selection.several)]):
        is_needed = family == ranking[0] or (competition.go_on() and (family == plain or not competition.is_met))
        if is_needed or screening.has_time(written_by):
            selection.offer(selection.fits(*paths[family]))
    selection.keep_for_front(*paths[ranking[0]])
