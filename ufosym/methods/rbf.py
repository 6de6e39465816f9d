"""Radial basis function networks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sympy as sp
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.linear_model import RidgeCV
from sklearn.utils import Tags

from ufosym.core.host import one_blas_thread
from ufosym.core.seeds import read_seed
from ufosym.core.trees import as_float
from ufosym.estimators.base import SymbolicRegressor
from ufosym.estimators.validation import FLAG, POSITIVE, Rule, one_of, whole
from ufosym.fitting.linear import solve
from ufosym.methods.base import Rows
from ufosym.numerics.evaluation import evaluate

_WIDTH_FACTORS = 2.0 ** np.arange(-1, 5)

# Each basis as a function of (r/width)**2. Evaluating them in sympy changes nothing and takes longer than the fit.
_BASES: dict[str, Callable[[sp.Expr], sp.Expr]] = {
    "gaussian": lambda square: sp.exp(sp.Mul(-sp.S.Half, square, evaluate=False), evaluate=False),
    "multiquadric": lambda square: _one_plus_to_the(square, sp.S.Half),
    "inverse_multiquadric": lambda square: _one_plus_to_the(square, -sp.S.Half),
}


def _one_plus_to_the(square: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    return sp.Pow(sp.Add(1, *sp.Add.make_args(square), evaluate=False), exponent, evaluate=False)


@dataclass(eq=False, repr=False, kw_only=True)
class RBFRegressor(SymbolicRegressor):
    """A constant plus a weighted sum of radial bases around k-means centres.

    Parameters
    ----------
    n_centers : int, default=20
        The number of bases; at most one for each distinct row.
    basis : {"gaussian", "multiquadric", "inverse_multiquadric"}, default="gaussian"
        exp(-r**2/(2*width**2)), sqrt(1 + (r/width)**2) or its reciprocal, of the distance r to a centre.
    width : float, "auto" or None, default=None
        None is the standard width d_max/sqrt(2*S), for S centres of which the furthest two are d_max apart.
        "auto" takes the multiple of it, from 1/2 to 16, with the least leave-one-out error.
    alpha : float or None, default=None
        The ridge penalty on the weights. None chooses it by leave-one-out error.
    standardize : bool, default=True
        Measure distances, and so the width, in standard deviations of each column.

    Attributes
    ----------
    centers_ : array of shape (centres, columns), in the units of X.
    scale_ : what each column is divided by in a distance.
    width_, alpha_, coef_, intercept_ : the width and penalty that were used, and the weights.

    Examples
    --------
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> RBFRegressor(n_centers=10, random_state=0).fit(X, np.sin(X[:, 0])).score(X, np.sin(X[:, 0])) > 0.9999
    True
    """

    n_centers: int = 20
    basis: str = "gaussian"
    width: float | str | None = None
    alpha: float | None = None
    standardize: bool = True
    random_state: Any = None

    _rules = {
        "n_centers": whole(1),
        "basis": one_of(*_BASES),
        "width": Rule("a positive number, 'auto'", lambda value: value == "auto" or POSITIVE.test(value)).or_none(),
        "alpha": Rule("a number that is not negative", lambda value: value == 0 or POSITIVE.test(value)).or_none(),
        "standardize": FLAG,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = self.width is None  # The standard width is narrow in ten dimensions.
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        rows = Rows.read(self, X, y)
        X, y = rows.X, rows.y
        standard = self._place_centres(X)
        widths = standard * _WIDTH_FACTORS if self.width == "auto" else [self.width or standard]
        trials = (self._trial(float(width), X, y) for width in widths)
        _, self.width_, self.alpha_, bases, columns = min(trials, key=lambda trial: trial[0])
        self.coef_ = solve(columns - columns.mean(axis=0), y - y.mean(), ridge=self.alpha_)
        self.intercept_ = float(y.mean() - columns.mean(axis=0) @ self.coef_)
        terms = (sp.Mul(as_float(weight), basis, evaluate=False) for weight, basis in zip(self.coef_, bases) if weight)
        self.expr_ = sp.Add(as_float(self.intercept_), *terms, evaluate=False)
        return self

    def _place_centres(self, X: np.ndarray) -> float:
        """Returns the standard width."""
        self.scale_ = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0) if self.standardize else np.ones(X.shape[1])
        points = (X - X.mean(axis=0)) / self.scale_
        count = min(self.n_centers, len(np.unique(points, axis=0)))
        seed = read_seed(self.random_state) % 2**32
        with one_blas_thread():  # KMeans sets this limit too, but fails to lift it when two fits overlap.
            centres = KMeans(count, n_init=1, random_state=seed).fit(points).cluster_centers_
        self.centers_ = centres * self.scale_ + X.mean(axis=0)
        # One centre has no d_max; the rows' spread about it takes its place.
        standard = pdist(centres).max() / math.sqrt(2 * count) if count > 1 else math.sqrt(points.var(axis=0).sum())
        return float(standard or 1.0)

    def _basis_at(self, centre: np.ndarray, width: float) -> sp.Expr:
        weights = (width * self.scale_) ** -2.0
        squares = (sp.Pow(x - as_float(c), 2, evaluate=False) for x, c in zip(self.symbols_, centre))
        terms = (sp.Mul(as_float(weight), square, evaluate=False) for weight, square in zip(weights, squares))
        return _BASES[self.basis](sp.Add(*terms, evaluate=False))

    def _trial(
        self, width: float, X: np.ndarray, y: np.ndarray
    ) -> tuple[float, float, float, list[sp.Expr], np.ndarray]:
        """The leave-one-out error at a width, that width, its penalty, its bases and their values."""
        bases = [self._basis_at(centre, width) for centre in self.centers_]
        columns = evaluate(bases, self.symbols_, X)
        spread = columns.var(axis=0).sum() * len(y)
        if len(y) <= 2 or not spread:
            return math.inf, width, float(self.alpha or 0), bases, columns
        penalties = spread * np.logspace(-14, 0, 15) if self.alpha is None else [self.alpha or spread * 1e-20]
        ridge = RidgeCV(alphas=penalties, gcv_mode="svd").fit(columns, y)
        return -ridge.best_score_, width, float(ridge.alpha_ if self.alpha is None else self.alpha), bases, columns
