"""Differential equations: finding and fitting them, simulating them, and their equilibria and stability."""

from ufosym.core.lazy import lazy_names

_HOMES = {
    "ODERegressor": "regressor",
    **dict.fromkeys(("equilibria", "Equilibrium"), "stability.equilibrium"),
    **dict.fromkeys(("check_lyapunov", "Verdict"), "stability.lyapunov"),
}

__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
