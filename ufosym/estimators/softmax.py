"""Several classes: each one's score is sought as the log-odds of that class, with the others' scores as an offset."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import sympy as sp
from scipy.special import logsumexp, softmax

from ufosym.estimators.linked import LinkedOutput, values_of
from ufosym.estimators.searching import StagesOf
from ufosym.estimators.uncertainty import Uncertainty
from ufosym.numerics.evaluation import CHUNK, evaluate
from ufosym.search.problem import Problem, Result

_FIRST_SHARE = 0.4  # Of the budget, for each class against the reference alone.
_IDLE = 1e-6  # Of its weight, for a row of a third class. It stays so that a formula must be defined there.
_MOST_SWEEPS, _SETTLED = 50, 0.01  # Of the last refit, and the nats that a sweep must gain.
_LEAST_INFORMATION = 1e-8  # Of what a score's constants have while the other scores are held.


@dataclass
class Scores:
    """Each class has one of the `problems`, whose y is its share of a row's trials, and a column of `values`.

    The score of the `reference` class stays zero.
    """

    problems: Sequence[Problem]
    reference: int

    def __post_init__(self) -> None:
        self.data = self.problems[0].data
        self.shares = np.column_stack([problem.data.y for problem in self.problems])
        self.trials = np.ones(len(self.data)) if self.data.weight is None else self.data.weight
        self.values = np.zeros(self.shares.shape)
        self.free = [k for k in range(len(self.problems)) if k != self.reference]

    def _against_reference(self, k: int) -> Problem:
        """Among the rows of two classes, the log-odds are one score less the other, as Begg and Gray point out."""
        own, both = self.shares[:, k], self.shares[:, k] + self.shares[:, self.reference]
        y = np.divide(own, both, out=np.full(len(own), own.sum() / both.sum()), where=both > 0)
        return replace(self.problems[k], data=replace(self.data, y=y, weight=self.trials * np.maximum(both, _IDLE)))

    def against_all(self, k: int) -> Problem:
        """Its likelihood differs from that of all classes together by a constant."""
        offset = -logsumexp(np.delete(self.values, k, axis=1), axis=1)
        return replace(self.problems[k], data=replace(self.problems[k].data, offset=offset))

    def _log_loss(self, values: np.ndarray) -> float:
        losses = logsumexp(values, axis=1) - np.sum(self.shares * values, axis=1)
        return float(np.average(losses, weights=self.trials))

    def _fit_together(self, outputs: Mapping[int, LinkedOutput], go_on: Callable[[], bool]) -> None:
        """Refit each formula in turn until the joint likelihood settles."""
        loss = math.inf
        for sweep in range(_MOST_SWEEPS):
            for k, output in outputs.items():
                (output.refit if sweep else output.add_effects)(self.against_all(k))
                self.values[:, k] = output.f
            before, loss = loss, self._log_loss(self.values)
            if not (self.trials.sum() * abs(before - loss) > _SETTLED and go_on()):
                break

    def _with_joint_errors(self, k: int, result: Result) -> Result:
        """Each row of a class's front has the log loss of the whole model with that row in it."""
        values, rows = self.values.copy(), []
        for _, expr in (result.chosen, *result.front):
            values[:, k] = values_of(result, expr, self.problems[k])
            rows.append((self._log_loss(values), expr))
        return replace(result, chosen=rows[0], front=rows[1:])

    def take(self, results: Sequence[Result]) -> None:
        for k, (result, problem) in enumerate(zip(results, self.problems)):
            self.values[:, k] = values_of(result, result.chosen[1], problem)

    def search(self, outputs: Mapping[int, LinkedOutput], stages: StagesOf) -> list[Result]:
        """The first pass sets each class against the reference. The second seeks each score again, given the others."""
        for k, output in outputs.items():
            first = stages(k, _FIRST_SHARE / len(outputs))
            if first.memory.formulas:  # A warm start or a checkpoint is past this pass.
                self.values[:, k] = evaluate(first.memory.formulas[0], self.data.symbols, self.data.X)
            else:
                output.search(self._against_reference(k), first)
                self.values[:, k] = output.f
        for k, output in outputs.items():
            output.search(self.against_all(k), second := stages(k, (1 - _FIRST_SHARE) / len(outputs)))
            self.values[:, k] = output.f
        self._fit_together(outputs, lambda: second.budget.has_time)
        results = [output.finish(self.against_all(k)) for k, output in outputs.items()]
        zero, last = sp.S.Zero, results[-1]
        results.insert(self.reference, Result([], (0.0, zero), last.likelihood, last.stop, {zero: 0.0}))
        self.take(results)
        return [self._with_joint_errors(k, result) for k, result in enumerate(results)]

    def coupled(self, parts: Sequence[Uncertainty]) -> list[Uncertainty]:
        """Uncertainties that were each found with the other scores held, now over the same independent variables."""
        ends = np.cumsum([part.spread.shape[1] for part in parts])
        blocks = [slice(end - part.spread.shape[1], end) for part, end in zip(parts, ends)]
        information, p = np.eye(ends[-1]), softmax(self.values, axis=1)
        for start in range(0, len(p), CHUNK):
            rows = slice(start, start + CHUNK)
            weights = p[rows] * np.sqrt(self.trials[rows, None])
            loadings = {k: parts[k].loadings(self.data.symbols, self.data.X[rows]) * weights[:, [k]] for k in self.free}
            for j, k in combinations(self.free, 2):
                information[blocks[k], blocks[j]] -= np.nan_to_num(loadings[k].T @ loadings[j])
        sizes, axes = np.linalg.eigh(information, UPLO="L")
        root = axes / np.sqrt(np.maximum(sizes, _LEAST_INFORMATION))
        return [part.mixed(root[block]) for part, block in zip(parts, blocks)]
