"""From the options of `ufosym fit` to a fitted model."""

import argparse
import inspect
import json
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ufosym.cli.columns import (
    as_labels,
    complete_rows,
    distinct_columns,
    find_column,
    find_columns,
    numeric,
    unusable_kind,
    usable_inputs,
)
from ufosym.cli.options import name_list, refuse_overwriting, reporting
from ufosym.cli.report import json_report, text_report
from ufosym.cli.tables import TableReader
from ufosym.core.errors import DataError, SettingError, ToleranceError, suggestion
from ufosym.estimators.formula import typed_indices
from ufosym.estimators.validation import holds_text_labels
from ufosym.mold.pool import Pool
from ufosym.storage import save
from ufosym.syntax import parse

_ROW_OPTIONS = {"sample_weight": "weights", "y_error": "errors", "trials": "trials"}  # By the argument of `fit`.


def run(options: argparse.Namespace, home: str) -> None:
    refuse_overwriting(options.checkpoint, options.file)
    refuse_overwriting(options.save, options.file, options.checkpoint, options.validation)
    labelled = [*options.categorical, *_group_names(options), *(options.target if _has_labels(options) else ())]
    reader = TableReader.from_options(options, options.target, labelled)
    with reporting(reader.notes):
        table = _spelt_as_typed(reader.read(options.file), options)
        targets = distinct_columns(options.target, table)
        extras = {
            key: find_column(name, list(table))
            for key, option in _ROW_OPTIONS.items()
            if (name := getattr(options, option)) is not None
        }
        inputs, labels = _choose_inputs(table, options, [*targets, *extras.values()], reader.notes)
        if _is_classification(table, targets, options, reader.notes):
            home, labels = "estimators.classifier.UFOClassifier", labels + targets * (options.trials is None)
        model = model_from(pkgutil.resolve_name(f"ufosym.{home}"), options, table, [*inputs, *targets])
        for key in extras.keys() - inspect.signature(model.fit).parameters.keys():
            raise SettingError(f"{type(model).__name__} takes no --{_ROW_OPTIONS[key]}.")
        table = _columns(table, [*inputs, *targets, *extras.values()], labels, options, reader.notes)
        X, y = table[inputs], table[targets if len(targets) > 1 else targets[0]]
        given: dict[str, Any] = {key: table[name] for key, name in extras.items()}
        if options.validation is not None:
            given["validation"] = _validation_rows(model, X, y, options, reader.notes)
    try:
        model.fit(X, y, **given)
    except ToleranceError as error:
        if error.model is model:  # Its front shows what can be reached.
            _report(model, X, y, options, reader.notes)
        raise
    _report(model, X, y, options, reader.notes)


def _has_labels(options: argparse.Namespace) -> bool:
    return options.trials is None and bool(options.classify or options.class_weight)


def _is_classification(table: pd.DataFrame, targets: list[str], options: argparse.Namespace, notes: list[str]) -> bool:
    is_possible = options.method in (None, "ufo") and options.formula is None and len(targets) == 1
    if _has_labels(options) or options.trials is not None:
        if not is_possible:
            raise SettingError("Classes need one --target, and no other --method. Give a --formula as a --template.")
        return True
    if is_text := is_possible and _holds_categories(table[targets[0]].dropna()):
        notes.append(f"Column {targets[0]!r} holds text, and is predicted as classes.")
    return is_text


def _report(model: Any, X: pd.DataFrame, y: Any, options: argparse.Namespace, notes: list[str]) -> None:
    try:
        print(json_report(model, X, y, notes) if options.json else text_report(model, X, y))
    finally:  # Neither a closed pipe nor a full disk may lose both copies of the result.
        if options.save is not None:
            save(model, options.save)


def _group_names(options: argparse.Namespace) -> list[str]:
    """The column of --groups, and those that index a constant, as in V[Subject]."""
    typed = [options.formula or "", options.template or "", *options.guess]
    return [*[options.groups] * (options.groups is not None), *(name for text in typed for name in typed_indices(text))]


def _columns(
    table: pd.DataFrame,
    used: list[str],
    labels: Mapping[str, Any] | list[str],
    options: argparse.Namespace,
    notes: list[str],
) -> pd.DataFrame:
    """The used columns' complete rows. `labels` may give the values that are known already."""
    known = labels if isinstance(labels, Mapping) else dict.fromkeys(labels, ())
    columns = {name: as_labels(table[name], known[name]) if name in known else numeric(table[name]) for name in used}
    return complete_rows(pd.DataFrame(columns), options.skip_missing, notes)


def _validation_rows(
    model: Any, X: pd.DataFrame, y: Any, options: argparse.Namespace, notes: list[str]
) -> tuple[Any, Any]:
    if "validation" not in inspect.signature(model.fit).parameters:
        raise SettingError(f"{type(model).__name__} takes no --validation.")
    labels = {name: column.cat.categories for name, column in X.items() if column.dtype == "category"}
    targets, reader = (
        y.name if y.ndim == 1 else list(y),
        TableReader.from_options(options, options.target, list(labels)),
    )
    table, used = reader.read(options.validation), [*X, *pd.DataFrame(y)]
    table = pd.DataFrame({name: table[column] for name, column in find_columns(used, list(table)).items()})
    table = _columns(table, used, labels, options, reader.notes)
    notes += [f"In {options.validation}: {note}" for note in reader.notes]
    return table[list(X)], table[targets]


