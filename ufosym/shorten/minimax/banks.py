"""Sparse ratios from a bank of terms, as correlations of fluid properties are built (Setzmann and Wagner).

A few terms with well-chosen exponents do the work of many consecutive powers. The choice is a beam search by forward
selection, backward elimination and exchange, on the ratio's linearised problem.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ufosym.shorten.minimax.ratios import DENOMINATOR, Design, Ratio, Term

# The plainest first. All are whole or halves, which take no constant and no call of pow.
_EXPONENTS = (0, 1, 2, 3, -1, 0.5, 4, -2, 1.5, -0.5, 5, -3, 6, -4, 2.5, -1.5, 8, -6, -5, 10, -8, -10)
_MONOMIALS = 260  # In the bank, for the numerator and again for the denominator.
_ROWS = 80  # For each input. They only rank the terms, and a fit on more rows has the last word.
_FITTED = 4  # Of the beam at each step, as its ranking is only to first order.
_MOST_EXCHANGES, _LEAST_GAIN = 6, 0.02
_ROUNDING = 1e-14  # Of a unit column's squared length.
_OVERSHOOT = 4  # Terms that are added beyond those needed, for backward elimination to choose from.

Subset = tuple[int, ...]  # Of the bank's terms, sorted.


def _bank(design: Design) -> list[Term]:
    """The products of the plainest powers (a hyperbolic cross), so that any number of inputs shares one budget."""
    ranked: list[tuple[int, tuple[float, ...]]] = [(1, ())]
    for column in range(len(design.family.variables)):
        usable = list(enumerate((exponent for exponent in _EXPONENTS if design.allows(column, exponent)), 1))
        ranked = sorted((rank * own, (*others, e)) for rank, others in ranked for own, e in usable)[:_MONOMIALS]
    return [Term(series, exponents) for series in (DENOMINATOR, 0) for _, exponents in ranked]


class _Projections:
    """The least-squares fits of b on many subsets of the unit columns of A at once, and what each column would add."""

    def __init__(self, A: np.ndarray, b: np.ndarray, subsets: list[Subset]) -> None:
        self.subsets = np.array(subsets)
        bases, self.triangles = np.linalg.qr(A.T[self.subsets].mT)
        self.parts = (bases.mT.reshape(-1, len(b)) @ A).reshape(*self.subsets.shape, -1)  # Subset, basis, column.
        self.along = bases.mT @ b[:, None]
        residuals = b - (bases @ self.along)[..., 0]
        self.errors, self.overlaps = np.einsum("ij,ij->i", residuals, residuals), residuals @ A
        self.lengths = np.maximum(1 - np.einsum("ijk,ijk->ik", self.parts, self.parts), 0) + _ROUNDING

    def grown(self, count: int) -> list[Subset]:
        """The best subsets of one more column."""
        errors = self.errors[:, None] - self.overlaps**2 / self.lengths
        best = np.unravel_index(np.argsort(errors, axis=None)[: 3 * count], errors.shape)
        return _distinct(np.column_stack([self.subsets[best[0]], best[1]]))[:count]

    def exchanged(self) -> list[Subset]:
        """Each subset after the best exchange of one column, where that gains."""
        directions = np.linalg.inv(self.triangles + _ROUNDING * np.eye(self.subsets.shape[1]))
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)  # What each column alone adds to the basis.
        freed, lost = directions @ self.parts, directions @ self.along
        changes = lost**2 - (self.overlaps[:, None] + lost * freed) ** 2 / (self.lengths[:, None] + freed**2)
        changes = changes.reshape(len(self.subsets), -1)
        places, columns = np.divmod(changes.argmin(axis=1), freed.shape[2])
        subsets = self.subsets.copy()
        subsets[np.arange(len(subsets)), places] = columns
        return _distinct(subsets[changes.min(axis=1) < -_LEAST_GAIN * self.errors])


def _distinct(subsets: Iterable[Iterable[int]]) -> list[Subset]:
    ordered = (tuple(sorted(subset)) for subset in subsets)
    return [subset for subset in dict.fromkeys(ordered) if len(set(subset)) == len(subset)]


class _Beam:
    """The best subsets of one size, and `ratio`, the best fit among them, about which the next step is linearised."""

    def __init__(self, design: Design, width: int) -> None:
        self.design, self.width, self.terms, self.ratio = design, width, _bank(design), design.first()
        self.subsets = _distinct([map(self.terms.index, self.ratio.terms)])
        self._problem = design.linear_problems(self.terms, _ROWS * len(design.family.variables))

    def step(self, grows: bool) -> list[Ratio]:
        """To one term more or one fewer. Returns the best few such ratios that can be fitted."""
        A, b = self._problem(self.ratio)
        A = A / (np.linalg.norm(A, axis=0) + 1e-300)
        if not (self.subsets and len(self.subsets[0]) < len(b) and np.isfinite(A).all()):
            return []
        if grows:
            subsets = _Projections(A, b, self.subsets).grown(self.width)
        else:
            subsets = _distinct(own[:k] + own[k + 1 :] for own in self.subsets[:_FITTED] for k in range(len(own)))
            subsets = [subsets[k] for k in np.argsort(_Projections(A, b, subsets).errors)[: self.width]]
        errors: dict[Subset, float] = {}
        for _ in range(_MOST_EXCHANGES):
            if subsets:
                self.design.work.add_projections(len(subsets) * len(subsets[0]), A.shape)
                fits = _Projections(A, b, subsets)
                errors.update(zip(subsets, fits.errors))
                subsets = [subset for subset in fits.exchanged() if subset not in errors]
        whole = (subset for subset in errors if self.terms[subset[0]].series != self.terms[subset[-1]].series)
        self.subsets = sorted(whole, key=errors.__getitem__)[: self.width]
        ratios = (self.design.fit([self.terms[k] for k in subset], self.ratio) for subset in self.subsets[:_FITTED])
        fitted = [ratio for ratio in ratios if ratio.merit < math.inf]
        self.ratio = min(fitted, key=lambda ratio: ratio.merit, default=self.ratio)
        return fitted


def sparse_ratios(design: Design, aim: float, most: int, width: int) -> Iterator[Ratio]:
    """Ever more terms until the error is below `aim`, up to `most`; then ever fewer while the limit may be in reach."""
    beam, spare = _Beam(design, width), _OVERSHOOT
    while spare >= 0 and beam.ratio.count < most + _OVERSHOOT and (ratios := beam.step(grows=True)):
        yield from ratios
        spare -= beam.ratio.merit <= aim
    while beam.ratio.error <= design.target.limit and beam.ratio.count > 1 and (ratios := beam.step(grows=False)):
        yield from ratios
