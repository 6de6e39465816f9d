"""What the methods share: the rows of a fit, its budget, and the test for poles between the rows."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import sympy as sp
from sklearn.utils import check_random_state

from ufosym.core.seeds import generator
from ufosym.estimators.base import SymbolicEstimator
from ufosym.estimators.display import output_names
from ufosym.estimators.progress import progress_bar
from ufosym.estimators.validation import FLAG, POSITIVE, Rule, check_weights, require_moderate, rows_that_count
from ufosym.fitting.budget import Budget
from ufosym.numerics.evaluation import evaluate, fitting_table
from ufosym.search.outputs import EXACT

FRACTION = Rule("at least 0 and below 1", lambda value: isinstance(value, Real) and 0 <= float(value) < 1)
_DECADES = 50  # Bases are products of columns, and their squares must be doubles too.
_SEARCHING_SHARE = 0.85  # Of max_time. The rest is for the finalists.


@dataclass(frozen=True)
class Rows:
    """Inputs, a target and positive weights, with a symbol for each column of X."""

    X: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    symbols: tuple[sp.Symbol, ...]

    @classmethod
    def read(
        cls, model: SymbolicEstimator, X: Any, y: Any, sample_weight: Any = None, multi_output: bool = False
    ) -> "Rows":
        """The rows that count, at the start of a fit. Their weights have a mean of 1."""
        X, y = model._read_table(X, y, multi_output)
        weight = check_weights(sample_weight, len(y))
        weight = np.ones(len(y)) if weight is None else weight / weight.max()
        rows = cls(X, y, weight / weight[weight > 0].mean(), model.symbols_)[rows_that_count(weight)]
        require_moderate(rows.X, rows.symbols, _DECADES)
        require_moderate(rows.y.reshape(len(rows), -1), output_names(model.target_names_, y.size // len(y)), _DECADES)
        return rows

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, picks: Any) -> "Rows":
        return Rows(self.X[picks], self.y[picks], self.weight[picks], self.symbols)

    def sample_places(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """At most this many rows, among them those where a column is least or greatest, as formulas fail there."""
        if len(self) <= most:
            return np.arange(len(self))
        edges = np.concatenate([self.X.argmin(axis=0), self.X.argmax(axis=0)])[: most // 4]
        return np.union1d(edges, rng.choice(len(self), most - len(edges), replace=False))

    def sample(self, most: int, rng: np.random.Generator) -> "Rows":
        return self[self.sample_places(most, rng)]

    def stream(self, output: int) -> "Rows":
        """The same rows with one column of y as the target."""
        return Rows(self.X, self.y if self.y.ndim == 1 else self.y[:, output], self.weight, self.symbols)

    @property
    def table(self) -> np.ndarray:
        return fitting_table(self.X, self.y, np.sqrt(self.weight))

    @property
    def mean(self) -> float:
        return float(np.average(self.y, weights=self.weight))

    @property
    def variation(self) -> float:
        """The squared error of the mean."""
        return float(self.weight @ (self.y - self.mean) ** 2)

    @property
    def floor(self) -> float:
        """The squared error below which a fit is exact."""
        return EXACT * float(self.weight @ self.y**2) + 1e-300

    def squared_error(self, expr: sp.Expr) -> float:
        """Infinite if the formula is undefined on a row."""
        error = float(self.weight @ (evaluate(expr, self.symbols, self.X).ravel() - self.y) ** 2)
        return math.inf if math.isnan(error) else error

    def root_mean(self, squared_error: float) -> float:
        return math.sqrt(squared_error / self.weight.sum())

    def r2(self, squared_error: float) -> float:
        return 1 - squared_error / max(self.variation, self.floor)


def widened(X: np.ndarray) -> np.ndarray:
    """The least and the greatest of each column, moved out by a tenth of its range but not across zero."""
    low, high = X.min(axis=0), X.max(axis=0)
    below, above = low - 0.1 * (high - low), high + 0.1 * (high - low)
    return np.array(
        [np.where(low >= 0, np.maximum(below, low / 2), below), np.where(high <= 0, np.minimum(above, high / 2), above)]
    )


def has_power(x: np.ndarray, exponent: float) -> bool:
    """Whether x**exponent is real and finite over the whole range of x."""
    low, high = x.min(), x.max()
    return bool((exponent % 1 == 0 or low >= 0) and (exponent >= 0 or low > 0 or high < 0))


@dataclass(eq=False, repr=False, kw_only=True)
class Method(SymbolicEstimator):
    """An estimator with `max_time`, `progress` and `random_state`. After a fit, `interrupted_` tells of a Ctrl-C."""

    max_time: float | None = None
    progress: bool | None = None
    random_state: Any = None

    _rules: ClassVar[dict[str, Rule]] = {"max_time": POSITIVE.or_none(), "progress": FLAG.or_none()}

    def _generator(self) -> np.random.Generator:
        state = self.random_state
        return generator(state if isinstance(state, np.random.Generator) else check_random_state(state))

    @contextmanager
    def _running(self, work: float) -> Iterator[Budget]:
        # Candidates overflow and leave their domains all the time; they are rejected, not warned about.
        with progress_bar(self.progress) as report, np.errstate(all="ignore"):
            run = Budget(work, time.perf_counter() + _SEARCHING_SHARE * (self.max_time or math.inf), report)
            yield run
        self.interrupted_ = run.interrupted
