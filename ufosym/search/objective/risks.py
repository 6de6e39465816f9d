"""What a formula risks on rows that it has not seen, in nats. The likelihood is blind to these."""

import math
from collections.abc import Iterable

import numpy as np

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.digits import UNIFORM_DEVIATION
from ufosym.fitting.likelihoods import EXACT
from ufosym.fitting.likelihoods.base import root_mean_square
from ufosym.search import settings

_EDGE = 4.0  # Beyond this argument, a sigmoid is within 2% of its level.
_SETTINGS_A_STEP = 3  # With fewer, the rows cannot show a staircase.
_WILDEST = 1e12  # A variance, in units of the noise's, at which a value says nothing at all.


def widened(low: float, high: float) -> tuple[float, float]:
    """A range with a margin at each end, which goes no more than half the way to zero."""
    margin = settings.MARGIN * (high - low)
    return low - (min(margin, low / 2) if low >= 0 else margin), high + (
        min(margin, -high / 2) if high <= 0 else margin
    )


def probes(data: Dataset) -> np.ndarray:
    """Inputs at which new rows may come. The first half lie between neighbours, and the rest are rows moved further.

    Those move a random way along the ranks of each column, and a little past its ends. A column that follows another
    closely moves less, since new rows will follow it too.
    """
    rng, rows = np.random.default_rng(0), len(data)
    count = min(max(rows, settings.FEWEST_PROBES), settings.PROBES)
    sources = np.resize(rng.permutation(rows), count)
    near = data.neighbours[sources, rng.integers(min(2 * data.X.shape[1], data.neighbours.shape[1]), size=count)]
    between = data.X[sources] + rng.random((count, 1)) * (data.X[near] - data.X[sources])
    moved, jitters = data.X[sources], settings.JITTER * rows * np.sqrt(1 - data.partner_correlations**2)
    for column, values in enumerate(data.X.T):
        if column in data.categories or len(np.unique(values)) <= 2:
            between[:, column] = moved[:, column]
            continue
        order = np.argsort(values, kind="stable")
        ranks = np.argsort(order)[sources] + np.rint(rng.normal(0, jitters[column], count)).astype(np.intp)
        low, high = widened(values.min(), values.max())
        moved[:, column] = np.concatenate([[low], values[order], [high]])[np.clip(ranks + 1, 0, rows + 1)]
    return np.vstack([between, moved])


def _expected_loss(data: Dataset, error: float, excess: float = math.inf) -> float:
    """For raising the expected squared error by the share `excess`. A precise fit has too much evidence to doubt."""
    return data.setting_count / 2 * math.log1p(min(excess, settings.ROUGHNESS * error, 1.0))


def one_row(data: Dataset, leverages: np.ndarray) -> float:
    """A constant that one setting decides has no evidence. This is the log of how far off that setting could be."""
    left_out = np.clip(1 - np.bincount(data.settings, leverages), 1 / _WILDEST, 1 - settings.USUAL_LEVERAGE)
    return float(np.log((1 - settings.USUAL_LEVERAGE) / left_out).sum()) / 2


def off_the_rows(data: Dataset, variances: np.ndarray, error: float) -> dict[str, float]:
    """For a formula that is less sure of its values at the probes than at the rows, as near a spike or a pole.

    `variances` are those of its values at the rows and then at the probes, in units of the noise's.
    """
    at_rows, (between, moved) = np.minimum(variances[: len(data)], _WILDEST), np.split(variances[len(data) :], 2)
    usual = np.log1p(at_rows).mean()
    surprise = np.log1p(np.minimum(between, _WILDEST)).mean() - usual
    moved = np.minimum(moved, _WILDEST)
    beyond = settings.BEYOND_COST * min(max(np.log1p(moved).mean() - usual, 0.0), 1.0)
    return {
        "between the rows": max(data.setting_count / 2 * float(surprise), 0.0),
        "beyond the rows": float(beyond) + _expected_loss(data, error, max(float(moved.mean() - at_rows.mean()), 0.0)),
    }


def pole(data: Dataset, error: float, is_among_rows: bool = False) -> float:
    """For a pole or a gap inside the range of the rows.

    A close fit vouches for one in a corner that no row comes near. One with rows on both sides must halve the squared
    error however close the fit is. A real pole does far more, and a false one only tells two levels of a column apart.
    """
    return settings.POLE_COST + _expected_loss(data, 1.0 if is_among_rows else error)


def fast_wave(phases: np.ndarray) -> float:
    """For a wave that turns so far between neighbouring settings that a slower one would fit as well."""
    turn = np.ptp(phases) / max(len(np.unique(phases)) - 1, 1)
    share = (turn - settings.SLOW_WAVE) / (settings.FAST_WAVE - settings.SLOW_WAVE)
    return settings.WAVE_COST * min(max(float(share), 0.0), 2.0)


def sharp_edge(arguments: np.ndarray) -> float:
    """For a sigmoid with hardly a setting on its slope. Its place was chosen, but has no slope to be charged by."""
    on_slope = len(np.unique(arguments[np.abs(arguments) < _EDGE]))
    return settings.SHARP_EDGE_COST * (on_slope < 2 and arguments.min() < 0 < arguments.max())


def odd_exponents(exponents: np.ndarray) -> float:
    """A tiny power is a logarithm or a constant in disguise, and a huge one an exponential or a spike."""
    sizes = np.abs(exponents)
    is_odd = (sizes < settings.SMALLEST_EXPONENT) | (sizes > settings.LARGEST_EXPONENT)
    return settings.ODD_EXPONENT_COST * int(is_odd.sum())


def of_parts(pole_risk: float, phases: Iterable[np.ndarray], exponents: np.ndarray) -> dict[str, float]:
    """The risks that are read from a formula's parts. `phases` are the arguments of its waves, on the rows."""
    return {
        "pole": pole_risk,
        "fast wave": sum(map(fast_wave, phases)),
        "odd exponent": odd_exponents(exponents),
    }


def _steps_of_the_last_digit(data: Dataset) -> int:
    """How many values y takes, if it climbs one last digit at a time and rests on each for several settings. Else 0."""
    values = np.unique(data.y)
    is_staircase = 2 < len(values) <= data.setting_count / _SETTINGS_A_STEP
    return len(values) * bool(is_staircase and (np.diff(values) < 1.5 * data.digits.step(values[1:])).all())


def closer_than_digits(data: Dataset, f: np.ndarray, constants: int) -> float:
    """A formula that misses by less than the rounding of y, and yet is not exact, has mostly fitted that rounding.

    One that traces the rounding's staircase gives back all that it gained. With a constant for each step, it does so
    even if it is exact.
    """
    if not data.digits.is_rounded:
        return 0.0
    steps = data.digits.step(data.y)
    misses = root_mean_square(((data.y - f) / steps)[steps > 0]) / UNIFORM_DEVIATION
    if not 0 < misses < 1:
        return 0.0
    is_exact = root_mean_square(data.y - f) <= 2 * EXACT * root_mean_square(data.y)
    if (count := _steps_of_the_last_digit(data)) and (constants >= count or not is_exact):
        return -len(data) * math.log(misses)
    return 0.0 if is_exact else min(len(data) * ((misses**2 - 1) / 2 - math.log(misses)), settings.TOO_CLOSE_COST)
