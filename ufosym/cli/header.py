"""Finds the table in a grid of cells: first the block of numbers, then the row above it that names its columns."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ufosym.cli.numerals import MISSING, is_number

Row = Sequence[object]
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))  # They come with text pasted from the web.
_COMMENT_SIGNS = ("%", "//", "!", ";", "*")


def _is_empty(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell is None or cell != cell


def clean_name(cell: object) -> str:
    text = "" if _is_empty(cell) else unicodedata.normalize("NFC", str(cell))
    return " ".join(text.translate(_INVISIBLE).split())


def count_named(row: Row, wanted: Collection[str]) -> int:
    """How many of the wanted names the row holds, in any case."""
    return len({clean_name(name).casefold() for name in wanted} & {clean_name(cell).casefold() for cell in row})


class Pattern(NamedTuple):
    """The places of a row's numbers and of its words. `extent` reaches to its last cell that is not empty."""

    numbers: frozenset[int]
    words: frozenset[int]
    extent: int

    @classmethod
    def of(cls, row: Row) -> "Pattern":
        filled = [place for place, cell in enumerate(row) if not _is_empty(cell)]
        numbers = frozenset(place for place in filled if is_number(row[place]))
        words = frozenset(place for place in filled if place not in numbers and str(row[place]).strip() not in MISSING)
        return cls(numbers, words, filled[-1] + 1 if filled else 0)


def usual_pattern(patterns: Sequence[Pattern]) -> Pattern:
    """That of the rows of data. Prose with a few numbers in it counts for little, and so do the rows near the top."""
    votes = Counter[Pattern]()
    for place, pattern in enumerate(patterns, 1):
        if count := len(pattern.numbers):
            votes[pattern] += place * count**2 / (count + len(pattern.words))  # type: ignore[assignment]
    votes = votes or Counter(pattern for pattern in patterns[::-1] if pattern.extent)
    return max(votes, key=votes.__getitem__, default=Pattern.of([]))


class Block:
    """The table in a grid. `names` is empty if it has no header, and its rows begin at `start`.

    With `spaced`, spaces separate the cells, so that a row of the table has neither more nor fewer than the others.

    >>> block = Block([["Run", "7"], ["y", "is", "the", "stretch"], ["Data:", "y", "x"], ["1", "2"]], ["Y"], True)
    >>> block.names, block.start
    (['y', 'x'], 3)
    """

    def __init__(self, grid: Sequence[Row], wanted: Collection[str], spaced: bool = False) -> None:
        self.grid, self.wanted, self.spaced = grid, wanted, spaced
        self.patterns = [Pattern.of(row) for row in grid]
        self.usual = usual_pattern(self.patterns)
        self.length = next((len(row) for row, own in zip(grid[::-1], self.patterns[::-1]) if own == self.usual), 0)
        self._data = [place for place, pattern in enumerate(self.patterns) if self._is_data(pattern)]
        header = self._named_header()
        header = self._unnamed_header() if header is None else header
        self.names = [] if header is None else self._names(header)
        self.start = self._bare_start() if header is None else header + 1
        self.is_aligned = header is None or self._is_aligned(header)

    def _is_data(self, row: Pattern) -> bool:
        numeric = self.usual.numbers
        has_length = not self.spaced or row.extent == self.usual.extent
        return has_length and bool(row.numbers & numeric) and not row.words & numeric

    def _names(self, place: int) -> list[str]:
        """Without a label that stands before them, as in `Data:  y  x`."""
        names = [clean_name(cell) for cell in self.grid[place]]
        surplus = self.patterns[place].extent - self.length
        if 0 < surplus < len(names) and (names[surplus - 1].endswith(":") or names[surplus - 1] in _COMMENT_SIGNS):
            return names[surplus:]
        if names and not count_named(names[:1], self.wanted) and count_named(names[0].split(": ")[1:], self.wanted):
            return [names[0].rpartition(": ")[2], *names[1:]]
        return names

    def _is_aligned(self, place: int) -> bool:
        extent = Pattern.of(self._names(place)).extent
        return extent == self.usual.extent if self.spaced else extent >= self.usual.extent

    def _named_header(self) -> int | None:
        """Of the rows that hold a wanted name, one that lines up with the numbers and has the most such names."""
        data, ranks = set(self._data), {}
        for place, pattern in enumerate(self.patterns):
            if (pattern.words or place <= min(data, default=0)) and (
                count := count_named(self._names(place), self.wanted)
            ):
                ranks[place] = (place not in data, self._is_aligned(place), count)
        if not ranks:
            return None
        best = max(ranks.values())
        header, *others = [place for place, rank in ranks.items() if rank == best]
        for later in others:
            if not self._is_metadata(header, later):
                break
            header = later
        return header

    def _is_metadata(self, first: int, later: int) -> bool:
        """Whether the rows from one possible header to the next are no table, but at most pairs such as `Rows,3`."""
        between = [place for place in self._data if first < place < later]
        if self.patterns[later].numbers or not self._data:
            return False
        is_other = self._names(first) != self._names(later) and len(between) <= sum(
            place > later for place in self._data
        )
        return not between or (is_other and all(self.patterns[place].words for place in between))

    def _unnamed_header(self) -> int | None:
        """The fullest row of words in the paragraph just above the numbers."""
        paragraph: list[int] = []
        for place in reversed(range(self._data[0] if self._data else min(1, len(self.grid)))):
            if paragraph and not self.patterns[place].extent:
                break
            if self.patterns[place].words and self._is_aligned(place):
                paragraph.append(place)
        return max(paragraph[::-1], key=lambda place: len(self.patterns[place].words), default=None)

    def _bare_start(self) -> int:
        """With no header, the rows begin below the last title. A row with numbers in the table's columns is none."""
        start = 0
        for place, row in enumerate(self.patterns[: self._data[0] if self._data else 0]):
            if row.numbers & self.usual.numbers and row.extent == self.usual.extent:
                break
            start = place + 1 if row.words - self.usual.words else start
        return start
