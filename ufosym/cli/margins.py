"""Rows at the top and foot of a table that are not data: units, remarks, totals. Each gets a note."""

import re
from collections.abc import Set
from itertools import takewhile

import numpy as np
import pandas as pd

from ufosym.cli.header import Pattern, usual_pattern

_MOST_ROWS = 12
_TOTAL = r"(grand |sub)?(totals?|totale|sum|summe|somme|suma|gesamt|mean|average|avg|mittelwert|moyenne|promedio)\W*"
# These are also names and places, so they count only beside a total.
_STATISTIC = (
    _TOTAL + r"|(n|count|median|min(imum)?|max(imum)?|range|var(iance)?|cv|sd|sem?|st(andar)?d\W*(dev|err)?\w*)\W*"
)


def _is_remark(row: Pattern, numeric: Set[int], labels: Set[int]) -> bool:
    """Where the table has its numbers, this row has words or nothing. A label alone is data with missing values."""
    if row.words & numeric:
        return not row.numbers & numeric
    return not row.numbers and not row.words & labels


def _label(cells: pd.DataFrame, row: list[object], pattern: str) -> str | None:
    """A cell that matches, unless it is just one of its column's usual labels."""
    for place, cell in enumerate(row):
        if isinstance(cell, str) and re.fullmatch(pattern, cell.strip(), re.IGNORECASE):
            return cell if (cells.iloc[:, place] == cell).sum() == 1 else None
    return None


def _rows(cells: pd.DataFrame) -> list[list[object]]:
    return cells.to_numpy(object, na_value=None).tolist()


def without_margins(cells: pd.DataFrame, labels: Set[int], notes: list[str]) -> pd.DataFrame:
    """`labels` has the places of the columns that the caller reads as categories."""
    head, foot = _rows(cells.iloc[:_MOST_ROWS]), _rows(cells.iloc[::-1].iloc[:_MOST_ROWS])
    above, below = [*map(Pattern.of, head)], [*map(Pattern.of, foot)]
    numeric = usual_pattern(above).numbers | usual_pattern(below[::-1]).numbers
    top = len([*takewhile(lambda row: _is_remark(row, numeric, labels), above)])
    remarks = len([*takewhile(lambda row: _is_remark(row, numeric, labels) and bool(row.words), below)])
    if not numeric or top == len(head) or remarks == len(foot):
        return cells
    for number, row in [*zip(cells.index, head[:top]), *zip(cells.index[::-1], foot[:remarks])]:
        words = ", ".join(str(cell) for cell in row if cell is not None)
        notes.append(f"Left out row {number}, which holds no numbers: {words[:60]}")
    cells = cells.iloc[top : len(cells) - remarks]
    marks = [*takewhile(bool, (_label(cells, row, _STATISTIC) for row in foot[remarks:]))]
    if len(marks) == len(cells) or not any(re.fullmatch(_TOTAL, str(word).strip(), re.IGNORECASE) for word in marks):
        return cells
    notes += [f"Left out row {number}, which is marked {word!r}." for number, word in zip(cells.index[::-1], marks)]
    return cells.iloc[: -len(marks)]


def without_sums(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Less a last row that adds up the rows above it. One of a doubling series does too, but so does the row before."""
    numbers = table.select_dtypes("number")
    if len(numbers) < 5 or numbers.shape[1] < 2:
        return table
    numbers = numbers.loc[:, numbers.iloc[-1].notna()]
    with np.errstate(all="ignore"):
        last, before = numbers.iloc[-1], numbers.iloc[-2]
        above = numbers.iloc[:-2].sum()
        is_sum = np.allclose(last, above + before.fillna(0), rtol=1e-4, atol=0)
        if not (is_sum and last.any()) or np.allclose(before, above, rtol=0.01, atol=0):
            return table
    notes.append(f"Left out row {table.index[-1]}, which holds the sums of the rows above it.")
    return table.iloc[:-1]
