"""The loss "auto": the kind of noise is chosen from the residuals, by likelihood."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods.base import root_mean_square
from ufosym.fitting.likelihoods.dependence import Serial, Shared
from ufosym.fitting.likelihoods.noise import Noise
from ufosym.fitting.likelihoods.spreads import Logarithmic, Proportional, Rounded
from ufosym.fitting.likelihoods.tails import Contaminated, StudentT

# In nats, for leaving plain Gaussian noise in one way: the odds against it, and its one or two parameters.
CHOICE_COST = 3.0
# For each row. Least squares estimates the mean under any noise, so it is left only for a difference that matters.
SPREAD_MARGIN, TAIL_MARGIN = 0.12, 0.05
FEWEST_FOR_TAILS, FEWEST_FOR_SERIES = 10, 25  # Settings. On fewer, neither can be told from a wrong formula.
LEAST_CORRELATION = 0.3  # Weaker correlation changes the evidence by less than a factor of two.
LARGEST_DRIFT = 0.3  # Of the target's standard deviation.
MOST_TIES = 1 / 3  # Where one value of y is commoner than this, the rest are the signal and not mistakes.
MOST_CLUSTERED = 0.4  # If more outliers than this lie beside their like, they are a feature that the formula lacks.
_FLOORS = 12  # Tried for proportional noise.
_SWEPT_COLUMNS = 3  # With more inputs than this, none is taken for a sweep.


def _allows_spread(data: Dataset) -> bool:
    """Weights and error bars say how the noise varies, and leave nothing to find out."""
    return data.weight is None and data.error is None


def _allows_tails(data: Dataset) -> bool:
    ties = np.unique(data.y, return_counts=True)[1].max()
    return len(data) >= FEWEST_FOR_TAILS and ties <= MOST_TIES * len(data)


def _proportional(y: np.ndarray, f: np.ndarray, power: float) -> Proportional:
    """With the floor that suits the absolute residuals best, as those are not ruled by outliers."""
    sizes = np.abs(y[y != 0])
    floors = np.geomspace(sizes.min() / 3, sizes.max(), _FLOORS)
    deviations = np.hypot(f, floors[:, None]) ** power
    lengths = np.log(deviations).mean(axis=1) + np.log(np.mean(np.abs(y - f) / deviations, axis=1) + 1e-300)
    return Proportional(float(floors[np.argmin(lengths)]), power)


def _spreads(data: Dataset, f: np.ndarray) -> Iterator[Noise]:
    yield Noise()
    # A formula that explains nothing could still earn its place by describing the variance.
    if _allows_spread(data) and data.y.any() and np.ptp(f) > root_mean_square(data.y - f):
        cost = CHOICE_COST + SPREAD_MARGIN * len(data)
        yield from (Noise(_proportional(data.y, f, power), cost=cost) for power in (1.0, 0.5))
    if _allows_spread(data) and min(data.y.min(), f.min()) > 0:
        yield Noise(Logarithmic(), cost=CHOICE_COST - 1 + SPREAD_MARGIN * len(data))


def serial(noise: Noise, data: Dataset, f: np.ndarray, constants: int) -> Noise | None:
    """The noise with errors that follow one another along the table or an input, if that is likelier."""
    if data.setting_count < FEWEST_FOR_SERIES:
        return None
    columns = [k for k in range(data.X.shape[1]) if k not in data.categories]
    # Along an input, a large smooth residual is more likely an effect that the formula lacks.
    may_be_swept = len(columns) <= _SWEPT_COLUMNS and root_mean_square(data.y - f) < LARGEST_DRIFT * np.std(data.y)
    orders = [None, *(columns if may_be_swept else [])]
    z = noise.residuals(data, f)
    series = max((Serial(order).fitted(data, z, constants) for order in orders), key=lambda found: found.correlation)
    if not series.correlation > LEAST_CORRELATION:
        return None
    cost = noise.cost + CHOICE_COST + math.log(len(orders))
    options = (option.fitted(data, f, constants) for option in (noise, replace(noise, dependence=series, cost=cost)))
    best = min(options, key=lambda option: option.negative_log(data, f))
    return best if isinstance(best.dependence, Serial) else None


def _outliers_cluster(noise: Noise, data: Dataset, f: np.ndarray) -> bool:
    """Whether the rows that are far out mostly have a neighbour that is far out on the same side."""
    u = noise.residuals(data, f) / noise.tail.scale
    far = np.flatnonzero(np.abs(u) > 4)
    beside = u[data.neighbours[far, :2]] * np.sign(u[far])[:, None] > 3
    return len(far) > 2 and beside.any(axis=1).mean() > MOST_CLUSTERED


def unordered_noise(data: Dataset, f: np.ndarray, constants: int) -> Noise:
    """The likeliest spread and tail. Replicates always may share an error."""

    def length(noise: Noise) -> float:
        return noise.negative_log(data, f)

    spreads = list(_spreads(data, f))
    options = [min((noise.fitted(data, f, constants) for noise in spreads), key=length)]
    if _allows_tails(data):
        costs = {Contaminated(): CHOICE_COST, StudentT(): CHOICE_COST + TAIL_MARGIN * len(data)}
        robust = (replace(noise, tail=tail, cost=noise.cost + costs[tail]) for noise in spreads for tail in costs)
        best = min((noise.fitted(data, f, constants) for noise in robust), key=length)
        if length(best) < length(options[0]) and not _outliers_cluster(best, data, f):
            options.append(best)
    if data.setting_count < len(data):
        options = [replace(noise, dependence=Shared()).fitted(data, f, constants) for noise in options]
    return min(options, key=length)


@dataclass(frozen=True)
class UnknownNoise(Noise):
    """Squared error, until `learned` has seen the residuals of a good formula."""

    @property
    def is_open(self) -> bool:
        return True

    def starts(self, data: Dataset) -> Sequence[Noise]:
        starts = [Noise()]
        if _allows_spread(data) and data.y.min() > 0:
            starts.append(Noise(Logarithmic()))
        if _allows_tails(data):
            starts += [replace(start, tail=Contaminated()) for start in starts]
        return starts

    def learned(self, data: Dataset, f: np.ndarray, constants: int = 0) -> Noise:
        """The likeliest spread and tail, and then the likeliest dependence.

        >>> x = np.linspace(1, 100, 200)
        >>> data = Dataset(x[:, None], x * np.exp(np.random.default_rng(0).normal(0, 0.3, 200)))
        >>> UnknownNoise().learned(data, x).describe(data)
        'log-normal, a factor of 1.33 either way'
        """

        noise = unordered_noise(data, f, constants)
        return serial(noise, data, f, constants) or noise


def rounding_noise(data: Dataset, f: np.ndarray, from_inputs: float, constants: int) -> Noise | None:
    """The rounding of the table's digits, if that is all of the noise.

    `from_inputs` is the root mean square of what the rounding of the inputs would do to f.
    """
    if data.digits.is_rounded and _allows_spread(data):
        for inputs in dict.fromkeys([0.0, from_inputs]):
            spread = Rounded(data.digits, inputs)
            if spread.size(data.y).all():
                noise = Noise(spread).fitted(data, f, constants)
                if 0.5 < noise.tail.scale < 1.15 + 2 / math.sqrt(len(data)):  # It is 1 but for chance.
                    return noise
    return None