def _spelt_as_typed(table: pd.DataFrame, options: argparse.Namespace) -> pd.DataFrame:
    """In a formula, a column's name in another case would become a parameter. Single letters, as t and T, do differ."""
    typed = set(re.findall(r"\w{2,}", " ".join([options.formula or "", options.template or "", *options.guess])))
    by_folded = {word.casefold(): word for word in sorted(typed - set(table))}
    folded = [name.casefold() for name in table]
    unique = (name for name in table if name not in typed and folded.count(name.casefold()) == 1)
    return table.rename(columns={name: by_folded.get(name.casefold(), name) for name in unique})


def _holds_categories(column: pd.Series) -> bool:
    """A column of remarks, which most rows leave empty, does not."""
    return (
        unusable_kind(column) == "text" and column.notna().all() and column.nunique() > 1 and holds_text_labels(column)
    )


def _choose_inputs(
    table: pd.DataFrame, options: argparse.Namespace, taken: list[str], notes: list[str]
) -> tuple[list[str], list[str]]:
    """The input columns, and those among them that hold labels."""
    groups = [name for name in _group_names(options) if name in table or name == options.groups]
    labels, chosen = distinct_columns([*options.categorical, *groups], table), distinct_columns(options.input, table)
    for name in set(taken) & {*labels, *chosen}:
        raise SettingError(
            f"Column {name!r} is the target, the weights, the errors or the trials, so it cannot be an input too."
        )
    free = [name for name in table if name not in {*taken, *distinct_columns(options.ignore, table)}]
    if options.formula is not None:
        mentioned = {symbol.name for symbol in parse(options.formula, symbols=list(table)).free_symbols}
        mentioned.update(labels)
        for name in mentioned.intersection(table) - {*free, *taken}:
            raise SettingError(f"The formula uses the column {name!r}, which --ignore leaves out.")
        chosen = [name for name in free if name in mentioned]
        if not chosen:
            raise DataError(f"The formula uses none of the input columns, which are {', '.join(free)}.")
    elif options.method in (None, "ufo"):
        text = [name for name in chosen or free if name not in labels and _holds_categories(table[name])]
        notes += [f"Column {name!r} holds text, and is used as categories." for name in text]
        labels += text
    chosen = chosen or usable_inputs(table, [name for name in free if name not in labels], notes)
    inputs = [name for name in free if name in chosen or name in labels]
    if not inputs:
        raise DataError(" ".join(["No column is left to predict from.", *notes]))
    return inputs, labels


def _literal(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _pool(options: argparse.Namespace) -> Pool | None:
    names = options.functions and name_list(options.functions)
    given: dict[str, Any] = {"functions": "all" if names == ["all"] else names}
    given |= {"costs": {name: _literal(cost) for name, cost in options.function_cost}, "nesting": {}}
    for pair, depth in options.nesting:
        outer, colon, inner = map(str.strip, pair.partition(":"))
        if not colon:
            raise SettingError(f"--nesting takes OUTER:INNER=DEPTH, such as sin:cos=0, not {pair}={depth}.")
        given["nesting"].setdefault(outer, {})[inner] = _literal(depth)
    return Pool(**{name: value for name, value in given.items() if value}) if any(given.values()) else None


def _class_weight(options: argparse.Namespace) -> Any:
    if options.class_weight in ([], ["balanced"]):
        return next(iter(options.class_weight), None)
    pairs = (map(str.strip, text.rpartition("=")) for text in options.class_weight)
    return {label if options.trials is None else _literal(label): _literal(weight) for label, _, weight in pairs}


def model_from(kind: type, options: argparse.Namespace, table: pd.DataFrame, used: list[str]) -> Any:
    units = {find_column(name, list(table)): unit for name, unit in options.unit}
    given = {
        "--formula": ("formula", options.formula),
        "--start": ("start", {name: _literal(value) for name, value in options.start} or None),
        "--guess": ("guesses", options.guess or None),
        "--template": ("template", options.template),
        "--unit": ("units", {name: unit for name, unit in units.items() if name in used} or None),
        "--functions" if options.functions else "--function-cost or --nesting": ("pool", _pool(options)),
        "--loss": ("loss", options.loss),
        "--quantile": ("quantile", options.quantile),
        "--class-weight": ("class_weight", _class_weight(options)),
        "--groups": ("groups", options.groups and find_column(options.groups, list(table))),
        "--cv": ("cv", options.cv),
        "--tolerance": ("tolerance", options.tolerance),
        "--absolute-tolerance": ("absolute_tolerance", options.absolute_tolerance),
        "--norm": ("norm", options.norm),
        "--cost": ("cost", options.cost),
        "--max-size": ("max_size", options.max_size),
        "--effort": ("effort", options.effort),
        "--max-time": ("max_time", options.max_time),
        "--jobs": ("n_jobs", options.jobs),
        "--checkpoint": ("checkpoint", options.checkpoint),
    }
    known = inspect.signature(kind).parameters
    if options.tolerance is not None and "absolute_tolerance" not in known:  # MARS means something else by it.
        raise SettingError(f"{kind.__name__} takes no --tolerance.")
    settings = {"random_state": options.seed} if "random_state" in known else {}
    for option, (name, value) in given.items():
        if value is not None and name not in known:
            raise SettingError(f"{kind.__name__} takes no {option}.")
        if value is not None:
            settings[name] = value
    for name, text in options.set:
        if name not in known:
            raise SettingError(f"{kind.__name__} has no parameter {name!r}.{suggestion(name, known)}")
        settings[name] = _literal(text)
    return kind(**settings)
