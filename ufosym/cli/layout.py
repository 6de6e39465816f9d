"""How a text table is laid out: its separator, its header, and which of its lines are no rows."""

import csv
import re
from collections.abc import Collection, Sequence
from itertools import islice
from typing import NamedTuple

from ufosym.cli.header import Block, Pattern, count_named

WHITESPACE = " "
_SEPARATORS = ("\t", ";", "|", ",")
# The layout is found from the top of the file, which must reach past any notes that stand above the table.
_SAMPLE_CHARACTERS, _SAMPLE_LINES_BEYOND = 30_000, 20
_DECORATION = r"```.*|sep=.|[ \t|:+=-]*[=-]{3}[ \t|:+=-]*"
_NO_ROW = re.compile(rf"^(?:#(?: .*)?|{_DECORATION})$", re.MULTILINE)
_BROKEN_CELL = re.compile(r'(?<![^\n,;\t|])"[^"\n]*(?:\n[^"\n]*){1,4}"(?![^\n,;\t|])')


class Layout(NamedTuple):
    """`start` lines come before the rows, which mostly have `length` cells. `names` is empty if there is no header.

    `numeric` has the places of the columns of numbers.
    """

    separator: str
    start: int
    names: list[str]
    length: int
    numeric: frozenset[int]


def split_line(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == WHITESPACE else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _first_lines(text: str) -> list[str]:
    count = text.count("\n", 0, _SAMPLE_CHARACTERS) + _SAMPLE_LINES_BEYOND
    return [line[0].removesuffix("\n") for line in islice(re.finditer(".+\n?|\n", text), count)]


def _joined_cells(lines: list[str]) -> list[str]:
    """A name with a line break, in quotes, moves with its row to the last of its lines. The others stay, empty."""
    marked = _BROKEN_CELL.sub(lambda cell: cell[0].replace("\n", "\0"), "\n".join(lines))
    return [part for line in marked.split("\n") for part in (*[""] * line.count("\0"), line.replace("\0", " "))]


def _block(lines: Sequence[str], separator: str, wanted: Collection[str]) -> Block:
    bare = [line.removeprefix("#") for line in lines]  # NumPy writes its header after a #.
    grid = [split_line(line, separator) for line in bare]
    block = Block(grid, wanted, separator == WHITESPACE)
    if separator != WHITESPACE or (block.names and block.is_aligned):
        return block
    # Names that hold spaces, as in `time (s)   y`, may be set further apart than their words.
    wide = [
        row if own.numbers else re.split(r"\s\s+", line.strip()) for row, own, line in zip(grid, block.patterns, bare)
    ]
    other = Block(wide, wanted, spaced=True)
    return other if other.is_aligned and count_named(other.names, wanted) else block


def _rank(block: Block, separator: str) -> tuple[int, ...]:
    """How well a separator explains the lines."""
    rows = [row for row in block.patterns[block.start :] if row.extent]
    is_numeric = 2 * sum(bool(row.numbers) for row in rows) > len(rows)
    is_named = count_named(block.names, block.wanted) > 0
    # Spaces also occur inside names and labels, so they separate only where nothing else does.
    is_likely = separator != WHITESPACE or not block.usual.words
    splits = is_numeric and block.length > 1
    return (
        is_named and is_numeric,
        is_named,
        block.is_aligned,
        splits,
        is_likely,
        separator == "\t",
        len(block.usual.numbers),
        -len(block.usual.words),
    )


def find_layout(text: str, wanted: Collection[str], separator: str | None = None) -> Layout:
    """
    >>> find_layout("Trial 3, repeated\\nx;y\\n1,5;2,5", ["y"])
    Layout(separator=';', start=2, names=['x', 'y'], length=2, numeric=frozenset({0, 1}))
    """
    raw = _first_lines(text)
    lines = _joined_cells(["" if re.fullmatch(_DECORATION, line) else line for line in raw])
    present = [mark for mark in _SEPARATORS if mark == "\t" or any(mark in line for line in lines)]
    blocks = {mark: _block(lines, mark, wanted) for mark in ([separator] if separator else [*present, WHITESPACE])}
    mark = max(blocks, key=lambda mark: _rank(blocks[mark], mark))
    block = blocks[mark]
    start, numeric = block.start, block.usual.numbers
    if block.names and start < len(lines) and re.fullmatch(_DECORATION, raw[start]):
        start += 1  # A rule under the names belongs to the header.
    plain = [row for row, line in zip(block.patterns[start:], lines[start:]) if row.numbers and line[0] != "#"]
    if not any(0 in row.numbers for row in plain):  # A first cell such as `# 1` is a label.
        numeric -= {0}
    return Layout(mark, start, block.names, max(block.length, 1), numeric)


def rows_of(text: str, layout: Layout, notes: list[str]) -> str:
    """The text below the header, up to its last row."""
    body = _without_comments(text[sum(len(line) + 1 for line in _first_lines(text)[: layout.start]) :], layout, notes)
    is_tidy = body.endswith("\n") and body[-2:-1].strip()  # A large text is slow to copy.
    return body if is_tidy else body.rstrip(" \n") + "\n"


def _without_comments(body: str, layout: Layout, notes: list[str]) -> str:
    """Comments and rules become empty lines, so that the rows keep their numbers."""
    marks = ("#", "```", "---", "===", "sep=")
    if not any(mark[0] in body and mark in body for mark in marks):  # One character is found faster.
        return body
    commented_out = []

    def blanked(line: re.Match[str]) -> str:
        cells = split_line(line[0].removeprefix("#"), layout.separator)
        numbers = Pattern.of(cells).numbers
        if not (line[0].startswith("#") and len(cells) == layout.length and numbers & layout.numeric):
            return ""
        # In a column of labels, `# 1` is a label. Before a value, or a label of another kind, the # hides the row.
        if 0 not in layout.numeric and layout.separator != WHITESPACE and re.match(r"# +\d", line[0]):
            return line[0]
        commented_out.append(line[0])
        return ""

    body = _NO_ROW.sub(blanked, body)
    if commented_out:
        notes.append(
            f"Left out {len(commented_out):,} row(s) that a # marks as comments, first: {commented_out[0][:60]}"
        )
    return body
