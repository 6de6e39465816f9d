"""The search for the best values of a formula's parameters, from the user's start or from random ones."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import combinations
from operator import attrgetter, itemgetter

import numpy as np
import sympy as sp

from ufosym.fitting.breakpoints import jump_parameters, place_jumps
from ufosym.fitting.covariance import Curvature
from ufosym.fitting.likelihoods import Working
from ufosym.fitting.likelihoods.tails import robust_deviation
from ufosym.fitting.local import Fitting
from ufosym.fitting.starts import WAVES, Starts
from ufosym.fitting.table import Table
from ufosym.numerics.evaluation import Fit

_SAMPLE_ROWS = 1024  # Starts are raced on this many rows.
_QUICK_STARTS, _QUICK_ROWS = 12, 128  # Enough for an easy formula, which then takes about a millisecond.
_TIE = 1e-7  # Squared errors that differ by less than this share belong to equally good fits.
_CLEAR = 5.0  # In standard errors from zero. Nearer, a term may have been lost to a poor minimum.
_MOST_REDRAWS, _MOST_SWAPPED = 8, 8
_JUMP_REWEIGHTINGS = 3  # Moving a jump changes the rows' weights, which can move it again.


@lru_cache(maxsize=128)
def _is_periodic(expr: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> bool:
    return any(wave.has(*parameters) for wave in expr.atoms(*WAVES))


def _race(fitting: Fitting, table: Table, starts: np.ndarray, first_steps: int) -> list[Fit]:
    """Successive halving: a few steps for every start, and then more steps for the best of them."""
    fits: list[Fit] = []
    for steps, kept in ((first_steps, 40), (25, 10), (200, 10)):
        fits = [fitting.projected.fit(table.array, start, steps, 1e-11) for start in starts]
        fits = sorted((fit for fit in fits if fit.squared_error < np.inf), key=lambda fit: fit.squared_error)[:kept]
        starts = np.array([fit.values for fit in fits])
    return fits


def _explore(
    fitting: Fitting, table: Table, given: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> tuple[list[Fit], np.ndarray]:
    """The best minima found from random starts, and typical values of the parameters."""
    periodic = _is_periodic(fitting.expr, fitting.parameters)
    count *= 4 if periodic else 1  # A frequency has a minimum for every cycle.
    pool = Starts(fitting, table, given, 4 * count, rng).values
    fits = _race(fitting, table, pool[:count], 4) or _race(fitting, table, pool[count:], 4)
    inner, idle = np.arange(fitting.program.linear, pool.shape[1]), 0
    for _ in range(_MOST_REDRAWS if fits and len(inner) > 1 - periodic else 0):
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


def _is_exact(fit: Fit, table: Table) -> bool:
    return fit.squared_error <= table.rounding


def _best(fits: list[Fit], usual: np.ndarray, table: Table, linear: int) -> Fit:
    """Of fits that are equally good, such as mirror images and aliases, the one nearest to the `usual` values."""
    bar = max(min(fit.squared_error for fit in fits) * (1 + _TIE), table.rounding)
    ties = [fit for fit in fits if fit.squared_error <= bar]
    if len(ties) == 1:
        return ties[0]
    unit = np.where(usual == 0, 1.0, np.abs(usual) / 1e4)
    distances = (np.arcsinh(np.array([fit.values for fit in ties]) / unit) - np.arcsinh(usual / unit)) ** 2
    # A start says little about the outer weights, so they only settle what the other parameters leave open.
    distances[:, :linear] *= 1e-4
    return ties[int(distances.sum(axis=1).argmin())]


def _looks_like_noise(residuals: np.ndarray, inputs: np.ndarray) -> bool:
    """Whether the residuals' lag-one autocorrelation along each input is within 2.5 standard errors of zero."""
    ordered = residuals[inputs.argsort(axis=1)]
    likeness = (ordered[:, 1:] * ordered[:, :-1]).sum(axis=1).max(initial=0.0)
    return bool(likeness * len(residuals) ** 0.5 < 2.5 * (residuals @ residuals))


