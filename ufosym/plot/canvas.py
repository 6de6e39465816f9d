"""What the pictures share: axes, labels that keep names as text, and a model's view of a table."""

from collections.abc import Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from matplotlib.mathtext import MathTextParser
from sklearn.utils.validation import check_is_fitted

from ufosym.core.display import USUAL_DIGITS, latex
from ufosym.core.errors import DataError, SettingError, UnsupportedError, suggestion
from ufosym.core.trees import size
from ufosym.estimators.base import SymbolicEstimator
from ufosym.estimators.classifier import UFOClassifier
from ufosym.estimators.display import first_step, rounded_text, target_names
from ufosym.estimators.uncertain_regressor import UncertainRegressor
from ufosym.fitting.dataset import Dataset
from ufosym.fitting.likelihoods import Likelihood
from ufosym.shorten.results import Approximation

_MOST_POINTS = 5000
_LARGEST_TYPESET = 40
_MOST_TICKS, _TICK_CHARACTERS = 30, 50  # Labels along an axis, and how much of their text fits side by side.


def axis(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Only here, so that a caller with its own Figure starts no GUI.

    return pyplot.subplots(layout="constrained")[1]


def ink() -> Any:
    """The colour of text, which a dark style makes light."""
    return mpl.rcParams["text.color"]


def literal(name: object) -> str:
    """A label that matplotlib will not read as maths."""
    return str(name).replace("$", r"\$")


def formula_label(formula: sp.Basic, width: int = 60, model: Any = None) -> str:
    """Typeset if it is short and matplotlib knows its notation, and otherwise as text cut to `width`."""
    digits, categories = (model.printed_digits(), model.categories_) if model is not None else (USUAL_DIGITS, {})
    if size(formula) <= _LARGEST_TYPESET:
        typeset = "$" + latex(formula, digits, categories).replace(r"\frac", r"\dfrac", 1) + "$"
        try:
            MathTextParser("path").parse(typeset)
        except ValueError:
            pass
        else:
            return typeset
    text = rounded_text(formula, digits, categories)
    return literal(text if len(text) <= width else text[: width - 1] + "…")


def legend(ax: Axes, entries: Mapping[str, Any], **options: Any) -> None:
    # matplotlib hides a label that starts with an underscore.
    labels = [" " + label if label.startswith("_") else label for label in entries]
    ax.legend(list(entries.values()), labels, frameon=False, **options)


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, colour: Any = "C0") -> Any:
    """A scatter of at most a few thousand rows, which always include the extremes."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(rows) > _MOST_POINTS:
        ranked = [rows[np.argsort(values[rows])] for values in (x, y, y - x)]
        extremes = [part for order in ranked for part in (order[:50], order[-50:])]
        rows = np.unique(np.concatenate([thinned(rows), *extremes]))
    few = len(rows) <= 300
    return ax.scatter(x[rows], y[rows], s=18 if few else 6, alpha=0.75 if few else 0.35, linewidths=0, color=colour)


def noise_of(model: Any, output: int) -> Likelihood | None:
    """The fitted noise, if the model has learned any."""
    return model._fitted_uncertainties()[output].likelihood if isinstance(model, UncertainRegressor) else None


def discounted(model: Any, actual: np.ndarray, prediction: np.ndarray, output: int) -> np.ndarray:
    """The places of the rows that are outliers under the model's noise."""
    if (noise := noise_of(model, output)) is None or not noise.is_robust:
        return np.zeros(0, np.intp)
    rows = Dataset(np.zeros((len(actual), 0)), actual, error=np.full(len(actual), getattr(noise, "typical", 1.0)))
    with np.errstate(all="ignore"):
        return noise.outliers(rows, prediction)


