"""What every likelihood offers, and the one loop of iteratively reweighted least squares (IRLS)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ufosym.core.errors import SettingError
from ufosym.fitting.dataset import Dataset

# Doubles hold 16 digits, and an ill-conditioned law loses up to four of them. Closer than this, a fit is exact.
EXACT = 5e-11


class Working(NamedTuple):
    """A least-squares problem that stands for a likelihood: minimise the squares of `multiplier * (response - f)`."""

    response: np.ndarray
    multiplier: np.ndarray


def root_mean_square(values: np.ndarray, weight: np.ndarray | None = None) -> float:
    """Safe where the squares themselves would overflow. Infinite if any value is not finite."""
    largest = float(np.abs(values).max(initial=0.0))
    if not 0 < largest < math.inf:
        return math.inf if largest else 0.0
    squares = np.square(values / largest)
    return largest * math.sqrt(squares.mean() if weight is None else squares @ weight / weight.sum())


def student_quantile(level: float, degrees_of_freedom: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(stdtrit(degrees_of_freedom, (1 + level) / 2)) if degrees_of_freedom > 0 else math.inf


@dataclass(frozen=True)
class Likelihood(ABC):
    """How a table's y scatter about a formula's values, which are called `f` here.

    The fields are the noise's own parameters. They hold no rows, so a model can keep and save its likelihood.
    """

    @abstractmethod
    def working(self, data: Dataset, f: np.ndarray | None = None) -> Working:
        """The least-squares problem for the next step from f, or for a first fit if there is no f yet."""

    @abstractmethod
    def negative_log(self, data: Dataset, f: np.ndarray) -> float:
        """The negative log-likelihood in nats, plus the nats that the noise's parameters take to state."""

    @abstractmethod
    def error(self, data: Dataset, f: np.ndarray) -> float:
        """The size of a typical miss, in the loss's own terms. Infinite unless every row has a valid value."""

    @abstractmethod
    def deviation(self, f: np.ndarray) -> np.ndarray:
        """The standard deviation of a new measurement."""

    @abstractmethod
    def describe(self, data: Dataset) -> str:
        """The noise, in words."""

    @property
    def is_least_squares(self) -> bool:
        """Whether the working problem is the same at any f, so that one fit is enough."""
        return False

    @property
    def is_minimax(self) -> bool:
        """Whether a last fit makes the working problem's worst residual least, and not its sum of squares."""
        return False

    @property
    def is_robust(self) -> bool:
        """Whether it discounts rows that lie far out."""
        return False

    @property
    def is_open(self) -> bool:
        """Whether `learned` may choose another kind of noise."""
        return False

    @property
    def has_known_noise(self) -> bool:
        """Whether the formula itself sets the noise, as for classes. No formula is then exact, and no row is a slip."""
        return False

    @property
    def needs_own_weights(self) -> bool:
        """Whether one formula's working problem is too poor a guide to another's constants for it to be scored by."""
        return self.has_known_noise

    def unexplained(self, data: Dataset, f: np.ndarray) -> float | None:
        """The loss as a share of a constant's. None where the working problem's squared error serves for that."""
        return None

    @property
    def has_independent_rows(self) -> bool:
        """Whether `information` only scales each row by its `precision`."""
        return True

    def sampled(self, data: Dataset, count: int, rng: np.random.Generator) -> tuple[Dataset, np.ndarray]:
        """The table as a fit to a sample must see it, and the places of at most `count` rows that stand for all."""
        return data, data.draw_rows(count, rng)

    def from_squares(self, data: Dataset, squared_error: float, constants: int) -> "Likelihood | None":
        """As `fitted`, from the working problem's squared error alone. None if that is not enough."""
        return None

    def with_known_size(self, data: Dataset) -> "Likelihood | None":
        """With the error bars taken at their word, for standard errors. None if the residuals must set the size."""
        return None

    def require_valid(self, data: Dataset) -> None:  # noqa: B027
        """Raise a DataError or SettingError if y is outside the likelihood's range."""

    @property
    def needs_positive_y(self) -> bool:
        return False

    def divided(self, data: Dataset, scale: np.ndarray) -> Dataset:
        """The rows with y over a known `scale`, weighted so that f/scale has the loss that f had."""
        raise SettingError("This loss cannot be used with units.")

    def exact_error(self, data: Dataset) -> float:
        """The `error` below which a formula is exact."""
        return self.error(data, data.y * (1 + EXACT)) + 1e-300

    def mean(self, f: np.ndarray) -> np.ndarray:
        """The inverse of the link: what the formula's values predict."""
        return f

    def fitted(self, data: Dataset, f: np.ndarray, constants: int = 0) -> "Likelihood":
        """With the noise's parameters estimated, for a formula that had so many `constants` to fit."""
        return self

    def starts(self, data: Dataset) -> Sequence["Likelihood"]:
        """The likelihoods under which to fit a formula before `learned` looks at its residuals."""
        return [self]

    def learned(self, data: Dataset, f: np.ndarray, constants: int = 0) -> "Likelihood":
        """As `fitted`, but free to choose another kind of noise where the user has left that open."""
        return self.fitted(data, f, constants)

    def for_search(self) -> "Likelihood":
        """The one whose working problem the search ranks new formulas by."""
        return self

    def precision(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        """For each row, the inverse of the standard deviation with which it alone measures f."""
        return self.working(data, f).multiplier

    def information(self, data: Dataset, f: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """A, for which A'A is the Fisher information of the constants. `slopes` has shape (rows, constants)."""
        return slopes * self.precision(data, f)[:, None]

    def degrees_of_freedom(self, data: Dataset, constants: int) -> float:
        """Of the estimate of the noise's size. Infinite if the likelihood itself sets that size."""
        return math.inf

    def interval(
        self, f: np.ndarray, curve_variance: np.ndarray, level: float, degrees_of_freedom: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """(low, high) for a new measurement, given the variance that the constants leave in f."""
        reach = student_quantile(level, degrees_of_freedom) * np.hypot(np.sqrt(curve_variance), self.deviation(f))
        return f - reach, f + reach

    def outliers(self, data: Dataset, f: np.ndarray) -> np.ndarray:
        """The places of the rows that are discounted."""
        return np.zeros(0, np.intp)


def reweighted(
    likelihood: Likelihood,
    data: Dataset,
    f: np.ndarray | None,
    solve: Callable[[Working], np.ndarray],
    constants: int = 0,
    rounds: int = 200,
    tolerance: float = 3e-5,
) -> tuple[Likelihood, np.ndarray]:
    """IRLS from the values f, or from nothing. `solve` refits the formula to a working problem and returns its values.

    It ends when a round moves the values by less than `tolerance` standard errors. Returns the fitted likelihood and
    the last values, which are not finite if the formula left its domain.
    """
    f = solve(likelihood.working(data)) if f is None or likelihood.is_least_squares else f
    for _ in range(0 if likelihood.is_least_squares else rounds):
        if not np.isfinite(f).all():
            break
        likelihood = likelihood.fitted(data, f, constants)
        response, multiplier = working = likelihood.working(data, f)
        before, f = f, solve(working)
        moved, missed = root_mean_square((f - before) * multiplier), root_mean_square((response - f) * multiplier)
        if not moved * math.sqrt(min(len(f), 1000)) > tolerance * missed:
            break
    return likelihood.fitted(data, f, constants) if np.isfinite(f).all() else likelihood, f
