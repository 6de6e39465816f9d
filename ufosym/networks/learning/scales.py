"""Least squares for models that hold an unknown monotone scale h, such as h(y) = f1(x1) + ... + fq(xq).

All-constant functions would fit any such model exactly. So h must rise by as much as y does over the data, a constraint
that is removed by solving it for one coefficient. Models are compared by the likelihood of y itself, which has the
Jacobian h'(y) in it: a scale that is flat where the data lie gains nothing by it.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from ufosym.networks.learning.families import table
from ufosym.networks.learning.monotone import slope_of
from ufosym.networks.learning.selection import (
    EXACT,
    MOST_EXHAUSTIVE,
    LinearModel,
    Selector,
    coefficients,
    empty_model,
    shrunk_table,
)

_FEW_SCALE_TERMS = 4


class Slopes:
    """The slopes of a scale's terms at the targets, and on a grid over the range on which it has to rise."""

    def __init__(self, terms: Sequence[sp.Expr], symbol: sp.Symbol, y: np.ndarray, span: tuple[float, float]) -> None:
        slopes = [slope_of(term, symbol) for term in terms]
        # Just inside, since a root may be vertical or a square flat at the very end.
        inside = (span[0] + 1e-9 * (span[1] - span[0]), span[1] - 1e-9 * (span[1] - span[0]))
        self.at_targets = table(slopes, [symbol], np.clip(y, *inside)[:, None])
        self.on_grid = table(slopes, [symbol], np.linspace(*inside, 257)[:, None])
        self.rises = np.diff(table(terms, [symbol], np.array(span)[:, None]), axis=0)[0]
        self.width, self.reach = span[1] - span[0], max(map(abs, span))
        self._steadiness = abs(self.rises) / (abs(self.on_grid).max(axis=0, initial=0.0) + 1e-300)

    def floor(self, rows: int) -> float:
        """The squared error of an exact fit: the same for every choice of terms, so that they compare."""
        return rows * (EXACT * max(self.width, self.reach)) ** 2

    def steadiest(self, chosen: Sequence[int]) -> int:
        """The term whose weight is best left to make the scale rise by `width`."""
        return max(chosen, key=self._steadiness.__getitem__)

    def constrained(self, columns: np.ndarray, pivot: int, others: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The columns and the target of a fit for the other weights, which makes the scale's sum of `columns` small."""
        leading = columns[:, pivot] / self.rises[pivot]
        return np.outer(leading, self.rises[others]) - columns[:, others], self.width * leading

    def completed(self, pivot: int, others: list[int], weights: Sequence[float] | np.ndarray) -> np.ndarray:
        """A weight for every term, given those of the others."""
        scale = np.zeros(len(self.rises))
        scale[others] = weights
        scale[pivot] = (self.width - scale @ self.rises) / self.rises[pivot]
        return scale

    def log_jacobian(self, weights: np.ndarray) -> float:
        """Minus infinity unless the scale rises throughout."""
        slopes = self.at_targets @ weights
        rising = (slopes > 0).all() and (self.on_grid @ weights > 0).all()
        return float(np.log(slopes).sum()) if rising else -np.inf


@dataclass(frozen=True)
class ScaledFit:
    """scale @ h_columns = weights @ free_columns, and its description length."""

    scale: np.ndarray
    weights: np.ndarray
    length: float


def without_needless_intercept(model: LinearModel, selector: Selector) -> LinearModel:
    if selector.method is None or 0 not in model.subset.chosen:
        return model
    smaller = model.without(0)
    return smaller if smaller.misfit < model.misfit + np.log(model.rows) / 2 else model


def fit_scale(
    scaled: np.ndarray, free: np.ndarray, weight: np.ndarray, slopes: Slopes, selector: Selector
) -> ScaledFit | None:
    """The best subset of h's columns with its best subset of the free ones, of which the first is the constant."""
    rows, count = scaled.shape
    triangle = shrunk_table(np.column_stack([free, scaled]), weight)
    free, scaled = triangle[:, :-count], triangle[:, -count:]
    fits: dict[frozenset[int], ScaledFit | None] = {}

    def length(chosen: frozenset[int]) -> float:
        if chosen not in fits:
            # Among many terms, those that suit one scale are a far better start for the next than all or none.
            best = min(filter(None, fits.values()), key=lambda fit: fit.length, default=None)
            near = best if selector.method and free.shape[1] > MOST_EXHAUSTIVE + 1 else None
            fits[chosen] = _fit_terms(sorted(chosen), scaled, free, slopes, selector, rows, near) if chosen else None
        return fit.length if (fit := fits[chosen]) else np.inf

    every = frozenset(range(count))
    if selector.method is None and length(every) < np.inf:
        return fits[every]
    if count <= _FEW_SCALE_TERMS or (selector.method == "exhaustive" and count <= 8):
        subsets = (frozenset(c) for size in range(1, count + 1) for c in itertools.combinations(range(count), size))
        return fits[min(subsets, key=length)]
    starts = [min((frozenset([k]) for k in range(count)), key=length), every]
    for start in starts:
        while length(step := min((start ^ {k} for k in range(count)), key=length)) < length(start):
            start = step
    return fits[min(fits, key=length)]


def _fit_terms(
    chosen: list[int],
    scaled: np.ndarray,
    free: np.ndarray,
    slopes: Slopes,
    selector: Selector,
    rows: int,
    near: ScaledFit | None,
) -> ScaledFit | None:
    pivot = slopes.steadiest(chosen)
    others = [k for k in chosen if k != pivot]
    if slopes.rises[pivot] == 0 or (others and len(chosen) > rows // 4):
        return None
    own, target = slopes.constrained(scaled, pivot, others)
    columns = np.column_stack([free[:, :1], own, free[:, 1:]])
    empty = replace(empty_model(columns, target, len(chosen), rows), floor=slopes.floor(rows))
    for term in np.flatnonzero(near.weights[1:]) if near else ():
        empty.subset.add(len(chosen) + int(term))
    model = selector.improve(empty) if near else selector.select(empty, free.shape[1] - 1)
    length = selector.length(model) + selector.cost * len(others)
    found = coefficients(without_needless_intercept(model, selector), columns.shape[1])
    scale = slopes.completed(pivot, others, found[1 : len(chosen)])
    weights = np.append(found[0], found[len(chosen) :])
    # An exact fit is one however the scale stretches it, so the Jacobian only ranks those that are not.
    jacobian = slopes.log_jacobian(scale)
    length -= 0.0 if jacobian > -np.inf and model.subset.squared_error <= model.floor else jacobian
    if not others:  # One term alone needs no weight.
        weights, scale = weights / abs(scale[pivot]), np.sign(scale)
    return ScaledFit(scale, weights, length) if length < np.inf else None
