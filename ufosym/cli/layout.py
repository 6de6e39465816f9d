"""Where the table is in a file: its separator, and the row that names its columns."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ufosym.cli.numerals import MISSING, is_number

Grid = Sequence[Sequence[object]]
WHITESPACE = " "
HEAD = 200  # The rows that are looked at.
_SEPARATORS = ("\t", ";", "|", ",")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))  # They come with text pasted from the web.


class Layout(NamedTuple):
    """`header` is the place of the row of names, if there is one; `width` is the most cells in any row."""

    separator: str
    header: int | None
    names: list[str]
    width: int


def clean_name(cell: object) -> str:
    text = "" if _is_empty(cell) else unicodedata.normalize("NFC", str(cell))
    return " ".join(text.translate(_INVISIBLE).split())


def _is_empty(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or cell != cell


def _extent(row: Sequence[object]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if not _is_empty(cell)), default=0)


def _usual(counts: Collection[int]) -> int:
    """The commonest count above zero; the greatest of those that tie."""
    tally = Counter(count for count in counts if count)
    return max(tally, key=lambda count: (tally[count], count), default=0)


def names_any(row: Sequence[object], wanted: Collection[str]) -> bool:
    return not {clean_name(name).casefold() for name in wanted}.isdisjoint(clean_name(cell).casefold() for cell in row)


def find_header(grid: Grid, wanted: Collection[str]) -> int | None:
    """The row above the numbers that holds a wanted name, or else the fullest. Titles and metadata come before it.

    >>> find_header([["Run 7"], ["Rows", "2"], ["t", "v"], ["s", "m/s"], ["1", "2"], ["3", "4"]], ["V"])
    2
    """
    numbers = [sum(map(is_number, row)) for row in grid]
    usual = _usual(numbers)
    first_data = next((place for place, count in enumerate(numbers) if count >= usual > 0), len(grid))
    filled = {place: sum(not _is_empty(cell) for cell in row) for place, row in enumerate(grid)}
    named = [place for place, row in enumerate(grid) if names_any(row, wanted)]
    if named:
        named = [place for place in named if place <= first_data] or named[:1]
        return max(named, key=lambda place: (filled[place], place))
    worded = [
        place
        for place, row in enumerate(grid[:first_data])
        if filled[place] >= usual and any(clean_name(cell) not in MISSING and not is_number(cell) for cell in row)
    ]
    return max(worded, key=filled.__getitem__, default=None)


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == WHITESPACE else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _rank(grid: Grid, separator: str, wanted: Collection[str]) -> tuple[tuple[int, ...], int | None]:
    """How well a separator explains the lines, and their header under it."""
    header = find_header(grid, wanted)
    body = grid if header is None else grid[header + 1 :]
    width = _usual([_extent(row) for row in body])
    splits = _usual([len(row) for row in body or grid]) > 1
    named = header is not None and names_any(grid[header], wanted)
    aligned = header is None or _extent(grid[header]) >= width
    cells = [cell for row in body for cell in row if not _is_empty(cell)]
    numbers = sum(map(is_number, cells))
    # Spaces also occur inside names and labels, so they separate only where nothing else does.
    return (named, aligned, splits and numbers > 0, separator != WHITESPACE or numbers == len(cells), numbers), header


def find_layout(lines: Sequence[str], wanted: Collection[str], separator: str | None = None) -> Layout:
    """The layout of a text table, from its first lines.

    >>> find_layout(["Trial 3, repeated", "x;y", "1,5;2,5"], ["y"])
    Layout(separator=';', header=1, names=['x', 'y'], width=2)
    """
    choices = []
    for mark in [separator] if separator else (*_SEPARATORS, WHITESPACE):
        grid = [_split(line.removeprefix("#"), mark) for line in lines]  # NumPy writes its header after a #.
        rank, header = _rank(grid, mark, wanted)
        names = [] if header is None else [clean_name(cell) for cell in grid[header]]
        choices.append((rank, Layout(mark, header, names, max(map(len, grid[header or 0 :]), default=0))))
    return max(choices, key=lambda choice: choice[0])[1]
