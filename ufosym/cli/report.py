"""What `ufosym fit` prints."""

import json
import math
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp
from sklearn.base import is_classifier

from ufosym.core.routine import Routine, expressions
from ufosym.estimators.display import front_text, target_names
from ufosym.estimators.tolerance import accuracy_notes
from ufosym.syntax.printing import as_text


def _scores(model: Any, X: pd.DataFrame, y: Any) -> tuple[float, float]:
    """The root mean square error and R², unweighted, on the rows that were fitted."""
    actual = np.asarray(y).reshape(len(X), -1)
    scale = np.abs(actual).max() or 1.0  # Squares of values near 1e200 would overflow.
    error = np.mean(((model.predict(X).reshape(actual.shape) - actual) / scale) ** 2)
    variance = np.mean(np.var(actual / scale, axis=0))
    return float(scale * np.sqrt(error)), float(1 - error / variance if variance else error == 0)


def _class_scores(model: Any, X: pd.DataFrame, y: Any) -> tuple[float, float | None]:
    """The log loss of the fit, and the share of rows predicted rightly, unless y counts successes."""
    accuracy = float(model.score(X, y)) if y.dtype == "category" else None
    return float(model.front_["error"].iloc[model.selected_[0]]), accuracy


def _json_scores(model: Any, X: pd.DataFrame, y: Any) -> dict[str, Any]:
    if is_classifier(model):
        return dict(zip(("error", "accuracy"), _class_scores(model, X, y)), classes=model.classes_.tolist())
    return dict(zip(("error", "r2"), map(finite, _scores(model, X, y))))


def _text_scores(model: Any, X: pd.DataFrame, y: Any) -> str:
    if is_classifier(model):
        loss, accuracy = _class_scores(model, X, y)
        return f"log loss {loss:.3g}" + ("" if accuracy is None else f", accuracy {accuracy:.3g}")
    return "root mean square error {:.3g}, R^2 {:.6g}".format(*_scores(model, X, y))


def _front(model: Any) -> list[dict[str, Any]]:
    return model.front_.to_dict("records") if hasattr(model, "front_") else []


def _constants(model: Any) -> list[tuple[str, float, float]]:
    """Only a typed formula's have names that the user knows."""
    named = model.stderr_ if hasattr(model, "formula") else {}
    return [(name, model.params_[name], error) for name, error in named.items()]


def _coded(model: Any) -> list[str]:
    """The categorical columns that the formula reads as codes."""
    used = {symbol.name for tree in expressions(model.expr_) for symbol in tree.free_symbols}
    return [name for name in model.categories_ if name in used]


def _group_constants(model: Any) -> dict[str, list[dict[str, Any]]]:
    return {
        name: [
            {"label": label, "value": value, "stderr": finite(error)}
            for label, value, error in zip(model.categories_[table.column.name], table.values, table.errors)
        ]
        for name, table in (model._tables() if hasattr(model, "group_params_") else {}).items()
    }


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _formula(model: Any) -> str | list[str]:
    return list(map(as_text, model.expr_)) if isinstance(model.expr_, tuple) else as_text(model.expr_)


def json_report(model: Any, X: pd.DataFrame, y: Any, notes: list[str]) -> str:
    result = {
        "formula": _formula(model),
        "target": y.name if y.ndim == 1 else list(y),
        "inputs": list(X),
        "rows": len(X),
        **_json_scores(model, X, y),
        "front": [
            {key: as_text(value) if key == "expr" else finite(value) for key, value in row.items()}
            for row in _front(model)
        ],
        "parameters": {name: {"value": value, "stderr": finite(error)} for name, value, error in _constants(model)},
        "categories": model.categories_,
        "groups": _group_constants(model),
        "summary": str(model.summary()) if hasattr(model, "summary") else None,
        "notes": notes,
    }
    return json.dumps(result)


def text_report(model: Any, X: pd.DataFrame, y: Any) -> str:
    """The front with rounded constants, the summary, and last the chosen formula with every digit."""
    lines = []
    if front := _front(model):
        titles = {"output": "output", "cost": "cost", "max_error": "max error", "validation_error": "validation"}
        extras = {key: title for key, title in titles.items() if key in front[0]}
        lines.append("  row  size      error  " + "".join(f"{title:>10}  " for title in extras.values()) + "formula")
        for place, row in enumerate(front):
            is_chosen = place in model.selected_ if "output" in row else row["expr"] == model.expr_
            mark, cells = "*" if is_chosen else " ", "".join(f"{row[key]:10.3g}  " for key in extras)
            lines.append(f"{mark} {place:3}  {row['size']:4}  {row['error']:9.3g}  {cells}{front_text(model, place)}")
    if hasattr(model, "summary"):
        lines += [""] * bool(lines) + [str(model.summary())]
    for name in _coded(model):
        lines.append(
            f"{name}: " + ", ".join(f"{code} is {label}" for code, label in enumerate(model.categories_[name]))
        )
    lines += [""] * bool(lines) + [f"{len(X):,} rows, {_text_scores(model, X, y)}"]
    lines += accuracy_notes(model) if getattr(model, "accuracies_", ()) else []
    if isinstance(model.expr_, Routine):
        return "\n".join([*lines, as_text(model.expr_)])
    outputs = [model.expr_] if isinstance(model.expr_, sp.Basic) else model.expr_
    return "\n".join([*lines, *(f"{name} = {as_text(output)}" for name, output in zip(target_names(model), outputs))])
