"""Templates with constants for each group: `A[Subject]`, or a hole whose only argument is a category.

The tables of values and the other holes are found in turn. While the holes are searched, each table is a known column.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from ufosym.core.errors import DataError
from ufosym.core.substitution import substitute
from ufosym.core.trees import as_float
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.group_starts import find_group_constants
from ufosym.fitting.groups import GroupFit, GroupModel, GroupValues, Varying
from ufosym.fitting.parameters import free_floats
from ufosym.numerics.evaluation import evaluate
from ufosym.priors.template_search import Stage, fill_template
from ufosym.priors.templates import Template
from ufosym.search.groups import edits
from ufosym.search.groups.forms import Proposal
from ufosym.search.groups.judge import Judge
from ufosym.search.problem import Problem, Result

_ROUND_SHARES = (0.25, 0.3, 0.3)
_HIGHEST_DEGREE = 5  # Of the polynomials that stand in for the holes while the first tables are fitted.


def with_group_constants(template: Template, data: Dataset) -> Template:
    """The hole `f(kind)` over a categorical column becomes the table `f[kind]`, and `f(x, kind)` is `f(x, f[kind])`."""
    categories = {data.symbols[column] for column in data.categories}
    changes, parameters = {}, list(template.parameters)
    for call in template.calls:
        if tables := {column: sp.Symbol(f"{call.name}[{column}]") for column in call.args if column in categories}:
            changes[call] = call.xreplace(tables) if len(call.args) > 1 else tables[call.args[0]]
            parameters += tables.values()
    return replace(template, form=substitute(template.form, changes), parameters=tuple(dict.fromkeys(parameters)))


def _with_polynomials(template: Template, data: Dataset) -> tuple[sp.Expr, dict[sp.Symbol, float]]:
    """The form with a polynomial in each hole's scaled arguments, and starts that make each hole 1."""
    start: dict[sp.Symbol, float] = {}

    def polynomial(call: sp.Basic) -> sp.Expr:
        terms, degree = (
            [sp.S.One],
            min(_HIGHEST_DEGREE, max(len(data) // (8 * len(template.calls) * len(call.args)), 1)),
        )
        for argument in call.args:
            values = (
                evaluate(argument, data.symbols, data.X)
                if argument.free_symbols <= set(data.symbols)
                else np.arange(2.0)
            )
            scaled = (argument - as_float(values.mean())) / as_float(values.std() or 1.0)
            terms += [scaled**power for power in range(1, degree + 1)]
        weights = [sp.Symbol(f"{call.name} weight {k}") for k in range(len(terms))]
        start.update({weight: float(k == 0) for k, weight in enumerate(weights)})
        return sp.Add(*map(sp.Mul, weights, terms))

    return template.form.replace(lambda node: isinstance(node, AppliedUndef), polynomial), start


def _with_known_tables(problem: Problem, fit: GroupFit) -> Problem:
    """The rows with one more column for each varying constant, under that constant's symbol."""
    data, tables = problem.data, fit.values.tables
    columns = [table[data.X[:, fit.model.varying[symbol].column].astype(np.intp)] for symbol, table in tables.items()]
    known = replace(data, X=np.column_stack([data.X, *columns]), symbols=(*data.symbols, *tables))
    return replace(problem, data=known, guesses=(), admissible=None)


def _proposal(expr: sp.Expr, last: GroupFit, data: Dataset) -> Proposal | None:
    """A filled template, with its numbers and tables free again. None if the filling has lost a table."""
    form, shared = free_floats(expr, "constant")
    if not form.free_symbols.issuperset(last.model.varying):
        return None
    values = shared | {symbol: last.values.shared[symbol] for symbol in last.model.varying}
    model = GroupModel(form, tuple(values), last.model.varying)
    return Proposal(model, GroupValues(values, last.values.tables))


def fill_group_template(
    template: Template, varying: Mapping[sp.Symbol, Varying], judge: Judge, search: Stage, seed: int
) -> None:
    """Give the judge models that have the template's form."""
    data = judge.data
    form, start = _with_polynomials(template, data)
    fit = find_group_constants(
        GroupModel(form, (*template.parameters, *start), varying), data, judge.problem.likelihood, start, seed
    )
    if fit is None:
        raise DataError(f"The template {template.form} has no finite value in some row, whatever fills its holes.")
    judge.likelihood = fit.likelihood
    if not template.calls:
        judge(Proposal(fit.model, fit.values))
        return
    known = replace(template, parameters=tuple(symbol for symbol in template.parameters if symbol not in varying))
    for turn, share in enumerate(_ROUND_SHARES):

        def stage(problem: Problem, name: str, part: float, turn: int = turn, share: float = share) -> Result | None:
            return search(problem, f"{name} {turn}", share * part)

        with suppress(DataError):
            result = fill_template(_with_known_tables(judge.problem, fit), known, stage, judge.go_on, seed)
            for _, expr in (result.chosen, *result.front):
                if (proposal := _proposal(expr, fit, data)) and (found := judge(proposal, is_new=True)):
                    edits.descend(found, judge, [edits.snap], judge.go_on)
        if not judge.ranked or judge.ranked[0].is_exact or not judge.go_on():
            break
        fit = judge.ranked[0].fit
