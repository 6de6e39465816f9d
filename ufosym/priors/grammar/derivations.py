"""Derivation trees of a user's grammar: random edits that keep to it, and fits of the numbers at their leaves."""

import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.errors import ParseError, UnsupportedError
from ufosym.core.trees import size
from ufosym.fitting.table import Table
from ufosym.mold.generation import Derivation, Grammar
from ufosym.numerics.evaluation import Fitter
from ufosym.priors.grammar.sentences import PLACEHOLDER, SentenceReader
from ufosym.search import settings
from ufosym.search.problem import Problem

ROUGH_STEPS, FULL_STEPS = 16, 60  # Of Levenberg-Marquardt.
_SAME_FIT = 400.0  # Times the error of rounding. Exact fits differ by this much, from the order of operations.
_TOKEN_COST = 0.1  # In nats, so that of two spellings the shorter wins.
Path = tuple[int, ...]


class Sentence(NamedTuple):
    """A fitted derivation. `length` is in nats, and `held` are the places, among its numbers, of the rounded ones."""

    tree: Derivation
    error: float
    length: float
    held: frozenset[int] = frozenset()


def from_json(data: list[Any]) -> Derivation:
    symbol, parts = data
    return Derivation(symbol, tuple(map(from_json, parts)) if isinstance(parts, list) else parts)


def to_json(tree: Derivation) -> list[Any]:
    return [tree.symbol, list(map(to_json, tree.parts)) if isinstance(tree.parts, tuple) else tree.parts]


def tokens_of(leaves: list[Derivation]) -> list[str]:
    """With a placeholder for each fitted number."""
    return [PLACEHOLDER if isinstance(part, float) else str(part) for _, part in leaves]


def _nodes(tree: Derivation, path: Path = ()) -> Iterator[tuple[Path, Derivation]]:
    yield path, tree
    if isinstance(tree.parts, tuple):
        for k, part in enumerate(tree.parts):
            yield from _nodes(part, (*path, k))


def _replaced(tree: Derivation, path: Path, new: Derivation) -> Derivation:
    if not path or not isinstance(tree.parts, tuple):
        return new
    k = path[0]
    return Derivation(tree.symbol, (*tree.parts[:k], _replaced(tree.parts[k], path[1:], new), *tree.parts[k + 1 :]))


def _with_numbers(tree: Derivation, values: Iterator[float]) -> Derivation:
    if isinstance(tree.parts, tuple):
        return Derivation(tree.symbol, tuple([_with_numbers(part, values) for part in tree.parts]))
    return Derivation(tree.symbol, next(values)) if isinstance(tree.parts, float) else tree


def varied(grammar: Grammar, tree: Derivation, donor: Derivation, rng: random.Random) -> Derivation:
    """One edit that keeps to the grammar: a subtree is swapped for another of the same symbol."""
    sites = [site for site in _nodes(tree) if len(grammar.texts.get(site[1].symbol, "any")) > 1]
    path, node = rng.choice(sites)
    kind = rng.choices(("grow", "fresh", "cross", "shrink"), (4, 3, 1.5, 1.5))[0]
    if kind in ("cross", "shrink"):
        kin = [part for at, part in _nodes(donor if kind == "cross" else node) if at and part.symbol == node.symbol]
        if kin:
            return _replaced(tree, path, rng.choice(kin))
    new = grammar.derive(
        node.symbol, grammar.shortest[node.symbol] + rng.expovariate(1 / 5) + 2 * (kind == "grow"), rng
    )
    if kind == "grow":
        while isinstance(node.parts, tuple) and len(node.parts) == 1 and rng.random() < 0.3:
            node = node.parts[0]
        if places := [at for at, part in _nodes(new) if at and part.symbol == node.symbol]:
            new = _replaced(new, rng.choice(places), node)
    return _replaced(tree, path, new)


