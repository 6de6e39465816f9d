"""The weak form: a linear map from a term's values along a path to its effect on the measurements.

A term pushes the states over each interval, by its integral there. The chain then carries those pushes forward and
whitens them against the noise, which amounts to integrating against the test functions of least variance. No derivative
of the data is taken. About a fitted system, the map gives the likelihood of any nearby system to first order.
"""

from collections.abc import Sequence

import numpy as np

from ufosym.dynamics.chain import Chain
from ufosym.dynamics.shooting import Shot
from ufosym.dynamics.smoothing import Smoothed
from ufosym.numerics.evaluation import run
from ufosym.numerics.lowering import Program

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
                smoothed.level.any(), 1.0, np.maximum(smoothed.doubts[1:], smoothed.doubts[:-1])
            )
        places = (shot.path[:-1], middles, ends)
        self.points = np.vstack([data.points(values, share) for values, share in zip(places, (0.0, 0.5, 1.0))])
        carriers = np.array([shot.transitions, late, np.broadcast_to(np.eye(states), late.shape)])
        # Shape (equations, intervals, states, points of the quadrature).
        self._carriers = (carriers * (_SIMPSON[:, None] * data.spans)[:, :, None, None]).transpose(3, 1, 2, 0)

    def values(self, terms: Program) -> np.ndarray:
        """Shape (intervals, points, terms). A term that is not finite everywhere counts as zero."""
        values = run(terms, self.points)
        values[:, ~(np.abs(values) < 1e100).all(axis=0)] = 0.0
        return values.reshape(3, -1, values.shape[1]).transpose(1, 0, 2)

    def columns(self, equation: int, values: np.ndarray) -> np.ndarray:
        """The effects of terms in one equation, shape (nodes, states, terms). Adding them lessens no residual."""
        shot, pushes = self.shot, self._carriers[equation] @ values
        noise = shot.noise
        return Chain(noise.weights, 0 * shot.misses, self._ties, shot.transitions, pushes, noise.anchors).rest

    def own_columns(self) -> np.ndarray:
        """The residual, and then the effects of the system's own constants."""
        shot, noise = self.shot, self.shot.noise
        return Chain(noise.weights, shot.misses, self._ties, shot.transitions, shot.pushes, noise.anchors).rest


def best_subsets(
    gram: np.ndarray, costs: np.ndarray, kinds: np.ndarray, rate: float, width: int, most: int
) -> Sequence[np.ndarray]:
    """Forward selection with a beam. Returns for each size its subsets, shape (subsets, size), the best first.

    `gram` holds the products of unit columns, the target last. A subset costs `rate` times its log squared error,
    plus the `costs` of its columns. Of subsets whose columns are of the same `kinds`, only the best is kept.
    """
    count, marks = len(costs), np.random.default_rng(0).integers(1 << 55, size=kinds.max() + 1)[kinds]
    rows, chosen = np.zeros((1, 0, count + 1)), np.zeros((1, 0), int)
    squares, overlaps, sizes, history = gram.diagonal()[None], gram[-1:], list[np.ndarray](), list[float]()
    while len(sizes) < most and (len(history) < 3 or min(history[-2:]) < min(history[:-2])):
        is_new = squares[:, :-1] > 1e-12
        errors = squares[:, -1:] - overlaps[:, :-1] ** 2 / np.where(is_new, squares[:, :-1], 1.0)
        scores = rate * np.log(np.maximum(errors, 1e-13)) + costs + costs[chosen].sum(axis=1)[:, None]
        scores = np.where(is_new, scores, np.inf).ravel()
        best = np.argpartition(scores, min(6 * width, len(scores) - 1))[: 6 * width]
        best = best[np.argsort(scores[best], kind="stable")]
        best = best[scores[best] < np.inf]
        best = best[
            np.sort(np.unique(marks[chosen].sum(axis=1)[best // count] + marks[best % count], return_index=True)[1])
        ]
        if not len(best):
            break
        parent, column = np.divmod(best[:width], count)
        rows = rows[parent]
        row = gram[column] - (rows[np.arange(len(column)), :, column][:, None] @ rows)[:, 0]
        row /= np.sqrt(squares[parent, column])[:, None]
        rows, chosen = np.concatenate([rows, row[:, None]], axis=1), np.column_stack([chosen[parent], column])
        squares, overlaps = squares[parent] - row**2, overlaps[parent] - row * row[:, -1:]
        sizes.append(chosen)
        history.append(scores[best[0]])
    return sizes
