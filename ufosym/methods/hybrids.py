"""`hybrid`: scikit-learn's models on top of a universal transformation unit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sympy as sp
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVR

from ufosym.core.errors import check_choice
from ufosym.core.host import ignoring
from ufosym.core.seeds import read_seed
from ufosym.core.steps import affine
from ufosym.estimators.formula import FormulaRegressor
from ufosym.fitting.linear import solve
from ufosym.methods.transformer import SymbolicTransformer, UniversalTransformer

NAMES = ("ulr", "unr", "sfm", "amn", "mnr", "mam")


def _standardised(y: np.ndarray) -> np.ndarray:
    return (y - y.mean()) / (y.std() or 1.0)


def _network(random_state: Any) -> MLPRegressor:
    return MLPRegressor(
        hidden_layer_sizes=(12,),
        activation="tanh",
        solver="lbfgs",
        alpha=0.03,
        max_iter=2000,
        tol=1e-3,
        random_state=random_state,
    )


class RegressionStage(SymbolicTransformer):
    """Passes its columns on, with a linear regression's standardised prediction as one more."""

    def fit(self, X: Any, y: Any = None) -> Self:
        X, y = self._read_table(X, y)
        bias, *weights = solve(np.column_stack([np.ones(len(X)), X]), _standardised(y))
        self.expr_ = (*self.symbols_, affine(weights, self.symbols_, bias))
        return self


@dataclass(eq=False, repr=False)
class HiddenLayer(SymbolicTransformer):
    """The hidden units of a small tanh network that was trained to predict y."""

    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        X, y = self._read_table(X, y)
        with ignoring(ConvergenceWarning):  # The model on top finishes the job.
            network = _network(self.random_state).fit(X, _standardised(y))
        units = zip(network.intercepts_[0], network.coefs_[0].T)
        self.expr_ = tuple(sp.tanh(affine(weights, self.symbols_, bias)) for bias, weights in units)
        return self


def _top(name: str, model: Any, random_state: Any) -> list[tuple[str, Any]]:
    """The steps that follow the blocks."""
    if isinstance(model, FormulaRegressor):
        return [("model", model)]
    machine, network = SVR(C=10.0, epsilon=0.02), _network(random_state)
    middle, default = {
        "ulr": ([], LinearRegression()),
        "unr": ([("square", PolynomialFeatures(2, include_bias=False))], RidgeCV(np.logspace(-8, 3, 12))),
        "sfm": ([], machine),
        "amn": ([], network),
        "mnr": ([("regression", RegressionStage())], network),
        "mam": ([("hidden", HiddenLayer(random_state))], machine),
    }[name]
    if model is None and name in ("sfm", "amn", "mnr", "mam"):
        default = TransformedTargetRegressor(default, transformer=StandardScaler(), check_inverse=False)
    middle = [] if name == "unr" and model is not None else middle
    return [("scale", StandardScaler()), *middle, ("model", default if model is None else model)]


def hybrid(
    name: str, n_blocks: int | None = None, *, model: Any = None, random_state: Any = None, **blocks: Any
) -> Pipeline:
    """A Pipeline of a `UniversalTransformer` and a model, with the blocks chosen for that model.

    Parameters
    ----------
    name : str
        "ulr": linear regression. "unr": nonlinear regression, by default a quadratic in the blocks. "sfm": support
        vectors. "amn": a neural network. "mnr": a network on the blocks and on their linear regression. "mam": support
        vectors on a network's hidden layer.
    model : estimator
        Takes the place of the last step. A `FormulaRegressor` sees the blocks unscaled, as g1, g2, ...
    **blocks
        Further parameters of the transformer: pool, optimiser, effort, max_time and progress.

    Examples
    --------
    >>> [step for step, _ in hybrid("mam").steps]
    ['blocks', 'scale', 'hidden', 'model']
    """
    check_choice("name", name, NAMES)
    random_state = read_seed(random_state) if isinstance(random_state, np.random.Generator) else random_state
    top = _top(name, model, random_state)
    head = None if name == "ulr" and model is None else clone(Pipeline(top))
    transformer = UniversalTransformer(n_blocks, head=head, random_state=random_state, **blocks)
    if isinstance(model, FormulaRegressor):
        transformer.set_output(transform="pandas")
    return Pipeline([("blocks", transformer), *top])
