"""How the size of the noise varies from row to row. Each spread is known only up to one factor."""

from dataclasses import dataclass

import numpy as np

from ufosym.fitting.digits import UNIFORM_DEVIATION, Digits

_PLATEAU = 1e-4  # Where most values have saturated at one level, no row counts as nearer to it than this share.
_FURTHEST_FACTOR = 1e3  # A logarithmic fit treats a value further below y than this, or below zero, as if it were here.


@dataclass(frozen=True)
class Level:
    """The same noise in every row. The other spreads change what they need of this."""

    depends_on_f = False

    def size(self, f: np.ndarray) -> np.ndarray:
        """Of the noise where the true value is f."""
        return np.ones(len(f))

    def unit(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """The change in y that moves a row's residual by 1."""
        return self.size(f if self.depends_on_f else y)

    def residuals(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return (y - f) / self.unit(y, f)

    def multiplier(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """What multiplies y - f in a step of least squares."""
        return 1 / self.unit(y, f)

    def describe(self, scale: float) -> str:
        return f"level, with a standard deviation of {scale:.3g}"


@dataclass(frozen=True)
class Proportional(Level):
    """Noise that grows as the `power` of the true value, once that is larger than `floor`."""

    floor: float = 0.0
    power: float = 1.0
    depends_on_f = True

    def size(self, f: np.ndarray) -> np.ndarray:
        size = np.hypot(f, self.floor)
        return size if self.power == 1 else size**self.power

    def describe(self, scale: float) -> str:
        growth = f"proportional, {100 * scale:.3g}% of" if self.power == 1 else f"{scale:.3g} times the square root of"
        return f"{growth} the value, and at least {scale * self.floor**self.power:.3g}"


@dataclass(frozen=True)
class Relative(Level):
    """Errors as shares of the measured value."""

    def size(self, f: np.ndarray) -> np.ndarray:
        return np.abs(f)

    def describe(self, scale: float) -> str:
        return f"relative, {100 * scale:.3g}% of the measured value"


@dataclass(frozen=True)
class Logarithmic(Relative):
    """Log-normal noise: the residual is log(y/f), and the formula gives the median."""

    depends_on_f = True

    def unit(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return y

    def residuals(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        return -np.log(f / y)

    def multiplier(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """It gives the gradient of the squared logarithm. A secant, unlike a tangent, never aims below zero."""
        ratio = np.maximum(f / y, 1 / _FURTHEST_FACTOR)
        excess = np.where(np.abs(ratio - 1) < 1e-8, 1e-8, ratio - 1)
        return np.sqrt(np.log1p(excess) / excess / ratio) / y

    def describe(self, scale: float) -> str:
        return f"log-normal, a factor of {np.exp(scale):.{3 if scale > 0.1 else 6}g} either way"


@dataclass(frozen=True)
class Rounded(Level):
    """The rounding of y to its `digits`. `inputs` is what the rounding of the inputs adds to that."""

    digits: Digits = Digits()
    inputs: float = 0.0

    def size(self, f: np.ndarray) -> np.ndarray:
        return np.hypot(UNIFORM_DEVIATION * self.digits.step(f), self.inputs)

    def describe(self, scale: float) -> str:
        stored = "to single precision" if self.digits.single else "to the printed digits"
        return f"the rounding of {'the inputs and ' * bool(self.inputs)}the target {stored}"


@dataclass(frozen=True)
class FromMedian(Level):
    """For data with no known noise. An error counts against its row's own size, so no few rows hide the rest."""

    median: float = 0.0
    floor: float = 1.0

    @classmethod
    def of(cls, y: np.ndarray) -> "FromMedian":
        median = float(np.median(y))
        distance = np.abs(y - median)
        usual = float(np.median(distance) or distance.max() or 1.0)
        return cls(median, 2 * max(usual, min(_PLATEAU * abs(median), _PLATEAU**0.5 * float(distance.max()))))

    def size(self, f: np.ndarray) -> np.ndarray:
        return np.abs(f - self.median) + self.floor

    def describe(self, scale: float) -> str:
        return "none: the formula is exact"
