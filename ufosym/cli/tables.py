"""The one reader of tables: CSV and its relatives, Excel, Parquet and standard input."""

import argparse
import csv
import gzip
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from ufosym.cli.cells import require_full_rows, split_cells
from ufosym.cli.columns import unusable_kind
from ufosym.cli.header import Block, clean_name, count_named
from ufosym.cli.layout import WHITESPACE, find_layout, rows_of
from ufosym.cli.margins import without_margins, without_sums
from ufosym.cli.numerals import Unreadable, is_number, with_numbers
from ufosym.core.errors import DataError, suggestion

_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": WHITESPACE}
_DECIMAL_NAMES = {"point": ".", "comma": ","}
_NUMBER_SAMPLE = 100  # The rows that show whether a column holds only numbers.
_SHEET_SAMPLE = 500  # The rows of each sheet in which a table is looked for.


@dataclass
class TableReader:
    """Reads a file into a DataFrame whose index is each row's number in that file.

    `wanted` names columns that the caller expects, which tells the header from the titles around it. Columns that
    `labels` names stay text. `notes` gathers sentences about whatever was left out. After `read`, `rows` has the
    number of every row below the header, be it data or not.
    """

    wanted: Collection[str] = ()
    labels: Collection[str] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)
    rows: pd.Index = field(init=False)

    @classmethod
    def from_options(
        cls, options: argparse.Namespace, wanted: Collection[str], labels: Collection[str]
    ) -> "TableReader":
        separator = _SEPARATOR_NAMES.get(options.separator, options.separator)
        if separator is not None and (len(separator) != 1 or separator in '"\n\r'):
            raise DataError(f"--separator must be one character, 'tab' or 'space', not {separator!r}.")
        return cls(wanted, labels, separator, _DECIMAL_NAMES.get(options.decimal), options.encoding, options.sheet)

    def read(self, path: str) -> pd.DataFrame:
        # pandas is given bytes, never the path, which it would fetch if it looked like a URL.
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        name = "Standard input" if path == "-" else path
        try:
            table = self._parse(content)
        except DataError:
            raise
        except UnicodeError as error:
            raise DataError(
                f"{name} is not {self.encoding} text ({error}). Give --encoding, such as cp1252 or utf-16."
            ) from None
        except (
            ValueError,
            LookupError,
            SyntaxError,
            EOFError,
            OSError,
            csv.Error,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise DataError(f"{name} cannot be read as a table: {' '.join(str(error).split())}") from None
        if table.empty:
            raise DataError(
                f"{name} has no rows of data. A table has a column for each variable, with its name on top."
            )
        return table

    def _parse(self, content: bytes) -> pd.DataFrame:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        if content.startswith(b"PAR1"):
            return self._parquet(content)
        if content.startswith(b"PK\x03\x04"):
            return self._excel(content)
        if content.startswith(b"\xd0\xcf\x11\xe0"):
            raise DataError("This is an old (.xls) or password-protected Excel file. Save it as .xlsx or CSV.")
        return self._text(io.TextIOWrapper(io.BytesIO(content), self.encoding).read().removeprefix("\ufeff"))

    def _parquet(self, content: bytes) -> pd.DataFrame:
        table = pd.read_parquet(io.BytesIO(content))
        table = table.reset_index(drop=not any(table.index.names))
        table.index += 1
        self.rows, names = table.index, [clean_name(name) for name in table.columns]
        table = table.set_axis(range(len(names)), axis=1)
        for place, column in table.items():
            if pd.api.types.infer_dtype(column) in ("decimal", "boolean", "integer", "floating"):
                table[place] = column.astype("float64")
        return self._named(table, names, None)

    def _excel(self, content: bytes) -> pd.DataFrame:
        if "xl/workbook.xml" not in zipfile.ZipFile(io.BytesIO(content)).namelist():
            raise DataError("This is a zip archive or a document, not an .xlsx workbook. Unpack it, or save it as CSV.")
        with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
            sheets = book.sheet_names
            if self.sheet is not None and self.sheet not in sheets:
                raise DataError(f"There is no sheet called {self.sheet!r}.{suggestion(self.sheet, sheets)}")
            blocks = {
                sheet: Block(_grid(book, sheet), self.wanted)
                for sheet in (sheets if self.sheet is None else [self.sheet])
            }
            ranks = {name: (count_named(b.names, self.wanted), bool(b.usual.numbers)) for name, b in blocks.items()}
            sheet = max(ranks, key=ranks.__getitem__)
            if list(ranks.values()).count(ranks[sheet]) > 1:
                self.notes.append(f"Read the sheet {sheet!r}; --sheet chooses another.")
            cells = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False, na_values=[""])
        cells.index += 1
        return self._tidy(cells.iloc[blocks[sheet].start :], blocks[sheet].names, None)

    def _text(self, text: str) -> pd.DataFrame:
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise DataError(f"Line {line} holds a NUL character. If the file is UTF-16, give --encoding utf-16.")
        layout = find_layout(text, self.wanted, self.separator)
        body = rows_of(text, layout, self.notes)
        if body == "\n":
            return pd.DataFrame()
        return self._tidy(split_cells(body, layout), layout.names, layout.separator)

    def _tidy(self, cells: pd.DataFrame, names: list[str], separator: str | None) -> pd.DataFrame:
        self.rows, is_filled = cells.index, cells.notna().any(axis=1)
        labels = {place for place, name in enumerate(names) if count_named([name], self.labels)}
        cells = without_margins(cells if is_filled.all() else cells[is_filled], labels, self.notes)
        if separator == WHITESPACE:
            require_full_rows(cells, len(names))
        return without_sums(self._named(cells, names, separator), self.notes)

    def _named(self, cells: pd.DataFrame, names: list[str], separator: str | None) -> pd.DataFrame:
        """The columns that have a name, with their numbers read."""
        if not names:
            cells = cells.dropna(axis=1, how="all")
            self.notes.append(f"The file has no header, so its columns are called x0 to x{cells.shape[1] - 1}.")
            names = [f"x{place}" for place in range(cells.shape[1])]
        names = ["" if re.fullmatch(r"Unnamed: \d+", name) else name for name in names]  # pandas's word for none.
        self._check_unnamed(cells, names)
        places = {
            name: [place for place, other in enumerate(names) if other == name] for name in dict.fromkeys(names) if name
        }
        table = cells.iloc[:, [own[0] for own in places.values()]].set_axis(list(places), axis=1)
        labels = [name for name in places if count_named([name], self.labels)]
        table = pd.concat([with_numbers(table.drop(columns=labels), self.decimal, separator), table[labels]], axis=1)
        for name, own in places.items():
            if len(own) > 1 and (name in labels or _may_be_inputs(cells.iloc[:, own], name)):
                table[name] = Unreadable(
                    f"Two columns are called {name!r}. Rename one, or leave both out with --ignore."
                )
        return table[list(places)]

    def _check_unnamed(self, cells: pd.DataFrame, names: list[str]) -> None:
        """A value beyond the last name is a remark, or else shows that a separator in a cell has shifted its row."""
        last = max((place for place, name in enumerate(names) if name), default=-1)
        ends_in_numbers = all(map(is_number, cells.iloc[:_NUMBER_SAMPLE, last]))
        for place in range(cells.shape[1]):
            if (place <= last and names[place]) or (values := cells.iloc[:, place].dropna()).empty:
                continue
            for row, value in values.items() if place > last else ():
                if is_number(value) or not ends_in_numbers:
                    raise DataError(
                        f"Row {row} has a value in column {place + 1}, but the header names only {last + 1}. "
                        "Name every column, row labels too, or look for a separator inside a number or text."
                    )
            self.notes.append(f"Left out column {place + 1}, which has no name.")


def _grid(book: pd.ExcelFile, sheet: str) -> list[list[object]]:
    return (
        pd.read_excel(book, sheet, header=None, dtype=object, nrows=_SHEET_SAMPLE, na_filter=False).to_numpy().tolist()
    )


def _may_be_inputs(namesakes: pd.DataFrame, name: str) -> bool:
    """Whether any of the columns of one name holds quantities."""
    columns = (with_numbers(column.to_frame(name), None, None)[name] for _, column in namesakes.items())
    return any(unusable_kind(column) in (None, "dates as numbers") for column in columns)
