"""The weak form: a linear map from a term's values along a path to its effect on the measurements.

A term pushes the states over each interval, by its integral there. The chain then carries those pushes forward and
whitens them against the noise, which amounts to integrating against the test functions of least variance. No derivative
of the data is taken. About a fitted system, the map gives the likelihood of any nearby system to first order.
"""

import numpy as np

from ufosym.dynamics.chain import Chain
from ufosym.dynamics.shooting import Shot
from ufosym.dynamics.smoothing import Smoothed

_SIMPSON = np.array([1, 4, 1]) / 6


class WeakForm:
    """About the system and the path of a `shot`. With `smoothed`, terms are read along the smoothed path instead."""

    def __init__(self, shot: Shot, smoothed: Smoothed | None = None) -> None:
        self.shot, noise, states = shot, shot.noise, shot.path.shape[1]
        data, self._ties = noise.data, noise.ties
        middles, ends, late = (shot.path[:-1] + shot.ends[:, :, 0]) / 2, shot.ends[:, :, 0], shot.transitions
        first = shot.flow(shot.values, shot.path[:-1], data.spans / 2, data.half_drives[0], noise.tolerance)
        if first is not None:
            middles = first[:, :, 0]
            second = shot.flow(shot.values, middles, data.spans / 2, data.half_drives[1], noise.tolerance)
            late = late if second is None else second[:, :, 1 : 1 + states]
        if smoothed is not None:
            middles, ends = smoothed.middles, shot.path[1:]
            self._ties = noise.ties / np.where(
                smoothed.is_noisy.any(), 1.0, np.maximum(smoothed.doubts[1:], smoothed.doubts[:-1])
            )
        places = (shot.path[:-1], middles, ends)
        self.points = np.vstack([data.points(values, share) for values, share in zip(places, (0.0, 0.5, 1.0))])
        carriers = np.array([shot.transitions, late, np.broadcast_to(np.eye(states), late.shape)])
        # Shape (equations, intervals, states, points of the quadrature).
        self._carriers = (carriers * (_SIMPSON[:, None] * data.spans)[:, :, None, None]).transpose(3, 1, 2, 0)

    def columns(self, equation: int, values: np.ndarray) -> np.ndarray:
        """The effects of terms in one equation, shape (nodes, states, terms), from their `values` at the `points`.

        A term that is not finite everywhere counts as zero.
        """
        values = np.where((np.abs(values) < 1e100).all(axis=0), values, 0.0)
        values = np.stack(np.split(values, len(_SIMPSON)), axis=1)
        shot, pushes = self.shot, self._carriers[equation] @ values
        noise = shot.noise
        return Chain(noise.weights, 0 * shot.misses, self._ties, shot.transitions, pushes, noise.anchors).rest

    def own_columns(self) -> np.ndarray:
        """The residual, and then the effects of the system's own constants."""
        shot, noise = self.shot, self.shot.noise
        return Chain(noise.weights, shot.misses, self._ties, shot.transitions, shot.pushes, noise.anchors).rest
