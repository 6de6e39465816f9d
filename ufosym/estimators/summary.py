"""`summary()`: what a fitted model says and how far to trust it, as text or as a page in Jupyter."""

import html
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from ufosym.core.substitution import joined
from ufosym.core.trees import split_index
from ufosym.estimators.display import front_text, output_names, rounded_text
from ufosym.estimators.group_uncertainty import tables_of
from ufosym.estimators.ranges import Box, used_columns
from ufosym.estimators.uncertainty import Uncertainty

# A rival whose log-likelihood is within this many nats is one that the rows do not reject: odds of 20 to 1.
_CLOSE, _MOST_RIVALS = 3.0, 3
_DISAGREEMENT = 0.2  # In noise deviations. Formulas that are this close everywhere are the same curve.
_MOST_GROUPS, _MOST_OUTLIERS = 30, 20  # Listed.
_POINTS = 2048


@dataclass(frozen=True)
class Section:
    """Lines of prose, and then a table whose first row is its header."""

    title: str
    lines: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.table)]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in self.table]
        return "\n".join([self.title, *(f"  {line}" for line in (*self.lines, *rows))])

    def html(self) -> str:
        def tagged(tag: str, text: str) -> str:
            return f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>'

        rows = ("".join(tagged("td" if k else "th", cell) for cell in row) for k, row in enumerate(self.table))
        table = "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>" if self.table else ""
        return tagged("h4", self.title) + "".join(tagged("p", line) for line in self.lines) + table


@dataclass(frozen=True, repr=False)
class Summary:
    """A report in `sections`. `print` gives it as text, and Jupyter shows it as a page."""

    sections: Sequence[Section]

    def __repr__(self) -> str:
        return "\n\n".join(section.text() for section in self.sections)

    def __contains__(self, words: str) -> bool:
        return words in repr(self)

    def _repr_html_(self) -> str:
        # The classes keep MathJax from reading a dollar sign in a column's name as maths.
        body = "".join(section.html() for section in self.sections)
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _measured(value: float, error: float, digits: int = 1) -> str:
    """With the digits that its error or, if they are more, its effect on the formula calls for."""
    if error == 0:
        return f"{value:.{max(digits, 8)}g}"
    rough = float(f"{error:.2g}")
    known = math.floor(math.log10(abs(value))) - math.floor(math.log10(error)) + 2 if value and error < math.inf else 4
    return f"{value:.{max(min(known, 10), digits)}g} +/- {rough:g}" if math.isfinite(value) else str(value)


def _constants(model: Any, part: Uncertainty, digits: Mapping[float, int]) -> Iterator[Section]:
    tables, lines = tables_of([part]), []
    for (name, value), error in zip(part.params.items(), part.errors.values()):
        lines.append(f"{name} = {_measured(value, error, digits.get(abs(value), 1))}")
        lines[-1] += (
            f" in the mean, with a scatter of {tables[name].scatter:.3g} between groups" if name in tables else ""
        )
        lines[-1] += ", which the data do not determine" if error == math.inf else ""
    if lines:
        yield Section("Constants", [f"in {rounded_text(part.form, 8)}", *lines])
    for column in dict.fromkeys(table.column.name for table in tables.values()):
        own = {split_index(name)[0]: table for name, table in tables.items() if table.column.name == column}
        merged: dict[tuple[tuple[float, float], ...], list[str]] = {}
        for label, *pairs in zip(model.categories_[column], *(zip(each.values, each.errors) for each in own.values())):
            merged.setdefault(tuple(pairs), []).append(str(label))
        counts = [digits.get(abs(table.values[-1]), 1) for table in own.values()]
        rows = [[", ".join(labels), *map(_measured, *zip(*pairs), counts)] for pairs, labels in merged.items()]
        rest = [f"The first {_MOST_GROUPS} of {len(rows)}; group_params_ has them all."] * (len(rows) > _MOST_GROUPS)
        yield Section(f"Constants by {column}", rest, [[column, *own], *rows[:_MOST_GROUPS]])


def _noise(model: Any, part: Uncertainty, output: int, outputs: int) -> Section:
    rows = getattr(model, "outliers_", ())
    rows = list(rows[output] if outputs > 1 and len(rows) == outputs else rows)
    listed = ", ".join(map(str, rows[:_MOST_OUTLIERS])) + ", ..." * (len(rows) > _MOST_OUTLIERS)
    return Section(
        "Noise", [part.noise, *[f"{len(rows)} discounted as outliers, counting rows from 0: {listed}"] * bool(rows)]
    )


