"""A fitted formula with constants for each group: its tables of values, their errors, and its predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy as sp
from sympy.functions.elementary.piecewise import ExprCondPair

from ufosym.core.substitution import joined, substitute
from ufosym.core.trees import as_float, split_index
from ufosym.estimators.uncertainty import HARMLESS_ROUNDING, Uncertainty, natural_order, trusting_error_bars
from ufosym.fitting.centring import Centred
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.group_jumps import jump_errors
from ufosym.fitting.groups import GroupFit, GroupModel, GroupValues, Varying, fit_groups, row_program
from ufosym.numerics.evaluation import CHUNK, evaluate, run, run_with_jacobian
from ufosym.numerics.lowering import Program


@dataclass(frozen=True)
class LevelTable:
    """A varying constant's value for each code of a `column`, and last, at the code -1, for a label that is new.

    Each value's error is `loadings` times variables that the whole fit shares, plus `own` times variables that belong
    to its group. A new group also differs from the population by `scatter`.
    """

    column: sp.Symbol
    values: np.ndarray
    loadings: np.ndarray
    own: np.ndarray
    scatter: float

    @property
    def errors(self) -> np.ndarray:
        """Of the groups that were fitted."""
        return np.hypot.reduce(np.hstack([self.loadings, self.own])[:-1], axis=1)

    def distance_from_zero(self) -> float:
        """Of all the fitted values together, in standard errors: the root of Wald's statistic."""
        rows = np.unique(self.values[:-1], return_index=True)[1]
        own = np.maximum(np.hypot.reduce(self.own[rows], axis=1), 1e-6 * self.errors[rows]) + 1e-150
        values, loadings = self.values[rows] / own, self.loadings[rows] / own[:, None]
        axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
        along = values @ axes
        return float(np.hypot.reduce([*(values - axes @ along), *(along / np.hypot(1, lengths))]))

    def as_piecewise(self) -> sp.Expr:
        tests = [*(sp.Eq(self.column, code, evaluate=False) for code in range(len(self.values) - 1)), sp.true]
        return joined(sp.Piecewise, [joined(ExprCondPair, pair) for pair in zip(map(as_float, self.values), tests)])