def crosses(ax: Axes, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    """Mark discounted rows. Returns their entry for a legend, if there are any."""
    rows = thinned(rows)
    return {"discounted": ax.scatter(x[rows], y[rows], s=45, marker="x", color="C3", zorder=3)} if len(rows) else {}


def thinned(rows: np.ndarray, most: int = _MOST_POINTS) -> np.ndarray:
    return rows if len(rows) <= most else np.random.default_rng(0).choice(rows, most, replace=False)


def spans_decades(values: np.ndarray) -> bool:
    """Whether a log axis suits them. One value near zero does not make it so."""
    values = values[np.isfinite(values)]
    if not len(values) or values.min() <= 0:
        return False
    least, tenth, fifth, median, top_fifth, top_tenth, greatest = np.quantile(values, [0, 0.1, 0.2, 0.5, 0.8, 0.9, 1])
    is_bunched = greatest >= 100 * least and top_tenth > 20 * tenth and median < 0.15 * greatest
    return bool(top_fifth > 20 * fifth or is_bunched)


def reader(model: Any) -> Any:
    """The fitted ufosym estimator that reads the model's table."""
    first = first_step(model)
    if not isinstance(first, SymbolicEstimator):
        name = type(first).__name__
        raise UnsupportedError(f"This plot needs a ufosym estimator, or a pipeline that starts with one, not a {name}.")
    check_is_fitted(first)
    return first


def inputs(model: Any, X: Any) -> np.ndarray:
    """X as the numbers that the model's formula takes, a column for each of its symbols."""
    return model.inputs(X) if isinstance(model, Approximation) else reader(model)._read_inputs(X, reset=False)


def names(model: Any) -> list[str]:
    return [symbol.name for symbol in (model if isinstance(model, Approximation) else reader(model)).symbols_]


def labels(model: Any, place: int) -> list[Any] | None:
    """Of a categorical column."""
    return None if isinstance(model, Approximation) else reader(model).categories_.get(names(model)[place])


def label_axis(ax: Axes, model: Any, place: int, values: np.ndarray) -> None:
    """Name the horizontal axis after a column, and give it the column's labels, or a log scale if that suits it."""
    if (known := labels(model, place)) is not None:
        codes = np.unique(values).astype(int)
        codes = codes[:: -(-len(codes) // _MOST_TICKS)]
        texts = [literal(known[code]) if code >= 0 else "(new)" for code in codes]
        ax.set_xticks(codes, texts, rotation=90 * (sum(map(len, texts)) + len(texts) > _TICK_CHARACTERS))
        ax.set_xlim(values.min() - 0.5, values.max() + 0.5)
    elif spans_decades(values):
        ax.set_xscale("log")
    ax.set_xlabel(literal(names(model)[place]))


def prediction(model: Any, X: Any, output: int) -> np.ndarray:
    if not hasattr(model, "predict"):
        raise UnsupportedError(f"This plot needs a model that predicts, not a {type(model).__name__}.")
    values = drawn_columns(model, model.predict_proba(X) if isinstance(model, UFOClassifier) else model.predict(X))
    return one_output(values, output, len(values))


def drawn_columns(model: Any, values: Any) -> Any:
    """Of two classes, the second is the one output."""
    return values[:, 1:] if isinstance(model, UFOClassifier) and len(model.classes_) == 2 else values


def observed(model: Any, y: Any, output: int, rows: int) -> np.ndarray:
    """One column of y. For a classifier, 1 in the rows of the output's class and 0 in the others."""
    if isinstance(model, UFOClassifier):
        y = drawn_columns(model, np.asarray(y).reshape(-1, 1) == model.classes_)
    return one_output(y, output, rows)


def height_label(model: Any, y: Any, output: int) -> str:
    if isinstance(model, UFOClassifier):
        return literal(f"probability of {drawn_columns(model, model.classes_[None])[0, output]}")
    return target_label(model, y, output)


def place_of(model: Any, column: str | int) -> int:
    known = names(model)
    if isinstance(column, int | np.integer) and 0 <= column < len(known):
        return int(column)
    if str(column) not in known:
        raise SettingError(f"The model has no column {column!r}.{suggestion(str(column), known)}")
    return known.index(str(column))


def one_output(values: Any, output: int, rows: int) -> np.ndarray:
    """One column of predictions or targets."""
    try:
        values = np.atleast_1d(np.asarray(values, dtype=np.float64))
    except (TypeError, ValueError) as error:
        raise DataError(f"Only numbers can be drawn, not labels: {error}.") from None
    if len(values) != rows:
        raise DataError(f"X has {rows} rows, but y has {len(values)}.")
    values = values.reshape(rows, -1)
    if not 0 <= output < values.shape[1]:
        raise SettingError(f"output must be from 0 to {values.shape[1] - 1}, not {output!r}.")
    return values[:, output]


def target_label(model: Any, y: Any = None, output: int = 0) -> str:
    labels = [y.name] if getattr(y, "name", None) is not None else list(getattr(y, "columns", target_names(model)))
    return literal(labels[output]) if output < len(labels) else "y"
