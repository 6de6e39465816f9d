"""The one covariance: the inverse of J'J for a weighted Jacobian J, and what the data leave undetermined."""

import numpy as np

_REDUNDANT = 1e-13  # A direction of the scaled Jacobian that is this short is not determined by the data.
WELL_CONDITIONED = 1e-9  # From this `conditioning` up, J'J itself gives the covariance to six digits.
_SHORTEST = 1e-15  # Rounding alone gives a direction this length.


class Curvature:
    """The squared error around some values, to second order, from `Fitter.gram` there.

    `conditioning` is the least eigenvalue of J'J once its columns have length 1: near 0 if some parameters are
    redundant. Where it is positive, `root @ root.T` is the inverse of J'J, and the Gauss-Newton `step` to the minimum
    lowers the squared error by `gain`.
    """

    def __init__(self, gram: np.ndarray) -> None:
        self.gram, self.squared_error, self.conditioning = gram, float(gram[-1, -1]), 0.0
        norms = np.sqrt(gram.diagonal()[:-1])
        if np.isfinite(gram).all() and norms.all():
            curvatures, axes = np.linalg.eigh(gram[:-1, :-1] / norms / norms[:, None])
            self.conditioning = float(curvatures[0]) if len(norms) else 1.0
        if self.conditioning > 0:
            self.root = axes / np.sqrt(curvatures) / norms[:, None]
            along = gram[-1, :-1] @ self.root
            self.step, self.gain = self.root @ along, float(along @ along)


def _principal_axes(jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The singular values and right vectors of J with unit columns, and those columns' lengths.

    Going through QR loses half as many digits as forming J'J does.
    """
    norms = np.sqrt(np.einsum("ij,ij->j", jacobian, jacobian))
    norms[norms == 0] = 1.0
    _, singular, directions = np.linalg.svd(np.linalg.qr(jacobian / norms, mode="r"))
    return np.pad(singular, (0, len(norms) - len(singular))), directions, norms


def inverse_root(jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """S for which S S' is the pseudo-inverse of J'J, and which parameters the data leave undetermined.

    >>> inverse_root(np.array([[1.0, 2.0, 0.0], [1.0, 2.0, 1.0]]))[1]
    array([ True,  True, False])
    """
    singular, directions, norms = _principal_axes(jacobian)
    kept = singular > _REDUNDANT
    return directions[kept].T / singular[kept] / norms[:, None], np.abs(directions[~kept]).max(0, initial=0) > 1e-6


def unscaled_covariance(jacobian: np.ndarray) -> np.ndarray:
    """The inverse of J'J. Redundant directions come out huge."""
    singular, directions, norms = _principal_axes(jacobian)
    scaled = directions / np.maximum(singular, _SHORTEST)[:, None] / norms
    return scaled.T @ scaled


def redundant_columns(gram: np.ndarray, order: list[int]) -> list[int]:
    """The columns of a Jacobian that add nothing to those before them in `order`."""
    norms = np.sqrt(np.diag(gram)) + 1e-150
    rest, needless = gram / norms / norms[:, None], []
    for k in order:
        if rest[k, k] > 1e-11:
            rest = rest - np.outer(rest[k], rest[k]) / rest[k, k]
        else:
            needless.append(k)
    return needless
