"""Fuzzy sets and rule bases as formulas, and the dynamics of recurrent and fuzzy systems."""

from ufosym.core.lazy import lazy_names

# Names load on first use, so that sets and logic import neither Numba nor scikit-learn.
_NAMES = {
    "sets": "triangle trapezoid gaussian bell sigmoid s_shape z_shape",
    "logic": "Standard Product Yager complement intersection union very extremely somewhat slightly implies relation "
    "compose",
    "cuts": "alpha_cut",
    "inference": "Mamdani Sugeno",
    "takagi_sugeno": "TakagiSugenoRegressor",
    "recurrent": "recurrent_network hopfield_network hopfield_energy takagi_sugeno_system",
    "arrays": "hebb",
    ".dynamics.stability.equilibrium": "equilibria Equilibrium",
    ".dynamics.stability.lyapunov": "check_lyapunov Verdict",
    "common_matrix": "common_lyapunov CommonLyapunov",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
