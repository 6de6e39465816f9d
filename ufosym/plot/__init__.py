"""Pictures of fitted models. Each function draws on the matplotlib axis `ax`, or on a new one, and returns it."""

from ufosym.plot.curves import curve, slices
from ufosym.plot.dynamics import phase_plane, trajectories
from ufosym.plot.fit import front, predicted, residuals
from ufosym.plot.structure import contributions, tree

__all__ = ["contributions", "curve", "front", "phase_plane", "predicted", "residuals", "slices", "trajectories", "tree"]
