"""Fast waves, several waves and chirps. No simpler formula near such a law fits well, so edits cannot reach it.

What a close fit leaves is divided by its amplitude, and its periodogram is taken along many possible phases. The
logarithm of its size is searched too: a product of waves is a sum there, each at twice its frequency.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.fft import rfft

from ufosym.fitting.linear import solve
from ufosym.kernels.molds.nodes import BLOCK
from ufosym.mold.library import Library
from ufosym.mold.tree import Node, attach, block, product, read, term, total, variable, write, write_families
from ufosym.search.islands.race import Race
from ufosym.search.proposers.refills import functions_of

_ROWS, FEWEST_ROWS = 1024, 60
_BINS = 8192  # Along a phase. The periodogram is padded to twice as many, and reaches a third as many cycles.
_AT_A_TIME = 16  # Phases, whose spectra then stay in the cache.
_FEWEST_CYCLES = 2.5  # The other proposers find slower waves.
_SHARES = (0.96, 0.96, 0.45, 0.18)  # Of the rows in a window. The last few of a reciprocal would fill its range.
_TAIL = 0.02  # Of the signal's values at each end, which are clipped.
_CHEAPEST, _DRAWN, _BENT = 140, 60, 40  # Phases from the banks, and from each family with a fitted number.
_LEAST_POWER = 19.0  # In units of chance, which passes 14 once among the million frequencies of a turn.
_MOST_WAVES = 3
_FROM_NOTHING = 0.3  # The odds that a later turn, like the first, starts from the target itself.
_SMALLEST_LOG = -2.5  # Of a wave's size, beside its mean. Rows at a zero would otherwise rule.


class _Line(NamedTuple):
    """cos(frequency * phases[k] + shift)"""

    k: int
    frequency: float
    shift: float


def _phases(race: Race) -> np.ndarray:
    """Molds: the cheapest features, others at random, and a chirp, a power and a sum whose number is on a grid."""
    space, data, library = race.space, race.data, race.library
    rng, chosen = data.rng, []
    for bank, count in zip(data.banks(space), (_CHEAPEST, 0)):
        inner = np.arange(2, bank.molds.shape[1]) < bank.molds["span"][:, :1]
        exact = np.flatnonzero(~((bank.molds["free"][:, 2:] > 0) & inner).any(axis=1) & inner[:, 0])
        bare = exact[np.isin(exact, np.flatnonzero(bank.families < 4))]  # With no function in them.
        drawn = exact[(rng.random(_DRAWN // 2) ** 2 * len(exact)).astype(int)] if len(exact) else exact
        chosen += [product(*read(bank.molds[k], 1).children) for k in np.union1d(bare[:count], drawn)]
    first, second = rng.choice(data.columns, 2)
    (x, other), (low, high) = library.variables[[first, second]], np.sort(data.table.inputs[first])[[0, -1]]
    grid = (np.arange(_BENT) + rng.random()) / _BENT
    slopes = np.tan(np.pi * (grid - 0.5)) * (high - low) / np.ptp(data.table.inputs[second])
    bends = (slopes * np.ptp(data.table.inputs[second]) / (high - low) ** 2, (low + high) / 2)
    chosen.append(total(term(1 - 2 * bends[0] * bends[1], True, variable(x)), term(bends[0], True, variable(x, 2.0))))
    chosen += [product(variable(x, 0.3 + 2.7 * grid, True))] * int(low >= 0)
    chosen += [total(term(1.0, True, variable(x)), term(slopes, True, variable(other)))] * int(first != second)
    molds = write_families(chosen)
    count = space.load([mold[: mold["span"][0]] for mold in molds])
    return space.molds[:count].copy()


def _highest_peaks(cells: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """For each phase: the place of its periodogram's peak, the power there, and how far that stands above a trend."""
    binned = np.bincount(cells.ravel(), windows.ravel(), _BINS * len(cells))
    spectrum = rfft(binned.reshape(-1, _BINS).astype(np.float32), 2 * _BINS)[:, : 2 * _BINS // 3]
    power, first = spectrum.real**2 + spectrum.imag**2, int(2 * _FEWEST_CYCLES)
    # A trend has its power at the lowest frequencies, and a wave does not.
    merit = power[:, first:] - np.log(np.arange(first, power.shape[1], dtype=np.float32) / first)
    peaks, each = merit.argmax(axis=1), np.arange(len(cells))
    return np.array([first + peaks, power[each, first + peaks], merit[each, peaks] - power[:, :first].max(axis=1) / 2])


class _Periodogram:
    """Along each phase, on the narrowest window that holds a `share` of the rows. A narrow one shows faster waves."""

    def __init__(self, phases: np.ndarray, share: float) -> None:
        self.phases, rows = np.nan_to_num(phases, posinf=0.0, neginf=0.0), phases.shape[1]
        ordered, self.count = np.sort(self.phases), max(int(share * rows), FEWEST_ROWS - 1)
        starts = (ordered[:, self.count :] - ordered[:, : -self.count]).argmin(axis=1)[:, None]
        low, high = (np.take_along_axis(ordered, ends, axis=1) for ends in (starts, starts + self.count))
        self.inside, self.widths = (self.phases >= low) & (self.phases <= high), (high - low)[:, 0]
        bins = np.rint(np.nan_to_num((self.phases - low) / (high - low)).clip(0, 1) * (_BINS - 1))
        self._cells = bins.astype(np.intp) + _BINS * (np.arange(len(phases)) % _AT_A_TIME)[:, None]

    def _sharpened(self, k: int, frequency: float, signal: np.ndarray) -> _Line:
        """On ever wider windows, each of which tells the frequency more closely."""
        phase, width = self.phases[k], self.widths[k]
        distances = np.abs(phase - np.median(phase[self.inside[k]]))
        while True:
            near, frequencies = distances <= width, frequency + np.pi * np.linspace(-1, 1, 25) / width
            sums = np.exp(-1j * np.outer(frequencies, phase[near])) @ signal[near]
            frequency, width = float(frequencies[np.argmax(np.abs(sums))]), 3 * width
            if near.mean() >= _SHARES[0]:
                return _Line(k, frequency, float(np.angle(sums[np.argmax(np.abs(sums))])))

    def strongest(self, signal: np.ndarray) -> _Line | None:
        """The highest peak above chance. Of aliases, which a grid of values has, the slowest wins."""
        signal = (signal - signal.mean()) / np.std(signal)
        windows = (signal - (self.inside @ signal / self.inside.sum(axis=1))[:, None]) * self.inside
        windows /= np.linalg.norm(windows, axis=1, keepdims=True)
        chunks = (slice(start, start + _AT_A_TIME) for start in range(0, len(windows), _AT_A_TIME))
        peaks, powers, heights = np.hstack([_highest_peaks(self._cells[part], windows[part]) for part in chunks])
        k = int(np.argmax(np.where(self.widths > 0, np.nan_to_num(heights), 0.0)))
        if not (self.widths[k] > 0 and heights[k] > 0 and powers[k] > _LEAST_POWER):
            return None
        return self._sharpened(k, np.pi * peaks[k] / self.widths[k], signal)

    def lines(self, race: Race, signal: np.ndarray, trend: np.ndarray, harmonics: int) -> Iterator[list[_Line]]:
        """One more line at a time, each sought in what the `trend` columns and the earlier lines leave."""
        found: list[_Line] = []
        for _ in range(_MOST_WAVES):
            race.space.spent += 1.1e5 * len(self.phases)
            if not (line := self.strongest(signal - trend @ solve(trend, signal))):
                return
            found.append(line)
            yield found
            angles = np.outer(line.frequency * self.phases[line.k], np.arange(1, harmonics + 1))
            trend = np.column_stack([trend, np.cos(angles), np.sin(angles)])


def waves_of(library: Library) -> dict[int, float]:
    """The pool's, each with the angle by which it lags a cosine."""
    lags = {library.index.get("cos", -1): 0.0, library.index.get("sin", -1): np.pi / 2}
    return {function: lag for function, lag in lags.items() if function in library.proposed}


def _cosine(library: Library, shift: float, *terms: Node) -> Node:
    """As a sine or a cosine, whichever needs the smaller shift. The sign is left to the term's weight."""
    shifts = {function: (shift + lag + np.pi / 2) % np.pi - np.pi / 2 for function, lag in waves_of(library).items()}
    function = min(shifts, key=lambda function: abs(shifts[function]))
    return block(function, 1.0, term(shifts[function], True), *terms)


def _wave(race: Race, phase: np.ndarray, frequency: float, shift: float) -> Node:
    terms = (part._replace(number=part.number * frequency, free=True) for part in read(phase).children)
    return _cosine(race.library, shift, *terms)


def unshifted(library: Library, mold: np.ndarray) -> np.ndarray:
    """A fit may move the shift of an outermost wave to a multiple of a right angle, which rounding would not see."""

    def factor(part: Node) -> Node:
        if part.kind != BLOCK or part.symbol not in lags or part.free:
            return part
        shift = sum(child.number for child in part.children if not child.children) - lags[part.symbol]
        return _cosine(library, shift, *(child for child in part.children if child.children))._replace(
            number=part.number
        )

    lags = waves_of(library)
    return write(total(*(term(1.0, True, *map(factor, part.children)) for part in read(mold).children)))


def _with_waves(race: Race, parent: np.ndarray | None, share: float) -> Iterator[np.ndarray]:
    space, data, table = race.space, race.data, race.objective.table
    table = table.take(data.rng.permutation(table.rows)[:_ROWS])
    left = table.target if parent is None else table.target - space.values(parent, table.array)
    columns = data.columns[(table.inputs[data.columns] != 0).all(axis=1)]
    size = np.log(np.maximum(np.abs(left), 1e-3 * np.abs(left[left != 0]).min(initial=np.inf)))
    if not np.isfinite(size).all():
        return
    logarithms = np.column_stack([np.ones(table.rows), *np.log(np.abs(table.inputs[columns]))])
    molds = _phases(race)
    periodogram = _Periodogram(space.tabulate(molds, table.array), share)
    base = write(total()) if parent is None else parent
    powers = solve(logarithms, size)[1:]
    fitted = logarithms @ solve(logarithms, size)
    is_signed = table.inputs[columns].min(axis=1) < 0

    def amplitude(powers: np.ndarray, free: bool) -> list[Node]:
        parts = zip(race.library.variables[columns].tolist(), np.where(is_signed | (not free), np.rint(powers), powers))
        return [variable(x, float(power), free and not signed) for (x, power), signed in zip(parts, is_signed)]

    scaled = left / np.prod(table.inputs[columns] ** np.rint(powers)[:, None], axis=0)
    scaled = np.clip(np.nan_to_num(scaled), *np.nanquantile(scaled, [_TAIL, 1 - _TAIL]))
    for lines in periodogram.lines(race, scaled, logarithms[:, :1], 1) if np.isfinite(scaled.std()) else ():
        waves = [_wave(race, molds[k], *numbers) for k, *numbers in lines]
        for factors in (amplitude(powers, False), []):
            yield attach(base, 0, term(0.0, True, *factors), *(term(0.0, True, *factors, wave) for wave in waves))
        if len(lines) == 1:
            yield from functions_of(space, data, waves[0], 0)
    for lines in periodogram.lines(race, np.maximum(size, fitted + _SMALLEST_LOG), logarithms, 3):
        halves = [(k, frequency / 2, shift / 2) for k, frequency, shift in lines]
        sizes = np.array([np.abs(np.cos(a * periodogram.phases[k] + b)) for k, a, b in halves])
        weight = np.minimum(sizes.min(axis=0), 0.5) ** 4
        powers_left = solve(np.column_stack([logarithms, *np.log(sizes + 1e-9)]), size, weight)[1:]
        orders = np.clip(np.rint(powers_left[len(columns) :]), 1, 2).tolist()
        waves = [_wave(race, molds[k], a, b)._replace(number=order) for (k, a, b), order in zip(halves, orders)]
        for free in (False, True):
            yield attach(base, 0, term(0.0, True, *amplitude(powers_left[: len(columns)], free), *waves))


def add_waves(race: Race) -> None:
    """To nothing, or to a close fit. The first turn narrows its window until it finds some."""
    if race.objective.table.rows < FEWEST_ROWS or not waves_of(race.library):
        return
    rng, is_first, race.notes["waves"] = race.data.rng, "waves" not in race.notes, True
    parent = None if is_first or rng.random() < _FROM_NOTHING else race.archive.close_fit(rng.random() ** 0.5).nodes
    for share in (_SHARES[0], _SHARES[-1]) if is_first else [rng.choice(_SHARES)]:
        if molds := list(_with_waves(race, parent, share)):
            fits = [race.space.refit(mold, race.data.table) for mold in molds]  # On a few rows, an alias may fit.
            race.run(unshifted(race.library, fit.nodes) for fit in fits if fit)
            return
