"""The likelihood of yes or no, and of successes out of trials."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import entr, expit, logit

from ufosym.core.errors import SettingError
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods.base import Likelihood, Working

_LONGEST_STEP = 4.0  # In log-odds. Newton's step for a row that is confidently wrong would be astronomical.
_LEAST_VARIANCE = 1e-12
_USUAL_LOG_ODDS, _WIDEST_LEVEL = 2.0, 30.0
_MOST_MIXED = 0.2  # The share of trials in rows with both outcomes, above which a sample cannot go by the outcome.
_LEAST_SURPRISE = 0.05  # Of the mean, so that a row which the offset already explains still has a chance.
_FEWEST_PRIOR_TRIALS = 0.25  # So that even a class with no rows has a finite score.


def _trials(data: Dataset) -> np.ndarray:
    return np.ones(len(data)) if data.weight is None else data.weight


def _log_odds(data: Dataset, f: np.ndarray) -> np.ndarray:
    return f if data.offset is None else f + data.offset


def _variance(log_odds: np.ndarray) -> np.ndarray:
    p = expit(log_odds)
    return np.maximum(p * (1 - p), _LEAST_VARIANCE)


def _level(data: Dataset) -> float:
    """Roughly the constant log-odds that fit best beside the offset."""
    trials, low, high = _trials(data), -_WIDEST_LEVEL, _WIDEST_LEVEL
    while high - low > 0.05:
        middle = (low + high) / 2
        is_too_low = trials @ (data.y - expit(_log_odds(data, np.full(len(data), middle)))) > 0
        low, high = (middle, high) if is_too_low else (low, middle)
    return (low + high) / 2


@dataclass(frozen=True)
class Binomial(Likelihood):
    """The formula is the log-odds, y is the share of successes, and a row's weight is its number of trials.

    Fits add `prior_trials` at the base rate, spread over the rows: one for each constant, as in Clogg, Rubin, Schenker,
    Schultz and Weidman. That keeps the constants finite when the classes are separable. They thin out as the log-odds
    grow, which gives the prior a heavy tail, so that a sharp boundary stays sharp. `trials` is a row's mean.

    >>> data = Dataset(np.zeros((2, 1)), np.array([0.0, 1.0]))
    >>> round(Binomial().error(data, np.zeros(2)), 3)
    0.693
    """

    prior_trials: float = 1.0
    trials: float = 1.0

    @property
    def has_known_noise(self) -> bool:
        return True

    def divided(self, data: Dataset, scale: np.ndarray) -> Dataset:
        if np.any(scale != 1):
            raise SettingError("Log-odds have no unit.")
        return data

    def fitted(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Self:
        sharpness = float(np.average(np.abs(f), weights=data.weight)) / _USUAL_LOG_ODDS
        prior_trials = max(constants, _FEWEST_PRIOR_TRIALS) / (1 + sharpness) if math.isfinite(sharpness) else 1.0
        return replace(self, prior_trials=prior_trials, trials=float(_trials(data).mean()))

    def sampled(self, data: Dataset, count: int, rng: np.random.Generator) -> tuple[Dataset, np.ndarray]:
        """Fithian and Hastie's local case-control sampling: surprising rows, as of a rare class, are drawn more often.

        An offset makes up for that, so the formula's constants are still those of the whole table.
        """
        trials = _trials(data)
        if len(data) <= count or trials @ (data.y % 1 > 0) > _MOST_MIXED * trials.sum():
            return super().sampled(data, count, rng)
        p = expit(_log_odds(data, np.full(len(data), _level(data))))
        surprises = np.stack([1 - p, p]) + _LEAST_SURPRISE * np.average(np.abs(data.y - p), weights=trials)
        if_yes, if_no = chances = np.minimum(trials, 1.0) * (surprises + _LEAST_VARIANCE)
        for _ in range(8):  # Chances stop at 1, and the other rows take up what that leaves.
            chances *= count / (data.y @ np.minimum(if_yes, 1.0) + (1 - data.y) @ np.minimum(if_no, 1.0))
        if_yes, if_no = np.minimum(chances, 1.0)
        drawn = np.flatnonzero(rng.random(len(data)) < data.y * if_yes + (1 - data.y) * if_no)
        offset = _log_odds(data, np.log(if_yes / if_no))
        return replace(data, offset=offset), np.sort(rng.permutation(drawn)[:count])

    def working(self, data: Dataset, f: np.ndarray | None = None) -> Working:
        trials = _trials(data)
        if f is None:
            f = (
                logit((trials * data.y + 0.5) / (trials + 1))
                if data.offset is None
                else np.full(len(data), _level(data))
            )
        total, log_odds = trials.sum(), _log_odds(data, f)
        base_rate, prior = (trials @ data.y + 0.5) / (total + 1), self.prior_trials / total
        slope = data.y - expit(log_odds) + prior * (base_rate - expit(f))
        curvature = np.maximum(_variance(log_odds), np.abs(slope) / _LONGEST_STEP)
        return Working(f + slope / curvature, np.sqrt(trials * curvature))

    def _losses(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        log_odds = _log_odds(data, f)
        with np.errstate(all="ignore"):
            return np.log1p(np.exp(-np.abs(log_odds))) + ((log_odds > 0) - data.y) * log_odds

    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        total = float(self._losses(data, f) @ _trials(data))
        return total if math.isfinite(total) else math.inf

    def error(self, data: Dataset, f: np.ndarray) -> float:
        """The log loss of a trial."""
        return self.negative_log(data, f) / float(_trials(data).sum())

    def exact_error(self, data: Dataset) -> float:
        return 1e-300

    def unexplained(self, data: Dataset, f: np.ndarray) -> float:
        trials = _trials(data)
        rate = trials @ data.y / trials.sum()
        return self.error(data, f) / max(float(entr(rate) + entr(1 - rate)), _LEAST_VARIANCE)

    def mean(self, f: np.ndarray) -> np.ndarray:
        return expit(f)

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        return np.sqrt(_trials(data) * _variance(_log_odds(data, f)))

    def deviation(self, f: np.ndarray) -> np.ndarray:
        """In log-odds."""
        return 1 / np.sqrt(self.trials * _variance(f))

    def describe(self, data: Dataset) -> str:
        return "that of independent trials"
