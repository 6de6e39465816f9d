"""Jumps in a grouped model. They have no slope, so they are placed by profiling, with the other tables held."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from ufosym.fitting.breakpoints import jump_spread, jump_symbols, place_jumps
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.groups import GroupFit, GroupValues, fit_groups
from ufosym.fitting.local import Fitting

_MOST_ROUNDS = 5


def conditional_rows(fit: GroupFit, data: Dataset, own: Sequence[sp.Symbol]) -> Dataset:
    """The rows with a column for each parameter but one's `own`, and with the fit's weights."""
    model, values = fit.model, fit.values
    known = {
        symbol: values.tables[symbol][data.X[:, model.varying[symbol].column].astype(np.intp)]
        if symbol in model.varying
        else np.full(len(data), values.shared[symbol])
        for symbol in model.parameters
        if symbol not in own
    }
    response, multiplier = fit.likelihood.working(data, fit.f)
    return Dataset(np.column_stack([data.X, *known.values()]), response, (*data.symbols, *known), multiplier**2)


def _parts(fit: GroupFit, data: Dataset) -> Iterator[tuple[int | None, Fitting, np.ndarray]]:
    """(code, fitting, values) for each group whose own constants hold a jump, and with None for the shared ones."""
    model = fit.model
    for kind in dict.fromkeys(map(model.varying.get, jump_symbols(model.form, model.parameters))):
        own = [symbol for symbol in model.parameters if model.varying.get(symbol) == kind]
        rows = conditional_rows(fit, data, own)
        if kind is None:
            fitting = Fitting(model.form, own, rows, bounds=model.bounds)
            yield None, fitting, np.array([fit.values.shared[symbol] for symbol in fitting.parameters])
            continue
        order, counts = data.order(kind.column), np.bincount(data.X[:, kind.column].astype(np.intp))
        for code, members in enumerate(np.split(np.arange(len(data))[order], np.cumsum(counts))):
            if len(members) > len(own):
                fitting = Fitting(model.form, own, rows.take(members), bounds=model.bounds)
                yield code, fitting, np.array([fit.values.tables[symbol][code] for symbol in fitting.parameters])


def with_placed_jumps(fit: GroupFit, data: Dataset) -> GroupFit:
    """The jumps and the other constants are fitted in turn."""
    jumps = jump_symbols(fit.model.form, fit.model.parameters)
    for _ in range(_MOST_ROUNDS if jumps else 0):
        shared, tables = dict(fit.values.shared), {key: table.copy() for key, table in fit.values.tables.items()}
        for code, fitting, values in _parts(fit, data):
            for symbol, value in zip(fitting.parameters, place_jumps(fitting, values).tolist()):
                if code is None:
                    shared[symbol] = value
                else:
                    tables[symbol][code] = value
        shared |= {symbol: float(tables[symbol].mean()) for symbol in jumps if symbol in tables}
        moved = fit_groups(fit.model, data, fit.likelihood, GroupValues(shared, tables))
        before = fit.likelihood.error(data, fit.f)
        if moved is None or not (gain := before - fit.likelihood.error(data, moved.f)) > -1e-3 * before:
            break
        fit = moved
        if gain < 1e-3 * before:
            break
    return fit


def jump_errors(fit: GroupFit, data: Dataset, unit: float) -> dict[sp.Symbol, np.ndarray]:
    """For each jump, the standard error of each group's value and last of the shared one. `unit` is the noise's."""
    model = fit.model
    errors = {
        symbol: np.full(len(fit.values.tables.get(symbol, ())) + 1, np.inf)
        for symbol in jump_symbols(model.form, model.parameters)
    }
    for code, fitting, values in _parts(fit, data):
        given = fitting.likelihood.working(fitting.data).multiplier  # The table has them on a scale of its own.
        variance = float(unit * np.median(fitting.table.multiplier / given)) ** 2
        for k, symbol in enumerate(fitting.parameters):
            if symbol in errors and (spread := jump_spread(fitting, values, k, variance)) is not None:
                errors[symbol][-1 if code is None else code] = spread[k]
    for symbol in errors.keys() & model.varying.keys():
        table = fit.values.tables[symbol]
        errors[symbol][-1] = table.std() / np.sqrt(max(len(table) - 1, 1))
    return errors
