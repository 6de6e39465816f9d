"""Choosing terms by minimum description length: exhaustively, or a step at a time in either order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

import numpy as np

from ufosym.core.errors import LimitError
from ufosym.estimators.validation import one_of
from ufosym.fitting.linear import Subset

SELECTION = one_of("auto", "exhaustive", "forward-backward", "backward-forward", None)
CRITERION = one_of("mdl", "mse", "rmse")
MOST_EXHAUSTIVE = 24
EXACT = 1e-13  # Residuals below this share of the target are rounding.


def term_cost(criterion: str, rows: int, candidates: int) -> float:
    """What one more term adds to a length in which the misfit is minus the log-likelihood.

    Putting the RMSE in the logarithm halves the misfit, which is the same as doubling this. The default also pays for
    saying which of the candidates the term is.
    """
    coefficient = math.log(rows) / 2
    return {"mse": coefficient, "rmse": 2 * coefficient, "mdl": coefficient + math.log(max(candidates, 1))}[criterion]


def gaussian_misfit(squared_error: float, rows: int, floor: float) -> float:
    return rows / 2 * math.log(max(squared_error, floor, 1e-300) / rows)


class Model(Protocol):
    """A fit on some of the terms. Each method leaves the model as it was."""

    @property
    def terms(self) -> list[int]:
        """The chosen terms that may be dropped."""

    @property
    def misfit(self) -> float: ...

    @property
    def precision(self) -> float:
        """Any length, never negative, that the weights cost beyond the selector's fixed cost for each term."""

    def grown(self) -> Iterator[Self]:
        """The most promising models with one more term."""

    def shrunk(self) -> Iterator[Self]: ...

    def without(self, term: int) -> Self: ...

    def filled(self) -> Self:
        """The model with every term that adds anything."""


M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class LinearModel:
    """Least squares, in which the first `forced` chosen columns stay."""

    subset: Subset
    forced: int
    rows: int
    floor: float
    precision: float = 0.0

    @property
    def terms(self) -> list[int]:
        return self.subset.chosen[self.forced :]

    @property
    def misfit(self) -> float:
        return gaussian_misfit(self.subset.squared_error, self.rows, self.floor)

    def _copy(self) -> "LinearModel":
        return LinearModel(self.subset.copy(), self.forced, self.rows, self.floor)

    def grown(self) -> Iterator["LinearModel"]:
        if (model := self._copy()).subset.add_best():
            yield model

    def shrunk(self) -> Iterator["LinearModel"]:
        if self.terms:
            model = self._copy()
            model.subset.drop_weakest(self.forced)
            yield model

    def without(self, term: int) -> "LinearModel":
        model = self._copy()
        model.subset.drop(term)
        return model

    def filled(self) -> "LinearModel":
        model = self._copy()
        for column in range(len(self.subset.gains())):
            model.subset.add(column)
        return model


@dataclass(frozen=True)
class Selector:
    """Minimises misfit + cost * (number of terms), over models with at most `most` terms."""

    method: str | None
    cost: float
    most: int

    def length(self, model: Model) -> float:
        count = len(model.terms)
        return model.misfit + model.precision + self.cost * count if count <= self.most else math.inf

    def select(self, empty: M, candidates: int, few: int = 10, many: int = 80) -> M:
        """With "auto", the search is exhaustive for `few` candidates, and runs from both ends for up to `many`."""
        method = self.method
        if method is None:
            return self._trimmed(empty.filled())
        if method == "exhaustive" and candidates > MOST_EXHAUSTIVE:
            raise LimitError(f"An exhaustive search takes up to {MOST_EXHAUSTIVE} terms, not {candidates}.")
        found = []
        if method != "backward-forward":
            found.append(self._stepwise(empty, ("grown", "shrunk")))
        if method != "forward-backward" and (method != "auto" or candidates <= many):
            found.append(self.improve(full := empty.filled()))
        best = min(found, key=self.length)
        if method == "exhaustive" or (method == "auto" and candidates <= few):
            return self._exhaustive(full, best.terms + [term for term in full.terms if term not in best.terms], 0, best)
        return best

    def improve(self, model: M) -> M:
        """Steps from a model that is likely to be near the best."""
        return self._stepwise(self._trimmed(model), ("shrunk", "grown"))

    def _trimmed(self, model: M) -> M:
        while len(model.terms) > self.most:
            model = min(model.shrunk(), key=lambda smaller: smaller.misfit)
        return model

    def _stepwise(self, model: M, moves: Sequence[str]) -> M:
        while True:
            start = model
            for move in moves:
                while True:
                    other = min(getattr(model, move)(), key=self.length, default=model)
                    if not self.length(other) < self.length(model) - 1e-9:
                        break
                    model = other
            if model is start:
                return model

    def _exhaustive(self, model: M, undecided: list[int], kept: int, best: M) -> M:
        """Every subset of the model that holds its `kept` decided terms. None of them fits better than the model."""
        best = min(best, model, key=self.length)
        for k, term in enumerate(undecided):
            if kept + k > self.most or model.misfit + self.cost * (kept + k) >= self.length(best) - 1e-9:
                break
            if term in model.terms:
                best = self._exhaustive(model.without(term), undecided[k + 1 :], kept + k, best)
        return best


def shrunk_table(columns: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """At most a row for each column, on which every unweighted fit of some columns by others is the weighted one."""
    weighted = columns * np.sqrt(weight)[:, None]
    return np.asarray(np.linalg.qr(weighted, mode="r")) if len(columns) > columns.shape[1] else weighted


def empty_model(
    columns: np.ndarray, y: np.ndarray, forced: int, rows: int | None = None, weight: np.ndarray | None = None
) -> LinearModel:
    """No terms but the first `forced` columns. `rows` is the true number where the table has been shrunk."""
    subset = Subset(columns, y, weight, chosen=range(forced))
    squares = y @ y if weight is None else weight @ y**2
    return LinearModel(subset, len(subset.chosen), rows or len(y), EXACT**2 * float(squares))


def coefficients(model: LinearModel, count: int) -> np.ndarray:
    """One for each of `count` columns: 0 for those left out."""
    full = np.zeros(count)
    full[model.subset.chosen] = model.subset.coefficients()
    return full
