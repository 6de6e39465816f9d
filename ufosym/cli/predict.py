"""`ufosym predict`."""

import argparse
import csv
import io
import sys
from typing import Any

from ufosym.cli.options import add_file_options, refuse_overwriting, reporting
from ufosym.core.errors import DataError, SettingError

_EXAMPLES = """examples:
  ufosym predict model.json new.csv
  ufosym predict model.json new.xlsx --interval 0.95 --output predictions.csv
  cat new.csv | ufosym predict model.json -"""


def register(commands: Any) -> None:
    summary = "apply a saved model to a table"
    description = "Write CSV with one line for each row of the table. Columns are matched by name."
    parser = commands.add_parser("predict", help=summary, description=description, epilog=_EXAMPLES)
    parser.add_argument("model", help="a file from `ufosym fit --save` or ufosym.save")
    parser.add_argument("file", help="CSV, TSV, a whitespace table, Excel or Parquet; - for standard input")
    parser.add_argument("--row", type=int, help="use this row of the model's front")
    parser.add_argument("--interval", type=float, metavar="LEVEL", help="add intervals at this level, such as 0.95")
    parser.add_argument("--output", "-o", metavar="FILE", help="write there, not to standard output")
    add_file_options(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from ufosym.cli.columns import listing
    from ufosym.cli.tables import TableReader
    from ufosym.estimators.display import first_step

    refuse_overwriting(options.output, options.file, options.model)
    model = _model(options)
    if hasattr(model, "equations_"):
        from ufosym.cli.dynamics import predictions

        _write(_csv(predictions(model, options)), options)
        return
    source = first_step(model)
    reader = TableReader.from_options(options, _needed(source), getattr(source, "categories_", ()))
    with reporting(reader.notes):
        table = reader.read(options.file)
        results = _predictions(model, _inputs(source, table, options.skip_missing, reader.notes), options.interval)
        if len(others := reader.rows.difference(table.index)):
            reader.notes.append(f"These rows hold no data, and their lines are empty: {listing(others.tolist())}.")
        if len(undefined := results.index[results.isna().any(axis=1)]):
            reader.notes.append(f"The formula has no real value in these rows: {listing(undefined.tolist())}.")
    # Every row keeps its line, so that this can be pasted beside the input.
    _write(_csv(results.reindex(reader.rows)), options)


def _write(text: str, options: argparse.Namespace) -> None:
    from ufosym.core.files import write_atomically

    if options.output is None:
        sys.stdout.write(text)
    else:
        write_atomically(options.output, text)


def _csv(results: Any) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, results.columns))
    writer.writerows(zip(*(_cells(column) for _, column in results.items())))
    return text.getvalue()


def _cells(column: Any) -> list[object]:
    import pyarrow as pa

    if column.dtype.kind == "f":  # Arrow too writes the shortest text of a double, five times as fast as Python.
        return pa.array(column).cast(pa.string()).to_pylist()
    return [None if cell != cell else _inert(cell) for cell in column]


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _model(options: argparse.Namespace) -> Any:
    from ufosym.estimators.display import first_step
    from ufosym.storage import load

    model = load(options.model)
    if not (hasattr(first_step(model), "expr_") and hasattr(model, "predict")):
        raise DataError(
            f"{options.model} holds a {type(model).__name__} that is not a fitted model and cannot predict."
        )
    if options.row is not None and not (hasattr(model, "front_") and hasattr(model, "select")):
        raise SettingError(f"This {type(model).__name__} has no front, so --row does not apply.")
    if options.interval is not None and not hasattr(model, "confidence_interval"):
        raise SettingError(f"This {type(model).__name__} gives no intervals.")
    return model if options.row is None else model.select(options.row)


def _columns(model: Any) -> tuple[Any, ...]:
    """The symbols that stand for columns. A recurrent model's states come before them."""
    return model.symbols_[len(model.symbols_) - getattr(model, "n_features_in_", len(model.symbols_)) :]


def _needed(model: Any) -> list[str]:
    """The columns that the formula uses. The file need not have the others."""
    from ufosym.core.routine import expressions

    used = set().union(*(tree.free_symbols for tree in expressions(model.full_expr_)))
    return [symbol.name for symbol in _columns(model) if symbol in used]


def _inputs(model: Any, table: Any, skip_missing: bool, notes: list[str]) -> Any:
    import pandas as pd

    from ufosym.cli.columns import as_labels, complete_rows, find_columns, numeric

    needed = find_columns(_needed(model), list(table))
    columns = {}
    for name in (symbol.name for symbol in _columns(model)):
        categories = getattr(model, "categories_", {}).get(name)
        if name not in needed:
            columns[name] = categories[0] if categories else 0.0
        elif categories:
            columns[name] = as_labels(table[needed[name]], categories)
        else:
            columns[name] = numeric(table[needed[name]])
    inputs = complete_rows(pd.DataFrame(columns, table.index), skip_missing, notes)
    fitted_on_arrays = hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_")
    return inputs.set_axis(pd.RangeIndex(len(columns)), axis=1) if fitted_on_arrays else inputs


def _classes(model: Any, inputs: Any, level: float | None) -> Any:
    """The likeliest class, each class's probability, and the ends of those probabilities' confidence intervals."""
    import pandas as pd

    tables = {"": model.predict_proba(inputs)}
    tables |= {} if level is None else zip(("_low", "_high"), model.confidence_interval(inputs, level))
    parts = [
        pd.DataFrame(table, inputs.index, [f"p_{label}{suffix}" for label in model.classes_])
        for suffix, table in tables.items()
    ]
    labels = pd.Series(model.classes_[tables[""].argmax(axis=1)], inputs.index, object, model.outcome_name_)
    return pd.concat([labels, *parts], axis=1)


def _predictions(model: Any, inputs: Any, level: float | None) -> Any:
    import pandas as pd

    from ufosym.estimators.display import target_names

    if hasattr(model, "class_prior_"):
        return _classes(model, inputs, level)
    results = pd.DataFrame(model.predict(inputs), inputs.index)
    names, count = target_names(model), results.shape[1]
    results.columns = names if len(names) == count else ["y"] if count == 1 else [f"y{k}" for k in range(count)]
    if level is not None:
        ends = [pd.DataFrame(end, inputs.index, results.columns) for end in model.prediction_interval(inputs, level)]
        results = pd.concat([results, ends[0].add_suffix("_low"), ends[1].add_suffix("_high")], axis=1)
    return results
