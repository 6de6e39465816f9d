"""Finds the pairs of terms, or of factors, that several sums or products have in common."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

_LONGEST_ROW = 24  # The work grows with the square of a row's length.

Pair = tuple[int, int]


def _pair(a: int, b: int) -> Pair:
    """a - b and b - a are the same pair."""
    a, b = (a, b) if abs(a) < abs(b) else (b, a)
    return (a, b) if a > 0 else (-a, -b)


def share_pairs(rows: Sequence[list[int]], first_free: int) -> dict[int, Pair]:
    """Replace the commonest pair by a new item until none recurs. Returns the pair that each new item stands for.

    Items are whole numbers from 1 on, negative where they are subtracted. The rows are changed in place.

    >>> rows = [[1, 2, -3], [3, 4, -2]]
    >>> share_pairs(rows, 5), rows
    ({5: (2, -3)}, [[1, 5], [-5, 4]])
    """
    holders = defaultdict[Pair, set[int]](set)
    for place, row in enumerate(rows):
        if 1 < len(row) <= _LONGEST_ROW and len(set(map(abs, row))) == len(row):
            for a, b in combinations(row, 2):
                holders[_pair(a, b)].add(place)
    heap = [(-len(places), pair) for pair, places in holders.items() if len(places) > 1]
    heapq.heapify(heap)
    made: dict[int, Pair] = {}
    while heap:
        count, pair = heapq.heappop(heap)
        if len(holders[pair]) != -count:
            if len(holders[pair]) > 1:
                heapq.heappush(heap, (-len(holders[pair]), pair))
            continue
        made[item := first_free + len(made)] = pair
        fresh = set()
        for place in holders.pop(pair):
            row = rows[place]
            sign = 1 if pair[0] in row else -1
            first, second = sorted(row.index(sign * member) for member in pair)
            del row[second]
            row[first] = sign * item
            for other in row:
                if abs(other) != item:
                    holders[_pair(other, sign * pair[0])].discard(place)
                    holders[_pair(other, sign * pair[1])].discard(place)
                    fresh.add(new := _pair(other, sign * item))
                    holders[new].add(place)
        for new in fresh:
            if len(holders[new]) > 1:
                heapq.heappush(heap, (-len(holders[new]), new))
    return made
