"""The rows of a text table as cells of text, split by Arrow. Which cells are numbers is decided later."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ufosym.cli.layout import WHITESPACE, Layout
from ufosym.cli.numerals import is_number
from ufosym.core.errors import DataError

_BLOCK = 2**22  # Arrow reads in blocks of bytes, and a row must fit in one.
_STAND_IN = "\x1f"  # For a separator outside ASCII, which Arrow does not take.


def split_cells(body: str, layout: Layout) -> pd.DataFrame:
    """The index is each row's number in the file. An empty cell is missing.

    One column more than the table has gathers whatever a row holds beyond them.
    """
    mark = layout.separator if layout.separator.isascii() else _STAND_IN
    content = _unpadded(body.replace(layout.separator, mark).encode(), mark)
    odd: dict[int, dict[int, str]] = defaultdict(dict)  # The rows of each other length, by their numbers.

    def set_aside(row: Any) -> str:
        odd[row.actual_columns][row.number] = row.text
        return "skip"

    try:
        regular = _split(content, mark, layout.length, set_aside)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error):
            raise
        raise DataError(f'A row is over {_BLOCK:,} bytes long. Is a quotation mark (") never closed?') from None
    places = np.arange(1, len(regular[0]) + sum(map(len, odd.values())) + 1)
    width = max(layout.length, len(layout.names))
    parts = [_frame(regular, np.delete(places, [number - 1 for rows in odd.values() for number in rows]), width)]
    for length, rows in odd.items():
        columns = _split("\n".join([*rows.values(), ""]).encode(), mark, length)
        parts.append(_frame(columns, np.array(list(rows)), width))
    cells = pd.concat(parts).sort_index() if odd else parts[0]
    cells.index += layout.start
    if b'"' in content:
        short = [number + layout.start for length in odd if length < layout.length for number in odd[length]]
        _refuse_stray_quotes(cells, mark, short)
    return cells


def _unpadded(content: bytes, mark: str) -> bytes:
    """Arrow takes one space for a separator, and a quotation mark only at the very start of a cell."""
    if mark == WHITESPACE and (content[:1] == b" " or any(gap in content for gap in (b"\t", b"  ", b"\n ", b" \n"))):
        return b"\n".join(b" ".join(line.split()) for line in content.split(b"\n"))
    if mark == WHITESPACE or b'"' not in content or b' "' not in content:
        return content
    start = b"(?<![^\n" + re.escape(mark.encode()) + b"])"
    return re.sub(start + rb' *("[^"]*(?:""[^"]*)*")', rb"\1", content)


def _split(content: bytes, mark: str, length: int, on_odd_row: Callable[[Any], str] | None = None) -> list[Any]:
    names = [str(place) for place in range(length)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        # Only one thread knows the numbers of the rows.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK),
        pyarrow.csv.ParseOptions(
            delimiter=mark, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_odd_row
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    )
    if mark == WHITESPACE or not any(space in content for space in {b" ", b"\t"} - {mark.encode()}):
        return table.columns
    trimmed = map(pc.ascii_trim_whitespace, table.columns)
    return [pc.if_else(pc.equal(column, ""), None, column) for column in trimmed]


def _frame(columns: list[Any], rows: np.ndarray, width: int) -> pd.DataFrame:
    empty = pa.nulls(len(rows), pa.large_string())
    columns = [*columns[:width], *[empty] * (width - len(columns)), pc.coalesce(*columns[width:], empty)]
    table = pa.table(columns, names=[str(place) for place in range(width + 1)])
    cells = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return cells.set_axis(range(width + 1), axis=1).set_axis(rows)


def _refuse_stray_quotes(cells: pd.DataFrame, mark: str, short: list[int]) -> None:
    """A ditto mark, or a quotation mark that is never closed, makes one cell of several, and of the rows between."""
    faulty = []
    for _, column in cells.items():
        for row, cell in column[column.str.contains("\n", regex=False, na=False)].items():
            pieces = re.split(f"[\n{re.escape(mark)}]", cell)
            is_open = not pieces[0].strip() or (row == cells.index[-1] and cell.endswith("\n"))
            if len(pieces) >= cells.shape[1] - 1 and (sum(map(is_number, pieces)) > 1 or is_open):
                faulty.append(row)
        faulty += [row for row, cell in column[short].dropna().items() if "\n" in cell or not cell.strip(f"{mark} ")]
    if faulty:
        raise DataError(
            f'Row {min(faulty)} has a quotation mark (") that joins the cells or rows after it. If it is a ditto mark, '
            "write out the value."
        )


def require_full_rows(cells: pd.DataFrame, names: int) -> None:
    """Between spaces an empty cell leaves no trace, and moves the rest of its row to the left."""
    counts = cells.count(axis=1)
    expected = names or counts.max()
    for row, count in counts[counts < expected].items():
        raise DataError(f"Row {row} has {count} values between spaces, but there are {expected} columns.")
