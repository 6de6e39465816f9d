"""The search for a grouped model's best minimum. Groups may lie in different valleys, as shifted peaks do."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import sympy as sp

from ufosym.fitting.covariance import redundant_columns
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.group_jumps import conditional_rows, with_placed_jumps
from ufosym.fitting.groups import GroupFit, GroupModel, GroupSolver, GroupValues, fit_groups
from ufosym.fitting.likelihoods import LOSSES, Likelihood, Noise
from ufosym.fitting.likelihoods.dependence import Independent
from ufosym.fitting.local import Fitting
from ufosym.fitting.multistart import find_constants
from ufosym.fitting.starts import Starts

_PATIENCE = 3  # Groups in a row, from the worst down, that new starts do not help. The better ones are then left alone.
_CLEAR_GAIN = 0.5  # A group moves to another valley only if its squared error falls to this share.
_JITTER = 0.4  # The standard deviation of the logarithm of a start that is drawn around another group's values.
_RACE_STEPS, _FINALISTS, _MOST_ROUNDS = 6, 4, 3


def _better_valley(
    fitting: Fitting, rows: np.ndarray, others: np.ndarray, bar: float, rng: np.random.Generator
) -> np.ndarray | None:
    """Values for one group with a squared error below `bar`. Of equally good ones, those most like the `others`."""
    table, fitter = fitting.table.take(rows), fitting.projected
    near = others * np.exp(_JITTER * rng.standard_normal(others.shape))
    starts = np.vstack([others[: len(others) // 4], near, Starts(fitting, table, {}, len(others), rng).values])
    fits = [fitter.fit(table.array, start, _RACE_STEPS, 1e-6) for start in starts.clip(*fitting.bounds)]
    fits.sort(key=lambda fit: fit.squared_error)
    fits = [fitter.fit(table.array, fit.values, 50, 1e-9) for fit in fits[: _FINALISTS + len(fits) // 8]]
    least = min(fit.squared_error for fit in fits)
    if not least < bar:
        return None
    usual = np.median(others, axis=0)
    ties = [fit.values for fit in fits if fit.squared_error <= least * (1 + 1e-4) + table.rounding]
    return min(ties, key=lambda values: float(np.abs((values - usual) / (np.abs(usual) + 1e-300)).sum()))


def _restart_groups(solver: GroupSolver, fit: GroupFit, count: int, rng: np.random.Generator) -> bool:
    """Refit the worst groups of the main factor from `count` new starts each. Returns whether any has moved."""
    model, data, layout = solver.model, solver.data, solver.layout
    own = [model.parameters[j] for j in layout.main]
    fitting = Fitting(model.form, own, conditional_rows(fit, data, own), bounds=model.bounds)
    if fitting.program.linear == len(own):
        return False
    fitting.pose(working := fit.likelihood.working(data, fit.f))
    codes, order = layout.codes[layout.main[0]], [own.index(symbol) for symbol in fitting.parameters]
    squares = np.square((working.response - solver.predict(solver.unknowns)) * working.multiplier)
    errors, sizes = np.bincount(codes, squares, layout.groups), np.bincount(codes, minlength=layout.groups)
    members, values = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)), layout.by_level(solver.unknowns)
    ranked = [group for group in np.argsort(-errors / sizes) if sizes[group] > len(own) + 1]
    idle, moved = 0, False
    for group in ranked:
        if idle == _PATIENCE or errors[group] <= fitting.table.rounding:
            break
        others = values[rng.choice(ranked[len(ranked) // 2 :], count)][:, order]
        found = _better_valley(fitting, members[group], others, _CLEAR_GAIN * errors[group], rng)
        if found is not None:
            values[group, order], moved = found, True
        idle = idle + 1 if found is None else 0
    return moved


def with_restarts(
    fit: GroupFit, data: Dataset, count: int, rng: np.random.Generator, steps: int = 200, tolerance: float = 1e-6
) -> GroupFit:
    """The fit, or a likelier one in which badly fitted groups have found other valleys."""
    solver = GroupSolver(fit.model, data)
    for _ in range(_MOST_ROUNDS if fit.model.varying else 0):
        solver.load(replace(fit.values, pulls={}))
        if not _restart_groups(solver, fit, count, rng):
            break
        other = solver.fit(fit.likelihood, steps, tolerance)
        if other is None or not other.negative_log_evidence(data) < fit.negative_log_evidence(data):
            break
        fit = other
    return fit


def _is_factor(symbol: sp.Symbol, model: GroupModel) -> bool:
    """Whether it multiplies another parameter, so that 1 and not 0 leaves that one's meaning alone."""
    others = set(model.parameters) - {symbol}
    products = (node.args for node in sp.preorder_traversal(model.form) if node.is_Mul and symbol in node.args)
    return any(
        part in others or (part.is_Add and part.has(*others)) or part.func is sp.exp
        for parts in products
        for part in parts
    )


