"""Of formulas that the rows cannot tell apart, the one nearest to the others is likeliest to be right on new rows.

This is the Bayes decision under squared error, where the score alone gives the posterior's mode.
"""

import math

import numpy as np

from ufosym.fitting.likelihoods import Noise
from ufosym.search import settings
from ufosym.search.objective.score import Score
from ufosym.search.rounds import Search
from ufosym.search.workspace import Candidate


class Consensus:
    """The median of the leaders' values where new rows may come, each weighed by its tempered posterior."""

    def __init__(self, search: Search) -> None:
        self._search, self._median = search, None
        objective, leaders = search.objective, search.standings.leaders
        is_measured = objective.noise and isinstance(objective.likelihood, Noise) and not search.is_exact
        # More settings can single out a law, and the mode is then what its user wants. Trends have no law to find.
        is_open = objective.sample.data.setting_count <= settings.FEW_SETTINGS or not objective.expects_law
        if is_measured and is_open and len(objective.sample.rows) == len(search.whole):
            scores = np.array([leader.score.total for leader in leaders])
            weights = np.exp((scores[0] - scores) / settings.CONSENSUS_TEMPERATURE)
            values = np.nan_to_num([self._values(leader) for leader in leaders], nan=math.inf)
            order = np.argsort(values, axis=0)
            middle = (np.cumsum(weights[order], axis=0) < weights.sum() / 2).sum(axis=0)
            self._median = np.take_along_axis(values, order, axis=0)[middle, np.arange(len(middle))]

    def _values(self, candidate: Candidate) -> np.ndarray:
        sample = self._search.objective.sample
        return self._search.space.values(candidate.nodes, sample.probed)[len(sample.data) :]

    def added(self, candidate: Candidate, score: Score) -> Score:
        """The score, with what the formula's distance from the median would cost on new settings."""
        if self._median is None:
            return score
        objective = self._search.objective
        gaps = (self._values(candidate) - self._median) / objective.likelihood.deviation(self._median)
        distance = np.mean(np.square(np.nan_to_num(gaps).clip(-settings.WIDEST_DISSENT, settings.WIDEST_DISSENT)))
        dissent = settings.DISSENT_WEIGHT * objective.sample.data.setting_count / 2 * math.log1p(distance)
        return score._replace(risks={**score.risks, "dissent": dissent})