@dataclass(frozen=True)
class Language:
    """A grammar, and the limits that a problem sets on its sentences."""

    grammar: Grammar
    max_size: int
    admissible: Any

    @classmethod
    def of(cls, problem: Problem, grammar: Grammar) -> "Language":
        return cls(grammar, problem.max_size, problem.admissible)

    def spelled(self, sentence: Sentence) -> tuple[sp.Expr, str] | None:
        """The formula and its text, if the problem admits it."""
        text = self.grammar.spell(sentence.tree.leaves())
        try:
            expr = None if text is None else self.grammar.formula(text)
        except ParseError:
            return None
        if expr is None or text is None or size(expr) > self.max_size:
            return None
        return (expr, text) if self.admissible is None or self.admissible(expr) else None

    def fit(
        self, tree: Derivation, table: Table, steps: int = FULL_STEPS, held: frozenset[int] = frozenset()
    ) -> Sentence:
        """The error is infinite if the text is no formula, or has no value on some row.

        A mold will not do in its place: its outer weights are always free, and a grammar may fix them or their signs.
        """
        leaves = tree.leaves()
        tokens = tokens_of(leaves)
        places = [k for k, token in enumerate(tokens) if token == PLACEHOLDER]
        values = [float(leaves[k].parts) for k in places]  # type: ignore[arg-type]
        bounds = np.full((2, len(places)), np.inf)
        for at, k in enumerate(places):
            # A sign would bind more loosely than the power after it.
            raised = "".join(tokens[k + 1 : k + 3]).lstrip().startswith(("^", "**"))
            bounds[0, at] = -np.inf if self.grammar.signed[leaves[k].symbol] and not raised else 0.0
            values[at] = values[at] if bounds[0, at] else abs(values[at])
            if at in held:
                bounds[:, at] = values[at]
        try:
            program = SentenceReader(self.grammar.symbols).lower("".join(tokens), values)
        except (SyntaxError, ParseError, UnsupportedError):
            return Sentence(tree, math.inf, math.inf)
        fit = Fitter(program, bounds).fit(table.array, steps=steps, tolerance=1e-4 if steps < FULL_STEPS else 1e-14)
        error = max(fit.squared_error / table.rows, _SAME_FIT * table.floor) if fit.squared_error < np.inf else math.inf
        constants = (len(places) - len(held)) * (1 + math.log(table.rows) / 2)
        length = settings.NODE_COST * len(program.code) + constants + _TOKEN_COST * len(tokens)
        return Sentence(_with_numbers(tree, iter(fit.values.tolist())), error, length, held)

    def _is_better(self, trial: Sentence, sentence: Sentence, table: Table) -> bool:
        gain = table.rows / 2 * (math.log(sentence.error) - math.log(trial.error))
        return gain > trial.length - sentence.length and self.spelled(trial) is not None

    def pruned(self, sentence: Sentence, table: Table, deadline: float) -> Sentence:
        """Replace subtrees by their own parts, or by shortest derivations, while the description gets shorter."""
        rng = random.Random(0)
        for path, node in _nodes(sentence.tree):
            parts = [part for at, part in _nodes(node) if at and part.symbol == node.symbol]
            for part in [*parts, self.grammar.derive(node.symbol, 0, rng)] if isinstance(node.parts, tuple) else ():
                if len(part.leaves()) < len(node.leaves()) and time.perf_counter() < deadline:
                    shorter = self.fit(_replaced(sentence.tree, path, part), table)
                    if self._is_better(shorter, sentence, table):
                        return self.pruned(shorter, table, deadline)
        return sentence

    def rounded(self, sentence: Sentence, table: Table, deadline: float) -> Sentence:
        """Round each number to a few digits, where the data cannot tell the difference."""
        for at in range(tokens_of(sentence.tree.leaves()).count(PLACEHOLDER)):
            values = [part for _, part in sentence.tree.leaves() if isinstance(part, float)]
            exact = sentence.error <= table.exact
            options = [1.0, float(round(values[at])), *(float(f"{values[at]:.{k}e}") for k in range(9 * exact))]
            for value in dict.fromkeys(options) if exact or time.perf_counter() < deadline else ():
                tree = _with_numbers(sentence.tree, iter([*values[:at], value, *values[at + 1 :]]))
                trial = self.fit(tree, table, held=sentence.held | {at})
                if self._is_better(trial, sentence, table):
                    sentence = trial
                    break
        return sentence
