"""A user's grammar as a proposer: genetic programming on derivation trees, in turn with an island's other proposers."""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ufosym.core.errors import UnsupportedError
from ufosym.fitting.front import Front
from ufosym.fitting.table import Table
from ufosym.mold.conversion import from_sympy
from ufosym.mold.generation import LARGEST_SIZE, Derivation
from ufosym.mold.tree import write
from ufosym.priors.grammar.derivations import ROUGH_STEPS, Language, Sentence, tokens_of, varied
from ufosym.priors.grammar.sentences import PLACEHOLDER
from ufosym.search.islands.island import Island, News, Orders
from ufosym.search.islands.race import Race
from ufosym.search.proposers import Proposer
from ufosym.search.proposers.seeding import Stage

_TRIALS, _TRIAL_WORK, _SPELLING_WORK = 20, 3.5e5, 2e6  # Of a turn; of one tree; of one that is read by sympy.
_ROWS = 256
_NICHE, _BAND = 4, 4.0  # Parents kept for each band of so many nats.
_RANDOM_TRIALS, _RANDOM_ODDS, _RANDOM_TOKENS = 100, 0.05, 16  # Trees are drawn afresh at first, and now and then.
_FIRST_BANDS, _TRIALS_A_BAND = 5, 150  # The longer niches open one after another.
_WORTHY = 1.5  # A niche breeds if its error is within this factor of the shorter ones'.
_STARTS = 3  # Fits of one text, from different numbers.


class Breeder:
    """Parents in niches by length, so that long trees cannot crowd out short ones, and the front of all so far."""

    def __init__(self, language: Language, table: Table, seed: int) -> None:
        self.language, self.table, self._rng = language, table.take(slice(_ROWS)), random.Random(seed)
        self.front: Front[Sentence] = Front()
        self.work, self.trials = 0.0, 0
        self._niches: dict[int, list[Sentence]] = {}
        self._visits: Counter[str] = Counter()

    def _parent(self) -> Derivation:
        worthy: list[list[Sentence]] = []
        least, last = math.inf, _FIRST_BANDS + self.trials / _TRIALS_A_BAND
        for band, niche in sorted(self._niches.items()):
            if niche[0].error < _WORTHY * least and (band <= last or not worthy):
                worthy.append(niche)
                least = min(least, niche[0].error)
        niche = worthy[int(len(worthy) * self._rng.random() ** 0.7)]
        return niche[int(len(niche) * self._rng.random() ** 2)].tree

    def _child(self) -> Derivation:
        grammar, rng = self.language.grammar, self._rng
        if self.trials < _RANDOM_TRIALS or not self._niches or rng.random() < _RANDOM_ODDS:
            return grammar.derive(grammar.start, grammar.shortest[grammar.start] + rng.uniform(0, _RANDOM_TOKENS), rng)
        tree = varied(grammar, self._parent(), self._parent(), rng)
        return varied(grammar, tree, tree, rng) if rng.random() < 0.2 else tree

    def breed(self, trials: int) -> None:
        grammar = self.language.grammar
        longest = grammar.shortest[grammar.start] + min(2 * self.language.max_size, LARGEST_SIZE)
        for _ in range(trials):
            tree = self._child()
            tokens = tokens_of(tree.leaves())
            text = "".join(tokens)
            self._visits[text] += 1
            self.work, self.trials = self.work + _TRIAL_WORK, self.trials + 1
            if self._visits[text] <= (_STARTS if PLACEHOLDER in text else 1) and len(tokens) <= longest:
                self.offer(tree)

    def offer(self, tree: Derivation) -> None:
        sentence = self.language.fit(tree, self.table, ROUGH_STEPS)
        if sentence.error == math.inf:
            return
        if self.front.improves(sentence.length, 1.001 * sentence.error):
            polished, self.work = self.language.fit(sentence.tree, self.table), self.work + _SPELLING_WORK
            if polished.error < math.inf and self.language.spelled(polished):
                sentence = polished
                self.front.add(sentence.length, sentence.error, sentence)
        niche = self._niches.setdefault(int(sentence.length / _BAND), [])
        if all(abs(other.error - sentence.error) > 1e-2 * sentence.error for other in niche):
            niche[:] = sorted([*niche, sentence], key=lambda member: member.error)[:_NICHE]


class GrammarOrders(NamedTuple):
    """The proposer's `share` of the work, where all the others have 1, and the trees that migrate to its island."""

    share: float
    immigrants: Sequence[Derivation]


class GrammarIsland(Island):
    """Its news also hold the trees that have joined its breeder's front."""

    def __init__(self, language: Language, race: Race, immigrants: list[np.ndarray], stages: list[Stage]) -> None:
        super().__init__(race, immigrants, stages)
        self._breeder = Breeder(language, race.data.table, int(race.data.rng.integers(2**62)))
        self._share, self._arrivals, self._found = 0.0, list[Derivation](), list[Sentence]()

    def advance(self, orders: Orders, stop: Callable[[], bool]) -> News:
        self._share, self._found = orders.own.share, []
        self._arrivals += orders.own.immigrants
        news, front = super().advance(orders, stop), self._breeder.front
        return news._replace(own=[member.item.tree for member in front if member.item in self._found])

    def _proposers(self) -> dict[str, tuple[float, Proposer]]:
        return super()._proposers() | {"grammar": (self._share, self._propose)}

    def _propose(self, race: Race) -> None:
        """Good sentences also race as molds, so that the other proposers build on them."""
        breeder, molds = self._breeder, []
        while self._arrivals:
            breeder.offer(self._arrivals.pop())
        known = [member.item for member in breeder.front]
        breeder.breed(_TRIALS)
        for sentence in (member.item for member in breeder.front if member.item not in known):
            self._found.append(sentence)
            if spelled := breeder.language.spelled(sentence):
                with suppress(UnsupportedError):
                    molds.append(write(from_sympy(spelled[0], breeder.language.grammar.symbols, race.library)))
        race.space.spent, breeder.work = race.space.spent + breeder.work + _SPELLING_WORK * len(molds), 0.0
        race.run(molds)
