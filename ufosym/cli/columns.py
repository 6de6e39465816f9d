"""From a table as it was read to the columns that a model needs. Whatever is left out is named in `notes`."""

import datetime
import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from ufosym.cli.header import clean_name
from ufosym.cli.numerals import Unreadable
from ufosym.core.errors import DataError, suggestion

_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d{1,2}:\d\d|\d\d\.\d\d\.$|\d{4}-\d\d$"
    r"|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2}, \d{4}"
)
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha", "day", "week", "month", "when", "created", "recorded"}
# The years 1950 to 2060 as a spreadsheet counts them and as yyyymmdd; and from 1990 as Unix seconds and milliseconds.
_DATE_NUMBERS = ((18_264, 58_806), (19_500_101, 20_601_231), (6.3e8, 2.9e9), (6.3e11, 2.9e12))
_QUANTITY = re.compile(r"[$€£¥<>~≈]? ?[+-]?[\d.,]*\d ?[^\d]{0,6}")
_ADVICE = {"text": " To use it, give --categorical.", "dates as numbers": " To use it, list the inputs with --input."}


def listing(items: Iterable[object], most: int = 8) -> str:
    """
    >>> listing(range(5), most=3)
    '0, 1, 2 and 2 more'
    """
    items = list(items)
    return ", ".join(map(repr, items[:most])) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def find_column(name: str, columns: Collection[str]) -> str:
    """The column of that name, whatever its padding and, where that leaves just one, its case."""
    if (name := clean_name(name)) in columns:
        return name
    matches = [column for column in columns if column.casefold() == name.casefold()]
    if len(matches) == 1:
        return matches[0]
    raise DataError(f"There is no column called {name!r}.{suggestion(name, columns)} The file has {listing(columns)}.")


def distinct_columns(names: list[str], table: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(find_column(name, list(table)) for name in names))


def find_columns(names: Iterable[str], columns: Collection[str]) -> dict[str, str]:
    """Each name's own column: one called t must not stand for both t and T."""
    found = {name: find_column(name, columns) for name in names}
    for name, column in found.items():
        if column != name and sum(other == column for other in found.values()) > 1:
            raise DataError(f"There is no column called {name!r}. The file has {listing(columns)}.")
    return found


def _holds_dates_as_numbers(name: str, numbers: pd.Series) -> bool:
    """It takes both the name and the values: a pressure can be 45,000, and a day 3."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
    is_named = not _DATE_WORDS.isdisjoint(map(str.lower, words))
    return is_named and any(low <= numbers.min() and numbers.max() <= high for low, high in _DATE_NUMBERS)


def _is_date(cell: object) -> bool:
    is_object = isinstance(cell, datetime.date | datetime.time | datetime.timedelta)
    return is_object or (isinstance(cell, str) and bool(_DATE.match(cell.strip())))


def unusable_kind(column: pd.Series) -> str | None:
    """What a column holds if it is no quantity. One with numbers among its text is a numeric column with a fault."""
    cells = column.dropna()
    if cells.empty:
        return "no values"
    if isinstance(cells.iloc[0], Unreadable):
        return None
    if column.dtype.kind in "biuf":
        return "dates as numbers" if _holds_dates_as_numbers(str(column.name), cells) else None
    sample = cells.iloc[:100].tolist()
    if 2 * sum(map(_is_date, sample)) > len(sample):
        return "dates or times"
    if any(isinstance(cell, int | float) for cell in cells.tolist()):
        return None
    return None if all(_QUANTITY.fullmatch(str(cell).strip()) for cell in sample) else "text"


def usable_inputs(table: pd.DataFrame, names: Iterable[str], notes: list[str]) -> list[str]:
    kinds = {name: unusable_kind(table[name]) for name in names}
    for name, kind in kinds.items():
        if kind:
            notes.append(f"Left out column {name!r}, which holds {kind}.{_ADVICE.get(kind, '')}")
    return [name for name, kind in kinds.items() if not kind]


def _require_readable(column: pd.Series) -> None:
    if isinstance(column.iloc[0], Unreadable):
        raise DataError(column.iloc[0].reason)


def numeric(column: pd.Series) -> pd.Series:
    """The column as doubles, or an error that names its first cell that is not a number."""
    _require_readable(column)
    if column.dtype.kind not in "biuf":
        for row, cell in column.dropna().items():
            if not isinstance(cell, int | float):
                raise DataError(f"Column {column.name!r} holds {str(cell)[:40]!r} in row {row}, which is not a number.")
    column = column.astype(np.float64)
    for row in column.index[np.isinf(column)]:
        raise DataError(f"Column {column.name!r} has an infinite value in row {row}.")
    return column


def as_labels(column: pd.Series, known: Iterable[object] = ()) -> pd.Series:
    """The column as categories. One that spells a `known` value, as "3" does 3.0, becomes that value."""
    _require_readable(column)
    by_spelling = {clean_name(value): value for value in known}
    by_spelling = {text.removesuffix(".0"): value for text, value in by_spelling.items()} | by_spelling
    texts = {cell: clean_name(cell) for cell in column.dropna().unique()}
    labels = {
        cell: by_spelling.get(text, by_spelling.get(text.removesuffix(".0"), text or None))
        for cell, text in texts.items()
    }
    return column.astype(object).map(labels).astype("category")


def complete_rows(table: pd.DataFrame, skip: bool, notes: list[str]) -> pd.DataFrame:
    gaps = table.isna()
    if not gaps.any(axis=None):
        return table
    places = "; ".join(
        f"{name!r} in {'rows' if missing.sum() > 1 else 'row'} {listing(table.index[missing].tolist(), 5)}"
        for name, missing in gaps.items()
        if missing.any()
    )
    complete = table[~gaps.any(axis=1)]
    if complete.empty:
        raise DataError(f"Every row has a missing value: {places}.")
    if not skip:
        raise DataError(f"Values are missing: {places}. Fill them in, or give --skip-missing.")
    notes.append(f"Skipped {len(table) - len(complete):,} of {len(table):,} rows for missing values: {places}.")
    return complete
