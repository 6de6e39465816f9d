"""Where a change in the last bit would show: 49*(1/49) is below 1, so its floor is 0 and its arccosine is not."""

from collections.abc import Collection, Mapping

from ufosym.export.graph import COMPARISONS, Step

JUMPS = frozenset(("floor", "mod", "sign", "lookup", "special", "own", *COMPARISONS))
EDGES = JUMPS | {"asin", "acos", "acosh", "atanh", "sqrt", "power"}  # These have an infinite slope where they end.
STEEP = frozenset(("exp", "expm1", "sinh", "cosh", "gamma", "erfc", "special"))  # Huge or tiny at ordinary arguments.


def fed_by(steps: Mapping[int, Step], names: Collection[str]) -> set[int]:
    """The registers that depend on some operation of these names."""
    found: set[int] = set()
    for register, step in steps.items() if names else ():
        if step.name in names or not found.isdisjoint(step.operands):
            found.add(register)
    return found


def feeding(steps: Mapping[int, Step], names: Collection[str]) -> set[int]:
    """The registers that some operation of these names depends on."""
    found: set[int] = set()
    for register in reversed(list(steps)):
        if register in found or steps[register].name in names:
            found.update(steps[register].operands)
    return found
