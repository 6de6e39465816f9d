"""A candidate system: for each unknown equation, some terms and their weights."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from ufosym.dynamics.shooting import Flow, Shot
from ufosym.dynamics.terms import Equation, Term
from ufosym.dynamics.trajectories import Trajectories
from ufosym.numerics.lowering import Assembler
from ufosym.search.objective.score import Score, settled_digits

SHARED_COST = 1.5  # Nats, for a term that another equation has already.


@dataclass(frozen=True, eq=False)
class Candidate:
    """`equations` go by the state's place. A term that stands in several has its structure and constants only once.

    Its constants are in this order: the weights, equation by equation, and then those inside each distinct term.
    `cost` is minus the log of a term's prior probability.
    """

    data: Trajectories
    equations: Mapping[int, Equation]
    cost: Callable[[Term], float]

    @cached_property
    def weighted(self) -> list[tuple[int, Term]]:
        return [(state, term) for state, equation in self.equations.items() for term in equation]

    @cached_property
    def places(self) -> dict[Term, range]:
        """Of the constants inside each distinct term."""
        places, start = {}, len(self.weighted)
        for term in dict.fromkeys(term for _, term in self.weighted):
            places[term] = range(start, start := start + len(term.values))
        return places

    @cached_property
    def key(self) -> tuple:
        """The same for candidates that differ only in their constants."""
        return frozenset((state, term.form) for state, term in self.weighted), len(self.weighted), len(self.places)

    @property
    def values(self) -> np.ndarray:
        weights = [self.equations[state][term] for state, term in self.weighted]
        return np.array([*weights, *(value for term in self.places for value in term.values)])

    @property
    def structure(self) -> float:
        """Minus the log of its prior probability."""
        costs = {term: self.cost(term) for term in self.places}
        return sum(costs.values()) + SHARED_COST * (len(self.weighted) - len(costs))

    def score(self, shot: Shot) -> Score:
        """As in the search, each constant has a normal prior as wide as itself."""
        root = np.vstack([shot.information * shot.values, np.eye(len(shot.values))])
        constants = float(settled_digits(root).sum()) if np.isfinite(root).all() else math.inf
        return Score(shot.misfit, self.structure, constants)

    def replacing(self, equations: Mapping[int, Equation]) -> "Candidate":
        return Candidate(self.data, {**self.equations, **equations}, self.cost)

    def with_values(self, values: np.ndarray) -> "Candidate":
        terms = {term: Term(term.form, tuple(values[places].tolist())) for term, places in self.places.items()}
        equations: dict[int, dict[Term, float]] = {state: {} for state in self.equations}
        for (state, term), weight in zip(self.weighted, values.tolist()):
            equations[state][terms[term]] = weight
        return Candidate(self.data, equations, self.cost)

    def flow(self) -> Flow:
        data, assembler, columns = self.data, Assembler(self.data.variables), iter(range(len(self.weighted)))
        registers = {
            term: term.emit(assembler, data.variables, [assembler.emit("constant", column=k) for k in places])
            for term, places in self.places.items()
        }
        outputs = {state: assembler.lower(data.states[velocity]) for state, velocity in data.velocities.items()}
        for state, equation in self.equations.items():
            outputs[state] = assembler.emit("constant")
            for term in equation:
                outputs[state] = assembler.emit("add_scaled", registers[term], outputs[state], column=next(columns))
        return Flow(assembler.finish([outputs[state] for state in range(len(data.states))]), len(data.variables))

    def forms(self, constants: list[sp.Expr]) -> tuple[sp.Expr, ...]:
        """Every state's right-hand side, with these in place of the constants."""
        data = self.data
        sums = {state: [data.states[velocity]] for state, velocity in data.velocities.items()}
        for (state, term), weight in zip(self.weighted, constants):
            sums.setdefault(state, []).append(weight * term.over(constants[k] for k in self.places[term]))
        return tuple(sp.Add(*sums.get(state, ())) for state in range(len(data.states)))
