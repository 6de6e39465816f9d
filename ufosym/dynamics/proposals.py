"""Poses one equation of a system to the search's beam, as the linear problem that the weak form makes of it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.dynamics.candidates import SHARED_COST, Candidate, Equation, Term
from ufosym.dynamics.features import Features, Offers
from ufosym.dynamics.weak_form import WeakForm
from ufosym.fitting.linear import Subset, solve
from ufosym.kernels.molds.screening import FAMILIES
from ufosym.kernels.programs.evaluation import TILE
from ufosym.kernels.vector.lanes import WIDTH
from ufosym.numerics.evaluation import evaluate
from ufosym.search.features.bank import Bank
from ufosym.search.proposers.beams import Beam, Source, best_states
from ufosym.search.workspace import Workspace

_BEAM = Beam(width=12, depth=9, rate=0.0, singles=12, kept=12, leads=5)  # Each problem sets its own rate.
_FEW, _WIDE = 100, 36  # Among so few columns, a wider beam costs little.
WEIGHT_COST, _INNER_COST = 2.5, 2.0  # Usual prices of the digits of a weight and of an inner constant, in nats.
_HEAD_START = 3.0  # In the beam, for a term that the equation has already, so that small changes are not crowded out.
_SAME_DIRECTION = 1 - 1e-13  # The cosine between the values of a term and of its twin among the features.


class Proposal(NamedTuple):
    """`score` compares only with those of other proposals for the same equation from the same weak form."""

    score: float
    equation: Equation


def _without(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """What is left of the columns once the others have explained what they can."""
    return columns - others @ solve(others, columns)


def _units(columns: np.ndarray) -> np.ndarray:
    return columns / (np.linalg.norm(columns, axis=0) + 1e-150)


class _Replacement:
    """The choice of one equation's terms: among the system's, the search's, and the features."""

    def __init__(self, system: Candidate, form: WeakForm, features: Features, offers: Offers, state: int) -> None:
        self.system, self.form, self.features, self.state = system, form, features, state
        self.terms = terms = list(dict.fromkeys([*system.places, *offers[state].terms]))
        own = evaluate([sp.S.One, *(term.expr for term in terms)], features.variables, form.points)[:, 1:]
        listed = features.values(offers[state].places, form.points)
        is_new = ~(np.abs(_units(listed).T @ _units(own)) > _SAME_DIRECTION).any(axis=1)
        self.places, self.values = offers[state].places[is_new], np.hstack([own, listed[:, is_new]])
        self.elsewhere = {term for other, term in system.weighted if other != state}
        costs = [SHARED_COST if t in self.elsewhere else system.cost(t) + _INNER_COST * len(t.values) for t in terms]
        molds = features.bank.molds[self.places]
        listed_costs = features.bank.costs + _INNER_COST * features.inner_constants
        self.costs = np.append(costs, listed_costs[self.places]) + WEIGHT_COST
        self.molds = np.concatenate([np.zeros((len(terms), molds.shape[1]), molds.dtype), molds])

    def _equation(self, chosen: Sequence[int], weights: np.ndarray) -> Equation:
        equation, count = Counter[Term](), len(self.terms)
        for k, weight in zip(chosen, weights.tolist()):
            parts = {self.terms[k]: 1.0} if k < count else self.features.terms(int(self.places[k - count]))
            equation.update({term: weight * share for term, share in parts.items()})
        return dict(equation)

    def _ranked(self, table: np.ndarray, evidence: float, least: float) -> Iterator[Proposal]:
        """The last column is the target, which the others are to cancel. A squared error below `least` is exact."""
        yield Proposal(evidence / 2 * math.log(max(table[:, -1] @ table[:, -1], least)), {})
        library, equation = self.features.library, self.system.equations[self.state]
        units = np.ascontiguousarray(np.pad(_units(table), ((0, -len(table) % WIDTH), (0, 0))).T)
        steering = self.costs.copy()
        steering[: len(self.terms)] -= [_HEAD_START * (term in equation) for term in self.terms]
        families = np.append(np.arange(len(self.terms)) % FAMILIES, self.features.bank.families[self.places])
        bank = Bank(self.molds, steering, families, units, np.arange(len(steering)))
        space, beam = Workspace(library, max(units.shape[1], TILE)), _BEAM._replace(rate=2 / evidence)
        beam = beam._replace(width=_WIDE) if len(steering) < _FEW else beam
        states = best_states(space, units[-1], [], [Source(bank, np.ones(units.shape[1]))], beam, library.variables)
        history = []
        for _, alike in groupby(states, len) if len(steering) and units[-1].any() else ():
            found = []
            for chosen in ([k for _, k in taken] for taken in alike):
                fit = Subset(table[:, chosen], -table[:, -1], chosen=range(len(chosen)))
                if len(fit.chosen) == len(chosen):
                    score = evidence / 2 * math.log(max(fit.squared_error, least)) + self.costs[chosen].sum()
                    found.append(Proposal(score, self._equation(chosen, fit.coefficients())))
            yield from found
            history.append(min((score for score, _ in found), default=math.inf))
            if len(history) > 2 and min(history[-2:]) >= min(history[:-2]):
                break
        self.form.shot.flow.spent += space.spent + 2e6

    def proposals(self, own: np.ndarray) -> Iterator[Proposal]:
        system, state, noise = self.system, self.state, self.form.shot.noise
        equation, witness, data = system.equations[state], system.data.witness(state), system.data
        columns = self.form.columns(state, self.values)
        self.form.shot.flow.spent += columns.size * 30.0
        target = own[:, :, 0] - columns[:, :, : len(self.terms)] @ [equation.get(term, 0.0) for term in self.terms]
        # Where the measurements are better than the equations, each equation answers for its own state alone.
        is_alone = noise.is_clean[witness] or not system.weighted
        rows = [witness] if is_alone else np.flatnonzero(data.counts)
        table = np.concatenate([columns, target[:, :, None]], axis=2)[:, rows].reshape(-1, len(self.costs) + 1)
        table[:, ~np.isfinite(table).all(axis=0)] = 0.0
        slopes = own[:, rows, 1:].reshape(len(table), -1)
        adapting = [k for k, (other, _) in enumerate(system.weighted) if other != state]
        adapting += [k for term, places in system.places.items() if term in self.elsewhere for k in places]
        adapting = [] if is_alone else adapting
        sizes = float(noise.evidence[rows].sum()), float((noise.exact * data.counts)[rows].sum())
        yield from self._ranked(_without(table, slopes[:, adapting]), *sizes)
        if curved := {term: weight for term, weight in equation.items() if term.values}:
            # Such terms are also tried as a fixed part, whose inner constants then move with the rest.
            moving = [k for term in curved for k in (system.weighted.index((state, term)), *system.places[term])]
            kept = [self.terms.index(term) for term in curved]
            rest = _without(table, np.hstack([slopes[:, [*adapting, *moving]], table[:, kept]]))
            rest[:, kept] = 0.0
            for score, more in self._ranked(rest, *sizes):
                yield Proposal(score + self.costs[kept].sum(), {**curved, **more})


def propose(system: Candidate, form: WeakForm, features: Features, offers: Offers) -> dict[int, list[Proposal]]:
    """For each equation, what might replace it, the best first. The others' constants may adapt."""
    own = form.own_columns()
    found = {state: _Replacement(system, form, features, offers, state).proposals(own) for state in offers}
    return {state: sorted(proposals, key=lambda proposal: proposal.score) for state, proposals in found.items()}
