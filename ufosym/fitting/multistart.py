"""The search for the best values of a formula's parameters, from the user's start or from random ones."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations
from operator import attrgetter

import numpy as np
import sympy as sp

from ufosym.fitting.breakpoints import jump_parameters, place_jumps
from ufosym.fitting.covariance import Curvature
from ufosym.fitting.local import Fitting
from ufosym.fitting.losses import robust_deviation
from ufosym.fitting.starts import WAVES, Starts
from ufosym.numerics.evaluation import Fit

_SAMPLE_ROWS = 1024  # Starts are raced on this many rows.
_SCOUTS, _SCOUT_ROWS = 12, 128
_TIE = 1e-7


@lru_cache(maxsize=128)
def _is_periodic(expr: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> bool:
    return any(wave.has(*parameters) for wave in expr.atoms(*WAVES))


def _race(fitting: Fitting, table: np.ndarray, starts: np.ndarray, first_steps: int) -> list[Fit]:
    """A few steps for every start, and more for fewer."""
    fits: list[Fit] = []
    for steps, kept in ((first_steps, 40), (25, 10), (200, 10)):
        fits = [fitting.projected.fit(table, start, steps, 1e-11) for start in starts]
        fits = sorted((fit for fit in fits if fit.squared_error < np.inf), key=lambda fit: fit.squared_error)[:kept]
        starts = np.array([fit.values for fit in fits])
    return fits


def _explore(
    fitting: Fitting, table: np.ndarray, given: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> tuple[list[Fit], np.ndarray]:
    """The best minima found from random starts, and typical values of the parameters."""
    periodic = _is_periodic(fitting.expr, fitting.parameters)
    count *= 4 if periodic else 1  # A frequency has a minimum for every cycle.
    pool = Starts(fitting, table, given, 4 * count, rng).values
    fits = _race(fitting, table, pool[:count], 4) or _race(fitting, table, pool[count:], 4)
    inner, idle = np.arange(fitting.program.linear, pool.shape[1]), 0
    for _ in range(8 if fits and len(inner) > 1 - periodic else 0):
        # Redraw a few parameters of the best fit: one peak or one frequency at a time falls into place.
        redrawn = rng.random((count, pool.shape[1])) < 1 / (len(inner) + 1)
        redrawn[np.arange(count), rng.choice(inner, count)] = True
        best = fits[0]
        fits += _race(fitting, table, np.where(redrawn, rng.permutation(pool)[:count], best.values), 4)
        fits.sort(key=lambda fit: fit.squared_error)
        idle = 0 if fits[0].squared_error < 0.999 * best.squared_error else idle + 1
        if idle == 2 or _is_exact(fits[0], table):
            break
    return fits, np.nanmedian(np.abs(pool), axis=0)


def _rounding(table: np.ndarray) -> float:
    """The squared error below which a fit is exact."""
    target = table[-2] * table[-1]
    return 1e-24 * float(target @ target)


def _is_exact(fit: Fit, table: np.ndarray) -> bool:
    return fit.squared_error <= _rounding(table)


def _best(fits: list[Fit], usual: np.ndarray, table: np.ndarray, linear: int) -> Fit:
    """Of fits that are equally good, such as mirror images and aliases, the one nearest to the `usual` values."""
    bar = max(min(fit.squared_error for fit in fits) * (1 + _TIE), _rounding(table))
    ties = [fit for fit in fits if fit.squared_error <= bar]
    if len(ties) == 1:
        return ties[0]
    unit = np.where(usual == 0, 1.0, np.abs(usual) / 1e4)
    distances = (np.arcsinh(np.array([fit.values for fit in ties]) / unit) - np.arcsinh(usual / unit)) ** 2
    # A start says little about the outer weights, so they only settle what the other parameters leave open.
    distances[:, :linear] *= 1e-4
    return ties[int(distances.sum(axis=1).argmin())]


def _looks_like_noise(residuals: np.ndarray, inputs: np.ndarray) -> bool:
    """Whether neighbours along each input are no more alike than chance would make them."""
    ordered = residuals[inputs.argsort(axis=1)]
    likeness = (ordered[:, 1:] * ordered[:, :-1]).sum(axis=1).max(initial=0.0)
    return bool(likeness * len(residuals) ** 0.5 < 2.5 * (residuals @ residuals))


def _settled(fitting: Fitting, given: Mapping[sp.Symbol, float], rng: np.random.Generator) -> np.ndarray | None:
    """A minimum that makes a wide search needless, or None.

    Several of a few random starts must agree on it, every parameter must stand well clear of zero, and what is left
    must look like noise.
    """
    table, rows = _sample(fitting.table, _SCOUT_ROWS, rng), fitting.table.shape[1]
    starts, fitter = Starts(fitting, table, given, _SCOUTS, rng).values, fitting.projected
    fits = sorted((fitter.fit(table, start, 15, 1e-8) for start in starts), key=attrgetter("squared_error"))
    if not fits[2].squared_error <= fits[0].squared_error * (1 + 1e-5) + _rounding(table) < np.inf:
        return None
    best = fits[0]
    if best.values[fitting.program.linear :].min() < 0:  # Its mirror image may fit as well.
        fits.append(fitter.fit(table, np.abs(best.values).clip(*fitting.bounds), 0))
        best = _best(fits, np.abs(starts).min(axis=0), table, fitting.program.linear)
    fit = fitting.descend(best.values, fitting.full_precision)
    curvature = fitting.curvature(fit.values)
    if not _is_minimum(curvature, fit, fitting.table):
        return None
    if _is_exact(fit, fitting.table):
        return fit.values
    clear = (fit.values**2 * rows > 25 * fit.squared_error * (curvature.root**2).sum(axis=1)).all()
    residuals = (table[-2] - fitting.predict(fit.values, table)) * table[-1]
    alike = fit.squared_error / rows < 1.5 * best.squared_error / table.shape[1]
    return fit.values if clear and alike and _looks_like_noise(residuals, table[:-2]) else None


def _locate(
    fitting: Fitting, table: np.ndarray, given: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> Fit:
    """The minimum that the start leads to. Random starts step in where it is missing or leads nowhere."""
    inner = fitting.parameters[fitting.program.linear :]
    start = np.array([given.get(symbol, 0.0) for symbol in fitting.parameters], float).clip(*fitting.bounds)
    fits = [Fit(start, np.inf)]
    if given.keys() >= set(inner):
        complete = len(given) == len(start) and 0 < fitting.program.linear < len(start)
        sound: list[Fit] = []
        for fitter in (fitting.projected, fitting.plain) if complete else (fitting.projected,):
            fit = fitter.fit(table, start, 500)
            if sound and np.abs(fit.values / sound[0].values - 1).max() < 1e-5:
                break
            fits.append(fit)
            if fit.squared_error < np.inf and (not inner or _is_minimum(_unpressed(fitter.gram), fit, table)):
                sound.append(fit)
        if sound and min(fit.squared_error for fit in sound) <= min(fit.squared_error for fit in fits) * (1 + _TIE):
            return _nearest_labelling(fitting, sound, start, table)
        given_inner: Mapping[sp.Symbol, float] = {}
    else:
        given_inner = given
    found, typical = _explore(fitting, table, given_inner, count, rng)
    usual = np.array([given.get(symbol, size) for symbol, size in zip(fitting.parameters, typical)])
    return _nearest_labelling(fitting, fits + found, np.nan_to_num(usual), table)


def _nearest_labelling(fitting: Fitting, fits: list[Fit], usual: np.ndarray, table: np.ndarray) -> Fit:
    """The best fit. Like terms, such as two exponentials, can trade places on the way down; this trades them back."""
    inner = range(fitting.program.linear, len(usual))
    fit = _best(fits, usual, table, inner.start)
    for pair in map(list, combinations(inner, 2) if len(inner) <= 8 and fit.squared_error < np.inf else ()):
        swapped = fit.values.copy()
        swapped[pair] = swapped[pair[::-1]]
        trial = fitting.projected.fit(table, swapped.clip(*fitting.bounds), steps=0)
        if trial.squared_error >= fit.squared_error * (1 - _TIE) or _is_exact(fit, table):
            fit = _best([fit, trial], usual, table, inner.start)
    return fit


def _unpressed(gram: np.ndarray) -> Curvature:
    """The curvature of the parameters that do not press against a bound."""
    free = np.isfinite(gram.diagonal())
    free[-1] = True
    return Curvature(gram if free.all() else gram[np.ix_(free, free)])


def _is_minimum(curvature: Curvature, fit: Fit, table: np.ndarray) -> bool:
    """Whether a fit has come to rest, with each parameter determined."""
    return curvature.conditioning >= 1e-13 and (
        curvature.gain <= 1e-6 * curvature.squared_error or _is_exact(fit, table)
    )


def _sample(table: np.ndarray, rows: int, rng: np.random.Generator) -> np.ndarray:
    """A random row from each of `rows` equal stretches of the table."""
    if table.shape[1] <= 2 * rows:
        return table
    return table.take(((np.arange(rows) + rng.random(rows)) * (table.shape[1] / rows)).astype(int), axis=1)


def _least_squares(
    fitting: Fitting, given: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Works on a sample first, and on a larger one for as long as the sample proves unlike the whole table."""
    inner = fitting.parameters[fitting.program.linear :]
    is_easy = fitting.table.shape[1] >= 8 * len(fitting.parameters) and not _is_periodic(
        fitting.expr, fitting.parameters
    )
    if is_easy and not given.keys() >= set(inner) and (settled := _settled(fitting, given, rng)) is not None:
        return settled
    rows = _SAMPLE_ROWS
    tried: list[Fit] = []
    while True:
        sample = _sample(fitting.table, rows, rng)
        found = _locate(fitting, sample, given, count, rng)
        if sample is fitting.table:
            return min([*tried, found], key=lambda fit: fit.squared_error).values
        fitting.plain.fit(sample, found.values, steps=0)
        expected = fitting.plain.gram.diagonal() * (fitting.table.shape[1] / sample.shape[1])
        tried.append(fitting.descend(found.values, 1e-6 / fitting.table.shape[1]))
        ratios = (fitting.curvature(tried[-1].values).gram.diagonal() / expected)[np.isfinite(expected)]
        alike = np.all(np.abs(np.log(ratios[:-1])) < 1) and (ratios[-1] < 1.5 or _is_exact(tried[-1], fitting.table))
        if alike or (rows > _SAMPLE_ROWS and len(given) < len(found.values)):
            return min(tried, key=lambda fit: fit.squared_error).values
        rows, count = (fitting.table.shape[1] if len(given) == len(found.values) else 16 * rows), max(count // 4, 8)


def _minimum(fitting: Fitting, start: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator) -> np.ndarray:
    values = fitting.finish(_least_squares(fitting, start, count, rng))
    for _ in range(0 if not jump_parameters(fitting) else 1 if fitting.target.is_least_squares else 3):
        values = fitting.finish(place_jumps(fitting, values))
    return values


def find_constants(
    fitting: Fitting, start: Mapping[sp.Symbol, float], seed: int = 0, starts: int = 200
) -> np.ndarray | None:
    """The values that minimise the loss, or None if none were found for which the formula is defined on every row.

    Parameters that `start` leaves out get `starts` random values on scales taken from the data.

    >>> from ufosym.fitting.losses import Target
    >>> x, k = sp.symbols("x k")
    >>> X = np.linspace(0, 5000, 20)[:, None]
    >>> find_constants(Fitting(sp.exp(-k * x), [k], [x], X, Target(np.exp(-0.002 * X[:, 0]))), {})
    array([0.002])
    """
    rng, target = np.random.default_rng(seed), fitting.target
    with np.errstate(all="ignore"):
        values = _minimum(fitting, start, starts, rng) if fitting.parameters else np.zeros(0)
        if target.loss in ("absolute", "huber") and fitting.parameters:
            # Outliers can drag least squares into another valley, so look again with them played down.
            distance = np.abs(target.y - np.median(target.y))
            fitting.reweight(target.first_weights() / np.maximum(distance, np.quantile(distance, 0.75) or 1.0) ** 2)
            other = _minimum(fitting, start, starts, rng)
            ours, theirs = fitting.predict(values), fitting.predict(other)
            fits_most_rows = robust_deviation(target.y - theirs) < 0.5 * robust_deviation(target.y - ours)
            values = other if fits_most_rows or target.misfit(theirs) < 0.99 * target.misfit(ours) else values
        return values if np.isfinite(fitting.curvature(values).squared_error) else None
