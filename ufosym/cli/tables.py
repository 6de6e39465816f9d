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
from itertools import islice
from pathlib import Path

import pandas as pd

from ufosym.cli.cells import split_cells
from ufosym.cli.layout import HEAD, WHITESPACE, clean_name, find_header, find_layout, names_any
from ufosym.cli.margins import without_margins, without_sums
from ufosym.cli.numerals import is_number, with_numbers
from ufosym.core.errors import DataError, suggestion

_SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": WHITESPACE}
_DECIMAL_NAMES = {"point": ".", "comma": ","}
_NOT_DATA = re.compile(r"^(?:```.*|#(?: .*)?|sep=.|[ \t|:+=-]*[=-]{3}[ \t|:+=-]*)$", re.MULTILINE)
_BROKEN_CELL = re.compile(r'(?<![^\n,;\t|])"[^"\n]*(?:\n[^"\n]*){1,4}"(?![^\n,;\t|])')


@dataclass
class TableReader:
    """Reads a file into a DataFrame whose index is each row's number in that file.

    `wanted` names columns that the caller expects, which tells the header from the titles around it. Columns that
    `labels` names stay text. `notes` gathers sentences about whatever was left out.
    """

    wanted: Collection[str] = ()
    labels: Collection[str] = ()
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)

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
        table = self._named(table, [clean_name(name) for name in table.columns])
        for name, column in table.items():
            if pd.api.types.infer_dtype(column) in ("decimal", "boolean", "integer", "floating"):
                table[name] = column.astype("float64")
        return self._with_numbers(table, ".")

    def _excel(self, content: bytes) -> pd.DataFrame:
        if "xl/workbook.xml" not in zipfile.ZipFile(io.BytesIO(content)).namelist():
            raise DataError("This is a zip archive or a document, not an .xlsx workbook. Unpack it, or save it as CSV.")
        with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
            sheets = book.sheet_names
            if self.sheet is not None and self.sheet not in sheets:
                raise DataError(f"There is no sheet called {self.sheet!r}.{suggestion(self.sheet, sheets)}")
            found = []
            for sheet in sheets if self.sheet is None else [self.sheet]:
                grid = (
                    pd.read_excel(book, sheet, header=None, dtype=object, nrows=HEAD, na_filter=False)
                    .to_numpy()
                    .tolist()
                )
                header = find_header(grid, self.wanted)
                names = [] if header is None else [clean_name(cell) for cell in grid[header]]
                has_numbers = any(is_number(cell) for row in grid for cell in row)
                found.append(((names_any(names, self.wanted), has_numbers), sheet, header, names))
            rank, sheet, header, names = max(found, key=lambda choice: choice[0])
            if sum(choice[0] == rank for choice in found) > 1:
                self.notes.append(f"Read the sheet {sheet!r}; --sheet chooses another.")
            cells = pd.read_excel(book, sheet, header=None, dtype=object, keep_default_na=False, na_values=[""])
        cells.index += 1
        return self._tidy(cells if header is None else cells.iloc[header + 1 :], names, ".")

    def _text(self, text: str) -> pd.DataFrame:
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise DataError(f"Line {line} holds a NUL character. If the file is UTF-16, give --encoding utf-16.")
        lines = [line.rstrip("\n") for line in islice(io.StringIO(text[:10_000_000]), HEAD)]
        heads = ["" if _NOT_DATA.match(line) and not line.startswith("#") else line for line in lines]
        layout = find_layout(_joined_cells(heads), self.wanted, self.separator)
        start = 0 if layout.header is None else layout.header + 1
        body = text[sum(len(line) + 1 for line in lines[:start]) :]
        if any(
            mark[0] in body and mark in body for mark in ("#", "```", "---", "===", "sep=")
        ):  # One character is found faster.
            body = _NOT_DATA.sub("", body)  # The lines stay, empty, so that the rows keep their numbers.
        if not body.strip():
            return pd.DataFrame()
        cells = split_cells(body, layout, start)
        return self._tidy(cells, layout.names, None if layout.separator == ";" else ".")

    def _tidy(self, cells: pd.DataFrame, names: list[str], presumed: str | None) -> pd.DataFrame:
        is_filled = cells.notna().any(axis=1)
        table = self._named(without_margins(cells if is_filled.all() else cells[is_filled], self.notes), names)
        return without_sums(self._with_numbers(table, presumed), self.notes)

    def _with_numbers(self, table: pd.DataFrame, presumed: str | None) -> pd.DataFrame:
        labels = [name for name in table if names_any([name], self.labels)]
        numbers = with_numbers(table.drop(columns=labels), self.decimal, presumed)
        return pd.concat([numbers, table[labels]], axis=1)[table.columns]

    def _named(self, cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        if not names:
            cells = cells.dropna(axis=1, how="all")
            self.notes.append(f"The file has no header, so its columns are called x0 to x{cells.shape[1] - 1}.")
            return cells.set_axis([f"x{place}" for place in range(cells.shape[1])], axis=1)
        kept = [
            place for place, name in enumerate(names) if name and not re.fullmatch(r"Unnamed: \d+", name)
        ]  # pandas's word.
        last = max(place for place, name in enumerate(names) if name)
        for place in sorted(set(range(cells.shape[1])) - set(kept)):
            values = cells.iloc[:, place].dropna()
            if len(values) and place > last:
                raise DataError(
                    f"Row {values.index[0]} has a value in column {place + 1}, but the header names only "
                    f"{last + 1}. Name every column, row labels too, or look for a separator inside a number or text."
                )
            if len(values):
                self.notes.append(f"Left out column {place + 1}, which has no name.")
        table = cells.iloc[:, kept].set_axis([names[place] for place in kept], axis=1)
        if table.columns.has_duplicates:
            raise DataError(f"Two columns are called {table.columns[table.columns.duplicated()][0]!r}.")
        return table


def _joined_cells(lines: list[str]) -> list[str]:
    """A name with a line break, in quotes, moves with its row to the last of its lines. The others stay, empty."""
    marked = _BROKEN_CELL.sub(lambda cell: cell[0].replace("\n", "\0"), "\n".join(lines))
    return [part for line in marked.split("\n") for part in (*[""] * line.count("\0"), line.replace("\0", " "))]
