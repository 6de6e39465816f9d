"""What a formula is made of: the share of each term, and its tree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from ufosym.core.errors import LimitError, SettingError, UnsupportedError
from ufosym.core.routine import Routine, is_readable
from ufosym.core.trees import size
from ufosym.estimators.display import rounded_text
from ufosym.estimators.uncertain_regressor import UncertainModel
from ufosym.numerics.evaluation import evaluate
from ufosym.plot import canvas
from ufosym.syntax import parse

_MOST_TERMS = 12
_MOST_NODES = 200
_SIGNS = {sp.Add: "+", sp.Mul: "×", sp.Pow: "^", sp.Eq: "=", sp.Ne: "≠", sp.Lt: "<", sp.Le: "≤", sp.Gt: ">", sp.Ge: "≥"}


def _formula_of(model: Any) -> Any:
    """A hybrid has no `expr_` of its own."""
    if hasattr(model, "expr_"):
        return model.expr_
    from ufosym.convert import to_sympy  # It loads most of scikit-learn.

    check_is_fitted(model)
    return to_sympy(model)


def _outputs(formula: Any, output: int) -> sp.Basic:
    outputs = formula.outputs if isinstance(formula, Routine) else formula if isinstance(formula, tuple) else [formula]
    if not 0 <= output < len(outputs):
        raise SettingError(f"output must be from 0 to {len(outputs) - 1}, not {output!r}.")
    return outputs[output]


def _terms(expr: sp.Expr) -> tuple[sp.Expr, ...]:
    """The terms of a sum, also of one that a simplification has put behind a common factor."""
    sums = [factor for factor in sp.Mul.make_args(expr) if factor.is_Add]
    if expr.is_Mul and len(sums) == 1:
        rest = sp.Mul(*(factor for factor in expr.args if factor is not sums[0]))
        return tuple(rest * term for term in sums[0].args)
    return sp.Add.make_args(expr)


def contributions(model: Any, X: Any, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """The values that each term of the formula takes on the rows of X, the one that varies most at the top."""
    rows, formula = canvas.inputs(model, X), _formula_of(model)
    rows, symbols = rows[canvas.thinned(np.arange(len(rows)), 1000)], canvas.reader(model).symbols_
    terms = _terms(_outputs(formula, output))
    steps = formula.assignments if isinstance(formula, Routine) else ()
    tables = model._tables() if isinstance(model, UncertainModel) else {}
    steps += tuple((sp.Symbol(name), table.as_piecewise()) for name, table in tables.items())
    values = evaluate(Routine(symbols, steps, terms), symbols, rows)
    order = np.argsort(-np.nan_to_num(values).std(axis=0), kind="stable")
    indexed = model if tables else None
    shown = [(canvas.formula_label(terms[k], 36, indexed), values[:, k]) for k in order[:_MOST_TERMS]]
    if len(rest := order[_MOST_TERMS:]):
        shown.append((f"{len(rest)} more terms", values[:, rest].sum(axis=1)))
    ax, jitter = canvas.axis(ax), 0.44 * (np.arange(len(rows)) * 0.618034 % 1 - 0.5)  # The golden ratio spreads evenly.
    for line, (_, column) in enumerate(shown):
        canvas.dots(ax, column, line + jitter)
        ax.plot([np.nanmean(column)] * 2, [line - 0.32, line + 0.32], color="C1", linewidth=2)
    ax.axvline(0, color=canvas.ink(), linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(shown)), [label for label, _ in shown])
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=f"contribution to {canvas.target_label(model, None, output)}")
    return ax


@dataclass
class _Node:
    label: str
    colour: str
    depth: int
    x: float
    children: list["_Node"]


def _text(expr: sp.Basic) -> str:
    if expr.args:
        return _SIGNS.get(type(expr), type(expr).__name__.replace("ExprCondPair", "if"))
    return "π" if expr is sp.pi else rounded_text(expr)


def _laid_out(expr: sp.Basic, depth: int, nodes: list[_Node], left: float) -> tuple[_Node, float]:
    """Leaves stand side by side, each as wide as its label, and a parent over the middle. Gives the right edge too."""
    children, right = [], left
    for argument in expr.args:
        child, right = _laid_out(argument, depth + 1, nodes, right)
        children.append(child)
    text, colour = _text(expr), "C1" if children else "C0" if expr.is_Symbol else "C7"
    right = max(right, left + len(text) + 2)
    middle = (children[0].x + children[-1].x) / 2 if len(children) > 1 else (left + right) / 2
    nodes.append(_Node(canvas.literal(text), colour, depth, middle, children))
    return nodes[-1], right


def _tree_of(formula: Any, output: int) -> sp.Basic:
    formula = _formula_of(formula) if hasattr(formula, "fit") or hasattr(formula, "expr_") else formula
    formula = parse(formula) if isinstance(formula, str) else formula
    if not isinstance(formula, sp.Basic | tuple | Routine):
        raise UnsupportedError(f"tree draws a model, a formula or its text, not a {type(formula).__name__}.")
    if is_readable(formula):
        expr = _outputs(formula, output)
        for symbol, value in reversed(formula.assignments if isinstance(formula, Routine) else ()):
            expr = expr.xreplace({symbol: value}) if size(expr) <= _MOST_NODES else expr
        if size(expr) <= _MOST_NODES:
            return expr
    raise LimitError(f"A tree of more than {_MOST_NODES} nodes is too large to draw.")


def tree(formula: Any, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """The expression tree of a model, a sympy expression or text."""
    nodes: list[_Node] = []
    _, width = _laid_out(_tree_of(formula, output), 0, nodes, 0.0)
    depth = max(node.depth for node in nodes)
    own_figure, ax = ax is None, canvas.axis(ax)
    if own_figure:
        ax.figure.set_size_inches(min(max(0.11 * width, 2), 30), min(0.55 * depth + 0.8, 20))  # type: ignore[union-attr]
    box = ax.get_position().transformed(ax.figure.transSubfigure)
    points = min(11.0, 72 / ax.figure.dpi * min(box.width / width / 0.58, box.height / (depth + 1) / 2))
    for node in nodes:
        for child in node.children:
            ax.plot([node.x, child.x], [node.depth, child.depth], color=canvas.ink(), linewidth=0.8, alpha=0.6)
        frame = {"boxstyle": "round,pad=0.35", "facecolor": ax.get_facecolor(), "edgecolor": node.colour}
        ax.text(node.x, node.depth, node.label, ha="center", va="center", fontsize=points, bbox=frame)
    ax.set(xlim=(0, width), ylim=(depth + 0.5, -0.5))
    ax.set_axis_off()
    return ax