def _quick_minimum(fitting: Fitting, given: Mapping[sp.Symbol, float], rng: np.random.Generator) -> np.ndarray | None:
    """A minimum that makes a wide search needless, or None.

    Several of a few random starts must agree on it, every parameter must stand well clear of zero, and what is left
    must look like noise.
    """
    table, rows = _sample(fitting.table, _QUICK_ROWS, rng), fitting.table.rows
    starts, fitter = Starts(fitting, table, given, _QUICK_STARTS, rng).values, fitting.projected
    fits = sorted((fitter.fit(table.array, start, 15, 1e-8) for start in starts), key=attrgetter("squared_error"))
    if not fits[2].squared_error <= fits[0].squared_error * (1 + 1e-5) + table.rounding < np.inf:
        return None
    best = fits[0]
    if best.values[fitting.program.linear :].min() < 0:  # Its mirror image may fit as well.
        fits.append(fitter.fit(table.array, np.abs(best.values).clip(*fitting.bounds), 0))
        best = _best(fits, np.abs(starts).min(axis=0), table, fitting.program.linear)
    fit = fitting.descend(best.values, fitting.full_precision)
    curvature = fitting.curvature(fit.values)
    if not _is_minimum(curvature, fit, fitting.table):
        return None
    if _is_exact(fit, fitting.table):
        return fit.values
    clear = (fit.values**2 * rows > _CLEAR**2 * fit.squared_error * (curvature.root**2).sum(axis=1)).all()
    residuals = (table.target - fitting.predict(fit.values, table)) * table.multiplier
    alike = fit.squared_error / rows < 1.5 * best.squared_error / table.rows
    return fit.values if clear and alike and _looks_like_noise(residuals, table.X.T) else None


