"""The score of a formula: minus the log of its posterior probability, in nats, plus named risks. Less is better.

The likelihood is integrated over the constants by Laplace's method, so each constant pays for its Fisher information.
"""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import EXACT, Likelihood
from ufosym.kernels.molds.nodes import IDENTITY, TERM
from ufosym.mold.library import Library
from ufosym.search import settings
from ufosym.search.objective import risks

_USUAL_EXPONENTS = (0.5, 1.0, 2.0)
_RIDGE = 1e-13  # Keeps the normal equations of cancelling terms positive in doubles.


class Score(NamedTuple):
    """`misfit` is the negative log-likelihood, and `structure` the negative log of the formula's prior."""

    misfit: float
    structure: float = 0.0
    constants: float = 0.0
    risks: Mapping[str, float] = MappingProxyType({})

    @property
    def total(self) -> float:
        total = self.misfit + self.structure + self.constants + sum(self.risks.values())
        return total if total < math.inf else math.inf

    def __reduce__(self) -> tuple:
        return Score, (*self[:3], dict(self.risks))


def _doubt(setting_count: int) -> float:
    """From 1 on a handful of settings, where a formula may fit by luck, to 0 on many."""
    return settings.LUCKY_SETTINGS / (settings.LUCKY_SETTINGS + setting_count)


def _coincidences(nodes: np.ndarray) -> float:
    """The cost of the exact numbers that a measured law would seldom have, such as the ones in `1 + exp(-1/x)`.

    A fitted constant pays for its digits and an exact one does not, so on few rows some exact form would win by luck.
    """
    inner = nodes[(nodes["kind"] == TERM) & (nodes["parent"] > 0) & (nodes["free"] == 0)]
    is_scaled = nodes["index"][np.unique(inner["parent"])] <= IDENTITY  # A plain sum gives up one number to its factor.
    coefficients = len(inner) - int(is_scaled.sum()) + int((np.abs(inner["number"]) != 1).sum())
    exponents = np.abs(nodes["number"][(nodes["kind"] != TERM) & (nodes["free"] == 0)])
    return settings.COINCIDENCE_COST * (coefficients + int((~np.isin(exponents, _USUAL_EXPONENTS)).sum()))


def structure_cost(nodes: np.ndarray, cost: float, uses: list[int], library: Library, setting_count: int) -> float:
    """Minus the log of a mold's prior probability under noise, from the `cost` that the kernels gave it.

    `uses` has the column of each variable. A column's first use picks it from all that are left, and a later use picks
    it from those in the formula. The order of the outer terms makes no difference, so it is not paid for.
    """
    if not uses:
        return cost
    columns, terms = library.columns, int(((nodes["parent"] == 0) & (nodes["span"] > 1)).sum())
    used = min(len(set(uses)), columns)
    choice = math.lgamma(columns + 1) - math.lgamma(columns - used + 1) + (len(uses) - used) * math.log(used)
    choice = max(choice - math.lgamma(terms + 1), 0.0)
    doubt = _doubt(setting_count)
    cost += doubt * _coincidences(nodes) - len(uses) * library.prices.column_choice * math.log(columns)
    # Any relation must clear a hurdle. On few settings, that is done by levelling the costs of the plainest formulas.
    levelling = settings.LEVELLING * max(settings.PLAIN_COST - cost, 0.0)
    return cost + choice + doubt * levelling + (1 - doubt) * settings.ANY_RELATION_COST


def clean_score(error: float, exact: float, structure: float, constants: int, data: Dataset) -> Score:
    """The score from the least-squares `error` alone, for data in which no noise has been found."""
    # Below `exact`, the order of operations decides the error more than the formula does.
    misfit = len(data) / 2 * math.log(max(error, exact)) + math.log(min(error, exact))
    digits = -math.log(max(error, exact)) / 2
    doubt = _doubt(data.setting_count)
    return Score(misfit, structure, constants * max(min(digits + 1, settings.EXACT_CONSTANT_COST), digits * doubt, 0.0))


def short_of_exact(y: np.ndarray, f: np.ndarray) -> np.ndarray:
    """Values that match y to rounding are moved to the edge of exactness, so that all exact formulas tie."""
    edge = EXACT * np.abs(y)
    is_exact = np.abs(f - y) < edge
    return np.where(is_exact, y + edge * np.resize([1.0, -1.0], len(y)), f) if is_exact.any() else f


def rough_length(data: Dataset, likelihood: Likelihood, f: np.ndarray, nodes: int, constants: int) -> float:
    """The score's first terms from a formula's values and size alone, to steer by where slopes would cost too much."""
    f = short_of_exact(data.y, f)
    misfit = likelihood.fitted(data, f, constants).negative_log(data, f) if np.isfinite(f).all() else math.inf
    return misfit + settings.NODE_COST * nodes + constants * math.log(len(data)) / 2


def settled_digits(root: np.ndarray) -> np.ndarray:
    """What each direction of the constants costs, from a root of their posterior precision over that of their prior."""
    return np.maximum(np.log(np.linalg.svd(root, compute_uv=False)), settings.LEAST_CONSTANT_COST)


def noisy_score(
    data: Dataset, likelihood: Likelihood, values: np.ndarray, slopes: np.ndarray, structure: float, error: float
) -> Score:
    """`values` and `slopes` are at the rows and then at their `risks.probes`. Slopes are by the constants' logarithms.

    Each constant has a normal prior as wide as itself. `error` is the share of the variance that is unexplained.
    """
    rows, count = len(data), slopes.shape[1]
    f = short_of_exact(data.y, values[:rows])
    likelihood = likelihood.fitted(data, f, count)
    misfit = likelihood.negative_log(data, f)
    information = likelihood.information(data, f, np.nan_to_num(slopes[:rows], posinf=0.0, neginf=0.0))
    precision = information.T @ information
    precision[np.diag_indices(count)] = 1 + precision.diagonal() * (1 + _RIDGE)
    if not (misfit < math.inf and np.isfinite(precision).all()):
        return Score(math.inf)
    root = np.linalg.cholesky(precision)
    spread = solve_triangular(root, np.eye(count), lower=True, check_finite=False).T
    digits = settled_digits(root)
    leverages = np.square(information @ spread).sum(axis=1)
    variances = np.square(slopes @ spread / likelihood.deviation(values)[:, None]).sum(axis=1)
    variances[~np.isfinite(values + variances)] = math.inf
    named = risks.off_the_rows(data, variances, error)
    if not likelihood.has_known_noise:
        named = {
            "one row": risks.one_row(data, leverages),
            "closer than the digits": risks.closer_than_digits(data, f, count),
            **named,
        }
    discount = settings.FEW_ROWS_DISCOUNT * _doubt(data.setting_count) * min(digits.sum(), settings.MOST_DISCOUNTED)
    return Score(misfit, structure, float(digits.sum() - discount), named)
