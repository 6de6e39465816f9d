"""A candidate system: for each unknown equation, some terms and their weights."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.building import build
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float
from ufosym.dynamics.shooting import Flow, Shot, flow_of
from ufosym.dynamics.trajectories import Trajectories
from ufosym.fitting.snapping import fitted_floats
from ufosym.search.objective.score import Score, settled_digits

SHARED_COST = 1.5  # Nats, for a term that another equation has already.
_MOST_STEPS = 60  # Of the integrator in one gap. Wrong systems are often stiff, and would take most of the time.
_MOST_CONSTANTS = 8
CONSTANTS = tuple(sp.Symbol(f"inner constant {k}") for k in range(_MOST_CONSTANTS))


class Term(NamedTuple):
    """A `form` over the variables and the first few `CONSTANTS`, which have these `values`. It has no weight."""

    form: sp.Expr
    values: tuple[float, ...] = ()

    def over(self, constants: Iterable[sp.Expr]) -> sp.Expr:
        return substitute(self.form, dict(zip(CONSTANTS, constants))) if self.values else self.form

    @property
    def expr(self) -> sp.Expr:
        return self.over(map(as_float, self.values))


Equation = Mapping[Term, float]  # Each term with its weight.


def terms_of(expr: sp.Expr) -> dict[Term, float]:
    """A formula's terms and their weights. Products of polynomials are multiplied out."""
    found: dict[Term, float] = {}
    for whole in sp.Add.make_args(expr):
        for part in sp.Add.make_args(whole.expand() if whole.is_polynomial() else whole):
            weight, rest = (
                part.as_independent(*part.free_symbols, as_Add=False) if part.free_symbols else (part, sp.S.One)
            )
            form, values = fitted_floats(rest)
            if weight and len(values) <= _MOST_CONSTANTS:
                term = Term(form.xreplace(dict(zip(values, CONSTANTS))), tuple(values.values()))
                found[term] = found.get(term, 0.0) + float(weight)
    return found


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

    @cached_property
    def constants(self) -> tuple[sp.Symbol, ...]:
        return tuple(sp.Symbol(f"constant {k}") for k in range(len(self.values)))

    @property
    def forms(self) -> tuple[sp.Expr, ...]:
        """Every state's right-hand side, over the `constants`."""
        data, constants = self.data, self.constants
        sums = {state: [data.states[velocity]] for state, velocity in data.velocities.items()}
        for (state, term), weight in zip(self.weighted, constants):
            sums.setdefault(state, []).append(build(sp.Mul, weight, term.over(constants[k] for k in self.places[term])))
        return tuple(build(sp.Add, *sums.get(state, ())) for state in range(len(data.states)))

    def flow(self) -> Flow:
        return flow_of(self.forms, self.constants, self.data, _MOST_STEPS)
