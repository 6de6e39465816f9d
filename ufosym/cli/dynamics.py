"""`ufosym fit --time`, and `ufosym predict` of the model that it saves."""

import argparse
import json
import math
from functools import partial
from typing import Any

import pandas as pd

from ufosym.cli.columns import complete_rows, distinct_columns, find_column, find_columns, numeric, usable_inputs
from ufosym.cli.fitting import model_from
from ufosym.cli.options import refuse_overwriting, reporting
from ufosym.cli.report import finite
from ufosym.cli.tables import TableReader
from ufosym.core.errors import DataError, NoSolutionError, SettingError
from ufosym.dynamics.regressor import ODERegressor
from ufosym.estimators.display import rounded_text
from ufosym.storage import save
from ufosym.syntax.printing import as_text

_NOT_FOR_SYSTEMS = ("method", "formula", "categorical", "weights", "errors", "validation", "classify", "trials")


def _columns(table: pd.DataFrame, options: argparse.Namespace, notes: list[str]) -> tuple[str, list[str], list[str]]:
    """The time, the states and the inputs."""
    found = partial(distinct_columns, table=table)
    (time,), inputs = found([options.time]), found(options.input)
    taken = {time, *inputs, *found(options.ignore), *found([options.groups] if options.groups else [])}
    states = found(options.target or [name for name, _ in options.rate])
    for name in taken.intersection(states):
        raise SettingError(f"Column {name!r} has another part already, so it cannot be a state too.")
    states = states or usable_inputs(table, [name for name in table if name not in taken], notes)
    if not states:
        raise DataError(" ".join(["No column is left to be a state.", *notes]))
    return time, states, inputs


def _model(options: argparse.Namespace, table: pd.DataFrame, time: str, used: list[str]) -> ODERegressor:
    """--groups tells trajectories apart here, and a unit may be that of a named constant."""
    model = model_from(ODERegressor, argparse.Namespace(**vars(options) | {"groups": None, "unit": []}), table, used)
    given = {
        "equations": {find_column(name, list(table)): formula for name, formula in options.rate},
        "units": {"t" if name == time else name: unit for name, unit in options.unit},
        "order": options.order,
        "explicit_time": options.explicit_time,
    }
    return model.set_params(**{name: value for name, value in given.items() if value})


def fit(options: argparse.Namespace) -> None:
    for name in (name for name in _NOT_FOR_SYSTEMS if getattr(options, name)):
        raise SettingError(f"--time takes no --{name}." + " Give each equation with --rate." * (name == "formula"))
    refuse_overwriting(options.save, options.file)
    reader = TableReader.from_options(options, [options.time], [options.groups] if options.groups else [])
    with reporting(reader.notes):
        table = reader.read(options.file)
        time, states, inputs = _columns(table, options, reader.notes)
        model = _model(options, table, time, [*states, *inputs])
        keys = {time: numeric(table[time])}
        keys |= {"": table[find_column(options.groups, list(table))]} if options.groups else {}
        known = complete_rows(pd.DataFrame(keys), options.skip_missing, reader.notes)
        table = pd.DataFrame({name: numeric(table[name]) for name in (time, *states, *inputs)}).loc[known.index]
        runs = [run for _, run in table.groupby(known[""], sort=False, observed=True)] if options.groups else [table]
    given = (
        [run[time] for run in runs],
        [run[states] for run in runs],
        [run[inputs] for run in runs] if inputs else None,
    )
    model.fit(*given)
    try:
        print((_json_report if options.json else _text_report)(model, len(table), _score(model, given), reader.notes))
    finally:
        if options.save is not None:
            save(model, options.save)


def _score(model: ODERegressor, given: tuple[Any, ...]) -> float:
    try:
        return model.score(*given)
    except NoSolutionError:  # Typed equations may blow up, and their parameters are still worth showing.
        return math.nan


def _json_report(model: ODERegressor, rows: int, r2: float, notes: list[str]) -> str:
    errors = {name: finite(error) for name, error in model.stderr_.items()}
    result = {
        "formula": list(map(as_text, model.expr_)),
        "states": list(map(str, model.states_)),
        "inputs": list(map(str, model.inputs_)),
        "rows": rows,
        "r2": finite(r2),
        "form": list(map(as_text, model.form_)),
        "parameters": {name: {"value": value, "stderr": errors[name]} for name, value in model.params_.items()},
        "starts": model.starts_.tolist(),
        "noise": model.noise_,
        "notes": notes,
    }
    return json.dumps(result)


def _text_report(model: ODERegressor, rows: int, r2: float, notes: list[str]) -> str:
    """The rivals, the constants and the noise, and last the equations with every digit."""
    lines = []
    if len(model.front_) > 1:
        lines.append("  row  size   score  rates")
        for place, (size, score, rates) in enumerate(model.front_.itertuples(index=False)):
            lines.append(
                f"{' ' if place else '*'} {place:3}  {size:4}  {score:6.1f}  {'; '.join(map(rounded_text, rates))}"
            )
        lines.append("")
    if model.params_:
        lines += [f"d{state}/dt = {as_text(form)}" for state, form in zip(model.states_, model.form_)]
        lines += [f"{name} = {value:.6g} +/- {model.stderr_[name]:.2g}" for name, value in model.params_.items()]
    lines += [f"Noise in {name}: {words}." for name, words in model.noise_.items()]
    lines += ["", f"{rows:,} rows, R^2 of the solution {r2:.6g}"]
    return "\n".join([*lines, *(f"d{state}/dt = {as_text(expr)}" for state, expr in zip(model.states_, model.expr_))])


def predictions(model: ODERegressor, options: argparse.Namespace) -> pd.DataFrame:
    """The states at the times in a file, which also holds any inputs."""
    names = [model.time_name_, *map(str, model.inputs_)]
    reader = TableReader.from_options(options, names, ())
    with reporting(reader.notes):
        table = reader.read(options.file)
        table = pd.DataFrame(
            {name: numeric(table[column]) for name, column in find_columns(names, list(table)).items()}
        )
        table = complete_rows(table, options.skip_missing, reader.notes)
    states = model.predict(table[names[0]], table[names[1:]] if model.inputs_ else None)
    return pd.DataFrame(states, table.index, list(map(str, model.states_[: states.shape[1]]))).reindex(reader.rows)