def _error_without(part: Uncertainty, term: sp.Expr, rest: sp.Expr) -> str:
    """By Wald's test of the term's weight, with its other constants held, since they go with it."""
    names = list(part.params)
    own = {symbol.name for symbol in term.free_symbols - rest.free_symbols} & set(names)
    weights = [factor.name for factor in sp.Mul.make_args(term) if factor.is_Symbol and factor.name in own]
    if not weights or part.errors[weights[0]] in (0, math.inf):
        return ""
    weight, inner = part.spread[names.index(weights[0])], part.spread[[name in own - {weights[0]} for name in names]]
    axes = np.linalg.qr(inner[inner.any(axis=1)].T)[0]
    t = abs(part.params[weights[0]]) / (np.hypot.reduce(weight - axes @ (weight @ axes)) + 1e-300)
    if (table := tables_of([part]).get(weights[0])) is not None:
        t = table.distance_from_zero()
    if part.degrees_of_freedom == math.inf:
        return f"chi-squared grows by {t * t:.3g}"
    growth = math.hypot(1, t / math.sqrt(part.degrees_of_freedom))
    return "the fit is not exact" if growth > 1e9 else f"the error is {growth:.3g} times as large"


def _terms(model: Any, part: Uncertainty, points: np.ndarray) -> Iterator[Section]:
    part = part.centred if part.centred and part.loses_digits else part
    terms, rows = sp.Add.make_args(part.form), [["term", "runs from", "to", "without it"]]
    for term in part.form.as_ordered_terms() if len(terms) > 1 else ():
        values = part.with_form(term).predict(model.symbols_, points)
        ends = [f"{end(values[np.isfinite(values)]):.4g}" if np.isfinite(values).any() else "" for end in (min, max)]
        rest = joined(sp.Add, [other for other in terms if other != term])
        rows.append([rounded_text(term, 8), *ends, _error_without(part, term, rest)])
    if len(rows) > 1:
        yield Section("What each term adds", table=rows)


def _place(model: Any, point: np.ndarray, formulas: Sequence[sp.Expr]) -> str:
    box, values = Box.of(model), {symbol.name: value for symbol, value in zip(model.symbols_, point)}
    return ", ".join(
        f"{name} = {box.value_text(name, values[name])}" for name in used_columns(formulas, model.symbols_)
    )


def _rivals(model: Any, output: int, points: np.ndarray) -> Section:
    """The best-scoring other rows of the front that fit about as well or better."""
    front, row = model.front_.assign(part=model.front_uncertainties_), model.selected_[output]
    chosen = front.iloc[row]
    others = front[(front.index != front.index[row]) & (front.get("output", 0) == output)]
    others = others[others["error"] <= chosen["error"] * math.exp(_CLOSE / max(chosen["part"].rows, 1))]
    ours = chosen["part"].predict(model.symbols_, points)
    noise, rows = chosen["part"].likelihood.deviation(ours), [["row", "formula", "differs most at", "by", "in noise"]]
    for place, rival in others.sort_values("score" if "score" in others else "size").iterrows():
        gaps = np.nan_to_num(np.abs(rival["part"].predict(model.symbols_, points) - ours))
        at = np.argmax(gaps / noise)
        if len(rows) <= _MOST_RIVALS and gaps[at] > max(_DISAGREEMENT * noise[at], 1e-9 * abs(ours[at])):
            where, text = _place(model, points[at], [chosen["expr"], rival["expr"]]), front_text(model, place)
            rows.append([str(place), text, where, f"{gaps[at]:.3g}", f"{gaps[at] / noise[at]:.2g} deviations"])
    if len(rows) == 1:
        return Section("Rivals", ["No other curve on the front fits as well."])
    return Section("Rivals", ["The data do not rule these out. To decide, measure next where they differ most."], rows)


def summarise(model: Any, parts: Sequence[Uncertainty]) -> Summary:
    """Of a fitted `UncertainRegressor`, whose outputs have these `parts`."""
    box, used = Box.of(model), used_columns(model.expr_, model.symbols_)
    points, digits, sections = box.points(model.symbols_, _POINTS), model.printed_digits(), []
    for output, (name, part) in enumerate(zip(output_names(model.target_names_, len(parts)), parts)):
        formula = model.expr_ if isinstance(model.expr_, sp.Expr) else part.expr
        sections.append(Section("Formula", [f"{name} = {rounded_text(formula, digits, model.categories_)}"]))
        sections += [*_constants(model, part, digits), _noise(model, part, output, len(parts))]
        if points is not None:
            with np.errstate(all="ignore"):
                sections += _terms(model, part, points)
                has_rivals = hasattr(model, "front_uncertainties_") and not getattr(model, "accuracies_", ())
                sections += [_rivals(model, output, points)] if has_rivals else []
    labels = [f"{name}: {len(labels)} labels" for name, labels in model.categories_.items() if name in used]
    if lines := [*box.lines(used), *labels]:
        sections.append(Section(f"Fitted on {parts[0].rows:,} rows" if parts[0].rows else "Fitted on", lines))
    if stops := getattr(model, "stop_", None):
        sections.append(
            Section("Why the search stopped", list(map(str, stops if isinstance(stops, tuple | list) else [stops])))
        )
    return Summary(sections)
