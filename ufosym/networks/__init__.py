"""Functional equations and functional networks: solve, reduce, then learn."""

from ufosym.core.lazy import lazy_names

# Names load on first use, so that solving an equation imports neither Numba nor scikit-learn.
_HOMES = {
    "solve": "equations.solving",
    "Solution": "equations.solution",
    "Branch": "equations.solution",
    "NoSolutionError": "equations.solving",
    "separate": "equations.separation",
    "Separation": "equations.separation",
    "iterate": "equations.iteration",
    "FunctionalNetwork": "network",
    "FunctionalNetworkRegressor": "learning.regressor",
    "FunctionalNetworkClassifier": "learning.classifier",
    "IterateRegressor": "learning.iterate_regressor",
}

__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
