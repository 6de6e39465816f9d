"""Mixed-integer optimisers for the building stage.

An optimiser is any `optimiser(objective, space, rng)`. `objective` gives the costs of a population, or the cost of one
member; it remembers the best that it sees and raises an exception to end the run. If an optimiser returns sooner, it
is started again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ufosym.estimators.validation import FLAG, POSITIVE, Rule, check_settings, one_of, whole
from ufosym.methods import evolution
from ufosym.methods.evolution import Space

Objective = Callable[[np.ndarray], Any]
Optimiser = Callable[[Objective, Space, np.random.Generator], object]
_SHARE = Rule("between 0 and 1", lambda value: isinstance(value, Real) and 0 <= float(value) <= 1)


class _Patience:
    """Tells when the least cost has stopped falling."""

    def __init__(self, generations: int) -> None:
        self.generations, self.waited, self.least = generations, 0, np.inf

    def lasts(self, costs: np.ndarray) -> bool:
        least = costs.reshape(len(costs), -1)[:, 0].min()
        self.waited += 1
        if least < self.least - 1e-2:  # Costs are logarithms of errors.
            self.least, self.waited = least, 0
        return self.waited < self.generations


@dataclass(frozen=True)
class RandomSearch:
    """Independent draws."""

    population: int = 512

    def __post_init__(self) -> None:
        check_settings(self, {"population": whole(1)})

    def __call__(self, objective: Objective, space: Space, rng: np.random.Generator) -> None:
        while True:
            objective(space.sample(self.population, rng))


@dataclass(frozen=True)
class GeneticAlgorithm:
    """Selection, crossover and mutation, with the best of parents and children surviving.

    `mutations` is how many genes of a child are redrawn, on average. Twice as many get Gaussian noise.
    """

    population: int = 200
    selection: str = "tournament"
    crossover: str = "points"
    points: int = 2
    crossover_rate: float = 0.6
    mutations: float = 1.5
    patience: int = 30

    def __post_init__(self) -> None:
        kinds = {"selection": one_of("tournament", "roulette"), "crossover": one_of("points", "pmx", "blend")}
        counts = {"population": whole(2), "points": whole(1), "patience": whole(1)}
        check_settings(self, kinds | counts | {"crossover_rate": _SHARE, "mutations": POSITIVE})

    def _children(self, members: np.ndarray, costs: np.ndarray, space: Space, rng: np.random.Generator) -> np.ndarray:
        select = evolution.roulette_selection if self.selection == "roulette" else evolution.tournament_selection
        standing = costs if costs.ndim == 1 else np.arange(len(costs), dtype=float)  # Members are in order of rank.
        children, crossed = members[select(standing, self.population, rng)], int(self.crossover_rate * self.population)
        first, second = children[:crossed], members[select(standing, crossed, rng)]
        if self.crossover == "points":
            children[:crossed] = evolution.point_crossover(first, second, rng, self.points)
        elif self.crossover == "pmx":
            children[:crossed] = evolution.pmx_crossover(first, second, rng)
        else:
            children[:crossed] = evolution.blend_crossover(first, second, space, rng)
        rate = self.mutations / members.shape[1]
        children = evolution.gaussian_mutation(
            children, space, 2 * rate, 10 ** rng.uniform(-2.5, -0.7, len(children)), rng
        )
        return evolution.discrete_mutation(children, space, min(rate, 0.5), rng)

    def __call__(self, objective: Objective, space: Space, rng: np.random.Generator, seeds: Any = ()) -> None:
        """`seeds` are members to start with, beside random ones."""
        members = np.array([*seeds, *space.sample(2 * self.population, rng)])
        costs, patience = objective(members), _Patience(self.patience)
        survivors = evolution.ranked(costs)[: self.population]
        while patience.lasts(costs):
            members, costs = members[survivors], costs[survivors]
            children = self._children(members, costs, space, rng)
            child_costs = objective(children)
            survivors = evolution.plus_selection(costs, child_costs, self.population)
            members, costs = np.concatenate([members, children]), np.concatenate([costs, child_costs])


@dataclass(frozen=True)
class EvolutionStrategy:
    """(mu + lambda), or (mu, lambda) if not `plus`, where each member carries its own step size."""

    mu: int = 40
    offspring: int = 240
    plus: bool = True
    patience: int = 30

    def __post_init__(self) -> None:
        check_settings(self, {"mu": whole(1), "plus": FLAG, "patience": whole(1)})
        check_settings(self, {"offspring": whole(1 if self.plus else self.mu)})

    def __call__(self, objective: Objective, space: Space, rng: np.random.Generator) -> None:
        select = evolution.plus_selection if self.plus else evolution.comma_selection
        members = space.sample(max(self.offspring, self.mu), rng)
        costs, steps, patience = objective(members), np.full(len(members), 0.1), _Patience(self.patience)
        survivors = evolution.ranked(costs)[: self.mu]
        while patience.lasts(costs):
            members, costs, steps = members[survivors], costs[survivors], steps[survivors]
            parents = rng.integers(len(members), size=self.offspring)
            child_steps = np.clip(steps[parents] * rng.lognormal(0.0, 0.5, self.offspring), 1e-4, 0.3)
            children = evolution.gaussian_mutation(members[parents], space, 0.25, child_steps, rng)
            children = evolution.discrete_mutation(children, space, min(1.5 / members.shape[1], 0.5), rng)
            child_costs = objective(children)
            survivors = select(costs, child_costs, self.mu)
            members, steps = np.concatenate([members, children]), np.concatenate([steps, child_steps])
            costs = np.concatenate([costs, child_costs])


@dataclass(frozen=True)
class DifferentialEvolution:
    """DE/rand/1/bin, with discrete genes rounded."""

    population: int = 100
    scale: float = 0.6
    crossover_rate: float = 0.15
    patience: int = 100

    def __post_init__(self) -> None:
        check_settings(
            self, {"population": whole(4), "scale": POSITIVE, "crossover_rate": _SHARE, "patience": whole(1)}
        )

    def __call__(self, objective: Objective, space: Space, rng: np.random.Generator) -> None:
        members, everyone = space.sample(self.population, rng), np.arange(self.population)
        costs, patience = objective(members), _Patience(self.patience)
        while patience.lasts(costs):
            shuffled = rng.permutation(self.population)
            base, plus, minus = (members[np.roll(shuffled, shift)] for shift in range(3))
            taken = rng.random(members.shape) < self.crossover_rate
            taken[everyone, rng.integers(members.shape[1], size=self.population)] = True
            trials = space.repair(np.where(taken, base + self.scale * (plus - minus), members))
            trial_costs = objective(trials)
            better = (trial_costs <= costs).reshape(self.population, -1).all(axis=1)
            members[better], costs[better] = trials[better], trial_costs[better]


NAMED: dict[str, Optimiser] = {
    "genetic": GeneticAlgorithm(),
    "random": RandomSearch(),
    "strategy": EvolutionStrategy(),
    "differential": DifferentialEvolution(),
}
OPTIMISER = Rule(
    f"one of {', '.join(map(repr, NAMED))} or a function of (objective, space, rng)",
    lambda value: callable(value) or (isinstance(value, str) and value in NAMED),
)
