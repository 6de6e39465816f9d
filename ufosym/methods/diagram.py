"""The block diagram of a classic UFO model, and the picture of a target over a transformer's blocks."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sympy as sp

from ufosym.estimators.display import output_names, rounded_text

_SIGNS = {"+": "+", "-": "\N{MINUS SIGN}", "*": "\N{MULTIPLICATION SIGN}", "/": "\N{DIVISION SIGN}"}
_INPUTS, _BLOCKS, _OPERATORS = 0.06, 0.52, 0.92  # Across the picture.


def _box(ax: Any, x: float, y: float, text: str, shape: str, colour: str) -> Any:
    style = {"boxstyle": shape, "facecolor": colour, "edgecolor": "0.3"}
    return ax.text(x, y, text, ha="center", va="center", bbox=style, parse_math=False)


def _arrow(ax: Any, source: Any, target: Any, end: tuple[float, float] = (0.5, 0.5)) -> None:
    """`end` is a place on the target's text, in fractions of its size."""
    style = {"arrowstyle": "->", "color": "0.35", "patchA": source.get_bbox_patch(), "patchB": target.get_bbox_patch()}
    ax.annotate("", xy=end, xycoords=target, xytext=source.get_position(), textcoords="data", arrowprops=style)


def draw_blocks(
    blocks: pd.DataFrame, biases: np.ndarray, symbols: Sequence[sp.Symbol], names: Sequence[str], ax: Any = None
) -> Any:
    """A column of blocks for each output in turn. Operators bind by ordinary precedence, from top to bottom."""
    height = len(blocks) + 2 * len(biases)
    ax = ax or plt.subplots(figsize=(9, 0.8 * height), layout="constrained")[1]
    ax.set(xlim=(0, 1), ylim=(height - 0.5, -0.5))
    ax.set_axis_off()
    live = (blocks["w"] != 0) & (blocks["c"] != 0)
    links = {symbol: live & (blocks[f"a_{symbol}"] != 0) & (blocks[f"b_{symbol}"] != 0) for symbol in symbols}
    used = [symbol for symbol in symbols if links[symbol].any()]
    levels = np.linspace(-0.5, height - 0.5, len(used) + 2)[1:-1]
    inputs = {symbol: _box(ax, _INPUTS, y, symbol.name, "round", "#e8f0fa") for symbol, y in zip(used, levels)}
    level = 0
    for output, bias in enumerate(biases):
        last = _box(ax, _OPERATORS, level, f"w0 = {bias:.4g}", "square", "#fdf3dc")
        for row, block in (blocks[blocks["output"] == output] if "output" in blocks else blocks).iterrows():
            level += 1
            text = textwrap.fill(f"g{block['block']} = {block['mold']}", 52)
            box = _box(ax, _BLOCKS, level, text, "square,pad=0.5", "#fdf3dc")
            operator = _box(ax, _OPERATORS, level, _SIGNS[block["outer"]], "circle", "white")
            for symbol in used:
                if links[symbol][row]:
                    _arrow(ax, inputs[symbol], box, (0.0, 0.5))
            _arrow(ax, box, operator)
            _arrow(ax, last, operator)
            last = operator
        name = output_names(names, len(biases))[output]
        _arrow(ax, last, _box(ax, _OPERATORS, level + 1, name, "round", "#e5f4e3"))
        level += 2
    return ax


def draw_features(features: np.ndarray, y: Any, blocks: Sequence[sp.Expr], name: str, ax: Any = None) -> Any:
    ax = ax or plt.subplots(layout="constrained")[1]
    labels = [textwrap.fill(f"g{k} = {rounded_text(block)}", 70) for k, block in enumerate(blocks[:2], 1)]
    target = pd.Series(np.ravel(y)).infer_objects()
    ax.set_xlabel(labels[0], parse_math=False)
    ax.set_ylabel(labels[1] if len(blocks) > 1 else name, parse_math=False)
    if len(blocks) == 1:
        ax.scatter(features[:, 0], target, s=12)
    elif target.dtype.kind in "iuf":
        points = ax.scatter(features[:, 0], features[:, 1], c=target, s=14)
        ax.figure.colorbar(points, ax=ax).set_label(name, parse_math=False)
    else:
        for label in target.unique():
            ax.scatter(*features[target == label, :2].T, s=14, label=str(label))
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax
