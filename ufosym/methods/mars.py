"""`MARSRegressor`: Multivariate Adaptive Regression Splines."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import sympy as sp
from scipy.sparse import csr_array, vstack

from ufosym.core.trees import as_float
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import Rule, whole
from ufosym.fitting.linear import Subset
from ufosym.methods.base import FRACTION, Method, Rows
from ufosym.search.outputs import weights_of

_ALPHA = 0.05  # The chance that a run of noise passes for a bend, which sets how close knots may lie.
_MOST_KNOTS = 100
_FRONT_ROWS = 16


class _Hinge(NamedTuple):
    """max(0, side * (x - knot)), or x itself where the side is 0."""

    column: int
    knot: float
    side: int

    def values(self, X: np.ndarray) -> np.ndarray:
        return np.maximum(0.0, self.side * (X[:, self.column] - self.knot)) if self.side else X[:, self.column]


@lru_cache(maxsize=4096)
def hinge_form(symbol: sp.Symbol, knot: float, side: int) -> sp.Expr:
    """Unevaluated, as sympy takes milliseconds to find that it cannot tell which argument is greater."""
    return sp.Max(0, side * (symbol - (as_float(knot) if knot else 0)), evaluate=False) if side else symbol


class _Knots:
    """The candidate knots, and sums over the rows beyond each, for every column at once.

    Knot 0 of a column is its least value, where the hinge is the column itself.
    """

    def __init__(self, X: np.ndarray) -> None:
        rows, count = X.shape
        self.end_span = round(3 - math.log2(_ALPHA / count))
        min_span = max(int(-math.log2(-math.log(1 - _ALPHA) / (count * rows)) / 2.5), rows // _MOST_KNOTS, 1)
        lists = [np.unique(x if len(np.unique(x)) <= rows / min_span else np.sort(x)[::min_span]) for x in X.T]
        most = max(map(len, lists))
        self.values = np.array(
            [np.pad(knots, (0, most - len(knots)), constant_values=x.max()) for knots, x in zip(lists, X.T)]
        )
        bins = np.array([np.searchsorted(knots, x) - 1 for knots, x in zip(lists, X.T)])
        columns, members = np.nonzero(bins >= 0)
        self.at = self.values - self.values[:, :1]
        beyond = X[members, columns] - self.values[columns, 0]
        places = (columns * most + bins[columns, members], members)
        self._moments = [csr_array((beyond**k, places), shape=(count * most, rows)) for k in range(3)]
        self._first_two = vstack(self._moments[:2], format="csr")

    def _tails(self, matrix: Any, vectors: np.ndarray) -> np.ndarray:
        sums = (matrix @ vectors).reshape(-1, *self.at.shape, vectors.shape[1])
        return np.cumsum(sums[:, :, ::-1], axis=2)[:, :, ::-1]

    def overlaps(self, vectors: np.ndarray) -> np.ndarray:
        """Each hinge's dot product with each column of `vectors`, shape (columns, knots, vectors)."""
        plain, first = self._tails(self._first_two, vectors)
        return first - self.at[..., None] * plain

    def squares(self, parent: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of parent * hinge: its square, its dot product with the one at knot 0, and the rows where it is not zero."""
        vectors = np.column_stack([parent**2, parent != 0])
        plain, first, second = (self._tails(matrix, vectors)[0] for matrix in self._moments)
        crossed = second[..., 0] - self.at * first[..., 0]
        return crossed - self.at * (first[..., 0] - self.at * plain[..., 0]), crossed, plain[..., 1]


class _Forward:
    """The forward pass. For every parent, column and knot it keeps what the terms so far leave of the new pair."""

    def __init__(self, rows: Rows, max_terms: int, max_degree: int) -> None:
        self.X, self.knots, self.max_degree = rows.X, _Knots(rows.X), max_degree
        self.root = np.sqrt(rows.weight)
        self.terms: list[tuple[_Hinge, ...]] = []
        self.columns: list[np.ndarray] = []
        self.basis, self.residual = np.empty((len(rows), max_terms + 2), order="F"), rows.y * self.root
        self.parents: list[int] = []
        self._weighted = np.empty((len(rows), 0))
        self._variation = max(rows.variation, rows.floor)
        # The last axis is the parent: squares, cross products, overlaps with the residual, the least squares, and the
        # greatest square that the term reaches in the box around the rows.
        self._state = np.empty((5, *self.knots.at.shape, 0))
        self.add((), np.ones(len(rows)))

    def add(self, term: tuple[_Hinge, ...], column: np.ndarray) -> bool:
        basis, direction = self.basis[:, : len(self.terms)], column * self.root
        length = np.linalg.norm(direction)
        for _ in range(2):
            direction = direction - basis @ (basis.T @ direction)
        if not np.linalg.norm(direction) > 1e-7 * length:
            return False
        direction = self.basis[:, len(self.terms)] = direction / np.linalg.norm(direction)
        along = direction @ self.residual
        self.residual = self.residual - along * direction
        if self.parents:
            overlaps = self.knots.overlaps(self._weighted * direction[:, None])
            self._state[:3] -= overlaps**2, overlaps * overlaps[:, :1], overlaps * along
        self.terms.append(term)
        self.columns.append(column)
        if len(term) < self.max_degree:
            self._adopt_parent(term, column * self.root)
        return True

    def _adopt_parent(self, term: tuple[_Hinge, ...], parent: np.ndarray) -> None:
        squares, crossed, beyond = self.knots.squares(parent)
        vectors = np.column_stack([self.basis[:, : len(self.terms)], self.residual])
        overlaps = self.knots.overlaps(vectors * parent[:, None])
        known = overlaps[..., :-1]
        span = self.knots.end_span * (2 if term else 1)
        allowed = (beyond >= span) & (np.count_nonzero(parent) - beyond >= span)
        allowed[:, 0] = (beyond[:, 0] >= span) | (not term)
        allowed[[hinge.column for hinge in term]] = False
        state = [
            squares - (known**2).sum(axis=-1),
            crossed - (known * known[:, :1]).sum(axis=-1),
            overlaps[..., -1],
            np.where(allowed, 1e-9 * squares[:, :1] + 1e-300, np.inf),
            (np.ptp(self.X, axis=0)[:, None] - self.knots.at) ** 2 * np.max(parent**2),
        ]
        self._state = np.concatenate([self._state, np.array(state)[..., None]], axis=-1)
        self._weighted = np.column_stack([self._weighted, parent])
        self.parents.append(len(self.terms) - 1)

    def step(self, least_gain: float) -> bool:
        """Add the pair that lowers the squared error most. A pair spans the same as the column and one hinge."""
        squares, crossed, overlaps, least, peaks = self._state
        inverse = np.where(squares[:, :1] > least[:, :1], 1 / squares[:, :1], 0.0)
        left = squares - crossed**2 * inverse
        bend = np.where(left > least, (overlaps - crossed * overlaps[:, :1] * inverse) ** 2 / left, 0.0)
        line, bend = overlaps[:, :1] ** 2 * inverse, np.where(bend > least_gain / 4, bend, 0.0)
        gains = np.nan_to_num(line + bend)
        # A term that rests on a few rows runs wild on new ones. So under noise each is ranked as if a further row,
        # where the term is largest, had asked for no change.
        doubt = peaks * (1.5 * math.sqrt(max(self.residual @ self.residual - gains.max(), 0.0) / self._variation))
        merits = line / (1 + doubt[:, :1] * inverse) + np.where(bend > 0, bend / (1 + doubt / left), 0.0)
        column, knot, parent = np.unravel_index(np.where(gains > least_gain, merits, 0.0).argmax(), gains.shape)
        if not gains[column, knot, parent] > least_gain:
            return False
        term, values = self.terms[self.parents[parent]], self.columns[self.parents[parent]]
        hinges = [
            _Hinge(int(column), float(self.knots.values[column, knot]), side) for side in ((1, -1) if knot else (0,))
        ]
        if not sum(self.add((*term, hinge), values * hinge.values(self.X)) for hinge in hinges):
            least[column, :, parent] = np.inf  # Rounding promised a gain that is not there.
        return True


class _Passes:
    """The terms of a forward pass, and the backward pass over them: `fits` holds 1, 2, ... terms."""

    def __init__(self, forward: _Forward, rows: Rows) -> None:
        self.terms, self.rows = forward.terms, rows
        self.fits = [Subset(np.column_stack(forward.columns), rows.y, rows.weight, chosen=range(len(self.terms)))]
        while len(self.fits[0].chosen) > 1:
            self.fits.insert(0, fit := self.fits[0].copy())
            fit.drop_weakest(forced=1)

    def gcv(self, penalty: float) -> np.ndarray:
        terms, rows = np.arange(1, len(self.fits) + 1), len(self.rows)
        errors = np.maximum([fit.squared_error for fit in self.fits], self.rows.floor)
        spent = (terms + penalty * (terms - 1) / 2) / rows
        return np.where(spent < 1, errors / rows / (1 - spent) ** 2, np.inf)

    def formula(self, count: int) -> sp.Expr:
        fit, symbols = self.fits[min(count, len(self.fits)) - 1], self.rows.symbols
        factors = [[hinge_form(symbols[k], *rest) for k, *rest in self.terms[at]] for at in fit.chosen]
        return sp.Add(*(sp.Mul(number, *term) for number, term in zip(weights_of(fit, self.rows.floor), factors)))


@dataclass(eq=False, repr=False)
class MARSRegressor(SymbolicRegressor, Method):
    """Sums of products of hinges: pairs are added greedily, then terms are pruned by generalised cross-validation.

    Parameters
    ----------
    max_terms : int
        The most terms of the forward pass, with the intercept.
    max_degree : int
        The most hinges in a product; 1 gives an additive model.
    penalty : float or None
        GCV's price for a knot, published as 2 or 3. None is a tenth of the rows, but from 2 to 8.
    tolerance : float
        The forward pass ends when the best pair explains less than this share of the variance.

    Attributes
    ----------
    gcv_, penalty_ : the chosen model's generalised cross-validation error, and the penalty in it.
    front_ : DataFrame of smaller models from the backward pass.

    Examples
    --------
    >>> x = np.arange(100.0) % 10
    >>> MARSRegressor().fit(x[:, None], 1 + 2 * np.maximum(0, x - 4)).expr_
    2*Max(0, x0 - 4.0) + 1
    """

    max_terms: int = 41
    _: KW_ONLY
    max_degree: int = 2
    penalty: float | None = None
    tolerance: float = 1e-4

    _rules = Method._rules | {
        "max_terms": whole(1),
        "max_degree": whole(1),
        "penalty": Rule("at least 0", lambda value: isinstance(value, Real) and 0 <= float(value) < np.inf).or_none(),
        "tolerance": FRACTION,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = Rows.read(self, X, y, sample_weight)
        penalty = min(max(len(rows) / 10, 2), 8) if self.penalty is None else self.penalty
        most, least_gain = min(self.max_terms, len(rows)), max(self.tolerance, 1e-12) * rows.variation + rows.floor
        with self._running(self.max_terms + 1) as run:
            forward = _Forward(rows, most, self.max_degree)
            run.best = lambda: _Passes(forward, rows).formula(len(forward.terms))
            with run.stage():
                while len(forward.terms) + 2 <= most and forward.step(least_gain):
                    run.spend(1)
            passes = _Passes(forward, rows)
            scores = passes.gcv(penalty)
            counts = np.unique(np.geomspace(1, scores.argmin() + 1, _FRONT_ROWS).round().astype(int))
            front = [(rows.root_mean(passes.fits[count - 1].squared_error), passes.formula(count)) for count in counts]
        self.penalty_, self.gcv_ = float(penalty), float(scores.min())
        self._set_front(front[:-1], front[-1])
        return self