@dataclass(frozen=True)
class GroupUncertainty(Uncertainty):
    """`tables` holds the varying constants by name, such as `V[Subject]`. `params` has their population's value."""

    tables: Mapping[str, LevelTable] = field(default_factory=dict)

    @cached_property
    def expr(self) -> sp.Expr:
        shared = {symbol: as_float(value) for symbol, value in self._values.items() if symbol.name not in self.tables}
        return substitute(self.form, shared)

    @cached_property
    def full_expr(self) -> sp.Expr:
        return substitute(self.expr, {symbol: table.as_piecewise() for symbol, table in self._tables.items()})

    @property
    def population_expr(self) -> sp.Expr:
        return substitute(self.expr, {symbol: as_float(table.values[-1]) for symbol, table in self._tables.items()})

    @cached_property
    def _tables(self) -> dict[sp.Symbol, LevelTable]:
        return {symbol: self.tables[symbol.name] for symbol in self._values if symbol.name in self.tables}

    def _codes(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> Iterator[np.ndarray]:
        return (
            np.nan_to_num(X[:, symbols.index(table.column)], nan=-1).astype(np.intp) for table in self._tables.values()
        )

    def _prepared(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> tuple[Program, np.ndarray]:
        shared = [0.0 if symbol in self._tables else value for symbol, value in self._values.items()]
        program = row_program(self.form, tuple(self._values), tuple(self._tables), symbols)
        program = replace(program, code=program.code.copy())
        program.code["number"][program.parameter_rows] = shared
        looked_up = [
            table.values[codes] + 0.0 * X[:, symbols.index(table.column)]  # A missing label gives NaN.
            for table, codes in zip(self._tables.values(), self._codes(symbols, X))
        ]
        return program, np.column_stack([X, *looked_up])

    def predict(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> np.ndarray:
        return run(*self._prepared(symbols, X))[:, 0]

    def _typed_table(self, symbol: sp.Symbol, formula: sp.Expr) -> LevelTable:
        """Of a formula in these parameters. A shared constant counts as a table that has only the population's row."""
        own_count = next(iter(self.tables.values())).own.shape[1]
        tables = {
            key: self._tables.get(key) or LevelTable(key, np.array([value]), row[None], np.zeros((1, own_count)), 0.0)
            for (key, value), row in zip(self._values.items(), self.spread)
            if key == symbol or formula.has(key)
        }
        points = np.column_stack(np.broadcast_arrays(*(table.values for table in tables.values())))
        values, *slopes = evaluate([formula, *map(formula.diff, tables)], list(tables), points).T
        pairs = list(zip(slopes, tables.values()))
        loadings = np.sum([slope[:, None] * table.loadings for slope, table in pairs], axis=0)
        own = np.sum([slope[:, None] * table.own for slope, table in pairs], axis=0)
        scatter = np.hypot.reduce([slope[-1] * table.scatter for slope, table in pairs])
        return LevelTable(tables[symbol].column, values, loadings, own, abs(float(scatter)))

    def uncentred(self, change: Centred, form: sp.Expr, data: Dataset) -> "GroupUncertainty":
        """A fit of `change.form` in the constants of the typed `form`, unless those lose its digits."""
        typed = {key.name: self._typed_table(key, change.to_typed.get(key, key)) for key in self._values}
        found = replace(
            self,
            form=form,
            params={name: float(table.values[-1]) for name, table in typed.items()},
            spread=np.array([table.loadings[-1] for table in typed.values()]),
            tables={name: typed[name] for name in self.tables},
            centred=self,
        )
        ours, theirs = (part.predict(data.symbols, data.X) for part in (self, found))
        return found if np.abs(ours - theirs).max() <= HARMLESS_ROUNDING * np.ptp(ours) else self

    def refit_and_predict(self, data: Dataset, X: np.ndarray) -> np.ndarray:
        varying = {
            symbol: Varying(data.symbols.index(table.column), tuple(pd.factorize(table.values[:-1])[0].tolist()))
            for symbol, table in self._tables.items()
        }
        anchored = [symbol for symbol, row in zip(self._values, self.spread) if not row.any()]
        start = GroupValues(self._values, {symbol: table.values[:-1] for symbol, table in self._tables.items()})
        fit = fit_groups(GroupModel(self.form, tuple(self._values), varying, anchored), data, self.likelihood, start)
        return (
            np.full(len(X), np.nan) if fit is None else estimate_group_uncertainty(fit, data).predict(data.symbols, X)
        )

    def loadings(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> np.ndarray:
        slopes = run_with_jacobian(*self._prepared(symbols, X))[1]
        is_shared = np.array([symbol not in self._tables for symbol in self._values])
        by_table = zip(slopes.T[~is_shared], self._tables.values(), self._codes(symbols, X))
        shared = slopes[:, is_shared] @ self.spread[is_shared]
        return shared + sum(slope[:, None] * table.loadings[codes] for slope, table, codes in by_table)

    def mixed(self, mixing: np.ndarray) -> Self:
        tables = {name: replace(table, loadings=table.loadings @ mixing) for name, table in self.tables.items()}
        return replace(super().mixed(mixing), tables=tables)

    def curve(self, symbols: tuple[sp.Symbol, ...], X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.centred is not None:
            return self.centred.curve(symbols, X)
        prediction, variance = np.empty(len(X)), np.zeros(len(X))
        is_shared = np.array([symbol not in self._tables for symbol in self._values])
        for start in range(0, len(X), CHUNK):
            rows = slice(start, start + CHUNK)
            prediction[rows], slopes = run_with_jacobian(*self._prepared(symbols, X[rows]))
            common, own = slopes[:, is_shared] @ self.spread[is_shared], 0.0
            for slope, table, codes in zip(slopes.T[~is_shared], self._tables.values(), self._codes(symbols, X[rows])):
                common, own = common + slope[:, None] * table.loadings[codes], own + slope[:, None] * table.own[codes]
                variance[rows] += np.square(slope * table.scatter) * (codes < 0)
            variance[rows] += np.square(common).sum(axis=1) + np.square(own).sum(axis=1)
        return prediction, variance


def estimate_group_uncertainty(fit: GroupFit, data: Dataset) -> GroupUncertainty:
    """From the normal equations at the fit. The populations' scatters count as known."""
    model, values, layout = fit.model, fit.values, fit.equations.layout
    constants = min(fit.constants, len(data) - 1)
    likelihood, freedom = trusting_error_bars(fit.likelihood.fitted(data, fit.f, constants), data, constants)
    unit = fit.noise_unit(data, likelihood)
    loadings, own = fit.spreads(unit)
    tables, undetermined = {}, fit.equations.undetermined()[: layout.parameters]
    for symbol, errors in jump_errors(fit, data, unit).items():
        j = model.parameters.index(symbol)
        if np.hypot.reduce(loadings[j]) < 1e-6 * errors[-1]:  # It was held, as it has no slope.
            undetermined[j] = errors[-1] == np.inf
            errors[errors == np.inf] = np.std(values.tables.get(symbol, 0.0))
            loadings, own = (np.pad(part, [(0, 0), (0, 1)]) for part in (loadings, own))
            own[layout.places.get(j, slice(0)), -1], loadings[j, -1] = errors[:-1], errors[-1]
    for symbol, varying in model.varying.items():
        j, table = model.parameters.index(symbol), values.tables[symbol]
        rows = np.append(layout.places[j].start + np.array(varying.levels or range(len(table))), j)
        # In an exact fit the pull is at its floor, and the values themselves show the scatter.
        scatter = max(unit / values.pulls[symbol] ** 0.5, float(table.std()))
        column, table = data.symbols[varying.column], np.append(table, values.shared[symbol])
        tables[symbol.name] = LevelTable(column, table, loadings[rows], own[rows], scatter)
    order = sorted(range(layout.parameters), key=lambda j: natural_order(model.parameters[j].name))
    params = {model.parameters[j].name: values.shared[model.parameters[j]] for j in order}
    spread, undetermined = loadings[order], undetermined[order]
    return GroupUncertainty(
        model.form,
        params,
        spread,
        undetermined,
        freedom,
        likelihood,
        likelihood.describe(data),
        len(data),
        tables=tables,
    )


def tables_of(parts: Sequence[Uncertainty]) -> dict[str, LevelTable]:
    return {name: table for part in parts if isinstance(part, GroupUncertainty) for name, table in part.tables.items()}


def group_table(tables: Mapping[str, LevelTable], labels: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    """A row for each label, and two columns for each varying constant. Several columns' rows are told apart by name."""
    by_column: dict[str, dict[str, np.ndarray]] = {}
    for name, table in tables.items():
        stem, _ = split_index(name)
        by_column.setdefault(table.column.name, {}).update({stem: table.values[:-1], f"{stem}_stderr": table.errors})
    frames = {
        name: pd.DataFrame(columns, pd.Index(labels[name], name=name, tupleize_cols=False))
        for name, columns in by_column.items()
    }
    if len(frames) > 1:
        return pd.concat(frames, names=["column", "label"])
    return next(iter(frames.values()), pd.DataFrame())
