"""Larger features, drawn at random, and waves at the peaks of a periodogram."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ufosym.fitting.table import Table
from ufosym.kernels.molds.nodes import EXP, IDENTITY
from ufosym.mold.library import Library
from ufosym.mold.tree import Node, axes, block, product, term, variable
from ufosym.search.features.listed import ONE
from ufosym.search.features.shapes import shapes


class Sampler:
    """Draws larger features, `count` a family, with centres, scales and frequencies from the rows of a table."""

    def __init__(
        self, library: Library, table: Table, columns: np.ndarray, count: int, rng: np.random.Generator
    ) -> None:
        self.library, self.table, self.count, self.rng = library, table, count, rng
        self.variables, self.functions = library.variables[columns], library.function_draws
        self.curved = self.functions[self.functions != IDENTITY] if self.functions.any() else self.functions
        self.waves = [library.index[name] for name in ("sin", "cos") if library.index.get(name) in library.proposed]

    def _pick(self, options: Any) -> np.ndarray:
        return np.asarray(options)[self.rng.integers(len(options), size=self.count)]

    def _monomial(self, lengths: list[int], exponents: Sequence[float]) -> list[Node]:
        length = self._pick(lengths)
        order = np.argsort(self.rng.random((len(self.variables), self.count)), axis=0)[: max(lengths)]
        return [variable(self.variables[x], self._pick(exponents) * (k < length)) for k, x in enumerate(order)]

    def _inside(self) -> list[Node]:
        many = len(self.variables) > 2
        return self._monomial([1, 1, 1, 2, 2, 3, 4], [1, 1, 1, 1, -1, -1, 2, -2] if many else [1] * 5 + [-1, 2])

    def _outside(self) -> list[Node]:
        return self._monomial([0, 0, 0, 1, 1, 2], [1, 1, 1, -1, -1, 2])

    def _values(self, monomial: list[Node]) -> np.ndarray:
        """The monomial at a few random rows, shape (rows, count)."""
        rows = self.rng.integers(self.table.rows, size=(5, self.count))
        columns = [
            self.table.inputs[part.symbol - self.library.first_variable, rows] ** part.number for part in monomial
        ]
        return np.prod(columns, axis=0)

    def families(self) -> Iterator[Node]:
        pick = self._pick
        for _ in range(min(len(self.variables) - 1, 3)):
            yield product(*self._monomial([2, 3, 3, 4, 4, 5, 6], [1, 1, 1, -1, -1, -1, 2, -2, 3]))
        for _ in range(2):
            gain = pick([1, 1, 1, 1, 1, -1, 2, 0.5, 2 * np.pi])
            argument = term(gain, abs(gain) != 1, *self._inside())
            yield product(*self._outside(), block(pick(self.curved), pick([1, 1, 1, 1, -1, 2]), argument))
        one_plus = ONE, term(pick([1, -1]), 0, *self._inside())
        yield product(*self._outside(), block(IDENTITY, pick([1, -1, -1, 0.5, -0.5, 2, -2]), *one_plus))
        pair = (term(sign, 0, *self._monomial([1, 1, 1, 2], [1, 1, 1, 2])) for sign in (1, pick([1, -1, -1])))
        yield product(*self._outside(), block(pick(self.functions), pick([1, 1, -1, 2]), *pair))
        yield from (self._scaled(centred) for centred in (False, True, True))
        yield from self._peaks_and_waves()
        if self.library.shapes:
            yield from shapes(self.library, self.table, self.variables, self.count // 4, self.rng)

    def _scaled(self, centred: bool) -> Node:
        inner, pick = self._inside(), self._pick
        values, function = self._values(inner), pick(self.functions if centred else self.curved)
        size = np.ptp(values, axis=0) if centred else np.abs(values).max(axis=0)
        gain = np.exp(self.rng.uniform(-1, 2, self.count)) * pick([1, -1]) / size
        offset = np.exp(self.rng.uniform(-2, 1.5, self.count)) * pick([0, 1]) - gain * values[0]
        offset *= centred * (function != EXP)
        exponent = np.where(function == IDENTITY, pick([-1, -1, -2, 0.5, -0.5]), 1)
        return product(*self._outside(), block(function, exponent, term(offset, offset != 0), term(gain, 1, *inner)))

    def _peaks_and_waves(self) -> Iterator[Node]:
        x = self._monomial([1], [1])
        values = self._values(x)
        spread = np.ptp(values, axis=0)
        sharpness = (spread * np.exp(self.rng.uniform(-3, 0, self.count))) ** -2
        bell = self._pick([1, 1, 0]) * (EXP in self.functions)
        square = block(IDENTITY, 2, term(-values[0], 1), term(1, 0, *x))
        argument = term(1 - bell, 0), term(np.where(bell, -sharpness, sharpness), 1, square)
        yield product(block(np.where(bell, EXP, IDENTITY), 2 * bell - 1, *argument))
        if self.waves:
            phase = self._pick([0, 1]) * self.rng.uniform(-1.6, 1.6, self.count)
            frequency = term(self.rng.random(self.count) ** 2 * 50 / spread, 1, *x)
            yield product(block(self._pick(self.waves), 1, term(phase, phase != 0), frequency))
            yield from self._spectral_lines()

    def _spectral_lines(self) -> Iterator[Node]:
        """Waves at the peaks of the periodograms of the target and of its square, and products of two of them."""
        lines: list[tuple[int, float]] = []
        for index in self.variables:
            x = self.table.inputs[index - self.library.first_variable]
            ramp, y = x - x.mean(), self.table.target - self.table.target.mean()
            y = y - ramp * (ramp @ y) / (ramp @ ramp)
            for signal, harmonic in ((y, 1), (y**2 - np.mean(y**2), 2)):
                lines += [(index, frequency / harmonic) for frequency in _peak_frequencies(x, signal)]
        if lines:
            x, frequencies = map(np.array, zip(*lines[:8]))
            k, phase = axes(range(len(x)), np.arange(6) * np.pi / 6)
            yield product(block(self.waves[0], 1, term(phase, 1), term(frequencies[k], 1, variable(x[k]))))
            a, b, f, g = axes(range(len(x)), range(len(x)), self.waves, self.waves)
            yield product(*(block(h, 1, term(frequencies[k], 1, variable(x[k]))) for h, k in ((f, a), (g, b))))


def _peak_frequencies(x: np.ndarray, signal: np.ndarray, padding: int = 6) -> list[float]:
    """The strongest angular frequency, if it is of several cycles and stands above chance."""
    bins = min(4 << len(x).bit_length(), 2048)
    step = np.ptp(x) / bins
    if not 0 < step < np.inf:
        return []
    binned = np.bincount(np.rint((x - x.min()) / step).astype(np.intp), signal)
    # On a grid of values every frequency has aliases, and only the lowest is real.
    cycles = (
        bins // 4
        if len(np.unique(x)) > 0.9 * len(x) and np.ptp(np.diff(np.sort(x))) > step
        else np.count_nonzero(binned) // 3
    )
    power = np.abs(np.fft.rfft(binned, bins * padding)[: cycles * padding + 1]) ** 2
    peak = int(np.argmax(power))
    stands_out = peak > 3 * padding and power[peak] > 12 * signal @ signal
    return [2 * np.pi * peak / (bins * padding * step)] if stands_out else []