def _anchors(model: GroupModel, pooled: Fitting, values: np.ndarray) -> dict[sp.Symbol, float]:
    """A population value for each varying parameter whose work the other parameters can do."""
    order = sorted(range(len(values)), key=lambda k: (pooled.parameters[k] in model.varying, pooled.parameters[k].name))
    gram = pooled.curvature(values).gram
    redundant = [pooled.parameters[k] for k in redundant_columns(gram, order) if gram[k, k] > 0]
    return {symbol: float(_is_factor(symbol, model)) for symbol in redundant if symbol in model.varying}


def _pooled_values(
    model: GroupModel,
    data: Dataset,
    likelihood: Likelihood,
    start: Mapping[sp.Symbol, float],
    anchors: Mapping[sp.Symbol, float],
    seed: int,
) -> dict[sp.Symbol, float] | None:
    bounds = {**model.bounds, **{symbol: (value, value) for symbol, value in anchors.items()}}
    fitting = Fitting(model.form, model.parameters, data, likelihood, bounds)
    found = find_constants(fitting, {**start, **anchors}, seed)
    return None if found is None else dict(zip(fitting.parameters, found.tolist()))


def _redundancies(model: GroupModel, data: Dataset, seed: int) -> dict[sp.Symbol, float]:
    """Anchors that the form needs at any values. A poor minimum may have redundancies that are only its own."""
    pooled, rng = Fitting(model.form, model.parameters, data, bounds=model.bounds), np.random.default_rng(seed)
    draws = (values for values in Starts(pooled, pooled.table, {}, 24, rng).values)
    found = [_anchors(model, pooled, values) for values in draws if pooled.curvature(values).gram.diagonal().min() > 0]
    return min(found, key=len, default={})


def learned_noise(unknown: Likelihood, data: Dataset, fit: GroupFit) -> Likelihood:
    """The kind of noise that the fit's residuals show. What the rows of a group share is in its constants."""
    noise = unknown.learned(data, fit.f, fit.constants)
    return replace(noise, dependence=Independent()) if isinstance(noise, Noise) else noise


def _from_one_group(
    model: GroupModel,
    data: Dataset,
    likelihood: Likelihood,
    values: Mapping[sp.Symbol, float],
    rng: np.random.Generator,
) -> GroupFit | None:
    """Each group finds its valley while the shared values stay those of one group's own fit. Then all are freed."""
    held = replace(
        model,
        anchored=[symbol for symbol in model.parameters if symbol not in model.varying or symbol in model.anchored],
    )
    if (fit := fit_groups(held, data, likelihood, GroupValues(values), 20, 1e-2)) is None:
        return None
    return fit_groups(model, data, likelihood, with_restarts(fit, data, 64, rng, steps=20, tolerance=1e-2).values)


def find_group_constants(
    model: GroupModel, data: Dataset, likelihood: Likelihood, start: Mapping[sp.Symbol, float], seed: int = 0
) -> GroupFit | None:
    """The likelier of the fits that start from all rows pooled and from the largest group alone.

    None if no values were found for which the formula is defined on every row.
    """
    rng, first = np.random.default_rng(seed), LOSSES["squared"] if likelihood.is_open else likelihood
    with np.errstate(all="ignore"):
        anchors = _redundancies(model, data, seed)
        model, fits = replace(model, anchored=tuple(anchors)), []
        if (pooled := _pooled_values(model, data, first, start, anchors, seed)) is not None:
            fits.append(fit_groups(model, data, first, GroupValues(pooled)))
        codes = data.X[:, max((varying.column for varying in model.varying.values()), key=data.categories.__getitem__)]
        largest = data.take(codes == np.bincount(codes.astype(np.intp)).argmax())
        if len(largest) > len(model.parameters) and (
            alone := _pooled_values(model, largest, first, start, anchors, seed)
        ):
            fits.append(_from_one_group(model, data, first, alone, rng))
        best = min(filter(None, fits), key=lambda fit: fit.negative_log_evidence(data), default=None)
        if best is None:
            return None
        # Where the constants are closely correlated, even the first pull hides how the groups differ.
        unpulled = fit_groups(model, data, first, replace(best.values, pulls=dict.fromkeys(model.varying, 0.0)))
        best = min(filter(None, [best, unpulled]), key=lambda fit: fit.negative_log_evidence(data))
        best = with_placed_jumps(with_restarts(best, data, 64, rng), data)
        for _ in range(2 if likelihood.is_open else 0):  # A better fit can show another kind of noise.
            best = (
                fit_groups(model, data, learned_noise(likelihood, data, best), replace(best.values, pulls={})) or best
            )
        return best
