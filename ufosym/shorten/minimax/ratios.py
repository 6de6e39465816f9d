"""Least-squares ratios of polynomials within one family: fitting them, adding terms and dropping terms."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy.linalg import qr, solve_triangular

from ufosym.fitting.minimax import least_squares, linear_minimax, root_mean_square
from ufosym.shorten.minimax.families import LINKS, Family
from ufosym.shorten.targets import Target

DENOMINATOR = -1
_MOST_ITERATIONS = 7
_POLE_PENALTY = 4.0  # A fit with a pole in the range is useless, but the next term often removes the pole.
_MARGIN_PENALTY = 1.5  # A pole in a margin costs a clamp, which is about as dear as a term.
_NARROW = 8  # A variable whose ends differ by less than this factor is centred, or its powers would be nearly equal.
_STRIDE = 24  # With several inputs, a ratio grows by one more term at a time for every so many that it has.
_DAMPING = 0.3  # With several inputs, how firmly a denominator is held near the last one, which keeps stray poles out.


class Term(NamedTuple):
    """A product of powers of the variables. `series` numbers its carrier, or is `DENOMINATOR`."""

    series: int
    exponents: tuple[float, ...]

    def moved(self, column: int, step: float) -> "Term":
        exponents = self.exponents
        return Term(self.series, (*exponents[:column], exponents[column] + step, *exponents[column + 1 :]))


@dataclass(frozen=True)
class Ratio:
    """Terms, their coefficients, the denominator on the rows, and the root mean square error."""

    terms: tuple[Term, ...]
    coefficients: np.ndarray
    denominator: np.ndarray
    error: float
    penalty: float = 1.0

    @property
    def count(self) -> int:
        """Of its constants: one coefficient can always be made 1."""
        return len(self.terms) - 1

    @property
    def merit(self) -> float:
        return self.error * self.penalty

    @property
    def has_pole(self) -> bool:
        return self.penalty >= _POLE_PENALTY


@dataclass
class Work:
    """Estimated seconds of one core, from operation counts, so that no decision reads a clock."""

    spent: float = 0.0

    def add_solve(self, rows: int, columns: int) -> None:
        self.spent += 1e-4 + rows * columns * (1.2e-8 + 3e-10 * columns)

    def add_projections(self, vectors: int, shape: tuple[int, ...]) -> None:
        self.spent += 3e-4 + vectors * shape[1] * (2e-8 + 1e-10 * shape[0])


class Design:
    """A family on the first `rows` fitted rows. `values` gives a part on all of those, then on points in the margins.

    It fits P/Q to z, the values with the addend, the factor and the link undone, under the weights that turn an error
    in z into the target's error. `centred` variables are measured from the middle of their ranges if that is needed.
    """

    def __init__(
        self,
        family: Family,
        target: Target,
        values: Callable[[sp.Expr], np.ndarray],
        rows: int,
        centred: bool,
        work: Work,
    ) -> None:
        self.family, self.target, self.link = family, target, LINKS[family.link]
        self.work = work
        _, y, self.scale = target.fitted.take(slice(rows))
        self.rows = rows = len(y)
        self.rest = y - values(family.addend)[:rows]
        self.factor = math.prod(values(part)[:rows] for part in (*family.powers, *family.growths)) * np.ones(rows)
        self.sign = -1 if family.link in ("exp", "sqrt", "square") and np.sum(self.rest * self.factor) < 0 else 1
        self.factor *= self.sign
        linked = self.rest / self.factor
        is_void = (self.factor == 0) & (np.abs(self.rest) < 1e-3 * target.limit * self.scale)  # Any ratio is right.
        self.z = np.where(is_void, 0.0, self.link.undo(linked))
        self.weight = np.where(is_void, 0.0, self.factor * self.link.slope(linked) / self.scale)
        self.carriers = [values(carrier)[:rows] for carrier in family.carriers]
        variables = np.array([values(variable) for variable in family.variables])
        inside, outside = variables[:, : len(target.fitted.y)], variables[:, len(target.fitted.y) :]
        self.is_usable = all(np.isfinite(part).all() for part in (self.z * self.weight, inside, *self.carriers))
        low, high = inside.min(axis=1), inside.max(axis=1)
        is_narrow = (low * high > 0) & (np.abs(high + low) * (_NARROW - 1) > (high - low) * (_NARROW + 1))
        self.centres = np.where(is_narrow & centred, (low + high) / 2, 0.0)
        self.units = np.maximum(np.abs(low - self.centres), np.abs(high - self.centres)) + 1e-300
        points = np.hstack([inside[:, :rows], outside[:, np.isfinite(outside).all(axis=0)]])
        self._variables = (points - self.centres[:, None]) / self.units[:, None]
        self._monomials: dict[tuple[float, ...], np.ndarray] = {(0,) * len(variables): np.ones(points.shape[1])}

    def allows(self, column: int, exponent: float) -> bool:
        """Whether the rows can determine this power, and it needs neither a guard in the margins nor a constant."""
        is_whole = exponent % 1 == 0
        return (
            abs(exponent) <= self.target.most_degrees[column]
            and ((is_whole and exponent >= 0) or self._variables[column].min() > 0)
            and (is_whole or not self.family.variables[column].is_Pow)
        )

    def _monomial(self, exponents: tuple[float, ...]) -> np.ndarray:
        if exponents not in self._monomials:
            column, exponent = next(entry for entry in enumerate(exponents) if entry[1])
            step = min(exponent, 1)
            lower = Term(0, exponents).moved(column, -step).exponents
            self._monomials[exponents] = self._monomial(lower) * self._variables[column] ** step
        return self._monomials[exponents]

    def _columns(self, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        """Shape (terms, rows), and which terms belong to the denominator."""
        columns = np.array([self._monomial(term.exponents)[: self.rows] for term in terms])
        series = np.array([term.series for term in terms])
        if len(self.carriers) > 1:
            columns *= np.array([*self.carriers, np.ones(self.rows)])[series]
        return columns, series == DENOMINATOR

    def _error(self, ratio: np.ndarray) -> float:
        return root_mean_square(
            np.where(self.weight != 0, self.factor * self.link.apply(ratio) - self.rest, 0) / self.scale
        )

    def fit(self, terms: Sequence[Term], near: Ratio | None = None) -> Ratio:
        """By Sanathanan and Koerner's iteration: least squares on P - z*Q, divided by the last Q."""
        columns, below = self._columns(terms)
        is_linear = np.count_nonzero(below) == 1
        denominator = columns[below][0] if is_linear else np.ones(self.rows) if near is None else near.denominator
        signed = np.where(below[:, None], -self.z, 1.0) * columns * self.weight
        best = Ratio(tuple(terms), np.ones(len(terms)), np.ones(self.rows), math.inf)
        damping = _DAMPING * near.error if near is not None and len(self._variables) > 1 and not is_linear else 0.0
        for _ in range(1 if is_linear else _MOST_ITERATIONS):
            self.work.add_solve(self.rows, len(terms))
            A, b = _null_problem(signed / denominator, columns / denominator * below[:, None], damping)
            coefficients = least_squares(A, b) if np.isfinite(A).all() else np.full(len(terms), np.nan)
            denominator = coefficients[below] @ columns[below]
            error = self._error(coefficients[~below] @ columns[~below] / denominator)
            found = Ratio(tuple(terms), coefficients, denominator, error, self._penalty(terms, coefficients))
            is_settled = not error < math.inf or abs(error - best.error) < 0.05 * error
            best = found if found.merit < best.merit else best
            if is_settled or not denominator.all():
                break
            damping = min(damping, _DAMPING * error)
        return best

    def linear_problems(self, terms: Sequence[Term], rows: int) -> Callable[[Ratio], tuple[np.ndarray, np.ndarray]]:
        """From a ratio to the A and b of the first iteration of `fit` near it, on the first few rows."""
        columns, below = self._columns(terms)
        signed = np.where(below[:, None], -self.z[:rows], 1.0) * columns[:, :rows] * self.weight[:rows]
        denominators = columns[:, :rows] * below[:, None]
        return lambda near: _null_problem(
            signed / near.denominator[:rows], denominators / near.denominator[:rows], _DAMPING * near.error
        )

    def _penalty(self, terms: Sequence[Term], coefficients: np.ndarray) -> float:
        below = [(c, term.exponents) for c, term in zip(coefficients, terms) if term.series == DENOMINATOR]
        denominator = np.array([c for c, _ in below]) @ np.array([self._monomial(exponents) for _, exponents in below])
        same = denominator * denominator[0] > 0
        return 1.0 if same.all() else _MARGIN_PENALTY if same[: self.rows].all() else _POLE_PENALTY

    def _linearised(self, ratio: Ratio, extra: Sequence[Term] = ()) -> tuple[np.ndarray, np.ndarray]:
        """The weighted residuals, and their slopes by each coefficient, shape (rows, terms), then by `extra` ones."""
        columns, below = self._columns([*ratio.terms, *extra])
        own = slice(len(ratio.terms))
        self.work.add_solve(self.rows, len(columns))
        value = (ratio.coefficients * ~below[own]) @ columns[own] / ratio.denominator
        slopes = np.where(below[:, None], -value, 1.0) * columns * (self.weight / ratio.denominator)
        return (value - self.z) * self.weight, slopes.T

    def _free(self, ratio: Ratio) -> np.ndarray:
        """All terms but the denominator's largest, which fixes the scale."""
        sizes = [abs(c) if term.series == DENOMINATOR else -1 for c, term in zip(ratio.coefficients, ratio.terms)]
        return np.delete(np.arange(len(ratio.terms)), np.argmax(sizes))

    def reachable(self, ratio: Ratio) -> float:
        """To first order, the error in the target's norm once the coefficients are fitted in it."""
        if self.target.tolerance.norm != "max":
            return ratio.error
        residuals, slopes = self._linearised(ratio)
        slopes = slopes[:, self._free(ratio)]
        return float(np.abs(residuals + slopes @ linear_minimax(slopes, -residuals, 0.01)).max())

    def first(self) -> Ratio:
        constant = (0,) * len(self._variables)
        return self.fit([Term(DENOMINATOR, constant), Term(0, constant)])

    def _candidates(self, terms: Sequence[Term], dense: bool) -> list[Term]:
        """Terms next to those present. If `dense`, only those whose divisors are all present."""
        present, columns = set(terms), range(len(self._variables))
        near = [Term(series, (0,) * len(columns)) for series in range(DENOMINATOR, len(self.carriers))]
        near += [term.moved(column, step) for term in terms for column in columns for step in (1, -1)]
        most = self.target.most_degrees
        return [
            term
            for term in dict.fromkeys(near)
            if term not in present
            and (self.family.divides or term.series != DENOMINATOR)
            and all(0 <= exponent <= top for exponent, top in zip(term.exponents, most))
            and not (dense and any(term.exponents[k] and term.moved(k, -1) not in present for k in columns))
        ]

    def grown(self, ratio: Ratio, dense: bool = True, count: int = 1) -> Ratio | None:
        """With the `count` terms that would gain most, to first order. A single one is tried in each polynomial."""
        candidates = self._candidates(ratio.terms, dense)
        if not candidates or not ratio.error < math.inf:
            return None
        residuals, slopes = self._linearised(ratio, candidates)
        if not np.isfinite(slopes).all():
            return None
        basis = qr(slopes[:, self._free(ratio)], mode="economic", check_finite=False)[0]
        new = slopes[:, len(ratio.terms) :]
        for _ in range(2):  # Once more removes what rounding left.
            new = new - basis @ (basis.T @ new)
        chosen: list[Term] = []
        for _ in range(min(count, len(candidates))):
            lengths = np.einsum("ij,ij->j", new, new) + 1e-300
            gains = np.where([term in chosen for term in candidates], -1.0, (residuals @ new) ** 2 / lengths)
            best = int(gains.argmax())
            chosen.append(candidates[best])
            new = new - np.outer(new[:, best], new[:, best] @ new / lengths[best])
        leaders = {candidates[k].series: [candidates[k]] for k in np.argsort(gains, kind="stable")}
        options = leaders.values() if count == 1 else [chosen]
        return min((self.fit([*ratio.terms, *terms], ratio) for terms in options), key=lambda found: found.merit)

    def shrunk(self, ratio: Ratio, tries: int = 2) -> Ratio | None:
        """With one term fewer, from among those that would be missed least."""
        free = self._free(ratio)
        slopes = self._linearised(ratio)[1][:, free]
        if len(free) < 2 or len(free) > self.rows or not np.isfinite(slopes).all():
            return None
        triangle = qr(slopes, mode="r", check_finite=False)[0][: len(free)]
        if not triangle.diagonal().all():
            return None
        inverse = solve_triangular(triangle, np.eye(len(free)), check_finite=False)
        losses = ratio.coefficients[free] ** 2 / np.einsum("ij,ij->i", inverse, inverse)
        kept = (ratio.terms[:k] + ratio.terms[k + 1 :] for k in free[np.argsort(losses)[:tries]])
        fits = [self.fit(terms, ratio) for terms in kept if any(term.series != DENOMINATOR for term in terms)]
        return min(fits, key=lambda found: found.merit, default=None)

    def path(self, error: float, most: int) -> Iterator[Ratio]:
        """Dense ratios of ever more terms, until one is within `error` or has `most` constants, or the gains end."""
        ratio: Ratio | None = self.first()
        record, since = math.inf, 0
        while ratio is not None:
            yield ratio
            record, since = (ratio.merit, 0) if ratio.merit < 0.7 * record else (record, since + 1)
            is_stuck = since > 6 * len(self._variables) + (20 if record > 0.05 else 0)  # Waves resist, then yield.
            if (ratio.error <= error and not ratio.has_pole) or ratio.count >= most or is_stuck:
                return
            stride = 1 + ratio.count // _STRIDE if len(self._variables) > 1 else 1
            ratio = self.grown(ratio, count=min(stride, most - ratio.count))


def _null_problem(residuals: np.ndarray, denominators: np.ndarray, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """A @ v = b asks that v @ residuals be least while v @ denominators has mean 1, and with `damping` stays near 1."""
    rows = [residuals.T, denominators.mean(axis=1)[None]]
    right = np.append(np.zeros(residuals.shape[1]), 1.0)
    if damping:  # A quarter of the rows is enough for this, at twice the weight.
        rows.append(2 * damping * denominators[:, ::4].T)
        right = np.append(right, np.full(len(rows[-1]), 2 * damping))
    return np.vstack(rows), right
