"""Numbers as people and spreadsheets write them: decimal commas, thousands marks and typographic signs."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

MISSING = frozenset({"", "-", "--", "?", ".", "NA", "N/A", "n/a", "na", "#N/A", "None", "<NA>", "\\N"})
MISSING |= {"NaN", "nan", "-nan", "NAN", "null", "NULL"}
_EXPONENT = r"(?:[eEdD][+-]?[0-9]+)?"


def _numeral(decimal: str, grouping: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping} '][0-9]{{3}})+)"
    return f"[+-]?(?:(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}|[iI]nf(?:inity)?)"


# By the decimal mark. 1,234 and 1.234 match both.
_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_OTHER_MARK = {".": ",", ",": "."}
_ANY_NUMERAL = re.compile("|".join(_NUMERALS.values()))
_TRUTHS = {"true": "1", "false": "0"}
_ACCOUNTING = re.compile(r"\(([0-9.,' ]+)\)|([0-9.,' ]+)-")


@dataclass(frozen=True)
class Unreadable:
    """Fills a column that cannot be read. Only a command that uses the column fails, with this `reason`."""

    reason: str


def _tidy(text: str) -> str:
    """Plain digits and signs. Superscripts stay as they are: 10² is not 102."""
    if not text.isascii():
        text = "".join(str(unicodedata.decimal(mark, " " if mark.isspace() else mark)) for mark in text)
        text = text.translate(str.maketrans("−–－＋．，’", "---+.,'"))
    negative = _ACCOUNTING.fullmatch(text := text.strip())
    return "-" + (negative[1] or negative[2]).strip() if negative else _TRUTHS.get(text.lower(), text)


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return _ANY_NUMERAL.fullmatch(_tidy(cell)) is not None
    return isinstance(cell, int | float) and cell == cell


def _spellings(column: pd.Series) -> pd.DataFrame:
    """The cells that are text, tidied, and for each decimal mark whether they are numbers with it."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column[[isinstance(cell, str) for cell in column]]
    text = column.dropna().astype("string[pyarrow]").str.strip()
    unusual = text.str.contains(r"[^0-9.,eE+-]|-$")
    text[unusual] = text[unusual].map({cell: _tidy(cell) for cell in text[unusual].unique()}).astype(text.dtype)
    return pd.DataFrame({"text": text, **{mark: text.str.fullmatch(pattern) for mark, pattern in _NUMERALS.items()}})


def _doubles(text: pd.Series) -> pd.Series:
    """Arrow rounds correctly, so a double that was written with 17 digits comes back as itself."""
    return pd.Series(pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False), text.index)


def _plain_numbers(column: pd.Series) -> pd.Series | None:
    try:
        return _doubles(column) if isinstance(column.dtype, pd.StringDtype) else None
    except pa.ArrowInvalid:
        return None


def _has_comma(cells: pd.DataFrame) -> bool:
    return bool((cells["text"].str.contains(",", regex=False) & (cells["."] | cells[","])).any())


def _proven_marks(spellings: Collection[pd.DataFrame]) -> set[str]:
    """The decimal marks that some cell can only be read with."""
    return {mark for cells in spellings for mark, other in _OTHER_MARK.items() if (cells[mark] & ~cells[other]).any()}


def _shows_grouping(cells: pd.DataFrame, mark: str) -> bool:
    """Whether some cell, such as 1.234,5 or 1.234.567, can only be read with the other mark between its thousands."""
    other = _OTHER_MARK[mark]
    return bool((cells[mark] & ~cells[other] & cells["text"].str.contains(other, regex=False)).any())


def _decimal_mark(
    cells: pd.DataFrame, in_file: set[str], grouped: set[str], presumed: str | None, quoted: bool
) -> str | None:
    """None if the column is ambiguous. A decimal comma elsewhere does not make 1.250 into 1250: tables mix sources."""
    marks = _proven_marks([cells]) or in_file or {presumed} - {None}
    mark = next(iter(marks)) if len(marks) == 1 else None
    if not _has_mark(cells, "[.,]").any():
        return mark or "."
    if mark is None or not _has_mark(cells, f"[{_OTHER_MARK[mark]}]").any():
        return mark
    return mark if mark in grouped or (quoted and in_file == {"."}) else None


def _has_mark(cells: pd.DataFrame, pattern: str) -> pd.Series:
    return (cells["."] | cells[","]) & cells["text"].str.contains(pattern)


def _ambiguity(name: str, cells: pd.DataFrame) -> Unreadable:
    marked = cells[_has_mark(cells, "[.,]")]
    row = (marked["."] & marked[","]).idxmax()
    return Unreadable(
        f"Column {name!r} holds {marked['text'][row]!r} in row {row}, and the file does not show whether that mark is "
        "for decimals or for thousands. Give --decimal point or --decimal comma."
    )


def with_numbers(table: pd.DataFrame, decimal: str | None, separator: str | None) -> pd.DataFrame:
    """The table with each cell that spells a number turned into it. A column with no other text becomes numeric.

    Without `decimal`, a column's own cells decide the mark, then the rest of the file, then the `separator`.

    >>> with_numbers(pd.DataFrame({"a": ["1.234", "1.200,5"], "b": ["0,125", "−2"]}), None, ";")
            a      b
    0  1234.0  0.125
    1  1200.5 -2.000
    """
    presumed = None if separator == ";" else "."
    table = table.copy(deep=False)
    worded = [name for name, kind in table.dtypes.items() if kind.kind == "O" and kind != "category"]
    plain = {name: numbers for name in worded if (numbers := _plain_numbers(table[name])) is not None}
    spellings = {name: _spellings(table[name]) for name in worded if name not in plain}
    if (decimal or presumed) == "." and not any(_has_comma(cells) for cells in spellings.values()):
        for name, numbers in plain.items():  # The usual file, and ten times quicker.
            table[name] = numbers
    else:
        spellings |= {name: _spellings(table[name]) for name in plain}
    in_file = _proven_marks(spellings.values())
    grouped = {mark for mark in in_file if any(_shows_grouping(cells, mark) for cells in spellings.values())}
    for name, cells in spellings.items():
        # Between commas, "1,250" beside 2.5 is how a spreadsheet writes thousands.
        mark = decimal or _decimal_mark(cells, in_file, grouped, presumed, quoted=separator == ",")
        if mark is None:
            table[name] = _ambiguity(name, cells)
            continue
        text = cells["text"][cells[mark]].str.replace("[, ']" if mark == "." else "[. ']", "", regex=True)
        text = text.str.replace(mark, ".").str.replace("[dD]", "e", regex=True)
        table[name] = _merged(table[name], _doubles(text), cells.index[cells["text"].isin(MISSING)])
    return table


def _merged(column: pd.Series, numbers: pd.Series, blanks: pd.Index) -> pd.Series:
    if len(numbers) + len(blanks) == column.count():
        return numbers.reindex(column.index)
    column = column.astype(object)
    column.loc[numbers.index], column.loc[blanks] = numbers, np.nan
    numeric = all(isinstance(cell, int | float) for cell in column.dropna())
    return column.astype(np.float64) if numeric else column
