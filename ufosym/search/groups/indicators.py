"""Writes the indicators of a formula's categories as tables: `2*(k == 0) + 3*(k == 1) + 1` becomes `a[k]`."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import sympy as sp

from ufosym.core.substitution import joined
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.groups import GroupFit, GroupModel, GroupSolver, GroupValues, Varying
from ufosym.fitting.likelihoods import Likelihood
from ufosym.search.groups.finish import GroupResult, named
from ufosym.search.problem import Result


def _is_indicator(node: sp.Basic) -> bool:
    return isinstance(node, sp.Piecewise) and isinstance(node.args[0].cond, sp.Eq)


class _Tabulator:
    """Collects a form's constants, as `visit` replaces them."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.shared: dict[sp.Symbol, float] = {}
        self.tables: dict[sp.Symbol, np.ndarray] = {}
        self.varying: dict[sp.Symbol, Varying] = {}
        self.anchored: list[sp.Symbol] = []

    def _constant(self, value: float) -> sp.Symbol:
        self.shared[symbol := sp.Symbol(f"constant {len(self.shared)}")] = value
        return symbol

    def _table(self, column: int, values: np.ndarray) -> sp.Symbol:
        levels, distinct = pd.factorize(values)
        symbol = self._constant(float(distinct.mean()))
        self.tables[symbol], self.varying[symbol] = values, Varying(column, tuple(levels.tolist()))
        return symbol

    def _weight(self, level: float, by_column: dict[int, np.ndarray]) -> list[sp.Symbol]:
        """Tables that add up to a term's weight. The first holds the level, and the others scatter about zero."""
        (first, values), *others = by_column.items()
        means = [np.unique(table).mean() for _, table in others]
        anchored = [self._table(column, table - mean) for (column, table), mean in zip(others, means)]
        self.anchored += anchored
        self.shared |= dict.fromkeys(anchored, 0.0)
        return [self._table(first, values + level + sum(means)), *anchored]

    def _sum(self, terms: tuple[sp.Expr, ...]) -> sp.Expr:
        """Terms that differ only in an indicator and their weight share a table."""
        levels: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
        tables: dict[sp.Expr, dict[int, np.ndarray]] = defaultdict(dict)
        for weight, term in (term.as_coeff_Mul() for term in terms):
            factors = sp.Mul.make_args(term)
            if (indicator := next(filter(_is_indicator, factors), None)) is None:
                levels[term] += weight
                continue
            column = self.data.symbols.index(symbol := indicator.args[0].cond.lhs)
            values = np.array([float(indicator.subs(symbol, code)) for code in range(self.data.categories[column])])
            own = tables[joined(sp.Mul, [factor for factor in factors if factor is not indicator])]
            own[column] = own.get(column, 0.0) + float(weight) * values
        parts = [
            joined(sp.Mul, [joined(sp.Add, self._weight(float(levels.pop(term, 0)), own)), self.visit(term)])
            for term, own in tables.items()
        ]
        parts += [joined(sp.Mul, [self.visit(weight), self._inside(term)]) for term, weight in levels.items()]
        return joined(sp.Add, parts)

    def _inside(self, node: sp.Basic) -> sp.Basic:
        return joined(node.func, [self.visit(part) for part in node.args]) if node.args else node

    def visit(self, node: sp.Basic) -> sp.Basic:
        if node.is_Float:
            return self._constant(float(node))
        if isinstance(node, sp.Heaviside) or not node.args:  # The place of a jump has no slope.
            return node
        if node.is_Add or any(map(_is_indicator, sp.Mul.make_args(node))):
            return self._sum(sp.Add.make_args(node))
        return self._inside(node)


def _tabulated(expr: sp.Expr, data: Dataset, likelihood: Likelihood) -> GroupFit | None:
    """The same function of the rows. None if the formula has no indicator to replace."""
    found = _Tabulator(data)
    form = found.visit(expr)
    if not found.tables or form.has(*(data.symbols[column] for column in data.categories)):
        return None
    pulls = {symbol: 1 / (np.unique(table).var() + 1e-300) for symbol, table in found.tables.items()}
    solver = GroupSolver(GroupModel(form, tuple(found.shared), found.varying, found.anchored), data)
    solver.load(GroupValues(found.shared, found.tables, pulls))
    return solver.fit_as_it_is(likelihood, solver.predict(solver.unknowns))


def with_tables(result: Result, data: Dataset, suffix: str = "") -> Result:
    """For a likelihood that sets the noise itself. `suffix` tells several outputs' constants apart."""
    new, fits = {}, {}
    for _, expr in (result.chosen, *result.front):
        new[expr] = expr
        if expr.has(sp.Piecewise) and (fit := _tabulated(expr, data, result.likelihood)):
            new[expr], fit = named(fit, data.symbols, suffix)
            fits[new[expr]] = fit
    return rewritten(result, new, fits)


def rewritten(result: Result, new: Mapping[sp.Expr, sp.Expr], fits: Mapping[sp.Expr, GroupFit]) -> GroupResult:
    """With the `new` formulas in place of the old, and with these `fits` behind them."""
    chosen, *front = ((error, new[expr]) for error, expr in (result.chosen, *result.front))
    scores = {new[expr]: score for expr, score in result.scores.items() if expr in new}
    return replace(GroupResult(**vars(result)), chosen=chosen, front=front, scores=scores, fits=fits)
