"""From formulas with numbers in them to forms with named constants, and back."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined, substitute
from ufosym.core.trees import as_float
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.groups import GroupFit, GroupModel, GroupValues, Varying
from ufosym.fitting.parameters import named_constants

_STEM = "constant "  # No column's name is typed with it, and the result's constants are renamed.


class Proposal(NamedTuple):
    """A model to fit, and where to start."""

    model: GroupModel
    values: GroupValues

    @classmethod
    def of(cls, expr: sp.Expr, data: Dataset) -> "Proposal":
        """With every weight and offset a shared constant, even those that were exact numbers."""
        form, values = named_constants(expr, data, _STEM)
        return cls(GroupModel(form, tuple(values), {}), GroupValues(values))

    @property
    def key(self) -> tuple[sp.Expr, int]:
        """The same for models that differ only in the names of their constants."""
        model = self.model
        kinds = {symbol: sp.Symbol(f"{_STEM}{model.varying.get(symbol)}") for symbol in model.parameters}
        return substitute(model.form, kinds), len(model.parameters)

    def fresh(self) -> sp.Symbol:
        return next(symbol for k in count() if (symbol := sp.Symbol(f"{_STEM}{k}")) not in self.values.shared)

    def varying(self, symbol: sp.Symbol, column: int) -> "Proposal":
        return Proposal(replace(self.model, varying={**self.model.varying, symbol: Varying(column)}), self.values)

    def all_varying(self, column: int) -> "Proposal":
        varying = dict.fromkeys(self.model.parameters, Varying(column))
        return Proposal(replace(self.model, varying=varying | dict(self.model.varying)), self.values)

    def shared(self, symbol: sp.Symbol) -> "Proposal":
        if symbol in self.model.anchored:
            return self.fixed(symbol, sp.Integer(round(self.values.shared[symbol])))
        varying = {key: value for key, value in self.model.varying.items() if key != symbol}
        return Proposal(replace(self.model, varying=varying), self.values).tidied()

    def fixed(self, symbol: sp.Symbol, number: sp.Expr) -> "Proposal":
        """Other constants may go with it, if it is 0."""
        form = self.model.form.xreplace({symbol: number})
        present = form.free_symbols
        varying = {key: value for key, value in self.model.varying.items() if key in present}
        parameters, anchored = (
            [key for key in keys if key in present] for keys in (self.model.parameters, self.model.anchored)
        )
        return Proposal(GroupModel(form, tuple(parameters), varying, anchored), self.values).tidied()

    def tidied(self) -> "Proposal":
        """A table takes over a shared constant beside it, so `c + a[g]` is `a[g]`. A lone offset loses its anchor."""
        model, values = self.model, self.values
        nodes = list(sp.preorder_traversal(model.form))
        for node in (node for node in nodes if node.is_Add or node.is_Mul):
            own = [symbol for symbol in model.parameters if symbol in node.args and nodes.count(symbol) == 1]
            tables = sorted(model.varying.keys() & own, key=lambda symbol: (symbol in model.anchored, symbol.name))
            for symbol in tables[:1]:
                freed = replace(model, anchored=[other for other in model.anchored if other != symbol])
                for partner in (other for other in own if other not in tables):
                    join = partial(np.multiply if node.is_Mul else np.add, values.shared[partner])
                    shared = {**values.shared, symbol: float(join(values.shared[symbol]))}
                    moved = {key: join(table) if key == symbol else table for key, table in values.tables.items()}
                    return Proposal(freed, GroupValues(shared, moved)).fixed(partner, node.identity)
                if symbol in model.anchored and node.is_Add and len(set(node.args) & set(model.parameters)) == 1:
                    return Proposal(freed, values).tidied()
        return self

    def extended(self, form: sp.Expr, symbol: sp.Symbol, value: float, anchored: bool = False) -> "Proposal":
        """With a form that has one more constant."""
        model = self.model
        model = GroupModel(form, (*model.parameters, symbol), model.varying, (*model.anchored, *[symbol] * anchored))
        return Proposal(model, replace(self.values, shared={**self.values.shared, symbol: value}))


def _with_numbers(fit: GroupFit, values: Mapping[sp.Symbol, float]) -> sp.Expr:
    return substitute(fit.model.form, {symbol: as_float(value) for symbol, value in values.items()})


def population_expr(fit: GroupFit) -> sp.Expr:
    """The formula of an average group."""
    shared, anchored = fit.values.shared, fit.model.anchored
    form = fit.model.form.xreplace({symbol: sp.Integer(round(shared[symbol])) for symbol in anchored})
    return substitute(form, {symbol: as_float(value) for symbol, value in shared.items()})


def group_exprs(fit: GroupFit, data: Dataset, every: bool = False) -> Iterator[sp.Expr]:
    """The formulas of the groups in which some constant is least or greatest, or of `every` group in the rows."""
    tables = fit.values.tables
    if not tables:
        yield _with_numbers(fit, fit.values.shared)
        return
    by_row = [table[data.X[:, fit.model.varying[symbol].column].astype(np.intp)] for symbol, table in tables.items()]
    rows = np.column_stack(by_row)
    for values in np.unique(rows if every else rows[[*rows.argmin(axis=0), *rows.argmax(axis=0)]], axis=0):
        yield _with_numbers(fit, {**fit.values.shared, **dict(zip(tables, values))})


def _scaled(term: sp.Expr, factor: sp.Expr) -> sp.Expr:
    weight, rest = term.as_coeff_Mul()
    ratio = weight * factor
    return joined(sp.Mul, [sp.Integer(round(ratio)) if abs(abs(ratio) - 1) < 1e-14 else ratio, rest])


def _factored(expr: sp.Expr, total: sp.Expr) -> Iterator[sp.Expr]:
    """With the weight of each term of the sum `total` taken out in front of it."""
    powers = [power for power in expr.atoms(sp.Pow) if power.base == total and power.exp.is_Number]
    for weight in dict.fromkeys(term.as_coeff_Mul()[0] for term in total.args):
        weight = abs(weight) if powers else weight
        if weight.is_Float and weight:
            inner = joined(sp.Add, [_scaled(term, 1 / weight) for term in total.args])
            changes = {
                power: joined(sp.Mul, [weight**power.exp, joined(sp.Pow, [inner, power.exp])]) for power in powers
            }
            yield substitute(expr, changes or {total: joined(sp.Mul, [weight, inner])})


def _weight_moved_in(expr: sp.Expr, term: sp.Expr) -> Iterator[sp.Expr]:
    """w*exp(k*x) as exp(k*(x + shift)), and w*x**n as (scale*x)**n."""
    weight, rest = term.as_coeff_Mul()
    if not weight.is_Float:
        return
    if rest.func is sp.exp and (rate := rest.args[0].as_coeff_Mul())[0].is_Float and rate[1].is_Symbol:
        moved = joined(sp.exp, [joined(sp.Mul, [rate[0], rate[1] + sp.log(abs(weight)) / rate[0]])])
    elif rest.is_Pow and rest.base.is_Symbol and rest.exp.is_Float:
        moved = joined(sp.Pow, [abs(weight) ** (1 / rest.exp) * rest.base, rest.exp])
    else:
        return
    yield substitute(expr, {term: joined(sp.Mul, [sp.sign(weight), moved])})


def rewritings(expr: sp.Expr) -> Iterator[sp.Expr]:
    """The same curve with other constants. Where only V varies, `V*x/(K + x)` needs one table and `x/(a + b*x)` two."""
    for total in (node for node in sp.preorder_traversal(expr) if node.is_Add):
        yield from _factored(expr, total)
        for term in total.args:
            yield from _weight_moved_in(expr, term)
    sums = [factor for factor in sp.Mul.make_args(expr) if factor.is_Add]
    if expr.is_Mul and len(sums) == 1:
        rest = [factor for factor in expr.args if factor is not sums[0]]
        yield joined(sp.Add, [joined(sp.Mul, [term, *rest]) for term in sums[0].args])
