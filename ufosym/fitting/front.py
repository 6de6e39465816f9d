"""The one Pareto front of error against complexity."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")


class Member(NamedTuple, Generic[Item]):
    complexity: float
    error: float
    item: Item


class Front(Generic[Item]):
    """Items in order of complexity, each with less error than all those before it.

    >>> front = Front()
    >>> [front.add(*row) for row in [(3, 0.5, "a"), (5, 0.7, "b"), (2, 0.4, "c")]], [member.item for member in front]
    ([True, False, True], ['c'])
    """

    def __init__(self) -> None:
        self.members: list[Member[Item]] = []

    def __iter__(self) -> Iterator[Member[Item]]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def improves(self, complexity: float, error: float) -> bool:
        """Whether this is better, by more than rounding, than every member that is no more complex."""
        at = bisect_right(self.members, complexity, key=lambda member: member.complexity)
        return error < (self.members[at - 1].error * (1 - 1e-9) if at else math.inf)

    def add(self, complexity: float, error: float, item: Item) -> bool:
        if not self.improves(complexity, error):
            return False
        at = bisect_left(self.members, complexity, key=lambda member: member.complexity)
        better = [member for member in self.members[at:] if member.error < error * (1 - 1e-9)]
        self.members[at:] = [Member(complexity, error, item), *better]
        return True
