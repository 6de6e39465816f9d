"""Fits of Abel's and Schröder's equations to pairs (x, f(x)), with g expanded in a family."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp
from numpy.polynomial import Chebyshev

from ufosym.fitting.linear import solve
from ufosym.networks.learning.families import basis, combination, table
from ufosym.networks.learning.scales import Slopes
from ufosym.networks.learning.selection import EXACT, Selector, coefficients, empty_model, gaussian_misfit, shrunk_table

_MOST_EXHAUSTIVE = 16
_REFINEMENTS = 4


@dataclass(frozen=True)
class Conjugacy:
    """g(f(x)) = multiplier * g(x) + shift, where g rises and is the weighted sum of the terms."""

    weights: np.ndarray
    terms: list[sp.Expr]
    multiplier: float
    shift: float
    length: float
    family: Any

    @property
    def g(self) -> sp.Expr:
        return combination(self.weights, self.terms)


def smooth_map(x: np.ndarray, y: np.ndarray, weight: np.ndarray, degree: int) -> Chebyshev:
    """The polynomial with the shortest description, whether or not a conjugacy can follow it."""
    ends, degree = (x.min(), x.max()), max(min(degree, len(x) // 3), 1)
    powers = np.polynomial.chebyshev.chebvander((2 * x - sum(ends)) / np.ptp(x), degree)
    shrunk, fits = shrunk_table(np.column_stack([powers, y]), weight), []
    for count in range(2, degree + 2):
        found = solve(shrunk[:, :count], shrunk[:, -1])
        error = float(np.sum((shrunk[:, :count] @ found - shrunk[:, -1]) ** 2))
        fits.append((gaussian_misfit(error, len(x), EXACT**2 * float(y @ y)) + count * np.log(len(x)), found))
    return Chebyshev(min(fits, key=lambda fit: fit[0])[1], domain=ends)


def slope_at_fixed_point(curve: Chebyshev) -> float:
    """At the one nearest to the middle of the data, or at the middle if there is none."""
    middle, width = curve.domain.mean(), np.ptp(curve.domain)
    gap = (curve - curve.identity(domain=curve.domain)).trim(1e-14 * width)
    roots: list[Any] = [root.real for root in gap.roots() if abs(root.imag) < 1e-9 * width]
    return float(curve.deriv()(min(roots, key=lambda root: abs(root - middle), default=middle)))


class Pairs:
    """A family's functions at x and at f(x). Each degree gets a fit, as a high one may bend g between the pairs."""

    def __init__(
        self, family: Any, symbol: sp.Symbol, degree: int, x: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> None:
        values, self.family, self.rows = np.append(x, y), family, len(x)
        self.terms = basis(family, symbol, degree, values)
        before, after = (table(self.terms, [symbol], each[:, None]) for each in (x, y))
        shrunk = shrunk_table(np.column_stack([np.ones(len(x)), before, after - before]), weight)
        self.ones, (self.before, self.steps) = shrunk[:, 0], np.hsplit(shrunk[:, 1:], 2)
        self.slopes = Slopes(self.terms, symbol, y, (values.min(), values.max()))
        places = {term: k for k, term in enumerate(self.terms)}
        nested = ([places[t] for t in basis(family, symbol, d, values) if t in places] for d in range(1, degree + 1))
        self.degrees = list(map(list, dict.fromkeys(map(tuple, filter(None, nested)))))

    def _selectors(self, selector: Callable[[int, int], Selector]) -> Iterator[tuple[list[int], Selector]]:
        for places in self.degrees:
            made = selector(self.rows, len(places))
            if made.method != "exhaustive" or len(places) <= _MOST_EXHAUSTIVE:
                yield places, made

    def abel(self, shift: float, selector: Callable[[int, int], Selector]) -> Iterator[Conjugacy]:
        for places, chooser in self._selectors(selector):
            empty = empty_model(self.steps[:, places], shift * self.ones, 0, self.rows)
            model, weights = chooser.select(empty, len(places), few=4), np.zeros(len(self.terms))
            weights[places] = coefficients(model, len(places))
            length = chooser.length(model) - self.slopes.log_jacobian(weights)
            yield Conjugacy(weights, self.terms, 1.0, shift, length, self.family)

    def schroder(self, multiplier: float, selector: Callable[[int, int], Selector]) -> Iterator[Conjugacy]:
        """g(y) = s*g(x) + c is linear but for s, which starts at f's slope and takes Gauss-Newton steps."""
        for places, chooser in self._selectors(selector):
            pivot = self.slopes.steadiest(places)
            if self.slopes.rises[pivot] == 0:
                continue
            others, s, g = [k for k in places if k != pivot], multiplier, np.zeros(len(self.ones))
            for step in range(_REFINEMENTS + 1):
                columns, target = self._defects(s, g, pivot, others)
                if step == _REFINEMENTS - 1:
                    empty = replace(empty_model(columns, target, 2, self.rows), floor=self.slopes.floor(self.rows))
                    model = chooser.select(empty, len(others), few=0)
                    others = [others[k - 2] for k in sorted(model.terms) if k > 1]
                    columns = self._defects(s, g, pivot, others)[0]
                level, change, *chosen = solve(columns, target)
                weights = self.slopes.completed(pivot, others, chosen)
                s, g = s + change, self.before @ weights
            gaps = self.steps @ weights + (1 - s) * g - level * self.ones
            misfit = gaussian_misfit(float(gaps @ gaps), self.rows, self.slopes.floor(self.rows))
            length = misfit + chooser.cost * (len(others) + 2) - self.slopes.log_jacobian(weights)
            if abs(s - 1) > 1e-6 or abs(level) <= EXACT * self.slopes.reach:  # Else it is Abel's equation.
                constant = level / (s - 1) if abs(s - 1) > 1e-6 else 0.0
                yield Conjugacy(np.append(weights, constant), [*self.terms, sp.S.One], s, 0.0, length, self.family)

    def _defects(self, s: float, g: np.ndarray, pivot: int, others: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Columns for c, for a change of s and for the other terms; and their target."""
        columns, target = self.slopes.constrained(self.steps + (1 - s) * self.before, pivot, others)
        return np.column_stack([self.ones, g, columns]), target
