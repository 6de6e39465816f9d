"""Linear least squares over a chain of states: the one solver behind smoothing, the weak form and shooting."""

import numpy as np

from ufosym.dynamics.kernels.chains import eliminate_chain, solve_chain


class Chain:
    """Eliminates the states from the equations that `kernels.chains` describes.

    `rest`, of shape (nodes, states, sides), holds the whitened innovations of each side. Side 0 has the measurements.
    `log_volume` is what the marginal likelihood adds to half their sum of squares.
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
        self._weights, self._ties = weights, ties
        self._factor, self.rest = np.zeros((nodes, states, 2 * states + sides)), np.empty((nodes, states, sides))
        given = map(np.ascontiguousarray, (weights, misses, ties, transitions, pushes, anchors))
        self.log_root = eliminate_chain(*given, np.empty(2 * states + sides), self._factor, self.rest)

    @property
    def log_volume(self) -> float:
        return self.log_root - sum(float(np.log(part[part > 0]).sum()) for part in (self._weights, self._ties))

    def states(self, mix: np.ndarray) -> np.ndarray:
        """The solution for the sum of the sides, each times its entry of `mix`."""
        out = np.empty(self._weights.shape)
        solve_chain(self._factor, mix, out)
        return out
