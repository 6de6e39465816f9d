"""Learns the noise together with the formula: the likeliest pair of the two is what the search goes on under."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ufosym.fitting.digits import UNIFORM_DEVIATION, Digits
from ufosym.fitting.likelihoods import Likelihood, Noise, UnknownNoise
from ufosym.fitting.likelihoods.base import root_mean_square
from ufosym.fitting.likelihoods.dependence import Serial
from ufosym.fitting.likelihoods.spreads import FromMedian
from ufosym.fitting.likelihoods.unknown import rounding_noise, serial, unordered_noise
from ufosym.fitting.table import Table
from ufosym.search import settings
from ufosym.search.objective.objective import Objective, refitted
from ufosym.search.objective.sample import Sample
from ufosym.search.objective.score import short_of_exact
from ufosym.search.workspace import Candidate, Workspace


def before_noise(declared: Likelihood, sample: Sample) -> Likelihood:
    """What the rows are weighed by while no noise has been found."""
    data = sample.data
    is_open = declared.is_open and data.weight is None and data.error is None
    return Noise(FromMedian.of(data.y)) if is_open else declared


def working_table(likelihood: Likelihood, sample: Sample, f: np.ndarray | None = None) -> Table:
    return Table.of(sample.inputs, likelihood.for_search().working(sample.data, f))


def _rounding_of_inputs(sample: Sample, space: Workspace, candidate: Candidate, f: np.ndarray) -> float:
    """The root mean square of what the rounding of the inputs does to a formula's values."""
    moves, variables = [0.0], sample.variables
    for k in space.library.columns_of(candidate.nodes).tolist():
        if variables.symbols[k] not in variables.indicators:
            column, inputs = sample.data.X[:, variables.columns[k]], sample.inputs.copy()
            inputs[k] += UNIFORM_DEVIATION * Digits.of(column).step(column)
            moves.append(root_mean_square(np.nan_to_num(space.values(candidate.nodes, inputs) - f)))
    return float(np.hypot.reduce(moves))


def likeliest(
    declared: Likelihood, objective: Objective, space: Workspace, candidates: Sequence[Candidate], closest: Candidate
) -> tuple[Likelihood, Candidate, np.ndarray] | None:
    """The noise, the refitted formula and its values. None if no candidate has a likelihood at all.

    Any smooth misfit looks like correlated noise. So unless that noise explains the formula's residuals in full, only
    what even the `closest` fit leaves is taken for it.
    """
    sample, data, options = objective.sample, objective.sample.data, []
    is_measured = isinstance(declared, UnknownNoise)
    learned = unordered_noise if is_measured else declared.learned
    for start in declared.starts(data):
        for candidate in candidates:
            candidate, f = refitted(start.for_search(), sample, space, candidate, settings.REVIEW_ROUNDS)
            if np.isfinite(f).all():
                noise = learned(data, short_of_exact(data.y, f), candidate.parameters)
                space.spent += 2e6 + 1500.0 * len(data)
                options.append((objective.under(noise).score(space, candidate).total, noise, candidate, f))
    if not any(option[0] < np.inf for option in options):
        return None
    _, noise, candidate, f = min(options, key=lambda option: option[0])
    if not (is_measured and isinstance(noise, Noise)):
        return noise, candidate, f
    if data.digits.is_rounded and not len(noise.outliers(data, f)):
        from_inputs = _rounding_of_inputs(sample, space, candidate, f)
        if rounding := rounding_noise(data, f, from_inputs, candidate.parameters):
            return rounding, candidate, f
    series = serial(noise, data, short_of_exact(data.y, f), candidate.parameters)
    drift = series.dependence if series else None
    if not (isinstance(drift, Serial) and drift.explains(data, noise.residuals(data, f))):
        closest, nearest = refitted(noise.for_search(), sample, space, closest, settings.REVIEW_ROUNDS)
        series = serial(noise, data, short_of_exact(data.y, nearest), closest.parameters)
    if series and isinstance(found := series.dependence, Serial):
        highest = min(1 - (1 - found.correlation) / settings.ABSORBED_DRIFT, found.highest)
        noise = replace(series, dependence=replace(found, highest=highest)).fitted(data, f, candidate.parameters)
    return noise, candidate, f
