"""How well a model fits: its front, its predictions and its residuals."""

from typing import Any

import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import r2_score

from ufosym.core.errors import UnsupportedError
from ufosym.fitting.likelihoods import EXACT, Likelihood, Noise
from ufosym.fitting.likelihoods.spreads import Logarithmic
from ufosym.plot import canvas
from ufosym.shorten.tolerance import Tolerance


def front(model: Any, *, ax: Axes | None = None) -> Axes:
    """Error against size for each formula of `front_`, with the chosen one marked, and any validation errors.

    A model with a tolerance shows the error that it limits against the cost, and a line at the tolerance.
    """
    if "error" not in getattr(model, "front_", ()):
        canvas.reader(model)
        raise UnsupportedError(f"This {type(model).__name__} has no front to draw.")
    ax, table = canvas.axis(ax), model.front_
    tolerance = model.accuracies_[0].tolerance if getattr(model, "accuracies_", None) else None
    is_worst = tolerance is not None and tolerance.norm == "max" and "max_error" in table
    sizes = table["cost" if tolerance else "size"].to_numpy()
    errors = table["max_error" if is_worst else "error"].to_numpy(np.float64)
    if (errors > 0).any() and errors.max() > 10 * errors.min():
        ax.set_yscale("log")
        # A log axis has no zero, so an exact formula is drawn at the error of rounding.
        errors = np.where(errors > 0, errors, min(errors[errors > 0].min(), errors.max() * 1e-16))
    ax.step(sizes, errors, "o-", where="post", color="C0", markersize=5)
    entries: dict[str, Any] = {}
    if "validation_error" in table:
        entries["on held-out rows"] = ax.plot(sizes, table["validation_error"], "s:", color="C2", markersize=4)[0]
    for row in np.flatnonzero([expr == model.expr_ for expr in table["expr"]])[:1]:
        mark = ax.scatter(sizes[row], errors[row], s=150, facecolors="none", edgecolors="C1", linewidths=2, zorder=3)
        label = canvas.formula_label(model.expr_, model=model) if isinstance(model.expr_, sp.Basic) else "chosen"
        entries[label] = mark
    if entries:
        canvas.legend(ax, entries, loc="lower center", bbox_to_anchor=(0.5, 1.0))  # Above the axes.
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="size (nodes)" if (sizes == table["size"]).all() else "cost", ylabel="error")
    if tolerance:
        ax.axhline(tolerance.limit, color="C1", linestyle="--", linewidth=1)
        ax.set_ylabel(tolerance.name)
    return ax


def _values(model: Any, X: Any, y: Any, output: int) -> tuple[np.ndarray, np.ndarray]:
    prediction = canvas.prediction(model, X, output)
    return canvas.observed(model, y, output, len(prediction)), prediction


def _undefined(prediction: np.ndarray) -> str:
    count = np.count_nonzero(~np.isfinite(prediction))
    return f"undefined on {count} of {len(prediction)} rows" if count else ""


def predicted(model: Any, X: Any, y: Any, *, output: int = 0, ax: Axes | None = None) -> Axes:
    """Predicted against actual values, with the line where they are equal."""
    actual, prediction = _values(model, X, y, output)
    ax, name = canvas.axis(ax), canvas.target_label(model, y, output)
    if canvas.spans_decades(np.concatenate([actual, prediction])):
        ax.set(xscale="log", yscale="log")
    canvas.dots(ax, actual, prediction)
    if marks := canvas.crosses(ax, actual, prediction, canvas.discounted(model, actual, prediction, output)):
        canvas.legend(ax, marks, loc="lower right")
    ends = [np.nanmin(actual), np.nanmax(actual)]
    ax.plot(ends, ends, color=canvas.ink(), linewidth=0.8, zorder=0)
    known = np.isfinite(actual)
    caption = _undefined(prediction) or f"$R^2$ = {r2_score(actual[known], prediction[known]):.6g}"
    ax.text(0.04, 0.96, caption, transform=ax.transAxes, verticalalignment="top")
    ax.set(xlabel=f"actual {name}", ylabel=f"predicted {name}")
    return ax


def _draw_tolerance(ax: Axes, tolerance: Tolerance, name: str) -> None:
    lines = [ax.axhline(side * tolerance.limit, color="C1", linestyle="--", linewidth=1) for side in (1, -1)]
    canvas.legend(ax, {f"tolerance ±{tolerance.limit:g}": lines[0]}, loc="lower right", bbox_to_anchor=(1, 1))
    if tolerance.relative:
        ax.set_ylabel(f"relative error of {name}")


def _on_noise_scale(actual: np.ndarray, prediction: np.ndarray, noise: Likelihood | None) -> tuple[np.ndarray, str]:
    """The residuals and their label: in y's unit under level noise or none, and else in standard deviations."""
    with np.errstate(all="ignore"):
        deviation = np.zeros(1) if noise is None else noise.deviation(prediction)
        if len(np.unique(deviation)) == 1 or np.nanmax(deviation) < EXACT * np.nanmax(np.abs(prediction)):
            return actual - prediction, "actual − predicted {}"
        if isinstance(noise, Noise) and isinstance(noise.spread, Logarithmic):
            return np.log(actual / prediction) / noise.tail.scale, "log(actual/predicted {}), in standard deviations"
        return (actual - prediction) / deviation, "actual − predicted {}, in standard deviations"


def residuals(
    model: Any, X: Any, y: Any, column: str | int | None = None, *, output: int = 0, ax: Axes | None = None
) -> Axes:
    """Actual minus predicted values, against the prediction or against a `column`. A pattern means a missing term.

    Where the model's noise varies from row to row, they are in its standard deviations. Discounted rows are crossed.
    A model with a tolerance shows them as that measures them, between its two limits.
    """
    actual, prediction = _values(model, X, y, output)
    name = canvas.target_label(model, y, output)
    accuracy = model.accuracies_[output] if getattr(model, "accuracies_", None) else None
    if column is None and accuracy and len(model.symbols_) == 1:
        column = 0  # The ripple shows along the input.
    place = None if column is None else canvas.place_of(model, column)
    ax, along = canvas.axis(ax), prediction if place is None else canvas.inputs(model, X)[:, place]
    if place is None:
        ax.set(xscale="log" if canvas.spans_decades(along) else "linear", xlabel=f"predicted {name}")
    else:
        canvas.label_axis(ax, model, place, along)
    misses, title = _on_noise_scale(actual, prediction, canvas.noise_of(model, output))
    misses = accuracy.errors(actual, prediction) if accuracy else misses
    canvas.dots(ax, along, misses)
    if marks := canvas.crosses(ax, along, misses, canvas.discounted(model, actual, prediction, output)):
        canvas.legend(ax, marks)
    ax.axhline(0, color=canvas.ink(), linewidth=0.8, zorder=0)
    ax.text(0.04, 0.96, _undefined(prediction), transform=ax.transAxes, verticalalignment="top")
    ax.set_ylabel(title.format(name))
    if accuracy:
        _draw_tolerance(ax, accuracy.tolerance, name)
    return ax