def _locate(
    fitting: Fitting, table: Table, given: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> Fit:
    """The minimum that the start leads to. Random starts step in where it is missing or leads nowhere."""
    inner = fitting.parameters[fitting.program.linear :]
    start = np.array([given.get(symbol, 0.0) for symbol in fitting.parameters], float).clip(*fitting.bounds)
    fits = [Fit(start, np.inf)]
    if given.keys() >= set(inner):
        complete = len(given) == len(start) and 0 < fitting.program.linear < len(start)
        sound: list[Fit] = []
        for fitter in (fitting.projected, fitting.plain) if complete else (fitting.projected,):
            fit = fitter.fit(table.array, start, 500)
            if sound and np.abs(fit.values / sound[0].values - 1).max() < 1e-5:
                break
            fits.append(fit)
            if fit.squared_error < np.inf and (not inner or _is_minimum(_free_curvature(fitter.gram), fit, table)):
                sound.append(fit)
        if sound and min(fit.squared_error for fit in sound) <= min(fit.squared_error for fit in fits) * (1 + _TIE):
            return _nearest_labelling(fitting, sound, start, table)
        given_inner: Mapping[sp.Symbol, float] = {}
    else:
        given_inner = given
    found, typical = _explore(fitting, table, given_inner, count, rng)
    usual = np.array([given.get(symbol, size) for symbol, size in zip(fitting.parameters, typical)])
    return _nearest_labelling(fitting, fits + found, np.nan_to_num(usual), table)


def _nearest_labelling(fitting: Fitting, fits: list[Fit], usual: np.ndarray, table: Table) -> Fit:
    """The best fit. Like terms, such as two exponentials, can trade places on the way down; this trades them back."""
    inner = range(fitting.program.linear, len(usual))
    fit = _best(fits, usual, table, inner.start)
    for pair in map(list, combinations(inner, 2) if len(inner) <= _MOST_SWAPPED and fit.squared_error < np.inf else ()):
        swapped = fit.values.copy()
        swapped[pair] = swapped[pair[::-1]]
        trial = fitting.projected.fit(table.array, swapped.clip(*fitting.bounds), steps=0)
        if trial.squared_error >= fit.squared_error * (1 - _TIE) or _is_exact(fit, table):
            fit = _best([fit, trial], usual, table, inner.start)
    return fit


def _free_curvature(gram: np.ndarray) -> Curvature:
    """The curvature of the parameters that do not press against a bound."""
    free = np.isfinite(gram.diagonal())
    free[-1] = True
    return Curvature(gram if free.all() else gram[np.ix_(free, free)])


def _is_minimum(curvature: Curvature, fit: Fit, table: Table) -> bool:
    """Whether a fit has come to rest, with each parameter determined."""
    return curvature.conditioning >= 1e-13 and (
        curvature.gain <= 1e-6 * curvature.squared_error or _is_exact(fit, table)
    )


def _sample(table: Table, rows: int, rng: np.random.Generator) -> Table:
    """A random row from each of `rows` equal stretches of the table."""
    if table.rows <= 2 * rows:
        return table
    return table.take(((np.arange(rows) + rng.random(rows)) * (table.rows / rows)).astype(int))


def _least_squares(
    fitting: Fitting, given: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Works on a sample first, and on a larger one for as long as the sample proves unlike the whole table."""
    inner = fitting.parameters[fitting.program.linear :]
    is_easy = fitting.table.rows >= 8 * len(fitting.parameters) and not _is_periodic(fitting.expr, fitting.parameters)
    if is_easy and not given.keys() >= set(inner) and (settled := _quick_minimum(fitting, given, rng)) is not None:
        return settled
    rows = _SAMPLE_ROWS
    tried: list[Fit] = []
    while True:
        sample = _sample(fitting.table, rows, rng)
        found = _locate(fitting, sample, given, count, rng)
        if sample is fitting.table:
            return min([*tried, found], key=lambda fit: fit.squared_error).values
        fitting.plain.fit(sample.array, found.values, steps=0)
        expected = fitting.plain.gram.diagonal() * (fitting.table.rows / sample.rows)
        tried.append(fitting.descend(found.values, 1e-6 / fitting.table.rows))
        ratios = (fitting.curvature(tried[-1].values).gram.diagonal() / expected)[np.isfinite(expected)]
        alike = np.all(np.abs(np.log(ratios[:-1])) < 1) and (ratios[-1] < 1.5 or _is_exact(tried[-1], fitting.table))
        if alike or (rows > _SAMPLE_ROWS and len(given) < len(found.values)):
            return min(tried, key=lambda fit: fit.squared_error).values
        rows, count = (fitting.table.rows if len(given) == len(found.values) else 16 * rows), max(count // 4, 8)


def _minimum(fitting: Fitting, start: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator) -> np.ndarray:
    values = fitting.finish(_least_squares(fitting, start, count, rng))
    if jump_parameters(fitting):
        for _ in range(1 if fitting.likelihood.is_least_squares else _JUMP_REWEIGHTINGS):
            values = fitting.finish(place_jumps(fitting, values))
    return values


def _robust_minimum(
    fitting: Fitting, start: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Outliers can drag least squares into another valley, so a robust loss looks again with far rows played down."""
    values, y = _minimum(fitting, start, count, rng), fitting.data.y
    if not fitting.likelihood.is_robust:
        return values
    (response, multiplier), distance = fitting.likelihood.working(fitting.data), np.abs(y - np.median(y))
    fitting.pose(Working(response, multiplier / np.maximum(distance, np.quantile(distance, 0.75) or 1.0)))
    other = _minimum(fitting, start, count, rng)
    fits_most_rows = robust_deviation(y - fitting.predict(other)) < 0.5 * robust_deviation(y - fitting.predict(values))
    return other if fits_most_rows or fitting.error(other) < 0.99 * fitting.error(values) else fitting.reweight(values)


def _with_learned_noise(
    fitting: Fitting, start: Mapping[sp.Symbol, float], count: int, rng: np.random.Generator
) -> np.ndarray:
    """Fit under each first guess at the noise, learn the noise from those residuals, and keep the likeliest."""
    unknown, data, fits = fitting.likelihood, fitting.data, []
    for first in unknown.starts(data):
        fitting.likelihood = first
        fitting.pose(first.working(data))
        values = _robust_minimum(fitting, start, count, rng)
        if np.isfinite(f := fitting.predict(values)).all():
            fitting.likelihood = unknown.learned(data, f, len(values))
            values = fitting.reweight(values)
            fits.append((fitting.likelihood.negative_log(data, fitting.predict(values)), fitting.likelihood, values))
    _, fitting.likelihood, values = min(fits, key=itemgetter(0), default=(0.0, unknown, values))
    fitting.pose(fitting.likelihood.working(data, fitting.predict(values)))
    return fitting.finish(values)


def find_constants(
    fitting: Fitting, start: Mapping[sp.Symbol, float], seed: int = 0, starts: int = 200
) -> np.ndarray | None:
    """The values that minimise the loss, or None if none were found for which the formula is defined on every row.

    Parameters that `start` leaves out get `starts` random values on scales taken from the data. If the likelihood
    leaves the kind of noise open, `fitting.likelihood` becomes the one that was learned.

    >>> from ufosym.fitting.dataset import Dataset
    >>> x, k = sp.symbols("x k")
    >>> X = np.linspace(0, 5000, 20)[:, None]
    >>> find_constants(Fitting(sp.exp(-k * x), [k], Dataset(X, np.exp(-0.002 * X[:, 0]), (x,))), {})
    array([0.002])
    """
    search = _with_learned_noise if fitting.likelihood.is_open else _robust_minimum
    with np.errstate(all="ignore"):
        values = search(fitting, start, starts, np.random.default_rng(seed)) if fitting.parameters else np.zeros(0)
        return values if np.isfinite(fitting.curvature(values).squared_error) else None
