"""From the grouped models that were compared on a sample to a result: fitted to every row, merged and named."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from string import ascii_lowercase
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.errors import DataError
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float, size, split_index
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.group_starts import with_restarts
from ufosym.fitting.groups import GroupFit, GroupModel, GroupValues, fit_groups
from ufosym.search.groups.forms import group_exprs
from ufosym.search.groups.judge import Candidate, Judge
from ufosym.search.groups.levels import with_merged_levels
from ufosym.search.problem import Problem, Result, Scored, Stop

_MOST_ROWS, _RUNNERS_UP = 10, 3  # Of the front.
_RESTARTS = 32
_DRIFT = 0.5  # Nats.
_EXACT_DIGITS = 12  # Of an exact fit's tables. The rest are the rounding of the fit.


@dataclass(frozen=True)
class GroupResult(Result):
    """`fits` holds the fit behind each formula that has constants such as `a[Subject]`."""

    fits: Mapping[sp.Expr, GroupFit] = field(default_factory=dict)


def _on_all_rows(candidate: Candidate, judge: Judge, data: Dataset, is_chosen: bool) -> GroupFit | None:
    fit, precision = candidate.fit, (200, 1e-6) if is_chosen else (20, 0.02)
    if data.categories == judge.data.categories:
        found = fit_groups(fit.model, data, judge.likelihood, fit.values, *precision)
        # Steps on a nonlinear model's joint mode can drift along a ridge, to where the marginal likelihood is lower.
        has_drifted = (
            data is judge.data and not candidate.is_exact and found and judge.misfit(found) > candidate.misfit + _DRIFT
        )
        return fit if has_drifted else found
    found = fit_groups(fit.model, data, judge.likelihood, GroupValues(fit.values.shared), *precision)
    return with_restarts(found, data, _RESTARTS, judge.rng, *precision) if found and is_chosen else found


def _merged(fit: GroupFit, data: Dataset, groups: int | None) -> GroupFit:
    for symbol in [symbol for symbol, varying in fit.model.varying.items() if varying.column != groups]:
        if (proposal := with_merged_levels(fit, data, symbol)) is not None:
            fit = fit_groups(proposal.model, data, fit.likelihood, proposal.values) or fit
    return fit


def _rounded(fit: GroupFit) -> GroupFit:
    """An exact fit's 2.9999999999999996 is 3."""

    def short(values: np.ndarray) -> np.ndarray:
        places = _EXACT_DIGITS - math.ceil(math.log10(np.abs(values).max() or 1.0))
        shorter = np.array([round(value, places - 4) for value in values.tolist()])
        return np.where(np.abs(shorter - values) < 10.0**-places, shorter + 0.0, values)

    shared = {symbol: float(short(np.array([value]))[0]) for symbol, value in fit.values.shared.items()}
    tables = {symbol: short(table) for symbol, table in fit.values.tables.items()}
    return replace(fit, values=GroupValues(shared, tables, fit.values.pulls))


def named(fit: GroupFit, symbols: Sequence[sp.Symbol], suffix: str) -> tuple[sp.Expr, GroupFit]:
    """Varying constants become a[column], b[column] and so on, and shared ones c0, c1. Typed names stay."""
    model, typed = fit.model, {symbol for symbol in fit.model.parameters if " " not in split_index(symbol.name)[0]}
    taken = {split_index(symbol.name)[0] for symbol in (*symbols, *typed)}
    stems = (letter + "_" * k + suffix for k in count() for letter in ascii_lowercase if letter not in "ceilo")
    letters = (stem for stem in stems if stem not in taken)
    numbered = (name for k in count() if (name := f"c{suffix}{'_' * bool(suffix)}{k}") not in taken)
    names = {}
    for symbol in dict.fromkeys(node for node in sp.preorder_traversal(model.form) if node in model.parameters):
        stem = (
            split_index(symbol.name)[0] if symbol in typed else next(letters if symbol in model.varying else numbered)
        )
        names[symbol] = sp.Symbol(
            f"{stem}[{symbols[model.varying[symbol].column]}]" if symbol in model.varying else stem
        )

    def renamed(items: Mapping[sp.Symbol, Any]) -> dict[sp.Symbol, Any]:
        return {names[symbol]: item for symbol, item in items.items()}

    values = GroupValues(renamed(fit.values.shared), renamed(fit.values.tables), renamed(fit.values.pulls))
    parameters, anchored = (tuple(map(names.__getitem__, part)) for part in (model.parameters, model.anchored))
    model = GroupModel(substitute(model.form, names), parameters, renamed(model.varying), anchored)
    shared = {symbol: as_float(value) for symbol, value in values.shared.items() if symbol not in model.varying}
    return substitute(model.form, shared), replace(fit, model=model, values=values, freedoms=renamed(fit.freedoms))


def _finalists(judge: Judge) -> list[Candidate]:
    """The best, its runners-up, and then the front, those nearest in size first."""
    ranked = judge.ranked
    front = sorted(judge.front, key=lambda member: abs(member.size - ranked[0].size + 0.5))
    return list(dict.fromkeys([*ranked[:_RUNNERS_UP], *front]))[:_MOST_ROWS]


def finish(problem: Problem, judge: Judge, groups: int | None, stop: Stop, suffix: str = "") -> GroupResult:
    """The first finalist that is sound on every row is chosen. `suffix` tells several outputs' constants apart."""
    data, test, rows = problem.data, problem.admissible, list[Scored]()
    scores, fits = dict[sp.Expr, float](), dict[sp.Expr, GroupFit]()
    for candidate in _finalists(judge):
        if rows and not judge.go_on():
            break
        if (fit := _on_all_rows(candidate, judge, data, is_chosen=not rows)) is None:
            continue
        options = [_merged(fit, data, groups), fit] if not rows or len(data) == len(judge.data) else [fit]
        fit = next((fit for fit in options if test is None or all(map(test, group_exprs(fit, data, every=True)))), None)
        if fit is not None:
            error = problem.likelihood.error(data, fit.f)
            expr, fit = named(
                _rounded(fit) if error <= problem.likelihood.exact_error(data) else fit, data.symbols, suffix
            )
            if expr not in scores and size(expr) <= problem.max_size:
                rows.append((error, expr))
                scores[expr] = candidate.score
                fits |= {expr: fit} if fit.model.varying else {}
    if not rows:
        raise DataError("No formula that was tried has a value on every row and meets the constraints in every group.")
    if stop is Stop.EXACT and rows[0][0] > problem.likelihood.exact_error(data):
        stop = Stop.BUDGET
    return GroupResult(rows[1:], rows[0], judge.likelihood, stop, scores, fits=fits)
