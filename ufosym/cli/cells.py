"""The rows of a text table as cells of text. Which are numbers, and with what decimal mark, is decided later."""

import io
import re

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ufosym.cli.layout import WHITESPACE, Layout
from ufosym.core.errors import DataError


def split_cells(body: str, layout: Layout, start: int) -> pd.DataFrame:
    """The index is each row's number in a file that has `start` lines before `body`. An empty cell is missing."""
    cells = _regular_cells(body, layout)
    if cells is None:
        cells = _any_cells(body, layout, start)
    cells.index += start
    if layout.separator == WHITESPACE:
        _require_full_rows(cells, len(layout.names))
    return cells


def _regular_cells(body: str, layout: Layout) -> pd.DataFrame | None:
    """Arrow is ten times quicker than pandas, but takes only rows of one length, with no padding or open quote."""
    mark = layout.separator
    is_padded = " " in body and (body[0] == " " or f"{mark} " in body or "\n " in body)
    if is_padded or (mark == WHITESPACE and "\t" in body) or not mark.isascii() or body.count('"') % 2:
        return None
    names = [str(place) for place in range(layout.width)]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=mark, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    cells = table.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    return cells.set_axis(range(layout.width), axis=1).set_axis(range(1, len(cells) + 1))


def _any_cells(body: str, layout: Layout, start: int) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(("\n" + body).encode()),  # After an empty first line, no long row is taken for an index.
            sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
            names=range(layout.width + 1),
            dtype="string[pyarrow]",
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        reason = re.sub(r"(?<=line )\d+|(?<=row )\d+", lambda line: str(int(line[0]) + start - 1), str(error))
        raise DataError(f"The rows do not line up: {reason.split('C error: ')[-1].strip()}.") from None


def _require_full_rows(cells: pd.DataFrame, names: int) -> None:
    """Between spaces an empty cell leaves no trace, and moves the rest of its row to the left."""
    counts = cells.count(axis=1)
    counts = counts[counts > 0]
    expected = names or counts.max()
    for row, count in counts[counts < expected].items():
        raise DataError(f"Row {row} has {count} values between spaces, but there are {expected} columns.")
