"""Ranks sums of known terms, as one equation of a system, by the weak form."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ufosym.dynamics.candidates import Candidate, Equation
from ufosym.dynamics.shooting import cost_of_constants, triangle_of
from ufosym.dynamics.terms import SHARED_COST, Term
from ufosym.dynamics.weak_form import WeakForm, best_subsets
from ufosym.numerics.lowering import Assembler, Program

_BEAM, _MOST_TERMS = 80, 9
_EXAMINED = 10  # Subsets of each size that are scored in full.
WEIGHT_COST, _INNER_COST = 2.5, 1.5  # Usual prices of the digits of a weight and of an inner constant, in nats.
_HEAD_START = 3.0  # In the beam, for a term that the equation has already, so that small changes are not crowded out.


class Proposal(NamedTuple):
    """`score` compares only with those of other proposals for the same equation from the same weak form."""

    score: float
    equation: Equation


def program_of(terms: Iterable[Term], variables: Sequence) -> Program:
    assembler = Assembler(variables)
    one = assembler.emit("constant", number=1.0)
    constants = {term: [assembler.emit("constant", number=value) for value in term.values] for term in terms}
    return assembler.finish([*(term.emit(assembler, variables, own) for term, own in constants.items()), one])


class Dictionary:
    """Distinct terms, lowered once. `allowed` says for each equation which of them it may use."""

    def __init__(self, terms: Sequence[Term], variables: Sequence, allowed: Mapping[int, np.ndarray]) -> None:
        self.terms, self.allowed, self.program = terms, allowed, program_of(terms, variables)


def _without(columns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """What is left of the columns once the others have explained what they can."""
    if not others.size:
        return columns
    basis, singular, _ = np.linalg.svd(others / (np.linalg.norm(others, axis=0) + 1e-150), full_matrices=False)
    basis = basis[:, singular > 1e-9]
    return columns - basis @ (basis.T @ columns)


def _ranked(
    columns: np.ndarray, terms: Sequence[Term], costs: np.ndarray, favoured: np.ndarray, evidence: float, least: float
) -> Iterator[Proposal]:
    """The last column is the target, which the others are to cancel. A squared error below `least` is exact."""
    lengths = np.linalg.norm(columns, axis=0) + 1e-150
    units, places = columns / lengths, {term.form: k for k, term in enumerate(terms)}
    kinds = np.array([places[term.form] for term in terms])
    steering = costs + WEIGHT_COST - _HEAD_START * favoured
    yield Proposal(evidence / 2 * math.log(max(lengths[-1] ** 2, least)), {})
    if not terms:
        return
    most = min(_MOST_TERMS, max(len(columns) // 3, 1))
    for subsets in best_subsets(units.T @ units, steering, kinds, evidence / 2, _BEAM, most):
        for subset in subsets[:_EXAMINED]:
            triangle = triangle_of(units[:, [*subset, -1]])
            if np.abs(triangle.diagonal()[:-1]).min() > 1e-9:
                weights = -solve_triangular(triangle[:-1, :-1], triangle[:-1, -1], check_finite=False)
                error = max(triangle[-1, -1] ** 2, least / lengths[-1] ** 2)
                digits = cost_of_constants(
                    triangle[:-1, :-1] * math.sqrt(evidence / error), weights, 0 * subset, len(subset)
                )
                score = evidence / 2 * math.log(error * lengths[-1] ** 2) + digits + costs[subset].sum()
                weights *= lengths[-1] / lengths[subset]
                yield Proposal(score, {terms[k]: weight for k, weight in zip(subset.tolist(), weights.tolist())})


def propose(
    system: Candidate, form: WeakForm, dictionary: Dictionary, states: Iterable[int]
) -> dict[int, list[Proposal]]:
    """For each of these equations, what might replace it, the best first. The others' constants may adapt."""
    data, noise, present = system.data, form.shot.noise, list(system.places)
    listed, held = (
        form.values(dictionary.program)[:, :, :-1],
        form.values(program_of(present, data.variables))[:, :, :-1],
    )
    own, proposals = form.own_columns(), {}
    for state in states:
        equation, witness = system.equations[state], data.witness(state)
        keep = [
            k for k in np.flatnonzero(dictionary.allowed[state]).tolist() if dictionary.terms[k] not in system.places
        ]
        terms = [*present, *(dictionary.terms[k] for k in keep)]
        elsewhere = {term for other, term in system.weighted if other != state}
        costs = np.array([system.cost(term) + _INNER_COST * len(term.values) for term in terms])
        costs[np.array([term in elsewhere for term in terms], bool)] = SHARED_COST
        favoured = np.array([term in equation for term in terms])
        columns = form.columns(state, np.concatenate([held, listed[:, :, keep]], axis=2))
        target = own[:, :, 0] - columns[:, :, : len(present)] @ [equation.get(term, 0.0) for term in present]
        # Where the measurements are better than the equations, each equation answers for its own state alone.
        is_alone = noise.is_clean[witness] or not system.weighted
        rows = [witness] if is_alone else np.flatnonzero(data.counts)
        table = np.concatenate([columns, target[:, :, None]], axis=2)[:, rows].reshape(-1, len(terms) + 1)
        slopes = own[:, rows, 1:].reshape(len(table), -1)
        adapting = [k for k, (other, _) in enumerate(system.weighted) if other != state]
        adapting = (
            [] if is_alone else [*adapting, *(k for term in present if term in elsewhere for k in system.places[term])]
        )
        sizes = float(noise.evidence[rows].sum()), float((noise.exact * data.counts)[rows].sum())
        found = list(_ranked(_without(table, slopes[:, adapting]), terms, costs, favoured, *sizes))
        if curved := {term: weight for term, weight in equation.items() if term.values}:
            # Such terms are also tried as a fixed part, whose inner constants then move with the rest.
            moving = [k for term in curved for k in (system.weighted.index((state, term)), *system.places[term])]
            is_kept = np.array([term in curved for term in terms])
            rest = _without(table, np.hstack([slopes[:, [*adapting, *moving]], table[:, :-1][:, is_kept]]))
            rest[:, :-1][:, is_kept] = 0.0
            price = costs[is_kept].sum() + WEIGHT_COST * len(curved)
            found += [
                Proposal(score + price, {**curved, **more})
                for score, more in _ranked(rest, terms, costs, favoured, *sizes)
            ]
        proposals[state] = sorted(found, key=lambda proposal: proposal.score)
        form.shot.flow.spent += 8e6 * (1 + bool(curved)) + columns.size * 30.0
    return proposals
