"""Merges the levels of a category that do not differ."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import sympy as sp

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.groups import GroupFit, Varying
from ufosym.search.groups.forms import Proposal

_MOST_MERGED = 50  # More levels are a population, which the pull towards its mean serves better.
_ROUNDING = 1e-9  # Of the largest value.


def _merged_levels(values: np.ndarray, covariance: np.ndarray, bar: float) -> tuple[int, ...]:
    """Agglomerative clustering by Wald's statistic. Each merge conditions the values on the two being equal."""
    levels, floor = np.arange(len(values)), (_ROUNDING * np.abs(values).max()) ** 2 + 1e-300
    while True:
        variances = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
        statistics = np.subtract.outer(values, values) ** 2 / np.maximum(variances, floor)
        statistics[np.equal.outer(levels, levels)] = np.inf
        first, second = np.unravel_index(statistics.argmin(), statistics.shape)
        if not statistics[first, second] < bar:
            return tuple(pd.factorize(levels)[0].tolist())
        if variances[first, second] > floor:
            direction = covariance[first] - covariance[second]
            values = values - direction * (values[first] - values[second]) / variances[first, second]
            covariance = covariance - np.outer(direction, direction) / variances[first, second]
        levels[levels == levels[second]] = levels[first]


def with_merged_levels(fit: GroupFit, data: Dataset, symbol: sp.Symbol) -> Proposal | None:
    """The model in which the like levels of one constant share a value. None if all differ."""
    varying, table = fit.model.varying[symbol], fit.values.tables[symbol]
    if varying.levels is not None or len(table) > _MOST_MERGED:
        return None
    loadings, own = (
        part[fit.equations.layout.places[fit.model.parameters.index(symbol)]]
        for part in fit.spreads(fit.noise_unit(data))
    )
    covariance = loadings @ loadings.T + np.diag(np.square(own).sum(axis=1))
    # Schwarz's price of a constant, but no less than the widest gap that chance puts among so many equal levels.
    levels = _merged_levels(table, covariance, max(math.log(len(data)), 4 + 2 * math.log(len(table))))
    if not 1 < len(set(levels)) < len(table):
        return None
    return Proposal(
        replace(fit.model, varying={**fit.model.varying, symbol: Varying(varying.column, levels)}), fit.values
    )
