"""What all islands share, and the one way in which their finds are fitted and scored on the whole sample."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np
import sympy as sp

from ufosym.fitting.likelihoods import Likelihood, Working, reweighted
from ufosym.fitting.likelihoods.spreads import Logarithmic
from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import BLOCK, IDENTITY, TERM, VARIABLE
from ufosym.mold.conversion import to_sympy
from ufosym.mold.library import Library
from ufosym.mold.pool import Pool
from ufosym.mold.shapes import SIGMOID
from ufosym.mold.tree import Node, block, product, read, total, write
from ufosym.numerics.intervals import Interval
from ufosym.search import settings
from ufosym.search.objective import risks
from ufosym.search.objective.admissibility import conformed
from ufosym.search.objective.poles import is_defined
from ufosym.search.objective.sample import Sample
from ufosym.search.objective.score import Score, clean_score, noisy_score, structure_cost
from ufosym.search.workspace import Candidate, Workspace

_WAVES = ("sin", "cos", "tan", "csc", "sec", "cot", "sinc")
_SIGMOIDS = (SIGMOID, "tanh", "atan", "erf")


def refitted(
    likelihood: Likelihood, sample: Sample, space: Workspace, candidate: Candidate, rounds: int
) -> tuple[Candidate, np.ndarray]:
    """The candidate after a few rounds of IRLS, and its values."""

    def solve(working: Working) -> np.ndarray:
        nonlocal candidate
        if np.isfinite(working.multiplier).all():
            table = Table.of(sample.inputs, working)
            candidate = space.refit(candidate.nodes, table, candidate.origin, steps=6) or candidate
        space.spent += 3e5 + 100.0 * len(sample.data)
        return space.values(candidate.nodes, sample.inputs)

    f = space.values(candidate.nodes, sample.inputs)
    _, f = reweighted(likelihood, sample.data, f, solve, candidate.parameters, rounds, tolerance=0.3)
    return candidate, f


def _values(space: Workspace, mold: Node, inputs: np.ndarray) -> np.ndarray:
    """Of a mold that need not be canonical."""
    space.spent += 1e5
    return space.tabulate(space.molds[:1], inputs)[0] if space.load([write(mold)]) else np.zeros(inputs.shape[1])


def _argument(space: Workspace, nodes: np.ndarray, inputs: np.ndarray, at: int) -> np.ndarray:
    """The values of the sum inside one block."""
    return _values(space, total(*read(nodes, at).children), inputs)


@dataclass(frozen=True)
class Objective:
    """`table` is the least-squares problem that stands for the `likelihood` near the best formula.

    `noise` is the error that has been taken for noise, and zero while the data count as clean. `test` is the user's
    own, once it is enforced. A formula whose score is sure to be above `bar` is not scored in full.
    """

    sample: Sample
    library: Library
    pool: Pool
    max_size: int
    likelihood: Likelihood
    table: Table
    noise: float = 0.0
    test: Callable[[sp.Expr], bool] | None = None
    bar: float = math.inf

    @property
    def is_restricted(self) -> bool:
        return self.test is not None or self.pool.is_restricted

    @property
    def expects_law(self) -> bool:
        """Rather than a sum of many small effects."""
        return self.library.prices in (settings.LAW_PRICES, settings.MEASURED_PRICES, settings.WELL_MEASURED_PRICES)

    @property
    def is_well_measured(self) -> bool:
        """Whether the rows are noisy, but many and close enough to single out a law."""
        return self.library.prices == settings.WELL_MEASURED_PRICES

    def has_room_for(self, candidate: Candidate) -> bool:
        count = self.sample.data.setting_count
        most = max(count - max(settings.SPARE_SETTINGS, count // 3), count // 2, 1)
        most = count if self.likelihood.has_known_noise else most  # No settings need be left to measure the noise.
        return candidate.size <= self.max_size and candidate.parameters <= most

    def formula(self, candidate: Candidate) -> sp.Expr:
        """Over the sample's variables."""
        return to_sympy(read(candidate.nodes), self.sample.variables.symbols, self.library)

    def passes(self, candidate: Candidate, test: Callable[[sp.Expr], bool] | None) -> bool:
        return test is None or test(self.sample.variables.defined(self.formula(candidate)))

    def judge(self, space: Workspace, found: Iterable[Candidate]) -> list[Candidate]:
        """The admissible ones, fitted and scored on the whole sample."""
        own, space.library, judged = space.library, self.library, []
        for candidate in found:
            fitted = self._fitted(space, candidate)
            if fitted and self.has_room_for(fitted):
                space.spent += 2e5 * len(fitted.nodes) * (self.test is not None)
                if self.passes(fitted, self.test):
                    fitted.score = self.score(space, fitted)
                    judged.append(fitted)
        space.library = own
        return judged

    def _fitted(self, space: Workspace, candidate: Candidate) -> Candidate | None:
        """Where the likelihood needs it, the constants are fitted by IRLS, and not to the shared table alone."""
        likelihood, sample, table = self.likelihood, self.sample, self.table
        steps = 0 if likelihood.has_known_noise else 20  # Its error does not come from the table.
        fitted = on_table = space.refit(candidate.nodes, table, candidate.origin, steps)
        is_reweighted = self.noise and likelihood.needs_own_weights
        if fitted and is_reweighted:
            fitted, f = refitted(likelihood, sample, space, fitted, settings.OWN_ROUNDS)
        if fitted and self.pool.is_restricted:
            table = Table.of(sample.inputs, likelihood.working(sample.data, f)) if is_reweighted else table
            fitted = conformed(self.pool, fitted, space, table)
        if fitted and on_table and is_reweighted:
            share = likelihood.unexplained(sample.data, space.values(fitted.nodes, sample.inputs))
            fitted.error = on_table.error if share is None else max(share, 2 * self.table.exact)
        return fitted

    def under(self, likelihood: Likelihood) -> "Objective":
        """For scoring formulas in full under another kind of noise."""
        return replace(self, likelihood=likelihood, noise=self.noise or 1.0, bar=math.inf)

    def structure(self, candidate: Candidate) -> float:
        nodes, library, columns = candidate.nodes, self.library, self.sample.variables.columns
        uses = nodes["index"][nodes["kind"] == VARIABLE] - library.first_variable
        cost = candidate.cost + library.power_surcharge(nodes)
        if not self.noise:  # A law is about a column itself, unless an origin spares it a constant.
            return cost + int((uses >= library.columns).sum())
        choices = [k if k < library.columns else columns.index(columns[k]) for k in uses.tolist()]
        return library.prices.weight * structure_cost(nodes, cost, choices, library, self.sample.data.setting_count)

    def score(self, space: Workspace, candidate: Candidate) -> Score:
        data, nodes, structure = self.sample.data, candidate.nodes, self.structure(candidate)
        if not self.noise:
            return clean_score(candidate.error, self.table.exact, structure, candidate.parameters, data)
        if self.bar < math.inf:
            f = space.values(nodes, self.sample.inputs)
            misfit = self.likelihood.fitted(data, f, candidate.parameters).negative_log(data, f)
            space.spent += 1.5e5 + 60.0 * len(data)
            if not misfit + structure + candidate.parameters / 2 < self.bar:
                return Score(misfit, structure, candidate.parameters * math.log(len(data)))
        values, slopes = space.linearised(nodes, self.sample.probed)
        score = noisy_score(data, self.likelihood, values, slopes, structure, candidate.error)
        space.spent += 4e5 + slopes.size * 25.0
        exponents, inputs = nodes["number"][nodes["kind"] != TERM], self.sample.inputs
        named = risks.of_parts(
            self.pole_risk(space, candidate), self._arguments(space, nodes, _WAVES, inputs), exponents
        )
        named["sharp edge"] = sum(map(risks.sharp_edge, self._arguments(space, nodes, _SIGMOIDS, inputs)))
        if self.is_well_measured and score.risks:  # A true law may well have a pole or an edge just past its rows.
            named["beyond the rows"] = min(score.risks["beyond the rows"], settings.BEYOND_COST)
        weight = self.library.prices.weight
        return Score(score.misfit, structure, weight * score.constants, {**score.risks, **named})

    @cached_property
    def _box(self) -> list[Interval]:
        return [Interval(*ends) for ends in self.sample.variables.ranges]

    def pole_risk(self, space: Workspace, candidate: Candidate) -> float:
        """Zero without a pole in the box around the rows. A divisor that changes sign among them has one there."""
        if not self.has_pole(space, candidate):
            return 0.0
        if not self.sample.is_survey:  # In an experiment, formulas with such poles are steps on the way to the law.
            return risks.pole(self.sample.data, candidate.error)
        nodes, inputs = candidate.nodes, self.sample.among_rows
        bases = (part._replace(number=1.0) for part in read(nodes).walk() if part.kind != TERM and part.number < 0)
        divisors = chain(
            (_values(space, product(base), inputs) for base in bases),
            map(np.cos, self._arguments(space, nodes, ("tan", "sec"), inputs)),
            map(np.sin, self._arguments(space, nodes, ("cot", "csc"), inputs)),
        )
        with np.errstate(invalid="ignore"):
            is_among_rows = any((divisor < 0).any() and (divisor > 0).any() for divisor in divisors)
        return risks.pole(self.sample.data, candidate.error, is_among_rows)

    def has_pole(self, space: Workspace, candidate: Candidate) -> bool:
        """On a curve with log-normal noise a zero counts too, as it is a pole of the logarithm."""
        nodes, sample = candidate.nodes, self.sample
        space.spent += 1e4 * len(nodes)
        if sample.data.X.shape[1] == 1 and isinstance(getattr(self.likelihood, "spread", None), Logarithmic):
            nodes = write(product(block(IDENTITY, -1.0, *read(nodes).children)))
        return not is_defined(nodes, self.library, self._box, partial(_argument, space, nodes, sample.all_over))

    def _arguments(
        self, space: Workspace, nodes: np.ndarray, names: tuple[str, ...], inputs: np.ndarray
    ) -> Iterable[np.ndarray]:
        """The argument of each use of these functions."""
        for at in np.flatnonzero(nodes["kind"] == BLOCK).tolist():
            if self.library.functions[nodes["index"][at]].name in names:
                yield _argument(space, nodes, inputs, at)
