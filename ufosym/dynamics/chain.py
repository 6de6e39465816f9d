"""Linear least squares over a chain of states: the one solver behind smoothing, the weak form and shooting."""

import numpy as np

from ufosym.dynamics.kernels.chains import eliminate_chain, solve_chain


class Chain:
    """Eliminates the states from the equations that `kernels.chains` describes.

    `rest`, of shape (nodes, states, sides), holds the whitened innovations of each side. Side 0 has the measurements.
    For each state, `log_deviations` is what minus the log marginal likelihood adds to half their sum of squares.
    """

    def __init__(
        self,
        weights: np.ndarray,
        misses: np.ndarray,
        ties: np.ndarray,
        transitions: np.ndarray,
        pushes: np.ndarray,
        anchors: np.ndarray,
    ) -> None:
        (nodes, states), sides = weights.shape, pushes.shape[2]
        self._factor, self.rest = np.zeros((nodes, states, 2 * states + sides)), np.empty((nodes, states, sides))
        given = map(np.ascontiguousarray, (weights, misses, ties, transitions, pushes, anchors))
        shares = np.empty((nodes, states))
        eliminate_chain(*given, np.empty(2 * states + sides), self._factor, self.rest, shares)
        self.log_deviations = -np.log(np.abs(shares) * np.where(weights > 0, weights, 1.0)).sum(axis=0)

    def states(self, mix: np.ndarray) -> np.ndarray:
        """The solution for the sum of the sides, each times its entry of `mix`."""
        out = np.empty(self.rest.shape[:2])
        solve_chain(self._factor, mix, out)
        return out
