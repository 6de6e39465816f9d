"""Kaizen Programming's ideas, which are small expression trees, and the experts who propose them."""

import math
import operator
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.trees import as_float
from ufosym.mold.pool import Pool
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import Assembler
from ufosym.priors.grammar.sentences import OPERANDS, apply_form

# A column's number, a constant, (function name, idea) or (operator, idea, idea).
Idea = int | float | tuple[Any, ...]
_OPERATIONS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_BUILDERS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATOR_ODDS = {"+": 1.0, "-": 0.7, "*": 3.0, "/": 0.7}


def nodes(idea: Idea) -> int:
    return 1 + sum(map(nodes, idea[1:])) if isinstance(idea, tuple) else 1


class Team:
    """Makes, varies and evaluates ideas from a pool's functions and inner operators."""

    def __init__(self, pool: Pool, symbols: Sequence[sp.Symbol], rng: random.Random) -> None:
        self.symbols, self.rng = symbols, rng
        self.functions = {entry.name: entry for entry in pool.entries}
        self.forms = {name: entry.form(OPERANDS[0]) for name, entry in self.functions.items()}
        self.names, self.odds = list(self.functions), [math.exp(-entry.cost) for entry in pool.entries]
        self.operators = sorted(set(pool.inner))

    def _join(self, left: Idea, right: Idea) -> Idea:
        sign = self.rng.choices(self.operators, [_OPERATOR_ODDS[sign] for sign in self.operators])[0]
        return (sign, left, right) if self.rng.random() < 0.5 else (sign, right, left)

    def _wrap(self, idea: Idea) -> Idea:
        return (self.rng.choices(self.names, self.odds)[0], idea) if self.names else idea

    def _constant(self) -> float:
        return self.rng.choice((1.0, 1.0, 2.0, round(self.rng.uniform(0.1, 3), 2)))

    def grow(self, depth: int) -> Idea:
        chance = self.rng.random()
        if depth <= 0 or chance < 0.15:
            return self._constant() if self.rng.random() < 0.1 else self.rng.randrange(len(self.symbols))
        return (
            self._wrap(self.grow(depth - 1))
            if chance < 0.55
            else self._join(self.grow(depth - 1), self.grow(depth - 1))
        )

    def _edited(self, idea: Idea, edit: Callable[[Idea], Idea]) -> Idea:
        """With one subtree, chosen at random, passed through `edit`."""
        if not isinstance(idea, tuple) or self.rng.random() < 0.35:
            return edit(idea)
        k = self.rng.randrange(1, len(idea))
        return (*idea[:k], self._edited(idea[k], edit), *idea[k + 1 :])

    def _part(self, idea: Idea) -> Idea:
        while isinstance(idea, tuple) and self.rng.random() < 0.6:
            idea = self.rng.choice(idea[1:])
        return idea

    def invention(self, standard: Sequence[Idea]) -> Idea:
        return self.grow(self.rng.randint(1, 3))

    def crossover(self, standard: Sequence[Idea]) -> Idea:
        return self._edited(self.rng.choice(standard), lambda _: self._part(self.rng.choice(standard)))

    def mutation(self, standard: Sequence[Idea]) -> Idea:
        edits = (
            lambda _: self.grow(self.rng.randint(0, 2)),
            self._wrap,
            self._part,
            lambda part: self._join(part, self.grow(1)),
        )
        return self._edited(self.rng.choice(standard), self.rng.choice(edits))

    def combination(self, standard: Sequence[Idea]) -> Idea:
        other = self._part(self.rng.choice(standard)) if self.rng.random() < 0.5 else self.grow(self.rng.randint(0, 1))
        return self._join(self._part(self.rng.choice(standard)), other)

    def constants(self, standard: Sequence[Idea]) -> Idea:
        """Nudges every constant of an idea, or gives it one."""

        def nudged(idea: Idea) -> Idea:
            if isinstance(idea, tuple):
                return (idea[0], *map(nudged, idea[1:]))
            return float(f"{idea * self.rng.lognormvariate(0, spread):.4g}") if isinstance(idea, float) else idea

        idea, spread = self.rng.choice(standard), 10 ** self.rng.uniform(-2.5, 0)
        return (
            new
            if (new := nudged(idea)) != idea
            else self._edited(idea, lambda part: self._join(part, self._constant()))
        )

    def evaluate(self, ideas: Sequence[Idea], X: np.ndarray) -> np.ndarray:
        """Shape (rows, ideas). All run as one program, so shared parts are computed once."""
        assembler = Assembler(())

        def emit(idea: Idea) -> int:
            if isinstance(idea, int):
                return assembler.emit("variable", idea)
            if isinstance(idea, float):
                return assembler.emit("constant", number=idea)
            if len(idea) == 3:
                return assembler.emit(_OPERATIONS[idea[0]], emit(idea[1]), emit(idea[2]))
            return apply_form(assembler, self.forms[idea[0]], emit(idea[1]))

        return run(assembler.finish([emit(idea) for idea in ideas]), X)

    def to_sympy(self, idea: Idea) -> sp.Expr:
        if isinstance(idea, int):
            return self.symbols[idea]
        if isinstance(idea, float):
            return sp.Integer(int(idea)) if idea.is_integer() else as_float(idea)
        build = _BUILDERS[idea[0]] if len(idea) == 3 else self.functions[idea[0]].form
        return build(*map(self.to_sympy, idea[1:]))


EXPERTS = ("crossover", "mutation", "combination", "constants", "invention")
